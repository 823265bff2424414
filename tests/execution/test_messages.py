"""What is made of the broker's order messages, for our orders and for others'."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pytest

from engine.domain.broker import BrokerLeg, BrokerOrder, OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.legs import Side, price_words
from engine.domain.order import Order, State
from engine.execution.explain import OutsideFill
from engine.execution.outside import Outside, filled_of
from tests.execution.stage import LONG, SHORT, SPREAD, asked, hold, idle, told

AT = datetime(2026, 6, 8, 14, tzinfo=UTC)
SENT = Order(OrderRequest("id", SPREAD, 10, Decimal("-0.7"), True), Purpose.ENTRY, "entry", AT, AT)


def message(status, filled=0, price=None, legs=(None, None), client_id="id"):
    filled, price = Decimal(filled), price and Decimal(price)
    legs = tuple(
        BrokerLeg(leg.symbol, leg.side, filled, paid and Decimal(paid))
        for leg, paid in zip(SPREAD, legs, strict=True)
    )
    return BrokerOrder("b", client_id, status, legs, Decimal(10), filled, price, None, AT, AT)


def after(*messages, order=SENT):
    for each in messages:
        order = order.updated(each)
    return order


def test_messages_in_any_order_and_repeated_give_the_same_fills():
    rng = Random(0)
    for _ in range(300):
        steps = sorted(rng.sample(range(1, 11), rng.randint(0, 4)))
        life, filled, price = [message("pending_new"), message("new")], 0, None
        for filled in steps:
            price = Decimal(-rng.randint(70, 90)) / 100
            life.append(message("filled" if filled == 10 else "partially_filled", filled, price))
        if filled < 10:
            life.append(message("pending_cancel", filled, price))
            life.append(message(rng.choice(("canceled", "expired")), filled, price))
        heard = life + rng.choices(life, k=5)
        rng.shuffle(heard)
        order = after(*heard)
        assert (order.state, order.filled_qty) == (life[-1].status, filled)
        assert (order.filled_price, order.working_qty) == (price, 0)


@pytest.mark.parametrize("status", ["held", "done_for_day", "suspended", "never_seen_before", ""])
def test_any_status_that_is_not_final_means_that_the_order_may_still_fill(status):
    order = after(message(status))
    assert (order.state, order.working_qty) == (State.WORKING, 10)


@pytest.mark.parametrize("nonsense", [message("filled"), message("filled", 10)])
def test_a_fill_with_no_quantity_or_no_price_is_not_believed(nonsense):
    order = after(nonsense)
    assert (order.settled, order.filled_qty) == (False, 0)


def test_a_fill_that_lost_the_race_with_its_cancel_on_the_wire_still_counts():
    assert after(message("canceled"), message("filled", 10, "-0.7")).state is State.FILLED


def test_an_order_given_up_for_lost_is_believed_when_it_turns_up():
    assert after(message("new"), order=SENT.moved(State.LOST)).state is State.WORKING


@idle()
async def test_a_repeated_message_changes_nothing_and_is_not_written_again(rig):
    position = await hold(rig)
    seen = await rig.engine.broker.order(position.orders[0].request.client_id)
    stale = replace(seen, status="new", filled_qty=Decimal(0), filled_price=None)
    assert all(rig.engine.gateway.see(each) for each in (seen, stale, seen))
    assert rig.position(1) is position
    assert told(rig) == []


@idle()
async def test_an_order_of_no_position_of_ours_is_not_taken_in(rig):
    position = await hold(rig)
    for client_id in "by hand", "pounce-00000000-1-exit-2", f"pounce-{rig.ledger.id}-7-exit-2":
        assert not rig.engine.gateway.see(message("filled", 10, "0.7", client_id=client_id))
    assert rig.position(1) is position


def test_only_what_an_outside_order_has_filled_since_the_last_look_is_new():
    first = message("partially_filled", 2, legs=("3.00", "2.00"))
    later = message("partially_filled", 3, legs=("3.10", "2.00"))
    assert Outside(AT).new_fills([message("new"), first]) == [
        OutsideFill(SHORT, -2, Decimal(3)),
        OutsideFill(LONG, 2, Decimal(2)),
    ]
    known = Outside(AT, filled={"b": filled_of(first)})
    assert known.new_fills([first, message("new")]) == []
    assert known.new_fills([later]) == [
        OutsideFill(SHORT, -1, Decimal("3.30")),
        OutsideFill(LONG, 1, Decimal(2)),
    ]


def test_an_order_that_was_repeated_days_later_is_dated_by_the_copy_that_arrived():
    assert after(message("new"), order=replace(SENT, sent_at=AT.replace(day=12))).sent_at == AT


def test_outside_fills_come_oldest_first_though_working_orders_are_listed_first():
    earlier = message("filled", 1, legs=("3.00", "2.00"))
    later = replace(message("new", 2, legs=("3.00", "2.00")), updated_at=AT.replace(minute=1))
    assert [fill.qty for fill in Outside(AT).new_fills([later, earlier])] == [-1, 1, -2, 2]


def test_an_outside_leg_counts_once_it_has_a_price_even_if_that_is_zero():
    assert filled_of(message("filled", 1, legs=(None, "0"))) == {LONG: (1, 0)}
    unfilled = (BrokerLeg(LONG, Side.BUY, Decimal(0), Decimal(0)),)
    assert filled_of(replace(message("new"), legs=unfilled)) == {}


@idle()
async def test_an_order_that_is_final_or_not_in_the_book_is_neither_cancelled_nor_given_up(rig):
    position = await hold(rig)
    gateway, client_id = rig.engine.gateway, position.orders[0].request.client_id
    for target in (1, client_id), (1, "no such order"), (2, client_id):
        await gateway.cancel(*target)
        gateway.conclude(*target, State.LOST, "why")
    assert rig.position(1) is position
    assert (asked(rig, "", "DELETE"), rig.events) == ([], [])


def test_a_price_is_told_as_a_credit_a_debit_or_the_market():
    prices = Decimal("-0.7"), Decimal("0.7"), Decimal(0), None
    assert list(map(price_words, prices)) == ["0.70 credit", "0.70 debit", "0.00 debit", "market"]
