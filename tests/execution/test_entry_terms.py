"""The price, size and timing of an entry's orders, on quotes that each test sets."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.domain.calendar import Calendar
from engine.domain.client_id import Purpose
from engine.domain.decision import DOCTOR
from engine.domain.exit_plan import ExitPlan
from engine.domain.legs import CENT, Leg, Side, closing
from engine.domain.order import State
from engine.domain.position import Position
from engine.domain.proposal import Greeks
from engine.domain.signal import Signal
from engine.domain.structure import Structure
from engine.execution.entries import position_of
from engine.execution.workers import Wait
from tests.execution.book_stage import (
    CASE,
    CLOSE,
    OLD_PUTS,
    PUTS,
    ROLL,
    TEN_SHARES,
    TWO_COINS,
    WEEK,
    bought,
    outright,
    trade,
    with_books,
)
from tests.execution.values import SHARES
from tests.gates import outright as spot
from tests.gates.cases import COVERED_CALL, LONG, NOW, QUOTES, SHORT, legs, option, quote

# The fit's error is $1, so the true natural price may be 4 cents from the fitted one.
NOISY = {"fitted": QUOTES, "economics": replace(CASE.proposal.economics, fit_error_usd=1)}
STALE = {SHORT: quote("1.50", "1.54", age_s=90)}
TOO_OLD = "Quote age: the oldest quote's age is 90s; at most 60s passes"


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def paying(credit):
    """Quotes on which the put spread has this natural price."""
    bid = Decimal(credit) + QUOTES[LONG].ask
    return QUOTES | {SHORT: quote(bid, bid + 4 * CENT)}


def settle(books, id=1, state=State.CANCELED, asked=NOW, **changes):
    """The broker had the last order, and by default has cancelled it as pounce asked."""
    position = books.book.open[id]
    order = replace(position.orders[-1], state=state, broker_id="theirs", note="")
    books.book.put(position.with_order(replace(order, cancel_asked_at=asked, **changes)))


async def next_order(books, id=1):
    wanted = await books.entries.next_order(books.book.open[id])
    return wanted if wanted is Wait.SHORT else wanted.order.request


def left_alone_from(books, order):
    """The lowest limit at which the order would not be replaced."""
    limits = (order.request.limit + cents * CENT for cents in range(-20, 40))
    for limit in limits:
        moved = replace(order, request=replace(order.request, limit=limit))
        if books.entries.wants(books.book.open[1], moved):
            return str(limit)
    return None


def test_a_position_takes_from_its_trade_all_that_its_exits_and_a_re_entry_need():
    signal, plan = Signal("SPY", Structure.LONG_CALL, NOW, 600, 4, 594, 612, 60), ExitPlan(45)
    opened = position_of(trade(7, {"signal": signal}, greeks=Greeks(12)), at(5), plan)
    plain = Position(7, "spread", "SPY", PUTS, 2, Decimal("-0.90"), at(5), plan)
    assert opened == replace(
        plain, ev_per_risk=20 / 410, short_delta=0.2, signal=signal, entry_delta=12
    )
    assert position_of(trade(**COVERED_CALL), NOW, plan).net_share_price == 600
    assert position_of(trade(**TEN_SHARES), NOW, plan).net_share_price is None


@with_books
async def test_only_a_single_order_at_the_operators_limit_rests_for_the_day(books):
    asked = {"source": "operator"}
    limit = {"intent": asked | {"limit": Decimal(-1)}}
    today = legs("-P590", "+P585", expiry="260608")
    expiring = {"legs": today, "quotes": {today[0].symbol: QUOTES[SHORT]}}
    expiring["quotes"][today[1].symbol] = QUOTES[LONG]
    books.book.put(bought(OLD_PUTS))
    cases = [
        ({"intent": asked}, at(120)),
        (limit, CLOSE),
        (limit | TEN_SHARES, CLOSE),
        (limit | expiring, CLOSE - timedelta(minutes=65)),  # when its close before expiry starts
        (limit | {"calendar": Calendar(WEEK.sessions[:2])}, CLOSE),
        (limit | {"calendar": Calendar(())}, at(120)),
        (COVERED_CALL | limit, at(240)),
        (limit | ROLL, at(120)),
        (limit | {"proposer": DOCTOR}, at(30)),
    ]
    for id, (changes, until) in enumerate(cases, 2):
        await books.open(entry := trade(id, **changes))
        assert books.book.open[entry.position_id].entry_until == until, changes


@with_books
async def test_an_entry_ends_at_its_deadline_and_only_once(books):
    await books.open(trade())
    assert (books.book.open[1].change, books.entries.delayed_by(1)) == (None, "")
    for seconds, expected in (119, (at(120), "")), (1, (None, "it did not fill in time")):
        await books.clock.sleep(seconds)
        books.entries.check_deadline(books.book.open[1], NOW)
        assert (books.book.open[1].entry_until, books.book.open[1].entry_note) == expected
    books.entries.end(1, "its lane was disabled")
    books.entries.end(2, "its lane was disabled")
    assert books.book.open[1].entry_note == "it did not fill in time"
    assert books.entries.delayed_by(2) == ""


@with_books
async def test_a_first_limit_is_the_mid_rounded_against_us_to_a_step_that_the_broker_takes(books):
    call = (Leg(option("C200", "AAPL"), Side.BUY),)
    nickels = {"legs": call, "quotes": {call[0].symbol: quote("2", "2.22")}, "worst_price": 3}
    penny_stock = outright(spot.FUND, "0.5001", "0.5004", 100)
    for id, (changes, limit) in enumerate([(nickels, "2.15"), (penny_stock, "0.5003")], 1):
        assert (await books.open(trade(id, **changes))).request.limit == Decimal(limit)


@pytest.mark.parametrize(("worst", "limit"), [("0.01", "0.01"), ("0", "-0.01")])
@with_books
async def test_a_roll_for_even_money_is_sent_a_cent_from_zero(books, worst, limit):
    books.book.put(bought(OLD_PUTS, entry_note="an earlier roll did not fill"))
    even = ROLL["quotes"] | {option("P595"): quote("2.23", "2.27")}
    order = await books.open(trade(2, **ROLL | {"quotes": even, "worst_price": Decimal(worst)}))
    request = order.request
    assert (request.limit, request.qty, order.purpose) == (Decimal(limit), 2, Purpose.ROLL)
    assert request.legs == (*closing(OLD_PUTS), *PUTS)
    assert request.closes == (option("P595"), option("P592"))
    assert books.book.open[1].entry_note == ""


@with_books
async def test_a_covered_calls_shares_go_first_and_are_chased_to_their_own_price(books):
    order = await books.open(entry := trade(**COVERED_CALL))
    assert (order.request.legs, order.request.qty) == (SHARES, 100)
    assert (order.request.limit, books.book.open[1].change) == (Decimal("599.95"), entry.change)
    await books.clock.sleep(2)
    books.feed.quotes["SPY"] = quote("600.90", "601")
    # The worst net price is 598, and the call brings in 2.
    assert left_alone_from(books, order) == "600.00"


@with_books
async def test_an_order_is_replaced_only_while_the_market_and_the_worst_price_are_beyond_it(books):
    order = await books.open(trade())
    wants, position = books.entries.wants, books.book.open[1]
    assert (order.request.limit, wants(position, order)) == (Decimal("-1.03"), True)
    assert not wants(position, replace(order, cancel_asked_at=NOW))
    assert not wants(position, replace(order, request=replace(order.request, limit=None)))
    assert not wants(position.with_entry_ended("an exit began"), order)

    await books.clock.sleep(2)
    assert left_alone_from(books, order) == "-1.00"  # With no quotes, by those it was priced on.
    assert wants(position, replace(order, natural=None))
    for credit, limit in ("1.05", "-1.05"), ("0.95", "-0.95"), ("0.80", "-0.90"):
        books.feed.quotes.update(paying(credit))
        assert left_alone_from(books, order) == limit

    books = await books.restarted()
    books.feed.quotes.update(paying("0.80"))
    assert left_alone_from(books, order) == "-0.90"


@with_books
async def test_on_noisy_quotes_an_order_goes_by_the_fit_unless_they_move_past_their_noise(books):
    order = await books.open(trade(**NOISY, quotes=paying("1.20")))
    assert (order.request.limit, order.mid) == (Decimal("-1.03"), Decimal("-1.03"))
    assert order.natural == -1
    await books.clock.sleep(2)
    for credit, limit in ("1.20", "-0.96"), ("0.92", "-0.96"), ("0.89", "-0.93"):
        books.feed.quotes.update(paying(credit))
        assert left_alone_from(books, order) == limit


@with_books
async def test_a_roll_on_noisy_quotes_allows_for_twice_the_error(books):
    books.book.put(bought(OLD_PUTS))
    order = await books.open(trade(2, **ROLL | NOISY | {"fitted": ROLL["quotes"]}))
    await books.clock.sleep(2)
    assert (order.natural, left_alone_from(books, order)) == (Decimal("-0.16"), "-0.08")


@with_books
async def test_two_entries_at_once_each_step_half_as_often_and_twice_as_far(books):
    order = await books.open(trade())
    await books.open(trade(2))
    # Neither of these is being chased: one has filled, and the other has rested for a minute.
    books.book.put(bought(id=3))
    rested = replace(order, at=at(4 - 60))
    books.book.put(replace(books.book.open[2], id=4, orders=(rested,)))
    await books.clock.sleep(3)
    assert books.entries.wants(books.book.open[1], order)
    await books.clock.sleep(1)
    assert not books.entries.wants(books.book.open[1], order)
    settle(books)
    assert (await next_order(books)).limit == Decimal("-1.01")


@pytest.mark.parametrize(
    ("bid", "ask", "limit"), [("99.88", "100.12", "100.06"), ("99.97", "100.03", "100.02")]
)
@with_books
async def test_crypto_steps_half_way_to_the_ask_or_by_two_basis_points(books, bid, ask, limit):
    order = await books.open(trade(of=spot.case(), **outright(spot.COIN, bid, ask, 2)))
    settle(books)
    assert (order.request.limit, (await next_order(books)).limit) == (100, Decimal(limit))


@with_books
async def test_a_rest_that_is_too_small_to_order_ends_the_entry(books):
    await books.open(trade(**TWO_COINS))
    settle(books, filled_qty=Decimal("1.999995"), filled_price=Decimal(100))
    assert await next_order(books) is Wait.SHORT
    assert books.book.open[1].entry_note == "the rest is under the broker's smallest order"


@with_books
async def test_an_order_that_ends_other_than_by_our_cancel_ends_the_entry(books):
    for id, (state, asked) in enumerate([(State.CANCELED, None), (State.EXPIRED, NOW)], 1):
        await books.open(trade(id))
        settle(books, id, state, asked)
        assert await next_order(books, id) is Wait.SHORT
        assert books.book.get(id).entry_note == f"its order was {state} at the broker"


@with_books
async def test_an_order_that_was_never_sent_goes_again_after_a_step_at_the_approved_size(books):
    await books.open(replace(trade(qty=1), decision=trade(qty=2).decision))
    position = books.book.open[1]
    books.book.put(position.with_order(position.orders[0].moved(State.UNSENT)))
    await books.clock.sleep(1)
    assert await next_order(books) is Wait.SHORT
    await books.clock.sleep(1)
    request = await next_order(books)
    assert (request.qty, request.limit) == (1, Decimal("-1.03"))


@with_books
async def test_a_chase_that_waits_for_quotes_says_so_once_and_looks_every_five_seconds(books):
    await books.open(trade())
    settle(books)
    books.said()
    books.feed.quotes.update(STALE)
    assert await next_order(books) is Wait.SHORT
    await books.clock.sleep(5)
    assert await next_order(books) is Wait.SHORT
    assert books.said() == [("order", 1, f"the next order waits. {TOO_OLD}")]
    books.feed.quotes.update(QUOTES)
    await books.clock.sleep(4)
    assert await next_order(books) is Wait.SHORT
    await books.clock.sleep(1)
    assert ((await next_order(books)).limit, books.entries.delayed_by(1)) == (Decimal("-1.02"), "")


@with_books
async def test_a_denial_that_ends_a_wait_is_the_only_reason_given(books):
    await books.open(entry := trade())
    settle(books)
    books.feed.quotes.update(STALE)
    await next_order(books)
    await books.clock.sleep(5)
    books.feed.quotes.update(paying("0.80"))
    await next_order(books)
    denial = (await books.regate(entry, 0)).verdict.objection
    assert denial.startswith("Price: ")
    assert books.book.get(1).entry_note == denial


@with_books
async def test_each_roll_that_waits_for_quotes_says_so_and_ends_with_that_reason(books):
    books.book.put(bought(OLD_PUTS))
    books.feed.quotes.update(STALE)
    stale = (await books.regate(trade(), 0)).verdict
    for id in 2, 3:
        assert await books.open(replace(trade(id, **ROLL), verdict=stale)) is None
        books.entries.end(1, "it did not fill in time")
        assert books.said() == [
            ("order", 1, f"the next order waits. {TOO_OLD}"),
            ("decision", id, f"unfilled: it did not fill in time. {TOO_OLD}"),
        ]


@with_books
async def test_a_purchase_waits_for_a_stop_on_the_same_shares_to_be_cancelled(books):
    held = bought(SHARES, 10, "600")
    sale = replace(held.orders[0].request, client_id="stop", legs=closing(SHARES), stop=550)
    stop = replace(held.orders[0], request=sale, state=State.WORKING, filled_qty=0)
    books.book.put(held.with_order(stop))
    assert await books.open(trade(2, **TEN_SHARES)) is None
    books.entries.end(2, "it did not fill in time")
    why = "it did not fill in time. A stop at the broker must be cancelled first"
    assert books.said() == [("decision", 2, f"unfilled: {why}")]
