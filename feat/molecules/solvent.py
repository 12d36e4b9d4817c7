"""Implicit solvent: which model a System has, adding one, and making sure that it has parameters for each atom."""

import copy
import re
from collections.abc import Iterator

import numpy as np
import openmm
from openmm import app
from openmm.app.internal import customgbforces

from feat.errors import InputError
from feat.molecules.connectivity import bond_graph, bond_pairs, describe
from feat.molecules.liquids import LIQUIDS
from feat.molecules.parameters.born import with_amber_sulfur
from feat.molecules.sites import virtual_sites

# Each model's constant for `createSystem`, its force, and a piece of the Born radius formula that only it has.
MODELS = {
    "hct": (app.HCT, customgbforces.GBSAHCTForce, "1/(1/or-I)"),
    "obc1": (app.OBC1, customgbforces.GBSAOBC1Force, "2.909125*psi^3"),
    "obc2": (app.OBC2, customgbforces.GBSAOBC2Force, "4.85*psi^3"),
    "gbn": (app.GBn, customgbforces.GBSAGBnForce, "2.50798245*psi^3"),
    "gbn2": (app.GBn2, customgbforces.GBSAGBn2Force, "gamma*psi^3"),
}
SOLVENTS = ("vacuum", *MODELS)
SOLVENT_FORCES = (openmm.GBSAOBCForce, openmm.CustomGBForce, openmm.AmoebaGeneralizedKirkwoodForce)

MAX_DIELECTRIC, _DIELECTRIC = 1000.0, re.compile(r"solventDielectric=([-+.\de]+)")
SMALLEST_RADIUS = 0.05  # nm. The models' own go down to 0.08.
_FALLBACK_RADIUS = 0.15  # nm: what tleap and OpenMM give an element that is not in their tables
_TABULATED = {"H", "D", "C", "N", "O", "F", "Si", "P", "S", "Cl"}
# Van der Waals radii in nm, from the set that the models' own are based on (Bondi, 1964; boron from Mantina, 2009).
_BONDI = {"B": 0.192, "As": 0.185, "Se": 0.190, "Br": 0.185, "I": 0.198}
_GBN2_ELEMENTS = {"H", "D", "C", "N", "O", "S", "F", "Cl", "Br", "I"}


def solvent_name(solvent: str | None) -> str | None:
    """One of SOLVENTS, from any letter case; None stays None."""
    if solvent is None:
        return None
    name = str(solvent).strip().lower()
    if name not in SOLVENTS:
        raise InputError(
            f"Unknown solvent {solvent!r}. Use one of {', '.join(SOLVENTS)}; for implicit water, obc2 is usual. "
            f"A state may also be in an explicit one: {', '.join(LIQUIDS)}."
        )
    return name


def implicit_solvent(solvent: str | None) -> object:
    """The `implicitSolvent` argument of OpenMM's `createSystem`."""
    return MODELS[solvent][0] if solvent in MODELS else None


def solvents_of(system: openmm.System) -> list[str]:
    return [_model_of(force) for force in system.getForces() if isinstance(force, SOLVENT_FORCES)]


def set_solvent(system: openmm.System, topology: app.Topology, solvent: str | None, radii: str | None = None) -> None:
    """Add `solvent` to a System that has none, with its own radii or those of the model `radii`.

    A System that has a model keeps it, and `solvent` must agree.
    """
    present = solvents_of(system)
    if solvent in MODELS and (sites := virtual_sites(system)):
        raise InputError(f"Particle {sites[0]} is a lone pair with no radius for {solvent}. It can only run in vacuum.")
    if len(present) > 1:
        raise InputError(f"The files bring {len(present)} solvent models ({', '.join(present)}). Keep one.")
    if present and solvent not in (None, present[0]):
        raise InputError(
            f"The solvent is set to {solvent}, but the force field or System already brings {present[0]}. Leave "
            "`solvent` out, or use files without a solvent model so that `solvent` can add one."
        )
    if not present and solvent in MODELS:
        system.addForce(_build(solvent, _standard_parameters(system, topology, radii or solvent), surface=True))


def solvent_alone(system: openmm.System) -> openmm.System:
    return _only(system, solvent=True)


