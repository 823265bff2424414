"""Rolls, and the calls that a wheel sells on its shares."""

from decimal import Decimal

import pytest

from engine.domain.intent import RolledPosition
from engine.domain.structure import Structure
from engine.domain.verdict import GateResult
from engine.gates import options, order, risk, standing
from engine.gates.chain import run_gates
from tests.gates.cases import (
    COVERED_CALL,
    QUOTES,
    case,
    denied_by,
    figures,
    found,
    held,
    legs,
    past_exit,
    quote,
    said,
    unknown,
)

# The old spread costs 0.74 to close and the new one pays 1.00. Their losses are $428 and $408.
OLD = legs("-P595", "+P590", expiry="260610")
ROLL = {
    "intent": {"action": "roll", "position": RolledPosition(1, OLD, 2)},
    "replaces": OLD,
    "replaced_usd": Decimal(-72),
    "worst_price": Decimal("-0.20"),
    "quotes": QUOTES | {OLD[0].symbol: quote("1.00", "1.04"), OLD[1].symbol: quote("0.30", "0.32")},
}


def at(price, **changes):
    return ROLL | {"worst_price": Decimal(price)} | changes


def wheel(basis, worth_usd=60_000):
    """A 610 call, sold for 2.00 on shares that are held."""
    shares = COVERED_CALL["legs"][1:]
    position = RolledPosition(1, shares, 1, basis and Decimal(basis))
    return COVERED_CALL | {
        "intent": {"structure": Structure.COVERED_CALL, "position": position},
        "replaces": shares,
        "replaced_usd": Decimal(worth_usd),
        "worst_price": Decimal(-2),
    }


def test_a_roll_goes_ahead_where_a_new_trade_would_have_to_wait():
    busy = {
        "exposures": (held(1),) * 3,
        "entries_today": {"spread": 2},
        "exits_today": (past_exit("stop_loss", 1),),
        "denied_today": (("SPY", Structure.PUT_SPREAD),),
    }
    waived = {
        standing.open_positions: "it adds no position",
        standing.daily_trade_limit: "it continues a trade",
        standing.stop_cooldown: "a roll opens no new position",
        order.not_denied_today: "it continues a trade",
    }
    codes = [gate.code for gate in (*waived, options.reentry_quality)]
    assert denied_by(run_gates(case(**busy))) == codes
    assert run_gates(case(**ROLL, **busy)).qty == 2
    for gate, why in waived.items():
        assert found(gate, **ROLL, **busy) == GateResult("n/a", why)


def test_a_roll_must_bring_in_a_credit_by_default():
    assert found(options.roll_price, **at("-0.01")) == GateResult(
        "pass", "it is for a 0.01 credit at worst; only a credit passes", "0.01 credit", -0.01, 0
    )
    assert found(options.roll_price, **at("0")).result == "deny"
    assert denied_by(run_gates(case(**at("0.01")))) == ["roll_price"]


@pytest.mark.parametrize(
    ("price", "result"), [("0.01", "pass"), ("0.50", "pass"), ("0.51", "deny")]
)
def test_a_roll_may_cost_up_to_the_strategys_debit(price, result):
    reason = f"it is for a {price} debit at worst; a debit of at most 0.50 passes"
    assert found(options.roll_price, **at(price), keys={"roll_max_debit": 0.5}) == GateResult(
        result, reason, f"{price} debit", float(price), 0.5
    )


def test_a_lane_over_its_share_may_roll_only_if_that_adds_no_risk():
    over = {"exposures": (held(10_001),)}
    assert said(risk.lane_share, **at("0", **over)) == (
        "pass: the roll adds nothing to the lane's risk"
    )
    assert found(risk.lane_share, **at("0.01", **over)).result == "deny"


@pytest.mark.parametrize("gate", [order.price_available, options.economic_ev], ids=lambda g: g.code)
def test_a_roll_needs_the_quotes_of_the_legs_that_it_closes(gate):
    assert found(gate, **ROLL | {"quotes": QUOTES}) == unknown("the quote of SPY 10 Jun 595 P")


def test_a_wheels_call_is_struck_at_or_above_what_its_shares_cost():
    assert said(options.cost_basis, **wheel("610")) == (
        "pass: the call's strike is 610.00; at least 610.00 passes"
    )
    assert figures(options.cost_basis, **wheel("610.01")) == (
        ("deny", "610.00 < 610.01", 610, 610.01)
    )
    for other in ({}, ROLL, wheel(None)):
        assert said(options.cost_basis, **other) == "n/a: it sells no call on a wheel's shares"


def test_a_call_may_be_sold_on_held_shares_that_are_above_its_strike():
    assert said(order.defined_risk, **wheel("600", worth_usd=62_000)) == (
        "pass: one contract can lose $61,800 at most"
    )


def test_the_operators_own_limit_does_not_excuse_a_missing_quote_of_an_old_leg():
    intent = ROLL["intent"] | {"source": "operator", "limit": ROLL["worst_price"]}
    assert denied_by(run_gates(case(**ROLL | {"intent": intent}))) == []
    unquoted = ROLL | {"intent": intent, "quotes": QUOTES}
    assert denied_by(run_gates(case(**unquoted))) == ["price_available"]
