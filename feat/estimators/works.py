"""The short way from arrays of works to a result."""

from typing import Any

from numpy.typing import ArrayLike

from feat.estimators.leg import analyze_leg
from feat.estimators.result import Result, from_legs


def _from_works(forward: ArrayLike, reverse: ArrayLike | None, **options: Any) -> Result:
    """The result of one leg; `options` are those of `analyze_leg`."""
    leg = analyze_leg(forward, reverse, **options)
    return from_legs([leg.start, leg.end], [leg], method="switching", absolute=False)


def crooks(forward: ArrayLike, reverse: ArrayLike, **options: Any) -> Result:
    """Δf = f_B − f_A in kT from Crooks' relation, by Bennett's acceptance ratio.

    `forward` holds the works in kT done on the system going A → B, and `reverse` those done going B → A, each in the
    order of their starting frames. `options` are those of `analyze_leg`; the diagnostics are in `result.legs[0]`.
    """
    return _from_works(forward, reverse, **options)


def jarzynski(forward: ArrayLike, **options: Any) -> Result:
    """Δf = f_B − f_A = −ln mean(exp(−W)) in kT, from the works in kT done on the system going A → B."""
    return _from_works(forward, None, **options)
