"""Which of a System's pair terms are chemical bonds, how long they may be, and a topology that has them."""

from collections.abc import Iterable, Iterator

import networkx as nx
import numpy as np
import openmm
import openmm.app
from openmm import unit

from feat.errors import InputError

Pair = tuple[int, int]

# A spring that is in no angle term counts as a bond when it is this stiff (kJ/mol/nm²) and this short (nm).
STIFF, SHORT = 5e4, 0.3
# A bond is absurd when it is off by this factor and strained by this energy (kJ/mol). Swapping a carbon and a
# hydrogen on one centre gives a factor of 1.4; a crystallographer's short X-H bonds give 1.18.
STRETCH, STRAIN = 1.25, 50.0
# Programs that add hydrogens put each 0.1 nm from its atom, also where the bond is far longer, as in a thiol.
PLACED_HYDROGEN = 0.09
# The range (nm) of any covalent bond, for those whose force does not say.
COVALENT = (0.07, 0.3)
# Repartitioned hydrogens weigh up to 4 amu.
HEAVIEST_HYDROGEN = 4.5
# GROMOS's bond and angle, as OpenMM writes them.
QUARTIC_BOND, COSINE_ANGLE = "0.25*k*(r^2-r0^2)^2", "0.5*k*(cos(theta)-cos(theta0))^2"
# Forces that may hold atoms together without listing pairs; `Force` is how a plugin's force appears.
OPAQUE_FORCES = {"Force", "PythonForce", "TorchForce", "CustomCVForce", "CustomCompoundBondForce"}


def masses(system: openmm.System) -> np.ndarray:
    """The particles' masses in amu."""
    return np.array([system.getParticleMass(i).value_in_unit(unit.dalton) for i in range(system.getNumParticles())])


def bond_pairs(topology: openmm.app.Topology) -> list[Pair]:
    """The topology's bonds as ordered pairs of atom indices."""
    return sorted({_pair(a.index, b.index) for a, b in topology.bonds()})


def bond_graph(atoms: int, pairs: Iterable[Pair]) -> nx.Graph:
    """A graph with a node for every atom, bonded or not."""
    graph = nx.empty_graph(atoms)
    graph.add_edges_from(pairs)
    return graph


def bond_lengths(topology: openmm.app.Topology, frames: np.ndarray) -> np.ndarray:
    """(frames, bonds) from (frames, atoms, 3), in the order of `bond_pairs`."""
    return np.stack([np.linalg.norm(frames[:, i] - frames[:, j], axis=-1) for i, j in bond_pairs(topology)], axis=1)


def describe(atom: openmm.app.Atom) -> str:
    """An atom as messages name it."""
    return f"{atom.index} ({atom.name} of {atom.residue.name}{atom.residue.id})"


def bonded_topology(system: openmm.System, topology: openmm.app.Topology | None) -> openmm.app.Topology:
    """A new topology with the System's chemical bonds, and with the names of `topology` if there is one.

    An element that `topology` does not give is read from the mass, and is None where the mass is no element's.
    """
    bonds = _chemical_bonds(system, topology)
    elements = elements_by_mass(masses(system), bonds)
    result = openmm.app.Topology()
    if topology is None:
        residue = result.addResidue("MOL", result.addChain())
        atoms = [result.addAtom(f"{e.symbol if e else 'X'}{i + 1}", e, residue) for i, e in enumerate(elements)]
    else:
        atoms = []
        for chain in topology.chains():
            new_chain = result.addChain(chain.id)
            for old in chain.residues():
                residue = result.addResidue(old.name, new_chain, old.id, old.insertionCode)
                atoms += [result.addAtom(a.name, a.element or elements[a.index], residue) for a in old.atoms()]
    for i, j in bonds:
        result.addBond(atoms[i], atoms[j])
    return result


def absurd_bond(system: openmm.System, topology: openmm.app.Topology, frames: np.ndarray) -> str | None:
    """Describe the bond that fits worst, or None if all fit.

    `frames` is (frames, atoms, 3) in nm. A bond's median length is judged, so one hot frame does not count.
    """
    pairs, springs = bond_pairs(topology), stiffest_springs(system)
    lengths = np.median(bond_lengths(topology, frames), axis=0)
    low, high = np.array([_allowed_lengths(*springs[p]) if p in springs else COVALENT for p in pairs]).T
    light = masses(system) < HEAVIEST_HYDROGEN
    low = np.where(light[pairs].any(axis=1), np.minimum(low, PLACED_HYDROGEN), low)
    excess = np.maximum(low - lengths, lengths - high)
    worst = int(excess.argmax())
    if excess[worst] <= 0:
        return None
    atoms, pair = list(topology.atoms()), pairs[worst]
    expected = f"about {springs[pair][0]:.3f}" if pair in springs else f"{COVALENT[0]} to {COVALENT[1]}"
    return (
        f"the bond between atoms {describe(atoms[pair[0]])} and {describe(atoms[pair[1]])} is "
        f"{lengths[worst]:.3f} nm long where {expected} nm is expected ({(excess > 0).sum()} of {len(pairs)} "
        "bonds are far off)"
    )


def _pair(i: int, j: int) -> Pair:
    return (i, j) if i < j else (j, i)


def _allowed_lengths(length: float, stiffness: float) -> tuple[float, float]:
    slack = (2 * STRAIN / stiffness) ** 0.5
    return min(length / STRETCH, length - slack), max(length * STRETCH, length + slack)


