import math
from dataclasses import replace
from decimal import Decimal

import pytest

from engine.domain.portfolio import Risk, on_sessions
from engine.gates import risk as g
from tests.gates import outright
from tests.gates.cases import (
    CALLS,
    CONDOR,
    COVERED_CALL,
    NAN,
    SECURED_PUT,
    case,
    figures,
    found,
    held,
    legs,
    said,
    unknown,
)

# Over whole periods, waves correlate by the cosine of the angle between them.
DAYS = range(g.CORRELATION_DAYS)


def wave(correlation):
    return tuple(0.01 * math.sin(day * math.tau / 10 + math.acos(correlation)) for day in DAYS)


def test_one_trade_may_lose_two_percent_with_its_costs():
    assert said(g.trade_risk, qty=5, equity_usd=Decimal(105_000)) == (
        "pass: the loss with costs is $2,100; at most $2,100 passes"
    )
    assert figures(g.trade_risk, qty=5) == ("clamp", "5 → 4", 2100, 2000)
    assert figures(g.trade_risk, equity_usd=Decimal(20_000)) == ("deny", "$420 > $400", 420, 400)


def test_a_trade_whose_costs_or_loss_are_not_known_is_denied():
    assert found(g.trade_risk, economics=None) == unknown("the cost of trading")
    assert found(g.trade_risk, fees_usd=NAN) == unknown("the loss with costs")
    assert found(g.trade_risk, legs=legs("-C610")) == unknown("the maximum loss")


def test_shares_count_at_their_stress_loss_and_gain_in_a_rise_unless_an_option_is_sold():
    assert g.unit_risk(outright.case(outright.FUND).proposal, 10) == Risk(15, 15, -15)
    assert g.unit_risk(case(**COVERED_CALL).proposal, 10) == Risk(9000, 9000, 0)
    assert g.unit_risk(case(**SECURED_PUT).proposal, 10) == Risk(8850, 8850, 0)


def test_a_secured_puts_limits_speak_of_its_stress_loss():
    assert said(g.trade_risk, **SECURED_PUT) == (
        "deny: the stress loss with costs is $8,860; at most $2,000 passes"
    )
    assert said(g.stress_loss, **SECURED_PUT) == (
        "deny: the loss in a stress fall is $8,850; at most $8,000 passes"
    )


BOOK = held(1000), held(2000, "QQQ"), held(400, lane=None), held(3000, "IWM", lane="other")


def test_total_risk_counts_everything_ours_or_not():
    assert said(g.total_risk_cap, exposures=BOOK) == (
        "pass: total risk is $7,220; at most $10,000 passes"
    )
    assert figures(g.total_risk_cap, exposures=BOOK, qty=9) == ("clamp", "9 → 8", 10_090, 10_000)
    assert found(g.total_risk_cap, exposures=BOOK, total_risk_pct=6.8).result == "deny"


def test_the_lanes_share_counts_its_own_positions():
    assert said(g.lane_share, exposures=BOOK, spread_share_pct=5) == (
        "pass: the lane's risk is $3,820; at most $5,000 passes"
    )


def test_symbol_risk_counts_one_underlying_in_every_lane():
    assert said(g.symbol_risk, exposures=BOOK) == (
        "pass: risk in SPY is $2,220; at most $4,000 passes"
    )


@pytest.mark.parametrize(
    "gate",
    [g.total_risk_cap, g.lane_share, g.symbol_risk, g.correlated_risk, g.stress_loss],
    ids=lambda gate: gate.code,
)
def test_a_holding_of_unknown_risk_is_not_counted_as_none(gate):
    exposures = (replace(held(1), risk=None),)
    assert found(gate, exposures=exposures) == unknown("the risk held in SPY")
    assert found(gate, exposures=(held(NAN),)).result == "deny"


def counted(exposure, **changes):
    """Whether a holding counts as correlated with the trade."""
    return {820: False, 1820: True}[
        found(g.correlated_risk, exposures=(exposure,), **changes).value
    ]


def test_correlated_underlyings_share_one_cap():
    returns = {"SPY": wave(1), "QQQ": wave(0.9)}
    assert said(g.correlated_risk, exposures=(held(5600, "QQQ"),), returns=returns) == (
        "deny: correlated risk is $6,010; at most $6,000 passes"
    )


