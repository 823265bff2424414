from decimal import Decimal

import pytest

from engine.domain.legs import Leg, Side
from engine.domain.structure import Structure
from engine.domain.verdict import GateResult
from engine.gates import order as g
from tests.gates.cases import (
    CALLS,
    CONDOR,
    COVERED_CALL,
    DEBIT_SPREAD,
    LONG,
    QUOTES,
    SECURED_PUT,
    SHORT,
    figures,
    found,
    held,
    legs,
    quote,
    said,
    unknown,
)


def test_spreads_and_condors_have_a_defined_risk():
    for changes in ({}, CALLS, CONDOR):
        assert said(g.defined_risk, **changes) == "pass: one contract can lose $410 at most"


def test_mismatched_legs_are_denied():
    short = legs("-P590")
    for mismatched in (
        (),
        legs("-P590", "+P590"),
        legs("-P590", "+P585", "+P585"),
        short + legs("+P585", expiry="260619"),
        short + legs("+P585", root="QQQ"),
        legs("-P590", "+P585", root="QQQ"),
    ):
        assert said(g.defined_risk, legs=mismatched) == (
            "deny: the legs are not distinct contracts of one underlying and expiry"
        )
    assert found(g.defined_risk, legs=(*short, Leg("SPY", Side.BUY))).result == "deny"


def test_a_short_leg_needs_a_long_leg_of_its_own_kind():
    for names in (["-P590"], ["-P590", "+C610"], ["-P590", "-P589", "+P585"], ["-C610", "+P585"]):
        assert said(g.defined_risk, legs=legs(*names)) == (
            "deny: a short leg has no long leg to cover it"
        )


def test_cash_or_shares_cover_a_short_leg_only_in_the_structure_that_says_so():
    assert said(g.defined_risk, **SECURED_PUT) == "pass: one contract can lose $58,910 at most"
    assert said(g.defined_risk, **COVERED_CALL) == "pass: one contract can lose $59,800 at most"
    for secured in (SECURED_PUT, COVERED_CALL):
        assert said(g.defined_risk, **secured | {"legs": legs("-C610")}) == (
            "deny: a short leg has no long leg to cover it"
        )


@pytest.mark.parametrize(("bought", "most"), [(DEBIT_SPREAD, 5), (COVERED_CALL, 610)])
def test_a_debit_must_be_less_than_the_most_that_the_trade_can_be_worth(bought, most):
    def at(price):
        return said(g.defined_risk, **bought | {"worst_price": price})

    assert at(Decimal(most)) == "deny: it costs as much as it can ever be worth"
    assert at(most - Decimal("0.01")).startswith("pass")


def test_a_spread_sold_for_nothing_still_has_a_defined_risk():
    assert (
        said(g.defined_risk, worst_price=Decimal(0)) == "pass: one contract can lose $500 at most"
    )


def test_a_credit_as_large_as_the_width_is_denied():
    assert found(g.defined_risk, worst_price=Decimal("-4.99")).result == "pass"
    for price in ("-5.00", "-5.01"):
        assert said(g.defined_risk, worst_price=Decimal(price)) == (
            "deny: the credit is as large as the width, so a price is wrong"
        )
    assert found(g.defined_risk, worst_price=Decimal("NaN")) == unknown("the maximum loss")


def test_a_quantity_of_zero_or_less_is_denied():
    assert found(g.position_size, qty=1).result == "pass"
    for qty in (0, -3):
        reason = f"the size is {qty}; at least 1 passes"
        assert found(g.position_size, qty=qty) == GateResult("deny", reason, value=qty, limit=1000)


def test_a_quantity_over_the_most_is_clamped():
    assert found(g.position_size, qty=1000).result == "pass"
    assert said(g.position_size, qty=1001) == "clamp: the size is 1,001; at most 1,000 passes"


def test_no_leg_may_be_held_or_working_whoever_has_it():
    assert said(g.no_duplicate, exposures=(held(1),)) == "pass: no leg is already held or working"
    assert said(g.no_duplicate, exposures=(held(1, lane=None, symbols=(LONG,)),)) == (
        "deny: SPY 12 Jun 585 P is already held or working"
    )


def test_an_idea_that_the_operator_denied_is_denied_at_any_strike():
    others = ("QQQ", Structure.PUT_SPREAD), ("SPY", Structure.CALL_SPREAD)
    assert said(g.not_denied_today, denied_today=others) == (
        "pass: the operator has not denied this idea today"
    )
    assert said(g.not_denied_today, denied_today=(("SPY", Structure.PUT_SPREAD),)) == (
        "deny: the operator denied this SPY put credit spread today"
    )


