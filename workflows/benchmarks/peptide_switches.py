"""A check on a finished run of a confined peptide: plain switches between its two states, from the run's own frames.

    python workflows/benchmarks/peptide_switches.py runs/chignolin [--paths 128] [--steps 150]

It shares the run's sampling and nothing else: no map, no network and no absolute free energy.
"""

import argparse
import time
from pathlib import Path

import mdtraj
import torch

import feat
from feat.cli.execute import states_of
from feat.cli.plan import read_job_file
from feat.coordinates.zmatrix import ZMatrix
from feat.core.batches import spread
from feat.mcmc.annealing import Annealing
from feat.mcmc.integrators import InternalLeapfrog, mean_hessian
from feat.mcmc.moves import Moves
from feat.molecules.graph import bond_graph
from feat.potentials.force_field import make_potential
from feat.runs.folder import file_stem, read_result
from feat.states.transformations import between_molecules

STEP_SIZE = 9e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--paths", type=int, default=128, help="in each direction")
    parser.add_argument("--steps", type=int, default=150)
    given = parser.parse_args()
    began, generator = time.process_time(), torch.Generator().manual_seed(0)
    a, b = states_of(read_job_file(given.run / "config.yaml").job())
    chains = read_result(given.run).metrics["chains"][a.name]
    files = [given.run / "samples" / f"{file_stem(k, state.name)}.dcd" for k, state in enumerate((a, b))]
    frames = [torch.as_tensor(mdtraj.load(f, top=f.with_suffix(".pdb")).xyz).unflatten(0, (-1, chains)) for f in files]
    rounds = given.paths // chains
    starts = [spread(x, rounds).transpose(0, 1).flatten(0, 1) for x in frames]
    transformation, zmatrix = between_molecules(a, b, starts), ZMatrix.plan(bond_graph(a.molecule), starts[0])
    vacuum = make_potential(a.molecule, (), torch.device("cpu"))
    hessian = mean_hessian(vacuum, zmatrix, starts[0], a.kt, generator)
    moves = Moves.of(
        transformation.potential, transformation.jumps, InternalLeapfrog(transformation.potential, zmatrix, hessian)
    )
    schedule = torch.linspace(0, 1, given.steps + 1)
    annealing = Annealing(
        moves, transformation.weights(schedule.double()), torch.full_like(schedule, STEP_SIZE), 20, generator
    )
    works = [annealing.run(x, way)[0].numpy() for x, way in zip(starts, (1, -1), strict=True)]
    labels = torch.arange(chains).repeat_interleave(rounds).numpy()
    leg = feat.crooks(*works, forward_chains=labels, reverse_chains=labels).legs[0]
    print(f"{leg.estimate}, overlap {leg.overlap:.2f}, bounds {leg.bounds}, {time.process_time() - began:.0f} CPU s")


if __name__ == "__main__":
    main()
