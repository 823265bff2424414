"""A balance that the other figures contradict moves no money and trips nothing."""

from contextlib import asynccontextmanager
from datetime import date, time

import pytest

from engine.api import registry as r
from engine.brokers.alpaca.wire import Request
from engine.simulator.misreports import BALANCES
from engine.simulator.simulator import OPENING_DAY, Simulator
from tests.execution.stage import ALWAYS, LONG, SHORT, SPREAD, answers, full, hold, meddle, vertical
from tests.monitor.stage import skip_to
from tests.rig import Rig, running, virtual

TUESDAY = date(2026, 6, 9)
EQUITY, WITH_CASH = ("equity",), ("equity", "cash")
WRONG = [EQUITY, ("cash",), ("last_equity",), WITH_CASH, ("equity", "last_equity"), BALANCES]


def account(folder, pull=None, cash_usd=100_000, lanes=(), **policy):
    sim = Simulator(0, scenario="calm", small=True, cash_usd=cash_usd)
    if pull:
        pull(sim)
    return running(folder, sim=sim, lanes=lanes, tick_s=30, underlyings="SPY", **policy)


@asynccontextmanager
async def with_spread(folder, qty=4, **policy):
    async with account(folder, **policy) as rig:
        await hold(rig, qty=qty)
        await rig.clock.sleep(70)
        yield rig


def tripped(rig):
    return rig.engine.latches.read().get("breaker", "")


async def blockers(rig):
    return "; ".join(rig.engine.pipeline.blockers(rig.engine.lanes["spread"]))


async def assert_is_true(rig, day_pnl=0, within=150):
    """The engine shows the broker's real equity, and no breaker has moved."""
    status, marks = await rig.call(r.STATUS), rig.engine.baselines.current
    true_usd = float(rig.sim.account.equity_usd())
    assert status.equity == pytest.approx(true_usd, abs=within)
    assert (status.day_pnl or 0) == pytest.approx(day_pnl, abs=within)
    assert marks.peak_usd == pytest.approx(true_usd, rel=0.005)
    assert not tripped(rig)


@pytest.mark.parametrize("factor", [3.8, 0.96, 0])
@pytest.mark.parametrize("names", WRONG, ids="+".join)
@virtual
async def test_wrong_balances_change_nothing_even_across_a_restart(tmp_path, names, factor):
    async with with_spread(tmp_path) as rig:
        rig.sim.misreports.balances(rig.now, factor, 200, names)
        await rig.clock.sleep(100)
        await assert_is_true(rig)
        told = names != ("last_equity",)
        assert (rig.engine.journal.sounding("balances"), (await rig.call(r.STATUS)).healthy) == (
            told,
            not told,
        )
        await rig.restart()
        await assert_is_true(rig)
        await rig.clock.sleep(140)
        await assert_is_true(rig)
        assert (await rig.call(r.STATUS)).healthy and not rig.tap.posts


@pytest.mark.parametrize("factor", [3.8, 0.5, 0])
@pytest.mark.parametrize("names", WRONG[:5], ids="+".join)
@virtual
async def test_wrong_balances_at_the_first_start_leave_no_trace(tmp_path, names, factor):
    def pull(sim):
        sim.misreports.balances(sim.now, factor, 100, names)

    async with account(tmp_path, pull) as rig:
        await rig.clock.sleep(70)
        assert (await rig.call(r.STATUS)).equity <= 100_000
        await rig.clock.sleep(70)
        await assert_is_true(rig)
        assert rig.engine.baselines.current.week_start_usd == 100_000


@pytest.mark.parametrize("names", [EQUITY, (*WITH_CASH, "options_buying_power")], ids="+".join)
@virtual
async def test_a_trade_is_sized_on_the_equity_that_is_borne_out(tmp_path, names):
    async def size(folder, pull=None):
        folder.mkdir()
        async with account(folder, pull, lanes=("spread",)) as rig:
            return (await rig.parked()).qty

    inflated = await size(tmp_path / "a", lambda s: s.misreports.balances(s.now, 3.8, 900, names))
    assert inflated == await size(tmp_path / "b")


