"""Brings each position's working orders into line with the orders that are wanted for it.

Every position with orders to work has its own task, so that no position waits for another.
"""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import datetime
from enum import IntEnum
from functools import partial
from typing import NamedTuple, Protocol

from engine.common.clock import Clock
from engine.domain.contract import Right
from engine.domain.legs import Side
from engine.domain.order import Order, State
from engine.domain.position import Position
from engine.execution.authorization import Authorization
from engine.execution.book import PositionBook
from engine.execution.gateway import OrderGateway

_STUCK_CANCEL_S = 10
_RESEND_S = 5

# Runs a step again and again, surviving its bugs, until it returns True.
Repeat = Callable[[str, Callable[[], Coroutine[None, None, bool | None]]], object]


class NewOrder(NamedTuple):
    order: Order
    authorization: Authorization


class Wait(IntEnum):
    """The seconds until a worker looks again, unless its position changes first."""

    SHORT = 1
    LONG = 15


class OrderPlanner(Protocol):
    """Says which orders a position wants, for its entry or for its exit."""

    def check_deadline(self, position: Position, worker_started_at: datetime) -> None:
        """Act if the work is overdue."""

    def wants(self, position: Position, order: Order) -> bool:
        """Whether a working order should stay as it is."""

    async def next_order(self, position: Position) -> NewOrder | Wait:
        """Asked only when no working order is in the way."""


class ExitPlanner(OrderPlanner, Protocol):
    def repeat_order(self, position: Position, order: Order) -> NewOrder:
        """The same order, authorized again."""


class StopPlanner(Protocol):
    """Says which stop orders should rest at the broker for a position."""

    def unwanted(self, position: Position) -> list[Order]:
        """Those of its stops that are to be cancelled."""

    def is_missing(self, position: Position) -> bool:
        """Whether it lacks a stop that can be sent now."""

    def next_order(self, position: Position) -> NewOrder | None:
        """The stop that it lacks."""

    def holds_up(self, position: Position) -> bool:
        """Whether its next order must wait until a stop is cancelled."""


def _has_work(position: Position, stops: StopPlanner) -> bool:
    if position.unsettled or position.entry_until or (position.closing and position.held):
        return True
    return bool(stops.unwanted(position)) or stops.is_missing(position)


def _closes(order: Order) -> bool:
    """Whether it ties up what the position holds, as an exit or a roll does."""
    return not order.request.opening or bool(order.request.closes)


def _sells_covered_call(order: Order) -> bool:
    [leg, *others] = order.request.legs
    contract = leg.instrument.contract
    return not others and leg.side is Side.SELL and bool(contract and contract.right is Right.CALL)


class OrderWorker:
    """Cancels the orders that are no longer wanted, waits until they are final, then sends the
    next one."""

    def __init__(
        self,
        clock: Clock,
        book: PositionBook,
        gateway: OrderGateway,
        entries: OrderPlanner,
        exits: ExitPlanner,
        stops: StopPlanner,
        position_id: int,
    ) -> None:
        self._id = position_id
        self._clock = clock
        self._book = book
        self._gateway = gateway
        self._entries = entries
        self._exits = exits
        self._stops = stops
        self._started_at = clock.now()
        self._resent_at: datetime | None = None
        self.wake = asyncio.Event()

    async def cycle(self) -> bool:
        """Returns True once the position has no orders left to work."""
        position = self._book.open.get(self._id)
        if position is None or not _has_work(position, self._stops):
            return True
        self.wake.clear()
        await self._clock.wait(self.wake, await self._step(position))
        return False

    async def _step(self, position: Position) -> Wait:
        for planner in (self._exits, self._entries):
            planner.check_deadline(position, self._started_at)
        if self._has_changed(position):
            return Wait.SHORT

        # An entry that the broker has never shown cannot be cancelled, and holds up no exit.
        working = [o for o in position.unsettled if o.broker_id or _closes(o)]
        for order in working:
            planner = self._entries if order.request.opening else self._exits
            if order.state is not State.UNKNOWN and not planner.wants(position, order):
                await self._gateway.cancel(position.id, order.request.client_id)
        if self._has_changed(position):
            return Wait.SHORT
        for order in self._stops.unwanted(position):
            await self._gateway.cancel(position.id, order.request.client_id)
        if self._has_changed(position):
            return Wait.SHORT

        if blocking := next(filter(self._blocks, working), None):
            if blocking.state is State.UNKNOWN and not blocking.request.opening:
                await self._resend(position, blocking)
            return Wait.SHORT

        wanted = await self._next_order(position)
        if isinstance(wanted, Wait):
            return wanted
        await self._gateway.send(position, *wanted)
        return Wait.SHORT

    def _has_changed(self, position: Position) -> bool:
        return self._book.open.get(self._id) is not position

    def _blocks(self, order: Order) -> bool:
        """An entry whose cancel the broker is slow to confirm does not hold up an exit, unless it
        may yet sell a call on the shares that the exit would sell."""
        ties_up = _closes(order) or _sells_covered_call(order)
        return ties_up or self._gateway.cancelling_s(order) < _STUCK_CANCEL_S

    async def _next_order(self, position: Position) -> NewOrder | Wait:
        self._resent_at = None
        if self._stops.holds_up(position):
            return Wait.SHORT
        if stop := self._stops.next_order(position):
            return stop
        if position.closing and position.held:
            return await self._exits.next_order(position)
        if position.entry_until and not position.unsettled:
            return await self._entries.next_order(position)
        return Wait.SHORT

    async def _resend(self, position: Position, order: Order) -> None:
        """An exit cannot wait to be declared lost. It goes again under the same client id, which
        the broker cannot accept twice."""
        now, last = self._clock.now(), max(order.sent_at, self._resent_at or order.sent_at)
        idle = order.request.client_id not in self._gateway.in_flight
        if idle and (now - last).total_seconds() >= _RESEND_S and position.closing:
            self._resent_at = now
            await self._gateway.send(position, *self._exits.repeat_order(position, order))


class OrderWorkers:
    """Starts a worker when a position has orders to work, and drops it when it is done."""

    def __init__(
        self,
        clock: Clock,
        book: PositionBook,
        gateway: OrderGateway,
        entries: OrderPlanner,
        exits: ExitPlanner,
        stops: StopPlanner,
        repeat: Repeat,
    ) -> None:
        self._book = book
        self._repeat = repeat
        self._stops = stops
        self._new_worker = partial(OrderWorker, clock, book, gateway, entries, exits, stops)
        self._workers: dict[int, OrderWorker] = {}

    def wake(self, position: Position) -> None:
        if position.id in self._workers:
            self._workers[position.id].wake.set()
        elif _has_work(position, self._stops):
            self._workers[position.id] = self._new_worker(position.id)
            self._repeat(f"position #{position.id}", lambda: self._cycle(position.id))

    def on_position(self, _: Position | None, position: Position) -> None:
        """Its orders may need the stop of another position in the same symbol to be cancelled."""
        self.wake(position)
        for other in list(self._book.open.values()):
            if other.underlying == position.underlying and (other.shares or other.resting_stops):
                self.wake(other)

    def wake_idle(self) -> None:
        for position in list(self._book.open.values()):
            if position.id not in self._workers:
                self.wake(position)

    def wake_all(self) -> None:
        for position in list(self._book.open.values()):
            self.wake(position)

    async def _cycle(self, position_id: int) -> bool:
        if done := await self._workers[position_id].cycle():
            del self._workers[position_id]
        return done
