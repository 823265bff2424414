"""Cash is believed as far as the records and the holdings explain it, to within $200."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from engine.common.clock import SteppedClock
from engine.common.virtual import run_virtual
from engine.execution.believed import Believed, LastClose
from engine.execution.cash_check import CashCheck
from engine.execution.valuation import Valued, value_usd
from engine.market.markets import Markets
from tests.execution.balance_stage import (
    CALENDAR,
    FRIDAY,
    Broker,
    at,
    deposit,
    dividend,
    fill,
    stated,
)
from tests.execution.stage import option
from tests.execution.values import NOW, ago


def marked(qty=100, price=500, symbol="QQQ"):
    return {symbol: Valued(D(qty), D(price), None, NOW)}


HELD, FEWER = marked(100), marked(60)
CLOSE = LastClose(FRIDAY, *[D(100_000)] * 3)
LAST = Believed(D(100_000), D(50_000), ago(30), (), HELD, HELD, CLOSE)
DOUBTING = replace(LAST, unexplained_since=ago(30))


def checked(cash, marks=HELD, records=(), before=LAST, *, gap=0, takes=False, **reported):
    """What is believed, the cash, its transfers, and what is unexplained after this reading."""
    clock, broker = SteppedClock(NOW), Broker()
    broker.records = None if records is None else [(each, NOW) for each in records]
    markets = Markets(broker, broker, clock)
    markets.calendar = CALENDAR
    check = CashCheck(clock, broker, markets)
    check.unexplained_usd += gap
    check.takes |= takes
    correction_usd = D(reported.pop("correction", 0))
    account = stated(cash=cash, **{"equity": cash + value_usd(marks)} | reported)
    result = run_virtual(check.check(before, account, marks, correction_usd, D(200)))
    assert not check.takes
    return result and (*result, check.unexplained_usd)


def kept(cash, held=HELD, seen=(), moved=0, before=LAST):
    """The outcome when the broker's cash becomes what later readings are checked against."""
    changes = {"cash_usd": cash, "cash_at": NOW, "seen": seen, "held": held}
    return replace(before, unexplained_since=None, **changes), cash, moved, 0


def test_a_small_change_needs_no_record_and_a_larger_one_is_doubted_until_it_goes():
    assert checked(49_800) == kept(49_800)
    assert checked(49_799) == (replace(LAST, unexplained_since=NOW), 50_000, 0, -201)
    assert checked(45_000, before=DOUBTING, gap=-201) == (DOUBTING, 50_000, 0, -5000)
    assert checked(50_000, before=DOUBTING, gap=-5000) == (LAST, 50_000, 0, 0)


def test_cash_that_leaves_equity_where_it_was_outweighs_an_estimate_from_changed_holdings():
    sale = [fill("QQQ", -40, 26_000)]
    assert checked(70_200, FEWER, sale) == kept(70_200, FEWER, ("fill",))
    assert checked(70_201, FEWER, sale)[-1] == -5799


def test_a_transfer_is_counted_once_and_only_when_the_cash_includes_it():
    records, both = (dividend(300), deposit(5000)), ("dividend", "deposit")
    assert checked(50_300, records=records) == kept(50_300, seen=("dividend",))
    assert checked(55_300, records=records) == kept(55_300, seen=both, moved=5000)
    assert checked(55_300, HELD, records, replace(LAST, seen=both))[1:] == (50_000, 0, 5300)


def test_while_cash_is_wrong_fills_count_and_transfers_wait():
    records = fill("QQQ", -40, 20_100), deposit(1000)
    assert checked(10_000, FEWER, records)[1:] == (70_100, 0, -60_100)


