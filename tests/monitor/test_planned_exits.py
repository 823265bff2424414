"""The exits that a strategy file may turn on: by credit, by delta and by the clock."""

from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from random import Random

import pytest

from engine.domain import exit_times
from engine.domain.company_event import CompanyEvent, KnownEvents
from engine.domain.exit_plan import ExitPlan
from engine.domain.position import Adjustment
from engine.domain.strategy import CUT_OFF_MIN
from engine.market.sessions import new_york, nyse_calendar
from engine.monitor import rules
from engine.monitor.mark_history import MarkHistory
from engine.pricing.greeks import contract_greeks
from tests.gates.cases import LONG, NOW, SHORT, legs, quote
from tests.monitor.test_rules import POSITION, due, snapshot

YEAR = nyse_calendar(date(2026, 1, 1), date(2026, 12, 31))


def at(month, day, hour, minute=0):
    return new_york(date(2026, month, day), time(hour, minute))


def planned(of, now=NOW, **keys):
    quotes = {symbol: replace(each, at=now) for symbol, each in of.quotes.items()}
    position = replace(of.position, exit_plan=ExitPlan(**keys))
    return replace(of, position=position, now=now, quotes=quotes)


def test_the_credit_stop_goes_by_the_mid():
    stops = (planned(snapshot(debit), stop_credit_pct=200) for debit in ("3.01", "3.02"))
    assert list(map(due, stops)) == [[], ["stop_credit"]]


@pytest.mark.parametrize(("averaged", "rules_due"), [(1, []), (2, ["stop_credit"])])
def test_one_noisy_sample_fires_no_stop_that_later_quotes_do_not_show(averaged, rules_due):
    history = MarkHistory()
    assert snapshot("3.04", history=history).sample()
    history.averaged = averaged
    assert due(planned(snapshot("2.98", history=history), stop_credit_pct=200)) == rules_due


def test_a_credit_stop_that_the_position_cannot_reach_says_so():
    texts = (rules.stop_credit(planned(snapshot("1"), stop_credit_pct=x)).text for x in (200, 500))
    assert [text.partition(" -$")[0] for text in texts] == ["stop at", "no stop:"]


def test_a_debit_takes_profit_and_ratchets_on_what_it_cost():
    held = (Adjustment("adopted", SHORT, 2, Decimal(-200)),)
    bought = replace(POSITION, legs=legs("+P590"), worst_price=Decimal(1), adjustments=held)
    marks = [snapshot(ask, position=bought) for ask in ("1.51", "1.52")]
    assert [due(planned(each, profit_target_pct=50)) for each in marks] == [[], ["profit_target"]]
    ratchet = planned(marks[0], ratchet_arm_pct=30)
    assert [rules.ratchet_floor(ratchet, peak) for peak in (29, 40)] == [None, 32]
    assert due(planned(snapshot("0.03", position=bought), stop_credit_pct=50)) == []


@pytest.mark.parametrize("now", [NOW, at(6, 12, 13)])
def test_the_short_delta_is_the_one_that_the_greeks_give(now):
    for debit, spot in ("1.00", "600"), ("0.10", "596"), ("3.00", "590"), ("10.02", "580"):
        of = planned(snapshot(debit, spot), now)
        market = float(spot), now, of.calendar, of.policy.rate_pct / 100
        expected = contract_greeks([SHORT], of.quotes, *market)[SHORT].delta
        assert of.short_delta == pytest.approx(-expected / 100, abs=0.005)


def test_the_delta_stop_ignores_noise_and_a_wrong_quote_but_not_a_move():
    rng, history, fired = Random(1), MarkHistory(), []
    for step in range(400):
        ask = Decimal("8" if step % 97 == 0 else f"{rng.gauss(1, 0.03):.2f}")
        of = snapshot(ask, "600", history) if step < 390 else snapshot("3.00", "593", history)
        of = planned(of, NOW + timedelta(seconds=5 * step), stop_short_delta=0.22)
        fired += [step for _ in rules.confirmed_exits(of)]
    assert fired[0] == 390 + -(-of.policy.exit_confirm_s // 5)
    assert replace(of, quotes={LONG: quote("0", "0.02")}).short_delta is None


@pytest.mark.parametrize(
    ("expiry", "days", "start"),
    [
        (date(2026, 6, 26), 21, at(6, 5, 9, 45)),
        (date(2026, 6, 15), 1, at(6, 12, 9, 45)),  # Sunday
        (date(2026, 7, 10), 21, at(6, 18, 9, 45)),  # Juneteenth
        (date(2027, 2, 1), 1, new_york(date(2027, 1, 29), time(9, 45))),  # beyond the calendar
    ],
)
def test_days_left_on_a_day_with_no_session_count_from_the_session_before(expiry, days, start):
    assert exit_times.days_left_at(expiry, days, time(9, 45), YEAR) == start


@pytest.mark.parametrize(
    ("opened", "clock", "any_day", "start"),
    [
        (at(6, 8, 10), time(15), False, at(6, 8, 15)),
        (at(6, 18, 15), time(15), False, at(6, 22, 15)),
        (at(6, 18, 15), time(15), True, at(6, 19, 15)),
        (at(11, 27, 10), time(11), False, at(11, 27, 11)),  # a half day
        (at(11, 27, 10), time(14), False, at(11, 27, 12, 45)),
        (at(11, 27, 10), time(15, 55), False, at(11, 27, 12, 55)),
        (at(6, 8, 10), time(17), False, at(6, 8, 15, 55)),
    ],
)
def test_exit_at_is_the_first_such_time_that_can_be_traded(opened, clock, any_day, start):
    assert exit_times.first_after(opened, clock, YEAR, any_day) == start


@pytest.mark.parametrize(
    ("keys", "after_close", "rule", "start"),
    [
        ({"exit_dte": 2}, False, "exit_dte", at(6, 10, 9, 45)),
        ({"exit_at": time(10)}, False, "exit_at", at(6, 9, 10)),
        ({"exit_before_earnings": True}, False, "before_earnings", at(6, 10, 9, 45)),
        ({"exit_before_earnings": True}, True, "before_earnings", at(6, 11, 9, 45)),
    ],
)
def test_a_rule_on_the_clock_needs_no_quote_and_stays_due(keys, after_close, rule, start):
    known = KnownEvents((CompanyEvent(date(2026, 6, 11), "earnings", after_close=after_close),))
    blind = replace(snapshot(), quotes={}, events_of=lambda _: known)
    times = start - timedelta(seconds=1), start, at(6, 11, 15)
    assert [due(planned(blind, now, **keys)) for now in times] == [[], [rule], [rule]]


def test_the_latest_close_allowed_starts_before_alpacas_cut_off_on_every_day():
    plan = ExitPlan(flat_before_close_min=CUT_OFF_MIN)
    starts = {
        exit_times.flat_by(each.day, plan, YEAR) - exit_times.EXPIRY_LEAD - new_york(each.day)
        for each in YEAR.sessions
    }
    assert starts == {timedelta(hours=15, minutes=10), timedelta(hours=12, minutes=10)}
