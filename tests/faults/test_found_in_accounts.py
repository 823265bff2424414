"""Cases that the fault runs found in how holdings and balances are read."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

from engine.api import registry as r
from engine.brokers.alpaca.wire import Reply
from engine.common.clock import LoopClock
from engine.domain.broker import Account, Activity, Holding
from engine.domain.client_id import Purpose
from engine.domain.position import Closing
from engine.execution.believed import Believed, LastClose
from engine.execution.cash_check import CashCheck
from engine.execution.cash_flows import explained_cash
from engine.execution.valuation import Valuation, Valued
from engine.faults.campaign import run_scenario
from engine.market.sessions import nyse_calendar
from engine.simulator.corporate_actions import split
from tests.events.test_splits import holding_gld, holding_options, next_morning, paused_with_shares
from tests.execution.spot_stage import BTC, bought, buying, by_hand, sold
from tests.execution.test_lost_ledger import lose
from tests.faults.test_faults import BuiltInLanes
from tests.rig import virtual


async def close_overnight(rig, position):
    """The exit is decided after the close, so that its first order goes at the open."""
    await rig.restart((rig.sim.market.session.close - rig.now).total_seconds() + 600)
    await rig.call(r.CLOSE, id=position.id, confirmed=True)


def unreadable_at_the_open(rig, seconds):
    opens = rig.sim.market.next_open
    rig.sim.schedule(opens, lambda: rig.sim.fail(opens, "/v2/positions", seconds))


@pytest.mark.parametrize(("new", "old", "unread_s"), [(4, 1, 0), (1, 5, 0), (1, 5, 6)])
@holding_gld
async def test_an_exit_that_waits_for_the_open_sells_the_split_shares(rig, new, old, unread_s):
    position = await paused_with_shares(rig)
    await close_overnight(rig, position)
    split(rig.sim, "GLD", new, old, announced=False)
    unreadable_at_the_open(rig, unread_s)
    await next_morning(rig)
    assert sold(rig)[0] == pytest.approx(Decimal(position.qty) * new / old, abs=Decimal("0.001"))
    assert rig.position(position.id).closed_at and not rig.engine.book.outside_holdings


@pytest.mark.parametrize("unread_s", [0, 40])
@virtual
async def test_assigned_shares_that_split_before_their_sale_are_all_sold(tmp_path, unread_s):
    async with holding_options(tmp_path, "spread") as (rig, position):
        await rig.restart((rig.sim.market.session.close - rig.now).total_seconds() + 600)
        rig.sim.assign(rig.now, position.legs[0].symbol)
        await rig.call(r.RECONCILE)
        await rig.call(r.CLOSE, id=position.id, confirmed=True)
        split(rig.sim, "SPY", 4, announced=False)
        unreadable_at_the_open(rig, unread_s)
        await next_morning(rig, after_s=180)
        assert "SPY" not in rig.book.holdings and not rig.engine.reconciler.drift
        assert rig.position(position.id).cash_usd == rig.book.trade_cash_usd


@holding_gld
async def test_a_split_that_is_read_only_after_the_sale_leaves_the_rest_ours(rig):
    position = await paused_with_shares(rig)
    await close_overnight(rig, position)
    split(rig.sim, "GLD", 4, announced=False)
    unreadable_at_the_open(rig, 40)
    await next_morning(rig)
    assert sold(rig) == [position.qty, 3 * position.qty]
    assert rig.position(position.id).closed_at and not rig.book.holdings


@virtual
async def test_a_call_that_is_exercised_after_an_uneven_split_pauses_on_drift(tmp_path):
    async with holding_options(tmp_path, "call") as (rig, position):
        await rig.crash()
        split(rig.sim, "NVDA", 1, 5, announced=False)
        rig.sim.shock(rig.now, 30, underlying="NVDA")
        rig.sim.conduct.hold = True
        await next_morning(rig, after_s=20)
        await rig.restart(((position.expiry - rig.now.date()).days + 4) * 86_400)
        await rig.clock.sleep(60)
        assert rig.book.holdings == {"NVDA": 20 * position.qty}
        assert rig.engine.reconciler.drift and "drift" in rig.engine.latches.read()
        assert "breaker" not in rig.engine.latches.read()


def in_seven_parts(sim):
    sim.conduct.parts = 7


@buying(BTC, before=in_seven_parts)
async def test_after_a_lost_ledger_the_fee_on_each_fill_is_not_taken_from_the_operator(rig):
    rig.sim.shock(rig.now, -0.3, underlying=BTC)
    before = await bought(rig)
    by_hand(rig, "buy", BTC, Decimal("0.1"))
    await rig.clock.sleep(60)
    await lose(rig)
    await rig.start()
    await rig.clock.sleep(10)
    assert before.qty * Decimal("0.999") < rig.position(before.id).qty <= before.qty


@buying("GLD", weekend=False)
async def test_wrong_cash_beside_a_sale_with_no_record_yet_is_no_loss(rig):
    async def no_activities(request, send):
        return Reply(200, []) if "activities" in request.path else await send(request)

    await rig.call(r.PAUSE)
    by_hand(rig, "buy", "SPY", 100)
    await rig.clock.sleep(60)
    rig.tap.hook = no_activities
    rig.sim.misreports.balances(rig.now, 0.96, 200, ("cash",))
    by_hand(rig, "sell", "SPY", 100)
    await rig.clock.sleep(20)
    rig.tap.hook = None
    await rig.clock.sleep(120)
    assert "breaker" not in rig.engine.latches.read()
    assert rig.engine.reconciler.account.equity_usd == pytest.approx(
        rig.sim.account.equity_usd(), abs=5
    )


@virtual
async def test_wrong_equity_beside_an_assignment_between_two_replies_is_no_loss(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, position):

        async def assign_between(request, send):
            if request.path == "/v2/positions":
                rig.sim.assign(rig.now, position.legs[0].symbol)
            return await send(request)

        await rig.clock.sleep(40)
        rig.sim.misreports.balances(rig.now, 0.5, 200)
        rig.tap.hook = assign_between
        await rig.clock.sleep(90)
        assert "breaker" not in rig.engine.latches.read()


@buying("LTC/USD")
async def test_dust_is_still_dust_after_a_lost_ledger(rig):
    position = await bought(rig, qty=0.13)
    await rig.call(r.CLOSE, id=position.id, confirmed=True)
    await rig.closed(position.id)
    await rig.clock.sleep(60)
    await lose(rig)
    await rig.start()
    await rig.clock.sleep(10)
    assert rig.engine.reconciler.outside.dust == rig.book.holdings != {}
    assert not rig.engine.book.outside_holdings


@pytest.mark.parametrize("usd", [-5_000, 5_000])
@buying("GLD", weekend=False)
async def test_a_transfer_beside_a_fill_is_no_gain_or_loss_while_activities_are_down(rig, usd):
    await rig.call(r.PAUSE)
    by_hand(rig, "buy", "SPY", 100)
    await rig.clock.sleep(60)
    rig.sim.fail(rig.now, "/v2/account/activities", 20)
    rig.sim.transfer(rig.now, usd, 0)
    by_hand(rig, "sell" if usd < 0 else "buy", "SPY", 50)
    await rig.clock.sleep(120)
    baselines, equity_usd = rig.engine.baselines.current, float(rig.sim.account.equity_usd())
    assert "breaker" not in rig.engine.latches.read() and rig.engine.reconciler.account.confirmed
    assert baselines.peak_usd == pytest.approx(equity_usd, rel=0.003)


@pytest.mark.parametrize("adjusted", [True, False])
@virtual
async def test_a_spread_that_splits_and_expires_unseen_books_no_false_loss(tmp_path, adjusted):
    async with holding_options(tmp_path, "spread") as (rig, position):
        await rig.crash()
        split(rig.sim, "SPY", 10, announced=False, adjusts_account=adjusted)
        rig.sim.shock(rig.now, 15)
        await rig.restart(((position.expiry - rig.now.date()).days + 4) * 86_400)
        await rig.clock.sleep(60)
        assert rig.position(position.id).cash_usd == rig.book.trade_cash_usd
        assert bool(rig.engine.reconciler.drift) == adjusted


@virtual
async def test_a_split_after_an_unseen_expiry_does_not_change_how_it_is_booked(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, position):
        await rig.crash()
        split(rig.sim, "SPY", 10, day=position.expiry + timedelta(1), announced=False)
        rig.sim.shock(rig.now, 15)
        await rig.restart(((position.expiry - rig.now.date()).days + 5) * 86_400)
        assert (await rig.closed(position.id)).pnl_usd == rig.book.trade_cash_usd > 0


@pytest.mark.parametrize(("new", "old"), [(3, 2), (1, 5)])
@virtual
async def test_assigned_shares_are_all_sold_after_an_uneven_split(tmp_path, new, old):
    async with holding_options(tmp_path, "spread") as (rig, position):
        await rig.restart((rig.sim.market.session.close - rig.now).total_seconds() + 600)
        rig.sim.assign(rig.now, position.legs[0].symbol)
        await rig.call(r.RECONCILE)
        split(rig.sim, "SPY", new, old, announced=False)
        await next_morning(rig, after_s=180)
        assert "SPY" not in rig.book.holdings and "SPY" not in rig.position(position.id).held


@buying("NVR", weekend=False, spot_share_pct=20)
async def test_shares_that_a_reverse_split_pays_for_in_cash_close_their_position(rig):
    position = await paused_with_shares(rig)
    split(rig.sim, "NVR", 1, 10, announced=False)
    await next_morning(rig)
    assert rig.position(position.id).closed_at and not rig.engine.reconciler.drift


@virtual
async def test_an_unrecorded_withdrawal_beside_a_split_of_options_is_no_loss(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, _):
        split(rig.sim, "SPY", 2, announced=False)
        await rig.crash()
        opens = rig.sim.market.next_open
        rig.sim.schedule(opens, lambda: rig.sim.transfer(opens, -5_000, 90))
        await next_morning(rig)
        assert "breaker" not in rig.engine.latches.read()


@virtual
async def test_an_unrecorded_withdrawal_beside_an_assignment_is_no_loss(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, position):
        await rig.call(r.KILL)
        await rig.clock.sleep(40)
        rig.sim.assign(rig.now, position.legs[0].symbol)
        rig.sim.transfer(rig.now, -1_000, 200)
        await rig.clock.sleep(100)
        assert rig.engine.reconciler.balances.unexplained_usd == pytest.approx(-1_000, abs=1)


@virtual
async def test_a_later_date_is_not_believed_at_a_start_while_quotes_are_throttled(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, position):
        rig.sim.misreports.clock(rig.now, timedelta(days=30), 60)
        until = rig.now + timedelta(seconds=20)
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(until.timestamp()))}

        async def throttle(request, send):
            spent = request.api == "data" and rig.now < until
            return Reply(429, {"message": "too many"}, headers) if spent else await send(request)

        rig.tap.hook = throttle
        await rig.restart()
        await rig.clock.sleep(90)
        assert rig.position(position.id).closing is None


@virtual
async def test_an_exit_from_before_the_clock_was_set_back_still_backs_off(tmp_path):
    async with holding_options(tmp_path, "spread") as (rig, position):
        rig.sim.conduct.reject_after_s, rig.sim.conduct.hold = 1, True
        closing = Closing("close", Purpose.OPERATOR, rig.now + timedelta(days=30))
        rig.engine.book.put(replace(rig.position(position.id), closing=closing))
        await rig.clock.sleep(60)
        assert 2 <= len(rig.position(position.id).orders) - len(position.orders) <= 8


def test_a_withdrawal_is_seen_beside_assigned_puts_and_calls_whose_shares_cancel_out():
    at = datetime(2026, 10, 28, tzinfo=UTC)
    shorts = "SPY261030P00590000", "SPY261030C00610000"
    before = dict.fromkeys(shorts, Valued(Decimal(-4), Decimal(1), Decimal(600), at))
    withdrawal = Activity("1", Decimal(-20_000), is_transfer=True)
    assert explained_cash(Decimal(-12_000), [withdrawal], before, {}) == (-12_000, -20_000)


def test_an_assigned_put_explains_its_exact_cash_though_a_call_was_closed_too():
    at = datetime(2026, 10, 28, tzinfo=UTC)
    shorts = "SPY261030P00570000", "SPY261030C00595000"
    before = dict.fromkeys(shorts, Valued(Decimal(-1), Decimal(1), Decimal(580), at))
    after = {"SPY": Valued(Decimal(100), Decimal(580), Decimal(580), at)}
    assert explained_cash(Decimal(-62_000), [], before, after) == (-57_100, 0)


def valued(spot, **held):
    at = datetime(2026, 10, 28, tzinfo=UTC)
    return {
        symbol if symbol == "SPY" else f"SPY261030{symbol[0]}{symbol[1:]:0>5}000": Valued(
            Decimal(qty), Decimal(spot if symbol == "SPY" else 1), Decimal(spot), at
        )
        for symbol, qty in held.items()
    }


@pytest.mark.parametrize(
    ("before", "after", "usd"),
    [
        (valued(600, C600=-4, C620=4), valued(150, SPY=-400, C150=-12, C155=16), 60_000),
        (valued(600, P600=-1), valued(140, SPY=400), -60_000),
        (valued(600, SPY=400), valued(305, SPY=800), 0),
        (valued(600, SPY=100, C620=-1), valued(300, SPY=200, C310=-2), 0),
        (valued(600, SPY=100, P600=-1), valued(590, SPY=200), -60_000),  # no split
    ],
)
@pytest.mark.parametrize("wrong_by", [-5000, 0, 5000])
def test_a_split_moves_no_cash_and_an_assignment_beside_it_does(before, after, usd, wrong_by):
    assert explained_cash(Decimal(usd + wrong_by), [], before, after) == (usd, 0)


@pytest.mark.parametrize("wrong_by", [-5000, 0, 5000])
def test_a_split_is_seen_in_the_fills_of_what_has_been_closed_since(wrong_by):
    fills = [
        Activity("1", Decimal(-120_000), symbol="SPY", qty=Decimal(40)),
        Activity("2", Decimal(-300), symbol="SPY1261030C00610000", qty=Decimal(3)),
    ]
    before = valued(600, SPY=-200, C610=-3)
    assert explained_cash(Decimal(wrong_by - 120_300), fills, before, {}) == (-120_300, 0)


@virtual
async def test_cash_that_the_fills_and_equity_bear_out_is_believed_after_a_split_of_any_ratio():
    at, usd, held = datetime(2026, 10, 28, tzinfo=UTC), Decimal(100_000), valued(600, SPY=-700)
    held |= valued(600, C610=-3)

    async def activities(_since):
        return (Activity("1", Decimal(-420_000), symbol="SPY", qty=Decimal(300)),)

    before = Believed(usd, usd + 420_000, at, (), held, held, LastClose(at.date(), usd, usd, usd))
    markets = SimpleNamespace(calendar=nyse_calendar(at.date(), at.date()))
    cash = CashCheck(LoopClock(at), SimpleNamespace(activities=activities), markets)
    reported = Account("1", "ACTIVE", False, 3, usd, usd, usd, cash_usd=usd)
    believed, cash_usd, _ = await cash.check(before, reported, {}, Decimal(0), Decimal(200))
    assert (believed.cash_usd, cash_usd, cash.unexplained_usd) == (usd, usd, 0)


@pytest.mark.parametrize("quote", [600, 428, 400, 200])
def test_shares_from_a_deep_assignment_are_worth_their_mark_whatever_their_quote(quote):
    at = datetime(2026, 10, 28, tzinfo=UTC)
    before = {"SPY261030P00575000": Valued(Decimal(-4), Decimal(175), Decimal(400), at)}
    shares = Holding("SPY", Decimal(400), Decimal(230_000), Decimal(160_000))
    valuation = Valuation(before, {"SPY": Decimal(quote)}, at, True, Decimal(200))
    assert valuation.of([shares])["SPY"].price == 400


@pytest.mark.parametrize("spots", [{"SPY": Decimal(2855)}, {}])
@pytest.mark.parametrize("trading", [True, False])
def test_a_put_follows_the_mark_of_its_shares_when_their_quote_is_wrong_or_missing(spots, trading):
    at, put = datetime(2026, 10, 28, tzinfo=UTC), "SPY261030P00585000"
    before = {put: Valued(Decimal(5), Decimal("0.88"), Decimal(600), at)}
    shares = Holding("SPY", Decimal(500), Decimal(295_000), Decimal(285_500))
    puts = Holding(put, Decimal(5), Decimal(500), Decimal(7_200))
    valued = Valuation(before, spots, at, trading, Decimal(200)).of([shares, puts])
    assert (valued["SPY"].price, valued[put].price) == (571, Decimal("14.4"))


def test_an_expiry_read_before_the_open_does_not_explain_a_later_withdrawal():
    assert run_scenario(BuiltInLanes, 313610).violations == []


def test_activities_that_go_unread_while_cash_is_wrong_change_no_equity():
    assert run_scenario(BuiltInLanes, 400215).violations == []


def test_a_recorded_withdrawal_is_seen_beside_an_exercise_after_a_split():
    assert run_scenario(BuiltInLanes, 400377).violations == []


def test_a_short_that_the_broker_closes_in_a_crash_with_no_record_adds_no_equity():
    assert run_scenario(BuiltInLanes, 400776).violations == []


def test_a_long_leg_keeps_its_gain_when_the_broker_closes_the_short_in_a_fall():
    assert run_scenario(BuiltInLanes, 400840).violations == []


@pytest.mark.parametrize(("new", "old"), [(4, 1), (1, 5)])
@pytest.mark.parametrize("kind", ["call", "spread"])
@virtual
async def test_options_that_split_while_the_ledger_is_lost_are_owned(tmp_path, kind, new, old):
    async with holding_options(tmp_path, kind) as (rig, position):
        split(rig.sim, position.underlying, new, old, announced=False)
        await lose(rig)
        await asyncio.sleep((rig.sim.market.next_open - rig.now).total_seconds() + 60)
        await rig.start()
        await rig.clock.sleep(20)
        restored = await rig.engine.book.recall(position.id)
        assert restored.held == rig.book.holdings != position.held
        # Contracts that no longer deliver 100 shares are closed.
        assert (restored.closing and restored.closing.rule) == ("split" if old > 1 else None)
        assert not rig.engine.book.outside_holdings and not rig.engine.reconciler.drift