@pytest.mark.parametrize(
    ("price", "recorded", "gap", "outcome"),
    [
        (476, 300, 0, (50_300, 0, 0)),
        (476, 100, 0, (50_300, 0, 0)),
        (476, 99, 0, (47_099, 0, 3201)),  # The records do not add up.
        (476, 300, 500, (47_300, 0, 3000)),  # Cash was already in doubt.
        (477, 300, 0, (47_300, 0, 3000)),  # Equity is up $1,000, or else down only twice that.
    ],
)
def test_an_assignment_that_is_only_inferred_gives_way_to_records_that_keep_equity_steady(
    price, recorded, gap, outcome
):
    """The put would have cost $3,000, but cash is up $300."""
    held = HELD | marked(-1, 1, option(30, root="XYZ"))
    before = replace(LAST, equity_usd=D(99_900), held=held, marks=held)
    marks = marked(100, price) | marked(100, 29, "XYZ")
    assert checked(50_300, marks, [dividend(recorded)], before, gap=gap)[1:] == outcome


@pytest.mark.parametrize(
    ("since", "close", "moved"),
    [
        (at(FRIDAY, 15, 59), 95_000, True),
        (at(FRIDAY, 15, 59), 97_499, True),
        (at(FRIDAY, 15, 59), 97_500, False),
        (at(FRIDAY, 16), 95_000, False),
    ],
)
def test_missing_cash_is_a_withdrawal_once_it_has_outlasted_a_close_that_shows_it(
    since, close, moved
):
    before = replace(LAST, unexplained_since=since)
    outcome = kept(45_000, moved=-5000) if moved else (before, 50_000, 0, -5000)
    assert checked(45_000, before=before, gap=-5000, close=close) == outcome


def test_missing_cash_is_no_withdrawal_while_the_records_cannot_be_read():
    before = replace(LAST, unexplained_since=at(FRIDAY, 15, 59))
    assert checked(45_000, HELD, None, before, close=95_000) == (before, 50_000, 0, -5000)


def test_the_operator_can_call_unexplained_cash_a_transfer_unless_equity_reads_zero():
    def adopted(cash, records=(), **reported):
        return checked(cash, HELD, records, DOUBTING, gap=-5000, takes=True, **reported)

    assert adopted(45_000) == adopted(45_000, None) == kept(45_000, moved=-5000)
    assert adopted(44_000, [deposit(-1000)]) == kept(44_000, seen=("deposit",), moved=-6000)
    assert adopted(45_000, equity=1) == kept(45_000, moved=-5000)
    assert adopted(45_000, equity=0) == (DOUBTING, 50_000, 0, -5000)


@pytest.mark.parametrize(
    ("qty", "records", "gap", "cash", "unexplained"),
    [
        (60, None, -5000, 69_500, -5000),
        (60, (), -5000, 69_200, -10_000),
        (60, None, 0, 69_200, -10_000),
        (80, None, -5000, 59_100, -10_000),
    ],
)
def test_cash_that_was_worked_out_stands_while_nothing_trades_and_no_record_can_be_read(
    qty, records, gap, cash, unexplained
):
    """Otherwise the sale, which has no record, is taken to have left equity at $99,500."""
    before = replace(DOUBTING, equity_usd=D(99_500), marks=FEWER)
    outcome = checked(40_000, marked(qty, 505), records, before, gap=gap)
    assert outcome == (before, cash, 0, unexplained)


def test_a_sale_with_no_record_does_not_hide_cash_that_was_already_missing():
    def after_sale(cash, *records, takes=False):
        return checked(cash, FEWER, records, DOUBTING, gap=-5000, takes=takes)

    still_missing = DOUBTING, 70_000, 0, -5000
    assert after_sale(65_000) == after_sale(95_000, deposit(30_000)) == still_missing
    assert after_sale(65_000, takes=True) == kept(65_000, FEWER, moved=-5000)
    adopted = after_sale(95_000, deposit(30_000), takes=True)
    assert adopted == kept(95_000, FEWER, ("deposit",), moved=25_000)
    for cash in (67_500, 70_000):  # Half of it or more is back.
        assert after_sale(cash) == kept(cash, FEWER)