def formula(force: openmm.Force) -> str:
    """A custom force's energy, without spaces."""
    return "".join(force.getEnergyFunction().split()).rstrip(";")


def named_terms(force: openmm.Force, kind: str) -> list[tuple[list[int], dict[str, float]]]:
    """The atoms and the parameters of each term of a custom force, whose `kind` is Bond, Angle or Torsion."""
    count, name = getattr(force, f"getNumPer{kind}Parameters")(), getattr(force, f"getPer{kind}ParameterName")
    terms = map(getattr(force, f"get{kind}Parameters"), range(getattr(force, f"getNum{kind}s")()))
    return [(atoms, dict(zip(map(name, range(count)), values, strict=True))) for *atoms, values in terms]


def _springs(force: openmm.Force) -> Iterator[tuple[Pair, float, float]]:
    if isinstance(force, openmm.HarmonicBondForce):
        for i, j, length, k in map(force.getBondParameters, range(force.getNumBonds())):
            yield _pair(i, j), length._value, k._value
    elif isinstance(force, openmm.CustomBondForce) and formula(force) == QUARTIC_BOND:
        for atoms, values in named_terms(force, "Bond"):
            if values.keys() == {"r0", "k"}:
                yield _pair(*atoms), values["r0"], 2 * values["k"] * values["r0"] ** 2


def stiffest_springs(system: openmm.System) -> dict[Pair, tuple[float, float]]:
    """Length (nm) and stiffness (kJ/mol/nm²) of the stiffest bond term or constraint on each pair."""
    springs: dict[Pair, tuple[float, float]] = {}
    for pair, length, stiffness in (spring for force in system.getForces() for spring in _springs(force)):
        if stiffness > springs.get(pair, (0.0, 0.0))[1]:
            springs[pair] = length, stiffness
    for index in range(system.getNumConstraints()):
        i, j, length = system.getConstraintParameters(index)
        springs[_pair(i, j)] = length.value_in_unit(unit.nanometer), np.inf
    return springs


def _chemical_bonds(system: openmm.System, topology: openmm.app.Topology | None) -> list[Pair]:
    """The pair terms that are bonds, as opposed to Urey-Bradley terms, 1-4 pairs and restraints.

    A bond is an arm of an angle term. A Urey-Bradley term only ever spans one, which tells it from the third side
    of a three-membered ring.
    """
    springs, light = stiffest_springs(system), masses(system) < HEAVIEST_HYDROGEN
    terms, arms, spans = set(springs), set(), set()
    for force in system.getForces():
        if isinstance(force, openmm.CustomBondForce):
            terms |= {_pair(*force.getBondParameters(n)[:2]) for n in range(force.getNumBonds())}
        elif isinstance(force, openmm.HarmonicAngleForce | openmm.CustomAngleForce):
            for n in range(force.getNumAngles()):
                i, j, k = force.getAngleParameters(n)[:3]
                arms |= {_pair(i, j), _pair(j, k)}
                spans.add(_pair(i, k))

    listed = set(bond_pairs(topology)) if topology else set()
    if not any(type(force).__name__ in OPAQUE_FORCES for force in system.getForces()):
        _require_terms(system, topology, listed - terms)
    stiff = {pair for pair, (length, k) in springs.items() if k > STIFF and length < SHORT}
    # Rigid water models close their triangle with a spring between the hydrogens.
    others = {(i, j) for i, j in (listed | stiff) - spans if not (light[i] and light[j])}
    bonds = (terms & arms) | others

    # A spring that alone holds two parts together is their bond, however soft.
    parts = nx.utils.UnionFind()
    for pair in bonds:
        parts.union(*pair)
    for i, j in sorted(springs, key=lambda pair: -springs[pair][1]):
        if parts[i] != parts[j]:
            parts.union(i, j)
            bonds.add((i, j))
    return sorted(pair for pair in bonds if not any(map(system.isVirtualSite, pair)))


def _require_terms(system: openmm.System, topology: openmm.app.Topology, bare: set[Pair]) -> None:
    bare = {pair for pair in bare if not any(map(system.isVirtualSite, pair))}
    if bare:
        atoms, (i, j) = list(topology.atoms()), min(bare)
        raise InputError(
            f"The topology bonds atoms {describe(atoms[i])} and {describe(atoms[j])}, but the System has no force "
            "between them. Give the topology that the System was built from, in the same atom order, and check "
            "that the force field has parameters for this bond."
        )


def elements_by_mass(mass: np.ndarray, bonds: list[Pair]) -> list[openmm.app.Element | None]:
    """The element of each mass, once repartitioned hydrogens have given their extra mass back."""
    mass, hydrogen = mass.copy(), openmm.app.element.hydrogen.mass.value_in_unit(unit.dalton)
    for pair in bonds:
        light, heavy = sorted(pair, key=lambda atom: mass[atom])
        if mass[light] < HEAVIEST_HYDROGEN:
            mass[heavy] += mass[light] - hydrogen
            mass[light] = hydrogen
    known = {}
    for value in set(mass):
        element = openmm.app.Element.getByMass(value) if value > 0 else None
        # Tight enough that a united-atom CH2 (14.027) is not taken for nitrogen (14.007).
        if element and abs(element.mass.value_in_unit(unit.dalton) - value) < 1e-3 * value:
            known[value] = element
    return [known.get(value) for value in mass]
