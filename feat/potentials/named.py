"""The potentials that a job can name, as in `potential: aimnet2`. Each gives a molecule's energy in the gas."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from feat import arguments
from feat.errors import InputError
from feat.molecules.chemistry import atomic_numbers, net_charge
from feat.molecules.files.reading import existing_file
from feat.molecules.molecule import Molecule
from feat.molecules.solvent import without_solvent
from feat.potentials import quantum
from feat.potentials.context import ContextEnergy
from feat.potentials.force_field import MolecularEnergy
from feat.storage import digest


class Model(NamedTuple):
    """`build` takes atomic numbers, the net charge and any file of weights."""

    package: str
    build: Callable[[list[int], int, Path | None], MolecularEnergy]
    elements: frozenset[int]
    most_charge: int
    has_weights: bool = True


# The most accurate comes first.
MODELS = {
    "aimnet2": Model("aimnet", quantum.aimnet2, frozenset((1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 33, 34, 35, 53)), 2),
    "ani2x": Model("torchani", quantum.ani2x, frozenset((1, 6, 7, 8, 9, 16, 17)), 0),
    "gfn2-xtb": Model("tblite", quantum.TightBinding, frozenset(range(1, 87)), 9, has_weights=False),
}
POTENTIALS, MAX_MEGABYTES = (*MODELS, "openmm"), 1000


def installed() -> list[str]:
    return [name for name, model in MODELS.items() if find_spec(model.package)]


def checked_name(name: object, weights: object) -> str:
    if not isinstance(name, str):
        raise InputError("This takes the name of a potential, such as potential=aimnet2, and weights go only with one.")
    name = arguments.choice(name.strip().lower(), "potential", POTENTIALS)
    if weights and not (name in MODELS and MODELS[name].has_weights):
        raise InputError(f"{name} has no weights. Leave `weights` out.")
    return name


def named_energy(name: str, molecule: Molecule, weights: str | Path | None) -> tuple[MolecularEnergy, str | None]:
    """The energy and, for a quantum-level one, a text that identifies it."""
    if (name := checked_name(name, weights)) == "openmm":
        return ContextEnergy(without_solvent(molecule.system)), None
    model, numbers, charge = MODELS[name], atomic_numbers(molecule), net_charge(molecule.system)
    for atom, number in zip(molecule.topology.atoms(), numbers, strict=True):
        if number not in model.elements:
            what = atom.element.name if atom.element else f"{atom.name}, which is no element"
            raise InputError(f"{name} does not cover {what}. gfn2-xtb has all elements up to radon.")
    if abs(charge) > model.most_charge:
        raise InputError(f"{name} does not cover a net charge of {charge:+d}. gfn2-xtb takes ions.")
    if (sum(numbers) - charge) % 2:
        raise InputError(f"{name} needs paired electrons. Is this a radical, or does its force field omit hydrogens?")
    path = existing_file(weights, "weights", MAX_MEGABYTES) if weights else None
    return model.build(numbers, charge, path), f"{name} {digest(path.read_bytes())}" if path else name
