"""A small real job, and ways to run `feat` on it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from feat.cli.main import main

MOLECULE = Path(__file__).parents[2] / "workflows/benchmarks/molecules/butyronitrile"
JOB = """\
molecule:
  topology: butyronitrile.prmtop
  coordinates: butyronitrile.inpcrd
states:
  vacuum: {solvent: vacuum}
method: transport
device: cpu
"""


class Processes:
    """Starts `feat` on one thread, so that its numbers can be compared, and leaves no process behind."""

    def __init__(self):
        self.started = []

    def start(self, *arguments, before="", env=None):
        """`before` is Python to run first."""
        code = f"{before}\nimport sys\nfrom feat.cli.main import main\nsys.exit(main())"
        process = subprocess.Popen(
            [sys.executable, "-c", code, *map(str, arguments)],
            env=(env or os.environ) | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.started.append(process)
        return process

    @staticmethod
    def finish(process, status=0):
        out, err = process.communicate(timeout=900)
        assert process.returncode == status, err
        assert "Traceback" not in err
        return out, err

    def run(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    @staticmethod
    def watch(process, folder, pattern):
        """Return as soon as the folder has such a file."""
        give_up = time.monotonic() + 900
        while not any(folder.glob(pattern)):
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < give_up
            time.sleep(0.005)


@pytest.fixture(scope="session")
def processes():
    processes = Processes()
    yield processes
    for process in processes.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    folder = shutil.copytree(MOLECULE, tmp_path_factory.mktemp("job") / "nitrile")
    (folder / "job.yaml").write_text(JOB)
    return folder / "job.yaml"


@pytest.fixture(scope="session")
def unbroken(job, processes, tmp_path_factory):
    """The folder of a run that nothing disturbed. Tests leave it as it is."""
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    processes.run("run", job, f"output={folder}")
    return folder


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "finished")


@pytest.fixture(scope="session")
def numbers():
    """Everything in a folder's result but the clock's readings."""
    return lambda folder: json.loads((folder / "result.json").read_bytes()) | {"seconds": None}


@pytest.fixture
def feat(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder; returns its standard output and error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")

    def run(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run
