import math

import pytest
import torch

from feat.core.jumps import jump_ratio
from feat.errors import InputError

STATES = torch.tensor([[0, 1, 2, 3], [0, 1, 1, 1], [0, 0, 0, 0]])
TIMES = torch.tensor([[0, 0.1, 0.5, 0.7, 1], [0, 0.3, 1, 1, 1], [0, 1, 1, 1, 1]], dtype=torch.float64)


def counting(rate):
    return lambda states, t: rate(t)[:, None] * torch.nn.functional.one_hot(states + 1, 5)


def test_two_poisson_processes():
    ratio = jump_ratio(STATES, TIMES, counting(lambda t: 2 + 0 * t), counting(lambda t: 1 + 0 * t))
    assert ratio.tolist() == pytest.approx([jumps * math.log(2) - 1 for jumps in (3, 1, 0)])


def test_a_rate_that_changes_with_time():
    ratio = jump_ratio(STATES, TIMES, counting(torch.exp), counting(lambda t: 1 + 0 * t))
    assert ratio.tolist() == pytest.approx([total - (math.e - 2) for total in (1.3, 0.3, 0)])


def test_under_detailed_balance_the_backward_ratio_is_the_fall_in_energy():
    u = torch.tensor([0.0, 1.0, -0.5, 2.0], dtype=torch.float64)

    def metropolis(states, t):
        return (u[states, None] - u).clamp(max=0).exp()

    ratio = jump_ratio(STATES, TIMES, metropolis, metropolis, backward=True)
    torch.testing.assert_close(ratio, u[STATES[:, 0]] - u[STATES[:, -1]])


def test_bad_input_is_named():
    with pytest.raises(InputError, match="must not fall"):
        jump_ratio(STATES, TIMES.flip(1), counting(torch.exp), counting(torch.exp))
    with pytest.raises(InputError, match="negative"):
        jump_ratio(STATES, TIMES, counting(torch.neg), counting(torch.exp))
