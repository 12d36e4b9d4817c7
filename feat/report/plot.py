"""Small SVG charts, drawn directly, which takes milliseconds and keeps every label as text.

matplotlib takes 1.2 s to load and to draw the 16 figures of the README's example, which would slow it by a third.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from feat.estimators.estimate import Array
from feat.storage import write_atomic

BLUE, ORANGE, INK, GREY = "#0072b2", "#d55e00", "#1c2430", "#8a94a0"  # told apart with any colour vision
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 14, 46, 40


@dataclass(frozen=True)
class Figure:
    """A finished chart. A notebook displays it; `save` writes it as an SVG file."""

    title: str
    svg: str

    def save(self, path: str | Path) -> None:
        write_atomic(Path(path), self.svg)

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    log: bool = False
    ticks: Sequence[float] | None = None

    @classmethod
    def around(cls, label: str, values: ArrayLike, *, log: bool = False) -> "Axis":
        """An axis that holds all `values`, with a margin."""
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(label, low / 1.3, high * 1.3, log)
        margin = max(0.05 * (high - low), 1e-3, 1e-9 * abs(high))
        return cls(label, low - margin, high + margin)

    def fraction(self, values: ArrayLike) -> Array:
        """Where `values` fall, from 0 to 1; beyond the ends they stay at the ends."""
        scale = np.log if self.log else np.asarray
        inside = np.clip(np.atleast_1d(values), self.low, self.high)
        return np.asarray((scale(inside) - scale(self.low)) / (scale(self.high) - scale(self.low)))

    def marks(self) -> list[float]:
        if self.ticks is not None:
            return list(self.ticks)
        if self.log:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            leads = (1, 2, 5) if self.high < 100 * self.low else (1,)
            return [x for k in decades for lead in leads if self.low <= (x := lead * 10.0**k) <= self.high]
        rough = (self.high - self.low) / 6
        step = next(s for lead in (1, 2, 5, 10) if (s := lead * 10.0 ** math.floor(math.log10(rough))) >= rough)
        return [k * step for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass
class Plot:
    title: str
    x: Axis
    y: Axis
    width: int = 360
    height: int = 270
    _shapes: list[str] = field(default_factory=list)
    _legend: list[tuple[str, str]] = field(default_factory=list)

    def _across(self, x: ArrayLike) -> Array:
        return _LEFT + self.x.fraction(x) * (self.width - _LEFT - _RIGHT)

    def _down(self, y: ArrayLike) -> Array:
        return self.height - _BOTTOM - self.y.fraction(y) * (self.height - _TOP - _BOTTOM)

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        return [f"{a:.1f},{b:.1f}" for a, b in zip(self._across(x), self._down(y), strict=True)]

    def _add(self, path: str, style: str, colour: str, label: str) -> None:
        self._shapes.append(f'<path d="{path}" {style}/>')
        if label:
            self._legend.append((colour, label))

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, label: str = "", *, dashed: bool = False) -> None:
        style = f'fill="none" stroke="{colour}" stroke-width="1.5"' + ' stroke-dasharray="4 3"' * dashed
        self._add("M" + " ".join(self._points(x, y)), style, colour, label)

    def histogram(self, edges: Array, heights: Array, colour: str, label: str = "") -> None:
        outline = self._points(np.repeat(edges, 2), np.concatenate([[0], np.repeat(heights, 2), [0]]))
        self._add("M" + " ".join(outline), f'fill="{colour}" fill-opacity=".35" stroke="{colour}"', colour, label)

    def error_bars(self, x: Array, y: Array, error: Array, colour: str, label: str = "") -> None:
        ends = zip(self._points(x, y - error), self._points(x, y + error), strict=True)
        self._add("".join(f"M{a} {b}" for a, b in ends), f'stroke="{colour}"', colour, label)
        dots = "".join(f"M{point}h.01" for point in self._points(x, y))
        self._add(dots, f'stroke="{colour}" stroke-width="6" stroke-linecap="round"', colour, "")

    def cells(self, x: Array, y: Array, size: float, opacity: float, label: str = "") -> None:
        """Squares of side `size` with their lower left corners at (x, y)."""
        across = np.diff(self._across([self.x.low, self.x.low + size]))[0]
        down = np.diff(self._down([self.y.low, self.y.low + size]))[0]
        squares = "".join(f"M{corner}h{across:.1f}v{down:.1f}h{-across:.1f}z" for corner in self._points(x, y))
        self._add(squares, f'fill="{BLUE}" fill-opacity="{opacity:.2f}" shape-rendering="crispEdges"', BLUE, label)

    def figure(self) -> Figure:
        right, base = self.width - _RIGHT, self.height - _BOTTOM
        parts = [f'<text x="8" y="16" font-size="13" font-weight="600">{escape(self.title)}</text>']
        keys = "".join(f'<tspan fill="{colour}">■</tspan> {escape(label)}\u2003' for colour, label in self._legend)
        parts.append(f'<text x="8" y="35">{keys}</text>')
        for mark in self.x.marks():
            at = f"{self._across(mark)[0]:.1f}"
            parts.append(f'<path d="M{at},{_TOP}V{base}" stroke="#eceff3"/>')
            parts.append(f'<text x="{at}" y="{base + 15}" text-anchor="middle">{mark:z.8g}</text>')
        for mark in self.y.marks():
            at = f"{self._down(mark)[0]:.1f}"
            parts.append(f'<path d="M{_LEFT},{at}H{right}" stroke="#eceff3"/>')
            parts.append(f'<text x="{_LEFT - 4}" y="{at}" dy="4" text-anchor="end">{mark:z.8g}</text>')
        parts += self._shapes
        parts.append(f'<path d="M{_LEFT},{_TOP}V{base}H{right}" fill="none" stroke="{GREY}"/>')
        centred = 'text-anchor="middle"'
        parts.append(f'<text x="{(_LEFT + right) / 2}" y="{base + 32}" {centred}>{escape(self.x.label)}</text>')
        turned = f'transform="translate(11,{(_TOP + base) / 2}) rotate(-90)"'
        parts.append(f"<text {turned} {centred}>{escape(self.y.label)}</text>")
        return Figure(
            self.title,
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}" width="{self.width}" '
            f'height="{self.height}" role="img" font-family="system-ui, sans-serif" font-size="11" fill="{INK}">'
            f'<title>{escape(self.title)}</title><rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>',
        )
