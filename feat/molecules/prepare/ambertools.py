"""AmberTools' part: GAFF2 types, charges and a prmtop.

The programs run in a scratch folder on files with fixed names, so nothing that a user typed reaches a command line
or a tleap script.
"""

import os
import shlex
import shutil
import subprocess
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from feat import arguments
from feat.errors import InputError
from feat.molecules.connectivity import STRETCH, Pair

PROGRAMS = ("antechamber", "sqm", "parmchk2", "tleap")
# antechamber's own gradient tolerance, 0.0005 kcal/mol/Å, takes far longer for almost the same charges.
# sqm otherwise picks its diagonaliser by timing several, and the charges' last digit then varies from run to run.
OPTIMISED = "qm_theory='AM1', grms_tol=0.1, scfconv=1.d-8, ndiis_attempts=700, diag_routine=1,"
AS_GIVEN = OPTIMISED + " maxcyc=0,"
LEAP_SCRIPT = """\
source leaprc.gaff2
set default PBRadii mbondi2
loadamberparams missing.frcmod
molecule = loadmol2 charged.mol2
saveamberparm molecule out.prmtop out.inpcrd
quit
"""


class ChargeModel(NamedTuple):
    """A set of bond charge corrections to AM1's charges."""

    option: str  # antechamber's
    force_field: str


CHARGE_MODELS = {"abcg2": ChargeModel("abcg2", "GAFF2/ABCG2"), "am1bcc": ChargeModel("bcc", "GAFF2/AM1-BCC")}


def charge_model(name: str) -> ChargeModel:
    return CHARGE_MODELS[arguments.choice(str(name).lower().replace("-", ""), "charges", CHARGE_MODELS)]


def search_path() -> str:
    """A PATH on which AmberTools is found, or InputError with the way to install it."""
    path = os.environ.get("PATH", os.defpath)
    if home := os.environ.get("AMBERHOME"):
        path += os.pathsep + str(Path(home, "bin"))
    if missing := [program for program in PROGRAMS if shutil.which(program, path=path) is None]:
        raise InputError(
            f"This needs AmberTools, and {missing[0]} is not on the PATH. Install it with "
            "`conda install -c conda-forge ambertools` (version 24 or later), then activate that environment or set "
            "AMBERHOME to it: the folder above its bin."
        )
    return path


def run(folder: Path, command: list[str], product: str) -> Path:
    """Run one of the programs in `folder`, and return the file `product` that it must write."""
    environment = {**os.environ, "PATH": search_path(), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    written = folder / product
    if done.returncode or not written.is_file() or not written.stat().st_size:
        last_words = " ".join((done.stderr.strip() or done.stdout).split())[-400:]
        raise InputError(
            f"{command[0]} failed on this molecule: {last_words} Check its structure and charge; if they are right, "
            "make the parameters another way and give the prmtop."
        )
    return written


def with_sybyl_types(mol2: str) -> str:
    """MOL2 text with GAFF atom types, rewritten with the SYBYL types that the format defines."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "gaff.mol2").write_text(mol2, encoding="ascii", errors="replace")
        command = shlex.split("antechamber -i gaff.mol2 -fi mol2 -o sybyl.mol2 -fo mol2 -at sybyl -j 5 -dr no")
        return run(Path(scratch), command, "sybyl.mol2").read_text()


@lru_cache(maxsize=16)  # the poses of a ligand share these
def types_and_charges(
    mol_block: str, charge: int, bonds: tuple[Pair, ...], model: ChargeModel
) -> tuple[list[str], np.ndarray]:
    """Each atom's GAFF2 type and charge, for a molecule in MOL format with this net charge and these bonds."""
    with TemporaryDirectory() as scratch:
        folder, options = Path(scratch), ["-c", model.option, "-nc", str(charge), "-ek"]
        typed = _antechamber(folder, mol_block, [*options, OPTIMISED])
        if _reacted(folder, bonds):  # in the gas phase, a zwitterion hands its proton back
            typed = _antechamber(folder, mol_block, [*options, AS_GIVEN])
    rows = _atom_rows(typed)[1]
    charges = np.array([row[8] for row in rows], dtype=float)
    if not abs(charges.sum() - charge) < 0.05:
        raise InputError(f"The charges sum to {charges.sum():+.2f}, not {charge:+d}. Check the molecule's hydrogens.")
    return [row[5] for row in rows], charges - (charges.sum() - charge) / len(rows)  # spread the rounding error


def parametrise(folder: Path, mol_block: str, types: list[str], charges: list[float]) -> tuple[Path, Path]:
    """Write a prmtop and an inpcrd in the scratch `folder`, for a molecule in MOL format with these atoms."""
    mol2 = _antechamber(folder, mol_block, [])
    table, rows = _atom_rows(mol2)
    lines = [
        " ".join([*row[:5], kind, *row[6:8], f"{charge:.10f}"]) + "\n"
        for row, kind, charge in zip(rows, types, charges, strict=True)
    ]
    (folder / "charged.mol2").write_text(mol2.replace(table, "".join(lines)))
    frcmod = run(folder, shlex.split("parmchk2 -i charged.mol2 -f mol2 -o missing.frcmod -s gaff2"), "missing.frcmod")
    if unknown := [line[:11].strip() for line in frcmod.read_text().splitlines() if "ATTN" in line]:
        raise InputError(
            f"GAFF2 has no parameters for these terms of the molecule, and none like them: {', '.join(unknown)}. "
            "Make the parameters another way and give the prmtop."
        )
    (folder / "leap.in").write_text(LEAP_SCRIPT)
    return run(folder, ["tleap", "-f", "leap.in"], "out.prmtop"), folder / "out.inpcrd"


def _antechamber(folder: Path, mol_block: str, options: list[str]) -> str:
    """MOL2 text with GAFF2 types. `-j 5` keeps the given bond orders; its own guess fails on azolide anions."""
    (folder / "input.sdf").write_text(mol_block)
    command = "antechamber -i input.sdf -fi sdf -o typed.mol2 -fo mol2 -at gaff2 -j 5 -rn MOL -seq n -dr no"
    return run(folder, [*shlex.split(command), *options], "typed.mol2").read_text()


def _reacted(folder: Path, bonds: tuple[Pair, ...]) -> bool:
    """Whether sqm's geometry optimisation broke a bond."""
    before = np.array([row[2:5] for row in _atom_rows((folder / "typed.mol2").read_text())[1]], dtype=float)
    lines = [line for line in (folder / "sqm.pdb").read_text().splitlines() if line.startswith(("ATOM", "HETATM"))]
    after = np.array([[line[30:38], line[38:46], line[46:54]] for line in lines], dtype=float)
    i, j = np.array(bonds).T
    return bool(
        any(np.linalg.norm(after[i] - after[j], axis=1) > STRETCH * np.linalg.norm(before[i] - before[j], axis=1))
    )


def _atom_rows(mol2: str) -> tuple[str, list[list[str]]]:
    """The atom table of antechamber's MOL2 text, whole and as rows of fields."""
    table = mol2.partition("@<TRIPOS>ATOM\n")[2].partition("@<TRIPOS>")[0]
    return table, [line.split() for line in table.splitlines()]
