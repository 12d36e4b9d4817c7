"""The course that every sampler takes: set up, train, tune, check by reverse paths, then draw under frozen settings."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from feat.core.batches import spread
from feat.core.budget import OutOfTime
from feat.core.stages import Stages
from feat.estimators import verdict as policy
from feat.estimators.exponential import exponential_average
from feat.estimators.result import Result, from_legs
from feat.samplers.diagnostics import judged, weighed
from feat.samplers.sampler import Draws, OnPolicyTraining, Returns, Sampler, Trials
from feat.samplers.setups import Setup

MAX_NUMBERS = 2**27  # in all of the samples together
_MOST = 64  # times the samples asked for: no more paths are drawn, whatever their error


class Weighted(NamedTuple):
    samples: Tensor
    log_weights: Tensor
    losses: np.ndarray = np.zeros(0)  # of the training


def weighted_samples(
    setup: Setup, method: str, n: int | None, training_steps: int | None, target_error: float, stages: Stages
) -> tuple[Result, Weighted]:
    """See `feat.sample` for the settings. Raises OutOfTime if no path is complete by the deadline."""
    generator = torch.Generator(setup.target.device)
    sampler = setup.sampler(stages, generator).to(generator.device)
    metrics = setup.metrics | {"search_calls": setup.target.calls}
    losses, harm = _trained(sampler, training_steps or sampler.training_steps, stages, generator)
    notes = (
        setup.notes + ["max_minutes shortened the work, so this seed may not give the same again."] * stages.shortened
    )
    notes += ["Training made the paths a little worse, so the untrained network drew them."] * (
        0 < harm <= policy.DIVERGED
    )
    doubts = {setup.name: setup.doubts + [policy.diverged_reason()] * (harm > policy.DIVERGED)}

    reverse = {}
    for k, (name, x) in enumerate(setup.validation.items()):
        returns = Returns(sampler, spread(x, sampler.batch // (1 if sampler.brief else 8)), generator)
        stages.complete(f"reverse-{k}", "paths (reverse)", returns, share=0.2)
        reverse[name] = returns.works.numpy()
    n = n or sampler.batch * (4 if sampler.brief else 1)
    works, ends = _drawn(sampler, n, target_error, MAX_NUMBERS // setup.target.dim, stages, generator)

    leg = judged(works.numpy(), reverse, setup.name, sampler.population)
    result = from_legs(
        [setup.name], [leg], method=method, absolute=True, target_error=target_error, kT_kj_mol=setup.kt, doubts=doubts
    )
    ess = exponential_average(works.numpy()).ess / len(works)
    metrics |= {"ess": ess, "steps": sampler.steps, "population": sampler.population}
    return replace(result, notes=notes, metrics=metrics), Weighted(setup.configurations(ends), -works, losses)


def _trained(sampler: Sampler, steps: int, stages: Stages, generator: torch.Generator) -> tuple[np.ndarray, float]:
    """Train and tune; return the losses, and what training added to the mean work if its network had to be dropped."""
    untrained, losses = {name: p.detach().clone() for name, p in sampler.named_parameters()}, np.zeros(0)
    if untrained:
        stages.complete("training", "training", training := OnPolicyTraining(sampler, steps, generator), share=0.6)
        losses = training.losses.cpu().numpy()
    trials = Trials(sampler, untrained, 0.45 * stages.budget.remaining, generator)
    stages.complete("trials", "paths (trials)", trials, share=1.0)
    return losses, float(trials.harm)


def _drawn(sampler: Sampler, n: int, error: float, room: int, stages: Stages, rng: torch.Generator) -> list[Tensor]:
    """The works and ends of at least n paths, and of more until they give this `error` or fill the `room`."""
    batch = min(sampler.batch, sampler.population * math.ceil(n / sampler.population))
    draws, most = Draws(sampler, batch, rng), min(max(_MOST * n, 16 / error**2), room)

    def analyse(slices: int, late: bool) -> list[Tensor] | None:
        if not draws.works:
            raise OutOfTime
        estimate, reasons = weighed((works := torch.cat(draws.works[:slices])).numpy(), sampler.population)
        enough = not reasons and estimate.error <= 0.95 * error and len(works) >= n
        return [works, torch.cat(draws.ends[:slices])] if enough or late or slices * batch >= most else None

    return stages.run_until(f"forward-{error:g}", draws, 1, 1.0, analyse)
