"""Lennard-Jones, Coulomb and generalised Born (HCT, OBC, GBn) terms between all pairs of atoms."""

import math

from feat.molecules.kernel.lanes import (
    Buffer,
    Real,
    add,
    barrier,
    constant,
    exp,
    if_less,
    inline,
    load,
    log,
    routine,
    share,
    store,
    total,
)
from feat.molecules.kernel.layout import BORN, PAIR, SOLVENT
from feat.molecules.kernel.vectors import Table, between, dot, push


@inline
def descreening(r: Real, per_r: Real, own: float, other: float) -> tuple[Real, Real]:
    """An atom's Born integral over a neighbour's sphere, and its derivative in r. Radii: offset, and scaled."""
    upper = r + other
    lower = if_less(abs(r - other), own, own, abs(r - other))
    both = 1.0 / (lower * upper)
    per_lower, per_upper = upper * both, lower * both
    squares = per_upper * per_upper - per_lower * per_lower
    logarithm = log(lower * per_upper) * per_r
    ratio = other * other * per_r
    integral = 0.5 * (per_lower - per_upper) + 0.125 * (r - ratio) * squares + 0.25 * logarithm
    slope = 0.125 * (1.0 + ratio * per_r) * squares - 0.25 * logarithm * per_r
    return if_less(upper, own, 0.0, integral), if_less(upper, own, 0.0, slope)


@inline
def neck(r: Real, cutoff: float, peak: float, height: float) -> tuple[Real, Real]:
    """GBn's integral over the neck between two spheres, and its derivative in r."""
    d = r - peak
    d4 = d * d * d * d
    inverse = 1.0 / (1.0 + d * d * (100.0 + 3e5 * d4))
    integral = if_less(cutoff, r, 0.0, height * inverse)
    return integral, -integral * inverse * d * (200.0 + 1.8e6 * d4)


@inline
def screening(table: Table, distance: Real) -> tuple[Real, Real]:
    """g(f) = (exp(−κf)/ε_solvent − 1/ε_solute)/f, by which a product of charges becomes a GB energy, and dg/df."""
    starts, _, values, _ = table
    row = starts[SOLVENT]
    inverse, solvent = 1.0 / distance, constant(values[row, 1])
    if values[row, 2] > 0.0:
        solvent *= exp(-values[row, 2] * distance)
    g = (solvent - values[row, 0]) * inverse
    return g, -(g + values[row, 2] * solvent) * inverse


@routine
def born_radii(table: Table, n: int, state: Buffer, sums: Buffer, slopes: Buffer) -> Real:
    """Store each atom's Born radius B and dB/dI, and each pair's (dI/dr)/r; return the one-atom energies."""
    starts, atoms, values, _ = table
    born, solvent = starts[BORN], starts[SOLVENT]
    for row in share(starts[PAIR], starts[PAIR + 1]):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        r = math.sqrt(dot(d, d))
        per_r = 1.0 / r
        on_i, slope_i = descreening(r, per_r, values[born + i, 1], values[born + j, 2])
        on_j, slope_j = descreening(r, per_r, values[born + j, 1], values[born + i, 2])
        if atoms[solvent, 1]:
            cutoff = values[born + i, 3] + values[born + j, 3] + values[solvent, 3]
            more, slope = neck(r, cutoff, values[row, 4], values[row, 5])
            on_i, slope_i = on_i + more, slope_i + slope
            more, slope = neck(r, cutoff, values[row, 6], values[row, 7])
            on_j, slope_j = on_j + more, slope_j + slope
        add(sums, 6 * n + i, on_i)
        add(sums, 6 * n + j, on_j)
        store(slopes, 2 * (row - starts[PAIR]), slope_i * per_r)
        store(slopes, 2 * (row - starts[PAIR]) + 1, slope_j * per_r)
    barrier()
    energy = constant(0.0)
    for i in share(0, n):
        row = born + i
        integral, slope = total(sums, 6 * n + i), constant(1.0)
        if atoms[solvent, 0]:
            psi, alpha, beta, gamma = integral * values[row, 1], values[row, 5], values[row, 6], values[row, 7]
            argument = psi * (alpha + psi * (gamma * psi - beta))
            tanh = 2.0 / (1.0 + exp(-2.0 * if_less(argument, -30.0, -30.0, argument))) - 1.0
            integral = tanh / values[row, 3]
            slope = (1.0 - tanh * tanh) * (alpha + psi * (3.0 * gamma * psi - 2.0 * beta))
            slope *= values[row, 1] / values[row, 3]
        per_radius = 1.0 / values[row, 1] - integral
        radius = 1.0 / per_radius
        store(state, 6 * n + i, radius)
        store(state, 7 * n + i, radius * radius * slope)
        g, dg = screening(table, radius)
        cube = per_radius * per_radius * per_radius
        surface = values[row, 4] * cube * cube
        energy += values[row, 0] * g + surface
        add(sums, 7 * n + i, values[row, 0] * dg - 6.0 * surface * per_radius)
    barrier()
    return energy


@routine
def pairs(table: Table, n: int, state: Buffer, sums: Buffer, slopes: Buffer, weight: Real) -> Real:
    """Add `weight` times the nonbonded forces to the soft forces; return this thread's share of the energy."""
    starts, atoms, values, _ = table
    solvated = starts[SOLVENT + 1] > starts[SOLVENT]
    energy = born_radii(table, n, state, sums, slopes) if solvated else constant(0.0)
    for row in share(starts[PAIR], starts[PAIR + 1]):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        r2 = dot(d, d)
        per_r2 = 1.0 / r2
        per_r6 = per_r2 * per_r2 * per_r2
        repulsion, dispersion = values[row, 0] * per_r6 * per_r6, values[row, 1] * per_r6
        coulomb = values[row, 2] * math.sqrt(per_r2)
        term = repulsion - dispersion + coulomb
        pull = (6.0 * dispersion - 12.0 * repulsion - coulomb) * per_r2  # (dE/dr)/r
        if solvated:
            radius_i, radius_j = load(state, 6 * n + i), load(state, 6 * n + j)
            reach = 0.25 * r2 / (radius_i * radius_j)
            damping = exp(-reach)
            distance = math.sqrt(r2 + radius_i * radius_j * damping)
            g, dg = screening(table, distance)
            term += values[row, 3] * g
            slope = values[row, 3] * dg / distance
            pull += slope * (1.0 - 0.25 * damping)
            slope *= 0.5 * damping * (1.0 + reach)
            add(sums, 7 * n + i, slope * radius_j)
            add(sums, 7 * n + j, slope * radius_i)
        energy += term
        push(sums, n + i, weight * pull, d)
        push(sums, n + j, -(weight * pull), d)
    if solvated:  # the forces that act through the Born radii
        barrier()
        for i in share(0, n):
            store(state, 7 * n + i, weight * load(state, 7 * n + i) * total(sums, 7 * n + i))
        barrier()
        for row in share(starts[PAIR], starts[PAIR + 1]):
            i, j, slot = atoms[row, 0], atoms[row, 1], 2 * (row - starts[PAIR])
            d = between(state, i, j)
            pull = load(state, 7 * n + i) * load(slopes, slot) + load(state, 7 * n + j) * load(slopes, slot + 1)
            push(sums, n + i, pull, d)
            push(sums, n + j, -pull, d)
    return energy
