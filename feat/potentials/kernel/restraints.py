"""The restraints of a region: how far a replica lies outside them, and the cushion that turns a trajectory back."""

import math

from feat.molecules.parameters.layout import DISTANCE, TORSION_RESTRAINT
from feat.potentials.kernel.bonded import off_middle
from feat.potentials.kernel.lanes import Buffer, Real, constant, if_less, inline, routine, share
from feat.potentials.kernel.vectors import Table, between, dot, push, twist

_CUSHION, _MOST_TORQUE = 1500.0, 100.0  # kT/rad² and kT/rad
_RADIANS_PER_NM = 3.0  # a distance counts like the arc of a group that swings about a bond


@inline
def excess(offset: Real, half_width: float) -> Real:
    return if_less(abs(offset), half_width, 0.0, abs(offset) - half_width)


@inline
def cushion(offset: Real, half_width: float, step: Real) -> Real:
    slope = if_less(0.0, abs(step), _CUSHION, 0.0) * excess(offset, half_width)
    slope = if_less(slope, _MOST_TORQUE, slope, _MOST_TORQUE)
    return if_less(offset, 0.0, -slope, slope)


@routine
def outside(table: Table, state: Buffer) -> Real:
    """How far the structure violates its flat-bottom restraints, in radians, summed over them."""
    starts, atoms, values, _ = table
    summed = constant(0.0)
    for row in share(starts[TORSION_RESTRAINT], starts[TORSION_RESTRAINT + 1]):
        summed += excess(off_middle(table, state, row)[0], values[row, 2])
    for row in share(starts[DISTANCE], starts[DISTANCE + 1]):
        d = between(state, atoms[row, 0], atoms[row, 1])
        summed += _RADIANS_PER_NM * excess(math.sqrt(dot(d, d)) - values[row, 0], values[row, 1])
    return summed


@routine
def bounce(table: Table, state: Buffer, sums: Buffer, base: int, step: Real) -> None:
    """Push a trajectory back into the region, with a force that no energy counts. A `step` of zero skips it."""
    starts, atoms, values, _ = table
    for row in share(starts[TORSION_RESTRAINT], starts[TORSION_RESTRAINT + 1]):
        turn, geometry = off_middle(table, state, row)
        twist(sums, base, atoms, row, 0, cushion(turn, values[row, 2], step), geometry)
    for row in share(starts[DISTANCE], starts[DISTANCE + 1]):
        d = between(state, atoms[row, 0], atoms[row, 1])
        r = math.sqrt(dot(d, d))
        slope = cushion(_RADIANS_PER_NM * (r - values[row, 0]), _RADIANS_PER_NM * values[row, 1], step)
        push(sums, base + atoms[row, 0], _RADIANS_PER_NM * slope / r, d)
        push(sums, base + atoms[row, 1], -(_RADIANS_PER_NM * slope / r), d)
