"""When new contracts at the broker are ours after a split, also if some were assigned since."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from engine.execution.split_matching import split_contracts
from engine.execution.split_records import recorded_split
from tests.execution.parts import with_ledger
from tests.execution.split_stage import (
    NOW,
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
    swapped,
)

SPREAD = {put(120): -2, put(90): 2}
HALVED = {put(60): -4, put(45): 4}
UNEVEN = {put(120, root="SPY1"): -2, put(90, root="SPY1"): 2}


def assigned(symbol, strike, count=1):
    return [("assigned", symbol, count, 0), ("assigned", "SPY", 100 * count, -100 * count * strike)]


@pytest.mark.parametrize(
    ("new", "name"), [(HALVED, "SPY 17 Jun 60/45 P"), (UNEVEN, "SPY1 17 Jun 120/90 P")]
)
@with_ledger
async def test_split_contracts_replace_the_old_ones_for_no_cash_and_end_the_entry(
    ledger, new, name
):
    books = Books(ledger, options(SPREAD, entry_until=NOW + timedelta(minutes=1))).read(
        contracts(new)
    )
    assert books.changes == {1: swapped(SPREAD, new)}
    text = f"the broker adjusted it for a split: its contracts are now {name}"
    assert books.said() == [("position", 1, text)]
    position = books.book.open[1]
    assert (position.entry_until, position.entry_note) == (None, "its stock has split")


@with_ledger
async def test_every_owners_contracts_split_together_unless_they_have_expired(ledger):
    old, expired = {put(120, 10): -1}, {put(100, 9): -1}
    theirs = old | {"QQQ": 5}
    books = Books(ledger, options(old), options(old, id=2), options(expired, id=3), theirs=theirs)
    books.read(contracts({put(60, 10): -6} | expired))
    assert books.changes == dict.fromkeys((1, 2), swapped(old, {put(60, 10): -2}))
    assert books.theirs == {put(60, 10): -2, "QQQ": 5}


@with_ledger
async def test_contracts_that_are_all_someone_elses_are_left_to_the_reconciler(ledger):
    books = Books(ledger, shares(10), theirs=SPREAD).read(stock(20, 50) | contracts(HALVED))
    assert books.theirs == SPREAD


@pytest.mark.parametrize(
    "at_broker",
    [SPREAD, {call(150): 1}, {put(60): -6}, {put(60): 4}, {put(60): -4, put(90): 2}],
)
@with_ledger
async def test_contracts_that_no_split_would_leave_show_none(ledger, at_broker):
    assert Books(ledger, options(SPREAD)).read(contracts(at_broker)).changes == {}


@pytest.mark.parametrize(
    ("theirs", "at_broker", "new", "theirs_now"),
    [
        ({}, {put(45): 4}, HALVED, {}),
        ({}, {put(60): -3}, HALVED, {}),
        ({}, {put(45): 4, call(75): 2}, HALVED, {call(75): 2}),
        ({call(150): 1}, {put(45): 4, call(75): 2}, HALVED, {call(75): 2}),
        ({put(90): 1}, {put(60): -3, put(45): 6}, HALVED, {put(45): 2}),
        (
            {call(150): 1},
            {put(90, root="SPY1"): 2, call(150, root="SPY1"): 1},
            UNEVEN,
            {call(150, root="SPY1"): 1},
        ),
    ],
)
@with_ledger
async def test_what_is_left_of_a_spread_shows_its_split(ledger, theirs, at_broker, new, theirs_now):
    books = Books(ledger, options(SPREAD), theirs=theirs).read(contracts(at_broker))
    assert (books.changes, books.theirs) == ({1: swapped(SPREAD, new)}, theirs_now)


@with_ledger
async def test_a_whole_leg_shows_the_ratio_better_than_a_part_of_another(ledger):
    # Two 40 puts are all of the 80 put at 2 for 1, or two thirds of the 120 put at 3 for 1.
    books = Books(ledger, options({put(120): 1, put(80): 1})).read(contracts({put(40): 2}))
    assert books.book.open[1].held == {put(60): 2, put(40): 2}


@pytest.mark.parametrize("closed", [1, 6])
@with_ledger
async def test_new_contracts_that_were_closed_by_hand_count_as_they_were_before(ledger, closed):
    left = {put(60): closed - 6, put(45): 6 - closed} if closed < 6 else {}
    books = Books(ledger, options(SPREAD), theirs={put(120): -1, put(90): 1})
    books.read(contracts(left), by_hand(put(60), closed), by_hand(put(45), -closed))
    assert books.changes == {1: swapped(SPREAD, HALVED)}
    assert books.theirs == {put(60): -2, put(45): 2}


@with_ledger
async def test_a_roll_by_hand_to_twice_as_many_at_half_the_strike_is_no_split(ledger):
    roll = by_hand(put(120), 2), by_hand(put(60), -4)
    assert (
        Books(ledger, options({put(120): -2})).read(contracts({put(60): -4}), *roll).changes == {}
    )


@pytest.mark.parametrize(
    ("seen", "at_broker", "held"),
    [
        (2, stock(200, 60), {put(60): -2}),
        (3, stock(300, 40), {put(40): -3}),
        (1, stock(100, 120), {put(120): -1}),
        (2, stock(100, 120), {put(120): -1}),
        (2, {}, {put(120): -1}),
        ("1.5", stock(150, 80), {put(120): -1}),
    ],
)
@with_ledger
async def test_with_every_contract_assigned_the_price_and_the_shares_must_show_the_split(
    ledger, seen, at_broker, held
):
    books = Books(ledger, options({put(120): -1}, seen=seen)).read(at_broker)
    assert (books.book.open[1].held, bool(books.changes)) == (held, put(120) not in held)


THIRD = Decimal(100) / 3  # A 100 put becomes three at 33.33.


@pytest.mark.parametrize("left", [0, 2])
@with_ledger
async def test_shares_that_cost_the_unrounded_strike_were_assigned_before_the_split(ledger, left):
    old = {put(90): left + 1, put(100): -left - 1}
    new = {put(30): 3 * left + 3} | ({put(33.33): -3 * left} if left else {})
    books = Books(ledger, options(old)).read(stock(300, THIRD) | contracts(new))
    assert books.changes[1][:2] == assigned(put(100), 100)
    assert books.book.open[1].held == new | {"SPY": 300}


@pytest.mark.parametrize(("owners", "cost"), [(1, "33.33"), (2, THIRD)])
@with_ledger
async def test_at_the_rounded_strike_or_with_two_owners_the_split_is_booked_first(
    ledger, owners, cost
):
    ids = range(1, owners + 1)
    books = Books(ledger, *(options({put(100): -1}, id, seen=3) for id in ids))
    books.read(stock(300 * owners, cost))
    assert books.changes == dict.fromkeys(ids, swapped({put(100): -1}, {put(33.33): -3}))


@pytest.mark.parametrize(
    ("old", "left", "delivered"),
    [
        ({put(120): -2, put(90): 2}, {put(40): -2, put(30): 6}, 400),
        ({call(120): -1, call(150): 1}, {call(50): 3}, -300),
        ({put(120, 10): -1, call(150, 10): -1, put(90, 10): 1}, {call(50, 10): -1}, 300 - 200),
    ],
)
@with_ledger
async def test_shares_are_split_without_those_that_an_assignment_has_delivered(
    ledger, old, left, delivered
):
    expired = options({put(100, 9): -1}, id=4)
    theirs = {"SPY": 10, put(400, root="QQQ"): -1}
    books = Books(ledger, shares(150), shares(50, id=2), options(old, id=3), expired, theirs=theirs)
    books.read(stock(630 + delivered, 37) | contracts(left))
    assert [books.book.open[id].shares for id in (1, 2, 3, 4)] == [450, 150, 0, 0]
    assert (books.theirs["SPY"], list(books.changes)) == (30, [1, 2, 3])


@with_ledger
async def test_an_assignment_beside_shares_of_ours_is_no_split(ledger):
    books = Books(ledger, shares(200), options(SPREAD, id=2))
    assert books.read(stock(400, 110) | contracts({put(90): 2})).changes == {}


@with_ledger
async def test_the_record_of_an_assignment_shows_a_split_whose_contracts_have_all_gone(ledger):
    books = Books(ledger, options(SPREAD), options({call(130, 9): 1}, id=2), theirs={"SPY": 10})
    books.read_records(stock(420, 60), {put(120): 1, put(60): 2})
    contracts_left = swapped({put(120): -1, put(90): 2}, {put(60): -2, put(45): 4})
    # The call expired before any contract on record, so it may never have been split.
    assert books.changes == {
        1: [*assigned(put(120), 120), *contracts_left, ("split", "SPY", 100, 0)]
    }
    assert books.theirs == {"SPY": 20}


@with_ledger
async def test_after_an_uneven_split_a_contract_on_record_delivered_what_100_old_shares_became(
    ledger,
):
    books = Books(ledger, options(SPREAD))
    books.read_records(stock(266, 90, 75), {put(120): 1, put(120, root="SPY1"): 1})
    long = swapped({put(90): 2}, {put(90, root="SPY1"): 2})
    # At 4 for 3, 200 shares are 266 and two thirds.
    assert books.changes == {1: [*assigned(put(120), 120, 2), *long, ("split", "SPY", 66, 50)]}


@with_ledger
async def test_shares_that_were_split_and_then_called_away_are_split_on_the_books(ledger):
    books = Books(ledger, shares(100), options({call(120): -1}, id=2)).read_records(
        {}, {call(60): 2}
    )
    assert books.changes == {
        1: [("split", "SPY", 100, 0)],
        2: swapped({call(120): -1}, {call(60): -2}),
    }


@pytest.mark.parametrize(
    ("at_broker", "reported"), [(stock(400, 60), {put(120): 2}), (stock(300, 60), {put(60): 4})]
)
@with_ledger
async def test_records_in_the_old_form_or_that_miss_the_shares_show_no_split(
    ledger, at_broker, reported
):
    assert Books(ledger, options(SPREAD)).read_records(at_broker, reported).changes == {}


def test_each_record_counts_once_and_for_no_more_contracts_than_a_position_had():
    positions = [options({put(120): -2}, id) for id in (1, 2)] + [options({put(90, 12): -1}, 3)]
    reported = {put(120): 1, put(40): 12, put(30, 12): 1}
    # One old contract leaves three that became nine. With the other put, ten delivered since.
    split = recorded_split(positions, (), reported, Decimal(0), Decimal(1300))
    assert (split.ratio, split.new_shares, split.first_expiry) == (3, 1000, date(2026, 6, 12))
    assert [(each.position, each.exercised) for each in split.gone] == [(1, 1), (2, 0), (3, 0)]


def test_contracts_that_are_still_held_or_already_split_are_not_split_by_the_records():
    new = {put(50): -2, put(45): -2}
    old = {put(100): -1, put(90): -1}
    already = changed(options(old), *swapped(old, new))
    positions = [already, options({put(120): -1, put(80): 1}, id=2)]
    reported = {put(50): 2, put(45): 1, put(60): 2}
    split = recorded_split(positions, {put(80)}, reported, Decimal(0), Decimal(500))
    assert (split.ratio, split.new_shares) == (2, 500)
    assert [each.contract.symbol for each in split.gone] == [put(120)]


@pytest.mark.parametrize(
    ("free", "day", "found"),
    [
        (HALVED, 17, HALVED),
        (UNEVEN, 10, UNEVEN),
        ({put(45): 4}, 10, HALVED),  # The short ones can have been assigned.
        ({put(60): -1}, 10, HALVED),
        ({put(60): 4, put(45): -4}, 10, {}),
        ({put(60): 9, put(45): 1}, 10, HALVED),
        # All of one leg at 3 for 1 shows more than any number of another at 2 for 1.
        ({put(45): 40, put(40): -6, put(30): 1}, 10, {put(40): -6, put(30): 6}),
        ({put(45): 3, put(40): -4}, 10, HALVED),
        (HALVED | {put(90): 1}, 10, {}),
        (HALVED, 18, {}),
    ],
)
def test_rebuilt_options_have_split_if_some_are_free_in_their_new_form(free, day, found):
    free = {symbol: Decimal(qty) for symbol, qty in free.items()}
    assert split_contracts(SPREAD, free, date(2026, 6, day)) == found


@pytest.mark.parametrize(("short", "held"), [(put, -100), (call, 100)])
@with_ledger
async def test_shares_are_split_even_if_an_assignment_has_left_none(ledger, short, held):
    position = changed(options({short(120): -1, short(90): 1}), ("assigned", "SPY", held, 0))
    books = Books(ledger, position).read(contracts({short(45): 2}))
    assert books.book.open[1].held == {short(60): -2, short(45): 2, "SPY": 2 * held}


@with_ledger
async def test_shares_do_not_split_with_the_options_unless_the_broker_shows_it(ledger):
    position = changed(options(SPREAD), ("assigned", "SPY", 100, -12_000))
    assert Books(ledger, position).read(contracts(HALVED)).changes == {1: swapped(SPREAD, HALVED)}


@pytest.mark.parametrize("sold", [0, 100])
@with_ledger
async def test_shares_that_are_booked_after_an_uneven_split_are_split_too(ledger, sold):
    long, sales = {put(90, root="SPY1"): 1}, (fill(-sold, 80, NOW),) if sold else ()
    position = changed(options(long, orders=sales), ("assigned", "SPY", 100, -12_000))
    books = Books(ledger, position).read(stock(150 - sold, 80) | contracts(long))
    assert books.changes == {1: [("split", "SPY", 50, 0)]}
