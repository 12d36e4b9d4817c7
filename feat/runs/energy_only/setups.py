"""For each kind of target: how its sampler is set up, and where the reverse paths that check it start."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.core.batches import spread
from feat.core.task import derive_seed
from feat.errors import InputError
from feat.estimators import verdict as policy
from feat.estimators.exponential import exponential_average
from feat.estimators.verdict import Reason
from feat.learning.maps import GaussianMap, soft_angles
from feat.learning.torsions import TorsionModel
from feat.runs import effort
from feat.runs.learners import train_torsions
from feat.runs.probes import around
from feat.runs.stages import Stages
from feat.runs.supplies.molecules import MolecularSupply
from feat.samplers.ais import AIS
from feat.samplers.cmcd import CMCD
from feat.samplers.control import ASBS, Adjoint
from feat.samplers.mdns import MDNS
from feat.samplers.nets import NETS
from feat.samplers.references import Reference, Torsional
from feat.samplers.sampler import Sampler
from feat.samplers.spins import Cooling, SpinTarget
from feat.samplers.survey import Survey, uncovered, walker_count
from feat.samplers.target import Counted, FunctionTarget, SpaceTarget
from feat.samplers.tempering import Schedule
from feat.sampling.stages import Production
from feat.states.state import MolecularState

METHODS: dict[str, Any] = {"ais": AIS, "cmcd": CMCD, "nets": NETS, "adjoint": Adjoint, "asbs": ASBS}
WITNESSES = "an independent search's samples"
_SURVEYS = 4  # at most
_NEW = 0.002  # the share of a survey's samples outside the reference, from which it has found something new


@dataclass(frozen=True)
class Method:
    """A method for continuous coordinates; see `sample`."""

    name: str
    loss: str | None
    steps: int | None

    def __post_init__(self) -> None:
        arguments.choice(self.name, "method", METHODS)
        if self.loss is not None and self.loss not in (losses := METHODS[self.name].losses):
            has = f"the loss {' or '.join(losses)}" if losses else "no loss"
            raise InputError(f"method={self.name} takes {has}, not {self.loss!r}.")
        arguments.optional_counts(1_000_000 if self.name == "ais" else 4096, steps=self.steps)

    def sampler(self, reference: Reference, schedule: Schedule, known: Tensor, seed: int) -> Sampler:
        kind = METHODS[self.name]
        if not kind.losses:
            return AIS(reference, schedule, self.steps)
        sampler: Sampler = kind(reference, schedule, known, self.loss or kind.losses[0], self.steps, seed)
        return sampler


class Setup(ABC):
    """`sampler` fills in the rest, some of it from the stages on disk."""

    name = "target"
    kt: float | None = None
    target: Counted

    def __init__(self) -> None:
        self.witnesses: dict[str, Tensor] = {}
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
    def __init__(self, method: Method) -> None:
        super().__init__()
        self._method = method

    def _built(
        self, reference: Reference, known: Tensor, walkers: int, stages: Stages, rng: torch.Generator
    ) -> Sampler:
        z, labels = reference.draw(1024, rng.manual_seed(derive_seed(stages.seed, "reference")))
        alone = exponential_average(reference.excess(labels)(z)[0].cpu().numpy())
        schedule = Schedule(reference, walkers, rng)
        stages.complete("schedule", "searching (schedule)", schedule, share=1.0)
        self.metrics |= {"reference": str(reference), "reference_ess": alone.ess / len(z), "length": schedule.length}
        return self._method.sampler(reference, schedule, known, derive_seed(stages.seed, "network"))


class FunctionSetup(_Continuous):
    """Surveys go on until one finds nothing that the reference lacks. That last one stays out of the reference."""

    target: FunctionTarget

    def __init__(self, target: FunctionTarget, method: Method, components: int, samples: Tensor | None) -> None:
        super().__init__(method)
        self.target, self._components = target, components
        if samples is not None:
            self.witnesses["the samples given"] = target.free(samples)

    def identity(self) -> dict[str, Any]:
        target, given = self.target, self.witnesses.get("the samples given", torch.zeros(0))
        sums = {"starts": f"{float(target.starts.sum()):.6g}", "samples": f"{float(given.sum()):.6g}"}
        own = {"dim": target.dim, "energy": target.fingerprint, "symmetry": str(target.symmetry)}
        return own | sums | {"components": self._components, "loss": self._method.loss, "steps": self._method.steps}

    def _survey(self, key: str, stages: Stages, generator: torch.Generator, *merged: Survey) -> Survey:
        survey = Survey(self.target, self._components, generator, merged)
        if stages.complete(key, "searching", survey, share=0.2) and not self.doubts:
            self.doubts.append(policy.short_survey_reason())
        return survey

    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler:
        survey = self._survey("survey-0", stages, generator)
        stages.keep_probes(self.energy, around(survey.samples))
        for count in range(1, _SURVEYS):
            generator.manual_seed(derive_seed(stages.seed, "fit", count))
            known, reference = survey.samples, survey.reference()
            self.target.require_defined(reference.decode(*reference.draw(4096, generator)))
            other = self._survey(f"survey-{count}", stages, generator)
            generator.manual_seed(derive_seed(stages.seed, "comparison", count))
            if not survey.flexible or uncovered(reference, known, other.samples, generator) < _NEW:
                break
            if count == _SURVEYS - 1:
                self.doubts.append(policy.unsettled_reason(_SURVEYS))
            else:
                survey = self._survey(f"merger-{count}", stages, generator, survey, other)
        self.witnesses[WITNESSES], self.metrics["surveys"] = other.samples, count + 1
        rays, reach = other.searched.tolist()
        self.notes += [policy.search_note((count + 1) * int(rays), reach)] * (rays > 0)
        return self._built(reference, known, min(1024, walker_count(self.target)), stages, generator)

    def configurations(self, ends: Tensor) -> Tensor:
        return self.target.configuration(ends)

    def energy(self, x: Tensor) -> Tensor:
        return self.target.raw(x.to(self.target.device), False)[0]


class MoleculeSetup(_Continuous):
    """Replica exchange is the survey, and the coordinates and the closed-form map are those of a transport."""

    target: SpaceTarget

    def __init__(self, state: MolecularState, method: Method, device: torch.device) -> None:
        super().__init__(method)
        self.state, self.name, self.kt = state, state.name or "molecule", state.kt
        self._supply = MolecularSupply(state, device)
        self.target = SpaceTarget(self._supply.space(torch.as_tensor(state.molecule.positions)[None].to(device)))

    def identity(self) -> dict[str, Any]:
        return self.state.identity() | {"loss": self._method.loss, "steps": self._method.steps}

    def sampler(self, stages: Stages, generator: torch.Generator) -> Sampler:
        frames = self._supply.training_frames(stages, "survey-0", 0, generator)
        space = self.target.space = self._supply.space(frames)
        q = space.to_internal(frames)
        gaussian = GaussianMap(q, space.periodic, soft_angles(q, space.periodic, self._supply.confined))
        angles, seed = q[:, gaussian.soft].float(), derive_seed(stages.seed, "torsions")
        torsions = TorsionModel(angles, 64, torch.Generator().manual_seed(seed)).to(q.device)
        steps = effort.torsion_steps(torsions.count, 1, self._supply.largest_ring)
        train_torsions(stages, "torsions", torsions, angles, steps, 256, generator)
        others = Production(self._supply.equilibrated(stages, "survey-1-burn-in", 0, 32, generator), 40, 2)
        stages.complete("survey-1", "sampling", others, share=0.1)
        self.witnesses[WITNESSES] = space.to_internal(others.frames.flatten(0, 1))
        self.doubts += [policy.short_survey_reason()] * stages.hurried
        reference = Torsional(self.target, gaussian, torsions.requires_grad_(False))
        return self._built(reference, spread(q, 16384), 512, stages, generator)

    def configurations(self, ends: Tensor) -> Tensor:
        return self.target.configuration(ends.to(self.target.device)).cpu()

    def energy(self, x: Tensor) -> Tensor:
        return (self.state.function() or self._supply.energy)(x)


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
        self.witnesses[WITNESSES] = cooling.samples
        stages.keep_probes(self.energy, torch.cat([cooling.samples, -cooling.samples]))
        return MDNS(self.target, self._order, derive_seed(stages.seed, "network"))

    def configurations(self, ends: Tensor) -> Tensor:
        return ends.float()

    def energy(self, x: Tensor) -> Tensor:
        return self.target(x.to(self.target.device))
