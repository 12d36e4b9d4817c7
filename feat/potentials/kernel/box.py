"""Langevin dynamics of a periodic box at constant pressure, with a flexible solute in rigid water or another solvent.

Masses do not enter a free energy, so they are chosen for long steps: all atoms of a flexible molecule weigh the same,
and a water turns like a sphere about its oxygen, which needs no constraints. The box's size has a velocity of its own.
"""

from typing import Any

from feat.potentials.kernel.bonded import torsions
from feat.potentials.kernel.box_layout import (
    BARRIERS,
    BULK,
    CHARGE,
    EDGE,
    FLATTENING,
    INNER_STEPS,
    PISTON,
    PISTON_STEP,
    PRESSURE,
    RETAINED,
    SOLUTE_STEP,
    SOLVENT_STEP,
    SPEED_LIMIT,
    TAIL,
    TURN_STEP,
    VIRIAL,
    WATER_HALF_WIDTH,
    WATER_HEIGHT,
    WINDOWS,
)
from feat.potentials.kernel.ewald import long_range
from feat.potentials.kernel.intermolecular import (
    Array,
    centre,
    couplings,
    nearest_image,
    solute_pairs,
    solvent_pairs,
    waters,
)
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
from feat.potentials.kernel.vectors import (
    Vector,
    between,
    cross,
    dot,
    minus,
    mix,
    plus,
    position,
    scaled,
    shifted,
    unit,
)


@inline
def put(state: Buffer, atom: int, value: Vector) -> None:
    store(state, 3 * atom, value[0])
    store(state, 3 * atom + 1, value[1])
    store(state, 3 * atom + 2, value[2])


@inline
def force_on(sums: Buffer, atom: int) -> Vector:
    return total(sums, 3 * atom), total(sums, 3 * atom + 1), total(sums, 3 * atom + 2)


@inline
def accelerate(numbers: Array, state: Buffer, row: int, step: float, force: Vector) -> None:
    limit = numbers[SPEED_LIMIT]
    for axis in range(3):
        velocity = load(state, 3 * row + axis) + step * force[axis]
        velocity = if_less(velocity, -limit, -limit, velocity)
        store(state, 3 * row + axis, if_less(limit, velocity, limit, velocity))


