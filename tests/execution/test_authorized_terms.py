"""The price and size that are authorized for a trade of several orders, or with ratios or fees."""

from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import pytest

from engine.common.clock import SteppedClock
from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.legs import ZERO, Leg, Side, closing
from engine.domain.market import Quote
from engine.domain.order import Order, State
from engine.domain.parked_trade import ParkedTrade
from engine.domain.position import Adjustment
from engine.domain.proposal import Proposal
from engine.domain.structure import Structure
from engine.domain.verdict import Verdict
from engine.execution.authorization import Authorizations, Unauthorized, worst_limit
from engine.execution.book import PositionBook
from tests.execution.stage import SPREAD, holding, option

AT = holding(SPREAD).opened_at
CALL = Leg(option(210, "C", root="AAPL"), Side.SELL)  # It trades in steps of 0.05.
LEGS, WORST = (Leg("AAPL", Side.BUY, 100), CALL), Decimal(198)
QUOTES = {CALL.symbol: Quote(Decimal("2.03"), Decimal("2.20"), AT)}
PROPOSAL = Proposal("AAPL", Structure.COVERED_CALL, LEGS, 2, WORST, QUOTES, 200)
UNFILLED = replace(holding(LEGS, 2, held={}), underlying="AAPL", worst_price=WORST)


def bought(position, symbol, qty, price):
    request = OrderRequest("old", (Leg(symbol, Side.BUY),), qty, None, opening=True)
    order = Order(request, Purpose.ENTRY, "entry", AT, AT, state=State.FILLED)
    return position.with_order(replace(order, filled_qty=qty, filled_price=Decimal(price)))


def authorizations_of(position):
    book = PositionBook(None, None, None)
    book.open[position.id] = position
    return Authorizations(book, SteppedClock(AT))


def check_most_closed(position, legs, most, more):
    authorizations = authorizations_of(position)
    within, beyond = (OrderRequest("new", closing(legs), qty, None, False) for qty in (most, more))
    authorizations.redeem(authorizations.for_exit(position, within), within)
    with pytest.raises(Unauthorized, match=r"^it would close more than is held$"):
        authorizations.redeem(authorizations.for_exit(position, beyond), beyond)


def test_a_covered_calls_two_limits_are_rounded_so_that_it_never_costs_more_than_approved():
    shares, call = UNFILLED.approved.steps
    # A bid of 2.03 is sure of only 2.00, and shares at 200.12 need 2.12 from the call.
    assert worst_limit(UNFILLED, shares, PROPOSAL) == Decimal("200.00")
    assert worst_limit(bought(UNFILLED, "AAPL", 200, "200.12"), call, PROPOSAL) == Decimal("-2.15")


def test_no_call_is_authorized_on_shares_that_have_since_been_sold():
    sold = Adjustment("closed outside", "AAPL", -100, ZERO)
    position = replace(bought(UNFILLED, "AAPL", 200, "200"), adjustments=(sold,))
    trade = ParkedTrade(SimpleNamespace(id=1, is_trial=False), PROPOSAL, Verdict((), 2), AT)
    request = OrderRequest("new", (CALL,), 1, Decimal(-2), opening=True)
    assert authorizations_of(position).for_entry(position, trade, request)
    with pytest.raises(Unauthorized, match=r"^it would leave a short uncovered$"):
        authorizations_of(position).for_entry(position, trade, replace(request, qty=2))


def test_a_close_needs_each_leg_in_its_ratio():
    legs = Leg(option(595), Side.SELL), Leg(option(590), Side.BUY, 2)
    check_most_closed(holding(legs, held={option(595): -4, option(590): 5}), legs, 2, 3)


def test_a_working_sale_of_the_long_leg_leaves_all_of_the_short_leg_to_buy_back():
    sale = OrderRequest("old", closing(SPREAD[1:]), 4, None, opening=False)
    position = holding(SPREAD).with_order(Order(sale, Purpose.EXIT, "exit", AT, AT))
    check_most_closed(position, SPREAD[:1], 4, 5)


def test_a_sale_of_crypto_leaves_room_for_the_largest_fee_until_the_fee_is_read():
    legs = (Leg("BTC/USD", Side.BUY),)
    position = bought(holding(legs, 1, held={}), "BTC/USD", 1, "100000")
    check_most_closed(position, legs, Decimal("0.997"), Decimal("0.9971"))
