"""The kernel's primitives on the CPU, where every value is a SIMD vector that holds `LANES` replicas.

Spelling the vectors out as an LLVM type lets the force field read as scalar code, with nothing left to the
auto-vectoriser. Buffers are flat float32 arrays, in which slot `i` is the `LANES` numbers from `i * LANES` on.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

LANES = 16

type_real = ir.VectorType(ir.FloatType(), LANES)
type_whole = ir.VectorType(ir.IntType(32), LANES)
_FAST = ("contract", "reassoc", "nsz", "arcp")  # not "nnan" or "ninf": a blown-up replica must stay visible

# Numba's types have no static counterparts; the aliases say what a kernel function expects.
Real = Any  # one number per replica
Buffer = Any  # slots of such numbers

# The source allocates nothing, so it can do without reference counting.
inline: Any = njit(forceinline=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True)
routine: Any = njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True)


class _Lanes(types.Type):
    pass


lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, type_real)


def _spread(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """A scalar copied into every lane; a vector as it is."""
    if numba_type == lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(type_real(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, type_whole([0] * LANES))


def _define(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Teach Numba `function` for any mix of vectors and scalars."""

    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            return lanes(*arguments) if lanes in arguments and len(arguments) == arity else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    infer_global(function)(Template)
    mixes = [(lanes,)] if arity == 1 else [(lanes, lanes), (lanes, types.Number), (types.Number, lanes)]
    for mix in mixes:
        lower_builtin(function, *mix)(lower)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *arguments: _call(builder, f"llvm.{name}.v{LANES}f32", *arguments)


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FAST)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
_define(operator.neg, 1, lambda builder, x: builder.fneg(x))
_define(abs, 1, _llvm("fabs"))
_define(math.sqrt, 1, _llvm("sqrt"))
_define(math.copysign, 2, _llvm("copysign"))


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, then, otherwise = (_spread(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return lanes(a, b, then, otherwise), emit


@intrinsic
def any_less(typing: Any, a: Any, b: Any) -> Any:
    """Whether a < b in any lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = (_spread(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(a, b), emit


@intrinsic
def constant(typing: Any, value: Any) -> Any:
    """The same number for every replica."""
    return lanes(value), lambda context, builder, signature, values: _spread(context, builder, values[0], value)


@intrinsic
def floor(typing: Any, x: Any) -> Any:
    return lanes(x), lambda context, builder, signature, values: _llvm("floor")(builder, values[0])


@intrinsic
def fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c in one piece, which the optimiser cannot take apart and rearrange at the cost of registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return _llvm("fmuladd")(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return lanes(a, b, c), emit


@intrinsic
def nearest_whole(typing: Any, x: Any) -> Any:
    return lanes(x), lambda context, builder, signature, values: _llvm("rint")(builder, values[0])


@intrinsic
def rough_inverse_root(typing: Any, x: Any) -> Any:
    """1/√x to four digits, which is enough for a force. Where the processor has no such instruction it is exact."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,), features = values, context.codegen().magic_tuple()[2].split(",")
        if "+avx512f" in features:
            return _call(builder, "llvm.x86.avx512.rsqrt14.ps.512", x, x, ir.IntType(LANES)(-1))
        if "+avx" not in features:
            return builder.fdiv(type_real([1.0] * LANES), _llvm("sqrt")(builder, x))
        half = ir.VectorType(ir.IntType(32), LANES // 2)
        halves = [builder.shuffle_vector(x, x, half(list(range(k, k + LANES // 2)))) for k in (0, LANES // 2)]
        low, high = (_call(builder, "llvm.x86.avx.rsqrt.ps.256", each) for each in halves)
        return builder.shuffle_vector(low, high, type_whole(list(range(LANES))))

    return lanes(x), emit


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = builder.mul(context.cast(builder, values[1], signature.args[1], types.int64), ir.IntType(64)(LANES))
    return builder.bitcast(builder.gep(data, [index]), type_real.as_pointer())


@intrinsic
def load(typing: Any, buffer: Any, slot: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_slot(context, builder, signature, values), align=4, typ=type_real)

    return lanes(buffer, slot), emit


@intrinsic
def store(typing: Any, buffer: Any, slot: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _slot(context, builder, signature, values), align=4)

    return types.none(buffer, slot, lanes), emit


@intrinsic
def lookup(typing: Any, table: Any, offset: Any, index: Any) -> Any:
    """`table[offset + int(index)]`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(context.make_array(table)(context, builder, values[0]).data, [values[1]])
        indices, result = builder.fptosi(values[2], type_whole), type_real(ir.Undefined)
        for lane in map(ir.IntType(32), range(LANES)):
            entry = builder.load(builder.gep(data, [builder.extract_element(indices, lane)]), typ=ir.FloatType())
            result = builder.insert_element(result, entry, lane)
        return result

    return lanes(table, types.int64, lanes), emit


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], type_whole), type_whole([127] * LANES))
        return builder.bitcast(builder.shl(biased, type_whole([23] * LANES)), type_real)

    return lanes(lanes), emit


@intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], type_whole), type_whole([23] * LANES))
        return builder.sitofp(builder.sub(biased, type_whole([127] * LANES)), type_real)

    return lanes(lanes), emit


@inline
def exp(x: Real) -> Real:
    """exp(x) for x < 80: a power of two times a Taylor series on ±ln(2)/2."""
    x = if_less(x, -60.0, -60.0, x)
    n = floor(x * 1.4426950408889634 + 0.5)
    r = x - n * 0.6931471805599453
    return _power_of_two(n) * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720)))))))


@inline
def log(x: Real) -> Real:
    """ln(x) for x > 0: the exponent, and the series of 2 artanh((m - 1)/(m + 1)) for a mantissa m near 1."""
    n = _exponent(x * 1.4142135623730951)
    power = _power_of_two(n)
    s = (x - power) / (x + power)
    q = s * s
    return n * 0.6931471805599453 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7))))


@inline
def atan2(y: Real, x: Real) -> Real:
    """The angle of (x, y): folded into ±π/8, where the arctangent's series is short."""
    low, high = if_less(abs(y), abs(x), abs(y), abs(x)), if_less(abs(y), abs(x), abs(x), abs(y))
    edge = high * 0.41421356237309503
    t = if_less(low, edge, low, low - high) / if_less(low, edge, high, low + high)
    q = t * t
    series = t * (1 + q * (-1 / 3 + q * (1 / 5 + q * (-1 / 7 + q * (1 / 9 + q * (-1 / 11 + q * (1 / 15)))))))
    angle = series + if_less(low, edge, 0.0, math.pi / 4)
    angle = if_less(abs(x), abs(y), math.pi / 2 - angle, angle)
    angle = if_less(x, 0.0, math.pi - angle, angle)
    return if_less(y, 0.0, -angle, angle)


@inline
def add(sums: Buffer, slot: int, value: Real) -> None:
    """Add to a slot that several terms contribute to."""
    store(sums, slot, load(sums, slot) + value)


@inline
def total(sums: Buffer, slot: int) -> Real:
    return load(sums, slot)


@inline
def clear(sums: Buffer, slot: int) -> None:
    store(sums, slot, constant(0.0))


@inline
def share(start: int, stop: int) -> range:
    """This thread's share of a loop over terms or atoms: on the CPU, all of it."""
    return range(start, stop)


@inline
def barrier() -> None:
    """Wait for the other threads that work on these replicas: on the CPU there are none."""
