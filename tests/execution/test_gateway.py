"""What the gateway sends, holds back and cancels."""

from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from engine.domain.client_id import Purpose
from engine.domain.order import BROKER_STOP, State
from engine.domain.parked_trade import ParkedTrade
from engine.domain.position import Closing
from engine.domain.proposal import Proposal
from engine.domain.scope import Scope
from engine.domain.structure import Structure
from engine.domain.verdict import Verdict
from engine.execution.authorization import Authorization
from tests.execution.gateway_stage import ENTRY, bare
from tests.execution.stage import (
    ALWAYS,
    NAME,
    SPREAD,
    asked,
    full,
    holding,
    meddle,
    never_arrives,
    refused,
    slow,
    told,
)
from tests.execution.values import SHARES

ACCOUNT = "/v2/account"
SENT = State.WORKING, ""


async def send_exit(rig, order):
    position, gateway = rig.position(), rig.gateway
    await gateway.send(position, order, gateway.authorizations.for_exit(position, order.request))
    return outcome(rig, order)


async def send_entry(rig, is_trial):
    rig.sim.conduct.hold = True
    rig.own(adjustments=(), entry_until=rig.now + timedelta(minutes=5))
    proposal = Proposal("SPY", Structure.PUT_SPREAD, SPREAD, 4, ENTRY.limit, {}, 600)
    decision, digest = SimpleNamespace(id=1, is_trial=is_trial), rig.positions.digest(without=1)
    trade = ParkedTrade(decision, proposal, Verdict((), 4), rig.now, digest)
    position, order, gateway = rig.position(), rig.draft(Purpose.ENTRY), rig.gateway
    authorization = gateway.authorizations.for_entry(position, trade, order.request)
    await gateway.send(position, order, authorization)
    return outcome(rig, order)


def outcome(rig, order):
    return rig.latest(order).state, rig.latest(order).note


async def cancel(rig, order):
    await rig.gateway.cancel(1, order.request.client_id)


async def keep_cancelling(rig, order, seconds, every_s):
    """The seconds at which a cancel went to the broker."""
    sent_s = []
    for second in range(0, seconds + 1, every_s):
        await rig.clock.sleep(every_s if second else 0)
        rig.tap.requests.clear()
        await cancel(rig, order)
        sent_s += [second] * len(asked(rig, "/v2/orders", "DELETE"))
    return sent_s


@bare()
async def test_an_entrys_id_names_the_start_and_its_position_keeps_that_name(rig):
    ledger, position = f"pounce-{rig.ledger.id}", holding(SPREAD)
    assert rig.gateway.next_id(position, Purpose.ENTRY) == f"{ledger}-1-entry-1"
    await rig.restart()
    start = rig.ledger.start
    assert rig.gateway.next_id(position, Purpose.ENTRY) == f"{ledger}-{start}-1-entry-1"
    assert rig.gateway.next_id(position, Purpose.EXIT) == f"{ledger}-1-exit-1"
    rig.own()
    position = position.with_order(rig.draft(Purpose.ENTRY))
    await rig.restart()
    assert rig.gateway.next_id(position, Purpose.EXIT) == f"{ledger}-{start}-1-exit-2"


@bare()
async def test_nothing_is_sent_or_cancelled_while_the_broker_answers_for_another_account(rig):
    why = (
        "The broker now answers for account OTHER, not SIM-DEMO. "
        "Stop this engine and start another."
    )
    rig.hold()
    working = await rig.work(rig.draft(qty=1))
    assert rig.gateway.wrong_account == ""
    rig.sim.account.number = "OTHER"
    rig.tap.requests.clear()
    assert await send_exit(rig, rig.draft(qty=1)) == (State.UNSENT, why)
    await cancel(rig, working)
    assert [each.path for each in rig.tap.requests] == [ACCOUNT]
    assert rig.alarms == [f"{why} No order is sent meanwhile."]
    rig.sim.account.number = "SIM-DEMO"
    assert await send_exit(rig, rig.draft(qty=1)) == SENT
    assert (rig.gateway.wrong_account, rig.journal.alarms["other-account"].over) == ("", True)


