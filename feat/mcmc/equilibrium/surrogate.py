"""Equilibrium samples of a molecule whose potential is expensive, with a force field as its surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from feat.core.batches import draw
from feat.core.stages import Stages
from feat.core.task import derive_seed
from feat.errors import InputError
from feat.mcmc.equilibrium.base import Ensemble
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.equilibrium.settings import LadderSettings
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.tasks import Production
from feat.potentials.base import Potential
from feat.potentials.force_field import FunctionPotential, make_potential
from feat.potentials.forecast import Forecast
from feat.potentials.least_squares import Gaps
from feat.potentials.refitting import refitted
from feat.states.state import State


@dataclass(frozen=True)
class SurrogateSettings:
    rounds: int = 3  # of sampling and fitting: each samples closer to the potential than the last
    chains: int = 32
    frames: int = 4  # of each chain, in each round
    stride: int = 5  # sweeps between them
    turns: int = 5  # further frames for each rotor in each round, with that rotor at a random angle
    clash: float = 25.0  # kT that such a turn may cost
    fading: float = 0.3  # the weight of a turned frame, and the factor on all weights in each later round
    stray: float = 7.0  # kT, times one plus the root of the atoms, by which a fit's frames may exceed the force field's
    attempts: int = 4  # at a fit that does not stray
    caution: float = 10.0  # the factor on it after each
    hole: float = 10.0  # times one plus the usual gap in kT, from which a frame is left out of a fit
    forecast_atoms: int = 100  # above which a forecast's equations would take gigabytes


SURROGATE = SurrogateSettings()


def _ordinary(gaps: Tensor) -> Tensor:
    distances = (gaps - gaps.nanmedian()).abs()
    return distances < SURROGATE.hole * (distances.nanmedian() + 1)


class SurrogateSampler(MolecularSampler):
    """Sampling and training see only the force field, refitted to the potential. `correction` is what that leaves."""

    def __init__(self, state: State, device: torch.device) -> None:
        super().__init__(state, device)
        true = make_potential(state.molecule, (), device, gas_phase=state.potential)
        assert isinstance(true, FunctionPotential)
        self._true, self._plain = true, MolecularSampler(state, device)

    def prepare(self, stages: Stages) -> Ensemble:
        """Fit, sample the fit, and fit again. One whose chains stray to high energies is redone with more caution."""
        own, plain, supple = SURROGATE, super().prepare(stages), self.jumps.ring_atoms | self.jumps.amines
        x, weights = self.given(plain)._frames_to_fit(stages, "first-fit")
        ceiling = self._true_energies(x[: own.chains]).nanmedian() + own.stray * (1 + len(self.graph) ** 0.5)
        found, seen, caution, calls = plain, list[Gaps](), 1.0, own.chains
        for turn in range(own.rounds):
            seen = [*(each._replace(weights=own.fading * each.weights) for each in seen), self._gaps(x, weights)]
            gaps, calls = Gaps(*map(torch.cat, zip(*seen, strict=True))), calls + len(x)
            for attempt in range(own.attempts):
                surrogate = refitted(self.state.molecule, self.graph, supple, gaps, self.state.kt, caution)
                fit, calls = replace(plain, surrogate=surrogate), calls + own.chains
                x, weights = self.given(fit)._frames_to_fit(stages, f"fit{turn}-{attempt}")
                if (self._true_energies(x[: own.chains]) < ceiling).sum() >= own.chains - 1:
                    found = fit
                    break
                caution *= own.caution
            else:
                break
        return replace(found, fitted=calls, gaps=gaps)

    def searched(self, stages: Stages, key: str, own: LadderSettings, rng: torch.Generator) -> ReplicaExchange:
        """On the force field itself, since a fit says nothing of the tangled structures that a search begins with."""
        return self._plain.searched(stages, key, own, rng)

    def _frames_to_fit(self, stages: Stages, key: str) -> tuple[Tensor, Tensor]:
        """And their weights. Each chain's last frame comes first, and turned frames last. Those show the fit
        conformers that the force field ranks too high to visit."""
        own, generator, rotors = SURROGATE, torch.Generator(self.device), len(self.jumps.rotors)
        exchange = self.burnt_in(stages, f"{key}-burn-in", self.settings(), own.chains, generator)
        stages.complete(key, "sampling", production := Production(exchange, own.frames, own.stride), share=0.1)
        frames = [production.frames.flip(0).flatten(0, 1)]
        generator.manual_seed(derive_seed(stages.seed, key))
        for rotor in torch.arange(rotors, device=self.device):
            (x,) = draw(3 * own.turns, generator, frames[0])
            angles = 2 * math.pi * torch.rand(len(x), generator=generator, device=self.device)
            directions = torch.stack([angles.cos(), angles.sin(), angles**0, 0 * angles], 1)
            turned = exchange.moves.jump_maker.moved(x, rotor.repeat(2), directions)
            frames.append(turned[self.energy(turned) - self.energy(x) < own.clash][: own.turns])
        if len(turned := torch.cat([frames[0][:0], *frames[1:]])):  # and the wells that those fall into
            frames.append(self._relaxed(stages, f"{key}-turned", turned, exchange, jumps=False))
        x = torch.cat(frames)
        return x, torch.where(torch.arange(len(x), device=self.device) < len(frames[0]), 1.0, own.fading)

    def _gaps(self, x: Tensor, weights: Tensor) -> Gaps:
        energies, forces = self._difference(self._true, self._plain.potential, x)
        sound = _ordinary(energies) & forces.isfinite().flatten(1).all(1)
        if 2 * sound.sum() <= len(x):
            raise InputError(
                f"The potential has no sound energy and forces at {int((~sound).sum())} of {len(x)} ordinary "
                "structures of this molecule. Check its units, and that it covers the molecule's elements and charge."
            )
        return Gaps(*(each[sound] for each in (x, energies, forces, weights)))

    def _difference(self, first: Potential, second: Potential, x: Tensor) -> tuple[Tensor, Tensor]:
        """Of the energies and the forces, in kT."""
        (point, forces), (other, other_forces), kt = first.evaluate(x), second.evaluate(x), self.state.kt
        return (point.parts.double().sum(1) - other.parts.double().sum(1)) / kt, (forces - other_forces) / kt

    @cached_property
    def _forecast(self) -> Forecast:
        gaps = self.pilot.gaps
        assert gaps
        energies, forces = self._difference(self._plain.potential, self.potential, gaps.x)
        left = gaps.x, gaps.energies + energies, gaps.forces + forces, gaps.weights
        return Forecast(self.graph, Gaps(*(each.cpu() for each in left)))

    def forecast(self, x: Tensor, gaps: Tensor) -> Callable[[Tensor], Tensor]:
        """A cheap guess of `correction` for frames on the CPU, up to a constant.

        It learns from the calls of the fit, and from these further `gaps` at x.
        """
        if len(self.graph) > SURROGATE.forecast_atoms:
            return lambda x: torch.zeros(len(x))
        return self._forecast.fitted(x[sound := _ordinary(gaps)], gaps[sound])

    def given(self, pilot: Ensemble) -> Self:
        other = super().given(pilot)
        if pilot.surrogate and pilot.surrogate is not self.pilot.surrogate:
            other.potential = make_potential(pilot.surrogate, self.restraints, self.device, self.jumps.ring_atoms)
        return other

    def correction(self, x: Tensor) -> Tensor:
        """The potential less the surrogate, in kT."""
        x = (x - x.mean(1, keepdim=True)).to(self.device)
        return self._true_energies(x) - self.energy(x)

    def _true_energies(self, x: Tensor) -> Tensor:
        return self._true.point(x).parts.double().sum(1) / self.state.kt

    @property
    def fitted(self) -> int:
        """The structures on which the potential was called for the fit."""
        return self.pilot.fitted
