from decimal import Decimal

import pytest

from engine.domain.proposal import Carry
from engine.domain.structure import Structure
from engine.gates import options, order, risk, standing
from engine.gates import signal as g
from engine.gates.chain import run_gates
from tests.gates import cases
from tests.gates.bought import PUT, buying, case, found, said
from tests.gates.cases import INF, NAN, held, legs, past_exit, quote, unknown

REVERSION = {"lane": "mean_reversion"}
ALL_LANES = {"lanes": "spread mean_reversion breakout"}
[CALL] = buying("+C100")["quotes"]


def test_a_sound_purchase_passes_every_gate_with_no_fit():
    for subject in case(), case(**PUT, lane="mine"), case(**REVERSION):
        verdict = run_gates(subject)
        assert (verdict.qty, verdict.objection) == (3, "")


def test_no_figure_that_is_not_finite_lets_a_purchase_through():
    for bad in (NAN, INF, -INF):
        spoiled = [{"signal": {name: bad}} for name in ("price", "atr", "stop", "target", "score")]
        for changes in (
            *spoiled,
            {"spot": bad},
            {"round_trip_fees_usd": bad},
            {"worst_price": Decimal(bad)},
        ):
            assert run_gates(case(**changes)).qty == 0, changes


@pytest.mark.parametrize(
    "changes",
    [
        buying("+P100"),
        buying("+C100", "+C105"),
        buying("+C100", "-C105"),
        {"structure": Structure.LONG_PUT},
        {"signal": {"underlying": "AMD"}},
        {"structure": Structure.CALL_SPREAD, "signal": {"structure": Structure.CALL_SPREAD}},
    ],
)
def test_only_the_one_option_that_the_signal_asks_for_is_bought(changes):
    assert said(g.within_signal, **changes) == (
        "deny: it is not the one option that the signal asks for"
    )


def test_each_lane_has_its_own_days_to_expiry():
    assert said(g.within_signal) == "pass: it expires in 25 days; 7 to 60 passes"
    expiries = "260621", "260622", "260708", "260709"
    assert [said(g.within_signal, **REVERSION, **buying("+C100", expiry=e)) for e in expiries] == [
        f"{result}: it expires in {days} days; 14 to 30 passes"
        for result, days in (("deny", 13), ("pass", 14), ("pass", 30), ("deny", 31))
    ]


def test_the_premium_cap_counts_fees():
    assert said(g.premium_cap) == "pass: the premium with fees is $990; at most $1,000 passes"
    assert found(g.premium_cap).value == 990.3
    assert found(g.premium_cap, qty=4, worst_price=Decimal("2.50")).max_qty == 3
    assert found(g.premium_cap, **REVERSION).limit == 20_000


def test_the_carry_must_be_known_and_paid_by_a_small_rise():
    assert said(g.carry, **REVERSION, carry=Carry(3, 50, 0.795)) == (
        "pass: the rise that pays the carry is 0.795%; at most 0.795% passes"
    )
    assert found(g.carry, **REVERSION, carry=Carry(3, 50, 0.796)).result == "deny"
    assert found(g.carry, **REVERSION, carry=None) == unknown("the carry")


def test_open_interest_that_is_thin_or_not_reported_denies():
    assert said(g.open_interest, open_interest=100) == (
        "pass: open interest is 100; at least 100 passes"
    )
    assert found(g.open_interest, open_interest=99).result == "deny"
    assert found(g.open_interest, open_interest=None) == unknown("open interest")


def test_a_breakout_buys_fifty_contracts_at_most():
    assert said(g.contract_count, qty=50) == "pass: the size is 50; at most 50 passes"
    over = found(g.contract_count, qty=51)
    assert (over.result, over.brief, over.max_qty) == ("clamp", "51 → 50", 50)


def test_long_options_need_level_two():
    gate = standing.alpaca_options_eligible
    assert said(gate, options_level=2) == "pass: the account may trade long options"
    assert said(gate, options_level=1) == "deny: the options level is 1; long options need 2"


