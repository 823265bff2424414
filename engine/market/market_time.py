"""Decides between the host's clock and the broker's, when they are far apart."""

import asyncio
from datetime import datetime, timedelta

from engine.brokers.protocols import BrokerError, MarketData, Throttled, TradingHours
from engine.common.clock import Clock
from engine.domain.broker import MarketClock

_SLACK = timedelta(seconds=0.5)
_DRIFT = timedelta(seconds=5)  # A correction up to this size can do no harm.
# One is quoted all session, and the other round the clock.
_QUOTED_SYMBOLS = ("SPY", "BTC/USD")
_QUIET, _LONGEST_CLOSURE = timedelta(minutes=20), timedelta(days=5)


class MarketTime:
    def __init__(self, data: MarketData, broker: TradingHours, clock: Clock) -> None:
        self._data = data
        self._broker = broker
        self._clock = clock
        # The last time that was borne out, and the event loop's time then. That cannot be set.
        self._last: tuple[datetime, float] | None = None
        self.ignored: datetime | None = None  # the latest reply, if it was not believed

    async def read(self) -> MarketClock | None:
        """Set the clock by the broker's reply, and return it. None if it is not believed."""
        clock, loop = self._clock, asyncio.get_running_loop()
        asked_at, asked_s = clock.now(), loop.time()
        reply = await self._broker.clock()
        now, now_s = clock.now(), loop.time()
        # The reply was made at some moment of the call, so a smaller error may be none.
        if not asked_at - _SLACK <= reply.now <= now + _SLACK:
            error, slack = reply.now - now, _DRIFT + timedelta(seconds=now_s - asked_s)
            if abs(error) > slack and not await self._confirmed(reply, error, now_s, slack):
                self.ignored = reply.now
                return None
            clock.sync(clock.now() + error)
        self._last, self.ignored = (reply.now, now_s), None
        return reply

    async def _confirmed(
        self, reply: MarketClock, error: timedelta, reply_s: float, slack: timedelta
    ) -> bool:
        try:
            quoted_at = await self._newest_quote(reply) or await self._newest_quote(reply)
        except Throttled:
            if self._last is None:  # Quotes can settle it in a moment, and nothing else can.
                return False
            quoted_at = None
        ours = self._clock.now()
        theirs = ours + error
        if quoted_at is not None:
            # No quote is from the future, and the newest is seldom old.
            age, ours_is_behind = theirs - quoted_at, quoted_at > ours + _DRIFT / 2
            fits = -slack <= age <= (_QUIET if reply.is_open else _LONGEST_CLOSURE)
            if self._last is None:
                if not fits and (ours_is_behind or ours - quoted_at > _LONGEST_CLOSURE):
                    self._clock.sync(quoted_at)  # Both clocks are wrong.
                elif not fits and ours - quoted_at <= _DRIFT:
                    self._last = ours, asyncio.get_running_loop().time()
                return fits and (ours_is_behind or theirs < ours)
            if age < -slack:
                return False
            if fits and (ours_is_behind or (theirs < ours and age <= _QUIET)):
                return True
        if self._last is None:
            again = await self._broker.clock()
            return abs(again.now - self._clock.now() - error) <= slack
        # It is the host's clock that was moved, if the time that has passed says so.
        at, at_s = self._last
        return abs(reply.now - at - timedelta(seconds=reply_s - at_s)) <= slack

    async def _newest_quote(self, reply: MarketClock) -> datetime | None:
        """Raises `Throttled` if the rate limit leaves it with no quote of a market that is open."""
        times, throttled = [], None
        for symbol in _QUOTED_SYMBOLS:
            try:
                times += [quote.at for quote in (await self._data.quotes([symbol])).values()]
            except BrokerError as error:
                throttled = error if isinstance(error, Throttled) else throttled
        if throttled and not (times and reply.is_open):
            raise throttled
        return max(times, default=None)
