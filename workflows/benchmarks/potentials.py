"""Quantum-level potentials: tautomers against experiment, exactness, calls, and plain dynamics. Needs AmberTools.

    python workflows/benchmarks/potentials.py tautomers FILE.csv --potential aimnet2 --rows 0:60:2
    python workflows/benchmarks/potentials.py exact FOLDER     # from sage.py, for the SMILES of molecules/set.yaml
    python workflows/benchmarks/potentials.py calls --potential aimnet2     # or conformers, or dynamics

Tautomers are kept under runs/, so a stopped benchmark goes on.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import commands
import networkx as nx
import numpy as np
import torch

import feat
from feat.core.batches import spread
from feat.molecules.geometry import dihedrals
from feat.molecules.graph import bond_graph
from feat.potentials.context import ContextEnergy

KT = 0.0019872043 * 298.15  # kcal/mol
MOLECULES = Path(__file__).parent / "molecules"
SIZES = {
    "paracetamol": "CC(=O)Nc1ccc(O)cc1",
    "nicotine": "CN1CCC[C@H]1c1cccnc1",
    "phenytoin": "O=C1NC(=O)C(c2ccccc2)(c2ccccc2)N1",
    "ibuprofen": "CC(C)Cc1ccc(cc1)[C@H](C)C(=O)O",
    "lidocaine": "CCN(CC)CC(=O)Nc1c(C)cccc1C",
    "indometacin": "COc1ccc2c(c1)c(CC(=O)O)c(C)n2C(=O)c1ccc(Cl)cc1",
    "haloperidol": "O=C(CCCN1CCC(O)(CC1)c1ccc(Cl)cc1)c1ccc(F)cc1",
}
WALKERS, STEPS = 64, 1000


def pair(row, given):
    """Its second row, with the seconds that it took."""
    folder = Path("runs", f"tautomers-{given.potential}-{given.solvent}", row["id"])
    if not (kept := folder.with_suffix(".json")).exists():
        began, keys = time.perf_counter(), {"potential": given.potential, "weights": given.weights}
        rows = feat.tautomers(
            [row["smiles_1"], row["smiles_2"]], given.solvent, error=0.5, max_minutes=4, output=folder, **keys
        )
        kept.write_text(json.dumps(rows[-1] | {"seconds": time.perf_counter() - began}))
    return json.loads(kept.read_text())


def tautomers(given):
    table = list(csv.DictReader(Path(given.file).read_text().splitlines()))
    commands.header("id", "first", "second", "feat, kcal/mol", "experiment", "verdict", "seconds")
    found = []
    for row in table[given.rows]:
        own, measured = pair(row, given), -KT * np.log(10) * float(row["log_k"])
        found.append((np.nan if own["dg_kcal_mol"] is None else own["dg_kcal_mol"], measured, own["seconds"]))
        cells = f"{found[-1][0]:.1f} ± {own['error_kcal_mol'] or 0:.1f}", f"{measured:.1f}", own["verdict"]
        commands.row(row["id"], row["smiles_1"], row["smiles_2"], *cells, f"{own['seconds']:.0f}")
    ours, theirs, seconds = np.transpose(found)
    clear, gaps = np.abs(theirs) > KT * np.log(10), (ours - theirs)[np.isfinite(ours)]
    print(f"\n{len(gaps)} of {len(ours)} have an answer, in a median of {np.median(seconds):.0f} s.")
    print(f"RMSE {np.sqrt(np.mean(gaps**2)):.2f}, mean absolute error {np.abs(gaps).mean():.2f} kcal/mol.")
    print(f"The major form is right in {(ours * theirs > 0)[clear].sum()} of the {clear.sum()} with |log K| > 1.")


def calls_of(result):
    return sum(result.metrics["potential_calls"].values())


def as_function(system, order):
    """The System's energy as a torch function, for atoms of which it takes those in `order`."""
    field = ContextEnergy(system)

    def energy(x):
        values, forces = field(x := x[:, order])
        return values.double() - ((x - x.detach()) * forces).sum((1, 2))

    return energy


def exact(given):
    """Sage as the potential, with GAFF2 to guide it, against Sage sampled by itself."""
    commands.header("molecule", "atoms", "gap, kT", "error", "verdict", "calls")
    scores = []
    for path in sorted(Path(given.file).glob("*.xml")):
        files = (MOLECULES / path.stem / f"{path.stem}.{suffix}" for suffix in ("prmtop", "inpcrd"))
        guide, sage = (
            feat.State.from_files(*files).molecule,
            feat.State.from_files(path, path.with_suffix(".pdb")).molecule,
        )
        places = nx.vf2pp_isomorphism(bond_graph(sage), bond_graph(guide), node_label="symbol")
        order = [places[atom] for atom in range(len(places))]
        truth = feat.free_energy(feat.State.from_openmm(sage.system, guide.positions[order]), target_error=0.04, seed=1)
        state = feat.State.from_openmm(guide.system, guide.positions, potential=as_function(sage.system, order))
        found = feat.free_energy(state, target_error=0.1 / KT, max_minutes=3)
        gap, error = (found.delta_f or np.nan) - truth.delta_f, np.hypot(found.error or np.nan, truth.error)
        commands.row(path.stem, len(order), f"{gap:+.3f}", f"{error:.3f}", found.verdict, calls_of(found))
        scores.append(gap / error)
    print(f"\nIn errors, the RMS gap is {np.mean(np.square(scores)) ** 0.5:.2f}, the most {np.abs(scores).max():.1f}.")


