"""The operator's own trades and rolls, closes of one side or at a limit, and changed exits."""

from datetime import time, timedelta
from decimal import Decimal

import pytest

from engine.api import registry as r
from engine.api.capability import NeedsConfirmation
from engine.common.errors import BadInput, PounceError
from engine.market.sessions import new_york
from engine.simulator.simulator import Simulator
from tests.long_runs import skip_to
from tests.rig import running, virtual

PUTS = {"symbol": "SPY", "structure": "put_credit_spread", "dte": 18, "qty": 2}
CONDOR = PUTS | {"structure": "iron condor"}


def idle(folder, **options):
    return running(folder, lanes=(), sim=Simulator(0), **options)


async def entered(rig, **trade):
    assert (await rig.call(r.TRADE, **trade)).status == "parked"
    return await rig.opened()


def results(view):
    return {gate.code: gate.result for gate in view.gates}


async def rolled(rig, position, **how):
    proposed = await rig.call(r.ROLL, id=position.id, **how)
    assert proposed.status == "parked", proposed.reason
    await rig.approve()
    await rig.until(lambda: rig.position(position.id).legs != position.legs)
    await rig.clock.sleep(10)
    return rig.position(position.id)


@virtual
async def test_an_own_trade_always_parks_warns_on_value_and_is_cut_by_the_risk_limits(tmp_path):
    async with idle(tmp_path, auto_approve_usd=1e6) as rig:
        view = await rig.call(r.TRADE_PREVIEW, **CONDOR | {"short_delta": 45, "qty": 50})
        assert (results(view)["economic_ev"], results(view)["trade_risk"]) == ("warn", "clamp")
        assert not rig.engine.approvals.parked

        proposed = await rig.call(r.TRADE, sell=view.sell, buy=view.buy, qty=50)
        await rig.clock.sleep(30)
        [parked] = await rig.call(r.PARKED)
        assert (parked.id, parked.lane, rig.tap.posts) == (proposed.id, "manual", [])
        assert parked.max_loss <= 2000 < view.trade.max_loss

        await rig.call(r.PAUSE)
        assert (await rig.call(r.TRADE, **PUTS)).status == "denied"


@virtual
async def test_legs_that_are_uncovered_or_of_two_expiries_are_refused(tmp_path):
    async with idle(tmp_path) as rig:
        near = await rig.call(r.TRADE_PREVIEW, **CONDOR)
        far = await rig.call(r.TRADE_PREVIEW, **CONDOR | {"dte": 40})
        for why, legs in {
            "nothing covers": {"sell": near.sell[1:]},
            "covers": {"sell": near.sell[:1] * 2, "buy": near.buy[:1]},
            "more than one expiry": {"sell": near.sell[:1], "buy": far.buy[:1]},
            "both bought and sold": {"sell": near.sell, "buy": near.sell},
            "at least one option": {"sell": ("SPY",)},
            "no usable quote": {"buy": (near.buy[0][:-3] + "123",)},
            "nothing covers. Alpaca": {"symbol": "SPY", "structure": "strangle"},
        }.items():
            with pytest.raises(BadInput, match=why):
                await rig.call(r.TRADE, **legs)


@virtual
async def test_an_entry_at_an_own_limit_rests_for_the_day(tmp_path):
    async with idle(tmp_path) as rig:
        limit = round(0.5 - (await rig.call(r.TRADE_PREVIEW, **PUTS)).trade.natural, 2)
        proposed = await rig.call(r.TRADE, **PUTS, limit=limit)
        await rig.approve()
        await rig.clock.sleep(400)
        [order] = rig.position(proposed.id).unsettled
        assert (order.request.limit, len(rig.tap.posts)) == (Decimal(str(-limit)), 1)
        await rig.call(r.CLOSE, id=proposed.id, confirmed=True)
        await rig.closed(proposed.id)


