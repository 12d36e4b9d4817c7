import math

import pytest
import torch

from feat import InputError, diffusion
from tests.diffusion.exact import TWO, denoiser, shares


def cosine(t):
    return (t * math.pi / 2).cos(), (t * math.pi / 2).sin()


def flow(t):
    return t, 1 - t


@pytest.mark.parametrize(
    ("predicts", "mixing", "times"),
    [("denoised", flow, (0.02, 0.995)), ("score", cosine, (0.002, 0.99)), ("noise", cosine, (0.002, 0.99))],
)
def test_any_prediction_and_any_schedule_give_the_same_model(predicts, mixing, times):
    def function(x, t):
        alpha, sigma = (value[0] for value in mixing(t))
        clean = denoiser(TWO)(x / alpha, (sigma / alpha)[None])
        noise = (x - alpha * clean) / sigma
        return {"denoised": clean, "noise": noise, "score": -noise / sigma}[predicts]

    model = diffusion.wrap(function, 2, predicts=predicts, times=times, mixing=mixing, dtype=torch.float64)
    x = model.sample(3000, seed=0, steps=64)
    assert x.dtype == torch.float64 and shares(TWO, x) == pytest.approx(TWO.weights, abs=0.03)
    assert model.log_density(x[:50], method="ode") == pytest.approx(-TWO(x[:50]), abs=0.06)


def test_a_function_without_gradients_is_never_differentiated(tmp_path):
    model = diffusion.wrap(torch.no_grad()(denoiser(TWO)), 2)
    assert diffusion.steer(model, 1000, lambda x: 0.2 * x[:, 0], steps=32).verdict == "reliable"
    with pytest.raises(InputError, match="torch can differentiate"):
        model.log_density(torch.zeros(1, 2), method="ode")
    with pytest.raises(InputError, match="adjoint=0"):
        diffusion.finetune(model, lambda x: x[:, 0])
    with pytest.raises(InputError, match="code cannot be saved"):
        model.save(tmp_path)


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (lambda x: x, {}, "fails on x of shape"),
        (lambda x, t: x[:, 0], {}, "shape of x"),
        (lambda x, t: x * math.nan, {}, "not finite"),
        (denoiser(TWO), {"times": (0.0, 80.0)}, "above zero"),
        (denoiser(TWO), {"times": (0.01, 2.0)}, "does not hide"),
        (denoiser(TWO), {"predicts": "velocity"}, "predicts must be"),
    ],
)
def test_bad_input(function, settings, message):
    with pytest.raises(InputError, match=message):
        diffusion.wrap(function, 2, **settings)
