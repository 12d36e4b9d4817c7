"""Sorts frames into conformers. A conformer is one well of every torsion, together with its images under symmetry."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from feat.core.descent import minimised
from feat.estimators.populations import BINS, Populations, binned, wells
from feat.molecules.molecule import Molecule
from feat.molecules.shape import Shape, angles, distinct
from feat.potentials.base import Potential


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
        self._class_keys, self._classes = _by_count(keys, classes[self._cells])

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

    def _within(self, classes: np.ndarray, window: float, most: int) -> int:
        counts = np.bincount(classes)
        return min(int((counts >= counts[0] * math.exp(-window)).sum()), most)

    def _populations(self, classes: np.ndarray) -> Populations:
        return Populations.of(classes, self._chains, self._within(classes, self._window, CENSUS.most))

    @cached_property
    def rough(self) -> Populations:
        """Of the classes as they are, which costs no minimisation."""
        return self._populations(self._classes)

    def conformers(self, potential: Potential, kt: float) -> tuple[Populations, Tensor]:
        """The listed conformers and a structure of each, which is a minimum if the conformer has one.

        Where torsions move together, as in a ring, some classes are only the fringe of another. So a class whose most
        typical frame slides into a larger class joins that one.
        """
        count = self._within(self._classes, self._window + CENSUS.margin, 2 * CENSUS.most)
        x = self.frames[self._typical(count)].float().to(potential.device)
        structures, own = x.cpu().clone(), np.arange(count)

        def energy(z: Tensor) -> tuple[Tensor, Tensor]:
            point, forces = potential.evaluate(z.unflatten(1, (-1, 3)))
            return point.parts.sum(1) / kt, forces.flatten(1) / kt

        for iterations in CENSUS.iterations:
            x = minimised(energy, x.flatten(1), iterations, CENSUS.force, math.inf)[0].view_as(x)
            ends = self.classes_of(x)
            structures[ends == own] = x.cpu()[ends == own]
        homes = np.arange(len(self._class_keys))
        for k in own[ends < own]:
            homes[k] = homes[ends[k]]
        kept, classes = _by_count(np.arange(len(homes)), homes[self._classes])
        found = self._populations(classes)
        return found, structures[kept[: len(found.f)]]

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


def _by_count(names: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes' names and each frame's class, renumbered so that larger ones come first."""
    order = (-np.bincount(classes, minlength=len(names))).argsort(kind="stable")
    return names[order], order.argsort()[classes]
