"""A trade, as the parked card, the approval and the details all show it."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from console import wording
from console.draw.charts import BraillePlot
from console.draw.line import Line, first_fitting, flow, join, labelled, say, width_of, wrap
from console.draw.marks import greek_figures, pnl
from console.draw.table import Column, table
from engine.api.views import (
    EconomicsView,
    Impact,
    LegView,
    Point,
    PositionView,
    SignalView,
    TradeView,
    break_evens,
)
from engine.common.figures import level, money, percent, signed_money

_STAKE_LOOKS = {
    "Credit": "good bold",
    "Net credit": "good bold",
    "Debit": "bold",
    "Net debit": "bold",
    "Cost": "bold",
    "Fees in and out": "",
    "Max profit": "good",
}
_LEG_COLUMNS = (
    Column("Side"),
    Column("Contract"),
    Column("OCC symbol", spare=1),
    Column("Bid", 5, number=True),
    Column("Ask", 5, number=True),
)


def headline(trade: TradeView, qty: float) -> Line:
    return say(wording.order(trade, qty), "bold")


def stakes(trade: TradeView, qty: float) -> list[Line]:
    named = wording.stakes(trade, qty).items()
    return [labelled(name, usd, _STAKE_LOOKS.get(name, "bad bold")) for name, usd in named]


def prices(trade: TradeView) -> list[Line]:
    return [
        labelled("Worst price", wording.priced(trade, trade.worst_price), "bold"),
        labelled("Mid", wording.priced(trade, trade.mid)),
        labelled("Natural", wording.priced(trade, trade.natural)),
        *([labelled("Break-even", wording.break_even(trade))] if trade.break_evens else []),
    ]


def legs_table(view: TradeView | PositionView, width: int) -> list[Line]:
    if wording.is_spot(view):
        return [
            join([labelled("Bid", level(leg.bid)), labelled("Ask", level(leg.ask))], "   ")
            for leg in view.legs
        ]
    rows = [
        (
            say(leg.side.upper(), "bold"),
            say(leg.title),
            say(leg.symbol, "muted"),
            *(say(level(side)) for side in (leg.bid, leg.ask)),
        )
        for leg in view.legs
    ]
    return table(_LEG_COLUMNS, rows, width)


def sides(legs: Sequence[LegView], width: int) -> list[Line]:
    """The legs without their quotes, as compactly as possible."""
    return flow([say(f"{leg.side.upper()} ", "bold") + say(leg.title) for leg in legs], width)


def odds(view: TradeView, width: int) -> list[Line]:
    """A vertical or a condor breaks even on its full win and loss, and any other on its average."""
    if (economics := view.economics) is None:
        return []
    chance = labelled("Chance of profit", percent(economics.model_win * 100, 0), "bold")
    even = labelled("Break-even win rate", percent(economics.break_even_win * 100, 0))
    market = say(f" (market {percent(economics.market_win * 100, 0)})", "muted")
    # Partial losses let a trade pay with fewer wins than that, which would look like a mistake.
    averaged = len(view.legs) % 2 or view.at_risk is not None
    if_full = say("" if averaged else " if each loss is max", "muted")
    wins = [join([chance + market, even + if_full], "   "), join([chance + market, even], "   ")]
    if economics.model_win < economics.break_even_win and not averaged:
        wins[1] = join([chance, even + if_full], "   ")
        wins.append(chance + market)
    else:
        wins.append(join([chance, even], "   "))
    # The gate tests the lower of the values at the drifts above zero.
    tested = min(usd for drift, usd in economics.ev if drift)
    places = 2 if round(tested) == round(economics.margin) else 0  # so that the larger shows
    ev = say("Expected value ", "muted") + pnl(tested, places) + say(" a contract", "muted")
    least = say(f" (minimum {money(economics.margin, places)})", "muted")
    return [first_fitting(width, *wins), first_fitting(width, ev + least, ev)]


def roll_caveat(view: TradeView, width: int) -> list[Line]:
    words = "The chart and the odds leave out its P&L so far."
    return wrap(words, width, "muted") if view.roll else []


def by_drift(economics: EconomicsView, width: int) -> list[Line]:
    evs = (pnl(usd) + say(f" at {drift:.0%}", "muted") for drift, usd in economics.ev)
    return flow([say("Expected value by yearly drift", "muted"), *evs], width, "  ")


def outcomes(economics: EconomicsView, width: int) -> Line:
    """The chances of a full loss, a partial one and a win, as one bar with its legend."""
    full, win = round(economics.full_loss_chance, 2), round(economics.model_win, 2)
    parts = ("█", full, "bad", "max loss"), ("▒", max(1 - full - win, 0), "warn", "partial")
    legend = join(
        [say(f"{chance:.0%}", look) + say(f" {name}", "muted") for _, chance, look, name in parts]
        + [say(f"{win:.0%}", "good") + say(" win", "muted")],
        " · ",
    )
    room = width - width_of(legend) - 1
    losses = tuple((glyph * round(chance * room), look) for glyph, chance, look, _ in parts)
    return losses + say("░" * (room - width_of(losses)), "good") + say(" ") + legend


def percentiles(economics: EconomicsView, width: int) -> list[Line]:
    by_rank = dict(economics.percentiles)
    names = {5: "Worst 5%", 50: "Median", 95: "Best 5%"}
    parts = [say(f"{name} ", "muted") + pnl(by_rank[rank]) for rank, name in names.items()]
    return flow([*parts[:-1], parts[-1] + say(", if filled at natural", "muted")], width, "  ")


def impact_lines(impact: Impact, width: int) -> list[Line]:
    """The portfolio before the trade and after it."""
    parts = [
        labelled("Stress loss", f"{money(impact.stress_before)} → {money(impact.stress_after)}")
    ]
    if impact.greeks_before and impact.greeks_after:
        before, after = greek_figures(impact.greeks_before), greek_figures(impact.greeks_after)
        parts += [labelled(letter, f"{before[letter]} → {after[letter]}") for letter in before]
    return flow(parts, width, "  ")


def quoted(words: str, width: int, most: int = 0) -> list[Line]:
    """A model's text behind a bar, so that it is never mistaken for the console's own."""
    lines = wrap(words, width - 2, "quote", most=most) if words else []
    return [say("┃ ", "quote") + line for line in lines]


def quotation(speaker: str, words: str, width: int, most: int = 0) -> list[Line]:
    return quoted(words and f"{speaker}: “{words}”", width, most)


@lru_cache(maxsize=16)
def payoff_chart(
    payoff: tuple[Point, ...],
    spot: float | None,
    signal: SignalView | None,
    width: int,
    height: int,
) -> tuple[Line, ...]:
    """P&L at expiry against the underlying, with a dot at the spot."""
    if len(payoff) < 2 or height < 3:
        return ()
    exits = [(signal.stop, "stop", "bad"), (signal.target, "target", "good")] if signal else []
    levels = [(x, name, look) for x, name, look in exits if x is not None]
    # Beyond its last points a payoff runs straight on, so it can be drawn out to other prices.
    gains, losses = _open_ends(payoff)
    further = [*gains, *losses, *(x for x, _, _ in levels), *([] if spot is None else [spot])]
    drawn = sorted((*payoff, *((x, _value_at(payoff, x)) for x in further)))
    xs, ys = [x for x, _ in drawn], [y for _, y in drawn]
    ticks = [(max(ys), "↑ " * bool(gains) + signed_money(max(ys)))]
    ticks += [(min(ys), "↓ " * bool(losses) + signed_money(min(ys))), (0, signed_money(0))]
    gutter = max(len(text) for _, text in ticks) + 2
    plot = BraillePlot(width - gutter, height - 1, xs, [*ys, 0])
    plot.shade(drawn)
    labels = levels + [(x, f"{x:g}", "muted") for x, _ in payoff[1:-1] if x != spot]
    if spot is not None:
        plot.mark(spot, _value_at(payoff, spot), "●", "text bold")
        labels.append((spot, f"spot {spot:,.2f}", "accent"))
        labels.append((spot, "spot", "accent"))
    labels += [(x, f"BE {x:,.2f}", "text") for x in break_evens(payoff) if xs[0] <= x <= xs[-1]]
    return (*plot.lines(ticks, gutter), plot.axis(labels, gutter))


def _open_ends(payoff: Sequence[Point]) -> tuple[list[float], list[float]]:
    """How far to draw a profit, and a loss, that goes on growing past an end of the payoff: until
    the profit equals the worst loss, and the loss is three times the best profit."""
    ys = [y for _, y in payoff]
    gains: list[float] = []
    losses: list[float] = []
    for (x0, y0), (x1, y1) in (payoff[1], payoff[0]), (payoff[-2], payoff[-1]):
        if y1 != y0:
            found, until = (gains, -min(ys)) if y1 > y0 else (losses, -3 * abs(max(ys)))
            found.append(max(x0 + (until - y0) * (x1 - x0) / (y1 - y0), 0))
    return gains, losses


def _value_at(payoff: Sequence[Point], x: float) -> float:
    sides = list(pairwise(payoff))
    (x0, y0), (x1, y1) = next((side for side in sides if x <= side[1][0]), sides[-1])
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0 or 1)
