"""The batched kernel against OpenMM's fastest platform: microseconds per force, on one thread.

    python workflows/benchmarks/kernel.py

OpenMM is timed inside its own integrator, with no Python between steps. The kernel is timed on whole calls from
Python, which return every replica's energy and forces.
"""

import time
from pathlib import Path

import openmm
import torch
from commands import header, row

from feat.molecules.files import load_molecule
from feat.potentials.force_field import make_potential

HERE = Path(__file__).parent
DIPEPTIDE, TRIPEPTIDE = (
    HERE / "../../systems/alanine-dipeptide/alanine-dipeptide",
    HERE / "molecules/tripeptide/tripeptide",
)
FILES = {
    "dipeptide": (f"{DIPEPTIDE}.prmtop", f"{DIPEPTIDE}.crd"),
    "tripeptide": (f"{TRIPEPTIDE}.prmtop", f"{TRIPEPTIDE}.inpcrd"),
}


def fastest(call, count):
    """The best of five timings of `call`, in microseconds for each of the `count` forces that it computes."""
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return min(seconds) / count * 1e6


def with_openmm(molecule, platform):
    integrator, options = openmm.VerletIntegrator(1e-4), {"Threads": "1"} if platform == "CPU" else {}
    context = openmm.Context(molecule.system, integrator, openmm.Platform.getPlatformByName(platform), options)
    context.setPositions(molecule.positions)
    return fastest(lambda: integrator.step(200), 200), platform


def with_kernel(molecule):
    potential = make_potential(molecule, (), torch.device("cpu"))
    x = torch.as_tensor(molecule.positions).float() + 0.002 * torch.randn(512, len(molecule.positions), 3)
    return fastest(lambda: [potential.evaluate(x) for _ in range(20)], 20 * len(x))


if __name__ == "__main__":
    torch.set_num_threads(1)
    header("molecule", "solvent", "OpenMM, µs", "kernel, µs", "ratio")
    for name, files in FILES.items():
        for solvent in ("vacuum", "obc2", "gbn2"):
            molecule = load_molecule(*files, solvent=solvent)
            (theirs, platform), ours = (
                min(with_openmm(molecule, p) for p in ("Reference", "CPU")),
                with_kernel(molecule),
            )
            row(name, solvent, f"{theirs:.1f} ({platform})", f"{ours:.2f}", f"{theirs / ours:.0f}×")
