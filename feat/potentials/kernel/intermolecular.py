"""Forces between molecules in a periodic box: a rhombic dodecahedron, whose nearest images are one `edge` apart.

Every pair is visited, with no list: the box is barely twice the cutoff, and the replicas have different neighbours.
"""

import math
from typing import Any

from feat.potentials.kernel.box_layout import (
    ATTRACTION,
    CHARGE,
    COULOMB,
    COULOMB_0,
    COULOMB_2,
    COULOMB_4,
    COULOMB_6,
    COULOMB_CUTOFF2,
    DEPTH,
    PER_SIGMA2,
    PRODUCT,
    REPULSION,
    SOFTNESS,
    SWITCH_PER_WIDTH2,
    SWITCH_START2,
    VIRIAL,
    WATER_HEIGHT,
    WINDOWS,
)
from feat.potentials.kernel.lanes import (
    Buffer,
    Real,
    add,
    constant,
    fused,
    if_less,
    inline,
    load,
    nearest_whole,
    rough_inverse_root,
    routine,
    share,
)
from feat.potentials.kernel.vectors import Vector, between, dot, minus, plus, position, push, scaled, shifted

Array = Any  # see `box_layout`


@inline
def nearest_image(d: Vector, edge: Real, per_edge: Real) -> Vector:
    """The lattice is that of a cell (edge, edge, √2 edge), with one more point at its centre."""
    x = d[0] - edge * nearest_whole(d[0] * per_edge)
    y = d[1] - edge * nearest_whole(d[1] * per_edge)
    z = d[2] - (edge * 1.4142135623730951) * nearest_whole(d[2] * (per_edge * 0.7071067811865476))
    half = if_less(edge, abs(x) + abs(y) + 1.4142135623730951 * abs(z), 0.5 * edge, 0.0)
    return x - math.copysign(half, x), y - math.copysign(half, y), z - math.copysign(1.4142135623730951 * half, z)


@inline
def squared(d: Vector) -> Real:
    """r², kept above zero: the solvent passes through a decoupled solute."""
    r2 = dot(d, d)
    return if_less(r2, 1e-4, 1e-4, r2)


@inline
def coulomb_energy(numbers: Array, r2: Real) -> Real:
    smooth = numbers[COULOMB_0] + r2 * (numbers[COULOMB_2] + r2 * (numbers[COULOMB_4] + r2 * numbers[COULOMB_6]))
    return if_less(r2, numbers[COULOMB_CUTOFF2], 1.0 / math.sqrt(r2) + smooth, 0.0)


@inline
def coulomb_push(terms: tuple[Real, Real, Real, Real], r2: Real) -> Real:
    """−(dE/dr)/r"""
    cutoff2, offset, linear, square = terms
    r2 = if_less(r2, cutoff2, r2, cutoff2)
    per_r = rough_inverse_root(r2)
    return fused(per_r * per_r, per_r, fused(fused(square, r2, linear), r2, offset))


@inline
def coulomb_terms(numbers: Array) -> tuple[Real, Real, Real, Real]:
    """For `coulomb_push`. The offset comes from the same rough root, so that the force ends at exactly zero."""
    cutoff2 = constant(numbers[COULOMB_CUTOFF2])
    linear, square = constant(-4.0 * numbers[COULOMB_4]), constant(-6.0 * numbers[COULOMB_6])
    return cutoff2, -coulomb_push((cutoff2, constant(0.0), linear, square), cutoff2), linear, square


@inline
def switch_terms(numbers: Array) -> tuple[Real, Real]:
    return constant(numbers[SWITCH_PER_WIDTH2]), constant(-numbers[SWITCH_START2] * numbers[SWITCH_PER_WIDTH2])


@inline
def switch(fade: tuple[Real, Real], r2: Real) -> tuple[Real, Real]:
    """A smooth step from one to zero, and its −(dS/dr)/r."""
    t = fused(r2, fade[0], fade[1])
    t = if_less(0.0, t, t, 0.0)
    t = if_less(t, 1.0, t, 1.0)
    return 1.0 + t * t * (2.0 * t - 3.0), (12.0 * fade[0]) * (t - t * t)


@inline
def lennard_jones(fade: Any, r2: Real, per_sigma2: Real, form: tuple[Real, Real, Real]) -> tuple[Real, Real]:
    """(repulsion / w² − attraction / w) S for w = softness + (r/σ)⁶, and its −(dE/dr)/r."""
    repulsion, attraction, softness = form
    s2 = r2 * per_sigma2
    s4 = s2 * s2
    per_w = 1.0 / (softness + s4 * s2)
    inner = repulsion * per_w - attraction
    energy, push = per_w * inner, (6.0 * per_sigma2) * s4 * per_w * per_w * (repulsion * per_w + inner)
    on, fading = switch(fade, r2)
    return energy * on, push * on + energy * fading


