"""Differences from the broker beside a split, an old record, a refused cover or a fee in kind."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.domain.broker import BrokerLeg, BrokerOrder, OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.legs import Leg, Side
from engine.domain.order import Order, State
from engine.domain.position import Adjustment, Closing, FeeInKind
from engine.execution.explain import (
    Evidence,
    Explanation,
    OutsideFill,
    explain,
    highest_fee,
    read_fees,
)
from engine.execution.outside import Outside, dust_to_move, filled_of, with_dust_moved
from engine.simulator.assets import asset_of
from tests.execution.spot_stage import BTC
from tests.execution.stage import LONG, SHORT, SPREAD, holding
from tests.execution.test_coin_fees import NOW, filled
from tests.execution.test_explain import CALLS, LONG_CALL, SHORT_CALL, WHOLE, evidence, explained

FEE, DUST = Decimal("0.0025"), Decimal("0.000002")


def exit_order(state, qty=0, symbol=BTC, side=Side.SELL, broker_id=""):
    request = OrderRequest("exit", (Leg(symbol, side),), Decimal(qty) or 1, None, False)
    order = Order(request, Purpose.EXIT, "close", NOW, NOW, state=state, broker_id=broker_id)
    return replace(order, filled_qty=Decimal(qty), filled_price=Decimal(9))


def cover(state, broker_id=""):
    return exit_order(state, symbol="SPY", side=Side.BUY, broker_id=broker_id)


def coins(qty, *exits, id=1, **fields):
    position = filled(id, Decimal(qty))
    return replace(position, orders=(*position.orders, *exits), **fields)


def fees(positions, at_broker, theirs=(), outside=0, after_s=0):
    """Each position's fee, and what is left of each purchase by someone else."""
    fills = tuple(OutsideFill(BTC, Decimal(qty), Decimal(9)) for qty in theirs)
    before = Evidence(BTC, {BTC: Decimal(at_broker)}, {BTC: Decimal(outside)}, fills, {}, None)
    positions, after = read_fees(positions, before, NOW + timedelta(seconds=after_s))
    return [each.kept for each in positions], [fill.qty for fill in after.fills]


def test_with_no_position_of_ours_everything_is_outside():
    assert explain([], evidence({"SPY": 50})) == Explanation({"SPY": 50})


@pytest.mark.parametrize(("ratio", "shares"), [("2", 800), ("0.5", 200)])
def test_shares_that_were_assigned_and_then_split_are_booked_as_they_were_delivered(ratio, shares):
    positions = holding(CALLS, id=2), replace(holding(SPREAD), price_ratio=Decimal(ratio))
    found = explained({SHORT_CALL: -4, LONG_CALL: 4, LONG: 4, "SPY": shares}, *positions)
    assert found == ([(1, "assigned", SHORT, 4, 0), (1, "assigned", "SPY", 400, -238_000)], {}, {})


def test_a_record_of_an_assignment_with_no_shares_is_passed_over_only_for_a_worthless_option():
    expired = [(1, "expired", SHORT, 4, 0), (1, "expired", LONG, -4, 0)]
    assert explained({}, close=595, reported={SHORT: 4}) == (expired, {}, {})
    drift = {SHORT: (-4, 0), LONG: (4, 0)}
    assert explained({}, close="594.99", reported={SHORT: 4}) == ([], {}, drift)


@pytest.mark.parametrize("recorded", [SHORT, SHORT_CALL])
def test_no_assignment_on_one_side_is_presumed_to_offset_an_old_record_on_the_other(recorded):
    changes, outside, drift = explained(
        {}, holding(SPREAD + CALLS), close=600, reported={recorded: 1}
    )
    assert [cause for _, cause, *_ in changes] == ["expired"] * 4 and not outside and not drift


def test_a_leg_that_was_sold_by_hand_and_bought_back_is_still_ours():
    assert explained(WHOLE, fills=[(LONG, -4, "2"), (LONG, 4, "2")]) == ([], {}, {})


