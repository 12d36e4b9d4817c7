"""Fits the cost model of `method=auto` to this machine's timings, on one core.

    python workflows/benchmarks/fit_costs.py [--write]

`--write` replaces feat/core/costs.json. That can change the method that a seed runs, so run it on a quiet machine,
then run tests/runs/test_choices.py and routes.py.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from kernel import fastest
from scipy.optimize import nnls

import feat
from feat.coordinates.whitening import soft_angles
from feat.core import costs
from feat.core.stages import Stages
from feat.learning.one_sided import OneSidedTransport
from feat.learning.training import STEPS_PER_SLICE, Training
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.exchange import ReplicaExchange
from feat.methods.costs import SIZES
from feat.methods.transport.settings import NetworkSettings
from feat.potentials.context import ContextEnergy

NAMES = ("halothane", "butynol", "paracetamol", "proline", "ibuprofen", "lidocaine", "tripeptide")
ROWS, PATH_STEPS = 1024, 8


def timings(name):
    """Microseconds for each basic operation on one molecule."""
    files = [Path(__file__).parent / "molecules" / name / f"{name}.{kind}" for kind in ("prmtop", "inpcrd")]
    dry, wet = (
        MolecularSampler(feat.State.from_files(*files, solvent=s), torch.device("cpu")) for s in ("vacuum", "obc2")
    )
    frames, generator = dry.sample(Stages(name, 0), "pilot", 0).frames, torch.Generator()
    x, found = frames[:ROWS], {"atoms": frames.shape[1]}
    for key, sampler in (("dry", dry), ("wet", wet)):
        found[key] = fastest(lambda own=sampler.potential: own.evaluate(x), ROWS)
    found["openmm"] = fastest(lambda own=ContextEnergy(dry.state.molecule.system): own(x[:32]), 32)  # noqa: B008

    many, few = (ReplicaExchange(dry.moves, starts, torch.tensor(0.4), generator) for starts in (x[None], x[:3, None]))
    found["jump"] = fastest(
        lambda: many.torsion_moves(many.point, many.weights.expand(ROWS, -1)), ROWS * many.torsion_moves.count
    )
    found["sweep"] = fastest(few.sweep, 1)

    space = dry.space(frames)
    q = space.to_internal(frames)
    own = NetworkSettings.of(q.shape[1], 0, near_gaussian=True)
    module = OneSidedTransport(space, q, soft_angles(q, space.periodic), own.width, own.depth, 0)
    training = Training(module.network, module.field_loss(q, SIZES.batch, generator), 400, own.rate, generator)
    found |= {
        "weights": own.width * q.shape[1],
        "training": fastest(lambda: training.work(1), STEPS_PER_SLICE * SIZES.batch),
    }
    module.fit_kernels(q, generator)
    module.use_steps(PATH_STEPS)
    return found | {"dim": q.shape[1], "path": fastest(lambda: module.forward_paths(256, generator), 256 * PATH_STEPS)}


def fitted(values, *terms):
    """Non-negative coefficients of the terms, with the least relative error."""
    return nnls(np.stack(terms, axis=1) / values[:, None], np.ones(len(values)))[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)
    rows = [timings(name) for name in NAMES]
    t = {key: np.array([row[key] for row in rows], dtype=float) for key in rows[0]}
    ones, pairs = np.ones(len(rows)), t["atoms"] ** 2
    model = dict(zip(("force", "pair"), fitted(t["dry"], ones, pairs), strict=True))
    model["solvent_pair"] = fitted(t["wet"] - t["dry"], pairs)[0]
    model |= {"openmm_slowdown": np.median(t["openmm"] / t["dry"]), "jump": np.median(t["jump"] / t["dry"])}
    model["sweep"] = np.median(t["sweep"])
    model["training"], model["training_weight"] = fitted(t["training"] - t["dry"], ones, t["weights"])
    model["path_step"] = fitted(t["path"] - t["dry"], t["dim"])[0]
    text = json.dumps({key: float(f"{value:.2g}") for key, value in model.items()}, indent=2) + "\n"
    print(text)
    if given.write:
        costs.FILE.write_text(text)
