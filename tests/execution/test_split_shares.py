"""When a new number of shares at the broker is a split, and whose the new shares are."""

from dataclasses import replace
from decimal import Decimal

import pytest

from engine.execution.split_matching import has_split_shares
from tests.execution.parts import with_ledger
from tests.execution.split_stage import (
    NOW,
    WHEEL,
    Books,
    by_hand,
    call,
    changed,
    contracts,
    fill,
    options,
    put,
    shares,
    stock,
)

ADJUSTED = "the broker adjusted it for a split: "


def gained(qty, cash_usd=0):
    return [("split", "SPY", Decimal(qty), Decimal(cash_usd))]


@pytest.mark.parametrize(
    ("qty", "price", "at_broker", "ratio", "cash_usd"),
    [
        (10, 100, stock(40, 25), 4, 0),
        (100, 5, stock(10, 50), Decimal("0.1"), 0),
        (100, "0.80", stock(200, "0.40"), 2, 0),
        (10, 100, stock(20, "50.95"), 2, 0),  # The cost is 1.9% out.
        # Half a share is paid for at its price, or at its cost if the broker gives no price.
        (10, 100, stock(12, 80, 90), Decimal("1.25"), 45),
        (10, 100, stock(12, 80), Decimal("1.25"), 40),
        # Two shares are still two, and only their cost tells 5 for 4 from 4 for 3.
        (2, 100, stock(2, 80), Decimal("1.25"), 40),
        (2, 100, stock(2, 75), Decimal(4) / 3, 50),
    ],
)
@with_ledger
async def test_shares_have_split_if_their_cost_moved_the_other_way(
    ledger, qty, price, at_broker, ratio, cash_usd
):
    books, now = Books(ledger, shares(qty, price)).read(at_broker), at_broker["SPY"].qty
    assert books.changes == {1: gained(now - qty, cash_usd)}
    assert (books.book.open[1].held_ratio, books.theirs) == (ratio, {})
    assert books.said() == [("position", 1, f"{ADJUSTED}{qty} shares are now {now}")]


@pytest.mark.parametrize(
    ("price", "at_broker"),
    [
        (100, stock(10, 100)),
        (100, stock(40, 100)),
        (100, stock(20, "51.10")),  # The cost is 2.2% out.
        (100, stock(20, 0)),
        (0, stock(20, 50)),
    ],
)
@with_ledger
async def test_the_number_of_shares_alone_shows_no_split(ledger, price, at_broker):
    assert Books(ledger, shares(10, price)).read(at_broker).changes == {}


@with_ledger
async def test_a_low_cost_shows_no_split_when_some_of_the_same_shares_are_not_ours(ledger):
    assert Books(ledger, shares(1), theirs={"SPY": 1}).read(stock(2, 80)).changes == {}


@with_ledger
async def test_a_split_of_shares_that_are_all_someone_elses_changes_no_position(ledger):
    books = Books(ledger, options({put(90): 1}), theirs={"SPY": 10})
    assert books.read(stock(20, 50) | contracts({put(90): 1})).changes == {}


@with_ledger
async def test_the_cost_to_compare_with_is_the_brokers_last_for_the_same_shares(ledger):
    books = Books(ledger, shares(10), theirs={"SPY": 10}).read(stock(20, 150)).read(stock(40, 75))
    assert (books.changes, books.theirs) == ({1: gained(10)}, {"SPY": 20})
    books = Books(ledger, shares(10)).read(stock(11, 150)).read(stock(20, 50))
    assert books.changes == {1: gained(10)}


@with_ledger
async def test_dust_that_was_taken_over_for_nothing_does_not_lower_the_cost_to_compare_with(ledger):
    position = changed(shares(10), ("dust", "SPY", Decimal("0.5"), 0))
    assert Books(ledger, position).read(stock(21, 50)).changes == {1: gained("10.5")}


@pytest.mark.parametrize(
    ("seen", "at_broker", "changes"),
    [
        (2, stock(40, 60), {1: gained(10)}),
        (1, stock(40, 60), {}),
        (2, stock(40, 90), {}),
        (2, stock(30, 50), {}),
        (4, stock(80, 50), {}),  # Half way between 100 and 25 proves neither.
    ],
)
@with_ledger
async def test_once_the_price_has_split_the_cost_need_only_be_nearer_the_new_one(
    ledger, seen, at_broker, changes
):
    assert (
        Books(ledger, shares(10, seen=seen), theirs={"SPY": 10}).read(at_broker).changes == changes
    )


@with_ledger
async def test_each_owner_gets_its_part_to_nine_places_and_the_last_gets_what_is_left(ledger):
    books = Books(
        ledger, shares(10), shares(19, id=2), options({put(90, 9): 1}, id=3), theirs={"SPY": 4}
    )
    books.read(stock(11, 300))
    assert books.theirs == {"SPY": Decimal("1.333333333")}
    assert books.said() == [
        ("position", 1, f"{ADJUSTED}10 shares are now 3.333333333"),
        ("position", 2, f"{ADJUSTED}19 shares are now 6.333333334"),
    ]


@pytest.mark.parametrize(
    ("position", "left", "gain"),
    [
        (shares(10, 100, fill(-4, 25, NOW)), 36, 30),
        (shares(10, 100, fill(-4, 25, NOW), at=NOW), 36, 30),
        (shares(10, 100, fill(-4, 25, stop=Decimal(25))), 36, 30),
        (shares(10, 100, fill(-2, 100), fill(-4, 25, NOW)), 28, 24),
        (shares(10, 100, fill(-4, 100, NOW)), 24, 18),  # It sold old shares, before the split.
    ],
)
@with_ledger
async def test_a_stop_or_an_exit_of_today_may_have_sold_new_shares(ledger, position, left, gain):
    books = Books(ledger, position, theirs={"SPY": 1}).read(stock(left + 4, 25))
    assert (books.changes, books.theirs) == ({1: gained(gain)}, {"SPY": 4})


