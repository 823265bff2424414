"""At a first start, equity is confirmed if two figures for it agree to within 0.6%."""

from dataclasses import replace
from datetime import date
from decimal import Decimal as D

import pytest

from engine.domain.calendar import Calendar
from engine.execution.believed import Believed, LastClose
from engine.execution.valuation import Valued
from tests.execution.balance_stage import (
    CALENDAR,
    FRIDAY,
    TUESDAY,
    at,
    deposit,
    fill,
    held,
    qqq,
    readings,
    stated,
)
from tests.execution.stage import LONG
from tests.execution.values import NOW
from tests.rig import virtual

UP = qqq(100, 510, gain=1000)
UNPRICED = held("IWM", 10, None, paid=200)
SALE = fill("QQQ", -2, 1000)  # The gain on what was sold today is unknown.


@pytest.mark.parametrize(
    ("reported", "records", "believed", "confirmed"),
    [
        # Each is equity, cash and the last close.
        ((101_600, 50_000, 100_000), (), (101_600, 50_000, 100_000), True),
        ((101_601, 50_000, 100_000), (), (101_000, 50_000, 100_000), True),
        ((101_700, 50_600, 100_000), (), (101_700, 50_600, 100_000), True),
        ((200_000, 50_600, 100_000), (), (101_600, 50_600, 100_000), True),
        ((101_601, 50_601, 100_000), (), (101_000, 50_000, 100_000), False),
        ((71_000, 20_000, 100_000), (), (71_000, 20_000, 70_000), False),
        ((101_000, None, 100_000), (), (101_000, 50_000, 100_000), True),
        ((101_000, 50_000, 0), (), (101_000, 50_000, 101_000), True),
        ((200_000, 50_000, 0), (), (101_000, 50_000, 101_000), False),
        ((102_600, 51_600, 100_000), [SALE], (102_600, 51_600, 100_000), True),
        ((102_601, 51_601, 100_000), [SALE], (101_000, 50_000, 100_000), False),
        ((106_000, 55_000, 100_000), [deposit(5000)], (106_000, 55_000, 105_000), True),
        ((106_000, 55_000, 105_000), [deposit(5000)], (106_000, 55_000, 105_000), True),
        ((101_200, 50_200, 100_000), [deposit(400)], (101_200, 50_200, 100_000), True),
        # The sale may have gained enough to hide a withdrawal, which is then taken off the close.
        ((101_601, 50_601, 100_000), [SALE, deposit(-300)], (101_601, 50_601, 99_700), True),
        ((101_600, 50_600, 100_000), [SALE, deposit(-300)], (101_600, 50_600, 100_000), True),
        ((100_300, 49_300, 100_000), [SALE, deposit(300)], (100_300, 49_300, 100_000), True),
    ],
)
@virtual
async def test_the_lowest_figure_stands_unless_cash_and_the_last_close_agree(
    tmp_path, reported, records, believed, confirmed
):
    equity, cash, close = reported
    async with readings(tmp_path) as a:
        a.record(*records)
        assert await a.read(UP, equity=equity, cash=cash, close=close) == believed
        assert a.account.confirmed is confirmed


@pytest.mark.parametrize(
    ("equity", "cash", "close", "believed", "confirmed"),
    [
        (0, 0, 0, 0, False),
        (0, -500, 0, 0, False),
        (1, 1, 0, 1, True),
        (500, 1, 1, 1, True),
        (500, 0, 1, 0, False),
        (500, 500, 1, 1, False),
        (0, 100_000, 50_000, 50_000, False),
        (0, 100_600, 100_000, 100_600, True),
        (1, 100_600, 100_000, 1, False),
    ],
)
@virtual
async def test_zero_is_no_figure_and_a_dollar_is_one(
    tmp_path, equity, cash, close, believed, confirmed
):
    async with readings(tmp_path) as a:
        assert (await a.read(equity=equity, cash=cash, close=close))[0] == believed
        assert a.account.confirmed is confirmed