def test_underlyings_are_correlated_above_the_limit_over_the_last_thirty_days():
    qqq, older = held(1000, "QQQ"), (0.5, -0.5)
    assert counted(qqq, returns={"SPY": wave(1), "QQQ": wave(0.71)})
    assert not counted(qqq, returns={"SPY": wave(1), "QQQ": wave(0.69)})
    assert not counted(qqq, returns={"SPY": older + wave(1), "QQQ": older + wave(0.69)})
    at_half = {"SPY": (1, -1, 0) * 10, "QQQ": (1, 0, -1) * 10}
    assert not counted(qqq, returns=at_half, correlation_limit=0.5)


def test_crypto_is_compared_with_a_stock_on_the_stocks_sessions_and_with_crypto_on_every_day():
    coin = held(1000, "BTC/USD", symbols=("BTC/USD",))
    for daily, by_session in ((0, 0.9), (0.9, 0)):
        returns = {"BTC/USD": wave(daily), on_sessions("BTC/USD"): wave(by_session)}
        returns |= dict.fromkeys(("SPY", "ETH/USD", on_sessions("ETH/USD")), wave(1))
        assert counted(coin, returns=returns) == bool(by_session)
        assert counted(coin, returns=returns, underlying="ETH/USD") == bool(daily)


def test_without_the_history_to_tell_underlyings_are_correlated():
    qqq = held(1000, "QQQ")
    assert counted(qqq)
    assert counted(qqq, returns={"SPY": wave(1)[1:], "QQQ": wave(0)[1:]})
    for history in (wave(0)[1:], (0.0,) * 30, (NAN,) * 30):
        assert counted(qqq, returns={"SPY": wave(1), "QQQ": history})
        assert counted(qqq, returns={"QQQ": wave(1), "SPY": history})


def test_only_holdings_that_lose_in_the_same_move_are_correlated():
    in_a_fall, in_a_rise = held(1000, down_usd=0.5, up_usd=0), held(1000, down_usd=0, up_usd=0.5)
    assert (counted(in_a_fall), counted(in_a_rise)) == (True, False)
    assert (counted(in_a_fall, **CALLS), counted(in_a_rise, **CALLS)) == (False, True)
    assert (counted(in_a_fall, **CONDOR), counted(in_a_rise, **CONDOR)) == (True, True)


def test_the_stress_test_reports_the_worse_direction():
    assert said(g.stress_loss, exposures=(held(3000),)) == (
        "pass: the loss in a 10% fall is $3,820; at most $8,000 passes"
    )
    assert said(g.stress_loss, exposures=(held(500),), **CALLS) == (
        "pass: the loss in a 10% rise is $720; at most $8,000 passes"
    )


def test_the_stress_loss_is_the_payoff_after_the_move():
    # 2% down is 588: $2 into the spread, less the $0.90 collected.
    assert found(g.stress_loss, stress_move_pct=2).value == 220
    assert found(g.stress_loss, legs=legs("+P585"), worst_price=Decimal("0.50")).value == 100
    assert found(g.stress_loss, spot=NAN) == unknown("the underlying's price")


def test_the_stress_test_takes_a_denial_and_then_the_tighter_clamp():
    def stressed(down_usd, up_usd, **changes):
        exposures = (held(9000, down_usd=down_usd, up_usd=up_usd),)
        finding = found(g.stress_loss, exposures=exposures, qty=10, **CONDOR | changes)
        return finding.result, finding.max_qty, "fall" in finding.reason

    assert stressed(7000, 6000) == ("clamp", 2, True)
    assert stressed(0, 6000) == ("clamp", 4, False)
    assert stressed(7000, 7900) == ("deny", None, False)
    # The narrow put wing leaves room for fewer, though the calls go further over the cap.
    lopsided = legs("-P590", "+P588", "-C610", "+C615")
    assert stressed(7800, 6000, legs=lopsided) == ("clamp", 1, True)
    assert stressed(7900, 6000, legs=lopsided) == ("deny", None, True)


def test_the_size_is_clamped_to_buying_power():
    assert said(g.buying_power, options_buying_power_usd=Decimal(820)) == (
        "pass: the margin needed is $820; at most $820 passes"
    )
    assert found(g.buying_power, options_buying_power_usd=Decimal("819.99")).max_qty == 1
    assert found(g.buying_power, options_buying_power_usd=Decimal(409)).result == "deny"
    assert found(g.buying_power, legs=legs("-C610")) == unknown("the maximum loss")


def test_the_unattended_cap_clamps_only_when_set_to():
    assert said(g.unattended_cap) == "n/a: a trade above the unattended cap parks"
    assert said(g.unattended_cap, above_auto_approve="clamp", auto_approve_usd=500) == (
        "clamp: the unattended loss would be $820 with 2 contracts; 1 fit in $500"
    )
