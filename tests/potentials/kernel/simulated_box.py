"""Runs a tiny box on Numba's CUDA simulator, which is chosen when Numba is imported, and on the CPU."""

from unittest import mock

import torch

from feat.potentials.boxes import Boxes
from feat.potentials.kernel import cuda
from tests.potentials.kernel.boxes import WINDOWS, filled

for liquid, edge in (("water", 0.7), ("methanol", 0.85)):
    ours, _ = filled(liquid, edge, count=1, solute="hydrogen-sulfide", piston=0.001)
    with mock.patch("feat.potentials.boxes.backend", lambda device: cuda):
        theirs = Boxes(ours.model, 1, ours.device)
    theirs.use(WINDOWS)
    for name in ("solute", "solvent", "knobs"):
        getattr(theirs, name).copy_(getattr(ours, name)[..., :1])
    found = []
    for boxes in (ours, theirs):
        boxes.assign(torch.tensor([2]))
        boxes.run(2, 1.0, bulk=True)
        found.append(
            [boxes.positions(), boxes.positions(solvent=True), boxes.forces(), boxes.energies()[0], boxes.summed(0, 2)]
        )
    for wanted, got in zip(*found, strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=3e-3 * float(wanted.abs().max()))
    print(liquid, "agrees")
