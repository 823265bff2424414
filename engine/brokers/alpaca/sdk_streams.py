"""One connection to a stream, through alpaca-py's stream classes.

They connect, sign in, subscribe and dispatch. Their own loop is not run: it reconnects in
silence, only logs the server's errors, and blocks when a subscription changes on its thread.
"""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from alpaca.data.enums import DataFeed, OptionsFeed
from alpaca.data.live.crypto import CryptoDataStream
from alpaca.data.live.option import OptionDataStream
from alpaca.data.live.stock import StockDataStream
from alpaca.trading.stream import TradingStream
from websockets.exceptions import WebSocketException
from websockets.legacy.client import WebSocketClientProtocol
from websockets.legacy.exceptions import RedirectHandshake

from engine.brokers.alpaca.rest import CRYPTO_API, KEYS_REFUSED, one_line
from engine.brokers.alpaca.wire import Subscriber
from engine.brokers.protocols import BrokerError, Channel, KeysRefused, Refused, Unclear

FOLLOW_EVERY_S = 0.25

_FIXES = {
    "connection limit": "Another program is using this feed with these keys: stop it.",
    "insufficient subscription": "The free plan's feeds are iex and indicative.",
}

# At debug level the library logs every frame, and the first one holds the keys.
_SILENT = logging.getLogger(f"{__name__}.frames")
_SILENT.disabled = True


class _NoRedirects(WebSocketClientProtocol):
    async def handshake(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().handshake(*args, **kwargs)
        except RedirectHandshake:
            raise ConnectionError("a redirect would take the keys elsewhere") from None


class SdkStreams:
    def __init__(
        self,
        key: str,
        secret: str,
        base: str | None,
        stock_feed: str,
        option_feed: str,
        deadline_s: float,
    ) -> None:
        self._keys = key, secret
        self._base = base and base.replace("http", "ws", 1)
        self._stock_feed = DataFeed(stock_feed)
        self._option_feed = OptionsFeed(option_feed)
        self._deadline_s = deadline_s

    async def hold(self, channel: Channel, subscriber: Subscriber) -> None:
        if channel == "orders":
            await self._orders(subscriber)
        else:
            await self._quotes(channel, subscriber)

    def _options(self, path: str) -> dict[str, Any]:
        return {
            "raw_data": True,
            "url_override": self._base and self._base + path,
            "websocket_params": {
                "create_protocol": _NoRedirects,
                "logger": _SILENT,
                "ping_interval": self._deadline_s,
                "ping_timeout": self._deadline_s,
                "close_timeout": 0.25,
                "max_queue": 1024,
            },
        }

    @asynccontextmanager
    async def _connection(self, channel: Channel, sdk: Any) -> AsyncIterator[Any]:
        try:
            try:
                async with asyncio.timeout(self._deadline_s):
                    await sdk._start_ws()
            except Exception as error:  # the SDK indexes into whatever the server greets it with
                raise _not_opened(channel, error) from None
            yield sdk._ws
        except (WebSocketException, OSError):
            raise Unclear(f"The connection to Alpaca's {channel} stream was lost.") from None
        finally:
            await sdk.close()

    async def _orders(self, subscriber: Subscriber) -> None:
        async def on_event(frame: dict[str, Any]) -> None:
            subscriber.message(frame.get("data", {}))

        sdk = TradingStream(*self._keys, paper=True, **self._options("/stream"))
        sdk.subscribe_trade_updates(on_event)
        async with self._connection("orders", sdk) as socket:
            while True:
                frame = _json_frame(await socket.recv())
                # No event is missed from here on, so it is now safe to catch up by polling.
                if frame.get("stream") == "listening":
                    subscriber.connected()
                await sdk._dispatch(frame)

    async def _quotes(self, channel: Channel, subscriber: Subscriber) -> None:
        async def on_quote(message: Any) -> None:
            subscriber.message(message)

        sdk = self._quote_stream(channel)
        subscribed: frozenset[str] = frozenset()
        async with self._connection(channel, sdk) as socket:
            subscriber.connected()
            while True:
                if (wanted := subscriber.symbols()) != subscribed:
                    # It unsubscribes first, so that the count never passes the plan's limit.
                    gone, new = sorted(subscribed - wanted), sorted(wanted - subscribed)
                    sdk.unsubscribe_quotes(*gone)
                    await sdk._send_unsubscribe_msg("quotes", gone)
                    if new:
                        sdk.subscribe_quotes(on_quote, *new)
                        await sdk._send_subscribe_msg()
                    subscribed = wanted
                for message in await _next_messages(socket):
                    if message.get("T") == "error":
                        raise _refusal(channel, message.get("msg"))
                    if message.get("T") == "q" and isinstance(message.get("S"), str):
                        await sdk._dispatch(message)

    def _quote_stream(
        self, channel: Channel
    ) -> OptionDataStream | StockDataStream | CryptoDataStream:
        if channel == "crypto":
            return CryptoDataStream(*self._keys, **self._options(CRYPTO_API))
        if channel == "options":
            options = self._options(f"/v1beta1/{self._option_feed.value}")
            return OptionDataStream(*self._keys, feed=self._option_feed, **options)
        options = self._options(f"/v2/{self._stock_feed.value}")
        return StockDataStream(*self._keys, feed=self._stock_feed, **options)


def _json_frame(data: str | bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(frame := json.loads(data), dict):
            return frame
    return {}


async def _next_messages(socket: Any) -> list[dict[str, Any]]:
    """Empty if a frame is slow to come or cannot be read."""
    with suppress(TimeoutError, msgspec.DecodeError, ValueError, TypeError, RecursionError):
        async with asyncio.timeout(FOLLOW_EVERY_S):
            frame = msgspec.msgpack.decode(await socket.recv())
        return [message for message in frame if isinstance(message, dict)]
    return []


def _not_opened(channel: Channel, error: Exception) -> BrokerError:
    # The SDK reports the server's own refusal as a plain ValueError.
    if type(error) is not ValueError:
        return Unclear(f"Alpaca's {channel} stream could not be opened. Check the network.")
    if str(error) in ("auth failed", "failed to authenticate"):
        return KeysRefused(KEYS_REFUSED)
    return _refusal(channel, error)


def _refusal(channel: Channel, reason: object) -> Refused:
    said = one_line(reason)
    fixes = [fix for cause, fix in _FIXES.items() if cause in said]
    return Refused(" ".join([f"Alpaca refused the {channel} stream: {said}.", *fixes]))
