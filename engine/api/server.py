"""The control API's server, on loopback and on the engine's own loop."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext

import uvicorn

from engine.api.calls import Call
from engine.api.connections import Connection
from engine.api.events import EventStreams
from engine.api.routes import Routes
from engine.api.tokens import operator_token
from engine.common.errors import BadInput
from engine.ledger.ledger import Ledger

# Each holds a file from when it is accepted, a few turns of the loop before it can be counted.
_ACCEPTED_AT_ONCE = 2
_QUEUED = 4096  # by the system, at no cost in files


class ControlServer:
    """It holds its port from the start, so that its address is known before it serves."""

    def __init__(self, port: int = 0, token: str | None = None) -> None:
        self.token = operator_token(token)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise BadInput(
                f"The API cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Set POUNCE_API_PORT to another, or to 0 for any free one."
            ) from error
        # Or a reply, which is sent in two parts, may wait 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    @asynccontextmanager
    async def serving(self, call: Call, ledger: Ledger | None = None) -> AsyncIterator[None]:
        events = EventStreams(ledger) if ledger else None
        config = uvicorn.Config(
            Routes(call, self.token, events),
            log_config=None,
            log_level="error",
            access_log=False,
            http=Connection,
            backlog=_ACCEPTED_AT_ONCE,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_graceful_shutdown=2,
        )
        server = _Uvicorn(config)
        task = asyncio.create_task(server.serve([self._socket]))
        try:
            with events.following() if events else nullcontext():
                yield
        finally:
            server.stopping.set()
            await task
            self._socket.close()


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second, to renew the date and see whether to stop."""
        await self.stopping.wait()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio has one number for how many it accepts at once and how many may queue."""
        await super().startup(sockets)
        for each in sockets or ():
            each.listen(_QUEUED)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the engine's: it must cancel its entries before anything shuts down."""
        yield
