"""Shares, crypto and shadow mode for one lane or symbol, on the screen and the command line."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from console.cli.show import status, trades
from console.dialogs.trades import sizes
from engine.common.figures import level, quantity
from tests.console import long_scenes
from tests.console.spot_scenes import COIN, COIN_PARKED, DETAILS, HELD, STATUS, TRADE, WEEKEND

OF_OPTIONS = (
    "contract",
    "Contract",
    "CONTRACT",
    "at expiry",
    "OCC",
    "db ",
    "e-0",
    "ratchet",
    "gamma",
)


@pytest.mark.parametrize(
    ("usd", "text"),
    [(104_250.5, "104,250.50"), (2.34561, "2.3456"), (0.6, "0.60"), (1.234e-5, "0.00001234")],
)
def test_a_price_keeps_the_places_that_matter(usd, text):
    assert level(usd) == text


@given(st.integers(1, 10**14), st.sampled_from(["1", "0.0001", "0.000000001"]))
def test_every_size_offered_is_on_the_step_and_no_more_than_the_whole(steps, step):
    qty = float(steps * Decimal(step))
    *parts, whole = sizes(replace(TRADE, qty=qty, qty_step=float(step)))
    assert whole == qty
    assert bool(parts) == (steps > 1)
    assert all(0 < part < qty for part in parts)
    assert not any(Decimal(quantity(part).replace(",", "")) % Decimal(step) for part in parts)


async def test_a_coin_is_approved_and_closed_in_tenths_as_shown(engine, opened):
    engine.publish(COIN_PARKED)
    async with opened((80, 24)) as driver:
        await driver.press("a", "+")
        assert "send 0.009573112" in driver.text
        await driver.press(*"-" * 6, "+")
        assert "BUY 0.004786 BTC/USD" in driver.text
        assert "Cost $499.94   Stress loss $124.99" in driver.text
        await driver.press("y")
        await driver.press("2", "c", "-", "y")
        await driver.press("c", "-", "+", "y")
    assert [args.qty for _, args in engine.commands] == [0.004786, 72_930_000, None]


async def test_a_coin_that_the_gates_clamp_under_the_dialog_cannot_be_sent_whole(engine, opened):
    engine.publish(COIN_PARKED)
    async with opened() as driver:
        await driver.press("a")
        engine.publish(replace(COIN_PARKED, parked=(replace(COIN, allowed_qty=0.0005),)))
        await driver.sees("allow only 0.0005")
        await driver.press("y", "-", "+", "y")
    assert [args.qty for _, args in engine.commands] == [0.0005]


async def test_no_screen_speaks_of_a_coin_as_of_an_option(engine, opened):
    engine.publish(replace(COIN_PARKED, gates=()))
    decision = replace(DETAILS["decision"], gates=())
    engine.answers |= DETAILS | {"decisions": [], "decision": decision}
    expected = {
        "3": "critic ↓ shrink to 40%",
        "enter": "Conviction 62%  Research macro view v3",
        "2 enter": "Fees so far $2.50",
        "8": "-2bp",
    }
    async with opened((200, 60)) as driver:
        for keys, words in expected.items():
            await driver.press(*keys.split())
            assert words in driver.text
            assert not [word for word in OF_OPTIONS if word in driver.text]


async def test_a_weekend_with_coins_does_not_read_as_closed(engine, opened):
    engine.publish(replace(WEEKEND, positions=()))
    async with opened() as driver:
        assert "crypto trades, stocks in 1d22h" in driver.text
        assert "Market closed" not in driver.text


def test_the_command_line_shows_coins_in_full():
    shown = [
        *status.status(STATUS),
        *trades.order_to_approve(COIN, 0.005),
        *trades.position(DETAILS["position"]),
        *trades.decision(replace(DETAILS["decision"], gates=())),
        *trades.parked([COIN]),
        *trades.positions([HELD]),
    ]
    text = " ".join(" ".join(shown).split())
    for words in (
        "ON for ETH/USD in the spot lane",
        "crypto trades now",
        "#41: BUY 0.005 BTC/USD",
        "Woken by heartbeat; price move",
        "SHRINK TO 40%",
        "81,037,277.147487 0.00001234 0.00001187",
    ):
        assert words in text
    assert not [word for word in OF_OPTIONS if word in text]


async def test_shadow_is_set_and_cleared_for_one_lane_or_symbol(engine, opened):
    spot = replace(long_scenes.LANES[0], lane="spot", symbols=("BTC/USD", "ETH/USD", "SPY"))
    engine.answers["lanes"] = [spot, replace(spot, lane="spread", symbols=("SPY",))]
    engine.publish(WEEKEND)
    async with opened((80, 24)) as driver:
        assert "PART SHADOW" in driver.text
        assert "SHADOW for ETH/USD in the spot lane" in driver.text
        for search in ("btc", "spread", "spy spot", "eth"):
            await driver.press("S")
            await driver.press(*search, "enter")
    assert [(args.on, args.lane, args.symbol) for _, args in engine.commands] == [
        (True, None, "BTC/USD"),
        (True, "spread", None),
        (True, "spot", "SPY"),
        (False, "spot", "ETH/USD"),
    ]
