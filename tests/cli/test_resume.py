"""A run that is killed, stopped or short of disk ends with the same result as one that was left alone."""

import json
import os
import random
import shlex
import signal
import time

import pytest

# A small job ends between two of the usual saves, so this is what makes it save in the middle of a stage.
SAVE_OFTEN = "import feat.core.stages; feat.core.stages.SAVE_EVERY = 0.1"


def record(folder):
    return json.loads((folder / "run.json").read_bytes())


def stages(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("stages/*/[!.]*")}


def test_sigkill_in_sampling_training_and_paths(processes, feat, job, unbroken, numbers, tmp_path):
    folder = tmp_path / "run"
    for moment in ("*-frames0.*", "*-field.*", "*-held-out0.*"):
        run = processes.start("run", job, f"output={folder}", before=SAVE_OFTEN)
        processes.watch(run, folder, f"stages/*/[!.]{moment}")
        run.kill()
        processes.finish(run, -signal.SIGKILL)
        assert record(folder)["status"] == "running"
    assert "Resuming" in feat("run", job, "output=run")[1]
    assert numbers(folder) == numbers(unbroken)
    assert not list(folder.rglob(".writing-*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_first_and_says_how_to_resume(processes, feat, job, unbroken, numbers, tmp_path, number):
    # The signal is sent from inside training, and the leg then waits to be told to stop.
    signal_in_training = f"""
import os, feat.core.stages as stages
advance = stages.Stages._run
def run(self, key, label, task, share):
    if key.endswith("-field"):
        self.progress = lambda *_: (os.kill(os.getpid(), {int(number)}), self.budget.stop.wait(600))
    advance(self, key, label, task, share)
stages.Stages._run = run
"""
    out, err = processes.run("run", job, before=signal_in_training, status=128 + number)
    (folder,) = (tmp_path / "runs").iterdir()
    assert (out, record(folder)["status"]) == ("", "interrupted")
    assert any(folder.glob("stages/*/*-field.*"))
    said, _, command = err.splitlines()[-1].partition("Resume with: ")
    assert number.name in said
    feat(*shlex.split(command)[1:])
    assert numbers(folder) == numbers(unbroken)


def test_two_processes_cannot_share_a_folder(processes, feat, job, unbroken, numbers, tmp_path):
    folder = tmp_path / "run"
    first = processes.start("run", job, f"output={folder}")
    processes.watch(first, folder, "run.json")
    first.send_signal(signal.SIGSTOP)
    assert "Another process is running" in feat("run", job, "output=run", status=2)[1]
    first.send_signal(signal.SIGCONT)
    processes.finish(first)
    assert numbers(folder) == numbers(unbroken)


def test_a_full_disk_loses_no_finished_stage(processes, feat, job, finished, unbroken, numbers):
    (finished / "result.json").unlink()
    next(finished.glob("stages/*/*-paths.*")).unlink()
    kept = stages(finished)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    _, err = processes.run("run", job, f"output={finished}", before=limit, status=2)
    assert "Cannot write" in err and "free some space" in err
    assert record(finished)["status"] == "failed"
    feat("run", job, "output=finished")
    assert numbers(finished) == numbers(unbroken)
    assert kept.items() < stages(finished).items()


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + b"damaged!"])
def test_a_corrupt_checkpoint_costs_only_its_own_stage(feat, job, finished, unbroken, numbers, damage):
    (finished / "result.json").write_text("{")
    checkpoint = next(finished.glob("stages/*/*-torsions.*"))
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    before = stages(finished)
    _, err = feat("run", job, "output=finished")
    assert "result.json is damaged" in err and f"{checkpoint.name} is damaged" in err
    assert [path for path, stamp in stages(finished).items() if before.get(path) != stamp] == [checkpoint]
    assert numbers(finished) == numbers(unbroken)


@pytest.mark.skipif(not os.environ.get("FEAT_TEST_KILLS"), reason="slow; set FEAT_TEST_KILLS=1")
def test_sigkill_at_twenty_random_moments(processes, job, numbers, tmp_path):
    words = "run", job, "+states.water.solvent=obc2"
    unbroken, chance, kills, runs = tmp_path / "unbroken", random.Random(0), 0, 0
    processes.run(*words, f"output={unbroken}", before=SAVE_OFTEN)
    count = len(stages(unbroken))
    stage_seconds = record(unbroken)["seconds"] / count
    while kills < 20:  # a run that gets through before the twentieth kill is followed by another
        folder, runs = tmp_path / f"run{runs}", runs + 1
        # A moment is a random wait after a random stage has been saved, which spreads them over the whole run.
        for reached in sorted(chance.choices(range(1, count + 1), k=20 - kills)):
            run = processes.start(*words, f"output={folder}", before=SAVE_OFTEN)
            run.stderr.readline(), run.stderr.readline()  # it has loaded, and is at work
            while len(stages(folder)) < reached and run.poll() is None:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, stage_seconds / 2))
            run.kill()
            run.communicate()
            assert run.returncode in (0, -signal.SIGKILL)
            if record(folder)["status"] == "finished":
                break
            kills += 1
            print(f"kill {kills} in {folder.name}, with {len(stages(folder))} of {count} stages on disk")
        processes.run(*words, f"output={folder}")
        assert numbers(folder) == numbers(unbroken)
        for works in unbroken.glob("works/*"):
            assert (folder / "works" / works.name).read_bytes() == works.read_bytes()


def test_legs_in_processes_of_their_own_stop_and_resume_alike(processes, feat, job, numbers, tmp_path):
    folder, both = tmp_path / "run", ["run", job, "+states.hot={temperature:350}", "method=transport"]
    forked = f"{SAVE_OFTEN}\nimport os, feat.runs.legs as routes\nroutes.allocated_cores = lambda: 2\nos.setsid()"
    for moment, number, status in (("frames0", signal.SIGINT, 130), ("field", signal.SIGTERM, 143)):
        run = processes.start(*both, f"output={folder}", before=forked)
        processes.watch(run, folder, f"stages/*/[!.]*-{moment}.*")
        os.killpg(run.pid, number)  # as a terminal and a scheduler do
        processes.finish(run, status)
    run = processes.start(*both, f"output={folder}", before=forked)
    processes.watch(run, folder, "stages/*/[!.]*-held-out0.*")
    run.kill()
    processes.finish(run, -signal.SIGKILL)
    processes.run(*both, f"output={folder}", before=forked)
    feat(*both, "output=alone")
    assert numbers(folder) == numbers(tmp_path / "alone")
