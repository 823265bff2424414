from datetime import date, time, timedelta

import pytest

from engine.domain.company_event import CompanyEvent
from engine.domain.decision import Decision
from engine.domain.intent import Brief, ProposerReply
from engine.domain.legs import Leg, Side
from engine.domain.parked_trade import ParkedTrade
from engine.domain.proposal import BuildResult
from engine.domain.structure import Structure
from engine.domain.verdict import GateResult, Verdict
from engine.gates.chain import check
from engine.gates.events import company_events as gate
from engine.gates.events import doubt_of, expiry_cut_off
from engine.market.sessions import new_york, nyse_calendar
from engine.pricing.greeks import assignment_chance
from tests.gates import bought, outright
from tests.gates.cases import NOW, found, legs, option, quote, said, trade, unknown


def dated(earnings=(), ex_dividend=(), symbol="SPY"):
    """By days of June. It is the 8th, and the spreads expire on the 12th."""
    kinds = {"earnings": earnings, "ex-dividend": ex_dividend}
    events = (CompanyEvent(date(2026, 6, day), kind) for kind in kinds for day in kinds[kind])
    return {"events": {symbol: tuple(events)}}


def test_earnings_from_today_to_expiry_deny():
    assert [found(gate, **dated([30, day])).result for day in (7, 8, 12, 13)] == (
        ["pass", "deny", "deny", "pass"]
    )
    assert said(gate, **dated([10])) == (
        "deny: SPY's earnings date is 2026-06-10, and it may be held to 2026-06-12"
    )
    assert said(gate, **dated([20, 13])) == (
        "pass: SPY's next earnings date is 2026-06-13, after 2026-06-12"
    )


def test_a_call_that_is_sold_before_earnings_passes():
    assert bought.found(gate, **dated([10], symbol="NVDA")).result == "deny"
    assert bought.found(gate, **dated([11], [9], symbol="NVDA")).result == "pass"


def listed(*events, symbol="SPY"):
    """Each is a day of June, a kind, and perhaps an amount."""
    return {"events": {symbol: tuple(CompanyEvent(date(2026, 6, d), *rest) for d, *rest in events)}}


def short_call(strike, bid, ask):
    chosen = trade(Structure.CALL_SPREAD, f"-C{strike}", f"+C{strike + 5}")
    return chosen | {"quotes": chosen["quotes"] | {option(f"C{strike}"): quote(bid, ask)}}


def test_a_dividend_denies_a_short_call_only_if_it_may_well_be_assigned():
    near, far = short_call(603, "3.00", "3.04"), short_call(636, "0.02", "0.03")
    dividend = listed((12, "ex-dividend", 1.8))
    assert found(gate, **far, **dividend).result == "pass"  # 6% out of the money
    assert found(gate, **dividend).result == "n/a"  # puts
    denied = found(gate, **near, **dividend)
    assert (denied.result, denied.value) == ("deny", pytest.approx(0.3, abs=0.05))
    # With days left, its time value is more than a few cents. One with no amount may be any size.
    assert found(gate, **near, **listed((10, "ex-dividend", 0.05))).result == "pass"
    assert found(gate, **near, **listed((10, "ex-dividend"))).result == "deny"
    assert [found(gate, **near, **listed((d, "ex-dividend"))).result for d in (8, 15)] == (
        ["n/a", "pass"]
    )


@pytest.mark.parametrize(
    ("today", "ex_day", "expiry", "share"),
    [(8, 10, 12, 2 / 5), (11, 15, 17, 2 / 5), (6, 8, 9, 1 / 2)],
)
def test_the_chance_of_assignment_goes_by_the_weekdays_before_the_dividend(
    today, ex_day, expiry, share
):
    """From a Saturday to a Monday there are none, and one is counted."""
    calls = legs("-C603", "+C608", expiry=f"2606{expiry:02}")
    quoted = {"legs": calls, "quotes": {leg.symbol: quote("3.00", "3.04") for leg in calls}}
    chance = assignment_chance(600, 603, 3.02, 0, share)
    reason = (
        f"SPY's ex-dividend date is 2026-06-{ex_day:02}, with a {chance:.0%} chance that the "
        "short call is assigned; at most 10% passes"
    )
    assert found(gate, **quoted, **at(today, 11), **listed((ex_day, "ex-dividend"))) == (
        GateResult("deny", reason, value=chance, limit=0.1)
    )


def test_nothing_is_opened_into_a_split():
    assert [found(gate, **listed((day, "split", 4))).result for day in (8, 12, 15)] == (
        ["deny", "deny", "pass"]
    )
    shares = [outright.case(outright.FUND, **listed((day, "split", 4))) for day in (15, 16)]
    assert [check(gate, each).finding.result for each in shares] == ["deny", "pass"]


def test_a_symbols_own_event_denies_and_the_whole_markets_is_named():
    assert found(gate, **listed((10, "rebalance"))).result == "deny"
    assert said(gate, **listed((10, "fomc", 0, True))) == (
        "pass: the market's fomc date is 2026-06-10, and it may be held over that"
    )


def test_earnings_are_unknown_unless_a_date_within_a_quarter_is_known_or_it_is_a_fund():
    far = {"events": {"NVDA": (CompanyEvent(date(2026, 11, 18), "earnings"),)}}
    unread = dated([30], symbol="NVDA") | {"unread_events": {"NVDA": ("earnings",)}}
    for events in ({}, dated([1], symbol="NVDA"), dated([30], symbol="AMD"), far, unread):
        assert "NVDA's next earnings date is unknown" in bought.found(gate, **events).reason
    assert bought.found(gate, **dated([30], symbol="NVDA")).result == "pass"
    assert bought.found(gate, named_funds=("NVDA",)).brief == found(gate).brief == ""


