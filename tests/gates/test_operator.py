"""The operator's own trades: risk limits bind them, and judgements of a trade only warn."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from engine.domain.company_event import CompanyEvent
from engine.domain.structure import Structure
from engine.gates import options, risk
from engine.gates.chain import run_gates
from tests.gates.cases import LONG, SHORT, case, denied_by, held, past_exit, quote, said

OPERATOR = {"source": "operator"}
WIDE = {SHORT: quote("9.00", "10.00"), LONG: quote("7.10", "8.00")}


def test_a_strategys_symbols_days_and_conditions_do_not_bind_the_operator():
    keys = {"symbols": ("QQQ",), "dte_min": 5, "when": ("price > 1",)}
    assert denied_by(run_gates(case(keys=keys))) == ["conditions", "allowlist", "within_intent"]
    verdict = run_gates(case(OPERATOR, keys))
    assert (verdict.qty, verdict.warnings) == (2, ())
    assert said(options.within_intent, intent=OPERATOR, keys=keys) == (
        "pass: it is the put credit spread that you asked for"
    )


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"ev_usd": (3, 3, 3)}, "economic_ev"),
        ({"spread_edge": "warn", "quotes": WIDE}, "crossing_cost"),
        ({"events": {"SPY": (CompanyEvent(date(2026, 6, 10), "earnings"),)}}, "company_events"),
        ({"denied_today": (("SPY", Structure.PUT_SPREAD),)}, "not_denied_today"),
        ({"exits_today": (past_exit("stop_loss", underlying="QQQ"),)}, "stop_cooldown"),
    ],
)
def test_a_judgement_that_denies_a_lanes_trade_warns_the_operator_in_the_same_words(changes, code):
    [denial] = run_gates(case(**changes)).denials
    verdict = run_gates(case(OPERATOR, **changes))
    [warning] = verdict.warnings
    assert (denial.code, warning.code, verdict.qty) == (code, code, 2)
    assert warning.finding == replace(denial.finding, result="warn", temporary=False)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"latches": ("pause",)}, "latches"),
        ({"exposures": (held(3900),)}, "symbol_risk"),
        ({"contract_loss_usd": 409}, "max_loss_cap"),
        ({"spread_share_pct": 0.4}, "lane_share"),
    ],
)
def test_halts_and_risk_limits_deny_the_operator_too(changes, code):
    assert denied_by(run_gates(case(OPERATOR, **changes))) == [code]


def test_only_the_operators_own_limit_may_be_a_price_that_the_market_has_yet_to_reach():
    price = Decimal("-1.20")
    assert denied_by(run_gates(case(OPERATOR, worst_price=price))) == ["price_available"]
    resting = run_gates(case(OPERATOR | {"limit": price}, worst_price=price))
    assert (resting.qty, [each.code for each in resting.warnings]) == (2, ["price_available"])


@pytest.mark.parametrize("source", ["operator", "agent"])
def test_a_trade_that_always_parks_is_not_cut_to_the_unattended_cap(source):
    capped = {"above_auto_approve": "clamp", "auto_approve_usd": 500}
    assert said(risk.unattended_cap, intent={"source": source}, **capped) == (
        "n/a: it parks, however small it is"
    )
