"""The masked diffusion neural sampler (Zhu et al., arXiv 2508.10684): spins are revealed one at a time.

The rate of revealing does not depend on the network, so the jump processes' ratio is W = u + Σ ln s(spin | earlier
spins). E[exp(−W)] = Z holds for each order of the sites, so a batch can share one order and stay uncorrelated.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, silu

from feat.core.smc import systematic
from feat.learning.layers import Linear
from feat.samplers.sampler import Loss, Sampler
from feat.samplers.spins import SpinTarget

ORDERS = ("rows", "random")
_MASKS, _BLOCK = 64, 32  # of a training batch: so many masks, each over so many samples
_WARM_UP = 0.2  # the share of the training over which the temperature falls to the target's


class MaskedNetwork(nn.Module):
    """The log odds that one hidden spin is up. It is odd in the revealed spins if the energy is `even`.

    A wide network sees only the mask, which many samples share, and sets the gains of a narrow one that sees spins.
    """

    def __init__(self, sites: int, context: int, even: bool, generator: torch.Generator) -> None:
        super().__init__()
        wide, narrow = min(128, 8 * sites), min(48, 2 * sites)
        self.first, self.second = Linear(context, wide, generator), Linear(wide, wide, generator)
        self.on_sites = nn.ModuleList(Linear(wide, sites, None) for _ in range(2))
        self.on_units = Linear(wide, (4 if even else 7) * narrow, None)
        self.layers = nn.ParameterList(Linear(size, narrow, generator).weight for size in (sites, narrow, narrow))

    def gains(self, context: Tensor) -> list[Tensor]:
        """The factors that scale each layer, (masks, size, 1), from each mask's context."""
        hidden = self.first(context)
        hidden = silu(hidden + self.second(silu(hidden)))
        found = [*(layer(hidden) for layer in self.on_sites), *self.on_units(hidden).split(len(self.layers[0]), dim=1)]
        return [gain[..., None] for gain in found]

    def forward(self, spins: Tensor, mask: Tensor, gains: list[Tensor]) -> Tensor:
        """Spins (masks, sites, n) and the revealed sites (masks, sites, 1) to (masks, n)."""
        direct, scale, readout, *rest = gains
        weights = torch.cat([self.layers[0] * ((1 + scale) * mask).mT, (direct * mask).mT / 4], dim=1)
        signal, odds = (weights @ spins).split(len(self.layers[0]), dim=1)

        def fired(k: int, signal: Tensor) -> Tensor:
            signal = signal * (1 + rest[k])
            return (signal + rest[3 + k] if rest[3:] else signal).tanh()

        hidden = fired(0, signal)
        for k in (1, 2):
            hidden = hidden + fired(k, self.layers[k].expand(len(hidden), -1, -1) @ hidden)
        return (odds + readout.mT @ hidden / 2)[:, 0]


