"""The seeded path of prices and volatility. It depends on the seed and the time alone.

Each day's gap, return and volatility are drawn first, so a night or a month passes in a few
draws. The moves inside a day are a Brownian bridge between its ends, built when first needed.
"""

from dataclasses import dataclass
from math import exp, hypot, log, sqrt
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.simulator.timeline import OVERNIGHT_SHARE, SESSIONS_PER_YEAR

# The path is straight between this many points of a session: 15 s apart on a full day.
NODES = 1560

_VOL_MEMORY = 0.94
_VOL_OF_VOL = 0.09
_LEVERAGE = -0.6  # the correlation of volatility with the market
_JUMP_CHANCE = 0.03
_JUMP_MEAN, _JUMP_SPREAD = -0.008, 0.012
_YEARLY_DRIFT = 0.07
# The premium is the log of at-the-money implied volatility over the true one.
_USUAL_PREMIUM, _OPENING_PREMIUM = -0.15, 0.5
_PREMIUM_MEMORY, _PREMIUM_NOISE = 0.8, 0.1
# The market opens after a settled month, in a lull, so that a person has time to read a trade.
_SETTLED_DAYS, _SETTLED_SCALE = 25, 0.8
_SETTLED_DEVIATIONS, _SETTLED_LEAST_UNIFORM = 2.0, 0.1
_LULL_NODES, _LULL_SCALE = 80, 0.2
_CALM_SCALE = 0.4


@dataclass(frozen=True, slots=True)
class Loading:
    """How an underlying moves: with the market, and with a second factor of its own."""

    market: float
    own: float = 0.0

    @property
    def size(self) -> float:
        return hypot(self.market, self.own)

    def of(self, factors: complex) -> float:
        return self.market * factors.real + self.own * factors.imag


class MeanReverting:
    """A daily series that starts at 0 and keeps returning toward it."""

    def __init__(self, draws: Random, memory: float, noise: float) -> None:
        self._draws, self._memory, self._noise = draws, memory, noise
        self._values = [0.0]

    def after(self, days: int) -> float:
        while len(self._values) <= days:
            self._values.append(self._memory * self._values[-1] + self._noise * self._draws.gauss())
        return self._values[days]


class _Day(NamedTuple):
    """Log prices hold both factors, as the parts of a complex number. Volatilities are logs."""

    open: complex
    close: complex
    jump: float
    deviation: float  # of the move from open to close, without the jump
    vol: float  # the true one at the close, over its usual level
    premium: float
    uniforms: tuple[float, float]  # draws that place the jump or the high and the low


