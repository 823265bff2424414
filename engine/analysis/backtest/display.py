"""A backtest as sentences and tables of plain text, for the CLI, the console and the page."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import accumulate

from engine.analysis.backtest.summary import (
    Backtest,
    BacktestSummary,
    BacktestTrade,
    Comparison,
    Performance,
    TradeTotals,
    WinCheck,
)
from engine.common import figures
from engine.common.figures import UNKNOWN, counted, money, signed_money, signed_percent
from engine.scorecard.card import Estimate
from engine.scorecard.display import ScoreTable, dollars, ranged

_WARNINGS = {
    "estimated": "ESTIMATED: these option prices come from daily trades and a modelled bid-ask "
    "spread, not from quotes. Every figure is an estimate.",
    "simulated": "SIMULATED: this history is made up, and says nothing of what a real market "
    "would pay.",
}
_CAUTIONS = "--set ", "A model may"  # the overrides that belong with the headline
_MOST_DAYS = 8
_WIDEST_NAMES = 12
_SMALL_PCT = 0.1


def basis_warning(run: BacktestSummary) -> str:
    bases = run.basis, "simulated" * run.simulated
    return " ".join(text for basis, text in _WARNINGS.items() if basis in bases)


def basis_word(run: BacktestSummary) -> str:
    return run.basis.upper() if basis_warning(run) else run.basis


def return_words(pct: float | None) -> str:
    """A small trade on a large account gets more places, so that it does not read as 0.00%."""
    return signed_percent(pct, 4 if pct and abs(pct) < _SMALL_PCT else 2)


def fall_words(pct: float) -> str:
    return return_words(pct).removeprefix("+")


def run_title(run: BacktestSummary) -> str:
    lanes = "lanes" if "," in run.lane else "lane"
    return f"{run.symbol}, {run.lane} {lanes}, {run.first_day} to {run.last_day}"


def first_of(names: str) -> str:
    """For a list's row: SPY,QQQ stays as it is, and more of them become AAPL +11."""
    first, *others = names.split(",")
    return names if len(names) <= _WIDEST_NAMES or not others else f"{first} +{len(others)}"


def run_changes(run: BacktestSummary) -> str:
    best = f"best of {run.tried:,}: " * (run.tried > 1)
    return best + " ".join(each.removeprefix("POUNCE_") for each in run.changed)


def run_headline(run: Backtest) -> list[tuple[str, str, str]]:
    """The main figures, each with its name and a note."""
    own = run.accounts[0].performance if run.accounts else None
    lost = run.trades - run.wins - run.open_trades
    still_open = f", {run.open_trades} open at {dollars(run.open_pnl)}" * bool(run.open_trades)
    share = f"{return_words(100 * run.pnl / run.start_equity)} of {money(run.start_equity)}"
    on_risk, interval = _value_and_interval(run.on_risk)
    yearly = own and own.yearly_pct is not None
    return [
        ("P&L", dollars(run.pnl), f"{share}, after {money(run.fees, 2)} of fees"),
        *([("A year", return_words(own.yearly_pct), "")] if own and yearly else []),
        ("Worst drawdown", fall_words(run.max_drawdown_pct), ""),
        ("Buy and hold", signed_percent(run.underlying_pct), "price only"),
        ("Trades", f"{run.trades:,}", f"{run.wins:,} won, {lost:,} lost{still_open}"),
        *([("P&L on risk", on_risk, f"95%: {interval}")] if run.on_risk else []),
    ]


def _value_and_interval(estimate: Estimate | None) -> tuple[str, str]:
    if estimate is None:
        return UNKNOWN, UNKNOWN
    return f"{estimate.value:+.1%}", f"{estimate.low:+.1%} to {estimate.high:+.1%}"


def run_findings(run: Backtest) -> str:
    picked = " This is the sweep's best setting, over the days that it was picked on too."
    cautions = (each for each in run.overrides if each.startswith(_CAUTIONS))
    return " ".join((run.finding + picked * bool(run.sweep), *cautions))


