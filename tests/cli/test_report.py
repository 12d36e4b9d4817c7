"""`feat report` on run folders with known results."""

import csv
import json
import math
from pathlib import Path

import pytest

from feat.estimators.result import Result, StateResult
from feat.runs.folder import held, write_json


def store(folder, seed, delta_f, *, solvent="obc2", names=("gas", "water"), status="finished", target_error=0.05):
    value = (None, None, "unreliable") if delta_f is None else (delta_f, 0.04, "reliable")
    states = {names[0]: StateResult(0.0, 0.0, "reliable"), names[1]: StateResult(*value)}
    with held(Path(folder), {"states": names, "seed": seed, "solvent": solvent}) as run:
        if status == "finished":
            result = Result("transport", *value, states=states, target_error=target_error)
            write_json(run.path / "result.json", result.to_dict())
        run.note(status=status, message="the disk was full", target_error=target_error, max_minutes=30)


def test_repeats_are_combined_and_nothing_else_is_counted(feat):
    store("all/a", 0, -5.0)
    store("all/deeper/b", 1, -5.04, target_error=0.04)
    store("all/again", 1, -9.0)
    for seed, status in enumerate(("running", "interrupted", "failed"), 2):
        store(f"all/{status}", seed, -9.0, status=status)
    store("all/cut", 5, -9.0)
    Path("all/cut/result.json").write_text('{"format": 1, "delta_f": -9')
    Path("link").symlink_to("all/a")

    report = json.loads(feat("report", "all", "all/a", "link", "all/a/result.json", "--json")[0])
    assert (report["delta_f"], report["error"]) == pytest.approx((-5.02, 0.04 / math.sqrt(2)))
    assert report["runs"] == [{"folder": "all/a", "seed": 0}, {"folder": "all/deeper/b", "seed": 1}]
    assert {Path(skipped["folder"]).name: skipped["status"] for skipped in report["skipped"]} == {
        "again": "duplicate",
        "running": "unfinished",
        "interrupted": "unfinished",
        "failed": "failed",
        "cut": "damaged",
    }
    text = feat("report", "all")[0]
    assert "Δf(gas → water) = -5.020 ± 0.028 kT" in text and "the disk was full" in text


def test_different_jobs_are_tabulated_with_formulas_neutralised(feat):
    store("one", 0, -5.0)
    store("=two", 0, -6.0, solvent="obc1", names=("@gas", "-water"))
    store("three", 0, -7.0, status="running")
    text = feat("report", ".", "--csv", "table.csv")[0]
    assert "-5.000 ± 0.040" in text and "-6.000 ± 0.040" in text
    with open("table.csv", encoding="utf-8-sig", newline="") as file:
        rows = [(r["job"], r["from"], r["to"], r["delta_f_kT"], r["verdict"]) for r in csv.DictReader(file)]
    assert rows == [
        ("'=two", "'@gas", "'-water", "-6.0", "reliable"),
        ("one", "gas", "water", "-5.0", "reliable"),
        ("three", "", "", "", "unfinished"),
    ]
    report = json.loads(feat("report", ".", "--json")[0])
    assert "delta_f" not in report and [job["delta_f"] for job in report["jobs"]] == [-6, -5]


def test_an_unreliable_repeat_is_not_dropped(feat):
    store("a", 0, -5.0)
    store("b", 1, None)
    assert json.loads(feat("report", "a", "b", "--json", status=3)[0])["delta_f"] is None


def test_bad_arguments(feat):
    assert "no folder nowhere" in feat("report", "nowhere", status=2)[1]
    assert "no run in" in feat("report", ".", status=2)[1]
    store("a", 0, -5.0)
    assert ".csv file" in feat("report", "a", "--csv", "a/result.json", status=2)[1]


def test_a_real_run_is_read_without_torch_hydra_or_its_config(processes, finished, numbers):
    (finished / "config.yaml").write_text("_target_: [")
    absent = "import sys; sys.modules.update(dict.fromkeys(['torch', 'numba', 'openmm', 'hydra', 'yaml']))"
    out, _ = processes.run("report", finished, "--json", before=absent)
    assert json.loads(out)["delta_f"] == numbers(finished)["delta_f"]


def test_a_table_replaces_only_an_earlier_one_of_the_same_runs(feat):
    store("first/a", 0, -5.0)
    store("second/a", 0, -7.0)
    Path("mine.csv").write_text("compound,measured\nphenol,-6.6\n")
    assert "is not an earlier report" in feat("report", "first", "--csv", "mine.csv", status=2)[1]
    assert "phenol" in Path("mine.csv").read_text()
    feat("report", "first", "--csv", "table.csv")
    assert "is not an earlier report" in feat("report", "second", "--csv", "table.csv", status=2)[1]
    store("first/b", 1, -5.04)
    feat("report", "first", "--csv", "table.csv")
    assert "-5.02" in Path("table.csv").read_text(encoding="utf-8-sig")


def test_a_result_counts_while_its_run_is_extended(feat):
    store("run", 0, -5.0)
    with held(Path("run"), {"states": ["gas", "water"], "seed": 0, "solvent": "obc2"}) as run:
        run.note(status="interrupted", target_error=0.01)
    assert json.loads(feat("report", "run", "--json")[0])["delta_f"] == -5.0
