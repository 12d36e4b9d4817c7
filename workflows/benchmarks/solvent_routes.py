"""Three ways to dissolve a molecule in water, on one kernel and one path: windows, switches, and escorted switches.

    python workflows/benchmarks/solvent_routes.py [MOLECULE]

The cost is the nanoseconds of dynamics that ±0.1 kcal/mol would take. Switches are charged neither for their energies,
nor for the escort and its training, nor for the rests between them.
"""

import argparse
import math
import tempfile
from itertools import pairwise

import numpy as np
import torch
from commands import header, row
from solvation import FOLDER, KCAL

import feat
from feat.estimators.replicas import Replicas
from feat.mcmc.solvent_ladder import DYNAMICS, Settling, SolventLadder
from feat.molecules.files import load_molecule
from feat.molecules.liquids import LIQUIDS
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import Tables
from feat.potentials.box_model import BOX, BoxModel
from feat.potentials.boxes import Boxes
from feat.potentials.kernel import box_layout as slots
from feat.states.coupling import PATH

WINDOWS, STEPS, REST = 32, 8, 240  # steps between two increments of λ, and between two switches
SHELLS, WIDTH = torch.linspace(0.05, 0.55, 6), 0.1  # nm


def settled(name):
    """A ladder from the gas to water, with its windows spaced as in a run."""
    files = [FOLDER / name / f"{name}.{kind}" for kind in ("prmtop", "inpcrd")]
    with tempfile.TemporaryDirectory() as folder:
        feat.free_energy(gas := feat.State.from_files(*files, temperature=298.15, name="gas"), output=folder)
        frames = torch.as_tensor(feat.load_samples(folder, "gas").trajectory.xyz)
    tables, water = read_system(load_molecule(*files).system), LIQUIDS["water"]
    boxes = Boxes(BoxModel(tables, Tables(tables.n), water, water.edge, gas.kt), WINDOWS, torch.device("cpu"))
    ladder = SolventLadder(boxes, WINDOWS, PATH, frames, torch.Generator().manual_seed(0))
    task = Settling(ladder)
    for index in range(1 + DYNAMICS.growing + 2 * DYNAMICS.settling):
        task.work(index)
    ladder.use(ladder.schedule)
    return ladder


class Escort:
    """A flow that moves each water by a sum of radial shells about the solute's atoms, with weights that follow λ.

    The weights minimise the variance of the escorted power, ∂U/∂λ + v·∇U − ∇·v, which is a linear least-squares fit.
    """

    def __init__(self, boxes):
        self.boxes, self.rows = boxes, []
        heavy = torch.as_tensor(boxes.model.mixed[0][: boxes.n, 0] > 0.3)
        self.kinds = torch.stack([heavy, ~heavy], dim=1).float()

    def shells(self, oxygens):
        """Offsets (boxes, waters, atoms, 3), then g(r) and g′(r)/r for each shell."""
        edges = self.boxes.edges[:, None, None, None]
        d, cell = (oxygens[:, :, None] - self.boxes.positions()[:, None]) / edges, torch.tensor([1, 1, math.sqrt(2)])
        d = d - cell * (d / cell).round()
        d = edges * (d - ((d.abs() @ cell) > 1)[..., None] * d.sign() * cell / 2)
        r = d.norm(dim=-1, keepdim=True)
        g = torch.exp(-(((r - SHELLS) / WIDTH) ** 2))
        return d, g, -2 * g * (r - SHELLS) / (WIDTH**2 * r)

    def observe(self, sweep):
        boxes, energies = self.boxes, sweep.energies[0].clamp(max=30)
        d, g, slope = self.shells(boxes.positions(solvent=True)[:, ::3])
        force = boxes.forces()[:, boxes.n :].unflatten(1, (-1, 3)).sum(2).float()
        power = -g * ((d * force[:, :, None]).sum(-1, keepdim=True) + 3) - slope * (d**2).sum(-1, keepdim=True)
        features = torch.einsum("bwas,ak->bks", power, self.kinds).flatten(1)[sweep.replicas[0]]
        gaps = torch.nn.functional.pad((energies.diagonal(1)[1:] - energies.diagonal(-1)[:-1]) / 2, (1, 1))
        self.rows.append(torch.column_stack([gaps, features]))

    def fit(self):
        """Returns the share of the power's variance that is left."""
        rows = torch.stack(self.rows, dim=1).double()
        rows = rows - rows.mean(1, keepdim=True)
        gaps, features = rows[..., :1], rows[..., 1:]
        normal = features.mT @ features
        self.weights = -torch.linalg.solve(normal + 1e-3 * normal * torch.eye(normal.shape[1]), features.mT @ gaps)
        return float(((gaps + features @ self.weights) ** 2).sum() / (gaps**2).sum())

    def move(self, place, length):
        """Apply the map of an increment at this place on the ladder, or its inverse. Returns ln |Jacobian|."""
        low = min(int(place), WINDOWS - 2)
        weights = self.kinds @ torch.lerp(*self.weights[low : low + 2].float(), place - low).view(2, -1) * abs(length)
        waters = self.boxes.positions(solvent=True).unflatten(1, (-1, 3))
        start = end = waters[:, :, 0]
        for _ in range(1 if length > 0 else 5):  # the inverse is a fixed point
            d, g, slope = self.shells(end)
            g = (g * weights).sum(-1, keepdim=True)
            end = start + math.copysign(1, length) * (g * d).sum(2)
        jacobian = (1 + g.sum(2, keepdim=True)) * torch.eye(3) + ((slope * weights).sum(-1, keepdim=True) * d).mT @ d
        self.boxes.write(self.boxes.solvent, 0, waters + (end - start)[:, :, None])
        return math.copysign(1, length) * jacobian.det().log().sum(1)


