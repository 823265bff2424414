"""What a run's trades show, alone and beside another run's."""

from engine.analysis.backtest.performance import performance_of, sample_of
from engine.analysis.backtest.store import summary_of
from engine.analysis.backtest.summary import Backtest, Comparison, SettingChange
from engine.scorecard.card import Estimate
from engine.scorecard.intervals import LEAST_COUNT, LEAST_PERIODS, difference

_TOO_FEW = (
    f"There are too few trades to tell: it takes {LEAST_COUNT} closed ones, in {LEAST_PERIODS} "
    "separate periods that are each twice as long as a trade, and at least a week."
)
_OF_ONE_RUN = {
    "above": "It made money over these days by more than chance explains, which is no forecast.",
    "below": "It lost money over these days by more than chance explains.",
    "unclear": "The result cannot be told from zero.",
    "too_few": _TOO_FEW,
}
_OF_TWO_RUNS = {
    "above": "The second run made more for its risk, by more than chance explains.",
    "below": "The second run made less for its risk, by more than chance explains.",
    "unclear": "The difference cannot be told from chance.",
    "too_few": _TOO_FEW,
}
_CONDITIONS_OF_A_RUN = "source", "basis", "lane", "symbol", "first_day", "last_day", "start_equity"


def finding(estimate: Estimate | None) -> str:
    return _OF_ONE_RUN[estimate.verdict] if estimate else _TOO_FEW


def compare(first: Backtest, second: Backtest) -> Comparison:
    ours, theirs = sample_of(first.trade_list), sample_of(second.trade_list)
    gap = difference(theirs, ours) if ours and theirs else None
    unlike = _changes(
        *(
            {name: str(getattr(run, name)) for name in _CONDITIONS_OF_A_RUN}
            for run in (first, second)
        )
    )
    keys = [{(t.opened.date(), t.legs, t.qty) for t in run.trade_list} for run in (first, second)]
    findings = [_OF_TWO_RUNS[gap.verdict] if gap else _TOO_FEW]
    if keys[0] == keys[1] and first.pnl == second.pnl and ours == theirs:
        gap, findings = None, ["Both runs made the same trades."]
    if unlike:
        findings.append(
            "The runs differ in more than their settings, so they are not like for like."
        )
    if first.model_requests or second.model_requests:
        findings.append(
            "A model may have seen the period in training, and may not answer alike twice."
        )
    if first.sweep or second.sweep:
        findings.append("A sweep's run was picked for its earlier days, which flatters it.")
    return Comparison(
        first=summary_of(first),
        second=summary_of(second),
        changes=(*unlike, *_changes(first.settings, second.settings)),
        first_on_risk=first.on_risk,
        second_on_risk=second.on_risk,
        on_risk_difference=gap,
        pnl_difference=round(second.pnl - first.pnl, 2),
        shared_trades=len(keys[0] & keys[1]),
        findings=tuple(findings),
        performances=tuple(
            performance_of(
                f"Run {run.id}", dict(run.equity), run.start_equity, run.max_drawdown_pct / 100
            )
            for run in (first, second)
        ),
    )


def _changes(first: dict[str, str], second: dict[str, str]) -> list[SettingChange]:
    both = (
        SettingChange(name, first.get(name, ""), second.get(name, "")) for name in first | second
    )
    return [each for each in both if each.first != each.second]
