"""Implicit solvent: which model a System has, adding one, and switching off its polar part."""

import openmm
from openmm import app, unit
from openmm.app.internal import customgbforces

from feat.errors import InputError
from feat.molecules.connectivity import describe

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


def solvent_name(solvent: str | None) -> str | None:
    """One of SOLVENTS, from any letter case; None stays None."""
    if solvent is None:
        return None
    name = str(solvent).strip().lower()
    if name not in SOLVENTS:
        raise InputError(f"Unknown solvent {solvent!r}. Use one of {', '.join(SOLVENTS)}; for water, obc2 is usual.")
    return name


def implicit_solvent(solvent: str | None) -> object:
    """The `implicitSolvent` argument of OpenMM's `createSystem`."""
    return MODELS[solvent][0] if solvent in MODELS else None


def solvents_of(system: openmm.System) -> list[str]:
    return [_model_of(force) for force in system.getForces() if isinstance(force, SOLVENT_FORCES)]


def set_solvent(system: openmm.System, topology: app.Topology, solvent: str | None) -> None:
    """Add `solvent` to a System that has none. One that has a model keeps it, and `solvent` must agree."""
    present = solvents_of(system)
    if len(present) > 1:
        raise InputError(f"The files bring {len(present)} solvent models ({', '.join(present)}). Keep one.")
    if present and solvent not in (None, present[0]):
        raise InputError(
            f"The solvent is set to {solvent}, but the force field or System already brings {present[0]}. Leave "
            "`solvent` out, or use files without a solvent model so that `solvent` can add one."
        )
    if not present and solvent in MODELS:
        system.addForce(_build(system, topology, solvent))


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


def _model_of(force: openmm.Force) -> str:
    if isinstance(force, openmm.GBSAOBCForce):
        return "obc2"
    if isinstance(force, openmm.CustomGBForce) and force.getNumComputedValues() == 2:
        born_radius = force.getComputedValueParameters(1)[1]
        for name, (_, _, signature) in MODELS.items():
            if signature in born_radius and force.getPerParticleParameterName(0) in ("charge", "q"):
                return name
    return f"a solvent model of its own ({type(force).__name__})"


def _build(system: openmm.System, topology: app.Topology, solvent: str) -> openmm.CustomGBForce:
    """The force that OpenMM's implicit/*.xml files build: standard radii, with the ACE surface-area term."""
    nonbonded = [force for force in system.getForces() if isinstance(force, openmm.NonbondedForce)]
    cannot = f"Cannot add the solvent {solvent}"
    way_out = "Add the solvent in OpenMM, and give that System without `solvent`."
    if len(nonbonded) != 1 or nonbonded[0].getNumParticleParameterOffsets():
        raise InputError(f"{cannot}: it needs the fixed charges of exactly one NonbondedForce. {way_out}")
    if nonbonded[0].getNonbondedMethod() != openmm.NonbondedForce.NoCutoff:
        raise InputError(f"{cannot} to a System with a cutoff. Build it with nonbondedMethod=NoCutoff.")
    if unknown := [atom for atom in topology.atoms() if atom.element is None]:
        raise InputError(f"{cannot}: atom {describe(unknown[0])} has no element to take a radius from. {way_out}")
    force = MODELS[solvent][1](SA="ACE")
    try:
        for atom, parameters in enumerate(force.getStandardParameters(topology)):
            charge = nonbonded[0].getParticleParameters(atom)[0].value_in_unit(unit.elementary_charge)
            force.addParticle([charge, *parameters])
        force.finalize()
    except ValueError as error:
        raise InputError(f"{cannot}: {error}. Use obc2, which takes any radius.") from error
    return force
