"""From a top file's terms to an OpenMM System."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import openmm
from openmm import app

from feat.errors import InputError
from feat.molecules.connectivity import (
    COSINE_ANGLE,
    QUARTIC_BOND,
    Pair,
    bond_graph,
    bond_pairs,
    elements_by_mass,
    masses,
)
from feat.molecules.files.gromacs.parameters import Parameters
from feat.molecules.files.gromacs.topology import Atom, Term, Top
from feat.molecules.files.matching import standard_names
from feat.molecules.files.reading import reading
from feat.molecules.parameters.tables import PAIR_BOND

_MOST_ATOMS = 200_000  # beyond any one molecule, and quick to build


def _custom(force: Any, add: str, *names: str) -> Any:
    for name in names:
        getattr(force, add)(name)
    return force


_FORCES: dict[str, Callable[[], Any]] = {
    "bond": openmm.HarmonicBondForce,
    "quartic": lambda: _custom(openmm.CustomBondForce(QUARTIC_BOND), "addPerBondParameter", "r0", "k"),
    "angle": openmm.HarmonicAngleForce,
    "cosine": lambda: _custom(openmm.CustomAngleForce(COSINE_ANGLE), "addPerAngleParameter", "theta0", "k"),
    "periodic": openmm.PeriodicTorsionForce,
    "polynomial": openmm.RBTorsionForce,
    "improper": lambda: _custom(
        openmm.CustomTorsionForce(f"k*min(dtheta,2*{math.pi}-dtheta)^2;dtheta=abs(theta-theta0)"),
        "addPerTorsionParameter",
        "theta0",
        "k",
    ),
    "cmap": openmm.CMAPTorsionForce,
    "pair": lambda: _custom(openmm.CustomBondForce(PAIR_BOND), "addPerBondParameter", "C", "A"),
}


class _Forces(dict[str, Any]):
    """Each kind of force, made when its first term comes."""

    def __missing__(self, kind: str) -> Any:
        return self.setdefault(kind, _FORCES[kind]())


def read_gromacs(path: Path, include_dir: str | Path | None) -> tuple[openmm.System, app.Topology]:
    """The System in vacuum. Included files are sought beside the file that names them, then in `include_dir`."""
    if include_dir is not None and not Path(include_dir).is_dir():
        raise InputError(f"include_dir {include_dir} is not a folder. Give the one that holds the *.ff folders.")
    with reading(path, "a GROMACS topology"):
        top = Top(path, None if include_dir is None else Path(include_dir))
        if (count := sum(len(molecule.lines["atoms"]) * copies for molecule, copies in top.molecules)) > _MOST_ATOMS:
            raise InputError(f"{path} has {count:,} atoms. Keep one molecule: remove water and ions.")
        atoms: list[Atom] = []
        terms: list[Term] = []
        topology = app.Topology()
        for molecule, copies in top.molecules:
            own_atoms = top.atoms(molecule)
            own_terms = top.terms(molecule, own_atoms)
            own_terms += _exclusions(len(own_atoms), own_terms, molecule.excluded_bonds)
            for _ in range(copies):
                terms += [term._replace(atoms=tuple(len(atoms) + k for k in term.atoms)) for term in own_terms]
                atoms += own_atoms
                _add_chain(topology, own_atoms)
        system, listed = _system(top.parameters, atoms, terms), list(topology.atoms())
        for i, j in _chemical_bonds(terms):
            topology.addBond(listed[i], listed[j])
        for atom, own, weighed in zip(
            listed, atoms, elements_by_mass(masses(system), bond_pairs(topology)), strict=True
        ):
            atom.element = _element(top.parameters.atom_types[own.type].atomic_number, weighed, own)
    return system, topology


def _chemical_bonds(terms: list[Term]) -> list[Pair]:
    kinds = ("bonds", 1), ("bonds", 2), ("constraints", 1)
    return [(term.atoms[0], term.atoms[1]) for term in terms if (term.section, term.function) in kinds]


def _exclusions(count: int, terms: list[Term], reach: int) -> list[Term]:
    """All pairs within `nrexcl` bonds, whether or not [ pairs ] gives them an interaction of their own."""
    near = nx.all_pairs_shortest_path_length(bond_graph(count, _chemical_bonds(terms)), reach)
    return [Term("exclusions", 1, (i, j), []) for i, others in near for j in others if i < j]


def _add_chain(topology: app.Topology, atoms: list[Atom]) -> None:
    chain = topology.addChain()
    for (number, name), members in groupby(atoms, key=lambda atom: (atom.residue_id, atom.residue)):
        residue = topology.addResidue(standard_names(name, "")[0], chain, number)
        for atom in members:
            topology.addAtom(standard_names(name, atom.name)[1], None, residue)


def _element(atomic_number: int | None, weighed: app.Element | None, atom: Atom) -> app.Element | None:
    """By the type's atomic number, or else the mass, or else the name's first letter, as for a united atom."""
    if atomic_number:
        return app.Element.getByAtomicNumber(atomic_number)
    named = atom.mass > 0 and atom.name[0].upper() in "HCNOFPS"
    return weighed or (app.Element.getBySymbol(atom.name[0]) if named else None)


def _system(parameters: Parameters, atoms: list[Atom], terms: list[Term]) -> openmm.System:
    system, forces = openmm.System(), _Forces()
    for atom in atoms:
        system.addParticle(atom.mass)
    for term in terms:
        if term.section == "constraints":
            system.addConstraint(*term.atoms, 0.1)  # its length does not matter, since constraints are refused
        elif term.section.startswith("virtual_sites"):
            system.setParticleMass(term.atoms[0], 0.0)
            system.setVirtualSite(term.atoms[0], _site(term))
        elif term.section not in ("pairs", "exclusions"):
            _add_bonded(forces, term)
    for force in (*_nonbonded(parameters, atoms, terms, forces), *forces.values()):
        system.addForce(force)
    return system


def _site(term: Term) -> openmm.VirtualSite:
    """Function 1 is a weighted mean of its atoms. Function 2 is at a fixed distance along a line from the first."""
    (_, *hosts), values = term.atoms, term.values
    if term.function == 1:
        average = openmm.TwoParticleAverageSite if len(hosts) == 2 else openmm.ThreeParticleAverageSite
        return average(*hosts, 1 - sum(values), *values)
    along = [-1.0, 1.0] if len(hosts) == 2 else [-1.0, 1 - values[0], values[0]]
    zeros = [0.0] * len(hosts)
    return openmm.LocalCoordinatesSite(hosts, [1.0, *zeros[1:]], along, zeros, openmm.Vec3(values[-1], 0, 0))


def _add_bonded(forces: _Forces, term: Term) -> None:
    atoms, values = term.atoms, term.values
    angle = math.radians(values[0])
    match term.section, term.function:
        case "bonds", 2:
            forces["quartic"].addBond(*atoms, values)
        case "bonds", _:
            forces["bond"].addBond(*atoms, *values)
        case "angles", 2:
            forces["cosine"].addAngle(*atoms, [angle, values[1]])
        case "angles", _:
            forces["angle"].addAngle(*atoms, angle, values[1])
            if values[2:] and values[3]:  # Urey-Bradley
                forces["bond"].addBond(atoms[0], atoms[2], *values[2:])
        case "dihedrals", 2:
            forces["improper"].addTorsion(*atoms, [math.remainder(angle, 2 * math.pi), values[1] / 2])
        case "dihedrals", 3:
            forces["polynomial"].addTorsion(*atoms, *values)
        case "dihedrals", 5:  # Σ C_n (1 ± cos nφ) / 2
            for order, height in enumerate(values, 1):
                forces["periodic"].addTorsion(*atoms, order, math.pi * (order % 2 == 0), height / 2)
        case "dihedrals", _ if values[2]:
            forces["periodic"].addTorsion(*atoms, abs(int(values[2])), angle * np.sign(values[2]), values[1])
        case "dihedrals", _:  # a multiplicity of zero is a constant
            forces["polynomial"].addTorsion(*atoms, values[1] * (1 + math.cos(angle)), 0, 0, 0, 0, 0)
        case _:  # GROMACS's grid starts at −180° and has its first angle outermost; OpenMM's does neither
            size = int(values[0])
            grid = np.roll(np.reshape(values[2:], (size, size)), size // 2, axis=(0, 1)).T
            forces["cmap"].addTorsion(forces["cmap"].addMap(size, grid.ravel()), *atoms[:4], *atoms[1:])


def _nonbonded(parameters: Parameters, atoms: list[Atom], terms: list[Term], forces: _Forces) -> list[openmm.Force]:
    """Coulomb's law, and Lennard-Jones by a table of types. A listed pair adds to whatever else its atoms feel."""
    types = sorted({atom.type for atom in atoms})
    table = np.array([[parameters.lennard_jones(a, b) for a in types] for b in types])
    coulomb = openmm.NonbondedForce()
    lennard_jones = openmm.CustomNonbondedForce("acoef(type1,type2)/r^12-bcoef(type1,type2)/r^6")
    lennard_jones.addPerParticleParameter("type")
    for name, column in (("acoef", 1), ("bcoef", 0)):
        lennard_jones.addTabulatedFunction(
            name, openmm.Discrete2DFunction(*table.shape[:2], table[..., column].ravel())
        )
    for atom in atoms:
        coulomb.addParticle(atom.charge, 1.0, 0.0)
        lennard_jones.addParticle([types.index(atom.type)])

    special: dict[Pair, np.ndarray] = defaultdict(lambda: np.zeros(3))  # C6, C12 and the product of charges
    excluded = {(min(term.atoms), max(term.atoms)) for term in terms if term.section == "exclusions"}
    for term in terms:
        if term.section == "pairs":
            special[min(term.atoms), max(term.atoms)] += term.values
    for i, j in special.keys() - excluded:
        special[i, j] += (*parameters.lennard_jones(atoms[i].type, atoms[j].type), atoms[i].charge * atoms[j].charge)
    for i, j in sorted(excluded | special.keys()):
        c6, c12, charges = special[i, j]
        coulomb.addException(i, j, charges, 1.0, 0.0)
        lennard_jones.addExclusion(i, j)
        if c6 or c12:
            forces["pair"].addBond(i, j, [c6, c12])
    return [coulomb, lennard_jones]
