"""The positions that pounce owns, and what else the broker holds. Every change is saved."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from typing import Protocol

from engine.common.clock import Clock
from engine.common.figures import usd
from engine.domain.broker import Account, BrokerOrder, Holding
from engine.domain.calendar import market_day
from engine.domain.decision import Status
from engine.domain.event import CLOSING_PART, CLOSING_SOME_LEGS, ROLL_FILLED
from engine.domain.leg_change import LegChange
from engine.domain.legs import ZERO, Leg, Side, describe, net_multiplier, price_words
from engine.domain.position import Closing, Position, units_in
from engine.domain.quantity import Qty, exact, qty_text
from engine.domain.regroup import regrouped
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger

_LONGEST_COOLDOWN = timedelta(days=7)


def outcome_words(position: Position) -> str:
    rule = position.exit_rule.replace("_", " ")
    return f"{rule}; P&L {usd(position.pnl_usd)} {position.pnl_basis}"


def _least_shares(position: Position) -> Decimal:
    """What it has left if the broker has applied a reverse split that only prices have shown."""
    symbol = position.underlying
    sales = (o for o in position.orders if o.request.legs == (Leg(symbol, Side.SELL),))
    sold = sum(each.filled_qty for each in sales)
    return (position.shares + sold) * min(position.unadjusted_ratio, Decimal(1)) - sold


class AccountSource(Protocol):
    """Where the account's figures come from: the reconciler, or a backtest's broker."""

    @property
    def account(self) -> Account | None: ...

    @property
    def problems(self) -> tuple[str, ...]:
        """What makes its figures unsafe to add risk on."""

    def age_s(self) -> float: ...

    async def sync(self, max_age_s: float = 0) -> None: ...


class PositionBook:
    def __init__(self, clock: Clock, ledger: Ledger, journal: Journal) -> None:
        self._clock = clock
        self._ledger = ledger
        self._journal = journal
        self.open: dict[int, Position] = {}
        self._closed: dict[int, Position] = {}
        self._day: date | None = None  # on which older closes were last dropped
        self.last_spot: dict[str, Position] = {}  # the latest to close in each symbol
        # Not ours, as of the last reconciliation.
        self.outside_holdings: tuple[Holding, ...] = ()
        self.outside_orders: tuple[BrokerOrder, ...] = ()
        # Symbols on which the broker differs for no known cause: what we expect, and what it has.
        self.drift: dict[str, tuple[Decimal, Decimal]] = {}
        # Stocks whose shares and options both differ, and since when. Shares that an option has
        # delivered can hide a split, so a position's own number of them is in doubt.
        self.uncounted: dict[str, datetime] = {}
        # Told the position as it was, if it was open, and as it is.
        self.listeners: list[Callable[[Position | None, Position], None]] = []

    async def load(self) -> None:
        self.open.update({each.id: each for each in await self._ledger.read.open_positions()})

    async def load_closed(self) -> None:
        """Those that a cooldown may depend on."""
        since, self._day = self._clock.now() - _LONGEST_COOLDOWN, market_day(self._clock.now())
        positions = await self._ledger.read.positions_since(since)
        for position in sorted(positions, key=lambda each: each.id):
            if position.closed_at:
                self._closed[position.id] = position
                self._keep_if_spot(position)

    def _keep_if_spot(self, position: Position) -> None:
        if position.asset and position.closed_at and position.ever_held:
            self.last_spot[position.underlying] = position

    def closed_today(self) -> list[Position]:
        """In the order that they closed."""
        today = market_day(self._clock.now())
        closed = {
            id: position
            for id, position in self._closed.items()
            if position.closed_at and market_day(position.closed_at) == today
        }
        # Older ones go only once a day, since one that was just restored may not be on disk yet.
        if today != self._day:
            self._closed, self._day = closed, today
        return sorted(closed.values(), key=lambda each: each.closed_at or each.opened_at)

    @property
    def round_the_clock(self) -> bool:
        """Whether any open position trades at every hour."""
        return any(position.instrument.round_the_clock for position in self.open.values())

    def get(self, id: int) -> Position | None:
        return self.open.get(id) or self._closed.get(id)

    async def recall(self, id: int) -> Position | None:
        """Like `get`, but it also finds old positions, whose orders the broker may still report."""
        if self.get(id) is None:
            stored = await self._ledger.read.position(id)
            if stored and self.get(id) is None:
                self._closed[id] = stored
        return self.get(id)

    async def until(self, done: Callable[[], bool], seconds: float) -> None:
        """Wait for the book to reach a state, for at most this long."""
        reached = asyncio.Event()

        def look(*_: object) -> None:
            if done():
                reached.set()

        look()
        self.listeners.append(look)
        try:
            await self._clock.wait(reached, seconds)
        finally:
            self.listeners.remove(look)

    def put(self, position: Position) -> None:
        before = self.open.get(position.id)
        if position.entry_until and not position.next_step(position.approved.qty):
            position = position.with_entry_ended("")
        position = self._regrouped(position)
        if position.closed_at and not position.finished:
            position = replace(position, closed_at=None)
            self._journal.alarm(
                f"reopened-{position.id}",
                f"An order of #{position.id} turned up after it had been given up for lost. "
                "pounce owns the position again.",
                position.id,
            )
        if position.finished and not position.ever_held and not position.closed_at:
            position = replace(position, closed_at=self._clock.now())
            self._journal.restate(position.id, Status.UNFILLED, position.entry_note)
        if position.entered_qty > (self.get(position.id) or position).entered_qty:
            self._note_entry(position)
        into, out_of = (
            (self._closed, self.open) if position.closed_at else (self.open, self._closed)
        )
        out_of.pop(position.id, None)
        into[position.id] = position
        self._keep_if_spot(position)
        self._ledger.save_position(position)
        for listener in self.listeners:
            listener(before, position)

    def _regrouped(self, position: Position) -> Position:
        after = regrouped(position, self.open.get(position.id), self._clock.now())
        change = position.change
        if change and change.old_legs and not after.change:
            self._note_roll(change, position, made=after.legs == change.legs)
        if after.legs != position.legs:
            price = price_words(after.entry_price, after.legs)
            text = f"it now holds {describe(after.legs)} ×{qty_text(after.qty)}, at {price} in all"
            self._journal.note("position", text, position.id)
        return after

    def _note_roll(self, change: LegChange, position: Position, made: bool) -> None:
        cash_usd = sum((each.cash_usd for each in position.orders[change.first_order :]), ZERO)
        price = price_words(-cash_usd / change.qty / net_multiplier(change.legs))
        text = f"{ROLL_FILLED.format(position.id)} at {price}" if made else position.entry_note
        self._journal.restate(change.decision, Status.FILLED if made else Status.UNFILLED, text)

    def _note_entry(self, position: Position) -> None:
        if not (self.get(position.id) or position).entered_qty:
            self._journal.count(position.lane, "filled")
        self._journal.restate(
            position.id,
            Status.FILLED,
            f"{qty_text(position.entered_qty)} of {qty_text(position.approved_qty)} filled "
            f"at {price_words(position.entry_price, position.legs)}",
        )

    def begin_exit(self, position: Position, closing: Closing, why: str) -> None:
        """Record an exit that has been decided. The position's worker then carries it out."""
        self._journal.note("position", self._exit_text(position, closing, why), position.id)
        self.put(replace(position.with_entry_ended("an exit began"), closing=closing))

    def _exit_text(self, position: Position, closing: Closing, why: str) -> str:
        name = describe(replace(position, closing=closing).closing_legs or position.legs)
        if closing.keep_qty:
            return f"{CLOSING_PART.format(qty_text(closing.keep_qty))} of {name}: {why}"
        if any(symbol in position.held for symbol in closing.keep):
            return f"{CLOSING_SOME_LEGS.format(name)}: {why}"
        return f"closing all of {name}: {why}"

    def close(self, position: Position) -> None:
        """Close a finished position, once the broker too shows it flat."""
        text = outcome_words(position)
        self._journal.note("position", f"{describe(position.legs)} is flat: {text}", position.id)
        self._journal.restate(position.id, Status.CLOSED, text)
        self.put(replace(position, closed_at=self._clock.now()))
        for kind in ("stuck", "held", "blind", "changed"):
            self._journal.recovered(f"{kind}-{position.id}")

    def closable(self, position: Position, leg: Leg) -> Qty:
        """The units of a closing leg that the broker would accept: what it holds, less what
        outside orders have tied up."""
        expected, actual = self.drift.get(leg.symbol, (0, 0))
        sign = -leg.side.sign
        theirs = sum(each.qty for each in self.outside_holdings if each.symbol == leg.symbol)
        tied_up = sum(
            ((order.qty or 0) - order.filled_qty) * each.ratio
            for order in self.outside_orders
            for each in order.legs
            if (each.symbol, each.side) == (leg.symbol, leg.side)
        )
        held = position.held.get(leg.symbol, 0) + theirs + actual - expected
        free = sign * held - tied_up
        # Shares bought outright and shares owed after an assignment are one holding at the broker,
        # which refuses an order that crosses zero. So shares owed are bought back in two orders.
        others = (each for each in self.open.values() if each.id != position.id)
        net = free + sign * sum(each.held.get(leg.symbol, 0) for each in others)
        most = min(free, net) if net > 0 or leg.side is Side.SELL else free
        if leg.symbol in (*self.drift, *self.uncounted) and position.only_has_shares:
            most = min(most, _least_shares(position))
        return units_in(exact(max(most, 0)), leg)

    def digest(self, without: int) -> str:
        """Changes whenever the risk that a position's entry was gated against does."""
        ours = [
            (position.id, sorted(position.held.items()), position.pending_qty, position.change)
            for position in self.open.values()
            if position.id != without
        ]
        holdings = [(holding.symbol, holding.qty) for holding in self.outside_holdings]
        orders = [order.id for order in self.outside_orders]
        return sha256(repr((ours, holdings, orders)).encode()).hexdigest()
