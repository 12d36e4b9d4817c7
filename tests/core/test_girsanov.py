import math

import pytest
import torch

import feat

TIMES = torch.linspace(0, 1, 21, dtype=torch.float64)


def brownian(n, sigma=1.0, dim=1):
    noise = torch.randn(20, n, dim, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return 1 + torch.cat([0 * noise[:1], (sigma * math.sqrt(0.05) * noise).cumsum(0)])


def still(x, t):
    return 0 * x


def test_a_unit_drift_has_its_closed_form_on_every_path():
    paths = brownian(50)
    ratio = feat.girsanov(paths, TIMES, lambda x, t: torch.ones_like(x), still)
    torch.testing.assert_close(ratio, (paths[-1] - paths[0])[:, 0] - 0.5)


def test_brownian_paths_reweight_to_a_restoring_drift():
    sigma = torch.tensor([0.8, 1.5], dtype=torch.float64)
    paths = brownian(50_000, sigma, dim=2)
    weights = feat.girsanov(paths, TIMES, lambda x, t: -0.5 * x, still, sigma.expand(20, 2)).exp()[:, None]
    for values, truth in ((weights, 1.0), (weights * paths[-1], 0.975**20)):
        assert ((values.mean(0) - truth).abs() < 4 * values.std(0) / math.sqrt(len(values))).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"paths": torch.zeros(21, 3)}, "shape"),
        ({"times": TIMES.flip(0)}, "rising"),
        ({"sigma": 0.0}, "above zero"),
        ({"drift": lambda x, t: x[:, 0]}, "A drift must"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(feat.InputError, match=cause):
        feat.girsanov(**{"paths": brownian(3), "times": TIMES, "drift": still, "other": still} | change)
