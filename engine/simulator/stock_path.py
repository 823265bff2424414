"""The seeded prices of one stock: a share of the market's moves, and moves of its own.

The history and the opening day follow a setup, so that a demo has signals to show. Only prices are
arranged, and strategies read them as they would any others. A setup's moves are in units of the
stock's daily standard deviation.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, sqrt
from random import Random

import numpy as np
from numpy.typing import NDArray

from engine.simulator.assets import SAME_COMPANY, profile_of
from engine.simulator.paths import MeanReverting, Paths
from engine.simulator.timeline import OVERNIGHT_SHARE, SESSIONS_PER_YEAR

_SESSION_MIN = 390
_GAP, _BURST = 0.3, 1.4
HISTORY_DAYS = 420
_NODES = 390  # the path is straight between this many points of a session
_CORRELATION = 0.5  # with the market
_TREND_PINNED_DAYS = 10
_ARRANGED_WICK = 0.15
_OPENING_DAY_SCALE = 0.15
_HISTORY_DRAWS, _AHEAD_DRAWS, _EARNINGS_DRAWS = 0, 1, 2
_IMPLIED_MEMORY, _IMPLIED_NOISE = 0.96, 0.05
EARNINGS_DAYS = 9  # the variance of the gap after a report, in ordinary days


@dataclass(frozen=True, slots=True)
class Setup:
    last_days: tuple[float, ...]  # the moves of the days just before the opening, oldest first
    waypoints: tuple[tuple[int, float], ...]  # minutes into the opening day, and the move by then
    trend_days: int = 0  # before the last days
    trend: float = 0.0  # a day


@dataclass(frozen=True, slots=True)
class Setups:
    breaks_out: str | None = "NVDA"
    breakout_min: tuple[int, int] = (30, 90)  # from the open: the hour to 11:00
    oversold: str | None = "NFLX"
    wide: str | None = None  # a liquid name whose options are not, for once
    halt_feared: str | None = None  # its news warns of a trading halt

    def setup(self, symbol: str, seed: int, draws: Random) -> Setup:
        if symbol == self.breaks_out:
            return _breakout(*self.breakout_min, sign=-1 if seed % 3 == 2 else 1)
        if symbol == self.oversold:
            slide = ((0, -0.5), (_SESSION_MIN, -0.9))
            return Setup((-0.2, -0.3, -0.6, -0.8, -0.7), slide, trend_days=210, trend=0.12)
        # After a small rise and a quiet day, it is neither oversold nor breaking out.
        rises = draws.uniform(0.1, 0.6), draws.uniform(0.6, 1.0)
        return Setup(rises, ((0, draws.uniform(-0.1, 0.2)), (_SESSION_MIN, draws.uniform(0, 0.4))))


def _breakout(start_min: int, end_min: int, sign: int) -> Setup:
    """A trend, a pause, a steady day or two, and a burst."""
    moves = (start_min, _GAP), (end_min, _GAP + _BURST), (_SESSION_MIN, _GAP + _BURST + 0.2)
    waypoints = tuple((minute, sign * move) for minute, move in moves)
    return Setup((0, sign * 0.6, sign), waypoints, trend_days=60, trend=sign * 0.2)


class StockPath:
    """Days count from the opening day, 0. Log prices are 0 at the close before it."""

    def __init__(self, symbol: str, seed: int, market: Paths, setups: Setups) -> None:
        company = SAME_COMPANY.get(symbol, symbol)
        draws = Random(f"{seed} {company}")
        self._key = draws.getrandbits(64)
        self._setup = setups.setup(company, seed, draws)
        self._market = market
        self._daily = profile_of(symbol).vol / sqrt(SESSIONS_PER_YEAR)
        self._beta = _CORRELATION * profile_of(symbol).vol / market.vol
        self._own = self._daily * sqrt(1 - _CORRELATION**2)
        self._closes: list[float] = []  # of its own moves
        self._latest: tuple[int, list[float]] = (-1, [])
        self._implied_ahead, self._implied_past = (
            MeanReverting(Random(f"{seed} {company} {way}"), _IMPLIED_MEMORY, _IMPLIED_NOISE)
            for way in ("implied ahead", "implied past")
        )
        self._earnings_gaps = [0.0]

    def implied_factor(self, day: int, share: float) -> float:
        """Its near implied volatility over the usual one. It is 1 throughout the opening day."""
        if day <= 0:
            return exp(self._implied_past.after(max(-day - 1, 0)))
        before, after = self._implied_ahead.after(day - 1), self._implied_ahead.after(day)
        return exp(before + share * (after - before))

    def earnings_move(self, reports: int) -> float:
        """The sum of the gaps after this many reports since the opening."""
        while len(gaps := self._earnings_gaps) <= reports:
            draw = np.random.default_rng([self._key, _EARNINGS_DRAWS, len(gaps)]).standard_normal()
            gaps.append(gaps[-1] + self._market.scale * self._daily * sqrt(EARNINGS_DAYS) * draw)
        return gaps[reports]

    def log_price(self, day: int, share: float) -> float:
        if self._latest[0] != day:
            while len(self._closes) < day:
                self._closes.append(float(self._own_path(len(self._closes))[-1]))
            self._latest = day, self._own_path(day).tolist()
        nodes, node = self._latest[1], min(int(share * _NODES), _NODES - 1)
        own = nodes[node] + (share * _NODES - node) * (nodes[node + 1] - nodes[node])
        if day == 0:
            return own
        return own + self._beta * (self._market.log_price(day, share) - self._market.close(0)).real

    @cached_property
    def history(self) -> NDArray[np.float64]:
        """The log open, high, low and close of each day before the opening one, oldest first."""
        draws = np.random.default_rng([self._key, _HISTORY_DRAWS])
        shares = np.sqrt([[OVERNIGHT_SHARE], [1 - OVERNIGHT_SHARE]])
        nights, days = self._own * shares * draws.standard_normal((2, HISTORY_DAYS))
        market_nights, market_days = self._market.past_moves(HISTORY_DAYS)
        nights += self._beta * market_nights
        moves = nights + days + self._beta * market_days
        # The law of a Brownian bridge's extreme, inverted.
        log_uniforms = np.log(1 - draws.random((2, HISTORY_DAYS)))
        arranged = self._arrange(moves)
        nights[arranged] = OVERNIGHT_SHARE * moves[arranged]
        bodies = np.abs(moves - nights)
        wicks = (
            np.sqrt(bodies**2 - 2 * (1 - OVERNIGHT_SHARE) * self._daily**2 * log_uniforms) - bodies
        ) / 2
        wicks[:, arranged] = np.minimum(wicks[:, arranged], _ARRANGED_WICK * self._daily)
        closes = np.cumsum(moves) - moves.sum()
        opens = closes - moves + nights
        highs, lows = np.maximum(opens, closes) + wicks[0], np.minimum(opens, closes) - wicks[1]
        return np.column_stack([opens, highs, lows, closes])

    def _arrange(self, moves: NDArray[np.float64]) -> slice:
        """Give the setup its trend and its last days. Returns where those days are."""
        setup = self._setup
        end = HISTORY_DAYS - len(setup.last_days)
        moves[end:] = self._daily * np.array(setup.last_days)
        # Each day keeps its noise, but every fortnight ends on the trend's line.
        blocks = moves[end - setup.trend_days : end].reshape(-1, _TREND_PINNED_DAYS)
        blocks += setup.trend * self._daily - blocks.mean(axis=1, keepdims=True)
        return slice(end, None)

    def _own_path(self, day: int) -> NDArray[np.float64]:
        steps = np.random.default_rng([self._key, _AHEAD_DRAWS, day]).standard_normal(_NODES + 1)
        if day == 0:
            return self._opening_day(np.cumsum(steps) / sqrt(_NODES))
        steps[0] *= sqrt(OVERNIGHT_SHARE)
        steps[1:] *= sqrt((1 - OVERNIGHT_SHARE) / _NODES)
        return self._closes[day - 1] + self._own * self._market.scale * np.cumsum(steps)

    def _opening_day(self, noise: NDArray[np.float64]) -> NDArray[np.float64]:
        minutes = np.arange(_NODES + 1)
        marks, moves = zip(*self._setup.waypoints, strict=True)
        noise -= np.interp(minutes, marks, noise[list(marks)])
        path: NDArray[np.float64] = np.interp(minutes, marks, moves) + _OPENING_DAY_SCALE * noise
        return self._daily * path
