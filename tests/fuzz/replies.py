"""Replies of the services besides the broker. Each is handed to its reader, with no socket."""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from types import SimpleNamespace

from mcp.types import CallToolResult, TextContent

from engine.ai.endpoint import Endpoint
from engine.ai.protocols import Outage
from engine.app.notify.delivery import Button
from engine.app.phone.ntfy import _events_in
from engine.app.phone.state import PhoneState
from engine.brokers.alpaca.mcp.tools import call_for, reply_from
from engine.brokers.alpaca.wire import Request
from engine.brokers.finnhub import Finnhub
from engine.brokers.protocols import BrokerError
from engine.common.errors import PounceError
from tests.fuzz.damage import damaged_document, damaged_json, damaged_text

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


REPLIES = phone_messages, finnhub_replies, alpaca_mcp_replies, model_endpoint_replies
