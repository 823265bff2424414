"""Positions as plain values, and a book that is shown the broker's holdings after a split."""

from dataclasses import replace
from decimal import Decimal

from engine.common.clock import SteppedClock
from engine.domain.broker import Holding, OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import Asset
from engine.domain.legs import Leg, Side
from engine.domain.position import Adjustment
from engine.execution.outside import Outside
from engine.execution.reconciler import Reconciler
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets
from engine.settings.loading import policy_of
from tests.execution.parts import Parts
from tests.execution.stage import option
from tests.execution.values import broker_order, changes, filled_order, june, position_of

NOW, YESTERDAY = june(10), june(9)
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
    return filled_order(request, Purpose.ENTRY if qty > 0 else Purpose.EXIT, price, at)


def shares(qty, price=100, *sales, id=1, seen=1, at=YESTERDAY, symbol="SPY"):
    """Bought outright. `seen` is the ratio of a split that prices have shown."""
    orders = fill(qty, price, at, symbol=symbol), *sales
    fields = {"orders": orders, "asset": WHOLE_SHARES, "price_ratio": Decimal(seen)}
    return position_of((leg(symbol, qty),), qty, price, at, id, "spot", **fields)


def options(held, id=1, seen=1, **fields):
    legs, qty = tuple(leg(*each) for each in held.items()), max(map(abs, held.values()))
    position = position_of(legs, qty, -1, YESTERDAY, id, price_ratio=Decimal(seen), **fields)
    return changed(position, *(("adopted", *each, 0) for each in held.items()))


def changed(position, *moves):
    added = (Adjustment(*terms, Decimal(cash_usd)) for *terms, cash_usd in moves)
    return replace(position, adjustments=(*position.adjustments, *added))


def stock(qty, cost, price=None, symbol="SPY"):
    """The broker's holding, from the cost and the price of one share."""
    qty = Decimal(qty)
    return {symbol: Holding(symbol, qty, qty * Decimal(cost), price and qty * price)}


def contracts(held):
    return {s: Holding(s, Decimal(qty), Decimal(qty * 100), None) for s, qty in held.items()}


def by_hand(symbol, qty, price=1):
    size, legs = abs(Decimal(qty)), (leg(symbol, Decimal(qty)),)
    return broker_order(symbol, "", "filled", legs, size, size, Decimal(price), NOW)


def swapped(old, new):
    """The changes by which a split replaces contracts."""
    moves = [*((symbol, -qty) for symbol, qty in old.items()), *new.items()]
    return [("split", *each, 0) for each in moves]


class Books(Parts):
    """`theirs` is what the account holds that is not ours."""

    def __init__(self, ledger, *positions, theirs=None):
        super().__init__(ledger, SteppedClock(NOW))
        self.book.open.update({each.id: each for each in positions})
        self._first = positions
        self._known = Outside(NOW, {s: Decimal(qty) for s, qty in (theirs or {}).items()})
        clock, broker = self.clock, self.broker
        market = QuoteFeed(clock, policy_of, broker), Markets(broker, broker, clock)
        parts = ledger, self.journal, self.book, self.gateway, *market, self.latches
        self._splits = Reconciler(clock, policy_of, broker, broker, *parts)._splits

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
        booked = {p.id: changes(self.book.get(p.id))[len(p.adjustments) :] for p in self._first}
        return {id: each for id, each in booked.items() if each}
