"""The potentials that a job can name, as in `potential: openmm`. Each gives a molecule's energy in the gas."""

from collections.abc import Callable

from feat.molecules.molecule import Molecule
from feat.molecules.solvent import without_solvent
from feat.potentials.context import ContextEnergy
from feat.potentials.force_field import MolecularEnergy

POTENTIALS: dict[str, Callable[[Molecule], MolecularEnergy]] = {
    "openmm": lambda molecule: ContextEnergy(without_solvent(molecule.system)),
}
