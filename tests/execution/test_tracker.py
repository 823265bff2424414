"""Orders whose fate is unclear."""

import asyncio

import pytest

from engine.api import registry as r
from engine.domain.order import State
from tests.execution.stage import (
    ALWAYS,
    agree,
    answers,
    asked,
    close,
    down_until,
    exits,
    hold,
    idle,
    logged,
    looking,
    meddle,
    never_arrives,
    not_found,
    refused,
    reply_lost,
    slow,
    told,
    vertical,
    without_streams,
)

LOOK_UP = "by_client_order_id"
LOST = "the broker has not heard of it after 90 s"


def ids(rig):
    return [post["client_order_id"] for post in rig.tap.posts]


def states(rig, id=1):
    return [order.state for order in rig.position(id).orders]


async def resting(rig, count):
    """This many exits that work and do not fill, heard of only by asking."""
    for number in range(count):
        await hold(rig, vertical(595 - 10 * number, 590 - 10 * number), 1)
    await without_streams(rig)
    await rig.clock.sleep(3.2)
    rig.sim.conduct.hold = True
    await rig.call(r.FLATTEN, confirmed=True)
    await rig.clock.sleep(0.1)
    rig.tap.requests.clear()


@looking()
async def test_an_entry_whose_reply_is_lost_is_found_by_its_id_and_never_doubled(rig):
    await without_streams(rig)
    meddle(rig, "POST", reply_lost)
    await rig.approve()
    assert (states(rig), rig.position(1).orders[0].note) == ([State.UNKNOWN], "timed out")
    assert told(rig)[-1] == "order 1 (entry) outcome unknown, asking the broker: timed out"
    await rig.until(lambda: rig.position(1).qty == 4, 10)
    assert rig.position(1).held == rig.book.holdings
    assert len(set(ids(rig))) == len(ids(rig))


@looking()
async def test_an_entry_that_never_arrives_counts_as_risk_until_it_is_given_up(rig):
    meddle(rig, "POST", never_arrives)
    await rig.approve()
    await rig.clock.sleep(89)
    portfolio = rig.engine.portfolios.now()
    assert (states(rig), portfolio.unknown_orders) == ([State.UNKNOWN], 1)
    assert portfolio.at_risk_usd("spread") > 1600
    await rig.clock.sleep(1.5)
    assert states(rig) == [State.LOST]
    assert f"order 1 (entry) lost: {LOST}" in told(rig)
    assert await logged(rig) == ("unfilled", f"its order was lost: {LOST}")
    assert len(ids(rig)) == 1


@looking()
async def test_the_wait_for_a_lost_order_starts_when_its_sender_gave_up(rig):
    async def times_out(request, send):
        await asyncio.sleep(7)
        await never_arrives(request, send)

    meddle(rig, "POST", times_out)
    await rig.approve()
    assert asked(rig, LOOK_UP) == []
    assert rig.position(1).orders[0].sent_at == rig.now


@looking()
async def test_an_order_is_not_given_up_while_the_broker_cannot_be_asked(rig):
    meddle(rig, "POST", never_arrives)
    await rig.approve()
    meddle(rig, "GET", answers(500, "<html>"), LOOK_UP, ALWAYS)
    await down_until(rig, 8, 10, 5)
    await rig.clock.sleep(5)
    assert (states(rig), rig.position(1).pending_qty) == ([State.UNKNOWN], 4)


@looking()
async def test_an_entry_that_lands_late_is_taken_up(rig):
    delayed = meddle(rig, "POST", never_arrives)
    await rig.approve()
    await rig.clock.sleep(10)
    rig.sim.handle(delayed[0], rig.now)
    await rig.until(lambda: rig.position(1).qty == 4, 15)
    assert (rig.position(1).held, rig.alarms) == (rig.book.holdings, [])


@pytest.mark.parametrize("fills", [False, True])
@looking()
async def test_an_entry_that_lands_days_after_it_was_given_up_is_owned_again(rig, fills):
    delayed = meddle(rig, "POST", never_arrives)
    await rig.approve()
    await rig.call(r.PAUSE)
    await down_until(rig, 8, 10, 5)
    await rig.until(lambda: rig.position(1).closed_at, 5)
    await down_until(rig, 10, 10)
    rig.engine.book._day = None  # As if it had run since yesterday, and so dropped older closes.
    assert (rig.engine.book.closed_today(), rig.position(1)) == ([], None)
    rig.sim.conduct.hold, rig.sim.conduct.cancel_loses = True, fills
    rig.sim.handle(delayed[0], rig.now)
    await rig.clock.sleep(5)
    assert told(rig, kind="alarm") == [
        "An order of #1 turned up after it had been given up for lost. "
        "pounce owns the position again."
    ]
    assert "reopened-1" in rig.engine.journal.alarms
    assert (rig.position(1).held, rig.book.working) == (rig.book.holdings, {})
    assert (1 in rig.engine.book.open) == fills


@looking()
async def test_an_entry_in_doubt_holds_up_no_exit_of_what_has_filled(rig):
    rig.sim.conduct.part_qty, rig.sim.conduct.cancel_loses = 1, True
    await rig.approve()
    lost = meddle(rig, "POST", never_arrives)
    await rig.until(lambda: lost)
    await close(rig)
    assert states(rig) == [State.CANCELED, State.UNKNOWN, State.FILLED]
    await rig.clock.sleep(7)
    assert (rig.book.holdings, list(rig.engine.book.open), len(ids(rig))) == ({}, [1], 3)


