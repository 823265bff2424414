"""How shadow positions fill, close, expire and are dropped, to the cent."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.domain.client_id import Purpose
from engine.domain.exit_plan import ExitPlan
from engine.domain.position import Closing
from tests.execution.book_stage import (
    CLOSE,
    OLD_PUTS,
    PUTS,
    ROLL,
    TEN_SHARES,
    TWO_COINS,
    trade,
    with_books,
)
from tests.gates.cases import COVERED_CALL, LONG, NOW, SECURED_PUT, SHORT, option
from tests.gates.outright import COIN

PLAN = ExitPlan()
EXPIRY = CLOSE + timedelta(days=4)
NAME = "SPY 12 Jun 590/585 P"


def moves(position):
    return [(each.cause, each.symbol, each.qty, each.cash_usd) for each in position.adjustments]


def closed(text, id=1):
    return "decision", id, f"shadow: closed in shadow, with no order: {text}"


@with_books
async def test_an_entry_fills_at_the_natural_price_or_its_worst_and_outlasts_a_restart(books):
    books.shadow.enter(trade(), PLAN)
    books.shadow.enter(trade(2, worst_price=Decimal("-1.02")), PLAN)
    first, second = books.shadow.open.values()
    assert moves(first) == [("shadow", SHORT, -2, 200), ("shadow", LONG, 2, 0)]
    assert (first.entry_price, second.entry_price, second.cash_usd) == (-1, Decimal("-1.02"), 204)
    after = await books.restarted()
    assert (after.shadow.open, after.book.open) == ({1: first, 2: second}, {})
    assert (await after.shadow.recall(1), await after.shadow.recall(3)) == (first, None)
    assert after.shadow.calm_since == {}


@with_books
async def test_crypto_pays_for_all_that_it_buys_and_holds_it_less_the_fee(books):
    in_cents = replace(COIN, qty_step=Decimal("0.01"), least_qty=Decimal("0.01"))
    cases = [
        (TWO_COINS, "1.995", -200),
        (TWO_COINS | {"asset": in_cents}, "1.99", -200),
        (TWO_COINS | {"asset": in_cents, "qty": Decimal("0.01")}, "0.01", -1),
    ]
    for id, (changes, held, cash_usd) in enumerate(cases, 1):
        books.shadow.enter(trade(id, **changes), PLAN)
        assert moves(books.shadow.open[id]) == [("shadow", "BTC/USD", Decimal(held), cash_usd)]


@with_books
async def test_a_covered_call_fills_its_shares_and_its_calls_each_at_their_own_price(books):
    books.shadow.enter(trade(**COVERED_CALL | {"qty": 2}), PLAN)
    position = books.shadow.open[1]
    assert moves(position) == [
        ("shadow", "SPY", 200, -120_000),
        ("shadow", option("C610"), -2, 400),
    ]
    assert (position.entry_price, position.entry_until, position.entry_note) == (598, None, "")


@with_books
async def test_a_roll_changes_the_legs_and_adds_its_credit_to_the_first(books):
    books.shadow.enter(trade(legs=OLD_PUTS, quotes=ROLL["quotes"], worst_price=0), PLAN)
    before, heard = books.shadow.open[1], []
    books.shadow.listeners.append(lambda *change: heard.append(change))
    books.shadow.enter(trade(2, **ROLL), PLAN)
    [after] = books.shadow.open.values()
    assert moves(after)[2:] == [
        ("shadow roll", option("P595"), 2, 32),
        ("shadow roll", option("P592"), -2, 0),
        ("shadow roll", SHORT, -2, 0),
        ("shadow roll", LONG, 2, 0),
    ]
    assert (after.legs, after.rolls, heard) == (PUTS, 1, [(before, after)])
    assert books.said() == [("position", 1, f"it now holds {NAME} ×2, at 0.92 credit in all")]


@with_books
async def test_a_lane_closes_part_and_then_the_rest_unless_the_kill_switch_is_set(books):
    shadow = books.shadow
    shadow.enter(trade(qty=3), PLAN)
    books.kill_switch.set("by ann")
    assert shadow.close_on(1, "model_exit", "it fell", 2) == "the kill switch holds automatic exits"
    books.kill_switch.clear()
    assert shadow.close_on(1, "model_exit", "it fell", 2) == ""
    assert shadow.close_on(1, "model_exit", "it fell", 0) == "#1 is already closing"
    assert shadow.open[1].closing == Closing("model_exit", Purpose.EXIT, NOW, 2, urgent=False)
    shadow.fill_exit(shadow.open[1], Decimal(-50), NOW)
    assert (shadow.open[1].qty, shadow.open[1].closing) == (2, None)

    shadow.close_on(1, "model_exit", "it fell again", 0)
    shadow.fill_exit(shadow.open[1], Decimal(-40), CLOSE)
    assert moves(shadow.get(1))[2:] == [
        ("shadow exit", SHORT, 1, -50),
        ("shadow exit", LONG, -1, 0),
        ("shadow exit", SHORT, 2, -80),
        ("shadow exit", LONG, -2, 0),
    ]
    assert books.said() == [
        ("position", 1, f"in shadow, closing all but 2 of {NAME}: model exit, it fell"),
        ("position", 1, f"in shadow, closing all of {NAME}: model exit, it fell again"),
        closed("model exit; P&L $170 before fees"),
    ]
    after = (await books.restarted()).shadow
    assert (after.open, [each.closed_at for each in after.closed_today()]) == ({}, [CLOSE])


@with_books
async def test_a_fill_with_no_exit_decided_sells_everything(books):
    books.shadow.enter(trade(**TEN_SHARES), PLAN)
    books.shadow.fill_exit(books.shadow.open[1], Decimal(590), NOW)
    assert books.said() == [closed("shadow exit; P&L -$100 before fees")]


@with_books
async def test_at_expiry_a_spread_settles_in_cash_and_a_wheel_takes_the_shares(books):
    shadow = books.shadow
    shadow.enter(trade(), PLAN)
    books.clock.sync(EXPIRY + timedelta(hours=1))
    shadow.expire(shadow.open[1], Decimal(587), EXPIRY)
    assert books.said() == [closed("expired; P&L -$400 before fees")]
    spread = shadow.get(1)
    assert (spread.closed_at, spread.closing) == (
        EXPIRY,
        Closing("expired", Purpose.EXPIRY, EXPIRY),
    )

    put = {key: value for key, value in SECURED_PUT.items() if key != "intent"}
    for id, close in (2, 587), (3, 591):
        shadow.enter(trade(id, **put), ExitPlan(wheel=True))
        shadow.expire(shadow.open[id], Decimal(close), EXPIRY)
    assert books.said() == [
        ("position", 2, "it now holds SPY ×100, at $588.50 in all"),
        closed("expired; P&L $150 before fees", 3),
    ]
    assert (list(shadow.open), shadow.get(3).closed_at) == ([2], EXPIRY)


@with_books
async def test_leaving_shadow_mode_drops_the_open_and_closed_positions_that_it_covered(books):
    shadow, dropped = books.shadow, []
    shadow.drop_listeners.append(dropped.append)
    for id, changes in enumerate([TEN_SHARES, TWO_COINS] * 2, 1):
        shadow.enter(trade(id, **changes), PLAN)
    for id in 1, 2:
        shadow.fill_exit(shadow.open[id], Decimal(100), NOW)
    shares = shadow.open[3]
    books.said()
    shadow.drop_unshadowed(lambda lane, symbol: (lane, symbol) == ("spread", "BTC/USD"))
    assert books.said() == [("position", 3, "the shadow position is dropped: shadow mode is off")]
    assert dropped == [shares]
    for book in shadow, (await books.restarted()).shadow:
        assert (list(book.open), list(book.last_spot)) == ([4], ["BTC/USD"])
        assert [each.id for each in book.closed_today()] == [2]
