"""Serves a simulator as Alpaca's two APIs and its streams, on one loopback port."""

import asyncio
import secrets
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import date
from typing import Any, Literal, cast

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute

from engine.brokers.alpaca.wire import Request
from engine.common.clock import Clock
from engine.common.errors import UNDECODABLE, BadInput
from engine.simulator.noise import FREE_FEED
from engine.simulator.scenarios import SCENARIOS
from engine.simulator.simulator import Simulator
from engine.simulator.sockets import Sockets

_HOST = "127.0.0.1"
_DATA_PATHS = ("/v1/", "/v1beta", "/v2/stocks/")
_KEY_HEADERS = ("apca-api-key-id", "apca-api-secret-key")
_LARGEST_BODY_BYTES = 65_536


def serve(
    port: int,
    seed: int = 0,
    ready: Callable[[str, str], None] | None = None,
    scenario: str | None = None,
    clean_quotes: bool = False,
) -> None:
    """Serve at real speed until SIGTERM or Ctrl+C. `ready` gets the URL and the account number."""
    chosen = SCENARIOS.get(scenario or "")
    if chosen and (chosen.reviewer or chosen.first_order_late_s):
        raise BadInput(f"The scenario {scenario} plays only in the demo. Use it with --demo.")

    async def until_stopped() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        # The account starts afresh, so it must never match the ledger of an earlier one.
        account = f"SIM{secrets.token_hex(4).upper()}"
        noise = None if clean_quotes else FREE_FEED
        simulator = Simulator(seed, scenario=scenario, account_number=account, noise=noise)
        async with serving(simulator, Clock(simulator.opens_at), port) as url:
            if ready:
                ready(url, simulator.account.number)
            await stop.wait()

    asyncio.run(until_stopped())


@asynccontextmanager
async def serving(
    simulator: Simulator, clock: Clock, port: int = 0, tick_s: float = 1.0
) -> AsyncIterator[str]:
    """Serve on the running loop, giving the URL. Change the simulator only from that loop."""
    config = uvicorn.Config(
        _app(simulator, clock, tick_s),
        ws="websockets-sansio",
        ws_max_size=_LARGEST_BODY_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_keep_alive=600,
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    with _listen(port) as listener:
        url = f"http://{_HOST}:{listener.getsockname()[1]}"
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            server.should_exit = True
            await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to whoever runs the loop."""
        yield


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise BadInput(
            f"Cannot listen on {_HOST}:{port}: {error}.\nUse another --port, or 0 for a free one."
        ) from error
    # Connections inherit this. Without it, a reply sent in two parts waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _app(simulator: Simulator, clock: Clock, tick_s: float) -> Starlette:
    async def rest(http: HttpRequest) -> Response:
        if not all(http.headers.get(name) for name in _KEY_HEADERS):
            return JSONResponse({"message": "unauthorized."}, 401)
        path = http.scope["path"]
        request = Request(
            "data" if path.startswith(_DATA_PATHS) else "trading",
            cast("Literal['GET', 'POST', 'DELETE']", http.method),
            path,
            dict(http.query_params),
            await _json_body(http),
        )
        reply = simulator.handle(request, clock.now())
        content = None if reply.body is None else msgspec.json.encode(reply.body)
        return Response(content, reply.status, reply.headers, "application/json")

    async def earnings(http: HttpRequest) -> Response:
        """Finnhub's calendar, for one symbol."""
        symbol, events = http.query_params.get("symbol", ""), simulator.market.events
        try:
            span = [date.fromisoformat(http.query_params.get(name, "")) for name in ("from", "to")]
        except ValueError:
            return JSONResponse({"error": "from and to must be dates."}, 422)
        days = events.reports(symbol, *span) if events else ()
        rows = [{"symbol": symbol, "date": str(day), "hour": "amc"} for day in days]
        return JSONResponse({"earningsCalendar": rows})

    sockets = Sockets(simulator, clock, tick_s)
    return Starlette(
        routes=[
            WebSocketRoute("/stream", sockets.orders),
            WebSocketRoute("/v1beta1/{feed}", sockets.options),
            WebSocketRoute("/v1beta3/crypto/{feed}", sockets.crypto),
            WebSocketRoute("/v2/{feed}", sockets.stocks),
            Route("/calendar/earnings", earnings),
            Route("/{path:path}", rest, methods=["GET", "POST", "DELETE"]),
        ]
    )


async def _json_body(http: HttpRequest) -> dict[str, Any] | None:
    """None for no body, and for one that is too long or not a JSON object."""
    body = b""
    with suppress(*UNDECODABLE, ClientDisconnect):
        async for chunk in http.stream():
            body += chunk
            if len(body) > _LARGEST_BODY_BYTES:
                return None
        return msgspec.json.decode(body, type=dict[str, Any])
    return None
