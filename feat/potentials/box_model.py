"""The Hamiltonian of a solute in a periodic box of solvent, as the arrays that the kernel reads."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from feat.molecules.liquids import Liquid
from feat.molecules.parameters import layout
from feat.molecules.parameters.born import COULOMB
from feat.molecules.parameters.forces import read_system
from feat.molecules.parameters.tables import Tables
from feat.potentials.kernel import box_layout as slots

BAR = 0.0602214076  # kJ/(mol nm³)
Packed = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class BoxSettings:
    pressure: float = 1.01325  # bar
    timestep: float = 12.0  # fs, at these masses: longer is faster, and its bias grows as the square
    margin: float = 0.03  # nm from the cutoff to half the edge: less lets more pairs miss their nearest image
    reach: float = (
        0.464  # of the edge, Coulomb's cutoff: shorter still, since water's hydrogens take their oxygen's image
    )
    last_waves: float = 0.72  # the weight of the shortest waves, at which they best make up for all that are left out
    switch: float = 0.12  # nm over which Lennard-Jones terms fade: wider is smoother, and leaves more to the tail
    solute_mass: float = 48.0  # of every atom: lighter turns faster, and brings its bonds into resonance with the step
    water_inertia: float = 0.05  # u nm², at which a water rocks about as fast as it rattles
    piston: float = 0.11  # per ps and nm^(3/2): the box then breathes about once in a picosecond


BOX = BoxSettings()


def volume_of(edge: float) -> float:
    return edge**3 / math.sqrt(2)


@dataclass(frozen=True, eq=False)
class BoxModel:
    """`edge` is the distance between nearest images in the pure solvent, in nm. `kt` is in kJ/mol."""

    solute: Tables
    barriers: Tables  # the torsion terms that a coupling may flatten
    liquid: Liquid
    edge: float
    kt: float
    settings: BoxSettings = BOX

    @property
    def molecules(self) -> int:
        return round(self.liquid.density * volume_of(self.edge))

    @property
    def cutoff(self) -> float:
        return self.edge / 2 - self.settings.margin

    @property
    def coulomb_cutoff(self) -> float:
        return self.settings.reach * self.edge

    @property
    def coulomb(self) -> list[float]:
        """The c in 1/r + c0 + c2 r² + c4 r⁴ + c6 r⁶, which vanishes at the cutoff with its first three derivatives."""
        return [c / 16 / self.coulomb_cutoff ** (2 * k + 1) for k, c in enumerate((-35, 35, -21, 5))]

    def waves(self) -> np.ndarray:
        """The three longest kinds of wave that fit the box, one of each opposite pair, with their strengths."""
        cells = [n for n in product(range(-2, 3), repeat=3) if sum(n) % 2 == 0 and n > (0, 0, 0)]
        vectors = np.array(cells) * (1, 1, math.sqrt(0.5))
        vectors = vectors[np.linalg.norm(vectors, axis=1).argsort(kind="stable")[: slots.WAVES]]
        turns = np.linalg.norm(vectors, axis=1)

        def strength(edge: float) -> np.ndarray:
            """What the cutoff leaves out is the potential of a cloud of charge (1 − r²/cutoff²)²."""
            k, r = 2 * math.pi * turns / edge, (np.arange(400) + 0.5) / 400
            cloud = (r * (1 - r**2)) ** 2
            form = np.sinc(np.outer(k * self.coulomb_cutoff / math.pi, r)) @ cloud / cloud.sum()
            weights = np.where(turns > 1.9, self.settings.last_waves, 1.0)
            return weights * form * 4 * math.pi / (volume_of(edge) * k**2)  # type: ignore[no-any-return]

        slope = (strength(self.edge + 0.01) - strength(self.edge - 0.01)) / 0.02
        rows = np.column_stack([vectors, strength(self.edge) - slope * self.edge, slope]).astype(np.float32)
        return rows[: slots.WAVES * bool(self.liquid.nonbonded[:, 0].any())]

    def charges(self) -> Packed:
        """Of the solute's atoms, and of one solvent molecule's."""
        scale = math.sqrt(COULOMB / self.kt)
        return tuple((scale * own).astype(np.float32) for own in (self.solute.charges, self.liquid.nonbonded[:, 0]))

    @cached_property
    def mixed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """σ, ε and the product of charges, from each solute atom and then each solvent site to each solvent site.

        The solute mixes σ by the rule that its own force field follows.
        """
        c12, c6 = self.solute.lennard_jones.transpose(2, 0, 1)
        present = (c12 > 0) & (c6 > 0)
        sigmas = np.divide(c12, c6, out=np.ones_like(c6), where=present) ** (1 / 6)
        sigma, epsilon = np.diag(sigmas), np.diag(np.divide(c6**2, 4 * c12, out=np.zeros_like(c6), where=present))
        misses = [np.abs(sigmas - mean)[present].sum() for mean in _means(sigma, sigma)]
        charges, widths, depths = self.liquid.nonbonded.T
        return (
            np.vstack([_means(sigma, widths)[int(misses[1] < misses[0] - 1e-6)], _means(widths, widths)[0]]),
            np.sqrt(np.outer(np.append(epsilon, depths), depths)),
            np.outer(np.append(self.solute.charges, charges), charges),
        )

    @cached_property
    def _tails(self) -> np.ndarray:
        """For each row of `mixed`, what the switch leaves out with a uniform solvent of one molecule per nm³, in kT."""
        (sigma, epsilon, _), start, end = self.mixed, self.cutoff - self.settings.switch, self.cutoff
        r = start + (end - start) * (np.arange(200) + 0.5) / 200
        t = (r**2 - start**2) / (end**2 - start**2)

        def beyond(power: int) -> float:
            faded = (t**2 * (3 - 2 * t) * r ** (2 - power)).mean() * (end - start)
            return float(4 * math.pi * (faded + end ** (3 - power) / (power - 3)))

        return (4 * epsilon * (sigma**12 * beyond(12) - sigma**6 * beyond(6))).sum(axis=1) / self.kt  # type: ignore[no-any-return]

    @property
    def _solvent_tail(self) -> float:
        """Its energy in kT, times the volume."""
        return float(self._tails[self.solute.n :].sum()) * self.molecules**2 / 2

    def to_bulk(self, pure: float, filled: float) -> float:
        """What Δf in this box lacks of that in endless solvent, in kT, given the volumes without and with the solute.

        These are the solute's dispersion energy beyond the switch, and two effects of the room that it takes: it is
        more dilute than its decoupled self, and the solvent's tail treats the whole box as thinned out.
        """
        dispersion = float(self._tails[: self.solute.n].sum()) * self.molecules / pure
        return dispersion + math.log(filled / pure) - self._solvent_tail * (filled / pure - 1) ** 2 / filled

    def step(self, mass: float) -> float:
        """How far a thermal velocity carries this mass, or turns this moment of inertia, in one step."""
        return self.settings.timestep / 1000 * math.sqrt(self.kt / mass)

    def numbers(self) -> np.ndarray:
        own, liquid, numbers = self.settings, self.liquid, np.zeros(slots.NUMBERS, np.float32)
        start = self.cutoff - own.switch
        numbers[slots.COULOMB_CUTOFF2 : slots.COULOMB_6 + 1] = self.coulomb_cutoff**2, *self.coulomb
        numbers[[slots.SWITCH_START2, slots.SWITCH_PER_WIDTH2]] = start**2, 1 / (self.cutoff**2 - start**2)
        numbers[[slots.PRESSURE, slots.TAIL]] = own.pressure * BAR / self.kt, self._solvent_tail
        masses = own.solute_mass, liquid.mass, own.water_inertia
        numbers[[slots.SOLUTE_STEP, slots.SOLVENT_STEP, slots.TURN_STEP]] = [self.step(mass) for mass in masses]
        numbers[slots.PISTON_STEP] = own.piston * own.timestep / 1000 / math.sqrt(volume_of(self.edge))
        numbers[[slots.RETAINED, slots.SPEED_LIMIT, slots.SCREENING]] = 1.0, 1e9, 1 - 1 / liquid.dielectric
        if liquid.rigid:
            length, half = liquid.term("bonds", 0, 1)[0], math.radians(liquid.term("angles", 1, 0, 2)[0]) / 2
            numbers[[slots.WATER_HEIGHT, slots.WATER_HALF_WIDTH]] = length * math.cos(half), length * math.sin(half)
        return numbers

    def tables(self) -> tuple[Packed, Packed, Packed]:
        """The terms within the solute, those within all solvent molecules, and the solute's barriers."""
        starts, atoms, values, grid = read_system(self.liquid.system).pack()
        copies = 1 if self.liquid.rigid else self.molecules
        atoms = atoms.repeat(copies, axis=0)
        atoms[:, :4] += np.tile(np.arange(copies, dtype=np.int32), len(values))[:, None] * len(self.liquid.sites)
        assert starts[layout.CMAP] == starts[layout.PAIR]  # only those have atoms in further columns
        return self.solute.pack(), (starts * copies, atoms, values.repeat(copies, axis=0), grid), self.barriers.pack()

    def pairs(self) -> np.ndarray:
        sigma, epsilon, products = self.mixed
        return np.stack([4 * epsilon / self.kt, sigma**-2, COULOMB * products / self.kt], axis=-1).astype(np.float32)


def _means(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arithmetic and the geometric mean of every pair."""
    return np.add.outer(a, b) / 2, np.sqrt(np.outer(a, b))
