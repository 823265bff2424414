"""What the engine relies on, held against the simulator on every transport: in process, through
the real SDK, and through Alpaca's real MCP server."""

import asyncio
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

import pytest

from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.sdk import SdkTransport
from engine.brokers.protocols import DuplicateId, Refused, Throttled, Unclear
from engine.common.clock import SteppedClock
from engine.domain import legs as leg_rules
from engine.domain.broker import OrderRequest
from engine.domain.calendar import Calendar
from engine.domain.contract import Contract, Right
from engine.domain.instrument import TimeInForce
from engine.domain.legs import Leg, Side, natural_price
from engine.domain.order import request_of
from engine.simulator.assets import asset_of
from engine.simulator.server import serving
from engine.simulator.simulator import OPENING_DAY, Simulator
from engine.simulator.transport import SimTransport
from tests.alpaca_mcp import mcp_transport
from tests.brokers.alpaca.script import Heard
from tests.ports import free_port
from tests.simulator.customer import WATCH_LIST

FORTNIGHT = OPENING_DAY + timedelta(days=2), OPENING_DAY + timedelta(days=14)
# The MCP server has no streams, and drops the headers.
direct = pytest.mark.parametrize("desk", ["in process", "sdk"], indirect=True)


@dataclass
class Desk:
    alpaca: Alpaca
    simulator: Simulator
    clock: SteppedClock
    stack: AsyncExitStack

    async def spot(self):
        return float((await self.alpaca.quotes(["SPY"]))["SPY"].mid)

    async def spread(self):
        spot = await self.spot()
        expiry = (await self.alpaca.expiries("SPY", spot, *FORTNIGHT))[-1]
        short, long = (Contract("SPY", expiry, Right.PUT, Decimal(int(spot) - n)) for n in (5, 10))
        return Leg(short.symbol, Side.SELL), Leg(long.symbol, Side.BUY)

    async def at_market_price(self, client_id, legs, *, opening=True, qty=2):
        quotes = await self.alpaca.quotes([leg.symbol for leg in legs])
        return OrderRequest(client_id, legs, qty, natural_price(legs, quotes), opening)

    def listen(self, stream):
        heard = Heard()
        task = asyncio.create_task(stream(heard))
        self.stack.push_async_callback(asyncio.wait, [task])
        self.stack.callback(task.cancel)
        return heard

    async def run_until(self, heard, condition):
        """Market time must pass for quotes to tick and for a stream to be retried."""

        async def tick():
            while True:
                await asyncio.sleep(0.02)
                self.clock.advance(1)

        ticking = asyncio.create_task(tick())
        try:
            await heard.until(condition)
        finally:
            ticking.cancel()


@pytest.fixture(scope="module")
def through_mcp():
    """The server is slow to start, so each test's simulator takes its turn at one port."""
    port = free_port()
    with mcp_transport(f"http://127.0.0.1:{port}", deadline_s=30) as transport:
        yield port, transport


@pytest.fixture(params=["in process", "sdk", "mcp"])
async def desk(request):
    simulator = Simulator(noise=None)
    clock = SteppedClock(simulator.opens_at)
    async with AsyncExitStack() as stack:
        transport = SimTransport(simulator, clock)
        if request.param == "sdk":
            url = await stack.enter_async_context(serving(simulator, clock))
            transport = stack.enter_context(closing(SdkTransport("key", "secret", url)))
        elif request.param == "mcp":
            port, transport = request.getfixturevalue("through_mcp")
            await stack.enter_async_context(serving(simulator, clock, port))
        yield Desk(Alpaca(transport, clock), simulator, clock, stack)


async def test_a_fresh_account_is_flat_in_an_open_market(desk):
    account, clock = await desk.alpaca.account(), await desk.alpaca.clock()
    assert (account.equity_usd, account.options_level, account.blocked) == (100_000, 3, False)
    assert clock.is_open and clock.now == desk.clock.now()
    assert (await desk.alpaca.calendar(OPENING_DAY, FORTNIGHT[1])).is_open(clock.now)
    assert await desk.alpaca.holdings() == await desk.alpaca.orders() == ()
    assert await desk.alpaca.order("never sent") is None


