import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.analysis.scan import scan
from engine.builder.appraisal import hold_value
from engine.builder.build import build, reprice
from engine.common.errors import BadInput
from engine.domain.contract import Right, contract_of
from engine.domain.intent import Intent
from engine.domain.legs import Leg, Side
from engine.domain.structure import SPREADS, Structure
from engine.pricing.surface import Surface
from engine.settings.loading import policy_of
from tests.gates.cases import funds
from tests.pricing import markets
from tests.pricing.markets import NOW, RATE, flat, market, requoted

MARKET = market(flat(0.16), dtes=(2, 7, 14))
PREMIUM = Surface(MARKET, RATE, 0.8)
INTENT = Intent("SPY", Structure.PUT_SPREAD, 2, 14, 0.2, 10, 500)
FUNDS = funds(100_000, 50_000)


def built(surface=PREMIUM, policy=None, funds=FUNDS, **changes):
    policy = policy or policy_of()
    return build(replace(INTENT, **changes), surface, funds, policy.strategy("spread"), policy)


def vertical(letter, short, long, day="260608"):
    return (
        Leg(f"SPY{day}{letter}{short * 1000:08d}", Side.SELL),
        Leg(f"SPY{day}{letter}{long * 1000:08d}", Side.BUY),
    )


def appraised(legs, surface=PREMIUM):
    return built(surface, policy_of(max_qty=1), legs=legs).proposal


def surplus(proposal):
    return proposal.economics.gated_ev_usd - proposal.economics.margin_usd


@given(
    st.sampled_from(SPREADS),
    st.floats(0.05, 0.45),
    st.integers(2, 12),
    st.integers(200, 900),
    st.integers(2, 14),
)
def test_whatever_is_built_is_inside_the_intent_and_the_policy(structure, delta, width, loss, dte):
    bounds = {"short_delta": delta, "max_width": width, "max_loss_usd": loss, "dte_max": dte}
    proposal = built(structure=structure, **bounds).proposal
    contracts = [contract_of(leg.symbol) for leg in proposal.legs]
    rights = {"put": [Right.PUT], "call": [Right.CALL], "iron": list(Right)}[
        structure.split("_")[0]
    ]
    assert [each.right for each in contracts[::2]] == rights
    assert [leg.side for leg in proposal.legs] == [Side.SELL, Side.BUY] * len(rights)
    (expiry,) = {each.expiry for each in contracts}
    assert (expiry - markets.TODAY).days <= dte
    (apart,) = {
        abs(a.strike - b.strike) for a, b in zip(contracts[::2], contracts[1::2], strict=True)
    }
    assert apart <= min(width, 10)
    assert 0 < proposal.unit_loss_usd <= min(loss, 500)
    assert max(delta - 0.1, 0.05) <= proposal.short_delta <= min(delta + 0.1, 0.45)
    assert proposal.natural <= proposal.worst_price <= proposal.natural * Decimal("0.9") < 0
    assert proposal.worst_price == round(proposal.worst_price, 2)


def test_the_winner_is_the_best_of_all_admissible_spreads_appraised_one_by_one():
    every = [
        appraised(vertical("P", short, short - width, day))
        for day in ("260603", "260608", "260615")
        for short in range(570, 600)
        for width in (1, 2, 3)
    ]
    admissible = [each for each in every if 0.1 <= each.short_delta <= 0.3]
    best = max(
        admissible,
        key=lambda each: (
            surplus(each) / float(each.unit_loss_usd + 100 * (each.natural - each.worst_price))
        ),
    )
    found = built(max_width=3)
    assert (found.proposal.legs, found.considered) == (best.legs, len(admissible))
    assert len(found.runners_up) == 4
    assert all("of its risk" in each.why_lost for each in found.runners_up)