class MDNS(Sampler):
    """The masked diffusion sampler. On a lattice all sites share one network; otherwise it is told the site."""

    losses = ("cross-entropy",)
    rate, batch, brief = 4e-3, 2048, True

    def __init__(self, target: SpinTarget, order: str, seed: int) -> None:
        super().__init__()
        self.target, self.steps, self._random = target, target.dim, order == "random"
        self.training_steps = 400 + 5 * target.dim
        sites, shape = torch.arange(target.dim), target.symmetry.shape if target.symmetry else None
        views, names = sites.expand(target.dim, -1), torch.eye(target.dim)
        if shape:
            shifts = torch.stack(torch.unravel_index(sites, shape), dim=1).tolist()
            axes = list(range(len(shape)))
            views = torch.stack([sites.view(shape).roll([-s for s in shift], axes).flatten() for shift in shifts])
            names = names[:, :0]
        self._views, self._names = nn.Buffer(views, persistent=False), nn.Buffer(names, persistent=False)
        context = target.dim + names.shape[1] + 2
        self.network = MaskedNetwork(target.dim, context, target.even, torch.Generator().manual_seed(seed))

    def _ranks(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` orders of revealing the spins, as each site's place in the order."""
        if self._random:
            return torch.rand(count, self.steps, generator=generator, device=generator.device).argsort(1)
        return torch.arange(self.steps, device=generator.device).expand(count, -1)

    def _given(self, ranks: Tensor, sites: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The masks as seen from these sites when their turn comes, and the network's gains."""
        turn = ranks.gather(1, sites[:, None])
        mask, share = (ranks < turn).gather(1, self._views[sites]).float(), (turn + 1) / self.steps
        context = torch.cat([mask - share, 4 * self._names[sites], 4 * share - 2, share.log() + 1], dim=1)
        return mask[..., None], self.network.gains(context)

    @torch.no_grad()
    def reveal(self, spins: Tensor, ranks: Tensor, generator: torch.Generator | None) -> Tensor:
        """ln of the probability of spins (sites, n) in one order. With a generator they are first drawn, in place."""
        order, log_probability = ranks.argsort(), spins.new_zeros(spins.shape[1], dtype=torch.float64)
        masks, gains = self._given(ranks.expand(self.steps, -1), order)
        for k, site in enumerate(order.tolist()):
            seen = spins.index_select(0, self._views[site])[None]
            odds = self.network(seen, masks[k : k + 1], [gain[k : k + 1] for gain in gains])[0].nan_to_num(0.0)
            if generator is not None:
                uniform = torch.rand(odds.shape, generator=generator, device=odds.device)
                spins[site] = 2 * (uniform < odds.sigmoid()) - 1
            log_probability += logsigmoid(odds * spins[site])
        return log_probability

    def _drawn(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        spins = torch.zeros(self.steps, n, device=generator.device)
        log_probability = self.reveal(spins, self._ranks(1, generator)[0], generator)
        return spins.T.contiguous(), log_probability

    def forward_paths(self, n: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        spins, log_probability = self._drawn(n, generator)
        return self.target(spins) + log_probability, spins.to(torch.int8)

    def reverse_paths(self, x: Tensor, generator: torch.Generator) -> Tensor:
        return -self.target(x) - self.reveal(x.T.contiguous(), self._ranks(1, generator)[0], None)

    def objective(self, progress: float, generator: torch.Generator) -> Loss:
        """Weighted denoising cross-entropy. Samples are resampled by their weights, and swept once to part the copies.

        A hidden spin's label is its chance given all the others, which has the same mean as the spin and less noise.
        """
        beta, device = min(1.0, 0.1 + progress / _WARM_UP), generator.device
        spins, log_probability = self._drawn(24 * _BLOCK, generator)
        spins = spins[systematic((-beta * self.target(spins) - log_probability).softmax(0)[None], generator)[0]]
        spins = spins[torch.randperm(len(spins), generator=generator, device=device)]
        energies = self.target.sweep(spins, beta, generator).view(-1, _BLOCK)
        blocks, each = spins.view(-1, _BLOCK, self.steps).mT.contiguous(), torch.arange(_MASKS, device=device)

        def loss() -> Tensor:
            sites, shifts, block = (
                torch.randint(size, (_MASKS,), generator=generator, device=device)
                for size in (self.steps, self.steps, len(blocks))
            )
            seen = blocks[block[:, None], self._views[shifts]]  # on a lattice, any site may play the hidden one
            own = torch.zeros_like(sites) if self.target.symmetry else sites
            turned = seen.mT.contiguous()
            turned[each, :, own] *= -1
            rise = self.target(turned.flatten(0, 1)).view(_MASKS, _BLOCK) - energies[block]
            labels = (beta * rise * seen[each, own]).sigmoid().float()
            odds = self.network(seen, *self._given(self._ranks(_MASKS, generator), sites))
            return binary_cross_entropy_with_logits(odds, labels)

        return loss
