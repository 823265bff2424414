"""The market in a backtest, as the engine's parts read it. None of them sees the future.

All of a run's accounts share these, so each quote is read and each expiry is fitted once.
"""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter

from engine.analysis.backtest.history import LEAST_JUMP, MarketSnapshot, Remarks, Step
from engine.brokers.protocols import Listener
from engine.common.clock import Clock, LoopClock
from engine.common.errors import BadInput
from engine.domain.broker import MarketClock
from engine.domain.calendar import Calendar
from engine.domain.company_event import CompanyEvent, KnownEvents
from engine.domain.contract import Contract, contract_of, settles_at_open
from engine.domain.instrument import Asset, instrument_of
from engine.domain.market import Bar, ExpiryQuotes, Market, Quote
from engine.domain.review import Headline
from engine.domain.signal import Candles, Timeframe
from engine.domain.ticker import root_of, underlying_of_root
from engine.ledger.iv_history import IvHistory
from engine.ledger.ledger import Ledger
from engine.market.event_calendar import EventCalendar
from engine.market.feed import QuoteFeed
from engine.market.files.market import before_split
from engine.market.iv_history import Imported, IvHistories
from engine.market.markets import Markets
from engine.market.sessions import nyse_calendar
from engine.pricing.surface import Surface
from engine.simulator.assets import asset_of
from engine.strategies.condition_formulas import FEWEST_IV_DAYS
from engine.strategies.condition_values import ConditionValues

_DAY_OF = attrgetter("day")
_CALENDAR_DAYS, _SPARE_DAYS = 130, 60  # ahead of today


class PastClock(LoopClock):
    """It stands at a step's time. Only waits, such as for a model, follow the event loop."""

    at = datetime.fromtimestamp(0, UTC)

    def now(self) -> datetime:
        return self.at