def test_the_builder_the_appraisal_and_the_scan_agree():
    runner_up = built().runners_up[0]
    economics = appraised(runner_up.legs).economics
    short, long = (contract_of(leg.symbol) for leg in runner_up.legs)
    spreads = scan(MARKET, rate=RATE, dte=(2, 14), max_width=10, top=0, vol_ratio=0.8).spreads
    key = short.expiry, short.strike, long.strike
    (row,) = (each for each in spreads if (each.expiry, each.short, each.long) == key)
    expected = pytest.approx((economics.gated_ev_usd, economics.margin_usd))
    assert (runner_up.ev_usd, runner_up.margin_usd) == expected
    assert (row.ev, row.margin) == expected
    assert row.pop == pytest.approx(economics.model_win)


def test_with_no_premium_it_returns_one_contract_of_the_nearest_miss():
    found = built(Surface(MARKET, RATE, 1.2), policy_of(sizing="full_buying_power"))
    assert found.proposal.qty == 1
    assert surplus(found.proposal) < 0
    assert "short of its margin" in found.runners_up[0].why_lost


def test_it_steps_around_held_stale_and_wide_legs():
    short = built().proposal.legs[0]
    strike = float(contract_of(short.symbol).strike)
    stale = requoted(MARKET, Right.PUT, strike, times_s=NOW.timestamp() - 61)
    wide = requoted(MARKET, Right.PUT, strike, asks=50.0)
    for found in (
        built(funds=funds(100_000, 50_000, taken=(short.symbol, "SPY"))),
        built(Surface(stale, RATE, 0.8)),
        built(Surface(wide, RATE, 0.8)),
    ):
        assert short.symbol not in {leg.symbol for leg in found.proposal.legs}
        assert surplus(found.proposal) > 0


@pytest.mark.parametrize(
    ("policy", "words"), [({"leg_spread_pct": 0.01}, "far apart"), ({"quote_age_s": 1}, "too old")]
)
def test_when_every_quote_would_be_refused_the_gates_still_get_a_trade(policy, words):
    later = replace(MARKET, chain=replace(MARKET.chain, as_of=NOW.replace(second=30)))
    found = built(Surface(later, RATE, 0.8), policy_of(**policy))
    assert found.proposal.qty == 1
    assert words in found.runners_up[0].why_lost


def test_it_abstains_with_the_reason():
    no_bids = market(flat(0.16), lambda values: (0 * values, values + 0.05))
    assert "no expiry 20 to 30 days" in built(dte_min=20, dte_max=30).abstained
    assert "QQQ has no expiry" in built(underlying="QQQ").abstained
    assert "could be fitted" in built(Surface(no_bids, RATE)).abstained
    assert "at most $10." in built(max_loss_usd=10).abstained
    assert built(short_delta=0.9, structure=Structure.IRON_CONDOR).proposal is None


def test_a_condor_is_the_sum_of_its_wings_and_risks_only_one():
    puts, calls = vertical("P", 585, 580), vertical("C", 615, 620)
    put, call, both = (appraised(legs) for legs in (puts, calls, calls + puts))
    assert both.economics.ev_usd == pytest.approx(
        np.add(put.economics.ev_usd, call.economics.ev_usd)
    )
    assert both.unit_loss_usd == 500 + 100 * both.worst_price
    assert both.economics.model_win < min(put.economics.model_win, call.economics.model_win)
    assert both.greeks.vega == pytest.approx(put.greeks.vega + call.greeks.vega)


