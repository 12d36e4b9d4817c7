"""The free energy that a pose costs in solution: −kT ln of the share of free molecules that have its shape."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from feat.core.stages import Progress
from feat.estimators.estimate import Estimate
from feat.estimators.result import Result
from feat.molecules.chemistry import lewis_structure
from feat.molecules.shape import Shape, angles, distinct
from feat.questions.base import Answer, Question
from feat.questions.compounds import Compound
from feat.report.conformers import gallery
from feat.report.library import Quantity
from feat.runs.free_energy import free_energy
from feat.runs.samples import load_samples

HALF_WIDTH = 30.0  # degrees, within which a torsion counts as the pose's: half way from staggered to eclipsed
_PYRAMID = 20.0  # degrees of an amine's improper torsion, from which it has a hand: 35 is tetrahedral


class Strain(Question):
    name, posed = "strain", True

    def answer(self, compound: Compound, folder: Path, progress: Progress) -> Answer:
        free = self.state(compound, folder, self.solvent, name="free")
        molecule = free.stand_in.molecule
        shape, pictures = Shape(molecule, hydrogens=False), gallery(lewis_structure(molecule), molecule.positions[None])
        pose = np.degrees(angles(torch.as_tensor(molecule.positions)[None], shape.torsions)[0]).astype(float).round(3)
        amine = np.arange(len(pose)) >= shape.bonds
        if not (held := ~amine | (np.abs(pose) > _PYRAMID)).any():
            rigid = self.row(compound, molecule, Result(self.name, 0.0, 0.0, "reliable"))
            return Answer([rigid | {"notes": [*rigid["notes"], "It has no torsion to hold."]}], pictures)
        middles, widths = np.where(amine, 90 * np.sign(pose), pose)[held], np.where(amine, 90, HALF_WIDTH)[held]
        rows, places = distinct(shape.images(mirrors=False)[0][:, held])
        region = [
            {"torsion": atoms[:4], "degrees": [middle - width, middle + width]}
            for atoms, middle, width in zip(shape.torsions[held].tolist(), middles, widths, strict=True)
        ]
        posed = self.state(compound, folder, self.solvent, name="pose", region=region)
        result = free_energy(free, posed, output=folder, progress=progress, **self.limits)

        def share_of_frame(frames: object) -> np.ndarray:
            """The region has an equal for each image. A frame that is in several of them must count only once."""
            own = angles(torch.as_tensor(frames.xyz), rows)  # type: ignore[attr-defined]
            gaps = (np.cos(own[:, image] - np.radians(middles)) - np.cos(np.radians(widths)) for image in places[1:])
            return 1 / sum(((gap > 0).all(1) for gap in gaps), np.ones(len(own)))

        if result.delta_f is not None and len(places) > 1:
            mean = load_samples(folder, "pose").average(share_of_frame)
            share, error = (math.nan, math.nan) if mean.value is None else (mean.value, mean.error or 0.0)
            total = result.estimate + Estimate(-math.log(len(places) * share), error / share, mean.verdict)
            result = replace(result, delta_f=total.shown[0], error=total.shown[1], verdict=total.verdict)
        return Answer([self.row(compound, molecule, result)], pictures)

    def wording(self) -> Quantity:
        meaning = (
            f"This is −RT ln of the share of free molecules whose heavy-atom torsions all lie within {HALF_WIDTH:g}° "
            "of the pose's. It includes the lost entropy, so a flexible molecule's best conformer has some too."
        )
        return Quantity(f"Strain in {self.where}", "ΔG (kcal/mol)", self.keys, [meaning])
