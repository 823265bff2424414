"""Coins and fractions of shares: their market, their orders and their fees."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random

import pytest

from engine.common.errors import BadInput
from engine.simulator.assets import CRYPTO_PAIRS as LISTED
from engine.simulator.assets import asset_of
from engine.simulator.server import serve
from tests.simulator.customer import COINS, WATCH_LIST, Customer, coin, single

BTC = "BTC/USD"


@pytest.fixture
def weekend():
    return Customer(scenario="weekend")


def bars(user, timeframe, start, symbol=BTC):
    asked = {"symbols": symbol, "timeframe": timeframe, "start": start, "limit": 10_000}
    return user.get(f"{COINS}/bars", **asked)["bars"][symbol]


def test_on_a_saturday_coins_move_and_fill_while_shares_wait(weekend):
    assert weekend.now.weekday() == 5 and not weekend.get("/v2/clock")["is_open"]
    before = {symbol: weekend.quote(symbol) for symbol in WATCH_LIST}
    orders = weekend.place(coin(BTC, "buy", "0.01")), weekend.place(single("GLD", "buy", "0.5"))
    weekend.wait(5 * 3600)
    assert [order.status for order in orders] == ["filled", "accepted"]
    assert len(before) == 50
    assert {each for each in WATCH_LIST if weekend.quote(each) != before[each]} == set(LISTED)


def test_a_resting_coin_order_fills_in_the_night_with_nobody_asking(weekend):
    order = weekend.place(coin(BTC, "buy", "0.1", round(weekend.quote(BTC)[0] * Decimal("0.9"))))
    weekend.sim.slide(weekend.now, BTC, -20, 600)
    weekend.wait(3600)
    assert 200 < (order.fills[0].at - order.submitted_at).total_seconds() < 400
    assert weekend.book.holdings == {BTC: Decimal("0.09985")}  # at the maker's 15 basis points


def test_a_coins_price_does_not_depend_on_who_asked_before():
    busy, idle = Customer(4), Customer(4)
    for _ in range(30):
        busy.wait(9000)
        busy.quote(BTC)
    bars(busy, "1Day", "2026-06-01")
    idle.wait(30 * 9000)
    assert busy.quote(BTC) == idle.quote(BTC)
    assert bars(busy, "1Day", "2026-06-01") == bars(idle, "1Day", "2026-06-01")


@pytest.mark.parametrize("symbol", [BTC, "SHIB/USD"])
def test_a_utc_days_bar_is_the_sum_of_its_hours_and_the_last_ends_at_the_quote(weekend, symbol):
    weekend.wait(100)
    weekend.sim.shock(weekend.now, -10, underlying=symbol)
    days = bars(weekend, "1Day", "2026-06-12", symbol)
    hours = bars(weekend, "1Hour", "2026-06-12", symbol)
    assert [day["t"] for day in days] == ["2026-06-12T00:00:00Z", "2026-06-13T00:00:00Z"]
    for day, some in zip(days, (hours[:24], hours[24:]), strict=True):
        high, low = max(bar["h"] for bar in some), min(bar["l"] for bar in some)
        assert [day[key] for key in "ohlc"] == [some[0]["o"], high, low, some[-1]["c"]]
    bid, ask = weekend.quote(symbol)
    assert bid <= Decimal(str(hours[-1]["c"])) <= ask
    assert hours[-1]["c"] / hours[-1]["o"] == pytest.approx(0.9, abs=0.01)


def test_a_page_of_coin_bars_can_be_short_and_not_the_last(user):
    page = user.get(f"{COINS}/bars", symbols=BTC, timeframe="1Hour", start="2026-06-01")
    assert len(page["bars"][BTC]) == 16 and page["next_page_token"]


def test_the_fee_comes_out_of_what_is_received_and_is_posted_at_the_utc_days_end(weekend):
    with weekend.sim.connect("orders", weekend.now) as feed:
        bought = weekend.place(coin(BTC, "buy", "0.1")).fills[0].prices[0]
        event = weekend.sim.poll(feed, weekend.now)[-1]
    assert (event["order"]["symbol"], event["qty"], event["position_qty"]) == (
        BTC,
        "0.1",
        "0.09975",
    )
    [held] = weekend.get("/v2/positions")
    assert (held["symbol"], held["asset_class"], held["qty"]) == ("BTCUSD", "crypto", "0.09975")
    assert weekend.post(coin(BTC, "sell", "0.1")).status == 403
    weekend.sim.conduct.fee_tier = 8
    sold_usd = weekend.place(coin(BTC, "sell", "0.09975")).fills[0].prices[0] * Decimal("0.09975")
    fee_usd = 100_000 - bought / 10 + sold_usd - weekend.book.cash_usd
    assert 0 <= fee_usd - sold_usd / 1000 < Decimal("0.01")
    weekend.wait((datetime(2026, 6, 14, tzinfo=UTC) - weekend.now).total_seconds() - 1)
    assert weekend.get("/v2/account/activities", activity_types="CFEE,FEE") == []
    weekend.wait(1)
    sale, buy = weekend.get("/v2/account/activities", activity_types="CFEE,FEE")
    assert (buy["symbol"], buy["qty"], buy["net_amount"]) == ("BTCUSD", "-0.00025", "0")
    assert Decimal(sale["net_amount"]) == -fee_usd


def test_an_immediate_order_takes_what_it_can_and_cancels_the_rest(weekend):
    missed = weekend.place(coin(BTC, "buy", "0.1", 1000) | {"time_in_force": "ioc"})
    weekend.sim.conduct.parts = 2
    part = weekend.place(coin(BTC, "buy", "0.1") | {"time_in_force": "ioc"})
    assert (missed.status, missed.filled_qty) == ("canceled", 0)
    assert (part.status, round(part.filled_qty, 6)) == ("canceled", Decimal("0.05"))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (single(BTC, "buy", "0.1"), "invalid crypto time_in_force"),
        (coin(BTC, "buy", "0.000001"), "minimal qty"),
        (coin(BTC, "buy", "0.00005"), "minimal amount of order 10"),
        (coin(BTC, "buy", "0.1234567891"), "9 decimal"),
        (coin(BTC, "buy", "0.1", "90000.5"), "multiple of 1"),
        (coin(BTC, "buy", "1.5"), "insufficient balance for USD"),
        (coin(BTC, "sell", "0.1"), "insufficient balance for BTC"),
        (coin("LTC/USD", "buy", "1.00005"), "multiple of 0.0001"),
        (coin("GLD", "buy", "0.5"), "must be DAY"),
        (single("GLD", "sell", "0.5"), "sold short"),
        (single("GLD", "buy", "0.001"), "minimal amount of order 1"),
        (single("NVR", "buy", "1.5"), "not fractionable"),
    ],
)
def test_an_order_against_the_assets_rules_is_refused(user, body, words):
    reply = user.post(body)
    assert reply.status in (403, 422) and words in reply.body["message"]
    assert not user.book.orders


@pytest.mark.parametrize("seed", range(5))
def test_whatever_is_traded_in_parts_the_holding_is_the_fills_less_the_fees(seed):
    user, rng = Customer(seed, scenario="weekend"), Random(seed)
    symbol = rng.choice(sorted(LISTED))
    for _ in range(12):
        user.sim.conduct.parts, user.sim.conduct.fee_tier = rng.randint(1, 4), rng.randint(1, 8)
        qty = asset_of(symbol).fit(rng.randint(20, 900) / user.quote(symbol)[1])
        user.post(coin(symbol, rng.choice(("buy", "buy", "sell")), f"{Decimal(qty):f}"))
        user.wait(30)
        assert not user.book.working and user.book.holdings.get(symbol, 0) >= 0
    user.wait(timedelta(days=1).total_seconds())
    rows = user.get("/v2/account/activities")
    signed = [Decimal(row.get("qty", 0)) * (-1 if row.get("side") == "sell" else 1) for row in rows]
    assert sum(signed) == user.book.holdings[symbol]


def test_a_stocks_limit_has_four_decimals_only_under_a_dollar(user):
    statuses = [user.post(single("F", "buy", 9, x)).status for x in ("0.7721", "0.77215", "1.0001")]
    assert statuses == [200, 422, 422]


def test_a_scenario_that_needs_the_engine_is_not_served():
    with pytest.raises(BadInput, match="only in the demo"):
        serve(0, scenario="veto")
