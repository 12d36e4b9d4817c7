"""Averages and torsion profiles from the samples of a finished run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mdtraj
import numpy as np

from feat.errors import InputError
from feat.estimators import averages
from feat.estimators.estimate import Verdict
from feat.molecules.torsions import resolve_torsion
from feat.molecules.trajectory import silenced
from feat.runs.folder import file_stem, read_result

PerFrame = Callable[[mdtraj.Trajectory], Any]
"""From an mdtraj Trajectory to one number for each of its frames."""


@dataclass(frozen=True)
class Samples:
    """Equilibrium frames of one state, from `chains` independent chains: frame k belongs to chain k % chains."""

    trajectory: mdtraj.Trajectory
    chains: int
    verdict: Verdict

    def _table(self, function: PerFrame | None, what: str) -> np.ndarray:
        count = len(self.trajectory)
        values = np.zeros(count) if function is None else np.asarray(function(self.trajectory), dtype=np.float64)
        if values.size != count or np.isnan(values).any():
            raise InputError(f"The {what} must give one number for each of {count} frames, and no NaN.")
        return values.reshape(-1, self.chains)

    def average(self, observable: PerFrame, bias: PerFrame | None = None) -> averages.Average:
        """The mean of `observable`. With `bias`, an added energy in kT, the mean in the state that has that energy."""
        return averages.average(self._table(observable, "observable"), -self._table(bias, "bias"), self.verdict)

    def profile(self, torsion: str | Sequence[int], bins: int = 36, bias: PerFrame | None = None) -> averages.Profile:
        """The free energy along a torsion, given by name or by four atoms."""
        atoms = resolve_torsion(self.trajectory.topology.to_openmm(), torsion)
        radians = self._table(lambda frames: mdtraj.compute_dihedrals(frames, [atoms], periodic=False), "torsion")
        return averages.profile(radians, -self._table(bias, "bias"), bins)


def load_samples(folder: str | Path, state: str) -> Samples:
    """The samples that the run in `folder` drew of the molecular state with this name."""
    result = read_result(Path(folder))
    if state not in result.states:
        raise InputError(f"{folder} has no state {state!r}. It has: {', '.join(result.states)}.")
    path = Path(folder) / "samples" / f"{file_stem(list(result.states).index(state), state)}.dcd"
    if not path.exists():
        raise InputError(f"{folder} keeps no molecular frames of {state!r}.")
    if result.states[state].verdict == "unreliable":
        raise InputError(f"The run in {folder} is unreliable for {state!r}, and so are its samples. Extend it first.")
    with silenced():
        return Samples(
            mdtraj.load(path, top=path.with_suffix(".pdb")),
            result.metrics["chains"][state],
            result.states[state].verdict,
        )
