import numpy as np
import openmm
import pytest
from openmm import app, unit

from feat.errors import InputError
from feat.molecules.checks import from_openmm
from feat.molecules.connectivity import bond_pairs
from tests.molecules.files.samples import dipeptide, energy

TRIANGLE = 0.15 * np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.87, 0]])


def toy(springs, angles=(), atoms=3, stiffness=2e5):
    system, bond_force, angle_force = openmm.System(), openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    for _ in range(atoms):
        system.addParticle(12.011)
    for pair in springs:
        bond_force.addBond(*pair, 0.15, stiffness)
    for angle in angles:
        angle_force.addAngle(*angle, 1.05, 500.0)
    system.addForce(bond_force)
    system.addForce(angle_force)
    return system


def force_of(system, kind):
    return next(force for force in system.getForces() if isinstance(force, kind))


def test_the_callers_system_is_copied_and_any_length_unit_will_do():
    true = dipeptide()
    molecule = from_openmm(true.system, 10 * true.positions * unit.angstrom, true.topology)
    assert molecule.system.getNumForces() == true.system.getNumForces() - 1  # no CMMotionRemover
    assert energy(molecule) == pytest.approx(energy(true))
    np.testing.assert_allclose(molecule.positions, true.positions)


def test_urey_bradley_terms_and_restraints_are_not_bonds():
    true = dipeptide()
    force_of(true.system, openmm.HarmonicBondForce).addBond(6, 14, 0.24, 1e5)
    force_of(true.system, openmm.HarmonicBondForce).addBond(1, 18, 0.5, 100.0)
    assert bond_pairs(from_openmm(true.system, true.positions).topology) == bond_pairs(true.topology)


def test_a_three_ring_keeps_its_bonds():
    ring = [(0, 1), (0, 2), (1, 2)]
    assert bond_pairs(from_openmm(toy(ring, [(0, 1, 2), (1, 2, 0), (2, 0, 1)]), TRIANGLE).topology) == ring


def test_soft_springs_that_hold_a_chain_together_are_its_bonds():
    chain = [(0, 1), (1, 2)]
    assert bond_pairs(from_openmm(toy(chain, stiffness=500.0), 2 * TRIANGLE).topology) == chain


def restrain(system):
    force = openmm.CustomExternalForce("100*z^2")
    force.addParticle(0)
    system.addForce(force)


def add_site(system):
    system.setParticleMass(9, 0)
    system.setVirtualSite(9, openmm.TwoParticleAverageSite(8, 10, 0.5, 0.5))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.addConstraint(0, 1, 0.109), "constraints=None"),
        (add_site, "virtual site of a kind"),
        (lambda s: s.setParticleMass(3, 0), "Particle 3 is massless"),
        (lambda s: force_of(s, openmm.NonbondedForce).setNonbondedMethod(openmm.NonbondedForce.PME), "periodic box"),
        (lambda s: s.addForce(openmm.MonteCarloBarostat(1, 300)), "barostat"),
        (lambda s: s.addParticle(1.0), "topology has 22 atoms but the System has 23"),
        (lambda s: force_of(s, openmm.NonbondedForce).setParticleParameters(0, np.nan, 1, 0), "not finite"),
        (lambda s: force_of(s, openmm.HarmonicBondForce).setBondParameters(0, 0, 1, 0.1, 1), "no force between"),
        (restrain, "position restraints"),
    ],
)
def test_unsupported_systems(spoil, message):
    true = dipeptide()
    spoil(true.system)
    with pytest.raises(InputError, match=message):
        from_openmm(true.system, true.positions, true.topology)


@pytest.mark.parametrize(
    ("system", "positions", "message"),
    [
        (toy([(0, 1)], atoms=2), TRIANGLE[:2], "at least 3"),
        (toy([(0, 1)]), TRIANGLE, "2 molecules .* no finite free energy"),
        (toy([(0, 1), (1, 2)]), TRIANGLE[:2], r"shape \(2, 3\)"),
        (toy([(0, 1), (1, 2)]), TRIANGLE * np.nan, "atom 0 is not finite"),
        (toy([(0, 1), (1, 2)]), TRIANGLE * 10, "in nm or as a Quantity"),
        (toy([(0, 1), (1, 2)]), TRIANGLE * unit.kelvin, "not lengths"),
        ("system.xml", TRIANGLE, "Expected an openmm.System"),
    ],
)
def test_bad_molecules_and_positions(system, positions, message):
    with pytest.raises(InputError, match=message):
        from_openmm(system, positions)


def test_a_box_of_water_gets_all_its_causes_in_one_message():
    field, water = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
    water.addSolvent(field, numAdded=100)
    system = field.createSystem(water.topology, nonbondedMethod=app.PME)
    with pytest.raises(InputError, match=r"100 molecules.*periodic box.*300 constraints"):
        from_openmm(system, water.positions, water.topology)
