"""Markets whose true law is known here, and nowhere in the gate.

Returns follow a skewed normal inverse Gaussian law, with exponential tails. The gate fits a finite
mixture of lognormals. Time is counted here too, so that a mistake in the engine's is not repeated.
"""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
from scipy.special import k1

from engine.domain.calendar import NEW_YORK, Calendar, Session
from engine.domain.company_event import KnownEvents
from engine.domain.market import Bar, Chain, ExpiryQuotes, Market, Strip
from engine.domain.ticker import root_of
from engine.pricing.arrays import Floats


@dataclass(frozen=True, slots=True)
class MarketRegime:
    name: str
    premium: float  # the median of implied over true volatility
    premium_spread: float  # the deviation of its log, from one market to the next
    drift: float  # the yearly return above the forward


PREMIUM, NO_PREMIUM = MarketRegime("premium", 1.1, 0.25, 0.04), MarketRegime("no premium", 1, 0, 0)
ILLIQUID_SHARE = 0.15

_TODAY = date(2026, 6, 1)
_DAYS = [day for n in range(-42, 100) if (day := _TODAY + timedelta(n)).weekday() < 5]
_PAST = _DAYS.index(_TODAY)
_ANCHOR = _TODAY + timedelta(30)  # the volatility forecast reads this expiry
_VOLS, _SPOTS = (0.08, 0.28), (450, 650)
_STEPS_A_DAY = 390
_TAIL, _SKEW = 1.6, -0.6


def _at(day: date, hour: int, minute: int = 0) -> datetime:
    return datetime.combine(day, time(hour, minute), NEW_YORK).astimezone(UTC)


NOW = _at(_TODAY, 16)  # so that each expiry is a whole number of sessions away
_CALENDAR = Calendar(tuple(Session(day, _at(day, 9, 30), _at(day, 16)) for day in _DAYS))


def _law() -> tuple[Floats, Floats]:
    """Returns with a mean of 0 and a deviation of 1, and the chance of each."""
    points = np.linspace(-12, 8, 4001)
    radius = np.hypot(1, points)
    chances = k1(_TAIL * radius) / radius * np.exp(_SKEW * points)
    chances /= chances.sum()
    points -= chances @ points
    return points / math.sqrt(chances @ points**2), chances


_SHOCKS, CHANCES = _law()


@dataclass(frozen=True, slots=True)
class TrialMarket:
    shown: Market  # all that the builder and the gates are given
    dte: int
    prices: Floats  # what the underlying may truly be at that expiry, with CHANCES
    outcome: int  # which of those it turns out to be


def trial_market(
    world: MarketRegime, random: np.random.Generator, symbol: str, dtes: range, rate: float
) -> TrialMarket:
    vol = math.exp(random.uniform(*np.log(_VOLS)))
    implied = vol * world.premium * math.exp(world.premium_spread * random.standard_normal())
    spot = round(random.uniform(*_SPOTS), 2)
    # Where the range holds only a weekend, the trial has no expiry and builds nothing.
    days = [day for day in _DAYS if (day - _TODAY).days in dtes] or [_ANCHOR]
    expiry = days[random.integers(len(days))]
    gap_share = 0.2 if random.random() < ILLIQUID_SHARE else 0.002
    expiries = tuple(
        _quotes(root_of(symbol), day, _prices(spot, day, implied, rate), rate, gap_share)
        for day in sorted({expiry, _ANCHOR})
    )
    chain, no_events = Chain(symbol, spot, NOW, expiries), KnownEvents(fund=True)
    shown = Market(chain, _bars(random, spot, vol), _CALENDAR, events=no_events)
    truth = _prices(spot, expiry, vol, rate + world.drift)
    return TrialMarket(
        shown, (expiry - _TODAY).days, truth, int(random.choice(truth.size, p=CHANCES))
    )


def _prices(spot: float, expiry: date, vol: float, growth: float) -> Floats:
    sessions = _DAYS.index(expiry) - _PAST
    moves = np.exp(vol * math.sqrt(sessions / 252) * _SHOCKS)
    prices: Floats = spot * math.exp(growth * (expiry - _TODAY).days / 365) * moves
    return prices / float(CHANCES @ moves)


def _quotes(root: str, expiry: date, prices: Floats, rate: float, gap_share: float) -> ExpiryQuotes:
    """Each bid is under its value and each ask over it, so no quote gives money away."""
    forward = float(CHANCES @ prices)
    deviation = math.sqrt(CHANCES @ (prices - forward) ** 2)
    step = 5 if expiry == _ANCHOR else 1
    lowest, highest = max(forward - 6 * deviation, step), forward + 4 * deviation
    strikes = step * np.arange(math.ceil(lowest / step), highest // step + 1)
    below = np.interp(strikes, prices, CHANCES.cumsum())
    puts = strikes * below - np.interp(strikes, prices, (CHANCES * prices).cumsum())
    discount, times = math.exp(-rate * (expiry - _TODAY).days / 365), (NOW.timestamp(),)

    def strip(payoffs: Floats) -> Strip:
        cents = 100 * discount * np.maximum(payoffs, 0)
        bids, asks = np.floor(cents * (1 - gap_share)), np.floor(cents * (1 + gap_share)) + 1
        columns = (tuple(each.tolist()) for each in (strikes, bids / 100, asks / 100))
        return Strip(next(columns), next(columns), next(columns), times * strikes.size)

    return ExpiryQuotes(root, expiry, strip(puts), strip(puts + forward - strikes))


def _bars(random: np.random.Generator, spot: float, vol: float) -> tuple[Bar, ...]:
    """The days before today, at the true volatility: the gate's one noisy clue to it."""
    steps = random.normal(0, vol / math.sqrt(252 * _STEPS_A_DAY), (_PAST + 1) * _STEPS_A_DAY)
    logs = steps.cumsum()
    paths = (logs - logs[-1]).reshape(-1, _STEPS_A_DAY)[:_PAST]
    ends = np.column_stack((paths[:, 0], paths.max(axis=1), paths.min(axis=1), paths[:, -1]))
    rows = (spot * np.exp(ends)).tolist()
    return tuple(Bar(day, *row) for day, row in zip(_DAYS, rows, strict=False))