class PastData:
    """The broker's market data and calendar. Only a step's own snapshots have quotes."""

    def __init__(self, clock: PastClock, remarks: Remarks) -> None:
        self._clock = clock
        self._remarks = remarks
        self.latest: dict[str, MarketSnapshot] = {}  # by symbol
        self.current: dict[str, MarketSnapshot] = {}
        self._quotes: dict[str, Quote | None] = {}
        self._expiries: dict[tuple[str, date], ExpiryQuotes] = {}

    def show(self, step: Step) -> None:
        self._clock.at = max(step[0].at, self._clock.at)
        for each in step:
            _check_same_shares(each, self.latest.get(each.symbol))
        # A chain has its underlying's price too, so it stands for a bar of the same moment.
        own = {each.symbol: each for each in sorted(step, key=lambda x: bool(x.chain))}
        # Positions in SPX still need their quotes once SPXW is listed, and is traded instead.
        other_roots = {
            symbol: replace(each, symbol=symbol)
            for each in step
            for symbol, earlier in self.latest.items()
            if each.chain and symbol not in own and earlier.underlying == each.underlying
        }
        self.current = other_roots | own
        self.latest |= self.current
        self._quotes, self._expiries = {}, {}

    def has_chain(self, symbol: str) -> bool:
        return symbol in self.current and self.current[symbol].chain is not None

    def quote(self, symbol: str) -> Quote | None:
        if symbol not in self._quotes:
            contract = contract_of(symbol)
            snapshot = self.current.get(contract.underlying if contract else symbol)
            touch = (snapshot.bid, snapshot.ask) if snapshot else None
            if snapshot and contract:
                trades = contract.expiry in snapshot.expiries
                touch = snapshot.chain.touch(contract) if snapshot.chain and trades else None
            self._quotes[symbol] = touch and Quote(
                Decimal(str(touch[0])), Decimal(str(touch[1])), self._clock.at
            )
        return self._quotes[symbol]

    def settlement(self, contract: Contract, day: date) -> Decimal:
        """The underlying's price at the end of a contract's last day, before the next step."""
        snapshot = self.latest[contract.underlying]
        if snapshot.bar_scale and (bar := _bar_on(snapshot, day)):
            price = snapshot.bar_scale * (bar.open if settles_at_open(contract) else bar.close)
        else:
            price = snapshot.spot
            if snapshot.day != day or settles_at_open(contract):
                text = f"no bar gives the day's price, so options expired at {snapshot.day}'s spot"
                self._remarks.add("settlement", day, f"{text}, {price:,.2f}")
        return Decimal(f"{price:.2f}")

    def closes_to(self, snapshot: MarketSnapshot, since: date) -> dict[date, float]:
        """Its day's close, and those of days after `since` that had only a bar.

        They are for the results alone: no decision may read them.
        """
        closes, scale = {snapshot.day: snapshot.spot}, snapshot.bar_scale or 0
        skipped = 0 if snapshot.has_split else (snapshot.day - since).days
        for back in range(max(skipped, 1)) if scale else ():
            if bar := _bar_on(snapshot, snapshot.day - timedelta(back)):
                closes[bar.day] = bar.close * scale
        return closes

    async def clock(self) -> MarketClock:
        now = self._clock.at
        return MarketClock(now, nyse_calendar(now.date(), now.date()).is_open(now))

    async def calendar(self, first: date, last: date) -> Calendar:
        return nyse_calendar(first, last)

    async def quotes(self, symbols: Collection[str], *, for_exit: bool = True) -> dict[str, Quote]:
        return {symbol: quote for symbol in symbols if (quote := self.quote(symbol))}

    async def asset(self, symbol: str) -> Asset | None:
        return asset_of(symbol) if symbol in self.latest else None

    async def expiries(self, underlying: str, spot: float, first: date, last: date) -> list[date]:
        listed = self.current[underlying].expiries if underlying in self.current else ()
        return [each for each in listed if first <= each <= last]

    async def chain(
        self, underlying: str, spot: float, first: date, last: date
    ) -> tuple[ExpiryQuotes, ...]:
        found = []
        for expiry in await self.expiries(underlying, spot, first, last):
            if (underlying, expiry) not in self._expiries and (
                chain := self.current[underlying].chain
            ):
                quotes = chain.quotes(expiry, root_of(underlying), self._clock.at.timestamp())
                self._expiries[underlying, expiry] = quotes
            found.append(self._expiries[underlying, expiry])
        return tuple(found)

    near_money = chain

    async def open_interest(
        self, underlying: str, spot: float, first: date, last: date
    ) -> dict[str, int]:
        found: dict[str, int] = {}
        for expiry in await self.expiries(underlying, spot, first, last):
            if chain := self.current[underlying].chain:
                found |= chain.open_interest(expiry, root_of(underlying))
        return found

    async def day_open(self, symbol: str, day: date) -> float | None:
        snapshot = self.latest.get(symbol)
        if snapshot and snapshot.bar_scale and (bar := _bar_on(snapshot, day)):
            return bar.open * snapshot.bar_scale
        return None

    async def bars(
        self, symbol: str, first: date, last: date, *, raw: bool = False
    ) -> tuple[Bar, ...]:
        snapshot = self.latest.get(symbol)
        if snapshot is None or (scale := snapshot.bar_scale) is None:
            return ()
        daily = snapshot.bars.daily
        today = bisect_left(daily, instrument_of(symbol).day_of(self._clock.at), key=_DAY_OF)
        stop = min(bisect_right(daily, last, key=_DAY_OF), today)
        past = daily[bisect_left(daily, first, key=_DAY_OF) : stop]
        return past if scale == 1 else tuple(before_split(bar, scale) for bar in past)

    async def candles(
        self, symbols: Collection[str], timeframe: Timeframe, since: datetime, calendar: Calendar
    ) -> dict[str, Candles]:
        snapshots = (self.latest[symbol] for symbol in symbols if symbol in self.latest)
        return {s.symbol: found for s in snapshots if (found := _candles(s, timeframe, since))}

    # A history has no option bars, corporate actions, news or streams.

    async def strikes(
        self, underlying: str, expiry: date, low: float, high: float
    ) -> list[Decimal]:
        return []

    async def option_closes(
        self, symbols: Collection[str], first: date, last: date
    ) -> dict[str, dict[date, float]]:
        return {}

    async def corporate_actions(
        self, symbol: str, first: date, last: date
    ) -> tuple[CompanyEvent, ...]:
        return ()

    async def news(self, symbol: str, since: datetime, limit: int) -> tuple[Headline, ...]:
        return ()

    def watch(self, symbols: Collection[str]) -> None:
        return

    async def stream_quotes(self, listener: Listener) -> None:
        await asyncio.Event().wait()


def _check_same_shares(snapshot: MarketSnapshot, before: MarketSnapshot | None) -> None:
    """A spot lane and an option lane share one price of a symbol."""
    mixed = before and before.day == snapshot.day and bool(before.chain) != bool(snapshot.chain)
    if before and mixed and not 1 / LEAST_JUMP < snapshot.spot / before.spot < LEAST_JUMP:
        raise BadInput(
            f"On {snapshot.day}, {snapshot.symbol}'s bars and chains give {before.spot:,.2f} and "
            f"{snapshot.spot:,.2f}, as when bars are adjusted for a later split. Run the spot lane "
            "and the option lanes apart, or give a later --from."
        )


