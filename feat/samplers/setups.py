"""For each kind of target: how its sampler is set up, and where the reverse paths that check it start."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.coordinates.whitening import GaussianMap, soft_angles
from feat.core.batches import spread
from feat.core.probes import around
from feat.core.stages import Stages
from feat.core.task import derive_seed
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.exponential import exponential_average
from feat.estimators.verdict import Reason
from feat.learning.torsional_gaussian import TorsionalGaussian
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.tasks import Production
from feat.samplers.ais import AIS
from feat.samplers.cmcd import CMCD
from feat.samplers.control import ASBS, Adjoint
from feat.samplers.mdns import MDNS
from feat.samplers.mode_search import ModeSearch, uncovered, walker_count
from feat.samplers.nets import NETS
from feat.samplers.references import Reference, Torsional
from feat.samplers.sampler import Sampler
from feat.samplers.spins import Cooling, SpinTarget
from feat.samplers.target import Counted, FunctionTarget, SpaceTarget
from feat.samplers.tempering import AnnealingSchedule
from feat.states.state import State

SAMPLERS: dict[str, Any] = {"ais": AIS, "cmcd": CMCD, "nets": NETS, "adjoint": Adjoint, "asbs": ASBS}
VALIDATION = "an independent search's samples"
_SEARCHES = 4  # at most
_NEW = 0.002  # the share of a search's samples outside the reference, from which it has found something new


@dataclass(frozen=True)
class SamplerChoice:
    """The user's choice of sampler for continuous coordinates; see `feat.sample`."""

    name: str
    loss: str | None
    steps: int | None

    def __post_init__(self) -> None:
        arguments.choice(self.name, "method", SAMPLERS)
        if self.loss is not None and self.loss not in (losses := SAMPLERS[self.name].losses):
            has = f"the loss {' or '.join(losses)}" if losses else "no loss"
            raise InputError(f"method={self.name} takes {has}, not {self.loss!r}.")
        arguments.optional_counts(1_000_000 if self.name == "ais" else 4096, steps=self.steps)

    def sampler(self, reference: Reference, schedule: AnnealingSchedule, known: Tensor, seed: int) -> Sampler:
        kind = SAMPLERS[self.name]
        if not kind.losses:
            return AIS(reference, schedule, self.steps)
        sampler: Sampler = kind(reference, schedule, known, self.loss or kind.losses[0], self.steps, seed)
        return sampler


class Setup(ABC):
    """Builds the sampler for one target. That also fills in its validation samples, doubts, notes and metrics."""

    name = "target"
    kt: float | None = None
    target: Counted

    def __init__(self) -> None:
        self.validation: dict[str, Tensor] = {}
        self.doubts: list[Reason] = []
        self.notes: list[str] = []
        self.metrics: dict[str, Any] = {}

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """All that must stay the same when a run is resumed."""

    @abstractmethod
    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler: ...

    def configurations(self, ends: Tensor) -> Tensor:
        return ends

    @abstractmethod
    def energy(self, x: Tensor) -> Tensor:
        """In kT, at the points that are kept as probes."""


class _Continuous(Setup):
    def __init__(self, method: SamplerChoice) -> None:
        super().__init__()
        self._choice = method

    def _built(
        self, reference: Reference, known: Tensor, walkers: int, stages: Stages, rng: torch.Generator
    ) -> Sampler:
        z, labels = reference.draw(1024, rng.manual_seed(derive_seed(stages.seed, "reference")))
        alone = exponential_average(reference.excess(labels)(z)[0].cpu().numpy())
        schedule = AnnealingSchedule(reference, walkers, rng)
        stages.complete("schedule", "searching (schedule)", schedule, share=1.0)
        self.metrics |= {"reference": str(reference), "reference_ess": alone.ess / len(z), "length": schedule.length}
        return self._choice.sampler(reference, schedule, known, derive_seed(stages.seed, "network"))