@idle()
async def test_a_reply_lost_after_the_stream_has_told_of_the_fill_changes_nothing(rig):
    async def lost_later(request, send):
        await send(request)
        await asyncio.sleep(1)
        await never_arrives(request, send)

    await hold(rig)
    meddle(rig, "POST", lost_later)
    await close(rig)
    await agree(rig)
    await rig.clock.sleep(1)
    assert [(order.state, order.note) for order in exits(rig)] == [(State.FILLED, "")]


@idle()
async def test_an_exit_that_never_arrives_is_sent_again_under_the_same_id(rig):
    await hold(rig)
    meddle(rig, "POST", never_arrives, times=2)
    await close(rig)
    await rig.clock.sleep(4.5)
    assert len(ids(rig)) == 1
    await rig.clock.sleep(1)
    assert len(ids(rig)) == 2
    await agree(rig)
    assert rig.tap.posts == [rig.tap.posts[0]] * 3
    assert sum("sending" in text for text in told(rig)) == 1


@idle()
async def test_an_exit_sent_again_after_its_first_copy_landed_does_not_double(rig):
    await hold(rig)
    await without_streams(rig)
    await rig.clock.sleep(3.2)
    meddle(rig, "POST", reply_lost)
    meddle(rig, "GET", not_found, LOOK_UP, times=3)
    await close(rig, qty=1)
    await rig.until(lambda: rig.position(1).closing is None, 15)
    assert (len(ids(rig)), len(rig.book.orders), rig.position(1).qty) == (2, 2, 3)


@idle()
async def test_a_refused_resend_does_not_settle_the_first_copy(rig):
    await hold(rig)
    first = meddle(rig, "POST", never_arrives)
    await close(rig)
    meddle(rig, "POST", refused, times=ALWAYS)
    await rig.clock.sleep(6)
    assert [order.state for order in exits(rig)] == [State.UNKNOWN]
    rig.sim.handle(first[0], rig.now)
    await agree(rig)


@idle()
async def test_a_refused_resend_is_not_repeated_every_second(rig):
    await hold(rig)
    meddle(rig, "POST", never_arrives)
    await close(rig)
    resends = meddle(rig, "POST", refused, times=ALWAYS)
    await rig.clock.sleep(16)
    assert len(resends) == 3


@idle()
async def test_an_exit_is_not_given_up_on_an_answer_from_before_it_was_sent_again(rig):
    await hold(rig)
    meddle(rig, "POST", never_arrives)
    await close(rig)
    meddle(rig, "POST", slow(100))
    meddle(rig, "GET", slow(95), LOOK_UP)
    await rig.clock.sleep(100)
    assert [order.state for order in exits(rig)] == [State.UNKNOWN]


@idle()
async def test_an_exit_is_not_given_up_while_a_copy_of_it_is_on_the_wire(rig):
    await hold(rig)
    meddle(rig, "POST", never_arrives)
    await close(rig)
    meddle(rig, "POST", slow(3))
    meddle(rig, "POST", refused)
    meddle(rig, "GET", slow(4), LOOK_UP)
    await down_until(rig, 8, 10, 5)
    await rig.clock.sleep(7)
    assert [order.state for order in exits(rig)] == [State.UNKNOWN]
    await agree(rig)
    assert len(set(ids(rig))) == 1


@idle(exit_step_s=300)
async def test_an_accepted_order_that_the_broker_forgets_raises_an_alarm_and_stays_risk(rig):
    await resting(rig, 1)
    meddle(rig, "GET", not_found, LOOK_UP, ALWAYS)
    await rig.clock.sleep(17)
    assert rig.alarms == []
    await rig.clock.sleep(5)
    [order] = rig.position(1).unsettled
    client_id = order.request.client_id
    assert told(rig, kind="alarm") == [
        f"The broker no longer knows order {client_id}, which it had accepted. It still counts as "
        "risk. Check whether the paper account was reset."
    ]
    assert list(rig.engine.journal.alarms) == [f"vanished-{client_id}"]


@idle()
async def test_a_few_working_orders_are_each_asked_after_every_two_seconds(rig):
    await resting(rig, 3)
    await rig.clock.sleep(4)
    assert len(asked(rig, LOOK_UP)) == len(asked(rig, "/v2/orders")) == 6


@idle()
async def test_many_working_orders_are_followed_with_one_list(rig):
    await resting(rig, 4)
    rig.sim.conduct.hold = False
    await rig.clock.sleep(2)
    assert not any(rig.position(id).held for id in range(1, 5))
    assert asked(rig, LOOK_UP) == []


@idle()
async def test_when_the_list_fails_a_few_are_asked_after_instead(rig):
    await resting(rig, 4)
    rig.tap.hook = lambda request, send: (
        never_arrives(request, send) if request.path == "/v2/orders" else send(request)
    )
    await rig.clock.sleep(2)
    assert len(asked(rig, LOOK_UP)) == 3


@idle()
async def test_nothing_is_asked_after_once_every_order_is_final(rig):
    await hold(rig)
    rig.tap.requests.clear()
    await rig.clock.sleep(10)
    assert asked(rig, LOOK_UP) == []
