"""A position's details: its payoff, the path of its P&L, its exits and its fills."""

from collections.abc import Sequence
from datetime import datetime

from console import risk_words
from console.draw import history, signals, trade
from console.draw.charts import BraillePlot
from console.draw.line import BLANK, Line, apart, each_labelled, flow, labelled, say, wrap
from console.draw.marks import age, exit_gauge, greeks_line, moment, pnl
from console.draw.sections import Section, columns
from console.overlays.overlay import Overlay, comments_section
from console.panes.positions import actions_on
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, Subject, empty
from console.widgets.query import LatestQuery
from console.wording import cycle, exit_plan, is_spot, past_roll, pnl_name, sized
from engine.api import registry
from engine.api.views import Board, CommentView, PositionDetail, position_columns
from engine.common.figures import money, new_york, signed_money

_GUTTER = 9


class PositionOverlay(Overlay):
    def __init__(self, context: AppContext, position: int) -> None:
        super().__init__(context)
        self.title = f"Position #{position}"
        self._position = position
        self._query = LatestQuery(self, registry.POSITION)
        self._comments = LatestQuery(self, registry.COMMENTS)

    def offers(self) -> Sequence[str]:
        detail = self._query.answer
        return (*self.hints, "details", *(actions_on(detail.position) if detail else ()), "comment")

    def subject(self) -> Subject:
        """Details from here are those of the decision that opened it."""
        return Subject(self._position)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._query.want(registry.ById(self._position), board.version)
        self._comments.want(registry.WhichComments(self._position), board.last_event)
        detail, said = self._query.answer, self._comments.answer or []
        if detail is None:
            return empty(self._query.problem or "Reading the position…")
        corner = self._query.failure or age(detail.position.age_s, stale=detail.position.stale)
        now, chart_lines = board.status.now, max(height // 3, 7)
        version = detail, said, width, chart_lines
        return self.paged(
            lambda: _page(detail, said, now, width, chart_lines), version, height, corner
        )


def _page(
    detail: PositionDetail, said: list[CommentView], now: datetime, width: int, chart_lines: int
) -> list[Line]:
    held, spot = detail.position, is_spot(detail.position)
    payoff = () if spot else detail.payoff
    facts = [
        say(f"{held.state.upper()}  ", "good" if held.state == "open" else "warn bold")
        + (say("SHADOW  ", "mode bold") if held.shadow and held.state != "shadow" else BLANK)
        + say(sized(held, held.qty), "bold"),
        *([say("▲ TESTED", "warn bold")] if held.tested else []),
        say(f"{pnl_name(held)} ", "muted") + pnl(held.pnl),
        *(
            labelled(c.title, c.text(held))
            for c in position_columns([held])
            if c.title not in ("Qty", "P&L")
        ),
        *([labelled("Max profit", money(held.max_profit))] if held.max_profit else []),
        *([labelled("Events", ", ".join(held.events), "accent")] if held.events else []),
        *each_labelled(cycle(held)),
        *([labelled("Fees so far", money(held.fees, 2))] if held.fees else []),
        *([labelled("Lane", held.lane)] if held.lane else []),
        *([greeks_line(held.greeks)] if held.greeks and not spot else []),
    ]

    def at_present(width: int) -> list[Section]:
        return [
            (
                "Payoff at expiry",
                trade.payoff_chart(payoff, detail.spot, detail.signal, width, chart_lines),
            ),
            ("Exits, nearest first", _exits(detail, width)),
            ("Signal", signals.whole_signal(detail.signal, width)),
            ("Quote" if spot else "Legs", trade.legs_table(held, width)),
        ]

    def so_far(width: int) -> list[Section]:
        return [
            ("P&L if closed at once", _path(detail, now, width, chart_lines)),
            ("P&L explained", _explained(detail, width)),
            ("Rolls", _rolls(detail, width)),
            ("Orders and fills", _orders(detail, now, width)),
            ("Timeline", history.timeline(detail.timeline, width)),
        ]

    note = wrap(held.note, width, "warn") if held.note else []
    comments = comments_section(said, width)
    return [*flow(facts, width), *note, *comments, *columns(at_present, so_far, width)]


def _orders(detail: PositionDetail, now: datetime, width: int) -> list[Line]:
    """The steps of a chase that did not fill are only counted. The timeline has them."""
    last = detail.orders[-1:]
    shown = [x for x in detail.orders if x.filled_qty or x.state != "canceled" or x in last]
    unfilled = len(detail.orders) - len(shown)
    more = [say(f"Canceled with no fill: {unfilled} more", "muted")] if unfilled else []
    return [*history.orders(shown, now, width), *more]


def _exits(detail: PositionDetail, width: int) -> list[Line]:
    gauges = [exit_gauge(rule, 12) for rule in detail.position.exits]
    plan = exit_plan(detail)
    for stop in detail.position.broker_stops:
        gauges += wrap(f"Stop at the broker: {stop.text}", width)
    return gauges + (wrap(plan, width, "muted") if plan else [])


def _rolls(detail: PositionDetail, width: int) -> list[Line]:
    return [
        line
        for roll in detail.rolls
        for line in wrap(
            past_roll(roll), width, lead=say(new_york(roll.at, "%d %b %H:%M  "), "muted")
        )
    ]


def _explained(detail: PositionDetail, width: int) -> list[Line]:
    parts = risk_words.attribution(detail).items()
    return [apart(say(name, "muted"), say(usd), min(width, 44)) for name, usd in parts]


def _path(detail: PositionDetail, now: datetime, width: int, height: int) -> list[Line]:
    if len(detail.path) < 2:
        return [say("The chart starts once it has two prices.", "muted")]
    # By mark and not by time, so that nights and weekends take no room.
    points = [(float(n), usd) for n, (_, usd) in enumerate(detail.path)]
    levels = [("peak", detail.peak, "accent"), ("ratchet floor", detail.floor, "warn")]
    known = [(name, usd, look) for name, usd, look in levels if usd is not None]
    ys = [0, *(usd for _, usd in points), *(usd for _, usd, _ in known)]
    last = points[-1][0]
    plot = BraillePlot(width - _GUTTER, height - 2, [0, last], ys)
    for _, usd, look in known:
        plot.level(usd, look)
    plot.shade(points)
    ticks = [(usd, signed_money(usd)) for usd in (max(ys), min(ys), 0)]
    ends = [(x, moment(detail.path[int(x)][0], now), "muted") for x in (0, last)]
    legend = [say(f"┄ {name} {signed_money(usd)}", look) for name, usd, look in known]
    return [*plot.lines(ticks, _GUTTER), plot.axis(ends, _GUTTER), *flow(legend, width)]
