"""From a topology file and a coordinate file to a checked `Molecule`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from feat import arguments
from feat.errors import InputError
from feat.molecules.checks import from_openmm, supported_topology
from feat.molecules.files.amber import read_amber, read_origin
from feat.molecules.files.charmm import read_charmm
from feat.molecules.files.coordinates import PDB_SUFFIXES, read_coordinates
from feat.molecules.files.gromacs import read_gromacs
from feat.molecules.files.matching import fit_frames, named_topology
from feat.molecules.files.pdb import read_pdb
from feat.molecules.files.reading import existing_file, read_text
from feat.molecules.files.serialized import read_system
from feat.molecules.molecule import Molecule
from feat.molecules.solvent import (
    MAX_DIELECTRIC,
    MODELS,
    remove_polar_solvation,
    repair_solvent,
    set_dielectric,
    set_solvent,
    solvent_name,
    solvents_of,
)

FORMATS = {
    ".prmtop": "AMBER",
    ".parm7": "AMBER",
    ".top": "GROMACS",
    ".psf": "CHARMM",
    ".xml": "OpenMM System",
    **dict.fromkeys(PDB_SUFFIXES, "PDB"),
}


def load_molecule(
    topology: str | Path,
    coordinates: str | Path | None = None,
    *,
    solvent: str | None = None,
    forcefield: Sequence[str | Path] = (),
    parameters: Sequence[str | Path] = (),
    include_dir: str | Path | None = None,
    polar_solvation: bool = True,
    dielectric: float | None = None,
) -> Molecule:
    """Build one flexible molecule, with no cutoff and no constraints, or raise InputError.

    Args:
        topology: an AMBER prmtop, a PDB file, a GROMACS top, a CHARMM psf or a serialised OpenMM System.
        coordinates: one structure; a PDB topology has its own. Atoms are matched by name where there are names.
        solvent: one of SOLVENTS. None leaves it to the files: vacuum, unless they bring a solvent model.
        forcefield: for a PDB file, paths of force-field XML files or names of those that come with OpenMM.
        parameters: for a psf, its .rtf, .prm and .str files.
        include_dir: for a top, where else to look for included files.
        polar_solvation: if False, the solvent sees no charges, and only its surface-area term stays.
        dielectric: the solvent's dielectric constant, if it is not water's.
    """
    solvent = solvent_name(solvent)
    path = existing_file(topology, "topology")
    kind = _format_of(path)
    for option, owner, value in (
        ("forcefield", "PDB", forcefield),
        ("parameters", "CHARMM", parameters),
        ("include_dir", "GROMACS", include_dir),
    ):
        if value and kind != owner:
            raise InputError(f"`{option}` is for a {owner} topology and would do nothing for {path}. Remove it.")
    if coordinates is None and kind != "PDB":
        raise InputError(f"{path} holds no coordinates. Give a file with one structure under `coordinates`.")
    structure = path if coordinates is None else existing_file(coordinates, "coordinate")

    if kind == "AMBER":
        system, atoms = read_amber(path, solvent)
    elif kind == "PDB":
        system, atoms = read_pdb(path, _listed(forcefield))
    elif kind == "GROMACS":
        system, atoms = read_gromacs(path, include_dir)
    elif kind == "CHARMM":
        system, atoms = read_charmm(path, _listed(parameters), solvent)
    else:
        system, atoms = read_system(path), None
    frames = read_coordinates(structure)
    if atoms is None and frames.names is not None and len(frames.names) == system.getNumParticles():
        atoms = named_topology(frames.names)
    atoms = supported_topology(system, atoms)
    positions = fit_frames(frames, system, atoms, structure)[0]

    notes, own_solvent = [], bool(solvents_of(system))
    no_radii = kind == "AMBER" and solvent in MODELS and not own_solvent
    # HCT takes the radii that `feat prepare` writes, like OBC, so that losing them from a prmtop changes nothing.
    set_solvent(system, atoms, solvent, radii="obc2" if no_radii and solvent == "hct" else None)
    if no_radii:
        radii = {"gbn": "bondi", "gbn2": "mbondi3"}.get(str(solvent), "mbondi2")
        notes.append(f"The prmtop has Born radii that are zero or missing, so all atoms have those of {radii}.")
    if kind != "OpenMM System" or not own_solvent:  # a System's own force is never changed
        notes += repair_solvent(system, atoms)
    if not polar_solvation:
        remove_polar_solvation(system)
    if dielectric is not None:
        set_dielectric(system, arguments.number(dielectric, "dielectric", 1, MAX_DIELECTRIC))
    origin = read_origin(path) if kind == "AMBER" else {}
    return replace(from_openmm(system, positions, atoms), notes=tuple(notes), **origin)


def _format_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if "%FLAG POINTERS" in read_text(path):  # AMBER's files also go by .top, .parm and .prm7
        return "AMBER"
    if suffix in (".sdf", ".mol", ".mol2", ".smi"):
        raise InputError(f"{path} holds no force-field parameters. Make them with `feat prepare {path}`.")
    if suffix not in FORMATS:
        raise InputError(f"Cannot tell the format of the topology {path}. Give one of: {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def _listed(files: Sequence[str | Path] | Path) -> Sequence[str | Path]:
    return [files] if isinstance(files, str | Path) else files
