"""Replies of other programs, and the broker's raw frames. Each reaches its reader by no socket."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
from mcp.types import CallToolResult, TextContent

from engine.ai.endpoint import Endpoint
from engine.ai.protocols import Outage
from engine.app.notify.delivery import Button
from engine.app.phone.ntfy import _events_in
from engine.app.phone.state import PhoneState
from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.mcp.tools import call_for, reply_from
from engine.brokers.alpaca.sdk_streams import SdkStreams
from engine.brokers.alpaca.wire import Request
from engine.brokers.finnhub import Finnhub
from engine.brokers.protocols import BrokerError
from engine.common.clock import LoopClock
from engine.common.errors import PounceError
from engine.common.virtual import run_virtual
from engine.strategies import plugins
from engine.strategies.plugins import PluginFailed
from tests.brokers.alpaca.script import SHORT, Heard, quote_row, spread_row
from tests.fuzz.damage import damaged_bytes, damaged_document, damaged_json, damaged_text

_NOW = datetime(2026, 6, 8, 15, tzinfo=UTC)
_UNUSED_URL = "http://127.0.0.1:1"


def phone_messages(rng, _):
    state = PhoneState()
    state.load(None, "SIM-FUZZ", "owner")
    token = state.token(Button("approve", 3, "0123456789abcdef", _NOW + timedelta(minutes=5)))
    event = {"id": "a1", "time": 1, "event": "message", "message": token, "tags": ["a"]}
    for heard in _events_in([damaged_document(event, rng)]):
        if heard.is_from_phone and state.is_new(heard.id, heard.time):
            state.is_for_another_account(heard.message)
    with suppress(PounceError):
        state.spend(tapped := damaged_text(token, rng), _NOW)
        assert tapped == token


def finnhub_replies(rng, _):
    calendar = {"earningsCalendar": [{"symbol": "F", "date": "2026-07-28", "hour": "amc"}]}
    finnhub = Finnhub(_UNUSED_URL, "key")
    finnhub._get = lambda _: (200, damaged_document(calendar, rng))
    with suppress(BrokerError):
        asyncio.run(finnhub.earnings("F", date(2026, 6, 8), date(2026, 9, 8)))


def alpaca_mcp_replies(rng, _):
    bars = {"bars": {"F": [{"t": "2026-06-05T04:00:00Z", "c": 12}]}, "next_page_token": "abc"}
    asked = {"symbols": "F,SPY", "timeframe": "1Day", "start": "2026-06-01", "limit": "1"}
    request = Request("data", "GET", "/v2/stocks/bars", asked)
    data = rng.choice((bars, {"error": {"http_status": 422, "detail": {"message": "no"}}}))
    said = "Error calling tool 'get': HTTP error 404: Not Found - {'message': 'none', 'code': 4}"
    result = CallToolResult.model_construct(
        content=[TextContent.model_construct(text=damaged_text(said, rng))],
        structured_content=damaged_json({"data": data}, rng),
        is_error=rng.random() < 0.3,
    )
    with suppress(BrokerError):
        reply_from(request, call_for(request), result)


@cache
def _endpoint():
    return Endpoint("model", _UNUSED_URL, None, 5)


def model_endpoint_replies(rng, _):
    choice = {"message": {"content": [{"text": "{}"}], "reasoning": "so"}, "finish_reason": "stop"}
    answer = {"choices": [choice], "usage": {"prompt_tokens": 9, "total_tokens": 20}}
    refusal = {"error": {"code": 400, "message": "max_tokens is too large: at most 4096 tokens"}}

    @asynccontextmanager
    async def create(**_):
        async def iter_bytes():
            yield damaged_document(rng.choice((answer, refusal)), rng)

        yield SimpleNamespace(iter_bytes=iter_bytes)

    endpoint = _endpoint()
    endpoint._completions, endpoint._dialect = SimpleNamespace(create=create), endpoint._strictest
    with suppress(Outage):
        reply = asyncio.run(endpoint.ask([("user", "Well?")], {"title": "Answer"}))
        assert 0 <= endpoint.cost_usd(reply.tokens) < float("inf")


def plugin_replies(rng, _):
    """The plugin's own code runs in the process that answers, and so can write anything."""
    signal = {"direction": "long", "stop": 1.0, "target": 999.0, "score": 60, "note": "up"}
    settings = {"SYMBOLS": ["NVDA"], "TIMEFRAME": "1Hour", "MIN_BARS": 15, "printed": False}
    reply = rng.choice([settings | {"answers": [signal, None]}] * 4 + [{"problem": "it raised"}])
    done = SimpleNamespace(stdout=damaged_document(reply, rng))
    bars = list(islice(plugins._probes(15), 2))
    with patch.object(plugins.subprocess, "run", return_value=done), suppress(PluginFailed):
        plugins.watch_rows_of(bars, plugins.Plugin("mine", "").ask(bars))


def _frames(channel, rng):
    """The greetings and then three messages, of which any may be damaged."""
    if channel == "orders":
        frames = [{"stream": "authorization", "data": {"status": "authorized"}}]
        frames += [{"stream": "listening", "data": {"streams": ["trade_updates"]}}]
        fill = {"event": "fill", "order": spread_row()}
        frames += [{"stream": "trade_updates", "data": fill}] * 3
        return [damaged_document(x, rng) if rng.random() < 0.3 else json.dumps(x) for x in frames]
    frames = [[{"T": "success", "msg": words}] for words in ("connected", "authenticated")]
    frames += [[{"T": "q", "S": SHORT} | quote_row(1.0, 1.1) | {"t": _NOW}]] * 2
    frames += [[{"T": "error", "code": 407, "msg": "slow client"}]]

    def packed(frame):
        way = rng.random()
        with suppress(OverflowError, UnicodeEncodeError):  # MessagePack has no such value.
            frame = damaged_json(frame, rng) if way < 0.2 else frame
            body = msgspec.msgpack.encode(frame)
            return damaged_bytes(body, rng) if way > 0.8 else body
        return b""

    return list(map(packed, frames))


def websocket_frames(rng, _):
    """Through alpaca-py's own sign-in and dispatch. A stream may only end, and say why."""
    channel = rng.choice(("orders", "options"))
    frames, heard = _frames(channel, rng), Heard()

    async def recv():
        if not frames:
            raise ConnectionError
        return frames.pop(0)

    async def nothing(*_):
        pass

    async def connect(*_, **__):
        return SimpleNamespace(recv=recv, send=nothing, close=nothing)

    async def stream(name, subscriber):
        await (streams.hold(name, subscriber) if name == channel else asyncio.Event().wait())

    async def listen():
        alpaca = Alpaca(SimpleNamespace(stream=stream), LoopClock(_NOW))
        alpaca.watch([SHORT])
        with suppress(TimeoutError):
            async with asyncio.timeout(0.5):
                await (alpaca.stream_orders if channel == "orders" else alpaca.stream_quotes)(heard)

    streams = SdkStreams("key", "secret", _UNUSED_URL, "iex", "indicative", 5)
    with patch("websockets.legacy.client.connect", connect):
        run_virtual(listen())
    assert heard.streams[-1][1] and len(frames) < 5


REPLIES = (
    *(phone_messages, finnhub_replies, alpaca_mcp_replies, model_endpoint_replies),
    *(plugin_replies, websocket_frames),
)
