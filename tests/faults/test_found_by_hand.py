"""Cases that the fault runs found once their operator traded by hand."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from engine.api import registry as r
from engine.common.errors import BadInput
from engine.domain.broker import Holding
from engine.domain.market import Quote
from engine.execution.valuation import Valuation, Valued
from engine.market.mark_checks import MarkChecks
from engine.market.quote_checks import QuoteChecks
from engine.simulator.corporate_actions import split
from engine.simulator.simulator import Simulator
from tests.execution.test_own_trades import PUTS, entered, idle
from tests.rig import running, virtual

SECURED = {"symbol": "F", "structure": "cash_secured_put", "dte": 18, "qty": 3}
COVERED = SECURED | {"structure": "covered_call"}


def test_a_wrong_first_price_stays_in_doubt_when_it_moves_with_the_market():
    checks, start = QuoteChecks(), datetime(2026, 12, 21, 15, tzinfo=UTC)
    symbols = "SPY261230P00590000", "SPY261230P00595000", "SPY"
    checks.keep_only(frozenset(symbols))

    def doubted_at(seconds, *prices):
        for symbol, price in zip(symbols, map(Decimal, prices), strict=True):
            checks.take(symbol, Quote(price, price, start + timedelta(seconds=seconds)))
        checks.believe("SPY")
        return checks.contradicted("SPY")

    assert doubted_at(0, 3, 4, 302) and doubted_at(15, 6, 8, 296)
    assert not doubted_at(30, 6, 8, 592)


def test_a_quiet_option_that_is_read_before_its_underlying_after_a_gap_is_unmoved():
    checks, put = QuoteChecks(), "SPY260807P00585000"
    friday, monday = (datetime(2026, 7, day, 14, tzinfo=UTC) for day in (10, 13))
    checks.keep_only(frozenset({"SPY", put}))

    def unmoved_after(*quotes):
        for symbol, price, at in quotes:
            checks.take(symbol, Quote(Decimal(price), Decimal(price), at))
        return checks.unmoved(put)

    later = monday + timedelta(seconds=30)
    assert unmoved_after(("SPY", 642, friday), (put, "0.12", friday))
    assert unmoved_after((put, "0.07", monday), ("SPY", 648, later))
    assert not unmoved_after(("SPY", 646, later + timedelta(seconds=5)))


def test_a_quote_that_swings_past_steady_marks_does_not_prove_them_frozen():
    quotes, start = QuoteChecks(), datetime(2026, 11, 23, 15, tzinfo=UTC)
    checks = MarkChecks(quotes)
    for seconds, price in (0, 100), (5, 200), (15, 50), (30, 50), (60, 50):
        now = start + timedelta(seconds=seconds)
        quotes.take("AAPL", quote := Quote(Decimal(price), Decimal(price), now))
        checks.take({"AAPL": 100}, now)
        assert checks.contradicted("AAPL", quote, now) == (price != 100)


def test_options_go_on_denying_a_wrong_quote_once_assigned_shares_are_sold():
    now, put = datetime(2026, 6, 30, 15, tzinfo=UTC), {"SPY260708P00575000": 1.0}
    quote = Quote(Decimal(555), Decimal(555), now)
    checks = MarkChecks(quotes := QuoteChecks())
    quotes.take("SPY", quote)
    checks.take(put | {"SPY": 597}, now)
    assert checks.take(put, now) == [] and checks.contradicted("SPY", quote, now)


@virtual
async def test_no_roll_buys_shares_and_no_covered_call_costs_more_than_its_strike(tmp_path):
    async with idle(tmp_path) as rig:
        call = await rig.call(r.TRADE_PREVIEW, **COVERED)
        dear = await rig.call(r.TRADE, **COVERED, limit=900)
        assert dear.status == "denied" and "as much as it can ever be worth" in dear.reason
        put = await entered(rig, **SECURED)
        with pytest.raises(BadInput, match="changes only options"):
            await rig.call(r.ROLL, id=put.id, sell=call.sell, buy=call.buy)


@virtual
async def test_the_strikes_of_the_last_listed_expiry_can_be_rolled(tmp_path):
    async with running(tmp_path, lanes=(), sim=Simulator(0, small=True)) as rig:
        last = rig.sim.market.expiries("SPY")[-1]
        position = await entered(rig, **PUTS | {"dte": (last - rig.sim.market.today).days})
        assert (await rig.call(r.ROLL_PREVIEW, id=position.id, strikes=-1)).expiry == last


@pytest.mark.parametrize("new", [2, 7])
@virtual
async def test_a_lone_put_that_is_assigned_in_part_and_then_split_is_booked(tmp_path, new):
    async with idle(tmp_path) as rig:
        put = await entered(rig, **SECURED)
        await rig.call(r.EXITS_SET, id=put.id, keys={"wheel": "true"}, confirmed=True)
        await rig.crash()
        rig.sim.assign(rig.now, put.legs[0].symbol, 1)
        split(rig.sim, "F", new, announced=False)
        await rig.restart((rig.sim.market.next_open - rig.now).total_seconds() + 60)
        await rig.clock.sleep(60)
        after = rig.position(put.id)
        assert not rig.engine.reconciler.drift
        assert (after.held, after.cash_usd) == (rig.book.holdings, rig.book.trade_cash_usd)


@virtual
async def test_an_unrecorded_withdrawal_beside_a_recorded_one_and_a_fill_is_no_loss(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS | {"qty": 4})
        rig.sim.transfer(rig.now, -1_000, 300)
        await rig.clock.sleep(60)
        await rig.call(r.RECONCILE)

        async def without_fills(request, send):
            reply = await send(request)
            if request.path == "/v2/account/activities":
                reply.body[:] = [x for x in reply.body if x["activity_type"] != "FILL"]
            return reply

        rig.tap.hook = without_fills
        rig.sim.transfer(rig.now, -5_000, 0)
        for leg in position.legs:
            rig.sim.close_leg(rig.now, leg.symbol)
        await rig.clock.sleep(60)
        assert rig.engine.reconciler.balances.unexplained_usd == pytest.approx(-1_000, abs=20)


def test_a_deep_put_first_seen_with_no_quote_follows_its_shares_over_a_weekend():
    at, put = datetime(2026, 12, 26, tzinfo=UTC), "SPY261230P00600000"
    before = {put: Valued(Decimal(4), Decimal(57), None, at - timedelta(5))}
    holding = Holding(put, Decimal(4), Decimal(1_000), Decimal(7_200))
    valuation = Valuation(before, {"SPY": Decimal(582)}, at, False, Decimal(200))
    assert valuation.of([holding])[put].price == 18


@virtual
async def test_a_quote_with_no_bid_does_not_outlast_an_outage(tmp_path):
    async with idle(tmp_path) as rig:
        [call] = (await entered(rig, symbol="SPY", structure="long_call", dte=18)).legs
        rig.sim.misquote(rig.now, call.symbol, 0, 0.01, 30)
        await rig.restart()
        await rig.until(lambda: rig.engine.feed.fresh([call.symbol]))
        rig.sim.outage(rig.now, 90)
        await rig.clock.sleep(70)
        assert rig.engine.feed.quotes[call.symbol].bid == 0
        assert not rig.engine.feed.fresh([call.symbol])


@virtual
async def test_a_wide_quote_on_a_leg_that_a_roll_closes_does_not_hide_its_risk(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS | {"qty": 1})
        usual = await rig.call(r.ROLL_PREVIEW, id=position.id, strikes=2)
        rig.sim.misquote(rig.now, position.legs[1].symbol, None, 30, 240)
        await rig.clock.sleep(30)
        wide = await rig.call(r.ROLL_PREVIEW, id=position.id, strikes=2)
        worse_usd = 100 * (wide.trade.worst_price - usual.trade.worst_price)
        assert worse_usd > 100
        assert wide.trade.max_loss - usual.trade.max_loss == pytest.approx(worse_usd, abs=10)


@virtual
async def test_the_risk_of_a_parked_roll_follows_the_value_of_the_old_legs(tmp_path):
    async with idle(tmp_path) as rig:
        position = await entered(rig, **PUTS)
        id = (await rig.call(r.ROLL, id=position.id, strikes=-1)).id
        trade = rig.engine.approvals.parked[id]
        rig.sim.shock(rig.now, 3)
        await rig.clock.sleep(20)
        now = (await rig.engine.rechecker.regate(trade, 0)).proposal
        mids = (x.signed_ratio * sum(rig.sim.market.quote(x.symbol)) / 2 for x in position.legs)
        assert float(now.replaced_usd) == pytest.approx(100 * sum(mids), abs=5)
        assert now.unit_loss_usd > trade.proposal.unit_loss_usd + 20
