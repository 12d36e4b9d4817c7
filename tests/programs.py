"""Energies from GROMACS and sander themselves. Tests that use them are skipped where they are not installed."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

needs_gromacs = pytest.mark.skipif(shutil.which("gmx") is None, reason="GROMACS is not on the PATH")
needs_amber = pytest.mark.skipif(shutil.which("antechamber") is None, reason="AmberTools is not on the PATH")

# Plain Coulomb and Lennard-Jones, in a box so wide that no pair reaches the cutoff.
CUTOFF = 6.0
MDP = f"""nsteps = 0
continuation = yes
rcoulomb = {CUTOFF}
rvdw = {CUTOFF}
rlist = {CUTOFF}
verlet-buffer-tolerance = -1
coulomb-modifier = none
vdw-modifier = none
"""


def run(folder, *command, text=""):
    done = subprocess.run(list(map(str, command)), cwd=folder, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def gromacs_energy(top, gro, folder):
    """The potential energy in kJ/mol."""
    lines = Path(gro).read_text().rstrip().splitlines()
    (folder / "wide.gro").write_text("\n".join([*lines[:-1], "14 14 14\n"]))
    (folder / "zero.mdp").write_text(MDP)
    run(folder, "gmx", "grompp", "-f", "zero.mdp", "-c", "wide.gro", "-p", top, "-maxwarn", "20")
    run(folder, "gmx", "mdrun", "-nt", "1", "-nb", "cpu", "-deffnm", "topol")
    run(folder, "gmx", "energy", "-f", "topol.edr", text="Potential\n")
    return float(np.loadtxt(folder / "energy.xvg", comments=("#", "@"), ndmin=2)[0, 1])


def sander_solvation(prmtop, inpcrd, igb, folder):
    """The polar solvation energy in kJ/mol."""
    (folder / "mdin").write_text(f"one energy\n &cntrl imin=1, maxcyc=0, ntb=0, igb={igb}, cut=999, rgbmax=999 /\n")
    run(folder, "sander", "-O", "-p", prmtop, "-c", inpcrd)
    return 4.184 * float(re.search(r"EGB\s*=\s*(\S+)", (folder / "mdout").read_text())[1])
