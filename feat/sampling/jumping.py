"""Which jumps the replicas are offered: which rotors, how often, and by what angles."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from feat.core.potential import Jumps, Point, Potential

_BINS = 12  # of the angles from 15° to 180°
_TRIALS = 768  # for each rotor, when tuning
_TABLE = 128  # angles in a rotor's table
_UNTUNED = (1, 1, 1, 1, 1, 1, 1, 8, 1, 1, 1, 4)  # odds of each bin: thirds and halves of a circle, or any angle
_PAIRED = 0.3  # the share of turns that take a second rotor along
_SKIPPED = 0.25  # of flips, since one that is always accepted would only go back and forth


def _tries(jumps: Jumps) -> tuple[int, int]:
    """How many turns and flips a sweep tries, and how many flaps. The larger a ring, the more seldom one fits."""
    others = len(jumps.rotors) + len(jumps.flips) - jumps.flaps
    return min(12, math.ceil(0.7 * others)), min(24, math.ceil(jumps.flaps**2 / 100))


def jumps_per_sweep(jumps: Jumps) -> int:
    return sum(_tries(jumps))


class Jumper:
    """Turns one rotor, or two that lie near each other since one often moves only if the other gives way; or flips.

    An angle and its negative are equally likely, so the plain Metropolis test applies.
    """

    def __init__(self, potential: Potential, generator: torch.Generator) -> None:
        self._potential, self._generator, device = potential, generator, potential.device
        rotors, flips, self._flaps, _ = potential.jumps
        axes, whole = rotors[:, :2], len(flips) - self._flaps
        touching = (axes[:, None, :, None] == axes[None, :, None, :]).any(axis=(2, 3)).astype(int)
        near = np.eye(len(rotors) + len(flips), dtype=np.float32)
        near[: len(rotors), : len(rotors)] = touching @ touching > 0
        self._near, self._tuned = torch.as_tensor(near, device=device), len(rotors) + whole
        self._skipped = torch.zeros(len(near), device=device)
        self._skipped[len(rotors) : self._tuned] = _SKIPPED
        self._pairs, self.count = self._near.nonzero(), jumps_per_sweep(potential.jumps)
        self._odds = torch.zeros(len(self._pairs), device=device)  # cumulative
        self._angles = torch.zeros(len(near), _TABLE, device=device)
        if self.count:
            needs = np.concatenate([np.where(rotors[:, 2:].sum(axis=1) > 3, 1.0, 0.25), np.full(whole, 0.7)])
            self._adopt(torch.tensor(_UNTUNED).expand(len(needs), -1), torch.as_tensor(needs))

    def tensors(self) -> dict[str, Tensor]:
        return {"jump_odds": self._odds, "jump_angles": self._angles}

    def _adopt(self, bins: Tensor, needs: Tensor) -> None:
        """From the odds of each jump but the flaps: for its angles (jumps, bins), and for being tried (jumps,)."""
        (tries, flap_tries), (first, second) = _tries(self._potential.jumps), self._pairs.T
        needs = pad(
            needs.to(self._odds) * tries / float(needs.sum()), (0, self._flaps), value=flap_tries / max(self._flaps, 1)
        )
        odds = needs[first] * needs[second] / (self._near @ needs)[first]
        self._odds.copy_(odds.cumsum(0) / odds.sum())
        shares = (bins.cumsum(1) / bins.sum(1, keepdim=True)).to(self._odds)
        levels = (torch.arange(_TABLE // 2, device=shares.device) + 0.5) / (_TABLE // 2)
        angles = (1 + torch.searchsorted(shares, levels.repeat(len(shares), 1))) * math.pi / _BINS
        self._angles[: self._tuned] = torch.cat([angles, -angles], dim=1)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self._generator.device)

    def tune(self, point: Point, weights: Tensor) -> None:
        """Try each jump at each angle. Favour angles that go far and are accepted, and jumps that seldom are."""
        if not self.count:
            return
        device = weights.device
        rows = (self._uniform(_TRIALS) * (len(weights) - 1e-3)).long()
        before, weights = Point(*(t[rows] for t in point)), weights[rows]
        angles = torch.arange(1, _BINS + 1, device=device) * math.pi / _BINS
        signed = torch.cat([angles, -angles]).repeat(_TRIALS // _BINS // 2)
        directions = torch.stack([signed.cos(), signed.sin(), torch.ones_like(signed), torch.zeros_like(signed)], 1)
        rates = []
        for jump in torch.arange(self._tuned, device=device):
            after = self._potential.point(self._potential.moved(before.x, jump.repeat(2), directions))
            rates.append((-before.rise(after, weights)).clamp(max=0).exp().nan_to_num(0.0).view(-1, _BINS).mean(0))
        gains = torch.stack(rates) * (1 - angles.cos()) + 1e-6
        bins = gains**2 / gains.square().sum(1, keepdim=True) + 0.15 / _BINS
        self._adopt(bins, ((bins * gains).sum(1) / bins.sum(1)).clamp(min=0.05).rsqrt())

    def __call__(self, point: Point, weights: Tensor) -> None:
        if not self.count:
            return
        shape = len(weights), self.count
        pairs = self._pairs[torch.searchsorted(self._odds, self._uniform(self.count)).clamp(max=len(self._odds) - 1)]
        uniform = self._uniform(*shape, 6)
        places = (uniform[..., :2] * (_TABLE - 1e-3)).long() + _TABLE * pairs
        angles = self._angles.take(places).add_(uniform[..., 2:4] - 0.5, alpha=math.pi / _BINS)
        angles[..., 1] *= (uniform[..., 4] < _PAIRED) & (pairs[:, 0] != pairs[:, 1])
        directions = torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(2)
        budgets = (-uniform[..., 5].log()).masked_fill_(uniform[..., 4] < self._skipped[pairs[:, 0]], -math.inf)
        self._potential.jump(point, weights, pairs, torch.cat([directions, budgets[..., None]], dim=2))
