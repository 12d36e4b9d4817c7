"""Generalised Born solvents: HCT, OBC and GBn."""

import math

from feat.molecules.parameters.layout import BORN, CACHE_SLOTS, PAIR, SOLVENT
from feat.potentials.kernel.lanes import (
    Buffer,
    Real,
    add,
    any_less,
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
from feat.potentials.kernel.vectors import Table, between, dot, push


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
def far_descreening(per_r2: Real, other: float) -> tuple[Real, Real]:
    """The same integral for spheres well apart, and its derivative over r, with no root or logarithm.

    With x = other / r it is (x / (1 − x²) − artanh x) / 2r. The fits hold to a few parts in a million up to x² = FAR.
    """
    y = other * other * per_r2
    lead = other * y * per_r2
    integral = 0.33333385 + y * (0.3998757 + y * (0.43343725 + y * (0.3794795 + y * 0.78824445)))
    slope = -1.3333409 - y * (2.3981128 + y * (3.5022497 + y * (3.4669711 + y * 10.4031668)))
    return lead * integral, lead * per_r2 * slope


@inline
def series_descreening(per_r2: Real, other: float) -> tuple[Real, Real]:
    """The first five terms of that integral's Taylor series, as `born.with_amber_sulfur` explains."""
    y = other * other * per_r2
    lead = other * y * per_r2
    integral = 0.33333333 + y * (0.4 + y * (0.42857143 + y * (0.44444444 + y * 0.45454545)))
    slope = -1.33333333 - y * (2.4 + y * (3.42857143 + y * (4.44444444 + y * 5.45454545)))
    return lead * integral, lead * per_r2 * slope


@inline
def screening(table: Table, per_f: Real) -> tuple[Real, Real]:
    """g(f) = (exp(−κf)/ε_solvent − 1/ε_solute)/f, by which a product of charges becomes an energy, and f dg/df."""
    starts, _, values, _ = table
    row = starts[SOLVENT]
    solvent = constant(values[row, 1])
    if values[row, 2] > 0.0:
        solvent *= exp(-values[row, 2] / per_f)
    g = (solvent - values[row, 0]) * per_f
    return g, -(g + values[row, 2] * solvent)


@routine
def born_integrals(table: Table, n: int, state: Buffer, sums: Buffer, cache: Buffer) -> None:
    """Sum each atom's integral I, and cache each pair's two (dI/dr)/r."""
    starts, atoms, values, _ = table
    born, solvent = starts[BORN], starts[SOLVENT]
    for row in share(starts[PAIR], born):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        r2, far = dot(d, d), values[row, 8]
        per_r2 = 1.0 / r2
        on_i, slope_i = far_descreening(per_r2, values[born + j, 2])
        on_j, slope_j = far_descreening(per_r2, values[born + i, 2])
        if any_less(r2, far):
            per_r = math.sqrt(per_r2)
            near, slope = descreening(r2 * per_r, per_r, values[born + i, 1], values[born + j, 2])
            on_i, slope_i = if_less(r2, far, near, on_i), if_less(r2, far, slope * per_r, slope_i)
            near, slope = descreening(r2 * per_r, per_r, values[born + j, 1], values[born + i, 2])
            on_j, slope_j = if_less(r2, far, near, on_j), if_less(r2, far, slope * per_r, slope_j)
        if atoms[solvent, 2] and values[born + j, 2] < 0.0:
            on_i, slope_i = series_descreening(per_r2, values[born + j, 2])
        if atoms[solvent, 2] and values[born + i, 2] < 0.0:
            on_j, slope_j = series_descreening(per_r2, values[born + i, 2])
        if atoms[solvent, 1]:
            per_r, cutoff = math.sqrt(per_r2), values[born + i, 3] + values[born + j, 3] + values[solvent, 3]
            more, slope = neck(r2 * per_r, cutoff, values[row, 4], values[row, 5])
            on_i, slope_i = on_i + more, slope_i + slope * per_r
            more, slope = neck(r2 * per_r, cutoff, values[row, 6], values[row, 7])
            on_j, slope_j = on_j + more, slope_j + slope * per_r
        add(sums, 6 * n + i, on_i)
        add(sums, 6 * n + j, on_j)
        store(cache, CACHE_SLOTS * (row - starts[PAIR]), slope_i)
        store(cache, CACHE_SLOTS * (row - starts[PAIR]) + 1, slope_j)
    barrier()


@routine
def born_radii(table: Table, n: int, state: Buffer, sums: Buffer) -> Real:
    """Store each atom's 1/B and d(ln B)/dI, and begin its dE/d(ln B); return the one-atom energies."""
    starts, atoms, values, _ = table
    born, solvent = starts[BORN], starts[SOLVENT]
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
        store(state, 6 * n + i, per_radius)
        store(state, 7 * n + i, slope / per_radius)
        g, dg = screening(table, per_radius)
        cube = per_radius * per_radius * per_radius
        surface = values[row, 4] * cube * cube
        energy += values[row, 0] * g + surface
        add(sums, 7 * n + i, values[row, 0] * dg - 6.0 * surface)
    barrier()
    return energy


@routine
def solvation(table: Table, n: int, state: Buffer, sums: Buffer, cache: Buffer, weight: Real, pushing: bool) -> Real:
    """Return this thread's share of the energy, and if `pushing` add `weight` times its forces to the stiff ones."""
    starts, atoms, values, _ = table
    born_integrals(table, n, state, sums, cache)
    energy = born_radii(table, n, state, sums)
    for row in share(starts[PAIR], starts[BORN]):
        i, j = atoms[row, 0], atoms[row, 1]
        d = between(state, i, j)
        per_radii = load(state, 6 * n + i) * load(state, 6 * n + j)
        reach = dot(d, d) * per_radii
        damping = exp(-0.25 * reach)
        ratio = 1.0 / (reach + damping)  # B_i B_j / f²
        g, dg = screening(table, math.sqrt(ratio * per_radii))
        energy += values[row, 3] * g
        if pushing:
            slope = values[row, 3] * dg * ratio
            store(cache, CACHE_SLOTS * (row - starts[PAIR]) + 2, slope * per_radii * (1.0 - 0.25 * damping))
            slope *= damping * (0.5 + 0.125 * reach)
            add(sums, 7 * n + i, slope)
            add(sums, 7 * n + j, slope)
    if pushing:
        barrier()
        for i in share(0, n):
            store(state, 7 * n + i, load(state, 7 * n + i) * total(sums, 7 * n + i))
        barrier()
        for row in share(starts[PAIR], starts[BORN]):
            i, j, slot = atoms[row, 0], atoms[row, 1], CACHE_SLOTS * (row - starts[PAIR])
            d = between(state, i, j)
            pull = load(state, 7 * n + i) * load(cache, slot) + load(state, 7 * n + j) * load(cache, slot + 1)
            pull = weight * (pull + load(cache, slot + 2))
            push(sums, i, pull, d)
            push(sums, j, -pull, d)
    return energy
