"""Langevin dynamics in an OpenMM Context, and the work of changing its global parameters."""

import copy
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import NamedTuple

import numpy as np
import openmm
import torch

from feat.core.task import derive_seed
from feat.core.threads import fair_share
from feat.errors import InputError
from feat.states.openmm_systems import OpenMMSystem, barostats
from feat.states.parameter_paths import ParameterPath, Values

FRICTION = 2.0  # per ps
STEPS_PER_INCREMENT = 40  # an increment costs two energies, each about as much as a step
_REFERENCE_PARTICLES = 100  # up to here, the CPU platform's overhead outweighs its speed
_GPU_PLATFORMS = ("CUDA", "HIP", "OpenCL")
_FORCE_GROUPS = 32
_TUNING_ROUNDS, _TUNING_MOVES = 30, 40  # of a barostat

# Reference Contexts and Monte Carlo barostats draw from one random stream that the whole process shares.
_one_at_a_time = Lock()


class Snapshot(NamedTuple):
    positions: np.ndarray  # (particles, 3) in nm
    velocities: np.ndarray  # (particles, 3) in nm/ps
    box: np.ndarray  # (3, 3) in nm


class _BlownUp(Exception):
    """The integration has diverged."""


def choose_platform(system: openmm.System, device: torch.device) -> tuple[openmm.Platform, dict[str, str]]:
    """The fastest platform and its properties, chosen without a clock so that a seed reproduces."""
    for name in _GPU_PLATFORMS if device.type == "cuda" else ():
        with suppress(openmm.OpenMMException):  # not installed, or installed without a driver that can run it
            platform, properties, probe = (
                openmm.Platform.getPlatformByName(name),
                {"Precision": "mixed"},
                openmm.System(),
            )
            probe.addParticle(1.0)
            openmm.Context(probe, openmm.VerletIntegrator(1e-3), platform, properties)
            return platform, properties
    slow = any(
        isinstance(force, openmm.CustomGBForce)
        or ("Nonbonded" in type(force).__name__ and force.usesPeriodicBoundaryConditions())
        for force in system.getForces()
    )
    if system.getNumParticles() <= _REFERENCE_PARTICLES and not slow:
        return openmm.Platform.getPlatformByName("Reference"), {}
    os.environ.setdefault("OPENMM_CPU_THREADS", str(fair_share()))  # PME heeds this, and not the property
    return openmm.Platform.getPlatformByName("CPU"), {"Threads": str(fair_share())}


