"""Moves that cross a barrier in one step: turns about bonds, and flips of rings and amines.

Each preserves volume and is as likely as its inverse, so the plain Metropolis test applies.
"""

import math
from typing import Any

import numpy as np

from feat.core.potential import SLOPE, WALL
from feat.molecules.kernel.lanes import (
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
from feat.molecules.kernel.layout import ENERGIES_ONLY, JUMP_KNOBS, JUMPS, KEPT, OUTSIDE
from feat.molecules.kernel.moves import advance
from feat.molecules.kernel.vectors import Table, between, cross, dot, mix, scaled


@routine
def turn(n: int, state: Buffer, rotor: Any, c: Real, s: Real) -> None:
    """Rotate about the bond rotor[0] → rotor[1] the atoms i that have rotor[2 + i] set, by the angle with cosine c."""
    axis = between(state, rotor[0], rotor[1])
    axis = scaled(1.0 / math.sqrt(dot(axis, axis)), axis)
    for i in share(0, n):
        if rotor[2 + i]:
            d = between(state, rotor[1], i)
            shift = mix(s, cross(axis, d), 1.0 - c, cross(axis, cross(axis, d)))
            store(state, 3 * i, load(state, 3 * i) + shift[0])
            store(state, 3 * i + 1, load(state, 3 * i + 1) + shift[1])
            store(state, 3 * i + 2, load(state, 3 * i + 2) + shift[2])
    barrier()


@routine
def flip(n: int, state: Buffer, planes: Any) -> None:
    """Mirror each atom in the plane of its three `planes` atoms, and invert the whole, which restores every handedness
    but the ring's or the amine's own. It reads the positions that `jump` has saved."""
    for i in share(0, n):
        centre = n + planes[i, 0]
        normal = cross(between(state, centre, n + planes[i, 1]), between(state, centre, n + planes[i, 2]))
        shift = scaled(2.0 * dot(between(state, centre, n + i), normal) / dot(normal, normal), normal)
        store(state, 3 * i, shift[0] - load(state, 3 * i))
        store(state, 3 * i + 1, shift[1] - load(state, 3 * i + 1))
        store(state, 3 * i + 2, shift[2] - load(state, 3 * i + 2))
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
