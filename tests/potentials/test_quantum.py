import math
import pathlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import Tensor

import feat
from feat.constants import EV
from feat.errors import InputError
from feat.molecules.geometry import dihedrals
from feat.molecules.graph import bond_graph
from feat.potentials.force_field import make_potential
from feat.potentials.forecast import Forecast
from feat.potentials.harmonic import quantum_correction, relaxed
from feat.potentials.least_squares import Gaps
from feat.potentials.named import named_energy
from tests import examples

CPU = torch.device("cpu")


def test_tight_binding_has_the_energy_and_forces_of_its_own_ase_calculator():
    from tblite.ase import TBLite

    ours, theirs = (examples.state("butyrate", potential=each).potential for each in ("GFN2-xTB", TBLite(verbosity=0)))
    x = examples.shaken(examples.molecule("butyrate"), 2)
    (energy, forces), (their_energy, their_forces) = ours(x), theirs(x)
    assert energy.dtype == torch.float64 and (energy - their_energy).abs().max() < 0.02
    assert (forces - their_forces).abs().max() < 1e-3 * forces.abs().max()


class Springs(torch.nn.Module):
    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        energy = data["coord"].double().square().sum((1, 2)) - 1e4 * data["numbers"].sum(1) + data["charge"]
        return {"energy": energy, "forces": -2 * data["coord"]}


class Ensemble(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.models = torch.nn.ModuleList([Springs()])

    def forward(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.models[0](data)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_named_file_of_aimnet2_gets_angstroms_and_gives_electronvolts(tmp_path):
    torch.jit.script(Ensemble()).save(tmp_path / "model.jpt")
    state = examples.state("butyrate", potential="aimnet2", weights=tmp_path / "model.jpt")
    energy, forces = state.potential(x := examples.shaken(state.molecule, 2))
    assert energy.tolist() == pytest.approx(
        (EV * (100 * x.double().square().sum((1, 2)) - 47e4 - 1)).tolist(), abs=0.01
    )
    assert torch.allclose(forces, -200 * EV * x, rtol=1e-4)
    assert state.settings()["energy"] == "aimnet2" and state.identity()["potential"] != "aimnet2"


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return pathlib.Path.touch, (self.path,)


@pytest.mark.filterwarnings("ignore:The extensions")
def test_ani2x_is_its_makers_model_and_its_weights_run_no_code(tmp_path, monkeypatch):
    torchani = pytest.importorskip("torchani")
    monkeypatch.setattr(torchani.models, "_fetch_state_dict", lambda *_, **__: {})
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *_: None)  # so that its weights stay random
        model = torchani.models.ANI2x()
    torch.save(model.state_dict(), tmp_path / "ani.pt")
    molecule = examples.molecule("butynol")
    x, numbers = examples.shaken(molecule, 2), [atom.element.atomic_number for atom in molecule.topology.atoms()]
    theirs = 2625.49964 * model.double()((torch.tensor([numbers] * 2), 10 * x.double())).energies
    assert (named_energy("ani2x", molecule, tmp_path / "ani.pt")[0](x)[0] - theirs).abs().max() < 0.02
    torch.save(Planted(tmp_path / "ran"), tmp_path / "ani.pt")
    with pytest.raises(InputError, match="does not hold weights"):
        named_energy("ani2x", molecule, tmp_path / "ani.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("halothane", {"potential": "ani2x"}, "does not cover bromine"),
        ("butyrate", {"potential": "ani2x"}, "net charge of -1"),
        ("butynol", {"potential": "gfn2-xtb", "weights": "a.pt"}, "has no weights"),
        ("butynol", {"weights": "a.pt"}, "name of a potential"),
        ("butynol", {"potential": "aimnet2", "weights": "missing.pt"}, "does not exist"),
    ],
)
def test_what_a_model_does_not_cover_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        examples.state(name, **options)


def test_the_quantum_correction_of_a_bent_molecule_follows_wilsons_matrices():
    molecule, (length, k), (angle, bend), mass = (
        feat.State.from_openmm(*examples.chain(3)).molecule,
        examples.BOND,
        examples.ANGLE,
        15,
    )
    potential = make_potential(molecule, (), CPU)
    x = relaxed(potential, torch.as_tensor(molecule.positions)[None].float(), examples.KT, force=0.1).x[0]
    mixed = -math.sin(angle) / length
    g = [
        [2, math.cos(angle), mixed],
        [math.cos(angle), 2, mixed],
        [mixed, mixed, (4 - 2 * math.cos(angle)) / length**2],
    ]
    u = 0.0635078 * np.sqrt(np.linalg.eigvals(np.array(g) / mass @ np.diag([k, k, bend])).real) / examples.KT
    exact = np.log(2 * np.sinh(u / 2) / u).sum()
    assert quantum_correction(potential, x, np.full(3, mass), examples.KT) == pytest.approx(exact, abs=0.005)


