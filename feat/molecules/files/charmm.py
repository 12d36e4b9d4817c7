"""CHARMM psf files with their parameters."""

from collections.abc import Sequence
from pathlib import Path

import openmm
from openmm import app

from feat.errors import InputError
from feat.molecules.files.reading import FLEXIBLE, existing_file, read_text, reading, text_file
from feat.molecules.solvent import implicit_solvent

# Atom types come before the parameters that use them, and stream files add to both.
READERS = {
    (".rtf", ".top"): app.CharmmParameterSet.readTopologyFile,
    (".par", ".prm"): app.CharmmParameterSet.readParameterFile,
    (".str",): app.CharmmParameterSet.readStreamFile,
}


def read_charmm(
    path: Path, parameters: Sequence[str | Path], solvent: str | None
) -> tuple[openmm.System, app.Topology]:
    """The System with its solvent."""
    if not parameters:
        raise InputError(f"{path} holds no parameters. List the .rtf, .prm and .str files under `parameters`.")
    with reading(path, "a CHARMM psf"), text_file(read_text(path)) as name:
        psf = app.CharmmPsfFile(name)
    parameter_set = _read_parameters([existing_file(file, "parameter") for file in parameters])
    with reading(path, "a psf with these parameters", "List all its .rtf, .prm and .str files under `parameters`."):
        model = None if psf.lonepair_list else implicit_solvent(solvent)  # `set_solvent` then says why not
        return psf.createSystem(parameter_set, implicitSolvent=model, **FLEXIBLE), psf.topology


def _read_parameters(paths: list[Path]) -> app.CharmmParameterSet:
    kinds = [_kind(path) for path in paths]
    parameter_set = app.CharmmParameterSet()
    for suffixes, read in READERS.items():
        for path, kind in zip(paths, kinds, strict=True):
            if kind in suffixes:
                advice = "Check that it is complete, and that the file with its atom types is listed too."
                with reading(path, "CHARMM parameters", advice), text_file(read_text(path)) as name:
                    read(parameter_set, name)
    return parameter_set


def _kind(path: Path) -> str:
    name, kind = path.name.lower(), path.suffix.lower()
    if kind == ".inp":  # older distributions: par_all27_prot_na.inp, top_all27_prot_na.inp
        kind = ".par" if "par" in name else ".top" if "top" in name else kind
    if not any(kind in suffixes for suffixes in READERS):
        raise InputError(f"Cannot tell what the parameter file {path} holds. End its name in .rtf, .prm or .str.")
    return kind
