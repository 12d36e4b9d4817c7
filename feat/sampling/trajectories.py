"""The user's own frames of a molecule: what is wrong with them, if anything."""

import networkx as nx
import torch
from torch import Tensor

from feat.core.potential import Potential

_EQUILIBRATION, _TRAINING, _GAP = 0.1, 0.6, 0.05  # shares of the trajectory; the rest is held out
_RIGID = 1e-3  # nm: flexible bonds to hydrogen spread three times as much
RELAXATION = 25  # sweeps


def stretches(frames: Tensor) -> tuple[Tensor, Tensor]:
    """One stretch to train on and a later one to start paths from, with neither the beginning nor a gap between."""
    first, second, third = (int(share * len(frames)) for share in (_EQUILIBRATION, _TRAINING, _TRAINING + _GAP))
    return frames[first:second], frames[third:]


def diagnosis(frames: Tensor, equilibrium: Tensor, potential: Potential, graph: nx.Graph, kt: float) -> str | None:
    """Why the frames are not samples of the state, judging by true ones; None if they could be."""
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
