"""The figures of `positions`, against sums worked out from the simulator's own cash."""

from datetime import timedelta

import pytest

from console.wording import planned_exits
from engine.api import registry as r
from engine.api.features.happenings import happenings
from engine.api.views import position_columns
from engine.domain.company_event import CompanyEvent
from tests.execution.test_own_trades import CONDOR, PUTS, entered, idle, rolled
from tests.execution.test_rolls import WHEEL, expire_at, lane
from tests.rig import virtual


async def only(rig):
    [view] = await rig.call(r.POSITIONS)
    return view


def cash_of(rig):
    return float(rig.book.trade_cash_usd)


def cents(*amounts):
    return pytest.approx(amounts, abs=0.0051)


async def moved(rig, symbol, price):
    rig.sim.steer(rig.now, symbol, price, rig.now + timedelta(seconds=20))
    await rig.clock.sleep(30)


@virtual
async def test_a_condor_keeps_its_figures_through_a_roll_and_the_close_of_one_side(tmp_path):
    async with idle(tmp_path) as rig:
        condor = await entered(rig, **CONDOR)
        for step in ("opened", "rolled", "one side"):
            if step == "rolled":
                before = cash_of(rig)
                await rig.clock.sleep(65)
                await rolled(rig, condor)
                rolls = (await rig.call(r.POSITION, id=condor.id)).rolls
                assert [(each.closed[-1], each.opened[-1]) for each in rolls] in (
                    [("P", "P"), ("C", "C")],
                    [("C", "C"), ("P", "P")],
                )
                assert sum(each.credit for each in rolls) == cash_of(rig) - before
            elif step == "one side":
                await rig.call(r.CLOSE, id=condor.id, side="put", confirmed=True)
                await rig.clock.sleep(100)
                last = (await happenings(rig.ledger.read, 0))[-1]
                assert last.what == "changed" and " P: " in last.text
            view, cash, held = await only(rig), cash_of(rig), rig.position(condor.id)
            credit, spot = cash / 200, rig.engine.feed.spot("SPY")
            assert [x.right for x in view.shorts] == ["put", "call"][step == "one side" :]
            evens = [x.strike + credit * (1 if x.right == "call" else -1) for x in view.shorts]
            assert view.break_evens == cents(*evens)
            assert (view.credit, view.max_profit) == cents(credit, cash)
            assert (view.max_loss, view.full_loss) == cents(1000 - cash, 1000 - cash)
            assert view.of_max == pytest.approx(view.pnl / cash)
            assert view.dte == (held.expiry - rig.now.date()).days
            assert [spot * (1 + x.distance) for x in view.shorts] == pytest.approx(
                [x.strike for x in view.shorts]
            )
            assert all(0.05 < x.delta < 0.4 for x in view.shorts)


@virtual
async def test_the_maximum_loss_shown_counts_a_part_that_was_closed(tmp_path):
    async with idle(tmp_path) as rig:
        condor = await entered(rig, **CONDOR)
        await rig.call(r.CLOSE, id=condor.id, qty=1, confirmed=True)
        await rig.clock.sleep(100)
        view = await only(rig)
        shown = {each.title: each.text(view) for each in position_columns([view])}
        assert view.qty == 1
        assert shown["Max loss"] == f"${500 - cash_of(rig):,.0f}" != f"${view.max_loss:,.0f}"


@virtual
async def test_a_tested_position_comes_first_and_a_debit_spread_is_never_tested(tmp_path):
    async with idle(tmp_path) as rig:
        debit = await entered(rig, **PUTS | {"structure": "put_debit_spread", "dte": 25, "qty": 1})
        puts = await entered(rig, **PUTS)
        for each in debit, puts:
            await rig.call(r.EXITS_SET, id=each.id, manual=True, confirmed=True)
        assert [(x.id, x.tested) for x in await rig.call(r.POSITIONS)] == [
            (debit.id, False),
            (puts.id, False),
        ]
        strike = float(puts.contracts[0].strike)
        for price, in_the_money in (strike + 1, False), (strike - 3, True):
            await moved(rig, "SPY", price)
            first, second = await rig.call(r.POSITIONS)
            assert (first.id, first.tested, first.shorts[0].in_the_money) == (
                puts.id,
                True,
                in_the_money,
            )
        assert (second.tested, second.shorts[0].in_the_money, second.credit) == (False, True, None)
        assert second.max_profit + second.max_loss == pytest.approx(
            100 * float(abs(debit.contracts[0].strike - debit.contracts[1].strike))
        )


