"""Market data as it is published, with its noise and faults, and the streams that carry it."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from engine.brokers.protocols import Channel
from engine.simulator.assets import is_crypto
from engine.simulator.book import Book, Fill, SimOrder
from engine.simulator.crypto_market import DECIMALS
from engine.simulator.market import SimMarket
from engine.simulator.noise import Noise
from engine.simulator.shapes import stamp, trade_update

_OPTION_FIELDS = {"as": 50, "ax": "C", "bs": 50, "bx": "C", "c": " "}
_STOCK_FIELDS = {"as": 2, "ax": "V", "bs": 2, "bx": "V", "c": ["R"], "z": "B"}
_CRYPTO_FIELDS = {"as": 1.5, "bs": 1.5}
_MOST_SYMBOLS = {"options": 200, "stocks": 30, "crypto": 30}
_MOST_UNSENT_EVENTS = 10_000


class QuotePublisher:
    def __init__(self, market: SimMarket, seed: int, noise: Noise | None) -> None:
        self._market = market
        self._seed = seed
        self._noise = noise
        # By symbol: what its prices are multiplied by (None withholds them), and until when.
        self._factors: dict[str, tuple[float | None, datetime]] = {}
        self._bid_factors: dict[str, tuple[float, datetime]] = {}  # the same, for its bid alone
        # By symbol: fields that stand in for the quote's own, and until when.
        self._overrides: dict[str, tuple[dict[str, Any], datetime]] = {}

    def override(self, symbol: str, fields: dict[str, Any], until: datetime) -> None:
        self._overrides[symbol] = fields, until

    def scale(self, symbol: str, factor: float | None, until: datetime) -> None:
        self._factors[symbol] = factor, until

    def widen(self, symbol: str, bid_factor: float, until: datetime) -> None:
        self._bid_factors[symbol] = bid_factor, until

    def is_dropped(self, symbol: str) -> bool:
        return self._factor(symbol) is None

    def quote(self, symbol: str) -> dict[str, Any] | None:
        prices = self._market.quote(symbol)
        return None if prices is None else self.publish(symbol, *prices)

    def trade(self, symbol: str) -> dict[str, Any] | None:
        """The latest trade in a stock or a crypto pair. It is always at the mid."""
        prices, factor = self._market.quote(symbol), self._factor(symbol)
        if prices is None or factor is None:
            return None
        crypto = is_crypto(symbol)
        at = self._market.now if crypto else self._market.quoted_at
        fields = {"s": 0.5, "tks": "B"} if crypto else {"s": 100, "c": [" "], "x": "V", "z": "B"}
        price = round(factor * sum(prices) / 2, DECIMALS if crypto else 2)
        return {**fields, "i": int(at.timestamp()), "p": price, "t": stamp(at)}

    def publish(self, symbol: str, bid: float, ask: float) -> dict[str, Any] | None:
        market, crypto = self._market, is_crypto(symbol)
        if (factor := self._factor(symbol)) is None:
            return None
        at = market.now if crypto else market.quoted_at
        option = not crypto and not market.lists(symbol)
        if option:
            bid, ask, at = self._option_prices(symbol, bid, ask)
        bid_factor = factor
        if (widened := self._bid_factors.get(symbol)) and market.now < widened[1]:
            bid_factor *= widened[0]
        if bid_factor != 1:
            decimals = DECIMALS if crypto else 2
            bid, ask = round(bid * bid_factor, decimals), round(ask * factor, decimals)
        fields = _OPTION_FIELDS if option else _CRYPTO_FIELDS if crypto else _STOCK_FIELDS
        quote = {**fields, "ap": ask, "bp": bid, "t": stamp(at)}
        override = self._overrides.get(symbol)
        return quote | override[0] if override and market.now < override[1] else quote

    def _option_prices(self, symbol: str, bid: float, ask: float) -> tuple[float, float, datetime]:
        market, noise, at = self._market, self._noise, self._market.quoted_at
        if recorded := market.recorded_quote(symbol):
            return *recorded, at
        if noise is None:
            return bid, ask, at
        key, at_s = f"{self._seed} {symbol}", at.timestamp()
        quiet_s = noise.quiet_since_s(key, at_s)
        if quiet_s and quiet_s > market.session.open.timestamp():
            at, at_s = datetime.fromtimestamp(quiet_s, UTC), quiet_s
            change = market.option_change_since(symbol, at)
            bid, ask = max(round(bid - change, 2), 0.0), max(round(ask - change, 2), 0.01)
        return *noise.altered(key, at_s, bid, ask), at

    def _factor(self, symbol: str) -> float | None:
        scaled = self._factors.get(symbol)
        return scaled[0] if scaled and self._market.now < scaled[1] else 1.0


class StreamError(Exception):
    """An error that Alpaca sends on a stream, with its code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Feed:
    """One connection. Its transport calls `take` on every tick, and whenever `wake` is set."""

    def __init__(self, channel: Channel, publisher: QuotePublisher) -> None:
        self.channel = channel
        self.symbols: list[str] = []
        self.wake = asyncio.Event()
        self._publisher = publisher
        self._events: list[dict[str, Any]] = []
        self._lost: StreamError | None = None

    def follow(self, symbols: Collection[str]) -> None:
        if len(symbols) > _MOST_SYMBOLS[self.channel]:
            raise StreamError(405, "symbol limit exceeded")
        self.symbols = sorted(symbols)

    def push(self, event: dict[str, Any]) -> None:
        if len(self._events) < _MOST_UNSENT_EVENTS:
            self._events.append(event)
            self.wake.set()
        else:
            self.cut(StreamError(407, "slow client"))

    def cut(self, why: StreamError) -> None:
        self._lost = why
        self.wake.set()

    def take(self, market_open: bool) -> list[dict[str, Any]]:
        self.wake.clear()
        if self._lost:
            raise self._lost
        messages, self._events = self._events, []
        for symbol in self.symbols if market_open or self.channel == "crypto" else ():
            if quote := self._publisher.quote(symbol):
                messages.append({"T": "q", "S": symbol, **quote})
        return messages


class Feeds:
    def __init__(self, book: Book, publisher: QuotePublisher) -> None:
        self._book = book
        self._publisher = publisher
        self._open: list[Feed] = []

    @contextmanager
    def connect(self, channel: Channel) -> Iterator[Feed]:
        if channel != "orders" and any(feed.channel == channel for feed in self._open):
            raise StreamError(406, "connection limit exceeded")
        feed = Feed(channel, self._publisher)
        self._open.append(feed)
        try:
            yield feed
        finally:
            self._open.remove(feed)

    def on_order(self, order: SimOrder, fill: Fill | None) -> None:
        for feed in self._open:
            if feed.channel == "orders":
                feed.push(trade_update(order, fill, self._book.holdings))

    def wake(self) -> None:
        for feed in self._open:
            feed.wake.set()

    def cut(self, why: StreamError) -> None:
        for feed in self._open:
            feed.cut(why)