@virtual
async def test_a_changed_parked_trade_takes_its_place_and_keeps_its_lane(tmp_path):
    async with running(tmp_path) as rig:
        old = await rig.parked()
        sell, buy = ([x.symbol for x in old.legs if x.side == side] for side in ("sell", "buy"))
        new = await rig.call(r.TRADE, sell=sell, buy=buy, instead_of=old.id)
        [parked] = await rig.call(r.PARKED)
        assert (parked.id, parked.lane, parked.qty) == (new.id, "spread", 1)
        assert await rig.status_of(old.id) == "voided"


@virtual
async def test_rolls_add_up_and_one_side_moves_only_in_its_own_expiry(tmp_path):
    async with idle(tmp_path) as rig:
        first = await entered(rig, **CONDOR)
        choices = await rig.call(r.ROLL_CHOICES, id=first.id)
        assert all(each.allowed_qty == 2 for each in choices) and choices[0].trade.natural < 0
        with pytest.raises(BadInput, match="two expiries"):
            await rig.call(r.ROLL, id=first.id, side="put", dte=40)

        up = await rolled(rig, first, side="put", strikes=5)  # Its old short is its new long.
        assert [each.strike for each in sorted(up.contracts)] == [
            each.strike + 5 * (each.right == "put") for each in sorted(first.contracts)
        ]
        out = await rolled(rig, up)
        assert (out.expiry, out.rolls) == (first.expiry + timedelta(6), 2)  # before a holiday
        assert out.entry_price == -rig.book.trade_cash_usd / 200 < first.entry_price

        proposed = await rig.call(r.ROLL, id=first.id)
        await rig.call(r.DENY, id=proposed.id)
        await rig.clock.sleep(60)
        assert rig.position(first.id).held == out.held


@virtual
async def test_a_tested_trade_is_offered_a_credit_or_more_time_before_a_debit_for_a_strike(
    tmp_path,
):
    async with idle(tmp_path) as rig:
        puts = await entered(rig, **PUTS | {"short_delta": 30})
        condor = await entered(rig, **CONDOR | {"dte": 39, "short_delta": 16})
        rig.sim.shock(rig.now, spot_pct=-6)
        await rig.clock.sleep(30)
        first, second, *_ = await rig.call(r.ROLL_CHOICES, id=puts.id)
        assert 0 < first.trade.mid <= second.trade.mid
        assert min(first.expiry, second.expiry) > puts.expiry

        best, *_ = await rig.call(r.ROLL_CHOICES, id=condor.id, side="call")
        assert best.trade.natural < -0.25


@virtual
async def test_own_trades_take_the_manual_lanes_stops_and_a_debit_has_none_on_a_credit(tmp_path):
    async with idle(tmp_path) as rig:
        await rig.call(r.CONFIG_SET, name="manual.stop_credit_pct", value="200")
        for trade, stop in (PUTS, 200), ({"symbol": "QQQ", "structure": "put_debit_spread"}, None):
            assert bool((await rig.call(r.TRADE_PREVIEW, **trade)).exits) == bool(stop)
            assert (await entered(rig, **trade)).exit_plan.stop_credit_pct == stop


@virtual
async def test_a_roll_that_would_pass_a_risk_limit_is_denied_whole(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS)
        wide = await rig.call(r.TRADE_PREVIEW, **PUTS | {"dte": 25, "width": 15})
        view = await rig.call(r.ROLL_PREVIEW, id=position.id, sell=wide.sell, buy=wide.buy)
        assert (view.allowed_qty, results(view)["trade_risk"]) == (0, "deny")
        with pytest.raises(BadInput, match="cannot be rolled to a cash-secured put"):
            await rig.call(r.ROLL, id=position.id, sell=wide.sell)


@virtual
async def test_a_lane_over_its_share_can_roll_only_without_adding_risk(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS)
        await rig.call(r.CONFIG_SET, name="manual_share_pct", value="0.1", confirmed=True)
        for limit, result in (-0.01, "pass"), (0.3, "deny"):
            view = await rig.call(r.ROLL_PREVIEW, id=position.id, limit=limit)
            assert results(view)["lane_share"] == result


