"""Each reading of the balances is checked against the last, to within 0.2% of equity."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from engine.domain.market import Quote
from tests.execution.balance_stage import (
    MONDAY,
    TUESDAY,
    at,
    deposit,
    dividend,
    fill,
    held,
    qqq,
    readings,
    stated,
)
from tests.execution.stage import LONG, SHORT, option
from tests.execution.values import NOW
from tests.rig import virtual

EVENING = at(MONDAY, 20)
UNCHANGED = 100_000, 50_000, 100_000


@pytest.mark.parametrize(
    ("price", "quote", "deposited", "equity", "believed"),
    [
        (500, None, 0, 100_200, 100_200),
        (500, None, 0, 100_201, 100_000),
        (5, 500, 0, 50_600, 100_100),
        (300, 300, 0, 100_000, 80_000),
        # With no quote to check the mark by, the figure nearer to the last equity stands.
        (300, None, 0, 100_000, 100_000),
        (501, None, 0, 50_000, 100_100),
        (300, None, 20_000, 120_000, 120_000),
    ],
)
@virtual
async def test_the_brokers_equity_gives_way_to_cash_plus_holdings(
    tmp_path, price, quote, deposited, equity, believed
):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        if quote:
            a.quote("QQQ", quote)
        a.record(deposit(deposited))
        # The wrong close does not narrow what is tolerated.
        figures = await a.read(qqq(100, price), equity=equity, cash=50_000 + deposited, close=1000)
        assert figures == (believed, 50_000 + deposited, 100_000 + deposited)


@pytest.mark.parametrize(
    ("equity", "believed"), [(100_200, (100_200, 68_000)), (100_201, (100_000, 48_000))]
)
@virtual
async def test_replies_that_disagree_just_after_a_trade_wait_for_the_next_reading(
    tmp_path, equity, believed
):
    unpriced = held("IWM", 10, None, paid=200)
    async with readings(tmp_path) as a:
        await a.read(qqq(), unpriced, equity=100_000, cash=48_000)
        assert (await a.read(qqq(60), unpriced, equity=equity, cash=68_000))[:2] == believed


@virtual
async def test_holdings_that_go_with_no_cash_are_a_loss_only_at_the_third_reading(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        equities = [(await a.read(qqq(60), equity=50_000))[0] for _ in range(3)]
        assert equities == [100_000, 100_000, 80_000]


@virtual
async def test_a_deposit_counts_while_cash_lags_a_sale_and_equity_is_wrong(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        assert await a.read(qqq(60), equity=200_000) == UNCHANGED
        a.record(deposit(1000))
        assert await a.read(qqq(60), equity=200_000, cash=51_000) == (101_000, 51_000, 101_000)


@virtual
async def test_with_no_records_to_read_a_jump_in_equity_is_unconfirmed(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        await a.read(qqq(100, 501))
        a.broker.records = None
        assert await a.read(qqq(60), cash=60_000) == (100_100, 50_000, 100_000)
        assert a.account.confirmed is False
        assert await a.read(qqq(60), cash=70_000) == (100_000, 70_000, 100_000)
        assert a.account.confirmed
        # The stored cash keeps the holdings that it was last read with.
        stored = await a.stored()
        shares = stored.held["QQQ"]
        assert (stored.cash_usd, shares.qty, shares.price) == (50_000, 100, 501)


@virtual
async def test_the_last_reading_of_a_session_is_stored_with_the_transfers_since(tmp_path):
    async def stored():
        b = await a.stored()
        return b.equity_usd, b.session_at, b.session_usd, b.transferred_usd

    async with readings(tmp_path) as a:
        await a.read(qqq())
        await a.read(qqq(100, 501))
        assert await stored() == (100_100, NOW, 100_100, 0)
        a.skip_to(EVENING)
        a.record(deposit(1000))
        await a.read(qqq(100, 502), cash=51_000)
        assert await stored() == (101_200, NOW, 101_100, 1000)
        a.skip_to(at(TUESDAY, 10))
        await a.read(qqq(100, 503), cash=51_000)
        assert await stored() == (101_300, at(TUESDAY, 10), 101_300, 0)


@pytest.mark.parametrize(("close", "believed"), [(100_600, 100_600), (100_601, 99_500)])
@virtual
async def test_an_impossible_close_gives_way_to_equity_less_the_corrected_gain(
    tmp_path, close, believed
):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        a.skip_to(at(TUESDAY, 10))
        a.quote("QQQ", 500)
        assert await a.read(qqq(100, 5, gain=-49_000), close=close) == (100_000, 50_000, believed)


@virtual
async def test_quotes_are_asked_for_only_for_a_new_option_or_a_mark_that_has_moved(tmp_path):
    options = [held(option(50, root=root), 10, 2) for root in ("IWM", "SPY", "XYZ1")]
    async with readings(tmp_path) as a:
        a.stream("SPY", 600)
        a.quote("IWM", 200)
        await a.read(qqq(100, 440), *options)
        marks = (await a.stored()).marks
        spots = [marks[each.symbol].spot for each in options]
        assert (spots, a.broker.asked) == ([200, 600, None], [(["IWM"], False)])
        await a.read(qqq(100, 442), *options)
        assert a.broker.asked[1:] == []
        await a.read(qqq(100, "444.01"), *options)
        assert a.broker.asked[1:] == [(["QQQ"], False)]


@pytest.mark.parametrize(
    ("now", "bid", "ask", "age_s", "believed"),
    [
        (NOW, 499, 501, 60, 100_000),
        (NOW, 499, 501, 61, 80_000),
        (EVENING, 499, 501, 14_400, 100_000),
        (NOW, 501, 499, 0, 80_000),
        (NOW, 0, 1000, 0, 80_000),
    ],
)
@virtual
async def test_only_a_sound_and_current_quote_contradicts_a_crash(
    tmp_path, now, bid, ask, age_s, believed
):
    async with readings(tmp_path, now) as a:
        a.stream("QQQ", 500)  # The feed may be behind, so it has no say.
        await a.read(qqq())
        a.broker.quoted["QQQ"] = Quote(D(bid), D(ask), now - timedelta(seconds=age_s))
        assert (await a.read(qqq(100, 300)))[0] == believed


@pytest.mark.parametrize(("now", "believed"), [(NOW, 100_500), (EVENING, 100_000)])
@virtual
async def test_an_option_moves_by_itself_only_while_options_trade(tmp_path, now, believed):
    async with readings(tmp_path, now) as a:
        a.quote("SPY", 600)
        await a.read(held(LONG, 10, 2), cash=98_000)
        assert (await a.read(held(LONG, 10, "2.5"), cash=98_000))[0] == believed


@pytest.mark.parametrize(("sold_for", "believed"), [(3000, 99_000), (1000, 100_000)])
@virtual
async def test_a_jump_in_one_leg_is_believed_if_the_other_was_just_sold_at_such_a_price(
    tmp_path, sold_for, believed
):
    async with readings(tmp_path) as a:
        a.quote("SPY", 600)
        await a.read(held(SHORT, -10, 2), held(LONG, 10, 1), cash=101_000)
        a.record(fill(LONG, -10, sold_for), dividend(10))
        assert (await a.read(held(SHORT, -10, 5), cash=101_000 + sold_for))[0] == believed


@pytest.mark.parametrize(
    ("sold_at", "quote", "after_s", "put"),
    [
        (560, 601, 300, 27),
        (560, 601, 301, 2),  # The sale may be long past.
        (600, 560, 0, 27),
        (640, 560, 0, 27),
    ],
)
@virtual
async def test_the_latest_sale_of_shares_bears_out_a_move_that_their_quote_hides(
    tmp_path, sold_at, quote, after_s, put
):
    async with readings(tmp_path) as a:
        a.quote("SPY", 600)
        await a.read(held("SPY", 100, 600), held(LONG, 1, 2), cash=39_800)
        a.clock.advance(after_s)
        a.quote("SPY", quote)
        a.record(fill("SPY", -50, 50 * sold_at), fill("SPY", -50, 50 * 600))  # newest first
        await a.read(held(LONG, 1, 27), cash=69_800 + 50 * sold_at)
        assert a.holdings[0].value_usd == 100 * put


@pytest.mark.parametrize(("qty", "confirmed"), [(100, True), (60, False)])
@virtual
async def test_after_a_restart_replies_from_either_side_of_a_change_are_not_kept(
    tmp_path, qty, confirmed
):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        before = await a.stored()
    async with readings(tmp_path) as a:
        await a.balances.load()
        a.record(deposit(5000))
        assert (await a.read(qqq(qty), equity=125_000, cash=55_000))[0] == 105_000
        assert (a.account.confirmed, a.account.transferred_usd) == (confirmed, 5000 * confirmed)
        assert (await a.stored() == before) is not confirmed
        cash = 105_000 - 500 * qty
        assert await a.read(qqq(qty), cash=cash) == (105_000, cash, 105_000)
        assert (a.account.confirmed, a.account.transferred_usd) == (True, 5000 * (not confirmed))


@pytest.mark.parametrize(
    ("qty", "cash", "price", "most"),
    [(100, 50_000, 500, 100_000), (-100, 150_000, 500, 150_000), (400, -100_000, 200, 0)],
)
@virtual
async def test_no_buying_power_passes_both_equity_and_cash(tmp_path, qty, cash, price, most):
    kinds = [f"{kind}_buying_power_usd" for kind in ("options", "stock", "coin")]
    reported = replace(stated(cash + qty * price, cash), **dict.fromkeys(kinds, D(400_000)))
    async with readings(tmp_path) as a:
        await a.read(qqq(qty), cash=cash)
        assert [getattr(a.account, kind) for kind in kinds] == [0, None, None]
        account, _ = await a.balances.check(reported, (qqq(qty, price),))
        assert [getattr(account, kind) for kind in kinds] == [most] * 3


@virtual
async def test_wrong_equity_is_told_after_45_seconds_then_daily_and_when_it_is_over(tmp_path):
    difference = (
        "the broker reports $150,000 of equity and $50,000 of cash, while its other figures "
        "bear out $100,000 and $50,000"
    )
    alarm = f"Balances differ: {difference}. Sizes and breakers use the latter."
    async with readings(tmp_path) as a:
        await a.read(qqq())
        for seconds, times in (0, 0), (44, 0), (1, 1), (86_399, 1), (1, 2):
            a.clock.advance(seconds)
            assert await a.read(qqq(), equity=150_000) == UNCHANGED
            assert (a.told, a.balances.difference) == ([alarm] * times, difference if times else "")
        await a.read(qqq())
        assert (a.told[2:], a.balances.difference) == (["The broker's balances agree again."], "")


@virtual
async def test_missing_cash_holds_entries_once_it_has_lasted_until_it_is_adopted(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        assert await a.read(qqq(), cash=45_000) == UNCHANGED
        assert (a.balances.unexplained_usd, a.balances.shortfall) == (0, "")
        a.clock.advance(45)
        await a.read(qqq(), cash=45_000)
        assert a.balances.shortfall == "$5,000 of cash is not accounted for"
        assert a.told == [
            "Balances differ: the broker reports $95,000 of equity and $45,000 of cash, while its "
            "other figures bear out $100,000 and $50,000. Sizes and breakers use the latter. "
            "If you moved that cash, run `adopt`."
        ]
        a.balances.take_cash()
        assert await a.read(qqq(), cash=45_000) == (95_000, 45_000, 95_000)
        assert (a.account.transferred_usd, a.balances.shortfall) == (-5000, "")


@pytest.mark.parametrize(
    ("now", "symbol", "told"), [(NOW, LONG, True), (EVENING, "IWM", True), (EVENING, LONG, False)]
)
@virtual
async def test_out_of_hours_wrong_equity_is_not_told_if_options_are_held(
    tmp_path, now, symbol, told
):
    async with readings(tmp_path, now) as a:
        for equity in (None, 150_000, 150_000):
            await a.read(held(symbol, 1, 2), equity=equity, cash=99_900)
            a.clock.advance(45)
        assert bool(a.told) is told


@pytest.mark.parametrize(("equity", "told"), [(100_200, False), (100_201, True)])
@virtual
async def test_a_wrong_mark_is_not_told_while_the_brokers_equity_is_right(tmp_path, equity, told):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        a.quote("QQQ", 500)
        for _ in range(2):
            assert await a.read(qqq(100, 5), equity=equity) == UNCHANGED
            a.clock.advance(45)
        assert bool(a.told) is told


@virtual
async def test_closes_that_cannot_be_read_yet_are_not_taken_for_an_assignment(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(held("SPY", -100, 620), held(SHORT, -1, 1), cash=162_100)
        a.broker.records = None
        assert await a.read(cash=100_000) == (100_000, 100_000, 100_000)


@virtual
async def test_cash_that_cannot_be_checked_hides_no_loss_on_the_same_holdings(tmp_path):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        a.broker.records = None
        a.quote("QQQ", 450)
        assert await a.read(qqq(100, 450), cash=55_000) == (95_000, 50_000, 100_000)


@pytest.mark.parametrize(("cash", "doubted"), [(30_000, 20_000), (70_000, 0)])
@virtual
async def test_cash_that_the_broker_no_longer_shows_is_marked_as_doubted(tmp_path, cash, doubted):
    async with readings(tmp_path) as a:
        await a.read(qqq())
        assert await a.read(qqq(), cash=cash) == UNCHANGED
        assert a.account.doubted_usd == doubted
