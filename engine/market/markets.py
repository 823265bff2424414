"""Reads what pricing needs from the broker, and keeps what stays true for a day."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import pairwise

from engine.brokers.protocols import MarketData, TradingHours, Unclear
from engine.common.clock import Clock
from engine.domain.calendar import Calendar, market_day
from engine.domain.conditions import Value
from engine.domain.contract import contract_of
from engine.domain.instrument import instrument_of
from engine.domain.market import Bar, Chain, ExpiryQuotes, Listing, Market, Quote
from engine.domain.portfolio import on_sessions
from engine.market.event_calendar import EventCalendar
from engine.market.market_time import MarketTime
from engine.pricing.surface import Surface

_DAYS_BACK, _DAYS_AHEAD = 50, 130
_BAR_DAYS = 120
_FORECAST_DTE = 30  # the vol forecast wants an expiry about this far away
_FORECAST_DAYS = 15, 45
_REUSE_S = 300
_SPOT_AGE_S = 120
_SHARED_S = 20  # how long one lane's quotes serve others. An approval reads its own.
_LISTED_DAYS, _ALL_DAYS = 90, 365


def _returns(bars: Iterable[Bar]) -> tuple[float, ...]:
    return tuple(math.log(b.close / a.close) for a, b in pairwise(bars))


@dataclass(slots=True)
class _Snapshot:
    """One price of an underlying, and the expiries that have been read beside it."""

    at: datetime
    spot: float
    lanes: set[str] = field(default_factory=set)  # that have used it
    days: set[date] = field(default_factory=set)  # whose expiries, if any, have been read
    expiries: dict[tuple[date, str], ExpiryQuotes] = field(default_factory=dict)


class Markets:
    def __init__(
        self,
        data: MarketData,
        broker: TradingHours,
        clock: Clock,
        events: EventCalendar | None = None,
    ) -> None:
        self._events = events or EventCalendar(data, clock)
        self._data = data
        self._broker = broker
        self._clock = clock
        self.time = MarketTime(data, broker, clock)
        self.calendar = Calendar(())
        self._shut_by_broker = False
        self._calendar_span: tuple[date, date] | None = None
        self._bars: dict[str, tuple[date, tuple[Bar, ...]]] = {}
        self._returns: dict[str, tuple[date, tuple[float, ...]]] = {}
        # By underlying: the day on which it was read, the days out that it covers, and the list.
        self._listed: dict[str, tuple[date, range, list[date]]] = {}
        self._shared: dict[str, _Snapshot] = {}
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.stock_quotes: dict[str, Quote] = {}
        self.values: dict[str, dict[str, Value]] = {}  # the latest of conditions, by symbol
        self._last: dict[str, Market] = {}

    def _today(self) -> date:
        return market_day(self._clock.now())

    async def refresh_calendar(self, days_ahead: int = 0) -> None:
        today = self._today()
        first, last = today - timedelta(_DAYS_BACK), today + timedelta(max(days_ahead, _DAYS_AHEAD))
        span = self._calendar_span
        if span is None or first < span[0] or last > span[1]:
            calendar = await self._broker.calendar(first, last)
            if not calendar.sessions:
                raise Unclear("The broker's calendar came back empty. pounce will ask again.")
            self.calendar, self._calendar_span = calendar, (first, last)
            contract_of.cache_clear()  # Each day lists new symbols, and the expired would pile up.

    async def refresh_clock(self) -> None:
        """Set our clock by the broker's, unless quotes show that it is the broker's that is off."""
        told = await self.time.read()
        await self.refresh_calendar()
        if told:
            self._shut_by_broker = not told.is_open and self.calendar.is_open(told.now)

    def is_open(self) -> bool:
        """By the calendar, unless the broker says otherwise."""
        return self.calendar.is_open(self._clock.now()) and not self._shut_by_broker

    async def bars(self, symbol: str) -> tuple[Bar, ...]:
        """Completed days only."""
        today = self._today()
        if symbol not in self._bars or self._bars[symbol][0] != today:
            bars = await self._data.bars(symbol, today - timedelta(_BAR_DAYS), today - timedelta(1))
            whole = tuple(bar for bar in bars if bar.day < today)
            self._returns[symbol] = today, _returns(whole)
            if instrument_of(symbol).round_the_clock:
                traded = (bar for bar in whole if self.calendar.session_on(bar.day))
                self._returns[on_sessions(symbol)] = today, _returns(traded)
            self._bars[symbol] = today, whole
        return self._bars[symbol][1]

    def known_bars(self, symbol: str) -> tuple[Bar, ...]:
        day, bars = self._bars.get(symbol, (None, ()))
        return bars if day == self._today() else ()

    def returns(self, days: int) -> dict[str, tuple[float, ...]]:
        """The last daily log returns of each symbol whose bars were read today."""
        today = self._today()
        return {key: each[-days:] for key, (day, each) in self._returns.items() if day == today}

    async def _spot(self, underlying: str) -> float:
        quote = (await self._data.quotes([underlying], for_exit=False)).get(underlying)
        if quote is None or not quote.usable:
            raise Unclear(f"The broker has no quote for {underlying}. Check the symbol.")
        if self.is_open() and (age_s := quote.age_s(self._clock.now())) > _SPOT_AGE_S:
            raise Unclear(
                f"The last {underlying} quote is {age_s:.0f} s old. Check the stock feed."
            )
        self.stock_quotes[underlying] = quote
        return float(quote.mid)

    async def listing(self, symbol: str) -> Listing:
        """A stock or a crypto pair to buy outright, with a fresh quote and no volatility."""
        await self._events.read(symbol)
        asset = await self._data.asset(symbol)
        quote = (await self._data.quotes([symbol], for_exit=False)).get(symbol)
        if asset is None or quote is None:
            raise Unclear(f"The broker has no {'quote' if asset else 'listing'} for {symbol}.")
        return Listing(asset, quote, None)

    async def _expiries(self, underlying: str, spot: float, fewest: int, most: int) -> list[date]:
        """Those that are listed so many days out."""
        today = self._today()
        first, last = today + timedelta(fewest), today + timedelta(most)
        day, covered, listed = self._listed.get(underlying, (None, range(0), []))
        if day != today or fewest not in covered or most not in covered:
            listed = await self._data.expiries(underlying, spot, first, last)
            self._listed[underlying] = today, range(fewest, most + 1), listed
        return [each for each in listed if first <= each <= last]

    async def listed(self, underlying: str) -> list[date]:
        """Its expiries, as they were read today."""
        quote = self.stock_quotes.get(underlying)
        spot = float(quote.mid) if quote else await self._spot(underlying)
        await self.refresh_calendar(_ALL_DAYS)
        return sorted(await self._expiries(underlying, spot, 0, _ALL_DAYS))

    async def _nearest(
        self, underlying: str, spot: float, dte: int, fewest: int, most: int
    ) -> date | None:
        aim = self._today() + timedelta(dte)
        listed = await self._expiries(underlying, spot, fewest, most)
        return min(listed, key=lambda expiry: abs(expiry - aim), default=None)

    async def _snapshot(self, underlying: str, lane: str) -> _Snapshot:
        """Another lane's, if it is recent. A lane that looks again never gets the same one."""
        shared = self._shared.get(underlying) if lane else None
        age_s = abs((self._clock.now() - shared.at).total_seconds()) if shared else math.inf
        if shared is None or age_s > _SHARED_S or lane in shared.lanes:
            shared = _Snapshot(self._clock.now(), await self._spot(underlying))
        if lane:
            shared.lanes.add(lane)
            self._shared[underlying] = shared
        return shared

    async def _chain(
        self, underlying: str, snapshot: _Snapshot, first: date, last: date
    ) -> dict[tuple[date, str], ExpiryQuotes]:
        days = {first + timedelta(count) for count in range((last - first).days + 1)}
        if unread := days - snapshot.days:
            found = await self._data.chain(underlying, snapshot.spot, min(unread), max(unread))
            snapshot.expiries |= {(each.expiry, each.root): each for each in found}
            snapshot.days |= unread
        return {key: each for key, each in snapshot.expiries.items() if each.expiry in days}

    async def read(
        self, underlying: str, dte_min: int, dte_max: int, lane: str = "", dte: int | None = None
    ) -> Market:
        """Lanes, which give their names, share what they read.

        With `dte`, only the expiry nearest to it is read, beside the one for the forecast.
        """
        async with self._reading[underlying] if lane else nullcontext():
            await self.refresh_calendar(dte_max)
            events = await self._events.read(underlying)  # first, so that no quote ages meanwhile
            snapshot, bars = await self._snapshot(underlying, lane), await self.bars(underlying)
            spot, today = snapshot.spot, self._today()
            spans = [(today + timedelta(dte_min), today + timedelta(dte_max))]
            if dte is not None:
                await self._expiries(underlying, spot, 0, max(dte_max, _LISTED_DAYS))  # for all
                nearest = await self._nearest(underlying, spot, dte, dte_min, dte_max)
                spans = [(nearest, nearest)] if nearest else []
            if far := await self._nearest(underlying, spot, _FORECAST_DTE, *_FORECAST_DAYS):
                spans.append((far, far))
            expiries: dict[tuple[date, str], ExpiryQuotes] = {}
            for first, last in spans:
                expiries |= await self._chain(underlying, snapshot, first, last)
        in_order = tuple(sorted(expiries.values(), key=lambda each: each.expiry))
        chain = Chain(underlying, spot, self._clock.now(), in_order, self.stock_quotes[underlying])
        events = events.for_decision(today)
        market = self._last[underlying] = Market(chain, bars, self.calendar, events=events)
        return market

    def surface(self, market: Market, rate: float) -> Surface:
        """Nothing is fitted until the builder asks for an expiry."""
        return Surface(market, rate)

    async def reread(
        self, underlying: str, *expiries: date, beside: Market | None = None
    ) -> Market:
        """Fresh quotes for these expiries. Others only feed the forecast, so they may be older."""
        last = beside or self._last.get(underlying)
        if last is None or (self._clock.now() - last.chain.as_of).total_seconds() > _REUSE_S:
            days = (expiries[0] - self._today()).days
            last, expiries = await self.read(underlying, days, days), expiries[1:]
            if not expiries:
                return last
        spot = await self._spot(underlying)
        found = [each for each in last.chain.expiries if each.expiry not in expiries]
        for read in await asyncio.gather(
            *(self._data.chain(underlying, spot, expiry, expiry) for expiry in expiries)
        ):
            found += read
        in_order = tuple(sorted(found, key=lambda each: each.expiry))
        chain = Chain(underlying, spot, self._clock.now(), in_order, self.stock_quotes[underlying])
        events = self._events.known(underlying).for_decision(self._today())
        return replace(last, chain=chain, events=events)
