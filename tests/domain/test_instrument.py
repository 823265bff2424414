from datetime import UTC, date, datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.domain.instrument import Asset, AssetClass, by_asset_class, instrument_of
from engine.domain.legs import Leg, Side, on_tick, tick_of
from tests.gates.cases import legs

LONE = legs("+C100", root="NVDA")


def test_spreads_shares_and_index_funds_move_by_a_cent():
    for each in (legs("-P95", "+P90", root="NVDA"), legs("+C600"), (Leg("NVDA", Side.SELL),)):
        assert on_tick(each, Decimal("-3.017"), ROUND_CEILING) == Decimal("-3.01")


@given(st.integers(-1000, 1000))
def test_a_lone_option_rounds_to_the_nearest_accepted_price_on_either_side(cents):
    accepted = [n for n in range(-1000, 1001) if n % (5 if abs(n) < 300 else 10) == 0]
    price = Decimal(cents) / 100
    assert 100 * on_tick(LONE, price, ROUND_CEILING) == min(n for n in accepted if n >= cents)
    assert 100 * on_tick(LONE, price, ROUND_FLOOR) == max(n for n in accepted if n <= cents)
    assert (price % tick_of(LONE, price) == 0) == (cents in accepted)


def test_a_crypto_pair_moves_by_its_listed_step_and_a_penny_stock_by_a_hundredth_of_a_cent():
    listed = Asset("DOGE/USD", True, Decimal(1), Decimal(1), Decimal("0.000001"))
    assert instrument_of("DOGE/USD").tick(Decimal("0.2"), listed) == Decimal("0.000001")
    stock = Asset("F", True, Decimal(1), Decimal(1), Decimal("0.01"))
    ticks = [instrument_of("F").tick(Decimal(price), stock) for price in ("0.99", "1")]
    assert ticks == [Decimal("0.0001"), Decimal("0.01")]


@pytest.mark.parametrize(
    ("symbol", "bought_usd", "sold_usd"),
    [(LONE[0].symbol, 0.403, 0.4771), ("SPY", 0, 0.002362), ("BTC/USD", 0.05, 0.05)],
)
def test_the_fees_on_ten_units_at_two_dollars(symbol, bought_usd, sold_usd):
    fees_usd = [instrument_of(symbol).fee_usd(2.0, qty) for qty in (10, -10)]
    assert fees_usd == pytest.approx([bought_usd, sold_usd])


def test_a_crypto_day_is_utcs_and_a_stocks_is_new_yorks():
    evening = datetime(2026, 6, 9, 1, tzinfo=UTC)
    days = [instrument_of(symbol).day_of(evening) for symbol in ("BTC/USD", "SPY")]
    assert days == [date(2026, 6, 9), date(2026, 6, 8)]


def test_a_batch_has_each_symbol_once_and_in_order_so_that_a_run_replays_exactly():
    batches = by_asset_class(["SLV", "BTC/USD", "F", "SLV"])
    assert batches == {AssetClass.CRYPTO: ["BTC/USD"], AssetClass.STOCKS: ["F", "SLV"]}
