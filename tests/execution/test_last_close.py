"""The equity that a day's loss is measured from, over a close and over a transfer."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from engine.domain.calendar import Calendar
from engine.execution.believed import Believed, LastClose, last_session, transferred, with_close
from tests.execution.balance_stage import CALENDAR, FRIDAY, MONDAY, TUESDAY, at, stated
from tests.execution.values import NOW

LAST = Believed(D(100_000), D(100_000), NOW, (), {}, {}, LastClose(FRIDAY, *[D(99_000)] * 3))
EARLY, OPEN = at(TUESDAY, 9, 29, 59), at(TUESDAY, 9, 30)


def on_tuesday(now, brokers_close=0, same_holdings=True, **believed):
    """Equity is $103,000, the holdings show a gain of $1,000, and a close may be $600 off."""
    reported, before = stated(103_000, 103_000, brokers_close), replace(LAST, **believed)
    return with_close(before, reported, D(103_000), D(1000), same_holdings, D(600), CALENDAR, now)


def test_the_last_session_is_that_of_an_earlier_day():
    days = [last_session(CALENDAR, now).day for now in (NOW, at(MONDAY, 23), EARLY)]
    assert days == [FRIDAY, FRIDAY, MONDAY]
    assert last_session(Calendar(()), NOW) is None


@pytest.mark.parametrize("seen_at", [at(MONDAY, 15, 45), at(MONDAY, 16)])
def test_a_reading_in_the_last_quarter_of_an_hour_stands_for_the_close(seen_at):
    close = on_tuesday(OPEN, session_at=seen_at, session_usd=D(100_200)).close
    assert close == LastClose(MONDAY, 100_200, 99_600, 100_800)


@pytest.mark.parametrize("seen_at", [None, at(MONDAY, 15, 44, 59), at(MONDAY, 16, 0, 1)])
def test_a_missed_close_is_equity_until_the_open_and_then_equity_less_the_days_gain(seen_at):
    early, later = (on_tuesday(now, session_at=seen_at).close for now in (EARLY, OPEN))
    assert early == LastClose(MONDAY, 103_000, 99_400, 103_600)
    assert later == LastClose(MONDAY, 102_000, 99_400, 102_600)


def test_the_days_gain_is_not_relied_on_if_the_holdings_changed_while_the_engine_was_down():
    closes = (on_tuesday(OPEN, 103_500, same_holdings).close.usd for same_holdings in (True, False))
    assert list(closes) == [102_000, 103_500]


@pytest.mark.parametrize(
    ("now", "brokers_close", "figures"),
    [
        (EARLY, 99_400, (99_400, 99_400, 100_600)),
        (EARLY, 100_600, (100_600, 99_400, 100_600)),
        (OPEN, 100_600, (100_600, 100_600, 100_600)),
        (OPEN, 99_399, (100_000, 99_400, 100_600)),
        (OPEN, 100_601, (100_000, 99_400, 100_600)),
    ],
)
def test_the_brokers_close_is_taken_if_possible_and_is_final_at_the_open(
    now, brokers_close, figures
):
    close = LastClose(MONDAY, D(100_000), D(99_400), D(100_600))
    assert on_tuesday(now, brokers_close, close=close).close == LastClose(MONDAY, *figures)


def test_a_close_of_zero_is_no_figure_even_in_an_account_that_is_nearly_empty():
    close = LastClose(MONDAY, D(3), D(-12), D(18))
    assert [on_tuesday(OPEN, usd, close=close).close.usd for usd in (0, 1)] == [3, 1]


@pytest.mark.parametrize("moved", [5000, -5000])
@pytest.mark.parametrize("included", [True, False])
def test_a_transfer_overnight_counts_once_whether_or_not_the_brokers_close_has_it(moved, included):
    after = on_tuesday(
        OPEN,
        100_100 + moved * included,
        session_at=at(MONDAY, 15, 59),
        session_usd=D(100_000 + moved),
        transferred_usd=D(moved),
        since_close_usd=D(moved + 700),  # The $700 came during Monday's session.
    )
    assert (after.close.usd, after.since_close_usd) == (100_100 + moved, moved)


def test_a_transfer_is_added_to_every_earlier_figure_for_equity():
    def believed(usd):
        close = LastClose(FRIDAY, 99_000 + usd, 98_400 + usd, 99_600 + usd)
        since = 100_200 + usd, 10 + usd, 30 + usd
        return Believed(100_000 + usd, D(50_000), NOW, (), {}, {}, close, NOW, *since)

    assert transferred(believed(D(0)), D(5000)) == believed(D(5000))
