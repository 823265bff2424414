"""A request as a call of one of the server's tools, and the tool's result as Alpaca's reply."""

import ast
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from mcp.types import CallToolResult, TextContent

from engine.brokers.alpaca.mcp.bars import page_query, with_our_token
from engine.brokers.alpaca.rest import one_line
from engine.brokers.alpaca.wire import Reply, Request
from engine.brokers.protocols import Refused, Unclear
from engine.domain.instrument import AssetClass, instrument_of

_CHAIN, _CONTRACTS, _BARS = "get_option_chain", "get_option_contracts", "get_stock_bars"
_NEWS, _CRYPTO_BARS, _OPTION_BARS = "get_news", "get_crypto_bars", "get_option_bars"
_ORDER_TOOLS = {
    AssetClass.OPTIONS: "place_option_order",
    AssetClass.STOCKS: "place_stock_order",
    AssetClass.CRYPTO: "place_crypto_order",
}
_BY_ROUTE = {
    "GET /v2/account": "get_account_info",
    "GET /v2/account/activities": "get_account_activities",
    "GET /v2/assets/(?P<symbol_or_asset_id>[^/]+)": "get_asset",
    "GET /v2/clock": "get_clock",
    "GET /v2/calendar": "get_calendar",
    "GET /v2/positions": "get_all_positions",
    "GET /v2/orders": "get_orders",
    "GET /v2/orders:by_client_order_id": "get_order_by_client_id",
    "DELETE /v2/orders/(?P<order_id>[^/]+)": "cancel_order_by_id",
    "GET /v2/options/contracts": _CONTRACTS,
    "GET /v1beta1/options/snapshots/(?P<underlying_symbol>[^/]+)": _CHAIN,
    "GET /v1beta1/options/quotes/latest": "get_option_latest_quote",
    "GET /v1beta1/options/bars": _OPTION_BARS,
    "GET /v2/stocks/quotes/latest": "get_stock_latest_quote",
    "GET /v2/stocks/trades/latest": "get_stock_latest_trade",
    "GET /v2/stocks/bars": _BARS,
    "GET /v1beta3/crypto/(?P<loc>us)/latest/quotes": "get_crypto_latest_quote",
    "GET /v1beta3/crypto/(?P<loc>us)/latest/trades": "get_crypto_latest_trade",
    "GET /v1beta3/crypto/us/bars": _CRYPTO_BARS,
    "GET /v1beta1/news": _NEWS,
    "GET /v1/corporate-actions": "get_corporate_actions",
}
_ORDERS, _ALL_BARS = set(_ORDER_TOOLS.values()), {_BARS, _CRYPTO_BARS}
# Those whose replies are large. No exit needs them.
BULKY = frozenset({_CHAIN, _CONTRACTS, _NEWS, _OPTION_BARS, *_ALL_BARS})
PROMPT = frozenset({*_BY_ROUTE.values(), *_ORDERS}) - BULKY
# These report a failure as a success that holds an "error".
_ERROR_IN_DATA = _ORDERS | _ALL_BARS
_HTTP_ERROR = re.compile(r"Error calling tool '\w+': HTTP error (\d{3}):.*?(?: - (.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: dict[str, Any]


def call_for(request: Request) -> Call:
    route = f"{request.method} {request.path}"
    if route == "POST /v2/orders":
        return _order(dict(request.body or {}))
    for pattern, tool in _BY_ROUTE.items():
        if match := re.fullmatch(pattern, route):
            in_path = {name: unquote(text) for name, text in match.groupdict().items()}
            query = page_query(request.params) if tool in _ALL_BARS else request.params
            return Call(tool, {**query, **in_path})
    raise Refused(f"pounce cannot {route} through MCP. Set POUNCE_ALPACA_TRANSPORT=sdk.")


def _order(body: dict[str, Any]) -> Call:
    if "type" not in body:
        raise Refused("The order names no type, and the MCP server would send it at market.")
    asset_class = instrument_of(body.get("legs", [body])[0]["symbol"]).asset_class
    if asset_class is not AssetClass.OPTIONS:
        body.pop("position_intent", None)  # The tool takes none, and Alpaca needs none for shares.
    return Call(_ORDER_TOOLS[asset_class], body)


def reply_from(request: Request, call: Call, result: CallToolResult) -> Reply:
    """Only a status that Alpaca itself gave is passed on. Any other failure is Unclear."""
    if result.is_error:
        said = "".join(part.text for part in result.content if isinstance(part, TextContent))
        if match := _HTTP_ERROR.fullmatch(said):
            return Reply(int(match[1]), _body_in_prose(match[2]))
        raise _unclear(call, said)
    match result.structured_content:
        case {"data": {"error": error}} if call.tool in _ERROR_IN_DATA:
            match error:
                case {"http_status": int(status), "detail": detail} if status >= 400:
                    return Reply(status, detail)
                case {"message": message}:
                    error = message
            raise _unclear(call, error)
        case {"data": {"result": body, **more}} if not more:
            return Reply(200, body)
        case {"data": {"text": text, **more}} if not more:
            return Reply(200, text) if text else Reply(204, None)
        case {"data": dict(body)}:
            paged = call.tool in _ALL_BARS
            return Reply(200, with_our_token(request.params, body) if paged else body)
    raise _unclear(call, "its result holds no data")


def _body_in_prose(text: str | None) -> Any:
    """A JSON body is quoted as Python would print it."""
    try:
        return text and ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _unclear(call: Call, cause: object) -> Unclear:
    return Unclear(
        f"Alpaca's MCP server had no answer to {call.tool} ({one_line(cause)}). "
        "Check the network, and POUNCE_ALPACA_URL if it is set."
    )
