import json
import math

import mdtraj
import numpy as np

import feat
from feat.cli.main import main
from tests.examples import ROOT, agrees
from workflows import hydration, openmm_script, potential_correction


def test_hydration_agrees_with_mbar():
    result = hydration.hydration()
    assert result.verdict == "reliable" and result.metrics["cross_check"]["agree"]


def test_the_ranking_puts_mirror_images_level(tmp_path, capsys):
    assert main(["run", str(ROOT / "workflows/conformer_ranking.yaml"), f"output={tmp_path}", "--json"]) == 0
    _, plus, minus = json.loads(capsys.readouterr().out)["states"].values()
    assert abs(plus["f"] - minus["f"]) < 4 * math.hypot(plus["f_error"], minus["f_error"])
    angles = np.degrees(mdtraj.compute_dihedrals(feat.load_samples(tmp_path, "gauche+").trajectory, [[1, 2, 3, 4]]))
    assert angles.min() > 0 and angles.max() < 120


def test_the_corrected_potential_gives_the_direct_answer():
    direct = potential_correction.conformers(solvent="gbn2")
    assert agrees(potential_correction.conformers(potential=potential_correction.better), direct.delta_f, direct.error)


def test_a_region_costs_free_energy_from_inside_an_openmm_script():
    result = openmm_script.helix_cost("amber14-all.xml")
    assert result.verdict == "reliable" and result.delta_f > 10 * result.error
