"""The baseline for alanine dipeptide's conformers: umbrella sampling on φ, with OpenMM and pymbar alone.

The quantity is that of `aldp_conformers`: f(0 < φ < 2.15 rad) - f(all other φ), in kT, in vacuum at 300 K.
To make the baseline strong:

- the Reference platform, OpenMM's fastest for 22 atoms, with heavy hydrogens and 4 fs steps;
- windows only over the lower of the two barriers, with one soft window for the wide basin;
- exchanges between neighbouring windows, and Monte Carlo rotations of ψ, the slow coordinate that φ leaves out.

The dynamics have no Metropolis test, so a time-step bias is not charged to the baseline, and neither is start-up.
"""

import argparse
import json
import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import openmm
from openmm import app, unit

FILES = Path(__file__).parents[2] / "systems" / "alanine-dipeptide" / "alanine-dipeptide"
TEMPERATURE = 300.0
KT = (unit.MOLAR_GAS_CONSTANT_R * TEMPERATURE * unit.kelvin).value_in_unit(unit.kilojoule_per_mole)
PHI, PSI = (4, 6, 8, 14), (6, 8, 14, 16)
REGION = (0.0, 2.15)
# The bias is k (1 - cos(φ - centre)), with k in kJ/mol. The two outer windows must be stiff enough to shut out the
# other basin, which their walkers cannot reach: MBAR would take its absence for evidence.
CENTRES = np.radians([-100, -40, -22, -10, 1, 15, 35, 60])
STIFFNESS = np.array([10.0, 80, 180, 220, 220, 180, 100, 30])
STEP_PS, FRICTION_PER_PS, STEPS_PER_ROUND = 0.004, 2.0, 25
HYDROGEN_MASS = 4.0
BURN_IN = 0.1


