"""Reads what has happened at the broker, for a reconciliation: orders, expiries and exercises."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise

from engine.brokers.protocols import Broker, BrokerError, MarketData
from engine.common.clock import Clock
from engine.domain.broker import BrokerOrder
from engine.domain.calendar import NEW_YORK, market_day
from engine.domain.legs import contracts_in
from engine.domain.market import Bar
from engine.domain.position import Position
from engine.domain.quantity import unsigned
from engine.domain.ticker import is_ticker
from engine.execution.book import PositionBook
from engine.execution.explain import Evidence
from engine.execution.gateway import OrderGateway
from engine.execution.outside import Outside
from engine.ledger.ledger import Ledger
from engine.market.markets import Markets

OVERLAP = timedelta(minutes=5)
_LEAST_SPLIT = 0.1  # A smaller adjustment of past prices may be for dividends.

# By underlying and expiry. None where the day has no bar, or its strikes may have changed.
Closes = dict[tuple[str, date], Decimal | None]


async def read_expiries(
    broker: Broker, data: MarketData, root: str, positions: Iterable[Position], today: date
) -> Evidence:
    """For rebuilt positions: the close on each past expiry in `root`, and what was exercised."""
    owners = [each for each in positions if each.underlying == root]
    days = {c.expiry for each in owners for c in contracts_in(each.held) if c.expiry < today}
    closes: dict[date, Decimal | None] = dict.fromkeys(days)
    reported: Mapping[str, int] = {}
    with suppress(BrokerError):  # Other stocks' positions must not wait for this one's.
        if days:
            first = min(market_day(each.opened_at) for each in owners)
            reported = await broker.exercised(first - timedelta(1))
            bars = await data.bars(root, min(days), max(days), raw=True)
            closes |= {bar.day: Decimal(str(bar.close)) for bar in bars}
    return Evidence(root, {}, {}, (), closes, None, reported)


class BrokerHistory:
    def __init__(
        self,
        clock: Clock,
        broker: Broker,
        data: MarketData,
        ledger: Ledger,
        book: PositionBook,
        gateway: OrderGateway,
        markets: Markets,
    ) -> None:
        self._clock = clock
        self._broker = broker
        self._data = data
        self._ledger = ledger
        self._book = book
        self._gateway = gateway
        self._markets = markets

    async def orders(self, known: Outside) -> list[BrokerOrder]:
        """Take in our own orders, and return the others."""
        broker = self._broker
        listed = (*await broker.orders(), *await broker.orders(known.at - OVERLAP))
        orders = {order.client_id: order for order in listed}
        # An old order that has just ended is in neither list, and its fill would read as drift.
        ours = (order for each in self._book.open.values() for order in each.all_orders)
        live = (order.request.client_id for order in ours if order.broker_id and not order.settled)
        for client_id in (*known.working, *live):
            if client_id not in orders and (ended := await broker.order(client_id)):
                orders[client_id] = ended
        foreign = []
        for order in orders.values():
            if id := self._gateway.owner_of(order):
                await self._book.recall(id)
                self._ledger.reserve_ids(id)
            if not self._gateway.see(order):
                foreign.append(order)
        return foreign

    def lapsed(self, at_broker: Container[str]) -> list[tuple[str, date]]:
        """The underlying and expiry of our contracts that have expired and left the broker."""
        now = self._clock.now()
        session = self._markets.calendar.current_or_next(now)
        today = session.day if session else market_day(now)
        held = (symbol for position in self._book.open.values() for symbol in position.held)
        gone = contracts_in(symbol for symbol in held if symbol not in at_broker)
        return sorted({(c.underlying, c.expiry) for c in gone if c.expiry < today})

    async def closes(self, lapsed: list[tuple[str, date]], reported: Mapping[str, int]) -> Closes:
        """`reported` has how many of each contract the broker has on record as exercised."""
        return {each: await self._close(*each, reported) for each in lapsed}

    async def _close(self, root: str, expiry: date, reported: Mapping[str, int]) -> Decimal | None:
        if not is_ticker(root):  # A split has adjusted the contract, and its root has no bars.
            return None
        owners = [p for p in self._book.open.values() if (p.underlying, p.expiry) == (root, expiry)]
        first = min((expiry, *(market_day(each.opened_at) for each in owners)))
        raw = await self._data.bars(root, first, expiry, raw=True)
        if not raw or raw[-1].day != expiry:
            return None
        jumped = any(abs(a.close / b.close - 1) > _LEAST_SPLIT for a, b in pairwise(raw))
        if owners and jumped and await self._split_unseen(owners, raw, reported):
            return None
        return Decimal(str(raw[-1].close))

    async def _split_unseen(
        self, owners: list[Position], raw: Sequence[Bar], reported: Mapping[str, int]
    ) -> bool:
        """Whether the broker may have changed their strikes for a split that was never booked."""
        bars = await self._data.bars(owners[0].underlying, raw[0].day, raw[-1].day)
        adjusted = {bar.day: bar.close for bar in bars}
        for position in owners:
            days = (bar for bar in raw if bar.day >= market_day(position.opened_at))
            scales = [bar.close / adjusted[bar.day] for bar in days if bar.day in adjusted]
            split = scales[0] / scales[-1] / float(position.held_ratio) if scales else 1
            # It has not if all that would be in the money was exercised under the old symbols.
            close = Decimal(str(raw[-1].close))
            due = [c.symbol for c in contracts_in(position.held) if c.intrinsic(close)]
            recorded = all(reported.get(s, 0) >= unsigned(position.held[s]) for s in due)
            if abs(split - 1) > _LEAST_SPLIT and not (due and recorded):
                return True
        return False

    async def unbooked_exercises(self) -> dict[str, int]:
        """By symbol, the exercises and assignments that only the broker has on record."""
        opened = [market_day(position.opened_at) for position in self._book.open.values()]
        if not opened:
            return {}
        reported = Counter(await self._broker.exercised(min(opened)))
        # A record may be of an earlier position in the same contract, which has closed since.
        since = datetime.combine(min(opened), time.min, NEW_YORK)
        stored = {each.id: each for each in await self._ledger.read.positions_since(since)}
        for position in (stored | self._book.open).values():
            for each in position.adjustments:
                reported[each.symbol] -= int(unsigned(each.qty)) * (
                    each.cause in ("assigned", "exercised")
                )
        return +reported