async def test_the_chain_the_expiries_and_the_quotes_agree(desk):
    spot, (short, _) = await desk.spot(), await desk.spread()
    chain = await desk.alpaca.chain("SPY", spot, *FORTNIGHT)
    assert [each.expiry for each in chain] == await desk.alpaca.expiries("SPY", spot, *FORTNIGHT)
    assert sum(len(each.puts.strikes) + len(each.calls.strikes) for each in chain) > 1000
    puts, quote = chain[-1].puts, (await desk.alpaca.quotes([short.symbol]))[short.symbol]
    assert puts.bids[puts.strikes.index(int(spot) - 5)] == float(quote.bid)


async def test_bars_are_the_days_asked_for(desk):
    first, last = OPENING_DAY - timedelta(days=7), OPENING_DAY - timedelta(days=1)
    assert [bar.day.day for bar in await desk.alpaca.bars("SPY", first, last)] == [1, 2, 3, 4, 5]


async def test_expired_contracts_have_strikes_and_daily_closes(desk):
    expiry, spot = OPENING_DAY - timedelta(days=24), await desk.spot()
    strikes = await desk.alpaca.strikes("SPY", expiry, spot, spot)
    symbols = {Contract("SPY", expiry, Right.PUT, strike).symbol for strike in strikes[:3]}
    first, last = expiry - timedelta(days=18), expiry - timedelta(days=14)
    closes = await desk.alpaca.option_closes(symbols, first, last)
    days = {day for each in closes.values() for day in each}
    assert set(closes) == symbols and (min(days), max(days)) == (first, last)


async def test_hourly_candles_of_many_names_come_whole_from_several_pages(desk):
    names, since = ["NVDA", "AAPL", "PEP"], desk.clock.now() - timedelta(50)
    calendar = await desk.alpaca.calendar(since.date(), OPENING_DAY)
    found = await desk.alpaca.candles([*names, "XYZQ"], "1Hour", since, calendar)
    quotes = await desk.alpaca.quotes(names)
    assert list(found) == names and len({each.ends for each in found.values()}) == 1
    for name, candles in found.items():
        assert len(candles.ends) > 200 and candles.ends[-1] == desk.clock.now()
        assert candles.closes[-1] == float(quotes[name].mid)


async def test_a_single_name_has_open_interest_for_quoted_contracts(desk):
    spot = float((await desk.alpaca.quotes(["AAPL"]))["AAPL"].mid)
    interest = await desk.alpaca.open_interest("AAPL", spot, *FORTNIGHT)
    assert len(interest) > 20 and min(interest.values()) >= 100
    assert (await desk.alpaca.quotes(interest)).keys() == interest.keys()


async def test_news_is_the_newest_few(desk):
    since = desk.clock.now() - timedelta(20)
    few, more = [await desk.alpaca.news("AAPL", since, limit) for limit in (3, 50)]
    assert few == more[:3] and len(more) > 3
    assert since <= more[-1].at < more[0].at <= desk.clock.now()


async def test_a_credit_spread_opens_and_closes_with_the_right_signs(desk):
    began, legs = desk.clock.now() - timedelta(seconds=1), await desk.spread()
    entry = await desk.at_market_price("in", legs)
    assert (await desk.alpaca.submit(entry)).limit == entry.limit < 0
    opened = await desk.alpaca.order("in")
    assert (opened.status, opened.filled_qty, opened.filled_price) == ("filled", 2, entry.limit)
    held = {each.symbol: each for each in await desk.alpaca.holdings()}
    assert [held[leg.symbol].qty for leg in legs] == [-2, 2]
    assert sum(each.cost_usd for each in held.values()) == 200 * entry.limit

    await desk.alpaca.submit(OrderRequest("out", leg_rules.closing(legs), 2, None, False))
    assert await desk.alpaca.holdings() == await desk.alpaca.orders() == ()
    history = await desk.alpaca.orders(since=began)
    assert [each.client_id for each in history] == ["in", "out"]
    assert history[1].filled_price > 0