def run_facts(run: Backtest) -> list[tuple[str, str]]:
    def counts(each: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in each.items())

    model = f"asked {run.model_requests:,}×, {run.model_tokens:,} tokens, ${run.model_usd:,.2f}"
    facts = (
        ("Data", f"{counted(run.days, 'day')} from {run.source}"),
        ("Proposer", run.proposer),
        ("Decisions", f"{run.decisions:,}: {counts(run.outcomes)}".removesuffix(": ")),
        ("Refused by", counts(run.refusals)),
        ("Model", model if run.model_requests else ""),
    )
    return [each for each in facts if each[1]]


def performances_of(run: Backtest) -> list[Performance]:
    held = [run.buy_and_hold] if run.buy_and_hold else []
    return [each.performance for each in run.accounts] + held


def falls_pct(equity: Sequence[float], start_usd: float) -> list[float]:
    """How far each day is under the peak before it."""
    peaks = list(accumulate(equity, max, initial=start_usd))[1:]
    return [100 * (usd / peak - 1) for usd, peak in zip(equity, peaks, strict=True)]


def accounts_table(run: Backtest) -> ScoreTable:
    totals = [_totals_cells(each.totals) for each in run.accounts] + [(UNKNOWN,) * 4]
    rows = [
        (each.name, *cells[:3], *_performance_cells(each), cells[3])
        for each, cells in zip(performances_of(run), totals, strict=False)
    ]
    headings = ">Trades", ">Won", ">P&L", ">A year", ">Drawdown", ">Sharpe", ">P&L on risk (95%)"
    notes = ["Buy and hold is by price only, with no dividends."]
    for each in run.accounts[1:]:
        if each.fills == "mid" and run.trades:
            gain_usd = each.totals.pnl - run.pnl
            notes.append(
                "Fills at the mid, not the natural price, change the P&L by "
                f"{dollars(gain_usd)}, or {dollars(gain_usd / run.trades)} a trade."
            )
    if run.accounts and (edge := run.accounts[0].edge):
        notes.append(f"This run has the economic gate {'on' if edge == 'require' else 'off'}.")
    return ScoreTable("Side by side", ("", *headings), rows, " ".join(reversed(notes)))


def _totals_cells(totals: TradeTotals) -> tuple[str, ...]:
    return f"{totals.trades:,}", _won(totals), signed_money(totals.pnl), ranged(totals.on_risk)


def _won(totals: TradeTotals) -> str:
    return f"{totals.wins / totals.closed:.1%}" if totals.closed else UNKNOWN


def _performance_cells(each: Performance) -> tuple[str, ...]:
    drawdown = fall_words(each.max_drawdown_pct)
    return return_words(each.yearly_pct), drawdown, sharpe_words(each.sharpe)


def sharpe_words(sharpe: float | None) -> str:
    return signed_percent(sharpe).removesuffix("%")


def years_table(performances: Iterable[Performance]) -> ScoreTable:
    curves = list(performances)
    years = sorted({year for each in curves for year in each.years})
    rows = [(year, *(return_words(each.years.get(year)) for each in curves)) for year in years]
    if len(rows) > 1:
        rows.append(("All", *(return_words(each.return_pct) for each in curves)))
    return ScoreTable("Returns by year", ("", *(f">{each.name}" for each in curves)), rows, "")


def drawdowns_table(run: Backtest) -> ScoreTable:
    rows: list[tuple[str, ...]] = [
        (fall_words(x.depth_pct), str(x.peak), str(x.trough), str(x.recovered or "not yet"))
        for x in run.drawdowns
    ]
    return ScoreTable("Deepest drawdowns", ("Depth", "Peak", "Low", "Recovered"), rows, "")


def parts_table(run: Backtest) -> ScoreTable:
    rows = [(each.name, *_totals_cells(each)) for each in run.parts]
    headings = "", ">Trades", ">Won", ">P&L", ">P&L on risk (95%)"
    return ScoreTable("By lane and symbol", headings, rows, "")


