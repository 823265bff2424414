import math
from copy import copy
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest
import QuantLib as ql
from hypothesis import given
from hypothesis import strategies as st

from engine.builder.build import build, reprice
from engine.domain.calendar import Calendar
from engine.domain.contract import Contract, Right, contract_of
from engine.domain.legs import Leg, Side, describe
from engine.domain.market import Chain, Market, group_by_expiry
from engine.domain.proposal import DRIFTS
from engine.domain.signal import Signal
from engine.domain.structure import Structure
from engine.gates.chain import run_gates
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from tests.gates import bought
from tests.gates.cases import funds, quote
from tests.pricing import markets
from tests.pricing.markets import CALENDAR, NOW, RATE, TODAY, at, flat

FUNDS = funds(100_000, 50_000)
CALL = Signal("NVDA", Structure.LONG_CALL, NOW, 100, 2.5, 95, 110, 58)
PUT = replace(CALL, structure=Structure.LONG_PUT, stop=105, target=90)
STRIKES = np.arange(70, 141, 2.5)


def surface_of(vol=0.3, ratio=1.0, feed=markets.pennies, spot=100.0):
    market = markets.market(flat(vol), feed, (11, 18, 25, 32), spot, STRIKES, root="NVDA")
    return Surface(market, RATE, ratio)


SURFACE = surface_of()


def symbol(strike, dte, right=Right.CALL):
    return Contract("NVDA", TODAY + timedelta(dte), right, Decimal(str(strike))).symbol


OPEN = {symbol(k, dte, right): 500 for k in STRIKES for dte in range(61) for right in Right}


def quoting(*calls):
    """Each is a strike, days to expiry, a bid, an ask and, if it is not new, the quote's age."""
    rows = (
        (contract_of(symbol(strike, dte)), bid, ask, NOW.timestamp() - sum(age_s))
        for strike, dte, bid, ask, *age_s in calls
    )
    return Surface(Market(Chain("NVDA", 100.0, NOW, group_by_expiry(rows)), (), CALENDAR), RATE)


def built(lane, surface, signal, funds, limits):
    policy = policy_of(**limits)
    return build(bought.intent_of(signal), surface, funds, policy.strategy(lane), policy)


def breakout(surface=SURFACE, signal=CALL, interest=OPEN, funds=FUNDS, **limits):
    surface = copy(surface)  # It keeps its fits.
    surface.market = replace(surface.market, open_interest=interest)
    return built("breakout", surface, signal, funds, limits)


def reversion(surface=SURFACE, signal=CALL, funds=FUNDS, **limits):
    return built("mean_reversion", surface, signal, funds, limits)


def test_a_breakout_is_sized_within_its_budget_with_fees_and_needs_no_fit():
    proposal = breakout(quoting((100, 28, 3.0, 3.2)), debit_slip_pct=0).proposal
    assert (proposal.qty, proposal.worst_price, proposal.max_loss_usd) == (3, Decimal("3.2"), 960)
    assert proposal.fees_usd == pytest.approx(3 * 0.0971, abs=1e-4)
    assert proposal.economics is None
    assert (proposal.exit_by, proposal.open_interest) == (date(2026, 6, 29), 500)
    assert breakout(quoting((100, 28, 2.45, 2.5)), debit_slip_pct=0).proposal.qty == 3
    assert breakout(quoting((100, 28, 0.1, 0.1))).proposal.qty == 50


@pytest.mark.parametrize(
    ("ask", "worst"), [(0.51, "0.55"), (2.9, "3.00"), (3.2, "3.30"), (8, "8.4")]
)
def test_the_worst_price_is_on_a_tick_and_never_under_the_ask(ask, worst):
    assert breakout(quoting((100, 28, ask - 0.01, ask))).proposal.worst_price == Decimal(worst)


def test_a_breakout_takes_the_nearest_strike_and_then_the_expiry_nearest_thirty_days():
    assert describe(breakout().proposal.legs) == "NVDA 3 Jul 100 C"
    assert describe(breakout(signal=PUT).proposal.legs) == "NVDA 3 Jul 100 P"
    assert (
        describe(breakout(funds=funds(1e5, 5e4, taken=[symbol(100, 32)])).proposal.legs)
        == "NVDA 26 Jun 100 C"
    )