def lower(leg, dollars, **changes):
    contract = leg.instrument.contract
    return replace(
        leg, symbol=replace(contract, strike=contract.strike - dollars).symbol, **changes
    )


async def test_one_order_closes_a_spread_and_opens_another_and_is_read_back_whole(desk):
    old = await desk.spread()
    await desk.alpaca.submit(await desk.at_market_price("in", old))
    new = tuple(lower(leg, 2) for leg in old)
    roll = await desk.at_market_price("roll", leg_rules.closing(old) + new)
    with pytest.raises(Refused, match="position intent mismatch"):
        await desk.alpaca.submit(roll)

    roll = replace(roll, closes=tuple(leg.symbol for leg in old), time_in_force=TimeInForce.GTC)
    await desk.alpaca.submit(roll)
    seen = await desk.alpaca.order("roll")
    assert [leg.opening for leg in seen.legs] == [False, False, True, True]
    assert (seen.status, seen.type, seen.time_in_force) == ("filled", "limit", "gtc")
    assert request_of(seen, opening=True) == roll
    held = {each.symbol: each.qty for each in await desk.alpaca.holdings()}
    assert held == leg_rules.holdings(new, 2)


async def test_a_butterflys_ratios_reach_the_broker_and_are_read_back(desk):
    body, wing = await desk.spread()
    legs = lower(wing, -10), replace(body, ratio=2), wing
    entry = await desk.at_market_price("in", legs, qty=3)
    await desk.alpaca.submit(entry)
    seen = await desk.alpaca.order("in")
    assert (request_of(seen, opening=True), seen.filled_price) == (entry, entry.limit)
    held = {each.symbol: each.qty for each in await desk.alpaca.holdings()}
    assert [held[leg.symbol] for leg in legs] == [3, -6, 3]
    with pytest.raises(Refused, match="divisor"):
        await desk.alpaca.submit(OrderRequest("out", (legs[1].opposite,), 3, None, False))


@pytest.mark.parametrize("kind", ["option", "stock"])
async def test_one_leg_is_bought_for_a_debit_and_sold_for_a_credit(desk, kind):
    legs = ((await desk.spread())[1] if kind == "option" else Leg("SPY", Side.BUY),)
    buy = await desk.at_market_price("buy", legs)
    sell = await desk.at_market_price("sell", leg_rules.closing(legs), opening=False)
    for request in (buy, sell):
        await desk.alpaca.submit(request)
        assert (await desk.alpaca.order(request.client_id)).filled_price == request.limit
    assert sell.limit < 0 < buy.limit and await desk.alpaca.holdings() == ()


async def test_a_resting_order_is_listed_cancelled_once_and_never_doubled(desk):
    request = OrderRequest("rest", await desk.spread(), 1, Decimal("-4.50"), True)
    order = await desk.alpaca.submit(request)
    with pytest.raises(DuplicateId):
        await desk.alpaca.submit(request)
    assert [each.id for each in await desk.alpaca.orders()] == [order.id]
    await desk.alpaca.cancel(order.id)
    assert (await desk.alpaca.order("rest")).status == "canceled"
    with pytest.raises(Refused):
        await desk.alpaca.cancel(order.id)


async def test_a_refusal_carries_the_brokers_reason(desk):
    request = await desk.at_market_price("big", await desk.spread())
    with pytest.raises(Refused, match="buying power"):
        await desk.alpaca.submit(replace(request, qty=900))