def test_the_record_of_such_a_sale_is_waited_for_for_five_minutes():
    recent, old = (replace(LAST, marks=FEWER, unexplained_since=ago(s)) for s in (299, 300))
    assert checked(65_000, FEWER, (), recent, gap=-5000) == (recent, 70_000, 0, -5000)
    assert checked(65_000, FEWER, (), old, gap=-5000) == kept(65_000, FEWER, before=old)


@pytest.mark.parametrize(
    ("qty", "cash", "equity", "likely"),
    [
        (60, 55_000, 100_000, 70_000),
        (60, 70_000, 85_000, 70_000),
        (60, 69_799, 100_000, 70_000),
        (60, 60_000, 100_200, 70_200),
        (140, 45_000, 100_000, 30_000),
    ],
)
def test_if_a_fill_with_no_record_fits_two_figures_the_steadier_is_used_and_neither_kept(
    qty, cash, equity, likely
):
    assert checked(cash, marked(qty), (), DOUBTING, equity=equity) == (LAST, likely, 0, 0)


@pytest.mark.parametrize(
    ("cash", "equity", "correction"),
    [
        (69_800, 100_000, 0),
        (60_000, 100_201, 0),  # No sale can have brought in what this equity implies.
        (70_000, 90_000, 10_000),
        (70_000, 100_000, -10_000),
    ],
)
def test_cash_is_kept_if_equity_agrees_at_either_mark_or_is_impossible(cash, equity, correction):
    assert checked(cash, FEWER, equity=equity, correction=correction) == kept(cash, FEWER)


def test_with_no_records_to_read_cash_is_used_only_while_equity_is_steady():
    assert checked(69_800, FEWER, None, DOUBTING) == (LAST, 69_800, 0, 0)
    assert checked(69_799, FEWER, None, DOUBTING) is None


@pytest.mark.parametrize(
    ("cash", "equity", "held"),
    [
        (51_000, 101_000, HELD),
        (51_000, 81_201, HELD),
        (51_000, 81_200, FEWER),
        (61_000, 101_000, FEWER),
    ],
)
def test_cash_that_shows_a_deposit_but_not_yet_a_sale_is_kept_with_the_earlier_holdings(
    cash, equity, held
):
    outcome = checked(cash, FEWER, [deposit(1000)], equity=equity)
    assert outcome == kept(cash, held, ("deposit",), moved=1000)


def test_cash_that_shows_a_deposit_is_not_kept_with_options_that_expired_days_ago():
    then = HELD | marked(-1, 1, option(595, day=5))
    before = replace(LAST, held=then, marks=then)
    outcome = checked(51_000, HELD, [deposit(1000)], before, equity=0)
    assert outcome == kept(51_000, HELD, ("deposit",), moved=1000, before=before)


def test_cash_that_shows_a_deposit_and_a_recorded_sale_is_kept_with_the_latest_holdings():
    outcome = checked(71_000, FEWER, [deposit(1000), fill("QQQ", -40, 20_000)], equity=200_000)
    assert outcome == kept(71_000, FEWER, ("deposit", "fill"), moved=1000)


def test_a_dividend_is_kept_with_the_latest_holdings_though_equity_is_wrong():
    marks = marked(100, 505)
    outcome = checked(50_300, marks, [dividend(300)], equity=200_000)
    assert outcome == kept(50_300, marks, ("dividend",))


def test_records_that_explain_all_the_cash_end_a_doubt_from_when_they_could_not_be_read():
    records = [deposit(5000), fill("QQQ", -40, 36_000)]
    outcome = checked(91_000, FEWER, records, DOUBTING, gap=21_000)
    assert outcome == kept(91_000, FEWER, ("deposit", "fill"), moved=5000, before=DOUBTING)


def test_a_fall_in_equity_is_not_confirmed_by_a_guess_while_the_records_cannot_be_read():
    then = HELD | marked(-10, 1, option(595)) | marked(10, "0.5", option(585))
    assert checked(49_000, HELD, None, replace(LAST, held=then), equity=96_000) is None
