"""Baselines for heating and solvation: replica exchange in OpenMM, then pymbar's MBAR.

They run on the Reference platform, OpenMM's fastest for small molecules, with the umbrella baseline's heavy hydrogens
and long time step. A rung is a temperature and a strength of the OBC2 solvent.
"""

import logging
import time

import numpy as np
import openmm
from openmm import app, unit
from umbrella import FILES, FRICTION_PER_PS, HYDROGEN_MASS, STEP_PS

GAS_CONSTANT = 0.00831446261815324
STEPS_PER_ROUND, BURN_IN = 25, 0.1
DIPEPTIDE = f"{FILES}.prmtop", f"{FILES}.crd"
# The rungs, and the two of them whose difference is wanted.
LADDERS = {
    "heating": ([(300, 0), (356, 0), (422, 0), (500, 0)], (0, 3)),
    "solvation": ([(300, 1), (300, 0.5), (300, 0), (370, 0), (450, 0)], (2, 0)),
    "solvation, no heat": ([(300, 1), (300, 0)], (1, 0)),
}


def system_for(files: tuple[str, str], strength: float) -> openmm.System:
    solvent = app.OBC2 if strength else None
    system = app.AmberPrmtopFile(files[0]).createSystem(implicitSolvent=solvent, removeCMMotion=False)
    for atom in range(system.getNumParticles()):
        system.setParticleMass(atom, max(system.getParticleMass(atom), HYDROGEN_MASS * unit.dalton))
    for force in system.getForces():
        if isinstance(force, openmm.GBSAOBCForce):  # scale its energy by `strength`
            force.setSolventDielectric(1 / (1 - strength * (1 - 1 / force.getSolventDielectric())))
            force.setSurfaceAreaEnergy(strength * force.getSurfaceAreaEnergy())
    return system


def context_for(files: tuple[str, str], temperature: float, strength: float, seed: int) -> openmm.Context:
    integrator = openmm.LangevinMiddleIntegrator(temperature, FRICTION_PER_PS, STEP_PS)
    integrator.setRandomNumberSeed(seed)
    context = openmm.Context(system_for(files, strength), integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(app.AmberInpcrdFile(files[1]).positions)
    context.setVelocitiesToTemperature(temperature, seed)
    return context


def estimate(job: str, seed: int, seconds: float, files: tuple[str, str] = DIPEPTIDE) -> tuple[float, float]:
    """One repeat: Δf in kT, and the core-seconds of its sampling and MBAR."""
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    import pymbar

    (replicas, (first, last)), rng = LADDERS[job], np.random.default_rng(seed)
    contexts = [context_for(files, *replica, seed) for replica in replicas]
    temperatures, strengths = np.array(replicas, dtype=float).T
    probes = [context_for(files, 300, strength, seed) for strength in sorted({0, strengths.max()})]

    def energy(context: openmm.Context, x: unit.Quantity) -> float:
        context.setPositions(x)
        return context.getState(getEnergy=True).getPotentialEnergy()._value

    start, rounds = time.process_time(), []
    while time.process_time() < start + seconds:
        for context in contexts:
            context.getIntegrator().step(STEPS_PER_ROUND)
        states = [context.getState(getPositions=True, getVelocities=True) for context in contexts]
        x = [state.getPositions(asNumpy=True) for state in states]
        ends = np.array([[energy(probe, each) for probe in probes] for each in x])
        u = (ends[:, :1] + strengths * (ends[:, -1:] - ends[:, :1])) / (GAS_CONSTANT * temperatures)
        rounds.append(u)
        for a in range(len(rounds) % 2, len(replicas) - 1, 2):
            if rng.exponential() > u[a, a + 1] + u[a + 1, a] - u[a, a] - u[a + 1, a + 1]:
                for to, source in ((a, a + 1), (a + 1, a)):
                    contexts[to].setPositions(x[source])
                    warmer = np.sqrt(temperatures[to] / temperatures[source])
                    contexts[to].setVelocities(states[source].getVelocities(asNumpy=True) * warmer)
    kept = np.array(rounds[int(BURN_IN * len(rounds)) :])
    f = pymbar.MBAR(
        kept.transpose(2, 1, 0).reshape(len(replicas), -1), [len(kept)] * len(replicas), initialize="BAR"
    ).f_k
    return float(f[last] - f[first]), time.process_time() - start
