import json
from pathlib import Path

import pytest

from feat_experiments.ising import Ising


def test_a_packaged_experiment_leaves_a_run_folder(feat):
    words = "run", "experiment=sample_ising", "sample.side=3", "sample.training_steps=80", "target_error=0.02"
    out, _ = feat(*words, "output=here")
    record = json.loads(feat(*words, "output=here", "--json")[0])
    assert out.startswith("ln Z = ") and record["method"] == "mdns"
    assert abs(record["delta_f"] + Ising(3, 0.4407).log_z) < 3 * record["error"]
    assert {"report.html", "config.yaml", "samples"} <= {path.name for path in Path("here").iterdir()}
    assert "reliable" in feat("report", "here")[0]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["experiment=sample_funnel", "sample.target=cone"], "sample.target must be one of"),
        (["experiment=sample_funnel", "sample.beta=1"], "sample.beta has no meaning"),
        (["experiment=sample_funnel", "two_sided=true"], "two_sided has no meaning"),
        (["experiment=sample_funnel", "method=transport"], "method must be one of ais"),
        (["experiment=sample_ising", "method=ais"], "its only method is mdns"),
    ],
)
def test_bad_jobs_are_refused(feat, words, cause):
    assert cause in feat("run", *words, status=2)[1]
