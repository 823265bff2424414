from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.analysis.validate.trials import FLAT
from engine.brokers.alpaca import Alpaca
from engine.builder.build import reprice
from engine.common.clock import SteppedClock
from engine.domain.intent import Intent
from engine.domain.market import Chain, Market
from engine.domain.structure import Structure
from engine.market.sessions import nyse_calendar
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from engine.simulator.simulator import Simulator
from engine.simulator.transport import SimTransport
from engine.trading.decide import judge
from tests.simulator.customer import FRIDAY, Customer

DAY = timedelta(days=1)
seeds = st.integers(-(2**40), 2**40)


def picture(user):
    bars = user.get("/v2/stocks/bars", symbols="SPY,QQQ", timeframe="1Day", start="2026-05-01")
    return bars, user.get("/v1beta1/options/snapshots/QQQ", strike_price_gte=520)


@settings(max_examples=15)
@given(seeds, st.lists(st.integers(1, 300_000), min_size=1, max_size=4))
def test_prices_do_not_depend_on_who_asked_when(seed, waits):
    curious, patient = Customer(seed), Customer(seed)
    for seconds in waits:
        picture(curious)
        curious.wait(seconds)
    patient.wait(sum(waits))
    assert picture(curious) == picture(patient)


def test_seeds_differ():
    assert picture(Customer(1)) != picture(Customer(2))


@settings(max_examples=25)
@given(seeds, st.integers(0, 90 * 86_400))
def test_no_vertical_or_butterfly_is_free_money(seed, seconds):
    user = Customer(seed)
    user.wait(seconds)
    market = user.sim.market
    for expiry in market.expiries("SPY")[::5]:
        for is_call in (True, False):
            strip = [each for each in market.listings("SPY", expiry) if each.is_call == is_call]
            strikes = np.array([each.strike for each in strip])
            bids, asks, _ = np.array([market.option_quote(each) for each in strip]).T
            assert (bids >= 0).all() and (asks > bids).all()
            cheaper_bids, dearer_asks = (bids[1:], asks[:-1]) if is_call else (bids[:-1], asks[1:])
            assert (cheaper_bids <= dearer_asks).all()
            share = (strikes[2:] - strikes[1:-1]) / (strikes[2:] - strikes[:-2])
            assert (share * asks[:-2] + (1 - share) * asks[2:] >= bids[1:-1] - 1e-9).all()


def test_puts_are_skewed_and_far_options_have_no_bid(user):
    page = user.get("/v1beta1/options/snapshots/SPY", expiration_date=FRIDAY, limit=1000)
    vols = [page["snapshots"][user.option(offset)]["impliedVolatility"] for offset in (-15, 0, 15)]
    assert vols == sorted(vols, reverse=True)
    unbid = [each for each in page["snapshots"].values() if each["latestQuote"]["bp"] == 0]
    assert unbid and all(each.keys() == {"latestQuote"} for each in unbid)


def test_a_spreads_credit_moves_by_cents_from_one_second_to_the_next(user):
    user.wait(3600)
    credits = []
    for _ in range(300):
        user.wait(1)
        credits.append(user.credit())
    assert 0 < max(abs(after - before) for before, after in pairwise(credits)) * 100 <= 3


def test_history_is_correlated_and_joins_the_open(user):
    bars = user.get("/v2/stocks/bars", symbols="SPY,QQQ", timeframe="1Day", start="2025-01-01")
    spy, qqq = bars["bars"]["SPY"], bars["bars"]["QQQ"]
    assert len(spy) == len(nyse_calendar(date(2025, 1, 1), user.now.date()).sessions)
    assert all(b["l"] <= min(b["o"], b["c"]) <= max(b["o"], b["c"]) <= b["h"] for b in spy + qqq)
    returns = np.diff(np.log([[bar["c"] for bar in each] for each in (spy, qqq)]))
    assert 0.85 < np.corrcoef(returns)[0, 1] < 0.99
    assert 0.07 < returns[0].std() * np.sqrt(252) < 0.25
    assert spy[-1]["c"] == float(sum(user.quote("SPY")) / 2)
    assert abs(returns[0, -1]) < 0.02


def test_expiries_are_daily_then_weekly_and_avoid_holidays(user):
    expiries = user.sim.market.expiries("SPY")
    assert expiries[:3] == (date(2026, 6, 8), date(2026, 6, 9), date(2026, 6, 10))
    assert date(2026, 6, 19) not in expiries
    assert expiries[-14:-12] == (date(2026, 7, 2), date(2026, 7, 10))
    assert expiries[-1] == date(2026, 10, 2)


def test_quotes_stand_overnight_with_the_time_of_the_close(user):
    user.wait_until(date(2026, 6, 8), 16)
    at_close = user.get("/v1beta1/options/quotes/latest", symbols=user.short)
    user.wait_until(date(2026, 6, 9), 9, 29)
    assert user.get("/v1beta1/options/quotes/latest", symbols=user.short) == at_close
    assert at_close["quotes"][user.short]["t"] == "2026-06-08T20:00:00Z"


async def surface_of(sim, clock, underlying):
    alpaca, today = Alpaca(SimTransport(sim, clock), clock), clock.now().date()
    spot = float((await alpaca.quotes([underlying]))[underlying].mid)
    expiries = await alpaca.chain(underlying, spot, today + 2 * DAY, today + 14 * DAY)
    bars = await alpaca.bars(underlying, today - 60 * DAY, today - DAY)
    chain = Chain(underlying, spot, clock.now(), expiries)
    return Surface(Market(chain, bars, nyse_calendar(today, today + 30 * DAY)), 0.04)


def best(surface):
    intent = Intent(surface.market.chain.underlying, Structure.PUT_SPREAD, 2, 14, 0.2, 5, 500)
    return judge("spread", intent, surface, FLAT, policy_of())[0].proposal


def passes(proposal):
    return proposal.economics.gated_ev_usd > proposal.economics.margin_usd


@pytest.mark.parametrize("seed", range(24))
async def test_the_opening_offers_a_trade_that_passes_and_can_fill_ten_minutes_later(seed):
    sim = Simulator(seed, small=seed >= 6)
    clock, underlying = SteppedClock(sim.opens_at), ("SPY", "QQQ")[seed % 2]
    proposal = best(await surface_of(sim, clock, underlying))
    assert passes(proposal)
    assert all(4 * (quote.ask - quote.bid) < quote.mid for quote in proposal.quotes.values())
    clock.advance(600)
    later = reprice(proposal, await surface_of(sim, clock, underlying))
    assert passes(later)
    assert later.natural <= proposal.worst_price


async def test_later_days_both_pass_and_refuse():
    sim = Simulator(1, small=True)
    clock, verdicts = SteppedClock(sim.opens_at), set()
    for _ in range(20):
        clock.advance(7 * 86_400)
        proposal = best(await surface_of(sim, clock, "SPY"))
        verdicts.add(proposal is not None and passes(proposal))
    assert verdicts == {True, False}
