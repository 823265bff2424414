"""Stops that rest at the broker, from the fill that calls for one to the fill that ends it."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.api import registry as r
from engine.app.offline_kill import sweep
from engine.brokers.alpaca.wire import Reply
from engine.brokers.protocols import Unclear
from engine.simulator.corporate_actions import split
from tests.execution.spot_stage import BTC, bought, buying, by_hand, resting, sales, undisturbed
from tests.execution.test_kept_shares import assigned
from tests.execution.test_lost_ledger import backup, lose
from tests.execution.test_rolls import WHEEL, changed, lane
from tests.long_runs import skip_to
from tests.rig import virtual


async def protected(rig, qty=None):
    position = await bought(rig, qty)
    await rig.until(
        lambda: resting(rig) and not rig.engine.stops.is_unprotected(rig.position(position.id)), 20
    )
    return rig.position(position.id)


def terms(rig):
    return sorted((o.left_qty, o.ticket.type, o.ticket.time_in_force) for o in resting(rig))


def fall_past(rig, stop):
    symbol = stop.ticket.legs[0].symbol
    fall = 0.99 * float(stop.ticket.stop / rig.sim.account.mark(symbol))
    rig.sim.shock(rig.now, 100 * (fall - 1), underlying=symbol)


def on_stops(rig, answer):
    async def hook(request, send):
        return answer(request) if "stop_price" in (request.body or {}) else await send(request)

    rig.tap.hook = hook


@pytest.mark.parametrize(("symbol", "kind"), [("GLD", "stop"), (BTC, "stop_limit")])
@buying(weekend=False)
async def test_a_stop_rests_beyond_our_own_and_outlives_both_kills(rig, symbol, kind):
    position = await protected(rig)
    assert terms(rig) == [(position.qty, kind, "gtc")]
    [stop], [view] = resting(rig), await rig.call(r.POSITIONS)
    own = float(position.entry_price) * (1 - position.exit_plan.stop_pct / 100)
    assert view.broker_stops[0].price == float(stop.ticket.stop) == pytest.approx(own * 0.98, 1e-4)
    assert (await rig.call(r.KILL)).complete
    await rig.restart()
    await rig.clock.sleep(40)
    await rig.crash()
    assert (await sweep(rig.engine.broker, rig.clock, rig.ledger.id)).complete
    assert resting(rig) == [stop]


@pytest.mark.parametrize("ledger", ["kept", "older", "lost"])
@pytest.mark.parametrize("symbol", ["GLD", BTC])
@buying(weekend=False)
async def test_one_that_fills_while_the_engine_is_down_is_booked_as_ours(rig, symbol, ledger):
    restore = await backup(rig)
    position = await protected(rig)
    await {"kept": rig.crash, "older": restore, "lost": lambda: lose(rig)}[ledger]()
    fall_past(rig, resting(rig)[0])
    await asyncio.sleep(600)
    await rig.start()
    closed = await rig.closed(position.id, 20)
    assert (closed.exit_rule, rig.book.holdings, sales(rig)) == ("broker_stop", {}, [])
    assert closed.cash_usd == pytest.approx(rig.book.trade_cash_usd, abs=Decimal("0.01"))
    assert "drift" not in rig.engine.latches.read()
    assert symbol in rig.engine.portfolios.now().stopped_at


@pytest.mark.parametrize("ledger", ["kept", "lost"])
@buying(BTC)
async def test_what_one_leaves_unsold_under_the_kill_switch_raises_the_alarm(rig, ledger):
    position = await protected(rig)
    await rig.call(r.KILL)
    await {"kept": rig.crash, "lost": lambda: lose(rig)}[ledger]()
    rig.sim.conduct.parts = 3
    fall_past(rig, resting(rig)[0])
    rig.sim.shock(rig.now, -10, underlying=BTC)
    await rig.start()
    await rig.clock.sleep(40)
    left = rig.position(position.id)
    assert (0 < left.qty < position.qty, left.closing) == (True, None)
    assert any("The kill switch holds an exit" in text for text in rig.alarms)


@buying("GLD", weekend=False)
async def test_one_that_fills_while_it_is_being_cancelled_is_not_sold_again(rig):
    position = await protected(rig)
    by_hand(rig, "buy", "GLD", 100)  # so that the broker would take a second sale
    [stop] = await rig.until(lambda: resting(rig))
    rig.sim.conduct.cancel_s, rig.tap.streams_dead = 10, True
    await rig.call(r.CLOSE, id=position.id, confirmed=True)
    await rig.until(lambda: stop.cancel_asked_at)
    fall_past(rig, stop)
    await rig.closed(position.id)
    assert (rig.book.holdings, sales(rig)) == ({"GLD": 100}, [])


@buying("GLD", weekend=False)
async def test_it_follows_a_partial_close_and_a_fraction_has_its_own_each_day(rig):
    position = await protected(rig, 6)
    await rig.call(r.CLOSE, id=position.id, qty=2.5, confirmed=True)
    both = [(Decimal("0.5"), "stop", "day"), (3, "stop", "gtc")]
    await rig.until(lambda: terms(rig) == both, 30)
    first = resting(rig)
    await skip_to(rig, rig.sim.market.session.close + timedelta(minutes=1))
    await rig.until(lambda: terms(rig) == both, 30)
    assert [each.status for each in first] == ["new", "expired"] and undisturbed(rig)


@buying(BTC)
async def test_it_follows_the_plan_in_steps_is_renewed_and_can_be_turned_off(rig):
    id, engine = (await protected(rig)).id, rig.engine

    async def replaced_after(floor_usd=None, **keys):
        before, position = resting(rig), rig.position(id)
        plan = replace(position.exit_plan, **keys)
        engine.book.put(replace(position, exit_plan=plan, floor_usd=floor_usd))
        await rig.clock.sleep(5)
        assert len(resting(rig)) == 1
        return resting(rig) != before

    assert await replaced_after(stop_pct=50)
    assert not await replaced_after(stop_pct=49.9)
    assert await replaced_after(stop_pct=50.1)
    [old], position = resting(rig), rig.position(id)
    [order] = position.resting_stops
    engine.book.put(position.with_order(replace(order, at=order.at - timedelta(days=31))))
    await rig.until(lambda: resting(rig) not in ([], [old]), 5)
    assert await replaced_after(floor_usd=1.0, ratchet_arm_pct=1)
    assert resting(rig)[0].ticket.stop > position.entry_price * Decimal("0.979")
    rig.configure(broker_stops=False)
    await rig.until(lambda: not resting(rig), 90)


@pytest.mark.parametrize(("new", "old", "falls"), [(2, 1, False), (2, 1, True), (1, 2, False)])
@buying("GLD", weekend=False)
async def test_it_follows_a_split(rig, new, old, falls):
    position = await protected(rig, 6)
    [stop] = resting(rig)
    price = stop.ticket.stop
    split(rig.sim, "GLD", new, old, announced=False)
    await rig.crash()
    await asyncio.sleep((rig.sim.market.next_open - rig.now).total_seconds() + 60)
    if falls:
        fall_past(rig, resting(rig)[0])
    await rig.start()
    await rig.clock.sleep(100)
    if falls:
        assert rig.position(position.id).closed_at and not rig.book.holdings
    else:
        [stop] = resting(rig)
        assert stop.left_qty == 6 * new / old == rig.position(position.id).qty
        assert stop.ticket.stop == pytest.approx(price * old / new, abs=Decimal("0.02"))
    assert undisturbed(rig) and not sales(rig)


@buying("GLD", weekend=False)
async def test_a_split_that_triggers_a_fractions_stop_leaves_the_whole_shares(rig):
    position = await protected(rig, 5.5)
    split(rig.sim, "GLD", 2, announced=False)
    await skip_to(rig, rig.sim.market.session.close + timedelta(minutes=1))
    await rig.clock.sleep(30)
    await rig.restart((rig.sim.market.next_open - rig.now).total_seconds() + 60)
    await rig.clock.sleep(60)
    assert rig.position(position.id).held == rig.book.holdings == {"GLD": Decimal("10.5")}
    assert undisturbed(rig) and sum(each.left_qty for each in resting(rig)) == Decimal("10.5")


@buying("GLD", weekend=False)
async def test_a_refused_stop_raises_an_alarm_and_holds_up_no_exit(rig):
    on_stops(rig, lambda _: Reply(403, {"code": 40310000, "message": "not today"}))
    position = await bought(rig)
    await rig.clock.sleep(200)
    [alarm] = rig.alarms
    assert "not today" in alarm and 1 < len(rig.position(position.id).stops) < 6
    await rig.call(r.CLOSE, id=position.id, confirmed=True)
    await rig.until(lambda: not rig.book.holdings, 2)


@buying("GLD", weekend=False)
async def test_a_stop_that_lands_after_the_exit_is_refused_as_a_duplicate(rig):
    def late(request):
        rig.sim.land_late(rig.now, request, 15)
        raise Unclear("no answer")

    on_stops(rig, late)
    position = await bought(rig)
    [stop] = await rig.until(lambda: rig.position(position.id).stops)
    await rig.call(r.CLOSE, id=position.id, confirmed=True)
    await rig.until(lambda: not rig.book.holdings, 5)
    await rig.clock.sleep(20)
    assert [each["client_order_id"] for each in sales(rig)] == [stop.request.client_id]
    assert not rig.book.working


@buying("GLD", weekend=False)
async def test_an_engine_that_is_stopped_just_after_a_purchase_leaves_a_stop(rig):
    await bought(rig)
    assert not resting(rig)
    rig.engine.stop()
    await rig._running
    assert resting(rig)


@virtual
async def test_kept_shares_have_a_stop_until_a_call_is_sold_on_them(tmp_path):
    async with lane(tmp_path, WHEEL | {"stop_pct": 30}) as rig:
        shares = await assigned(rig)
        await rig.until(lambda: terms(rig) == [(200, "stop", "gtc")], 20)
        await rig.approve()
        assert (await changed(rig, shares)).contracts
        await rig.clock.sleep(60)
        assert not resting(rig)
        assert "rejected" not in {each.state for each in rig.position(shares.id).all_orders}