async def test_an_assignment_is_on_record_the_next_day(desk):
    short, _ = legs = await desk.spread()
    await desk.alpaca.submit(await desk.at_market_price("in", legs))
    desk.simulator.assign(desk.clock.now(), short.symbol, 1)
    assert await desk.alpaca.exercised(OPENING_DAY) == {}
    desk.clock.advance(24 * 3600)
    assert await desk.alpaca.exercised(OPENING_DAY) == {short.symbol: 1}
    activities = await desk.alpaca.activities(desk.clock.now() - timedelta(1))
    settled = {each.settled: each.cash_usd for each in activities if each.settled}
    assert settled == {(short.symbol, 1): 0, ("SPY", 100): -100 * short.instrument.contract.strike}


async def test_activities_add_up_to_the_change_in_cash_and_mark_transfers(desk):
    since = desk.clock.now() - timedelta(seconds=1)
    await desk.alpaca.submit(await desk.at_market_price("in", await desk.spread()))
    desk.simulator.transfer(desk.clock.now(), -5000)
    activities = await desk.alpaca.activities(since)
    assert [each.cash_usd for each in activities if each.is_transfer] == [-5000]
    cash_usd = (await desk.alpaca.account()).cash_usd
    assert sum(each.cash_usd for each in activities) == cash_usd - 100_000 != -5000


async def test_an_outage_is_unclear_for_a_read_and_for_an_order(desk):
    request = await desk.at_market_price("in", await desk.spread())
    desk.simulator.outage(desk.clock.now(), 60)
    alpaca = desk.alpaca
    for call in (alpaca.holdings(), alpaca.bars("SPY", *FORTNIGHT), alpaca.submit(request)):
        with pytest.raises(Unclear, match="503"):
            await call


async def test_an_order_over_the_rate_limit_is_throttled_and_can_go_later(desk):
    request = await desk.at_market_price("in", await desk.spread())
    limit = desk.simulator.rate_limits["trading"]
    while limit.spend(desk.clock.now())[0]:
        pass
    with pytest.raises(Throttled):
        await desk.alpaca.submit(request)
    desk.clock.advance(61)
    assert (await desk.alpaca.submit(request)).client_id == "in"


@direct
async def test_the_brokers_own_rate_limit_is_learnt_from_its_headers(desk):
    desk.simulator.rate_limits["trading"].per_min = 10
    for _ in range(8):
        await desk.alpaca.account()
    with pytest.raises(Throttled, match="kept for exits"):
        await desk.alpaca.account()
    assert await desk.alpaca.order("an exit") is None
    desk.clock.advance(60)
    await desk.alpaca.account()


@direct
async def test_a_fill_is_streamed_and_the_stream_returns_after_an_outage(desk):
    heard = desk.listen(desk.alpaca.stream_orders)
    await heard.until(lambda: heard.streams == [("orders", None)])
    await desk.alpaca.submit(await desk.at_market_price("in", await desk.spread()))
    await heard.until(lambda: heard.orders and heard.orders[-1].status == "filled")
    assert heard.orders[-1] == await desk.alpaca.order("in")

    desk.simulator.outage(desk.clock.now(), 2)
    await desk.run_until(heard, lambda: len(heard.streams) > 2 and heard.streams[-1][1] is None)
    assert heard.streams[1][1]


@direct
async def test_streamed_quotes_follow_what_is_watched(desk):
    short, long = (leg.symbol for leg in await desk.spread())
    heard = desk.listen(desk.alpaca.stream_quotes)
    for watched in ({"SPY", short}, {"QQQ", long}):
        desk.alpaca.watch(watched)
        await desk.run_until(heard, lambda now=watched: set(dict(heard.quotes[-6:])) == now)
    assert all(quote.usable for _, quote in heard.quotes)
    assert sorted(heard.streams) == [("options", None), ("stocks", None)]


@direct
async def test_a_second_connection_to_a_feed_is_told_why_it_failed(desk):
    first = desk.listen(desk.alpaca.stream_quotes)
    await first.until(lambda: len(first.streams) == 2)
    second = desk.listen(desk.alpaca.stream_quotes)
    await second.until(lambda: len(second.streams) == 2)
    assert all("connection limit exceeded" in problem for _, problem in second.streams)