@pytest.mark.parametrize("lie", [None, 1.04, 3.8])
@pytest.mark.parametrize("held", ["spreads", "shares"])
@virtual
async def test_a_real_crash_trips_the_breaker_at_the_next_reading(tmp_path, held, lie):
    async with account(tmp_path) as rig:
        if held == "spreads":
            await hold(rig, qty=12)
        else:
            rig.by_hand(("QQQ", "buy_to_open"), qty=150)
        await rig.clock.sleep(70)
        if lie:
            rig.sim.misreports.balances(rig.now, lie, 600)
        rig.sim.shock(rig.now, spot_pct=-6, vol_pct=80)
        await rig.until(lambda: tripped(rig), within_s=31)
        if held == "spreads":
            assert (await rig.closed(1, within_s=120)).pnl_usd < -3000
            await rig.clock.sleep(90)
        true_usd = float(rig.sim.account.equity_usd())
        assert (await rig.call(r.STATUS)).equity == pytest.approx(true_usd, abs=300)


@virtual
async def test_a_real_jump_in_volatility_is_believed_at_once(tmp_path):
    async with with_spread(tmp_path, qty=12) as rig:
        await rig.call(r.KILL)
        rig.sim.shock(rig.now, vol_pct=200)
        await rig.call(r.RECONCILE)
        assert (await rig.call(r.STATUS)).equity == float(rig.sim.account.equity_usd()) < 99_500


@virtual
async def test_a_loss_by_assignment_while_the_engine_is_down_is_believed(tmp_path):
    async with with_spread(tmp_path, qty=12) as rig:
        await rig.ledger.flush()
        await rig.crash()
        rig.sim.shock(rig.now, spot_pct=-6)
        rig.sim.assign(rig.now, SHORT)
        await rig.start()
        assert tripped(rig).startswith("today's loss")


@pytest.mark.parametrize(("symbol", "price"), [(SHORT, 11), (SHORT, 1e9), (SHORT, 5), (LONG, 40)])
@virtual
async def test_an_absurd_mark_on_one_leg_is_not_believed(tmp_path, symbol, price):
    async with with_spread(tmp_path, qty=12) as rig:
        before = await rig.call(r.STATUS)
        rig.sim.misreports.mark(rig.now, symbol, price, 120)
        for _ in range(3):
            await rig.clock.sleep(55)
            await assert_is_true(rig, before.day_pnl, within=250)


@virtual
async def test_a_mark_on_shares_that_their_quote_contradicts_is_not_believed(tmp_path):
    async with account(tmp_path) as rig:
        rig.by_hand(("QQQ", "buy_to_open"), qty=150)
        await rig.clock.sleep(35)
        rig.sim.misreports.mark(rig.now, "QQQ", 5, 120)
        await rig.clock.sleep(70)
        await assert_is_true(rig)


@virtual
async def test_a_list_of_holdings_that_is_wrongly_empty_is_no_loss(tmp_path):
    async with account(tmp_path) as rig:
        rig.by_hand(("QQQ", "buy_to_open"), qty=150)
        await rig.clock.sleep(35)
        meddle(rig, "GET", answers(200, []), "/v2/positions", times=3)
        await rig.clock.sleep(95)
        await assert_is_true(rig)


@pytest.mark.parametrize("wrong", ["equity", "mark"])
@virtual
async def test_out_of_hours_marks_on_options_trip_nothing(tmp_path, wrong):
    async with with_spread(tmp_path, qty=12) as rig:
        await rig.call(r.KILL)
        await skip_to(rig, OPENING_DAY, time(21, 15))
        before = await rig.call(r.STATUS)
        if wrong == "equity":
            rig.sim.misreports.balances(rig.now, 0.96, 5)
        else:
            rig.sim.misreports.mark(rig.now, SHORT, float(rig.sim.account.mark(LONG)) + 4.9, 5)
        await rig.restart()
        assert (await rig.call(r.STATUS)).equity == pytest.approx(before.equity, abs=500)
        assert not tripped(rig)


@pytest.mark.parametrize("factor", [1.04, 0.9])
@pytest.mark.parametrize("last_seen", [time(10, 5), time(15, 59)])
@virtual
async def test_a_wrong_last_close_does_not_start_the_next_day(tmp_path, last_seen, factor):
    async with account(tmp_path) as rig:
        await skip_to(rig, OPENING_DAY, last_seen)
        rig.sim.misreports.balances(rig.now, factor, 2 * 86_400, ("last_equity",))
        await skip_to(rig, TUESDAY, time(10))
        await assert_is_true(rig)
        assert rig.engine.baselines.current.day_start_usd == 100_000


