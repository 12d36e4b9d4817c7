"""The figures of docs/diffusion.md.

    OMP_NUM_THREADS=1 python workflows/benchmarks/diffusion.py FOLDER [PART ...]

A part is a packaged experiment without its `diffusion_`, or one of `defaults`, `annealing_large`, `energy_vacuum`,
`steering_10d` and `depths`. Runs stay in FOLDER with their plots, and a second call reuses their training.
"""

import sys
import time
from pathlib import Path

import torch
from commands import header, row

from feat import diffusion
from feat.cli.main import main
from feat.models.mixtures import Mixture, random_mixture

TEN = "{components:8,dim:10,width:%s,span:4,seed:1}"
VARIANTS = {
    "annealing_large": (
        "annealing",
        "diffusion.correctors=[rnc]",
        "diffusion.particles=100000",
        "diffusion.reference=400000",
    ),
    "energy_vacuum": ("energy", "states.water.solvent=vacuum"),
    "steering_10d": ("steering", f"diffusion.mixtures=[{TEN % 0.2},{TEN % 0.19}]", "diffusion.beta=2"),
}
EXPERIMENTS = ("density", "superposition", "steering", "finetuning", "training", "annealing", "energy")


def job(folder: Path, part: str) -> None:
    name, *overrides = VARIANTS.get(part, (part,))
    output = folder / (name if part == "annealing_large" else part)  # which shares its training
    began = time.process_time()
    main(["run", f"experiment=diffusion_{name}", *overrides, "device=cpu", f"output={output}"])
    print(f"{part}: {time.process_time() - began:.0f} CPU seconds\n", flush=True)


def defaults() -> None:
    """`train` and `log_density` as they come, on mixtures of a few dimensions."""
    uneven = Mixture(torch.tensor([[-3.0, 0.0], [3.0, 1.0], [0.0, 4.0]]), [0.1, 0.5, 1.0], [0.5, 0.3, 0.2])
    header("mixture", "samples", "training (s)", "RMS error", "ms per point")
    for name, mixture, count in [
        ("2 dimensions, 3 modes of widths 0.1 to 1", uneven, 1000),
        ("2 dimensions, 3 modes of widths 0.1 to 1", uneven, 5000),
        ("2 dimensions, 40 modes", random_mixture(40, 2, 1.3, 80, 0), 20_000),
        ("5 dimensions, 6 modes", random_mixture(6, 5, 0.3, 8, 2), 5000),
        ("5 dimensions, 6 narrow modes", random_mixture(6, 5, 0.05, 8, 2), 20_000),
    ]:
        x, points = mixture.sample(count + 500, torch.Generator().manual_seed(0)).split(count)
        began, model = time.process_time(), diffusion.train(x, max_minutes=3, device="cpu")
        trained, errors = time.process_time(), model.log_density(points) + mixture(points)
        each = 1e3 * (time.process_time() - trained) / len(points)
        row(name, f"{count:,}", f"{trained - began:.0f}", f"{errors.square().mean().sqrt():.2f}", f"{each:.0f}")


def depths() -> None:
    """MCMC on the learned energy of modes that lie far apart."""
    mixture = Mixture(torch.tensor([[-3.0, 0.0], [3.0, 1.0], [0.0, 4.0]]), [0.3, 0.5, 0.4], [0.5, 0.3, 0.2])
    x = mixture.sample(50_000, torch.Generator().manual_seed(0))
    header("training", "denoised", "MCMC")
    for name, weight in (("plain", 0.0), ("regularised", None)):
        model = diffusion.train(x, kind="energy", regulariser=weight, steps=2000, width=64, device="cpu")
        found = model.sample(10_000, seed=0), diffusion.mcmc(model, 10_000).samples
        row(name, *(", ".join(f"{w:.3f}" for w in mixture.components(y).softmax(1).mean(0)) for y in found))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    for part in sys.argv[2:] or (*EXPERIMENTS, *VARIANTS, "defaults", "depths"):
        {"defaults": defaults, "depths": depths}.get(part, lambda part=part: job(Path(sys.argv[1]), part))()
