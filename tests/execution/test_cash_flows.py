"""The cash that activities and changed holdings explain, and the day's gain that they give."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from engine.domain.broker import Activity, Holding
from engine.domain.instrument import instrument_of
from engine.execution.cash_flows import explained_cash, fill_price, gain_since_close
from engine.execution.valuation import Valued
from tests.execution.stage import LONG, SHORT, option

AT = datetime(2026, 6, 8, 14, tzinfo=UTC)
CALL, QQQ_PUT = option(620, "C"), option(500, root="QQQ")
ADJUSTED_CALL = option(620, "C", root="SPY1")
DEPOSIT = Activity("deposit", Decimal(1000), is_transfer=True)
DIVIDEND = Activity("dividend", Decimal(200))


def held(spot, *rows):
    """Each row is a symbol, its quantity and its price."""
    spot = spot and Decimal(spot)
    return {symbol: Valued(Decimal(qty), Decimal(price), spot, AT) for symbol, qty, price in rows}


def shares(qty, price):
    return held(price, ("SPY", qty, price))


def fill(symbol, qty, price):
    cash_usd = -qty * Decimal(price) * instrument_of(symbol).multiplier
    return Activity(symbol, cash_usd, symbol=symbol, qty=Decimal(qty))


def span_usd(before, after, *fills):
    """The least and the most cash that is explained."""
    far = (Decimal(-(10**9)), Decimal(10**9))
    return tuple(round(explained_cash(usd, fills, before, after)[0], 2) for usd in far)


def test_a_fills_price_is_for_one_share_and_has_no_sign():
    assert fill_price(Activity("1", Decimal(-600), symbol=SHORT, qty=Decimal(2))) == 3
    assert fill_price(Activity("2", Decimal(6000), symbol="SPY", qty=Decimal(-10))) == 600


@pytest.mark.parametrize(
    ("activities", "gain_usd", "unknown_usd"),
    [
        ([], 30, 0),
        ([DEPOSIT], 30, 0),
        ([DIVIDEND], 30, 200),
        ([fill("SPY", 10, 590)], 100, 0),  # All were bought today, so their fills give the gain.
        ([fill("SPY", 4, 590)], 30, 2360),  # Six were held at the close.
        ([fill(SHORT, -2, 3), fill(SHORT, 2, 1)], 430, 0),
        ([fill(SHORT, 2, 1)], 30, 200),
        ([fill("GONE", 5, 10)], 30, 50),
        ([fill("SPY", 10, 590), fill(SHORT, 2, 1), DIVIDEND, DEPOSIT], 100, 400),
    ],
)
def test_the_days_gain_is_unknown_only_where_the_fills_do_not_tell_it_all(
    activities, gain_usd, unknown_usd
):
    holdings = [
        Holding("SPY", Decimal(10), Decimal(5900), Decimal(6000), day_gain_usd=Decimal(30)),
        Holding("GONE", Decimal(5), Decimal(50), None),
    ]
    assert gain_since_close(holdings, activities) == (gain_usd, unknown_usd)


@pytest.mark.parametrize(
    ("change_usd", "explained"),
    [
        (-4800, (-4800, 1000)),
        (-4804, (-4804, 1000)),  # with fees that are not yet on record
        (-4805, (-4800, 1000)),
        (-5000, (-5000, 1000)),  # The dividend was paid earlier.
        (-5800, (-5800, 0)),  # The deposit was.
        (-6000, (-6000, 0)),  # Both were.
        (-9000, (-6000, 0)),
        (4800, (-4800, 1000)),
    ],
)
def test_a_fill_is_always_part_of_the_change_and_other_records_may_be_late(change_usd, explained):
    activities = [fill("SPY", 10, 600), DEPOSIT, DIVIDEND]
    assert explained_cash(Decimal(change_usd), activities, {}, shares(10, 600)) == explained


def settlement(symbol, qty, usd=0):
    return Activity(symbol, Decimal(usd), settled=(symbol, Decimal(qty)))


def test_recorded_assignments_and_expiries_leave_nothing_to_estimate():
    before = held(600, (SHORT, -2, 3), (LONG, 2, 2))
    records = [settlement(SHORT, 1), settlement("SPY", 100, -59_500)]
    records += [settlement(SHORT, 1), settlement(LONG, -2), DIVIDEND]
    assert span_usd(before, shares(100, 596), *records) == (-59_500, -59_300)


def test_an_exercise_after_a_split_is_recorded_in_the_new_contracts():
    records = settlement(option(310, "C"), -4), settlement("SPY", 400, -124_000)
    assert span_usd(held(610, (CALL, 2, 3)), shares(400, 320), *records) == (-124_000, -124_000)


def test_the_late_record_of_an_assignment_that_was_already_seen_need_move_no_cash():
    records = settlement(SHORT, 1), settlement("SPY", 100, -59_500)
    assert span_usd(shares(100, 596), shares(100, 596), *records) == (-59_500, 0)


def test_each_stocks_records_are_judged_apart():
    before = shares(100, 596) | held(510, (QQQ_PUT, -1, 2))
    after = shares(100, 596) | held(490, ("QQQ", 100, 490))
    earlier = settlement(SHORT, 1), settlement("SPY", 100, -59_500)
    new = settlement(QQQ_PUT, 1), settlement("QQQ", 100, -50_000)
    assert span_usd(before, after, *earlier, *new) == (-109_500, -50_000)


def test_fills_alone_explain_exactly_their_own_cash():
    bought = [fill("SPY", 10, 600)]
    assert explained_cash(Decimal(-6002), bought, shares(5, 600), shares(15, 600)) == (-6000, 0)


@pytest.mark.parametrize(
    ("before", "after", "span"),
    [
        (shares(100, 600), shares(100, 602), (0, 0)),
        (shares(100, 600), shares(150, 602), (-30_100, 0)),
        (shares(100, 600), {}, (0, 60_000)),
        (held(600, (LONG, 2, 3)), {}, (0, 600)),
        (held(None, (SHORT, -2, 3)), {}, (-600, 0)),
        # Each leg of a spread may have gone for as much as its width.
        (held(600, (SHORT, -4, 3), (LONG, 4, 2)), {}, (-2000, 2000)),
        (held(600, (SHORT, -1, 3), (QQQ_PUT, 1, 1)), {}, (-300, 100)),
        # The stock fell, and the put went $45 in the money after its last mark.
        (held(600, (SHORT, -1, 3), (CALL, 1, 1)), held(550, (CALL, 1, 1)), (-4500, 0)),
        (held(600, (SHORT, -2, 3)), held(550, (SHORT, -1, 4)), (-400, 0)),
        # The put was exercised at 590, or it and the shares were sold.
        (held(586, (LONG, 1, 5)), shares(-100, 586), (58_600, 59_500)),
    ],
)
def test_a_change_with_no_fill_on_record_moved_cash_at_any_price_it_could_have_had(
    before, after, span
):
    assert span_usd(before, after) == span


def test_a_fill_that_the_holdings_do_not_show_yet_may_not_be_in_the_cash_either():
    fills = fill(SHORT, 2, 3), fill("SPY", 10, 600)
    assert span_usd({}, shares(10, 600), *fills) == (-6600, -6000)


@pytest.mark.parametrize(
    ("shorts", "after", "span"),
    [
        ({SHORT: 1}, shares(100, 600), (-59_500, -59_500)),
        ({CALL: 2}, shares(-200, 600), (124_000, 124_000)),
        # The other short may have been bought back for its $100.
        ({SHORT: 1, CALL: 1}, shares(100, 600), (-59_600, -59_500)),
        ({QQQ_PUT: 1, SHORT: 1}, shares(100, 600), (-59_600, -59_500)),
        # Both may have been assigned, or each bought back for up to the $25 between them.
        ({SHORT: 1, CALL: 1}, {}, (-5000, 2500)),
        ({option(620): 1, option(595, "C"): 1}, {}, (-7500, 0)),
    ],
)
def test_a_short_that_accounts_for_new_shares_was_assigned_at_its_strike(shorts, after, span):
    before = held(600, *((symbol, -qty, 1) for symbol, qty in shorts.items()))
    assert span_usd(before, after) == span


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (shares(100, 600), shares(400, 151)),
        (shares(1, 600), shares(2, 300)),
        (shares(100, 600), shares(150, 400)),
        (shares(100, 600), shares(10, 6000)),
        (held(None, ("SPY", 100, 600)), shares(200, 300)),
        (held(600, (CALL, -1, 4)), held(300, (option(310, "C"), -2, 2))),
        (held(600, (CALL, -1, 4)), held(400, (ADJUSTED_CALL, -1, 4))),
    ],
)
def test_a_split_moves_no_cash(before, after):
    assert span_usd(before, after) == (0, 0)


def test_a_split_may_pay_cash_for_a_part_of_a_share():
    assert span_usd(shares(101, 600), shares(151, 400)) == (0, 200)


def test_new_shares_are_a_split_only_if_both_their_price_and_their_number_say_so():
    assert span_usd(shares(100, 600), shares(200, 400)) == (-60_000, 0)
    assert span_usd(shares(100, 600), shares(210, 300)) == (-66_000, 0)


@pytest.mark.parametrize("qty", [150, 200, 300, 400, 20])
def test_an_assignment_beside_a_split_costs_the_old_strike(qty):
    before = held(150, (QQQ_PUT, -1, 1)) | held(600, (option(600), -1, 5))
    assert span_usd(before, shares(qty, 60_000 // qty)) == (-60_100, -60_000)


def test_a_split_of_what_has_since_been_closed_shows_in_the_fills():
    before = held(600, ("SPY", 100, 600), (CALL, -1, 4))
    fills = fill("SPY", -150, 400), fill(ADJUSTED_CALL, 1, 4)
    assert span_usd(before, {}, *fills) == (59_600, 59_600)


def test_shorts_of_both_rights_that_add_up_to_the_new_shares_need_not_all_be_assigned():
    before = held(600, (SHORT, -4, 3), (option(600), -2, 5), (CALL, -2, 1))
    low_usd, high_usd = span_usd(before, shares(400, 596))
    assert low_usd <= -4 * 59_500 <= high_usd


@pytest.mark.parametrize("order", [1, -1])
def test_shares_that_were_sold_on_either_side_of_a_split_leave_nothing_to_estimate(order):
    fills = [fill("SPY", -2, 600), fill("SPY", -340, 300)][::order]
    assert span_usd(shares(172, 600), {}, *fills) == (103_200, 103_200)


def test_a_split_is_not_given_a_ratio_that_its_price_rules_out_so_as_to_explain_expired_puts():
    before = held(600, ("SPY", 100, 600), (SHORT, -3, 1))
    assert span_usd(before, shares(20, 3000)) == (-300, 0)
