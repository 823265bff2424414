"""Five made-up years of any symbol's chains and bars, for a backtest with no data at all.

The simulator's market is priced one contract at a time, which is too slow for years of chains.
This has its smile, strikes and ticks, over a path of whole days with a few falls in it.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import accumulate, pairwise
from math import exp, sqrt
from zlib import crc32

import numpy as np
from scipy.special import expit

from engine.domain.contract import Right
from engine.domain.market import Bar
from engine.domain.ticker import root_of
from engine.market.day_chain import DayChain
from engine.market.sessions import nyse_calendar, weekly_expiries
from engine.pricing import black
from engine.pricing.arrays import Floats
from engine.simulator.assets import INDEX_FUNDS, NICKELS_FROM_CENTS, profile_of, tick_cents
from engine.simulator.listings import strike_step
from engine.simulator.surface import DAYS_PER_YEAR, RATE, smile
from engine.simulator.timeline import OVERNIGHT_SHARE, SESSIONS_PER_YEAR

FIRST, LAST = date(2021, 1, 4), date(2025, 12, 31)
_BARS_FROM = date(2020, 1, 2)
_AHEAD = timedelta(days=70)
_LAST_MINUTES = 0.03  # of a day's variance, which is left when a chain is quoted

_FUND_VOL = 0.14
_YEARLY_DRIFT = 0.07
_VOL_MEMORY, _VOL_OF_VOL, _LEVERAGE = 0.96, 0.07, -0.6
_FUND_CORRELATION, _STOCK_CORRELATION = 0.95, 0.55  # with the market
# The market falls this many times. On each day of a fall, its shock is lower by a deviation.
_FALLS, _FALL_DAYS = 5, 8
# The premium is the log of implied volatility over the true one. It wanders around zero.
_PREMIUM_MEMORY, _PREMIUM_NOISE = 0.9, 0.05
_RETURN_DAYS = 40.0  # Far expiries are priced nearer to the usual volatility.

_DEVIATIONS_DOWN, _DEVIATIONS_UP = 4.5, 2.5
# Before it is rounded out to its tick, a quote's half width is this share of its value.
_FUND_HALF_WIDTH, _STOCK_HALF_WIDTH = 0.003, 0.01
_MOST_INTEREST, _LEAST_INTEREST = 8000, 200


class DemoHistory:
    """The same symbol and seed always give the same history. Symbols share the market's falls."""

    def __init__(self, symbol: str, seed: int = 0) -> None:
        self.symbol = symbol
        self._is_fund = symbol in INDEX_FUNDS
        self._usual_vol = _FUND_VOL if self._is_fund else profile_of(symbol).vol
        sessions = nyse_calendar(_BARS_FROM, LAST + _AHEAD).sessions
        self._index = {session.day: index for index, session in enumerate(sessions)}
        days = [day for day in self._index if day <= LAST]
        draws = np.random.default_rng([seed, crc32(symbol.encode())])
        shared = _FUND_CORRELATION if self._is_fund else _STOCK_CORRELATION
        own = draws.standard_normal(len(days))
        shocks = shared * _market_shocks(seed, len(days)) + sqrt(1 - shared**2) * own
        news = _LEVERAGE * shocks + sqrt(1 - _LEVERAGE**2) * draws.standard_normal(len(days))
        vols = self._usual_vol * np.exp(_mean_reverting(_VOL_OF_VOL * news, _VOL_MEMORY))
        premiums = _mean_reverting(
            _PREMIUM_NOISE * draws.standard_normal(len(days)), _PREMIUM_MEMORY
        )
        self._implied_vols = vols * np.exp(premiums)
        # A day moves by the volatility of the close before it.
        daily = np.append(self._usual_vol, vols[:-1]) / sqrt(SESSIONS_PER_YEAR)
        moves = daily * shocks
        logs = _log_bars(moves - moves.mean() + _YEARLY_DRIFT / SESSIONS_PER_YEAR, daily, draws)
        prices = (profile_of(symbol).level * np.exp(logs - logs.mean())).round(2)
        self.bars = tuple(Bar(day, *row) for day, row in zip(days, prices.tolist(), strict=True))

    def chains(self, first: date = FIRST, last: date = LAST) -> Iterator[DayChain]:
        """One for each session, just before its close. Each is priced when it is asked for."""
        expiries = weekly_expiries(FIRST, LAST + _AHEAD)
        step = strike_step(self.symbol, min(bar.close for bar in self.bars))
        # Each expiry's lowest and highest strike, in steps. One that is listed stays listed.
        listed: dict[date, tuple[int, int]] = {}
        for bar in (each for each in self.bars if FIRST <= each.day <= last):
            live = [expiry for expiry in expiries if bar.day <= expiry <= bar.day + _AHEAD]
            deviations = [self._atm_deviation(bar.day, expiry) for expiry in live]
            for expiry, deviation in zip(live, deviations, strict=True):
                low = max(int(bar.close * exp(-_DEVIATIONS_DOWN * deviation) / step), 1)
                high = int(bar.close * exp(_DEVIATIONS_UP * deviation) / step) + 1
                before = listed.get(expiry, (low, high))
                listed[expiry] = min(low, before[0]), max(high, before[1])
            if bar.day >= first:
                steps = {e: np.arange(listed[e][0], listed[e][1] + 1, dtype=float) for e in live}
                strikes: dict[date, Floats] = {e: step * each for e, each in steps.items()}
                yield self._chain(bar, strikes, deviations)

    def _atm_deviation(self, day: date, expiry: date) -> float:
        days = self._index[expiry] - self._index[day] + _LAST_MINUTES
        near_days = _RETURN_DAYS * (1 - exp(-days / _RETURN_DAYS))
        near = self._implied_vols.item(self._index[day])
        variance = near**2 * near_days + self._usual_vol**2 * (days - near_days)
        return sqrt(variance / SESSIONS_PER_YEAR)

    def _chain(self, bar: Bar, listed: dict[date, Floats], atm: list[float]) -> DayChain:
        """All the puts, and then all the calls."""
        counts = [len(each) for each in listed.values()]
        strikes, deviations = np.concatenate(list(listed.values())), np.repeat(atm, counts)
        discounts = [exp(-RATE * (expiry - bar.day).days / DAYS_PER_YEAR) for expiry in listed]
        present = strikes * np.repeat(discounts, counts)
        away = np.log(present / bar.close) / deviations
        puts = black.price(bar.close, present, deviations * smile(away), False)
        cents = 100 * np.concatenate([puts, puts + bar.close - present]).clip(0)
        root, half = root_of(self.symbol), _FUND_HALF_WIDTH if self._is_fund else _STOCK_HALF_WIDTH
        ticks = np.where(cents < NICKELS_FROM_CENTS, *(tick_cents(root, at) for at in (0, 1e6)))
        bids = np.floor(cents * (1 - half) / ticks) * ticks / 100
        asks = np.ceil(cents * (1 + half) / ticks).clip(1) * ticks / 100
        interest = (_LEAST_INTEREST + _MOST_INTEREST * expit(2 - np.abs(away))).round()
        ends = np.cumsum([0, *counts, *counts]).tolist()
        keys = [(expiry, root, right) for right in (Right.PUT, Right.CALL) for expiry in listed]
        strips = dict(zip(keys, pairwise(ends), strict=True))
        columns = np.tile(strikes, 2), bids, asks, np.tile(interest, 2)
        return DayChain(self.symbol, bar.day, None, bar.close, strips, *columns, "simulated")


def _market_shocks(seed: int, days: int) -> Floats:
    """One for each day, in deviations."""
    draws = np.random.default_rng(seed)
    shocks = draws.standard_normal(days)
    for period in np.array_split(shocks, _FALLS):
        period[draws.integers(len(period) - _FALL_DAYS) :][:_FALL_DAYS] -= 1
    return shocks


def _mean_reverting(steps: Floats, memory: float) -> Floats:
    return np.array(list(accumulate(steps.tolist(), lambda level, step: memory * level + step)))


def _log_bars(moves: Floats, deviations: Floats, draws: np.random.Generator) -> Floats:
    """Each day's log open, high, low and close."""
    closes, night = np.cumsum(moves), OVERNIGHT_SHARE
    gaps = sqrt(night * (1 - night)) * deviations * draws.standard_normal(len(moves))
    opens = closes - (1 - night) * moves + gaps
    # The law of a Brownian bridge's extreme, inverted.
    log_uniforms = np.log(1 - draws.random((2, len(moves))))
    up, down = np.sqrt((closes - opens) ** 2 - 2 * (1 - night) * deviations**2 * log_uniforms)
    return np.column_stack([opens, (opens + closes + up) / 2, (opens + closes - down) / 2, closes])
