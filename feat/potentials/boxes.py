"""Replicas of a periodic box on a device: their positions and velocities, their dynamics, and their energies."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from feat.core.budget import check_cutoff
from feat.molecules.parameters import layout
from feat.potentials.box_model import BoxModel
from feat.potentials.kernel import box_layout as slots
from feat.potentials.kernel.launch import as_arrays, backend


class Coupling(NamedTuple):
    """How the solute meets the solvent, in each of several windows."""

    repulsion: Tensor  # the weights in 4ε (repulsion / w² − attraction / w), where w = softness + (r/σ)⁶
    attraction: Tensor
    softness: Tensor
    charge: (
        Tensor  # the scale of its charges. Its implicit solvent, if it has one, fades as one less the square of this
    )
    flattening: Tensor  # the share of its torsions' barriers that is taken away


class Boxes:
    """`count` replicas, each in one of the windows of a `Coupling`. The kernel's own buffers hold their state."""

    def __init__(self, model: BoxModel, count: int, device: torch.device) -> None:
        self.model, self.count, self.device, self._backend = model, count, device, backend(device)
        self.n, self.m = model.solute.n, model.molecules * len(model.liquid.sites)
        arrays = (*model.tables(), model.numbers(), model.pairs(), model.charges(), model.waves())
        self._arrays = tuple(
            tuple(map(self._tensor, each)) if isinstance(each, tuple) else self._tensor(each) for each in arrays
        )
        self.numbers: Tensor = self._arrays[3]  # type: ignore[assignment]
        n, m, sums = self.n, self.m, self._backend.SUMS
        self.solute, self.solvent = self._buffer(layout.STATE_SLOTS * n), self._buffer(6 * m)
        self.knobs, self._solvent_knobs = self._buffer(slots.KNOBS), self._buffer(layout.KEPT)
        self._noise, self._cache = self._buffer(1 + 3 * (n + m)), self._buffer(layout.CACHE_SLOTS * n * n // 2)
        self._sums = [self._buffer(layout.SUM_SLOTS * atoms + layout.OUTSIDE + 1, sums) for atoms in (n, m)]
        masses = model.settings.solute_mass, model.liquid.mass
        for knobs, mass in zip((self.knobs, self._solvent_knobs), masses, strict=True):
            knobs[:, : layout.PARTS], knobs[:, layout.STEP] = 1 / model.kt, model.step(mass) / slots.INNER_STEPS

    def _tensor(self, array: object) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _buffer(self, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """(blocks, slots, replicas of a block)"""
        width = self._backend.WIDTH
        return torch.zeros(-(-self.count // width), size, width, dtype=dtype, device=self.device)

    def read(self, buffer: Tensor, first: int, stop: int) -> Tensor:
        """A copy of these slots, as (replicas, slots)."""
        return buffer[:, first:stop].transpose(1, 2).reshape(-1, stop - first)[: self.count].clone()

    def write(self, buffer: Tensor, first: int, values: Tensor) -> None:
        """The reverse. The spare places of a last block repeat the first replicas."""
        rows = values.flatten(1)[torch.arange(len(buffer) * buffer.shape[2]) % self.count].to(buffer)
        buffer[:, first : first + rows.shape[1]] = rows.view(len(buffer), buffer.shape[2], -1).transpose(1, 2)

    def positions(self, solvent: bool = False) -> Tensor:
        """Of the solute or the solvent: (replicas, atoms, 3) in nm."""
        return self.read(self.solvent if solvent else self.solute, 0, 3 * (self.m if solvent else self.n)).view(
            self.count, -1, 3
        )

    @property
    def edges(self) -> Tensor:
        return self.read(self.knobs, slots.EDGE, slots.EDGE + 1)[:, 0]

    @property
    def volumes(self) -> Tensor:
        return self.edges**3 / math.sqrt(2)

    @property
    def fastest(self) -> float:
        """The greatest velocity, in units of the thermal spread; NaN if any is."""
        velocities = self.solute[:, 3 * self.n : 6 * self.n], self.solvent[:, 3 * self.m :]
        return float(torch.stack([each.abs().max() for each in velocities]).max())

    def use(self, coupling: Coupling) -> None:
        """These are the windows from now on."""
        table, implicit = torch.stack(tuple(coupling), dim=1).float(), 1 - coupling.charge**2
        self._knobs = torch.cat([implicit[:, None].float(), table], dim=1)
        self._knobs[:, [0, -1]] /= self.model.kt  # these two weigh terms that are in kJ/mol
        self._windows = table[:, :3].contiguous().to(self.device)
        self._weights = torch.stack([coupling.charge, 1 - implicit, -coupling.flattening, implicit]).double()
        self._weights[2:] /= self.model.kt
        self._totals = self._buffer(slots.WINDOWS + len(table), self._backend.SUMS)

    def assign(self, windows: Tensor) -> None:
        """Put each replica in the window with this index."""
        knobs = self._knobs[windows]
        self.write(self.knobs, layout.SOLVENT_PART, knobs[:, :1])
        self.write(self.knobs, slots.FIRST_KNOB, knobs[:, 1:])

    def run(self, steps: int, retained: float, generator: torch.Generator | None = None, bulk: bool = False) -> None:
        """Take so many steps, after a thermostat that leaves this share of each velocity."""
        check_cutoff()
        self.numbers[slots.RETAINED] = retained
        self._noise.normal_(0, math.sqrt(1 - retained**2), generator=generator)
        state = self.solute, self.solvent, self.knobs, self._solvent_knobs, self._noise, self._cache
        buffers = as_arrays((*state, *self._sums, self._totals), lambda buffer: buffer.flatten(1))
        self._backend.boxes((*self._arrays, self._windows), buffers, self.m, steps, bulk)

    def summed(self, first: int, stop: int, buffer: Tensor | None = None) -> Tensor:
        """Slots of the totals, or of another buffer of sums, after the last run."""
        return self._backend.read(self.read(self._totals if buffer is None else buffer, first, stop)).cpu().double()  # type: ignore[no-any-return]

    def forces(self) -> Tensor:
        """All but those of each molecule's own force field, in kT/nm: (replicas, atoms, 3), the solute's first."""
        own = self.summed(0, 6 * self.n, self._sums[0]).view(self.count, 2, -1).sum(1)
        return torch.cat([own, self.summed(0, 3 * self.m, self._sums[1])], dim=1).view(self.count, -1, 3)

    def energies(self) -> tuple[Tensor, Tensor]:
        """All that depends on the window, in kT: (replicas, windows). Then whether each solute is within its region."""
        totals, first = self.summed(0, self._totals.shape[1]), layout.SUM_SLOTS * self.n
        parts = self.summed(first, first + layout.OUTSIDE + 1, self._sums[0])
        linear = torch.cat([totals[:, slots.COULOMB : slots.FACTORS], parts[:, layout.SOLVENT_PART, None]], dim=1)
        return totals[:, slots.WINDOWS :] + linear @ self._weights, parts[:, layout.OUTSIDE] == 0