@pytest.mark.parametrize(
    ("covers", "sales", "netted"),
    [
        ([cover(State.REJECTED)], [], True),
        ([], [], False),
        ([cover(State.REJECTED, broker_id="taken at first")], [], False),
        ([cover(State.UNSENT)], [], False),
        ([cover(State.REJECTED), cover(State.WORKING)], [], False),
        ([cover(State.REJECTED)], [exit_order(State.WORKING, symbol="SPY")], False),
    ],
)
def test_shares_bought_outright_are_netted_only_when_the_broker_refuses_to_cover_those_owed(
    covers, sales, netted
):
    bought = holding((Leg("SPY", Side.BUY),), 100)
    bought = replace(bought, asset=asset_of("SPY"), orders=tuple(sales))
    owing = replace(holding(CALLS, held={"SPY": -100}, id=2), orders=tuple(covers))
    owes_nothing = replace(holding(SPREAD, id=3), orders=(cover(State.REJECTED),))
    changes = [(1, "netted", "SPY", -100, 60_000), (2, "netted", "SPY", 100, -60_000)]
    assert explained(WHOLE, bought, owing, owes_nothing) == (changes if netted else [], {}, {})


CLOSE = Closing("close", Purpose.OPERATOR, NOW)


@pytest.mark.parametrize(
    ("halted", "sale", "owed", "buy_back", "netted"),
    [
        (True, CLOSE, 100, None, 3),
        (True, CLOSE, 3, None, 3),
        (True, CLOSE, 2, None, 0),  # The broker has one left to sell first.
        (False, CLOSE, 100, None, 0),
        (True, None, 100, None, 0),
        (True, replace(CLOSE, keep=("SPY",)), 100, None, 0),
        (True, CLOSE, 100, CLOSE, 0),
    ],
)
def test_shares_that_are_to_be_sold_are_netted_if_the_kill_switch_holds_the_cover_of_those_owed(
    halted, sale, owed, buy_back, netted
):
    bought = replace(holding((Leg("SPY", Side.BUY),), 3), asset=asset_of("SPY"), closing=sale)
    owing = replace(holding(CALLS, held={"SPY": -owed}, id=2), closing=buy_back)
    shares = {"SPY": 3 - owed} if owed != 3 else {}
    positions = [bought, owing, holding(SPREAD, id=3)]
    found = explain(positions, replace(evidence(WHOLE | shares), halted=halted))
    changes = [(id, each.cause, each.qty) for id, each in found.adjustments]
    assert changes == ([(1, "netted", -netted), (2, "netted", netted)] if netted else [])


@pytest.mark.parametrize(
    ("after_s", "exits", "at_broker", "fee"),
    [
        (44, [], "0.9975", FEE),
        (45, [], "0.9975", 0),
        (1, [exit_order(State.CANCELED)], "0.9975", FEE),
        (1, [exit_order(State.WORKING)], "0.9975", 0),
        (1, [exit_order(State.FILLED, "0.5")], "0.4975", 0),
    ],
)
def test_a_fee_may_be_read_again_for_45_seconds_unless_a_sale_has_begun(
    after_s, exits, at_broker, fee
):
    position = coins(1, *exits, kept=FeeInKind(0, 1, NOW))
    assert fees([position], at_broker, after_s=after_s) == ([FeeInKind(fee, 1, NOW)], [])


def test_a_fee_once_read_stands_and_another_buyers_comes_off_their_largest_fill():
    read = FeeInKind(Decimal("0.001"), 1, NOW)
    found = fees([coins(1, kept=read)], "2.4965", theirs=["1", "0.5"])
    assert found == ([read], [1 - FEE, Decimal("0.5")])


def test_a_shortfall_of_exactly_the_most_that_a_fee_can_be_is_a_fee():
    assert fees([coins(1)], "0.997") == ([FeeInKind(Decimal("0.003"), 1, NOW)], [])


