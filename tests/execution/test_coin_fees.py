"""The fee that is taken out of the crypto bought, and the dust that it can leave."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.api import registry as r
from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import ZERO, Leg, Side
from engine.domain.order import Order, State
from engine.domain.position import Position
from engine.execution.explain import Evidence, OutsideFill, differences, read_fees
from engine.simulator.assets import FINEST, asset_of
from tests.execution.spot_stage import BTC, bought, buying, by_hand, sold, undisturbed
from tests.execution.stage import ALWAYS, close, meddle, never_arrives, told
from tests.execution.test_lost_ledger import backup

LTC = "LTC/USD"
NOW = datetime(2026, 6, 13, tzinfo=UTC)
sizes = st.integers(10**4, 10**15).map(lambda steps: steps * FINEST)


def filled(id, qty):
    legs = (Leg(BTC, Side.BUY),)
    order = Order(OrderRequest(str(id), legs, qty, None, True), Purpose.ENTRY, "entry", NOW, NOW)
    order = replace(order, state=State.FILLED, filled_qty=qty, filled_price=Decimal(9))
    return Position(
        id,
        "spot",
        BTC,
        legs,
        qty,
        Decimal(9),
        NOW,
        ExitPlan(),
        orders=(order,),
        asset=asset_of(BTC),
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(sizes, min_size=1, max_size=2), st.just(ZERO) | sizes, st.integers(-20, 60))
def test_a_shortfall_is_a_fee_only_as_far_as_a_fee_could_go(ours, theirs, short_bp):
    total = sum(ours) + theirs
    short = (total * short_bp / 10_000).quantize(FINEST, "ROUND_DOWN")
    fills = (OutsideFill(BTC, theirs, Decimal(9)),)
    evidence = Evidence(BTC, {BTC: 5 + total - short}, {BTC: Decimal(5)}, fills, {}, None)
    before = [filled(id, qty) for id, qty in enumerate(ours)]
    positions, after = read_fees(before, evidence, NOW)
    if 0 <= short_bp <= 30:
        assert not differences(positions, after)
        # Beside another buyer, ours is the fee at the highest rate, as far as the shortfall goes.
        highest = sum(qty * Decimal("0.0025") + 100 * FINEST for qty in ours)
        fee = min(max(short * sum(ours) / total, highest), short)
        for position in positions:
            assert abs(position.kept.qty - position.entered_qty * fee / sum(ours)) <= 2 * FINEST
        assert theirs or after.outside[BTC] == 5
    else:
        assert (positions, after) == (before, evidence)


@pytest.mark.parametrize(("tier", "parts"), [(1, 1), (5, 3), (8, 1)])
@buying(BTC)
async def test_what_is_held_is_what_the_broker_left_whatever_the_rate(rig, tier, parts):
    rig.sim.conduct.fee_tier, rig.sim.conduct.parts, rig.sim.conduct.delay_s = tier, parts, 1
    position = await bought(rig)
    assert position.qty == rig.book.holdings[BTC] <= position.entered_qty
    assert undisturbed(rig)
    await close(rig)
    closed = await rig.closed(1)
    assert not rig.book.holdings and undisturbed(rig)
    gross_usd = sum(-f.filled_price * f.filled_qty for f in closed.orders if f.filled_qty)
    gross_usd += position.kept.qty * position.entry_price
    assert abs(closed.pnl_usd + closed.fees_usd - gross_usd) < Decimal("0.03")
    assert "after fees" in told(rig, kind="position")[-1]


@buying(BTC)
async def test_a_close_straight_after_the_fill_sells_it_all_in_one_order(rig):
    await rig.approve()
    await rig.until(lambda: rig.position(1).entered_qty, step_s=0.1)
    held = rig.book.holdings[BTC]
    assert rig.position(1).qty > held
    await close(rig)
    await rig.closed(1)
    assert (sold(rig), rig.book.holdings) == ([held], {})


@buying(BTC)
async def test_with_the_fee_unread_an_exit_sells_none_of_anyone_elses(rig):
    await rig.approve()
    await rig.until(lambda: rig.position(1).entered_qty, step_s=0.1)
    meddle(rig, "GET", never_arrives, "/v2/positions", ALWAYS)
    ours = rig.book.holdings[BTC]
    by_hand(rig, "buy", BTC, 0.1)
    await close(rig)
    await rig.until(lambda: sold(rig), 1.5, step_s=0.1)
    await rig.clock.sleep(20)
    assert sum(sold(rig)) <= ours
    rig.tap.hook = None
    await rig.closed(1)
    assert abs(rig.book.holdings[BTC] - Decimal("0.09975")) < Decimal("0.00002")
    assert not rig.engine.latches.read()


@buying(BTC)
async def test_a_later_shortfall_of_a_fees_size_is_drift_until_a_clean_reconcile(rig):
    position = await bought(rig)
    await rig.clock.sleep(50)
    rig.book.holdings[BTC] -= FINEST
    await rig.until(lambda: "drift" in rig.engine.latches.read())
    assert f"the ledger has +{position.qty}" in rig.engine.latches.read()["drift"]
    rig.book.holdings[BTC] += FINEST
    await rig.call(r.RECONCILE)
    assert not rig.engine.latches.read()


@buying(BTC)
async def test_a_sale_by_hand_is_booked_and_the_rest_keeps_its_stop(rig):
    position = await bought(rig)
    by_hand(rig, "sell", BTC, "0.005")
    await rig.until(lambda: rig.position(1).adjustments)
    assert rig.position(1).qty == position.qty - Decimal("0.005") == rig.book.holdings[BTC]
    [shown] = await rig.call(r.POSITIONS)
    assert [each.rule for each in shown.exits] == ["stop_loss"]


@buying(LTC)
async def test_dust_is_set_aside_blocks_nothing_and_goes_to_the_next_position(rig):
    await bought(rig, 10.01)
    await close(rig)
    first = await rig.closed(1)
    dust = rig.book.holdings[LTC]
    assert 0 < dust < asset_of(LTC).qty_step and first.adjustments[-1].qty == -dust
    rig.asked.clear()
    await rig.restart()
    assert await rig.call(r.POSITIONS) == []
    second = await bought(rig)
    await rig.until(lambda: rig.position(second.id).adjustments)
    assert rig.position(second.id).qty == rig.book.holdings[LTC]
    assert not rig.engine.reconciler.outside.holdings.get(LTC)
    assert undisturbed(rig)


@buying(LTC)
async def test_a_position_that_an_older_ledger_lacks_closes_though_it_sold_dust(rig):
    await bought(rig, 10.01)
    restore = await backup(rig)
    await close(rig)
    await rig.closed(1)
    rig.asked.clear()
    await rig.restart()
    second = await bought(rig, 10.01)
    await rig.until(lambda: rig.position(second.id).adjustments)
    await close(rig, second.id)
    await rig.closed(second.id)
    assert sold(rig)[-1] > second.entered_qty - second.kept.qty
    await restore()
    await rig.start()
    await rig.until(lambda: not rig.engine.book.open, 120)
    assert rig.engine.reconciler.outside.holdings.get(LTC, 0) == rig.book.holdings.get(LTC, 0)


@buying(BTC)
async def test_the_last_part_of_a_sale_by_hand_is_paid_for_and_is_no_dust(rig):
    position = await bought(rig, 0.00015)
    rig.sim.conduct.parts, rig.sim.conduct.delay_s = 20, 100
    by_hand(rig, "sell", BTC, position.qty)
    closed = await rig.closed(1, within_s=3000)
    assert {each.cause for each in closed.adjustments} == {"closed outside"}
    assert not rig.book.holdings and not sold(rig)


@buying(BTC)
async def test_a_purchase_by_hand_does_not_undo_a_sale_of_ours_made_just_before(rig):
    position = await bought(rig)
    await rig.clock.sleep(60)
    await rig.crash()
    by_hand(rig, "sell", BTC, position.qty)
    await rig.clock.sleep(60)
    by_hand(rig, "buy", BTC, "0.05")
    await rig.restart(60)
    assert (await rig.closed(1)).exit_rule == "closed outside"
    assert rig.engine.reconciler.outside.holdings == rig.book.holdings and not sold(rig)


@buying(BTC)
async def test_what_a_sale_by_hand_leaves_under_the_minimum_is_dust_too(rig):
    position = await bought(rig)
    by_hand(rig, "sell", BTC, position.qty - Decimal("0.000002"))
    closed = await rig.closed(1)
    assert [each.cause for each in closed.adjustments] == ["closed outside", "dust"]
    assert rig.engine.reconciler.outside.dust == rig.book.holdings and not sold(rig)
