"""The figures of docs/diffusion.md.

    OMP_NUM_THREADS=1 python workflows/benchmarks/diffusion.py FOLDER [PART ...]

A part is a packaged experiment without its `diffusion_`, or `annealing_large`, or `defaults`. Runs stay in FOLDER with
their plots, and a second call reuses their training.
"""

import sys
import time
from pathlib import Path

import torch
from commands import header, row

from feat import diffusion
from feat.cli.main import main
from feat.potentials.analytic.mixtures import Mixture, random_mixture

LARGE = ("annealing", "diffusion.correctors=[rnc]", "diffusion.particles=100000", "diffusion.reference=400000")
EXPERIMENTS = ("density", "superposition", "steering", "finetuning", "training", "annealing", "energy")


def job(folder: Path, part: str) -> None:
    name, *overrides = LARGE if part == "annealing_large" else (part,)
    began = time.process_time()
    main(["run", f"experiment=diffusion_{name}", *overrides, "device=cpu", f"output={folder / name}"])
    print(f"{part}: {time.process_time() - began:.0f} CPU seconds\n", flush=True)


def defaults() -> None:
    """`train` and `log_density` as they come, on mixtures of a few dimensions."""
    uneven = Mixture(torch.tensor([[-3.0, 0.0], [3.0, 1.0], [0.0, 4.0]]), [0.1, 0.5, 1.0], [0.5, 0.3, 0.2])
    header("mixture", "samples", "training (s)", "RMS error", "model_error", "within 1.96 errors", "verdict")
    for name, mixture, count in [
        *(("2 dimensions, 3 modes of widths 0.1 to 1", uneven, count) for count in (100, 1000, 5000)),
        ("2 dimensions, 40 modes", random_mixture(40, 2, 1.3, 80, 0), 20_000),
        ("5 dimensions, 6 modes", random_mixture(6, 5, 0.3, 8, 2), 5000),
        ("10 dimensions, 1 mode", random_mixture(1, 10, 1.0, 1, 0), 1000),
    ]:
        x, points = mixture.sample(count + 500, torch.Generator().manual_seed(0)).split([count, 500])
        began, model = time.process_time(), diffusion.train(x, max_minutes=3, device="cpu")
        seconds, found = time.process_time() - began, diffusion.estimate_density(model, points)
        errors = found.values + mixture(points)
        rms, covered = errors.square().mean().sqrt(), (errors.abs() < 1.96 * found.errors).float().mean()
        row(name, f"{count:,}", f"{seconds:.0f}", f"{rms:.2f}", f"{model.error:.2f}", f"{covered:.0%}", found.verdict)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    for part in sys.argv[2:] or (*EXPERIMENTS, "annealing_large", "defaults"):
        if part == "defaults":
            defaults()
        else:
            job(Path(sys.argv[1]), part)