@virtual
async def test_a_last_close_that_never_agrees_is_given_up_on_the_next_day(tmp_path):
    async with readings(tmp_path) as a:
        reported = stated(101_000, 50_000)
        assert a.balances.unchecked(reported) == replace(reported, confirmed=False)
        assert (a.balances.difference, a.balances.shortfall) == ("", "")
        assert await a.read(UP, close=80_000) == (81_000, 30_000, 80_000)
        assert a.balances.unchecked(reported) == a.account and not a.account.confirmed
        assert await a.stored() is None
        a.skip_to(at(TUESDAY, 10))
        assert await a.read(UP, close=80_000) == (101_000, 50_000, 101_000)
        assert a.account.confirmed


@pytest.mark.parametrize(("calendar", "day"), [(CALENDAR, FRIDAY), (Calendar(()), date.min)])
@virtual
async def test_confirmed_balances_are_stored_with_the_day_of_their_close(tmp_path, calendar, day):
    async with readings(tmp_path, calendar=calendar) as a:
        await a.read(UP)
        marks, close = {"QQQ": Valued(100, 510, None, NOW)}, LastClose(day, *[100_000] * 3)
        assert await a.stored() == Believed(101_000, 50_000, NOW, (), marks, marks, close)


@virtual
async def test_a_mark_that_its_quote_contradicts_is_corrected_in_every_figure(tmp_path):
    wrong = qqq(100, 5, gain=-49_500)
    async with readings(tmp_path) as a:
        a.stream("QQQ", 500)
        assert await a.read(wrong, close=200_000) == (100_000, 50_000, 100_000)
        assert not a.account.confirmed
        assert await a.read(wrong, equity=50_600) == (100_100, 50_000, 100_000)
        assert a.holdings == (replace(wrong, value_usd=50_000),)
        assert (a.account.confirmed, a.account.doubted_usd) == (True, 49_500)
        assert a.balances.unchecked(stated(1, 1, 1)) == a.account


@pytest.mark.parametrize(
    ("equity", "close", "believed"),
    [
        (100_000, 100_000, 100_000),
        (98_000, 98_000, 100_000),
        (98_999, 0, 100_000),
        (99_000, 0, 99_000),
    ],
)
@virtual
async def test_a_holding_with_no_price_counts_at_cost_if_the_broker_left_it_out(
    tmp_path, equity, close, believed
):
    async with readings(tmp_path) as a:
        figures = await a.read(qqq(), UNPRICED, equity=equity, cash=48_000, close=close)
        assert figures == (believed, believed - 52_000, believed)
        assert a.holdings == (qqq(), UNPRICED)


@virtual
async def test_equity_is_in_cents_and_a_value_that_is_believed_stays_the_brokers_own(tmp_path):
    thirds = replace(qqq(3), value_usd=D(1000))
    async with readings(tmp_path) as a:
        figures = await a.read(thirds, equity="100000.004", cash=99_000)
        assert (figures, a.holdings) == ((100_000, 99_000, 100_000), (thirds,))


@virtual
async def test_the_cost_of_an_option_is_checked_against_its_fill(tmp_path):
    async with readings(tmp_path) as a:
        a.record(fill(LONG, 1, -200))
        await a.read(held(LONG, 1, 2, paid="0.02"), cash=99_800)
        assert a.holdings == (held(LONG, 1, 2),)
        assert a.told == [
            "The broker gives SPY 17 Jun 590 P a cost of $2.00, which its other figures "
            "contradict. pounce counts $200."
        ]


@pytest.mark.parametrize(("cash", "close"), [(49_399, 99_399), (49_400, 100_000)])
@virtual
async def test_a_later_sale_does_not_bear_out_a_close_that_was_contradicted(tmp_path, cash, close):
    async with readings(tmp_path) as a:
        await a.read(UP, equity=100_300, cash=49_300)
        assert not a.account.confirmed
        a.record(SALE)
        assert await a.read(UP, cash=cash) == (51_000 + cash, cash, close)
        assert a.account.confirmed
