"""The diffusion model that users hold."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from feat.core.device import default_dtype, resolve_device
from feat.diffusion import files
from feat.diffusion.density import estimate_density
from feat.diffusion.score_model import ScoreModel


class Model(ScoreModel):
    """From `train`, `load`, `wrap` or `from_run`."""

    def log_density(self, points: Any, **settings: Any) -> Tensor:
        """ln p (n,) at the points. `feat.diffusion.estimate_density` has the settings, and gives the errors too."""
        return estimate_density(self, points, **settings).values

    def save(self, folder: str | Path) -> None:
        """Write model.json and model.safetensors, which `feat.diffusion.load` reads."""
        files.write(self, Path(folder))


def load(folder: str | Path, device: str = "auto") -> Model:
    """The model that `Model.save` wrote in this folder."""
    with default_dtype(torch.float32):
        return Model(**vars(files.read(Path(folder), resolve_device(device))))
