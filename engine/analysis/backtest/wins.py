"""Predicted against real wins.

The prediction is the chance of a profit at expiry, and most trades are closed before then. So each
entry is judged by what its first legs were worth at their expiry's close, whatever became of it.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from engine.analysis.backtest.performance import Curve, totals_of
from engine.analysis.backtest.summary import BacktestTrade, WinCheck
from engine.domain.legs import Leg, Side
from engine.domain.payoff import payoff_of
from engine.ledger.outcomes import week_of
from engine.market.sessions import last_session
from engine.scorecard.intervals import WeeklySample, mean, pooled


class _AtExpiry(NamedTuple):
    trade: BacktestTrade
    predicted: float
    expiry: date
    won: bool


def win_check(
    trades: Iterable[BacktestTrade],
    passed_edge: bool,
    closes: Mapping[str, Curve],
    splits: Collection[date],
) -> WinCheck | None:
    """Of the trades that passed the economic gate, or of those that did not."""
    group = [each for each in trades if each.passed_edge == passed_edge]
    judged = [found for each in group if (found := _at_expiry(each, closes, splits))]
    if not judged:
        return None
    count = len(judged)
    predicted = sum(each.predicted for each in judged) / count
    # Entries that are open together share their luck, so a period is twice an entry's usual life.
    life_days = sum((each.expiry - each.trade.opened.date()).days for each in judged) / count
    weeks = pooled((week_of(each.expiry), each.won - predicted, 1) for each in judged)
    period_weeks = max(math.ceil(2 * life_days / 7), 1)
    return WinCheck(
        passed_edge=passed_edge,
        predicted=predicted,
        real=sum(each.won for each in judged) / count,
        gap=mean(WeeklySample(weeks, count, -predicted, 1 - predicted, period_weeks)),
        managed=totals_of("As managed", [each.trade for each in judged]),
        left_out=len(group) - count,
    )


def _at_expiry(
    trade: BacktestTrade, closes: Mapping[str, Curve], splits: Collection[date]
) -> _AtExpiry | None:
    legs = tuple(Leg(each.symbol, Side(each.side), each.ratio) for each in trade.legs)
    expiries = {expiry for leg in legs if (expiry := leg.instrument.expiry)}
    if trade.predicted_win is None or len(expiries) != 1:
        return None
    [expiry] = expiries
    expiry = last_session(expiry).day  # Until 2015, monthlies were dated the Saturday.
    close = closes.get(trade.symbol, {}).get(expiry)
    if close is None or any(trade.opened.date() < day <= expiry for day in splits):
        return None
    payoff = payoff_of(legs)
    paid_usd = Decimal(str(trade.entry_price)) * payoff.multiplier
    won = payoff.value_usd(Decimal(str(close))) > paid_usd
    return _AtExpiry(trade, trade.predicted_win, expiry, won)
