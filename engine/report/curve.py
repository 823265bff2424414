"""The equity curve, laid out in percent of its frame so that it fits any width."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from engine.api.views import Point, Sample
from engine.common.figures import money, new_york
from engine.ledger.codec import stamp
from engine.ledger.reader import EQUITY, Reader, mark_of

MOST_POINTS = 1500
_LEAST_SPAN = 0.002  # of equity, so that a move of a few dollars looks as small as it is
_DATES = 4

Tick = tuple[float, str]


@dataclass(frozen=True, slots=True)
class Chart:
    lines: tuple[tuple[Point, ...], ...]
    start_y: float
    levels: tuple[Tick, ...]
    dates: tuple[Tick, ...]


@dataclass(frozen=True, slots=True)
class Curve:
    first: Sample
    last: Sample
    sampled: bool
    chart: Chart


async def read_curve(read: Reader) -> Curve | None:
    marks = await read.marks(EQUITY, MOST_POINTS + 1)
    if sampled := len(marks) > MOST_POINTS:
        marks = await _evenly(read, marks[-1][0])
    if not marks:
        return None
    times, values = zip(*marks, strict=True)
    return Curve(marks[0], marks[-1], sampled, equity_chart([values], times))


async def _evenly(read: Reader, last: datetime) -> list[Sample]:
    """The first mark from each of some moments. One seek apiece, however many marks there are."""
    sql = "SELECT min(at), usd FROM marks WHERE position = ?"
    [(start, _)] = await read.parsed(mark_of, sql, EQUITY)
    span, steps = last - start, MOST_POINTS - 1
    moments = [stamp(last - span * (n / steps)) for n in range(steps)]
    return await read.parsed(
        mark_of,
        "SELECT at, usd FROM marks WHERE position = ?1 AND at IN (SELECT "
        "(SELECT min(at) FROM marks WHERE position = ?1 AND at >= value) FROM json_each(?2)) "
        "ORDER BY at",
        EQUITY,
        json.dumps([stamp(start), *moments]),
    )


def equity_chart(curves: Sequence[Sequence[float]], times: Sequence[datetime]) -> Chart:
    start_usd = curves[0][0]
    return chart_of(curves, times, max(abs(start_usd) * _LEAST_SPAN, 10), money)


def chart_of(
    curves: Sequence[Sequence[float]],
    times: Sequence[datetime],
    least_span: float,
    label: Callable[[float], str],
) -> Chart:
    """By mark and not by time, so that hours in which nothing moved take no room."""
    least, most = min(map(min, curves)), max(map(max, curves))
    span = max(most - least, least_span) * 1.2
    high = (most + least + span) / 2

    def y(value: float) -> float:
        return round(100 * (high - value) / span, 2)

    def line(curve: Sequence[float]) -> tuple[Point, ...]:
        values = list(curve) * (2 if len(curve) == 1 else 1)
        return tuple((round(100 * n / (len(values) - 1), 2), y(v)) for n, v in enumerate(values))

    unit = 10 ** math.floor(math.log10(span / 7))
    step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= span / 7)
    rounds = range(math.ceil((high - span) / step), math.floor(high / step) + 1)
    days = (times[-1] - times[0]).days
    form = "%a %H:%M" if days < 3 else "%d %b" if days < 300 else "%b %Y"
    shares = [n / (_DATES - 1) for n in range(_DATES)]
    return Chart(
        lines=tuple(map(line, curves)),
        start_y=y(curves[0][0]),
        levels=tuple((y(n * step), label(n * step)) for n in rounds),
        dates=tuple(
            (round(100 * share, 2), new_york(times[round(share * (len(times) - 1))], form))
            for share in shares
        ),
    )
