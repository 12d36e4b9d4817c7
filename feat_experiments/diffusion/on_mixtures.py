"""Jobs that train on Gaussian mixtures, whose closed forms show each method's error."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from feat import arguments
from feat.diffusion import finetuning, inputs
from feat.diffusion.coordinates import PlainCoordinates
from feat.diffusion.density import estimate_density
from feat.diffusion.model import Model
from feat.diffusion.steering import steer
from feat.diffusion.superposition import superpose
from feat.diffusion.training import fit, runner
from feat.errors import InputError
from feat.estimators.verdict import judge
from feat.potentials.analytic.mixtures import Mixture, random_mixture
from feat_experiments.diffusion import findings as figures
from feat_experiments.diffusion.trial import Trial

_RANDOM = ("components", "dim", "width", "span", "seed")
_PATH_EFFORTS = {"plain": 1, "ito": 1, "reference": 1, "importance": 16}  # paths for each point
_POINTS = 500


def mixture(spec: dict[str, Any]) -> Mixture:
    spec = {key: value for key, value in spec.items() if value is not None}
    if spec.keys() == set(_RANDOM):
        arguments.count(spec["components"], "components", 1, 1000)
        arguments.count(spec["dim"], "dim", 1, inputs.MAX_DIMENSION)
        return random_mixture(**spec)
    if not {"means", "widths"} <= spec.keys() <= {"means", "widths", "weights"}:
        raise InputError(f"A mixture has means, widths and perhaps weights; or else all of {', '.join(_RANDOM)}.")
    means = inputs.array(spec["means"], "means")
    if not means.numel() or len(spec["widths"]) not in (1, len(means)) or len(spec.get("weights", means)) != len(means):
        raise InputError("A mixture needs some means, with one weight for each, and one width for each or for all.")
    return Mixture(means, spec["widths"], spec.get("weights"))


def _mixtures(trial: Trial, count: int) -> list[Mixture]:
    if len(specs := trial.needed("mixtures")) != count:
        raise InputError(f"diffusion.task={trial.findings.task} takes {count} of diffusion.mixtures, not {len(specs)}.")
    mixtures = [mixture(spec) for spec in specs]
    if len({each.dim for each in mixtures}) > 1:
        raise InputError("The mixtures have different shapes: give all their means the same length.")
    return mixtures


def _drawn(trial: Trial, source: Mixture, n: int, purpose: str) -> Tensor:
    return source.sample(n, inputs.seeded(trial.stages.seed, purpose, torch.device("cpu")))


def _trained(trial: Trial, source: Mixture, name: str) -> Model:
    count = arguments.count(trial.options.get("samples", 50_000), "samples", 100, inputs.MAX_NUMBERS // source.dim)
    x, run = _drawn(trial, source, count, name), runner(trial.stages, f"training {name}", 0.4)
    coordinates = PlainCoordinates(torch.zeros(source.dim, dtype=torch.bool, device=trial.device), x)
    settings = x.to(trial.device), None, coordinates, trial.settings(), trial.stages.seed, run
    model = trial.timed(f"training {name}", partial(fit, *settings))
    model.save(trial.folder / "models" / name)
    trial.findings.doubt(judge(model.doubts), [doubt.text for doubt in model.doubts])
    return model


def _shares(source: Mixture, x: Tensor) -> Tensor:
    return source.components(x).softmax(1).mean(0)


def mode_weights(mixtures: Sequence[Mixture], betas: Sequence[float], tilt: Tensor) -> tuple[Tensor, float]:
    """The modes' weights and ln Z of Π p_i^β_i exp(tilt · x), where each mixture's k-th mode lies near the others'.

    Each mode is then a product of Gaussians. The modes must lie apart, so that no other products count.
    """
    first, generator = mixtures[0], torch.Generator().manual_seed(0)
    for each in mixtures:
        noise = torch.randn(200, *each.means.shape, generator=generator)
        nearest = first.components((each.means + each.widths[:, None] * noise).flatten(0, 1)).argmax(1).view(200, -1)
        if each.means.shape != first.means.shape or (nearest != torch.arange(len(each.means))).double().mean() > 0.002:
            raise InputError("The closed forms need modes that lie well apart, in the same order in every mixture.")
    precision, linear, constant = torch.zeros_like(first.widths), tilt.double(), torch.zeros_like(first.widths)
    for each, beta in zip(mixtures, betas, strict=True):
        precision, linear = precision + beta / each.widths**2, linear + beta * each.means / each.widths[:, None] ** 2
        at_zero = each.components(torch.zeros(1, each.dim))[0]
        constant = constant + beta * at_zero
    if bool((precision <= 0).any()):
        raise InputError(f"The target cannot be normalised: with the exponents {list(betas)}, a mode has no peak.")
    masses = constant + linear.square().sum(1) / (2 * precision) + first.dim / 2 * (2 * math.pi / precision).log()
    return masses.softmax(0), float(masses.logsumexp(0))


def _tilt(trial: Trial, dim: int) -> Tensor:
    if len(slopes := trial.needed("tilt")) > dim:
        raise InputError(f"diffusion.tilt has {len(slopes)} slopes, and the mixture only {dim} coordinates.")
    return torch.tensor([*slopes, *[0.0] * (dim - len(slopes))])


def density(trial: Trial) -> None:
    (source,) = _mixtures(trial, 1)
    model, x = _trained(trial, source, "model"), _drawn(trial, source, _POINTS, "points")
    efforts = [(name, steps, paths) for name, paths in _PATH_EFFORTS.items() for steps in (32, 64, 128, 256, 512)]
    curves: dict[str, list[tuple[float, float]]] = {}
    for method, steps, paths in efforts + [("ode", steps, 1) for steps in (8, 16, 32, 64)]:
        row = f"{method}, {steps} steps"
        settings: dict[str, Any] = {"method": method, "steps": steps, "paths": paths, "seed": trial.stages.seed}
        found = trial.timed(row, partial(estimate_density, model, x, **settings))
        errors, cost = found.values + source(x), 1e3 * trial.findings.seconds.pop(row) / len(x)
        rms = float(errors.square().mean().sqrt())
        trial.findings.add("density", row, passes=found.calls, cpu_ms=cost, rms_error=rms, bias=float(errors.mean()))
        curves.setdefault(method, []).append((found.calls, rms))
    trial.findings.figures["density"] = figures.error_against_cost(curves)


def superposition(trial: Trial) -> None:
    sources, findings = _mixtures(trial, 2), trial.findings
    models = [_trained(trial, source, name) for source, name in zip(sources, ("first", "second"), strict=True)]
    odds, sizes = trial.options.get("weights", [1.0, 1.0]), trial.sizes(20_000)
    either = trial.timed("or", lambda: superpose(models, mode="or", weights=odds, **sizes))
    both = trial.timed("and", lambda: superpose(models, mode="and", **sizes))
    weights = torch.cat([share * source.weights for share, source in zip(odds, sources, strict=True)])
    union = Mixture(torch.cat([s.means for s in sources]), torch.cat([s.widths for s in sources]), weights)
    shares = _shares(union, either.samples)
    for name, found in (("or", either), ("and", both)):
        gap = float((sources[0](found.samples) - sources[1](found.samples)).abs().median())
        error = float((shares - union.weights).abs().max()) if found is either else None
        findings.add("superposition", name, weight_error=error, median_gap_of_true_log_densities=gap)
        findings.doubt(found.verdict, found.reasons)
    clouds = {
        name: _drawn(trial, source, 300, "plot") for name, source in zip(("first", "second"), sources, strict=True)
    }
    findings.figures["or"] = figures.against_truth("OR: mode weights", {"or": (union.weights, shares)})
    findings.figures["and"] = figures.scatter("AND: points of equal density", clouds | {"and": both.samples})


def steering(trial: Trial) -> None:
    sources, findings = _mixtures(trial, 2), trial.findings
    tilt, beta, guidance = _tilt(trial, sources[0].dim), trial.needed("beta"), trial.needed("guidance")
    tasks = {
        "tilting": ([1.0], tilt, ("rnc", "tds", "fk", "none")),
        "annealing": ([beta], 0 * tilt, ("rnc", "fkc", "none")),
        "product": ([1.0, 1.0], 0 * tilt, ("rnc", "fkc", "none")),
        "guidance": ([1 - guidance, guidance], 0 * tilt, ("rnc", "fkc", "none")),
    }
    truths = {name: mode_weights(sources[: len(betas)], betas, slope) for name, (betas, slope, _) in tasks.items()}
    models = [_trained(trial, source, name) for source, name in zip(sources, ("first", "second"), strict=True)]
    sizes, pairs = trial.sizes(10_000), {}
    trial.timed("unsteered", lambda: models[0].sample(**sizes))
    for name, (betas, _, methods) in tasks.items():
        (weights, log_z), reward = truths[name], (lambda x: x @ tilt) if name == "tilting" else None
        for method in methods:
            row, work = f"{name}, {method}", partial(steer, models[: len(betas)], reward=reward, beta=betas, **sizes)
            found = trial.timed(row, partial(work, method=method))
            shares, cost = _shares(sources[0], found.samples), findings.seconds.pop(row) / findings.seconds["unsteered"]
            worth = {
                "verdict": found.verdict,
                "ess": found.ess,
                "ancestors": found.ancestors,
                "log_z": found.log_z,
                "error": found.error,
            }
            worth |= {"true_log_z": log_z, "cost": cost / len(betas)}
            findings.add(
                "steering", row, weight_error=float((shares - weights).abs().max()), **worth if method != "none" else {}
            )
            if method == "rnc":
                findings.doubt(found.verdict, found.reasons)
                pairs[name] = weights, shares
    findings.figures["steering"] = figures.against_truth("Steering: mode weights", pairs)


def fine_tuning(trial: Trial) -> None:
    (source,), findings = _mixtures(trial, 1), trial.findings
    tilt = _tilt(trial, source.dim)
    weights = (source.weights.log() + source.means @ tilt.double() + (source.widths * tilt.norm()) ** 2 / 2).softmax(0)
    target = Mixture(source.means + source.widths[:, None] ** 2 * tilt, source.widths, weights)
    model, pairs = _trained(trial, source, "model"), {}
    steps = trial.options.get("tuning_steps", finetuning.STEPS)
    for name, adjoint in (("untuned", None), ("adjoint alone", 1.0), ("fine-tuned", finetuning.ADJOINT)):
        tuned = model
        if adjoint:
            settings = steps, adjoint, trial.stages.seed, runner(trial.stages, f"training {name}", 0.4)
            tuned = trial.timed(name, partial(finetuning.tuned, model, lambda x: x @ tilt, *settings))
        x = tuned.sample(**trial.sizes(20_000))
        pairs[name] = weights, _shares(target, x)
        error = float((pairs[name][1] - weights).abs().max())
        findings.add("finetuning", name, weight_error=error, mean_reward=float((x @ tilt).mean()))
    findings.add("finetuning", "truth", mean_reward=float(weights @ target.means @ tilt.double()))
    findings.doubt(judge(tuned.doubts), [doubt.text for doubt in tuned.doubts])
    tuned.save(trial.folder / "models" / "tuned")
    findings.figures["finetuning"] = figures.against_truth("Fine-tuning: mode weights", pairs)
