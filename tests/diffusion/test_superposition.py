import math

import pytest
import torch

from feat import InputError
from feat.diffusion import superpose
from tests.diffusion.exact import gaussian


@pytest.fixture(scope="module")
def pair():
    return [gaussian([2.0, 0.0], 0.25), gaussian([-2.0, 0.0], 0.25)]


def test_and_ends_where_the_densities_are_equal(pair):
    found = superpose(pair, 2000, "and", steps=400)
    assert float(found.log_densities.diff().abs().max()) < 1e-3
    assert float(found.samples[:, 0].abs().max()) < 0.01
    assert float(found.samples[:, 1].var()) == pytest.approx(0.25, rel=0.1)


def test_and_with_three_models_and_weights():
    models = [gaussian(mean, 1.0) for mean in ([1.0, 0.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 1.0, 0.0])]
    found = superpose(models, 500, "and", weights=[1, math.e, 1])
    assert float((found.samples[:, :2] - torch.tensor([0.5, 0.5])).abs().max()) < 0.05
    assert found.verdict == "reliable"


def test_or_samples_the_mixture(pair):
    found = superpose(pair, 20_000, "or", (0.8, 0.2))
    assert float((found.samples[:, 0] > 0).float().mean()) == pytest.approx(0.8, abs=0.01)


def test_densities_that_are_equal_nowhere(pair):
    found = superpose([pair[0], pair[0]], 100, "and", (0.9, 0.1), steps=16)
    assert found.verdict == "unreliable" and "could not be made equal" in found.reasons[0]


def test_bad_input(pair):
    for models, weights in ((pair[:1], None), (pair, [1, 0]), (pair, [1, 1, 1])):
        with pytest.raises(InputError, match="two or more models"):
            superpose(models, 10, weights=weights)
