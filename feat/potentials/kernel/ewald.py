"""The smooth part of Coulomb's law that the cutoff leaves out, as an Ewald sum over the box's longest waves.

The cutoff is nearly half the box, so that a few waves are enough, and need no mesh.
"""

import math
from typing import Any

from feat.potentials.kernel.box_layout import (
    BULK,
    COULOMB,
    COULOMB_0,
    COULOMB_2,
    COULOMB_4,
    COULOMB_6,
    COULOMB_CUTOFF2,
    FACTORS,
    SCREENING,
    SELF,
    VIRIAL,
    WATER_HEIGHT,
)
from feat.potentials.kernel.intermolecular import Array, coulomb_energy
from feat.potentials.kernel.lanes import (
    Buffer,
    Real,
    add,
    barrier,
    constant,
    fused,
    if_less,
    inline,
    nearest_whole,
    routine,
    share,
    total,
)
from feat.potentials.kernel.vectors import Vector, between, dot, position, push, scaled, shifted


@inline
def wave(waves: Array, k: int, x: Vector) -> tuple[Real, Real]:
    """The cosine and sine of wave k, to four digits, at a position in units of the edge."""
    turns = waves[k, 0] * x[0] + waves[k, 1] * x[1] + waves[k, 2] * x[2]
    t = turns - nearest_whole(turns)
    q = t * t
    cosine = fused(fused(fused(fused(45.61977, q, -82.39024), q, 64.67137), q, -19.73094), q, 0.999959)
    return cosine, t * fused(fused(fused(-56.03648, q, 77.90866), q, -41.09104), q, 6.278552)


@routine
def structure(waves: Array, charges: Array, n: int, state: Buffer, totals: Buffer, first: int, per_edge: Real) -> None:
    """Σ q exp(i k·x) over n atoms, whose charges repeat. Wave k has two slots from `first + 2k` on."""
    for k in range(len(waves)):
        real, imaginary = constant(0.0), constant(0.0)
        for molecule in share(0, n // len(charges)):
            for site in range(len(charges)):
                if charges[site] != 0.0:
                    cosine, sine = wave(waves, k, scaled(per_edge, position(state, molecule * len(charges) + site)))
                    real, imaginary = fused(charges[site], cosine, real), fused(charges[site], sine, imaginary)
        add(totals, first + 2 * k, real)
        add(totals, first + 2 * k + 1, imaginary)


@routine
def wave_forces(
    waves: Array,
    charges: Array,
    n: int,
    state: Buffer,
    sums: Buffer,
    totals: Buffer,
    seen: Any,
    edge: Real,
    rigid: bool,
) -> None:
    """Forces from the solute's waves and the solvent's, with the two weights of `seen`."""
    zero, per_edge, sites = constant(0.0), 1.0 / edge, len(charges)
    virial = zero
    for atom in share(0, n):
        site = atom % sites
        if charges[site] != 0.0:
            x, force = scaled(per_edge, position(state, atom)), (zero, zero, zero)
            for k in range(len(waves)):
                own, others = FACTORS + 2 * k, FACTORS + 2 * (len(waves) + k)
                real = seen[0] * total(totals, own) + seen[1] * total(totals, others)
                imaginary = seen[0] * total(totals, own + 1) + seen[1] * total(totals, others + 1)
                cosine, sine = wave(waves, k, x)
                along = (sine * real - cosine * imaginary) * fused(waves[k, 4], edge, waves[k, 3])
                force = shifted(force, along, (waves[k, 0], waves[k, 1], waves[k, 2]))
            scale = 12.566370614359172 * charges[site] * per_edge
            push(sums, atom, scale, force)
            if rigid:
                virial -= scale * dot(between(state, atom - site, atom), force)
    add(totals, VIRIAL, virial)


@routine
def exclusions(numbers: Array, charges: Array, solute: Buffer, sums: Buffer, weight: Real) -> Real:
    """The opposite of the smooth part within the solute. `weight` times its forces are added to the soft ones."""
    n, energy = len(charges), constant(0.0)
    for i in share(0, n):
        energy += 0.5 * charges[i] * charges[i] * numbers[COULOMB_0]
        for j in range(i):
            d = between(solute, i, j)
            r2, product = dot(d, d), charges[i] * charges[j]
            per_r = 1.0 / math.sqrt(r2)
            energy += product * (coulomb_energy(numbers, r2) - per_r)
            inside = 2.0 * numbers[COULOMB_2] + r2 * (4.0 * numbers[COULOMB_4] + 6.0 * numbers[COULOMB_6] * r2)
            pull = weight * product * if_less(r2, numbers[COULOMB_CUTOFF2], inside, per_r * per_r * per_r)
            push(sums, n + i, pull, d)
            push(sums, n + j, -pull, d)
    return energy


@routine
def long_range(
    numbers: Array, waves: Array, charges: Any, m: int, states: Any, sums: Any, totals: Buffer, charge: Real, edge: Real
) -> None:
    """Add the forces, the virial and the energies. `charges`, `states` and `sums` hold the solute's and the solvent's.

    The solute meets its own images only as far as the solvent would screen them, so that neither is left over.
    """
    n, screening, one = len(charges[0]), numbers[SCREENING], constant(1.0)
    squared = screening * charge * charge
    structure(waves, charges[0], n, states[0], totals, FACTORS, 1.0 / edge)
    structure(waves, charges[1], m, states[1], totals, FACTORS + 2 * len(waves), 1.0 / edge)
    add(totals, SELF, screening * exclusions(numbers, charges[0], states[0], sums[0], squared))
    barrier()
    wave_forces(waves, charges[0], n, states[0], sums[0], totals, (squared, charge), edge, m < 0)
    wave_forces(waves, charges[1], m, states[1], sums[1], totals, (charge, one), edge, numbers[WATER_HEIGHT] > 0.0)
    for k in share(0, len(waves)):
        a, b = total(totals, FACTORS + 2 * k), total(totals, FACTORS + 2 * k + 1)
        c, d = total(totals, FACTORS + 2 * (len(waves) + k)), total(totals, FACTORS + 2 * (len(waves) + k) + 1)
        own, mutual, bulk = a * a + b * b, 2.0 * (a * c + b * d), c * c + d * d
        strength = fused(waves[k, 4], edge, waves[k, 3])
        add(totals, SELF, screening * strength * own)
        add(totals, COULOMB, strength * mutual)
        add(totals, BULK, strength * bulk)
        add(totals, VIRIAL, -waves[k, 4] * edge * (squared * own + charge * mutual + bulk))
