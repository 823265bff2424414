"""A rebuilt position claims what the broker holds of it, and nothing of the operator's."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest

from engine.domain.broker import Holding
from engine.domain.position import FeeInKind
from engine.execution.explain import Evidence
from engine.execution.rebuild import (
    is_sold,
    lacks_options,
    matched,
    replay_orders,
    spot_within,
    take_split,
    with_lapses,
    without_missing_shares,
)
from tests.execution.past_orders import (
    by_hand,
    covered_call,
    delivered,
    entry,
    exit_order,
    rebuilt,
    stop,
)
from tests.execution.spot_stage import BTC
from tests.execution.stage import CALL, LONG, SHORT, SPREAD, option
from tests.execution.values import buy, changes, june, sell

FIRST, SECOND = "pounce-0123abcd-1", "pounce-0123abcd-2"
PUTS, SHARES, COIN = entry(SPREAD, 4, -1), entry(buy("SPY"), 10, 600), entry(buy(BTC), 1, 100_000)
ONE_ASSIGNED = {SHORT: -3, LONG: 4}
# After a split of two for one.
NEW_SHORT, NEW_LONG, NEW_CALL = option(297.5), option(295), option(310, "C")
# A quarter of one percent, and an allowance for the rounding of each fill.
HIGHEST_FEE = Decimal("0.0025001")


def quantities(held):
    return defaultdict(Decimal, {symbol: Decimal(qty) for symbol, qty in held.items()})


def nonzero(held):
    return {symbol: qty for symbol, qty in held.items() if qty}


def matches(found, history=(), free=ONE_ASSIGNED, surplus=100):
    expiries = Evidence("SPY", {}, {}, (), {date(2026, 6, 16): Decimal(600)}, None)
    live = matched(found, expiries, history, quantities(free), Decimal(surplus))
    return {prefix: changes(position) for prefix, position in live.items()}


def replayed(*history):
    """Each position's changes, and the operator's options, after orders a minute apart."""
    history = [replace(each, updated_at=june(8, minute=at)) for at, each in enumerate(history)]
    own = {key: [o for o in history if o.client_id.startswith(key)] for key in (FIRST, SECOND)}
    found = {prefix: rebuilt(*orders) for prefix, orders in own.items() if orders}
    theirs = replay_orders(history[::-1], found, options=True)
    return [changes(each) for each in found.values()], nonzero(theirs)


def closed(qty, price):
    return "closed outside", LONG, -qty, 100 * qty * price


def test_a_missing_short_is_assigned_to_its_own_position_among_the_live_ones():
    found = {
        "shares": rebuilt(SHARES),
        "spread": rebuilt(PUTS),
        "expired": rebuilt(entry(buy(option(590, day=16)), 1, 1)),
        "elsewhere": rebuilt(entry(buy("QQQ"), 10, 500)),
    }
    assert matches(found) == {
        "shares": [],
        "spread": delivered("assigned", SHORT, 1, 100, 595),
        "expired": [("expired", option(590, day=16), -1, 0)],
    }
    assert matches({"elsewhere": found["elsewhere"]}) == {}


@pytest.mark.parametrize(
    ("free", "surplus"),
    [(ONE_ASSIGNED, 50), ({SHORT: -4, LONG: 3}, 0), ({SHORT: -4, LONG: 4}, 100)],
    ids=["too few shares", "a long is missing", "shares from nowhere"],
)
def test_nothing_matches_if_an_assignment_does_not_explain_it_all(free, surplus):
    assert matches({FIRST: rebuilt(PUTS)}, free=free, surplus=surplus) == {}


@pytest.mark.parametrize(
    ("other", "clear"),
    [
        (by_hand(buy("SPY"), 100, 600, june(8)), False),
        (by_hand(buy("SPY"), 100, 600, june(5)), True),
        (by_hand(buy("SPY"), 100, 600, june(9), filled=0), True),
        (by_hand(buy("QQQ"), 100, 500, june(9)), True),
        (entry(buy("SPY"), 100, 600, june(9), position=2), True),
    ],
)
def test_nothing_matches_once_the_operator_has_traded_the_shares(other, clear):
    assert list(matches({FIRST: rebuilt(PUTS)}, [other])) == [FIRST] * clear


def test_a_sale_by_hand_comes_out_of_the_operators_own_first():
    ours = entry(buy(LONG), 2, 1), entry(buy(LONG), 2, 1)
    theirs, shares = by_hand(buy(LONG), 1, 1), by_hand(buy("SPY"), 10, 600)
    sales = [by_hand(sell(LONG), qty, -price) for qty, price in ((1, 2), (3, 3), (2, 4))]
    assert replayed(*ours, theirs, shares, sales[1]) == ([[closed(2, 3)]], {})
    assert replayed(*ours, theirs, *sales) == ([[closed(3, 3), closed(1, 4)]], {LONG: -1})


def test_a_sale_by_hand_closes_no_more_than_its_size_over_all_positions():
    ours = entry(buy(LONG), 2, 1), entry(buy(LONG), 2, 1, position=2)
    history = by_hand(sell(LONG), 5, -1), *ours, by_hand(sell(LONG), 3, -2)
    assert replayed(*history) == ([[closed(2, 2)], [closed(1, 2)]], {LONG: -5})


def test_a_sale_by_hand_closes_nothing_that_was_bought_after_it():
    sales = by_hand(sell(LONG), 1, -2), by_hand(sell(LONG), 3, -3)
    history = entry(buy(LONG), 2, 1), *sales, entry(buy(LONG), 2, 1)
    assert replayed(*history) == ([[closed(1, 2), closed(1, 3)]], {LONG: -2})


def test_a_sale_by_hand_closes_nothing_that_our_own_exit_then_sold():
    history = entry(buy(LONG), 2, 1), by_hand(sell(LONG), 1, -2), exit_order(sell(LONG), 2, -2)
    assert replayed(*history) == ([[]], {LONG: -1})


def test_assigned_shares_can_be_sold_by_hand():
    put = entry(sell(SHORT), 1, -2)
    found = {FIRST: with_lapses(rebuilt(put), {"SPY": 60}, Counter(), june(10))}
    theirs = replay_orders([put, by_hand(sell("SPY"), 40, -590, june(9))], found, options=False)
    assert changes(found[FIRST])[2:] == [("closed outside", "SPY", -40, 40 * 590)]
    assert nonzero(theirs) == {}


@pytest.mark.parametrize(("sold", "ours"), [("0.9985", "0.9985"), ("1.5", "0.9975")])
def test_crypto_that_paid_less_than_the_usual_fee_can_all_be_sold_by_hand(sold, ours):
    found = {FIRST: rebuilt(COIN, entry(buy(BTC), 1, 100_000, june(10)))}
    history = [COIN, by_hand(sell(BTC), sold, -100_000, june(9))]
    replay_orders(history, found, options=False)
    assert [change[:3] for change in changes(found[FIRST])] == [
        ("closed outside", BTC, -Decimal(ours))
    ]


def test_the_operators_crypto_pays_a_fee_in_kind_on_a_buy_only():
    history = [by_hand(buy(BTC), 2, 100_000), by_hand(sell(BTC), 1, -100_000)]
    assert replay_orders(history, {}, options=False) == {BTC: Decimal("0.995")}


@pytest.mark.parametrize(
    ("free", "fee", "qty"),
    [
        ("1", "0", "1"),
        ("0.998", "0.002", "0.998"),
        ("0.997", "0.003", "0.997"),
        ("0.9969", HIGHEST_FEE, "0.9969"),
        ("2", HIGHEST_FEE, 1 - HIGHEST_FEE),
    ],
)
def test_missing_crypto_is_a_fee_only_if_a_fee_can_be_that_large(free, fee, qty):
    position = spot_within(rebuilt(COIN), Decimal(free), june(9))
    assert (position.kept, position.qty) == (FeeInKind(Decimal(fee), 1, june(9)), Decimal(qty))


@pytest.mark.parametrize(("free", "lost"), [(11, 0), (10, 0), (9, 1), (-5, 10)])
def test_shares_that_the_broker_lacks_are_written_off_at_their_cost(free, lost):
    position = spot_within(rebuilt(SHARES), Decimal(free), june(9))
    assert changes(position) == [("written off", "SPY", -lost, 600 * lost)] * bool(lost)


def test_nothing_is_written_off_while_an_order_is_working():
    position = rebuilt(SHARES, exit_order(sell("SPY"), 10, -600, filled=0, status="new"))
    assert spot_within(position, Decimal(0), june(9)) == position


@pytest.mark.parametrize(
    ("orders", "sold"),
    [
        ((COIN, stop(sell(BTC), "0.997", -290)), True),
        ((COIN, stop(sell(BTC), "0.996", -290)), False),
        ((COIN, stop(sell(BTC), 1, -290, filled="0.997", status="new")), False),
        ((COIN, exit_order(sell(BTC), 1, -290, filled="0.997", status="new")), False),
        ((PUTS, exit_order(buy(SHORT), 4, 1)), False),
    ],
)
def test_a_position_is_sold_when_only_a_fee_is_left_and_no_order_works(orders, sold):
    assert is_sold(rebuilt(*orders)) is sold


@pytest.mark.parametrize(("short", "lacks"), [(-5, False), (-4, False), (-3, True), (4, True)])
def test_a_position_lacks_options_if_the_broker_has_fewer_of_any(short, lacks):
    assert lacks_options(rebuilt(PUTS), quantities({SHORT: short, LONG: 4})) is lacks


@pytest.mark.parametrize(
    ("orders", "calls", "surplus", "after_s", "lost"),
    [
        (covered_call(2), -2, -1, 45, 1),
        (covered_call(2), -2, -250, 45, 200),
        (covered_call(2), -2, 0, 45, 0),
        (covered_call(2), -2, -100, 44, 0),  # The purchase may not show yet.
        (covered_call(2), -1, -100, 45, 0),  # They were called away.
        ((SHARES,), 0, -5, 45, 0),
    ],
)
def test_a_covered_call_claims_no_missing_shares(orders, calls, surplus, after_s, lost):
    free, left = quantities({CALL: calls}), quantities({"SPY": surplus})
    now = june(8) + timedelta(seconds=after_s)
    position = without_missing_shares(rebuilt(*orders), free, left, now)
    assert changes(position) == [("written off", "SPY", -lost, 600 * lost)] * bool(lost)
    assert left == {"SPY": surplus + lost}


@pytest.mark.parametrize(("qty", "split"), [(20, True), (10, False)])
def test_shares_have_split_if_the_broker_has_more_for_the_same_cost(qty, split):
    holding, long = Holding("SPY", Decimal(qty), Decimal(6000), None), entry(buy(LONG), 1, 2)
    free, surplus = quantities({"SPY": qty, LONG: 3}), quantities({"SPY": qty - 10})
    positions = [rebuilt(SHARES), rebuilt(long)]
    assert take_split(positions, holding, free, surplus, date(2026, 6, 9)) is split
    assert free == ({"SPY": 0, LONG: 2} if split else {"SPY": qty, LONG: 3})


@pytest.mark.parametrize(
    ("positions", "free", "surplus", "left"),
    [
        ([covered_call(1)], {NEW_CALL: -2, "SPY": 200}, {"SPY": 100}, {}),
        ([covered_call(1), (SHARES,)], {NEW_CALL: -2, "SPY": 225}, {"SPY": 110}, {"SPY": 5}),
        ([(entry(sell(SHORT), 1, -2),)], {NEW_SHORT: -2, "SPY": 50}, {}, {"SPY": 50}),
        ([(PUTS,), (PUTS,)], {NEW_SHORT: -16, NEW_LONG: 17}, {}, {NEW_LONG: 1}),
        # The shares that no order explains are those of the shorts that are missing.
        ([(PUTS,)], {NEW_SHORT: -6, NEW_LONG: 8, "SPY": 250}, {"SPY": 200}, {"SPY": 50}),
    ],
)
def test_options_that_split_are_taken_with_their_shares(positions, free, surplus, left):
    free, surplus = quantities(free), quantities(surplus)
    positions = [rebuilt(*orders) for orders in positions]
    assert take_split(positions, None, free, surplus, date(2026, 6, 9))
    assert (nonzero(free), surplus) == (left, {})


@pytest.mark.parametrize(
    ("price", "cause", "symbol", "qty", "strike"),
    [
        (585, "exercised", LONG, -1, 590),
        (600, "assigned", CALL, 1, 620),
        (625, "assigned", CALL, 1, 620),
    ],
)
def test_shares_that_were_bought_back_came_from_an_option_in_the_money_or_else_a_short(
    price, cause, symbol, qty, strike
):
    options = entry((*sell(CALL), *buy(option(625, "C")), *buy(LONG)), 1, 1)
    position = rebuilt(options, exit_order(buy("SPY"), 100, price))
    assert changes(position) == delivered(cause, symbol, qty, -100, strike)
