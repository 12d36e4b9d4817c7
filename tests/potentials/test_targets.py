import itertools

import pytest
import torch

from feat_experiments.ising import Ising
from feat_experiments.targets import TARGETS
from feat_experiments.wells import funnel, many_well_log_z


@pytest.mark.parametrize(
    ("beta", "small", "large"),
    [(0.28, 12.530667, 198.935419), (0.4407, 15.522246, 238.647169), (0.6, 20.056533, 310.487039)],
)
def test_kaufmans_formula_matches_the_sum_over_all_states(beta, small, large):
    spins = torch.cartesian_prod(*[torch.tensor([-1.0, 1.0], dtype=torch.float64)] * 16)
    assert float((-Ising(4, beta)(spins)).logsumexp(0)) == pytest.approx(small, abs=1e-6)
    assert (Ising(4, beta).log_z, Ising(16, beta).log_z) == pytest.approx((small, large), abs=1e-6)


def test_the_targets_are_the_published_ones():
    assert many_well_log_z(32) == pytest.approx(164.695675, abs=1e-5)
    assert TARGETS["gmm40"]().energy.means[0].tolist() == pytest.approx([-0.2995, 21.4577], abs=1e-4)
    x, normal = torch.randn(5, 10, generator=torch.Generator().manual_seed(0)), torch.distributions.Normal
    density = normal(0, 3).log_prob(x[:, 0]) + normal(0, (x[:, :1] / 2).exp()).log_prob(x[:, 1:]).sum(1)
    torch.testing.assert_close(funnel(x), -density)
    gaps = [float((a - b).norm()) - 4 for a, b in itertools.combinations(x[0, :8].view(4, 2), 2)]
    assert float(TARGETS["dw4"]().energy(x[:1, :8])) == pytest.approx(
        sum(0.9 * r**4 - 4 * r**2 for r in gaps), rel=1e-5
    )
