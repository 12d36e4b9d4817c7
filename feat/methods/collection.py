"""An open-ended run of paths under frozen parameters, which keeps their works and starting points."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.core.task import Task, WhenLate
from feat.estimators.leg import Leg, analyze_leg
from feat.estimators.verdict import Reason
from feat.mcmc.annealing import Annealing
from feat.mcmc.diagnostics import disagreement, torsion_moments
from feat.mcmc.starts import Starts, warm_up

ITERATIONS_PER_SLICE = 5
_ROUNDING = 1e-5  # kT: no error is smaller than single precision allows
_FRAMES_PER_DOUBLING = 20_000  # frames are thinned so that each doubling of the run adds at most about this many


class Collection(Task):
    """Open-ended: raise `slices` to go on. Any first `n` slices can be analysed as if the run had ended there."""

    when_late = WhenLate.PAUSE
    escorted = True
    exact = True  # works with a step-size bias do not obey Crooks' relation, and only the forward ones count
    lasting: Sequence[Reason] = ()  # those reasons of the last `leg` that no more slices can mend

    def __init__(self, starts: Sequence[Starts], spaces: Sequence[Space], generator: torch.Generator) -> None:
        super().__init__(0, generator)
        self.starts, self._spaces = starts, spaces
        self._series: dict[str, list[Tensor]] = {}  # each entry has one row for each iteration, or for each slice
        self._lengths: dict[str, list[int]] = {}

    def _keep(self, name: str, rows: Sequence[Tensor] | Tensor) -> None:
        """Add this slice's rows, if it has any."""
        chunks, lengths = self._series.setdefault(name, []), self._lengths.setdefault(name, [])
        lengths.append(len(rows))
        if len(rows):
            chunks.append((rows if isinstance(rows, Tensor) else torch.stack(list(rows))).cpu())

    def _first(self, name: str, slices: int) -> Tensor:
        chunks = self._series[name]
        chunks[:] = [torch.cat(chunks)] if len(chunks) > 1 else chunks
        return chunks[0][: sum(self._lengths[name][:slices])]

    def _keep_moments(self, side: int, frames: list[Tensor]) -> None:
        angles = self._spaces[side].watched(torch.cat(frames))
        self._keep(f"moments{side}", [torsion_moments(angles.view(len(frames), len(frames[0]), angles.shape[1]))])

    def _keep_frames(self, side: int, index: int, frames: list[Tensor]) -> None:
        if (own := self.starts[side]).movable:
            self._keep_moments(side, frames)
        self._keep(f"frames{side}", thinned(frames, index * ITERATIONS_PER_SLICE, len(own.x), _FRAMES_PER_DOUBLING))

    def tensors(self) -> dict[str, Tensor]:
        saved = {f"{i}.{k}": t for i, own in enumerate(self.starts) for k, t in own.tensors().items()}
        for name, lengths in self._lengths.items():
            saved |= {f"series.{name}": self._first(name, self.done), f"lengths.{name}": torch.tensor(lengths)}
        return saved

    def restore(self, saved: dict[str, Tensor]) -> None:
        super().restore(saved)
        for name in (key.removeprefix("series.") for key in saved if key.startswith("series.")):
            self._series[name], self._lengths[name] = [saved[f"series.{name}"]], saved[f"lengths.{name}"].tolist()

    def frames(self, side: int, slices: int) -> Tensor:
        """The configurations that paths started from, after the warm-up: (iterations, chains, ...)."""
        skipped = sum(self._lengths[f"frames{side}"][: warm_up(slices)]) if self.starts[side].movable else 0
        return self._first(f"frames{side}", slices)[skipped:]

    def disagreement(self, side: int, slices: int) -> tuple[float, str]:
        """The largest share of a torsion's variance that lies between this end's chains, and that torsion's name."""
        if not self.starts[side].movable:
            return 0.0, ""
        share, torsion = disagreement(self._first(f"moments{side}", slices)[warm_up(slices) :])
        return share, self._spaces[side].watched_name(torsion) if share else ""

    def sampled(self, names: Sequence[str]) -> Sequence[str]:
        """Which of the leg's two ends its starts sample."""
        return names[-len(self.starts) :]

    def exhausted(self, slices: int) -> bool:
        """Whether there will be no more reverse paths."""
        return self._lengths["reverse"][slices - 1] < ITERATIONS_PER_SLICE

    def spent(self, slices: int) -> bool:
        """Whether there will be no more paths at all."""
        return "forward" in self._lengths and self._lengths["forward"][slices - 1] == 0

    def works(self, slices: int) -> dict[str, np.ndarray]:
        """`forward` and `reverse`, and `forward_chains` and `reverse_chains` where the starts come from chains."""
        found = {"forward": self._first("forward", slices).numpy().ravel()}
        for name, own in zip(("reverse", "forward"), reversed(self.starts), strict=False):
            found[name], chains = own.arrange(self._first(name, slices).numpy())
            if chains is not None:
                found[f"{name}_chains"] = chains
        return found

    def leg(self, slices: int, start: str, end: str) -> Leg:
        works = {name: values for name, values in self.works(slices).items() if self.exact or "forward" in name}
        leg = analyze_leg(**works, start=start, end=end, escorted=self.escorted)  # type: ignore[arg-type]
        estimates = {name: replace(e, error=max(e.error, _ROUNDING)) for name, e in leg.estimates.items()}
        return replace(leg, estimates=estimates)