def test_the_highest_fee_is_rounded_up_and_allows_for_a_hundred_fills():
    assert highest_fee(coins("0.1000001")) == Decimal("0.000250101")


def test_beside_another_buyer_our_fee_is_no_more_than_what_we_have_not_sold():
    half_read = FeeInKind(Decimal("0.001"), Decimal("0.5"), NOW)
    position = coins(1, exit_order(State.FILLED, "0.998"), kept=half_read)
    ours = FeeInKind(Decimal("0.002"), 1, NOW + timedelta(seconds=5))
    assert fees([position], "0.997", theirs=[1], after_s=5) == ([ours], [Decimal("0.997")])


def test_a_position_that_has_sold_nearly_all_leaves_the_rest_of_the_fee_to_the_other():
    positions = [coins("0.1"), coins(10, exit_order(State.FILLED, "9.99"), id=2)]
    kept, _ = fees(positions, "0.09975")
    assert [each.qty for each in kept] == [Decimal("0.00025"), Decimal("0.01")]


def test_the_only_buyer_pays_the_whole_fee_even_if_it_has_sold_too_much():
    position = coins(1, exit_order(State.FILLED, "0.999"))
    assert fees([position], "4.9985", outside=5) == ([FeeInKind(FEE, 1, NOW)], [])


def test_a_leg_of_an_outside_order_has_filled_once_it_has_a_quantity_and_a_price():
    legs = (
        BrokerLeg(SHORT, Side.SELL, Decimal(2), Decimal(3)),
        BrokerLeg(LONG, Side.BUY, Decimal(2), None),
        BrokerLeg(LONG_CALL, Side.BUY, Decimal(0), Decimal(0)),
    )
    order = BrokerOrder("1", "theirs", "new", legs, Decimal(2), Decimal(0), None, None, NOW, NOW)
    assert filled_of(order) == {SHORT: (2, 6)}


@pytest.mark.parametrize(
    ("exits", "fields", "moved"),
    [
        ([], {}, DUST),
        ([exit_order(State.FILLED, "0.997499")], {}, Decimal("-0.000001")),
        ([exit_order(State.FILLED, "0.9975")], {}, 0),
        ([exit_order(State.WORKING)], {}, 0),
        ([], {"kept": None}, 0),
        ([], {"asset": None}, 0),
        ([], {"closing": Closing("close", Purpose.OPERATOR, NOW)}, 0),
    ],
)
def test_dust_moves_only_for_a_position_at_rest_whose_fee_is_known(exits, fields, moved):
    position = replace(coins(1, *exits, kept=FeeInKind(FEE, 1, NOW)), **fields)
    assert dust_to_move(position, Outside(NOW, dust={BTC: DUST})) == moved


def test_dust_that_is_set_aside_adds_to_what_is_there():
    before = Outside(NOW, {BTC: 5 + DUST}, dust={BTC: DUST})
    position, after = with_dust_moved(coins(1), before, -DUST)
    assert position.adjustments == (Adjustment("dust", BTC, -DUST, 0),)
    assert after == Outside(NOW, {BTC: 5 + 2 * DUST}, dust={BTC: 2 * DUST})


@pytest.mark.parametrize(
    ("option", "at_broker", "seller"),
    [
        (SHORT_CALL, {}, 2),
        (SHORT_CALL, {SHORT_CALL: -1, "SPY": 100}, 1),
        (SHORT, {"SPY": 200}, 1),
    ],
)
def test_a_sale_by_hand_comes_last_out_of_shares_that_may_have_been_called_away(
    option, at_broker, seller
):
    first = holding(CALLS, held={"SPY": 100, option: -1})
    second = holding(CALLS, held={"SPY": 100}, id=2)
    changes, outside, drift = explained(at_broker, first, second, fills=[("SPY", -100, "600")])
    assert (changes[0], outside, drift) == ((seller, "closed outside", "SPY", -100, 60_000), {}, {})
    assert {id for id, *_ in changes[1:]} <= {1}
