"""feat inside an OpenMM script: how much does a change of force field favour alanine dipeptide's helical basin?

python workflows/openmm_script.py
"""

from importlib.resources import files

from openmm import app, unit

import feat

FOLDER = files("feat") / "systems/alanine-dipeptide"
HELIX = [{"torsion": "phi", "degrees": [-120, -30]}, {"torsion": "psi", "degrees": [-80, 0]}]


def helix_cost(*forcefield: str) -> feat.Result:
    """f(helix) − f(anywhere), which is −ln of the helix's population."""
    topology = app.AmberPrmtopFile(str(FOLDER / "alanine-dipeptide.prmtop")).topology
    positions = app.AmberInpcrdFile(str(FOLDER / "alanine-dipeptide.crd")).positions
    system = app.ForceField(*forcefield).createSystem(topology, nonbondedMethod=app.NoCutoff, constraints=None)
    anywhere = feat.State.from_openmm(system, positions, 300 * unit.kelvin, topology, name="anywhere")
    helix = feat.State.from_openmm(system, positions, 300 * unit.kelvin, topology, region=HELIX, name="helix")
    return feat.free_energy(anywhere, helix)


if __name__ == "__main__":
    shift = helix_cost("amber14-all.xml", "implicit/obc2.xml") - helix_cost("amber96.xml", "implicit/obc2.xml")
    print(f"From ff96 to ff14SB, the helix moves by {shift.delta_f:.2f} ± {shift.error:.2f} kT ({shift.verdict}).")