def thinned(rows: list[Tensor], first: int, size: int, budget: int) -> list[Tensor]:
    """Of these rows of a run, which each have this `size`, so few that each doubling of the run keeps its `budget`."""
    stride = 1 << (first * size // budget).bit_length()
    return [row for k, row in enumerate(rows, first) if k % stride == 0]


def with_lost_paths(works: Tensor) -> Tensor:
    """The works with +inf for NaN and −inf: a path that blew up has no weight, but still counts."""
    return torch.where(works > -math.inf, works, math.inf)


class PairCollection(Collection):
    """Paths from held-out samples of either state to the other: `paths(x, ±1)` gives their works."""

    def __init__(
        self,
        paths: Callable[[Tensor, int], Tensor],
        starts: Sequence[Starts],
        spaces: Sequence[Space],
        generator: torch.Generator,
    ) -> None:
        super().__init__(starts, spaces, generator)
        self._paths = paths

    def exhausted(self, slices: int) -> bool:
        return all(self._lengths[name][slices - 1] < ITERATIONS_PER_SLICE for name in ("forward", "reverse"))

    def work(self, index: int) -> None:
        for side, (name, direction) in enumerate((("forward", 1), ("reverse", -1))):
            own, first = self.starts[side], index * ITERATIONS_PER_SLICE
            frames = [own.x.clone() for k in range(ITERATIONS_PER_SLICE) if own.advance(first + k)]
            works = self._paths(torch.cat(frames), direction) if frames else None
            self._keep(name, [] if works is None else list(with_lost_paths(works).view(len(frames), -1)))
            self._keep_frames(side, index, frames)


class PopulationCollection(Collection):
    """Forward switches with resampling. A population is a slice's starts from one chain, several times each."""

    escorted = False
    _COPIES = 4

    def __init__(
        self, annealing: Annealing, starts: Sequence[Starts], spaces: Sequence[Space], generator: torch.Generator
    ) -> None:
        super().__init__(starts, spaces, generator)
        self._annealing = annealing

    def exhausted(self, slices: int) -> bool:
        return self.spent(slices)

    def work(self, index: int) -> None:
        own = self.starts[0]
        rounds = ITERATIONS_PER_SLICE if own.movable else 1  # stored samples are too precious to pool
        frames = [own.x.clone() for k in range(rounds) if own.advance(index * rounds + k)]
        starts = torch.stack(frames * self._COPIES, dim=1).flatten(0, 1) if frames else None
        self._keep(
            "forward",
            [] if starts is None else [with_lost_paths(self._annealing.run(starts, 1, rounds * self._COPIES)[0])],
        )
        self._keep_frames(0, index, frames)

    def sampled(self, names: Sequence[str]) -> Sequence[str]:
        return names[:1]

    def works(self, slices: int) -> dict[str, np.ndarray]:
        works, chains = self.starts[0].arrange(self._first("forward", slices).numpy())
        return {"forward": works} | ({} if chains is None else {"forward_chains": chains})
