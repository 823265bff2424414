"""The legs, quantity, price and client id of an exit's next order."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

from engine.domain.broker import Holding
from engine.domain.client_id import Purpose
from engine.domain.legs import CENT, ZERO, Leg, Side, closing
from engine.domain.order import State
from engine.execution.exit_orders import exit_limit, next_part, width_of
from engine.execution.workers import Wait
from tests.execution.paused import (
    BUTTERFLY,
    CLOSE_SPREAD,
    OPEN,
    covered,
    exiting,
    order,
    paused,
    spot,
)
from tests.execution.spot_stage import BTC
from tests.execution.stage import CALL, LONG, SHORT, SPREAD, holding, option, vertical
from tests.execution.test_exit_orders import quotes
from tests.execution.values import ago

HELD = holding(SPREAD)
BUY_SHORT, SELL_LONG = CLOSE_SPREAD


def quote_spread(rig, natural, legs=SPREAD):
    short, long = legs
    rig.quote(short.symbol, "10", 10 + Decimal(natural))
    rig.quote(long.symbol, "10", "10.10")


def tried(count, state=State.CANCELED, limit=1, legs=CLOSE_SPREAD):
    return [order(state, limit, legs, at=ago(60), n=n) for n in range(count)]


async def request_for(rig, position, *orders, **terms):
    wanted = await rig.engine.exits.next_order(rig.put(exiting(position, *orders, **terms)))
    return wanted if isinstance(wanted, Wait) else wanted.order.request


async def limit_for(rig, position, *orders, **terms):
    limit = (await request_for(rig, position, *orders, **terms)).limit
    return "market" if limit is None else f"{limit:.2f}"


async def part_for(rig, position, *orders, **terms):
    request = await request_for(rig, position, *orders, **terms)
    return request.legs, request.qty


@paused
async def test_a_stop_tries_three_limits_before_the_width_and_taking_profit_six(rig):
    quote_spread(rig, "0.80")
    for urgent, count, limit in (
        (True, 0, "0.82"),
        (True, 2, "0.86"),
        (True, 3, "5.00"),
        (False, 5, "0.92"),
        (False, 6, "5.00"),
    ):
        assert await limit_for(rig, HELD, *tried(count), urgent=urgent) == limit


@paused
async def test_the_entry_and_orders_of_an_earlier_day_are_no_tries(rig):
    quote_spread(rig, "0.80")
    friday = order(State.CANCELED, at=OPEN - timedelta(days=3))
    entry = order(State.REJECTED, -1, SPREAD, purpose=Purpose.ENTRY, n=2)
    assert await limit_for(rig, HELD, friday, entry, since=friday.at) == "0.82"


@paused
async def test_six_refusals_lead_to_a_market_order_unless_it_would_pay_more_than_the_width(rig):
    for natural, count, limit in ("0.80", 5, "0.82"), ("0.80", 6, "market"), ("5.01", 6, "5.00"):
        quote_spread(rig, natural)
        assert await limit_for(rig, HELD, *tried(count, State.REJECTED)) == limit


@paused
async def test_the_close_before_expiry_goes_at_market_unless_the_spread_settles_in_cash(rig):
    for root, limit in ("SPY", "market"), ("XSP", "5.00"):
        legs = vertical(595, 590, root=root)
        quote_spread(rig, "0.80", legs)
        position, orders = replace(holding(legs), underlying=root), tried(3, legs=closing(legs))
        assert await limit_for(rig, position, *orders, purpose=Purpose.EXPIRY) == limit


@paused
async def test_the_limit_after_a_market_order_passes_the_width_only_at_any_price(rig):
    quote_spread(rig, "5.20")
    refused = tried(1, State.REJECTED, None)
    assert await limit_for(rig, HELD, *refused) == "5.00"
    assert await limit_for(rig, HELD, *refused, purpose=Purpose.OPERATOR) == "5.22"


@paused
async def test_a_butterfly_without_its_worthless_wing_never_offers_more_than_a_cent(rig):
    near, body, far = BUTTERFLY
    rig.quote(near.symbol, "0.03", "0.04")
    rig.quote(body.symbol, "0.02", "0.03")
    rig.quote(far.symbol, "0", "0.01")
    rest = closing((near, body))
    for orders in tried(1, legs=rest), tried(3, legs=rest), tried(1, State.REJECTED, None, rest):
        request = await request_for(rig, holding(BUTTERFLY), *orders)
        assert (request.legs, request.limit) == (rest, CENT)


@paused
async def test_a_lone_leg_never_quoted_is_priced_from_the_brokers_mark_if_there_is_one(rig):
    long, refused = holding(SPREAD[1:]), tried(1, State.REJECTED, None, (SELL_LONG,))
    assert await limit_for(rig, long, *refused) == "market"
    rig.shown(LONG, 4, "2.50")
    assert await limit_for(rig, long, *refused) == "-2.48"


@paused
async def test_crypto_gives_a_thousandth_of_its_price_at_each_try_on_the_pairs_own_tick(rig):
    coins = spot(BTC, tick="5")
    sale = closing(coins.legs)
    rig.quote(BTC, "62000", "62010")
    assert await limit_for(rig, coins) == "-61935.00"  # 62 less is 61,938.
    assert await limit_for(rig, coins, *tried(1, legs=sale)) == "-61875.00"
    assert await limit_for(rig, coins, *tried(1, State.REJECTED, None, sale)) == "-61935.00"


@paused
async def test_a_spread_with_a_zero_bid_is_split_after_one_try_but_not_at_the_operators_limit(rig):
    rig.quote(SHORT, "0.02", "0.03")
    rig.quote(LONG, "0", "0.01")
    assert await part_for(rig, HELD) == (CLOSE_SPREAD, 4)
    assert await part_for(rig, HELD, *tried(1)) == ((BUY_SHORT,), 4)
    assert await part_for(rig, HELD, *tried(1, State.UNSENT)) == (CLOSE_SPREAD, 4)
    assert await part_for(rig, HELD, *tried(1, State.LOST), limit=CENT) == (CLOSE_SPREAD, 4)
    assert await request_for(rig, holding(SPREAD[1:])) is Wait.LONG


@paused
async def test_an_exit_leaves_what_it_is_to_keep(rig):
    condor, kept = holding(SPREAD + vertical(620, 625, "C")), (CALL, option(625, "C"))
    assert await part_for(rig, condor, keep=kept) == (CLOSE_SPREAD, 4)
    assert await part_for(rig, covered(200, -2), keep=("SPY",)) == ((Leg(CALL, Side.BUY),), 2)


@paused
async def test_a_close_of_one_side_is_over_once_only_the_other_is_left_even_if_broken(rig):
    calls = vertical(620, 625, "C")
    kept = tuple(leg.symbol for leg in calls)
    for held, over in ({CALL: -2, kept[1]: 4}, True), ({}, False):
        assert isinstance(await request_for(rig, holding(SPREAD + calls, 4, held), keep=kept), Wait)
        assert (rig.engine.book.get(1).closing is None) is over


@paused
async def test_a_contract_that_has_expired_gets_no_order(rig):
    assert await request_for(rig, holding(vertical(595, 590, day=5))) is Wait.LONG


@paused
async def test_a_missing_long_leg_lets_the_short_go_alone_only_in_a_close_of_everything(rig):
    rig.engine.book.drift = {LONG: (Decimal(4), ZERO)}
    assert await part_for(rig, HELD) == ((BUY_SHORT,), 4)
    assert await part_for(rig, HELD, keep_qty=1) == (CLOSE_SPREAD, 3)
    assert await part_for(rig, HELD, limit=CENT) == (CLOSE_SPREAD, 4)
    rig.engine.book.drift = {LONG: (Decimal(4), Decimal(3))}
    assert await part_for(rig, HELD) == (CLOSE_SPREAD, 3)


@paused
async def test_a_lost_exit_keeps_its_id_whenever_the_broker_would_fill_both(rig):
    book, lost_id, lost = rig.engine.book, rig.engine.exits.lost_id, order(State.LOST)
    position, id = exiting(HELD, lost), lost.request.client_id
    rig.put(holding(vertical(620, 625, "C"), id=2))
    assert lost_id(position) is None
    assert lost_id(exiting(holding(SPREAD, held={LONG: 4}), lost)) is None
    assert lost_id(exiting(holding(BUTTERFLY), order(State.LOST, 1, closing(BUTTERFLY)))) is None
    assert lost_id(exiting(holding(SPREAD, 5), lost)) == id
    entry = order(State.CANCELLING, -1, SPREAD, purpose=Purpose.ENTRY, n=2)
    assert lost_id(exiting(HELD, entry, lost)) == id
    book.outside_holdings = (Holding(LONG, Decimal(1), ZERO, None),)
    assert lost_id(position) == id
    book.outside_holdings = ()
    rig.put(holding(vertical(595, 585), id=3))
    assert lost_id(position) == id


@paused
async def test_an_unsent_exit_keeps_its_id_if_a_copy_from_before_a_crash_could_fill_too(rig):
    quote_spread(rig, "0.80")
    unsent, canceled = (order(each, at=ago(60), n=5) for each in (State.UNSENT, State.CANCELED))
    earlier, roll = order(State.CANCELED, at=ago(90), n=4), replace(unsent, purpose=Purpose.ROLL)

    async def reuses(qty, last):
        request = await request_for(rig, holding(SPREAD, qty), earlier, last)
        return request.client_id == last.request.client_id

    assert await reuses(5, unsent)
    assert not (await reuses(4, unsent) or await reuses(5, canceled) or await reuses(5, roll))


def test_shares_are_sold_down_to_what_is_kept_and_a_fraction_is_never_bought():
    assert next_part(spot(), 7, {}, 0) == ((Leg("GLD", Side.SELL),), 3)
    assert next_part(spot(), 10, {}, 0) is None
    half = Decimal("0.5")
    assert next_part(holding(SPREAD, held={"SPY": half}), 0, {}, 0) == (
        (Leg("SPY", Side.SELL),),
        half,
    )


def test_a_wing_whose_long_leg_is_left_out_does_not_count_toward_the_width():
    calls, puts = vertical(620, 625, "C"), vertical(595, 585)
    assert width_of(closing(calls + puts[:1]), calls + puts) == 5


def test_a_debit_spread_is_worth_paying_a_cent_to_close_and_its_shorts_alone_have_no_bound():
    assert width_of(SPREAD) == CENT
    lower, upper = vertical(610, 605, "C"), vertical(615, 620, "C")
    assert width_of(closing((lower[0], upper[0])), lower + upper) is None


def test_a_limit_never_asks_for_more_than_the_legs_can_be_worth():
    crossed = quotes((SHORT, "31", "32"), (LONG, "24", "25"))
    assert exit_limit(SPREAD, crossed, 0, 3) == -5


def test_shares_under_a_dollar_can_be_sold_for_less_than_a_cent():
    shares, seen = spot(), quotes(("GLD", "0.0050", "0.0060"))
    assert exit_limit(closing(shares.legs), seen, 0, 3, shares.asset) == Decimal("-0.0049")
