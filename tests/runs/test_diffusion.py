import json
from pathlib import Path

import pytest
import torch

import feat
from feat import InputError, diffusion
from feat.cli.job_file import experiments
from feat.cli.main import main
from feat.cli.plan import read_experiment
from feat_experiments.diffusion.job import TASKS
from tests.diffusion.exact import TWO, shares

FILES = Path(__file__).parents[2] / "workflows/benchmarks/molecules/butyronitrile"


def molecule(temperature):
    return feat.State.from_files(
        FILES / "butyronitrile.prmtop", FILES / "butyronitrile.inpcrd", temperature=temperature
    )


@pytest.fixture(scope="module")
def cold():
    return feat.free_energy(molecule(300), method="transport", device="cpu")


@pytest.fixture(scope="module")
def hot():
    return diffusion.train_molecule(molecule(600), frames=8000, steps=280, width=64, device="cpu")


def test_a_cooled_molecule_has_the_free_energy_of_the_cold_state(hot, cold, tmp_path):
    hot.save(tmp_path)
    energy = diffusion.true_energy(molecule(600), "cpu")
    found = diffusion.steer(diffusion.load(tmp_path, "cpu"), 3000, beta=2.0, energy=energy, steps=64)
    assert found.samples.shape == (3000, 12, 3)
    assert found.log_z == pytest.approx(-cold.delta_f, abs=4 * (found.error**2 + cold.error**2) ** 0.5)
    assert found.error < 0.06
    # Uncorrected, it is the model's own density that is raised to the power, in Cartesian space.
    x = hot.sample(200, seed=0, steps=64)
    f_hot = float((-hot.log_density(x, steps=64, paths=4) - energy(x)).median())
    assert found.uncorrected.log_z == pytest.approx(-cold.delta_f - 2 * f_hot, abs=0.7)


def test_a_reward_on_atoms_has_its_gradient(hot):
    def reward(x):
        return 20 * (x[:, 0] - x[:, 4]).norm(dim=1)

    y, given = hot.draw(4, 16, torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(reward(hot.coordinates.decode(y.requires_grad_(), given)).sum(), y)
    step = 0.01 * gradient / gradient.norm(dim=1, keepdim=True)
    above, below = (reward(hot.coordinates.decode(y + sign * step, given)).detach() for sign in (1, -1))
    assert (above - below) / 0.02 == pytest.approx(gradient.norm(dim=1), rel=0.02)


def test_the_model_of_a_finished_run_can_be_steered(cold, tmp_path):
    state = molecule(400)
    warm = feat.free_energy(state, method="transport", device="cpu", output=tmp_path)
    model, energy = diffusion.from_run(tmp_path, state, "cpu"), diffusion.true_energy(state, "cpu")
    found = diffusion.steer(model, 2000, beta=4 / 3, energy=energy, steps=32)
    assert found.log_z == pytest.approx(-cold.delta_f, abs=4 * (found.error**2 + cold.error**2) ** 0.5)
    x = model.sample(100, seed=0, steps=32)
    assert float((model.log_density(x, steps=32, paths=4) + energy(x)).median()) == pytest.approx(warm.delta_f, abs=0.3)
    with pytest.raises(InputError, match="nothing to reuse"):
        diffusion.from_run(tmp_path, molecule(300))


def test_the_model_of_a_run_on_a_function_can_be_tilted(tmp_path):
    state = feat.State.from_energy(TWO, TWO.sample(4000, torch.Generator().manual_seed(0)))
    feat.free_energy(state, method="transport", device="cpu", output=tmp_path)
    found = diffusion.steer(
        diffusion.from_run(tmp_path, state, "cpu"), 3000, lambda x: 0.2 * x[:, 0], energy=TWO, steps=48
    )
    odds = TWO.weights * (0.2 * TWO.means[:, 0] + 0.02 * TWO.widths**2).exp()
    assert shares(TWO, found.samples) == pytest.approx(odds / odds.sum(), abs=0.04)


def test_every_task_has_a_packaged_experiment():
    tasks = [
        read_experiment(name).job()["diffusion"]["task"] for name in experiments() if name.startswith("diffusion_")
    ]
    assert sorted(tasks) == sorted(TASKS)


QUICK = [
    "diffusion.training_steps=40",
    "diffusion.width=8",
    "diffusion.samples=1000",
    "diffusion.steps=8",
    "device=cpu",
]
SMALL = [f"molecule.topology={FILES}/butyronitrile.prmtop", f"molecule.coordinates={FILES}/butyronitrile.inpcrd"]


@pytest.mark.parametrize(
    ("name", "more", "table", "rows"),
    [
        ("steering", [], "steering", 13),
        ("superposition", [], "superposition", 2),
        ("finetuning", ["diffusion.tuning_steps=40"], "finetuning", 4),
        ("annealing", [*SMALL, "diffusion.reference=1000"], "distances", 10),
        (
            "energy",
            [*SMALL, "diffusion.reference=1000", "diffusion.sweeps=12", "states.water.solvent=vacuum"],
            "distances",
            5,
        ),
    ],
)
def test_a_job_leaves_its_record_its_page_and_its_figures(name, more, table, rows, tmp_path, capsys):
    words = ["run", f"experiment=diffusion_{name}", *QUICK, "diffusion.particles=200", *more, f"output={tmp_path}"]
    status, record = main(words), json.loads((tmp_path / "result.json").read_text())
    assert status == (3 if record["verdict"] == "unreliable" else 0)
    assert len(record["metrics"][table]) == rows
    assert all(row in capsys.readouterr().out for row in list(record["metrics"][table])[:1])
    assert all(
        figure.read_text() in (tmp_path / "report.html").read_text() for figure in tmp_path.glob("figures/*.svg")
    )
    assert list(tmp_path.glob("figures/*.svg")) and list(tmp_path.glob("models/*/model.json"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["experiment=diffusion_density", "diffusion.task=dream"], "diffusion.task must be one of"),
        (["experiment=diffusion_density", "diffusion.beta=2"], "diffusion.beta has no meaning"),
        (["experiment=diffusion_density", "method=mbar"], "method has no meaning"),
        (["experiment=diffusion_steering", "diffusion.guidance=-9"], "cannot be normalised"),
        (["experiment=diffusion_annealing", "states.cold.solvent=obc2"], "nothing but their temperature"),
    ],
)
def test_bad_jobs(words, message, tmp_path, capsys):
    assert main(["run", *words, f"output={tmp_path}"]) == 2
    assert message in capsys.readouterr().err
