"""A molecule's frames, read from any trajectory that mdtraj knows and written as DCD."""

import ctypes
import logging
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from openmm import app

from feat.errors import InputError
from feat.molecules.connectivity import bond_lengths, bond_pairs, describe
from feat.molecules.files.matching import AtomName, Frames, fit_frames, require_atom_count, require_finite
from feat.molecules.files.pdb import format_pdb
from feat.molecules.files.reading import existing_file, read_text, reading, text_file
from feat.molecules.molecule import Molecule
from feat.storage import atomic, write_atomic

log = logging.getLogger(__name__)

MAX_FRAMES = 100_000
MAX_POSITIONS = 10_000_000  # frames times atoms: 240 MB as float64
CHUNK_POSITIONS = 200_000
BINARY = {".dcd", ".xtc", ".trr", ".nc", ".ncdf", ".netcdf", ".h5", ".hdf5", ".dtr"}
MAX_BINARY_MEGABYTES, MAX_OTHER_MEGABYTES = 20_000, 100
TEXT = {".pdb", ".gro", ".cif", ".mol2", ".crd", ".mdcrd", ".xyz", ".lammpstrj"}
# Formats that mdtraj reads a piece at a time.
STREAMED = BINARY | {".crd", ".mdcrd", ".xyz", ".xyz.gz", ".lammpstrj"}
# Formats that hold only coordinates, so that mdtraj needs our topology.
NAMELESS = (STREAMED - {".h5", ".hdf5"}) | {".inpcrd", ".restrt", ".rst7", ".ncrst", ".stk", ".xml"}
DCD_COUNT_OFFSET = 8
ADVICE = "If it was cut short, copy it again or save its complete frames in a new file."


