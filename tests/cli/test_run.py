"""`feat run` on a real job: what it prints, and how it takes a folder that is already there."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from feat.cli.plan import read_job_file
from feat.errors import InputError
from feat.estimators.result import Result, StateResult
from feat.runs.folder import held, read_record


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def test_a_finished_job_prints_its_stored_result_and_changes_nothing(feat, job, finished):
    before = files(finished)
    out, _ = feat("run", job, "output=finished")
    assert "f(vacuum) = " in out and "Verdict: reliable" in out
    out, _ = feat("run", "--json", job, "output=finished", "target_error=0.5")
    assert json.loads(out) == json.loads(before[finished / "result.json"])
    assert files(finished) == before


def test_the_saved_config_is_a_job_file_that_gives_the_same_result(feat, unbroken, numbers):
    config = read_job_file(unbroken / "config.yaml").job()
    assert (config["seed"], config["target_error"], config["max_minutes"]) == (0, 0.05, 30)
    _, log = feat("run", unbroken / "config.yaml")
    (folder,) = Path("runs").iterdir()
    assert numbers(folder) == numbers(unbroken)
    assert "vacuum: training" in log and "\x1b" not in log and "\r" not in log
    assert log.count("\n") < 30


def test_a_terminal_gets_progress_bars(job, finished):
    (finished / "result.json").unlink()
    next(finished.glob("stages/*/*-paths.*")).unlink()
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "feat", "run", job, f"output={finished}", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the terminal is closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.loads(run.communicate()[0])["verdict"] == "reliable"
    assert b"paths" in shown and b"%" in shown and b"\x1b[" in shown


def test_no_trustworthy_estimate_is_exit_status_3(feat, job, finished):
    refusal = Result("transport", None, None, "unreliable", reasons=["The works do not overlap."])
    (finished / "result.json").write_text(json.dumps(refusal.to_dict()))
    assert "no trustworthy estimate" in feat("run", job, "output=finished", status=3)[0]


def test_a_bad_state_is_named(feat, job):
    _, err = feat("run", job, "molecule.coordinates=nowhere.crd", status=2)
    assert "State vacuum" in err and "nowhere.crd" in err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("override", "key"),
    [("seed=1", "seed was 0"), ("molecule.temperature=310", "temperature"), ("states.vacuum.solvent=obc2", "solvent")],
)
def test_a_changed_job_is_refused_by_key(feat, job, finished, override, key):
    before = files(finished)
    assert key in feat("run", job, "output=finished", override, status=2)[1]
    assert files(finished) == before


def test_a_tighter_error_extends_the_run_from_its_saved_stages(feat, job, finished, numbers):
    target = 0.8 * numbers(finished)["error"]
    trained = {path: path.stat().st_mtime_ns for path in finished.glob("stages/*/*-field.*")}
    feat("run", job, "output=finished", f"target_error={target}")
    assert numbers(finished)["error"] <= target
    assert trained and all(path.stat().st_mtime_ns == time for path, time in trained.items())


def test_more_time_extends_a_run_that_ran_out_of_it(feat, job, finished, numbers):
    words = "run", job, "output=finished", f"target_error={0.8 * numbers(finished)['error']}"
    edit(finished / "run.json", seconds=30 * 60)
    assert "was not reached" in feat(*words)[0]
    assert "was not reached" in feat(*words)[0]
    feat(*words, "max_minutes=60")
    assert numbers(finished)["target_reached"]


def test_a_folder_of_other_results_is_not_overwritten(feat, job, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    assert "already has a result.json" in feat("run", job, "output=.", status=2)[1]
    assert (tmp_path / "result.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"seconds": None}, "is damaged"),
        ({"status": "interrupted", "versions": {"feat": "0.0.1"}}, "begun by feat 0.0.1"),
    ],
)
def test_a_record_that_cannot_be_resumed_is_refused(feat, job, finished, fields, message):
    edit(finished / "run.json", **fields)
    before = files(finished)
    assert message in feat("run", job, "output=finished", status=2)[1]
    assert files(finished) == before


def test_a_job_that_failed_before_any_work_leaves_its_folder_free(tmp_path):

    with (
        pytest.raises(InputError),
        held(tmp_path, {"seed": 0}) as folder,
        folder.running(None, target_error=1, max_minutes=1),
    ):
        raise InputError("The region is empty.")
    assert read_record(tmp_path)["message"] == "The region is empty."
    with held(tmp_path, {"seed": 1}) as folder, folder.running(None, target_error=1, max_minutes=1):
        pass
    assert read_record(tmp_path)["job"] == {"seed": 1}


def test_a_reader_that_closes_the_pipe_gets_no_traceback():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([sys.executable, "-m", "feat", "list"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_result_from_elsewhere_is_neither_printed_nor_replaced(feat, job, finished):
    foreign = json.dumps(
        Result("switching", 5.0, 0.1, "reliable", states={"A": StateResult(0, 0, "reliable")}).to_dict()
    )
    (finished / "result.json").write_text(foreign)
    assert "is not the result of the run" in feat("run", job, f"output={finished}", status=2)[1]
    assert (finished / "result.json").read_text() == foreign


def test_a_console_without_greek_letters(processes, finished):
    out, _ = processes.run("report", finished, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (
        "+/-" in out and "Delta f" in processes.run("analyze", "-h", env=os.environ | {"PYTHONIOENCODING": "ascii"})[0]
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
def test_a_full_standard_output_gets_one_message():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "feat", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


@pytest.mark.parametrize("array", ["torch.empty(2**46)", "numpy.empty(2**46)"])
def test_too_little_memory_gets_one_message(feat, job, monkeypatch, array):
    monkeypatch.setattr("feat.cli.run.execute", lambda job: exec(f"import numpy, torch; {array}"))
    assert "too little memory" in feat("run", job, status=2)[1]