def as_function(system, extra=lambda x: 0):
    field = named_energy("openmm", replace(examples.molecule("butynol"), system=system), None)[0]

    def energy(x):
        values, forces = field(x)
        return values.double() - ((x - x.detach()) * forces).sum((1, 2)) + extra(x)

    return energy


def test_holes_and_failures_of_a_potential_get_no_weight_and_are_counted():
    def holes(x):
        angle = dihedrals(x.detach(), torch.arange(4)[None])[:, 0].rad2deg()
        return torch.where((angle - 59).abs() < 1, -500.0, torch.where((angle - 62).abs() < 2, math.nan, 0.0))

    system, positions = examples.chain(4, 10.0)
    state = feat.State.from_openmm(system, positions, potential=as_function(examples.chain(4, 14.0)[0], holes))
    result = feat.free_energy(state, target_error=0.03)
    assert abs(result.delta_f - examples.chain_f(4, 14.0, first=(64, 418))) < 4 * result.error
    assert result.verdict == "marginal" and "a hole or no value at" in " ".join(result.notes)


def test_a_potential_serves_in_an_explicit_solvent():
    """It has a step where one bond becomes the longer, which by symmetry is in half of all frames."""
    molecule = examples.molecule("hydrogen-sulfide")

    def step(x):
        return 5.0 + 1.5 * examples.KT * ((x[:, 0] - x[:, 1]).norm(dim=1) > (x[:, 0] - x[:, 2]).norm(dim=1))

    potentials = None, as_function(molecule.system, step)
    states = [examples.state("hydrogen-sulfide", solvent="water", potential=each) for each in potentials]
    exact = 5 / examples.KT - math.log((1 + math.exp(-1.5)) / 2)
    assert examples.agrees(feat.free_energy(*states, target_error=0.2), exact)


def test_a_potential_that_no_fit_comes_near_ends_a_solvents_run_at_once():
    def stripes(x):
        return 20 * (2000 * (x[:, 0] - x[:, 1]).detach().norm(dim=1)).sin().sign()

    noisy = as_function(examples.molecule("hydrogen-sulfide").system, stripes)
    result = feat.free_energy(examples.state("hydrogen-sulfide", solvent="water", potential=noisy), target_error=0.01)
    assert result.verdict == "unreliable" and "No fitted force field comes near" in " ".join(result.reasons)
    assert result.metrics["solvent"]["A"]["nanoseconds"] < 2


def test_a_forecast_learns_how_springs_and_torsions_are_coupled():
    def coupled(x):
        bonds = 300 * ((x[:, 1:] - x[:, :-1]).norm(dim=-1) - examples.BOND[0])
        return bonds[:, 1] * (0.3 * (bonds[:, 0] + bonds[:, 2]) + 0.5 * dihedrals(x, torch.arange(4)[None])[:, 0].cos())

    molecule = feat.State.from_openmm(*examples.chain(4)).molecule
    x = examples.shaken(molecule, 400).float().requires_grad_()
    gaps = Gaps(x.detach(), coupled(x).detach().double(), -torch.autograd.grad(coupled(x).sum(), x)[0], torch.ones(400))
    guess = Forecast(bond_graph(molecule), Gaps(*(each[:200] for each in gaps))).fitted(gaps.x[:0], gaps.energies[:0])
    assert (guess(gaps.x) - gaps.energies)[200:].std() < 0.2 * gaps.energies.std()


def test_conformers_follow_the_potential_and_not_the_force_field(monkeypatch):
    """The potential makes one torsion anti cheaper by a step, which no fitted term can copy."""
    from rdkit import Chem

    from feat.molecules.chemistry import lewis_structure
    from feat.potentials.functions import TorchEnergy

    molecule = examples.molecule("butynol")
    atoms = torch.tensor([lewis_structure(molecule).GetSubstructMatch(Chem.MolFromSmarts("[CX2]CCO"))])
    stepped = TorchEnergy(as_function(molecule.system, lambda x: -3.0 * (dihedrals(x, atoms)[:, 0].cos() < -0.5)))
    monkeypatch.setattr("feat.states.state.named_energy", lambda *_: (stepped, "stepped"))
    prmtop, inpcrd = examples.files("butynol")
    odds = []
    for potential in (None, "aimnet2"):
        rows = feat.conformers(prmtop, "vacuum", coordinates=inpcrd, potential=potential, temperature=300, error=0.06)
        anti = sum(row["population"] for row in rows if abs(int(row["torsions"].split()[-1])) > 120)
        odds.append((math.log(anti / (1 - anti)), max(row["population_error"] for row in rows) / anti / (1 - anti)))
    error = math.hypot(odds[0][1], odds[1][1])
    assert abs(odds[1][0] - odds[0][0] - 3 / examples.KT) < 4 * error < 0.9
