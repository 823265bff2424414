"""The price, quantity and terms of the stops that a holding should have at the broker."""

from dataclasses import replace
from decimal import Decimal

from engine.domain.broker import OrderRequest
from engine.domain.client_id import Purpose
from engine.domain.instrument import TimeInForce
from engine.domain.legs import Leg, Side
from engine.domain.order import State
from engine.execution.stop_orders import (
    buys_underlying,
    free_qty,
    own_stop_price,
    stop_requests,
    stops_in_the_way,
)
from tests.execution.paused import covered, order, spot, stop
from tests.execution.spot_stage import BTC
from tests.execution.stage import SPREAD, holding
from tests.execution.values import NOW


def sale(symbol, qty, price, lasts=TimeInForce.GTC, limit=None):
    legs = (Leg(symbol, Side.SELL),)
    return OrderRequest("", legs, qty, limit, False, time_in_force=lasts, stop=Decimal(price))


def test_the_plans_stop_is_the_highest_of_its_levels():
    assert own_stop_price(spot()) == 0
    assert own_stop_price(spot(stop_pct=10)) == 90
    assert own_stop_price(spot(stop_pct=10, stop_loss_pct=4)) == 96
    assert own_stop_price(spot(stop_pct=10, stop_loss_pct=40)) == 90


def test_a_stop_is_measured_from_what_the_shares_cost_with_no_premium_taken_off():
    assert own_stop_price(covered(100, -1, price=600, stop_pct=10)) == 540
    assert own_stop_price(replace(spot(stop_pct=10), basis=Decimal(80))) == 72
    with_call = replace(covered(100, -1, stop_loss_pct=10), basis=Decimal(595))
    assert own_stop_price(with_call) == 0


def test_a_ratchets_floor_counts_for_shares_bought_outright_that_no_split_has_changed():
    trailing = replace(spot(stop_pct=10, ratchet_arm_pct=5), floor_usd=3.5)
    assert own_stop_price(trailing) == Decimal("103.5")
    assert own_stop_price(replace(trailing, floor_usd=None)) == 90
    assert own_stop_price(replace(trailing, asset=None)) == 90
    assert own_stop_price(replace(trailing, price_ratio=Decimal(2))) == 45
    assert own_stop_price(replace(spot(stop_pct=10), floor_usd=3.5)) == 90


def test_only_shares_that_are_kept_and_cover_no_call_are_free_for_a_stop():
    assert free_qty(holding(SPREAD, held={"SPY": 400})) == 0
    assert [free_qty(covered(250, calls)) for calls in (1, 0, -2, -3)] == [250, 250, 50, 0]


def test_a_stop_is_the_gap_below_our_own_rounded_down_and_a_fraction_has_one_for_the_day():
    shares, half = spot(price="101.01", stop_pct=10), Decimal("0.5")
    # 101.01, less 10% and then 3%, is 88.18173. Less 2%, it is 89.09082, and less 1%, 89.99991.
    assert stop_requests(shares, 10, 1) == [sale("GLD", 10, "89.99")]
    assert stop_requests(shares, 3 + half, 3) == [
        sale("GLD", 3, "88.18"),
        sale("GLD", half, "88.18", TimeInForce.DAY),
    ]
    whole_only = spot(price="101.01", step="1", stop_pct=10)
    assert stop_requests(whole_only, 3 + half, 2) == [sale("GLD", 3, "89.09")]


def test_a_stop_on_crypto_lasts_for_any_quantity_and_has_a_limit_five_percent_lower():
    qty = Decimal("1.25")
    assert stop_requests(spot(BTC, stop_pct=10), qty, 2) == [
        sale(BTC, qty, "88.20", limit=Decimal("-83.79"))
    ]


def test_no_stop_is_placed_at_a_price_or_a_limit_of_zero():
    assert stop_requests(spot(), 10, 2) == []
    assert stop_requests(spot(BTC, price=2, tick="1", stop_pct=10), 10, 2) == []
    assert stop_requests(spot(price=1, stop_pct=50), 10, 2) == [sale("GLD", 10, "0.49")]


def test_a_position_buys_shares_if_it_owes_them_or_has_a_purchase_to_make():
    shares = spot()
    purchase = order(State.WORKING, 100, shares.legs, purpose=Purpose.ENTRY)
    assert buys_underlying(holding(SPREAD, held={"SPY": -100}))
    assert buys_underlying(replace(shares, entry_until=NOW))
    assert buys_underlying(shares.with_order(purchase))
    assert not buys_underlying(shares)
    assert not buys_underlying(replace(holding(SPREAD), entry_until=NOW))


def test_its_own_stop_is_in_the_way_of_any_order_and_anothers_only_of_a_purchase_of_the_same():
    stopped = spot().with_order(stop(88))
    assert stops_in_the_way(stopped, [stopped])
    assert not stops_in_the_way(spot(id=2), [stopped])
    assert stops_in_the_way(replace(spot(id=2), entry_until=NOW), [stopped])
    assert not stops_in_the_way(replace(spot("SLV", id=2), entry_until=NOW), [stopped])