class FunctionSetup(_Continuous):
    """Repeats the mode search until one finds nothing new. That last one gives the validation samples."""

    target: FunctionTarget

    def __init__(self, target: FunctionTarget, method: SamplerChoice, components: int, samples: Tensor | None) -> None:
        super().__init__(method)
        self.target, self._components = target, components
        if samples is not None:
            self.validation["the samples given"] = target.free(samples)

    def identity(self) -> dict[str, Any]:
        target, given = self.target, self.validation.get("the samples given", torch.zeros(0))
        sums = {"starts": f"{float(target.starts.sum()):.6g}", "samples": f"{float(given.sum()):.6g}"}
        own = {"dim": target.dim, "energy": target.fingerprint, "symmetry": str(target.symmetry)}
        return own | sums | {"components": self._components, "loss": self._choice.loss, "steps": self._choice.steps}

    def _search(self, key: str, stages: Stages, generator: torch.Generator, *merged: ModeSearch) -> ModeSearch:
        search = ModeSearch(self.target, self._components, generator, merged)
        if stages.complete(key, "searching", search, share=0.2) and not self.doubts:
            self.doubts.append(policy.short_survey_reason())
        return search

    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler:
        search = self._search("survey-0", stages, generator)
        stages.keep_probes(self.energy, around(search.samples))
        for count in range(1, _SEARCHES):
            generator.manual_seed(derive_seed(stages.seed, "fit", count))
            known, reference = search.samples, search.reference()
            self.target.require_defined(reference.decode(*reference.draw(4096, generator)))
            other = self._search(f"survey-{count}", stages, generator)
            generator.manual_seed(derive_seed(stages.seed, "comparison", count))
            if not search.flexible or uncovered(reference, known, other.samples, generator) < _NEW:
                break
            if count == _SEARCHES - 1:
                self.doubts.append(policy.unsettled_reason(_SEARCHES))
            else:
                search = self._search(f"merger-{count}", stages, generator, search, other)
        self.validation[VALIDATION], self.metrics["surveys"] = other.samples, count + 1
        rays, reach = other.searched.tolist()
        self.notes += [policy.search_note((count + 1) * int(rays), reach)] * (rays > 0)
        return self._built(reference, known, min(1024, walker_count(self.target)), stages, generator)

    def configurations(self, ends: Tensor) -> Tensor:
        return self.target.configuration(ends)

    def energy(self, x: Tensor) -> Tensor:
        return self.target.raw(x.to(self.target.device), False)[0]


class MoleculeSetup(_Continuous):
    """Fits a torsional Gaussian to frames from replica exchange. Fresh chains give the validation samples."""

    target: SpaceTarget

    def __init__(self, state: State, method: SamplerChoice, device: torch.device) -> None:
        super().__init__(method)
        self.state, self.name, self.kt = state, state.name or "molecule", state.kt
        self._equilibrium = MolecularSampler(state, device)
        self.target = SpaceTarget(self._equilibrium.space(torch.as_tensor(state.molecule.positions)[None].to(device)))

    def identity(self) -> dict[str, Any]:
        return self.state.identity() | {"loss": self._choice.loss, "steps": self._choice.steps}

    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler:
        equilibrium = self._equilibrium.prepared(stages)
        frames = equilibrium.sample(stages, "survey-0", 0).frames
        space = self.target.space = equilibrium.space(frames)
        q, seeded = space.to_internal(frames), torch.Generator().manual_seed(derive_seed(stages.seed, "torsions"))
        closed_form = GaussianMap(q, space.periodic, soft_angles(q, space.periodic, equilibrium.confined))
        density = TorsionalGaussian(closed_form, q.float(), 64, seeded)
        density.train_torsions(stages, "torsions", q, 1, equilibrium.largest_ring, 256)
        others = Production(
            equilibrium.burnt_in(stages, "survey-1-burn-in", equilibrium.settings(), 32, generator), 40, 2
        )
        stages.complete("survey-1", "sampling", others, share=0.1)
        self.validation[VALIDATION] = space.to_internal(others.frames.flatten(0, 1))
        self.doubts += [policy.short_survey_reason()] * stages.shortened
        reference = Torsional(self.target, density.requires_grad_(False))
        return self._built(reference, spread(q, 16384), 512, stages, generator)

    def configurations(self, ends: Tensor) -> Tensor:
        return self.target.configuration(ends.to(self.target.device)).cpu()

    def energy(self, x: Tensor) -> Tensor:
        return (self.state.own_code() or self._equilibrium.energy)(x)


class SpinSetup(Setup):
    target: SpinTarget

    def __init__(self, target: SpinTarget, order: str) -> None:
        super().__init__()
        self.target, self._order = target, order

    def identity(self) -> dict[str, Any]:
        target = self.target
        return {
            "sites": target.dim,
            "energy": target.fingerprint,
            "symmetry": str(target.symmetry),
            "order": self._order,
        }

    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler:
        cooling = Cooling(self.target, 512, generator)
        stages.complete("survey", "searching", cooling, share=1.0)
        self.validation[VALIDATION] = cooling.samples
        stages.keep_probes(self.energy, torch.cat([cooling.samples, -cooling.samples]))
        return MDNS(self.target, self._order, derive_seed(stages.seed, "network"))

    def configurations(self, ends: Tensor) -> Tensor:
        return ends.float()

    def energy(self, x: Tensor) -> Tensor:
        return self.target(x.to(self.target.device))
