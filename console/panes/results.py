"""What closed trades made, for a period that left and right step through."""

from datetime import date, timedelta

from console.draw.line import BLANK, Line, heading, join, say, wrap
from console.draw.table import Column, figure_look, text_table
from console.widgets.canvas import AppContext
from console.widgets.days import market_today
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery
from engine.api import registry
from engine.api.views import (
    RESULTS_NOTE,
    Board,
    ResultsScope,
    ScoreTable,
    TradeResults,
    result_books,
)

_WIDEST = 100
_COLOURED = "P&L", "Average"


class ResultsPane(Pane):
    action = "results"
    hints = ("down", "right", "reload")
    sideways = "period"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._period = 0
        self._query = LatestQuery(self, registry.RESULTS)

    def shift(self, columns: int) -> None:
        self._period, self.top = self._period + columns, 0

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        periods = _periods(market_today(board))
        name, scope = periods[self._period % len(periods)]
        self._query.want(scope, board.last_event)
        results, problem = self._query.answer, self._query.problem
        which = say(f"‹ {name} ›", "accent")
        if results is None or results.scope != scope:
            return empty(problem or "Reading the ledger…", corner=which)
        corner = join([self._query.failure, which])
        if not (results.real or results.shadow):
            nothing = f"No trade closed {name}." if scope.since else "No trade has closed yet."
            return empty(nothing, corner=corner)
        page_width = min(width, _WIDEST)
        return self.paged(lambda: _page(results, page_width), (results, width), height, corner)


def _periods(today: date) -> list[tuple[str, ResultsScope]]:
    month = today.replace(day=1)
    last_month_end = month - timedelta(1)
    return [
        ("all time", ResultsScope()),
        ("today", ResultsScope(today)),
        ("this week", ResultsScope(today - timedelta(today.weekday()))),
        ("this month", ResultsScope(month)),
        ("last month", ResultsScope(last_month_end.replace(day=1), last_month_end)),
        ("this year", ResultsScope(month.replace(month=1))),
    ]


def _page(results: TradeResults, width: int) -> list[Line]:
    lines: list[Line] = []
    for title, tables in result_books(results).items():
        rows = [row for each in tables for row in each.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append(heading(title, width))
        for each in tables:
            note = wrap(each.note, width) if each.note else []
            lines += [*note, *_table(each, widths, width), BLANK]
    return lines + wrap(RESULTS_NOTE, width, "muted")


def _table(of: ScoreTable, widths: list[int], width: int) -> list[Line]:
    """All the tables of a book are given the same widths, so that their columns line up."""
    first, *titles = (each.removeprefix(">") for each in of.headings)
    figures = (Column(*each, number=True) for each in zip(titles, widths[1:], strict=True))
    columns = [Column(first, stretch=True), *figures]

    def look(column: Column, text: str) -> str:
        return figure_look(text) if column.title in _COLOURED else ""

    return text_table(columns, of.rows, width, look)