def wins_table(run: Backtest) -> ScoreTable:
    def row(each: WinCheck) -> tuple[str, ...]:
        low, high = (each.predicted + end for end in (each.gap.low, each.gap.high))
        few = "*" * (each.gap.verdict == "too_few")
        return (
            "Passed" if each.passed_edge else "Failed",
            f"{each.gap.count:,}",
            f"{each.predicted:.1%}",
            f"{each.real:.1%} ({abs(low):.0%} to {high:.0%}){few}",
            _won(each.managed),
            signed_money(each.managed.pnl),
        )

    note = "The prediction is for an entry held to expiry; managed is as the exits closed it."
    if left_out := sum(each.left_out for each in run.win_checks):
        note += f" Left out, with no close on their expiry: {left_out:,}."
    if any(each.gap.verdict == "too_few" for each in run.win_checks):
        note += " * Too few to tell."
    headings = "Gate", ">Trades", ">Predicted", ">Won at expiry (95%)", ">Won managed", ">P&L"
    return ScoreTable("Predicted and real wins", headings, list(map(row, run.win_checks)), note)


def trades_table(run: Backtest) -> ScoreTable:
    def row(trade: BacktestTrade) -> tuple[str, ...]:
        symbol = trade.symbol or run.symbol
        is_spot = all(leg.symbol == symbol for leg in trade.legs)

        def day(at: datetime | None) -> str:
            zone = UTC if "/" in symbol else figures.NEW_YORK  # Crypto's days are UTC's.
            return str(at.astimezone(zone).date()) if at else figures.UNKNOWN

        return (
            *(str(trade.id), day(trade.opened), day(trade.closed), trade.lane or run.lane),
            *(figures.quantity(trade.qty), trade.title),
            *(figures.price(each, is_spot) for each in (trade.entry_price, trade.exit_price)),
            f"{trade.pnl:+,.2f}",
            trade.exit + f", after {counted(trade.rolls, 'roll')}" * bool(trade.rolls),
        )

    headings = "Id", "Opened", "Closed", "Lane", ">Qty", "Trade", ">In", ">Out", ">P&L", "Exit"
    return ScoreTable("Trades", headings, list(map(row, run.trade_list)), "")


def remark_rows(run: Backtest, most: int = _MOST_DAYS) -> list[tuple[str, str]]:
    """Remarks that read alike share a row. A kind has `most` rows, and a row `most` days."""
    kinds: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for remark in run.remarks:
        kinds[remark.kind][remark.text] += [str(remark.day)] if remark.day else []
    rows = []
    for kind, texts in kinds.items():
        for text, days in list(texts.items())[:most]:
            more = f" and {len(days) - most:,} more" * (len(days) > most)
            rows.append((kind, f"{', '.join(days[:most])}{more}: {text}" if days else text))
        if len(texts) > most:
            rows[-1] = kind, f"{rows[-1][1]} (and {len(texts) - most:,} more of this kind)"
    return rows


def comparison_table(pair: Comparison) -> ScoreTable:
    first, second = runs = pair.first, pair.second
    on_risk = pair.first_on_risk, pair.second_on_risk, pair.on_risk_difference
    measures = "A year", "Drawdown", "Sharpe"
    rows: list[tuple[str, ...]] = [
        ("Prices", *map(basis_word, runs), ""),
        ("Proposer", first.proposer, second.proposer, ""),
        (
            "Decisions",
            *(f"{x.decisions:,}" for x in runs),
            f"{second.decisions - first.decisions:+}",
        ),
        ("Trades", *(f"{x.trades:,}" for x in runs), f"{pair.shared_trades} in both"),
        ("P&L", *map(dollars, (first.pnl, second.pnl, pair.pnl_difference))),
        *zip(measures, *map(_performance_cells, pair.performances), ("", "", ""), strict=True),
        *zip(("P&L on risk", "95% interval"), *map(_value_and_interval, on_risk), strict=True),
    ]
    headings = "", f">Run {first.id}", f">Run {second.id}", ">Difference"
    return ScoreTable("Side by side", headings, rows, "")
