"""Times, legs, orders and positions as plain values, which the set-ups build theirs from."""

from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from engine.domain.broker import BrokerLeg, BrokerOrder
from engine.domain.calendar import NEW_YORK
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import Leg, Side
from engine.domain.order import Order, State
from engine.domain.position import Position


def june(day, hour=10, minute=0, second=0):
    return datetime(2026, 6, day, hour, minute, second, tzinfo=NEW_YORK)


NOW = june(8)  # a Monday


def ago(seconds=0, now=NOW, **time):
    return now - timedelta(seconds=seconds, **time)


def buy(symbol):
    return (Leg(symbol, Side.BUY),)


def sell(symbol):
    return (Leg(symbol, Side.SELL),)


SHARES = buy("SPY")


def position_of(legs, qty, price, at=NOW, id=1, lane="spread", **fields):
    """It has no exits, and holds nothing until it has orders or adjustments."""
    symbol = legs[0].instrument.underlying
    return replace(Position(id, lane, symbol, legs, qty, Decimal(price), at, ExitPlan()), **fields)


def filled_order(request, purpose, price, at=NOW, rule=""):
    """As our book has it."""
    order = Order(request, purpose, rule, at, at, state=State.FILLED)
    return replace(order, filled_qty=request.qty, filled_price=Decimal(price))


def broker_order(id, client_id, status, legs, qty, filled, price, at, closes=(), **terms):
    """As the broker lists it. `price` is the net price, and `closes` the symbols that it closes."""
    seen = tuple(
        BrokerLeg(
            leg.symbol, leg.side, filled, price and abs(price), opening=leg.symbol not in closes
        )
        for leg in legs
    )
    fill = filled, price if filled else None
    return replace(BrokerOrder(id, client_id, status, seen, qty, *fill, None, at, at), **terms)


def changes(position):
    return [(each.cause, each.symbol, each.qty, each.cash_usd) for each in position.adjustments]


def qty_changes(position):
    return [each[:3] for each in changes(position)]
