"""Bonded terms. Each returns this thread's share of its energy, and if `pushing` adds `weight` times its forces."""

import math
from typing import Any

from feat.molecules.parameters.layout import BOND, CMAP, IMPROPER, TORSION
from feat.potentials.kernel.lanes import Buffer, Real, atan2, constant, floor, if_less, inline, lookup, routine, share
from feat.potentials.kernel.vectors import Table, between, cross, dihedral, dot, mix, push, scaled, twist


@routine
def bonds(table: Table, state: Buffer, sums: Buffer, weight: Real, pushing: bool) -> Real:
    """k (r − r0)² / 2, perhaps skewed, or GROMOS's k (r² − r0²)² / 4."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[BOND], starts[BOND + 1]):
        d = between(state, atoms[row, 0], atoms[row, 1])
        r = math.sqrt(dot(d, d))
        stretch = r - values[row, 0]
        term, slope = 0.5 * stretch * stretch, stretch / r  # (dE/dr)/r
        if values[row, 2] > 0.0:
            slope = stretch * (r + values[row, 0])
            term = 0.25 * slope * slope
        elif values[row, 3] != 0.0:
            skew = values[row, 3] * stretch
            term *= 1.0 + skew * (7.0 / 12.0 * skew - 1.0)
            slope *= 1.0 + skew * (7.0 / 6.0 * skew - 1.5)
        energy += values[row, 1] * term
        if pushing:
            pull = weight * values[row, 1] * slope
            push(sums, atoms[row, 0], pull, d)
            push(sums, atoms[row, 1], -pull, d)
    return energy


@routine
def angles(table: Table, kind: int, state: Buffer, sums: Buffer, weight: Real, pushing: bool) -> Real:
    """k (θ − θ0)² / 2, also where θ is near π; or GROMOS's k (cos θ − cos θ0)² / 2."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[kind], starts[kind + 1]):
        a, b = between(state, atoms[row, 1], atoms[row, 0]), between(state, atoms[row, 1], atoms[row, 2])
        normal = cross(a, b)
        area = math.sqrt(dot(normal, normal) + 1e-18)
        if values[row, 2] > 0.0:
            per_lengths = 1.0 / math.sqrt(dot(a, a) * dot(b, b))
            bend = values[row, 3] - dot(a, b) * per_lengths
            slope = bend * area * per_lengths
        else:
            slope = bend = atan2(area, dot(a, b)) - values[row, 0]
        energy += 0.5 * values[row, 1] * bend * bend
        if pushing:
            a2, b2 = dot(a, a), dot(b, b)
            torque = weight * values[row, 1] * slope / (area * a2 * b2)
            on_a, on_b = scaled(b2, cross(normal, a)), scaled(a2, cross(b, normal))
            push(sums, atoms[row, 0], torque, on_a)
            push(sums, atoms[row, 2], torque, on_b)
            push(sums, atoms[row, 1], constant(-1.0), mix(torque, on_a, torque, on_b))
    return energy


@inline
def off_middle(table: Table, state: Buffer, row: int) -> tuple[Real, Any]:
    """A row's torsion, measured from its rest angle or its restraint's middle, and its geometry."""
    _, atoms, values, _ = table
    c, s, geometry = dihedral(state, atoms, row, 0)
    return atan2(s * values[row, 0] - c * values[row, 1], c * values[row, 0] + s * values[row, 1]), geometry


@routine
def impropers(table: Table, state: Buffer, sums: Buffer, weight: Real, pushing: bool) -> Real:
    """k (θ − θ0)², the shorter way round."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[IMPROPER], starts[IMPROPER + 1]):
        turn, geometry = off_middle(table, state, row)
        energy += values[row, 2] * turn * turn
        if pushing:
            twist(sums, 0, atoms, row, 0, 2.0 * weight * values[row, 2] * turn, geometry)
    return energy


@routine
def torsions(table: Table, state: Buffer, sums: Buffer, base: int, weight: Real, pushing: bool) -> Real:
    """A Fourier series in θ, which holds all periodic and Ryckaert-Bellemans terms on four atoms."""
    starts, atoms, values, _ = table
    energy = constant(0.0)
    for row in share(starts[TORSION], starts[TORSION + 1]):
        c, s, geometry = dihedral(state, atoms, row, 0)
        cos_k, sin_k, slope, order = c, s, constant(0.0), constant(1.0)
        energy += values[row, 0]
        for k in range(atoms[row, 4]):
            a, b = values[row, 2 * k + 1], values[row, 2 * k + 2]
            energy += a * cos_k + b * sin_k
            slope += order * (b * cos_k - a * sin_k)
            cos_k, sin_k, order = cos_k * c - sin_k * s, sin_k * c + cos_k * s, order + 1.0
        if pushing:
            twist(sums, base, atoms, row, 0, weight * slope, geometry)
    return energy


@inline
def cell(c: Real, s: Real, size: Real) -> tuple[Real, Real]:
    """The grid cell of an angle, and the position in it. Anything odd, NaN included, stays inside the grid."""
    position = atan2(s, c) * size * 0.15915494309189535  # 1/2π
    position = if_less(position, 0.0, position + size, position)
    index = floor(if_less(position, size, position, size - 1.0))
    return index, position - index


@routine
def cmaps(table: Table, state: Buffer, sums: Buffer, base: int, weight: Real, pushing: bool) -> Real:
    """A bicubic patch in two torsions; `grid` holds 16 coefficients per cell."""
    starts, atoms, _, grid = table
    energy = constant(0.0)
    for row in share(starts[CMAP], starts[CMAP + 1]):
        c1, s1, first = dihedral(state, atoms, row, 0)
        c2, s2, second = dihedral(state, atoms, row, 4)
        size = constant(atoms[row, 9])
        (i, u), (j, v) = cell(c1, s1, size), cell(c2, s2, size)
        patch = 16.0 * (i * size + j)
        e, de_du, de_dv = constant(0.0), constant(0.0), constant(0.0)
        for p in range(4):
            line, slope = constant(0.0), constant(0.0)
            for q in range(4):
                slope = slope * v + line
                line = line * v + lookup(grid, atoms[row, 8] + 4 * p + q, patch)
            de_du, de_dv, e = de_du * u + e, de_dv * u + slope, e * u + line
        energy += e
        if pushing:
            per_radian = weight * size * 0.15915494309189535  # 1/2π
            twist(sums, base, atoms, row, 0, per_radian * de_du, first)
            twist(sums, base, atoms, row, 4, per_radian * de_dv, second)
    return energy
