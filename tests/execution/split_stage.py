"""Positions as plain values, and a book that is shown the broker's holdings after a split."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

from engine.common.clock import SteppedClock
from engine.domain.broker import BrokerLeg, BrokerOrder, Holding, OrderRequest
from engine.domain.calendar import NEW_YORK
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import Asset
from engine.domain.legs import Leg, Side
from engine.domain.order import Order, State
from engine.domain.position import Adjustment, Position
from engine.execution.book import PositionBook
from engine.execution.outside import Outside
from engine.execution.splits import SplitBooker
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from tests.execution.stage import option

NOW = datetime(2026, 6, 10, 10, tzinfo=NEW_YORK)
YESTERDAY = NOW - timedelta(1)
WHOLE_SHARES = Asset("SPY", True, Decimal(1), Decimal(1), Decimal("0.01"))
WHEEL = ExitPlan(wheel=True, secured=True)


def put(strike, day=17, root="SPY"):
    return option(Decimal(str(strike)), "P", day, root)


def call(strike, day=17, root="SPY"):
    return option(Decimal(str(strike)), "C", day, root)


def leg(symbol, qty):
    return Leg(symbol, Side.BUY if qty > 0 else Side.SELL)


def fill(qty, price, at=YESTERDAY, stop=None, symbol="SPY"):
    """An order of ours in shares. A purchase is an entry."""
    request = OrderRequest(f"{qty} {at}", (leg(symbol, qty),), abs(qty), None, qty > 0, stop=stop)
    order = Order(request, Purpose.ENTRY if qty > 0 else Purpose.EXIT, "", at, at)
    return replace(order, state=State.FILLED, filled_qty=abs(qty), filled_price=Decimal(price))


def shares(qty, price=100, *sales, id=1, seen=1, at=YESTERDAY, symbol="SPY"):
    """Bought outright. `seen` is the ratio of a split that prices have shown."""
    legs, orders = (leg(symbol, qty),), (fill(qty, price, at, symbol=symbol), *sales)
    position = Position(id, "spot", symbol, legs, qty, Decimal(price), at, ExitPlan())
    return replace(position, orders=orders, asset=WHOLE_SHARES, price_ratio=Decimal(seen))


def options(held, id=1, seen=1, **fields):
    legs, qty = tuple(leg(*each) for each in held.items()), max(map(abs, held.values()))
    position = Position(id, "spread", "SPY", legs, qty, Decimal(-1), YESTERDAY, ExitPlan())
    position = replace(position, price_ratio=Decimal(seen), **fields)
    return changed(position, *(("adopted", *each, 0) for each in held.items()))


def changed(position, *changes):
    added = (Adjustment(*terms, Decimal(cash_usd)) for *terms, cash_usd in changes)
    return replace(position, adjustments=(*position.adjustments, *added))


def stock(qty, cost, price=None, symbol="SPY"):
    """The broker's holding, from the cost and the price of one share."""
    qty = Decimal(qty)
    return {symbol: Holding(symbol, qty, qty * Decimal(cost), price and qty * price)}


def contracts(held):
    return {s: Holding(s, Decimal(qty), Decimal(qty * 100), None) for s, qty in held.items()}


def by_hand(symbol, qty, price=1):
    size, price = abs(Decimal(qty)), Decimal(price)
    legs = (BrokerLeg(symbol, leg(symbol, Decimal(qty)).side, size, price),)
    return BrokerOrder(symbol, "", "filled", legs, size, size, price, None, NOW, NOW)


def swapped(old, new):
    """The changes by which a split replaces contracts."""
    moves = [*((symbol, -qty) for symbol, qty in old.items()), *new.items()]
    return [("split", *each, 0) for each in moves]


class Books:
    """`theirs` is what the account holds that is not ours. Its ledger is never flushed."""

    def __init__(self, *positions, theirs=None):
        clock, ledger = SteppedClock(NOW), Ledger(Path("ledger.db"), "SIM", "", None, None)
        self.events = []
        ledger.listeners.append(self.events.append)
        journal = Journal(ledger, clock)
        self.book = PositionBook(clock, ledger, journal)
        self.book.open.update({each.id: each for each in positions})
        self._first = positions
        self._known = Outside(NOW, {s: Decimal(qty) for s, qty in (theirs or {}).items()})
        self._splits = SplitBooker(clock, journal, self.book, self._apply)

    def _apply(self, explanation):
        for id, adjustment in explanation.adjustments:
            position = self.book.open[id]
            self.book.put(replace(position, adjustments=(*position.adjustments, adjustment)))

    def read(self, at_broker, *orders_by_hand):
        self._known = self._splits.book(at_broker, self._known, list(orders_by_hand))
        return self

    def read_records(self, at_broker, reported):
        self._known = self._splits.book_recorded(at_broker, self._known, reported)
        return self

    @property
    def theirs(self):
        return self._known.holdings

    @property
    def changes(self):
        """What has been booked, by position."""
        booked = defaultdict(list)
        for first in self._first:
            for each in self.book.get(first.id).adjustments[len(first.adjustments) :]:
                booked[first.id].append((each.cause, each.symbol, each.qty, each.cash_usd))
        return dict(booked)

    @property
    def told(self):
        return [(each.kind, each.subject, each.text) for each in self.events]
