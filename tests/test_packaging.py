"""The wheel, built through the sdist, holds all that a run outside the checkout needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_an_installed_wheel_runs_an_experiment(tmp_path):
    site = tmp_path / "site"

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site), "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
    (wheel,) = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "pip", "install", "--isolated", "--no-index", "--no-deps", "--target", site, wheel)

    listed = [line.split()[0] for line in run(site / "bin/feat", "list").splitlines()]
    assert listed == sorted(path.stem for path in ROOT.glob("configs/experiment/*.yaml"))
    result = json.loads(run(site / "bin/feat", "run", "experiment=aldp_heating", "output=out", "device=cpu", "--json"))
    assert result["target_reached"] and list(result["states"]) == ["cold", "hot"]
    assert str(site / "feat/systems") in (tmp_path / "out/config.yaml").read_text()
    assert (tmp_path / "out/report.html").is_file()
