"""The results of closed trades, and the operator's comments on trades."""

import textwrap
from collections.abc import Sequence

from console.cli.show.table import section, table, when
from engine.api.views import RESULTS_NOTE, CommentView, TradeResults, result_books


def results(of: TradeResults) -> list[str]:
    scope = of.scope
    bounds = {"in the lane": scope.lane, "from": scope.since, "up to": scope.until}
    which = "".join(f" {words} {value}" for words, value in bounds.items() if value is not None)
    if not (books := result_books(of)):
        return [f"No trade closed{which}." if which else "No trade has closed yet."]
    lines = [f"Trades that closed{which}"] if which else []
    for title, (total, *groups) in books.items():
        # One table holds them all, so that their columns line up.
        rows = list(total.rows)
        for group in groups:
            rows += [("",) * len(group.headings), tuple(x.lstrip(">") for x in group.headings)]
            rows += group.rows
        lines += section(title, [total.note, *table(total.headings, rows)])
    return [*lines, "", *textwrap.wrap(RESULTS_NOTE, 80)]


def comments(said: Sequence[CommentView]) -> list[str]:
    rows = ((each.id, when(each.at), each.author, each.text) for each in said)
    empty = 'No comment to show. `comment ID "TEXT"` adds one.'
    return table((">TRADE", "TIME (ET)", "BY", "COMMENT"), rows, empty)
