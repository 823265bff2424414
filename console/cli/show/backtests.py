"""Backtests as text. They are drawn as in the console, in the terminal's own colours."""

import os
import shutil
import sys
from collections.abc import Iterable

from rich.style import Style

from console.cli.show.table import table
from console.columns import BACKTEST_FIELDS
from console.draw import backtest
from console.draw.line import BLANK, Line, say, wrap
from engine.api import views
from engine.api.views import Backtest, BacktestSummary, Comparison
from engine.common.text import plain

_PIPE_WIDTH, _UNCUT = 120, 1000  # In a pipe, a trade's row is never cut short.
_MOST_REMARKS = 1  # rows of each kind
_STYLES = {
    "good": "green",
    "bad": "red",
    "accent": "cyan",
    "mode": "magenta",
    "muted": "dim",
    "border": "dim",
    "bold": "bold",
}


def listed(runs: list[BacktestSummary]) -> None:
    headings = [field.heading for field in BACKTEST_FIELDS]
    rows = ([field.text(run) for field in BACKTEST_FIELDS] for run in runs)
    lines = table(headings, rows, "No backtest has been run. See `backtest --help`.")
    _print(map(say, lines))


def brief(run: Backtest) -> None:
    """What is shown as a run ends."""
    width = _width()
    page = (
        backtest.sweep_page(run, run.sweep, width) if run.sweep else backtest.run_page(run, width)
    )
    # The headline may have scrolled away, so the last line says again what the prices are.
    basis = f"These prices are {views.basis_word(run)}. " * bool(views.basis_warning(run))
    more = "the best setting's result" if run.sweep else "the deepest drawdowns"
    rest = (
        f"{basis}Entries are approved at once, and fill at the natural price. "
        f"`backtest show {run.id}` "
        f"adds {more}, each trade and remark, and all that a run overrides."
    )
    remarks = backtest.remarks(run, width, _MOST_REMARKS)
    _print([*page, *remarks, BLANK, *wrap(rest, width, "muted")])


def whole(run: Backtest) -> None:
    _print(backtest.whole_page(run, _width(), _width(_UNCUT)))


def compared(pair: Comparison) -> None:
    _print(backtest.comparison_page(pair, _width()))


def _print(lines: Iterable[Line]) -> None:
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in lines:
        spans = ((plain(text), _style(look if in_colour else "")) for text, look in line)
        print("".join(style.render(text) for text, style in spans).rstrip())


def _style(look: str) -> Style:
    return Style.parse(" ".join(_STYLES.get(word, "") for word in look.split()))


def _width(in_a_pipe: int = _PIPE_WIDTH) -> int:
    return max(shutil.get_terminal_size((in_a_pipe, 1)).columns, 40)
