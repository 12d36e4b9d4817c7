"""The route for Systems that OpenMM runs itself: equilibrate, choose a switch length, then switch both ways."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from openmm import NonbondedForce

from feat.errors import InputError
from feat.estimators.verdict import Reason
from feat.runs.outcome import Outcome
from feat.runs.stages import Stages
from feat.runs.stopping import collect
from feat.sampling.dynamics.engine import Engine
from feat.sampling.dynamics.protocol import Protocol
from feat.sampling.dynamics.switches import Switches
from feat.sampling.dynamics.tasks import Equilibration, Pilot, Trajectories, switch_steps
from feat.states.simulated import SimulatedState
from feat.states.state import State

_PILOT_SHARE = 0.15  # of the time. Switches that the pilot cannot afford would leave too few for an estimate.


def check_pair(a: State, b: State) -> None:
    """Raise InputError unless a switch of global parameters leads from `a` to `b`."""
    transport = (
        "For single molecules without constraints or a box, leave global_parameters out and use method=transport"
    )
    if not (isinstance(a, SimulatedState) and isinstance(b, SimulatedState)):
        raise InputError(
            "A state with global_parameters can be compared only with another state of the same System. Give every "
            f"state its global_parameters. {transport}."
        )
    if a.temperature != b.temperature:
        raise InputError(
            f"The states are at {a.temperature:g} K and {b.temperature:g} K, but OpenMM switches global parameters at "
            f"one temperature. Give both the same. {transport}, which can change the temperature."
        )
    if a.system_digest != b.system_digest:
        raise InputError(
            "The states have different Systems, but a switch changes only global parameters. Build one System in "
            f"which a global parameter turns the one into the other. {transport}, which joins different molecules."
        )
    if a.timestep != b.timestep:
        raise InputError(
            f"The states have time steps of {a.timestep:g} and {b.timestep:g} fs, but both directions must use the "
            "same dynamics. Give both the same."
        )
    if a.system.usesPeriodicBoundaryConditions() and not (a.has_barostat or np.allclose(a.box, b.box, atol=1e-4)):
        raise InputError(
            "The states have different boxes, and the System has no barostat to take one to the other. Give both the "
            "same box, or add a MonteCarloBarostat."
        )
    if frozen := _outside_the_tail(a, b):
        raise InputError(
            f"{frozen} changes Lennard-Jones parameters by offsets, which OpenMM's dispersion correction does not "
            "follow, so the result would lack the tail. Put those terms in a CustomNonbondedForce with its long-range "
            "correction, or call setUseDispersionCorrection(False)."
        )


def _outside_the_tail(a: SimulatedState, b: SimulatedState) -> str | None:
    """A switched parameter that offsets some σ or ε under a dispersion correction."""
    for force in a.system.getForces():
        periodic = isinstance(force, NonbondedForce) and force.usesPeriodicBoundaryConditions()
        if periodic and force.getUseDispersionCorrection():
            for k in range(force.getNumParticleParameterOffsets()):
                name, _, _, sigma, epsilon = force.getParticleParameterOffset(k)
                if (sigma or epsilon) and a.global_parameters[name] != b.global_parameters[name]:
                    return str(name)
    return None


def simulation_leg(
    stages: Stages, a: SimulatedState, b: SimulatedState, names: Sequence[str], target: float, device: torch.device
) -> Outcome:
    """f(b) − f(a) in kT by Crooks' relation, to the error `target` or until the deadline."""
    check_pair(a, b)
    engine, generator = Engine(a, device), torch.Generator()
    ends = [Trajectories(a, engine), Trajectories(b, engine)]

    # Each key names what its stage started from, so more time can take up an early stage that the clock cut short.
    equilibration = Equilibration(ends, generator)
    stages.load("equilibration", equilibration)
    equilibration.slices = Equilibration.SLICES
    stages.run("equilibration", "sampling", equilibration, share=1.0)
    stages.save("equilibration", equilibration)

    pilot, key = Pilot(ends, Protocol.between(a, b), generator), f"pilot-after{equilibration.done}"
    stages.load(key, pilot)
    pilot.offer(stages.remaining)
    stages.run(key, "pilot", pilot, share=_PILOT_SHARE)
    stages.save(key, pilot)

    switches = Switches(ends, pilot.protocol, generator)
    outcome, slices = collect(stages, f"{key}-after{pilot.done}", switches, names, target, math.inf)
    picoseconds = switch_steps(pilot.protocol) * a.timestep / 1000
    notes = [
        f"OpenMM's {engine.platform.getName()} platform switched {pilot.protocol.describe()}, in {picoseconds:.3g} ps "
        f"each way. The error does not cover the bias of the {a.timestep:g} fs time step, nor any conformer that "
        "plain dynamics from the given structure never reach."
    ]
    if device.type == "cuda" and not engine.on_gpu:
        notes.append("This OpenMM cannot use the GPU. Install its CUDA build: pip install 'openmm[cuda12]'.")
    if not pilot.settled:
        notes.append("The pilot ended before it found switches that dissipate little. More max_minutes may help.")
    if blown_up := pilot.blown_up + switches.blown_up(slices):
        notes.append(f"Switches that blew up, pilot and warm-up included: {blown_up} of {2 * (pilot.done + slices)}.")
    metrics: dict[str, float | None] = {"switch_ps": picoseconds, "switches": 2 * slices, "blown_up": blown_up}
    return replace(_doubt_lost_paths(outcome), samples={}, metrics=metrics, notes=outcome.notes + notes)


def _doubt_lost_paths(outcome: Outcome) -> Outcome:
    """A path that the integrator lost may have had an ordinary weight. A share p of them moves Δf by about p."""
    leg = outcome.leg
    share = max(side.infinite / side.count for side in (leg.forward, leg.reverse) if side)
    if not share > leg.estimate.error / 2:
        return outcome
    text = (
        f"{share:.0%} of one direction's switches blew up. They count with zero weight, which can move the estimate "
        f"by about {share:.2g} kT. Give a shorter timestep, or soften the interactions that appear."
    )
    return replace(outcome, leg=leg.doubted(Reason("marginal", text)))
