from decimal import Decimal

import pytest

from engine.gates import standing as g
from engine.gates.chain import tripped_breaker, tripped_breakers
from tests.gates.cases import INF, NAN, case, figures, found, said, unknown


@pytest.mark.parametrize(
    ("gate", "baseline", "what", "limit"),
    [
        (g.day_loss, "day_start_usd", "today's loss", 3),
        (g.week_loss, "week_start_usd", "this week's loss", 6),
        (g.drawdown, "peak_usd", "the fall from peak equity", 10),
    ],
    ids=["day", "week", "drawdown"],
)
def test_a_loss_breaker_denies_at_its_limit_and_not_a_cent_before(gate, baseline, what, limit):
    start, edge = {baseline: 200_000}, Decimal(200_000 - 2000 * limit)
    assert said(gate, equity_usd=edge, **start) == (
        f"deny: {what} is {limit}%; the limit is {limit}%"
    )
    assert found(gate, equity_usd=edge + Decimal("0.01"), **start).result == "pass"
    assert figures(gate, equity_usd=Decimal(101_000)) == ("pass", f"0% < {limit}%", 0, limit)
    assert found(gate, equity_usd=Decimal(INF)) == unknown("equity")
    for start_usd in (0, -5):
        assert found(gate, **{baseline: start_usd}) == unknown("the equity to measure from")
    assert found(gate, **{baseline: 0.01}).result == "pass"


def test_the_sixth_loss_in_a_row_denies():
    assert found(g.loss_streak, losses_in_a_row=5).result == "pass"
    assert said(g.loss_streak, losses_in_a_row=6) == (
        "deny: the run of losing trades is 6; the limit is 6"
    )


def test_the_profit_lock_waits_until_it_is_armed():
    assert said(g.profit_lock, day_peak_usd=103_999) == "n/a: it arms once the day is up 4%"
    assert found(g.profit_lock, day_peak_usd=NAN) == unknown("today's peak")


def test_an_armed_profit_lock_denies_once_enough_is_given_back():
    peak = {"day_peak_usd": 104_000}
    assert found(g.profit_lock, equity_usd=Decimal(102_501), **peak).result == "pass"
    assert said(g.profit_lock, equity_usd=Decimal(102_500), **peak) == (
        "deny: the gain given back today is 1.5%; the limit is 1.5%"
    )


def test_runaway_orders_deny():
    assert found(g.order_rate, orders_today=499).result == "pass"
    assert said(g.order_rate, orders_today=500) == (
        "deny: the count of today's entry orders is 500; the limit is 500"
    )


def test_each_breaker_past_its_limit_trips_and_the_first_gives_the_reason():
    subject = case(equity_usd=Decimal(96_000), losses_in_a_row=7)
    day, streak = tripped_breakers(subject)
    assert tripped_breaker(subject) == day == "today's loss is 4%; the limit is 3%"
    assert streak == "the run of losing trades is 7; the limit is 6"


def test_neither_a_figure_that_is_not_known_nor_another_gates_denial_trips_a_breaker():
    for changes in ({}, {"equity_usd": Decimal(NAN)}, {"peak_usd": 0}, {"unknown_orders": 1}):
        assert tripped_breaker(case(**changes)) == ""
