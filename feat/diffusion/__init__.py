"""Diffusion models through the path ratio: densities, steering, energy-regularised training and fine-tuning."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Model": "feat.diffusion.model",
    "distances": "feat.estimators.distances",
    "estimate_density": "feat.diffusion.density",
    "finetune": "feat.diffusion.finetuning",
    "from_run": "feat.runs.diffusion_models",
    "load": "feat.diffusion.model",
    "mcmc": "feat.diffusion.chains",
    "steer": "feat.diffusion.steering",
    "superpose": "feat.diffusion.superposition",
    "train": "feat.diffusion.training",
    "train_molecule": "feat.diffusion.molecules",
    "true_energy": "feat.diffusion.molecules",
    "wrap": "feat.diffusion.wrapping",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feat.diffusion' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
