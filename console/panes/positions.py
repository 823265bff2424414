"""What is held, what closing it now would bring, which is tested, and what comes next."""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from console.draw.line import BLANK, Line, beside, flow, heading, join, labelled, say
from console.draw.marks import age, closed_until, exit_gauge, greeks_line, open_pnl, pnl, tested
from console.draw.table import Column, kept, laid_out
from console.draw.trade import legs_table
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, Subject, empty, overflow
from console.widgets.rows import RowsPane
from console.wording import cycle, is_spot
from engine.api.views import Board, PositionColumn, PositionView, Status, position_columns

_LEGS_CELLS = 62
_NEXT_CELLS = 19
_NEAR = 0.7  # of the way to an exit


class PositionsPane(RowsPane[PositionView]):
    action = "positions"

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._lines: list[int] = []  # for each line of the table's body, the index of its position

    def offers(self) -> Sequence[str]:
        position = self.selection()
        if position is None:
            return ()
        return (*["details"] * (position.id is not None), *actions_on(position))

    def items(self) -> Sequence[PositionView]:
        return self.feed.board.positions if self.feed.board else ()

    def identity(self, item: PositionView) -> Hashable:
        return item.id, item.legs[0].symbol if item.id is None else ""

    def subject(self) -> Subject | None:
        position = self.selection()
        return Subject(position.id, held=True) if position and position.id is not None else None

    def selected_line(self) -> int | None:
        # Close can act on the selection from another pane, so with a choice it is always shown.
        return self.cursor_line() if len(self.items()) > 1 else super().selected_line()

    def cursor_line(self) -> int:
        return 1 + self._lines.index(self.cursor())

    def point(self, x: int, y: int) -> None:
        if 0 < y <= len(self._lines):
            self.choose(self._lines[y - 1])

    def _in_view(self, room: int) -> range:
        """The positions that fit in this many lines, with the selected one among them."""
        ends = [0, *accumulate(map(row_count, self.items()))]
        cursor, count = self.cursor(), len(ends) - 1
        top = min(self.top, cursor, next(n for n, at in enumerate(ends) if ends[-1] - at <= room))
        while top < cursor and ends[cursor + 1] - ends[top] > room:
            top += 1
        end = max((n for n in range(top, count + 1) if ends[n] - ends[top] <= room), default=0)
        self.top, self.page = top, max(end - top, 1)
        return range(top, max(end, cursor + 1))

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        position, held = self.selection(), board.positions
        if position is None:
            return empty("No positions.", _next(board))
        shown, figures = self._in_view(max(height - 1, 1)), position_columns(held)
        self._lines = [n for n in shown for _ in range(row_count(held[n]))]
        columns = (
            Column("#", number=True),
            Column("Position"),
            Column("Lane", spare=10),
            *(Column(each.title, each.least, number=True, spare=each.spare) for each in figures),
            Column("Next", _NEXT_CELLS, stretch=True),
        )
        rows = [row for n in shown for row in _rows(held[n], figures, board.status)]
        widths = kept(columns, rows, width)
        body = laid_out(columns, rows, widths)
        if (room := height - len(body)) > 0:
            in_table = {columns[n].title for n in widths}
            rest = [each for each in position_columns([position]) if each.title not in in_table]
            more = _at_length(position, rest, width)
            if len(more) >= room:
                more = _in_brief(position, rest, width)
            if len(position.note) > widths[len(columns) - 1]:
                more = [_next_cell(position, board.status), *more]
            body += [*[BLANK] * min(room - len(more), 1), *more[:room]]
        oldest = max((each.age_s for each in held if each.age_s is not None), default=None)
        quotes = age(oldest, stale=any(each.stale for each in held))
        corner = join([tested(held), open_pnl(held), quotes], " · ")
        foot = overflow(shown.start, len(held) - shown.stop)
        return PaneContents(body, corner, foot, self.selected_line())


def actions_on(position: PositionView) -> tuple[str, ...]:
    if position.id is None:
        return () if is_spot(position) else ("adopt",)
    if position.state not in ("open", "shadow"):
        return () if position.state == "closed" else ("close",)
    return (*["roll"] * (position.dte is not None or position.cycle is not None), "close", "exits")


