"""A molecule in an explicit solvent: what the user describes, checked."""

import math
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import openmm.unit

from feat import arguments
from feat.errors import InputError
from feat.molecules.liquids import LIQUIDS, MAX_SOLUTE_ATOMS, Liquid
from feat.molecules.molecule import Molecule
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import UnsupportedForce
from feat.molecules.solvent import repair_solvent, set_solvent, solvents_of

MAX_EDGE = 4.0  # nm
_NEUTRAL = 0.02  # e: charges are rounded in their files
_LEAST_GAP = 0.7  # of a liquid's `gap`, for a box that the user chose or that the molecule has outgrown
_RARE, _RARE_GAP = 0.02, 0.55  # the share of poses that may come nearer to an image than this share of the gap
_POSES = 256
_POLAR = 4.0  # the dielectric constant from which conformers are more like those in implicit water than in the gas


def liquid_named(solvent: object) -> Liquid | None:
    return LIQUIDS.get(str(solvent).strip().lower())


@dataclass(frozen=True, eq=False)
class Solution:
    """One molecule at infinite dilution and 1 atm.

    `solute` has an implicit solvent if the liquid is polar. It stands in for the solution wherever conformers are
    sampled, and the difference between the two is then calculated, so no result depends on it.
    """

    solute: Molecule
    liquid: Liquid
    box: float | None = None  # nm between nearest images
    timestep: float | None = None  # fs

    @staticmethod
    def of(molecule: Molecule, liquid: Liquid, temperature: float, box: Any, timestep: Any) -> "Solution":
        cannot = f"Cannot put this molecule in {liquid.name}"
        if own := solvents_of(molecule.system):
            raise InputError(f"{cannot}: its files already bring {own[0]}. Use files without a solvent model.")
        if (atoms := len(molecule.positions)) > MAX_SOLUTE_ATOMS:
            raise InputError(f"{cannot}: it has {atoms} atoms, and the limit is {MAX_SOLUTE_ATOMS}. Use solvent obc2.")
        if molecule.with_sites:
            raise InputError(f"{cannot}: it has lone pairs, which only run in vacuum. Use a force field without them.")
        try:
            tables = read_system(molecule.system)
        except UnsupportedForce as cause:
            raise InputError(f"{cannot}: its System has {cause}. Let OpenMM run it, with global_parameters.") from None
        if not tables.lennard_jones.any():
            raise InputError(
                f"{cannot}: none of its atoms has Lennard-Jones parameters, so the solvent would not see it."
            )
        if abs(charge := tables.charges.sum()) > _NEUTRAL:
            raise InputError(
                f"{cannot}: it has a net charge of {charge:+.2f} e, and a small periodic box gives an ion no sound "
                "free energy. Use its neutral form, or solvent obc2."
            )
        liquid.require_liquid(temperature)
        if isinstance(timestep, openmm.unit.Quantity):
            timestep = timestep.value_in_unit(openmm.unit.femtosecond)
        solution = Solution(
            _with_implicit_solvent(molecule) if liquid.dielectric > _POLAR else molecule,
            liquid,
            None if box is None else arguments.number(box, "box, in nm,", 0, MAX_EDGE),
            None if timestep is None else arguments.number(timestep, "timestep, in fs,", 0.5, 40),
        )
        if box is not None:
            solution.edge(molecule.positions[None])
        return solution

    @property
    def positions(self) -> np.ndarray:
        return self.solute.positions

    def edge(self, frames: np.ndarray) -> float:
        """The distance between nearest images in a box that holds these conformers (n, atoms, 3)."""
        liquid = self.liquid
        if self.box is None:
            if (edge := max(liquid.edge, clear_edge(frames, liquid.gap))) > MAX_EDGE:
                raise InputError(
                    f"This molecule is too large for {liquid.name}: it needs a box of {edge:.1f} nm, and the limit is "
                    f"{MAX_EDGE:g}. Use solvent obc2."
                )
            return round(edge, 2)
        if self.box < (least := max(liquid.edge, clear_edge(frames, _LEAST_GAP * liquid.gap))):
            raise InputError(
                f"A box of {self.box:g} nm is too small for {liquid.name} around this molecule. Give at least "
                f"{least + 0.005:.2f} nm, or leave `box` out."
            )
        return self.box

    def holds(self, frames: np.ndarray, edge: float) -> bool:
        """Whether these conformers keep clear of their own images in such a box."""
        return clear_edge(frames, _LEAST_GAP * self.liquid.gap) <= edge


def clear_edge(frames: np.ndarray, gap: float) -> float:
    """The least edge at which these conformers, turned at random, mostly keep this gap to their images, and hardly
    ever half of it. A long molecule seldom points straight at an image, so it needs less than its length plus the gap.
    """
    neighbours = np.array([[1, 1, 0], [1, -1, 0], [1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]) / math.sqrt(2)
    gaps, needed = gap * np.array([1, _RARE_GAP])[:, None, None], []
    for pose, turn in enumerate(np.linalg.qr(np.random.default_rng(0).normal(size=(_POSES, 3, 3))).Q):
        x = frames[pose * len(frames) // _POSES]
        d = (x[:, None] - x).reshape(-1, 3)
        along = d @ turn @ neighbours.T
        room = gaps**2 - (d**2).sum(1, keepdims=True) + along**2
        needed.append(np.where(room > 0, along + np.sqrt(np.abs(room)), 0).max((1, 2)))
    usual, rare = np.transpose(needed)
    return float(max(np.median(usual), np.quantile(rare, 1 - _RARE)))


def _with_implicit_solvent(molecule: Molecule) -> Molecule:
    with suppress(InputError):  # atoms with no element have no radius, and the gas then stands in
        set_solvent(system := deepcopy(molecule.system), molecule.topology, "obc2")
        repair_solvent(system, molecule.topology)
        return replace(molecule, system=system)
    return molecule
