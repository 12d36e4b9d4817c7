"""Diffusion models of a molecule, trained on its own samples."""

from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.coordinates.spaces import MolecularSpace
from feat.coordinates.zmatrix import ZMatrix
from feat.core.batches import in_batches, tamed
from feat.core.device import default_dtype, resolve_device
from feat.core.stages import Stages
from feat.diffusion import inputs
from feat.diffusion.coordinates import Internal
from feat.diffusion.density import measured_against_energy
from feat.diffusion.model import Model
from feat.diffusion.training import Settings, fit, runner, unsaved
from feat.errors import InputError
from feat.estimators import verdict
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.tasks import Production
from feat.states.state import State

FRAMES = 100_000
MAX_ATOMS = 100
_CHAINS = 128


def sampler_of(state: State, device: torch.device) -> MolecularSampler:
    if not state.is_molecule or state.potential:
        raise InputError("Give one molecule under its own force field: a state from State.from_files or from_openmm.")
    if (atoms := len(state.molecule.positions)) > MAX_ATOMS:
        raise InputError(f"The molecule has {atoms} atoms, and diffusion models serve up to {MAX_ATOMS}.")
    return MolecularSampler(state, device)


def drawn(sampler: MolecularSampler, stages: Stages, key: str, count: int) -> tuple[Tensor, list[verdict.Reason]]:
    """About `count` equilibrium frames, chain by chain, and any doubts about them."""
    generator, sampler = torch.Generator(sampler.device), sampler.prepared(stages)
    exchange = sampler.burnt_in(stages, f"{key}-burn-in", sampler.settings(), _CHAINS, generator)
    production = Production(exchange, max(-(-count // _CHAINS), 2), 1)
    stages.complete(key, "sampling", production, share=0.3)
    return production.frames.transpose(0, 1).flatten(0, 1), [verdict.short_search_reason()] * exchange.shortened


def fit_molecule(
    sampler: MolecularSampler, stages: Stages, frames: int, forces: bool, settings: Settings, like: Model | None = None
) -> Model:
    if like is not None and not (
        isinstance(like.coordinates, Internal) and like.coordinates.zmatrix.n == len(sampler.graph)
    ):
        raise InputError("like must be a model of the same molecule, from train_molecule.")
    x, doubts = drawn(sampler, stages, "frames", arguments.count(frames, "frames", 1000, 2_000_000))
    coordinates = like.coordinates if like else Internal.fitted(ZMatrix.plan(sampler.graph, x), x)
    assert isinstance(coordinates, Internal)
    space = MolecularSpace(coordinates.zmatrix, sampler.potential, sampler.state.kt)

    @torch.enable_grad()
    def score(y: Tensor) -> Tensor:
        q, _ = coordinates.internal(y := y.clone().requires_grad_(), y[:, :0])
        return tamed(torch.autograd.grad(q, y, space.score(q.detach().float()).double())[0])

    y = in_batches(lambda rows: coordinates.encode(rows)[0], x)
    key = f"training ({settings.kind}, regulariser {settings.regulariser})" if settings.kind == "energy" else "training"
    model = fit(
        y, in_batches(score, y) if forces else None, coordinates, settings, stages.seed, runner(stages, key, 0.7)
    )
    return measured_against_energy(model, x, energy_of(sampler)).doubting(verdict.warned(doubts))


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
    stages = unsaved(max_minutes, seed)
    return fit_molecule(sampler_of(state, resolve_device(device)), stages, frames, forces, Settings(**settings), like)


def true_energy(state: State, device: str = "auto") -> inputs.Function:
    """A molecule's energy in kT, as `steer` takes it: +inf outside its region, or with a stereocentre inverted."""
    return energy_of(sampler_of(state, resolve_device(device)))


def energy_of(sampler: MolecularSampler) -> inputs.Function:
    def energy(x: Tensor) -> Tensor:
        point = sampler.potential.point(torch.as_tensor(x).to(sampler.device, torch.float32).contiguous())
        u = point.parts.double().sum(1) / sampler.state.kt
        return torch.where((point.outside == 0) & ~u.isnan(), u, torch.inf).cpu()

    return lambda x: in_batches(energy, torch.as_tensor(x))
