"""The scorecard as tables and charts of plain text, for the console, the CLI and the report."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from engine.common.figures import UNKNOWN, usd
from engine.scorecard.card import AccountSplit, Estimate, Results, Scorecard, Significance

_FEW = "*"
_FEW_NOTE = f"{_FEW} marks a figure with under 20 trades or 8 periods behind it."


@dataclass(frozen=True, slots=True)
class ScoreTable:
    title: str
    headings: tuple[str, ...]  # one that starts with > marks a right-aligned column
    rows: list[tuple[str, ...]]
    note: str


def dollars(amount: float) -> str:
    """With its sign, unless it rounds to nothing."""
    cents = round(amount, 2)
    return "+" * (cents > 0) + usd(cents)


def percent(share: float) -> str:
    return f"{share:+.1%}"


def ranged(estimate: Estimate | None, show: Callable[[float], str] = percent) -> str:
    if estimate is None:
        return UNKNOWN
    few = ", too few" * (estimate.verdict == "too_few")
    return f"{show(estimate.value)} ({show(estimate.low)} to {show(estimate.high)}{few})"


def _cell(estimate: Estimate | None, show: Callable[[float], str] = percent) -> str:
    """An interval from too few trades says nothing, so only the value is shown."""
    if estimate and estimate.verdict == "too_few":
        return f"{show(estimate.value)}{_FEW}"
    return ranged(estimate, show)


def tables(card: Scorecard) -> list[ScoreTable]:
    """Those that have rows."""
    every = [
        *([_account(card.account)] if card.account else []),
        _fates(card),
        _stops(card),
        _shrinks(card),
        _proposers(card),
        _forecasts(card),
        _slippage(card),
        ScoreTable(
            "Outcomes that could not be seen",
            (">Ideas", "Why"),
            [(f"{count:,}", why) for why, count in card.unseen.items()],
            "These are in no other figure.",
        ),
    ]
    shown = [table for table in every if table.rows]
    for n, table in enumerate(shown):
        if any(cell.endswith(_FEW) for row in table.rows for cell in row):
            shown[n] = replace(table, note=f"{table.note} {_FEW_NOTE}")
            break
    return shown


def _account(split: AccountSplit) -> ScoreTable:
    parts = {
        **{f"{lane} lane": usd for lane, usd in split.lanes_usd.items()},
        "trades outside pounce": split.manual_usd,
        "fees": split.fees_usd,
        "unexplained": split.unexplained_usd,
        "change in equity": split.change_usd,
        f"{split.benchmark_pct:g}% a year": split.benchmark_usd,
    }
    return ScoreTable(
        f"Account, {split.since:%d %b %Y} to {split.until:%d %b %Y}",
        ("Part", ">P&L"),
        [(name, dollars(usd)) for name, usd in parts.items()],
        "Unexplained: deposits, withdrawals, dividends, interest, and today's fees until billed. "
        "What models cost is not counted: `usage` has it.",
    )


def _closed(results: Results) -> tuple[str, str]:
    return f"{results.trades:,}", dollars(results.pnl_usd) if results.trades else UNKNOWN


def _fates(card: Scorecard) -> ScoreTable:
    return ScoreTable(
        "Ideas, by what became of them",
        ("Outcome", ">Open", ">Closed", ">P&L", ">Won", "Return on risk", "Against taken"),
        [
            (
                row.fate,
                f"{row.open:,}",
                *_closed(row.results),
                f"{row.results.wins:,}",
                _cell(row.results.on_risk),
                _cell(row.against_taken),
            )
            for row in card.fates
        ],
        "Only taken trades are real. The others are followed at the natural price, with fees, "
        "so they can look a little worse. A range in brackets is a 95% interval.",
    )


def _stops(card: Scorecard) -> ScoreTable:
    return ScoreTable(
        "What stopping trades saved",
        ("Who", ">Open", ">Alone", "Saved", "Against passed", ">Shared", ">Its part"),
        [
            (
                f"{row.kind} {row.name}",
                f"{row.open:,}",
                f"{row.alone.trades:,}",
                _cell(row.saved_usd, dollars),
                _cell(row.against_passed),
                f"{row.shared:,}",
                dollars(row.shared_saved_usd) if row.shared else UNKNOWN,
            )
            for row in card.records
            if row.open or row.alone.trades or row.shared
        ],
        "A minus is a cost. Alone: nothing else stopped the trade. Against passed: the return on "
        "risk of those, less that of real and shadow trades.",
    )


def _shrinks(card: Scorecard) -> ScoreTable:
    return ScoreTable(
        "What shrinking trades saved",
        ("Who", ">Trades", "Saved"),
        [
            (f"{row.kind} {row.name}", f"{row.shrunk:,}", _cell(row.shrink_saved_usd, dollars))
            for row in card.records
            if row.shrunk
        ],
        "What the part that was cut would have lost.",
    )


def _proposers(card: Scorecard) -> ScoreTable:
    return ScoreTable(
        "Proposers",
        (
            "Lane",
            "Proposer",
            ">Proposals",
            "Passed",
            ">Closed",
            ">P&L",
            "Return on risk",
            "Against rules",
        ),
        [
            (
                row.lane,
                row.name,
                f"{row.first_pass.count if row.first_pass else 0:,}",
                _cell(row.first_pass, "{:.0%}".format),
                *_closed(row.ideas),
                _cell(row.ideas.on_risk),
                _cell(row.against_rules),
            )
            for row in card.proposers
        ],
        "Proposals are first ones, before any revision. P&L is of all its ideas, taken or not. "
        "A model and the rules run on different days, so the market is part of any gap.",
    )


def _forecasts(card: Scorecard) -> ScoreTable:
    measures = [
        (row, *measure)
        for row in card.forecasts
        for measure in (
            ("EV on risk", row.predicted_on_risk, row.realised_on_risk, row.ev_gap),
            ("wins", row.predicted_wins, row.realised_wins, row.wins_gap),
        )
    ]
    return ScoreTable(
        "Predicted against realised",
        ("Lane", "Ideas", ">Closed", "Measure", ">Predicted", ">Realised", "Gap"),
        [
            (row.lane, row.group, f"{gap.count:,}", what, f"{said:.1%}", f"{was:.1%}", _cell(gap))
            for row, what, said, was, gap in measures
        ],
        "The prediction is for a trade held to its end, so early exits are part of the gap.",
    )


def _slippage(card: Scorecard) -> ScoreTable:
    return ScoreTable(
        "Slippage, a trade",
        ("Lane", "Side", ">Trades", "Against mid", "Against natural"),
        [
            (
                row.lane,
                row.side,
                f"{row.against_mid_usd.count:,}",
                _cell(row.against_mid_usd, dollars),
                _cell(row.against_natural_usd, dollars),
            )
            for row in card.slippage
        ],
        "A plus is a cost. Paper fills can be kinder than real ones.",
    )


_WORDS: dict[Significance, str] = {
    "too_few": _FEW,
    "unclear": ": could be chance",
    "above": ": above zero",
    "below": ": below zero",
}


@dataclass(frozen=True, slots=True)
class Span:
    """One interval. Its low, value and high are fractions of the chart's width."""

    name: str
    low: float
    value: float
    high: float
    verdict: Significance
    figure: str
    words: str


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    zero: float
    spans: tuple[Span, ...]


def charts(card: Scorecard) -> list[Chart]:
    """Those that have anything to show."""
    fates = {row.fate: row.results.on_risk for row in card.fates}
    saved = {f"{row.kind} {row.name}": row.saved_usd for row in card.records}
    both = _chart("Return on risk", fates, percent), _chart("Saved by refusing", saved, dollars)
    return [chart for chart in both if chart.spans]


def _chart(title: str, named: dict[str, Estimate | None], show: Callable[[float], str]) -> Chart:
    known = {name: each for name, each in named.items() if each}
    ends = [0.0, *(x for each in known.values() for x in (each.low, each.value, each.high))]

    def place(x: float) -> float:
        return round((x - min(ends)) / (max(ends) - min(ends) or 1), 4)

    def span(name: str, each: Estimate) -> Span:
        places = place(each.low), place(each.value), place(each.high)
        words = f"on {each.count:,}{_WORDS[each.verdict]}"
        return Span(name, *places, each.verdict, show(each.value), words)

    return Chart(title, place(0), tuple(span(*each) for each in known.items()))
