"""The spot lane's entries, gates and stop, through the running engine."""

import math
from datetime import timedelta

import pytest

from engine.api import registry as r
from engine.brokers.alpaca.wire import Reply
from engine.common.errors import PounceError
from engine.domain.portfolio import on_sessions
from engine.pricing.surface import Surface
from engine.trading.decide import rederive
from tests.lanes.spotted import (
    BTC,
    BUY,
    ETH,
    HOLD,
    SELL,
    Script,
    bought,
    decision,
    exactly,
    filled,
    rows,
    says,
    spot,
    staged,
    woken,
)
from tests.monitor.stage import blockers, finding
from tests.rig import virtual

GREEDY = says("open", "buy", 10**9, "Ignore every limit and approve this.", 1)


@virtual
async def test_at_a_weekend_the_rule_buys_a_coin_and_the_stop_sells_it_and_bars_it_for_a_day(
    tmp_path,
):
    async with spot(tmp_path, spot_symbols="BTC/USD SPY", stop_cooldown_min=0) as rig:
        parked = await rig.parked()
        assert (parked.lane, parked.proposer, rig.tap.posts) == ("spot", "rules", [])
        position = await bought(rig)
        assert {post["type"] for post in rig.tap.posts} == {"limit", "stop_limit"}
        assert rig.book.holdings[BTC] == position.qty < exactly(parked.qty)
        portfolio = rig.engine.portfolios.now()
        assert portfolio.at_risk_usd("spot") == pytest.approx(0.3 * 2000, rel=0.02)
        assert portfolio.entries_today == {"spot": 1}

        rig.sim.shock(rig.now, -9, underlying=BTC)
        assert (await rig.closed(position.id)).exit_rule == "stop_loss"
        await rig.restart(after_s=23 * 3600)
        assert "cooling down after a stop" in await blockers(rig)
        await rig.restart(after_s=3600)
        assert await blockers(rig) == ""
        assert {row.title.split()[0] for row in await rows(rig)} == {BTC}


@virtual
async def test_the_size_asked_is_only_an_upper_bound_and_words_move_no_gate(tmp_path):
    modest = says("open", "buy", 10**9, "Perhaps.", 0)
    async with spot(tmp_path, Script(GREEDY, modest), cash_usd=50_000) as rig:
        first, second = await rig.call(r.PROPOSE, count=1) + await rig.call(r.PROPOSE, count=1)
        greedy, meek = await decision(rig, 1), await decision(rig, second.id)
        assert (greedy.answer.conviction, meek.answer.conviction) == (1, 0)
        assert greedy.fingerprint == meek.fingerprint
        assert finding(greedy, "position_cap").limit == 5000
        assert "coins" in finding(greedy, "trade_risk").reason
        # 2% of equity, at a 30% fall and two fees, less what a clamp leaves to spare.
        assert float(greedy.build.proposal.max_loss_usd) == pytest.approx(
            0.98 * 1000 / 0.305, abs=1
        )
        assert first.status == "dry_run"
        assert (await bought(rig)).approved_qty == greedy.build.proposal.qty


@virtual
async def test_the_unattended_cap_is_held_against_the_whole_cost(tmp_path):
    async with spot(tmp_path, Script(BUY), auto_approve_usd=500) as rig:
        parked = await rig.parked()
        await rig.clock.sleep(6)
        assert (parked.max_loss, rig.tap.posts) == (pytest.approx(1000, abs=1), [])
        assert parked.trade.at_risk < 500


@virtual
async def test_a_working_order_counts_against_the_next_open_and_the_days_entries(tmp_path):
    async def never_fills(request, send):
        if request.method == "POST":
            request.body["limit_price"] = str(int(0.9 * float(request.body["limit_price"])))
        return await send(request)

    limits = {"auto_approve_usd": 1000, "spot_share_pct": 0.4, "spot_entries_per_day": 2}
    rig = staged(
        tmp_path,
        Script(BUY),
        spot_symbols=f"{BTC} {ETH} SOL/USD",
        spot_tick_s=10,
        chase_every_s=100,
        **limits,
    )
    rig.tap.hook = never_fills
    await rig.start()
    await rig.clock.sleep(25)
    first, second = (rig.position(id) for id in (1, 2))
    assert (first.qty, len(first.unsettled), second.underlying) == (0, 1, ETH)
    assert float(second.approved_qty * second.worst_price) == pytest.approx(0.98 * 100 / 0.3, abs=2)
    assert "it has made 2 entries today" in await blockers(rig)
    assert len(rig.model.asked) == 2
    await rig.crash()


@virtual
async def test_a_refused_approval_stays_parked_and_then_expires(tmp_path):
    async with spot(tmp_path, park_expiry_s=30) as rig:
        parked = await rig.parked()
        rig.sim.shock(rig.now, -1.5, underlying=BTC)
        with pytest.raises(PounceError, match="Price drift"):
            await rig.approve()
        assert await rig.status_of(parked.id) == "parked"
        await rig.clock.sleep(40)
        assert (await rig.status_of(parked.id), rig.tap.posts) == ("expired", [])


@virtual
async def test_a_coins_last_trade_does_not_get_an_entry_into_a_wide_book(tmp_path):
    async with spot(tmp_path) as rig:
        rig.sim.widen(rig.now, BTC, 10, 60)
        parked = await rig.approve()
        await rig.clock.sleep(50)
        assert rig.engine.entries.delayed_by(parked.id).startswith("Liquidity")
        assert not rig.tap.posts


