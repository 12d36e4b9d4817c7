"""Three-vectors as tuples, and the dihedral angle with its gradient."""

import math
from typing import Any

from feat.potentials.kernel.lanes import Buffer, Real, add, fused, inline, load, routine

Vector = tuple[Real, Real, Real]
Table = Any  # see `layout`


@inline
def position(state: Buffer, atom: int) -> Vector:
    return load(state, 3 * atom), load(state, 3 * atom + 1), load(state, 3 * atom + 2)


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def shifted(a: Vector, s: Real, b: Vector) -> Vector:
    return fused(s, b[0], a[0]), fused(s, b[1], a[1]), fused(s, b[2], a[2])


@inline
def between(state: Buffer, i: int, j: int) -> Vector:
    """The vector from atom i to atom j."""
    return minus(position(state, j), position(state, i))


@inline
def dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def scaled(s: Real, a: Vector) -> Vector:
    return s * a[0], s * a[1], s * a[2]


@inline
def unit(a: Vector) -> Vector:
    return scaled(1.0 / math.sqrt(dot(a, a) + 1e-30), a)


@inline
def mix(s: Real, a: Vector, t: Real, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inline
def push(sums: Buffer, atom: int, s: Real, a: Vector) -> None:
    """Add s·a to an atom's force."""
    add(sums, 3 * atom, s * a[0])
    add(sums, 3 * atom + 1, s * a[1])
    add(sums, 3 * atom + 2, s * a[2])


@inline
def dihedral(state: Buffer, atoms: Any, row: int, column: int) -> tuple[Real, Real, Any]:
    """cos θ, sin θ, and what `twist` needs, for the four atoms from `atoms[row, column]` on."""
    first = between(state, atoms[row, column], atoms[row, column + 1])
    axis = between(state, atoms[row, column + 1], atoms[row, column + 2])
    last = between(state, atoms[row, column + 2], atoms[row, column + 3])
    m, n = cross(first, axis), cross(axis, last)
    m2, n2, axis2 = dot(m, m) + 1e-15, dot(n, n) + 1e-15, dot(axis, axis)
    length, inverse, per_axis = math.sqrt(axis2), 1.0 / (m2 * n2), 1.0 / axis2
    norm = math.sqrt(inverse)
    ends = scaled(-length * n2 * inverse, m), scaled(length * m2 * inverse, n)  # dθ/dx of the outer atoms
    levers = dot(first, axis) * per_axis, dot(last, axis) * per_axis
    return dot(m, n) * norm, length * dot(first, n) * norm, (ends, levers)


@routine
def twist(sums: Buffer, base: int, atoms: Any, row: int, column: int, slope: Real, geometry: Any) -> None:
    """Add the forces of an energy with dE/dθ = `slope` to the forces that start at atom `base`."""
    (first, last), (p, q) = geometry
    push(sums, base + atoms[row, column], -slope, first)
    push(sums, base + atoms[row, column + 1], slope, mix(p + 1.0, first, -q, last))
    push(sums, base + atoms[row, column + 2], slope, mix(q + 1.0, last, -p, first))
    push(sums, base + atoms[row, column + 3], -slope, last)