@virtual
async def test_resume_while_balances_read_zero_measures_from_the_true_equity(tmp_path):
    async with account(tmp_path) as rig:
        rig.engine.latches.set("breaker", "an earlier loss")
        rig.sim.misreports.balances(rig.now, 0, 60, BALANCES)
        await rig.call(r.RECONCILE)
        await rig.call(r.RESUME, confirmed=True)
        await rig.clock.sleep(100)
        assert rig.engine.baselines.current.day_start_usd == 100_000
        assert not await blockers(rig)


@virtual
async def test_an_account_that_starts_empty_trades_once_it_is_funded(tmp_path):
    async with account(tmp_path, cash_usd=0) as rig:
        assert "Error" not in (said := await blockers(rig)) and said
        await rig.restart()
        rig.sim.transfer(rig.now, 50_000)
        await rig.clock.sleep(35)
        await assert_is_true(rig)
        assert not await blockers(rig)


@pytest.mark.parametrize("usd", [-5000, -60_000, 100_000, 50])
@pytest.mark.parametrize("running_then", [True, False])
@virtual
async def test_a_transfer_is_not_profit_or_loss(tmp_path, usd, running_then):
    async with account(tmp_path) as rig:
        rig.sim.transfer(rig.now, usd)
        await (rig.clock.sleep(35) if running_then else rig.restart())
        for _ in range(2):
            await assert_is_true(rig, within=0.01)
            assert not await blockers(rig) and not rig.alarms
            await skip_to(rig, TUESDAY, time(10, 30))


@virtual
async def test_a_withdrawal_neither_hides_nor_deepens_the_days_loss(tmp_path):
    async with account(tmp_path) as rig:
        rig.by_hand(("QQQ", "buy_to_open"), qty=80)
        rig.sim.shock(rig.now, -5, underlying="QQQ")
        await rig.clock.sleep(35)
        lost_usd = (await rig.call(r.STATUS)).day_pnl
        assert -2900 < lost_usd < -1600
        rig.sim.transfer(rig.now, -50_000)
        await rig.clock.sleep(35)
        assert (await rig.call(r.STATUS)).day_pnl == pytest.approx(lost_usd, abs=100)
        assert not tripped(rig)
        rig.sim.shock(rig.now, -2, underlying="QQQ")
        await rig.until(lambda: tripped(rig), within_s=31)


@virtual
async def test_an_account_that_is_emptied_and_funded_again_trips_nothing(tmp_path):
    async with account(tmp_path) as rig:
        for usd in (-100_000, 20_000):
            rig.sim.transfer(rig.now, usd)
            await rig.clock.sleep(35)
            await assert_is_true(rig)
        assert not await blockers(rig)


@pytest.mark.parametrize("settled_by", ["its record", "adopt", "the next close"])
@virtual
async def test_a_withdrawal_with_no_record_holds_entries_until_settled(tmp_path, settled_by):
    async with account(tmp_path) as rig:
        rig.sim.transfer(rig.now, -5000, late_s=120 if settled_by == "its record" else 1e7)
        await rig.clock.sleep(100)
        assert "$5,000 of cash" in await blockers(rig) and not tripped(rig)
        if settled_by == "adopt":
            await rig.call(r.ADOPT, confirmed=True)
        elif settled_by == "the next close":
            await skip_to(rig, TUESDAY, time(10))
        await rig.clock.sleep(60)
        await assert_is_true(rig, within=0.01)
        assert not await blockers(rig)


@virtual
async def test_a_transfer_waits_for_activities_that_cannot_be_read(tmp_path):
    async with account(tmp_path) as rig:
        meddle(rig, "GET", answers(500, {}), "activities", times=ALWAYS)
        rig.sim.transfer(rig.now, -5000)
        await rig.clock.sleep(100)
        assert not tripped(rig)
        rig.tap.hook = None
        await rig.clock.sleep(35)
        await assert_is_true(rig, within=0.01)


@virtual
async def test_baselines_of_zero_from_an_earlier_version_start_afresh(tmp_path):
    rig = Rig(tmp_path, lanes=())
    await rig.start()
    marks = rig.engine.baselines.current
    rig.ledger.save_state("baselines", type(marks)(marks.at, marks.since, 0, 0, 0, 0))
    await rig.ledger.flush()
    await rig.restart()
    assert rig.engine.baselines.current.week_start_usd == 100_000
    await rig.crash()


