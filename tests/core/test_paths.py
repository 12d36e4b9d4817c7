"""Case G: from N(0, 1) to N(2, 1/4), where Δf = ln 2 and the moments of the work are known exactly."""

import math

import pytest
import torch

from feat.core.paths import GaussianKernels, retrace, walk

COUNT = 200_000


def energy(x, t):
    return ((x - 2 * t) / (1 - t / 2)).square()[:, 0] / 2


def works(escort, steps, direction, device):
    def fields(x, t):
        return torch.stack([escort * (2 - (x - 2 * t) / (2 - t)), -(x - 2 * t) / (1 - t / 2) ** 2], dim=1)

    def kernels(times):
        h = times.diff()
        return GaussianKernels(times[:-1], torch.ones(steps), torch.stack([h, h.abs()], 1), (2 * h.abs()).sqrt()).to(
            device
        )

    grid, generator = torch.linspace(0, 1, steps + 1), torch.Generator(device).manual_seed(0)
    start, end = (0.0, 1.0)[::direction]
    x = 2 * start + (1 - start / 2) * torch.randn(COUNT, 1, generator=generator, device=device)
    y, log_ratio = walk(x, fields, *[kernels(grid), kernels(grid.flip(0))][::direction], generator)
    assert log_ratio.dtype == torch.float64
    return energy(y, end) - energy(x, start) + log_ratio


@pytest.mark.parametrize(
    ("escort", "steps", "direction", "mean"),
    [(0, 10, 1, 4.884936), (0, 10, -1, 1.085689), (1, 10, 1, 0.752942), (1, 10, -1, -0.640225), (1, 100, 1, 0.698221)],
)
def test_the_mean_work(escort, steps, direction, mean, device):
    w = works(escort, steps, direction, device)
    assert abs(w.mean() - mean) < 4 * w.std() / math.sqrt(COUNT)


def test_jarzynskis_equality_holds_at_any_step_size(device):
    w = works(1, 10, 1, device)
    assert float(w.std()) == pytest.approx(0.368411, abs=0.004)
    assert abs((-w).exp().mean() - 0.5) < 4 * (-w).exp().std() / math.sqrt(COUNT)


def test_retracing_a_path_gives_the_ratio_of_its_walk():
    generator, visited = torch.Generator().manual_seed(0), []

    def fields(x, t):
        visited.append((x, torch.stack([x.sin() + t, -x], dim=1)))
        return visited[-1][1]

    def kernels(times):
        decay, gains, noise = (0.2 + torch.rand(4, *shape, generator=generator) for shape in ((), (2,), (3,)))
        return GaussianKernels(times[:-1], decay, gains, noise)

    onward, back = kernels(torch.linspace(0, 1, 5)), kernels(torch.linspace(1, 0, 5))
    _, log_ratio = walk(torch.randn(7, 3, generator=generator), fields, onward, back, generator)
    path, values = map(torch.stack, zip(*visited, strict=True))
    torch.testing.assert_close(retrace(path, values, onward, back).sum(0), log_ratio)
