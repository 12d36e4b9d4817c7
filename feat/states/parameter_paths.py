"""The way through global parameters from one state to another. Any way is exact; a good one dissipates little."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import openmm

from feat.states.openmm_systems import OpenMMSystem

Values = Mapping[str, float]


@dataclass(frozen=True)
class ParameterPath:
    """Straight lines between `corners`. Each line is a stage, and is cut into its number of equal `increments`."""

    corners: tuple[Values, ...]
    increments: tuple[int, ...]

    @staticmethod
    def between(a: OpenMMSystem, b: OpenMMSystem, increments: int = 1) -> "ParameterPath":
        """Charges that fade change first, those that grow last, and all else in between.

        So no charge is ever left without the repulsion that keeps others away from it.
        """
        start, end = a.global_parameters, b.global_parameters
        trends = {name: _charge_trend(a.system, start, name, end[name]) for name in start if start[name] != end[name]}
        corners = [start]
        for trend in sorted(set(trends.values())) or [0]:
            corners.append({**corners[-1], **{name: end[name] for name in trends if trends[name] == trend}})
        return ParameterPath(tuple(corners), (increments,) * (len(corners) - 1))

    def cut(self, increments: Sequence[int]) -> "ParameterPath":
        return ParameterPath(self.corners, tuple(increments))

    def subdivided(self) -> "ParameterPath":
        """The same values, with every increment a stage of its own."""
        corners = [self.corners[0]]
        for stage in self.stages():
            corners += [{**corners[-1], **values} for values in stage]
        return ParameterPath(tuple(corners), (1,) * (len(corners) - 1))

    def mirrored(self) -> "ParameterPath":
        """The same values in the opposite order, as Crooks' relation needs."""
        return ParameterPath(self.corners[::-1], self.increments[::-1])

    def stages(self) -> list[list[Values]]:
        """For each stage and each of its increments, the new values of the parameters that the stage changes."""
        found: list[list[Values]] = []
        for (start, end), count in zip(pairwise(self.corners), self.increments, strict=True):
            lines = {name: np.linspace(start[name], end[name], count + 1) for name in start if start[name] != end[name]}
            found.append([{name: float(line[k]) for name, line in lines.items()} for k in range(1, count + 1)])
        return found

    def describe(self) -> str:
        changes = dict.fromkeys(" and ".join(stage[0]) for stage in self.stages())
        return ", then ".join(changes) or "nothing"


def _charge_trend(system: openmm.System, values: Values, name: str, end: float) -> int:
    """−1 if taking this parameter to `end` weakens charges, 1 if it strengthens them, and 0 if it does neither.

    Charges are seen in a NonbondedForce's offsets. For custom forces, a name with `electrostatics` in it says so.
    """
    for force in system.getForces():
        if not isinstance(force, openmm.NonbondedForce):
            continue
        offsets = [force.getParticleParameterOffset(k)[:3] for k in range(force.getNumParticleParameterOffsets())]
        if atoms := {atom for key, atom, scale in offsets if key == name and scale}:
            charges = {atom: np.full(2, force.getParticleParameters(atom)[0]._value) for atom in atoms}
            for key, atom, scale in offsets:
                if atom in atoms:
                    charges[atom] += scale * np.array([values[key], end if key == name else values[key]])
            before, after = np.abs(list(charges.values())).sum(axis=0)
            return int(np.sign(after - before))
    return int(np.sign(abs(end) - abs(values[name]))) if "electrostatics" in name else 0