def without_solvent(system: openmm.System) -> openmm.System:
    return _only(system, solvent=False)


def _only(system: openmm.System, solvent: bool) -> openmm.System:
    """A copy with only its solvent's forces, or only its others."""
    system = copy.deepcopy(system)
    for index in reversed(range(system.getNumForces())):
        if isinstance(system.getForce(index), SOLVENT_FORCES) != solvent:
            system.removeForce(index)
    return system


def _known_models(system: openmm.System) -> Iterator[tuple[int, openmm.Force, str]]:
    for index, force in enumerate(system.getForces()):
        if isinstance(force, SOLVENT_FORCES) and (model := _model_of(force)) in MODELS:
            yield index, force, model


def _parameters(force: openmm.Force, model: str) -> np.ndarray:
    """For each atom: charge, radius in nm and screening factor; then GBn2's α, β and γ."""
    rows = [force.getParticleParameters(atom) for atom in range(force.getNumParticles())]
    if isinstance(force, openmm.GBSAOBCForce):
        return np.array([(charge._value, radius._value, screening) for charge, radius, screening in rows])
    table = np.array(rows)[:, : 6 if model == "gbn2" else 3]
    table[:, 2] /= np.where(table[:, 1] == 0, 1.0, table[:, 1])
    table[:, 1] += MODELS[model][1].OFFSET
    return table


def _at_fallback(topology: app.Topology, radii: np.ndarray) -> list[app.Atom]:
    unlisted = (atom for atom in topology.atoms() if atom.element and atom.element.symbol not in _TABULATED)
    return [atom for atom in unlisted if abs(radii[atom.index] - _FALLBACK_RADIUS) < 1e-7]


def repair_solvent(system: openmm.System, topology: app.Topology) -> list[str]:
    """Mend what tleap's and OpenMM's defaults get wrong in a System that feat has built, and say what was mended."""
    for index, force, model in _known_models(system):
        table, notes = _parameters(force, model), []
        widened = [atom for atom in _at_fallback(topology, table[:, 1]) if atom.element.symbol in _BONDI]
        for atom in widened:
            table[atom.index, 1] = radius = _BONDI[atom.element.symbol]
            notes.append(
                f"{atom.element.symbol} has Bondi's Born radius, {radius:g} nm, in place of the fallback 0.15."
            )
        if isinstance(force, openmm.GBSAOBCForce):
            for atom in widened:
                force.setParticleParameters(atom.index, *table[atom.index])
        elif widened or table[:, 2].min() < 0:
            terms = [force.getEnergyTermParameters(k)[0] for k in range(force.getNumEnergyTerms())]
            system.addForce(_build(model, table, surface=any("radius+0.14" in term for term in terms)))
            system.removeForce(index)
        return list(dict.fromkeys(notes))
    return []


def check_solvent(system: openmm.System, topology: app.Topology) -> None:
    """Raise InputError if the System's solvent model has no sound parameters for some atom."""
    for _, force, model in _known_models(system):
        table, graph = _parameters(force, model), bond_graph(topology.getNumAtoms(), bond_pairs(topology))
        start = f"The solvent {model} has no sound parameters for atom"
        for atom in topology.atoms():
            symbol, (_, radius, _, *tanh) = atom.element and atom.element.symbol, table[atom.index]
            if radius < SMALLEST_RADIUS:
                raise InputError(f"{start} {describe(atom)}: its Born radius is {radius:.3g} nm. Give it its radius.")
            nucleic = symbol == "P" and tanh and tanh[0] != 1
            if model == "gbn2" and symbol and symbol not in _GBN2_ELEMENTS and not nucleic:
                raise InputError(f"{start} {describe(atom)}: it was not fitted for {atom.element.name}. Use obc2.")
            if model == "gbn2" and symbol == "S" and graph.degree[atom.index] > 2:
                raise InputError(f"{start} {describe(atom)}: its sulfur was fitted to thiols and sulfides. Use obc2.")
        for atom in _at_fallback(topology, table[:, 1]):
            radius = _BONDI.get(atom.element.symbol)
            way_out = f"Set it to {radius:g} nm, or let `solvent` add the model" if radius else "Give it its own"
            raise InputError(
                f"{start} {describe(atom)}: its Born radius, 0.15 nm, is the fallback for an element that the "
                f"model does not know, and does not fit {atom.element.name}. {way_out}."
            )