def aged(short_s, long_s):
    return {SHORT: quote("1.50", "1.54", short_s), LONG: quote("0.48", "0.50", long_s)}


def test_a_quote_ages_from_its_own_timestamp():
    assert found(g.quote_freshness, quotes=aged(60, 1)) == GateResult(
        "pass", "the oldest quote's age is 60s; at most 60s passes", "60s ≤ 60s", 60, 60, 0, 60
    )
    assert found(g.quote_freshness, quotes=aged(1, 60.5)).result == "deny"


def test_yesterdays_quote_is_denied():
    assert figures(g.quote_freshness, quotes=aged(1, 86_400))[:3] == ("deny", "1d00h > 60s", 86400)


def test_a_quote_from_the_future_is_denied_beyond_a_little_slack():
    assert figures(g.quote_freshness, quotes=aged(-5, -5)) == ("pass", "0s ≤ 60s", 0, 60)
    assert found(g.quote_freshness, quotes=aged(1, -5.5)) == (
        GateResult("deny", "a quote is stamped in the future", temporary=True)
    )


def test_an_old_or_a_wide_quote_denies_only_until_a_better_one_comes():
    assert found(g.quote_freshness, quotes=aged(1, 61)).temporary
    assert found(g.liquidity, quotes=QUOTES | {LONG: quote("0.30", "0.50")}).temporary


@pytest.mark.parametrize(
    "gate", [g.quote_freshness, g.liquidity, g.price_available], ids=lambda gate: gate.code
)
def test_a_missing_or_senseless_quote_stays_missing_and_the_gate_says_so(gate):
    missing = unknown("the quote of SPY 12 Jun 585 P")
    assert found(gate, quotes={SHORT: QUOTES[SHORT]}) == missing
    for bid, ask in (("0", "0"), ("0.6", "0.5"), ("-0.1", "0.5"), ("NaN", "0.5"), ("0.4", "Inf")):
        assert found(gate, quotes=QUOTES | {LONG: quote(bid, ask)}) == missing


def test_liquidity_goes_by_the_widest_leg():
    assert said(g.liquidity, quotes=QUOTES | {LONG: quote("0.35", "0.45")}) == (
        "pass: the widest bid-ask spread is 25%; at most 25% passes"
    )
    assert found(g.liquidity, quotes=QUOTES | {SHORT: quote("3.50", "4.51")}).result == "deny"


def test_a_cheap_option_may_be_a_few_cents_wide_whatever_share_of_its_price_that_is():
    def on(bid, ask):
        quotes = QUOTES | {LONG: quote(bid, ask)}
        return found(g.liquidity, quotes=quotes, keys={"leg_spread_usd": 0.05})

    assert on("0.05", "0.10") == GateResult("pass", "no bid-ask spread is over $0.05", "≤ $0.05")
    assert (on("0.04", "0.10").result, on("0.04", "0.10").brief) == ("deny", "85.7% > 25%")


def test_a_zero_bid_is_a_real_quote_and_an_illiquid_one():
    assert found(g.liquidity, quotes=QUOTES | {LONG: quote("0", "0.02")}).brief == "200% > 25%"


def test_the_limit_is_a_price_in_whole_cents():
    for price in ("-0.90", "1"):
        assert said(g.limit_order_only, worst_price=Decimal(price)) == (
            "pass: it goes as one limit order, in whole cents"
        )
    for price in ("0", "-0.905"):
        assert said(g.limit_order_only, worst_price=Decimal(price)) == (
            f"deny: {price} is not a limit price in whole cents"
        )
    assert found(g.limit_order_only, worst_price=Decimal("NaN")) == unknown("the limit price")


def test_a_credit_that_has_moved_under_the_worst_price_is_denied():
    assert found(g.price_available, worst_price=Decimal("-0.80")) == GateResult(
        "pass", "the market pays 1.00; at least 0.80 passes", "1.00 ≥ 0.80", 1, 0.8, 0.25
    )
    assert found(g.price_available, worst_price=Decimal("-1.00")).result == "pass"
    assert figures(g.price_available, worst_price=Decimal("-1.01")) == (
        ("deny", "1.00 < 1.01", 1, 1.01)
    )


def test_a_credit_between_the_natural_price_and_the_mid_waits_for_better_quotes():
    prices = "-1.00", "-1.01", "-1.03", "-1.04"
    assert [found(g.price_available, worst_price=Decimal(x)).temporary for x in prices] == (
        [False, True, True, False]
    )
