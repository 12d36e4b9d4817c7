"""The supply of a state whose energy is an expensive function, with a force field to stand in for it."""

from dataclasses import replace

import torch
from torch import Tensor

from feat.core.batches import spread
from feat.core.potential import Jumps
from feat.errors import InputError
from feat.molecules.potential import make_potential
from feat.molecules.solvent import solvent_alone
from feat.molecules.tuning import tuned
from feat.runs.stages import Stages
from feat.runs.supplies.molecules import MolecularSupply
from feat.sampling.starts import ChainStarts, CorrectedStarts, Starts
from feat.states.state import MolecularState

_FITTED_FRAMES = 300
_BATCH = 128  # the most structures that the function is given at once


class GuidedSupply(MolecularSupply):
    """Sampling and training see only the force field, refitted to the function. The function enters the works."""

    thrifty = True

    def __init__(self, state: MolecularState, device: torch.device) -> None:
        super().__init__(state, device)
        self._tuned, self.calls, self._solvent = False, 0, None
        if state.solvated:
            alone = replace(state.molecule, system=solvent_alone(state.molecule.system))
            self._solvent = make_potential(alone, (), Jumps(), device)
            self._remarks.append("The solvent's term is added to the potential.")

    def _true(self, x: Tensor, forces: bool = False) -> tuple[Tensor, Tensor]:
        """Energies in kJ/mol, and their forces if asked for."""
        assert self.state.potential is not None
        self.calls += len(x)
        energies, pulls = [], []
        for batch in x.detach().cpu().split(_BATCH):
            with torch.enable_grad():
                batch = batch.clone().requires_grad_(forces)
                energy = self.state.potential(batch)
                pulls.append(-torch.autograd.grad(energy.sum(), batch)[0] if forces else batch)
            energies.append(energy.detach().double())
        energy = torch.cat(energies).to(x.device)
        if not bool((energy > -torch.inf).all()):
            raise InputError("The potential gave NaN or −inf for an ordinary structure of the molecule.")
        pull = torch.cat(pulls).to(x.device)
        if self._solvent:
            point, solvent_forces = self._solvent.evaluate(x)
            energy, pull = energy + point.parts.double().sum(1), pull + solvent_forces
        return energy, pull

    def _correction(self, x: Tensor) -> Tensor:
        return self._true(x)[0] / self.state.kt - self.energy(x)

    def prepare(self, stages: Stages, generator: torch.Generator) -> None:
        if not self._tuned:
            self._tuned = True
            x = spread(self.sampled(stages, "untuned", 0, generator), _FITTED_FRAMES)
            (point, forces), (energy, true_forces) = self.potential.evaluate(x), self._true(x, forces=True)
            gap = energy - point.parts.double().sum(1)
            molecule = tuned(self.state.molecule, self.graph, x, gap - gap.mean(), true_forces - forces)
            self.potential = make_potential(molecule, self.windows, self.jumps, self.device)

    def held_out(self, stages: Stages, key: str, level: int, generator: torch.Generator) -> Starts:
        chains = super().held_out(stages, key, level, generator)
        assert isinstance(chains, ChainStarts)
        return CorrectedStarts(chains.replicas, self._correction)

    def remarks(self) -> list[str]:
        return [*super().remarks(), f"The potential was called on {self.calls:,} structures."]
