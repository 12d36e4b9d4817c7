"""SOAP (Vyas et al., arXiv 2409.11321): Adam, run in the eigenbasis of each weight matrix's gradient covariances."""

from collections.abc import Iterable

import torch
from torch import Tensor

_BETA_1, _BETA_2, _BETA_BASIS = 0.9, 0.95, 0.95


class Soap:
    """Its whole state is in `state`, changed in place, so a step can be recorded in a CUDA graph and checkpointed."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.parameters = list(parameters)
        self.steps = self.parameters[0].new_zeros(())
        self.state: list[dict[str, Tensor]] = []
        for p in self.parameters:
            state = {"first": torch.zeros_like(p), "second": torch.zeros_like(p)}
            if p.ndim == 2:
                for side, size in zip(("left", "right"), p.shape, strict=True):
                    state[f"{side}_covariance"] = p.new_zeros(size, size)
                    state[side] = torch.eye(size, device=p.device)
            self.state.append(state)

    def tensors(self) -> dict[str, Tensor]:
        return {"steps": self.steps} | {f"{i}.{k}": t for i, state in enumerate(self.state) for k, t in state.items()}

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], rate: Tensor, observe: bool = True) -> None:
        """Move the parameters. With `observe`, also add these gradients to the covariances."""
        self.steps += 1
        rate = rate * (1 - _BETA_2**self.steps).sqrt() / (1 - _BETA_1**self.steps)
        for p, g, state in zip(self.parameters, gradients, self.state, strict=True):
            if p.ndim == 2:
                if observe:
                    state["left_covariance"].addmm_(g, g.T, beta=_BETA_BASIS)
                    state["right_covariance"].addmm_(g.T, g, beta=_BETA_BASIS)
                g = state["left"].T @ g @ state["right"]
            state["first"].lerp_(g, 1 - _BETA_1)
            state["second"].mul_(_BETA_2).addcmul_(g, g, value=1 - _BETA_2)
            update = state["first"] / state["second"].sqrt().add_(1e-10)
            p.addcmul_(state["left"] @ update @ state["right"].T if p.ndim == 2 else update, rate, value=-1)

    @torch.no_grad()
    def turn_bases(self) -> None:
        """One power iteration towards each covariance's eigenvectors, with the moments carried along."""
        for state in self.state:
            for side in ("left", "right") if "left" in state else ():
                basis, covariance = state[side], state[f"{side}_covariance"]
                image = covariance @ basis + (1e-6 * covariance.diagonal().mean() + 1e-30) * basis
                new, _ = torch.linalg.qr(image[:, (basis * image).sum(0).argsort(descending=True)])
                change = new.T @ basis
                for name, matrix in (("first", change), ("second", change.square())):
                    state[name].copy_(matrix @ state[name] if side == "left" else state[name] @ matrix.T)
                basis.copy_(new)