@inline
def partners(i: int, count: int) -> int:
    """How many of the next molecules, round a circle, molecule i takes. So each pair comes once, in equal shares."""
    return (count - 1) // 2 + (1 if count % 2 == 0 and 2 * i < count else 0)


@inline
def on_charge(terms: Any, products: Any, x: Vector, hydrogens: Any, apart: Real, reactions: Any) -> Any:
    """The force on a charge at x from a water whose oxygen is at the origin, and adds a push of `apart` from there.
    The opposites of the forces on the two hydrogens are added to `reactions`."""
    force = scaled(fused(products[0], coulomb_push(terms, dot(x, x)), apart), x)
    d = minus(x, hydrogens[0])
    apart = products[1] * coulomb_push(terms, dot(d, d))
    force, first = shifted(force, apart, d), shifted(reactions[0], apart, d)
    d = minus(x, hydrogens[1])
    apart = products[1] * coulomb_push(terms, dot(d, d))
    return shifted(force, apart, d), (first, shifted(reactions[1], apart, d))


@routine
def waters(numbers: Array, pairs: Array, m: int, solvent: Buffer, sums: Buffer, totals: Buffer, edge: Real) -> None:
    """Forces between rigid three-site waters, and their virial about the oxygens. Most of a step's time goes here."""
    terms, per_edge, count, first = coulomb_terms(numbers), 1.0 / edge, m // 3, len(pairs) - 3
    depth, per_sigma2 = constant(pairs[first, 0, DEPTH]), constant(pairs[first, 0, PER_SIGMA2])
    for_o = constant(pairs[first, 0, PRODUCT]), constant(pairs[first, 1, PRODUCT])
    for_h = constant(pairs[first, 1, PRODUCT]), constant(pairs[first + 1, 1, PRODUCT])
    zero, one, fade = constant(0.0), constant(1.0), switch_terms(numbers)
    none, virial = (zero, zero, zero), zero
    for i in share(0, count):
        o, summed, reactions = position(solvent, 3 * i), none, (none, none)
        hydrogens = between(solvent, 3 * i, 3 * i + 1), between(solvent, 3 * i, 3 * i + 2)
        for later in range(i + 1, i + 1 + partners(i, count)):
            j = 3 * (later if later < count else later - count)
            d = nearest_image(minus(position(solvent, j), o), edge, per_edge)
            repulsion = lennard_jones(fade, dot(d, d), per_sigma2, (depth, depth, zero))[1]
            whole, reactions = on_charge(terms, for_o, d, hydrogens, repulsion, reactions)
            push(sums, j, one, whole)
            for atom in range(j + 1, j + 3):
                x = plus(d, between(solvent, j, atom))
                force, reactions = on_charge(terms, for_h, x, hydrogens, zero, reactions)
                push(sums, atom, one, force)
                whole = plus(whole, force)
            summed, virial = plus(summed, whole), virial + dot(d, whole)
        push(sums, 3 * i, one, minus(plus(reactions[0], reactions[1]), summed))
        push(sums, 3 * i + 1, -one, reactions[0])
        push(sums, 3 * i + 2, -one, reactions[1])
    add(totals, VIRIAL, virial)


@inline
def centre(state: Buffer, first: int, sites: int) -> Vector:
    """The point of a flexible molecule that moves with the box."""
    summed = position(state, first)
    for atom in range(first + 1, first + sites):
        summed = plus(summed, position(state, atom))
    per_site = 1.0 / constant(sites)
    return summed[0] * per_site, summed[1] * per_site, summed[2] * per_site


