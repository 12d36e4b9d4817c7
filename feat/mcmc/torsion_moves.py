"""Which jumps the replicas are offered: which rotors and flips, how often, and by what angles."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from feat.mcmc.moves import JumpMaker
from feat.molecules.jumps import Jumps
from feat.potentials.base import Point

_BINS = 12  # of the angles from 15° to 180°
_TABLE = 128  # angles in a rotor's table


@dataclass(frozen=True)
class JumpSettings:
    tuning_trials: int = 768  # for each rotor: more find its best angles more surely, and lengthen the burn-in
    untuned_odds: tuple[int, ...] = (1, 1, 1, 1, 1, 1, 1, 8, 1, 1, 1, 4)  # by bin: 120° and 180° suit most bonds
    paired: float = 0.3  # the share of turns that take a second rotor along: they pass clashes, but succeed less often
    skipped: float = 0.25  # the share of flips left out, since one that always succeeds would only go back and forth


JUMP = JumpSettings()


def _tries(jumps: Jumps) -> tuple[int, int]:
    """The turns and flips that a sweep tries, and its flaps. Flaps of a large ring seldom succeed, so it gets more."""
    others = len(jumps.rotors) + len(jumps.flips) - jumps.flaps
    return min(12, math.ceil(0.7 * others)), min(24, math.ceil(jumps.flaps**2 / 100))


def jumps_per_sweep(jumps: Jumps) -> int:
    return sum(_tries(jumps))


class TorsionMoves:
    """Turns one rotor, or two that lie near each other since one often moves only if the other gives way; or flips.

    An angle and its negative are equally likely, so the plain Metropolis test applies.
    """

    def __init__(self, maker: JumpMaker, generator: torch.Generator) -> None:
        self._maker, self._generator, device = maker, generator, maker.potential.device
        rotors, flips, self._flaps, *_ = maker.jumps
        axes, whole = rotors[:, :2], len(flips) - self._flaps
        touching = (axes[:, None, :, None] == axes[None, :, None, :]).any(axis=(2, 3)).astype(int)
        near = np.eye(len(rotors) + len(flips), dtype=np.float32)
        near[: len(rotors), : len(rotors)] = touching @ touching > 0
        self._near, self._tuned = torch.as_tensor(near, device=device), len(rotors) + whole
        self._skipped = torch.zeros(len(near), device=device)
        self._skipped[len(rotors) : self._tuned] = JUMP.skipped
        self._pairs, self.count = self._near.nonzero(), jumps_per_sweep(maker.jumps)
        self._odds = torch.zeros(len(self._pairs), device=device)  # cumulative
        self._angles = torch.zeros(len(near), _TABLE, device=device)
        if self.count:
            needs = np.concatenate([np.where(rotors[:, 2:].sum(axis=1) > 3, 1.0, 0.25), np.full(whole, 0.7)])
            self._adopt(torch.tensor(JUMP.untuned_odds).expand(len(needs), -1), torch.as_tensor(needs))

    def tensors(self) -> dict[str, Tensor]:
        return {"jump_odds": self._odds, "jump_angles": self._angles}

    def _adopt(self, bins: Tensor, needs: Tensor) -> None:
        """From the odds of each jump but the flaps: for its angles (jumps, bins), and for being tried (jumps,)."""
        (tries, flap_tries), (first, second) = _tries(self._maker.jumps), self._pairs.T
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
        rows = (self._uniform(JUMP.tuning_trials) * (len(weights) - 1e-3)).long()
        before, weights = Point(*(t[rows] for t in point)), weights[rows]
        angles = torch.arange(1, _BINS + 1, device=device) * math.pi / _BINS
        signed = torch.cat([angles, -angles]).repeat(JUMP.tuning_trials // _BINS // 2)
        directions = torch.stack([signed.cos(), signed.sin(), torch.ones_like(signed), torch.zeros_like(signed)], 1)
        rates = []
        for jump in torch.arange(self._tuned, device=device):
            after = self._maker.potential.point(self._maker.moved(before.x, jump.repeat(2), directions))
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
        angles[..., 1] *= (uniform[..., 4] < JUMP.paired) & (pairs[:, 0] != pairs[:, 1])
        directions = torch.stack([angles.cos(), angles.sin()], dim=-1).flatten(2)
        allowed = (-uniform[..., 5].log()).masked_fill_(uniform[..., 4] < self._skipped[pairs[:, 0]], -math.inf)
        self._maker.offer(point, weights, pairs, torch.cat([directions, allowed[..., None]], dim=2))
