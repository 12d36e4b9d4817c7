"""Models whose scores are exact, so that every error left is the method's."""

from dataclasses import dataclass, replace

import torch

from feat import diffusion
from feat.diffusion.reference import NoiseSchedule
from feat.potentials.analytic.mixtures import Mixture

TWO = Mixture(torch.tensor([[-2.0, 0.0], [2.0, 1.0]]), [0.3, 0.4], [0.6, 0.4])


def denoiser(mixture):
    means, squares, odds = mixture.means.float(), mixture.widths.float() ** 2, mixture.weights.float().log()

    def denoise(x, tau):
        variance, offsets = squares.to(x) + tau[0] ** 2, x[:, None] - means.to(x)
        shares = (odds.to(x) - mixture.dim / 2 * variance.log() - offsets.square().sum(2) / (2 * variance)).T.softmax(0)
        return x - tau[0] ** 2 * (offsets * (shares.T / variance)[:, :, None]).sum(1)

    return denoise


def exact(mixture, **settings):
    samples = mixture.sample(4096, torch.Generator().manual_seed(5))
    return diffusion.wrap(denoiser(mixture), mixture.dim, **{"times": (0.001, 30.0), "samples": samples} | settings)


def gaussian(mean, variance, **settings):
    return exact(Mixture(torch.tensor([mean]), variance**0.5), **settings)


def shares(mixture, x):
    return mixture.components(x).softmax(1).mean(0).cpu()


@dataclass(frozen=True)
class Karras(NoiseSchedule):
    def levels(self, steps, device):
        return torch.linspace(self.smallest ** (1 / 7), self.largest ** (1 / 7), steps + 1, dtype=torch.float64) ** 7


def case_h(dim, reference_variance):
    """Data N(0, I/4) on the grid τ = (a + (b − a) n/N)^7, with a Gaussian reference of any variance."""
    model = gaussian([0.0] * dim, 0.25, times=(0.001, 10.0))
    old = model.reference
    reference = replace(old, mean=0 * old.mean, variance=0 * old.mean + reference_variance, excess=0 * old.excess)
    return replace(model, reference=reference, schedule=Karras(0.001, 10.0, 0.0, True))
