"""The latest quote of each symbol that the engine follows, streamed or polled."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from datetime import datetime

from engine.brokers.protocols import Channel, MarketData
from engine.common.clock import Clock
from engine.domain.broker import Holding
from engine.domain.calendar import market_day
from engine.domain.contract import underlying_of
from engine.domain.instrument import AssetClass, by_asset_class, instrument_of
from engine.domain.market import Quote
from engine.domain.policy import Policy
from engine.market.mark_checks import MarkChecks
from engine.market.quote_checks import QuoteChecks

# A quote changes only with its book, which can stand for minutes in a coin or a quiet option.
QUIET_QUOTE_LIFE_S = 900


class QuoteFeed:
    def __init__(self, clock: Clock, policy: Callable[[], Policy], data: MarketData) -> None:
        self._clock = clock
        self._policy = policy
        self._data = data
        self._checks = QuoteChecks()
        self._marks = MarkChecks(self._checks)
        self.quotes = self._checks.believed
        self.latest = self._checks.latest  # a symbol's last quote, whether or not it is believed
        self.watched: frozenset[str] = frozenset()
        # Those that are watched. While there are any, the engine keeps no closing time.
        self.coins: tuple[str, ...] = ()
        self._heard_at: dict[str, datetime] = {}  # when the broker last gave each quote
        self.streams: dict[Channel, str | None] = {}  # each one's problem, or None if connected
        self.listeners: list[Callable[[str], None]] = []
        # Told when a quote is held back or moves far, which `put_marks` can settle.
        self.dispute_listeners: list[Callable[[], None]] = []
        self.version = self.mark_readings = 0

    def watch(self, symbols: Iterable[str]) -> None:
        if (watched := frozenset(symbols)) != self.watched:
            self.watched = watched
            self.coins = tuple(s for s in sorted(watched) if instrument_of(s).round_the_clock)
            self._checks.keep_only(watched)
            self._heard_at = {s: at for s, at in self._heard_at.items() if s in watched}
            self._data.watch(watched)

    def put(self, symbol: str, quote: Quote) -> bool:
        """Returns whether it is now the latest."""
        if not quote.usable:  # Such as a crossed one. The last good quote stands, and ages.
            return False
        if not quote.bid and not instrument_of(symbol).may_have_no_bid:
            return False  # Shares and crypto are never worthless: their book is one-sided.
        known = self._checks.latest(symbol)
        # One quote stamped in the future must not shut out those that follow it.
        if known and quote.at < known.at <= self._clock.now():
            return False
        self._heard_at[symbol] = self._clock.now()
        underlying = underlying_of(symbol)
        if symbol == underlying:
            self._marks.before_quote(symbol, quote)
        disputed = self._checks.doubted(underlying)
        self._announce(self._checks.take(symbol, quote) if quote != known else ())
        newly_disputed = not disputed and self._checks.doubted(underlying)
        # Until the first reading, as when a start is held up, nothing could contradict a quote.
        if newly_disputed or not self.mark_readings or self._marks.wants_marks(symbol):
            for listener in self.dispute_listeners:
                listener()
        return True

    def put_marks(self, holdings: Iterable[Holding]) -> None:
        """The broker's holdings as it has just listed them, before any check against quotes."""
        marks = {
            each.symbol: float(each.value_usd / each.qty / instrument_of(each.symbol).multiplier)
            for each in holdings
            if each.value_usd and each.qty
        }
        self.mark_readings += 1
        for symbol in self._marks.take(marks, self._clock.now()):
            self._announce(self._checks.believe(symbol))
        self._announce(self._checks.take_marks(marks))

    def _announce(self, changed: Iterable[str]) -> None:
        for symbol in changed:
            self.version += 1
            for listener in self.listeners:
                listener(symbol)

    async def poll(self, symbols: Collection[str]) -> None:
        """Options, stocks and coins are read apart, so that none is lost with another."""

        async def read(batch: list[str]) -> None:
            for symbol, quote in (await self._data.quotes(batch)).items():
                self.put(symbol, quote)

        batches = by_asset_class(symbols)
        reads = (read(batches[each]) for each in AssetClass if each in batches)
        for failure in await asyncio.gather(*reads, return_exceptions=True):
            if failure:
                raise failure

    def fresh(self, symbols: Iterable[str]) -> dict[str, Quote]:
        """Those no older than the policy allows, and those that are only quiet."""
        now, limit_s = self._clock.now(), self._policy().quote_age_s

        def stands(symbol: str, quote: Quote) -> bool:
            if self._checks.doubted(symbol):
                return False
            heard_at = self._heard_at.get(symbol, quote.at)
            lately = abs((now - heard_at).total_seconds()) <= limit_s
            if not quote.bid:  # An option that nobody bids for can go hours without a new quote.
                return lately and market_day(quote.at) == market_day(now)
            still = instrument_of(symbol).round_the_clock or self._checks.unmoved(symbol)
            return lately and still and 0 <= quote.age_s(now) <= QUIET_QUOTE_LIFE_S

        return {
            symbol: quote
            for symbol in symbols
            if (quote := self.quotes.get(symbol)) and not self._checks.contradicted(symbol)
            if not self._marks.contradicted(symbol, quote, now)
            if abs(quote.age_s(now)) <= limit_s or stands(symbol, quote)
        }

    def for_stops(self, symbols: Iterable[str], underlying: str) -> dict[str, Quote]:
        """`fresh`, and the underlying's mark where a wrong quote would hide a real move."""
        quotes, mark = self.fresh(symbols), self._marks.moved_mark(underlying, self._clock.now())
        return quotes | {underlying: mark} if mark else quotes

    def spot(self, underlying: str) -> float | None:
        """However old. For display and stress tests, never for an exit."""
        quote = self.quotes.get(underlying)
        return float(quote.mid) if quote else None