@pytest.mark.parametrize(("mishap", "state"), [(refused, State.REJECTED), (slow(0), State.WORKING)])
@bare()
async def test_an_exit_that_was_unsent_goes_as_a_first_try_under_the_same_id(rig, mishap, state):
    rig.hold()
    order = rig.draft()
    rig.sim.account.number = "OTHER"
    assert (await send_exit(rig, order))[0] is State.UNSENT
    rig.sim.account.number = "SIM-DEMO"
    meddle(rig, "POST", mishap)
    assert (await send_exit(rig, order))[0] is state


@pytest.mark.parametrize(("mishap", "waited_s"), [(never_arrives, 0), (slow(5), 1)])
@bare()
async def test_an_exit_waits_one_second_at_most_for_the_accounts_number(rig, mishap, waited_s):
    rig.hold()
    meddle(rig, "GET", mishap, ACCOUNT)
    assert await send_exit(rig, rig.draft()) == SENT
    assert rig.now - rig.sim.opens_at == timedelta(seconds=waited_s)


@pytest.mark.parametrize(("after_s", "reads"), [(3, 0), (4, 1)])
@bare()
async def test_a_cancel_that_has_just_worked_shows_that_the_account_is_ours(rig, after_s, reads):
    rig.hold()
    await cancel(rig, first := await rig.work(rig.draft()))
    assert rig.latest(first).state is State.CANCELED
    await rig.clock.sleep(after_s)
    assert await send_exit(rig, rig.draft()) == SENT
    assert len(asked(rig, ACCOUNT)) == reads


@bare()
async def test_an_exit_in_doubt_is_told_once_however_often_it_is_sent_until_it_is_lost(rig):
    rig.hold()
    order = rig.draft(rule="stop_loss")
    for mishap, last_sent_s in (never_arrives, 0), (refused, 0), (never_arrives, 10):
        meddle(rig, "POST", mishap)
        assert await send_exit(rig, order) == (State.UNKNOWN, "timed out")
        assert rig.latest(order).sent_at == order.at + timedelta(seconds=last_sent_s)
        await rig.clock.sleep(5)
    rig.gateway.conclude(1, order.request.client_id, State.LOST, "never heard of")
    smaller = replace(order, request=replace(order.request, qty=3))
    assert await send_exit(rig, smaller) == SENT
    assert told(rig, kind="order") == [
        f"order 1 (stop loss) sending 4 × {NAME} at 0.90 debit",
        "order 1 (stop loss) outcome unknown, asking the broker: timed out",
        "order 1 (stop loss) lost: never heard of",
        f"order 1 (stop loss) sending 3 × {NAME} at 0.90 debit",
        "order 1 (stop loss) working",
    ]


@bare()
async def test_a_lost_reply_puts_no_doubt_on_an_order_that_was_reported_while_in_flight(rig):
    async def reported_first(request, send):
        await send(request)
        assert rig.gateway.in_flight == {order.request.client_id}
        rig.gateway.see(await rig.broker.order(order.request.client_id))
        await never_arrives(request, send)

    rig.hold()
    order = rig.draft()
    meddle(rig, "POST", reported_first)
    assert await send_exit(rig, order) == SENT
    assert rig.gateway.in_flight == set()


@bare()
async def test_a_stop_is_written_first_unless_the_ledger_is_failing_and_an_exit_never_waits(rig):
    async def send(purpose, rule=BROKER_STOP, **terms):
        assert await send_exit(rig, rig.draft(purpose, rule, qty=1, **terms)) == SENT
        return len((await rig.ledger.read.position(1)).all_orders)

    rig.hold(SHARES, 10)
    assert await send(Purpose.STOP) == 1
    assert await send(Purpose.EXIT, "exit", legs=rig.position().legs_to_close, limit=None) == 1
    with full(rig):
        assert await send(Purpose.STOP) == 1
    assert await send(Purpose.STOP) == 1


