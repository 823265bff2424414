from engine.domain.verdict import GateResult
from engine.gates.options import earns_reentry, reentry_wait
from engine.gates.options import reentry_quality as gate
from tests.gates.cases import (
    CONDOR,
    INF,
    LONG,
    NAN,
    QUOTES,
    case,
    found,
    legs,
    past_exit,
    quote,
    said,
    unknown,
)

MUST = "deny: to follow the trade closed today it must "


def after(*args, **changes):
    return {"exits_today": (past_exit(*args, **changes),)}


def test_an_exit_in_another_underlying_does_not_apply():
    assert said(gate, **after("stop_loss", underlying="QQQ")) == (
        "n/a: nothing in SPY was closed today"
    )


def test_only_the_lanes_own_exits_apply():
    assert found(gate, **after("stop_loss", lane="other")).result == "n/a"
    assert said(gate, **after("stop_loss", lane="spread")) == (
        "deny: SPY is done for today after an exit by stop loss"
    )


def test_only_a_profit_on_sold_premium_earns_a_re_entry():
    assert earns_reentry(legs("-P590", "+P585"), "profit_target")
    assert not earns_reentry(legs("-P590", "+P585"), "stop_loss")
    assert not earns_reentry(legs("+C600"), "profit_target")


def test_the_lane_has_nothing_to_wait_for_until_there_has_been_an_exit():
    subject = case()
    assert reentry_wait("SPY", subject.portfolio, subject.strategy) == ""


def test_a_better_trade_may_follow_either_profit_exit():
    for rule in ("profit_target", "profit_ratchet"):
        assert found(gate, **after(rule)) == GateResult(
            "pass", "it is better than the trade closed today", value=20 / 410, limit=0.025
        )


def test_any_other_exit_locks_the_underlying_for_the_day():
    exits = past_exit("long_strike_breach", 200), past_exit()
    assert said(gate, exits_today=exits) == (
        "deny: SPY is done for today after an exit by long strike breach"
    )


def test_re_entries_are_counted_by_the_day_and_not_by_the_exit():
    exits = past_exit(minutes_ago=200), past_exit()
    assert said(gate, exits_today=exits) == "deny: SPY has no re-entry left today; the limit is 1"
    assert found(gate, exits_today=exits, reentries_per_day=2).result == "pass"


def test_the_cooldown_comes_first():
    assert said(gate, **after(minutes_ago=10)) == (
        "deny: SPY cools down for 20 more minutes after taking profit"
    )
    assert "for 1 more" in said(gate, **after(minutes_ago=29.9))


def test_the_closed_spread_must_then_have_been_calm():
    for calm_s in (599, NAN):
        assert said(gate, **after(calm_s=calm_s)) == (
            "deny: the closed SPY spread must be calm for 10 minutes"
        )


def test_the_latest_exit_is_the_one_that_counts():
    def around(latest):
        exits = past_exit(minutes_ago=90), latest, past_exit(minutes_ago=200)
        return {"exits_today": exits, "reentries_per_day": 3}

    assert "cools down" in said(gate, **around(past_exit(minutes_ago=5)))
    assert said(gate, **around(past_exit(short_delta=0.1))) == MUST + "have no more delta"


def test_it_must_use_other_strikes():
    assert said(gate, **after(legs=legs("+P585", "-P590"))) == MUST + "use other strikes"


def test_it_must_earn_more_for_its_risk():
    earlier = after(ev_per_risk=0.08)
    assert found(gate, ev_usd=(0, 41, 50), **earlier).result == "pass"
    assert said(gate, ev_usd=(0, 40, 50), **earlier) == MUST + "earn 10.00% on its risk, not 9.76%"


def test_it_must_be_no_riskier_and_no_less_liquid():
    edge = {"spot": 1180.0, "quotes": QUOTES | {LONG: quote("0.45", "0.55")}}
    assert found(gate, **edge, **after(short_delta=0.2, distance=0.5, leg_spread=0.2)).result == (
        "pass"
    )
    assert said(gate, **edge, **after(short_delta=0.19, distance=0.51, leg_spread=0.19)) == (
        MUST + "have no more delta and be no nearer the money and be as liquid"
    )


def test_a_condor_is_as_near_as_its_nearer_short_strike():
    assert said(gate, spot=608.0, **CONDOR, **after()) == MUST + "be no nearer the money"


def test_a_missing_baseline_or_figure_denies():
    for name, what in (
        ("ev_per_risk", "the earlier trade's EV"),
        ("short_delta", "the earlier delta"),
        ("distance", "the earlier distance"),
        ("leg_spread", "the earlier liquidity"),
    ):
        assert found(gate, **after(**{name: None})) == unknown(what)
    assert found(gate, short_delta=None, **after()) == unknown("the short delta")
    assert found(gate, spot=INF, **after()) == unknown("the underlying's price")
