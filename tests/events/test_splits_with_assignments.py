"""A split, and an assignment or a close by hand, that both happen while the engine is down."""

from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from engine.api import registry as r
from engine.domain.calendar import NEW_YORK
from engine.simulator.corporate_actions import split
from tests.events.test_splits import next_morning, paused_with_shares
from tests.execution.spot_stage import buying, by_hand, resting, sold
from tests.execution.stage import SHORT, hold, idle, vertical
from tests.execution.test_lost_ledger import lose

with_spy = buying("SPY", weekend=False)


async def night(rig, count=1):
    await rig.clock.sleep(count * 86_400)
    rig.sim.advance(rig.now)


async def back_at(rig, day, hour):
    await rig.restart((datetime(2026, 6, day, hour, tzinfo=NEW_YORK) - rig.now).total_seconds())


def books_agree(rig, *ids):
    cash_usd = sum(rig.position(id).cash_usd for id in ids)
    return not rig.engine.reconciler.drift and abs(cash_usd - rig.book.trade_cash_usd) < 0.02


@pytest.mark.parametrize(("new", "old", "first"), [(7, 1, 0), (7, 1, 1), (3, 2, 1), (1, 5, 0)])
@idle()
async def test_shares_assigned_around_a_split_are_owned_after_the_expiry(rig, new, old, first):
    spread = await hold(rig)
    await rig.crash()
    if first:
        rig.sim.assign(rig.now, SHORT, first)
    split(rig.sim, "SPY", new, old, announced=False)
    await night(rig)
    short, long = sorted(rig.book.holdings.keys() - {"SPY"}, key=rig.book.holdings.get)
    rig.sim.assign(rig.now, short)
    rig.sim.close_leg(rig.now, long)
    await back_at(rig, 18, 9)
    await rig.clock.sleep(10)
    assert rig.position(spread.id).held == {"SPY": 400 * new // old} and books_agree(rig, spread.id)


@pytest.mark.parametrize(("new", "old"), [(10, 1), (3, 2)])
@idle()
async def test_contracts_that_split_and_are_closed_by_hand_unseen_are_booked(rig, new, old):
    spread = await hold(rig)
    await rig.crash()
    split(rig.sim, "SPY", new, old, announced=False)
    await night(rig)
    for symbol in sorted(rig.book.holdings, key=rig.book.holdings.get):
        rig.sim.close_leg(rig.now, symbol)
    await rig.start()
    await rig.closed(spread.id, within_s=30)
    assert books_agree(rig, spread.id)


@pytest.mark.parametrize("broken", [False, True])
@idle()
async def test_a_new_ledger_owns_a_spread_that_was_assigned_and_then_split(rig, broken):
    await hold(rig)
    await lose(rig)
    if broken:
        rig.by_hand((SHORT, "buy_to_close"))
    rig.sim.assign(rig.now, SHORT)
    split(rig.sim, "SPY", 4, announced=False)
    await back_at(rig, 9, 20)
    await rig.clock.sleep(10)
    [position] = rig.engine.book.open.values()
    assert position.held == rig.book.holdings and books_agree(rig, position.id)
    assert not any("`adopt`" in text for text in rig.alarms)


@idle()
async def test_a_spread_that_expired_before_the_split_keeps_its_strikes(rig):
    calls, puts = await hold(rig, vertical(620, 625, "C", day=10), qty=1), await hold(rig, qty=1)
    await rig.crash()
    split(rig.sim, "SPY", 2, day=calls.expiry + timedelta(1), announced=False)
    await night(rig, 3)
    short, long = sorted(rig.book.holdings, key=rig.book.holdings.get)
    rig.sim.assign(rig.now, short)
    rig.sim.close_leg(rig.now, long)
    await back_at(rig, 18, 9)
    await rig.clock.sleep(10)
    assert rig.position(calls.id).legs == calls.legs and books_agree(rig, calls.id, puts.id)


@with_spy
async def test_an_uneven_split_divides_the_shares_between_their_two_owners(rig):
    shares, spread = await paused_with_shares(rig), await hold(rig)
    await rig.call(r.KILL)
    rig.sim.assign(rig.now, SHORT)
    await rig.until(lambda: rig.position(spread.id).shares)
    split(rig.sim, "SPY", 1, 5, announced=False)
    await next_morning(rig, after_s=40)
    assert not rig.engine.reconciler.drift and rig.position(spread.id).held["SPY"] == 80
    assert rig.position(shares.id).qty == Decimal(shares.qty) / 5


@with_spy
async def test_no_stop_is_placed_on_shares_until_an_assignment_and_a_split_are_told_apart(rig):
    shares, _ = await paused_with_shares(rig), await hold(rig)
    await rig.crash()
    rig.sim.assign(rig.now, SHORT)
    split(rig.sim, "SPY", 1, 5, announced=False)
    await back_at(rig, 9, 20)
    await rig.clock.sleep(90)
    assert "SPY" in rig.engine.reconciler.drift and not resting(rig)
    await next_morning(rig)
    assert sum(each.left_qty for each in resting(rig)) == Decimal(shares.qty) / 5


@with_spy
async def test_shares_in_drift_after_a_reverse_split_are_sold_by_their_smaller_number(rig):
    shares = await paused_with_shares(rig)
    await rig.crash()
    split(rig.sim, "SPY", 1, 5, announced=False)
    await night(rig)
    by_hand(rig, "buy", "SPY", 20)
    await rig.start()
    await rig.clock.sleep(30)
    await rig.call(r.CLOSE, id=shares.id, confirmed=True)
    await rig.clock.sleep(60)
    assert sold(rig) == [Decimal(shares.qty) / 5] and rig.book.holdings == {"SPY": 20}
