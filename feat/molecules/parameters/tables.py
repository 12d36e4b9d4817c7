"""A force field as rows of terms, ready to be packed into the kernel's arrays."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feat.molecules.parameters import layout

# A Lennard-Jones and Coulomb term between points that lie d1 beyond particle 1, seen from 2, and d2 beyond 3, from 4.
SITE_PAIR = (
    "c12/r^12-c6/r^6+qq/r;r=sqrt(dx^2+dy^2+dz^2);"
    + "".join(f"d{axis}={axis}3+s2*({axis}3-{axis}4)-{axis}1-s1*({axis}1-{axis}2);" for axis in "xyz")
    + "s1=d1/distance(p1,p2);s2=d2/distance(p3,p4)"
)
SITE_PARAMETERS = ["c12", "c6", "qq", "d1", "d2"]
# A bond that is softer when stretched: Morse's curve to fourth order, which unlike that curve cannot break.
SKEWED_BOND = "0.5*k*s^2*(1-a*s+7/12*(a*s)^2);s=r-r0"
PAIR_BOND = "-C/r^6+A/r^12"  # as OpenMM writes a GROMACS topology's 1-4 pairs

_FLAT = math.radians(348)  # three rest angles that add up to this leave no barrier to speak of


class UnsupportedForce(Exception):
    """The kernel has no term for this force; the message names it."""


def terms(get: Callable[[int], Any], count: int) -> list[list[Any]]:
    """Each term's parameters as plain numbers. OpenMM always returns them in its own units."""
    return [[p._value if hasattr(p, "unit") else p for p in get(i)] for i in range(count)]


class Tables:
    """The terms of a molecule with `n` atoms, in nm, radians and kJ/mol. `layout` says what each column means."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.rows: dict[int, list[tuple[Sequence[int], Sequence[float]]]] = {kind: [] for kind in range(layout.KINDS)}
        self.series: dict[tuple[int, ...], np.ndarray] = {}
        self.pairs = np.zeros((n, n, 9))  # read at i < j
        self.charges, self.lennard_jones = np.zeros(n), np.zeros((n, n, 2))  # c12 and c6, before any exclusion
        self.grid: list[float] = []

    def add(self, kind: int, atoms: Sequence[int], values: Sequence[float]) -> None:
        self.rows[kind].append((atoms, values))

    def add_torsion(self, atoms: Sequence[int], order: int, cosine: float, sine: float = 0.0) -> None:
        """Add cosine·cos(order·θ) + sine·sin(order·θ) to the one series of these four atoms."""
        if order > layout.MAX_ORDER:
            raise UnsupportedForce(f"a torsion of periodicity {order}")
        key = min(tuple(atoms), tuple(reversed(atoms)))
        series = self.series.setdefault(key, np.zeros(layout.VALUE_COLUMNS))
        if order:
            series[2 * order - 1 : 2 * order + 1] += cosine, sine
        else:
            series[0] += cosine

    def add_restraint(self, atoms: Sequence[int], middle: float, half_width: float) -> None:
        if len(atoms) == 2:
            self.add(layout.DISTANCE, atoms, (middle, half_width))
        else:
            self.add(layout.TORSION_RESTRAINT, atoms, (math.cos(middle), math.sin(middle), half_width))

    @property
    def solvated(self) -> bool:
        return bool(self.rows[layout.SOLVENT])

    def is_dry_form_of(self, other: "Tables") -> bool:
        """Whether a solvent is all that `other` adds to these terms."""

        def dry(tables: Tables) -> list[np.ndarray]:
            starts, atoms, values, grid = tables.pack()
            bonded, paired = starts[layout.PAIR], starts[layout.EXCLUDED]
            return [starts[: layout.EXCLUDED + 1], atoms[:paired], values[:bonded], values[bonded:paired, :3], grid]

        same_sites = self.rows[layout.SITE_PAIR] == other.rows[layout.SITE_PAIR]
        return other.solvated and not self.solvated and same_sites and all(map(np.array_equal, dry(self), dry(other)))

    def _inverting(self) -> set[int]:
        """The atoms whose neighbours may change places by bending alone: pyramids, and those with five or more."""
        rests: dict[int, dict[frozenset[int], float]] = defaultdict(dict)
        for atoms, (rest, *_) in self.rows[layout.ANGLE]:
            rests[atoms[1]][frozenset(atoms)] = rest
        return {i for i, own in rests.items() if len(own) > 6 or (len(own) == 3 and sum(own.values()) < _FLAT)}

    def pack(self, ring_atoms: frozenset[int] = frozenset()) -> tuple[np.ndarray, ...]:
        """(starts, atoms, values, grid). The angles among `ring_atoms` and at inverting atoms are the supple ones."""
        rows = dict(self.rows)
        rows[layout.ANGLE], rows[layout.SUPPLE_ANGLE], inverting = [], [], self._inverting()
        for term in self.rows[layout.ANGLE]:
            supple = term[0][1] in inverting or ring_atoms.issuperset(term[0])
            rows[layout.SUPPLE_ANGLE if supple else layout.ANGLE].append(term)
        rows[layout.TORSION] = [
            ((*atoms, (int(np.flatnonzero(series)[-1]) + 1) // 2), series.tolist())
            for atoms, series in self.series.items()
            if series.any()
        ]
        i, j = np.triu_indices(self.n, 1)
        # By diagonals, so that terms which run at the same time seldom add to the same atom.
        order = np.argsort(j - i, kind="stable")
        active = self.pairs[i[order], j[order], :3].any(axis=1)
        for kind, chosen in ((layout.PAIR, active), (layout.EXCLUDED, ~active & self.solvated)):
            rows[kind] = [((a, b), self.pairs[a, b]) for a, b in zip(i[order[chosen]], j[order[chosen]], strict=True)]
        starts = np.cumsum([0] + [len(rows[kind]) for kind in range(layout.KINDS)], dtype=np.int32)
        atoms = np.zeros((max(1, starts[-1]), layout.ATOM_COLUMNS), np.int32)
        values = np.zeros((len(atoms), layout.VALUE_COLUMNS), np.float32)
        for row, (who, what) in enumerate(term for kind in range(layout.KINDS) for term in rows[kind]):
            atoms[row, : len(who)], values[row, : len(what)] = who, what
        return starts, atoms, values, np.array(self.grid or [0.0], np.float32)
