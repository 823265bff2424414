"""The live matrix: every gate against each parked trade and the latest candidates."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from console.draw import gates, matrix
from console.draw.line import BLANK, Line, fit, join, say, wrap
from console.draw.marks import age
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, Subject, empty, overflow
from console.widgets.rows import RowsPane
from console.wording import is_objection
from engine.api.views import Board, GateColumn, GateView

_WIDEST_TITLE = 22


class GatesPane(RowsPane[GateView]):
    """One column is open, and orders the rows. Without the focus, gates far from a limit fold."""

    action = "gates"
    hints = ("right", "details")
    sideways = "column"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.lead: int | None = None  # the selected parked trade, whose column opens by itself
        self._opened: tuple[int | None] | None = None  # the operator's choice, by id
        self._edges: list[tuple[int, GateColumn]] = []
        self._rows: Sequence[GateView] = ()

    def follow(self, parked: int | None) -> None:
        if parked != self.lead:
            self.lead, self._opened = parked, None

    def _open(self, columns: Sequence[GateColumn]) -> int:
        ids = [column.id for column in columns]
        if self._opened and self._opened[0] in ids:
            return ids.index(self._opened[0])
        return ids.index(self.lead) if self.lead is not None and self.lead in ids else 0

    def items(self) -> Sequence[GateView]:
        return self._rows

    def identity(self, item: GateView) -> Hashable:
        return item.code

    def subject(self) -> Subject | None:
        columns = self.feed.board.gates if self.feed.board else ()
        decision = columns[self._open(columns)].id if columns else None
        return None if decision is None else Subject(decision)

    def shift(self, columns: int) -> None:
        if self.feed.board and (each := self.feed.board.gates):
            self._opened = (each[(self._open(each) + columns) % len(each)].id,)
            # Its first row is its tightest gate, which is the one to explain.
            self._rows = ()
            self.choose(0)

    def point(self, x: int, y: int) -> None:
        super().point(x, y)
        for start, column in self._edges:
            if x >= start:
                self._opened = (column.id,)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        if not board.gates:
            return empty("No gate has run yet.", "They run at the first look.")
        columns = _columns(board)
        opened = columns[self._open(columns)]
        self._rows = _ordered(opened, columns)
        folded: list[Line] = []
        if not self.active:
            self._rows, folded = _folded(self._rows, opened, columns, width)
            self.choose(0)
        chosen = self.selection()
        reason: list[Line] = []
        # A gate with no figures has its reason in its cell already.
        if (
            chosen
            and chosen in opened.gates
            and (self.active or (chosen.brief and is_objection(chosen)))
        ):
            reason = gates.sentence(chosen, width, 2)
        shown = self.window(1, height - 1 - (2 if self.active else len(reason) + bool(folded)))
        titles = min(max((len(gate.title) for gate in self._rows), default=0), _WIDEST_TITLE)
        rows = [fit(BLANK, titles), *(fit(say(gate.title), titles) for gate in shown)]
        self._edges, start = [], titles
        for column, cells in matrix.widths(columns, opened, width - titles):
            self._edges.append((start, column))
            start += matrix.GAP + cells
            block = matrix.column_lines(column, shown, cells, is_open=column is opened)
            rows = [
                row + say(" " * matrix.GAP) + fit(cell, cells)
                for row, cell in zip(rows, block, strict=True)
            ]
        rows = rows if shown else []
        # The folded gates are named only if all their names fit.
        rows += folded if len(rows) + len(folded) + len(reason) <= height else folded[:1]
        body = [*rows, *[BLANK] * (height - len(rows) - len(reason)), *reason]
        corner = join([gates.tally(opened.gates), age(opened.age_s)], " · ")
        return PaneContents(
            body, corner, self._gates_below(opened, len(shown)), self.selected_line()
        )

    def _gates_below(self, opened: GateColumn, shown: int) -> Line:
        below = self._rows[self.top + shown :]
        calm = below and not gates.objections([gate for gate in below if gate in opened.gates])
        return overflow(self.top, len(below)) + (
            say(", none objecting", "muted") if calm else BLANK
        )


def _columns(board: Board) -> Sequence[GateColumn]:
    """The standing gates count one lane's entries, so among several lanes they name it."""
    if len(board.why) < 2:
        return board.gates
    return [
        replace(each, title=f"{each.lane} {matrix.NOW}") if each.id is None else each
        for each in board.gates
    ]


def _folded(
    rows: Sequence[GateView], opened: GateColumn, columns: Sequence[GateColumn], width: int
) -> tuple[list[GateView], list[Line]]:
    """The gates that object in any column or are near a limit, and a count of the rest."""
    codes = {gate.code for column in columns for gate in column.gates if is_objection(gate)}
    codes |= {gate.code for gate in opened.gates if gates.is_near(gate)}
    rest = [gate.title for gate in opened.gates if gate.result == "pass" and gate.code not in codes]
    words = f" {len(rest)} {'more' if codes else 'gates'} pass, none near its limit"
    line = say("✓", "good bold") + say(words, "muted")
    return [gate for gate in rows if gate.code in codes], [
        line,
        *wrap(", ".join(rest), width, "muted", lead=say("  ")),
    ] if rest else []


def _ordered(opened: GateColumn, columns: Sequence[GateColumn]) -> list[GateView]:
    """The open column's gates, tightest first, then those that only other columns have."""
    rows = {gate.code: gate for gate in gates.tightest_first(opened.gates)}
    for column in columns:
        for gate in column.gates:
            rows.setdefault(gate.code, gate)
    return list(rows.values())
