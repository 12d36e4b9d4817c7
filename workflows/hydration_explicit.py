"""A small molecule's hydration free energy in a box of TIP3P water, by switching it on and off in OpenMM.

    python workflows/hydration_explicit.py molecule.prmtop molecule.inpcrd --output runs/hydration

`feat prepare` makes the two files from a SMILES string. Without them, the molecule is hydrogen sulfide.
"""

import argparse
from pathlib import Path

import numpy as np
import openmm
from openmm import app, unit

import feat
from feat.molecules.alchemy import COUPLED, DECOUPLED, decouplable
from feat.report.summary import summary

EXAMPLE = Path(__file__).parent / "benchmarks" / "molecules" / "hydrogen-sulfide" / "hydrogen-sulfide"
TEMPERATURE, PRESSURE = 298.15, 1.01325  # K, bar
TIMESTEP = 4.0  # fs, which rigid water and heavy hydrogens allow
HYDROGEN_MASS = 3.0 * unit.dalton
CUTOFF, SWITCH = 0.8, 0.7  # nm
MARGIN = 0.25  # nm by which the box exceeds two cutoffs, so that the barostat has room
CLEARANCE = 0.25  # nm from any atom of the solute to the nearest water oxygen, at the start


def solvated(prmtop: Path, inpcrd: Path) -> tuple[openmm.System, np.ndarray]:
    """The molecule in the smallest sound cube of rigid water, with PME and a barostat; and the positions in nm."""
    system = app.AmberPrmtopFile(str(prmtop)).createSystem(constraints=app.HBonds, hydrogenMass=HYDROGEN_MASS)
    solute = np.array(app.AmberInpcrdFile(str(inpcrd)).positions.value_in_unit(unit.nanometer))
    solute -= solute.mean(axis=0)
    width = max(np.linalg.norm(solute[:, None] - solute, axis=-1).max() + 1.5 * CUTOFF, 2 * CUTOFF + MARGIN)

    field, box = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
    box.addSolvent(field, boxSize=openmm.Vec3(width, width, width))
    waters = np.array(box.positions.value_in_unit(unit.nanometer)).reshape(-1, 3, 3)
    waters -= waters.mean(axis=(0, 1))
    waters = waters[np.linalg.norm(waters[:, :1] - solute, axis=-1).min(axis=1) > CLEARANCE]
    _append_waters(system, field.createSystem(box.topology), len(waters))

    nonbonded = _nonbonded(system)
    nonbonded.setNonbondedMethod(nonbonded.PME)
    nonbonded.setCutoffDistance(CUTOFF)
    nonbonded.setUseSwitchingFunction(True)
    nonbonded.setSwitchingDistance(SWITCH)
    system.setDefaultPeriodicBoxVectors(*width * np.eye(3))
    system.addForce(openmm.MonteCarloBarostat(PRESSURE, TEMPERATURE))
    return decouplable(system, range(len(solute))), np.concatenate([solute, *waters])


def _nonbonded(system: openmm.System) -> openmm.NonbondedForce:
    return next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))


def _append_waters(system: openmm.System, water: openmm.System, count: int) -> None:
    """Copy the first `count` molecules of a System of rigid three-site water."""
    first, source, target = system.getNumParticles(), _nonbonded(water), _nonbonded(system)
    for atom in range(3 * count):
        system.addParticle(water.getParticleMass(atom))
        target.addParticle(*source.getParticleParameters(atom))
    for i, j, length in map(water.getConstraintParameters, range(water.getNumConstraints())):
        if i < 3 * count:
            system.addConstraint(first + i, first + j, length)
            target.addException(first + i, first + j, 0.0, 1.0, 0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prmtop", nargs="?", type=Path, default=EXAMPLE.with_suffix(".prmtop"))
    parser.add_argument("inpcrd", nargs="?", type=Path, help="by default, the prmtop's name with .inpcrd")
    parser.add_argument("--target-error", type=float, default=0.3, help="in kT")
    parser.add_argument("--max-minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="a folder for the result and report, from which a run resumes")
    args = parser.parse_args()

    system, positions = solvated(args.prmtop, args.inpcrd or args.prmtop.with_suffix(".inpcrd"))
    gas, water = (
        feat.State.from_openmm(system, positions, TEMPERATURE, global_parameters=values, timestep=TIMESTEP, name=name)
        for name, values in (("gas", DECOUPLED), ("water", COUPLED))
    )
    limits = {"target_error": args.target_error, "max_minutes": args.max_minutes}
    print(summary(feat.free_energy(gas, water, method="switching", seed=args.seed, output=args.output, **limits)))


if __name__ == "__main__":
    main()