@pytest.mark.parametrize(
    ("at_broker", "sale", "changes"),
    [
        (stock(25, 25), by_hand("SPY", -15, 30), gained(30)),
        ({}, by_hand("SPY", -40, "25.20"), gained(30)),
        (stock(10, 80), by_hand("SPY", -2, 90), gained(2, 45)),
    ],
)
@with_ledger
async def test_a_split_is_booked_on_the_shares_as_they_were_before_a_sale_by_hand(
    ledger, at_broker, sale, changes
):
    assert Books(ledger, shares(10)).read(at_broker, sale).changes == {1: changes}


@pytest.mark.parametrize(
    ("qty", "trade", "changes"),
    [
        ("40.5", by_hand("SPY", "0.5", 25), {}),
        (40, by_hand(put(90), -1), {}),
        (40, by_hand("QQQ", 5), {1: gained(30)}),
    ],
)
@with_ledger
async def test_any_other_trade_by_hand_holds_up_a_split_of_that_stock_only(
    ledger, qty, trade, changes
):
    books = Books(ledger, shares(10), theirs={put(90): 1})
    assert books.read(stock(qty, 25), trade).changes == changes


@with_ledger
async def test_less_than_one_share_after_a_reverse_split_is_booked_as_paid_for_at_cost(ledger):
    books = Books(ledger, shares(5, "2.3341", seen="0.1")).read({})
    assert books.changes == {1: gained(-5, "11.67")}
    text = f"{ADJUSTED}its shares were paid for in cash, booked at cost"
    assert books.said() == [("position", 1, text)]


@pytest.mark.parametrize(
    "position",
    [shares(10, seen="0.1"), shares(Decimal("0.5")), options({put(90): 1}, seen="0.1")],
)
@with_ledger
async def test_nothing_else_that_is_missing_is_taken_as_paid_for(ledger, position):
    assert Books(ledger, position).read({}).changes == {}


ASSIGNED = ("assigned", put(100), 1, 0), ("assigned", "SPY", 100, -10_000)
CALLED = ("assigned", call(100), 1, 0), ("assigned", "SPY", -100, 10_000)


@pytest.mark.parametrize(
    ("short", "history", "now", "cost"),
    [
        (put(100), ASSIGNED, 200, 50),
        (put(100), (*ASSIGNED, ("closed outside", "SPY", -60, 9000)), 80, 50),
        (put(100), (*ASSIGNED, ("closed outside", "SPY", -99, 15_000)), 2, 50),
        (put(100), (*ASSIGNED, ("split", "SPY", -80, 0)), 40, 250),
        (put(100), (("closed outside", put(100), 1, -300), ("adopted", "SPY", 1, -100)), 2, 50),
        (call(100), CALLED, -200, 50),
        (call(100), (*CALLED, ("closed outside", "SPY", 60, -9000)), -80, 50),
    ],
)
@with_ledger
async def test_delivered_shares_are_compared_with_what_one_cost_when_it_came(
    ledger, short, history, now, cost
):
    books = Books(ledger, changed(options({short: -1}), *history)).read(stock(now, cost))
    assert books.changes == {1: gained(now // 2)}


@with_ledger
async def test_shares_that_were_neither_bought_nor_delivered_have_no_cost_to_show_a_split(ledger):
    oversold = options({put(90, 9): 1}, orders=(fill(-10, 100),))
    assert Books(ledger, oversold).read(stock(-20, 50)).changes == {}


@with_ledger
async def test_the_shares_of_a_covered_call_are_compared_with_their_purchase(ledger):
    position = options({call(120): -1}, exit_plan=WHEEL, orders=(fill(100, 100),))
    books = Books(ledger, position).read(stock(200, 50) | contracts({call(60): -2}))
    assert books.book.open[1].held == {"SPY": 200, call(60): -2}
    assert books.book.open[1].held_ratio == 2


@pytest.mark.parametrize(
    ("qty", "cost_usd", "split"),
    [
        (400, 10_000, True),
        (400, 10_200, True),
        (400, 10_201, False),
        (111, 10_000, True),
        (110, 10_000, False),
        (100, 10_000, False),
    ],
)
def test_a_rebuilt_position_has_split_if_a_tenth_more_shares_cost_the_same(qty, cost_usd, split):
    holding = replace(stock(qty, 0)["SPY"], cost_usd=Decimal(cost_usd))
    assert has_split_shares([shares(100)], holding) is split


def test_rebuilt_shares_are_compared_together_and_by_what_was_paid_for_them():
    kept = replace(shares(100), asset=None, exit_plan=WHEEL, basis=Decimal(90))
    owed = changed(options({call(120): 1}), ("assigned", "SPY", -100, 12_000))
    assert has_split_shares([kept, shares(1, 2120), owed], stock(404, 30)["SPY"])
    assert not has_split_shares([kept], None)
    assert not has_split_shares([options({put(90): 1})], stock(400, 25)["SPY"])
    assert not has_split_shares([shares(100, symbol="SOL/USD")], stock(400, 25)["SPY"])


@with_ledger
async def test_the_cost_to_compare_with_is_the_average_of_all_who_hold_the_shares(ledger):
    owed = changed(options({call(120, 9): 1}, id=3), ("assigned", "SPY", -10, 5000))
    books = Books(ledger, shares(30, 100), shares(10, 60, id=2), owed).read(stock(60, 45))
    assert books.changes == {1: gained(30), 2: gained(10), 3: gained(-10)}
