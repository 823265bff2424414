"""The websocket protocols of Alpaca's order stream and its quote streams."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from engine.brokers.protocols import Channel
from engine.common.clock import Clock
from engine.common.errors import UNDECODABLE
from engine.simulator.feeds import Feed, StreamError
from engine.simulator.simulator import Simulator

_FREE_FEEDS = {"options": "indicative", "stocks": "iex", "crypto": "us"}
_SERVICE_RESTART = 1012

Messages = list[dict[str, Any]]


class _Login(msgspec.Struct):
    key_id: str = ""
    secret_key: str = ""
    streams: list[str] = []


class _Command(msgspec.Struct):
    """Anything that a client says, on any of the streams."""

    action: str
    key: str = ""
    secret: str = ""
    data: _Login = msgspec.field(default_factory=_Login)
    quotes: list[str] = []

    @property
    def logs_in(self) -> bool:
        keys = (self.key and self.secret) or (self.data.key_id and self.data.secret_key)
        return self.action in ("auth", "authenticate") and bool(keys)


class _Connection:
    """One socket, in one encoding."""

    def __init__(self, socket: WebSocket, encoding: Literal["msgpack", "text", "binary"]) -> None:
        self._socket = socket
        self._encoding = encoding

    async def send(self, message: object) -> None:
        if self._encoding == "text":
            await self._socket.send_text(msgspec.json.encode(message).decode())
        else:
            codec = msgspec.msgpack if self._encoding == "msgpack" else msgspec.json
            await self._socket.send_bytes(codec.encode(message))

    async def receive(self) -> _Command:
        """What cannot be read comes back as a command with no action."""
        frame = await self._socket.receive()
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(frame["code"])
        codec = msgspec.msgpack if self._encoding == "msgpack" else msgspec.json
        try:
            content = frame.get("bytes") or (frame.get("text") or "").encode()
            command: _Command = codec.decode(content, type=_Command)
        except UNDECODABLE:
            return _Command("")
        return command

    async def send_error(self, error: StreamError) -> None:
        await self.send([{"T": "error", "code": error.code, "msg": str(error)}])


class Sockets:
    def __init__(self, simulator: Simulator, clock: Clock, tick_s: float) -> None:
        self._simulator = simulator
        self._clock = clock
        self._tick_s = tick_s

    async def orders(self, socket: WebSocket) -> None:
        await socket.accept()
        with suppress(WebSocketDisconnect):
            with suppress(StreamError):
                await self._orders(_Connection(socket, "binary"))
            await socket.close(_SERVICE_RESTART)

    async def options(self, socket: WebSocket) -> None:
        await self._quote_stream(socket, "options")

    async def stocks(self, socket: WebSocket) -> None:
        await self._quote_stream(socket, "stocks")

    async def crypto(self, socket: WebSocket) -> None:
        await self._quote_stream(socket, "crypto")

    async def _orders(self, connection: _Connection) -> None:
        allowed = (await connection.receive()).logs_in
        verdict = {"action": "authenticate", "status": "authorized" if allowed else "unauthorized"}
        if not allowed:
            await connection.send({"stream": "authorization", "data": verdict})
            return
        streams: list[str] = []

        async def on_command(command: _Command) -> None:
            if command.action == "listen":
                streams[:] = {"trade_updates"} & set(command.data.streams)
                await connection.send({"stream": "listening", "data": {"streams": streams}})

        async def deliver(events: Messages) -> None:
            for event in events if streams else ():
                await connection.send({"stream": "trade_updates", "data": event})

        with self._simulator.connect("orders", self._clock.now()) as feed:
            await connection.send({"stream": "authorization", "data": verdict})
            await self._run(connection, feed, on_command, deliver)

    async def _quote_stream(self, socket: WebSocket, channel: Channel) -> None:
        packed = socket.headers.get("content-type") == "application/msgpack"
        connection = _Connection(socket, "msgpack" if packed else "text")
        await socket.accept()
        with suppress(WebSocketDisconnect):
            try:
                if channel == "options" and not packed:
                    raise StreamError(412, "option messages are only available in MsgPack format")
                await connection.send([{"T": "success", "msg": "connected"}])
                if not (await connection.receive()).logs_in:
                    raise StreamError(401, "not authenticated")
                if socket.path_params["feed"] != _FREE_FEEDS[channel]:
                    raise StreamError(409, "insufficient subscription")
                with self._simulator.connect(channel, self._clock.now()) as feed:
                    await connection.send([{"T": "success", "msg": "authenticated"}])
                    await self._quotes(connection, feed, packed)
            except StreamError as error:
                await connection.send_error(error)
                await socket.close()

    async def _quotes(self, connection: _Connection, feed: Feed, packed: bool) -> None:
        async def on_command(command: _Command) -> None:
            try:
                feed.follow(_subscription(set(feed.symbols), command))
            except StreamError as error:
                await connection.send_error(error)
            else:
                await connection.send([{"T": "subscription", "trades": [], "quotes": feed.symbols}])
                feed.wake.set()

        async def deliver(quotes: Messages) -> None:
            # In msgpack a time is a timestamp, not text.
            if packed:
                quotes = [{**quote, "t": datetime.fromisoformat(quote["t"])} for quote in quotes]
            await connection.send(quotes)

        await self._run(connection, feed, on_command, deliver)

    async def _run(
        self,
        connection: _Connection,
        feed: Feed,
        on_command: Callable[[_Command], Awaitable[None]],
        deliver: Callable[[Messages], Awaitable[None]],
    ) -> None:
        """Listen and send together, until the client leaves or the feed is cut."""

        async def listen() -> None:
            while True:
                await on_command(await connection.receive())

        async def send() -> None:
            while True:
                if messages := self._simulator.poll(feed, self._clock.now()):
                    await deliver(messages)
                await self._clock.wait(feed.wake, self._simulator.rest_s(feed, self._tick_s))

        tasks = [asyncio.create_task(listen()), asyncio.create_task(send())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


def _subscription(symbols: set[str], command: _Command) -> set[str]:
    if command.action not in ("subscribe", "unsubscribe"):
        raise StreamError(400, "invalid syntax")
    if command.action == "unsubscribe":
        return symbols - set(command.quotes)
    if "*" in command.quotes:
        raise StreamError(405, "symbol limit exceeded")
    return symbols | set(command.quotes)