def read_frames(path: str | Path, molecule: Molecule, max_frames: int = MAX_FRAMES) -> np.ndarray:
    """The trajectory as (frames, atoms, 3) in nm, in time order, in the molecule's atom order and in one piece.

    Past `max_frames` (fewer above 100 atoms), every second, fourth, ... frame of the whole file is kept.
    """
    if molecule.with_sites:
        return read_frames(path, molecule.with_sites, max_frames)[:, : len(molecule.positions)]
    path = Path(path)
    kind = "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:]).lower()
    if not (kind == ".dtr" and path.is_dir()):
        existing_file(path, "trajectory", MAX_BINARY_MEGABYTES if kind in BINARY else MAX_OTHER_MEGABYTES)
    limit = max(1, min(max_frames, MAX_POSITIONS // len(molecule.positions)))
    with silenced(), reading(path, "a trajectory", ADVICE):
        frames, count, stride = _thinned(_chunks(path, kind, molecule), limit, path)
    if kind == ".dcd" and (promised := _frames_in_dcd_header(path)) > count:
        raise InputError(f"{path} is truncated: its header has {promised} frames, its body {count}. {ADVICE}")
    if stride > 1:
        log.info("%s has more than %d frames; keeping one in %d", path, limit, stride)
    xyz = fit_frames(frames, molecule.system, molecule.topology, path)
    _require_intact(xyz, molecule, path, stride)
    return xyz


def write_frames(path: str | Path, frames: np.ndarray, molecule: Molecule) -> None:
    """Write (frames, atoms, 3) in nm as the DCD file `path`, and the first frame as a PDB file beside it."""
    path, frames = Path(path), np.asarray(frames)
    if frames.shape[1:] != molecule.positions.shape or not len(frames):
        raise ValueError(f"Expected frames of shape (n, {len(molecule.positions)}, 3), not {frames.shape}.")
    # A frame is three Fortran records (x, y, z, in Å). Writing them at once is far faster than frame by frame.
    atoms = frames.shape[1]
    records = np.empty((len(frames), 3), dtype=[("open", "<i4"), ("values", "<f4", atoms), ("close", "<i4")])
    records["open"] = records["close"] = 4 * atoms
    records["values"] = 10 * frames.transpose(0, 2, 1)
    with atomic(path) as temporary, temporary.open("wb") as file:
        app.DCDFile(file, molecule.topology, dt=1.0)  # the header
        file.write(records.tobytes())
        file.seek(DCD_COUNT_OFFSET)
        file.write(struct.pack("<i", len(frames)))
    write_atomic(path.with_suffix(".pdb"), format_pdb(molecule.topology, frames[0].astype(np.float64)))


def _chunks(path: Path, kind: str, molecule: Molecule) -> Iterator[Any]:
    """The file as mdtraj Trajectories, in order. Only those of a format with names have a topology."""
    import mdtraj

    if kind not in mdtraj.FormatRegistry.loaders:
        known = ", ".join(sorted(mdtraj.FormatRegistry.loaders))
        raise InputError(f"Cannot tell the format of the trajectory {path}. End its name in one of: {known}.")
    atoms = len(molecule.positions)
    ours = [mdtraj.Topology.from_openmm(molecule.topology)] if kind in NAMELESS else []
    with ExitStack() as stack:
        name = str(path.absolute())
        if kind in TEXT:
            name = stack.enter_context(text_file(read_text(path), f"trajectory{kind}"))
        if kind not in STREAMED:
            chunks = iter([mdtraj.FormatRegistry.loaders[kind](name, *ours)])
        else:
            reader = mdtraj.FormatRegistry.fileobjects[kind]
            options = {"n_atoms": atoms} if kind in (".crd", ".mdcrd") else {}
            with closing(reader(name, **options)) as file:
                first = file.read(n_frames=1)
                first = first[0] if isinstance(first, tuple) and first else first
            if not len(first):
                return
            require_atom_count(first.shape[1], molecule.topology, path)
            file = stack.enter_context(closing(reader(name, **options)))
            chunks = iter(lambda: file.read_as_traj(*ours, n_frames=CHUNK_POSITIONS // atoms), None)
        for chunk in chunks:
            if not len(chunk):
                return
            if ours:
                chunk.topology = None
            if kind == ".trr":  # a frame with velocities or forces alone reads as zeros
                chunk = chunk[chunk.xyz.any(axis=(1, 2))]
            if len(chunk):
                yield chunk


def _thinned(chunks: Iterator[Any], limit: int, path: Path) -> tuple[Frames, int, int]:
    """At most `limit` evenly spaced frames, the count of all frames, and the stride, which doubles as needed."""
    kept: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # frame numbers, coordinates, boxes
    seen, stride, topology = 0, 1, None
    for chunk in chunks:
        require_finite(chunk.xyz, path, seen)
        boxes = np.zeros((len(chunk), 3, 3)) if chunk.unitcell_lengths is None else chunk.unitcell_vectors
        kept.append((seen + np.arange(len(chunk)), chunk.xyz, boxes))
        seen, topology, before = seen + len(chunk), chunk.topology, stride
        while seen > limit * stride:
            stride *= 2
        start = 0 if stride > before else -1
        kept[start:] = [(n[n % stride == 0], x[n % stride == 0], b[n % stride == 0]) for n, x, b in kept[start:]]
    if not seen:
        raise InputError(f"{path} holds no frames. Check that the simulation wrote any.")
    _, xyz, boxes = (np.concatenate(part, dtype=np.float64) for part in zip(*kept, strict=True))
    names = None
    if topology is not None:
        names = [
            AtomName(str(a.residue.chain.index), a.residue.resSeq, "", a.residue.name, a.name) for a in topology.atoms
        ]
    return Frames(xyz, boxes, names), seen, stride


def _require_intact(xyz: np.ndarray, molecule: Molecule, path: Path, stride: int) -> None:
    """Refuse a single frame that no temperature explains: a bond of half or twice its usual length."""
    pairs, lengths = bond_pairs(molecule.topology), bond_lengths(molecule.topology, xyz)
    usual = np.median(lengths, axis=0)
    if len(broken := np.argwhere((lengths < usual / 2) | (lengths > usual * 2))):
        frame, bond = broken[0]
        first, second = (describe(list(molecule.topology.atoms())[i]) for i in pairs[bond])
        raise InputError(
            f"In frame {frame * stride} of {path}, the bond between atoms {first} and {second} is "
            f"{lengths[frame, bond]:.3f} nm long instead of {usual[bond]:.3f}. If the molecule is split across a "
            "periodic box, save the box with it; otherwise leave out the damaged frames."
        )


def _frames_in_dcd_header(path: Path) -> int:
    """The count that the writer recorded; mdtraj goes by the file's size, and so misses a truncation."""
    with path.open("rb") as file:
        start = file.read(DCD_COUNT_OFFSET + 4)
    if start[4:8] != b"CORD":  # 64-bit record markers
        return 0
    return int.from_bytes(start[DCD_COUNT_OFFSET:], "little" if start[0] else "big")


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what mdtraj's C code prints on standard output and error."""
    sys.stdout.flush()
    sys.stderr.flush()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for descriptor in originals:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)
