"""Which of the broker's marks are believed, and what stands in for the others."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from engine.domain.broker import Holding
from engine.domain.instrument import instrument_of
from engine.execution.valuation import Valuation, Valued, same_quantities
from tests.execution.stage import LONG, SHORT, option

THEN = datetime(2026, 6, 8, 14, tzinfo=UTC)
NOW = THEN + timedelta(minutes=1)
PUT, CALL = option(595), option(620, "C")


def was(price, spot=600, qty=100):
    return Valued(Decimal(qty), Decimal(price), spot and Decimal(spot), THEN)


def marked(symbol, mark, qty=100, cost=1):
    size = Decimal(qty) * instrument_of(symbol).multiplier
    value_usd = None if mark is None else size * Decimal(mark)
    return Holding(symbol, Decimal(qty), size * Decimal(cost), value_usd)


def believed(before, *holdings, spot=600, now=NOW, trading=True, closed=()):
    """A move of up to $200 is not worth doubting."""
    spots = {"SPY": Decimal(spot)} if spot else {}
    return Valuation(before, spots, now, trading, Decimal(200), dict(closed)).of(holdings)


def price(before, holding, *others, **facts):
    return believed(before, holding, *others, **facts)[holding.symbol].price


def test_two_readings_hold_the_same_whatever_their_prices():
    assert same_quantities({"SPY": was(600)}, {"SPY": was(610)})
    assert not same_quantities({"SPY": was(600)}, {"SPY": was(600, qty=99)})


@pytest.mark.parametrize(
    ("mark", "quote", "right"),
    [
        (612, 600, 612),
        ("612.01", 600, 600),
        (660, 630, 630),
        (590, 660, 590),
        (570, 630, 570),
        (0, 600, 600),
        (300, None, 300),
    ],
)
def test_a_share_mark_over_2_percent_from_a_steadier_quote_is_doubted(mark, quote, right):
    assert price({"SPY": was(600)}, marked("SPY", mark), spot=quote) == right


@pytest.mark.parametrize(("mark", "right"), [(620, 620), ("620.01", 600)])
def test_a_move_within_the_tolerance_is_not_doubted(mark, right):
    assert price({"SPY": was(600, qty=10)}, marked("SPY", mark, qty=10)) == right


@pytest.mark.parametrize(
    ("mark", "quote", "misquote"), [(600, 612, None), (600, 615, Decimal("1.025")), (1, 2, 2)]
)
def test_a_quote_that_moves_over_2_percent_alone_is_remembered_as_wrong(mark, quote, misquote):
    valued = believed({"SPY": was(mark)}, marked("SPY", mark), spot=quote)["SPY"]
    assert (valued.price, valued.misquote) == (mark, misquote)


@pytest.mark.parametrize(("quote", "right"), [("617.1", 550), ("617.2", 600)])
def test_a_wrong_quote_bears_out_a_mark_within_2_percent_of_where_it_points(quote, right):
    before = {"SPY": replace(was(600), misquote=Decimal("1.1"))}
    assert price(before, marked("SPY", 550), spot=quote) == right


@pytest.mark.parametrize(("mark", "quote", "spot"), [(2, "2.02", 2), (1, None, 1), (0, 2, 2)])
def test_an_option_is_judged_by_the_price_of_its_shares_if_they_have_one(mark, quote, spot):
    valued = believed({}, marked("SPY", mark), marked(option(2), 1), spot=quote)
    assert (valued["SPY"].price, valued[option(2)].spot) == (mark, spot)


@pytest.mark.parametrize("symbol", ["SPY", PUT])
def test_a_holding_with_no_mark_keeps_its_last_price_or_else_its_cost(symbol):
    unmarked = marked(symbol, None, cost=3)
    assert price({symbol: was(2)}, unmarked, spot=None) == 2
    assert price({}, unmarked, spot=None) == 3


@pytest.mark.parametrize(("qty", "mark"), [(200, 300), (50, 1200)])
def test_split_shares_are_worth_their_mark_while_the_quote_is_still_the_old_one(qty, mark):
    assert price({"SPY": was(600)}, marked("SPY", mark, qty)) == mark


def test_twice_the_contracts_at_half_the_price_are_not_taken_for_a_split():
    assert price({PUT: was(4, qty=4)}, marked(PUT, "1.9", qty=8)) == 4


@pytest.mark.parametrize(
    ("assigned", "mark", "quote", "right"),
    [
        (option(575), 400, 575, 400),
        (option(575, "C"), 750, 575, 750),
        (option(575), 575, 400, 575),  # These were bought at their cost.
        (option(575, root="QQQ"), 400, 575, 575),
    ],
)
def test_new_shares_start_from_their_cost_or_from_the_option_that_delivered_them(
    assigned, mark, quote, right
):
    before = {option(100): was(1), assigned: was(175, qty=-1)}
    assert price(before, marked("SPY", mark, cost=575), spot=quote) == right


@pytest.mark.parametrize(
    ("last", "mark", "spot", "right"),
    [
        (2, 3, 600, 3),
        (2, "3.01", 600, 2),
        (2, "0.99", 600, 2),
        ("0.1", "0.2", 600, "0.2"),
        ("0.1", "0.21", 600, "0.1"),
        (2, 6, 597, 6),  # The stock's fall explains $3 of it.
        (2, "6.01", 597, 2),
        (2, 6, 603, 2),
        (2, 6, None, 6),
    ],
)
def test_an_option_that_moves_by_over_half_and_a_dime_on_its_own_is_doubted(
    last, mark, spot, right
):
    assert price({PUT: was(last)}, marked(PUT, mark), spot=spot) == Decimal(right)


def test_a_jump_is_believed_once_it_has_lasted_a_quarter_of_an_hour_of_trading():
    before, jumped, end = {PUT: was(2)}, marked(PUT, 6), THEN + timedelta(minutes=15)
    assert believed(before, jumped, spot=601, now=end) == before
    later = end + timedelta(seconds=1)
    assert believed(before, jumped, spot=601, now=later) == {PUT: Valued(100, 6, 601, later)}
    overnight = believed(before, jumped, spot=601, now=later, trading=False)
    assert overnight == {PUT: Valued(100, 2, 600, later)}


@pytest.mark.parametrize(
    ("mark", "other", "last", "now", "confirmed"),
    [
        ("1.8", CALL, 2, "2.51", True),
        ("1.8", CALL, 2, "2.5", False),
        ("1.8", CALL, 2, 1, False),
        ("0.2", CALL, 2, "1.49", True),
        ("0.2", CALL, 2, "1.5", False),
        ("0.2", CALL, 2, 3, False),
        ("1.8", CALL, "0.1", "0.16", True),
        ("1.8", CALL, "0.1", "0.15", False),
        ("1.8", option(500, root="QQQ"), 2, 3, False),
    ],
)
def test_a_jump_is_confirmed_by_another_option_that_moves_over_a_quarter_the_same_way(
    mark, other, last, now, confirmed
):
    before, right = {PUT: was(1), other: was(last)}, Decimal(mark) if confirmed else 1
    assert price(before, marked(PUT, mark), marked(other, now)) == right
    assert price(before, marked(PUT, mark), closed={other: Decimal(now)}) == right


@pytest.mark.parametrize(
    ("then", "spot", "mark", "right"),
    [(505, 500, 5, 2), ("505.01", 500, 5, 5), (510, 500, 20, 12), (500, None, 3, 2)],
)
def test_out_of_hours_a_mark_moves_only_as_far_as_a_move_of_over_1_percent_explains(
    then, spot, mark, right
):
    put = option(480)
    assert price({put: was(2, then)}, marked(put, mark), spot=spot, trading=False) == right


@pytest.mark.parametrize(
    ("kind", "last", "then", "spot", "right"),
    [
        ("P", 20, None, 590, 10),  # Its price put the stock at 580.
        ("C", 20, None, 610, 10),
        ("P", 18, None, 590, 18),  # 3% of the strike may be all time value.
        ("P", 20, 590, 590, 20),
    ],
)
def test_a_deep_options_price_stands_in_for_a_stock_that_was_not_quoted(
    kind, last, then, spot, right
):
    symbol = option(600, kind)
    assert price({symbol: was(last, then)}, marked(symbol, 5), spot=spot, trading=False) == right


def test_out_of_hours_an_option_that_is_new_to_us_is_worth_its_mark():
    assert price({}, marked(PUT, 3), trading=False) == 3


@pytest.mark.parametrize(
    ("short", "long", "possible"),
    [
        ("9.7", "10.3", True),
        ("9.7", "10.31", False),
        ("12.8", "7.2", True),
        ("12.81", "7.2", False),
    ],
)
def test_a_spread_may_pass_its_bounds_by_a_tenth_of_its_width_and_its_legs_half_spreads(
    short, long, possible
):
    """It is $5 wide and its legs add up to $20, so it can be from -5.60 to 0.60."""
    valued = believed({}, marked(SHORT, short, -10, cost=3), marked(LONG, long, 10, cost=2))
    short, long = (Decimal(short), Decimal(long)) if possible else (3, 2)
    assert valued == {SHORT: Valued(-10, short, 600, NOW), LONG: Valued(10, long, 600, NOW)}


@pytest.mark.parametrize(("mark", "right"), [(1216, 1216), (1217, 500)])
def test_a_call_is_bounded_by_what_it_would_pay_if_the_stock_doubled(mark, right):
    """That is 1,100, with a tenth more and half a percent of the mark."""
    assert price({}, marked(option(100, "C"), mark, cost=500)) == right


@pytest.mark.parametrize(
    ("mark", "quote", "kept"), [(3, 300, 600), (3, 660, 600), (3, 612, 612), (20, 580, 580)]
)
def test_an_underlyings_price_that_its_options_ignore_is_not_kept_with_them(mark, quote, kept):
    valued = believed({PUT: was(3, qty=1)}, marked(PUT, mark, qty=1), spot=quote)
    assert (valued[PUT].price, valued[PUT].spot) == (mark, kept)
