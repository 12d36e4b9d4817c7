"""Moves that cross a barrier in one step: turns about bonds, and flips of rings and amines.

Each preserves volume and is as likely as its inverse, so the plain Metropolis test applies.
"""

from typing import Any

import numpy as np

from feat.molecules.parameters.layout import ENERGIES_ONLY, JUMP_KNOBS, JUMPS, KEPT, OUTSIDE
from feat.potentials.base import SLOPE, WALL
from feat.potentials.kernel.lanes import (
    Buffer,
    Real,
    add,
    barrier,
    clear,
    constant,
    if_less,
    inline,
    load,
    routine,
    share,
    store,
    total,
)
from feat.potentials.kernel.moves import advance
from feat.potentials.kernel.vectors import Table, Vector, between, cross, dot, mix, unit


@routine
def turn(n: int, state: Buffer, rotor: Any, c: Real, s: Real) -> None:
    """Rotate about the bond rotor[0] → rotor[1] the atoms i that have rotor[2 + i] set, by the angle with cosine c."""
    axis = unit(between(state, rotor[0], rotor[1]))
    for i in share(0, n):
        if rotor[2 + i]:
            d = between(state, rotor[1], i)
            shift = mix(s, cross(axis, d), 1.0 - c, cross(axis, cross(axis, d)))
            store(state, 3 * i, load(state, 3 * i) + shift[0])
            store(state, 3 * i + 1, load(state, 3 * i + 1) + shift[1])
            store(state, 3 * i + 2, load(state, 3 * i + 2) + shift[2])
    barrier()


@inline
def mirrored(n: int, state: Buffer, rows: Any, atom: int, normal: Vector) -> Vector:
    """Where a flip's mirror takes an atom, from the start of its axis."""
    d = between(state, n + rows[n, 1], n + atom)
    return mix(1.0, d, -2.0 * dot(d, normal), normal) if rows[atom, 3] else d


@routine
def corner(centre: Vector, first: Vector, second: Vector) -> tuple[Vector, Vector, Vector]:
    """Axes that treat the two bonds of a corner alike."""
    a, b = unit(mix(1.0, first, -1.0, centre)), unit(mix(1.0, second, -1.0, centre))
    inward, across = unit(mix(1.0, a, 1.0, b)), unit(mix(1.0, a, -1.0, b))
    return inward, across, cross(inward, across)


@routine
def flip(n: int, state: Buffer, rows: Any) -> None:
    """Do a flip as `feat.molecules.jumps` describes it, from the positions that `jump` has saved."""
    start, end = n + rows[n, 1], n + rows[n, 2]
    axis = between(state, start, end)
    u, v = cross(axis, between(state, start, n + rows[n, 0])), cross(axis, between(state, end, n + rows[n, 3]))
    normal = unit(mix(1.0, u, if_less(dot(u, v), 0.0, constant(-1.0), 1.0), v))
    for i in share(0, n):
        centre, first, second = rows[i, 0], rows[i, 1], rows[i, 2]
        if rows[centre, 3] or rows[first, 3] or rows[second, 3]:
            d, moved = between(state, n + centre, n + i), mirrored(n, state, rows, centre, normal)
            old = corner(
                between(state, start, n + centre), between(state, start, n + first), between(state, start, n + second)
            )
            new = corner(moved, mirrored(n, state, rows, first, normal), mirrored(n, state, rows, second, normal))
            d = mix(1.0, mix(dot(d, old[0]), new[0], dot(d, old[1]), new[1]), dot(d, old[2]), new[2])
            store(state, 3 * i, load(state, 3 * start) + moved[0] + d[0])
            store(state, 3 * i + 1, load(state, 3 * start + 1) + moved[1] + d[1])
            store(state, 3 * i + 2, load(state, 3 * start + 2) + moved[2] + d[2])
    barrier()


@inline
def penalty(outside: Real) -> Real:
    return if_less(0.0, outside, constant(WALL), 0.0) + constant(SLOPE) * outside


@routine
def jump(
    table: Table, rotors: Any, flips: Any, n: int, state: Buffer, sums: Buffer, cache: Buffer, knobs: Buffer, jumps: Any
) -> None:
    """Offer each of `jumps` in turn, as `Potential.jump` does. On return `sums` holds the parts at the end."""
    for slot in share(0, 3 * n):  # the velocities' slots keep the last accepted positions
        store(state, 3 * n + slot, load(state, slot))
    barrier()
    for k in range(len(jumps)):
        at = JUMPS + JUMP_KNOBS * k
        if jumps[k, 0] < len(rotors):
            for m in range(2):
                turn(n, state, rotors[jumps[k, m]], load(knobs, at + 2 * m), load(knobs, at + 2 * m + 1))
        else:
            flip(n, state, flips[jumps[k, 0] - len(rotors)])
        advance(table, n, state, sums, cache, knobs, np.int64(ENERGIES_ONLY))
        rise, budget = penalty(total(sums, 8 * n + OUTSIDE)) - penalty(load(knobs, KEPT + OUTSIDE)), load(knobs, at + 4)
        for part in range(OUTSIDE):
            rise += load(knobs, part) * (total(sums, 8 * n + part) - load(knobs, KEPT + part))
        barrier()
        for slot in share(0, 3 * n):
            position = if_less(rise, budget, load(state, slot), load(state, 3 * n + slot))
            store(state, slot, position)
            store(state, 3 * n + slot, position)
        for part in share(0, OUTSIDE + 1):
            kept = if_less(rise, budget, total(sums, 8 * n + part), load(knobs, KEPT + part))
            store(knobs, KEPT + part, kept)
            clear(sums, 8 * n + part)
            add(sums, 8 * n + part, kept)
        barrier()
