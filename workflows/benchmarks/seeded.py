"""Guards a refactoring: the seeded numbers of small jobs that cover every method, sampler and diffusion tool.

    python workflows/benchmarks/seeded.py before.json [--seeds 10] [NAME ...]   # on the old code
    python workflows/benchmarks/seeded.py after.json --against before.json

A job is `identical` if all its works or samples are, in single precision. Otherwise the seeds' means are compared.
"""

import argparse
import hashlib
import json
import logging
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openmm
import torch

import feat
from feat import diffusion

FOLDER = Path(__file__).parent / "molecules"


def molecule(name="butynol", **options):
    return feat.State.from_files(FOLDER / name / f"{name}.prmtop", FOLDER / name / f"{name}.inpcrd", **options)


def hydration():
    return molecule(), molecule(solvent="obc2")


def conformers():
    return [molecule(region=[{"torsion": [1, 2, 3, 4], "degrees": arc}]) for arc in ([125, -125], [-125, 125])]


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def wells(x):
    return -torch.logaddexp(-(x - 2).square().sum(1) / 0.5, -(x + 2).square().sum(1))


def functions():
    narrow = feat.State.from_energy(lambda x: 2 * (x - 1).square().sum(1), noise(4000, 3) / 2 + 1)
    return feat.State.from_energy(lambda x: x.square().sum(1) / 2, noise(4000, 3)), narrow


def clusters():
    return [feat.State.from_model("cluster", {"particles": 3, "depth": depth}) for depth in (0, 0.5)]


def springs(x):
    """A stand-in for an expensive potential: the force field's shape is kept by springs between all atoms."""
    rest = torch.as_tensor(molecule_positions()).to(x)
    i, j = torch.triu_indices(len(rest), len(rest), 1)
    return 3e4 * ((x[:, i] - x[:, j]).norm(dim=2) - (rest[i] - rest[j]).norm(dim=1)).square().sum(1)


@cache
def molecule_positions():
    return molecule("hydrogen-sulfide").molecule.positions


def oscillators():
    system, force = openmm.System(), openmm.CustomExternalForce("k*(x^2+y^2+z^2)")
    force.addGlobalParameter("k", 500)
    force.addParticle(system.addParticle(12), [])
    system.addForce(force)
    return [feat.State.from_openmm(system, np.zeros((1, 3)), global_parameters={"k": k}) for k in (500, 1000)]


def difference(states, **options):
    def job(seed):
        with TemporaryDirectory() as folder:
            result = feat.free_energy(*states(), seed=seed, device="cpu", output=folder, **options)
            works = [array for path in sorted(Path(folder).glob("works/*")) for array in np.load(path).values()]
        return result.delta_f, works

    return job


def drawn(sampler, *arguments, **options):
    def job(seed):
        given = [each() if each is molecule else each for each in arguments]
        draw = sampler(*given, seed=seed, device="cpu", target_error=0.05, **options)
        return draw.log_z, [draw.log_weights]

    return job


@cache
def model(seed, shift=0.0, **options):
    x = noise(2000, 2) / 2 + 2 * noise(2000, 1).sign() + shift
    return diffusion.train(x, steps=120, width=32, seed=seed, device="cpu", **options)


def mean_of(function):
    return lambda seed: (float((x := function(seed)).double().mean()), [x])


def transported(seed):
    with TemporaryDirectory() as folder:
        feat.free_energy(state := molecule("hydrogen-sulfide"), seed=seed, device="cpu", output=folder)
        own = diffusion.from_run(folder, state, "cpu")
    return own.log_density(own.sample(8, seed=seed), steps=16, paths=4)


JOBS = {
    "transport": difference(conformers, method="transport"),
    "transport, functions": difference(functions, method="transport"),
    "transport, particles": difference(clusters, method="transport", target_error=0.1),
    "transport, potential": difference(lambda: [molecule("hydrogen-sulfide", potential=springs)]),
    "two-sided": difference(functions, two_sided=True),
    "switching": difference(hydration, method="switching"),
    "switching, regions": difference(conformers, method="switching", target_error=0.2),
    "switching, resampled": difference(hydration, switching=feat.Switching(resample=True)),
    "switching, langevin": difference(functions, switching=feat.Switching(kernel="langevin")),
    "switching, after transport": difference(hydration, switching=feat.Switching(after_transport=True)),
    "switching, openmm": difference(oscillators, target_error=0.2),
    "mbar": difference(hydration, method="mbar"),
    "mbar, regions": difference(conformers, method="mbar", target_error=0.2),
    "ais": drawn(feat.sample, wells, 2),
    "ais, molecule": drawn(feat.sample, molecule, None),
    **{name: drawn(feat.sample, wells, 2, name, training_steps=40) for name in ("cmcd", "nets", "adjoint", "asbs")},
    "mdns": drawn(feat.sample_spins, lambda s: -0.4 * (s * s.roll(1, 1)).sum(1), 8, training_steps=40),
    "density": mean_of(lambda seed: model(seed).log_density(noise(32, 2) + 2, seed=seed)),
    "steer": mean_of(lambda seed: diffusion.steer(model(seed), n=500, beta=3.0, seed=seed).samples),
    "superpose": mean_of(lambda seed: diffusion.superpose([model(seed), model(seed, 1.0)], n=200, seed=seed).samples),
    "mcmc": mean_of(lambda seed: diffusion.mcmc(model(seed, kind="energy"), 200, seed, sweeps=30).samples),
    "finetune": mean_of(
        lambda seed: diffusion.finetune(model(seed), lambda x: x[:, 0], steps=80, seed=seed).sample(200, seed=seed)
    ),
    "from_run": mean_of(transported),
}


def recorded(job, seed):
    began, (value, arrays) = time.monotonic(), job(seed)
    digest = hashlib.sha256(b"".join(np.asarray(array, np.float32).tobytes() for array in arrays)).hexdigest()[:12]
    return {"value": value, "digest": digest, "seconds": time.monotonic() - began}


def compared(runs, earlier):
    earlier = earlier[: len(runs)]
    if [run["digest"] for run in runs] == [run["digest"] for run in earlier]:
        return "identical"
    now, then = (np.array([run["value"] for run in each]) for each in (runs, earlier))
    if len(now) < 2:
        return f"differs, by {now[0] - then[0]:+.2g}"
    error = np.sqrt((now.var(ddof=1) + then.var(ddof=1)) / len(now))
    return f"differs, by {(now.mean() - then.mean()) / error:+.1f} errors"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("record", type=Path)
    parser.add_argument("names", nargs="*", default=list(JOBS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--against", type=Path)
    given = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)
    record = {}
    for name in given.names:
        record[name] = runs = [recorded(JOBS[name], seed) for seed in range(given.seeds)]
        given.record.write_text(json.dumps(record))
        outcome = compared(runs, json.loads(given.against.read_text())[name]) if given.against else ""
        print(f"{name:28} {runs[0]['value']:10.4f} {sum(run['seconds'] for run in runs):6.1f} s  {outcome}", flush=True)