def _bar_on(snapshot: MarketSnapshot, day: date) -> Bar | None:
    daily = snapshot.bars.daily
    place = bisect_left(daily, day, key=_DAY_OF)
    return daily[place] if place < len(daily) and daily[place].day == day else None


def _candles(snapshot: MarketSnapshot, timeframe: Timeframe, since: datetime) -> Candles | None:
    whole = snapshot.bars.candles(timeframe)
    if whole is None and timeframe == "15Min":
        # Daily bars have none, so the snapshot's own price stands for the latest.
        price = (snapshot.spot,)
        return Candles(snapshot.symbol, (snapshot.at,), price, price, price, price, (0,))
    if whole is None or (scale := snapshot.bar_scale) is None:
        return None
    part = slice(bisect_left(whole.ends, since), bisect_right(whole.ends, snapshot.at))
    columns = (each[part] for each in (whole.opens, whole.highs, whole.lows, whole.closes))
    opens, highs, lows, closes = (
        each if scale == 1 else tuple(scale * price for price in each) for each in columns
    )
    ends, volumes = whole.ends[part], whole.volumes[part]
    return Candles(snapshot.symbol, ends, opens, highs, lows, closes, volumes) if ends else None


class PastMarkets(Markets):
    """Within a step, the same question gets the same market, and a market the same surface."""

    def __init__(self, data: PastData, clock: Clock, events: EventCalendar) -> None:
        super().__init__(data, data, clock, events)
        self._markets: dict[tuple[str, int, int, int | None], Market] = {}
        self._surfaces: dict[tuple[int, float], Surface] = {}

    async def begin_step(self) -> None:
        self._markets, self._surfaces = {}, {}
        await self.refresh_calendar()

    async def refresh_calendar(self, days_ahead: int = 0) -> None:
        days, span = max(days_ahead, _CALENDAR_DAYS), self._calendar_span
        if span is None or span[1] < self._today() + timedelta(days):
            await super().refresh_calendar(days + _SPARE_DAYS)

    async def read(
        self, underlying: str, dte_min: int, dte_max: int, lane: str = "", dte: int | None = None
    ) -> Market:
        if (key := (underlying, dte_min, dte_max, dte)) not in self._markets:
            self._markets[key] = await super().read(underlying, dte_min, dte_max, dte=dte)
        return self._markets[key]

    def surface(self, market: Market, rate: float) -> Surface:
        # A surface holds its market, so no other takes that id during the step.
        if (key := (id(market), rate)) not in self._surfaces:
            self._surfaces[key] = super().surface(market, rate)
        return self._surfaces[key]


class PastEvents(EventCalendar):
    """What is known of a symbol stands for a whole step."""

    _known: dict[str, KnownEvents]

    async def begin_step(self, symbols: Iterable[str]) -> None:
        self._known = {}
        for symbol in symbols:
            await self.read(symbol)

    def known(self, symbol: str) -> KnownEvents:
        if symbol not in self._known:
            self._known[symbol] = super().known(symbol)
        return self._known[symbol]


class PastFeed(QuoteFeed):
    """One account's quotes. A day's single quote has no earlier one to be checked against."""

    _data: PastData

    def follow(self, symbols: Iterable[str]) -> None:
        """One that this step lacks keeps its last quote, which is not fresh."""
        found = ((each, self._data.quote(each) or self.quotes.get(each)) for each in symbols)
        self.quotes = {symbol: quote for symbol, quote in found if quote}

    def fresh(self, symbols: Iterable[str]) -> dict[str, Quote]:
        return {symbol: quote for symbol in symbols if (quote := self._data.quote(symbol))}


class PastIvHistories(IvHistories):
    def __init__(self, data: PastData, ledger: Ledger, earlier: Imported, remarks: Remarks) -> None:
        super().__init__(data, ledger, earlier)
        self._remarks = remarks

    async def _history(self, symbol: str) -> IvHistory:
        """SPX and SPXW share one."""
        return await super()._history(underlying_of_root(symbol))

    async def fill(self, symbol: str, today: date, rate: float) -> None:
        """A history has no option bars. Its own days and imported ones give the past year."""
        past, _ = await self.past_year(symbol, today)
        if len(past) < FEWEST_IV_DAYS:
            text = (
                f"{symbol} has under {FEWEST_IV_DAYS} days of past implied volatility, so iv_rank "
                "and iv_percentile are unknown. `data import` can add earlier days"
            )
            self._remarks.add("no IV rank", today, text)


class PastValues(ConditionValues):
    async def read(
        self, symbols: Iterable[str], conditions: Collection[str], age_s: float = 0
    ) -> None:
        """`refresh` has read them all at the start of the step."""
