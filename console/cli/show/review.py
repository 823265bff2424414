"""Looking back, as text: results, the scorecard, comments and a replay."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from console.cli.show.table import facts, section, table, when
from engine.api.views import (
    RESULTS_NOTE,
    CommentView,
    Mismatch,
    Replayed,
    ReplayOutcome,
    Scorecard,
    TradeResults,
    result_books,
    tables,
)
from engine.common.text import plain

_MOST_SHOWN, _MOST_FIELDS = 30, 6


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


def scorecard(card: Scorecard) -> list[str]:
    lines = [plain(finding) for finding in card.findings]
    for each in tables(card):
        lines += section(each.title, [*table(each.headings, each.rows), each.note])
    return lines


def replayed(found: Replayed) -> list[str]:
    earlier = f"{found.earlier_version:,}, made by an earlier version. Their seals were checked."
    shown = [line for each in found.mismatches[:_MOST_SHOWN] for line in _mismatch(each)]
    return [
        *facts(
            ("Checked", f"{found.checked:,}"),
            ("Mismatches", f"{found.mismatch_count:,}"),
            ("Not derived again", earlier if found.earlier_version else ""),
        ),
        *section("Mismatches", shown + _more(found.mismatch_count, _MOST_SHOWN)),
    ]


def _mismatch(mismatch: Mismatch) -> list[str]:
    fields = [
        f"    {each.field}: stored {each.stored}, replayed {each.replayed}"
        for each in mismatch.differences
    ]
    more = [f"    {line}" for line in _more(len(fields), _MOST_FIELDS)]
    return [f"#{mismatch.id}: {mismatch.problem}", *fields[:_MOST_FIELDS], *more]


def flips(found: Replayed) -> list[str]:
    if found.earlier_version == found.checked > 0:
        return ["", "None can be judged under other limits, since an earlier version made them."]
    causes = Counter(each.gates[0] if each.gates else "the builder" for each in found.flipped)
    rows = (
        (each.id, each.lane, _words(each.before), _words(each.after), each.reason)
        for each in found.flipped[:_MOST_SHOWN]
    )
    listed = table((">ID", "Lane", "Was", "Would be", "Why"), rows)
    return [
        "",
        f"{found.flip_count:,} would flip. Each is judged alone, on the ask and the portfolio that "
        "it had. `backtest` shows what follows from a change.",
        *section("Flips", listed + _more(found.flip_count, _MOST_SHOWN)),
        *section("By cause", table(("Gate", ">Flips"), causes.most_common())),
    ]


def _words(outcome: ReplayOutcome) -> str:
    return f"{outcome.verdict}: {outcome.trade}"


def _more(count: int, shown: int) -> list[str]:
    return [f"And {count - shown:,} more: see --json."] if count > shown else []
