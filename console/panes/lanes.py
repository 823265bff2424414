"""What each lane does, risks and watches. It is not on the board, so it is read only in view."""

from collections.abc import Sequence
from datetime import datetime

from console.draw import signals
from console.draw.charts import bar
from console.draw.line import (
    BLANK,
    Line,
    beside,
    fit,
    flow,
    heading,
    labelled,
    right,
    say,
    width_of,
    wrap,
)
from console.draw.marks import chip, moment, pressure_look
from console.widgets.canvas import AppContext
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery
from console.wording import UNVALIDATED
from engine.api import registry
from engine.api.views import Board, LaneWatch, SignalView, WatchRowView
from engine.common.figures import level, money

_TWO_COLUMNS, _GAP = 150, 4
_SYMBOL_CELLS, _PRICE_CELLS = 6, 8

_LEGEND = say(UNVALIDATED, "warn") + say(" means no evidence that it makes money", "muted")


class LanesPane(Pane):
    action = "lanes"
    hints = ("down",)

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._query = LatestQuery(self, registry.LANES)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._query.want(registry.Nothing(), board.version)
        if not (lanes := self._query.answer):
            return empty(self._query.problem or "Reading the lanes…")
        corner = self._query.failure or (_LEGEND if any(x.unvalidated for x in lanes) else BLANK)
        return self.scrolled(_page(lanes, board.status.now, width, height), height, corner)


def _page(lanes: Sequence[LaneWatch], now: datetime, width: int, height: int) -> list[Line]:
    """Where there is room, each lane's watch list stands beside it."""
    if width < _TWO_COLUMNS:
        blocks = [_card(lane, now, width) for lane in lanes]
        if sum(map(len, blocks)) + len(blocks) - 1 > height:
            blocks = [[line for card in blocks for line in card]]
        blocks += [_watch_list(lane, width) for lane in lanes]
    else:
        half = (width - _GAP) // 2
        blocks = [
            beside(_card(lane, now, half), _watch_list(lane, half), half, _GAP) for lane in lanes
        ]
    return [line for block in blocks if block for line in (BLANK, *block)][1:]


def _card(lane: LaneWatch, now: datetime, width: int) -> list[Line]:
    name = say(f"{lane.lane} ", "accent bold")
    if lane.unvalidated:
        name += chip(UNVALIDATED, "warn") + say(" ")
    used = lane.at_risk / lane.share if lane.share > 0 else 0
    facts = [
        labelled("At risk", money(lane.at_risk), "bold")
        + say(f" of {money(lane.share)} ", "muted")
        + bar(used, 8, pressure_look(used)),
        labelled("Reviewer", lane.reviewer or "none"),
    ]
    if lane.seen_at:
        facts.append(labelled("Read", moment(lane.seen_at, now)))
    found = [x for seen in lane.watching if seen.signal for x in _signal(seen, seen.signal, width)]
    return [
        name + say("─" * (width - width_of(name)), "border"),
        *(wrap(lane.edited, width, "warn") if lane.edited else ()),
        *wrap(lane.about, width),
        *flow(facts, width),
        *found,
    ]


def _signal(seen: WatchRowView, signal: SignalView, width: int) -> list[Line]:
    arrow = "▲" if signal.stop < signal.price else "▼"
    what = say(f"{arrow} {seen.symbol} {signal.structure} ", "good bold")
    return [
        *wrap(
            f"score {signal.score:.0f}: {seen.note}", width, lead=fit(what, min(width_of(what), 24))
        ),
        *(say("  ") + line for line in signals.levels(signal, width - 2)),
    ]


def _watch_list(lane: LaneWatch, width: int) -> list[Line]:
    quiet = [(seen, say(level(seen.price))) for seen in lane.watching if seen.signal is None]
    names = min(max([_SYMBOL_CELLS, *(len(seen.symbol) + 1 for seen, _ in quiet)]), width // 4)
    prices = max([_PRICE_CELLS, *(width_of(last) for _, last in quiet)])
    lines = []
    for seen, last in quiet:
        lead = fit(say(seen.symbol, "bold"), names) + right(last, prices)
        lines += wrap(seen.note, width, "muted", lead=lead + say("  "), most=3)
    also = "also " * any(seen.signal for seen in lane.watching)
    return [heading(f"{lane.lane} {also}watches", width), *lines] if lines else []