class Paths:
    """Days count from the opening day, 0. Log prices are 0 at the close before it."""

    def __init__(self, seed: int, vol: float, opening_share: float, calm: bool) -> None:
        self.vol = vol
        self._opening_node = int(opening_share * NODES)
        self.scale = _CALM_SCALE if calm else 1.0
        self._calm = calm
        self._ahead_draws, self._past_draws = Random(f"{seed} ahead"), Random(f"{seed} past")
        self._eve = _Day(0j, 0j, 0.0, 0.0, 0.0, _OPENING_PREMIUM, (1.0, 1.0))
        self._ahead: list[_Day] = []
        self._past: list[_Day] = []
        self._earliest_close = 0j
        self._past_premiums = MeanReverting(
            Random(f"{seed} premiums"), _PREMIUM_MEMORY, _PREMIUM_NOISE
        )
        self._bridge: tuple[int, list[complex]] = (-1, [])

    def log_price(self, day: int, share: float) -> complex:
        drawn = self._day_ahead(day)
        return drawn.open + share * (drawn.close - drawn.open) + self._bridge_at(day, share)

    def close(self, day: int) -> complex:
        return self._day_ahead(day).close

    def implied_vol(self, day: int, share: float) -> float:
        """At the money, for the nearest expiries, on an underlying of size 1."""
        drawn, eve = self._day_ahead(day), self._ahead[day - 1] if day else self._eve
        before, after = eve.vol + eve.premium, drawn.vol + drawn.premium
        with_price = _LEVERAGE * _VOL_OF_VOL * self._bridge_at(day, share).real / drawn.deviation
        return self.vol * exp(before + share * (after - before) + with_price)

    def closing_implied_vol(self, day: int) -> float:
        """The same at a close, before the opening day too."""
        if day >= 0:
            drawn = self._day_ahead(day)
            return self.vol * exp(drawn.vol + drawn.premium)
        # Read backwards, the opening's premium fades as it does in the days ahead.
        rich = (_OPENING_PREMIUM - _USUAL_PREMIUM) * _PREMIUM_MEMORY ** (-day - 1)
        premium = _USUAL_PREMIUM + rich + self._past_premiums.after(-day - 1)
        return self.vol * exp(premium + (self._day_past(day).vol if day < -1 else 0))

    def past_bar(self, day: int, loading: Loading) -> tuple[float, float, float, float]:
        """The log open, high, low and close of a day before the opening one."""
        drawn = self._day_past(day)
        first, last = loading.of(drawn.open), loading.of(drawn.close)
        variance = (drawn.deviation * loading.size) ** 2
        # The law of a Brownian bridge's extreme, inverted.
        up, down = (sqrt((last - first) ** 2 - 2 * variance * log(u)) for u in drawn.uniforms)
        return first, (first + last + up) / 2, (first + last - down) / 2, last

    def past_moves(self, days: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The market's log moves in the last nights, and in the days after them, oldest first."""
        self._day_past(-days - 1)
        past = self._past[days::-1]
        opens, closes = np.array([[day.open for day in past], [day.close for day in past]]).real
        return opens[1:] - closes[:-1], (closes - opens)[1:]

    def _day_past(self, day: int) -> _Day:
        while len(self._past) < -day:
            self._past.append(self._draw_past())
        return self._past[-day - 1]

    def _day_ahead(self, day: int) -> _Day:
        while len(self._ahead) <= day:
            eve = self._ahead[-1] if self._ahead else self._eve
            may_jump = bool(self._ahead) and not self._calm
            self._ahead.append(self._draw(self._ahead_draws, eve, self.scale, may_jump))
        return self._ahead[day]

    def _draw(self, draws: Random, eve: _Day, scale: float, may_jump: bool) -> _Day:
        daily = scale * self.vol * exp(eve.vol) / sqrt(SESSIONS_PER_YEAR)
        night, day = (complex(draws.gauss(), draws.gauss()) for _ in range(2))
        night, day = night * sqrt(OVERNIGHT_SHARE), day * sqrt(1 - OVERNIGHT_SHARE)
        jumps = draws.random() < _JUMP_CHANCE and may_jump
        jump = draws.gauss(_JUMP_MEAN, _JUMP_SPREAD) if jumps else 0.0
        news = _LEVERAGE * ((night + day).real + jump / daily)
        news += sqrt(1 - _LEVERAGE**2) * draws.gauss()
        premium = _USUAL_PREMIUM + _PREMIUM_MEMORY * (eve.premium - _USUAL_PREMIUM)
        opened = eve.close + daily * night + _YEARLY_DRIFT / SESSIONS_PER_YEAR
        return _Day(
            open=opened,
            close=opened + daily * day + jump,
            jump=jump,
            deviation=daily * sqrt(1 - OVERNIGHT_SHARE),
            vol=_VOL_MEMORY * eve.vol + _VOL_OF_VOL * news,
            premium=premium + _PREMIUM_NOISE * draws.gauss(),
            uniforms=(1 - draws.random(), 1 - draws.random()),
        )

    def _draw_past(self) -> _Day:
        """The day before the earliest so far: a day drawn forwards, placed backwards."""
        if len(self._past) < _SETTLED_DAYS:
            drawn = self._draw_settled()
        else:
            start = self._eve._replace(vol=self._past[-1].vol)
            drawn = self._draw(self._past_draws, start, 1.0, may_jump=True)
        eve_close = self._earliest_close - drawn.close
        self._earliest_close = eve_close
        return drawn._replace(open=eve_close + drawn.open, close=eve_close + drawn.close)

    def _draw_settled(self) -> _Day:
        """A day with no large move and no long wick, so that no seed has a wild last week."""
        while True:
            drawn = self._draw(self._past_draws, self._eve, _SETTLED_SCALE, may_jump=False)
            widest = max(abs(drawn.open), abs(drawn.close))
            if (
                widest < _SETTLED_DEVIATIONS * drawn.deviation
                and min(drawn.uniforms) > _SETTLED_LEAST_UNIFORM
            ):
                return drawn

    def _bridge_at(self, day: int, share: float) -> complex:
        """How far the price is from the straight line between the day's open and close."""
        if self._bridge[0] != day:
            self._bridge = (day, self._build_bridge(day))
        nodes = self._bridge[1]
        node = min(int(share * NODES), NODES - 1)
        return nodes[node] + (share * NODES - node) * (nodes[node + 1] - nodes[node])

    def _build_bridge(self, day: int) -> list[complex]:
        drawn = self._day_ahead(day)
        draws = np.random.default_rng(int(drawn.uniforms[1] * 2**53))
        scales = np.ones(NODES)
        if day == 0:
            scales[self._opening_node :][:_LULL_NODES] = _LULL_SCALE
        steps = draws.standard_normal(2 * NODES).view(np.complex128)
        steps *= scales * drawn.deviation / sqrt(NODES)
        move = drawn.close - drawn.open
        steps += (move - drawn.jump - steps.sum()) * scales**2 / (scales**2).sum()
        steps[int(drawn.uniforms[0] * (NODES - 1))] += drawn.jump
        return [0j, *np.cumsum(steps - move / NODES).tolist()]
