"""What a hydration free energy of ±0.1 kcal/mol costs in GROMACS on two cores. Needs `gmx` and ParmEd.

    python workflows/benchmarks/gromacs_hydration.py [--picoseconds 100] [MOLECULE ...]

The set-up is as cheap as GROMACS allows: the smallest rhombic dodecahedron for a 0.8 nm cutoff, heavy hydrogens, 4 fs
steps, twelve windows, and the faster of PME and reaction field. Each window is cut into ten blocks, whose spread gives
the error; the time is then scaled as 1/error². Neither set-up, nor equilibration, nor any bias is charged to it.
"""

import argparse
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import parmed
from commands import header, row
from solvation import FOLDER, REPEATED

STERICS = (0, 0.08, 0.16, 0.22, 0.28, 0.34, 0.42, 0.55, 0.75, 1, 1, 1)
CHARGES = (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.55, 1)
BLOCKS, SETTLING = 10, 6  # and ps
MDP = """integrator = {integrator}
dt = 0.004
nsteps = {steps}
mass-repartition-factor = 3
constraints = h-bonds
coulombtype = {coulomb}
epsilon-rf = 0
rcoulomb = 0.8
rvdw = 0.8
fourierspacing = 0.13
ewald-rtol = 1e-4
verlet-buffer-tolerance = 0.02
nstlist = 10
dispcorr = enerpres
tcoupl = v-rescale
tc-grps = system
tau-t = 1
ref-t = 298.15
gen-vel = yes
gen-temp = 298.15
pcoupl = c-rescale
tau-p = 1
nstpcouple = 10
ref-p = 1.01325
compressibility = 5e-5
free-energy = yes
couple-moltype = {name}
couple-lambda0 = none
couple-lambda1 = vdw-q
couple-intramol = yes
sc-alpha = 0.5
vdw-lambdas = {sterics}
coul-lambdas = {charges}
init-lambda-state = {window}
nstcalcenergy = 50
nstdhdl = 50
dhdl-derivatives = no
"""
WATER = """[ moleculetype ]
SOL 2
[ atoms ]
1 OW 1 SOL OW 1 -0.834 15.9994
2 HW 1 SOL HW1 1 0.417 1.008
3 HW 1 SOL HW2 1 0.417 1.008
[ settles ]
1 1 0.09572 0.15139
[ exclusions ]
1 2 3
2 1 3
3 1 2
"""


def gmx(folder, *arguments):
    command = ["gmx", *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    if done.returncode:
        raise SystemExit(done.stderr[-2000:])


def build(folder, molecule):
    """Returns the name of the solute's molecule type."""
    stem = FOLDER / molecule / molecule
    solute = parmed.load_file(f"{stem}.prmtop", f"{stem}.inpcrd")
    solute.save(str(folder / "topol.top"))
    solute.save(str(folder / "solute.gro"))
    text = (folder / "topol.top").read_text().replace("[ system ]", WATER + "[ system ]")
    types = "OW 8 15.9994 0 A 0.315075 0.635968\nHW 1 1.008 0 A 0 0\n"
    (folder / "topol.top").write_text(text.replace("[ moleculetype ]", types + "[ moleculetype ]", 1))
    x = solute.coordinates / 10
    edge = max(1.9, np.linalg.norm(x[:, None] - x, axis=-1).max() + 0.8)
    gmx(folder, "editconf", "-f", "solute.gro", "-o", "box.gro", "-bt", "dodecahedron", "-box", edge * 1.03)
    gmx(folder, "solvate", "-cp", "box.gro", "-p", "topol.top", "-o", "wet.gro")
    return solute.residues[0].name


def simulate(folder, name, start, label, window, picoseconds, coulomb="PME", integrator="md"):
    """Returns the seconds that mdrun itself reports."""
    lambdas = {"sterics": " ".join(map(str, STERICS)), "charges": " ".join(map(str, CHARGES))}
    settings = {"steps": round(picoseconds / 0.004), "coulomb": coulomb, "integrator": integrator, "window": window}
    (folder / f"{label}.mdp").write_text(MDP.format(name=name, **lambdas, **settings))
    gmx(folder, "grompp", "-f", f"{label}.mdp", "-c", start, "-o", label, "-po", f"{label}-out", "-maxwarn", 5)
    gmx(folder, "mdrun", "-deffnm", label, "-nt", 1, "-nb", "cpu", *["-nstlist", 10] * (integrator == "md"))
    found = re.search(r"Time:\s+\S+\s+(\S+)", (folder / f"{label}.log").read_text())
    return float(found[1]) if found else 0.0


def block_means(folder, window):
    """This window's share of the trapezoid sum over energy gaps, in each block and in kcal/mol."""
    rows = np.loadtxt(folder / f"w{window}.xvg", comments=("#", "@"))
    gaps = rows[rows[:, 0] > SETTLING, 1:-1]  # to the neighbours and itself, without pV
    return np.array([block.mean() for block in np.array_split((gaps[:, -1] - gaps[:, 0]) / 2 / 4.184, BLOCKS)])


def measure(molecule, picoseconds):
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        run = partial(simulate, folder := Path(scratch), build(folder, molecule))
        run("wet.gro", "minimum", len(STERICS) - 1, 1, integrator="steep")
        kinds = ("PME", "reaction-field")
        trials = dict(
            zip(kinds, pool.map(lambda c: run("minimum.gro", c, len(STERICS) - 1, 12, c), kinds), strict=True)
        )
        best, windows = min(trials, key=trials.get), range(len(STERICS))
        seconds = sum(pool.map(lambda k: run(f"{best}.gro", f"w{k}", k, SETTLING + picoseconds, best), windows))
        error = np.sqrt(sum(block_means(folder, k).var(ddof=1) for k in windows) / BLOCKS)
    sampling = seconds / 2 * picoseconds / (SETTLING + picoseconds)
    steps = ", ".join(f"{value / 3000 * 1e6:.0f}" for value in trials.values())
    row(molecule, steps, f"{sampling:.0f}", f"{error:.2f}", f"{sampling * (error / 0.1) ** 2:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("molecules", nargs="*", default=REPEATED)
    parser.add_argument("--picoseconds", type=float, default=100, help="in each window")
    given = parser.parse_args()
    header("molecule", "µs a step: PME, reaction field", "seconds", "error", "seconds for ±0.1")
    for each in given.molecules:
        measure(each, given.picoseconds)
