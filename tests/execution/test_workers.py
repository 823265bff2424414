"""Which of a position's orders its worker cancels, waits for, and sends again."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from engine.domain.client_id import Purpose
from engine.domain.order import State
from tests.execution.paused import exiting, order, paused, spot, stop
from tests.execution.stage import LONG, SHORT, SPREAD, asked, holding
from tests.execution.values import NOW, ago

HELD = holding(SPREAD)
LATER = NOW + timedelta(minutes=5)


def entry(state, **more):
    return order(state, "-0.7", SPREAD, purpose=Purpose.ENTRY, rule="entry", **more)


def tended():
    names = (task.get_name() for task in asyncio.all_tasks())
    return {name for name in names if name.startswith("position")}


async def worked(rig, position, seconds=0.5):
    rig.quote(SHORT, "3.10", "3.12")
    rig.quote(LONG, "2.30", "2.32")
    rig.engine.workers.wake(rig.put(position))
    await rig.clock.sleep(seconds)
    return rig.engine.book.get(position.id)


def cancelled(rig):
    return {request.path.rpartition("/")[2] for request in asked(rig, "", "DELETE")}


@paused
async def test_a_position_with_nothing_to_send_or_cancel_has_no_worker(rig):
    await worked(rig, HELD)
    assert tended() == set()
    await worked(rig, spot(id=2).with_order(stop(88)))  # Its plan has no stop.
    assert (tended(), cancelled(rig)) == ({"position #2"}, {"id-1"})


@paused
async def test_a_change_wakes_the_others_that_hold_shares_of_the_same_symbol(rig):
    for id, symbol in (2, "SPY"), (3, "GLD"):
        rig.put(spot(symbol, id=id, stop_pct=10))
        rig.shown(symbol, 10)
    rig.engine.workers.on_position(None, rig.put(HELD))
    assert tended() == {"position #2"}


@paused
async def test_an_entry_and_an_exit_are_left_alone_until_they_are_due_a_new_price(rig):
    await worked(rig, replace(HELD, id=2, entry_until=LATER).with_order(entry(State.WORKING, n=2)))
    await worked(rig, exiting(HELD, order(State.WORKING, at=ago(8))))
    assert cancelled(rig) == set()
    await rig.clock.sleep(1.1)
    assert cancelled(rig) == set()
    await rig.clock.sleep(0.5)
    assert cancelled(rig) == {"id-1"}
    assert rig.tap.posts == []


@paused
async def test_an_exit_waits_ten_seconds_for_the_cancel_of_an_entry(rig):
    position = await worked(rig, exiting(HELD, entry(State.WORKING)), 10.5)
    assert cancelled(rig) == {"id-1"}
    assert [each.at for each in position.orders[1:]] == [NOW + timedelta(seconds=10)]


@paused
async def test_an_exit_waits_as_long_as_it_takes_for_the_cancel_of_an_earlier_exit(rig):
    position = await worked(rig, exiting(HELD, order(State.WORKING, at=ago(10))), 15)
    assert (cancelled(rig), len(position.orders), rig.tap.posts) == ({"id-1"}, 1, [])


@paused
async def test_a_roll_that_may_be_at_the_broker_holds_up_an_exit_and_is_not_sent_again(rig):
    roll = order(State.UNKNOWN, purpose=Purpose.ROLL, at=ago(6))
    roll = replace(roll, request=replace(roll.request, closes=(SHORT, LONG)))
    position = await worked(rig, exiting(HELD, roll), 2)
    assert (position.orders, rig.tap.requests) == ((roll,), [])


@paused
async def test_an_entry_that_has_partly_filled_ends_if_the_broker_cancels_the_rest(rig):
    partly = entry(State.CANCELED, filled_qty=1)
    position = await worked(rig, replace(HELD, adjustments=(), entry_until=LATER, orders=(partly,)))
    assert (position.qty, position.entry_until) == (1, None)
    assert position.entry_note == "its order was canceled at the broker"
