"""From a job file and overrides to a checked job, with nothing run."""

import math
import shlex
from pathlib import Path

import pytest
import yaml

from feat.cli import overrides, plan
from feat.cli.job_file import experiments, job_text
from feat.cli.keys import state_arguments
from feat.cli.plan import read_experiment, read_job_file
from feat.errors import InputError

JOB = """\
molecule:
  topology: mol.pdb
  forcefield: [amber14-all.xml, own.xml]
  temperature: 300
states:
  vacuum: {solvent: vacuum}
  helix:
    solvent: obc2
    region:
      - {torsion: [4, 6, 8, 14], degrees: [-120, -30]}
target_error: 1e-2
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inputs").mkdir()
    (tmp_path / "inputs/own.xml").touch()
    (tmp_path / "inputs/job.yaml").write_text(JOB)
    return Path("inputs/job.yaml")


def planned(*words):
    return plan.single_job(plan.read_request(list(map(str, words))))


def swept(*words):
    return plan.sweep_jobs(plan.read_request(list(map(str, words))))


def test_a_state_inherits_from_the_molecule_and_paths_start_at_the_file(path, tmp_path):
    job = planned(path)
    assert job["target_error"] == 0.01
    assert set(job) == {"molecule", "states", "target_error", "output"}
    assert state_arguments(job)["helix"] == {
        "topology": str(tmp_path / "inputs/mol.pdb"),
        "forcefield": ["amber14-all.xml", str(tmp_path / "inputs/own.xml")],
        "temperature": 300,
        "solvent": "obc2",
        "region": [{"torsion": [4, 6, 8, 14], "degrees": [-120, -30]}],
    }


def test_overrides_set_add_and_delete_and_their_paths_start_here(path, tmp_path):
    job = planned(
        path,
        "seed=3",
        "cross_check=true",
        "reuse=[a,b]",
        "molecule.topology=données/x.pdb",
        "states.helix.region.0.degrees=[0,90]",
        "states.helix.global_parameters.lambda=0.5",
        "+states.hot={temperature:400,forcefield:null}",
        "~states.vacuum",
        "output=007",
    )
    states = state_arguments(job)
    assert (job["seed"], job["cross_check"], job["output"]) == (3, True, str(tmp_path / "007"))
    assert job["reuse"] == [str(tmp_path / "a"), str(tmp_path / "b")]
    assert list(states) == ["helix", "hot"]
    assert states["helix"]["region"][0]["degrees"] == [0, 90]
    assert states["helix"]["global_parameters"] == {"lambda": 0.5}
    assert states["hot"] == {"topology": str(tmp_path / "données/x.pdb"), "temperature": 400}


def test_names_and_numbers_mean_what_they_look_like(path):
    path.write_text("molecule: {topology: a.pdb}\nseed: 010\nstates:\n  300: &a {timestep: 2}\n  no: {<<: *a}\n  1.10:")
    job = planned(path)
    assert job["seed"] == 10
    assert job["states"] == {"300": {"timestep": 2}, "no": {"timestep": 2}, "1.10": {}}
    path.write_text(job_text(job))
    assert planned(path) == job


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_job(path, encoding):
    clean = read_job_file(path)
    path.write_text(f"# φ\n{JOB}", encoding, newline="\r\n")
    assert read_job_file(path) == clean


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sead: 1", "job.yaml: Unknown key 'sead'. Did you mean seed?"),
        ("solvent: obc2", "molecule.solvent"),
        ("seed: 1.5", "seed must be a whole number, not '1.5'"),
        ("max_minutes: 0,5", "max_minutes must be a number, with a decimal point"),
        ("max_minutes: 0", "max_minutes must be above zero"),
        ("max_minutes: nan", "max_minutes must be a number"),
        ("cross_check: maybe", "true or false"),
        ("device: [cpu]", "device must be one piece of text"),
        ("target_error: 1", "job.yaml, line 12: 'target_error' is already on line 11"),
        ("seed: [1", "job.yaml, line 13"),
        ("\tseed: 1", "line 12: YAML allows no tabs"),
        ("seed:\xa01\ndevice: cpu", "line 12: this has a no-break space"),
        ("output: ${oc.env:HOME}", "plain values"),
        ("_target_: builtins.print", "Unknown key '_target_'"),
        ("hydra: {job: {chdir: true}}", "Unknown key 'hydra'"),
        ("defaults: [a]", "Could not load 'a'"),
        ("defaults: [{override hydra/launcher: basic}]", "none of Hydra's own groups"),
        ("defaults: [{molecule: '${oc.env:HOME}'}]", "plain values"),
        ("output: ${oc.${vars.a}:HOME}", "plain values"),
        ("seed: ${nothing}", "Interpolation key 'nothing' not found"),
        ("seed: ${seed}", "Cannot resolve the job"),
        ("seed: ???", "Missing mandatory value"),
        ("seed: !!python/object/apply:builtins.int ['1']", "line 12: could not determine a constructor"),
    ],
)
def test_a_bad_job_file_gets_one_message(feat, path, line, message):
    path.write_text(f"{JOB}{line}\n", "utf-8")
    out, err = feat("run", path, status=2)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)


def test_two_states_cannot_share_a_name(path):
    path.write_text(JOB.replace("helix", "vacuum"))
    with pytest.raises(InputError, match="line 7: 'vacuum' is already on line 6"):
        read_job_file(path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sead=1", "Unknown key 'sead'"),
        ("+sead=1", "Unknown key 'sead'"),
        ("++molecule.colour=red", "Unknown key 'molecule.colour'"),
        ("'output=${oc.env:HOME}'", "plain values"),
        ("+molecule=nothing", "Could not find 'molecule/nothing'"),
        ("states=heating", "write +states=heating"),
        ("--config-dir nowhere", "there is none called nowhere"),
        ("seed.x=1", "seed must be a whole number"),
        ("states.water.solvent=obc1", "no state 'water'"),
        ("states.helix.region.3.degrees=[0,1]", "Unknown key"),
        ("molecule.solvent=hct", "would do nothing"),
        ("~seed", "does not set it"),
        ("~molecule.topology", "has no topology"),
        ("states=null", "no states"),
        ("seed=[1", "Cannot read the override"),
        ("seed=0,1", "Add -m"),
        ("experiment=aldp_heating", "several jobs"),
        ("experiment=nothing", "no experiment 'nothing'"),
        ("aldp_heating", "experiment=aldp_heating"),
        ("missing.yaml", "Cannot read the job file missing.yaml"),
        ("hydra/launcher=submitit_slurm", "Add -m"),
        ("-m seed=0,0", "twice"),
        ("-m seed=range(0,1000000000)", "10,000"),
        ("-m seed=interval(0,1)", "Cannot read the override"),
        ("-m seed=0,x", "seed must be a whole number"),
        ("-m hydra/launcher=nothing", "Could not find 'hydra/launcher/nothing'"),
        ("-m hydra/launcher=submitit_slurm hydra.launcher.queue=a", "hydra.launcher.queue"),
        ("-m hydra/launcher=submitit_slurm output=100%", "because of the '%'"),
        ("-m hydra.sweep.dir=x", "output=FOLDER"),
    ],
)
def test_a_bad_command_gets_one_message_and_leaves_nothing(feat, path, words, message):
    out, err = feat("run", path, *shlex.split(words), status=2)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)
    assert list(Path().iterdir()) == [path.parent]


def test_bad_input_is_found_before_torch_loads(processes, path):
    processes.run("run", path, "+sead=[1]", before="import sys; sys.modules['torch'] = None", status=2)


def test_every_run_gets_a_folder_of_its_own(path, tmp_path):
    folders = {Path(planned(path)["output"]) for _ in range(5)}
    assert len(folders) == 5
    assert {folder.parent for folder in folders} == {tmp_path / "runs"}


@pytest.mark.parametrize("name", ["a,b", "it's (new)", "seed=1", "é [1]"])
def test_the_override_in_a_resume_line_names_the_same_folder(path, tmp_path, name):
    assert planned(path, overrides.written("output", name))["output"] == str(tmp_path / name)


def test_a_sweep_keeps_its_folders_when_it_is_reordered_widened_or_extended(path):
    first = swept(path, "seed=0,1", "states.helix.solvent=obc1,obc2")
    second = swept(path, "states.helix.solvent=obc2,obc1", "seed=range(0,3)", "max_minutes=90")
    assert (len(first), len(second)) == (4, 6)
    assert all(job | {"max_minutes": 90} in second for job in first)
    assert Path(first[0]["output"]).name == "inputs_seed=0_states.helix.solvent=obc1"


def test_a_sweep_over_molecules(path, tmp_path):
    jobs = swept(path, "molecule={topology:a/m.top,coordinates:a/m.gro},{topology:a_m.top,coordinates:a_m.gro}")
    assert [job["molecule"]["coordinates"] for job in jobs] == [str(tmp_path / "a/m.gro"), str(tmp_path / "a_m.gro")]
    assert len({job["output"] for job in jobs}) == 2
    jobs = swept(path, "experiment=aldp_heating,aldp_solvation", "output=all")
    assert [plan.folder_of(job) for job in jobs] == [
        Path("all", n) for n in ("inputs", "aldp_heating", "aldp_solvation")
    ]


def test_the_packaged_experiments_are_listed_and_whole(feat):
    listed = [line.split(maxsplit=1) for line in feat("list")[0].splitlines()]
    assert [name for name, _ in listed] == list(experiments())
    for name in ("aldp_conformers", "aldp_solvation", "aldp_heating", "paper_aldp_s", "paper_aldp_t"):
        job = read_experiment(name).job()
        assert job["method"] == "transport"
        for state in state_arguments(job).values():
            assert Path(state["topology"]).is_file() and Path(state["coordinates"]).is_file()
    other, c7ax = (
        state["region"][0]["degrees"] for state in read_experiment("aldp_conformers").job()["states"].values()
    )
    assert c7ax == pytest.approx([0, math.degrees(2.15)], abs=1e-3)
    assert other == [c7ax[1], 360]


def test_hydra_composes_a_job_from_groups_whose_paths_start_at_their_own_files(feat, path, tmp_path):
    for name, text in {
        "own/molecule/ethanol.yaml": "topology: ../files/${vars.name}.prmtop\ncoordinates: ethanol.inpcrd",
        "own/molecule/phenol.yaml": "topology: phenol.pdb",
        "own/experiment/careful.yaml": "defaults: [{/states: heating}]\nmolecule: {topology: a.pdb}\ncross_check: yes",
        "own/molecule/spy.yaml": "topology: ${oc.env:HOME}",
        "inputs/base.yaml": "seed: 4\nmax_minutes: 7",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    path.write_text(
        "defaults: [base, {molecule: ethanol}, {states: hydration}, _self_]\nvars: {name: ethanol}\nseed: 5\n"
        "states: {water: {temperature: '${max_minutes}'}}\noutput: runs/${vars.name}-${seed}"
    )

    def printed(*words):
        return list(yaml.safe_load_all(feat("run", "--config-dir", "own", "--cfg", "job", *words)[0]))

    assert printed(path, "seed=6") == [
        {
            "seed": 6,
            "max_minutes": 7,
            "molecule": {
                "topology": str(tmp_path / "own/files/ethanol.prmtop"),
                "coordinates": str(tmp_path / "own/molecule/ethanol.inpcrd"),
            },
            "states": {"vacuum": {"solvent": "vacuum"}, "water": {"solvent": "obc2", "temperature": 7}},
            "output": str(tmp_path / "inputs/runs/ethanol-6"),
        }
    ]
    jobs = printed("-m", path, "molecule=phenol,alanine_dipeptide", "precision=tight")
    assert [Path(job["molecule"]["topology"]).stem for job in jobs] == ["phenol", "alanine-dipeptide"]
    assert [job["target_error"] for job in jobs] == [0.01, 0.01]
    assert list(printed("experiment=careful")[0]["states"]) == ["cold", "hot"]
    assert list(printed("molecule=phenol", "states=hydration")[0]["states"]) == ["vacuum", "water"]
    assert "plain values" in feat("run", "--config-dir", "own", path, "molecule=spy", status=2)[1]

    path.write_text("defaults: [{experiment: aldp_heating}, _self_]\nseed: 2")
    assert list(printed(path, "experiment=aldp_conformers")[0]["states"]) == ["other", "c7ax"]


def test_a_reference_may_stand_for_a_list_of_paths_a_null_or_a_whole_state(path, tmp_path):
    path.write_text(
        "vars: {runs: [x, y], none: null, own: {topology: a.pdb, trajectory: '${vars.none}'}}\n"
        "reuse: ${vars.runs}\nstates: {a: '${vars.own}'}"
    )
    job = planned(path)
    assert job["reuse"] == [str(tmp_path / "inputs" / name) for name in "xy"]
    assert state_arguments(job) == {"a": {"topology": str(tmp_path / "inputs/a.pdb")}}