@pytest.mark.parametrize(
    ("is_trial", "stopper", "stopped_by"),
    [
        (False, "shadow", "shadow"),
        (False, Scope("spread", "SPY"), "shadow"),
        (False, Scope("spread", "QQQ"), None),
        (True, "shadow", None),
        (True, Scope("spread", "SPY"), None),
        (True, "pause", "pause"),
    ],
)
@bare()
async def test_shadow_mode_stops_any_entry_that_it_covers_but_a_test_order(
    rig, is_trial, stopper, stopped_by
):
    if isinstance(stopper, Scope):
        rig.latches.shadow(stopper, on=True)
    else:
        rig.latches.set(stopper, "asked for")
    expected = (State.UNSENT, f"stopped by {stopped_by}") if stopped_by else SENT
    assert await send_entry(rig, is_trial) == expected
    assert len(rig.tap.posts) == (not stopped_by)


@bare()
async def test_a_kill_holds_a_rules_exit_and_not_the_operators(rig):
    rig.hold()
    rig.kill_switch.set("from outside")
    assert await send_exit(rig, rig.draft()) == (State.UNSENT, "held by the kill switch")
    assert await send_exit(rig, rig.draft(Purpose.OPERATOR)) == SENT


@bare()
async def test_an_order_with_no_real_authorization_is_not_sent(rig):
    rig.own()
    await rig.gateway.send(rig.position(), order := rig.draft(), Authorization())
    why = "its authorization is spent, or is not for this order"
    assert (outcome(rig, order), rig.tap.posts) == ((State.UNSENT, why), [])


@bare()
async def test_no_cancel_goes_for_an_order_that_is_over_unconfirmed_or_not_in_the_book(rig):
    rig.own()
    over = rig.record(replace(rig.draft(), state=State.FILLED, broker_id="theirs"))
    for order in over, rig.record(rig.draft()), rig.draft():
        await cancel(rig, order)
    await rig.gateway.cancel(2, over.request.client_id)
    assert rig.tap.requests == []


@bare()
async def test_a_cancel_that_gets_no_answer_is_sent_again_every_three_seconds(rig):
    rig.hold()
    order = await rig.work(rig.draft())
    meddle(rig, "DELETE", never_arrives, times=ALWAYS)
    meddle(rig, "GET", never_arrives, times=ALWAYS)
    assert await keep_cancelling(rig, order, 7, every_s=1) == [0, 3, 6]


@bare()
async def test_an_entrys_pending_cancel_raises_an_alarm_after_a_minute_and_then_backs_off(rig):
    rig.hold()
    rig.sim.conduct.cancel_s, rig.sim.match_every = 1000, timedelta(hours=1)
    order = await rig.work(rig.draft(Purpose.ENTRY))
    # Each wait is half of the time so far, and five minutes at most.
    assert await keep_cancelling(rig, order, 990, 15) == [0, 15, 30, 45, 90, 180, 360, 660, 960]
    assert told(rig, kind="alarm") == [
        f"The broker has not confirmed the cancel of #1's entry (4 × {NAME} at 0.70 credit). "
        "It may still fill, and counts as risk. pounce keeps asking."
    ]
    alarm = rig.journal.alarms["cancel-1"]
    assert (alarm.at - order.at, alarm.over) == (timedelta(seconds=60), False)
    await rig.clock.sleep(15)
    rig.gateway.see(await rig.broker.order(order.request.client_id))
    assert (rig.latest(order).state, rig.journal.alarms["cancel-1"].over) == (State.CANCELED, True)


@pytest.mark.parametrize(
    ("purpose", "is_closing", "backs_off"),
    [
        (Purpose.EXIT, True, False),
        (Purpose.ROLL, True, False),
        (Purpose.ROLL, False, True),
        (Purpose.ENTRY, True, True),
    ],
)
@bare()
async def test_a_cancel_that_an_exit_waits_for_never_backs_off(rig, purpose, is_closing, backs_off):
    rig.hold(closing=Closing("stop_loss", Purpose.EXIT, rig.now) if is_closing else None)
    rig.sim.conduct.cancel_s = 1000
    sent_s = await keep_cancelling(rig, await rig.work(rig.draft(purpose)), 75, every_s=5)
    assert sent_s == ([0, 15, 30, 45] if backs_off else [0, 15, 30, 45, 60, 75])
    assert len(rig.alarms) == backs_off
