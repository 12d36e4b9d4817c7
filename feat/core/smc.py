"""Sequential Monte Carlo: the loop that reweights and resamples, for every annealer and for steering."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor


def systematic(weights: Tensor, generator: torch.Generator | None) -> Tensor:
    """For each row of normalised weights (populations, size), the parent of each new member. Without a generator,
    each is taken from the middle of its share."""
    size, offsets = weights.shape[1], weights.new_full((len(weights), 1), 0.5)
    if generator is not None:
        offsets.uniform_(generator=generator)
    positions = (offsets + torch.arange(size, device=weights.device)) / size
    return torch.searchsorted(weights.cumsum(1), positions).clamp(max=size - 1)


def effective_share(log_weights: Tensor) -> Tensor:
    """The effective sample size of each population, over its size."""
    return 1 / log_weights.softmax(-1).square().sum(-1) / log_weights.shape[-1]


def run_smc(
    steps: Iterable[tuple[Tensor, float]],
    select: Callable[[Tensor], object],
    log_weights: Tensor,
    generator: torch.Generator,
) -> Tensor:
    """Update and return `log_weights` (populations, size). Their mean weight stays an unbiased estimate of Z.

    `steps` moves the particles, and after each move yields their change in log weight and a threshold. A population
    whose effective share is below that is resampled: `select` is given each particle's parent, as a flat index.
    """
    own = torch.arange(log_weights.numel(), device=log_weights.device).view(log_weights.shape)
    for change, threshold in steps:
        log_weights += change.view(log_weights.shape)
        if not threshold:
            continue
        thin = effective_share(log_weights)[:, None] < threshold
        if len(thin) > 1 or thin:  # for many populations, asking would stall a GPU
            select(torch.where(thin, own[:, :1] + systematic(log_weights.softmax(1), generator), own).flatten())
            mean = log_weights.logsumexp(1, keepdim=True) - math.log(log_weights.shape[1])
            log_weights.copy_(torch.where(thin, mean, log_weights))
    return log_weights
