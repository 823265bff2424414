"""Adopting chosen holdings as whole structures, and what then becomes of their shares."""

import json
from datetime import time, timedelta

import pytest

from engine.api import registry as r
from engine.common.errors import PounceError
from engine.domain.exit_plan import ExitPlan
from engine.domain.position import Position
from engine.ledger.codec import from_json, to_json
from engine.market.sessions import new_york
from tests.console.managed import by_hand
from tests.execution.test_own_trades import PUTS, entered, idle, rolled
from tests.execution.values import SHARES, position_of
from tests.long_runs import skip_to
from tests.rig import virtual


async def adopted(rig, *symbols, **how):
    await rig.call(r.ADOPT, symbols=symbols, confirmed=True, **how)
    await rig.clock.sleep(20)
    return max(rig.engine.book.open.values(), key=lambda each: each.id)


async def past_expiry(rig, expiry):
    for day, at in (expiry, time(14, 55)), (expiry + timedelta(4), time(10)):
        await skip_to(rig, new_york(day, at))
        await rig.clock.sleep(200)


@virtual
async def test_one_option_brings_its_condor_and_the_rest_is_not_touched(tmp_path):
    async with idle(tmp_path) as rig:
        condor = await by_hand(rig, symbol="SPY", structure="iron_condor", dte=18)
        other = await by_hand(rig, symbol="SPY", structure="put_credit_spread", dte=32)
        position = await adopted(rig, condor.sell[0].lower())
        assert set(position.held) == {*condor.sell, *condor.buy}
        outside = {each.symbol for each in rig.engine.book.outside_holdings}
        assert (outside, rig.tap.posts) == ({*other.sell, *other.buy}, [])

        [shown] = await rig.call(r.ADOPT_PREVIEW)
        rig.by_hand((other.buy[0], "buy_to_open"), (other.sell[0], "sell_to_open"))
        with pytest.raises(PounceError, match="has changed"):
            await rig.call(r.ADOPT, keys=(shown.key,), confirmed=True)


@virtual
async def test_a_rule_that_is_due_is_named_and_manual_adopts_without_it(tmp_path):
    async with idle(tmp_path) as rig:
        await by_hand(rig, symbol="SPY", structure="put_credit_spread", dte=4)
        rig.sim.shock(rig.now, spot_pct=-5)
        await rig.clock.sleep(15)
        [shown] = await rig.call(r.ADOPT_PREVIEW)
        assert shown.due.startswith("long strike breach")
        assert not (await rig.call(r.ADOPT_PREVIEW, manual=True))[0].due
        position = await adopted(rig, manual=True)
        assert (position.lane, position.closing, rig.tap.posts) == ("manual", None, [])


@pytest.mark.parametrize("structure", ["covered_call", "cash_secured_put"])
@virtual
async def test_a_secured_option_is_not_closed_and_its_shares_outlast_it(tmp_path, structure):
    async with idle(tmp_path) as rig:
        view = await by_hand(rig, symbol="F", structure=structure, dte=4)
        position = await adopted(rig, "F")
        assert (position.held, position.closing, rig.tap.posts) == (rig.book.holdings, None, [])
        rig.sim.shock(rig.now, spot_pct=-12)
        await past_expiry(rig, view.expiry)
        assert rig.position(position.id).held == rig.book.holdings == {"F": 100}
        assert not rig.position(position.id).closing and not rig.engine.latches.read()


@virtual
async def test_shares_are_adopted_only_by_name_in_whole_lots_and_take_a_call(tmp_path):
    async with idle(tmp_path) as rig:
        await rig.call(r.TRADE_PREVIEW, symbol="F", structure="covered_call")
        rig.by_hand(("F", "buy_to_open"), qty=250)
        assert "`adopt F`" in (await rig.call(r.ADOPT, confirmed=True)).message
        assert not rig.engine.book.open
        position = await rolled(rig, await adopted(rig, "F"))
        assert sorted(position.held.values()) == [-2, 200]
        await rig.call(r.CLOSE, id=position.id, confirmed=True)
        await rig.closed(position.id)
        assert rig.book.holdings == {"F": 50}
        assert not rig.engine.latches.read()


