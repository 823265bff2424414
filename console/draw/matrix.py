"""The gate matrix's columns: how wide each may be, and what it shows at that width."""

from collections.abc import Sequence

from console.draw import gates
from console.draw.line import BLANK, Line, first_fitting, fit, right, say, width_of
from console.draw.marks import RESULTS, age, status_word
from console.wording import is_objection
from engine.api.views import GateColumn, GateView

GAP = 2
NOW = "now"
_HEADROOM_CELLS, _AGE_CELLS = 11, 10
_NARROWEST_BRIEF, _WIDEST_BRIEF = 16, 30


def widths(
    columns: Sequence[GateColumn], opened: GateColumn, room: int
) -> list[tuple[GateColumn, int]]:
    """The open column gets its width first. The others get a sign, and figures if they fit."""
    signs = [width_of(_tag(column)) for column in columns]
    at = next(n for n, column in enumerate(columns) if column is opened)
    others = sorted(set(range(len(columns))) - {at}, key=lambda n: abs(n - at))
    sizes = {at: min(_brief_cells(opened) + _HEADROOM_CELLS + _AGE_CELLS, room - GAP)}
    room -= sizes[at] + GAP
    for n in others:
        if room < signs[n] + GAP:
            break
        sizes[n] = signs[n]
        room -= signs[n] + GAP
    for n in others:
        if n in sizes and room >= (more := _brief_cells(columns[n]) - signs[n]):
            sizes[n] += more
            room -= more
    sizes[at] += min(room, _WIDEST_BRIEF - _NARROWEST_BRIEF)
    return [(columns[n], sizes[n]) for n in sorted(sizes)]


def column_lines(
    column: GateColumn, shown: Sequence[GateView], cells: int, *, is_open: bool
) -> list[Line]:
    """Its heading, then its cell in each of the rows that are shown."""
    by_code = {gate.code: gate for gate in column.gates}
    own = [by_code.get(gate.code) for gate in shown]
    if is_open:
        return _open_lines(column, own, cells)
    if cells < _NARROWEST_BRIEF:
        return [_tag(column), *(say(" ") + gates.sign(gate) if gate else BLANK for gate in own)]
    return [_heading(column, cells, "muted"), *(gates.verdict(g) if g else BLANK for g in own)]


def _open_lines(column: GateColumn, own: Sequence[GateView | None], cells: int) -> list[Line]:
    rooms = _HEADROOM_CELLS * (cells >= _brief_cells(column) + _HEADROOM_CELLS)
    ages = _AGE_CELLS * (cells - rooms >= _brief_cells(column) + _AGE_CELLS)
    briefs = cells - rooms - ages

    def row(brief: Line, headroom: Line, since: Line) -> Line:
        return fit(brief, briefs) + right(headroom, rooms) + right(since, ages)

    def cell(gate: GateView) -> Line:
        since = age(_data_age_s(gate, column))
        if gate.brief:
            return row(gates.verdict(gate), gates.headroom(gate), since)
        # A gate with no figures says its reason instead.
        reason = say(f" {gate.reason}", RESULTS[gate.result][1] if is_objection(gate) else "muted")
        return fit(gates.sign(gate) + reason, cells - ages) + right(since, ages)

    head = row(
        _heading(column, briefs, "bold"), say("limit left", "muted"), say("data age", "muted")
    )
    return [head, *(cell(gate) if gate else BLANK for gate in own)]


def _data_age_s(gate: GateView, column: GateColumn) -> float:
    """A decision's data has aged since its gates ran. The standing gates have only just run."""
    if column.id is None:
        return column.age_s if gate.age_s is None else gate.age_s
    return column.age_s + (gate.age_s or 0)


def _heading(column: GateColumn, cells: int, look: str) -> Line:
    if column.id is None:
        return first_fitting(
            cells, *[say(column.title, look)] * column.title.endswith(NOW), say("Account now", look)
        )
    start = say(f"#{column.id} ", look) + status_word(column.status)
    symbol = next((word for word in column.title.split() if word.isalpha()), "")
    names = (start + say(f" {name}", look) for name in (column.title, symbol))
    return first_fitting(cells, *names, start)


def _brief_cells(column: GateColumn) -> int:
    longest = max((len(gate.brief) + 2 for gate in column.gates), default=0)
    return min(max(longest, _NARROWEST_BRIEF), _WIDEST_BRIEF)


def _tag(column: GateColumn) -> Line:
    if column.id is None:
        return say(column.title.split()[0] if column.title.endswith(NOW) else NOW, "muted")
    return say(f"#{column.id:<2}", "muted")
