"""The user's own frames of a molecule: what is wrong with them, if anything."""

from dataclasses import dataclass

import networkx as nx
import torch
from torch import Tensor

from feat.potentials.base import Potential

_RIGID = 1e-3  # nm: flexible bonds to hydrogen spread three times as much


@dataclass(frozen=True)
class TrajectorySettings:
    cuts: tuple[float, ...] = (0.1, 0.6, 0.65)  # training runs from the first to the second; the rest starts paths
    frames: int = 4096  # the most that are trained on: each has to be relaxed
    relaxation: int = 25  # sweeps: more undo larger errors in the frames


TRAJECTORY = TrajectorySettings()


def usable(frames: Tensor, inside: Tensor) -> tuple[tuple[Tensor, ...], list[str]]:
    """Of the frames `inside` the state, one stretch to train on and a later one to start paths from; and notes."""
    kept, notes = frames[inside], []
    if lost := len(frames) - len(kept):
        notes.append(
            f"{lost:,} of the trajectory's {len(frames):,} frames lie outside the state's region, or have another "
            "configuration than its coordinates, and are not used."
        )
    first, second, third = (int(share * len(kept)) for share in TRAJECTORY.cuts)
    if all(map(len, stretches := (kept[first:second], kept[third:]))):
        return stretches, notes
    return (), [*notes, "The trajectory has too few frames of this state to be of use."]


def diagnosis(frames: Tensor, equilibrium: Tensor, potential: Potential, graph: nx.Graph, kt: float) -> str:
    """A note on whether the frames could be samples of the state, judging by true ones."""
    if fault := _fault(frames, equilibrium, potential, graph, kt):
        return f"The trajectory does not sample this state: {fault}. Its frames were re-equilibrated."
    return "The trajectory fits this state, and was used together with fresh chains."


def _fault(frames: Tensor, equilibrium: Tensor, potential: Potential, graph: nx.Graph, kt: float) -> str | None:
    light = [bond for bond in graph.edges if "H" in (graph.nodes[atom]["symbol"] for atom in bond)]
    if light and len(frames) >= 10:
        first, second = torch.tensor(light, device=frames.device).T
        if float((frames[:, first] - frames[:, second]).norm(dim=-1).std(0).median()) < _RIGID:
            return "its bonds to hydrogen are constrained"
    theirs, ours = (potential.point(x).parts.double() / kt for x in (frames, equilibrium))
    gaps = theirs.mean(0) - ours.mean(0)
    noise = ours.std(0) * (1 / len(theirs) + 1 / len(ours)) ** 0.5
    # Bonds and angles decorrelate at once, so their means are sharp; the other parts follow the conformers.
    slack = torch.tensor([0.08, 0.5, 0.5, 0.5], device=gaps.device)[-len(gaps) :]
    if bool((gaps.abs() > 5 * noise + slack * ours.std(0)).any()):
        return (
            f"its mean energy is off by {float(gaps.sum()):+.1f} kT, as from another temperature or force field, "
            "or from rounded coordinates such as XTC's"
        )
    return None