@virtual
async def test_an_adopted_debit_is_promised_no_stop_on_a_credit(tmp_path):
    async with idle(tmp_path) as rig:
        await rig.call(r.CONFIG_SET, name="spread.stop_credit_pct", value="200")
        await by_hand(rig, symbol="QQQ", structure="put_debit_spread", dte=18)
        await by_hand(rig, symbol="SPY", structure="put_credit_spread", dte=18)
        shown = await rig.call(r.ADOPT_PREVIEW)
        promised = {each.title.split()[-2]: "of its credit" in each.exits for each in shown}
        assert promised == {"debit": False, "credit": True}
        debit, credit = await adopted(rig, "QQQ"), await adopted(rig, "SPY")
        assert (debit.exit_plan.stop_credit_pct, credit.exit_plan.stop_credit_pct) == (None, 200)
        stored = json.loads(to_json(debit))
        stored["exit_plan"]["stop_credit_pct"] = 200  # as an earlier release wrote it
        assert from_json(json.dumps(stored), Position) == debit


@pytest.mark.parametrize(
    ("keys", "stop"), [({}, None), ({"secured": True}, 200), ({"wheel": True}, 200)]
)
def test_shares_keep_a_stop_on_a_credit_only_if_calls_are_sold_on_them(keys, stop):
    position = position_of(SHARES, 100, 10, exit_plan=ExitPlan(stop_credit_pct=200, **keys))
    assert position.exit_plan.stop_credit_pct == stop


@virtual
async def test_drift_is_repaired_alone_or_left_when_something_else_is_chosen(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS)
        await by_hand(rig, symbol="QQQ", structure="put_credit_spread", dte=18)
        await by_hand(rig, symbol="F", structure="cash_secured_put", dte=18)
        await rig.clock.sleep(60)
        rig.book.holdings |= {symbol: qty // 2 for symbol, qty in position.held.items()}
        done = await rig.call(r.ADOPT, symbols=("QQQ",), confirmed=True)
        assert (done.complete, rig.position(position.id).qty) == (False, 2)
        await rig.call(r.ADOPT, drift=True, confirmed=True)
        assert (rig.position(position.id).qty, rig.engine.latches.read()) == (1, {})
        assert len(rig.engine.book.outside_holdings) == 1


@virtual
async def test_a_roll_down_by_its_width_breaks_even_where_its_fills_say(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS, width=5)
        shown = (await rig.call(r.ROLL_PREVIEW, id=position.id, strikes=-5)).trade
        credit = -float(position.entry_price) - shown.worst_price
        strike = float(min(each.strike for each in position.contracts))
        assert shown.roll.total_credit == pytest.approx(200 * credit)
        assert shown.roll.max_loss == pytest.approx(200 * (5 - credit))
        assert shown.roll.break_evens == pytest.approx((strike - credit,), abs=0.006)
        after = await rolled(rig, position, strikes=-5)
        assert (after.held, after.rolls) == (rig.book.holdings, 1)
        assert after.cash_usd >= shown.roll.total_credit


@virtual
async def test_an_adopted_put_and_adopted_shares_take_exits_of_their_own(tmp_path):
    async def changed(position, **keys):
        await rig.call(r.EXITS_SET, id=position.id, keys=keys, confirmed=True)
        return {each.rule for each in (await rig.call(r.POSITION, id=position.id)).position.exits}

    async with idle(tmp_path) as rig:
        await by_hand(rig, symbol="F", structure="cash_secured_put", dte=18)
        rig.by_hand(("F", "buy_to_open"), qty=100)
        put, shares = await adopted(rig), await adopted(rig, "F")
        assert await changed(put, wheel="off", profit_target_pct="50") == {
            "expiry",
            "profit_target",
        }
        assert await changed(shares, stop_pct="10") == {"stop_loss"}
        rig.sim.shock(rig.now, spot_pct=-15)
        await rig.closed(shares.id)
        assert rig.book.holdings == put.held
