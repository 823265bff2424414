"""How often orders are asked after, and when one is given up."""

from datetime import datetime, timedelta

import pytest

from engine.domain.client_id import Purpose
from engine.domain.order import State
from engine.domain.position import Closing
from engine.execution.tracker import Tracker
from tests.execution.gateway_stage import bare
from tests.execution.stage import asked

LOOK_UP = "by_client_order_id"


def tracker_of(rig):
    return Tracker(rig.clock, rig.broker, rig.journal, rig.positions, rig.gateway)


@bare()
async def test_an_order_that_has_worked_for_thirty_seconds_is_asked_after_at_each_fifth_poll(rig):
    rig.hold()
    order, tracker, asked_s = await rig.work(rig.draft()), tracker_of(rig), []
    await rig.clock.sleep(26)
    for _ in range(10):
        rig.tap.requests.clear()
        await tracker.cycle()
        asked_s += [(rig.now - order.at).total_seconds()] * len(rig.tap.requests)
    assert (asked_s, rig.alarms) == ([28, 36, 46], [])


@bare()
async def test_more_than_three_orders_are_listed_from_a_minute_before_the_oldest(rig):
    rig.hold()
    orders, tracker = [await rig.work(rig.draft(qty=1)) for _ in range(3)], tracker_of(rig)
    await tracker.cycle()
    ids = [each.params["client_order_id"] for each in asked(rig, LOOK_UP)]
    assert ids == [order.request.client_id for order in orders]
    await rig.work(rig.draft(qty=1))
    rig.tap.requests.clear()
    await tracker.cycle()
    [listing] = rig.tap.requests
    assert datetime.fromisoformat(listing.params["after"]) == orders[0].at - timedelta(minutes=1)


@pytest.mark.parametrize(
    ("purpose", "is_closing", "wait_s"),
    [
        (Purpose.ENTRY, True, 90),
        (Purpose.ROLL, False, 90),
        (Purpose.ROLL, True, 20),
        (Purpose.EXIT, True, 20),
        (Purpose.STOP, False, 20),
        (Purpose.STOP, True, 0),
    ],
)
@bare()
async def test_an_order_is_given_up_sooner_if_an_exit_waits_for_it(
    rig, purpose, is_closing, wait_s
):
    rig.own(closing=Closing("stop_loss", Purpose.EXIT, rig.now) if is_closing else None)
    order, tracker = rig.record(rig.draft(purpose)), tracker_of(rig)
    if wait_s:
        await rig.clock.sleep(wait_s - 1)
        await tracker.poll()
        assert rig.latest(order).state is State.UNKNOWN
        await rig.clock.sleep(1)
    await tracker.poll()
    why = f"the broker has not heard of it after {wait_s} s"
    assert (rig.latest(order).state, rig.latest(order).note) == (State.LOST, why)
