"""Sorts frames into conformers. A conformer is one well of every torsion, together with its images under symmetry."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from feat.estimators.populations import BINS, Populations, binned, wells
from feat.molecules.molecule import Molecule
from feat.molecules.shape import Shape, angles, distinct
from feat.potentials.base import Potential
from feat.potentials.harmonic import relaxed


@dataclass(frozen=True)
class CensusSettings:
    most: int = 1000  # conformers in a list
    margin: float = 1.5  # kT past the list's end, up to which cells are minimised and may join a conformer
    iterations: tuple[int, ...] = (30, 270)  # of minimisation: the first only takes away the vibrations
    force: float = 0.3  # kT/nm that is left at a minimum


CENSUS = CensusSettings()


class Symmetries:
    """A molecule's `Shape`, and where its images find their angles among those of `rows`."""

    def __init__(self, molecule: Molecule) -> None:
        self.shape = Shape(molecule, hydrogens=True)
        images, self.mirrored = self.shape.images(mirrors=True)
        self.rows, self.places = distinct(images)


class Census:
    """Of `frames`, each from the chain with this label. The list reaches `window` kT above the lowest conformer."""

    def __init__(self, symmetries: Symmetries, frames: Tensor, chains: np.ndarray, window: float) -> None:
        self._symmetries, self.frames, self._chains, self._window = symmetries, frames, chains, window
        radians = angles(frames, symmetries.rows)
        bins, self._radians = binned(radians), radians[:, symmetries.places[0]]
        histograms = np.array([np.bincount(column, minlength=BINS) for column in bins.T])
        orbits = (set(zip(column, symmetries.mirrored, strict=True)) for column in symmetries.places.T)
        pooled = (sum(histograms[k, :: -1 if mirrored else 1] for k, mirrored in orbit) for orbit in orbits)
        self.wells = np.array([wells(np.asarray(counts)) for counts in pooled], dtype=np.uint64).reshape(-1, BINS)
        # A cell has the molecule's own labels, and a class is all cells that symmetry makes equal.
        _, first, self._cells = np.unique(self._keys(bins, 0), return_index=True, return_inverse=True)
        keys, classes = np.unique(self._least_keys(bins[first]), return_inverse=True)
        order, ranks = _by_count(np.bincount(classes[self._cells]))
        self._class_keys, self._classes = keys[order], ranks[classes][self._cells]

    def _keys(self, bins: np.ndarray, image: int) -> np.ndarray:
        """A hash of the wells that the frames' images are in."""
        own, count = bins[:, self._symmetries.places[image]], len(self.wells)
        table = self.wells * np.random.default_rng(0).integers(2**63, size=(count, 1), dtype=np.uint64)
        return table[np.arange(count), BINS - 1 - own if self._symmetries.mirrored[image] else own].sum(1)  # type: ignore[no-any-return]

    def _least_keys(self, bins: np.ndarray) -> np.ndarray:
        keys = self._keys(bins, 0)
        for image in range(1, len(self._symmetries.places)):
            np.minimum(keys, self._keys(bins, image), out=keys)
        return keys

    def classes_of(self, x: Tensor) -> np.ndarray:
        """The class of each structure; one that no frame is in gets the number of classes."""
        numbers = {key: k for k, key in enumerate(self._class_keys.tolist())}
        keys = self._least_keys(binned(angles(x, self._symmetries.rows)))
        return np.array([numbers.get(key, len(numbers)) for key in keys.tolist()])

    @cached_property
    def rough(self) -> Populations:
        """Of the classes as they are, which costs no minimisation."""
        return Populations.of(self._classes, self._chains, _within(np.bincount(self._classes), self._window))

    def conformers(self, potential: Potential, kt: float) -> tuple[np.ndarray, Tensor]:
        """Each frame's conformer; and a structure of each that may be listed, which is a minimum if it has one.

        Where torsions move together, as in a ring, some classes are only the fringe of another. So a class whose most
        typical frame slides into a larger class joins that one.
        """
        own = np.arange(_within(np.bincount(self._classes), self._window + CENSUS.margin, 2 * CENSUS.most))
        x = self.frames[self._typical(len(own))].float().to(potential.device)
        structures = x.cpu().clone()
        for iterations in CENSUS.iterations:
            x = relaxed(potential, x, kt, iterations, CENSUS.force).x
            ends = self.classes_of(x)
            structures[ends == own] = x.cpu()[ends == own]
        homes = np.arange(len(self._class_keys))
        for k in own[ends < own]:
            homes[k] = homes[ends[k]]
        kept, classes = _by_count(np.bincount(homes[self._classes], minlength=len(homes)))
        return classes[homes[self._classes]], structures[kept[: (ends >= own).sum()]]

    def listed(
        self,
        classes: np.ndarray,
        structures: Tensor,
        window: float,
        chosen: np.ndarray | slice = slice(None),
        weights: np.ndarray | None = None,
    ) -> tuple[Populations, Tensor]:
        """From the `conformers`, those within this window, by the `chosen` frames and their weights."""
        classes = classes[chosen].clip(max=len(structures))
        counts = np.bincount(classes, weights, len(structures))[: len(structures)]
        order, ranks = _by_count(counts)
        count = _within(counts[order], window)
        found = Populations.of(np.append(ranks, len(ranks))[classes], self._chains[chosen], count, weights)
        return found, structures[order[:count]]

    def _typical(self, count: int) -> np.ndarray:
        """For each of the first classes, the frame that is nearest to the middle of its cell."""
        frames = np.flatnonzero(self._classes < count)
        cells, nearness = self._cells[frames], np.zeros(len(frames))
        sizes = np.bincount(cells)[cells]
        for column in self._radians[frames].T:
            for part in (np.cos(column), np.sin(column)):
                nearness += part * np.bincount(cells, part)[cells] / sizes
        ranked = frames[np.lexsort((-nearness, -sizes))]
        return ranked[np.unique(self._classes[ranked], return_index=True)[1]]  # type: ignore[no-any-return]


def _within(counts: np.ndarray, window: float, most: int = CENSUS.most) -> int:
    return min(int((counts >= counts[0] * math.exp(-window)).sum()), most)


def _by_count(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes with the larger ones first, and the place of each in that order."""
    order = (-counts).argsort(kind="stable")
    return order, order.argsort()
