"""The real SDK, with its own models, against the server."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

import msgspec
import pytest
import requests
from alpaca.common.exceptions import APIError
from alpaca.data import historical, live
from alpaca.data import requests as data
from alpaca.data.timeframe import TimeFrame
from alpaca.trading import requests as trading
from alpaca.trading.client import TradingClient
from alpaca.trading.stream import TradingStream
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from engine.brokers.finnhub import Finnhub
from engine.common.clock import SteppedClock
from engine.common.errors import BadInput
from engine.simulator.server import serve, serving
from tests.simulator.customer import FRIDAY

KEYS = ("any", "thing")
LOGIN = {"action": "auth", "key": "any", "secret": "thing"}


@pytest.fixture
async def url(user):
    async with serving(user.sim, SteppedClock(user.now)) as url:
        yield url


def ws(url, path):
    return url.replace("http", "ws") + path


def limit_order(body):
    legs = [trading.OptionLegRequest(**leg) for leg in body["legs"]]
    return trading.LimitOrderRequest(**body | {"legs": legs})


@asynccontextmanager
async def running(stream):
    task = asyncio.create_task(stream._run_forever())
    try:
        async with asyncio.timeout(20):
            yield
    finally:
        task.cancel()
        await stream.close()


async def test_the_sdk_trades_a_spread(user, url):
    def trade():
        client = TradingClient(*KEYS, url_override=url)
        assert client.get_account().options_trading_level == 3
        assert client.get_clock().is_open
        assert len(client.get_calendar(trading.GetCalendarRequest(start=FRIDAY, end=FRIDAY))) == 1
        wanted = trading.GetOptionContractsRequest(underlying_symbols=["SPY"], type="put")
        assert client.get_option_contracts(wanted).next_page_token
        request = limit_order(user.opening(2, "-0.1", client_order_id="mine"))
        receipt = client.submit_order(request)
        assert client.get_order_by_client_id("mine").legs[0].filled_qty == "2"
        (listed,) = client.get_orders(trading.GetOrdersRequest(status="all", nested=True))
        assert (listed.id, listed.status) == (receipt.id, "filled")
        assert [each.qty for each in client.get_all_positions()] == ["2", "-2"]
        with pytest.raises(APIError) as refused:
            client.submit_order(request)
        assert (refused.value.status_code, refused.value.code) == (422, 40010001)
        resting = client.submit_order(limit_order(user.closing(1, "0.01")))
        client.cancel_order_by_id(resting.id)
        assert client.get_order_by_id(resting.id).status == "canceled"
        assert client.close_position(user.short).side == "buy"

    await asyncio.to_thread(trade)
    assert user.book.holdings == {user.long: 2}


async def test_the_sdk_reads_market_data(user, url):
    def read():
        options = historical.OptionHistoricalDataClient(*KEYS, url_override=url)
        stocks = historical.StockHistoricalDataClient(*KEYS, url_override=url)
        chain = options.get_option_chain(
            data.OptionChainRequest(underlying_symbol="SPY", expiration_date_lte=FRIDAY)
        )
        assert len(chain) > 1000 and chain[user.short].greeks.delta < 0
        leg, spy = {"symbol_or_symbols": user.short}, {"symbol_or_symbols": "SPY"}
        latest = options.get_option_latest_quote(data.OptionLatestQuoteRequest(**leg))
        assert latest[user.short] == chain[user.short].latest_quote
        quote = stocks.get_stock_latest_quote(data.StockLatestQuoteRequest(**spy))["SPY"]
        trade = stocks.get_stock_latest_trade(data.StockLatestTradeRequest(**spy))["SPY"]
        assert quote.bid_price < trade.price < quote.ask_price
        start = datetime.fromisoformat("2026-06-01T00:00Z")
        days = data.StockBarsRequest(**spy, timeframe=TimeFrame.Day, start=start)
        assert len(stocks.get_stock_bars(days)["SPY"]) == 6
        pages = data.OptionBarsRequest(**leg, timeframe=TimeFrame.Day, start=start)
        assert all(
            bar.low <= bar.close <= bar.high for bar in options.get_option_bars(pages)[user.short]
        )

    await asyncio.to_thread(read)


async def test_it_stands_in_for_finnhub(user, url):
    span = FRIDAY, FRIDAY.replace(month=12)
    served = await Finnhub(url, "any").earnings("F", *span)
    assert len(served) == 2 and served == await user.sim.market.events.earnings("F", *span)


UNREADABLE = [b"{", b'{"qty": "\xff"}', b'{"legs": ' + b"[" * 30_000]


async def test_requests_need_keys_and_json(url):
    def statuses():
        keys = {"APCA-API-KEY-ID": "a", "APCA-API-SECRET-KEY": "b"}
        replies = [
            requests.get(f"{url}/v2/account", timeout=10),
            *(
                requests.post(f"{url}/v2/orders", each, headers=keys, timeout=10)
                for each in UNREADABLE
            ),
        ]
        assert replies[1].headers["X-RateLimit-Limit"]
        return [reply.status_code for reply in replies]

    assert await asyncio.to_thread(statuses) == [401, 422, 422, 422]


@pytest.mark.parametrize("options", [True, False])
async def test_the_sdks_quote_streams_get_a_shock_at_once(user, url, options):
    kind, path = (live.StockDataStream, "/v2/iex")
    if options:
        kind, path = (live.OptionDataStream, "/v1beta1/indicative")
    stream, quotes = kind(*KEYS, url_override=ws(url, path)), asyncio.Queue()
    symbol = user.short if options else "SPY"
    stream.subscribe_quotes(quotes.put, symbol)
    async with running(stream):
        before = await quotes.get()
        user.sim.shock(user.now, -2)
        after = await quotes.get()
    assert before.timestamp == user.now
    assert after.bid_price == float(user.quote(symbol)[0]) != before.bid_price


async def test_the_sdks_trading_stream_follows_a_spread(user, url):
    listening, updates = asyncio.Event(), asyncio.Queue()

    class Stream(TradingStream):
        async def _dispatch(self, message):
            listening.set()
            await super()._dispatch(message)

    stream = Stream(*KEYS, url_override=ws(url, "/stream"))
    stream.subscribe_trade_updates(updates.put)
    async with running(stream):
        await listening.wait()
        order = user.place(user.opening())
        events = [await updates.get() for _ in range(3)]
    assert [each.event for each in events] == ["pending_new", "new", "fill"]
    assert events[-1].price == float(order.fills[0].net_price)


async def say(line, message):
    await line.send(json.dumps(message))
    return json.loads(await line.recv())[0]


async def test_stream_errors_come_in_band(url):
    async with connect(ws(url, "/v2/iex")) as first:
        await first.recv()
        assert (await say(first, LOGIN))["msg"] == "authenticated"
        many = [f"S{number}" for number in range(31)]
        assert (await say(first, {"action": "subscribe", "quotes": many}))["code"] == 405
        assert (await say(first, "nonsense"))["code"] == 400
        for frame in (*UNREADABLE, b'{"action": "\xff"}'):
            await first.send(frame)
            assert json.loads(await first.recv())[0]["code"] == 400
        await say(first, {"action": "subscribe", "quotes": many[:2]})
        assert (await say(first, {"action": "unsubscribe", "quotes": ["S0"]}))["quotes"] == ["S1"]
        for path, message, code in [
            ("/v2/iex", LOGIN, 406),
            ("/v2/sip", LOGIN, 409),
            ("/v2/iex", {"action": "subscribe"}, 401),
        ]:
            async with connect(ws(url, path)) as second:
                await second.recv()
                assert (await say(second, message))["code"] == code
    async with connect(ws(url, "/v1beta1/indicative")) as unpacked:
        assert json.loads(await unpacked.recv())[0]["code"] == 412


async def test_the_order_stream_speaks_in_binary_frames_and_drops_in_an_outage(user, url):
    async with connect(ws(url, "/stream")) as line:
        await line.send(json.dumps(LOGIN))
        frame = await line.recv()
        assert isinstance(frame, bytes)
        assert msgspec.json.decode(frame)["data"]["status"] == "authorized"
        user.sim.outage(user.now, 60)
        with pytest.raises(ConnectionClosed):
            await line.recv()


def test_a_busy_port_is_bad_input():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="--port"):
        serve(taken.getsockname()[1])


def test_each_start_is_a_new_account_and_a_signal_stops_it_cleanly():
    program = "from engine.simulator.server import serve; serve(0, ready=print)"
    numbers = set()
    for stop in (signal.SIGTERM, signal.SIGINT):
        with subprocess.Popen(
            [sys.executable, "-uc", program],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                url, number = server.stdout.readline().split()
                assert TradingClient(*KEYS, url_override=url).get_account().account_number == number
            finally:
                server.send_signal(stop)
            assert (server.communicate(timeout=20)[1], server.returncode) == ("", 0)
        numbers.add(number)
    assert len(numbers) == 2 and all(number.startswith("SIM") for number in numbers)
