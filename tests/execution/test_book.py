"""What the book of real positions keeps, says, and allows to be closed."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import Leg, Side, closing
from engine.domain.position import Adjustment, Closing
from engine.domain.regroup import with_change
from engine.execution.book import PositionBook
from tests.execution.book_stage import (
    CLOSE,
    OLD_PUTS,
    PUTS,
    ROLL,
    bought,
    trade,
    with_books,
    with_fill,
)
from tests.execution.stage import holding
from tests.execution.values import SHARES
from tests.gates.cases import NOW, SHORT, legs
from tests.gates.outright import COIN, FUND

SELL, BUY = Leg("SPY", Side.SELL), Leg("SPY", Side.BUY)


def sold(position, price="-601", **ago):
    flat = with_fill(position, closing(position.legs), position.qty, price, Purpose.EXIT)
    return replace(flat, closed_at=NOW - timedelta(**ago))


@with_books
async def test_each_fill_of_an_entry_is_logged_and_the_entry_is_counted_once(books):
    position = replace(bought(SHARES, 10, "601", entry_until=CLOSE), orders=())
    books.book.put(position)
    books.book.put(position := with_fill(position, SHARES, 4, "600"))
    assert books.journal.tally.stages == {"spread/filled": 1}
    books.book.put(with_fill(position, SHARES, 6, "601"))
    assert books.said() == [
        ("decision", 1, "filled: 4 of 10 filled at $600.00"),
        ("decision", 1, "filled: 10 of 10 filled at $600.60"),
    ]
    assert books.journal.tally.stages == {"spread/filled": 1}
    assert (books.book.open[1].entry_until, books.book.open[1].entry_note) == (None, "")


@with_books
async def test_a_roll_that_fills_is_logged_at_its_own_price_and_the_position_at_the_total(books):
    rolling = with_change(bought(OLD_PUTS, price="-0.80"), trade(2, **ROLL).change, CLOSE)
    books.book.put(rolling)
    assert books.said() == []
    books.book.put(with_fill(rolling, (*closing(OLD_PUTS), *PUTS), 2, "-0.20", Purpose.ROLL))
    assert books.said() == [
        ("decision", 2, "filled: filled for #1 at 0.20 credit"),
        ("position", 1, "it now holds SPY 12 Jun 590/585 P ×2, at 1.00 credit in all"),
    ]
    assert (books.book.open[1].legs, books.book.open[1].rolled_at) == (PUTS, NOW)


@with_books
async def test_an_assigned_wheel_holds_shares_at_the_strike_less_its_own_premium(books):
    put = legs("-P590")
    position = bought(put, 2, "-2", exit_plan=ExitPlan(wheel=True))
    books.book.put(position := with_fill(position, closing(put), 1, "0.50", Purpose.EXIT))
    moves = Adjustment("assigned", SHORT, 1, 0), Adjustment.at("assigned", "SPY", 100, Decimal(590))
    books.book.put(replace(position, adjustments=moves))
    assert books.said() == [("position", 1, "it now holds SPY ×100, at $588.00 in all")]
    assert books.book.open[1].realised_usd == 150


@with_books
async def test_an_exit_names_only_the_legs_that_it_closes(books):
    condor = bought(legs("-P590", "+P585", "-C610", "+C615"))
    calls = tuple(leg.symbol for leg in condor.legs[2:])
    books.book.begin_exit(condor, Closing("operator", Purpose.OPERATOR, NOW, keep=calls), "by ann")
    assert books.said() == [("position", 1, "closing only SPY 12 Jun 590/585 P: by ann")]


@with_books
async def test_a_close_is_logged_with_its_rule_and_ends_that_positions_alarms(books):
    keys = ["stuck-1", "held-1", "blind-1", "changed-1", "stuck-2"]
    for key in keys:
        books.journal.alarm(key, "Look at it.")
    books.said()
    position = bought(closing=Closing("profit_target", Purpose.EXIT, NOW))
    books.book.close(with_fill(position, closing(PUTS), 2, "0.40", Purpose.EXIT))
    assert books.said() == [
        ("position", 1, "SPY 12 Jun 590/585 P is flat: profit target; P&L $120 before fees"),
        ("decision", 1, "closed: profit target; P&L $120 before fees"),
    ]
    assert [key for key in keys if not books.journal.alarms[key].over] == ["stuck-2"]


@with_books
async def test_a_restart_recalls_todays_closes_in_order_and_a_weeks_sales_of_shares(books):
    coin = (Leg(COIN.symbol, Side.BUY),)
    for position in (
        sold(bought(coin, id=1, asset=COIN), days=8),
        sold(bought(SHARES, id=2, asset=FUND), days=6, hours=1),
        sold(bought(SHARES, id=3, asset=FUND), days=6),
        sold(bought(id=4), minutes=5),
        sold(bought(id=5), minutes=10),
        bought(SHARES, id=6, asset=FUND),
    ):
        books.book.put(position)
    book = (await books.restarted()).book
    assert list(book.open) == [6]
    assert [each.id for each in book.closed_today()] == [5, 4]
    assert {symbol: each.id for symbol, each in book.last_spot.items()} == {"SPY": 3}
    assert book.get(3)  # An older close stays at hand until the day changes.
    book._day -= timedelta(1)
    assert (len(book.closed_today()), book.get(3), book.get(4).id) == (2, None, 4)
    book.put(sold(bought(id=7), days=1))
    assert (len(book.closed_today()), book.get(7).id) == (2, 7)


def book_of(*positions):
    book = PositionBook(None, None, None)
    book.open = {each.id: each for each in positions}
    return book


@pytest.mark.parametrize(
    ("own", "other", "closable"),
    [
        (100, 30, 100),
        (100, -30, 70),
        (100, -150, 0),
        (-100, 30, 70),
        (-100, 99, 1),
        (-100, 100, 100),
        (-100, 150, 100),
    ],
)
def test_no_order_takes_the_brokers_one_holding_of_shares_across_zero(own, other, closable):
    position = holding(SHARES, held={"SPY": own})
    book = book_of(position, holding(SHARES, held={"SPY": other}, id=2), holding(PUTS, id=3))
    assert book.closable(position, SELL if own > 0 else BUY) == closable


@pytest.mark.parametrize(
    ("ratio", "doubt", "closable"),
    [
        ("1", {"drift": {"SPY": (80, 60)}}, 60),
        ("0.5", {}, 80),
        ("0.5", {"uncounted": {"SPY": NOW}}, 30),  # The 100 became 50 before 20 were sold.
        ("0.5", {"drift": {"SPY": (80, 60)}}, 30),
        ("2", {"drift": {"SPY": (80, 180)}}, 80),
    ],
)
def test_shares_in_doubt_are_sold_only_as_far_as_they_are_surely_held(ratio, doubt, closable):
    position = bought(SHARES, 100, "600", asset=FUND, price_ratio=Decimal(ratio))
    position = with_fill(position, (SELL,), 20, "-600", Purpose.EXIT)
    book = book_of(position)
    vars(book).update(doubt)
    assert book.closable(position, SELL) == closable
