"""Diffusion models of states: trained on a molecule's own samples, or taken from a finished run."""

import time
from pathlib import Path
from threading import Event
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import in_batches, tamed
from feat.core.device import default_dtype, resolve_device
from feat.diffusion import inputs
from feat.diffusion.coordinates import Internal
from feat.diffusion.density import measured_against_energy
from feat.diffusion.model import Model
from feat.diffusion.training import Runner, Settings, fit
from feat.diffusion.transported import as_model
from feat.errors import InputError
from feat.estimators import verdict
from feat.molecules.chart import Chart
from feat.runs.reuse import stored_models
from feat.runs.stages import Stages
from feat.runs.supplies.functions import FunctionSupply
from feat.runs.supplies.molecules import MolecularSupply
from feat.sampling.stages import Production
from feat.states.space import MolecularSpace
from feat.states.state import FunctionState, MolecularState, State
from feat.states.symmetry import Particles
from feat.transport.one_sided import OneSidedTransport

FRAMES = 100_000
MAX_ATOMS = 100
_CHAINS = 128


def supply_of(state: State, device: torch.device) -> MolecularSupply:
    if not isinstance(state, MolecularState) or state.potential:
        raise InputError("Give one molecule under its own force field: a state from State.from_files or from_openmm.")
    if (atoms := len(state.molecule.positions)) > MAX_ATOMS:
        raise InputError(f"The molecule has {atoms} atoms, and diffusion models serve up to {MAX_ATOMS}.")
    return MolecularSupply(state, device)


def runner(stages: Stages, key: str, share: float) -> Runner:
    return lambda task: stages.complete(key, key, task, share)


def drawn(supply: MolecularSupply, stages: Stages, key: str, count: int) -> tuple[Tensor, list[verdict.Reason]]:
    """About `count` equilibrium frames, chain by chain, and any doubts about them."""
    replicas = supply.equilibrated(stages, f"{key}-burn-in", 0, _CHAINS, torch.Generator(supply.device))
    production = Production(replicas, max(-(-count // _CHAINS), 2), 1)
    stages.complete(key, "sampling", production, share=0.3)
    return production.frames.transpose(0, 1).flatten(0, 1), [verdict.rushed_reason()] * replicas.rushed


def fit_molecule(
    supply: MolecularSupply, stages: Stages, frames: int, forces: bool, settings: Settings, like: Model | None = None
) -> Model:
    if like is not None and not (
        isinstance(like.coordinates, Internal) and like.coordinates.chart.n == len(supply.graph)
    ):
        raise InputError("like must be a model of the same molecule, from train_molecule.")
    x, doubts = drawn(supply, stages, "frames", arguments.count(frames, "frames", 1000, 2_000_000))
    coordinates = like.coordinates if like else Internal.fitted(Chart.plan(supply.graph, x), x)
    assert isinstance(coordinates, Internal)
    space = MolecularSpace(coordinates.chart, supply.potential, supply.state.kt)

    @torch.enable_grad()
    def score(y: Tensor) -> Tensor:
        q, _ = coordinates.internal(y := y.clone().requires_grad_(), y[:, :0])
        return tamed(torch.autograd.grad(q, y, space.score(q.detach().float()).double())[0])

    y = in_batches(lambda rows: coordinates.encode(rows)[0], x)
    key = f"training ({settings.kind}, regulariser {settings.regulariser})" if settings.kind == "energy" else "training"
    model = fit(
        y, in_batches(score, y) if forces else None, coordinates, settings, stages.seed, runner(stages, key, 0.7)
    )
    return measured_against_energy(model, x, energy_of(supply)).doubting(verdict.warned(doubts))


@default_dtype(torch.float32)
def train_molecule(
    state: State,
    *,
    max_minutes: float = 15.0,
    seed: int = 0,
    frames: int = FRAMES,
    forces: bool = True,
    like: Model | None = None,
    device: str = "auto",
    **settings: Any,
) -> Model:
    """A model of a molecule's configurations (atoms, 3), in nm, trained on `frames` that it samples itself.

    `forces` trains on the force field's forces as well. `like` is a model whose coordinates it shares, so that the
    two can be combined. The other settings are those of `train`: kind, regulariser, steps, width, depth, resolution.
    """
    deadline = time.monotonic() + 60 * arguments.positive(max_minutes, "max_minutes")
    stages = Stages("model", seed, None, deadline, Event(), lambda *_: None)
    return fit_molecule(supply_of(state, resolve_device(device)), stages, frames, forces, Settings(**settings), like)


def true_energy(state: State, device: str = "auto") -> inputs.Function:
    """A molecule's energy in kT, as `steer` takes it: +inf outside its region, or with a stereocentre inverted."""
    return energy_of(supply_of(state, resolve_device(device)))


def energy_of(supply: MolecularSupply) -> inputs.Function:
    def energy(x: Tensor) -> Tensor:
        point = supply.potential.point(torch.as_tensor(x).to(supply.device, torch.float32).contiguous())
        u = point.parts.double().sum(1) / supply.state.kt
        return torch.where((point.outside == 0) & ~u.isnan(), u, torch.inf).cpu()

    return lambda x: in_batches(energy, torch.as_tensor(x))


@default_dtype(torch.float32)
def from_run(folder: str | Path, state: State, device: str = "auto") -> Model:
    """The one-sided transport to `state` that a finished run has trained, as a diffusion model."""
    stored, where = stored_models([folder], {"state": state})["state"], resolve_device(device)
    if float(stored.get("warmth", 1.0)) < 1 or isinstance(getattr(state, "symmetry", None), Particles):
        raise InputError(
            f"The transport in {folder} is for identical particles, or ends in an anneal, so it is no diffusion model "
            "of the state's own coordinates. Train one on the run's samples."
        )
    supply = FunctionSupply(state, where) if isinstance(state, FunctionState) else supply_of(state, where)
    x = stored["samples"].to(where)
    space = supply.space(x, stored.get("chart"))
    like = state.samples if isinstance(state, FunctionState) else stored["samples"].float()
    model = as_model(OneSidedTransport.restored(space, space.to_internal(x), stored), x, like)
    return measured_against_energy(model, x, supply.energy)
