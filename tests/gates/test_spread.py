from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from engine.domain.structure import Structure
from engine.domain.verdict import GateResult
from engine.gates import options as g
from tests.gates.cases import (
    CALLS,
    CONDOR,
    COVERED_CALL,
    DEBIT_SPREAD,
    INF,
    LONG,
    NAN,
    SECURED_PUT,
    SHORT,
    figures,
    found,
    legs,
    option,
    quote,
    said,
    unknown,
)


def test_only_listed_underlyings_are_allowed():
    assert said(g.allowlist) == "pass: SPY is allowed"
    assert said(g.allowlist, underlying="TSLA") == "deny: TSLA is not one of SPY, QQQ"


def test_the_trade_is_the_one_asked_for_in_name_and_in_its_legs():
    for changes in (
        {"underlying": "QQQ"},
        {"structure": Structure.IRON_CONDOR},
        {"legs": CALLS["legs"]},
        {"legs": legs("-P590", "+P585", "+P580")},
        CONDOR | {"legs": legs("-P590", "+P585")},
    ):
        assert said(g.within_intent, **changes) == "deny: it is not the trade that was asked for"
    for changes in ({}, CALLS, CONDOR):
        assert said(g.within_intent, **changes) == "pass: the width is $5; at most $5 passes"


def test_a_credit_spread_collects_a_credit():
    assert said(g.within_intent, worst_price=Decimal(0)) == "deny: it collects no credit"
    assert found(g.within_intent, worst_price=Decimal("-0.01")).result == "pass"


def test_a_covered_calls_credit_is_its_calls_alone():
    assert found(g.within_intent, **COVERED_CALL).result == "pass"
    no_bid = COVERED_CALL["quotes"] | {option("C610"): quote("0", "0.02")}
    assert said(g.within_intent, **COVERED_CALL | {"quotes": no_bid}) == (
        "deny: it collects no credit"
    )


def test_with_no_width_or_no_limit_on_it_only_the_days_count():
    days = "pass: it expires in 4 days; 2 to 14 passes"
    assert said(g.within_intent, **SECURED_PUT) == days
    assert said(g.within_intent, intent={"max_width": 0}, keys={"max_width": None}) == days


def test_the_days_to_expiry_suit_both_the_intent_and_the_policy():
    assert found(g.within_intent, intent={"dte_min": 4, "dte_max": 4}).result == "pass"
    early, late = (f"deny: it expires in 4 days; {days} passes" for days in ("5 to 14", "2 to 3"))
    assert said(g.within_intent, intent={"dte_min": 5}) == said(g.within_intent, dte_min=5) == early
    assert said(g.within_intent, intent={"dte_max": 3}) == said(g.within_intent, dte_max=3) == late


def test_days_are_counted_in_new_york_whatever_the_date_elsewhere():
    monday_evening = datetime(2026, 6, 9, 1, tzinfo=UTC)
    assert found(g.within_intent, now=monday_evening, dte_min=4).result == "pass"


def test_a_contract_that_expired_this_afternoon_is_denied_by_its_date():
    after_the_close = datetime(2026, 6, 12, 20, 30, tzinfo=UTC)
    assert said(g.within_intent, now=after_the_close, dte_min=1, intent={"dte_min": 0}) == (
        "deny: it expires in 0 days; 1 to 14 passes"
    )


def test_the_widest_wing_suits_both_the_intent_and_the_policy():
    narrow = "deny: the width is $5; at most $4.5 passes"
    assert said(g.within_intent, intent={"max_width": 4.5}) == narrow
    assert said(g.within_intent, intent={"width": 4.5}) == narrow
    assert said(g.within_intent, max_width=4.5) == narrow
    lopsided = CONDOR | {"legs": legs("-P590", "+P588", "-C610", "+C616")}
    assert figures(g.within_intent, **lopsided) == ("deny", "$6 > $5", 6, 5)


def test_an_intent_that_caps_the_loss_at_400_refuses_a_442_spread():
    assert said(g.max_loss_cap, worst_price=Decimal("-0.58"), intent={"max_loss_usd": 400}) == (
        "deny: one contract's loss is $442; at most $400 passes"
    )


def test_an_intent_cannot_raise_the_policys_cap():
    greedy = {"max_loss_usd": 9999}
    assert found(g.max_loss_cap, intent=greedy, contract_loss_usd=410).result == "pass"
    assert found(g.max_loss_cap, intent=greedy, contract_loss_usd=409).result == "deny"


def test_a_width_or_cap_that_is_not_a_number_is_denied():
    assert found(g.within_intent, intent={"max_width": NAN}) == unknown(
        "a limit that was asked for"
    )
    assert found(g.max_loss_cap, intent={"max_loss_usd": NAN}) == unknown(
        "a limit that was asked for"
    )


def test_puts_may_be_sold_after_any_fall():
    assert said(g.call_rebound_risk, day_return=-0.05) == "n/a: it sells no calls"


