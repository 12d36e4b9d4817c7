"""Trajectories in internal coordinates, and the windows' cushion, must leave a state's distribution as it is."""

import math

import networkx as nx
import pytest
import torch
from scipy.integrate import quad

import feat
from feat.cli.execute import states_of
from feat.cli.plan import read_experiment
from feat.coordinates.whitening import GaussianMap
from feat.coordinates.zmatrix import ZMatrix
from feat.mcmc.equilibrium.molecules import MolecularSampler
from feat.mcmc.exchange import ReplicaExchange
from feat.mcmc.integrators import InternalLeapfrog, mean_hessian
from feat.mcmc.moves import Moves
from feat.molecules import graph
from feat.molecules.geometry import dihedrals
from feat.potentials.force_field import KernelPotential
from tests.examples import KT, agrees, chain, chain_f, torsion_energy, window

SOFT_BOND = 0.15, 2e3  # so soft that the Jacobian moves its mean


def mean_of(weight, low, high):
    return quad(lambda v: v * weight(v), low, high)[0] / quad(weight, low, high)[0]


@pytest.mark.parametrize("internal", [False, True])
def test_a_torsion_pressed_against_its_window_and_a_soft_bond(internal, device):
    system, positions = chain(4, 40.0, SOFT_BOND)
    sampler = MolecularSampler(feat.State.from_openmm(system, positions, region=window([0, 1, 2, 3], 130, 170)), device)
    generator, potential = torch.Generator(device).manual_seed(0), sampler.potential
    assert isinstance(potential, KernelPotential)  # although the structure that it was checked on lies outside
    zmatrix = ZMatrix.plan(sampler.graph, torch.as_tensor(positions, device=device)[None])
    q = zmatrix.to_internal(torch.as_tensor(positions, device=device).expand(512, -1, -1)).clone()
    q[:, -1] = math.radians(150)
    x = zmatrix.to_cartesian(q + 0.01 * torch.randn(q.shape, generator=generator, device=device))
    integrator = InternalLeapfrog(potential, zmatrix, mean_hessian(potential, zmatrix, x, KT, generator))
    moves = Moves.of(potential, integrator=integrator if internal else None)
    exchange, frames = ReplicaExchange(moves, x[None], torch.tensor(1 / KT), generator), []
    for sweep in range(80):
        exchange.adaptation.fill_(0.4 * (sweep < 30))
        exchange.sweep()
        frames.append(exchange.point.x.clone())
    x = torch.cat(frames[40:])
    angle = mean_of(lambda a: math.exp(-torsion_energy(a, 40.0) / KT), math.radians(130), math.radians(170))
    length = mean_of(lambda r: r**2 * math.exp(-SOFT_BOND[1] / 2 * (r - SOFT_BOND[0]) ** 2 / KT), 0, 0.5)
    assert float(dihedrals(x, torch.tensor([[0, 1, 2, 3]], device=device)).mean()) == pytest.approx(angle, abs=0.005)
    assert float((x[:, 2] - x[:, 3]).norm(dim=1).mean()) == pytest.approx(length, abs=0.002)


@pytest.mark.parametrize("method", ["transport", "switching", "mbar"])
def test_every_route_serves_a_confined_molecule_with_a_free_rotor(method, monkeypatch):
    monkeypatch.setattr(graph, "confined", lambda *_: True)
    held = window([0, 1, 2, 3], 130, -130)
    cold, hot = (feat.State.from_openmm(*chain(5, 10.0), t, region=held) for t in (300, 450))
    truth = chain_f(5, 10.0, kt=1.5 * KT, first=(130, 230)) - chain_f(5, 10.0, first=(130, 230))
    assert agrees(feat.free_energy(cold, hot, method=method, device="cpu"), truth)


def test_only_a_region_that_holds_every_large_rotor_confines_a_peptide():
    state = states_of(read_experiment("chignolin_solvation").job())[0]
    bonds = graph.bond_graph(state.molecule)

    assert graph.confined(bonds, state.region)
    assert not graph.confined(bonds, [w for w in state.region if w.atoms[1:3] != (4, 6)])
    macrocycle = nx.cycle_graph(70)
    nx.set_node_attributes(macrocycle, "C", "symbol")
    assert not graph.confined(macrocycle, ())


def test_forces_take_the_sampling_error_out_of_a_gaussians_map():
    generator = torch.Generator().manual_seed(0)
    root = torch.eye(30).double() + 0.1 * torch.randn(30, 30, generator=generator)
    z = torch.randn(60, 30, generator=generator).double()
    none = torch.zeros(30, dtype=torch.bool)
    fitted = GaussianMap(z @ root, none, none)
    assert abs(float(fitted.log_det - root.slogdet()[1])) > 3
    fitted.refine(z @ root, -z @ root.inverse().T)
    assert float(fitted.log_det) == pytest.approx(float(root.slogdet()[1]), abs=0.3)
