"""Polls for the quotes that no stream has brought, which also covers a stream that has failed."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from engine.brokers.protocols import BrokerError
from engine.common.clock import Clock
from engine.domain.broker import Holding
from engine.domain.contract import underlying_of
from engine.domain.instrument import instrument_of
from engine.domain.market import Quote
from engine.domain.parked_trade import ParkedTrade
from engine.domain.position import Position
from engine.domain.ticker import is_ticker
from engine.execution.book import PositionBook
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets
from engine.monitor.monitor import symbols_of

# How long a symbol may go without a quote.
POLL_S = 2  # one of a position's, while every stream is silent
STREAMED_POLL_S = 5  # one of a position's, which is probably just quiet
UNHELD_POLL_S = 10  # one that no stop depends on
CLOSED_POLL_S = 300  # one that cannot trade now
_SILENT_S = 10  # A stream can be connected and silent, so it is judged by what it delivers.
_LONGEST_REST_S = 60
_SLACK_S = 0.5  # so that a timer that is a moment early costs no whole round


def _age_s(moment: datetime | None, now: datetime) -> float:
    return abs((now - moment).total_seconds()) if moment else float("inf")


def _is_quoted(symbol: str) -> bool:
    """An adjusted root, such as GME1, is no stock, and would spoil its whole batch."""
    return is_ticker(symbol) or "/" in symbol or underlying_of(symbol) != symbol


def symbols_to_quote(
    positions: Iterable[Position], parked: Iterable[ParkedTrade], outside: Iterable[Holding]
) -> Iterator[str]:
    """Those of positions first, then those of parked trades and of options that are not ours."""
    for position in positions:
        yield from filter(_is_quoted, symbols_of(position))
    symbols = [leg.symbol for each in parked for leg in each.proposal.traded_legs]
    symbols += [each.symbol for each in outside if underlying_of(each.symbol) != each.symbol]
    yield from symbols
    yield from filter(_is_quoted, map(underlying_of, symbols))


class Poller:
    def __init__(
        self,
        clock: Clock,
        book: PositionBook,
        feed: QuoteFeed,
        markets: Markets,
        followed: Callable[[], Iterable[str]],
    ) -> None:
        self._clock = clock
        self._book = book
        self._feed = feed
        self._markets = markets
        self._followed = followed
        self._wake = asyncio.Event()
        self._asked_at: dict[str, datetime] = {}
        self._streamed_at: dict[str, datetime] = {}
        self._silent_since: datetime | None = None
        self.problem = ""

    @property
    def stands_in(self) -> bool:
        """Whether the streams have brought nothing for a while, in a session with positions."""
        since = self._silent_since
        return since is not None and _age_s(since, self._clock.now()) > 2 * _SILENT_S

    def on_streamed(self, symbol: str, quote: Quote) -> None:
        # A stream goes on for a moment with a symbol that is no longer followed.
        if symbol in self._feed.watched and self._feed.put(symbol, quote):
            self._streamed_at[symbol] = quote.at

    def catch_up(self) -> None:
        self._asked_at.clear()
        self._wake.set()

    def follow(self) -> None:
        before = self._feed.watched
        self._feed.watch(self._followed())
        if (watched := self._feed.watched) != before:
            self._asked_at = {s: at for s, at in self._asked_at.items() if s in watched}
            self._streamed_at = {s: at for s, at in self._streamed_at.items() if s in watched}
            self._wake.set()

    def _periods_s(self, now: datetime) -> dict[str, int]:
        in_session = self._markets.calendar.is_open(now)
        held = {symbol for each in self._book.open.values() for symbol in symbols_of(each)}
        streaming = any(_age_s(at, now) <= _SILENT_S for at in self._streamed_at.values())

        def period_s(symbol: str) -> int:
            if not (in_session or instrument_of(symbol).round_the_clock):
                return CLOSED_POLL_S
            if symbol not in held:
                return UNHELD_POLL_S
            return STREAMED_POLL_S if streaming else POLL_S

        return {symbol: period_s(symbol) for symbol in sorted(self._feed.watched)}

    async def cycle(self) -> None:
        self.follow()
        self._wake.clear()
        now = self._clock.now()
        periods_s = self._periods_s(now)
        silent = POLL_S in periods_s.values() and self._markets.is_open()
        self._silent_since = (self._silent_since or now) if silent else None
        due = [
            symbol
            for symbol, period_s in periods_s.items()
            if _age_s(self._streamed_at.get(symbol), now) > period_s
            if _age_s(self._asked_at.get(symbol), now) > period_s - _SLACK_S
        ]
        try:
            if due:
                await self._feed.poll(due)
        except BrokerError as error:
            self.problem = str(error)
        else:
            self.problem = ""
            self._asked_at |= dict.fromkeys(due, now)
        rest_s: float = min((*periods_s.values(), _LONGEST_REST_S))
        session = self._markets.calendar.current_or_next(now)
        if session and now < session.open:
            rest_s = min(rest_s, (session.open - now).total_seconds())
        await self._clock.wait(self._wake, rest_s)