@virtual
async def test_an_account_with_no_close_yet_measures_its_day_from_the_first_reading(tmp_path):
    def pull(sim):
        sim.misreports.balances(sim.now, 0, 3600, ("last_equity",))

    async with account(tmp_path, pull) as rig:
        rig.book.fees_usd += 50
        await rig.restart()
        await assert_is_true(rig, day_pnl=-50, within=0.01)


@virtual
async def test_a_crash_trips_the_breaker_though_no_quote_can_be_read(tmp_path):
    async with with_spread(tmp_path) as rig:
        rig.by_hand(("SPY", "buy_to_open"), qty=100)
        await rig.clock.sleep(35)
        rig.sim.drop_quote(rig.now, "SPY", 600)
        rig.sim.shock(rig.now, spot_pct=-6)
        await rig.until(lambda: tripped(rig), within_s=31)


@virtual
async def test_shares_that_split_before_their_quote_does_add_no_equity(tmp_path):
    async with account(tmp_path) as rig:
        rig.by_hand(("QQQ", "buy_to_open"), qty=100)
        await rig.clock.sleep(35)
        [row] = rig.sim.handle(Request("trading", "GET", "/v2/positions"), rig.now).body
        meddle(rig, "GET", answers(200, [row | {"qty": "400"}]), "/v2/positions", times=3)
        await rig.clock.sleep(65)
        await assert_is_true(rig)


@pytest.mark.parametrize("legs", [SPREAD, vertical(590, 600, "C")[1:]], ids=len)
@virtual
async def test_a_crash_that_the_engine_missed_is_believed_out_of_hours(tmp_path, legs):
    async with account(tmp_path) as rig:
        await hold(rig, legs, qty=12)
        await rig.clock.sleep(70)
        await rig.ledger.flush()
        await rig.crash()
        rig.sim.shock(rig.now, spot_pct=-6)
        await skip_to(rig, OPENING_DAY, time(21, 15))
        assert tripped(rig).startswith("today's loss")


@virtual
async def test_a_sale_between_two_replies_while_equity_is_wrong_is_no_loss(tmp_path):
    async def sell_first(request, send):
        if request.path == "/v2/positions":
            rig.sim.close_leg(rig.now, "QQQ")
        return await send(request)

    async with account(tmp_path) as rig:
        rig.by_hand(("QQQ", "buy_to_open"), qty=150)
        await rig.clock.sleep(35)
        rig.sim.misreports.balances(rig.now, 0.5, 200)
        rig.tap.hook = sell_first
        await rig.clock.sleep(70)
        await assert_is_true(rig)


@pytest.mark.parametrize("withdrawn", [True, False])
@virtual
async def test_a_first_start_tells_the_days_trades_from_an_unrecorded_withdrawal(
    tmp_path, withdrawn
):
    rig = Rig(tmp_path, sim=Simulator(0, scenario="calm", small=True), lanes=(), tick_s=30)
    rig.by_hand(("QQQ", "buy_to_open"), qty=150)
    if withdrawn:
        rig.sim.transfer(rig.now, -20_000, late_s=60)
    else:
        rig.sim.shock(rig.now, -6)
    rig.sim.close_leg(rig.now, "QQQ")
    await rig.start()
    await rig.clock.sleep(100)
    assert rig.engine.reconciler.account.confirmed and bool(tripped(rig)) != withdrawn
    await rig.crash()


@virtual
async def test_a_withdrawal_while_the_disk_is_full_is_no_loss_the_next_day(tmp_path):
    async with running(tmp_path, lanes=("spot",), spot_symbols="BTC/USD", tick_s=30) as rig:
        await rig.call(r.PAUSE)
        await skip_to(rig, OPENING_DAY, time(17))
        with full(rig):
            for usd in (-1, -5000):
                rig.sim.transfer(rig.now, usd)
                await rig.call(r.RECONCILE)
                await rig.clock.sleep(1)
        await rig.ledger.flush()
        await skip_to(rig, TUESDAY, time(10))
        await assert_is_true(rig)


@virtual
async def test_marks_follow_a_move_overnight_though_the_engine_ran_for_only_one_reading(tmp_path):
    async with with_spread(tmp_path, qty=10) as rig:
        await rig.restart()
        await rig.crash()
        rig.sim.shock(rig.now, 3)
        await skip_to(rig, TUESDAY, time(9, 20))
        equity_usd = (await rig.call(r.STATUS)).equity
        assert equity_usd == pytest.approx(float(rig.sim.account.equity_usd()), abs=150)
