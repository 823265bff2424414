"""When an exit's order stays, when the next one goes, and when the exit is over or stuck."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.domain.client_id import Purpose
from engine.domain.legs import Leg, Side, closing
from engine.domain.order import State
from engine.execution.workers import NewOrder, Wait
from tests.execution.paused import (
    BUTTERFLY,
    CLOSE,
    OPEN,
    covered,
    exiting,
    order,
    paused,
    spot,
    stop,
    with_unread_fee,
)
from tests.execution.spot_stage import BTC
from tests.execution.stage import CALL, LONG, NAME, SHORT, SPREAD, holding
from tests.execution.values import NOW, ago

HELD = holding(SPREAD)
FRIDAY = NOW - timedelta(days=3)
STUCK = "is not closed after 2 minutes; pounce keeps trying."


def quote_spread(rig, age_s=0):
    rig.quote(SHORT, "3.10", "3.12", age_s)
    rig.quote(LONG, "2.30", "2.32", age_s)


async def next_for(rig, position):
    rig.tap.requests.clear()
    return await rig.engine.exits.next_order(rig.put(position))


async def sends(rig, position):
    wanted = await next_for(rig, position)
    assert wanted is not Wait.LONG
    return isinstance(wanted, NewOrder)


def paths_read(rig):
    return {request.path for request in rig.tap.requests}


def alarms_for(rig, position, worker_started_at=OPEN):
    rig.engine.journal.recovered("stuck-1")
    rig.said()
    rig.engine.exits.check_deadline(position, worker_started_at)
    return [text for _, _, text in rig.said()]


@paused
async def test_a_limit_has_one_step_to_fill_and_a_market_order_three(rig):
    for limit, age_s, stays in (1, 9, True), (1, 10, False), (None, 29, True), (None, 30, False):
        working = order(State.WORKING, limit, at=ago(age_s))
        assert rig.engine.exits.wants(exiting(HELD, working), working) is stays


@paused
async def test_an_order_goes_with_its_exit_and_a_kill_leaves_only_the_operators(rig):
    wants, working = rig.engine.exits.wants, order(State.WORKING)
    assert not wants(HELD, working)
    assert not wants(exiting(HELD), replace(working, rule="profit_target"))
    rig.engine.latches.set("kill", "a test")
    assert not wants(exiting(HELD), working)
    assert wants(exiting(HELD), replace(working, purpose=Purpose.OPERATOR))


@paused
async def test_an_exit_rests_at_its_worst_price_only_while_the_market_asks_for_more(rig):
    rests, at_width = rig.engine.exits.rests, exiting(HELD, order(State.WORKING, 5))
    rig.quote(LONG, "25", "26")
    for ask, resting in ("30", False), ("30.01", True):
        rig.quote(SHORT, "29", ask)
        assert rests(at_width) is resting
    near, body, _ = BUTTERFLY
    rig.quote(near.symbol, "0.03", "0.04")
    rig.quote(body.symbol, "0.02", "0.03")
    assert rests(exiting(holding(BUTTERFLY), order(State.WORKING, "0.01", closing((near, body)))))


@paused
async def test_an_exit_is_due_from_the_open_to_the_close_and_in_crypto_at_any_hour(rig):
    is_due = rig.engine.exits.is_due
    assert not is_due(HELD)
    for now, due in (OPEN - timedelta(seconds=1), False), (OPEN, True), (CLOSE, False):
        rig.clock.sync(now)
        assert is_due(exiting(HELD, since=FRIDAY)) is due
        assert is_due(exiting(spot(BTC), since=FRIDAY))
    assert await next_for(rig, exiting(HELD)) is Wait.LONG


@paused
async def test_no_exit_goes_to_another_account(rig):
    rig.engine.gateway.see_account("ANOTHER")
    assert await next_for(rig, exiting(HELD)) is Wait.LONG


@paused
async def test_an_exit_is_stuck_after_two_minutes_unless_it_is_at_the_operators_limit(rig):
    assert alarms_for(rig, exiting(HELD, since=ago(119))) == []
    assert alarms_for(rig, exiting(HELD, since=ago(120))) == [f"#1 {NAME} {STUCK}"]
    assert alarms_for(rig, exiting(HELD, limit=Decimal(1))) == []


@paused
async def test_an_exit_whose_last_order_filled_before_a_restart_has_two_minutes_more(rig):
    orders = order(State.CANCELED, at=ago(140)), order(State.FILLED, at=ago(130), n=2)
    position = exiting(HELD, *orders, since=ago(140))
    assert alarms_for(rig, position, ago(119)) == []
    assert alarms_for(rig, position, ago(120)) == [f"#1 {NAME} {STUCK} Its last order is filled."]


@paused
async def test_the_alarm_says_what_a_stuck_exit_waits_for(rig):
    shares = exiting(replace(spot(), stops=(stop(88),)), since=ago(120))
    assert alarms_for(rig, shares) == [
        f"#1 GLD {STUCK} The broker has not confirmed the cancel of its stop, which comes first."
    ]
    rig.quote(SHORT, "30", "31")
    rig.quote(LONG, "25", "26")
    assert alarms_for(rig, exiting(HELD, order(State.WORKING, 5), since=ago(120))) == [
        f"#1 {NAME} {STUCK} It offers the most that holding the spread can cost, and the market "
        "asks for more. `close 1` would pay that."
    ]


@paused
async def test_an_exit_is_stuck_only_if_it_has_something_left_to_try(rig):
    assert alarms_for(rig, exiting(covered(100, 0), keep=("SPY",))) == []
    for symbol in LONG, CALL:
        rig.quote(symbol, "0", "0.01")
    strangle = holding((Leg(LONG, Side.BUY), Leg(CALL, Side.BUY)))
    untried = exiting(strangle, since=ago(120))
    assert alarms_for(rig, untried) == [f"#1 SPY 17 Jun 590 P 620 C {STUCK}"]


@paused
async def test_a_close_of_a_part_ends_once_only_what_is_to_stay_is_held(rig):
    for done in (
        exiting(HELD, keep_qty=4),
        exiting(holding(SPREAD, held={SHORT: -3, LONG: 4}), keep_qty=3),
        exiting(covered(100, -1), keep_qty=1),
        exiting(covered(200, -1), keep_qty=1, keep=("SPY",)),
    ):
        assert await next_for(rig, done) is Wait.LONG
        assert rig.engine.book.get(1).closing is None


@paused
async def test_a_close_of_some_covered_calls_goes_on_to_sell_their_shares(rig):
    request = (await next_for(rig, exiting(covered(200, -1), keep_qty=1))).order.request
    assert (request.legs, request.qty) == ((Leg("SPY", Side.SELL),), 100)


@paused
async def test_a_close_at_the_operators_limit_ends_with_its_one_order_and_says_how(rig):
    for ended, how in (
        (order(State.EXPIRED), "expired"),
        (order(State.REJECTED, note="no market in SPX."), "rejected. no market in SPX"),
    ):
        assert await next_for(rig, exiting(HELD, ended, limit=Decimal(1))) is Wait.LONG
        text = f"the close at your limit is over: its order was {how}"
        assert (rig.said(), rig.engine.book.get(1).closing) == ([("position", 1, text)], None)


@paused
async def test_the_orders_of_other_exits_do_not_end_a_close_at_the_operators_limit(rig):
    earlier, other = order(State.CANCELED, at=ago(1)), order(State.CANCELED, n=2, rule="expiry")
    position = exiting(HELD, earlier, other, since=NOW, limit=Decimal("0.37"))
    assert (await next_for(rig, position)).order.request.limit == Decimal("0.37")


@paused
async def test_an_exit_counts_from_now_if_the_clock_is_set_back(rig):
    assert await next_for(rig, exiting(HELD, since=NOW + timedelta(hours=1))) is Wait.SHORT
    assert rig.engine.book.get(1) == exiting(HELD, since=NOW)


@paused
async def test_the_wait_after_refusals_doubles_up_to_half_a_minute(rig):
    quote_spread(rig)
    for refusals, wait_s in (1, 2), (2, 4), (3, 8), (5, 30):
        for age_s, goes in (wait_s - 0.5, False), (wait_s, True):
            refused = (order(State.REJECTED, at=ago(age_s), n=n) for n in range(refusals))
            assert await sends(rig, exiting(HELD, *refused)) is goes


@paused
async def test_quotes_over_five_seconds_old_are_asked_for_and_a_failure_delays_nothing(rig):
    for age_s, paths in (5, set()), (6, {"/v1beta1/options/quotes/latest"}):
        quote_spread(rig, age_s)
        assert await sends(rig, exiting(HELD))
        assert (paths_read(rig), rig.clock.now()) == (paths, NOW)


@paused
async def test_the_account_is_read_before_a_sale_of_crypto_whose_fee_is_not_known(rig):
    rig.quote(BTC, "100", "101")
    coins = with_unread_fee(spot(BTC))
    sale = await next_for(rig, exiting(coins, *coins.orders))
    assert (sale.order.request.qty, paths_read(rig)) == (Decimal("9.97"), {"/v2/account"})


@paused
async def test_shares_held_overnight_wait_ten_seconds_to_be_counted_in_case_of_a_split(rig):
    rig.quote("GLD", "100", "101")
    overnight = replace(spot(), opened_at=FRIDAY)
    rig.engine.reconciler.read_at = OPEN - timedelta(seconds=1)
    assert not await sends(rig, exiting(overnight, since=ago(9)))
    assert paths_read(rig) == {"/v2/account"}
    assert await sends(rig, exiting(overnight, since=ago(10)))
    rig.engine.reconciler.read_at = OPEN
    assert await sends(rig, exiting(overnight, since=NOW))
    for doubted_s, goes in (9, False), (10, True):
        rig.engine.book.uncounted = {"GLD": ago(doubted_s)}
        assert await sends(rig, exiting(overnight)) is goes


@paused
async def test_options_crypto_and_shares_bought_today_wait_for_no_count(rig):
    for position, opened_at in (HELD, FRIDAY), (spot(BTC), FRIDAY), (spot(), OPEN):
        assert await sends(rig, exiting(replace(position, opened_at=opened_at), since=NOW))
