"""Lennard-Jones and Coulomb terms between pairs of atoms."""

import math

from feat.molecules.kernel.lanes import Buffer, Real, constant, routine, share
from feat.molecules.kernel.layout import PAIR
from feat.molecules.kernel.vectors import Table, between, dot, push


@routine
def pairs(table: Table, state: Buffer, sums: Buffer, base: int, weight: Real, pushing: bool) -> Real:
    """Called like a bonded term."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[PAIR], starts[PAIR + 1]):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        per_r2 = 1.0 / dot(d, d)
        per_r6 = per_r2 * per_r2 * per_r2
        repulsion, dispersion = values[row, 0] * per_r6 * per_r6, values[row, 1] * per_r6
        coulomb = values[row, 2] * math.sqrt(per_r2)
        energy += repulsion - dispersion + coulomb
        if pushing:
            pull = weight * (6.0 * dispersion - 12.0 * repulsion - coulomb) * per_r2  # (dE/dr)/r
            push(sums, base + i, pull, d)
            push(sums, base + j, -pull, d)
    return energy
