"""Small OpenMM Systems with exact answers."""

from functools import cache

import numpy as np
import openmm
from openmm import app

from feat.molecules.alchemy import decouplable
from feat.states.openmm_systems import OpenMMSystem

TEMPERATURE = 300.0


def wells(energy: str, particles: int = 2, **defaults: float) -> openmm.System:
    """Particles of 12 amu that each feel `energy`, and not one another."""
    system, force = openmm.System(), openmm.CustomExternalForce(energy)
    for name, value in defaults.items():
        force.addGlobalParameter(name, value)
    for _ in range(particles):
        force.addParticle(system.addParticle(12.0))
    system.addForce(force)
    return system


def harmonic(particles: int = 2) -> openmm.System:
    """f = (3 particles / 2) ln(stiffness) + a constant, wherever the centre is."""
    return wells("stiffness / 2 * ((x - centre)^2 + y^2 + z^2)", particles, stiffness=500.0, centre=0.0)


def at(system: openmm.System, timestep: float | None = 10, **values: float) -> OpenMMSystem:
    positions = np.linspace(0.01, 0.05, 3 * system.getNumParticles()).reshape(-1, 3)
    return OpenMMSystem.build(system, positions, TEMPERATURE, None, values, timestep)


@cache
def water_box(model: str = "tip3p") -> tuple[openmm.System, app.Modeller]:
    """About 50 rigid waters with PME and a barostat; the first can be decoupled. Do not change what is returned."""
    field, box = app.ForceField(f"{model}.xml"), app.Modeller(app.Topology(), [])
    box.addSolvent(field, model=model, boxSize=openmm.Vec3(1.25, 1.25, 1.25))
    system = field.createSystem(box.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.5, ewaldErrorTolerance=0.005)
    system.addForce(openmm.MonteCarloBarostat(1.0, TEMPERATURE, 5))
    return decouplable(system, [atom.index for atom in next(box.topology.residues()).atoms()]), box
