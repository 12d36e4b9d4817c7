"""A normalised density close to a molecule's: its soft torsions from their own model, and a Gaussian for the rest."""

import torch
from torch import Tensor, nn

from feat.coordinates.whitening import GaussianMap
from feat.core.batches import draw
from feat.core.stages import Stages
from feat.learning.torsions import TorsionModel
from feat.learning.training import Training

ORDERS = 3  # of the Fourier features by which networks see the soft torsions
_RATE = 4e-3


class TorsionalGaussian(nn.Module):
    """A point q is torsions θ ~ p(θ) and white coordinates y, with the density p(θ) N(y) / |det dq/dy|.

    One-sided transport starts from it, and so do the energy-only samplers and a run's diffusion model.
    """

    map: GaussianMap

    def __init__(self, closed_form: GaussianMap, q: Tensor, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.map, self.dim = closed_form, len(closed_form.stiff)
        self.torsions = TorsionModel(q[:, closed_form.soft], width, generator).to(q.device)

    def train_torsions(self, stages: Stages, key: str, q: Tensor, level: int, largest_ring: int, batch: int) -> None:
        """By maximum likelihood on the samples q. A ring of seven atoms or more closes only on a thin set of its
        torsions, which takes longer to learn. A single torsion's marginal is already its density."""
        if self.torsions.count > 1:
            angles, generator = q[:, self.map.soft].float(), torch.Generator(q.device)
            steps = (20 + 25 * self.torsions.count) * 2**level * (4 if largest_ring >= 7 else 1)

            def loss() -> Tensor:
                return -self.torsions.log_density(*draw(batch, generator, angles)).mean()

            stages.complete(
                key, "training (torsions)", Training(self.torsions, loss, steps, _RATE, generator), share=0.1
            )

    def split(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """θ, y and ln p(θ)."""
        angles, y = self.map.encode(q)
        return angles, y, self.torsions.log_density(angles)

    def placed(self, angles: Tensor, log_density: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """q, and ln p(θ) − ln |det dq/dy|. That plus u(q) is the state's energy in the coordinates y, given θ."""
        q, log_det = self.map.decode(angles.double(), y.double())
        return q, log_density - log_det
