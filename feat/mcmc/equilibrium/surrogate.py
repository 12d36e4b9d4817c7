"""Equilibrium samples of a molecule whose potential is expensive, with a force field as its surrogate."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.core.stages import Stages
from feat.mcmc.equilibrium.base import Ensemble
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.starts import ChainStarts, CorrectedStarts
from feat.potentials.force_field import FunctionPotential, make_potential
from feat.potentials.refitting import refitted
from feat.states.state import State

_FITTED_FRAMES = 300


class SurrogateSampler(MolecularSampler):
    """Sampling and training see only the force field, refitted to the potential. The potential enters the works."""

    def __init__(self, state: State, device: torch.device) -> None:
        super().__init__(state, device)
        true = make_potential(state.molecule, (), device, gas_phase=state.potential)
        assert isinstance(true, FunctionPotential)
        self._true = true

    def prepare(self, stages: Stages) -> Ensemble:
        plain = super().prepare(stages)
        x = spread(self.given(plain).sample(stages, "untuned", 0).frames, _FITTED_FRAMES)
        (point, forces), (true, true_forces) = self.potential.evaluate(x), self._true.evaluate(x)
        gap = true.parts.double().sum(1) - point.parts.double().sum(1)
        return replace(
            plain, surrogate=refitted(self.state.molecule, self.graph, x, gap - gap.mean(), true_forces - forces)
        )

    def given(self, pilot: Ensemble) -> Self:
        other = super().given(pilot)
        if pilot.surrogate and pilot.surrogate is not self.pilot.surrogate:
            other.potential = make_potential(pilot.surrogate, self.restraints, self.device, self.jumps.ring_atoms)
        return other

    def _correction(self, x: Tensor) -> Tensor:
        return self._true.point(x).parts.double().sum(1) / self.state.kt - self.energy(x)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> ChainStarts:
        return CorrectedStarts(super().held_out(stages, key, level, generator).exchange, self._correction)

    def notes(self) -> list[str]:
        return [*super().notes(), f"The potential was called on {self._true.calls:,} structures."]
