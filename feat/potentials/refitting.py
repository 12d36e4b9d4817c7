"""Refits a force field's bonded terms to a better potential, so that the one can stand in for the other."""

import copy
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import openmm
import torch
from torch import Tensor

from feat.molecules.geometry import dihedrals
from feat.molecules.graph import torsions
from feat.molecules.molecule import Molecule

_ORDERS = (1, 2, 3)
# How large a correction is expected to be, which keeps it tame wherever the frames do not reach: the linear and
# quadratic coefficients of bonds and angles, and a torsion's Fourier coefficients, in kJ/mol, nm and radians.
_PRIOR = {2: (3000.0, 5e4), 3: (100.0, 100.0), 4: (3.0,) * 2 * len(_ORDERS)}
_FORCE_NOISE, _ENERGY_NOISE = 100.0, 2.0


def _measure(corners: Tensor) -> Tensor:
    """The lengths, angles or torsions of (frames, terms, 2 to 4 atoms, 3)."""
    arm = corners[:, :, 0] - corners[:, :, 1]
    if corners.shape[2] == 2:
        return arm.norm(dim=-1)
    if corners.shape[2] == 3:
        other = corners[:, :, 2] - corners[:, :, 1]
        return torch.atan2(torch.linalg.cross(arm, other).norm(dim=-1), (arm * other).sum(-1))
    return dihedrals(corners.flatten(0, 1), torch.arange(4)[None]).view(corners.shape[:2])


def _shapes(value: Tensor, atoms: int) -> tuple[Tensor, Tensor]:
    """Each term's basis functions and their slopes, (frames, terms, functions)."""
    if atoms < 4:
        offset = value - value.mean(0)
        return torch.stack([offset, offset**2], -1), torch.stack([torch.ones_like(offset), 2 * offset], -1)
    orders = torch.tensor(_ORDERS)
    cos, sin = (value[..., None] * orders).cos(), (value[..., None] * orders).sin()
    return torch.cat([cos, sin], -1), torch.cat([-orders * sin, orders * cos], -1)


def refitted(molecule: Molecule, graph: nx.Graph, x: Tensor, energy_gap: Tensor, force_gap: Tensor) -> Molecule:
    """The molecule with bond, angle and torsion terms added, by least squares, to close the gaps on the frames x."""
    x, n = x.double().cpu(), len(graph)
    angles = [(a, centre, b) for centre in graph for a, b in combinations(graph[centre], 2)]
    wags = [(a, b, centre, c) for centre in graph if graph.degree[centre] == 3 for a, b, c in [graph[centre]]]
    straight = _measure(x[:, torch.tensor(angles)]).mean(0) > 2.7
    lines = {angle[1] for angle, flag in zip(angles, straight, strict=True) if flag}
    twists = [atoms for atoms in torsions(graph) + wags if not lines & set(atoms[1:3])]
    groups = [torch.tensor(terms) for terms in (list(graph.edges), angles, twists) if terms]

    values, energies, gradients, slopes, priors = [], [], [], [], []
    for atoms in groups:
        corners = x[:, atoms].requires_grad_()
        with torch.enable_grad():
            value = _measure(corners)
            (local,) = torch.autograd.grad(value.sum(), corners)
        basis, slope = _shapes(value.detach(), atoms.shape[1])
        gradient = x.new_zeros(len(x), len(atoms), n, 3).scatter_add_(2, atoms[..., None].expand(local.shape), local)
        values.append(value.detach().mean(0))
        energies.append(basis.flatten(1))
        gradients.append(gradient.flatten(2).float())
        slopes.append(slope)
        priors.append(torch.tensor(_PRIOR[atoms.shape[1]]).repeat(len(atoms)))
    prior, table = torch.cat(priors).double(), torch.cat(energies, 1)
    table = (table - table.mean(0)) * prior / _ENERGY_NOISE
    normal, right = table.T @ table + torch.eye(len(prior)), table.T @ energy_gap.double().cpu() / _ENERGY_NOISE
    for k, gap in enumerate(force_gap.double().cpu().flatten(1)):
        rows = torch.cat(
            [(s[k, :, :, None] * g[k, :, None]).flatten(0, 1) for s, g in zip(slopes, gradients, strict=True)]
        )
        rows *= -prior[:, None] / _FORCE_NOISE
        normal, right = normal.addmm_(rows, rows.T), right + rows @ gap / _FORCE_NOISE
    solution = (torch.linalg.solve(normal, right) * prior).split([len(each) for each in priors])

    system = copy.deepcopy(molecule.system)
    for atoms, centres, coefficients in zip(groups, values, solution, strict=True):
        system.addForce(_force(atoms.tolist(), centres.tolist(), coefficients.view(len(atoms), -1).numpy()))
    return replace(molecule, system=system)


def _force(terms: list[list[int]], centres: list[float], coefficients: np.ndarray) -> openmm.Force:
    if len(terms[0]) == 4:
        force = openmm.PeriodicTorsionForce()
        for atoms, row in zip(terms, coefficients, strict=True):
            for order, cos, sin in zip(_ORDERS, *row.reshape(2, -1), strict=True):
                force.addTorsion(*atoms, order, np.arctan2(sin, cos), np.hypot(cos, sin))
        return force
    force = openmm.HarmonicBondForce() if len(terms[0]) == 2 else openmm.HarmonicAngleForce()
    add, shift = (force.addBond, 0.01) if len(terms[0]) == 2 else (force.addAngle, 0.1)
    for atoms, centre, (linear, quadratic) in zip(terms, centres, coefficients, strict=True):
        # Two springs with different rest values make any parabola, also one with no curvature.
        add(*atoms, centre - shift, linear / shift)
        add(*atoms, centre, 2 * quadratic - linear / shift)
    return force
