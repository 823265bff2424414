"""What the broker's report of an order does to its position."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.domain.broker import BrokerLeg, BrokerOrder
from engine.domain.client_id import Purpose
from engine.domain.legs import ZERO, Leg, Side, closing
from engine.domain.order import BROKER_STOP, Order, State
from engine.domain.position import Closing
from engine.execution.gateway import exit_shown_by
from tests.execution.gateway_stage import EXIT, STOP, bare
from tests.execution.stage import PLAN, SPREAD, holding, option, told
from tests.execution.values import SHARES

AT = holding(SPREAD).opened_at  # when the simulator's clock starts too
EARLIER, LATER = AT - timedelta(seconds=1), AT + timedelta(seconds=1)
BY_RULE = Closing("stop_loss", Purpose.EXIT, EARLIER)
BY_OPERATOR = Closing("close", Purpose.OPERATOR, EARLIER)
TRIGGERED = "its stop at the broker was triggered"

CALL = (Leg(option(620, "C"), Side.SELL),)
COVERED = replace(
    holding((Leg("SPY", Side.BUY, 100), *CALL), 2, {"SPY": 250, CALL[0].symbol: -2}),
    exit_plan=replace(PLAN, secured=True),
)
ASSIGNED = replace(holding(SHARES, 100), exit_plan=replace(PLAN, wheel=True))


def report(order, filled=0, price=None, status="new", **fields):
    request = order.request
    legs = tuple(
        BrokerLeg(leg.symbol, leg.side, ZERO, None, leg.ratio, request.opens(leg))
        for leg in request.legs
    )
    fills = Decimal(filled), price and Decimal(price)
    terms = legs, Decimal(request.qty), *fills, request.limit, order.at, order.at
    seen = BrokerOrder("theirs", request.client_id, status, *terms, stop=request.stop)
    return replace(seen, **fields)


def resting_stop(rig, **fields):
    qty = fields.pop("qty", 10)
    stop = rig.draft(Purpose.STOP, BROKER_STOP, qty=qty)
    return rig.record(replace(stop, state=State.WORKING, broker_id="theirs", **fields))


@pytest.mark.parametrize(
    ("position", "legs", "qty", "filled_qty", "purpose", "keep_qty", "keep"),
    [
        (holding(SPREAD, 3), SPREAD, 3, 1, Purpose.EXIT, 1, ()),
        (holding(SPREAD, 3), SPREAD[:1], 1, 0, Purpose.EXIT, 0, ()),
        (COVERED, CALL, 2, 0, Purpose.EXIT, 0, ("SPY",)),
        (COVERED, CALL, 1, 0, Purpose.EXPIRY, 1, ("SPY",)),
        (COVERED, CALL, 2, 0, Purpose.OPERATOR, 0, ()),
        (COVERED, SHARES, 50, 0, Purpose.EXIT, 2, ()),
        (ASSIGNED, SHARES, 40, 0, Purpose.OPERATOR, 60, ()),
    ],
)
def test_an_order_shows_what_its_exit_meant_to_keep(
    position, legs, qty, filled_qty, purpose, keep_qty, keep
):
    request = replace(EXIT, legs=closing(legs), qty=qty)
    order = Order(request, purpose, "a rule", AT, LATER, filled_qty=filled_qty)
    assert exit_shown_by(position, order) == Closing("a rule", purpose, AT, keep_qty, keep=keep)


def test_a_stop_shows_an_exit_of_everything():
    stop = Order(STOP, Purpose.STOP, BROKER_STOP, AT, LATER)
    assert exit_shown_by(ASSIGNED, stop) == Closing(BROKER_STOP, Purpose.EXIT, AT)


@bare()
async def test_each_change_of_state_or_fill_is_told_once(rig):
    rig.own()
    order = rig.record(rig.draft(rule="profit_target"))
    for news in (), (1, "0.9"), (1, "0.9", "pending_cancel"), (4, "0.85", "filled"):
        assert rig.gateway.see(report(order, *news))
        assert rig.gateway.see(report(order, *news))
    assert told(rig, kind="order") == [
        "order 1 (profit target) working",
        "order 1 (profit target) working, 1 of 4 at 0.90 debit",
        "order 1 (profit target) cancelling, 1 of 4 at 0.90 debit",
        "order 1 (profit target) filled, 4 of 4 at 0.85 debit",
    ]


@bare()
async def test_an_order_belongs_to_the_position_whose_ids_start_as_its_own_does(rig):
    rig.own()
    order, ours = rig.record(rig.draft()), f"pounce-{rig.ledger.id}"
    rig.gateway.inherit("pounce-0123abcd-7", 5)
    rig.gateway.inherit(f"{ours}-aaaaaa-1", 6)
    owners = {
        f"{ours}-1-exit-2": 1,
        f"{ours}-9-entry-1": 9,
        "pounce-0123abcd-7-exit-2": 5,
        f"{ours}-aaaaaa-1-exit-2": 6,
        f"{ours}-bbbbbb-1-entry-1": None,  # Another copy of the ledger gave out that number too.
        "pounce-0123abcd-1-exit-2": None,
        "by hand": None,
    }
    reports = [report(order, client_id=each) for each in owners]
    assert {seen.client_id: rig.gateway.owner_of(seen) for seen in reports} == owners
    assert [rig.gateway.see(seen) for seen in reports] == [True] + [False] * 6


@bare()
async def test_a_stops_first_fill_ends_the_entry_and_begins_an_exit(rig):
    rig.own(SHARES, 10, entry_until=AT + timedelta(minutes=5))
    stop = resting_stop(rig)
    for filled in 4, 6:
        await rig.clock.sleep(1)
        rig.gateway.see(report(stop, filled, "-499.5"))
        assert rig.position().closing == Closing(BROKER_STOP, Purpose.EXIT, LATER)
    position = rig.position()
    assert (position.entry_until, position.entry_note) == (None, "its stop was triggered")
    assert told(rig, kind="position") == [TRIGGERED]
    assert told(rig)[-1] == "order 1 (broker stop) working, 6 of 10 at $499.50"


@pytest.mark.parametrize(
    ("old", "cancel_asked_at", "purpose"),
    [
        (BY_RULE, AT, None),
        (BY_RULE, None, Purpose.EXIT),
        (replace(BY_RULE, keep=("SPY",)), AT, Purpose.EXIT),
        (replace(BY_OPERATOR, keep_qty=5), AT, Purpose.OPERATOR),
        (replace(BY_OPERATOR, limit=Decimal(-700)), AT, Purpose.EXIT),
    ],
)
@bare()
async def test_a_triggered_stop_replaces_any_exit_but_a_whole_one_that_was_cancelling_it(
    rig, old, cancel_asked_at, purpose
):
    rig.own(SHARES, 10, closing=old)
    rig.gateway.see(report(resting_stop(rig, cancel_asked_at=cancel_asked_at), 4, "-499.5"))
    assert rig.position().closing == (Closing(BROKER_STOP, purpose, AT) if purpose else old)
    assert told(rig, kind="position") == ([TRIGGERED] if purpose else [])


@pytest.mark.parametrize(
    ("old", "new"), [(None, None), (BY_OPERATOR, Closing(BROKER_STOP, Purpose.OPERATOR, AT))]
)
@bare()
async def test_a_triggered_stop_begins_no_exit_that_the_kill_switch_would_hold(rig, old, new):
    rig.own(SHARES, 10, closing=old)
    rig.kill_switch.set("from outside")
    rig.gateway.see(report(resting_stop(rig), 4, "-499.5"))
    assert (rig.position().qty, rig.position().closing) == (6, new)
    assert told(rig, kind="position") == [TRIGGERED]


@bare()
async def test_the_stop_of_a_fraction_begins_no_exit_while_that_of_the_whole_shares_rests(rig):
    rig.own(SHARES, Decimal("10.5"))
    resting_stop(rig)
    rig.gateway.see(report(resting_stop(rig, qty=Decimal("0.5")), "0.5", "-499.5", "filled"))
    assert (rig.position().qty, rig.position().closing) == (10, None)


@pytest.mark.parametrize(
    ("halted", "old", "found", "new"),
    [
        (False, None, Purpose.EXIT, Closing("exit", Purpose.EXIT, AT)),
        (False, BY_RULE, Purpose.EXIT, BY_RULE),
        (True, None, Purpose.EXIT, None),
        (True, BY_RULE, Purpose.EXIT, None),
        (True, BY_OPERATOR, Purpose.EXIT, BY_OPERATOR),
        (True, None, Purpose.OPERATOR, Closing("operator", Purpose.OPERATOR, AT)),
        (False, replace(BY_RULE, since=LATER), Purpose.ROLL, None),
        (False, replace(BY_OPERATOR, since=AT), Purpose.ROLL, None),
        (False, later := replace(BY_OPERATOR, since=LATER), Purpose.ROLL, later),
    ],
)
@bare()
async def test_an_order_that_the_ledger_missed_settles_which_exit_stands(
    rig, halted, old, found, new
):
    rig.own(closing=old)
    if halted:
        rig.kill_switch.set("from outside")
    assert rig.gateway.see(report(order := rig.draft(found)))
    assert (rig.position().closing, rig.latest(order).state) == (new, State.WORKING)


@bare()
async def test_a_resting_stop_that_the_ledger_missed_begins_no_exit(rig):
    rig.own(SHARES, 10)
    rig.gateway.see(report(rig.draft(Purpose.STOP)))
    assert (len(rig.position().resting_stops), rig.position().closing) == (1, None)
    assert told(rig) == [
        "order 1 (broker stop) found at the broker, and not in the ledger",
        "order 1 (broker stop) working",
    ]
