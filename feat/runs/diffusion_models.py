"""`feat.diffusion.from_run`."""

from pathlib import Path

import torch

from feat.coordinates.symmetry import Particles
from feat.core.device import default_dtype, resolve_device
from feat.diffusion.density import measured_against_energy
from feat.diffusion.model import Model
from feat.diffusion.molecules import sampler_of
from feat.diffusion.transported import as_model
from feat.errors import InputError
from feat.learning.one_sided import OneSidedTransport
from feat.mcmc.equilibrium.functions import StoredSampler
from feat.runs.reuse import stored_models
from feat.states.state import State


@default_dtype(torch.float32)
def from_run(folder: str | Path, state: State, device: str = "auto") -> Model:
    """The one-sided transport to `state` that a finished run has trained, as a diffusion model."""
    stored, where = stored_models([folder], {"state": state})["state"], resolve_device(device)
    if float(stored.get("warmth", 1.0)) < 1 or isinstance(getattr(state.components, "symmetry", None), Particles):
        raise InputError(
            f"The transport in {folder} is for identical particles, or ends in an anneal, so it is no diffusion model "
            "of the state's own coordinates. Train one on the run's samples."
        )
    sampler = sampler_of(state, where) if state.is_molecule else StoredSampler(state, where)
    x = stored["samples"].to(where)
    space = sampler.space(x, stored.get("chart"))
    like = getattr(state.components, "samples", stored["samples"].float())
    model = as_model(OneSidedTransport.restored(space, space.to_internal(x), stored), x, like)
    return measured_against_energy(model, x, sampler.energy)