@pytest.mark.parametrize("structure", SPREADS)
def test_outcomes_and_kelly_size_agree_with_a_simulation_of_the_true_market(structure):
    proposal = built(structure=structure, dte_min=14, funds=funds(1e6, 0)).proposal
    economics, years = proposal.economics, 14 / 365
    drift = 0.04 if economics.ev_usd[1] < economics.ev_usd[2] else 0.08
    deviation = 0.8 * 0.16 * math.sqrt(years)
    shocks = np.random.default_rng(0).standard_normal(200_000)
    ends = 600 * np.exp(
        (RATE + drift) * years + deviation * np.r_[shocks, -shocks] - deviation**2 / 2
    )
    gross = np.full(ends.size, -100 * float(proposal.natural))
    for leg in proposal.legs:
        contract = contract_of(leg.symbol)
        gain = (ends - float(contract.strike)) * (1 if contract.right is Right.CALL else -1)
        gross += 100 * leg.side.sign * np.maximum(gain, 0)
    pnl = gross - gross.mean() + economics.gated_ev_usd

    assert 0 < gross.mean() - economics.gated_ev_usd < economics.friction_usd + 2
    assert economics.model_win == pytest.approx((gross > 0).mean(), abs=0.01)
    assert economics.full_loss_chance == pytest.approx((pnl < pnl.min() + 1e-6).mean(), abs=0.01)
    assert economics.percentiles_usd == pytest.approx(
        np.percentile(pnl, (5, 25, 50, 75, 95)), abs=20
    )
    best = max(range(20, 1500, 20), key=lambda qty: np.log1p(qty * pnl[::10] / 1e6).mean())
    assert proposal.qty == pytest.approx(best / 4, rel=0.1)


@pytest.mark.parametrize(
    ("policy", "funds", "budget"),
    [
        ({"sizing": "risk_budget", "risk_budget_pct": 3}, FUNDS, 3000),
        ({"profile": "tournament"}, FUNDS, 10_000),
        ({"profile": "tournament"}, funds(100_000, 4000), 4000),
    ],
)
def test_budgeted_sizes_fill_their_budget(policy, funds, budget):
    proposal = built(policy=policy_of(**policy), funds=funds).proposal
    assert budget - proposal.unit_loss_usd < proposal.max_loss_usd <= budget


@pytest.mark.parametrize("sizing", ["kelly", "risk_budget", "full_buying_power"])
def test_size_is_never_under_one_or_over_the_most_allowed(sizing):
    policy = policy_of(sizing=sizing, max_qty=7)
    assert built(policy=policy, funds=funds(1e9, 1e9)).proposal.qty == 7
    assert built(policy=policy, funds=funds(0, -5, 5)).proposal.qty == 1


def test_reprice_keeps_the_terms_and_refreshes_the_rest():
    proposal = built().proposal
    assert reprice(proposal, PREMIUM) == proposal
    fresh = reprice(proposal, Surface(market(flat(0.16), dtes=(2, 7, 14), spot=597.0), RATE, 0.8))
    assert (fresh.legs, fresh.qty, fresh.worst_price) == (
        proposal.legs,
        proposal.qty,
        proposal.worst_price,
    )
    assert fresh.spot == 597
    assert fresh.natural < proposal.natural
    assert fresh.economics.model_win < proposal.economics.model_win


def test_a_leg_that_has_lost_its_quote_leaves_no_economics():
    proposal = appraised(vertical("P", 585, 581))
    thin = Surface(market(flat(0.16), strikes=range(520, 661, 5)), RATE)
    fresh = reprice(proposal, thin)
    assert (list(fresh.quotes), fresh.economics, fresh.greeks) == (
        [proposal.legs[0].symbol],
        None,
        None,
    )
    with pytest.raises(BadInput, match="no usable quote"):
        appraised(proposal.legs, thin)


def test_legs_of_two_expiries_get_no_economics():
    short, _ = vertical("P", 585, 580)
    assert appraised((short, vertical("P", 585, 580, "260615")[1])).economics is None


def test_hold_value_is_the_expected_price_at_the_less_favourable_drift():
    puts, _ = markets.prices(flat(0.8 * 0.16), 600, (590, 585), 7, drift=0.04)
    assert hold_value(vertical("P", 590, 585), PREMIUM) == pytest.approx(
        puts[1] - puts[0], abs=0.01
    )
    assert hold_value(vertical("P", 590, 585, "260609"), PREMIUM) is None
