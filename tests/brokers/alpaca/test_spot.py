"""Coins and fractions at the edge: symbols, exact text, wide quotes and the stream on demand."""

import asyncio
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest

from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.wire import Reply
from engine.brokers.protocols import Refused, Throttled, Unclear
from engine.common.clock import LoopClock
from engine.domain.legs import Leg, Side
from engine.simulator.simulator import Simulator
from engine.simulator.transport import SimTransport
from tests.brokers.alpaca.script import ENTRY, NOW, STAMP, Heard, plain_row, quote_row, scripted
from tests.rig import virtual
from tests.simulator.customer import Customer

BTC = "BTC/USD"


@pytest.mark.parametrize(
    ("symbol", "side", "opening", "time_in_force", "intent"),
    [
        ("SHIB/USD", "buy", True, "gtc", None),
        ("SHIB/USD", "sell", False, "gtc", None),
        ("GLD", "buy", True, "day", "buy_to_open"),
        ("GLD", "sell", False, "day", "sell_to_close"),
        ("GLD", "buy", False, "day", None),
    ],
)
async def test_tiny_amounts_go_as_plain_text(symbol, side, opening, time_in_force, intent):
    alpaca, sent = scripted(plain_row())
    legs, limit = (Leg(symbol, Side(side)),), Side(side).sign * Decimal("1.2E-7")
    await alpaca.submit(
        replace(ENTRY, legs=legs, qty=Decimal("1E-9"), limit=limit, opening=opening)
    )
    body = sent[0].body
    assert (body["qty"], body["limit_price"]) == ("0.000000001", "0.00000012")
    assert (body["time_in_force"], body.get("position_intent")) == (time_in_force, intent)


@pytest.mark.parametrize(
    ("given", "kind", "ours"),
    [
        ("BTCUSD", "crypto", BTC),
        (BTC, "crypto", BTC),
        ("USDTUSD", "crypto", "USDT/USD"),
        ("ETHUSDC", "crypto", "ETH/USDC"),
        ("GBTC", "us_equity", "GBTC"),
    ],
)
async def test_a_coin_gets_its_slash_by_its_asset_class(given, kind, ours):
    named = {"symbol": given, "asset_class": kind}
    alpaca, _ = scripted([named | {"qty": "1", "cost_basis": "1"}], plain_row(**named))
    assert (await alpaca.holdings())[0].symbol == ours
    assert (await alpaca.order("mine")).legs[0].symbol == ours


@pytest.mark.parametrize(
    ("changes", "stock_usd", "coin_usd"),
    [
        ({"cash": "500"}, 500, 500),
        ({"cash": "-500"}, 0, 0),
        ({"non_marginable_buying_power": "70", "crypto_status": "INACTIVE"}, 70, 0),
        ({"cash": None}, None, None),
    ],
)
async def test_spot_buying_power_never_borrows(changes, stock_usd, coin_usd):
    alpaca, _ = scripted(Customer().get("/v2/account") | changes)
    account = await alpaca.account()
    assert (account.stock_buying_power_usd, account.coin_buying_power_usd) == (stock_usd, coin_usd)


async def test_an_asset_is_read_once_an_hour_and_a_coin_without_steps_is_malformed():
    row = Customer().get("/v2/assets/BTC%2FUSD")
    alpaca, sent = scripted(row, row | {"status": "inactive"}, row | {"price_increment": "0"})
    assert (await alpaca.asset(BTC)).tradable and await alpaca.asset(BTC) and len(sent) == 1
    alpaca._clock.advance(3600)
    assert not (await alpaca.asset(BTC)).tradable
    with pytest.raises(Unclear, match="steps"):
        await alpaca.asset("ETH/USD")


async def test_a_coins_wide_quote_stands_when_its_last_trade_is_old():
    old = {"p": 120, "t": (NOW - timedelta(minutes=5)).isoformat()}
    alpaca, _ = scripted({"quotes": {BTC: quote_row(90, 100)}}, {"trades": {BTC: old}})
    assert (await alpaca.quotes([BTC]))[BTC].mid == 95


@pytest.mark.parametrize(("book", "gap"), [(quote_row(90, 100), 10), (quote_row(90, 0), 97)])
async def test_a_coins_last_trade_does_not_hide_how_wide_its_book_is(book, gap):
    alpaca, _ = scripted({"quotes": {BTC: book}}, {"trades": {BTC: {"p": 97, "t": STAMP}}})
    quote = (await alpaca.quotes([BTC]))[BTC]
    assert (quote.mid, quote.hidden_gap) == (97, gap)


async def test_only_quotes_for_an_exit_may_use_the_exits_share():
    alpaca, sent = scripted({"quotes": {BTC: quote_row(100, 100)}})
    with pytest.raises(Throttled, match="kept for exits"):
        for _ in range(200):
            await alpaca.quotes([BTC], for_exit=False)
    assert len(sent) == 160 and await alpaca.quotes([BTC])


