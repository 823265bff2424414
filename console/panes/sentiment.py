"""Each reading of sentiment on X, over the selected one's drivers and its symbol's history."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from console.draw import research
from console.draw.line import BLANK, Line, beside, heading, say, wrap
from console.draw.marks import moment
from console.draw.table import Column
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, empty
from console.widgets.query import EngineQuery, research_version
from console.widgets.rows import RowsPane
from engine.api import registry
from engine.api.views import Board, ReadingView, Sentiment

_MOST_READINGS = 500
_CHART_LINES = 4, 12


class SentimentPane(RowsPane[ReadingView]):
    action = "sentiment"
    searches = "a symbol, then enter"
    searches_as_typed = False
    hints = ("fetch", "filter")
    columns = (
        Column("Time", 8),
        Column("Symbol"),
        Column("Score"),
        Column("Status"),
        Column("Volume", spare=1),
        Column("Why", 16, stretch=True),
    )

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._answer: Sentiment | None = None
        self._query = EngineQuery(self, registry.SENTIMENT, self._arrived)

    def _arrived(self, _: registry.Readings, answer: Sentiment) -> None:
        at_top, self._answer = self.cursor() == 0, answer
        if at_top:
            self.choose(0)

    def items(self) -> Sequence[ReadingView]:
        return self._answer.readings if self._answer else ()

    def identity(self, item: ReadingView) -> Hashable:
        return item.id

    def cells(self, item: ReadingView, board: Board) -> Sequence[Line]:
        return (
            say(moment(item.at, board.status.now), "muted"),
            say(item.symbol, "bold"),
            research.score(item),
            research.status(item),
            say(item.volume),
            say(item.problem, "warn") if item.problem else say(" · ".join(item.drivers), "quote"),
        )

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        asked = registry.Readings(_MOST_READINGS, symbol=self.search or None)
        self._query.want(asked, research_version(board))
        answer, row, now = self._answer, self.selection(), board.status.now
        if answer is None or self._query.problem:
            return empty(self._query.problem or "Reading the ledger…")
        if row is None:
            key, about = self.keymap.label("fetch"), f" on {self.search}" * bool(self.search)
            then = answer.status + f"\n{key} fetches a reading." * bool(key)
            return empty(f"No sentiment has been read{about}.", then)
        above = wrap(answer.status, width, "muted", most=2)
        listed = len(above) + min(len(answer.readings) + 1, max(height // 2 - 1, 2))
        contents, room = self.tabled(board, width, listed, above=above), height - listed - 2
        same = [each for each in reversed(answer.readings) if each.symbol == row.symbol]
        lines = research.reading(row, width)
        if len(same) > 1 and room >= _CHART_LINES[0]:
            half = (width - 3) // 2
            chart = research.scores(same, now, half, min(room, _CHART_LINES[1]))
            lines = beside(research.reading(row, half), chart, half)
        title = heading(f"{row.symbol}, {moment(row.at, now)}", width)
        return replace(contents, body=[*contents.body, BLANK, title, *lines])
