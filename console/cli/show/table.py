"""Aligned columns of plain text. It is the same in a pipe, where a row is always one line."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.cells import cell_len, set_cell_size

from engine.common.figures import UNKNOWN, new_york, percent
from engine.common.text import plain

_GAP = "  "
_WIDEST_CELL = 60
_NARROWEST_WRAP = 24


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> list[str]:
    """A heading that starts with > marks a right-aligned column. `empty` stands for no rows."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    if not cells:
        return [empty] if empty else []
    if any(heading.removeprefix(">") for heading in headings):
        cells.insert(0, [heading.removeprefix(">") for heading in headings])
    widths = [min(max(map(cell_len, column)), _WIDEST_CELL) for column in zip(*cells, strict=True)]
    to_right = [heading.startswith(">") for heading in headings]
    indent = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    lines = []
    for row in cells:
        *fitted, last = map(_fit, row, widths, to_right)
        tail = [last] if to_right[-1] else _wrap(row[-1], room)
        lines.append(_GAP.join((*fitted, tail[0])).rstrip())
        lines += [" " * indent + more for more in tail[1:]]
    return lines


def overflows(line: str, more: int) -> bool:
    """Whether a line and `more` cells are too wide for the terminal. Nothing is, for a pipe."""
    return sys.stdout.isatty() and cell_len(line) + more > shutil.get_terminal_size().columns


def facts(*rows: tuple[str, object]) -> list[str]:
    """Names and values, leaving out those with nothing to say."""
    return table(("", ""), (row for row in rows if row[1] != ""))


def section(title: str, lines: Sequence[str]) -> list[str]:
    return ["", title, *lines] if lines else []


def when(at: datetime | None) -> str:
    return new_york(at, "%Y-%m-%d %H:%M:%S")


def number(value: float | None, form: str = ",.10g") -> str:
    return UNKNOWN if value is None else format(value, form)


def share(fraction: float | None) -> str:
    return percent(None if fraction is None else fraction * 100)


def _fit(cell: str, width: int, to_right: bool) -> str:
    spare = width - cell_len(cell)
    if spare < 0:
        return set_cell_size(cell, width - 1) + "…"
    return " " * spare + cell if to_right else cell + " " * spare


def _wrap(text: str, room: int) -> list[str]:
    return (textwrap.wrap(text, room) if room >= _NARROWEST_WRAP else None) or [text]