@virtual
async def test_each_stage_of_a_wheel_shows_what_it_can_lose_beside_what_the_limits_count(tmp_path):
    async with lane(tmp_path, WHEEL) as rig:
        put = await rig.opened()
        strike, premium = float(put.contracts[0].strike), cash_of(rig)
        cost = 200 * strike - premium
        view = await only(rig)
        assert (view.max_profit, view.full_loss, *view.break_evens) == cents(
            premium, cost, cost / 200
        )
        shown = {each.title: each.text(view) for each in position_columns([view])}
        assert shown["Max loss"] == f"${cost:,.0f}" != shown["Stress loss"]

        await expire_at(rig, put, strike - 0.4)
        await rig.until(lambda: rig.position(put.id).only_keeps_shares, within_s=900)
        view = await only(rig)
        assert (view.dte, view.credit, view.of_max, view.shorts) == (None, None, None, ())
        assert (view.full_loss, *view.break_evens) == cents(cost, cost / 200)

        [offered] = await rig.until(lambda: rig.engine.approvals.parked)
        await rig.ledger.flush()
        [shown] = await rig.call(r.PARKED)
        assert shown.id == offered and "held to expiry" in planned_exits(shown)
        await rig.approve()
        [call] = await rig.until(lambda: rig.position(put.id).contracts, within_s=900)
        detail = await rig.call(r.POSITION, id=put.id)
        view, [sale] = detail.position, detail.rolls
        cost -= sale.credit
        assert (sale.closed, cost) == ("", pytest.approx(-cash_of(rig)))
        assert (view.credit, view.max_profit) == cents(
            sale.credit / 200, 200 * float(call.strike) - cost
        )
        assert (view.full_loss, *view.break_evens) == cents(cost, cost / 200)


@virtual
async def test_what_comes_next_is_a_resting_order_a_near_event_or_the_nearest_exit(tmp_path):
    async with idle(tmp_path) as rig:
        id = (await entered(rig, **PUTS)).id
        view, today = await only(rig), rig.now.date()
        assert (view.next, view.resting) == (view.exits[0].text, False)
        days = today + timedelta(3), today + timedelta(60)
        rig.engine.event_calendar.filed = {"SPY": tuple(CompanyEvent(x, "split") for x in days)}
        view = await only(rig)
        assert view.events == (view.next,) == (f"split {days[0].day} {days[0]:%b}",)

        await rig.call(r.CLOSE, id=id, limit=0.2, confirmed=True)
        await rig.call(r.TRADE, **PUTS | {"dte": 25, "limit": 2.5})
        await rig.approve()
        await rig.clock.sleep(10)
        assert [(x.state, x.resting, x.next) for x in await rig.call(r.POSITIONS)] == [
            ("closing", True, "limit close 0.20db, 2 resting"),
            ("opening", True, "limit entry 2.50cr, 2 resting"),
        ]


@virtual
async def test_a_ticket_says_what_becomes_of_its_options_at_expiry(tmp_path):
    async with idle(tmp_path) as rig:
        for structure in "put_credit_spread", "cash_secured_put", "covered_call":
            ticket = await rig.call(r.TRADE_PREVIEW, symbol="AAPL", structure=structure)
            assert planned_exits(ticket).endswith("closed before expiry")


@virtual
async def test_a_roll_in_two_orders_says_so_and_one_at_an_absurd_debit_says_why_not(tmp_path):
    async with idle(tmp_path) as rig:
        id = (await entered(rig, **CONDOR)).id
        dear = await rig.call(r.ROLL_PREVIEW, id=id, limit=4)
        reasons = {gate.code: gate.reason for gate in dear.gates}
        assert "more than the old legs are worth" in reasons["within_intent"]
        await rig.call(r.ROLL, id=id, side="put", strikes=5)
        [parked] = await rig.call(r.PARKED)
        assert dict(parked.trade.notes)["Orders"].startswith("2,")
        done = await rig.call(r.APPROVE, id=parked.id, terms=parked.terms)
        assert "the first of 2 orders" in done.message


@virtual
async def test_a_stop_that_is_set_past_the_maximum_loss_is_said_not_to_fire(tmp_path):
    async with idle(tmp_path) as rig:
        id = (await entered(rig, **PUTS)).id
        for share_pct, is_past in ("100", False), ("1000", True):
            keys = {"stop_credit_pct": share_pct}
            plan = await rig.call(r.EXITS_SET, id=id, keys=keys, confirmed=True)
            assert ("will not fire" in plan.summary) is is_past
