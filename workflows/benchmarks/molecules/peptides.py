"""Rebuild the packaged peptides in systems/, with ff14SB: `python peptides.py`. Needs AmberTools.

Chignolin (CLN025) is folded from its sequence. Its torsions are those of the published β-hairpin, to 5°; it is then
relaxed, and drawn to the middle of the packaged experiment's region.
"""

from dataclasses import replace
from pathlib import Path

import mdtraj
import networkx as nx
import numpy as np
from build import build, driven, minimised, write_inpcrd
from scipy.spatial.transform import Rotation

from feat.cli.plan import read_experiment
from feat.molecules.files import load_molecule
from feat.molecules.graph import bond_graph
from feat.states.region import read_region

SYSTEMS = Path(__file__).parents[3] / "systems"
HAIRPIN = {  # along the chain, for each residue that has this torsion
    "phi": [-95, -75, -70, -90, -105, 70, -105, -80, -135],
    "psi": [150, 140, 135, -20, -40, -15, 15, 155, 135],
    "omega": [170, 180, -175, 180, -175, 180, 180, 180, 175],
    "chi1": [-45, -65, -175, 25, -80, 65, 55, -175, 70],
    "chi2": [95, 100, -75, -35, -65, -100, 95],
    "chi3": [150],
}


def fold(prmtop: Path, inpcrd: Path) -> None:
    molecule = load_molecule(prmtop, inpcrd, solvent="obc2")
    graph, x = bond_graph(molecule), molecule.positions.copy()
    chain = mdtraj.Trajectory(x, mdtraj.Topology.from_openmm(molecule.topology))
    targets = [
        [*map(int, atoms), degrees]
        for kind, angles in HAIRPIN.items()
        for atoms, degrees in zip(getattr(mdtraj, f"compute_{kind}")(chain)[0], angles, strict=True)
    ]
    for *atoms, degrees in targets:
        _, i, j, _ = atoms
        side = list(nx.node_connected_component(nx.restricted_view(graph, [], [(i, j)]), j))
        if i not in side:  # a ring is left to the minimiser
            turn = np.radians(degrees) - mdtraj.compute_dihedrals(mdtraj.Trajectory(x, None), [atoms])[0, 0]
            x[side] = x[j] + Rotation.from_rotvec(turn * (x[j] - x[i]) / np.linalg.norm(x[j] - x[i])).apply(
                x[side] - x[j]
            )
    molecule = replace(
        molecule, positions=minimised(molecule.system, driven(replace(molecule, positions=x), targets, steps=1))
    )
    region = read_region(read_experiment("chignolin_solvation").job()["molecule"]["region"], molecule)
    write_inpcrd(inpcrd, driven(molecule, [[*w.atoms, np.degrees(w.middle)] for w in region], steps=1))


if __name__ == "__main__":
    build("alanine-tetrapeptide", {"sequence": "ACE ALA ALA ALA NME"}, SYSTEMS / "alanine-tetrapeptide")
    build("chignolin", {"sequence": "NTYR TYR ASP PRO GLU THR GLY THR TRP CTYR"}, SYSTEMS / "chignolin")
    fold(*(SYSTEMS / "chignolin" / f"chignolin.{suffix}" for suffix in ("prmtop", "inpcrd")))
