"""A family of states from one state (λ = 0) to another (λ = 1), as weights on the parts of one potential."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from feat.core.potential import SLOPE, WALL, Jumps, Point, Potential
from feat.molecules import graph
from feat.molecules.geometry import dihedrals
from feat.molecules.jumps import jumps_of
from feat.molecules.kernel.forces import read_system
from feat.molecules.kernel.layout import SOFT_PART, SOLVENT_PART
from feat.molecules.kernel.tables import Tables, UnsupportedForce
from feat.molecules.potential import KernelPotential, make_potential
from feat.states.space import Space
from feat.states.state import MolecularState

_STIFFNESS = 50.0  # kT/rad², of a moving restraint
_FLATTENING = 0.2  # of the restraint's journey, at either end, over which the torsion's own barrier goes and returns
_RAMP = 0.125  # of the way, at either end, over which the restraint comes and goes


@dataclass(frozen=True)
class Bridge:
    """`weights` maps λ (k,) to (k, parts). `steered` lists the restrained torsions, whose cosines and sines are the
    last parts; `step_size` is a first guess for leapfrog, if the potential is no molecule."""

    potential: Potential
    weights: Callable[[Tensor], Tensor]
    steered: tuple[tuple[int, ...], ...] = ()
    step_size: float | None = None

    def moving_energy(self, x: Tensor, t: Tensor, shape: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
        """u_t, ∂u_t/∂t and the force at flat points x, each of which has this shape, for λ = t."""
        weights, later = self.weights(torch.cat([t, t + 1e-6]))
        point, force = self.potential.evaluate(x.view(-1, *shape), weights.float().expand(len(x), -1))
        u = torch.where(point.outside == 0, point.parts.double() @ weights, math.inf)
        return u, point.parts.double() @ (later - weights) / 1e-6, force.flatten(1)


class Functions(Potential):
    """One part for each of some spaces' energies. An infinite one becomes a wall, which a weight of zero removes."""

    capturable = floating = False

    def __init__(self, spaces: Sequence[Space], device: torch.device) -> None:
        self._spaces, self.device, self.exponents = spaces, device, (1.0,) * len(spaces)

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        x = x.double()
        parts = torch.stack([space.energy(x)[0] for space in self._spaces], dim=1).clamp(max=1e30)
        return Point(x, parts, x.new_zeros(len(x))), torch.zeros_like(x) if weights is None else self.forces(x, weights)

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        forces = torch.zeros_like(x)
        for k, space in enumerate(self._spaces):
            forces += weights[:, k, None] * space.score(x).nan_to_num(0.0)
        return forces


def between_functions(spaces: Sequence[Space], frames: Sequence[Tensor]) -> Bridge:
    """u = (1 − λ) u_A + λ u_B"""
    scores = torch.cat([space.score(x[:256].double()) for space, x in zip(spaces, frames, strict=True)])
    narrowest = float(scores.square().mean().rsqrt())
    step_size = 0.7 * min(narrowest, float(frames[0].std(0).max())) / frames[0].shape[1] ** 0.25
    return Bridge(Functions(spaces, frames[0].device), lambda lam: torch.stack([1 - lam, lam], 1), step_size=step_size)


def cooling(space: Space, warmth: float, frames: Tensor) -> Bridge:
    """u = warmth^(1 − λ) u"""
    return replace(between_functions([space], [frames]), weights=lambda lam: warmth ** (1 - lam[:, None]))


