"""Switching for Systems that OpenMM runs itself: equilibrate, choose a switch length, then switch both ways."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from openmm import NonbondedForce

from feat.estimators.verdict import Reason
from feat.mcmc.dynamics.engine import Engine
from feat.mcmc.dynamics.tasks import Equilibration, OpenMMPilot, Trajectories, switch_steps
from feat.methods.base import LegPlan, Method, Outcome
from feat.methods.openmm_switches import Switches
from feat.methods.stopping import collect
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath
from feat.states.state import State

_TRANSPORT = "For single molecules without constraints or a box, leave global_parameters out and use method=transport"


@dataclass(frozen=True)
class OpenMMSwitching(Method):
    name = "switching"
    pilot_share: float = 0.15  # of the time: switches that the pilot cannot afford would be too few for an estimate

    def unsupported(self, states: Mapping[str, State]) -> str | None:
        first, *others = systems = [
            own for state in states.values() if isinstance(own := state.components, OpenMMSystem)
        ]
        if len(systems) < len(states):
            return (
                "A state with global_parameters can be compared only with another state of the same System. Give every "
                f"state its global_parameters. {_TRANSPORT}."
            )
        if not others:
            return "global_parameters need at least two states: only differences are defined."
        return next(filter(None, (_mismatch(first, other) for other in others)), None)

    def run(self, plan: LegPlan) -> Outcome:
        a, b = (own for state in plan.states if isinstance(own := state.components, OpenMMSystem))
        engine, generator = Engine(a, plan.device), torch.Generator()
        ends = [Trajectories(a, engine), Trajectories(b, engine)]
        plan.stages.complete("equilibration", "sampling", Equilibration(ends, generator), share=1.0)
        pilot = OpenMMPilot(ends, ParameterPath.between(a, b), generator)
        plan.stages.complete("pilot", "pilot", pilot, share=self.pilot_share)
        outcome = collect(plan, "switches", switches := Switches(ends, pilot.protocol, generator), plan.names)

        slices, picoseconds = switches.analysed, switch_steps(pilot.protocol) * a.timestep / 1000
        notes = [
            f"OpenMM's {engine.platform.getName()} platform switched {pilot.protocol.describe()}, in "
            f"{picoseconds:.3g} ps each way. The error does not cover the bias of the {a.timestep:g} fs time "
            "step, nor any conformer that plain dynamics from the given structure never reach."
        ]
        if plan.device.type == "cuda" and not engine.on_gpu:
            notes.append("This OpenMM cannot use the GPU. Install its CUDA build: pip install 'openmm[cuda12]'.")
        if not pilot.settled:
            notes.append("The pilot ended before it found switches that dissipate little. More max_minutes may help.")
        if blown_up := pilot.blown_up + switches.blown_up(slices):
            notes.append(
                f"Switches that blew up, pilot and warm-up included: {blown_up} of {2 * (pilot.done + slices)}."
            )
        metrics: dict[str, float | None] = {"switch_ps": picoseconds, "switches": 2 * slices, "blown_up": blown_up}
        return replace(_doubt_lost_paths(outcome), samples={}, metrics=metrics, notes=[*outcome.notes, *notes])


def _mismatch(a: OpenMMSystem, b: OpenMMSystem) -> str | None:
    """Why no switch of global parameters leads from `a` to `b`."""
    if a.temperature != b.temperature:
        return (
            f"The states are at {a.temperature:g} K and {b.temperature:g} K, but OpenMM switches global parameters at "
            f"one temperature. Give both the same. {_TRANSPORT}, which can change the temperature."
        )
    if a.system_digest != b.system_digest:
        return (
            "The states have different Systems, but a switch changes only global parameters. Build one System in "
            f"which a global parameter turns the one into the other. {_TRANSPORT}, which joins different molecules."
        )
    if a.timestep != b.timestep:
        return (
            f"The states have time steps of {a.timestep:g} and {b.timestep:g} fs, but both directions must use the "
            "same dynamics. Give both the same."
        )
    if a.system.usesPeriodicBoundaryConditions() and not (a.has_barostat or np.allclose(a.box, b.box, atol=1e-4)):
        return (
            "The states have different boxes, and the System has no barostat to take one to the other. Give both the "
            "same box, or add a MonteCarloBarostat."
        )
    if frozen := _outside_the_tail(a, b):
        return (
            f"{frozen} changes Lennard-Jones parameters by offsets, which OpenMM's dispersion correction does not "
            "follow, so the result would lack the tail. Put those terms in a CustomNonbondedForce with its long-range "
            "correction, or call setUseDispersionCorrection(False)."
        )
    return None


def _outside_the_tail(a: OpenMMSystem, b: OpenMMSystem) -> str | None:
    """A switched parameter that offsets some σ or ε under a dispersion correction."""
    for force in a.system.getForces():
        periodic = isinstance(force, NonbondedForce) and force.usesPeriodicBoundaryConditions()
        if periodic and force.getUseDispersionCorrection():
            for k in range(force.getNumParticleParameterOffsets()):
                name, _, _, sigma, epsilon = force.getParticleParameterOffset(k)
                if (sigma or epsilon) and a.global_parameters[name] != b.global_parameters[name]:
                    return str(name)
    return None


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
