"""A transformation gives u(x, λ) from one state (λ = 0) to another (λ = 1), as weights on a potential's named parts."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from feat.coordinates.spaces import Space
from feat.molecules import graph
from feat.molecules.geometry import dihedrals
from feat.molecules.jumps import Jumps, jumps_of
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import Tables, UnsupportedForce
from feat.potentials.base import WALL, Part, Potential
from feat.potentials.blends import Blend
from feat.potentials.force_field import KernelPotential, make_potential
from feat.potentials.functions import Functions
from feat.states.state import State


@dataclass(frozen=True)
class SteeringSettings:
    """Of the moving restraint that carries a torsion from one region to another."""

    stiffness: float = 50.0  # kT/rad²: stiffer follows its centre more closely, and dissipates more as it takes hold
    ramp: float = 0.125  # the share of λ at either end in which it comes and goes; the rest is left for the journey
    flattening: float = 0.2  # the share of the journey at either end in which the bond's own barrier goes and returns


STEERING = SteeringSettings()


@dataclass(frozen=True)
class Transformation:
    potential: Potential
    named_weights: Callable[[Tensor], dict[str, Tensor]]  # from λ (k,) to the weight (k,) of each part, by its name
    jumps: Jumps | None = None  # that suit every λ
    steered: tuple[tuple[int, ...], ...] = ()  # the torsions that a moving restraint carries
    step_size: float | None = None  # a first guess for leapfrog, if the potential is no molecule

    def weights(self, lam: Tensor) -> Tensor:
        """(k, parts)"""
        named = self.named_weights(lam)
        return torch.stack([named[part.name] for part in self.potential.parts], dim=1)

    def column(self, name: str) -> int:
        return [part.name for part in self.potential.parts].index(name)

    def __call__(self, x: Tensor, lam: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """u(x, λ) in kT, ∂u/∂λ and the force −∇u, for one λ of shape (1,)."""
        weights, later = self.weights(torch.cat([lam, lam + 1e-6]))
        point, force = self.potential.evaluate(x, weights.float().expand(len(x), -1))
        u = torch.where(point.outside == 0, point.parts.double() @ weights, math.inf)
        return u, point.parts.double() @ (later - weights) / 1e-6, force


def between_functions(spaces: Sequence[Space], frames: Sequence[Tensor]) -> Transformation:
    """u = (1 − λ) u_A + λ u_B"""
    scores = torch.cat([space.score(x[:256].double()) for space, x in zip(spaces, frames, strict=True)])
    narrowest = float(scores.square().mean().rsqrt())
    step_size = 0.7 * min(narrowest, float(frames[0].std(0).max())) / frames[0].shape[1] ** 0.25
    potential = Functions(spaces, frames[0].device)
    return Transformation(potential, lambda lam: {"function 0": 1 - lam, "function 1": lam}, step_size=step_size)


def cooling(space: Space, beta_scale: float, frames: Tensor) -> Transformation:
    """u(x, λ) = beta_scale^(1 − λ) u(x)"""
    return replace(
        between_functions([space], [frames]), named_weights=lambda lam: {"function 0": beta_scale ** (1 - lam)}
    )


def _commonest(angles: Tensor) -> float:
    grid = torch.linspace(-math.pi, math.pi, 73, device=angles.device)
    return float(grid[(20 * ((angles[:: 1 + len(angles) // 4000] - grid).cos() - 1)).exp().sum(0).argmax()])


def _biases(state: State, steered: Sequence[tuple[int, ...]], device: torch.device) -> dict[Part, Potential]:
    """The force field's torsion terms about the steered bonds, and the cosine and sine of each steered torsion."""
    n, bonds = len(state.molecule.positions), {frozenset(atoms[1:3]) for atoms in steered}
    tables = {Part("barriers"): (barriers := Tables(n))}
    with suppress(UnsupportedForce):
        series = read_system(state.molecule.system).series
        barriers.series = {atoms: terms for atoms, terms in series.items() if frozenset(atoms[1:3]) in bonds}
    for atoms in steered:
        for name, cosine, sine in (("cos", 1.0, 0.0), ("sin", 0.0, 1.0)):
            tables.setdefault(Part(f"{name} {atoms}", 0.0), Tables(n)).add_torsion(atoms, 1, cosine, sine)
    return {part: KernelPotential(own, (), device) for part, own in tables.items()}


def between_molecules(a: State, b: State, frames: Sequence[Tensor]) -> Transformation:
    """Linear in the reduced energies, given `frames` of each state.

    Where the regions differ, a restraint κ (1 − cos(θ − θ0)) takes hold inside the first region, carries θ to the
    second with no walls on the way, and lets go there. On the way the bond's own barrier is switched off: a twisted
    amide puckers one way or the other, and would not switch back.
    """
    device, n, bonds = frames[0].device, len(a.molecule.positions), graph.bond_graph(a.molecule)
    common = [restraint for restraint in a.region if restraint in b.region]
    jumps, shared = (
        jumps_of(bonds, a.molecule.positions, common),
        [*common, *graph.configuration(bonds, a.molecule.positions)],
    )
    own = [[restraint for restraint in state.region if restraint not in shared] for state in (a, b)]
    order = -1 if a.solvated and not b.solvated else 1  # the cheaper force field leads
    ends = (a,) if a.same_forces(b) else (a, b)[::order]
    fields = [make_potential(end.molecule, shared, device, jumps.ring_atoms, end.potential) for end in ends]
    tables = [field.tables for field in fields if isinstance(field, KernelPotential)]
    if solvating := len(tables) == 2 and tables[0].is_dry_form_of(tables[1]):
        del fields[0]  # the solvated field serves both ends, with its solvent weighted apart
    steered = tuple(dict.fromkeys(min(each.atoms, each.atoms[::-1]) for restraints in own for each in restraints))
    walls = {f"wall {k}": KernelPotential(Tables(n), each, device) for k, each in enumerate(own) if steered}
    blended = len(fields) > 1 or steered
    potential = Blend(fields, walls, _biases(a, steered, device) if steered else {}) if blended else fields[0]
    centres = [[_commonest(dihedrals(x, torch.tensor([atoms], device=device))) for x in frames] for atoms in steered]

    def weights(lam: Tensor) -> dict[str, Tensor]:
        ramp = STEERING.ramp
        way = ((lam - ramp) / (1 - 2 * ramp)).clamp(0, 1) if steered else lam
        betas = [(1 - way) / a.kt, way / b.kt][::order]
        shares, prefixes = betas if len(fields) == 2 else [betas[0] + betas[1]], ("0: ", "1: ") if blended else ("",)
        named = {
            prefix + part.name: betas[1] if solvating and part.name == "solvent" else share
            for prefix, share, field in zip(prefixes, shares, fields, strict=False)
            for part in field.parts
        }
        named |= {"wall 0": WALL * (lam <= ramp).to(lam), "wall 1": WALL * (lam >= 1 - ramp).to(lam)}
        named["barriers"] = -(betas[0] + betas[1]) * (torch.minimum(way, 1 - way) / STEERING.flattening).clamp(max=1)
        stiffness = STEERING.stiffness * (torch.minimum(lam, 1 - lam) / ramp).clamp(max=1) ** 3
        for atoms, (start, end) in zip(steered, centres, strict=True):
            centre = start + way * math.remainder(end - start, 2 * math.pi)
            named |= {f"cos {atoms}": -stiffness * centre.cos(), f"sin {atoms}": -stiffness * centre.sin()}
        return named

    return Transformation(potential, weights, jumps, steered)