class Engine:
    """Runs a state's System at any values of its global parameters. Call its methods inside `seeded`."""

    def __init__(self, state: OpenMMSystem, device: torch.device) -> None:
        self._state, self._system = state, copy.deepcopy(state.system)
        self.platform, self._properties = choose_platform(self._system, device)
        self.on_gpu = self.platform.getName() in _GPU_PLATFORMS
        # With a group for each force, an increment evaluates only the forces that mention its parameters.
        self._groups: dict[str, set[int]] = {name: set() for name in state.global_parameters}
        for index, force in enumerate(self._system.getForces()):
            force.setForceGroup(index % _FORCE_GROUPS)
            if isinstance(force, openmm.NonbondedForce):
                force.setReciprocalSpaceForceGroup(-1)
            text = openmm.XmlSerializer.serialize(force)
            for name, groups in self._groups.items():
                if name in text or not name.isidentifier():  # XML would spell any other name differently
                    groups.add(force.getForceGroup())
        self._context: openmm.Context = None
        self._untuned: list[openmm.Force] = []  # the Context's barostat, until its step size has settled

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Start random streams that depend on `seed` alone, which takes a new Context.

        A GPU keeps its first Context: a new one takes seconds there, and its arithmetic does not repeat anyway.
        """
        with _one_at_a_time:
            if self._context is None or not self.on_gpu:
                state = self._state
                integrator = openmm.LangevinMiddleIntegrator(state.temperature, FRICTION, state.timestep / 1000)
                for k, source in enumerate([integrator, *barostats(self._system)]):
                    source.setRandomNumberSeed(_openmm_seed(seed, k))
                self._context = None  # frees the old one first
                self._context = openmm.Context(self._system, integrator, self.platform, self._properties)
                self._untuned = barostats(self._system)
            yield

    def steps(self, picoseconds: float) -> int:
        return math.ceil(1000 * picoseconds / self._state.timestep)

    def prepared(self, state: OpenMMSystem, seed: int) -> Snapshot:
        """A state's own structure, on its constraints and rid of clashes, with thermal velocities."""
        with self._equilibrium(state.global_parameters):
            self._load(Snapshot(state.positions, np.zeros_like(state.positions), state.box), state.global_parameters)
            self._context.applyConstraints(1e-6)
            self._context.computeVirtualSites()
            openmm.LocalEnergyMinimizer.minimize(self._context, 100.0, 200)
            self._context.setVelocitiesToTemperature(state.temperature, _openmm_seed(seed, "velocities"))
            return self._snapshot()

    def run(self, start: Snapshot, values: Values, steps: int) -> Snapshot:
        """Equilibrium dynamics at fixed parameters."""
        with self._equilibrium(values):
            while self._untuned:
                self._load(start, values)
                self._tune(self._untuned.pop())
            self._load(start, values)
            self._context.getIntegrator().step(steps)
            return self._snapshot()

    def _tune(self, barostat: openmm.Force) -> None:
        """Let a new Context's barostat adapt its step until OpenMM leaves it alone, at 25% to 75% acceptance.

        Otherwise forward switches would have smaller volume moves than reverse ones, against Crooks' relation.
        """
        frequency = barostat.getFrequency()
        barostat.setFrequency(min(frequency, 1))
        for _ in range(_TUNING_ROUNDS * (frequency > 0)):
            boxes = set()
            for _ in range(_TUNING_MOVES):
                self._context.getIntegrator().step(1)
                boxes.add(self._context.getState().getPeriodicBoxVectors(True)._value.tobytes())
            if 0.25 < len(boxes) / _TUNING_MOVES < 0.7:
                break
        barostat.setFrequency(frequency)

    def switch(self, start: Snapshot, protocol: ParameterPath) -> np.ndarray:
        """The work done on the system in each stage, in kT; all +inf if the path blew up.

            W = Σ_k [U(x_k, λ_{k+1}) − U(x_k, λ_k)] / kT

        Both energies of a term are taken afresh at the same positions and box, so nothing that the integrator, the
        constraints or the barostat do counts as work. Dynamics run between increments, and neither before the first
        nor after the last, which makes the mirrored protocol this one's time reverse.
        """
        works, moved = np.zeros(len(protocol.increments)), False
        try:
            with _divergence():
                self._load(start, protocol.corners[0])
                for stage, increments in enumerate(protocol.stages()):
                    groups = set().union(*(self._groups[name] for name in increments[0]))
                    for values in increments:
                        if moved:
                            self._context.getIntegrator().step(STEPS_PER_INCREMENT)
                        before, moved = self._energy(groups), True
                        self._set(values)
                        works[stage] += self._energy(groups) - before
        except _BlownUp:
            works[:] = math.inf
        return works

    @contextmanager
    def _equilibrium(self, values: Values) -> Iterator[None]:
        try:
            with _divergence():
                yield
        except _BlownUp as error:
            raise InputError(
                f"Equilibrium dynamics blew up at the global parameters {dict(values)}, with a time step of "
                f"{self._state.timestep:g} fs. Give a shorter `timestep`, and check that no charge is left without "
                "repulsion at these values."
            ) from error

    def _set(self, values: Values) -> None:
        for name, value in values.items():
            self._context.setParameter(name, value)

    def _load(self, snapshot: Snapshot, values: Values) -> None:
        self._set(values)
        self._context.setPeriodicBoxVectors(*snapshot.box)
        self._context.setPositions(snapshot.positions)
        self._context.setVelocities(snapshot.velocities)

    def _snapshot(self) -> Snapshot:
        found = self._context.getState(getPositions=True, getVelocities=True, getEnergy=True)
        self._checked(found)
        parts = found.getPositions(True), found.getVelocities(True), found.getPeriodicBoxVectors(True)
        return Snapshot(*(np.array(part._value) for part in parts))

    def _energy(self, groups: set[int]) -> float:
        return self._checked(self._context.getState(getEnergy=True, groups=groups or 0))

    def _checked(self, found: openmm.State) -> float:
        """The potential energy in kT.

        A diverged path can stay finite for a while and book any work at all, a large negative one included. It is
        known by its heat: a path with four times the thermal kinetic energy, and 200 kT more, has no weight anyway.
        """
        potential, kinetic = (e._value / self._state.kt for e in (found.getPotentialEnergy(), found.getKineticEnergy()))
        if not (math.isfinite(potential) and kinetic < 6 * len(self._state.positions) + 200):
            raise _BlownUp
        return float(potential)


def _openmm_seed(*labels: object) -> int:
    """Never 0, which OpenMM takes for "pick one at random"."""
    return 1 + derive_seed(*labels) % (2**31 - 1)


@contextmanager
def _divergence() -> Iterator[None]:
    """Tell a diverged integration from OpenMM's other failures, which are no path's fault."""
    try:
        yield
    except openmm.OpenMMException as error:
        if "nan" in str(error).lower().replace(".", " ").split():
            raise _BlownUp from error
        advice = "Use a larger box or a shorter cutoff." if "cutoff" in str(error) else "Check the System in OpenMM."
        raise InputError(f"OpenMM stopped the dynamics: {str(error).rstrip('.')}. {advice}") from error
