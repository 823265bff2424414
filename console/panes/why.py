"""Why each lane is not trading, now or on a day, and at which step proposals were dropped."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from console.draw.charts import bar
from console.draw.line import BLANK, Line, apart, beside, fit, flow, labelled, right, say, wrap
from console.draw.marks import time_until
from console.widgets.canvas import AppContext
from console.widgets.days import DayChoice
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery
from console.wording import condition, steps
from engine.api.views import Board, LaneWhy

if TYPE_CHECKING:
    from engine.api.registry import OnDay

_WIDEST = 110


class WhyPane(Pane):
    action = "why"
    hints = ("left",)
    sideways = "day"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._days = DayChoice()

    @cached_property
    def _query(self) -> "LatestQuery[OnDay, list[LaneWhy]]":
        from engine.api import registry  # The first frame does not wait for it.

        return LatestQuery(self, registry.WHY)

    def shift(self, columns: int) -> None:
        self._days.step(columns)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        if day := self._days.day(board):
            return self._on_day(day, board, width, height)
        if not board.why:
            return empty("No lane is running.", "POUNCE_LANES names them.")
        return self._shown(board.why, board, width, height)

    def _on_day(self, day: str, board: Board, width: int, height: int) -> PaneContents:
        from engine.api.registry import OnDay

        query = self._query
        query.want(OnDay(day), board.last_event)
        answered = query.answered == OnDay(day)
        if answered and query.answer and not query.problem:
            return self._shown(query.answer, board, width, height)
        why = (query.problem or "No lane ran on this day.") if answered else "Reading the ledger…"
        return empty(why, corner=self._days.label(board))

    def _shown(
        self, lanes: Sequence[LaneWhy], board: Board, width: int, height: int
    ) -> PaneContents:
        now, width = board.status.now, min(width, _WIDEST)
        for day in (_in_charts, _in_half_the_height, _in_counts):
            lines = _lanes(lanes, now, width, day)
            if len(lines) <= height:
                break
        # Without the focus each lane gets a summary. With it, the full text scrolls.
        if len(lines) > height and not self.active:
            lines = _in_brief(lanes, now, width, height)
        return self.scrolled(lines, height, self._days.label(board))


def _lanes(
    lanes: Sequence[LaneWhy], now: datetime, width: int, day: Callable[[LaneWhy, int], list[Line]]
) -> list[Line]:
    lines: list[Line] = []
    for lane in lanes:
        looks = labelled("next look", time_until(lane.next_look, now)) if lane.next_look else BLANK
        lines += [BLANK] * bool(lines)
        lines.append(apart(say(lane.lane, "accent bold"), looks, width))
        lines += wrap(lane.summary, width)
        for blocker in lane.blockers:
            if blocker not in lane.summary:
                lines += wrap(blocker, width, lead=say("✗ ", "bad bold"))
        for each in lane.conditions:
            mark = say("✓ ", "good bold") if each.holds else say("✗ ", "bad bold")
            lines += wrap(condition(each), width, lead=mark)
        lines += day(lane, width)
    return lines


def _in_brief(lanes: Sequence[LaneWhy], now: datetime, width: int, height: int) -> list[Line]:
    if (each := height // len(lanes)) > 1:
        return [line for lane in lanes for line in _lanes([lane], now, width, _in_counts)[:each]]
    names = min(max(len(lane.lane) for lane in lanes), width // 3)
    return [fit(say(lane.lane, "accent bold"), names) + say(f"  {lane.summary}") for lane in lanes]


def _in_charts(lane: LaneWhy, width: int) -> list[Line]:
    half = (width - 3) // 2
    funnel = [say("Steps", "bold"), *_bars(steps(lane), half, "accent")]
    refusals = _bars(lane.refusals, half, "bad") or [say("No gate has refused.", "muted")]
    return [BLANK, *beside(funnel, [say("Refused most by", "bold"), *refusals], half)]


def _bars(counts: Sequence[tuple[str, int]], width: int, look: str) -> list[Line]:
    names = min(max((len(name) for name, _ in counts), default=0), width - 9)
    most = max((count for _, count in counts), default=0) or 1
    return [
        fit(say(name, "muted"), names)
        + right(say(f"{count:,}"), 4)
        + say(" ")
        + bar(count / most, width - names - 5, look)
        for name, count in counts
    ]


def _in_half_the_height(lane: LaneWhy, width: int) -> list[Line]:
    half = (width - 3) // 2
    funnel = _bars(steps(lane), half, "accent")
    fold = (len(funnel) + 1) // 2
    return beside(funnel[:fold], funnel[fold:], half) + _refusals(lane, width)


def _in_counts(lane: LaneWhy, width: int) -> list[Line]:
    stages = [say(f"{count:,}", "bold") + say(f" {name}", "muted") for name, count in steps(lane)]
    return flow(stages, width, " › ") + _refusals(lane, width)


def _refusals(lane: LaneWhy, width: int) -> list[Line]:
    parts = [say(name) + say(f" ×{count:,}", "bad") for name, count in lane.refusals]
    return flow([say("Refused by", "muted"), *parts], width, "  ") if parts else []