def test_exact_legs_are_bought_in_place_of_the_nearest_strike_under_the_same_rules():
    def exactly(strike):
        legs, policy = (Leg(symbol(strike, 25), Side.BUY),), policy_of()
        surface = Surface(replace(SURFACE.market, open_interest=OPEN), RATE, 1.0)
        intent = replace(bought.intent_of(CALL), legs=legs)
        return build(intent, surface, FUNDS, policy.strategy("breakout"), policy)

    assert describe(exactly(102.5).proposal.legs) == "NVDA 26 Jun 102.5 C"
    assert "1 over 5% from the money" in exactly(110).abstained


def test_an_illiquid_chain_counts_its_drops_by_reason():
    surface = quoting(
        (106, 28, 1, 1.1),
        (105, 28, 0, 1),
        (104, 28, math.nan, 1),
        (103, 28, 2, 2.1),
        (102, 28, 2, 2.1, 61),
        (101, 28, 0.1, 5),
        (100, 28, 0.04, 0.04),
        (99, 28, 3, 3.1),
        (98, 28, 4, 4.1),
    )
    interest = {symbol(98, 28): 99}
    assert breakout(
        surface, interest=interest, funds=funds(1e5, 5e4, taken=[symbol(103, 28)])
    ).abstained == (
        "No NVDA long call 7 to 60 days out suits: 1 illiquid, with open interest under 100; "
        "1 with no open interest reported; 1 asking under $0.05; "
        "1 illiquid, with a bid-ask spread over 15%; 1 quoted over 60 s ago; "
        "1 already held or working; 2 without a bid and an ask; 1 over 5% from the money. "
        "At the money, NVDA 29 Jun 100 C is 0.04 bid, 0.04 asked."
    )
    assert breakout(surface, signal=PUT).abstained == (
        "No NVDA long put 7 to 60 days out is quoted."
    )


def test_an_unaffordable_contract_says_what_it_costs_and_what_limits_it():
    surface = quoting((100, 28, 60, 62), (105, 28, 1, 1.1))
    assert breakout(surface).abstained == (
        "NVDA 29 Jun 100 C is unaffordable: it asks 62.00, so one contract can lose $6,510.35 "
        "at the worst price with fees, and 1% of equity is $1,000.00."
    )
    assert breakout(funds=funds(1e5, 90)).abstained.endswith("buying power is $90.00.")
    assert reversion(funds=funds(1e5, 900, 5005, lane="mean_reversion")).abstained.endswith(
        "lane's share is $0.00."
    )


def test_the_reversion_call_is_the_one_with_the_least_carry_by_an_independent_count():
    def required_move(strike, dte):
        price = SURFACE.market.chain.quote(contract_of(symbol(strike, dte)))
        years, gap = dte / 365, float(price.ask - price.bid)
        payoff = ql.PlainVanillaPayoff(ql.Option.Call, strike)
        forward, discount = 100 * math.exp(RATE * years), math.exp(-RATE * years)
        delta = ql.BlackCalculator(payoff, forward, 0.3 * math.sqrt(years), discount).delta(100)
        extrinsic = float(price.ask) - max(100 - strike, 0)
        carry = gap + extrinsic * (1 - math.sqrt((dte - 3) / dte))
        return carry / delta if 0.55 <= delta <= 0.85 else math.inf

    moves = {symbol(k, dte): required_move(k, dte) for k in STRIKES.tolist() for dte in (18, 25)}
    found = reversion()
    assert found.proposal.legs[0].symbol == min(moves, key=moves.get)
    assert found.proposal.carry.move_pct == pytest.approx(min(moves.values()), rel=0.01)
    assert found.considered == sum(move <= 0.795 for move in moves.values()) > 2


def test_a_dearer_call_gives_way_to_one_that_the_budget_can_buy():
    best, cheaper = reversion().proposal, reversion(trade_risk_pct=0.6).proposal
    assert cheaper.max_loss_usd < 600 < best.unit_loss_usd


def test_each_of_the_reversion_rules_can_empty_the_chain():
    assert "bid-ask spread over 6%" in reversion(surface_of(feed=markets.exact(0.3))).abstained
    assert "of a one-ATR gain to cross" in reversion(signal=replace(CALL, atr=0.1)).abstained
    assert "over 0.1% to pay the carry" in reversion(reversion_carry_pct=0.1).abstained
    assert "without a delta of 0.55 to 0.85" in reversion(quoting((110, 20, 0.5, 0.51))).abstained