def measure(
    repeats: int = 10, seconds: float = 20, workers: int = 2, error: float = 0.02, repeat_once: Any = None
) -> dict[str, Any]:
    """Run independent repeats of `seconds` core-seconds each, and extrapolate their cost to a spread of `error` kT.

    The extrapolation takes cost to grow as 1 / error². `repeat_once` replaces `estimate` for another baseline.
    """
    if repeats < 2:
        raise ValueError("A spread needs at least two repeats.")
    # Reference Contexts in one process share a random stream, so repeats run in processes, not threads.
    with ProcessPoolExecutor(workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        estimates, costs = np.array(list(pool.map(repeat_once or estimate, range(1, repeats + 1), repeat(seconds)))).T
    spread = float(estimates.std(ddof=1))
    return {
        "estimates": estimates.tolist(),
        "mean": float(estimates.mean()),
        "spread": spread,
        "core_seconds_per_repeat": float(costs.mean()),
        "error": error,
        "core_seconds_for_error": float(costs.mean() * (spread / error) ** 2),
    }


def estimate(seed: int, seconds: float) -> tuple[float, float]:
    """One repeat: ΔF in kT, and the core-seconds of its sampling and MBAR."""
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    import pymbar

    walkers = [Walker(window, seed) for window in range(len(CENTRES))]
    start = time.process_time()
    phi = sample(walkers, np.random.default_rng(seed), start + seconds)
    phi = phi[int(BURN_IN * len(phi)) :]
    flat = phi.T.ravel()
    energies = np.vstack([bias(flat), np.zeros(len(flat))])  # the last state is the unbiased one, never sampled
    weights = pymbar.MBAR(energies, [len(phi)] * len(CENTRES) + [0], solver_protocol="robust").weights()[:, -1]
    inside = (REGION[0] < flat) & (flat < REGION[1])
    return float(np.log(weights[~inside].sum() / weights[inside].sum())), time.process_time() - start


def sample(walkers: list["Walker"], rng: np.random.Generator, until: float) -> np.ndarray:
    """φ in each window, as (rounds, windows), until the process has used `until` seconds."""
    rounds: list[list[float]] = []
    while time.process_time() < until:
        phi = [walker.advance(rng) for walker in walkers]
        rounds.append(phi)
        u = bias(np.array(phi))
        for a in range(len(rounds) % 2, len(walkers) - 1, 2):
            b = a + 1
            if rng.exponential() > u[a, b] + u[b, a] - u[a, a] - u[b, b]:
                walkers[a], walkers[b] = walkers[b], walkers[a]
                walkers[a].enter(a)
                walkers[b].enter(b)
    return np.array(rounds)


def bias(phi: np.ndarray) -> np.ndarray:
    """Each window's bias at each φ, in kT, as (windows, len(phi))."""
    return STIFFNESS[:, None] * (1 - np.cos(phi - CENTRES[:, None])) / KT


class Walker:
    """One copy of the molecule, which moves from window to window."""

    def __init__(self, window: int, seed: int) -> None:
        system = app.AmberPrmtopFile(f"{FILES}.prmtop").createSystem(removeCMMotion=False)
        for atom in range(system.getNumParticles()):
            system.setParticleMass(atom, max(system.getParticleMass(atom), HYDROGEN_MASS * unit.dalton))
        umbrella = openmm.CustomTorsionForce("k * (1 - cos(theta - centre))")
        umbrella.addGlobalParameter("k", 0.0)
        umbrella.addGlobalParameter("centre", 0.0)
        umbrella.addTorsion(*PHI)
        system.addForce(umbrella)
        self.integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION_PER_PS, STEP_PS)
        self.integrator.setRandomNumberSeed(seed)
        self.context = openmm.Context(system, self.integrator, openmm.Platform.getPlatformByName("Reference"))
        self.enter(window)

        x = np.array(app.AmberInpcrdFile(f"{FILES}.crd").positions.value_in_unit(unit.nanometer))
        x = rotated(x, PHI, CENTRES[window] - dihedral(x, PHI))
        # Start from the best ψ: minimising out of a clash can turn a peptide bond cis, and it would stay so.
        self.context.setPositions(
            min((rotated(x, PSI, turn) for turn in np.radians(range(0, 360, 10))), key=self.energy)
        )
        openmm.LocalEnergyMinimizer.minimize(self.context)
        self.context.setVelocitiesToTemperature(TEMPERATURE, seed * len(CENTRES) + window)

    def enter(self, window: int) -> None:
        self.context.setParameter("k", STIFFNESS[window])
        self.context.setParameter("centre", CENTRES[window])

    def energy(self, x: np.ndarray) -> float:
        """Move to `x`, and return the energy there in kJ/mol."""
        self.context.setPositions(x)
        return self.context.getState(getEnergy=True).getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)

    def advance(self, rng: np.random.Generator) -> float:
        """A stretch of dynamics, then one attempt to turn ψ. Returns φ."""
        self.integrator.step(STEPS_PER_ROUND)
        state = self.context.getState(getPositions=True, getVelocities=True, getEnergy=True)
        x = state.getPositions(asNumpy=True).value_in_unit(unit.nanometer)
        turn = rng.uniform(-np.pi, np.pi)
        proposal = rotated(x, PSI, turn)
        change = self.energy(proposal) - state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
        if rng.exponential() < change / KT:
            self.context.setPositions(x)
        else:  # a leapfrog's velocities lag the positions by half a step, so they must turn with them
            v = state.getVelocities(asNumpy=True).value_in_unit(unit.nanometer / unit.picosecond)
            v[PSI[2] + 1 :] = v[PSI[2] + 1 :] @ rotation(x, PSI, turn).T
            self.context.setVelocities(v)
        return dihedral(x, PHI)


def cross_matrix(v: np.ndarray) -> np.ndarray:
    """The matrix of `v ×`; np.cross is slow on one pair of vectors."""
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


def dihedral(x: np.ndarray, torsion: tuple[int, int, int, int]) -> float:
    first, axis, last = np.diff(x[list(torsion)], axis=0)
    across = cross_matrix(axis)
    return float(np.arctan2(np.sqrt(axis @ axis) * (first @ across @ last), -(across @ first) @ (across @ last)))


def rotation(x: np.ndarray, torsion: tuple[int, int, int, int], angle: float) -> np.ndarray:
    """The matrix that turns by `angle` about the torsion's bond."""
    axis = x[torsion[2]] - x[torsion[1]]
    across = cross_matrix(axis / np.sqrt(axis @ axis))
    return np.eye(3) + np.sin(angle) * across + (1 - np.cos(angle)) * across @ across


def rotated(x: np.ndarray, torsion: tuple[int, int, int, int], angle: float) -> np.ndarray:
    """Turn a backbone torsion by `angle`. In this molecule, the atoms that move are those after its third."""
    k = torsion[2]
    return np.concatenate([x[: k + 1], (x[k + 1 :] - x[k]) @ rotation(x, torsion, angle).T + x[k]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=20, help="core-seconds of sampling in each repeat")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--error", type=float, default=0.02, help="the spread in kT to extrapolate the cost to")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