def calls(given):
    commands.header("molecule", "atoms", "error, kcal/mol", "verdict", "calls", "seconds", "note")
    for name, smiles in list(SIZES.items())[given.rows]:
        state = feat.State.from_smiles(smiles, solvent="obc2", potential=given.potential, weights=given.weights)
        found = feat.free_energy(state, target_error=0.1 / KT, max_minutes=6)
        cells = f"{KT * (found.error or np.nan):.2f}", found.verdict, calls_of(found), f"{found.seconds['total']:.0f}"
        commands.row(name, len(state.molecule.positions), *cells, *(note for note in found.notes if "±" in note))


def conformers(given):
    """cis against trans N-methylacetamide, and axial against equatorial methylcyclohexane, in kcal/mol."""
    keys = {"potential": given.potential, "weights": given.weights, "temperature": 298.15}
    for solvent in ("vacuum", "obc2", "water"):
        regions = ([{"torsion": "[CH3]CN[CH3]", "degrees": well}] for well in ([90, -90], [-90, 90]))
        states = [feat.State.from_smiles("CC(=O)NC", solvent=solvent, region=region, **keys) for region in regions]
        found = feat.free_energy(*states, target_error=(0.2 if solvent == "water" else 0.1) / KT)
        print(f"cis in {solvent}: {KT * found.delta_f:.2f} ± {KT * found.error:.2f}, {found.verdict}", flush=True)
    axial = feat.conformers("CC1CCCCC1", **keys)[1]
    print(f"axial in obc2: {axial['dg_kcal_mol']:.2f} ± {axial['error_kcal_mol']:.2f}, {axial['verdict']}")


def dynamics(given):
    """gauche against anti butyronitrile. Two wells need 4 / error² crossings, whose rate comes from Langevin dynamics.

    That has 3 fs steps with hydrogens of 4 u, and is charged nothing for its starts, which are feat's samples.
    """
    files = [MOLECULES / "butyronitrile" / f"butyronitrile.{suffix}" for suffix in ("prmtop", "inpcrd")]
    keys, atoms = {"potential": given.potential, "weights": given.weights}, [0, 1, 2, 3]
    wells = {"anti": [120, -120], "gauche": [-120, 120]}
    states = [
        feat.State.from_files(*files, region=[{"torsion": atoms, "degrees": well}], name=name, **keys)
        for name, well in wells.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        found = feat.free_energy(*states, target_error=0.1 / KT, output=folder)
        share = round(WALKERS / (1 + np.exp(found.delta_f)))
        frames = [feat.load_samples(folder, name).trajectory.xyz for name in wells]
    x = torch.cat([spread(torch.as_tensor(own), n) for own, n in zip(frames, (WALKERS - share, share), strict=True)])
    masses = torch.tensor([[max(atom.element.mass._value, 4.0)] for atom in states[0].molecule.topology.atoms()])
    step, kept, speed = 0.003, np.exp(-0.003), (states[0].kt / masses).sqrt()
    torch.manual_seed(0)
    v, crossings, well = speed * torch.randn_like(x), 0, torch.full((WALKERS,), -1)
    for _ in range(STEPS):
        v = v + step * states[0].potential(x)[1].float() / masses
        x, v = x + step / 2 * v, kept * v + np.sqrt(1 - kept**2) * speed * torch.randn_like(x)
        x = x + step / 2 * v
        angle = dihedrals(x, torch.tensor([atoms]))[:, 0].abs().rad2deg()
        now = torch.where(angle > 160, 0, torch.where(angle < 80, 1, well))
        crossings, well = crossings + int(((now != well) & (well >= 0)).sum()), now
    needed = 4 / found.error**2 * WALKERS * STEPS / max(crossings, 1)
    print(f"feat: {commands.shown(found.to_dict())} kT from {calls_of(found):,} calls.")
    print(f"Dynamics crossed {crossings} times in {WALKERS * STEPS:,} calls, so that error takes {needed:,.0f}.")


def as_slice(text):
    return slice(*map(int, text.split(":")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tautomers, exact, calls, conformers, dynamics)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument(
        "file", nargs="?", help="a table with id, smiles_1, smiles_2 and log_k; or a folder from sage.py"
    )
    parser.add_argument("--potential", default="gfn2-xtb")
    parser.add_argument("--weights")
    parser.add_argument("--solvent", default="water")
    parser.add_argument(
        "--rows", type=as_slice, default="0:1000", help="a slice, such as 0:60:2, to share the work between cores"
    )
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
