import torch

from feat.core.descent import minimised


def test_each_start_ends_in_its_own_well_of_a_stiff_energy():
    stiffness = torch.logspace(0, 3, 20, dtype=torch.float64)

    def energy(z):
        return (stiffness * (z**2 - 1) ** 2).sum(1), -4 * stiffness * z * (z**2 - 1)

    signs = torch.randn(16, 20, generator=torch.Generator().manual_seed(0), dtype=torch.float64).sign()
    starts = signs * (0.8 + 0.4 * torch.rand(16, 20, generator=torch.Generator().manual_seed(1)))
    z, u = minimised(energy, starts, 400, 1e-3, 100.0)
    assert (z - signs).abs().max() < 1e-3 and u.max() < 1e-6
