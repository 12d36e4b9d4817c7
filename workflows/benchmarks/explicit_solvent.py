"""Hydration of hydrogen sulfide by switching, against equilibrium windows with MBAR; and the speed of a switch.

    OMP_NUM_THREADS=1 python -m workflows.benchmarks.explicit_solvent [switching] [windows] [speed] [peer]

The windows use OpenMM and pymbar alone, on the same System and with the same time step. Times are CPU seconds.
"""

import argparse
import json
import logging
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import openmm
import torch
from openmm import unit

from feat.core.budget import Budget
from feat.core.stages import Stages
from feat.mcmc.dynamics.engine import FRICTION, Engine, choose_platform
from feat.mcmc.dynamics.tasks import switch_steps
from feat.methods.base import LegPlan
from feat.methods.openmm_switching import OpenMMSwitching
from feat.molecules.alchemy import COUPLED, DECOUPLED
from feat.states.openmm_systems import OpenMMSystem
from feat.states.parameter_paths import ParameterPath
from feat.states.state import State
from workflows.hydration_explicit import EXAMPLE, TEMPERATURE, TIMESTEP, solvated

STERICS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0)
WINDOWS = [(0.0, sterics) for sterics in STERICS] + [(0.6, 1.0), (1.0, 1.0)]  # (electrostatics, sterics)
FIRST_PS, SETTLE_PS, ROUND_PS, FRAME_PS = 20, 5, 10, 0.4
MIN_ROUNDS = 3


def end_states(system: openmm.System, positions: np.ndarray) -> list[OpenMMSystem]:
    return [OpenMMSystem.build(system, positions, TEMPERATURE, None, end, TIMESTEP) for end in (DECOUPLED, COUPLED)]


def plain_context(system: openmm.System, positions: np.ndarray, seed: int, device: torch.device) -> openmm.Context:
    """What a user of OpenMM would run, on the platform and threads that feat takes."""
    integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION, TIMESTEP / 1000)
    for source in (integrator, *(f for f in system.getForces() if isinstance(f, openmm.MonteCarloBarostat))):
        source.setRandomNumberSeed(seed + 1)
    context = openmm.Context(system, integrator, *choose_platform(system, device))
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, 100, 200)
    context.setVelocitiesToTemperature(TEMPERATURE, seed + 1)
    return context


def switching(system: openmm.System, positions: np.ndarray, args: argparse.Namespace) -> dict[str, object]:
    stages = Stages("water", args.seed, Budget.of(args.max_minutes), folder=args.stages)
    states = [State(end) for end in end_states(system, positions)]
    outcome = OpenMMSwitching().run(LegPlan(["gas", "water"], states, [], args.error, stages, args.device))
    leg = outcome.leg
    found = {"delta_f": leg.delta_f, "error": leg.error, "verdict": leg.verdict, "reasons": leg.reasons}
    return found | {"notes": outcome.notes, "overlap": leg.overlap, "bounds": leg.bounds} | outcome.metrics


def windows(system: openmm.System, positions: np.ndarray, args: argparse.Namespace) -> dict[str, object]:
    """Each window settles from its neighbour's end. All then run on in rounds, until MBAR's error is the target."""
    context, kt = plain_context(system, positions, args.seed, args.device), end_states(system, positions)[0].kt

    def enter(window: tuple[float, float]) -> None:
        context.setParameter("lambda_electrostatics", window[0])
        context.setParameter("lambda_sterics", window[1])

    def run(window: tuple[float, float], picoseconds: float) -> None:
        enter(window)
        context.getIntegrator().step(round(1000 * picoseconds / TIMESTEP))

    def energy(window: tuple[float, float]) -> float:
        enter(window)
        return context.getState(getEnergy=True).getPotentialEnergy()._value / kt  # pV is the same in every window

    run(WINDOWS[0], FIRST_PS)
    ends, series = [], [[] for _ in WINDOWS]
    for window in WINDOWS:
        run(window, SETTLE_PS)
        ends.append(context.getState(getPositions=True, getVelocities=True))
    rounds, error = 0, math.inf
    while rounds < MIN_ROUNDS or error > args.error:
        for k, window in enumerate(WINDOWS):
            context.setState(ends[k])
            for _ in range(round(ROUND_PS / FRAME_PS)):
                run(window, FRAME_PS)
                series[k].append([energy(other) for other in WINDOWS])
            ends[k] = context.getState(getPositions=True, getVelocities=True)
        rounds, (delta_f, error) = rounds + 1, mbar(np.array(series))
        print(f"{rounds * ROUND_PS} ps in each window: {delta_f:.2f} ± {error:.2f} kT", file=sys.stderr)
    return {"delta_f": delta_f, "error": error, "windows": len(WINDOWS), "ps_per_window": rounds * ROUND_PS}