def remove_polar_solvation(system: openmm.System) -> None:
    """Zero the charges that the solvent sees, which leaves its surface-area term."""
    for force in system.getForces():
        if not isinstance(force, SOLVENT_FORCES):
            continue
        if _model_of(force) not in MODELS:
            raise InputError(f"Polar solvation can only be switched off in {', '.join(MODELS)}. Use one of those.")
        for atom in range(force.getNumParticles()):
            _, *rest = force.getParticleParameters(atom)
            if isinstance(force, openmm.GBSAOBCForce):
                force.setParticleParameters(atom, 0.0, *rest)
            else:
                force.setParticleParameters(atom, [0.0, *rest])


def dielectric_of(system: openmm.System) -> float | None:
    for _, force, _ in _known_models(system):
        if isinstance(force, openmm.GBSAOBCForce):
            return float(force.getSolventDielectric())
        if found := _DIELECTRIC.search(force.getEnergyTermParameters(0)[0]):
            return float(found[1])
    return None


def set_dielectric(system: openmm.System, dielectric: float) -> None:
    """Give the System's solvent model this dielectric constant, in place of water's."""
    if dielectric_of(system) is None:
        raise InputError("A dielectric constant applies only with an implicit solvent of OpenMM's, such as obc2.")
    for _, force, _ in _known_models(system):
        if isinstance(force, openmm.GBSAOBCForce):
            force.setSolventDielectric(dielectric)
            continue
        for k in range(force.getNumEnergyTerms()):
            energy, kind = force.getEnergyTermParameters(k)
            force.setEnergyTermParameters(k, _DIELECTRIC.sub(f"solventDielectric={dielectric:.16g}", energy), kind)


def _model_of(force: openmm.Force) -> str:
    if isinstance(force, openmm.GBSAOBCForce):
        return "obc2"
    if isinstance(force, openmm.CustomGBForce) and force.getNumComputedValues() == 2:
        born_radius = force.getComputedValueParameters(1)[1]
        for name, (_, _, signature) in MODELS.items():
            if signature in born_radius and force.getPerParticleParameterName(0) in ("charge", "q"):
                return name
    return f"a solvent model of its own ({type(force).__name__})"


def _standard_parameters(system: openmm.System, topology: app.Topology, solvent: str) -> np.ndarray:
    """As in `_parameters`: the System's charges, with the model's own radii."""
    nonbonded = [force for force in system.getForces() if isinstance(force, openmm.NonbondedForce)]
    cannot = f"Cannot add the solvent {solvent}"
    way_out = "Add the solvent in OpenMM, and give that System without `solvent`."
    if len(nonbonded) != 1 or nonbonded[0].getNumParticleParameterOffsets():
        raise InputError(f"{cannot}: it needs the fixed charges of exactly one NonbondedForce. {way_out}")
    if nonbonded[0].getNonbondedMethod() != openmm.NonbondedForce.NoCutoff:
        raise InputError(f"{cannot} to a System with a cutoff. Build it with nonbondedMethod=NoCutoff.")
    if unknown := [atom for atom in topology.atoms() if atom.element is None]:
        raise InputError(f"{cannot}: atom {describe(unknown[0])} has no element to take a radius from. {way_out}")
    charges = [nonbonded[0].getParticleParameters(atom)[0]._value for atom in range(system.getNumParticles())]
    return np.column_stack([charges, MODELS[solvent][1].getStandardParameters(topology)])


def _build(solvent: str, parameters: np.ndarray, surface: bool) -> openmm.CustomGBForce:
    """The force that OpenMM's implicit/*.xml files build; `surface` adds the ACE surface-area term."""
    force = MODELS[solvent][1](SA="ACE" if surface else None)
    try:
        for row in parameters.tolist():
            force.addParticle(row)
        force.finalize()
    except ValueError as error:
        raise InputError(f"Cannot add the solvent {solvent}: {error}. Use obc2, which takes any radius.") from error
    if parameters[:, 2].min() < 0:
        name, integral, kind = force.getComputedValueParameters(0)
        force.setComputedValueParameters(0, name, with_amber_sulfur(integral), kind)
    return force
