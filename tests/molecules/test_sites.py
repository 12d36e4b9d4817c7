"""CGenFF's lone pairs."""

import numpy as np
import openmm
import pytest

import feat
from feat.molecules.files import load_molecule
from feat.molecules.trajectory import read_frames, write_frames
from tests import examples
from tests.molecules.files.samples import energy, write
from tests.potentials.kernel.systems import with_lone_pairs
from tests.programs import gromacs_energy, needs_gromacs

FOLDER = examples.FAULTS / "lone-pair"
FILES = {"topology": FOLDER / "lp.psf", "coordinates": FOLDER / "lp.pdb", "parameters": [FOLDER / "lp.str"]}


def test_a_halogen_runs_in_vacuum_and_a_solvent_is_refused(tmp_path):
    molecule = load_molecule(**FILES)
    assert len(molecule.positions) == 5 and energy(molecule) == pytest.approx(0.1149, abs=1e-4)
    cold, hot = (feat.State.from_files(**FILES, temperature=kelvin) for kelvin in (300, 330))
    # Nine vibrations, nearly harmonic.
    assert examples.agrees(feat.free_energy(cold, hot, target_error=0.02), -4.5 * np.log(1.1), 0.005)
    with pytest.raises(feat.InputError, match="lone pair with no radius"):
        load_molecule(**FILES, solvent="obc2")
    write_frames(tmp_path / "a.dcd", molecule.with_sites.positions[None], molecule.with_sites)
    np.testing.assert_allclose(read_frames(tmp_path / "a.dcd", molecule)[0], molecule.positions, atol=1e-6)


def test_every_structure_keeps_its_energy():
    molecule = with_lone_pairs()
    context = openmm.Context(molecule.with_sites.system, openmm.VerletIntegrator(1), openmm.Platform.getPlatform(0))
    x = examples.shaken(molecule, 5, 0.01)
    for frame, found in zip(x.numpy(), examples.potential(molecule).point(x).parts.sum(1), strict=True):
        context.setPositions(np.pad(frame, ((0, 2), (0, 0))))
        context.computeVirtualSites()
        assert found == pytest.approx(context.getState(getEnergy=True).getPotentialEnergy()._value, abs=5e-3)


@needs_gromacs
@pytest.mark.parametrize("site", ["[ virtual_sites2 ]\n6 5 4 2 -0.16", "[ virtual_sites3 ]\n6 5 4 3 2 0 -0.16"])
def test_a_site_in_a_gromacs_topology(tmp_path, site):
    text = (examples.FAULTS / "chain/control.top").read_text().replace("CB 6 14", "LP 0 0 0 V 0 0\nCB 6 14")
    text = text.replace("[ bonds ]", "6 LP 1 MOL LP 6 0.1\n[ bonds ]").replace("2 5 1\n", "2 5 1\n2 6 1\n")
    top = write(tmp_path / "a.top", text.replace("[ system ]", f"{site}\n[ exclusions ]\n6 5 4 3 2\n[ system ]"))
    title, _, *atoms, box = (examples.FAULTS / "chain/m.gro").read_text().splitlines()
    gro = write(tmp_path / "a.gro", [title, "6", *atoms, f"{atoms[-1][:10]}   LP    6{atoms[-1][20:]}", box])
    assert energy(load_molecule(top, gro)) == pytest.approx(gromacs_energy(top, gro, tmp_path), abs=2e-3)
