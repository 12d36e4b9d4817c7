import copy

import numpy as np
import openmm
import pytest
from openmm import app, unit

from feat.errors import InputError
from feat.states.openmm_systems import OpenMMSystem
from tests.mcmc.dynamics.systems import TEMPERATURE, at, harmonic, water_box, wells


def water(system=None, positions=None, temperature=TEMPERATURE, **options):
    default, box = water_box()
    return OpenMMSystem.build(
        system or default, box.positions if positions is None else positions, temperature, **options
    )


def test_parameters_that_are_not_given_keep_their_defaults():
    state = water(global_parameters={"lambda_sterics": 0.5})
    assert state.global_parameters == {"lambda_electrostatics": 1.0, "lambda_sterics": 0.5}
    changed = {key for key, value in state.identity().items() if water().identity()[key] != value}
    assert changed == {"global_parameters"}


def test_the_users_system_is_left_alone():
    state = water()
    assert any(isinstance(force, openmm.CMMotionRemover) for force in water_box()[0].getForces())
    assert not any(isinstance(force, openmm.CMMotionRemover) for force in state.system.getForces())


def test_the_time_step_follows_the_hydrogens():
    free = harmonic()
    free.setParticleMass(0, 1.008)
    assert (water().timestep, at(free, None).timestep) == (2, 1)
    assert water(timestep=0.004 * unit.picosecond).timestep == pytest.approx(4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"global_parameters": {"lambda": 0}}, "no global parameter 'lambda'. It has lambda_electrostatics, lambda_st"),
        ({"global_parameters": {"MonteCarloPressure": 2}}, "no global parameter 'MonteCarloPressure'"),
        ({"global_parameters": {"lambda_sterics": "off"}}, "finite number"),
        ({"global_parameters": {"lambda_sterics": float("nan")}}, "finite number"),
        ({"global_parameters": ["lambda_sterics"]}, "map names to numbers"),
        ({"timestep": 0.002}, "femtoseconds"),
        ({"timestep": 2 * unit.nanometer}, "femtoseconds"),
        ({"temperature": 310.0}, "barostat is set to 300 K"),
        ({"topology": app.Topology()}, "topology must be"),
        ({"positions": np.zeros((2, 3))}, "shape"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        water(**options)


def test_positions_in_angstroms_are_refused():
    with pytest.raises(InputError, match="in nm"):
        water(positions=np.array(water_box()[1].positions.value_in_unit(unit.angstrom)))


def test_a_box_too_small_for_the_cutoff_is_refused():
    system = copy.deepcopy(water_box()[0])
    system.setDefaultPeriodicBoxVectors(*0.9 * np.eye(3))
    with pytest.raises(InputError, match="cutoff"):
        water(system)


def test_an_energy_without_a_value_is_refused():
    with pytest.raises(InputError, match="energy is nan"):
        at(wells("sqrt(s) * x^2", s=1.0), s=-1.0)


@pytest.fixture
def system_file(tmp_path):
    path = tmp_path / "system.xml"
    path.write_text(openmm.XmlSerializer.serialize(water_box()[0]))
    return path


@pytest.mark.parametrize("name", ["state.xml", "box.pdb"])
def test_files_bring_their_own_box(system_file, name):
    (system, box), path, vectors = water_box(), system_file.with_name(name), np.diag([1.3, 1.4, 1.5])
    if name == "state.xml":
        context = openmm.Context(system, openmm.VerletIntegrator(1e-3))
        context.setPeriodicBoxVectors(*vectors)
        context.setPositions(box.positions)
        path.write_text(openmm.XmlSerializer.serialize(saved := context.getState(getPositions=True)))
        assert water(positions=saved).box == pytest.approx(vectors)
    else:
        resized = app.Modeller(box.topology, box.positions)
        resized.add(app.Topology(), [])  # gives it a topology of its own
        resized.topology.setPeriodicBoxVectors(vectors)
        with path.open("w") as file:
            app.PDBFile.writeFile(resized.topology, box.positions, file)
    state = OpenMMSystem.load(system_file, path, TEMPERATURE, {"lambda_sterics": 0.5})
    assert state.box == pytest.approx(vectors) and state.positions == pytest.approx(water().positions, abs=1e-4)
    assert state.system_digest == water().system_digest


def test_files_that_do_not_serve_are_named(system_file):
    other = system_file.with_name("one.xml")
    other.write_text('<State><Positions><Position x="0" y="0" z="0"/></Positions></State>')
    with pytest.raises(InputError, match="holds no coordinates"):
        OpenMMSystem.load(system_file, None, TEMPERATURE)
    with pytest.raises(InputError, match="has 1 atoms but"):
        OpenMMSystem.load(system_file, other, TEMPERATURE)
    with pytest.raises(InputError, match="serialised OpenMM System"):
        OpenMMSystem.load(other.rename(other.with_suffix(".prmtop")), system_file, TEMPERATURE)


def test_a_file_with_code_is_not_loaded(system_file):
    system_file.write_text(system_file.read_text().replace('type="CMMotionRemover"', 'type="PythonForce"'))
    with pytest.raises(InputError, match="runs no code"):
        OpenMMSystem.load(system_file, system_file, TEMPERATURE)