async def test_coins_and_fractions_are_bought_and_sold_to_the_last_decimal(desk):
    alpaca, sizes = desk.alpaca, {"GLD": "0.123456789", "SHIB/USD": "1234567890.123456789"}
    for symbol, qty in sizes.items():
        buy = await desk.at_market_price(symbol, (Leg(symbol, Side.BUY),), qty=Decimal(qty))
        await alpaca.submit(buy)
        order = await alpaca.order(symbol)
        assert (order.legs[0].symbol, order.filled_qty, order.limit) == (symbol, buy.qty, buy.limit)
    held = {each.symbol: each.qty for each in await alpaca.holdings()}
    assert held == {"GLD": Decimal(sizes["GLD"]), "SHIB/USD": Decimal("1231481470.398148147")}
    account = await alpaca.account()
    assert account.coin_buying_power_usd == round(desk.simulator.book.cash_usd, 2)
    for symbol, qty in held.items():
        await alpaca.submit(
            OrderRequest(f"out {symbol}", (Leg(symbol, Side.SELL),), qty, None, False)
        )
    assert await alpaca.holdings() == ()


@pytest.mark.parametrize(("symbol", "qty"), [("GLD", "3"), ("GLD", "0.5"), ("ETH/USD", "1")])
async def test_a_stop_rests_until_the_price_falls_to_it(desk, symbol, qty):
    alpaca, buy = desk.alpaca, (Leg(symbol, Side.BUY),)
    await alpaca.submit(OrderRequest("in", buy, Decimal(qty), None, True))
    [held], price = await alpaca.holdings(), int((await alpaca.quotes([symbol]))[symbol].mid)
    limit, lasts = (Decimal(-1), None) if "/" in symbol else (None, TimeInForce.GTC)
    terms = held.qty, limit, False, (), None if qty == "0.5" else lasts, Decimal(price - 20)
    stop = OrderRequest("stop", leg_rules.closing(buy), *terms)
    await alpaca.submit(stop)
    assert [request_of(each, opening=False) for each in await alpaca.orders()] == [stop]
    desk.simulator.shock(desk.clock.now(), -30, underlying=symbol)
    assert (await alpaca.order("stop")).filled_qty == held.qty


async def test_an_asset_states_its_steps_and_an_unlisted_one_is_none(desk):
    found = [await desk.alpaca.asset(each) for each in ("LTC/USD", "NVR", "BTCUSD", "NO/USD")]
    assert found == [asset_of("LTC/USD"), asset_of("NVR"), None, None]


async def test_a_hundred_hours_of_coin_bars_come_whole_from_short_pages(desk):
    now, coins = desk.clock.now(), ("BTC/USD", "ETH/USD", "SHIB/USD")
    found = await desk.alpaca.candles(coins, "1Hour", now - timedelta(hours=100), Calendar(()))
    hours = tuple(now - timedelta(hours=back) for back in range(99, -1, -1))
    assert {coin: candles.ends for coin, candles in found.items()} == dict.fromkeys(coins, hours)


async def test_a_wide_quote_of_a_stock_or_a_coin_is_marked_at_the_last_trade(desk):
    before = await desk.alpaca.quotes(["GLD", "BTC/USD"])
    for symbol in before:
        desk.simulator.widen(desk.clock.now(), symbol, 6, 60)
    for symbol, quote in (await desk.alpaca.quotes(before)).items():
        assert quote.bid == quote.ask == before[symbol].mid


@direct
async def test_fifty_watched_symbols_stay_within_each_streams_limit(desk):
    desk.alpaca.watch(WATCH_LIST)
    heard = desk.listen(desk.alpaca.stream_quotes)
    await desk.run_until(heard, lambda: len(dict(heard.quotes)) == 30 + 8)
    assert sorted(heard.streams) == [("crypto", None), ("options", None), ("stocks", None)]