def mbar(u: np.ndarray) -> tuple[float, float]:
    """Last window less first, and its error, from u[window, frame, other window] thinned to independent frames."""
    logging.getLogger("pymbar").setLevel(logging.ERROR)
    import pymbar

    kept = []
    for k, frames in enumerate(u):
        slope = frames[:, min(k + 1, len(u) - 1)] - frames[:, max(k - 1, 0)]
        kept.append(frames[pymbar.timeseries.subsample_correlated_data(slope)])
    answer = pymbar.MBAR(np.concatenate(kept).T, [len(frames) for frames in kept]).compute_free_energy_differences()
    return float(answer["Delta_f"][0, -1]), float(answer["dDelta_f"][0, -1])


def speed(
    system: openmm.System, positions: np.ndarray, args: argparse.Namespace, repeats: int = 6
) -> dict[str, object]:
    """Switches, each charged for a new Context too, in turn with as many plain steps. Half of the stages are PME's."""
    (gas, water), seed = end_states(system, positions), args.seed
    protocol, engine = ParameterPath.between(water, gas, 13), Engine(water, args.device)
    steps, context = switch_steps(protocol), plain_context(system, positions, seed, args.device)
    context.getIntegrator().step(500)
    with engine.seeded(seed):
        start = engine.run(engine.prepared(water, seed), COUPLED, 500)

    def switch() -> None:
        with engine.seeded(seed):
            engine.switch(start, protocol)

    seconds = np.array(
        [[timed(lambda: context.getIntegrator().step(steps))[1], timed(switch)[1]] for _ in range(repeats)]
    )
    (plain, ours), ratios = 1000 * seconds.mean(axis=0) / steps, seconds[:, 0] / seconds[:, 1]
    error = ratios.std(ddof=1) / math.sqrt(repeats)
    return {"plain_ms_per_step": plain, "switch_ms_per_step": ours, "ratio": plain / ours, "ratio_error": error}


def peer(system: openmm.System, positions: np.ndarray, args: argparse.Namespace) -> dict[str, object]:
    """A step of openmmtools' alchemical integrator, on the same platform."""
    from openmmtools.integrators import AlchemicalNonequilibriumLangevinIntegrator

    ramps = {"lambda_electrostatics": "max(0, 1 - 2 * lambda)", "lambda_sterics": "min(1, 2 - 2 * lambda)"}
    settings = {"nsteps_neq": 1000, "timestep": TIMESTEP * unit.femtosecond, "temperature": TEMPERATURE * unit.kelvin}
    integrator, plain = (
        AlchemicalNonequilibriumLangevinIntegrator(ramps, **settings),
        plain_context(system, positions, args.seed, args.device),
    )
    plain.getIntegrator().step(500)
    context = openmm.Context(system, integrator, *choose_platform(system, args.device))
    context.setState(plain.getState(getPositions=True, getVelocities=True))
    integrator.step(1)
    return {"ms_per_step": 1000 * timed(lambda: integrator.step(999))[1] / 999}


def timed(job: Callable[[], object]) -> tuple[object, float]:
    began = time.process_time()
    return job(), time.process_time() - began


def main() -> None:
    parts = {part.__name__: part for part in (switching, windows, speed, peer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--error", type=float, default=0.3, help="in kT, for both estimates")
    parser.add_argument("--max-minutes", type=float, default=60, help="for switching")
    parser.add_argument("--stages", type=Path, help="a folder in which switching saves its work, and resumes it")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"There is no part called {min(unknown)}.")
    for name in args.parts or parts:
        system, positions = solvated(EXAMPLE.with_suffix(".prmtop"), EXAMPLE.with_suffix(".inpcrd"))
        found, seconds = timed(partial(parts[name], system, positions, args))
        print(json.dumps({name: found, "cpu_seconds": round(seconds)}), flush=True)


if __name__ == "__main__":
    main()
