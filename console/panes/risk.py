"""The what-if grid and Greeks of the scope that is selected, over a table of all scopes."""

from collections.abc import Hashable, Sequence

from msgspec.structs import asdict

from console import risk_words as words
from console.draw.charts import BraillePlot
from console.draw.line import BLANK, Line, apart, flow, join, labelled, say, wrap
from console.draw.marks import age, pnl
from console.draw.table import Column, table
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, Subject, empty
from console.widgets.query import LatestQuery, risk_version
from console.widgets.rows import RowsPane
from engine.api import registry
from engine.api.views import Board, RiskRow, RiskScope, RiskView, WhatIf
from engine.common.figures import duration, signed_money

_DAYS = 0, 1, 2, 3, 7, 14, 21, 30, 45, 60, 90  # and each expiry
_KEPT_FIRST = 0, 5, 10, 2, 20, 1, 3, 7, 15  # the moves, as room allows
_GUTTER, _LEAST_CHART, _MOST_CHART, _NAME = 11, 7, 26, 34


class RiskPane(RowsPane[RiskRow]):
    action = "risk"
    hints = ("right", "down")
    sideways = "day"
    downward = "scope"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._days = 0
        self._query = LatestQuery(self, registry.RISK)

    def items(self) -> Sequence[RiskRow]:
        return self._query.answer.rows if self._query.answer else ()

    def identity(self, item: RiskRow) -> Hashable:
        return item.scope

    def subject(self) -> Subject | None:
        row = self.selection()
        return Subject(row.scope.position, held=True) if row and row.scope.position else None

    def shift(self, columns: int) -> None:
        """Nothing changes after the last expiry, so the days end there."""
        expiries = self._query.answer.expiry_days if self._query.answer else ()
        days = {0, *expiries, *(each for each in _DAYS if each < max(expiries, default=0))}
        if columns > 0:
            self._days = min((each for each in days if each > self._days), default=self._days)
        else:
            self._days = max((each for each in days if 0 <= each < self._days), default=0)

    def cells(self, item: RiskRow, board: Board) -> Sequence[Line]:
        *figures, _, _ = words.cells(item)
        name = say(item.title, "mode" if item.scope.shadow else "")
        return name, *map(say, figures), pnl(item.down), pnl(item.up)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        row, problem = self.selection(), self._query.problem
        # A scope that has gone is refused. The whole account's answer then renews the list.
        scope = row.scope if row and not problem else RiskScope()
        self._query.want(WhatIf(**asdict(scope), days=self._days), risk_version(board))
        if (view := self._query.answer) is None:
            return empty(problem or "Pricing the book…")
        above = _figures(view, width) + _grid(view, width)
        room = min(height - len(above) - min(len(view.rows), height // 3) - 4, _MOST_CHART)
        if room >= _LEAST_CHART and any(map(any, view.grid)):
            above += [BLANK, *_chart(view, width, room), say(view.method, "muted")]
        above.append(say("─" * width, "border"))
        self.columns = _columns(width)
        corner = self._query.failure or age(view.age_s, stale=view.stale)
        return self.tabled(board, width, height, above=above[: max(height - 2, 0)], corner=corner)


def _columns(width: int) -> tuple[Column, ...]:
    least, spares = max((width - _NAME) // 8 - 2, 0), (1, 3, 0, 0, 0, 0, 2)
    figures = zip(words.COLUMNS, spares, strict=True)
    return (
        Column("Scope", _NAME, stretch=True),
        *(Column(title, least, number=True, spare=spare) for title, spare in figures),
    )


def _figures(view: RiskView, width: int) -> list[Line]:
    greeks = (labelled(name, text, "bold") for name, text in words.greeks(view).items())
    power = labelled("Buying power", words.buying_power(view))
    power += say(f" · whole account, {duration(view.account_age_s)}", "muted")
    title = say(view.title, "mode bold" if view.asked.shadow else "bold")
    notes = [line for note in view.notes for line in wrap(f"! {note}", width, "warn", most=1)]
    return [title, *flow([*greeks, power], width, "  "), *notes]


def _grid(view: RiskView, width: int) -> list[Line]:
    when = say(f"‹ {words.day(view).removeprefix('on ')} ›", "accent bold")
    rows = [
        [say(words.vol(points), "muted" if points else "bold"), *(pnl(row[n]) for row in view.grid)]
        for n, points in enumerate(view.vols)
    ]
    widest = max(len(signed_money(usd)) for row in view.grid for usd in row)
    cell = max(widest, 6)
    # A move and its opposite are shown together or not at all.
    kept = _KEPT_FIRST[: ((width - 7) // (cell + 2) + 1) // 2]
    shown = [n for n, move in enumerate(view.moves) if abs(move) in kept]
    cell = (width - 7) // max(len(shown), 1) - 2
    columns = Column(""), *(Column(words.move(view.moves[n]), cell, number=True) for n in shown)
    return [
        apart(say(f"P&L if {view.moving}"), when, width),
        *table(columns, [[row[0], *(row[n + 1] for n in shown)] for row in rows], width),
    ]


def _chart(view: RiskView, width: int, height: int) -> list[Line]:
    curves = [
        [
            (move, row[view.vols.index(points)])
            for move, row in zip(view.moves, view.grid, strict=True)
        ]
        for points in (0, max(view.vols))
    ]
    ys = [0, *(usd for curve in curves for _, usd in curve)]
    plot = BraillePlot(width - _GUTTER, height - 2, view.moves, ys)
    plot.level(0, "border")
    plot.trace(curves[1], "muted")
    plot.trace(curves[0], "accent")
    for move, usd in curves[0]:
        plot.mark(move, usd, "●", "accent")
    ticks = [(usd, signed_money(usd)) for usd in (0, max(ys), min(ys))]
    labels = [(move, words.move(move), "muted") for move in view.moves if not move % 5]
    legend = say(f"● {words.vol(0)}", "accent"), say(f"⠒ {words.vol(max(view.vols))}", "muted")
    return [*plot.lines(ticks, _GUTTER), plot.axis(labels, _GUTTER), join(legend)]
