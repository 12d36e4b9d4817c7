"""Which equilibrium sampler serves a state."""

import torch

from feat.mcmc.equilibrium.base import EquilibriumSampler
from feat.mcmc.equilibrium.functions import ModelSampler, StoredSampler
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.surrogate import SurrogateSampler
from feat.states.functions import Function
from feat.states.state import State


def sampler_for(state: State, device: torch.device) -> EquilibriumSampler | None:
    """None for a System that OpenMM runs, whose method makes its own samples."""
    if isinstance(state.components, Function):
        return (ModelSampler if state.components.model else StoredSampler)(state, device)
    if state.is_molecule:
        return (SurrogateSampler if state.expensive else MolecularSampler)(state, device)
    return None