@routine
def move_waters(numbers: Array, m: int, state: Buffer, part: float, growth: Real, edge: Real) -> None:
    """Free flight for this part of a step. A water's first velocity is its oxygen's, and its second is its spin."""
    for i in share(0, m // 3):
        o = 3 * i
        first, second = between(state, o, o + 1), between(state, o, o + 2)
        up, across = plus(first, second), minus(first, second)
        h = scaled(constant(0.5 * part * numbers[TURN_STEP]), position(state, m + o + 1))
        scale = 2.0 / (1.0 + dot(h, h))  # of Cayley's rotation
        up = unit(shifted(up, scale, cross(h, plus(up, cross(h, up)))))
        across = shifted(across, scale, cross(h, plus(across, cross(h, across))))
        across = unit(shifted(across, -dot(across, up), up))  # so that rounding never bends the molecule
        x = mix(growth, position(state, o), constant(part * numbers[SOLVENT_STEP]), position(state, m + o))
        x = nearest_image(x, edge, 1.0 / edge)
        middle = shifted(x, constant(numbers[WATER_HEIGHT]), up)
        put(state, o, x)
        put(state, o + 1, shifted(middle, constant(numbers[WATER_HALF_WIDTH]), across))
        put(state, o + 2, shifted(middle, constant(-numbers[WATER_HALF_WIDTH]), across))


@routine
def kick_waters(numbers: Array, m: int, state: Buffer, sums: Buffer) -> None:
    for i in share(0, m // 3):
        o = 3 * i
        first, second = force_on(sums, o + 1), force_on(sums, o + 2)
        torque = plus(cross(between(state, o, o + 1), first), cross(between(state, o, o + 2), second))
        accelerate(numbers, state, m + o, numbers[SOLVENT_STEP], plus(force_on(sums, o), plus(first, second)))
        accelerate(numbers, state, m + o + 1, numbers[TURN_STEP], torque)


@routine
def carry(n: int, sites: int, state: Buffer, growth: Real, edge: Real) -> None:
    """Move flexible molecules, each as a whole, with a box that has grown by this factor."""
    for i in share(0, n // sites):
        middle = centre(state, i * sites, sites)
        shift = minus(nearest_image(scaled(growth, middle), edge, 1.0 / edge), middle)
        for atom in range(i * sites, (i + 1) * sites):
            put(state, atom, plus(position(state, atom), shift))


@routine
def kick(numbers: Array, n: int, sites: int, step: float, state: Buffer, sums: Buffer, totals: Buffer) -> None:
    """Kick flexible molecules, and refer the virial to their centres. Soft forces have no part in it."""
    virial = constant(0.0)
    for i in share(0, n // sites):
        middle = centre(state, i * sites, sites)
        for atom in range(i * sites, (i + 1) * sites):
            force = force_on(sums, atom)
            virial -= dot(minus(position(state, atom), middle), force)
            accelerate(numbers, state, n + atom, step, plus(force, force_on(sums, n + atom)))
    add(totals, VIRIAL, virial)


@routine
def thermostat(numbers: Array, n: int, state: Buffer, noise: Buffer, first: int) -> None:
    for slot in share(0, 3 * n):
        store(state, 3 * n + slot, numbers[RETAINED] * load(state, 3 * n + slot) + load(noise, first + slot))


@routine
def simulate(model: Any, buffers: Any, m: int, steps: int, bulk: bool) -> None:
    """Take so many leapfrog steps of a box with m solvent atoms, with the thermostat in the middle of the first.

    On return `totals` and the solute's parts hold the energies at the end, with `bulk` that of the solvent too. With
    no steps nothing moves, but the forces are summed and kick the velocities as ever.
    """
    solute_table, solvent_table, barrier_table, numbers, pairs, charges, waves, windows = model
    solute, solvent, knobs, solvent_knobs, noise, cache, on_solute, on_solvent, totals = buffers
    n, sites, rigid = len(charges[0]), pairs.shape[1], numbers[WATER_HEIGHT] > 0.0
    edge, piston, charge = load(knobs, EDGE), load(knobs, PISTON), load(knobs, CHARGE)
    for k in range(steps + 1):  # the first step's drift comes in two halves
        part = 0.0 if steps == 0 else 0.5 if k < 2 else 1.0
        inner = 0 if steps == 0 else INNER_STEPS // 2 if k < 2 else INNER_STEPS
        strain = part * numbers[PISTON_STEP] * piston
        growth = 1.0 + strain + 0.5 * strain * strain
        edge = edge * growth
        advance(solute_table, n, solute, on_solute, cache, knobs, inner)
        carry(n, n, solute, growth, edge)
        if rigid:
            move_waters(numbers, m, solvent, part, growth, edge)
        else:
            advance(solvent_table, m, solvent, on_solvent, cache, solvent_knobs, inner)
            carry(m, sites, solvent, growth, edge)
        barrier()
        if k == 0 and steps > 0:
            thermostat(numbers, n, solute, noise, 1)
            thermostat(numbers, m, solvent, noise, 1 + 3 * n)
            piston = numbers[RETAINED] * piston + load(noise, 0)
            barrier()
            continue
        for slot in share(0, 6 * n):
            clear(on_solute, slot)
        for slot in share(0, 3 * m if rigid else 6 * m):
            clear(on_solvent, slot)
        for slot in share(0, WINDOWS + len(windows)):
            clear(totals, slot)
        barrier()
        if rigid:
            waters(numbers, pairs, m, solvent, on_solvent, totals, edge)
        else:
            solvent_pairs(numbers, pairs, m, solvent, on_solvent, totals, edge, steps < 0)
        solute_pairs(numbers, pairs, m, (solute, solvent), (on_solute, on_solvent), totals, knobs, edge)
        long_range(numbers, waves, charges, m, (solute, solvent), (on_solute, on_solvent), totals, charge, edge)
        add(totals, BARRIERS, torsions(barrier_table, solute, on_solute, n, -load(knobs, FLATTENING), steps >= 0))
        barrier()
        kick(numbers, n, n, numbers[SOLUTE_STEP], solute, on_solute, totals)
        if rigid:
            kick_waters(numbers, m, solvent, on_solvent)
        else:
            kick(numbers, m, sites, numbers[SOLVENT_STEP], solvent, on_solvent, totals)
        barrier()
        volume = 0.7071067811865476 * edge * edge * edge
        outward = constant(m // sites + 1) - numbers[PRESSURE] * volume + numbers[TAIL] / volume
        piston = piston + numbers[PISTON_STEP] * (total(totals, VIRIAL) + 3.0 * outward)
        barrier()
    couplings(numbers, pairs, windows, m, (solute, solvent), totals, edge)
    if bulk:
        add(totals, BULK, solvent_pairs(numbers, pairs, m, solvent, on_solvent, totals, edge, bulk))
    store(knobs, EDGE, edge)
    store(knobs, PISTON, piston)
