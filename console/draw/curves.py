"""An equity curve and its drawdown, over the same dates."""

from collections.abc import Sequence
from datetime import date

from console.draw.charts import BraillePlot
from console.draw.line import Line
from engine.api.views import Point, fall_words, falls_pct
from engine.common.figures import money, signed_money

_GUTTER = 12
_YEAR_CELLS = 6
_MOST_IN_FULL_USD = 10_000_000


def curve(values: Sequence[float], start_usd: float, width: int, height: int) -> list[Line]:
    """The dotted line is the start."""
    low, high = min(*values, start_usd), max(*values, start_usd)
    plot = BraillePlot(width - _GUTTER, height, (0, len(values) - 1), (low, high))
    plot.level(start_usd, "border")
    plot.trace(_thinned(values, plot.width), "good" if values[-1] >= start_usd else "bad")
    labels = [(usd, _label(usd, start_usd, high)) for usd in (high, low, start_usd)]
    return plot.lines(labels, _GUTTER)


def drawdown(values: Sequence[float], start_usd: float, width: int, height: int) -> list[Line]:
    falls = falls_pct(values, start_usd)
    if not (worst := min(falls)):
        return []
    plot = BraillePlot(width - _GUTTER, height, (0, len(values) - 1), (worst, 0))
    plot.shade(_thinned(falls, plot.width), "bad")
    return plot.lines([(0, "0%"), (worst, fall_words(worst))], _GUTTER)


def dates_axis(days: Sequence[date], width: int) -> Line:
    """Each year where it begins or, with under three to show, the first day and the last."""
    plot = BraillePlot(width - _GUTTER, 1, (0, len(days) - 1), (0,))
    ticks = [(n, str(days[n].year)) for n in range(1, len(days)) if days[n].year > days[n - 1].year]
    if len(ticks) < 3:
        ticks = [(n, str(days[n])) for n in (0, len(days) - 1, len(days) // 2)]
    every = 1 + len(ticks) * _YEAR_CELLS // plot.width
    return plot.axis([(n, text, "muted") for n, text in ticks[::every]], _GUTTER)


def _thinned(values: Sequence[float], cells: int) -> list[Point]:
    """The lowest and the highest in each column of dots, so that no peak or trough is lost."""
    size, places = max(len(values) // (2 * cells), 1), {0, len(values) - 1}
    for first in range(0, len(values), size):
        column = range(first, min(first + size, len(values)))
        places |= {pick(column, key=values.__getitem__) for pick in (min, max)}
    return [(place, values[place]) for place in sorted(places)]


def _label(usd: float, start_usd: float, high: float) -> str:
    """Where the dollars do not fit, a small change is given as such: millions would hide it."""
    if high < _MOST_IN_FULL_USD:
        return money(usd)
    if 0 < abs(usd - start_usd) < _MOST_IN_FULL_USD / 10:
        return signed_money(usd - start_usd)
    return f"{money(usd / 1e6, 1)}M"
