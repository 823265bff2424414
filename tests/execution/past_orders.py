"""Orders as the broker lists them, and the positions that are rebuilt from them."""

from decimal import Decimal
from itertools import count

from engine.domain.client_id import ClientId, Purpose, parse_client_id
from engine.execution.rebuild import from_orders
from tests.execution.stage import CALL
from tests.execution.values import NOW, broker_order, buy, sell

_numbers = count(1)


def order(purpose, legs, qty, price, at=NOW, *, filled=None, status="canceled", **terms):
    """It fills whole at its limit, a net price, unless `filled` says less."""
    qty, price, number = Decimal(qty), Decimal(price), next(_numbers)
    filled = qty if filled is None else Decimal(filled)
    id = ClientId("0123abcd", terms.pop("position", 1), purpose, number) if purpose else number
    closes = (terms.pop("closes", None),)
    fill = qty, filled, price, at
    return broker_order(str(number), str(id), status, legs, *fill, closes, limit=price, **terms)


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


def delivered(cause, symbol, qty, shares, strike):
    """The changes of an assignment or an exercise."""
    return [(cause, symbol, qty, 0), (cause, "SPY", shares, -shares * strike)]
