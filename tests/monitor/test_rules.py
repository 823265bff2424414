"""The exit rules at their edges, on a spread of two sold for $1.00 that can lose $400 each."""

from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from random import Random

from engine.domain.exit_plan import ExitPlan
from engine.domain.position import Adjustment, Position
from engine.market.sessions import nyse_calendar
from engine.monitor import rules
from engine.monitor.mark_history import MarkHistory
from engine.monitor.snapshot import PositionSnapshot
from tests.gates.cases import LONG, NOW, SHORT, case, legs, quote

CALENDAR = nyse_calendar(date(2026, 6, 1), date(2026, 6, 30))
HELD = (
    Adjustment("adopted", SHORT, -2, Decimal(300)),
    Adjustment("adopted", LONG, 2, Decimal(-100)),
)
POSITION = Position(
    1, "spread", "SPY", legs("-P590", "+P585"), 2, Decimal(-1), NOW, ExitPlan(), adjustments=HELD
)


def snapshot(debit="1.00", spot="600", history=None, position=POSITION, **changes):
    """The long leg bids zero, so the short leg's ask is the price of closing."""
    quotes = {
        SHORT: quote(Decimal(debit) - Decimal("0.02"), debit),
        LONG: quote("0", "0.02"),
        "SPY": quote(spot, spot),
    }
    subject = case(**{"profit_exits": True} | changes)
    account = subject.portfolio.account
    position = replace(position, exit_plan=subject.policy.strategy("spread").exit_plan)
    return PositionSnapshot(
        position, NOW, quotes, history or MarkHistory(), account, CALENDAR, subject.policy
    )


def due(of):
    return [reading.rule for rule in rules.EXIT_RULES if (reading := rule(of)) and reading.due]


def test_the_target_is_met_at_the_price_that_can_be_had_even_on_a_zero_bid():
    assert (due(snapshot("0.51")), due(snapshot("0.50"))) == ([], ["profit_target"])


def test_the_loss_stop_goes_by_the_mid():
    assert (due(snapshot("3.81")), due(snapshot("3.82"))) == ([], ["stop_loss"])


def test_the_long_strike_is_breached_on_the_strike_and_needs_no_option_quote():
    assert due(snapshot(spot="585.01")) == []
    on_it = snapshot(spot="585")
    assert due(replace(on_it, quotes={"SPY": on_it.quotes["SPY"]})) == ["long_strike_breach"]


def test_the_close_before_expiry_needs_no_quote_at_all():
    begins = CALENDAR.session_on(date(2026, 6, 12)).close - timedelta(minutes=65)
    blind = replace(snapshot(), quotes={})
    assert due(replace(blind, now=begins - timedelta(seconds=1))) == []
    assert due(replace(blind, now=begins)) == ["expiry"]


def test_a_lone_short_leg_is_due_at_once():
    assert due(snapshot(position=replace(POSITION, adjustments=HELD[:1]))) == ["unwind"]


def test_yesterdays_poor_reviews_do_not_count():
    for day, expected in ((date(2026, 6, 8), ["hold_ev_negative"]), (date(2026, 6, 5), [])):
        assert (
            due(snapshot(history=MarkHistory(poor_reviews=(day, 2)), hold_ev_exit=True)) == expected
        )


def test_a_fast_tape_tightens_the_floor_and_a_calm_one_never_lowers_it():
    fast = MarkHistory()
    fast.marks_usd.extend([10, 30, 15, 40, 20, 45, 25, 40, 40])
    assert rules.ratchet_floor(snapshot(), 19.99) is None
    assert (
        rules.ratchet_floor(snapshot(), 40),
        rules.ratchet_floor(snapshot(history=fast), 40),
    ) == (32, 36)
    assert rules.ratchet_floor(snapshot(position=replace(POSITION, floor_usd=36)), 42) == 36


def test_no_lone_mark_however_wild_becomes_a_peak():
    random = Random(5)
    for _ in range(50):
        history, wild = MarkHistory(), random.randrange(20)
        for step in range(20):
            at = NOW + timedelta(seconds=30 * step)
            assert history.sample(at, at, 1000 if step == wild else random.uniform(-20, 20))
            assert (history.sustained_usd or 0) <= 20


def test_one_quote_confirms_nothing_however_long_it_stands_or_often_it_is_read():
    history = MarkHistory()
    moments = [NOW + timedelta(seconds=seconds) for seconds in range(60)]
    assert not any(history.confirmed("stop_loss", True, now, NOW, 30) for now in moments)
    assert sum(history.sample(now, NOW, 5) for now in moments) == 1
    assert history.confirmed("stop_loss", True, moments[-1], moments[1], 30)


def test_a_wheel_that_is_partly_assigned_stops_on_the_loss_of_all_its_lots():
    """Three puts can lose $58,900 each, so 1% of that is $1,767."""
    assigned = (
        Adjustment("adopted", SHORT, -3, Decimal(300)),
        Adjustment("assigned", SHORT, 2, Decimal(0)),
        Adjustment.at("assigned", "SPY", 200, Decimal(590)),
    )
    wheel = replace(POSITION, legs=legs("-P590"), adjustments=assigned, basis=Decimal(-1))
    wheel = replace(wheel, exit_plan=ExitPlan(wheel=True, secured=True, stop_loss_pct=1))

    def stop(debit):
        return rules.stop_loss(replace(snapshot(debit, spot="585"), position=wheel))

    # The shares are down $1,000, and the put by its mid less $1.
    assert (stop("8.67").due, stop("8.69").due) == (False, True)
    assert "-$1,767" in stop("8.67").text