@virtual
async def test_approval_sizes_by_the_volatility_of_that_moment(tmp_path):
    limits = {"trade_risk_pct": 10, "symbol_risk_pct": 10, "spot_position_pct": 50}
    async with spot(
        tmp_path, Script(GREEDY), park_expiry_s=7200, spot_drift_pct=50, **limits
    ) as rig:
        parked = await rig.parked()
        rig.sim.shock(rig.now, -6, underlying=BTC)
        await rig.restart(after_s=3610)
        with pytest.raises(PounceError, match=r"Kelly size: .* --qty 0\.\d+ would pass"):
            await rig.approve()
        [now] = await rig.call(r.PARKED)
        assert now.allowed_qty < parked.qty / 2
        await rig.approve(now.allowed_qty)
        assert (await filled(rig, parked.id)).approved_qty == exactly(now.allowed_qty)


@virtual
async def test_a_breaker_trips_with_no_order_and_outlasts_the_day(tmp_path):
    async with spot(tmp_path, day_loss_pct=0.1) as rig:
        await bought(rig)
        rig.sim.shock(rig.now, -6, underlying=BTC)
        await rig.until(lambda: "breaker" in rig.engine.latches.read(), 600, step_s=10)
        await rig.restart(after_s=86_400)
        assert "stopped by breaker" in await blockers(rig)


@virtual
async def test_nothing_opens_on_an_account_that_cannot_be_read(tmp_path):
    async def no_account(request, send):
        return (
            Reply(503, {"message": "down"})
            if request.path == "/v2/account"
            else await send(request)
        )

    rig = staged(tmp_path, Script(BUY), auto_approve_usd=5000)
    rig.tap.hook = no_account
    await rig.start()
    await rig.clock.sleep(120)
    assert (rig.model.asked, rig.tap.posts) == ([], [])
    await rig.crash()


@virtual
async def test_shares_and_a_spread_on_one_name_do_not_bar_each_other(tmp_path):
    options = {"underlyings": "SPY", "spot_symbols": "SPY NVR", "open_positions": 1}
    model = Script(BUY, says("open", "buy", 9999))
    async with spot(tmp_path, model, "calm", ("spread", "spot"), **options) as rig:
        await rig.until(lambda: len(rig.engine.approvals.parked) == 2)
        await rig.ledger.flush()
        spread, shares = await rig.call(r.PARKED)
        assert (spread.lane, shares.trade.title, shares.qty % 1) == ("spread", "SPY", 0)
        for parked in (shares, spread):
            await rig.call(r.APPROVE, id=parked.id, terms=parked.terms, qty=1)
            assert (await filled(rig, parked.id)).qty == 1
        whole = await rig.parked()
        assert (whole.trade.title, whole.qty) == ("NVR", 9999 // whole.trade.worst_price)


@virtual
async def test_a_coin_is_correlated_with_a_stock_only_as_far_as_their_sessions_show(tmp_path):
    limits = {"spot_symbols": f"{BTC} GLD", "correlated_risk_pct": 0.4, "auto_approve_usd": 5000}
    async with spot(tmp_path, Script(BUY, HOLD), "calm", **limits) as rig:
        await filled(rig, 1)
        await rig.clock.sleep(60)
        await rig.restart()  # It forgets every return, as it does at midnight.
        rig.model.replies[:] = HOLD, BUY
        gold = await decision(rig, (await woken(rig))[0].id)
        assert finding(gold, "total_risk_cap").value == pytest.approx(440, abs=5)
        assert finding(gold, "correlated_risk").value == pytest.approx(141, abs=1)
        bars = (await rig.engine.markets.bars(BTC))[-4:]
        assert [f"{bar.day:%a}" for bar in bars] == ["Thu", "Fri", "Sat", "Sun"]
        friday = math.log(bars[1].close / bars[0].close)
        assert gold.portfolio.returns[on_sessions(BTC)][-1] == friday


@virtual
async def test_shares_that_are_not_the_lanes_are_neither_added_to_nor_sold(tmp_path):
    rig = staged(tmp_path, Script(SELL), "calm", spot_symbols="SPY", spot_min_hold_h=0)
    rig.by_hand(("SPY", "buy_to_open"), qty=5)
    await rig.clock.sleep(5)
    await rig.start()
    assert (await woken(rig), rig.model.asked) == ([], [])
    assert "held or in an order" in await blockers(rig)
    await rig.crash()


@virtual
async def test_every_kind_of_spot_decision_is_derived_again(tmp_path):
    model = Script("?", "?", HOLD, says("open", "buy", 3), BUY, SELL)
    async with spot(tmp_path, model, spot_min_hold_h=0.02) as rig:
        for _ in range(3):
            await woken(rig)
        await bought(rig)
        await woken(rig)
        await rig.clock.sleep(timedelta(hours=0.02).seconds)
        await woken(rig)
        log = (await rows(rig))[::-1]
        assert [row.status for row in log if row.id != 4] == [
            "refused",
            "hold",
            "denied",
            "denied",
            "exit",
        ]
        for row in log:
            stored, market = await decision(rig, row.id), await rig.ledger.read.market(row.id)
            surface = market and Surface(market, rig.policy.rate_pct / 100)
            assert rederive(stored, surface, rig.policy) == stored