def row_count(position: PositionView) -> int:
    """A condor has a line for each side."""
    return 2 if len(position.shorts) == 2 and " P " in position.title else 1


def _rows(
    position: PositionView, figures: Sequence[PositionColumn], status: Status
) -> list[list[Line]]:
    look = "muted" if position.id is None else "warn bold" if position.tested else ""
    split = row_count(position) > 1
    puts, _, calls = position.title.partition(" P ")
    first = [
        say("▲" * position.tested, "warn bold") + say(str(position.id or ""), "muted"),
        say("SHADOW " * position.shadow, "mode bold")
        + say(f"{puts} P" if split else position.title, look),
        say(position.lane or "", "muted"),
        *(_figure(column, position, 0 if split else None) for column in figures),
        _next_cell(position, status),
    ]
    if not split:
        return [first]
    title = say("└ ", "muted") + say(calls, look)
    return [
        first,
        [BLANK, title, BLANK, *(_figure(column, position, 1) for column in figures), BLANK],
    ]


def _figure(column: PositionColumn, position: PositionView, side: int | None) -> Line:
    """Of one side of a condor, or of a whole position."""
    if column.gain:
        return BLANK if side else pnl(column.gain(position))
    own = slice(None) if side is None else slice(side, side + 1)
    marked = column.of_shorts and any(short.tested for short in position.shorts[own])
    return say(" / ".join(column.parts(position)[own]), "warn bold" if marked else "")


def _next_cell(position: PositionView, status: Status) -> Line:
    if position.stale:
        return age(position.age_s, stale=True) + say(f" {position.note}", "warn")
    if position.resting:
        return say(position.note, "accent bold")
    if position.state not in ("open", "shadow"):
        note = position.note.removeprefix(f"{position.state}: ")
        return say(position.state.upper(), "warn bold") + say(f" {note}", "muted")
    if position.note:
        # Stops are held every night, so that note is no warning.
        resting = not status.market_open and status.state != "halted"
        return say(position.note, "muted" if resting else "warn")
    if not position.exits or position.next != position.exits[0].text:
        return say(position.next, "accent")
    closeness = position.exits[0].closeness
    due = say("DUE " * (closeness >= 1), "bad bold")
    return due + say(position.next, "warn" if closeness >= _NEAR else "")


def _figures(position: PositionView, columns: Sequence[PositionColumn]) -> list[Line]:
    """Those that the table leaves out, the most needed first."""
    named = {each.title: each.text(position) for each in sorted(columns, key=lambda c: c.spare)}
    named |= cycle(position) | {"Events": ", ".join(position.events)}
    greeks = [greeks_line(position.greeks)] if position.greeks and not is_spot(position) else []
    return [*(labelled(name, text) for name, text in named.items() if text), *greeks]


def _in_brief(position: PositionView, rest: Sequence[PositionColumn], width: int) -> list[Line]:
    name = say(position.title if position.id is None else f"#{position.id}", "bold")
    exits = [exit_gauge(rule, 3) for rule in position.exits]
    later = flow([say("Exits", "muted"), *exits], width, "  ") if exits else []
    return [*flow([name, *_figures(position, rest)], width, "  "), *later]


def _at_length(position: PositionView, rest: Sequence[PositionColumn], width: int) -> list[Line]:
    exits = [exit_gauge(rule, 12) for rule in position.exits]
    exits = [say("Exits, nearest first", "muted"), *exits] if exits else []
    legs = legs_table(position, min(width, _LEGS_CELLS))
    lines = beside(legs, exits, _LEGS_CELLS) if width >= 2 * _LEGS_CELLS else [*exits, *legs]
    return [heading(position.title, width), *flow(_figures(position, rest), width, "  "), *lines]


def _next(board: Board) -> str:
    status = board.status
    if closed := closed_until(status):
        return closed
    if status.shadow:
        return "A trade that passes shows here as a shadow position, with no order sent."
    return "An approved trade shows here as soon as its order is sent."
