"""Tables that give up their least needed columns when the room is short."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from console.draw.line import Line, Span, fit, flow, labelled, right, say, width_of
from engine.api.views import ScoreTable

_GAP = 2
_WIDEST_FIXED = 44
_SIGN_LOOKS = {"+": "good", "-": "bad"}


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    least: int = 0  # wide enough for the usual values, so that the table holds still
    number: bool = False  # aligned right
    stretch: bool = False  # takes the room that is left
    spare: int = 0  # columns with a higher number are dropped sooner; 0 never is


def kept(columns: Sequence[Column], rows: Sequence[Sequence[Line]], width: int) -> dict[int, int]:
    """The width of each column that there is room for, by its index."""
    widths = {
        n: max(column.least, len(column.title), 0 if column.stretch else _widest(rows, n))
        for n, column in enumerate(columns)
    }

    def left_over() -> int:
        return width - sum(widths.values()) - _GAP * (len(widths) - 1)

    for n in sorted(widths, key=lambda n: -columns[n].spare):
        if columns[n].spare and left_over() < 0:
            del widths[n]
    for n in widths:
        if columns[n].stretch:
            widths[n] = max(widths[n] + left_over(), 1)
    return widths


def table(columns: Sequence[Column], rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """The heading, then a line for each row."""
    return laid_out(columns, rows, kept(columns, rows, width))


def laid_out(
    columns: Sequence[Column], rows: Sequence[Sequence[Line]], widths: dict[int, int]
) -> list[Line]:
    def line(cells: Sequence[Line]) -> Line:
        spans: Line = ()
        for n, size in widths.items():
            spans += (right if columns[n].number else fit)(cells[n], size) + say(" " * _GAP)
        return spans[:-1]

    return [line([say(column.title, "muted") for column in columns]), *map(line, rows)]


def _widest(rows: Sequence[Sequence[Line]], n: int) -> int:
    return min(max((width_of(row[n]) for row in rows), default=0), _WIDEST_FIXED)


def figure_look(text: str) -> str:
    """For a figure that is already text, by its sign. A dash alone is no figure."""
    return _SIGN_LOOKS.get(text[0], "") if len(text) > 1 else ""


def columns_of(of: ScoreTable, spare: Mapping[str, int] | None = None) -> list[Column]:
    """Each as wide as its longest text. `spare` is by title."""
    return [
        Column(title, max(map(len, texts)), title != heading, spare=(spare or {}).get(title, 0))
        for heading, texts in zip(of.headings, zip(*of.rows, strict=True), strict=True)
        for title in [heading.removeprefix(">")]
    ]


def text_table(
    columns: Sequence[Column],
    rows: Sequence[Sequence[str]],
    width: int,
    look: Callable[[Column, str], str] = lambda *_: "",
) -> list[Line]:
    """For columns from `columns_of`. No cell is measured again, so a thousand rows are quick."""
    widths, gap = kept(columns, (), width), say(" " * _GAP)

    def line(texts: Sequence[str]) -> Line:
        spans: list[Span] = []
        for n, size in widths.items():
            column, text = columns[n], texts[n]
            cell, padding = say(text, look(column, text)), say(" " * (size - len(text)))
            if len(text) > size:
                cell = fit(cell, size)
            spans += padding + cell + gap if column.number else cell + padding + gap
        return tuple(spans[:-1])

    return [*laid_out(columns, (), widths), *map(line, rows)]


def whole_table(
    of: ScoreTable,
    width: int,
    spare: Mapping[str, int] | None = None,
    look: Callable[[Column, str], str] = lambda *_: "",
) -> list[Line]:
    """No figure is cut short: where even the main columns do not fit, each row is spelt out."""
    columns = columns_of(of, spare)
    lines = text_table(columns, of.rows, width, look)
    if width_of(lines[0]) <= width:
        return lines
    lines = []
    for first, *rest in of.rows:
        known = (labelled(c.title, x) for c, x in zip(columns[1:], rest, strict=True) if x != "-")
        head, *more = flow([say(first, "bold"), *known], width - 2)
        lines += [head, *(say("  ") + line for line in more)]
    return lines
