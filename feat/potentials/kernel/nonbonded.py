"""Lennard-Jones and Coulomb terms between pairs of atoms, or of lone pairs. Each is called like a bonded term."""

import math
from typing import Any

from feat.molecules.parameters.layout import PAIR, SITE_PAIR
from feat.potentials.kernel.lanes import Buffer, Real, constant, inline, routine, share
from feat.potentials.kernel.vectors import Table, Vector, between, dot, mix, push, scaled, unit


@inline
def interaction(values: Any, row: int, d: Vector) -> tuple[Real, Real]:
    """The energy at the separation d, and (dE/dr)/r."""
    per_r2 = 1.0 / dot(d, d)
    per_r6 = per_r2 * per_r2 * per_r2
    repulsion, dispersion = values[row, 0] * per_r6 * per_r6, values[row, 1] * per_r6
    coulomb = values[row, 2] * math.sqrt(per_r2)
    return repulsion - dispersion + coulomb, (6.0 * dispersion - 12.0 * repulsion - coulomb) * per_r2


@routine
def pairs(table: Table, state: Buffer, sums: Buffer, base: int, weight: Real, pushing: bool) -> Real:
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[PAIR], starts[PAIR + 1]):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        term, slope = interaction(values, row, d)
        energy += term
        if pushing:
            push(sums, base + i, weight * slope, d)
            push(sums, base + j, -(weight * slope), d)
    return energy


@routine
def push_site(sums: Buffer, host: int, behind: int, bond: Vector, distance: float, force: Vector) -> None:
    """Hand the force on a site to its two atoms. The part across their bond acts on a lever."""
    across = mix(1.0, force, -dot(force, bond) / dot(bond, bond), bond)
    lever = distance / math.sqrt(dot(bond, bond))
    push(sums, host, constant(1.0), mix(1.0, force, lever, across))
    push(sums, behind, -lever, across)


@routine
def site_pairs(table: Table, state: Buffer, sums: Buffer, base: int, weight: Real, pushing: bool) -> Real:
    """Each end lies on the line of a bond, at a fixed distance beyond an atom. For an atom itself that is zero."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[SITE_PAIR], starts[SITE_PAIR + 1]):
        i, j, k, m = atoms[row, 0], atoms[row, 1], atoms[row, 2], atoms[row, 3]
        first, second = between(state, j, i), between(state, m, k)
        d = mix(1.0, between(state, i, k), 1.0, mix(values[row, 4], unit(second), -values[row, 3], unit(first)))
        term, slope = interaction(values, row, d)
        energy += term
        if pushing:
            push_site(sums, base + i, base + j, first, values[row, 3], scaled(weight * slope, d))
            push_site(sums, base + k, base + m, second, values[row, 4], scaled(-(weight * slope), d))
    return energy
