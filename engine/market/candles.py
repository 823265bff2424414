"""Completed bars for a watch list: read whole once, and then only the new ones."""

import math
from bisect import bisect_left
from collections.abc import Collection
from datetime import date, datetime, timedelta

from engine.brokers.protocols import MarketData, TradingHours
from engine.common.clock import Clock
from engine.domain.calendar import Calendar, market_day
from engine.domain.signal import Candles, Timeframe

BARS_A_SESSION: dict[Timeframe, int] = {"15Min": 26, "1Hour": 7, "1Day": 1}
CRYPTO_BARS_A_DAY: dict[Timeframe, int] = {"15Min": 96, "1Hour": 24, "1Day": 1}
_DAYS_A_SESSION = 1.5  # with weekends, holidays and half days
_SPARE_DAYS = 7
_OVERLAP = timedelta(hours=2)  # read again, for late corrections and to see a split by
_MOST_CORRECTION = 0.005


def _continues(old: Candles, new: Candles) -> bool:
    """Whether the two agree on a bar that both have. A split overnight rewrites the past."""
    at = bisect_left(old.ends, new.ends[0])
    shared = old.ends[at : at + 1] == new.ends[:1]
    return shared and math.isclose(old.closes[at], new.closes[0], rel_tol=_MOST_CORRECTION)


def _joined(old: Candles, new: Candles) -> Candles:
    kept = bisect_left(old.ends, new.ends[0])
    return Candles(
        old.symbol,
        old.ends[:kept] + new.ends,
        old.opens[:kept] + new.opens,
        old.highs[:kept] + new.highs,
        old.lows[:kept] + new.lows,
        old.closes[:kept] + new.closes,
        old.volumes[:kept] + new.volumes,
    )


class CandleStore:
    def __init__(
        self,
        data: MarketData,
        broker: TradingHours,
        clock: Clock,
        timeframe: Timeframe,
        bars: int,
        crypto: bool = False,
    ) -> None:
        self._data = data
        self._broker = broker
        self._clock = clock
        self._timeframe = timeframe
        days = int(bars / BARS_A_SESSION[timeframe] * _DAYS_A_SESSION) + _SPARE_DAYS
        self._span = timedelta(days=bars // CRYPTO_BARS_A_DAY[timeframe] + 2 if crypto else days)
        self._calendar = Calendar(())
        self._day: date | None = None
        self._candles: dict[str, Candles] = {}
        self._overnight: dict[str, Candles] = {}  # yesterday's, until today's bars confirm them

    async def read(self, symbols: Collection[str]) -> dict[str, Candles]:
        """Without the names whose bars stop short of the last session. Those are asked again."""
        now = self._clock.now()
        today = market_day(now)
        if self._day != today:
            await self._begin_day(now)
        kept = self._overnight | self._candles
        known = [symbol for symbol in symbols if symbol in kept]
        if known and self._timeframe != "1Day":
            since = min(kept[symbol].ends[-1] for symbol in known) - _OVERLAP
            for symbol, new in (await self._since(known, since)).items():
                if symbol in self._candles or _continues(kept[symbol], new):
                    self._candles[symbol] = _joined(kept[symbol], new)
        if unknown := [symbol for symbol in symbols if symbol not in self._candles]:
            for symbol, whole in (await self._since(unknown, now - self._span)).items():
                if self._current(whole, today):
                    self._candles[symbol] = whole
        return {symbol: self._candles[symbol] for symbol in symbols if symbol in self._candles}

    async def _begin_day(self, now: datetime) -> None:
        """Half a year of one name's hours is six requests, so bars within a day are kept."""
        today = market_day(now)
        self._calendar = await self._broker.calendar(today - self._span, today)
        self._overnight = {
            symbol: old.last(len(old.ends) - bisect_left(old.ends, now - self._span))
            for symbol, old in self._candles.items()
            if self._timeframe != "1Day" and self._current(old, today)
        }
        self._day, self._candles = today, {}

    def _current(self, candles: Candles, today: date) -> bool:
        last = max((s.day for s in self._calendar.sessions if s.day < today), default=today)
        return market_day(candles.ends[-1]) >= last

    async def _since(self, symbols: Collection[str], since: datetime) -> dict[str, Candles]:
        return await self._data.candles(symbols, self._timeframe, since, self._calendar)
