"""Writes what a finished run leaves in its folder."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from feat.coordinates.symmetry import Particles
from feat.estimators.result import Result
from feat.methods.base import Outcome
from feat.molecules import graph
from feat.molecules.chemistry import known_structure
from feat.molecules.geometry import dihedrals
from feat.molecules.torsions import named_torsions
from feat.molecules.trajectory import write_frames
from feat.report.page import render
from feat.report.structures import portrait
from feat.runs.folder import file_stem
from feat.states.state import State
from feat.storage import atomic, write_atomic

_PLOTTED_TORSIONS, _PICTURES = 12, 6


def _torsions(state: State, frames: Tensor) -> dict[str, np.ndarray]:
    """The torsions worth plotting, in degrees: a peptide's named ones, or else those that move most."""
    atoms: dict[str, Sequence[int]] = dict(named_torsions(state.molecule.topology))
    bonds = graph.bond_graph(state.molecule)
    if not (named := bool(atoms)):
        found = [torsion for torsion in graph.torsions(bonds) if min(bonds.degree[i] for i in torsion) > 1]
        atoms = {"-".join(map(str, torsion)): torsion for torsion in found or graph.torsions(bonds)}
    if not atoms:
        return {}
    angles = dihedrals(frames, torch.tensor(list(atoms.values())))
    shown = range(len(atoms)) if named else angles.mul(1j).exp().mean(0).abs().argsort()[:_PLOTTED_TORSIONS].tolist()
    return {label: angles[:, k].rad2deg().numpy() for k, label in enumerate(atoms) if k in shown}


def _pictures(states: Iterable[State]) -> dict[str, str]:
    """Of each different molecule whose bond orders are known, by its SMILES and force field."""
    molecules = (state.molecule for state in states if state.is_molecule)
    distinct = {(own.positions.tobytes(), own.force_field): own for own in molecules}
    pictures: dict[str, str] = {}
    for molecule in islice(distinct.values(), _PICTURES):
        if mol := known_structure(molecule):
            pictures |= portrait(mol, molecule.force_field)
    return pictures


def write_outputs(
    folder: Path,
    states: Mapping[str, State],
    stand_ins: Mapping[str, State],
    outcomes: Sequence[Outcome],
    result: Result,
) -> None:
    """Everything but result.json. `stand_ins` has the same states in the same order, without any explicit solvent."""
    stems = {name: file_stem(index, name) for names in (states, stand_ins) for index, name in enumerate(names)}
    samples = {
        name: frames.flatten(0, 1) for outcome in outcomes for name, frames in outcome.samples.items() if len(frames)
    }
    torsions = {}
    for name, frames in samples.items():
        state = {**stand_ins, **states}[name].stand_in
        if state.is_molecule:
            write_frames(folder / "samples" / f"{stems[name]}.dcd", frames.numpy(), state.molecule)
            torsions[name] = _torsions(state, frames)
        else:
            with atomic(folder / "samples" / f"{stems[name]}.npy") as path:
                symmetry = getattr(state.components, "symmetry", None)
                np.save(path, (symmetry.full(frames) if isinstance(symmetry, Particles) else frames).numpy())
    for outcome in outcomes:
        stem = stems[outcome.leg.end]
        with atomic(folder / "works" / f"{stem}.npz") as path:
            np.savez(path, allow_pickle=False, **outcome.works)
        if outcome.model:
            weights = {name: tensor.cpu().contiguous().clone() for name, tensor in outcome.model.items()}
            write_atomic(folder / "models" / f"{stem}.safetensors", safetensors.torch.save(weights))
    training = {outcome.leg.end: outcome.losses for outcome in outcomes if outcome.losses is not None}
    settings = {name: state.settings() for name, state in states.items()}
    title, pictures = " → ".join(states), _pictures(stand_ins.values())
    page = render(result, title=title, pictures=pictures, settings=settings, training=training, torsions=torsions)
    write_atomic(folder / "report.html", page)