def test_unknown_earnings_leave_the_trade_to_the_operator_with_what_is_known():
    reason = (
        "not checked: NVDA's next earnings date is unknown, so it needs your approval; "
        "NVDA's next split date is 2026-06-30, after 2026-06-10"
    )
    assert bought.found(gate, **listed((30, "split", 4), symbol="NVDA")) == (
        GateResult("n/a", reason, "unknown")
    )


def test_a_parked_trade_is_in_doubt_if_its_earnings_were_unknown_when_it_was_decided():
    def doubt(**changes):
        subject = bought.case(**changes)
        brief, reply = Brief(NOW, True, 100_000, ()), ProposerReply("rules", subject.intent)
        seen = brief, reply, subject.portfolio, BuildResult(subject.proposal), Verdict(())
        return doubt_of(ParkedTrade.of(Decision(1, NOW, subject.lane, 1, *seen, "")))

    assert doubt(**dated([1], symbol="NVDA")) == "NVDA's next earnings date is unknown"
    assert doubt(**dated([30], symbol="NVDA")) == ""


def at(day, hour, minute=0, month=6):
    now = new_york(date(2026, month, day), time(hour, minute))
    return {"now": now, "calendar": nyse_calendar(now.date(), now.date() + timedelta(32))}


@pytest.mark.parametrize(
    ("keys", "results"),
    [
        ({}, "deny deny deny deny"),
        ({"hold_through_earnings": True}, "pass pass pass pass"),
        ({"exit_before_earnings": True}, "deny deny pass pass"),
        ({"exit_dte": 2}, "deny deny deny pass"),
        ({"exit_at": time(15)}, "deny pass pass pass"),
        ({"exit_at": time(9, 50)}, "deny deny pass pass"),
        ({"max_hold_sessions": 2}, "deny deny pass pass"),
    ],
)
def test_earnings_deny_unless_the_plan_allows_for_them(keys, results):
    found_on = (found(gate, keys=keys, **at(8, 11), **dated([day])) for day in (8, 9, 10, 11))
    assert " ".join(each.result for each in found_on) == results


def test_a_plan_that_closes_before_earnings_needs_a_session_to_hold_unless_it_expires_first():
    def on(today, report):
        return said(gate, keys={"exit_before_earnings": True}, **at(today, 11), **dated([report]))

    assert on(8, 9) == "deny: SPY's earnings date is 2026-06-09, so it would have to close at once"
    assert on(12, 15) == "pass: SPY's next earnings date is 2026-06-15, after 2026-06-12"


def test_the_first_event_of_each_kind_is_named():
    events = listed(
        *((day, "fomc", 0, True) for day in (9, 13)),
        *((day, "earnings") for day in (10, 18)),
        *((day, "ex-dividend", 1.8) for day in (11, 19)),
        *((day, "split", 4) for day in (15, 22)),
    )
    far, keys = short_call(636, "0.02", "0.03"), {"exit_before_earnings": True}
    assert found(gate, keys=keys, **far, **events).reason.split("; ") == [
        "the market's fomc date is 2026-06-09, and it may be held over that",
        "SPY's earnings date is 2026-06-10, and it closes in the session before",
        "SPY's ex-dividend date is 2026-06-11, with a 0% chance that the short call is assigned",
        "SPY's next split date is 2026-06-15, after 2026-06-12",
    ]
    assert said(gate) == "n/a: SPY has no earnings, and no other event is listed for it"


def test_a_report_after_the_close_is_not_held_over_by_that_days_expiry():
    report = CompanyEvent(date(2026, 6, 12), "earnings", after_close=True)
    assert found(gate, events={"SPY": (report,)}).result == "pass"


def test_nothing_is_opened_that_would_close_at_once():
    def result(keys, *when, **changes):
        return found(expiry_cut_off, keys=keys, **at(*when), **changes).result

    assert [result({}, 12, 14, minute) for minute in (25, 26)] == ["pass", "deny"]
    assert said(expiry_cut_off, **at(11, 15, 59)) == (
        "n/a: it does not expire today, and has no exit by the clock"
    )
    half_day = {"legs": (Leg("SPY261127P00590000", Side.BUY),)}
    assert [result({}, 27, 11, minute, 11, **half_day) for minute in (25, 26)] == ["pass", "deny"]
    assert [result({"exit_dte": days}, 8, 11) for days in (3, 4, 21)] == ["pass", "deny", "deny"]
    assert [result({"exit_at": time(11)}, 8, 10, m) for m in (55, 56)] == ["pass", "deny"]
    assert found(expiry_cut_off, now=at(12, 10)["now"]) == unknown("today's close")  # no calendar


@pytest.mark.parametrize(
    ("keys", "result", "text"),
    [
        ({"exit_at": time(14, 40)}, "pass", "today's expiry is 55m00s; at least 30m00s"),
        ({"exit_at": time(14, 20)}, "pass", "exit_at is 20m00s; at least 5m00s"),
        ({"exit_dte": 1}, "deny", "exit_dte is 0.0s; at least 5m00s"),
    ],
)
def test_of_several_timed_exits_the_one_with_least_time_to_spare_counts(keys, result, text):
    assert said(expiry_cut_off, keys=keys, **at(12, 14)) == (
        f"{result}: the time until it closes for {text} passes"
    )
