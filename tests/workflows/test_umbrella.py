import mdtraj
import numpy as np
import pytest
from openmm import unit

from tests.molecules.files.samples import dipeptide
from workflows.benchmarks import umbrella


def torsions(x, quadruples):
    return mdtraj.compute_dihedrals(mdtraj.Trajectory(x, None), quadruples)[0]


def test_a_rotation_turns_one_torsion_only():
    x = umbrella.rotated(umbrella.rotated(dipeptide().positions, umbrella.PHI, 2.0), umbrella.PSI, -1.0)
    expected = [2.0 - np.pi, np.pi - 1.0]
    assert torsions(x, [umbrella.PHI, umbrella.PSI]) == pytest.approx(expected, abs=1e-3)
    assert [umbrella.dihedral(x, umbrella.PHI), umbrella.dihedral(x, umbrella.PSI)] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("window", range(len(umbrella.CENTRES)))
def test_every_walker_starts_with_trans_peptide_bonds(window):
    state = umbrella.Walker(window, seed=1).context.getState(getPositions=True)
    x = state.getPositions(asNumpy=True).value_in_unit(unit.nanometer)
    assert (np.cos(torsions(x, [(1, 4, 6, 8), (8, 14, 16, 18)])) < -0.5).all()
