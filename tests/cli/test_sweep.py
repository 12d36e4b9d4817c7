"""Sweeps, here and through launchers. tests/cli/test_slurm.py has those on a real Slurm."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

CLUSTER = Path(__file__).parents[2] / "workflows/cluster"


def test_a_failed_job_does_not_stop_the_rest_and_the_sweep_resumes(feat, job, unbroken, numbers):
    words = "run", job, "-m", "states.vacuum.solvent=tea,vacuum", "--json"
    report = json.loads(feat(*words, status=2)[0])
    (failed,), (run,) = report["skipped"], report["runs"]
    assert failed["status"] == "failed" and "Unknown solvent 'tea'" in failed["reason"]
    assert numbers(Path(run["folder"])) == numbers(unbroken)
    assert json.loads(feat("report", "runs", "--json")[0]) == report

    out, log = feat(*words, status=2)
    assert json.loads(out) == report and "sampling" not in log


def test_another_jobs_result_in_the_folder_is_not_the_sweeps(feat, job, unbroken):
    shutil.copytree(unbroken, "sweep/nitrile_molecule.temperature=310")
    out, _ = feat("run", "-m", job, "molecule.temperature=310", "output=sweep", status=2)
    assert "(failed)" in out and "±" not in out


def test_a_launcher_runs_jobs_in_workers(feat, job, unbroken, numbers):
    root = Path("it's $(here), né")
    shutil.copytree(unbroken, root / "nitrile_seed=0")
    (root / "nitrile_seed=0/result.json").unlink()
    out, _ = feat("run", "-m", job, "seed=0", f'output="{root}"', "hydra/launcher=submitit_local", "--json")
    assert json.loads(out)["delta_f"] == numbers(unbroken)["delta_f"]
    assert "Resuming" in next(root.glob(".submitit/*/*.err")).read_text()


@pytest.fixture
def batch_script(tmp_path, monkeypatch):
    """Puts an sbatch on the PATH that keeps its script here and refuses it."""
    programs, script = tmp_path / "bin", tmp_path / "submitted.sh"
    programs.mkdir()
    for name in ("sbatch", "srun"):
        (programs / name).write_text(f'#!/bin/sh\ncp "$1" {script}\necho "invalid partition" >&2\nexit 1\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return script


@pytest.mark.parametrize(("launcher", "line"), [("cpu", "--cpus-per-task=2"), ("gpu", "--gres=gpu:1")])
def test_the_cluster_configs_make_a_batch_script_in_which_text_stays_text(feat, job, batch_script, launcher, line):
    root = Path("a $(b) `c`; d").absolute()
    words = "seed=0,1", f"output='{root}'", "--config-dir", CLUSTER, f"hydra/launcher={launcher}"
    assert "invalid partition" in feat("run", "-m", job, *words, status=2)[1]
    lines = batch_script.read_text().splitlines()
    assert {f"#SBATCH {line}", "#SBATCH --requeue", "#SBATCH --array=0-1%2"} <= set(lines)
    assert lines[-1].startswith("srun") and lines[-1].endswith(shlex.quote(f"{root}/.submitit/%j"))
    assert feat("report", root, status=3)[0].count("has not started") == 2


def test_a_launcher_setting_cannot_add_a_line_to_the_script(feat, job, batch_script):
    words = "hydra/launcher=submitit_slurm", "hydra.launcher.comment='a\nb'"
    assert "must be on one line" in feat("run", "-m", job, *words, status=2)[1]
    assert not batch_script.exists()


def test_a_launcher_config_cannot_take_a_packaged_name(feat, job):
    Path("hydra/launcher").mkdir(parents=True)
    Path("hydra/launcher/submitit_local.yaml").touch()
    assert "Rename it" in feat("run", "-m", job, "--config-dir", ".", "hydra/launcher=submitit_local", status=2)[1]
