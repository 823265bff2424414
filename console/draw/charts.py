"""Bars and braille plots. A plotting library would cost more to import than these do to draw."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import isfinite

from console.draw.line import Line, right, say
from engine.api.views import Point

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
_DOT_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
# For each side of a cell: its dots from a row to the bottom.
_BITS_FROM = [[sum(bits[side] for bits in _DOT_BITS[row:]) for row in range(5)] for side in (0, 1)]


def bar(share: float, width: int, look: str) -> Line:
    """Heavy for the share and light for the rest, so it reads without colour."""
    filled = round(min(max(share, 0), 1) * width) if isfinite(share) else 0
    filled = max(filled, share > 0.005)
    return say("━" * filled, look) + say("─" * (width - filled), "border")


def area(values: Sequence[float], span: float, width: int, height: int, look: str) -> list[Line]:
    """Values as columns above their lowest, on a scale of `span` at least, across the width."""
    low = min(values)
    high = max(*values, low + span)
    last = len(values) - 1
    picked = [values[round(x * last / max(width - 1, 1))] for x in range(width)]
    levels = [1 + round((v - low) / (high - low or 1) * (height * 8 - 1)) for v in picked]
    return [
        say("".join(_EIGHTHS[min(max(level - row * 8, 0), 8)] for level in levels), look)
        for row in reversed(range(height))
    ]


class BraillePlot:
    """A grid of braille dots, two across and four down in each cell, with labelled axes."""

    def __init__(self, width: int, height: int, xs: Sequence[float], ys: Sequence[float]) -> None:
        self.width, self.height = max(width, 2), max(height, 1)
        self._left, self._right, self._low, self._high = min(xs), max(xs), min(ys), max(ys)
        self._dots: dict[tuple[int, int], int] = {}
        self._marks: dict[tuple[int, int], tuple[str, str]] = {}

    def _dot_at(self, x: float, y: float) -> tuple[int, int]:
        across = (x - self._left) / (self._right - self._left or 1)
        down = (self._high - y) / (self._high - self._low or 1)
        return round(across * (self.width * 2 - 1)), round(down * (self.height * 4 - 1))

    def dot(self, x: float, y: float, look: str) -> None:
        across, down = self._dot_at(x, y)
        self._fill(across, down, down, look)

    def _fill(self, across: int, first: int, last: int, look: str) -> None:
        """A column of dots, a cell at a time."""
        column, below = across // 2, _BITS_FROM[across % 2]
        for row in range(first // 4, last // 4 + 1):
            bits = below[max(first - 4 * row, 0)] - below[min(last - 4 * row, 3) + 1]
            self._dots[column, row] = dots = self._dots.get((column, row), 0) | bits
            self._marks[column, row] = chr(_BRAILLE + dots), look

    def _along(self, points: Sequence[Point]) -> Iterator[Point]:
        """The line through the points, in steps of one dot."""
        dots = (self._dot_at(x, y) for x, y in points)
        for ((x0, y0), (a0, d0)), ((x1, y1), (a1, d1)) in pairwise(zip(points, dots, strict=True)):
            steps = max(abs(a1 - a0), abs(d1 - d0), 1)
            for step in range(steps):
                yield x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps
        yield from points[1:][-1:]

    def trace(self, points: Sequence[Point], look: str) -> None:
        for x, y in self._along(points):
            self.dot(x, y, look)

    def shade(self, points: Sequence[Point], look: str = "") -> None:
        """Fill between the line and zero: without a look, gains as good and losses as bad."""
        zero = self._dot_at(self._left, 0)[1]
        for x, y in self._along(points):
            across, down = self._dot_at(x, y)
            by_sign = "good" if y >= 0 else "bad"
            self._fill(across, min(down, zero), max(down, zero), look or by_sign)

    def level(self, y: float, look: str) -> None:
        """A dotted line across, behind whatever is drawn later."""
        down = self._dot_at(self._left, y)[1]
        for column in range(self.width):
            self._marks[column, down // 4] = chr(_BRAILLE + _DOT_BITS[down % 4][0]), look

    def mark(self, x: float, y: float, glyph: str, look: str) -> None:
        across, down = self._dot_at(x, y)
        self._marks[across // 2, down // 4] = glyph, look

    def lines(self, ticks: Sequence[tuple[float, str]], gutter: int) -> list[Line]:
        """The rows, after `gutter` cells for the ticks. Of two ticks on a row, the first wins."""
        labels = {self._dot_at(self._left, y)[1] // 4: text for y, text in reversed(ticks)}
        return [
            right(say(labels.get(row, ""), "muted"), gutter - 2)
            + say(" ┤" if row in labels else " │", "border")
            + _runs([self._marks.get((column, row), (" ", "")) for column in range(self.width)])
            for row in range(self.height)
        ]

    def axis(self, ticks: Sequence[tuple[float, str, str]], gutter: int) -> Line:
        """Labels under their places. One that would touch an earlier one is left out."""
        cells: list[tuple[str, str]] = [(" ", "")] * self.width
        for x, text, look in ticks:
            middle = self._dot_at(x, self._low)[0] // 2
            start = max(min(middle - len(text) // 2, self.width - len(text)), 0)
            if all(cell == (" ", "") for cell in cells[max(start - 1, 0) : start + len(text) + 1]):
                cells[start : start + len(text)] = [(letter, look) for letter in text]
        return say(" " * gutter) + _runs(cells)


def _runs(cells: Sequence[tuple[str, str]]) -> Line:
    runs = groupby(cells, key=lambda cell: cell[1])
    return tuple(("".join(glyph for glyph, _ in run), look) for look, run in runs)