class _Blend(Potential):
    """The parts of one or two force fields, then a wall for each end's own region, then the probes: the force field's
    torsion terms about the restrained bonds, and the cosine and sine of each restrained torsion."""

    def __init__(self, fields: list[Potential], walls: list[Potential], probes: list[Potential]) -> None:
        self._fields, self._walls, self._probes = fields, walls, probes
        self.device, self.jumps = fields[0].device, fields[0].jumps
        self._geometry = KernelPotential(Tables(self.jumps.rotors.shape[1] - 2), (), self.jumps, self.device)
        self.capturable = all(each.capturable for each in fields)
        self.exponents = sum((each.exponents for each in fields), ()) + (0.0,) * len(walls)
        self.exponents += tuple(float(k == 0) for k in range(len(probes)))  # torsion terms scale with the field's

    def point(self, x: Tensor) -> Point:
        points = [each.point(x) for each in self._fields]
        distances = [wall.point(x).outside[:, None] for wall in self._walls]
        parts = [point.parts for point in points] + [each.sign() + SLOPE / WALL * each for each in distances]
        parts += [probe.point(x).parts[:, SOFT_PART, None] for probe in self._probes]
        return points[0]._replace(parts=torch.cat(parts, dim=1))

    def evaluate(self, x: Tensor, weights: Tensor | None = None) -> tuple[Point, Tensor]:
        weights = torch.ones(len(x), len(self.exponents), device=x.device) if weights is None else weights
        forces = (each.evaluate(x, w)[1] for each, w in zip(self._fields, self._shares(weights), strict=True))
        return self.point(x), sum(forces, self._restraint(x, weights))

    def _shares(self, weights: Tensor) -> tuple[Tensor, ...]:
        sizes = [len(each.exponents) for each in self._fields]
        return weights[:, : sum(sizes)].split(sizes, dim=1)

    def _restraint(self, x: Tensor, weights: Tensor) -> Tensor:
        """The probes' weighted force."""
        force = torch.zeros_like(x, dtype=torch.float32)
        for k, probe in enumerate(self._probes, weights.shape[1] - len(self._probes)):
            force += probe.forces(x, weights[:, k, None].expand(-1, len(probe.exponents)))
        return force

    def forces(self, x: Tensor, weights: Tensor) -> Tensor:
        forces = (each.forces(x, w) for each, w in zip(self._fields, self._shares(weights), strict=True))
        return sum(forces, self._restraint(x, weights))

    def leapfrog(self, x: Tensor, v: Tensor, weights: Tensor, size: Tensor, steps: int) -> tuple[Point, Tensor]:
        """The first force field takes its own fast steps, with all the weight, between kicks from what that leaves
        out: the restraint, and how the second force field differs."""
        lead, *others = self._fields
        if steps % 2 or any(other.exponents != lead.exponents for other in others):
            return super().leapfrog(x, v, weights, size, steps)
        shares = self._shares(weights)
        half = [2] * (steps // 4) if self._probes else [4] * (steps // 8)
        lengths = [length for length in (*half, steps - 2 * sum(half), *half) if length]

        def kicked(v: Tensor, length: int) -> Tensor:
            force = self._restraint(x, weights)
            for other in others:
                force = force + other.evaluate(x, shares[1])[1] - lead.evaluate(x, shares[1])[1]
            return torch.addcmul(v, size[:, None, None], force, value=length / 2)

        for before, length in pairwise([0, *lengths]):
            (x, _, _), v = lead.leapfrog(x, kicked(v, before + length), sum(shares[1:], shares[0]), size, length)
        return self.point(x), kicked(v, lengths[-1])

    def moved(self, x: Tensor, jump: Tensor, directions: Tensor) -> Tensor:
        return self._geometry.moved(x, jump, directions)


def _commonest(angles: Tensor) -> float:
    grid = torch.linspace(-math.pi, math.pi, 73, device=angles.device)
    return float(grid[(20 * ((angles[:: 1 + len(angles) // 4000] - grid).cos() - 1)).exp().sum(0).argmax()])


def _barriers(state: MolecularState, steered: Sequence[tuple[int, ...]]) -> Tables:
    """The state's torsion terms about the bonds of these torsions, as far as the kernel can read them."""
    tables, bonds = Tables(len(state.molecule.positions)), {frozenset(atoms[1:3]) for atoms in steered}
    with suppress(UnsupportedForce):
        series = read_system(state.molecule.system).series
        tables.series = {atoms: terms for atoms, terms in series.items() if frozenset(atoms[1:3]) in bonds}
    return tables


def between_molecules(a: MolecularState, b: MolecularState, frames: Sequence[Tensor]) -> Bridge:
    """Linear in the reduced energies. Where the regions differ, a restraint κ (1 − cos(θ − θ0)) takes hold inside
    the first region, carries θ to the second with no walls on the way, and lets go there. On the way the bond's
    own barrier is switched off: a twisted amide puckers one way or the other, and would not switch back."""
    device, n, bonds = frames[0].device, len(a.molecule.positions), graph.bond_graph(a.molecule)
    common = [w for w in a.region if w in b.region]
    jumps = jumps_of(bonds, a.molecule.positions, common)
    shared = [*common, *graph.configuration(bonds, a.molecule.positions)]
    own = [[w for w in state.region if w not in shared] for state in (a, b)]
    alike = a.same_forces(b)
    order = -1 if a.solvated and not b.solvated else 1  # the cheaper force field leads
    fields = [make_potential(state.molecule, shared, jumps, device) for state in ((a,) if alike else (a, b)[::order])]
    tables = [each.tables for each in fields if isinstance(each, KernelPotential)]
    if wetting := len(tables) == 2 and tables[0].is_dry_form_of(tables[1]):
        del fields[0]  # the solvated field serves both ends, with its solvent weighted apart
    steered = tuple(dict.fromkeys(min(w.atoms, w.atoms[::-1]) for windows in own for w in windows))
    walls: list[Potential] = [KernelPotential(Tables(n), w, Jumps(), device) for w in own] if steered else []
    probes: list[Potential] = [KernelPotential(_barriers(a, steered), (), Jumps(), device)] if steered else []
    for atoms in steered:
        for cosine, sine in ((1.0, 0.0), (0.0, 1.0)):
            (probe := Tables(n)).add_torsion(atoms, 1, cosine, sine)
            probes.append(KernelPotential(probe, (), Jumps(), device))
    ends = [[_commonest(dihedrals(x, torch.tensor([atoms], device=device))) for x in frames] for atoms in steered]

    def weights(lam: Tensor) -> Tensor:
        way = ((lam - _RAMP) / (1 - 2 * _RAMP)).clamp(0, 1) if steered else lam
        betas = [(1 - way) / a.kt, way / b.kt][::order]
        shares = betas if len(fields) == 2 else [betas[0] + betas[1]]
        columns = [beta for beta, each in zip(shares, fields, strict=True) for _ in each.exponents]
        if wetting:
            columns[SOLVENT_PART] = betas[1]
        if steered:
            columns += [WALL * (lam <= _RAMP).to(lam), WALL * (lam >= 1 - _RAMP).to(lam)]
            columns.append(-sum(betas) * (torch.minimum(way, 1 - way) / _FLATTENING).clamp(max=1))
        stiffness = _STIFFNESS * (torch.minimum(lam, 1 - lam) / _RAMP).clamp(max=1) ** 3
        for start, end in ends:
            centre = start + way * math.remainder(end - start, 2 * math.pi)
            columns += [-stiffness * centre.cos(), -stiffness * centre.sin()]
        return torch.stack(columns, dim=1)

    return Bridge(fields[0] if len(fields) == 1 and not steered else _Blend(fields, walls, probes), weights, steered)
