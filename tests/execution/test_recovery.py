"""Crashes, and a ledger that cannot be written."""

import asyncio
from random import Random

import pytest

from engine.api import registry as r
from engine.common.errors import PounceError
from engine.domain.client_id import Purpose
from engine.domain.order import State
from tests.execution.stage import (
    LONG,
    SHORT,
    agree,
    arrives_and_hangs,
    close,
    exits,
    full,
    hangs,
    hold,
    idle,
    locked,
    logged,
    looking,
    meddle,
    never_arrives,
    reply_lost,
    told,
)

broken_ledgers = pytest.mark.parametrize("broken", [locked, full])


async def crash_in(rig, action, method, mishap):
    """Crash at the first request of this kind that the action leads to."""
    met = meddle(rig, method, mishap)
    task = asyncio.create_task(action)
    await rig.until(lambda: met, 15)
    await rig.clock.sleep(0.1)
    await rig.crash()
    task.cancel()
    await asyncio.wait([task])
    await rig.start()


@looking()
async def test_an_entry_is_on_disk_before_it_is_sent(rig):
    stored = []

    async def peek(request, send):
        stored.append(await rig.ledger.read.position(1))
        return await send(request)

    meddle(rig, "POST", peek)
    await rig.approve()
    [order] = stored[0].orders
    assert order.request.client_id == rig.tap.posts[0]["client_order_id"]
    assert (order.state, stored[0].pending_qty) == (State.UNKNOWN, 4)


@pytest.mark.parametrize(
    ("method", "mishap"),
    [("POST", arrives_and_hangs), ("DELETE", hangs), ("DELETE", arrives_and_hangs)],
)
@looking()
async def test_an_entry_goes_on_from_where_a_crash_left_it(rig, method, mishap):
    await crash_in(rig, rig.approve(), method, mishap)
    await rig.until(lambda: not rig.position(1).pending_qty, 20)
    assert rig.position(1).held == rig.book.holdings == {SHORT: -4, LONG: 4}


@looking()
async def test_an_entry_that_a_crash_kept_from_the_broker_is_not_sent_again(rig):
    await crash_in(rig, rig.approve(), "POST", hangs)
    await rig.clock.sleep(8)
    assert ([order.state for order in rig.position(1).orders], len(rig.tap.posts)) == (
        ["unknown"],
        1,
    )


@looking()
async def test_an_entry_that_filled_while_the_engine_was_down_is_owned(rig):
    await rig.approve()
    await rig.crash()
    rig.sim.shock(rig.now, spot_pct=-0.5)
    await rig.clock.sleep(600)
    await rig.start()
    assert (rig.position(1).qty, (await logged(rig))[0]) == (4, "filled")
    assert (rig.engine.book.outside_holdings, rig.engine.reconciler.in_doubt) == ((), False)


@looking()
async def test_an_entry_whose_time_ran_out_while_the_engine_was_down_is_cancelled(rig):
    rig.sim.conduct.hold = True
    await rig.approve()
    await rig.restart(after_s=600)
    assert (await logged(rig), rig.book.working) == (("unfilled", "it did not fill in time"), {})


@pytest.mark.parametrize("method", ["POST", "DELETE"])
@pytest.mark.parametrize("mishap", [hangs, arrives_and_hangs])
@idle(exit_step_s=2)
async def test_an_exit_goes_on_from_where_a_crash_left_it(rig, method, mishap):
    await hold(rig)
    rig.sim.conduct.hold = method == "DELETE"
    await crash_in(rig, close(rig, qty=3), method, mishap)
    rig.sim.conduct.hold = False
    await rig.until(lambda: rig.position(1).closing is None, 20)
    assert rig.position(1).held == rig.book.holdings == {SHORT: -1, LONG: 1}


@pytest.mark.parametrize("seed", range(8))
@looking(exit_step_s=2, entry_timeout_s=15)
async def test_a_round_trip_through_crashes_and_lost_replies_ends_flat_to_the_cent(rig, seed):
    rng, conduct = Random(seed), rig.sim.conduct
    conduct.part_qty, conduct.delay_s, conduct.cancel_s = rng.randint(1, 3), 1, rng.choice((0, 2))
    conduct.cancel_loses = rng.random() < 0.5

    async def stumble():
        for _ in range(2):
            meddle(rig, rng.choice(("POST", "DELETE")), reply_lost)
            await rig.clock.sleep(rng.uniform(0, 4))
            await rig.restart(rng.uniform(0, 3))

    await rig.approve()
    await stumble()
    await rig.call(r.KILL, flatten=True)
    await rig.ledger.flush()
    await stumble()
    await agree(rig)
    opened = [order for order in rig.book.orders.values() if order.ticket.legs[0].opening]
    assert sum(order.filled_qty for order in opened) <= 4
    assert list(rig.engine.latches.read()) == ["kill"]


@broken_ledgers
@looking()
async def test_no_entry_is_sent_that_cannot_be_written_down(rig, broken):
    terms = (await rig.parked()).terms
    with broken(rig), pytest.raises(PounceError, match=r"The ledger .*cannot be used"):
        await rig.call(r.APPROVE, id=1, terms=terms)
    assert rig.tap.posts == []


@broken_ledgers
@looking()
async def test_a_ledger_that_fails_at_the_last_moment_stops_the_entry_at_the_door(rig, broken):
    ticket = await rig.engine.rechecker.regate(rig.engine.approvals.parked[1], 0)
    await rig.ledger.flush()
    with broken(rig):
        order = await rig.engine.entries.open(ticket)
        await rig.clock.sleep(3)
    assert (order.state, rig.tap.posts) == (State.UNSENT, [])
    status, reason = await logged(rig)
    assert (status, reason) == ("unfilled", order.note)


