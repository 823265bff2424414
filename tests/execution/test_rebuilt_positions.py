"""What a position's orders at the broker say of it, when no ledger does."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import ZERO, Leg, Side, closing
from engine.domain.position import Adjustment, Closing, Position
from engine.domain.split import with_contracts
from engine.execution.rebuild import (
    has_rolled,
    with_assignments,
    with_held_legs,
    with_lapses,
    with_last_exit,
)
from tests.execution.past_orders import (
    covered_call,
    delivered,
    entry,
    exit_order,
    rebuilt,
    roll,
    stop,
)
from tests.execution.spot_stage import BTC
from tests.execution.stage import CALL, LONG, SHORT, SPREAD, option, vertical
from tests.execution.values import buy, changes, june, sell

CALLS, LONG_CALL = vertical(620, 625, "C"), option(625, "C")
LOT = Leg("SPY", Side.BUY, 100)
EARLY_PUT, EARLY_CALL, LATE_PUT = option(595, day=12), option(620, "C", 12), option(590, day=26)


def lapsed(position, at_broker, reported, now):
    return changes(with_lapses(position, at_broker, Counter(reported), now))


def test_the_first_entry_gives_the_size_and_the_last_entry_the_worst_price():
    position = rebuilt(
        entry(SPREAD, 4, "-0.8", filled=1),
        entry(SPREAD, 3, "-0.7", june(8, minute=1)),
        roll(buy(SHORT) + sell(LATE_PUT), 4, "-0.2", june(9), filled=0, closes=SHORT),
    )
    terms = "SPY", SPREAD, 4, Decimal("-0.7"), june(8), ExitPlan()
    assert replace(position, orders=()) == Position(0, "", *terms)
    assert (position.qty, position.cash_usd) == (4, 80 + 3 * 70)
    assert (has_rolled(position.orders), has_rolled(position.entries)) == (True, False)


def test_a_call_sold_on_adopted_shares_has_the_last_price_asked_as_its_worst():
    tries = [roll(sell(CALL), 1, price, filled=0) for price in (-5, -4)]
    assert rebuilt(*tries, roll(sell(CALL), 1, -3)).worst_price == -3


def test_exits_alone_make_no_position():
    assert rebuilt(exit_order(closing(SPREAD), 4, 1)) is None


def test_shares_make_a_covered_call_only_with_an_order_for_the_call():
    shares, calls = covered_call(2)
    alone, both = rebuilt(shares), rebuilt(shares, calls)
    assert (alone.legs, alone.approved_qty) == (buy("SPY"), 200)
    assert (both.legs, both.approved_qty) == ((*sell(CALL), LOT), 2)


def test_shares_whose_entry_sold_no_call_make_a_covered_call_with_the_first_that_a_roll_sold():
    shares, unsold = entry(buy("SPY"), 250, 600), roll(sell(EARLY_CALL), 1, -4, filled=0)
    assert rebuilt(shares, unsold).legs == buy("SPY")
    position = with_held_legs(rebuilt(shares, unsold, roll(sell(CALL), 2, -3)))
    assert (position.legs, position.qty, position.entry_price) == ((*sell(CALL), LOT), 2, 597)
    assert position.loose == {"SPY": 50}


def test_a_stop_for_more_shares_than_were_bought_shows_a_split_once_it_sells():
    bought = entry(buy("SPY"), 10, 600)
    resting = rebuilt(bought, stop(sell("SPY"), 20, -290, filled=0, status="new"))
    assert (resting.qty, changes(resting)) == (10, [])
    sold = rebuilt(bought, stop(sell("SPY"), 20, -290, filled=5))
    assert (sold.qty, sold.entry_price, changes(sold)) == (15, 300, [("split", "SPY", 10, 0)])


@pytest.mark.parametrize(
    ("legs", "qty", "shares", "proved"),
    [
        (SPREAD, 4, -200, ("assigned", SHORT, 2, 200, 595)),
        (SPREAD, 4, -101, ("assigned", SHORT, 2, 200, 595)),
        (CALLS, 4, 100, ("assigned", CALL, 1, -100, 620)),
        (CALLS, 4, -40, ("exercised", LONG_CALL, -1, 100, 625)),
        (buy(LONG), 1, 100, ("exercised", LONG, -1, -100, 590)),
        # A long call would deliver them too, but an assignment is likelier.
        (CALLS[::-1] + SPREAD, 4, -100, ("assigned", SHORT, 1, 100, 595)),
    ],
)
def test_an_exit_in_shares_proves_the_assignment_or_exercise_before_it(legs, qty, shares, proved):
    side = buy("SPY") if shares > 0 else sell("SPY")
    unfilled, filled = (exit_order(side, abs(shares), 600, filled=each) for each in (0, None))
    position = rebuilt(entry(legs, qty, -1), unfilled, filled)
    assert changes(position) == delivered(*proved)
    assert with_assignments(position) is position


def test_one_share_sold_proves_an_assignment_whatever_options_were_closed():
    exits = exit_order(buy(SHORT), 3, 2), exit_order(sell("SPY"), 1, -590)
    assert rebuilt(entry(SPREAD, 4, -1), *exits).held == {LONG: 4, "SPY": 99}


def test_a_secured_puts_sale_of_shares_proves_an_assignment_only_after_its_lapses():
    position = rebuilt(entry(sell(SHORT), 1, -2), exit_order(sell("SPY"), 100, -590))
    assert changes(position) == []
    assert lapsed(position, {}, {}, june(18)) == delivered("assigned", SHORT, 1, 100, 595)


@pytest.mark.parametrize(
    ("now", "at_broker", "reported", "assigned", "expired"),
    [
        (june(10), {SHORT: -3}, 0, 0, 0),
        (june(10), {SHORT: -2, "SPY": 100}, 0, 1, 0),
        (june(17), {"SPY": 300}, 0, 3, 0),
        (june(18), {}, 0, 0, 0),  # The reconciler books it, by the closing price.
        (june(18), {"SPY": 100}, 1, 1, 2),
        (june(18), {"SPY": 300}, 5, 3, 0),
        (june(8) + timedelta(seconds=44), {}, 0, 0, 0),  # Its fill may not show yet.
        (june(8) + timedelta(seconds=44), {"SPY": 300}, 0, 3, 0),
        (june(8) + timedelta(seconds=45), {}, 0, 3, 0),
        (june(10), {option(297.5): -6}, 0, 0, 0),  # They have split.
    ],
)
def test_what_became_of_three_secured_puts(now, at_broker, reported, assigned, expired):
    records = Counter({SHORT: reported})
    position = with_lapses(rebuilt(entry(sell(SHORT), 3, -2)), at_broker, records, now)
    assignment = delivered("assigned", SHORT, assigned, 100 * assigned, 595) if assigned else []
    assert changes(position) == assignment + [("expired", SHORT, expired, 0)] * bool(expired)
    if reported:  # What is left is for the next position in that contract.
        assert records[SHORT] == reported - assigned


def test_a_put_was_assigned_if_a_call_was_sold_after_it():
    put, at_broker = entry(sell(EARLY_PUT), 2, -2), {CALL: -1, "SPY": 200}
    position = rebuilt(put, roll(sell(CALL), 1, -3, june(15)))
    assert lapsed(position, at_broker, {}, june(16)) == delivered(
        "assigned", EARLY_PUT, 2, 200, 595
    )
    assert lapsed(position, at_broker, {EARLY_PUT: 1}, june(16)) == [
        *delivered("assigned", EARLY_PUT, 1, 100, 595),
        ("expired", EARLY_PUT, 1, 0),
    ]
    unsold = rebuilt(put, roll(sell(CALL), 1, -3, june(15), filled=0))
    assert lapsed(unsold, {}, {}, june(16)) == []


def test_a_put_that_was_followed_by_a_call_is_not_the_one_that_the_broker_holds():
    position = rebuilt(entry(sell(SHORT), 1, -2), roll(sell(CALL), 1, -3, june(10)))
    at_broker = {SHORT: -1, CALL: -1, "SPY": 100}
    assert lapsed(position, at_broker, {}, june(11)) == delivered("assigned", SHORT, 1, 100, 595)


@pytest.mark.parametrize(
    ("next_sale", "day", "fate"),
    [
        (CALL, 15, [("expired", EARLY_CALL, 2, 0)]),
        (SHORT, 12, delivered("assigned", EARLY_CALL, 2, -200, 620)),
    ],
)
def test_a_call_was_assigned_if_the_next_sale_came_before_it_expired(next_sale, day, fate):
    position = rebuilt(*covered_call(2, EARLY_CALL), roll(sell(next_sale), 2, -3, june(day)))
    assert lapsed(position, {next_sale: -2}, {}, june(16)) == fate


def test_a_roll_of_some_puts_does_not_end_the_others():
    rolled = roll(buy(SHORT) + sell(LATE_PUT), 1, -1, june(9), closes=SHORT)
    position = rebuilt(entry(sell(SHORT), 2, -2), rolled)
    assert lapsed(position, {SHORT: -1, "SPY": 100}, {}, june(10)) == delivered(
        "assigned", LATE_PUT, 1, 100, 590
    )


def test_a_wheels_covered_call_costs_the_strike_less_every_premium():
    calls = roll(sell(CALL), 2, -3, june(15)), roll(sell(CALL), 2, -3, june(16), filled=0)
    position = rebuilt(entry(sell(EARLY_PUT), 2, -2), *calls)
    position = with_lapses(position, {CALL: -2, "SPY": 200}, Counter(), june(16))
    position = with_held_legs(replace(position, realised_usd=Decimal(400)))
    assert (position.legs, position.qty, position.call_sold_at) == ((*sell(CALL), LOT), 2, june(15))
    assert (position.entry_price, position.net_share_price) == (595 - 2 - 3, 595)
    assert position.realised_usd == 0


def test_shares_with_no_call_on_them_are_left_out_of_a_covered_calls_price():
    position = with_held_legs(rebuilt(*covered_call(2, filled=1)))
    assert (position.qty, position.loose, position.call_sold_at) == (1, {"SPY": 100}, None)
    assert (position.entry_price, position.net_share_price) == (600 - 3, 600)


def test_a_covered_call_that_has_split_is_priced_in_the_new_shares():
    moves = {CALL: 1, option(310, "C"): -2, "SPY": 100}
    split = tuple(Adjustment("split", *each, ZERO) for each in moves.items())
    position = with_contracts(rebuilt(*covered_call(1)), Decimal(2))
    position = with_held_legs(replace(position, adjustments=split))
    assert (position.qty, position.entry_price) == (2, Decimal("298.5"))
    assert position.net_share_price == 300


def test_a_spread_with_no_shares_is_held_as_it_was_opened():
    position = rebuilt(entry(SPREAD, 4, -1))
    assert with_held_legs(position) == with_last_exit(position) == position


@pytest.mark.parametrize(
    ("legs", "held", "asked", "kept"),
    [(SPREAD, 4, 1, 3), (buy(BTC), 1, "0.996", "0.004"), (buy(BTC), 1, "0.997", 0)],
)
def test_the_last_exit_keeps_what_it_left_unless_that_may_be_a_fee(legs, held, asked, kept):
    working = exit_order(closing(legs), asked, 1, june(9), filled=0, status="new")
    position = with_last_exit(rebuilt(entry(legs, held, 1), working))
    assert position.closing == Closing("exit", Purpose.EXIT, june(9), Decimal(kept))


@pytest.mark.parametrize(("on_record", "count"), [(0, 0), (1, 1), (4, 3)])
def test_only_the_calls_on_record_were_assigned_if_others_have_split(on_record, count):
    booked = lapsed(rebuilt(*covered_call(3)), {option(310, "C"): -4}, {CALL: on_record}, june(10))
    assert booked == (delivered("assigned", CALL, count, -100 * count, 620) if count else [])


def test_a_stop_that_is_read_after_a_later_sale_shows_no_split():
    sale, call = exit_order(sell("SPY"), 133, -280, june(10)), roll(sell(CALL), 1, -1, june(10))
    stopped = stop(sell("SPY"), 200, -290, june(9), filled=67)
    position = rebuilt(entry(buy("SPY"), 200, 600), sale, call, stopped)
    assert (position.shares, changes(position)) == (0, [])
