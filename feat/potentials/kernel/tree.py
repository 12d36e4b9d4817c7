"""Builds one structure from its internal coordinates, and carries its forces back to them.

`rows` and the order of `q` are those of `feat.coordinates.zmatrix.ZMatrix`. These are plain scalar routines.
"""

import math
from typing import Any

from feat.potentials.kernel.lanes import inline, routine
from feat.potentials.kernel.vectors import Vector, cross, dot, mix, scaled, unit


@inline
def row_of(x: Any, atom: int) -> Vector:
    return x[atom, 0], x[atom, 1], x[atom, 2]


@inline
def link(x: Any, tail: int, head: int) -> Vector:
    return x[head, 0] - x[tail, 0], x[head, 1] - x[tail, 1], x[head, 2] - x[tail, 2]


@inline
def shift(x: Any, atom: int, by: Vector) -> None:
    x[atom, 0] += by[0]
    x[atom, 1] += by[1]
    x[atom, 2] += by[2]


@inline
def axes(axis: Vector, across: Vector) -> tuple[Vector, Vector, Vector]:
    along, normal = unit(axis), unit(cross(axis, across))
    return along, cross(normal, along), normal


@routine
def place(rows: Any, q: Any, x: Any) -> None:
    """Fill x (atoms, 3), which starts at zero."""
    n = len(rows)
    x[rows[1, 0], 0] = q[0]
    x[rows[2, 0], 0], x[rows[2, 0], 1] = q[1] * math.cos(q[n - 1]), q[1] * math.sin(q[n - 1])
    for k in range(3, n):
        pole, first, second = axes(link(x, rows[k, 2], rows[k, 1]), link(x, rows[k, 3], rows[k, 4]))
        if rows[k, 5]:
            pole, first, second = second, pole, first
        length, angle, torsion = q[k - 1], q[n + k - 3], q[2 * n + k - 6]
        out = mix(math.cos(torsion), first, math.sin(torsion), second)
        shift(x, rows[k, 0], row_of(x, rows[k, 1]))
        shift(x, rows[k, 0], mix(-length * math.cos(angle), pole, length * math.sin(angle), out))


@routine
def pull(rows: Any, x: Any, forces: Any, out: Any) -> None:
    """Fill `out` with the force along each internal coordinate. From the leaves inward, each atom hands its force
    to its parent, and its torque to the atoms that define its frame; `forces` is used up on the way."""
    n = len(rows)
    for k in range(n - 1, 2, -1):
        axis, across = link(x, rows[k, 2], rows[k, 1]), link(x, rows[k, 3], rows[k, 4])
        along, towards, normal = axes(axis, across)
        bond, force = link(x, rows[k, 1], rows[k, 0]), row_of(forces, rows[k, 0])
        torque = cross(bond, force)
        pole = normal if rows[k, 5] else along
        hinge = cross(bond, pole)
        out[k - 1] = dot(force, bond) / math.sqrt(dot(bond, bond))
        out[n + k - 3] = dot(torque, hinge) / math.sqrt(dot(hinge, hinge) + 1e-30)
        out[2 * n + k - 6] = dot(torque, pole)
        spin, per_axis = dot(torque, along) / dot(across, towards), 1.0 / dot(axis, along)
        on_axis = mix(per_axis, cross(torque, along), -per_axis * spin * dot(across, along), normal)
        shift(forces, rows[k, 1], mix(1.0, force, 1.0, on_axis))
        shift(forces, rows[k, 2], scaled(-1.0, on_axis))
        shift(forces, rows[k, 4], scaled(spin, normal))
        shift(forces, rows[k, 3], scaled(-spin, normal))
    bond, force = row_of(x, rows[2, 0]), row_of(forces, rows[2, 0])
    out[0] = forces[rows[1, 0], 0]
    out[1] = dot(force, bond) / math.sqrt(dot(bond, bond))
    out[n - 1] = cross(bond, force)[2]
