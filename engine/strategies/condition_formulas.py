"""Works out the values that conditions name, from bars, implied volatility and event dates."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from engine.domain.company_event import EARNINGS, KnownEvents
from engine.domain.conditions import Term, Value, words_of
from engine.domain.market import Bar
from engine.ledger.iv_history import Daily
from engine.strategies import indicators

FEWEST_IV_DAYS = 200


class BarFormula(NamedTuple):
    value: Callable[[Sequence[Bar], int, int], float]  # of the bars, the days and a year's sessions
    extra_bars: int = 0  # that it needs beyond its days
    uses_talib: bool = False


def _closes(bars: Sequence[Bar]) -> list[float]:
    return [bar.close for bar in bars]


def _realised_vol(bars: Sequence[Bar], days: int, sessions_a_year: int) -> float:
    returns = np.diff(np.log(_closes(bars[-days - 1 :])))
    return float(100 * returns.std(ddof=1) * sessions_a_year**0.5)


BAR_FORMULAS = {
    "close": BarFormula(lambda bars, days, _: bars[-days].close),
    "sma": BarFormula(lambda bars, days, _: math.fsum(_closes(bars[-days:])) / days),
    "ema": BarFormula(lambda bars, days, _: indicators.ema(_closes(bars), days), uses_talib=True),
    "rsi": BarFormula(
        lambda bars, days, _: indicators.rsi(_closes(bars), days), 1, uses_talib=True
    ),
    "atr": BarFormula(lambda bars, days, _: indicators.daily_atr(bars, days), 1, uses_talib=True),
    "rv": BarFormula(_realised_vol, 1),
}


def uses_talib(term: Term) -> bool:
    return term.name in BAR_FORMULAS and BAR_FORMULAS[term.name].uses_talib


def unknown(why: str, temporary: bool = False) -> Value:
    return Value(None, note=why.rstrip("."), temporary=temporary)


def of_bars(term: Term, bars: Sequence[Bar], sessions_a_year: int) -> Value:
    days, formula = int(term.argument or 1), BAR_FORMULAS[term.name]
    needed = days + formula.extra_bars
    if len(bars) < needed:
        return unknown(f"it needs {needed} daily bars, and there are {len(bars)}")
    return Value(float(formula.value(bars, days, sessions_a_year)))


def of_iv_history(term: Term, iv: float, past: Daily, sources: str) -> Value:
    if len(past) < FEWEST_IV_DAYS:
        return unknown(
            f"it needs {FEWEST_IV_DAYS} days of the past year's implied volatility, and has "
            f"{len(past)}; `data import` adds more"
        )
    note = f"of the past year's days, {sources}"
    if term.name == "iv_percentile":
        return Value(100 * sum(each < iv for each in past.values()) / len(past), note=note)
    low, high = min(iv, *past.values()), max(iv, *past.values())
    if low == high:
        return unknown("implied volatility has not moved in the past year")
    return Value(100 * (iv - low) / (high - low), note=note)


def of_events(term: Term, symbol: str, known: KnownEvents, today: date) -> Value:
    wanted = str(term.argument or EARNINGS)
    if wanted == EARNINGS and known.earnings_unknown(symbol, today):
        fix = "FINNHUB_API_KEY or POUNCE_EVENTS_FILE gives it, and POUNCE_FUNDS names a fund"
        return unknown(f"{known.doubt(symbol, today)}; {fix}", EARNINGS in known.unread)
    for event in known.ahead(today):
        if f" {wanted} " in f" {words_of(event.kind)} ":
            return Value((event.day - today).days)
    if wanted == EARNINGS:
        return Value(None, note=f"{symbol} has no earnings", never=True)
    return unknown(f"no coming {wanted} date is listed; add it to POUNCE_EVENTS_FILE")
