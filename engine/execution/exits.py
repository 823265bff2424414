"""The orders of a decided exit: limits that escalate, then market orders, until it is flat.

Nothing here waits for a gate, a model or the ledger.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.domain.broker import OrderRequest
from engine.domain.calendar import market_day
from engine.domain.client_id import Purpose
from engine.domain.instrument import instrument_of
from engine.domain.legs import Legs, Side, describe, in_lowest_terms, natural_price, quoted
from engine.domain.market import Quote
from engine.domain.order import Order, State
from engine.domain.policy import Policy
from engine.domain.position import Closing, Position
from engine.domain.quantity import unsigned
from engine.domain.ticker import settles_in_cash
from engine.execution.book import PositionBook
from engine.execution.exit_orders import are_options, exit_limit, next_part, width_of
from engine.execution.gateway import OrderGateway
from engine.execution.latches import Latches
from engine.execution.reconciler import Reconciler
from engine.execution.workers import NewOrder, Wait
from engine.ledger.journal import Journal
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets

_QUOTE_AGE_S = 5
_REFRESH_WAIT_S = 1
_SPLIT_WAIT_S = 10
_LONGEST_BACKOFF_S = 30
_MARKET_STEPS = 3  # a market order is given this many steps to fill
_STUCK_S, _STUCK_AGAIN_S = 120, 300


def _at_any_price(position: Position, closing: Closing) -> bool:
    """A whole spread cannot lose more than its width by waiting, unless expiry brings shares."""
    assignable = closing.purpose is Purpose.EXPIRY and not settles_in_cash(position.underlying)
    return assignable or closing.purpose is Purpose.OPERATOR or not position.intact


class Exits:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        journal: Journal,
        book: PositionBook,
        gateway: OrderGateway,
        feed: QuoteFeed,
        markets: Markets,
        latches: Latches,
        reconciler: Reconciler,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._journal = journal
        self._book = book
        self._gateway = gateway
        self._feed = feed
        self._latches = latches
        self._markets = markets
        self._reconciler = reconciler

    def _halted(self, closing: Closing | Order) -> bool:
        return self._latches.halted and not closing.purpose.survives_kill

    def wants(self, position: Position, order: Order) -> bool:
        closing = position.closing
        if closing is None or closing.rule != order.rule or self._halted(order):
            return False
        if closing.limit:
            return order.at >= closing.since
        if self.rests(position):
            return True
        steps = _MARKET_STEPS if order.request.limit is None else 1
        return self._since(order.at) < steps * self._policy().exit_step_s

    def _above_width(self, position: Position, legs: Legs) -> bool:
        width, quotes = width_of(legs, position.legs), self._feed.fresh(leg.symbol for leg in legs)
        return width is not None and quoted(legs, quotes) and natural_price(legs, quotes) > width

    def rests(self, position: Position) -> bool:
        """Whether its exit waits at its worst price, while the market asks for more."""
        closing = position.closing
        if closing is None or _at_any_price(position, closing) or not position.unsettled:
            return False
        request = position.unsettled[-1].request
        at_width = request.limit == width_of(request.legs, position.legs)
        return at_width and self._above_width(position, request.legs)

    def _since(self, moment: datetime) -> float:
        return (self._clock.now() - moment).total_seconds()

    def _working_since(self, position: Position, closing: Closing) -> datetime | None:
        """When its orders could first go today. None while they cannot."""
        if self._halted(closing):
            return None
        if position.instrument.round_the_clock:
            return closing.since
        now = self._clock.now()
        session = self._markets.calendar.current_or_next(now)
        if session is None or now < session.open:
            return None
        return max(closing.since, session.open)

    def is_due(self, position: Position) -> bool:
        """Whether it has an exit whose orders can go now."""
        return bool(position.closing and self._working_since(position, position.closing))

    def check_deadline(self, position: Position, worker_started_at: datetime) -> None:
        """Raise an alarm about an exit that is stuck."""
        closing = position.closing
        start = self._working_since(position, closing) if closing else None
        if closing is None or closing.limit or start is None or self._since(start) < _STUCK_S:
            return
        earlier = [order.state for order in position.orders if order.at < worker_started_at]
        if earlier[-1:] == [State.FILLED] and self._since(worker_started_at) < _STUCK_S:
            return  # Nothing had failed when the engine went down.
        if next_part(position, closing.keep_qty, self._feed.fresh(position.held), 0, closing.keep):
            last = position.orders[-1] if position.orders else None
            order = f" Its last order is {last.state}. {last.note}".rstrip() if last else ""
            if position.resting_stops:
                order = " The broker has not confirmed the cancel of its stop, which comes first."
            elif self.rests(position):
                order = (
                    " It offers the most that holding the spread can cost, and the market "
                    f"asks for more. `close {position.id}` would pay that."
                )
            self._journal.alarm(
                f"stuck-{position.id}",
                f"#{position.id} {describe(position.legs)} is not closed after "
                f"{self._since(start) / 60:.0f} minutes; pounce keeps trying.{order}",
                position.id,
                again_s=_STUCK_AGAIN_S,
            )

    async def next_order(self, position: Position) -> NewOrder | Wait:
        if (closing := position.closing) is None:
            return Wait.LONG
        done = closing.keep_qty and position.sellable(position.qty - closing.keep_qty) <= 0
        done = done and not (position.keeps_shares and position.loose and not closing.keep)
        if done or (position.held and set(closing.keep).issuperset(position.held)):
            self._book.put(replace(position, closing=None))
            return Wait.LONG
        if closing.limit and (over := self._limit_order_over(position, closing)):
            self._journal.note("position", f"the close at your limit is over: {over}", position.id)
            self._book.put(replace(position, closing=None))
            return Wait.LONG
        if closing.since > (now := self._clock.now()):  # The clock has been set back.
            self._book.put(replace(position, closing=replace(closing, since=now)))
            return Wait.SHORT
        if (start := self._working_since(position, closing)) is None or self._gateway.wrong_account:
            return Wait.LONG
        tried = [o for o in position.orders if not o.request.opening and start <= o.at <= now]
        if self._backing_off(tried):
            return Wait.SHORT
        await self._refresh(position, start)
        if self._book.open.get(position.id) is not position or self._may_be_split(position, start):
            return Wait.SHORT
        sent = [order for order in tried if order.state is not State.UNSENT]
        return self._order(position, closing, sent) or Wait.LONG

    def _limit_order_over(self, position: Position, closing: Closing) -> str:
        """How the one order at the operator's limit ended, if the broker has had it."""
        own = (o for o in position.orders if o.rule == closing.rule and o.at >= closing.since)
        ended = (o for o in own if o.state not in (State.UNSENT, State.LOST))
        return next((f"its order was {o.state}. {o.note}".rstrip(" .") for o in ended), "")

    def repeat_order(self, position: Position, order: Order) -> NewOrder:
        return NewOrder(order, self._gateway.authorizations.for_exit(position, order.request))

    def _backing_off(self, tried: list[Order]) -> bool:
        failed = 0
        for order in tried:
            failed = failed + 1 if order.state in (State.REJECTED, State.UNSENT) else 0
        return bool(failed) and self._since(tried[-1].at) < min(2**failed, _LONGEST_BACKOFF_S)

    def _may_be_split(self, position: Position, start: datetime) -> bool:
        """Whether it holds shares from an earlier day, which are not counted since the open.

        A split may have changed their number, so the exit waits a few seconds to learn of it.
        """
        stock, now = instrument_of(position.underlying), self._clock.now()
        if not (position.underlying in position.held and stock.has_corporate_actions):
            return False
        session = self._markets.calendar.current_or_next(now)
        if session is None or position.opened_at >= session.open:
            return False
        if since := self._book.uncounted.get(position.underlying):
            return self._since(max(since, session.open)) < _SPLIT_WAIT_S
        unread = self._reconciler.age_s() > self._since(session.open)
        return unread and self._since(start) < _SPLIT_WAIT_S

    async def _refresh(self, position: Position, start: datetime) -> None:
        """Read stale quotes again, and a holding that may have changed, unless that takes long."""
        quotes = map(self._feed.quotes.get, position.held)
        stale = not all(quote and self._since(quote.at) <= _QUOTE_AGE_S for quote in quotes)
        unread = position.unread_fee_qty or self._may_be_split(position, start)
        if not (stale or unread):
            return
        done = asyncio.Event()

        async def read() -> None:
            with suppress(PounceError):
                if stale:
                    await self._feed.poll(position.held)
                if unread:
                    await self._reconciler.sync()
            done.set()

        task = asyncio.create_task(read())
        try:
            await self._clock.wait(done, _REFRESH_WAIT_S)
        finally:
            task.cancel()

    def _last_prices(self, legs: Legs) -> dict[str, Quote]:
        """The last quotes, however old, or the broker's mark for a lone leg never quoted."""
        symbol, quotes = legs[0].symbol, self._feed.quotes
        holding = self._reconciler.at_broker.get(symbol)
        if len(legs) > 1 or symbol in quotes or not (holding and holding.value_usd):
            return quotes
        mark = holding.value_usd / holding.qty / legs[0].instrument.multiplier
        return {symbol: Quote(mark, mark, self._clock.now())}

    def _limit(
        self, position: Position, closing: Closing, legs: Legs, tried: list[Order]
    ) -> Decimal | None:
        """None is a market order."""
        tries, asset = sum(bool(order.broker_id) for order in tried), position.asset
        any_price = _at_any_price(position, closing)
        if tried and tried[-1].request.limit is None:
            # The broker refuses a market order in a contract with no bid, so the two alternate,
            # and the limit must be able to pay what the market order would have.
            last = self._last_prices(legs)
            return exit_limit(legs, last, tries, tries + 1, asset, any_price, position.legs)
        limit_tries = self._policy().exit_limit_tries * (1 if closing.urgent else 2)
        # A refused order does not count as a try, but endless refusals must not stall the exit.
        spent = len(tried) >= 2 * limit_tries
        quotes = self._feed.fresh(leg.symbol for leg in legs)
        limit = exit_limit(
            legs, quotes, tries, 0 if spent else limit_tries, asset, opened=position.legs
        )
        refused = bool(tried) and tried[-1].state is State.REJECTED
        stalled = refused and not self._above_width(position, legs)
        if limit is not None or stalled or any_price:
            return limit
        return width_of(legs, position.legs)

    def _could_double(self, position: Position, lost: OrderRequest) -> bool:
        """Whether the broker would still take this exit once another had done its work.

        It refuses only to close more contracts than the account holds.
        """
        others = [each.held for each in self._book.open.values() if each.id != position.id]
        others += [{each.symbol: each.qty} for each in self._book.outside_holdings]
        if position.entry_until or position.pending_qty or not are_options(lost.legs):
            return True
        return any(
            lost.qty * leg.ratio < unsigned(position.held.get(leg.symbol, 0))
            or any(leg.symbol in held for held in others)
            for leg in lost.legs
        )

    def lost_id(self, position: Position) -> str | None:
        """The client id of a lost exit or stop that may still reach the broker. The next of either
        takes the same id, so that the broker accepts only one of the two."""
        for order in position.all_orders:
            lost = order.state is State.LOST and not order.request.opening
            if lost and self._could_double(position, order.request):
                return order.request.client_id
        return None

    def _next_id(self, position: Position, purpose: Purpose) -> str:
        """An unsent exit keeps its id, since an engine that crashed may have sent it unrecorded."""
        if lost_id := self.lost_id(position):
            return lost_id
        for last in position.orders[-1:]:
            unsent = last.state is State.UNSENT and last.purpose is purpose
            if unsent and self._could_double(position, last.request):
                return last.request.client_id
        return self._gateway.next_id(position, purpose)

    def _order(self, position: Position, closing: Closing, tried: list[Order]) -> NewOrder | None:
        quotes = self._feed.fresh(position.held)
        part = next_part(
            position, closing.keep_qty, quotes, 0 if closing.limit else len(tried), closing.keep
        )
        today = market_day(self._clock.now())
        if part is None or any((leg.instrument.expiry or today) < today for leg in part[0]):
            return None
        legs, qty = part
        blocked = {leg.side for leg in legs if not self._book.closable(position, leg)}
        if blocked == {Side.SELL} and not (closing.keep_qty or closing.limit):
            # A long leg that is missing or tied up must not keep the shorts open.
            legs = tuple(leg for leg in legs if leg.side is Side.BUY) or legs
        legs, qty = in_lowest_terms(legs, qty)
        alike = [order for order in tried if set(order.request.legs) == set(legs)]
        limit = closing.limit or self._limit(position, closing, legs, alike)
        free_qty = position.sellable(
            min(qty, *(self._book.closable(position, leg) for leg in legs))
        )
        if not free_qty and not are_options(legs):
            return None
        # If no contract seems free it asks for all, since the broker's refusal costs nothing.
        qty = free_qty or qty
        client_id = self._next_id(position, closing.purpose)
        request = OrderRequest(client_id, legs, qty, limit, opening=False)
        order = self._gateway.draft(request, closing.purpose, closing.rule, quotes)
        return NewOrder(order, self._gateway.authorizations.for_exit(position, request))
