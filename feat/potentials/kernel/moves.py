"""Follows a replica's trajectory, and evaluates its end point."""

import numpy as np

from feat.molecules.parameters.layout import (
    ANGLE,
    OUTSIDE,
    SOFT_PART,
    SOLVENT,
    SOLVENT_PART,
    STEP,
    STIFF_PART,
    SUPPLE_ANGLE,
    SUPPLE_PART,
)
from feat.potentials.kernel.bonded import angles, bonds, cmaps, impropers, torsions
from feat.potentials.kernel.lanes import Buffer, add, barrier, clear, constant, load, routine, share, store, total
from feat.potentials.kernel.nonbonded import pairs, site_pairs
from feat.potentials.kernel.restraints import bounce, outside
from feat.potentials.kernel.solvent import solvation
from feat.potentials.kernel.vectors import Table

SOFT_STRIDE = 2  # steps of the stiff forces to one of the soft
SOLVENT_STRIDE = 4  # and to one of the solvent, which costs the most, where that divides the trajectory


@routine
def advance(table: Table, n: int, state: Buffer, sums: Buffer, cache: Buffer, knobs: Buffer, steps: int) -> None:
    """Take an even number of multiple-time-step leapfrog steps with unit masses, under the weighted energy.

    On return `sums` holds the parts at the end. With no steps it holds the forces too, unless `ENERGIES_ONLY`.
    """
    starts, step, pushing, last = table[0], load(knobs, STEP), steps >= 0, max(steps, 0)
    on_stiff, on_supple, on_soft = load(knobs, STIFF_PART), load(knobs, SUPPLE_PART), load(knobs, SOFT_PART)
    stride = 1 if not last else SOFT_STRIDE if last % SOLVENT_STRIDE else SOLVENT_STRIDE
    on_solvent = constant(stride) * load(knobs, SOLVENT_PART)
    stiff, supple, soft, solvent = constant(0.0), constant(0.0), constant(0.0), constant(0.0)
    for k in range(last + 1):
        outer, wet = k % SOFT_STRIDE == 0, k % stride == 0 and starts[SOLVENT + 1] > starts[SOLVENT]
        for slot in share(0 if pushing else 6 * n, 8 * n + OUTSIDE + 1 if outer else 3 * n):
            clear(sums, slot)
        barrier()
        stiff = bonds(table, state, sums, on_stiff, pushing) + impropers(table, state, sums, on_stiff, pushing)
        stiff += angles(table, np.int64(ANGLE), state, sums, on_stiff, pushing)
        supple = angles(table, np.int64(SUPPLE_ANGLE), state, sums, on_supple, pushing)
        if outer:
            soft = torsions(table, state, sums, n, on_soft, pushing) + cmaps(table, state, sums, n, on_soft, pushing)
            soft += pairs(table, state, sums, n, on_soft, pushing) + site_pairs(table, state, sums, n, on_soft, pushing)
            if pushing:
                bounce(table, state, sums, n, step)
        if wet:
            solvent = solvation(table, n, state, sums, cache, on_solvent, pushing)
        barrier()
        if last > 0:
            kick = 0.5 * step if k == 0 or k == last else step
            for slot in share(0, 3 * n):
                force = total(sums, slot)
                if outer:
                    force += constant(SOFT_STRIDE) * total(sums, 3 * n + slot)
                velocity = load(state, 3 * n + slot) + kick * force
                store(state, 3 * n + slot, velocity)
                if k < last:
                    store(state, slot, load(state, slot) + step * velocity)
            barrier()
    add(sums, 8 * n + STIFF_PART, stiff)
    add(sums, 8 * n + SUPPLE_PART, supple)
    add(sums, 8 * n + SOFT_PART, soft)
    add(sums, 8 * n + SOLVENT_PART, solvent)
    add(sums, 8 * n + OUTSIDE, outside(table, state))
    barrier()
