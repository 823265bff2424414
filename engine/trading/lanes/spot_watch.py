"""The prices and bars of a spot lane's symbols."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from engine.brokers.protocols import BrokerError, MarketData, TradingHours
from engine.common.clock import Clock
from engine.domain.calendar import Calendar
from engine.domain.instrument import instrument_of
from engine.domain.market import Chain, Listing, Market, Quote
from engine.domain.policy import Policy
from engine.domain.signal import Candles, Timeframe, WatchRow
from engine.domain.spot import Technicals
from engine.market.candles import BARS_A_SESSION, CRYPTO_BARS_A_DAY, CandleStore
from engine.market.markets import Markets
from engine.strategies.trend import BARS_NEEDED, BARS_READ, technicals, trend_words
from engine.trading.lanes.lane import BAR_DELAY

# Every bar ends on a quarter of an hour, so there is nothing new to read in between.
_QUARTER_S = timedelta(minutes=15).total_seconds()
_OLDEST_QUOTE_S = 900  # an older one says nothing of the price now
_MOST_BARS_MISSED = 4  # for crypto, whose market never closes


class SpotWatch:
    def __init__(
        self,
        lane: str,
        clock: Clock,
        policy: Callable[[], Policy],
        broker: TradingHours,
        data: MarketData,
        markets: Markets,
    ) -> None:
        self._lane = lane
        self._clock = clock
        self._policy = policy
        self._broker = broker
        self._data = data
        self._markets = markets
        self._stores: dict[tuple[Timeframe, bool], CandleStore] = {}
        self._bars_read: dict[str, tuple[Timeframe, float]] = {}
        self._reading = asyncio.Lock()
        self._read_at = clock.now()
        self.quotes: dict[str, Quote | None] = {}  # None if the broker gave none
        self._technicals: dict[str, Technicals | None] = {}

    async def read(self, symbols: Collection[str]) -> None:
        await self._read_bars(symbols)
        found = await self._data.quotes(symbols, for_exit=False) if symbols else {}
        priced = {symbol: quote for symbol, quote in found.items() if quote.usable and quote.bid}
        self.quotes |= {symbol: priced.get(symbol) for symbol in symbols}
        self._read_at = self._clock.now()

    def seen(self, symbol: str, at_any_age: bool = False) -> tuple[float, Technicals] | None:
        """Its price and indicators as of the last read, if both are known."""
        quote, bars = self.quotes.get(symbol), self._technicals.get(symbol)
        if quote is None or bars is None:
            return None
        current = at_any_age or quote.age_s(self._read_at) <= _OLDEST_QUOTE_S
        return (float(quote.mid), bars) if current else None

    def watch_row(self, symbol: str, trading: bool) -> WatchRow:
        quote, seen = self.quotes.get(symbol), self.seen(symbol, at_any_age=not trading)
        if quote is None:
            return WatchRow(symbol, None, "the broker has no quote; crypto is written like BTC/USD")
        if seen is None:
            lacks = "a recent quote" if self._technicals[symbol] else f"{BARS_NEEDED} recent bars"
            return WatchRow(symbol, float(quote.mid), f"it needs {lacks}")
        price, bars = seen
        note = f"{trend_words(price, bars)}, RSI {bars.rsi14:.0f}, volatility {bars.vol:.1%} a day"
        return WatchRow(symbol, price, note if trading else f"market closed; {note}")

    async def _read_bars(self, symbols: Collection[str]) -> None:
        timeframe = self._policy().strategy(self._lane).timeframe
        quarter = timeframe, (self._clock.now() - BAR_DELAY).timestamp() // _QUARTER_S
        async with self._reading:
            for crypto in (False, True):
                old = (symbol for symbol in symbols if self._bars_read.get(symbol) != quarter)
                if batch := [
                    symbol for symbol in old if instrument_of(symbol).round_the_clock == crypto
                ]:
                    found = await self._store(timeframe, crypto).read(batch)
                    for symbol in batch:
                        self._technicals[symbol] = self._figures(found.get(symbol), timeframe)
                        self._bars_read[symbol] = quarter

    def _figures(self, candles: Candles | None, timeframe: Timeframe) -> Technicals | None:
        if candles is None:
            return None
        if not instrument_of(candles.symbol).round_the_clock:
            return technicals(candles, BARS_A_SESSION[timeframe])
        bars_a_day = CRYPTO_BARS_A_DAY[timeframe]
        missed = (self._clock.now() - candles.ends[-1]) // (timedelta(days=1) / bars_a_day)
        return technicals(candles, bars_a_day) if missed <= _MOST_BARS_MISSED else None

    def _store(self, timeframe: Timeframe, crypto: bool) -> CandleStore:
        if (timeframe, crypto) not in self._stores:
            sources = self._data, self._broker, self._clock
            self._stores[timeframe, crypto] = CandleStore(*sources, timeframe, BARS_READ, crypto)
        return self._stores[timeframe, crypto]

    async def read_returns(self, symbols: Collection[str]) -> None:
        """Read daily returns. Without them, a symbol counts as correlated with everything."""
        with suppress(BrokerError):
            for symbol in symbols:
                await self._markets.bars(symbol)

    async def listing(self, symbol: str) -> Listing:
        """The broker's listing, with a fresh quote and the volatility of the latest bars."""
        await self.read_returns([symbol])
        await self._read_bars([symbol])
        listing, bars = await self._markets.listing(symbol), self._technicals[symbol]
        return replace(listing, vol=bars.vol if bars else None)

    async def market(self, symbol: str) -> Market:
        listing = await self.listing(symbol)
        chain = Chain(symbol, float(listing.quote.mid), self._clock.now(), ())
        return Market(chain, (), Calendar(()), listing=listing)