def test_calls_are_not_sold_after_a_fall_or_when_the_move_is_unknown():
    for calls in (CALLS, CONDOR):
        assert figures(g.call_rebound_risk, day_return=0.03, **calls) == ("pass", "0% ≤ 1%", 0, 1)
        assert found(g.call_rebound_risk, day_return=-0.01, **calls).result == "pass"
        assert said(g.call_rebound_risk, day_return=-0.011, **calls) == (
            "deny: today's fall is 1.1%; at most 1% passes"
        )
        assert found(g.call_rebound_risk, day_return=None, **calls) == unknown("today's move")


def test_the_economic_gate_says_what_the_trade_pays_and_what_would_pass():
    reason = "pays $100 for an expected $80.00 of losses and costs; it must pay over $84.00"
    assert found(g.economic_ev) == GateResult("pass", reason, "$20.00 > $4.00", 20, 4, 0.8)


def test_the_economic_gate_says_what_a_debit_costs_and_what_would_pass():
    assert said(g.economic_ev, **DEBIT_SPREAD) == (
        "pass: costs $204 for an expected $224 back after costs; it must cost under $220"
    )
    for bid, words in (("0.51", "pays $1.00 for"), ("0.50", "costs $0 for")):
        quotes = {SHORT: quote(bid, "0.55"), LONG: quote("0.48", "0.50")}
        assert found(g.economic_ev, quotes=quotes).reason.startswith(words)


def test_a_trade_that_would_clear_the_margin_at_the_mid_waits_for_better_quotes():
    # The mid pays $3 more than the natural price.
    evs_usd = 1, 1.01, 4, 4.01
    assert [found(g.economic_ev, ev_usd=(ev,) * 3).temporary for ev in evs_usd] == (
        [False, True, True, False]
    )


def test_where_value_only_warns_it_still_denies_what_a_model_or_an_assistant_proposed():
    def from_source(source, **changes):
        return found(g.economic_ev, spread_edge="warn", intent={"source": source}, **changes)

    poor = [from_source(each, ev_usd=(3, 3, 3)) for each in ("rules", "model", "agent")]
    assert [(each.result, each.temporary) for each in poor] == (
        [("warn", False), ("deny", True), ("deny", True)]
    )
    unfitted = unknown("a fit of this expiry's quotes")
    assert from_source("model", economics=None) == unfitted
    assert from_source("rules", economics=None) == replace(unfitted, result="warn")


def test_an_ev_of_a_cent_does_not_clear_the_margin():
    assert figures(g.economic_ev, ev_usd=(9, 0.01, 9)) == ("deny", "$0.01 ≤ $4.00", 0.01, 4)
    assert found(g.economic_ev, ev_usd=(9, 4, 9)).result == "deny"
    assert found(g.economic_ev, ev_usd=(9, 4.01, 9)).result == "pass"


def test_the_ev_must_clear_at_both_gated_drifts_and_need_not_at_none():
    assert found(g.economic_ev, ev_usd=(9, 9, 3)).result == "deny"
    assert found(g.economic_ev, ev_usd=(-50, 9, 9)).result == "pass"


def test_economic_headroom_stays_in_proportion():
    assert found(g.economic_ev, ev_usd=(0, -8, 0)).headroom == -1.5
    assert found(g.economic_ev, ev_usd=(0, 1, 1)).headroom == -0.75
    assert found(g.economic_ev, ev_usd=(0, 0, 0), margin_usd=0).headroom == 0


def test_without_a_fit_or_quotes_a_credit_is_not_scored_as_profit():
    assert found(g.economic_ev, economics=None) == unknown("a fit of this expiry's quotes")
    assert found(g.economic_ev, quotes={}) == unknown("the quote of SPY 12 Jun 590 P")
    assert found(g.economic_ev, margin_usd=NAN) == unknown("the model's error")
    for evs in ((9, 9, NAN), (9, NAN, 9), (9, INF, INF)):
        assert found(g.economic_ev, ev_usd=evs) == unknown("the expected value")


def test_where_value_only_warns_a_natural_price_far_from_the_mid_is_denied():
    wide = {SHORT: quote("9.00", "10.00"), LONG: quote("7.40", "8.30")}
    assert said(g.crossing_cost, quotes=wide) == "n/a: the expected-value gate counts it"
    denied = found(g.crossing_cost, quotes=wide, spread_edge="warn")
    assert (denied.result, denied.value, denied.limit, denied.temporary) == (
        "deny",
        0.95,
        0.41,
        True,
    )
    assert denied.reason == "the natural price less the mid is 0.95; at most 0.41 passes"
    assert found(g.crossing_cost, spread_edge="warn").result == "pass"


def test_crossing_may_cost_a_share_of_the_mid_or_half_a_narrow_spread_for_each_contract():
    def limit(share_pct, narrow_usd, **changes):
        keys = {"edge": "warn", "leg_spread_pct": share_pct, "leg_spread_usd": narrow_usd}
        return found(g.crossing_cost, keys=keys, **changes).limit

    assert (limit(100, 0.1), limit(1, 0.1), limit(1, 0.1, **CONDOR)) == (1.03, 0.1, 0.2)