def test_the_call_is_sized_by_its_loss_at_the_stop_or_in_a_tournament_by_its_premium():
    rich = funds(1e6, 1e6)
    prudent = reversion(funds=rich).proposal
    assert prudent.qty == 5_000 // (5 * prudent.greeks.delta) > 5
    bold = reversion(funds=rich, profile="tournament", lanes="mean_reversion").proposal
    assert bold.qty == 100_000 // (float(bold.unit_loss_usd) + bold.unit_fees_usd)
    assert reversion(reversion_stop_risk_pct=0.01).proposal.qty == 1


def test_the_exit_day_counts_sessions_and_a_signal_waits_for_the_open():
    friday = TODAY - timedelta(3)
    held = reversion(signal=replace(CALL, bar_end=at(friday, 16)), reversion_hold_sessions=6)
    assert held.proposal.exit_by == date(2026, 6, 8)
    assert held.proposal.actionable_at == at(TODAY, 9, 30)
    midday = replace(CALL, bar_end=at(TODAY, 12))
    assert breakout(signal=midday).proposal.actionable_at == midday.bar_end


def test_a_half_day_puts_the_exit_a_session_later():
    tuesday = TODAY + timedelta(1)
    days = (replace(s, close=at(s.day, 13)) if s.day == tuesday else s for s in CALENDAR.sessions)
    shortened = Surface(replace(SURFACE.market, calendar=Calendar(tuple(days))), RATE)
    assert reversion().proposal.exit_by == date(2026, 6, 3)
    assert reversion(shortened).proposal.exit_by == date(2026, 6, 4)


@pytest.mark.parametrize("signal", [CALL, PUT])
@pytest.mark.parametrize("ratio", [0.85, 1.0, 1.3])
def test_the_ev_is_the_true_payoff_less_the_ask_and_costs(signal, ratio):
    proposal = breakout(surface_of(ratio=ratio, feed=markets.exact(0.02)), signal).proposal
    economics, is_call = proposal.economics, signal is CALL
    exit_usd = 1.5  # half the gap: $2 in the money, and $1 out of it, where the bid is zero
    spent_usd = 100 * float(proposal.natural) + exit_usd + economics.fees_usd
    for drift, ev_usd in zip(DRIFTS, economics.ev_usd, strict=True):
        [value] = markets.prices(flat(0.3 * ratio), 100, [100], 32, drift)[is_call]
        assert ev_usd == pytest.approx(100 * value - spent_usd, abs=1)
    assert economics.friction_usd == pytest.approx(2 + exit_usd, abs=0.05)
    assert economics.percentiles_usd[0] == pytest.approx(-spent_usd, abs=0.2)
    assert sorted(economics.percentiles_usd) == list(economics.percentiles_usd)
    assert 0.4 < economics.full_loss_chance < 1 - economics.model_win < 0.75
    assert (economics.model_win > economics.break_even_win) == (economics.gated_ev_usd > 0)


def test_repricing_keeps_the_terms_and_works_out_the_carry_afresh():
    proposal = reversion(funds=funds(1e6, 1e6)).proposal
    assert reprice(proposal, SURFACE) == proposal
    fresh = reprice(proposal, surface_of(vol=0.5))
    assert (fresh.qty, fresh.worst_price) == (proposal.qty, proposal.worst_price)
    assert fresh.carry.move_pct > 2 * proposal.carry.move_pct
    gone = reprice(proposal, quoting())
    assert (gone.carry, gone.economics) == (None, None)


@given(st.floats(0.15, 0.45), st.floats(98, 102), st.sampled_from(["mean_reversion", "breakout"]))
def test_whatever_is_built_passes_its_lanes_gates_at_its_size(vol, spot, lane):
    surface, reverting = surface_of(vol, spot=spot), lane == "mean_reversion"
    proposal = (reversion if reverting else breakout)(surface).proposal
    fresh = replace(quote("99.99", "100"), at=NOW)
    subject = bought.case(lane, now=NOW, stock_quotes={"NVDA": fresh})
    subject = replace(subject, intent=bought.intent_of(CALL), proposal=proposal)
    verdict = run_gates(subject)
    assert (verdict.qty, verdict.objection) == (proposal.qty, "")
