"""The samplers on the standard targets. Each run adds a line to a results file; samplers_report.py tabulates it.

OMP_NUM_THREADS=1 python workflows/benchmarks/samplers.py RESULTS.jsonl --targets funnel --methods ais cmcd:kl --seeds 0

Methods that share a target and a seed share the search for its reference, whose cost is recorded once. `plain` is AIS
from one Gaussian, given as long as `ais` took with its search.
"""

import argparse
import json
import math
import shutil
import tempfile
import time
from functools import cache
from importlib.resources import files
from pathlib import Path

import torch

import feat
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.moves import Moves
from feat.potentials.analytic.mixtures import Mixture
from feat.samplers.mode_search import TargetPotential
from feat.samplers.target import FunctionTarget
from feat_experiments.ising import Ising
from feat_experiments.targets import TARGETS
from feat_experiments.wells import many_well_log_z

SAMPLERS = ["ais", "plain", "cmcd", "cmcd:kl", "nets", "nets:action-matching", "adjoint", "asbs"]
TARGET_ERRORS = {"funnel": 0.003, "lj13": 0.02, "lj55": 0.15, "ising": 0.003}  # the rest keep the default
# Computed by other means: long annealing for the clusters, and transport with BAR for the dipeptide.
LOG_Z = {"gmm40": 0, "funnel": 0, "many_well": many_well_log_z(32), "dw4": 29.67, "lj13": 59.90, "lj55": 384.1}
_BURN_IN = 150  # trajectories of 40 steps
COMPARED = 2048  # energies on each side of a Wasserstein distance


def problem(name: str) -> tuple[dict, float]:
    """The arguments of the sampler, and ln Z."""
    if name == "gaussian":
        generator = torch.Generator().manual_seed(1)
        root = torch.linalg.qr(torch.randn(10, 10, generator=generator))[0] * torch.logspace(-1, 1, 10)
        mean = 20 * torch.randn(10, generator=generator)
        return {"u": lambda x: ((x - mean) @ root).square().sum(1) / 2, "dim": 10}, 5 * math.log(2 * math.pi)
    if name == "two_modes":
        return {"u": Mixture(torch.tensor([[-4.0] * 10, [5.0] * 10]), [1.0, 0.5], [0.8, 0.2]), "dim": 10}, 0
    if name == "aldp":
        stem = files("feat") / "systems/alanine-dipeptide/alanine-dipeptide"
        return {"u": feat.State.from_files(f"{stem}.prmtop", f"{stem}.crd")}, -196.750
    if name.startswith("ising:"):
        model = Ising(16, float(name.partition(":")[2]))
        return {"u": model, "symmetry": feat.Lattice((16, 16))}, model.log_z
    energy, dim, particles = TARGETS[name]()
    return {"u": energy, "dim": dim, "symmetry": particles and feat.Particles(*particles)}, LOG_Z[name]


@cache
def reference_energies(name: str) -> tuple[torch.Tensor, torch.Tensor, float]:
    """Two independent sets from replica exchange that starts on a grid, and E[x · ∇u] over the free dimensions."""
    (energy, dim, (count, space)), generator = TARGETS[name](), torch.Generator().manual_seed(0)
    target = FunctionTarget(energy, dim, feat.Particles(count, space), None, torch.device("cpu"))
    replicas, spacing, stride = (3, 3.5, 8) if name == "dw4" else (1, 1.1, 8)
    grid = torch.cartesian_prod(*[torch.arange(math.ceil(count ** (1 / space))) * spacing] * space)[:count]
    starts = target.free(grid.view(1, -1)).expand(replicas, 256, -1)
    exchange = ReplicaExchange(Moves.of(TargetPotential(target)), starts, torch.tensor(1.0), generator)
    exchange.step_sizes.fill_(0.01)
    exchange.scales.copy_(0.25 ** torch.linspace(0, 1, replicas))
    frames = []
    for sweep in range(-_BURN_IN, stride * 2 * COMPARED // 256):
        exchange.adaptation.fill_(0.2 if sweep < -_BURN_IN / 2 else 0.0)
        exchange.hot_sweep()
        if sweep >= 0 and sweep % stride == 0:
            frames.append(exchange.replica().x.clone())
    x = torch.stack(frames, dim=1).flatten(0, 1)
    u, score = target(x)
    return *u.chunk(2), float(-(x * score).sum(1).mean()) / target.dim


def wasserstein(a: torch.Tensor, b: torch.Tensor) -> float:
    return float((a.sort().values - b.sort().values).square().mean().sqrt())


def figures(name: str, u, draw) -> dict:
    if draw.verdict == "unreliable":
        return {}
    if name == "gmm40":
        shares = u.components(draw.samples).argmax(1).bincount(draw.weights, 40)
        return {"modes": int((shares > 0.5 / 40).sum())}
    if name in ("dw4", "lj13", "lj55"):
        first, second, virial = reference_energies(name)
        distance = wasserstein(u(draw.resampled(COMPARED)).double(), first)
        return {"w2": distance, "w2_floor": wasserstein(first, second), "virial": virial}
    return {}


def measure(name: str, method: str, seed: int, folder: Path, **settings) -> dict:
    (arguments, log_z), output, searched = problem(name), folder / method, []
    settings |= {"target_error": error} if (error := TARGET_ERRORS.get(name.partition(":")[0])) else {}
    kind, _, variant = method.partition(":")
    if kind == "plain":
        settings |= {"method": "ais", "components": 1, "target_error": 1e-4}
    elif kind == "mdns":
        settings |= {"order": variant or "rows"}
    else:
        settings |= {"method": kind, "loss": variant or None}

    def progress(leg: str, label: str, done: float) -> None:
        if label.startswith("searching") and done == 1:
            searched.append(time.process_time())

    shared, began = folder / "search", time.process_time()
    sampler = feat.sample_spins if kind == "mdns" else feat.sample
    if shared.exists() and kind not in ("plain", "mdns"):
        # A run that is given no time leaves a folder which the search's stages can be put into.
        sampler(**arguments, **settings | {"max_minutes": 1e-9}, seed=seed, output=output)
        shutil.copytree(shared, output / "stages/cpu", dirs_exist_ok=True)
    draw = sampler(**arguments, **settings, seed=seed, output=output, progress=progress)
    ended, result = time.process_time(), draw.result
    if not shared.exists() and kind not in ("plain", "mdns"):
        later = shutil.ignore_patterns("training*", "trials*", "reverse*", "forward*")
        shutil.copytree(output / "stages/cpu", shared, ignore=later)
    raw, start = result.legs[0].estimate if result.legs else None, searched[-1] if searched else began
    record = {"target": name, "method": method, "seed": seed, "verdict": draw.verdict, "notes": result.notes}
    record |= {"off": raw and -raw.delta_f - log_z, "error": raw and raw.error, "samples": len(draw.samples)}
    record |= {"search_seconds": start - began, "seconds": ended - start, "wall": result.seconds["total"]}
    return record | result.metrics | figures(name, arguments["u"], draw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--targets", nargs="+", required=True, help="also gaussian, two_modes, aldp and ising:BETA")
    parser.add_argument("--methods", nargs="+", default=SAMPLERS, help="for spins, mdns and mdns:random")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    for name in options.targets:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                minutes = dict.fromkeys(options.methods, options.minutes)
                for method in options.methods:
                    record = measure(name, method, seed, Path(folder), max_minutes=minutes[method])
                    if method == "ais":
                        minutes["plain"] = record["wall"] / 60
                    with options.results.open("a") as file:
                        print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
