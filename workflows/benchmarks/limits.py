"""Runs each stated limit under a cap on memory and time, and then goes just past it.

    python workflows/benchmarks/limits.py [WORD ...]    # only the rows whose names have one of these words

Runs get `max_minutes` of one half, so this shows that they start, keep to the clock and end in a verdict. It needs
AmberTools on the PATH, and 21 GB of disk.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import generated
from commands import header, python, row

from feat.molecules.files import load_molecule
from feat.molecules.trajectory import write_frames

DIPEPTIDE = [
    str(Path(__file__).parents[2] / f"systems/alanine-dipeptide/alanine-dipeptide.{end}") for end in ("prmtop", "crd")
]
GIGABYTES, SECONDS = 8, 600
_CAPPED = f"""
import importlib, json, resource, signal
resource.setrlimit(resource.RLIMIT_DATA, ({GIGABYTES} << 30,) * 2)
signal.alarm({SECONDS})
import feat
def well(x): return x.square().sum(1) / 2
def normal(*shape): import torch; return torch.randn(shape, generator=torch.Generator().manual_seed(0))
def cli(name, *arguments):
    sys.exit(importlib.import_module("feat.cli." + name).main(list(arguments)))
def analyze(*arguments): cli("analyze", "--json", *arguments)
def sweep(jobs):
    from feat.cli import plan
    plan.sweep_jobs(plan.read_request(["experiment=aldp_heating", f"seed=range({{jobs}})"]))
def fluid(count):
    import numpy, openmm
    system, force, side = openmm.System(), openmm.NonbondedForce(), int(count ** (1 / 3)) + 1
    for _ in range(count): system.addParticle(40), force.addParticle(0, 0.34, 1)
    force.setNonbondedMethod(force.CutoffPeriodic), force.addGlobalParameter("charge", 0)
    force.addParticleParameterOffset("charge", 0, 1, 0, 0)
    system.addForce(force), system.setDefaultPeriodicBoxVectors(*0.4 * side * numpy.eye(3))
    positions = 0.4 * numpy.indices([side] * 3).reshape(3, -1).T[:count]
    feat.State.from_openmm(system, positions, global_parameters={{"charge": 1}})
try:
    found = eval(sys.argv[1])
    print(json.dumps({{"verdict": getattr(found, "verdict", "done")}}))
except feat.InputError:
    print(json.dumps({{"verdict": "refused"}}))