@routine
def solvent_pairs(
    numbers: Array, pairs: Array, m: int, solvent: Buffer, sums: Buffer, totals: Buffer, edge: Real, measuring: bool
) -> Real:
    """Forces between flexible solvent molecules, and their virial about the atoms; or if `measuring` their energy."""
    terms, per_edge, sites = coulomb_terms(numbers), 1.0 / edge, pairs.shape[1]
    count, first, zero, one = m // sites, len(pairs) - sites, constant(0.0), constant(1.0)
    energy, virial, fade = zero, zero, switch_terms(numbers)
    for i in share(0, m):
        molecule, row, x, own = i // sites, first + i % sites, position(solvent, i), (zero, zero, zero)
        for site in range(sites):
            depth, per_sigma2, product = (
                pairs[row, site, DEPTH],
                pairs[row, site, PER_SIGMA2],
                pairs[row, site, PRODUCT],
            )
            last = molecule + (partners(molecule, count) if depth != 0.0 or product != 0.0 else 0)
            for later in range(molecule + 1, last + 1):
                j = sites * (later if later < count else later - count) + site
                d = nearest_image(minus(position(solvent, j), x), edge, per_edge)
                r2, term, apart = squared(d), zero, zero
                if depth != 0.0:
                    term, apart = lennard_jones(fade, r2, per_sigma2, (constant(depth), constant(depth), zero))
                if measuring:
                    energy += term + product * coulomb_energy(numbers, r2)
                    continue
                if product != 0.0:
                    apart += product * coulomb_push(terms, r2)
                virial += apart * r2
                own = shifted(own, -apart, d)
                push(sums, j, apart, d)
        push(sums, i, one, own)
    add(totals, VIRIAL, virial)
    return energy


@routine
def solute_pairs(
    numbers: Array, pairs: Array, m: int, states: Any, sums: Any, totals: Buffer, knobs: Buffer, edge: Real
) -> None:
    """Forces between the solute and the solvent at the replica's own coupling. `states` and `sums` hold both.

    The virial is about the solute's atoms, and about the solvent's atoms or its waters' oxygens.
    """
    (solute, solvent), (on_solute, on_solvent), sites = states, sums, pairs.shape[1]
    terms, per_edge, charge = coulomb_terms(numbers), 1.0 / edge, load(knobs, CHARGE)
    repulsion, attraction, softness = load(knobs, REPULSION), load(knobs, ATTRACTION), load(knobs, SOFTNESS)
    zero, one, rigid = constant(0.0), constant(1.0), numbers[WATER_HEIGHT] > 0.0
    none, virial, fade = (zero, zero, zero), zero, switch_terms(numbers)
    for i in share(0, len(pairs) - sites):
        x, own = position(solute, i), none
        for site in range(1 if rigid else sites):
            depth, per_sigma2, product = pairs[i, site, DEPTH], pairs[i, site, PER_SIGMA2], pairs[i, site, PRODUCT]
            form, products = (depth * repulsion, depth * attraction, softness), (charge * product, zero)
            if rigid:
                products = products[0], charge * pairs[i, 1, PRODUCT]
            for j in range(site, m, sites):
                other = position(solvent, j)
                d = nearest_image(minus(other, x), edge, per_edge)
                r2, apart = squared(d), zero
                if depth != 0.0:
                    apart = lennard_jones(fade, r2, per_sigma2, form)[1]
                if product != 0.0:
                    apart += products[0] * coulomb_push(terms, r2)
                push(on_solvent, j, apart, d)
                force = shifted(none, apart, d)
                for hydrogen in range(j + 1, j + 3 if rigid else j):
                    h = plus(d, minus(position(solvent, hydrogen), other))
                    apart = products[1] * coulomb_push(terms, squared(h))
                    push(on_solvent, hydrogen, apart, h)
                    force = shifted(force, apart, h)
                own, virial = minus(own, force), virial + dot(d, force)
        push(on_solute, i, one, own)
    add(totals, VIRIAL, virial)


@routine
def couplings(numbers: Array, pairs: Array, windows: Array, m: int, states: Any, totals: Buffer, edge: Real) -> None:
    """The solute–solvent energies: Coulomb's at full charge, and the Lennard-Jones energy of each window."""
    (solute, solvent), sites, per_edge, coulomb = states, pairs.shape[1], 1.0 / edge, constant(0.0)
    for j in share(0, m):
        site, other = j % sites, position(solvent, j)
        anchor = position(solvent, j - site) if numbers[WATER_HEIGHT] > 0.0 else other
        for i in range(len(pairs) - sites):
            d = nearest_image(minus(anchor, position(solute, i)), edge, per_edge)
            r2 = squared(plus(d, minus(other, anchor)))
            coulomb += pairs[i, site, PRODUCT] * coulomb_energy(numbers, r2)
            if pairs[i, site, DEPTH] != 0.0:
                s2, depth = (
                    r2 * pairs[i, site, PER_SIGMA2],
                    pairs[i, site, DEPTH] * switch(switch_terms(numbers), r2)[0],
                )
                s6 = s2 * s2 * s2
                for k in range(len(windows)):
                    per_w = 1.0 / (windows[k, 2] + s6)
                    add(totals, WINDOWS + k, depth * per_w * (windows[k, 0] * per_w - windows[k, 1]))
    add(totals, COULOMB, coulomb)