def test_a_lane_counts_its_own_positions_and_those_that_are_not_ours():
    lanes = "spread", "spread", "spread", "mean_reversion", "breakout", "retired", None
    book = {"exposures": tuple(held(1, lane=lane) for lane in lanes)} | ALL_LANES
    assert found(standing.open_positions, **book).brief == "2 < 5"
    assert found(standing.open_positions, **book, **REVERSION).brief == "2 < 3"
    assert cases.found(standing.open_positions, **book).brief == "4 ≥ 3"


def test_a_lane_has_its_own_entries_a_day_and_its_own_widest_gap():
    entered = {"entries_today": {"breakout": 2, "mean_reversion": 1}}
    assert found(standing.daily_trade_limit, **entered).brief == "2 < 5"
    assert found(standing.daily_trade_limit, **entered, **REVERSION).brief == "1 ≥ 1"
    assert [found(order.liquidity, **lane).limit for lane in ({}, REVERSION)] == [15, 6]


def test_a_lane_finds_its_whole_share_free_when_the_others_have_filled_theirs():
    full = {"exposures": (held(5000), held(2500, "AMD", "mean_reversion")), "qty": 8} | ALL_LANES
    assert found(risk.lane_share, **full).limit == 2500
    assert found(risk.lane_share, **full).max_qty == found(risk.total_risk_cap, **full).max_qty == 7


def test_a_contract_that_one_lane_holds_is_closed_to_the_others():
    short = held(1, "NVDA", "spread", symbols=(CALL,))
    assert said(order.no_duplicate, exposures=(short,)) == (
        "deny: NVDA 3 Jul 100 C is already held or working"
    )


def test_a_stop_on_the_underlying_starts_the_cooldown():
    stopped = (past_exit("underlying_stop", 5),)
    assert found(standing.stop_cooldown, exits_today=stopped).result == "deny"


def test_the_exit_of_a_bought_option_does_not_bar_a_spread():
    sold = (past_exit("max_hold_sessions", legs=legs("+C600")),)
    assert cases.found(options.reentry_quality, exits_today=sold).result == "n/a"


def test_a_debit_is_spoken_of_as_one():
    assert said(order.price_available, quotes={CALL: quote("3.20", "3.30")}) == (
        "pass: the ask is 3.30; at most 3.30 passes"
    )
    assert said(order.price_available, worst_price=Decimal("0.50")) == (
        "deny: the ask is 3.20; at most 0.50 passes"
    )
    assert said(risk.buying_power) == "pass: the premium is $990; at most $50,000 passes"
    assert said(order.defined_risk, worst_price=Decimal(0)) == (
        "deny: it costs nothing, so a price is wrong"
    )
    assert found(risk.trade_risk).value == 990.3


def test_a_lone_options_limit_lies_on_its_tick():
    assert said(order.limit_order_only, worst_price=Decimal("2.95")) == (
        "pass: it goes as one limit order, in steps of 0.05"
    )
    assert said(order.limit_order_only, worst_price=Decimal("3.05")) == (
        "deny: 3.05 is not a limit price in steps of 0.10"
    )


def test_a_worst_price_of_zero_is_not_taken_for_a_debit():
    assert cases.found(order.price_available, worst_price=Decimal(0)).result == "deny"


def test_a_debit_between_the_mid_and_the_ask_waits_for_better_quotes():
    prices = (
        found(order.price_available, worst_price=Decimal(x)) for x in ("3.20", "3.15", "3.14")
    )
    assert [(each.result, each.temporary) for each in prices] == (
        [("pass", False), ("deny", True), ("deny", False)]
    )


def test_a_purchase_whose_fees_are_not_known_is_denied():
    assert found(risk.trade_risk, round_trip_fees_usd=None) == unknown("the fees")


def test_a_limit_of_one_contract_cuts_the_size_to_one():
    assert found(g.contract_count, keys={"max_qty": 1}).max_qty == 1