async def test_a_coins_day_is_utcs():
    bar = {"t": "2026-06-07T00:00:00Z", "o": 1, "h": 1, "l": 1, "c": 1}
    alpaca, _ = scripted({"bars": {BTC: [bar]}})
    [found] = await alpaca.bars(BTC, date(2026, 6, 1), date(2026, 6, 8))
    assert found.day == date(2026, 6, 7)


@pytest.mark.parametrize(
    "changes",
    [
        {"submitted_at": "0001-01-01T00:00:00+23:00"},
        {"updated_at": "9999-12-31T23:59:59-23:00"},
        {"qty": "1e999999"},
        {"qty": "\ud800"},
        {"id": "\ud800"},
        {"status": "fill\ud800"},
        {"filled_avg_price": "0e-999999"},
        {"limit_price": "0." + "1" * 99},
    ],
)
async def test_an_absurd_time_amount_or_text_is_malformed(changes):
    with pytest.raises(Unclear, match="malformed"):
        await scripted(plain_row(**changes))[0].order("mine")


async def test_a_quote_from_another_age_is_left_out_and_spoils_no_other():
    unset = quote_row(1, 1) | {"t": "0001-01-01T00:00:00Z"}
    alpaca, _ = scripted({"quotes": {BTC: unset, "ETH/USD": quote_row(1, 1)}})
    assert list(await alpaca.quotes([BTC, "ETH/USD"])) == ["ETH/USD"]


async def test_neither_dust_nor_a_fortune_in_the_cheapest_coin_is_absurd():
    dust = {"qty": "0.000000001", "cost_basis": "0", "market_value": "0.000000000000000001"}
    fortune = {"qty": "999999999999.999999999", "cost_basis": "1000000.123456789123456789"}
    alpaca, _ = scripted([each | {"symbol": "PEPEUSD"} for each in (dust, fortune)])
    assert [f"{each.qty:f}" for each in await alpaca.holdings()] == [dust["qty"], fortune["qty"]]


@pytest.mark.parametrize("bars", [None, {}, {BTC: []}, {BTC: [None]}])
async def test_each_way_of_writing_no_bars_is_read_and_leaving_them_out_is_not(bars):
    alpaca, _ = scripted({"bars": bars, "next_page_token": None}, {"next_page_token": None})
    assert await alpaca.bars(BTC, NOW.date(), NOW.date()) == ()
    with pytest.raises(Unclear):
        await alpaca.bars(BTC, NOW.date(), NOW.date())


async def test_an_account_for_paper_only_can_trade_stocks_and_coins():
    paper_only = dict.fromkeys(("status", "crypto_status"), "PAPER_ONLY")
    account = await scripted(Customer().get("/v2/account") | paper_only)[0].account()
    assert (account.status, account.coin_buying_power_usd) == ("ACTIVE", 100_000)


async def test_an_unknown_route_does_not_say_that_there_is_no_such_order():
    alpaca, _ = scripted(Reply(404, {"code": 40410000, "message": "endpoint not found"}))
    with pytest.raises(Refused):
        await alpaca.order("mine")


@virtual
async def test_the_coin_stream_is_held_only_while_a_coin_is_watched():
    sim, heard = Simulator(scenario="weekend"), Heard()
    clock = LoopClock(sim.opens_at)
    alpaca = Alpaca(SimTransport(sim, clock), clock)
    streaming = asyncio.create_task(alpaca.stream_quotes(heard))
    for _ in range(2):
        alpaca.watch(["GLD"])
        await clock.sleep(5)
        with sim.connect("crypto", clock.now()):  # which a second connection could not
            heard.quotes.clear()
        alpaca.watch(["GLD", BTC])
        await clock.sleep(5)
        assert set(dict(heard.quotes)) == {BTC}
    streaming.cancel()


@pytest.mark.parametrize(
    ("symbol", "timeframe", "count"),
    [(BTC, "1Hour", 62 * 24), (BTC, "1Day", 62), ("GLD", "1Hour", 44 * 7), ("GLD", "1Day", 44)],
)
@virtual
async def test_history_is_whole_though_the_rate_limit_is_spent_on_the_way(symbol, timeframe, count):
    sim = Simulator()
    sim.rate_limits["data"].per_min = 8
    clock = LoopClock(sim.opens_at)
    alpaca = Alpaca(SimTransport(sim, clock), clock)
    ends = (await alpaca.history(symbol, timeframe, date(2026, 3, 1), date(2026, 5, 1))).ends
    assert len(ends) == count and list(ends) == sorted(set(ends))
    assert (clock.now() > sim.opens_at) == (count > 1000)
    recent = await alpaca.history(symbol, timeframe, date(2026, 6, 1), date(2026, 6, 30))
    assert recent.ends[-1] < clock.now()
