"""Keeps each position's stops at the broker in line with what it holds, and with its plan.

They sell while pounce is down. A stop ties up its shares, so it gives way to every other order.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from engine.common.clock import Clock
from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.legs import Leg, Side
from engine.domain.order import BROKER_STOP, Order, State
from engine.domain.policy import Policy
from engine.domain.position import Position
from engine.execution.book import PositionBook
from engine.execution.exits import Exits
from engine.execution.gateway import OrderGateway
from engine.execution.reconciler import Reconciler
from engine.execution.stop_orders import buys_underlying, free_qty, stop_requests, stops_in_the_way
from engine.execution.workers import NewOrder
from engine.ledger.journal import Journal
from engine.market.feed import QuoteFeed

# The broker ends a GTC order after 90 days, so pounce can always be down for 60.
RENEW_AFTER = timedelta(days=30)
# Whoever cancels a stop at the broker has this long to trade the shares by hand.
CANCELLED_WAIT_S = 60
_LEAST_RISE = Decimal("1.005")  # A trailing stop is moved only in steps, to spare the rate limit.
_RETRY_S, _LONGEST_RETRY_S = 15, 900
_SHORT_LIFE = timedelta(minutes=1)


class _Retry(NamedTuple):
    at: datetime
    failures: int  # in a row


class BrokerStops:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        journal: Journal,
        book: PositionBook,
        gateway: OrderGateway,
        feed: QuoteFeed,
        reconciler: Reconciler,
        exits: Exits,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._journal = journal
        self._book = book
        self._gateway = gateway
        self._feed = feed
        self._reconciler = reconciler
        self._exits = exits
        self._retries: dict[int, _Retry] = {}
        book.listeners.append(self._on_position)

    def wanted(self, position: Position) -> list[OrderRequest]:
        policy, symbol = self._policy(), position.underlying
        if not (policy.broker_stops and (qty := free_qty(position))):
            return []
        if position.unsettled or position.entry_until or self._exits.is_due(position):
            return []
        if any(map(buys_underlying, self._holders(symbol))):
            return []
        qty = position.sellable(min(qty, self._book.closable(position, Leg(symbol, Side.SELL))))
        return stop_requests(position, qty, policy.broker_stop_gap_pct)

    def _holders(self, symbol: str) -> list[Position]:
        return [each for each in self._book.open.values() if each.underlying == symbol]

    def _serves(self, order: Order, wanted: OrderRequest) -> bool:
        price, level = order.request.stop, wanted.stop
        if not (price and level) or order.cancel_asked_at or order.working_qty != wanted.qty:
            return False
        fresh = self._clock.now() - order.at < RENEW_AFTER
        return fresh and price <= level < price * _LEAST_RISE

    def unwanted(self, position: Position) -> list[Order]:
        """One that is only out of date stays until another can take its place."""
        if not (resting := position.resting_stops):
            return []
        wanted = self.wanted(position)
        if sum(each.working_qty for each in resting) > sum(each.qty for each in wanted):
            return list(resting)
        outdated = (o for o in resting if not any(self._serves(o, each) for each in wanted))
        return [o for o in outdated if o.cancel_asked_at or self._can_send(position, wanted[0])]

    def _can_send(self, position: Position, request: OrderRequest) -> bool:
        """Only once the broker has shown the holding as the book has it, and above the stop."""
        symbol, retry = position.underlying, self._retries.get(position.id)
        if self._gateway.wrong_account or position.unread_fee_qty or symbol in self._book.uncounted:
            return False
        if retry and self._clock.now() < retry.at:
            return False
        quote, shown = self._feed.quotes.get(symbol), self._reconciler.at_broker.get(symbol)
        if shown is None or (quote and quote.usable and quote.mid <= (request.stop or 0)):
            return False
        expected, actual = self._book.drift.get(symbol, (0, 0))
        ours = sum(each.shares for each in self._holders(symbol))
        theirs = self._reconciler.outside.holdings.get(symbol, 0)
        return shown.qty == ours + theirs + actual - expected

    def _missing(self, position: Position) -> OrderRequest | None:
        resting = position.resting_stops
        wanted = self.wanted(position)
        lacking = [each for each in wanted if not any(self._serves(o, each) for o in resting)]
        # They go one at a time, and only after any that they replace has ended.
        if not lacking or position.awaited or len(resting) + len(lacking) > len(wanted):
            return None
        return lacking[0] if self._can_send(position, lacking[0]) else None

    def is_missing(self, position: Position) -> bool:
        return self._missing(position) is not None

    def is_unprotected(self, position: Position) -> bool:
        """Whether it wants more stops than the broker has confirmed."""
        confirmed = [o for o in position.resting_stops if o.broker_id and not o.cancel_asked_at]
        return len(confirmed) < len(self.wanted(position))

    def next_order(self, position: Position) -> NewOrder | None:
        if (request := self._missing(position)) is None:
            return None
        gateway = self._gateway
        client_id = self._exits.lost_id(position) or gateway.next_id(position, Purpose.STOP)
        request = replace(request, client_id=client_id)
        order = gateway.draft(request, Purpose.STOP, BROKER_STOP, {})
        return NewOrder(order, gateway.authorizations.for_exit(position, request))

    def holds_up(self, position: Position) -> bool:
        sends = position.entry_until or self._exits.is_due(position)
        return bool(sends) and stops_in_the_way(position, self._book.open.values())

    def _on_position(self, before: Position | None, position: Position) -> None:
        for was in before.resting_stops if before else ():
            order = position.order(was.request.client_id)
            if order and order.settled and not (order.cancel_asked_at or order.filled_qty):
                self._ended(position, order)
            elif order and order.broker_id and not was.broker_id:
                self._journal.recovered(f"stop-{position.id}")
        if position.closed_at:
            self._retries.pop(position.id, None)
            self._journal.recovered(f"stop-{position.id}")

    def _ended(self, position: Position, order: Order) -> None:
        """A stop has ended with no fill, and pounce did not ask for that."""
        now, last = self._clock.now(), self._retries.pop(position.id, None)
        lasted = order.broker_id and now - order.at > _SHORT_LIFE
        if order.state is State.EXPIRED and lasted:
            return
        failures = last.failures + 1 if last and not lasted else 1
        wait_s = min(_RETRY_S * 2 ** (failures - 1), _LONGEST_RETRY_S)
        if order.state is State.CANCELED:
            wait_s = max(wait_s, CANCELLED_WAIT_S)
            text = f"its stop was cancelled at the broker, and is placed again after {wait_s} s"
            self._journal.note("position", text, position.id)
        self._retries[position.id] = _Retry(now + timedelta(seconds=wait_s), failures)
        if (order.state is State.REJECTED or failures > 1) and not position.closing:
            why = f"was {order.state}. {order.note}".rstrip(" .")
            self._journal.alarm(
                f"stop-{position.id}",
                f"The stop at the broker for #{position.id} {position.underlying} {why}. pounce "
                "tries again, and its own stop works while the engine runs.",
                position.id,
            )
