"""A job with a `diffusion` section: train a diffusion model, put it to one use, and compare with the truth."""

from typing import TYPE_CHECKING

from feat.cli.values import Job, Reader, flag, list_of, number, positive, section, text, whole
from feat.errors import InputError

if TYPE_CHECKING:
    from feat.report.diffusion import Findings
    from feat.runs.stages import Progress

_MIXTURE: dict[str, Reader] = {
    "means": list_of(list_of(number)),
    "widths": list_of(positive),
    "weights": list_of(positive),
    "components": whole,
    "dim": whole,
    "width": positive,
    "span": positive,
    "seed": whole,
}
KEYS: dict[str, Reader] = {
    "task": text,
    "mixtures": list_of(section(_MIXTURE)),
    "samples": whole,
    "forces": flag,
    "kind": text,
    "regulariser": number,
    "training_steps": whole,
    "width": whole,
    "depth": whole,
    "particles": whole,
    "steps": whole,
    "reference": whole,
    "correctors": list_of(text),
    "sweeps": whole,
    "weights": list_of(positive),
    "tilt": list_of(number),
    "beta": positive,
    "guidance": number,
    "tuning_steps": whole,
}
_SHARED = ("seed", "device", "max_minutes")


def execute(job: Job, config: str, progress: "Progress") -> "Findings":
    from feat.cli.execute import states_of
    from feat.runs.diffusion.job import run

    if unused := [key for key in job if key not in ("diffusion", "molecule", "states", "output", *_SHARED)]:
        raise InputError(f"{unused[0]} has no meaning for a diffusion job.")
    options = {key: value for key, value in job["diffusion"].items() if value is not None}
    return run(options, states_of(job), job["output"], config, progress, **{k: job[k] for k in _SHARED if k in job})
