"""Systems written by OpenMM's XmlSerializer."""

from pathlib import Path
from xml.etree import ElementTree

import openmm

from feat.errors import InputError
from feat.molecules.files.reading import reading

# Deserialising these unpickles a function or loads a TorchScript program.
FORCES_WITH_CODE = ("PythonForce", "TorchForce")


def read_system(path: Path) -> openmm.System:
    """The System as it was saved. It has no atom names."""
    with reading(path, "a serialised OpenMM System"):
        root = ElementTree.parse(path).getroot()
        if root.get("type") != "System":
            raise InputError(
                f"{path} holds a <{root.tag}>, not a serialised System. Save one with XmlSerializer.serialize(system)"
                "; a force-field file goes under `forcefield`, with a PDB file as the topology."
            )
        # OpenMM gets the text that was checked, not the file, which its own parser might read differently.
        text = ElementTree.tostring(root, encoding="unicode")
        for force in FORCES_WITH_CODE:
            if f'type="{force}"' in text:
                raise InputError(
                    f"{path} holds a {force}, which is code, and feat runs no code from input files. If you trust "
                    "it, load it in Python and pass it to State.from_openmm."
                )
        return openmm.XmlSerializer.deserialize(text)
