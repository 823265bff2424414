"""A coin is watched at night and at weekends, and an engine with none rests."""

import io
import json
from datetime import time, timedelta

import pytest

from engine.api import registry as r
from engine.app.export import export
from engine.common.figures import usd
from engine.domain.calendar import NEW_YORK, market_day
from tests.execution.spot_stage import BTC, bought, buying, sales
from tests.execution.stage import ALWAYS, answers, asked, close, meddle, without_streams

LARGE = {"spot_rule_size_pct": 10, "spot_kelly_pct": 20, "spot_stop_pct": 90}


@buying(BTC)
async def test_a_stop_closes_a_coin_on_a_saturday_and_is_remembered_the_next_day(rig):
    position = await bought(rig)
    rig.sim.shock(rig.now, -9, underlying=BTC)
    closed = await rig.closed(1, within_s=60)
    assert (closed.exit_rule, rig.book.holdings) == ("stop_loss", {})
    assert "after fees" in rig.told("#1 closed")[0]
    out = io.StringIO()
    await export(rig.ledger.read, "trades", "jsonl", out, None, None)
    line = json.loads(out.getvalue())
    assert (line["qty"], line["pnl"]) == (float(position.entered_qty), float(closed.pnl_usd))
    await rig.restart(after_s=30 * 3600)
    assert rig.engine.portfolios.now().stopped_at == {BTC: closed.closed_at}


@buying(BTC)
async def test_polling_stands_in_for_dead_streams_and_silence_is_an_alarm(rig):
    await bought(rig)
    rig.tap.streams_dead = True
    await rig.ledger.flush()
    await rig.restart()
    await rig.clock.sleep(20)
    assert rig.engine.feed.quotes[BTC].age_s(rig.now) < 5 and rig.status().healthy
    rig.sim.drop_quote(rig.now, BTC, 900)
    await rig.until(lambda: any("no fresh quotes" in text for text in rig.alarms), step_s=10)
    assert not rig.status().healthy


@buying(BTC)
async def test_a_stuck_exit_is_an_alarm_at_the_weekend(rig):
    await bought(rig)
    rig.sim.conduct.hold = True
    assert "closed" not in (await rig.call(r.FLATTEN, confirmed=True)).message
    await rig.until(lambda: rig.told("An exit is stuck"), step_s=10)


@buying(BTC)
async def test_the_kill_switch_holds_a_coins_stop_but_not_the_operators_close(rig):
    await bought(rig)
    await rig.call(r.KILL)
    rig.sim.shock(rig.now, -9, underlying=BTC)
    await rig.until(lambda: rig.told("The kill switch holds an exit"))
    assert "kill switch" in rig.engine.monitor.close_on(1, "decided_close", "asked")
    assert not sales(rig)
    await close(rig)
    await rig.closed(1)


@buying(BTC, **LARGE)
async def test_a_breaker_trips_with_no_order_and_outlasts_the_midnight_that_starts_a_day(rig):
    await bought(rig)
    orders, saturday = len(rig.tap.posts), market_day(rig.now)
    rig.sim.shock(rig.now, -60, underlying=BTC)
    await rig.until(lambda: "breaker" in rig.engine.latches.read(), 40)
    assert len(rig.tap.posts) == orders
    await rig.suspend_until(saturday, time(23, 55))
    assert rig.engine.baselines.current.day_start_usd == 100_000
    await rig.sleep_until(saturday + timedelta(1), time(0, 1))
    marks, equity_usd = rig.engine.baselines.current, rig.status().equity
    assert abs(marks.day_start_usd - equity_usd) < 100 and marks.week_start_usd == 100_000
    assert "breaker" in rig.engine.latches.read()
    await rig.suspend_until(saturday + timedelta(2), time(0, 1))
    assert rig.engine.baselines.current.week_start_usd < 97_000


@buying(BTC)
async def test_a_day_with_no_session_gets_a_summary_while_a_coin_is_held(rig):
    await bought(rig)
    await rig.suspend_until(market_day(rig.now), time(15, 58))
    await rig.until(lambda: rig.told("Crypto, Sat"), 900, step_s=30)


@buying("GLD", weekend=False)
async def test_with_no_coin_the_night_is_as_quiet_as_ever(rig):
    await bought(rig)
    await rig.suspend_until(market_day(rig.now), time(22))
    assert "go at the open" in (await rig.call(r.FLATTEN, confirmed=True)).message
    rig.tap.requests.clear()
    await rig.clock.sleep(600)
    assert len(asked(rig, "/v2/account")) <= 3 and len(asked(rig, "quotes")) <= 11
    assert not sales(rig) and rig.status().healthy and not rig.status().round_the_clock