def windows(ladder, escort, count):
    sweeps = []
    for _ in range(count):
        sweeps.append(ladder.sweep())
        escort.observe(sweeps[-1])
    kept = (torch.stack([getattr(sweep, name) for sweep in sweeps]) for name in ("energies", "replicas", "inside"))
    return Replicas(*(each.numpy() for each in kept)).analyse()


def total_energies(boxes):
    """Summing the forces kicks the velocities, so those are put back."""
    state = boxes.solute, boxes.solvent, boxes.knobs
    saved = [each.clone() for each in state]
    boxes.run(0, 1.0, torch.Generator(), bulk=True)
    for each, before in zip(state, saved, strict=True):
        each.copy_(before)
    return boxes.energies()[0] + boxes.summed(slots.BULK, slots.BULK + 1)


def switch(ladder, places, escort):
    """The works of all boxes along these places on the ladder, after a rest at the first."""
    boxes, work = ladder.boxes, 0.0
    for k, (here, there) in enumerate(pairwise(places)):
        ladder.use(torch.as_tensor(np.interp([here, there], range(WINDOWS), ladder.schedule)))
        boxes.assign(torch.zeros(WINDOWS, dtype=torch.int64))
        for _ in range(1 if k else REST // STEPS):
            boxes.run(STEPS, math.exp(-DYNAMICS.friction * STEPS * BOX.timestep / 1000), ladder.generator)
        if escort:
            work -= total_energies(boxes)[:, 0] + escort.move((here + there) / 2, there - here)
            work += total_energies(boxes)[:, 1]
        else:
            work += boxes.energies()[0].diff()[:, 0]
    return work


def switches(ladder, picoseconds, rounds, escort):
    places = np.linspace(0, WINDOWS - 1, round(1000 * picoseconds / (STEPS * BOX.timestep)) + 1)
    works = [[switch(ladder, way, escort) for way in (places[::-1], places)] for _ in range(rounds)]
    reverse, forward = (torch.cat(each).numpy() for each in zip(*works, strict=True))
    return feat.crooks(forward, reverse).legs[0].estimates["crooks"], (forward.mean() + reverse.mean()) / 2


def main(name, sweeps=800):
    ladder = settled(name)
    escort = Escort(ladder.boxes)
    tail = ladder.boxes.model.to_bulk(*ladder.slice().volumes[..., [0, -1]].mean((0, 1)).tolist())

    def show(route, found, dissipated, nanoseconds):
        value, error = KCAL * (found.delta_f + tail), KCAL * found.error
        row(route, dissipated, f"{value:.2f} ± {error:.2f}", f"{nanoseconds * (error / 0.1) ** 2:.0f}")

    found = windows(ladder, escort, sweeps)
    print(f"The escort leaves {escort.fit():.0%} of the variance of the power.")
    header("route", "dissipated, kT", "kcal/mol", "ns for ±0.1")
    show("windows", found, "", sweeps * WINDOWS * DYNAMICS.sweep / 1000)
    switch(ladder, np.linspace(0, WINDOWS - 1, 100), None)  # every box now holds a dissolved molecule
    for picoseconds, rounds in ((10, 6), (30, 3)):
        for own in (None, escort):
            found, dissipated = switches(ladder, picoseconds, rounds, own)
            label = f"{'escorted ' * bool(own)}switches of {picoseconds} ps"
            show(label, found, f"{dissipated:.1f}", 2 * rounds * WINDOWS * picoseconds / 1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("molecule", nargs="?", default="butynol")
    main(parser.parse_args().molecule)
