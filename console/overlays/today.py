"""What needs attention, what happened, what is coming, and why each lane did not trade."""

from collections.abc import Sequence
from typing import ClassVar

from console.draw.line import Line, fit, say, width_of, wrap
from console.draw.marks import moment, sign_look
from console.draw.sections import Section, columns
from console.overlays.overlay import Overlay
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, empty
from console.widgets.query import LatestQuery, every
from engine.api import registry
from engine.api.views import Board, Happening, Item, Today

_REFRESH_S = 10
_WHAT_CELLS, _LANE_CELLS = 10, 16
_LOOKS = {
    **dict.fromkeys(("assigned", "breaker", "halt", "gap", "alarm"), "bad bold"),
    **dict.fromkeys(("opened", "closed", "rolled", "adopted"), "accent"),
}


class TodayOverlay(Overlay):
    """`seen` is the last event that was shown before the operator went away, if that is known."""

    title = "Today"
    sideways = "period"
    hints: ClassVar[tuple[str, ...]] = ("back", "down", "right")

    def __init__(self, context: AppContext, seen: int | None, away: bool = False) -> None:
        super().__init__(context)
        self._periods = {
            "Today": registry.Period(),
            "Since yesterday": registry.Period("yesterday"),
        }
        if seen:
            self._periods["While you were away"] = registry.Period(event=seen)
        self.title = list(self._periods)[-1 if away else 0]
        self._query = LatestQuery(self, registry.TODAY)

    def shift(self, columns: int) -> None:
        titles = list(self._periods)
        self.title, self.top = titles[(titles.index(self.title) + columns) % len(titles)], 0

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        period = self._periods[self.title]
        self._query.want(period, (board.last_event, every(board, _REFRESH_S)))
        view = self._query.answer
        if self._query.problem or view is None or self._query.answered != period:
            return empty(self._query.problem or "Reading the ledger…")
        since = say(view.since_words, "muted")
        return self.paged(lambda: _page(view, width), (view, width), height, since)


def _page(view: Today, width: int) -> list[Line]:
    def now(width: int) -> list[Section]:
        lanes = [
            line
            for each in view.lanes
            for name in [fit(say(each.lane, "accent bold"), names) + say("  ")]
            for line in wrap(each.summary, width, lead=name)
        ]
        return [
            ("Needs attention", _items(view.attention, width, "! ") or [say("Nothing.", "muted")]),
            ("Expires within a week", _items(view.expiring, width, "· ")),
            ("Events within two weeks", _items(view.coming, width, "· ")),
            ("Lanes today", lanes),
        ]

    def past(width: int) -> list[Section]:
        lines = [line for each in reversed(view.happened) for line in _happening(each, view, width)]
        if view.earlier:
            lines.append(say(f"{view.earlier:,} earlier ones are left out.", "muted"))
        return [("What happened, newest first", lines)]

    names = min(max((len(each.lane) for each in view.lanes), default=0), _LANE_CELLS)
    return wrap(view.summary, width, "bold") + columns(now, past, width)


def _items(items: Sequence[Item], width: int, mark: str) -> list[Line]:
    return [x for each in items for x in wrap(f"{each.text}.", width, lead=say(mark, "warn bold"))]


def _happening(each: Happening, view: Today, width: int) -> list[Line]:
    what = fit(say(each.what, _LOOKS.get(each.what, "muted")), _WHAT_CELLS)
    lead = say(f"{moment(each.at, view.now)} ", "muted") + what
    look = "" if each.pnl is None else sign_look(each.pnl)
    first, *more = each.lines
    indent = say(" " * width_of(lead))
    rest = (line for text in more for line in wrap(text, width, look, lead=indent))
    return [*wrap(first, width, look, lead=lead), *rest]
