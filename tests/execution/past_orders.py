"""Orders as the broker lists them, and the positions that are rebuilt from them."""

from datetime import datetime
from decimal import Decimal
from itertools import count

from engine.domain.broker import BrokerLeg, BrokerOrder
from engine.domain.calendar import NEW_YORK
from engine.domain.client_id import ClientId, Purpose, parse_client_id
from engine.domain.legs import Leg, Side
from engine.execution.rebuild import from_orders
from tests.execution.stage import option

CALL = option(620, "C")
_numbers = count(1)


def june(day, minute=0):
    return datetime(2026, 6, day, 10, minute, tzinfo=NEW_YORK)


def buy(symbol):
    return (Leg(symbol, Side.BUY),)


def sell(symbol):
    return (Leg(symbol, Side.SELL),)


def order(purpose, legs, qty, price, at=None, *, filled=None, status="canceled", **terms):
    """It fills whole at its limit, a net price, unless `filled` says less."""
    qty, price, at, number = Decimal(qty), Decimal(price), at or june(8), next(_numbers)
    filled = qty if filled is None else Decimal(filled)
    id = ClientId("0123abcd", terms.pop("position", 1), purpose, number) if purpose else number
    closes = terms.pop("closes", None)
    seen = tuple(
        BrokerLeg(leg.symbol, leg.side, filled, abs(price), opening=leg.symbol != closes)
        for leg in legs
    )
    fill = filled, price if filled else None
    return BrokerOrder(str(number), str(id), status, seen, qty, *fill, price, at, at, **terms)


def entry(*terms, **more):
    return order(Purpose.ENTRY, *terms, **more)


def roll(*terms, **more):
    return order(Purpose.ROLL, *terms, **more)


def exit_order(*terms, **more):
    return order(Purpose.EXIT, *terms, **more)


def stop(*terms, **more):
    return order(Purpose.STOP, *terms, stop=Decimal(290), **more)


def by_hand(*terms, **more):
    return order(None, *terms, **more)


def covered_call(qty, call=CALL, filled=None):
    """Shares at 600, and calls at 3."""
    return entry(buy("SPY"), 100 * qty, 600), entry(sell(call), qty, -3, filled=filled)


def rebuilt(*orders):
    return from_orders(0, [(parse_client_id(each.client_id).purpose, each) for each in orders])


def changes(position):
    return [(each.cause, each.symbol, each.qty, each.cash_usd) for each in position.adjustments]


def delivered(cause, symbol, qty, shares, strike):
    """The changes of an assignment or an exercise."""
    return [(cause, symbol, qty, 0), (cause, "SPY", shares, -shares * strike)]
