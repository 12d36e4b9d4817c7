"""The explicit solvents that come with feat. `liquids.toml` has their parameters and sources."""

import math
import tomllib
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import openmm

from feat.errors import InputError

MAX_SOLUTE_ATOMS = 120
_DATA = tomllib.loads(Path(__file__).with_name("liquids.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True, eq=False)
class Liquid:
    """An entry of `liquids.toml`, which explains the fields."""

    name: str
    sites: list[list[Any]]
    bonds: list[list[int]]
    density: float
    dielectric: float
    liquid: list[float]
    mass: float
    edge: float
    gap: float
    memory: int
    bonding: float = 1.0

    @property
    def rigid(self) -> bool:
        """Whether it is a three-site water, which moves as a rigid body."""
        return self.sites[0][0] == "OW"

    @property
    def positions(self) -> np.ndarray:
        return np.array([site[2:] for site in self.sites], dtype=np.float64)

    @property
    def nonbonded(self) -> np.ndarray:
        """Each site's charge, σ and ε."""
        return np.array([(charge, *_DATA["types"][kind][1:]) for kind, charge, *_ in self.sites])

    def require_liquid(self, temperature: float) -> None:
        if not self.liquid[0] <= temperature <= self.liquid[1]:
            low, high = self.liquid
            raise InputError(f"Cannot use {self.name} at {temperature:g} K: it is a liquid from {low:g} to {high:g} K.")

    def term(self, section: str, *sites: int) -> list[float]:
        """The parameters of a bond, an angle or a torsion."""
        classes = [_DATA["types"][self.sites[site][0]][0] for site in sites]
        keys = (" ".join(min(each, each[::-1])) for each in (classes, classes[1:-1]))
        return next(_DATA[section][key] for key in keys if key in _DATA[section])  # type: ignore[no-any-return]

    @cached_property
    def system(self) -> openmm.System:
        """One molecule in open space."""
        system, graph = openmm.System(), nx.Graph(self.bonds)
        bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
        torsions, nonbonded = openmm.PeriodicTorsionForce(), openmm.NonbondedForce()
        for site, parameters in enumerate(self.nonbonded):
            system.addParticle(self.mass)
            nonbonded.addParticle(*parameters)
            for first, last in combinations(graph[site], 2):
                degrees, k = self.term("angles", first, site, last)
                angles.addAngle(first, site, last, math.radians(degrees), k)
        nonbonded.createExceptionsFromBonds(self.bonds, 0.0, 0.0)
        for i, j in self.bonds:
            bonds.addBond(i, j, *self.term("bonds", i, j))
            for atoms in ((a, i, j, b) for a in graph[i] if a != j for b in graph[j] if b != i):
                for order, height in enumerate(self.term("torsions", *atoms), 1):
                    torsions.addTorsion(*atoms, order, math.pi * (order == 2), height)
        for force in (bonds, angles, torsions, nonbonded):
            system.addForce(force)
        return system


LIQUIDS = {name: Liquid(name, **entry) for name, entry in _DATA["liquids"].items()}
