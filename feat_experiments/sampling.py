"""A job with a `sample` section: a standard target, the Ising model or one molecule, from its energy alone."""

from typing import Any

from feat.coordinates.symmetry import Lattice, Particles
from feat.core.stages import Progress
from feat.errors import InputError
from feat.runs.draw import Draw
from feat.runs.sample import sample, sample_spins
from feat.states.state import State
from feat_experiments.ising import Ising
from feat_experiments.targets import TARGETS

_SHARED = ("method", "seed", "device", "max_minutes", "target_error", "output")
_OF_SPINS, _OF_OTHERS = ("side", "beta", "order"), ("loss", "steps", "components")


def execute(job: dict[str, Any], states: list[State], config: str, progress: Progress) -> Draw:
    options: dict[str, Any] = {key: value for key, value in job["sample"].items() if value is not None}
    name = options.pop("target", None)
    if name not in (names := [*TARGETS, "ising", "molecule"]):
        raise InputError(f"sample.target must be one of {', '.join(names)}, not {name!r}.")
    allowed = {"sample", *_SHARED, *(("molecule", "states") if name == "molecule" else ())}
    unused = [key for key in job if key not in allowed]
    unused += [f"sample.{key}" for key in (_OF_OTHERS if name == "ising" else _OF_SPINS) if key in options]
    if unused:
        raise InputError(f"{unused[0]} has no meaning for a job with sample.target={name}.")
    options |= {key: job[key] for key in _SHARED if key in job} | {"config": config, "progress": progress}
    if name == "ising":
        if options.pop("method", "mdns") != "mdns" or not {"side", "beta"} <= options.keys():
            raise InputError("sample.target=ising needs sample.side and sample.beta, and its only method is mdns.")
        model = Ising(options.pop("side"), options.pop("beta"))
        return sample_spins(model, symmetry=Lattice((model.side, model.side)), **options)
    if name == "molecule":
        if len(states) != 1:
            raise InputError("sample.target=molecule needs exactly one state.")
        return sample(states[0], **options)
    energy, dim, particles = TARGETS[name]()
    return sample(energy, dim, symmetry=particles and Particles(*particles), **options)
