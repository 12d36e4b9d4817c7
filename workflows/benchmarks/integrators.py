"""What each way of taking a path's steps is worth: one trained network, on a mixture with narrow wells.

python workflows/benchmarks/integrators.py
"""

import torch
from commands import header, row

import feat
from feat.coordinates.spaces import FunctionSpace
from feat.core.paths import retrace
from feat.learning.one_sided import OneSidedTransport
from feat.learning.training import Training
from feat.potentials.analytic.mixtures import random_mixture

STEPS, PATHS = 32, 1024


def train(module, loss, steps, rate, generator):
    training = Training(module.network, loss, steps, rate, generator)
    while training.done < training.slices:
        training.advance(0)


def work_loss(module, x, generator):
    """The mean work of reverse paths, which is the KL divergence that the paths really have."""

    def loss():
        angles, y = module.map.encode(x[torch.randint(len(x), (32,), generator=generator)])
        field, (onward, back) = module.field(angles), module.kernels[::-1]
        path, values = [y.float()], [field(y.float(), onward.times[:1])]
        for n, time in enumerate(back.times.flip(0)):
            noise = onward.noise[n] * torch.randn(y.shape, generator=generator)
            path.append(onward.mean(n, path[-1], values[-1]) + noise)
            values.append(field(path[-1], time[None]))
        return (
            retrace(torch.stack(path), torch.stack(values), onward, back).sum(0) + path[-1].square().sum(1) / 2
        ).mean()

    return loss


def main():
    mixture, generator = random_mixture(16, 40, 0.0486, 4, 10), torch.Generator().manual_seed(0)
    x, held_out = mixture.sample(30_000, generator).double(), mixture.sample(PATHS, generator)
    space = FunctionSpace(mixture, held_out, torch.device("cpu"))
    module = OneSidedTransport(space, x, space.periodic, 128, 3, seed=0)
    train(module, module.field_loss(x, 256, generator), 840, 4e-3, generator)
    module.survey(x, generator)
    fitted = module.surveyed

    def show(name, survey):
        module.surveyed = survey
        module.use_steps(STEPS)
        works = module.forward_paths(PATHS, generator)[0], module.reverse_paths(held_out, generator)
        row(name, f"{feat.crooks(*(each.nan_to_num(torch.inf).numpy() for each in works)).legs[0].overlap:.2f}")

    header(f"{STEPS} steps", "overlap")
    even = torch.ones_like(fitted.rates)
    show("kernels for a standard Gaussian, even in ln v", fitted._replace(squares=fitted.squares**0, rates=even))
    show("fitted kernels, even in ln v", fitted._replace(rates=even))
    show("fitted kernels and grid", fitted)
    train(module, work_loss(module, x, generator), 80, 3e-4, generator)
    show("then fine-tuned on the work", fitted)


if __name__ == "__main__":
    main()