"""


def peptide(folder: Path, atoms: int, solvent: str = "vacuum") -> str:
    """A capped chain of alanines (10 atoms) and glycines (7), as the code for its state."""
    glycines = next(count for count in range(10) if (atoms - 12 - 7 * count) % 10 == 0)
    sequence = "\n".join(["ACE", *["ALA"] * ((atoms - 12 - 7 * glycines) // 10), *["GLY"] * glycines, "NME"])
    script = f"source leaprc.protein.ff14SB\nset default PBradii mbondi2\nm = sequence {{ {sequence} }}\n"
    (folder / "leap.in").write_text(f"{script}saveamberparm m {atoms}.prmtop {atoms}.inpcrd\nquit\n")
    subprocess.run(["tleap", "-f", "leap.in"], cwd=folder, check=True, capture_output=True)
    return f"feat.State.from_files('{folder}/{atoms}.prmtop', '{folder}/{atoms}.inpcrd', solvent='{solvent}')"


def hydration(method: str, folder: Path, atoms: int) -> str:
    states = f"{peptide(folder, atoms)}, {peptide(folder, atoms, 'obc2')}"
    return f"feat.free_energy({states}, method='{method}', max_minutes=0.5)"


def works(folder: Path, megabytes: int) -> str:
    forward, reverse = generated.lists(folder, 10_000)
    for path in (forward, reverse):
        text = path.read_text()
        path.write_text(text * (megabytes * 10**6 // len(text)))
    return f"analyze('--forward', '{forward}', '--reverse', '{reverse}', '--unit', 'kT')"


def windows(folder: Path, megabytes: int) -> str:
    paths = generated.windows(folder, 40, 1000)
    for path in paths:
        lines = path.read_text().splitlines()
        rows = [line.partition(" ")[2] for line in lines[-1000:]]
        body = (f"{k} {rows[k % 1000]}" for k in range(megabytes * 10**6 // 40 // min(map(len, rows))))
        text = "\n".join([*lines[:-1000], *body])[: megabytes * 10**6 // 40]
        path.write_text(text[: text.rindex("\n") + 1])
    return f"analyze('--windows', *{list(map(str, paths))})"


def polyether(folder: Path, atoms: int) -> str:
    """An alcohol, whose units have seven atoms or three."""
    ethers = next(count for count in (18, 19, 20) if (atoms - 3 - 7 * count) % 3 == 0)
    return f"cli('prepare', '{'C' * ((atoms - 3 - 7 * ethers) // 3)}{'OCC' * ethers}O', '--output', '{folder}/{atoms}')"


def _dipeptide_frame(folder: Path) -> tuple[Path, Path]:
    """One frame as a DCD file and as a PDB file."""
    molecule = load_molecule(*DIPEPTIDE)
    write_frames(folder / "frame.dcd", molecule.positions[None], molecule)
    return folder / "frame.dcd", folder / "frame.pdb"


def models(argument: str, folder: Path, megabytes: int) -> str:
    atoms = "".join(line for line in _dipeptide_frame(folder)[1].open() if line.startswith(("ATOM", "HETATM")))
    count = megabytes * 10**6 // (len(atoms) + 22)
    (folder / "models.pdb").write_text("".join(f"MODEL {k + 1:8d}\n{atoms}ENDMDL\n" for k in range(count)))
    files = {"topology": DIPEPTIDE[0], "coordinates": DIPEPTIDE[1], argument: f"{folder}/models.pdb"}
    return f"feat.State.from_files(**{files})"


def dcd(folder: Path, gigabytes: int) -> str:
    path, size = _dipeptide_frame(folder)[0], 3 * 4 * (22 + 2)
    block = path.read_bytes()[-size:] * (10**7 // size - 1)
    with path.open("ab") as file:
        file.writelines([block] * (100 * gigabytes))
    return f"feat.State.from_files(*{DIPEPTIDE}, trajectory='{path}')"


def call(template: str) -> Callable[[Path, int], str]:
    return lambda folder, size: template.format(size=size, state="{state}" in template and peptide(folder, size))


LIMITS = {
    "atoms, transport": (300, partial(hydration, "transport")),
    "atoms, switching": (500, partial(hydration, "switching")),
    "atoms, mbar": (500, partial(hydration, "mbar")),
    "atoms, reading": (5000, call("{state}")),
    "states": (
        200,
        call("feat.free_energy(*[feat.State.from_energy(well, normal(2000, 3))] * {size}, max_minutes=0.5)"),
    ),
    "dimensions, transport": (
        2000,
        call("feat.free_energy(feat.State.from_energy(well, normal(10_000, {size})), max_minutes=0.5)"),
    ),
    "particles, transport": (
        500,
        call("feat.free_energy(feat.State.from_model('cluster', dict(particles={size}, depth=1)), max_minutes=0.5)"),
    ),
    "dimensions, sample": (1000, call("feat.sample(well, {size}, max_minutes=0.5)")),
    "atoms, sample": (300, call("feat.sample({state}, max_minutes=0.5)")),
    "spins": (1024, call("feat.sample_spins(lambda s: (s * s.roll(1, 1)).sum(1) / 4, {size}, max_minutes=0.5)")),
    "dimensions, diffusion": (2000, call("feat.diffusion.train(normal(10_000, {size}), max_minutes=0.5).sample(100)")),
    "atoms, diffusion": (100, call("feat.diffusion.train_molecule({state}, max_minutes=0.5).sample(100)")),
    "MB in a file of works": (200, works),
    "MB of λ windows": (2000, windows),
    "atoms, prepare": (150, polyether),
    "particles, to load for OpenMM": (500_000, call("fluid({size})")),
    "MB of coordinates": (32, partial(models, "coordinates")),
    "MB of a text trajectory": (100, partial(models, "trajectory")),
    "GB of a binary trajectory": (20, dcd),
    "jobs, to plan a sweep": (10_000, call("sweep({size})")),
}

if __name__ == "__main__":
    header("limit", "size", "at the limit", "seconds", "MB", "just past it", "seconds")
    for name, (size, code) in LIMITS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                at, past = (python(_CAPPED, code(Path(folder), each)) for each in (size, size + 1))
            cells = (
                at.get("verdict", "done"),
                f"{at['wall']:.0f}",
                f"{at['megabytes']:,.0f}",
                past["verdict"],
                f"{past['wall']:.1f}",
            )
            row(name, f"{size:,}", *cells)