@buying(BTC, lanes=("spread", "spot"))
async def test_the_standing_gates_shown_at_a_weekend_are_those_of_the_lane_that_trades(rig):
    standing = (await rig.call(r.GATES))[-1]
    assert standing.lane == "spot" and "deny" not in {gate.result for gate in standing.gates}


async def standing_still(rig, share):
    """From now on, the broker gives one and the same quote, at a share of the entry price."""
    price = round(float(rig.position(1).entry_price) * share)
    row = {"bp": price, "ap": price + 1, "bs": 1, "as": 1, "t": rig.now.isoformat()}
    meddle(rig, "GET", answers(200, {"quotes": {BTC: row}}), "latest/quotes", ALWAYS)
    await without_streams(rig)


@buying(BTC)
async def test_a_coins_quote_that_stands_for_minutes_is_quiet_and_in_the_end_stale(rig):
    await bought(rig)
    await standing_still(rig, 1)
    await rig.clock.sleep(240)
    assert rig.engine.feed.fresh([BTC]) and not rig.alarms
    await rig.suspend_until(
        market_day(rig.now), (rig.now + timedelta(minutes=11)).astimezone(NEW_YORK).time()
    )
    assert not rig.engine.feed.fresh([BTC])


@pytest.mark.parametrize(("age_s", "sent"), [(240, True), (310, False)])
@buying(BTC)
async def test_a_coin_is_bought_on_a_quote_that_has_stood_for_a_few_minutes(rig, age_s, sent):
    parked = await rig.parked()
    [quote] = rig.engine.approvals.parked[parked.id].proposal.quotes.values()
    at = rig.now - timedelta(seconds=age_s)
    row = {"bp": float(quote.bid), "ap": float(quote.ask), "bs": 1, "as": 1, "t": at.isoformat()}
    meddle(rig, "GET", answers(200, {"quotes": {BTC: row}}), "latest/quotes", ALWAYS)
    await rig.approve()
    assert rig.engine.entries.delayed_by(parked.id).startswith("Quote age") != sent
    assert bool(rig.tap.posts) == sent


@buying(BTC)
async def test_the_notice_of_a_parked_coin_tells_its_cost_from_the_risk_that_counts(rig):
    await rig.parked()  # before the rig listens for notices
    await rig.call(r.PAUSE)
    rig.asked.clear()
    await rig.resume()
    proposal = rig.engine.approvals.parked[(await rig.parked()).id].proposal
    cost_usd = proposal.qty * proposal.worst_price
    words = f"It costs up to {usd(cost_usd)}, and counts as {usd(cost_usd * 3 / 10)} at risk"
    await rig.until(lambda: rig.told("parked"), 10)
    assert words in rig.told("parked")[0]


@buying(BTC, broker_stops=False)
async def test_one_standing_quote_under_the_stop_sells_a_coin_by_a_limit(rig):
    await bought(rig)
    await standing_still(rig, 0.9)
    rig.sim.shock(rig.now, -10, underlying=BTC)  # Or the broker's mark would deny the quote.
    await rig.clock.sleep(50)
    assert not sales(rig)
    await rig.until(lambda: sales(rig), 20)
    assert sales(rig)[0]["type"] == "limit"


@buying(BTC, weekend=False, **LARGE)
async def test_what_happened_in_days_that_the_engine_missed_is_not_todays(rig):
    await bought(rig)
    await rig.ledger.flush()
    await rig.crash()
    rig.sim.shock(rig.now, 50, underlying=BTC)
    await rig.restart(after_s=2 * 86_400)
    close_usd = float(rig.engine.reconciler.account.last_equity_usd)
    assert rig.engine.baselines.current.day_start_usd == close_usd > 101_000


@buying(BTC, tick_s=5, spot_tick_s=300)
async def test_a_live_stream_is_not_polled_and_one_that_falls_silent_is_within_seconds(rig):
    await bought(rig)
    rig.tap.requests.clear()
    await rig.clock.sleep(60)
    assert not asked(rig, "latest/quotes")
    rig.engine.poller.on_streamed = lambda *_: None
    await rig.until(lambda: asked(rig, "latest/quotes"), 10)


@buying(BTC, spot_symbols=(BTC, "ETH/USD"))
async def test_the_days_holds_fold_by_symbol_whatever_comes_between(rig):
    rig.asked.add("ETH/USD")
    await bought(rig)
    for _ in range(2):
        await rig.call(r.WAKE)
        await rig.clock.sleep(30)
    await rig.ledger.flush()
    holds = [row for row in await rig.ledger.read.log(50) if row.status == "hold" and row.repeats]
    assert sorted(row.title for row in holds) == ["BTC/USD spot", "ETH/USD spot"]
    assert all(row.repeats > 1 for row in holds)
