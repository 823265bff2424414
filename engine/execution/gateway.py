"""Every order leaves through `send`, and every report of one comes in through `see`."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from engine.brokers.protocols import Broker, BrokerError, Refused, Throttled
from engine.common.clock import Clock
from engine.domain.broker import BrokerOrder, OrderRequest
from engine.domain.client_id import ClientId, Purpose, parse_client_id
from engine.domain.legs import closing, mid_price, natural_price, price_words, quoted
from engine.domain.market import Quote
from engine.domain.order import Order, State
from engine.domain.position import Closing, Position
from engine.domain.quantity import exact, qty_text
from engine.domain.split import with_split_shown_by
from engine.execution.authorization import Authorization, Authorizations, Unauthorized
from engine.execution.book import PositionBook
from engine.execution.latches import Latches
from engine.ledger.codec import storable
from engine.ledger.database import LedgerError
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger

CANCEL_AGAIN_S, PENDING_CANCEL_AGAIN_S = 3, 15
_CANCEL_ALARM_S, _LONGEST_CANCEL_AGAIN_S = 60, 300
_ACCOUNT_WAIT_S = 1


def _ids_of(position: Position) -> list[ClientId]:
    return [id for each in position.all_orders if (id := parse_client_id(each.request.client_id))]


def exit_shown_by(position: Position, order: Order) -> Closing:
    """The exit that an order was sent for, where no ledger says. It may be of a part only."""
    if order.is_stop:  # It is beyond pounce's own stop, which closes everything.
        return Closing(order.rule, Purpose.EXIT, order.at)
    request, root = order.request, position.underlying
    sells_shares = request.legs[0].symbol == root
    whole = set(request.legs) == set(closing(position.option_legs or position.legs))
    keep_qty = exact(max(position.qty - (request.qty - order.filled_qty), 0)) if whole else 0
    if not position.keeps_shares:
        return Closing(order.rule, order.purpose, order.at, keep_qty)
    if sells_shares and not whole:  # Those that cover a call stay.
        keep_qty = position.qty
    keeps = not sells_shares and order.purpose is not Purpose.OPERATOR
    return Closing(order.rule, order.purpose, order.at, keep_qty, keep=(root,) * keeps)


class OrderGateway:
    def __init__(
        self,
        clock: Clock,
        broker: Broker,
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        latches: Latches,
    ) -> None:
        self._clock = clock
        self._broker = broker
        self._ledger = ledger
        self._journal = journal
        self._book = book
        self._latches = latches
        self.authorizations = Authorizations(book, clock)
        self.in_flight: set[str] = set()
        self.wrong_account = ""  # why no order may go, while the broker answers for another
        # The positions taken over from a lost ledger, by the start of their client ids.
        self.inherited: dict[str, int] = {}
        self._cancelling_since: dict[str, datetime] = {}

    async def load(self) -> None:
        self.inherited = await self._ledger.read.state("inherited", dict[str, int]) or {}

    def inherit(self, prefix: str, position_id: int) -> None:
        self.inherited[prefix] = position_id
        self._ledger.save_state("inherited", self.inherited)

    def next_id(self, position: Position, purpose: Purpose) -> str:
        """A position keeps the ids that it began with, so its orders can always be found."""
        # An exit may go unrecorded, so the next start must arrive at the same id for it.
        start = self._ledger.start if purpose is Purpose.ENTRY else ""
        first = ClientId(self._ledger.id, position.id, purpose, 0, start)
        last = max(_ids_of(position), key=lambda id: id.number, default=first)
        return str(replace(last, purpose=purpose, number=last.number + 1))

    def see_account(self, number: str) -> None:
        """Take in the number of the account that the broker answers for."""
        if number == (ours := self._ledger.account):
            self.wrong_account = ""
            self._journal.recovered("other-account")
            return
        self.wrong_account = (
            f"The broker now answers for account {number}, not {ours}. Stop this engine and start "
            "another."
        )
        self._journal.alarm("other-account", f"{self.wrong_account} No order is sent meanwhile.")

    async def _confirm_account(self, position: Position) -> None:
        """A paper account can be reset at any moment. With no quick answer, the last one stands,
        so that an exit is not held up."""
        last, now = position.orders[-1] if position.orders else None, self._clock.now()
        cancelled_at = last.cancel_asked_at if last and last.state is State.CANCELED else None
        if cancelled_at and (now - cancelled_at).total_seconds() <= CANCEL_AGAIN_S:
            return  # Only our own account could have cancelled that order.
        with suppress(BrokerError, TimeoutError):
            async with asyncio.timeout(_ACCOUNT_WAIT_S):
                self.see_account((await self._broker.account()).number)

    def draft(
        self, request: OrderRequest, purpose: Purpose, rule: str, quotes: Mapping[str, Quote]
    ) -> Order:
        now = self._clock.now()
        if not quoted(request.legs, quotes):
            return Order(request, purpose, rule, now, now)
        prices = mid_price(request.legs, quotes), natural_price(request.legs, quotes)
        return Order(request, purpose, rule, now, now, *prices)

    async def send(self, position: Position, order: Order, authorization: Authorization) -> None:
        """Send an order, and record the outcome in the book. One that is already there is sent
        again, or replaced if lost or unsent, under an id that the broker cannot accept twice."""
        request, earlier = order.request, position.order(order.request.client_id)
        again = earlier is not None and earlier.state is not State.UNSENT
        if earlier is None or earlier.state in (State.LOST, State.UNSENT):
            self._book.put(position.with_order(order))
            self._note(position.id, order, f"sending {order.terms}")
        self.in_flight.add(request.client_id)
        try:
            await self._confirm_account(position)
            if request.opening:
                await self._ledger.flush()
            elif order.is_stop and not self._ledger.problem:
                with suppress(LedgerError):  # The next start would find it by its client id.
                    await self._ledger.flush()
            self._admit(position.id, order, authorization)
            self.see(await self._broker.submit(request))
        except (LedgerError, Unauthorized, Refused) as error:
            # The first copy of an order that is being sent again may still land.
            if not again:
                rejected = isinstance(error, Refused) and not isinstance(error, Throttled)
                state = State.REJECTED if rejected else State.UNSENT
                self.conclude(position.id, request.client_id, state, str(error))
        except BrokerError as error:
            self._doubt(position.id, request.client_id, str(error))
        finally:
            self.in_flight.discard(request.client_id)
        self._latches.read()  # A kill that came meanwhile now has this order cancelled.

    def _admit(self, position_id: int, order: Order, authorization: Authorization) -> None:
        is_trial = self.authorizations.is_trial(authorization)
        self.authorizations.redeem(authorization, order.request)
        if self.wrong_account:
            raise Unauthorized(self.wrong_account)
        latches = self._latches.read()
        if order.request.opening:
            position = self._book.open[position_id]
            if is_trial:
                latches.pop("shadow", None)
            elif self._latches.shadowed(position.lane, position.underlying):
                latches.setdefault("shadow", "")
            if latches or position.entry_until is None:
                raise Unauthorized(f"stopped by {', '.join(latches) or 'the end of its entry'}")
        elif "kill" in latches and not order.purpose.survives_kill:
            raise Unauthorized("held by the kill switch")

    def _find(self, position_id: int, client_id: str) -> tuple[Position, Order] | None:
        position = self._book.get(position_id)
        order = position.order(client_id) if position else None
        return (position, order) if position and order else None

    def _doubt(self, position_id: int, client_id: str, why: str) -> None:
        if (found := self._find(position_id, client_id)) and found[1].state is State.UNKNOWN:
            position, order = found
            doubted = replace(order, sent_at=self._clock.now(), note=storable(why))
            self._book.put(position.with_order(doubted))
            if not order.note:  # An exit is sent again every few seconds of an outage.
                self._note(position_id, order, f"outcome unknown, asking the broker: {why}")

    def conclude(self, position_id: int, client_id: str, state: State, why: str) -> None:
        """Settle an order that the broker has never shown."""
        if (found := self._find(position_id, client_id)) and found[1].state is State.UNKNOWN:
            position, order = found
            self._note(position_id, order, f"{state}: {why}")
            self._book.put(position.with_order(order.moved(state, storable(why))))

    async def cancel(self, position_id: int, client_id: str) -> None:
        """Ask, and ask again if called again later. Only the order's status says how it ended."""
        found, now = self._find(position_id, client_id), self._clock.now()
        if found is None or found[1].settled or not found[1].broker_id or self.wrong_account:
            return
        position, order = found
        again_s: float
        again_s = PENDING_CANCEL_AGAIN_S if order.state is State.CANCELLING else CANCEL_AGAIN_S
        self._cancelling_since.setdefault(client_id, order.cancel_asked_at or now)
        # An exit that is stuck has an alarm of its own, and is too urgent to back off.
        entry = order.request.opening and not (order.request.closes and position.closing)
        if entry and (waited_s := self.cancelling_s(order)) >= _CANCEL_ALARM_S:
            again_s = min(waited_s / 2, _LONGEST_CANCEL_AGAIN_S)
            self._journal.alarm(
                f"cancel-{position_id}",
                f"The broker has not confirmed the cancel of #{position_id}'s entry "
                f"({order.terms}). It may still fill, and counts as risk. pounce keeps asking.",
                position_id,
            )
        if order.cancel_asked_at and (now - order.cancel_asked_at).total_seconds() < again_s:
            return
        self._book.put(position.with_order(replace(order, cancel_asked_at=now)))
        with suppress(BrokerError):
            await self._broker.cancel(order.broker_id)
        with suppress(BrokerError):
            if seen := await self._broker.order(client_id):
                self.see(seen)

    def cancelling_s(self, order: Order) -> float:
        """How long its cancel has gone unconfirmed."""
        now = self._clock.now()
        return (now - self._cancelling_since.get(order.request.client_id, now)).total_seconds()

    def owner_of(self, seen: BrokerOrder) -> int | None:
        """The id of its position, if the order is ours."""
        if (id := parse_client_id(seen.client_id)) is None:
            return None
        if id.prefix in self.inherited or id.ledger != self._ledger.id:
            return self.inherited.get(id.prefix)
        # An older copy of the ledger may have given its number to another position.
        ids = _ids_of(position) if (position := self._book.get(id.position)) else []
        return None if ids and ids[0].prefix != id.prefix else id.position

    def see(self, seen: BrokerOrder) -> bool:
        """Apply the broker's report of an order. False if no position in the book owns it."""
        id, position = parse_client_id(seen.client_id), self._book.get(self.owner_of(seen) or 0)
        if id is None or position is None:
            return False
        before = position.order(seen.client_id)
        if before is None:
            position, before = self._recover(position, id.purpose, seen)
        after = before.updated(seen)
        if (after.state, after.filled_qty) != (before.state, before.filled_qty):
            size = f"{qty_text(after.filled_qty)} of {qty_text(after.request.qty)}"
            price = price_words(after.filled_price, after.request.legs)
            fills = f", {size} at {price}" if after.filled_qty else ""
            self._note(position.id, after, f"{after.state}{fills}")
        if after.settled and seen.client_id in self._cancelling_since:
            del self._cancelling_since[seen.client_id]
            self._journal.recovered(f"cancel-{position.id}")
        if after.is_stop and after.filled_qty and not before.filled_qty:
            position = self._stopped_out(with_split_shown_by(position, after), after)
        if after != before:
            self._book.put(position.with_order(after))
        return True

    def _stopped_out(self, position: Position, stop: Order) -> Position:
        """With the exit that its stop has begun, unless one for all of it is under way."""
        old, qty = position.closing, stop.request.qty
        if any(each.request.qty > qty for each in position.resting_stops):
            return position  # A split can trigger a fraction's stop alone, so the other decides.
        if old and not (old.keep_qty or old.keep or old.limit) and stop.cancel_asked_at:
            return position
        self._journal.note("position", "its stop at the broker was triggered", position.id)
        closing = replace(exit_shown_by(position, stop), since=self._clock.now())
        if old and old.purpose.survives_kill and not old.limit:
            closing = replace(closing, purpose=old.purpose)
        elif self._latches.halted:  # A kill drops the exits that it holds.
            return position
        return replace(position.with_entry_ended("its stop was triggered"), closing=closing)

    def _recover(
        self, position: Position, purpose: Purpose, seen: BrokerOrder
    ) -> tuple[Position, Order]:
        """Rebuild an order that went out while the ledger could not record it."""
        rule = position.closing.rule if position.closing and not purpose.opens else purpose.value
        order = Order.found(seen, purpose, rule)
        request, purpose = order.request, order.purpose
        self._note(position.id, order, "found at the broker, and not in the ledger")
        # A kill drops the exits that it holds, so that their rules are read afresh.
        dropped = self._latches.halted and not purpose.survives_kill
        old = position.closing
        asked = old and old.purpose is Purpose.OPERATOR
        if dropped and old and not old.purpose.survives_kill:
            position = replace(position, closing=None)
        if not (
            position.closing or request.opening or order.is_stop or position.closed_at or dropped
        ):
            position = replace(position, closing=exit_shown_by(position, order))
        elif old and purpose is Purpose.ROLL and (old.since <= order.at or not asked):
            # That exit was over before the roll, or a rule chose it for the legs from before.
            position = replace(position, closing=None)
        return position, order

    def _note(self, position_id: int, order: Order, text: str) -> None:
        number = order.request.client_id.rpartition("-")[2]
        label = f"order {number} ({order.rule.replace('_', ' ')})"
        self._journal.note("order", f"{label} {text}", position_id)
