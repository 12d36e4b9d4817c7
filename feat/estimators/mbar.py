"""MBAR (Shirts and Chodera, 2008), and its use on a ladder that independent chains have sampled."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feat.estimators import verdict as policy
from feat.estimators.estimate import Array, Estimate
from feat.estimators.leg import Direction, Leg, analyze_leg

ENTRIES = 200_000  # of the energy matrix that is held at once
_ITERATIONS = 60


class Solution(NamedTuple):
    """Each state's f less the first's, and its variance if all frames were independent."""

    f: Array
    variances: Array
    influence: Array  # (groups, states): how far each group's frames move f
    overlaps: Array

    def pull(self, counts: Array) -> Array:
        """By how much a frame's share in each state lowers the last state's f."""
        return np.pad(np.linalg.pinv((counts[:, None] * (np.eye(len(counts)) - self.overlaps))[1:, 1:])[-1], (1, 0))


def shares_of(energies: Array, offsets: Array) -> tuple[Array, Array]:
    """For each frame, each state's share of the mixture Σ exp(offsets − u), and the log of that mixture."""
    exponents = offsets - energies
    top = exponents.max(axis=-1, keepdims=True)
    shares = np.exp(exponents - top, out=exponents)
    total = shares.sum(axis=-1, keepdims=True)
    return np.divide(shares, total, out=shares), (top + np.log(total))[..., 0]


def solve_mbar(chunks: Callable[[], Iterable[Array]], counts: Array, start: Array, tolerance: float) -> Solution:
    """Find the f at which each state's shares sum to its count of frames, by Newton's method from `start`.

    `chunks` gives every frame's energies in all states, in pieces (frames, groups, states). After a last step within
    `tolerance`, what is left is of the order of its square.
    """
    f = start - start[0]
    for _ in range(_ITERATIONS):
        sums, products = np.zeros((1, len(f))), np.zeros((len(f), len(f)))
        for energies in chunks():
            shares, _ = shares_of(energies, f + np.log(counts))
            sums = sums + shares.sum(axis=0)
            products += shares.reshape(-1, len(f)).T @ shares.reshape(-1, len(f))
        inverse = np.linalg.pinv((np.diag(sums.sum(axis=0)) - products)[1:, 1:], hermitian=True)
        influence = np.pad((sums - counts / len(sums))[:, 1:] @ inverse, ((0, 0), (1, 0)))
        step, excess = influence.sum(axis=0), np.log(sums.sum(axis=0) / counts + 1e-300)
        if np.abs(excess).max() > 1:  # too far off for Newton
            f = f - (excess - excess[0])
            continue
        f = f - step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < tolerance:
            break
    variances = np.pad(np.diag(inverse) - 1 / counts[1:] - 1 / counts[0], (1, 0)).clip(min=0)
    return Solution(f, variances, influence, products / counts[:, None])


@dataclass(frozen=True)
class Ladder:
    """State k has the energy weights[k] · parts. `parts` is (sweeps, states, chains, parts), by the state sampled."""

    parts: Array
    weights: Array

    def _chunks(self) -> list[Array]:
        size = max(1, ENTRIES // (len(self.weights) * math.prod(self.parts.shape[1:3])))
        return [self.parts[start : start + size] for start in range(0, len(self.parts), size)]

    def neighbours(self) -> list[Leg]:
        """Each pair of neighbours as a leg of instantaneous switches."""
        sweeps, states, chains, _ = self.parts.shape
        labels = np.arange(chains).repeat(sweeps)
        legs = []
        for k in range(states - 1):
            works = (self.parts[:, k : k + 2] @ (self.weights[k + 1] - self.weights[k])).transpose(1, 2, 0)
            forward, reverse = works[0].ravel(), -works[1].ravel()
            legs.append(analyze_leg(forward, reverse, escorted=True, forward_chains=labels, reverse_chains=labels))
        return legs

    def solve(self, start: Array) -> tuple[Array, Array, Array]:
        """Each state's f less the first's, its error, and the overlap matrix.

        The error is the sandwich estimate over chains, and never below MBAR's own for independent frames.
        """
        sweeps, states, chains, parts = self.parts.shape

        def energies() -> Iterable[Array]:
            for chunk in self._chunks():
                yield (chunk.reshape(-1, parts) @ self.weights.T).reshape(-1, chains, states)

        found = solve_mbar(energies, np.full(states, sweeps * chains), start, tolerance=0.02)
        variances = np.maximum(chains * found.influence.var(axis=0, ddof=1), found.variances)
        return found.f, np.sqrt(variances), found.overlaps

    def log_weights(self, f: Array, target: Array) -> Array:
        """Each frame's log weight (sweeps, states, chains) in the state with the weights `target` on the parts."""
        return np.concatenate([-chunk @ target - shares_of(chunk @ self.weights.T, f)[1] for chunk in self._chunks()])


def analyze_ladder(ladder: Ladder, start: str, end: str) -> tuple[Leg, Array, Array]:
    """From the first state to the last as one leg, as sound as its weakest neighbours; then f and the overlaps."""
    pairs = ladder.neighbours()
    guess = np.cumsum([0.0, *(np.nan_to_num(pair.estimate.delta_f) for pair in pairs)])
    f, errors, overlaps = ladder.solve(guess)
    # With many pairs, one will now and then fail a test by chance, so only what is decisive counts.
    reasons = [
        policy.Reason(pair.verdict, f"Between replicas {k} and {k + 1}: {text}")
        for k, pair in enumerate(pairs)
        if pair.verdict == "unreliable" or policy.fits(pair.crooks_p_value or 0.0)
        for text in pair.reasons
    ]
    inefficiency = max(side.inefficiency for pair in pairs for side in (pair.forward, pair.reverse) if side)
    reasons += policy.ladder_reasons(len(ladder.parts) / inefficiency)
    estimate = Estimate(float(f[-1]), float(errors[-1]), policy.judge(reasons))
    frames = math.prod(ladder.parts.shape[:3])
    counted = Direction(frames, 0, None, frames / inefficiency, inefficiency)
    texts = [reason.text for reason in sorted(reasons, key=lambda r: r.verdict != "unreliable")[:3]]
    return (
        Leg(start, end, {"mbar": estimate}, texts, counted, overlap=min(p.overlap or 0.0 for p in pairs)),
        f,
        overlaps,
    )