@virtual
async def test_the_wait_after_a_stop_only_warns_the_operator_and_never_delays_a_roll(tmp_path):
    async with idle(tmp_path) as rig:
        position, stopped = await entered(rig, **PUTS), await entered(rig, **PUTS | {"dte": 25})
        await rig.call(r.EXITS_SET, id=stopped.id, keys={"stop_credit_pct": "10"}, confirmed=True)
        rig.sim.shock(rig.clock.now(), -1)
        await rig.clock.sleep(200)
        trade = await rig.call(r.TRADE_PREVIEW, **PUTS | {"dte": 25})
        roll = await rig.call(r.ROLL_PREVIEW, id=position.id)
        assert [results(each)["stop_cooldown"] for each in (trade, roll)] == ["warn", "n/a"]
        assert trade.allowed_qty and roll.allowed_qty


@pytest.mark.parametrize("where", ["here", "broker", "only its short"])
@virtual
async def test_when_one_side_of_a_condor_is_closed_the_other_stays(tmp_path, where):
    async with idle(tmp_path) as rig:
        condor = await entered(rig, **CONDOR)
        short, long, *calls = condor.legs
        if where == "here":
            await rig.call(r.CLOSE, id=condor.id, side="put", confirmed=True)
        elif where == "broker":
            rig.by_hand((short.symbol, "buy_to_close"), (long.symbol, "sell_to_close"), qty=2)
        else:
            rig.by_hand((short.symbol, "buy_to_close"), qty=2)
            calls.insert(0, long)
        await rig.clock.sleep(200)
        left = rig.position(condor.id)
        assert (left.legs, left.qty, left.closing) == (tuple(calls), 2, None)
        assert left.entry_price == -rig.book.trade_cash_usd / 200


@pytest.mark.parametrize("then", ["day ends", "withdrawn", "a stop is due", "it is reached"])
@virtual
async def test_a_close_at_a_limit_is_one_day_order_and_holds_up_no_stop(tmp_path, then):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS)
        id, spot = position.id, rig.engine.feed.spot("SPY")
        await rig.call(r.EXITS_SET, id=id, keys={"stop_credit_pct": "100%"}, confirmed=True)
        with pytest.raises(BadInput, match="never be worth"):
            await rig.call(r.CLOSE, id=id, limit=5.01, confirmed=True)
        await rig.call(r.CLOSE, id=id, limit=0.2, confirmed=True)
        await rig.clock.sleep(200)
        [order] = rig.position(id).unsettled
        assert (order.request.limit, rig.alarms) == (Decimal("0.2"), [])
        if then in ("day ends", "withdrawn"):
            if then == "withdrawn":
                await rig.call(r.CLOSE, id=id, cancel=True)
            await skip_to(rig, new_york(rig.now.date(), time(16, 30)))
            assert (rig.position(id).qty, rig.position(id).closing) == (2, None)
            return
        stops = then == "a stop is due"
        rig.sim.steer(
            rig.now, "SPY", spot * (0.97 if stops else 1.05), rig.now + timedelta(minutes=5)
        )
        closed = await rig.closed(id, within_s=900)
        assert closed.exit_rule == ("stop_credit" if stops else "close_at_limit")


@virtual
async def test_exits_can_be_changed_or_left_to_the_operator(tmp_path):
    async with running(tmp_path) as rig:
        id = (await rig.opened()).id
        for keys in {"stop_los_pct": "50"}, {"stop_loss_pct": "500"}, {"wheel": "true"}:
            with pytest.raises(BadInput):
                await rig.call(r.EXITS_SET, id=id, keys=keys, confirmed=True)
        view = await rig.call(r.EXITS_SET, id=id, manual=True, confirmed=True)
        assert (view.closes, len(view.standing)) == ((), 1)

        with pytest.raises(NeedsConfirmation, match="due now"):
            await rig.call(r.EXITS_SET, id=id, keys={"exit_dte": "60"})
        await rig.call(r.EXITS_SET, id=id, keys={"exit_dte": "60"}, confirmed=True)
        assert (await rig.closed(id)).exit_rule == "exit_dte"
        with pytest.raises(PounceError):
            await rig.call(r.EXITS, id=id)