@looking()
async def test_a_chase_ends_when_the_ledger_fails(rig):
    await rig.approve()
    await rig.ledger.flush()
    with full(rig):
        await rig.clock.sleep(3)
    assert (len(rig.tap.posts), rig.book.working) == (1, {})
    assert "Free some space on its disk." in (await logged(rig))[1]


@broken_ledgers
@idle(exit_confirm_s=0)
async def test_a_stop_goes_while_the_ledger_is_broken_and_is_written_later(rig, broken):
    await hold(rig)
    with broken(rig):
        rig.sim.shock(rig.now, spot_pct=-4)
        await rig.clock.sleep(1)
        assert (rig.book.holdings, list(rig.engine.journal.alarms)) == ({}, ["ledger"])
    await agree(rig)


async def forget_an_exit(rig, qty=None):
    """An exit goes out, and the engine dies with none of it on disk."""
    await rig.clock.sleep(4)
    with locked(rig):
        await close(rig, qty=qty)
        await rig.crash()


@idle()
async def test_an_exit_that_the_ledger_never_heard_of_is_recovered_from_the_broker(rig):
    await hold(rig)
    await forget_an_exit(rig)
    sent = exits(rig)[0]
    await rig.start()
    await agree(rig)
    [found] = exits(rig)
    assert set(found.request.legs) == set(sent.request.legs)
    assert (found.request.limit, found.at, found.sent_at) == (sent.request.limit, sent.at, sent.at)
    assert (found.purpose, found.rule) == (Purpose.OPERATOR, "operator")
    assert "order 2 (operator) found at the broker, and not in the ledger" in told(rig)
    assert (rig.engine.latches.read(), len(rig.tap.posts)) == ({}, 1)


@pytest.mark.parametrize(("qty", "left"), [(None, 0), (1, 3), (3, 1)])
@idle(exit_step_s=2)
async def test_a_forgotten_exit_that_is_still_working_is_seen_through_at_its_size(rig, qty, left):
    await hold(rig)
    rig.sim.conduct.hold = True
    await forget_an_exit(rig, qty)
    await rig.start()
    assert [order.state for order in exits(rig)] == [State.WORKING]
    await rig.clock.sleep(2.5)
    rig.sim.conduct.hold = False
    await rig.clock.sleep(6)
    assert (rig.position(1).qty, rig.book.holdings.get(LONG, 0)) == (left, left)
    assert 100 * (exits(rig)[1].request.limit - exits(rig)[1].natural) == 4


@idle(exit_step_s=2)
async def test_a_forgotten_step_of_a_known_exit_keeps_its_rule(rig):
    await hold(rig)
    rig.sim.conduct.hold = True
    await close(rig, qty=3)
    closing = rig.position(1).closing
    with locked(rig):
        await rig.clock.sleep(2.5)
        await rig.crash()
    await rig.start()
    assert [(order.rule, order.state) for order in exits(rig)] == [
        ("close", State.CANCELED),
        ("close", State.WORKING),
    ]
    assert rig.position(1).closing == closing


@idle()
async def test_a_forgotten_close_of_one_leg_means_that_all_was_being_closed(rig):
    await hold(rig)
    client_id = f"pounce-{rig.ledger.id}-1-exit-2"
    rig.by_hand((SHORT, "buy_to_close"), limit="0.01", client_id=client_id)
    await rig.clock.sleep(0.1)
    closing = rig.position(1).closing
    assert (closing.rule, closing.purpose, closing.keep_qty) == ("exit", Purpose.EXIT, 0)
    await agree(rig)


@idle()
async def test_a_forgotten_automatic_exit_is_cancelled_and_held_while_halted(rig):
    await hold(rig)
    await rig.call(r.KILL)
    client_id = f"pounce-{rig.ledger.id}-1-exit-2"
    rig.by_hand((SHORT, "buy_to_close"), limit="0.01", client_id=client_id)
    await rig.clock.sleep(3)
    assert [order.state for order in exits(rig)] == [State.CANCELED]


@idle()
async def test_an_id_used_before_a_crash_and_again_after_it_closes_only_once(rig):
    await hold(rig)
    delayed = meddle(rig, "POST", never_arrives)
    await forget_an_exit(rig, qty=1)
    await rig.start()

    async def overtaken(request, send):
        await send(delayed[0])
        return await send(request)

    meddle(rig, "POST", overtaken)
    await close(rig)
    await agree(rig)
    assert [order.filled_qty for order in exits(rig)] == [1, 3]


@pytest.mark.parametrize("path", ["/v2/clock", "/v2/positions"])
@idle()
async def test_a_start_outlasts_a_few_bad_replies(rig, path):
    await hold(rig)
    failed = meddle(rig, "GET", never_arrives, path, times=4)
    await rig.restart()
    await rig.clock.sleep(60)
    assert (len(failed), set(rig.engine.reconciler.at_broker)) == (4, {SHORT, LONG})


@idle()
async def test_a_ledger_restored_from_a_copy_does_not_reuse_the_ids_of_later_orders(rig):
    rig.by_hand((LONG, "buy_to_open"), client_id=f"pounce-{rig.ledger.id}-7-entry-1")
    await rig.restart()
    assert (rig.ledger.next_id(), list(rig.engine.latches.read())) == (8, ["pause"])


@idle()
async def test_a_pause_that_the_ledger_could_not_record_says_so_and_a_kill_need_not(rig):
    with locked(rig):
        paused, killed = await rig.call(r.PAUSE), await rig.call(r.KILL)
    assert paused.message.endswith("so a restart now would undo it.")
    assert (killed.message, killed.complete) == ("Halted.", True)
