from decimal import Decimal

import pytest

from engine.gates import standing as g
from tests.gates.cases import INF, NAN, figures, found, held, past_exit, said, unknown


def test_a_closed_market_denies():
    assert said(g.market_open) == "pass: the market is open"
    assert said(g.market_open, market_open=False) == "deny: the market is closed"


def test_every_latch_but_shadow_denies():
    assert (
        said(g.latches, latches=("shadow",))
        == "pass: no pause, breaker or kill switch stops entries"
    )
    assert said(g.latches, latches=("pause", "shadow", "kill")) == "deny: stopped by pause, kill"
    for latch in ("pause", "breaker", "drift", "kill"):
        assert found(g.latches, latches=(latch,)).result == "deny"


def test_health_goes_by_the_older_of_the_monitor_and_the_account():
    assert said(g.health, monitor_age_s=90) == (
        "pass: the monitor's last cycle was 90s ago; the limit is 90s"
    )
    assert said(g.health, account_age_s=91) == (
        "deny: the last account reading was 91s ago; the limit is 90s"
    )
    stale = found(g.health, monitor_age_s=31, health_age_s=30)
    assert (stale.result, stale.age_s) == ("deny", 31)


def test_a_monitor_that_has_never_run_or_an_account_never_read_denies():
    assert found(g.health, monitor_age_s=None) == unknown("the monitor's last cycle")
    assert found(g.health, account_age_s=INF) == unknown("the account's age")


def test_any_other_problem_denies_in_its_own_words():
    assert said(g.health, problems=("the disk is full", "more")) == "deny: the disk is full"


def test_one_order_in_doubt_denies():
    assert figures(g.orders_settled) == ("pass", "0 ≤ 0", 0, 0)
    assert [said(g.orders_settled, unknown_orders=count) for count in range(3)] == [
        "pass: no order is in doubt",
        "deny: 1 order is in doubt",
        "deny: 2 orders are in doubt",
    ]


def test_the_account_must_be_active_unblocked_and_at_level_three():
    gate = g.alpaca_options_eligible
    assert said(gate) == "pass: the account may trade spreads"
    barred = "deny: the account is not active, or trading in it is blocked"
    assert said(gate, status="ONBOARDING") == said(gate, blocked=True) == barred
    assert said(gate, options_level=2) == "deny: the options level is 2; spreads need 3"


def test_the_account_must_have_equity_and_buying_power():
    gate = g.alpaca_options_eligible
    for name, what in (("options_buying_power_usd", "buying power"), ("equity_usd", "equity")):
        assert said(gate, **{name: Decimal(0)}) == "deny: the account has no buying power"
        assert found(gate, **{name: Decimal("0.01")}).result == "pass"
        assert found(gate, **{name: Decimal(NAN)}) == unknown(what)


def test_open_positions_count_outside_options_and_our_shares_but_not_outside_shares():
    two = held(1, symbols=("SPY",)), held(1, lane=None), held(1, lane=None, symbols=("AAPL",))
    assert figures(g.open_positions, exposures=two) == ("pass", "2 < 3", 2, 3)
    assert said(g.open_positions, exposures=two[:1]) == "pass: 1 position is open; the limit is 3"
    assert said(g.open_positions, exposures=(*two, held(1))) == (
        "deny: 3 positions are open, 1 not pounce's; the limit is 3"
    )


def test_the_daily_limit_counts_this_lanes_entries():
    assert figures(g.daily_trade_limit, entries_today={"other": 5}) == ("pass", "0 < 2", 0, 2)
    assert said(g.daily_trade_limit, entries_today={"spread": 1}) == (
        "pass: it has made 1 entry today; the limit is 2"
    )
    assert said(g.daily_trade_limit, entries_today={"spread": 2}) == (
        "deny: it has made 2 entries today; the limit is 2"
    )


def test_the_yearly_target_limits_nothing_by_default():
    assert said(g.annual_target_budget, equity_usd=Decimal(105_000)) == (
        "n/a: the yearly target is only shown"
    )


def test_with_the_lock_on_a_day_that_has_met_its_target_denies():
    gate, on = g.annual_target_budget, {"daily_target_lock": True}
    assert found(gate, equity_usd=Decimal("100030.54"), **on).result == "pass"
    assert said(gate, equity_usd=Decimal("100030.55"), **on) == (
        "deny: today's P&L is $30.55; the limit is $30.54"
    )


def test_only_a_stop_starts_the_cooldown():
    assert said(g.stop_cooldown, exits_today=(past_exit("profit_target", 1),)) == (
        "pass: nothing has been stopped out today"
    )


@pytest.mark.parametrize("rule", ["stop_loss", "long_strike_breach"])
def test_the_cooldown_runs_from_the_latest_stop_in_any_underlying(rule):
    def after(minutes):
        return past_exit(rule, minutes, underlying="QQQ"), past_exit(rule, 200)

    assert figures(g.stop_cooldown, exits_today=after(60)) == ("pass", "60m ≥ 60m", 60, 60)
    assert figures(g.stop_cooldown, exits_today=after(59.75)) == ("deny", "59m < 60m", 59.75, 60)
    assert said(g.stop_cooldown, exits_today=after(59.75)) == (
        "deny: the last stop was 59 minutes ago; 60 or more passes"
    )
