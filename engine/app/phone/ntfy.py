"""One topic on an ntfy server. Its address and token are secrets, so no error quotes them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

import msgspec
import requests
from urllib3.exceptions import HTTPError

from engine.app.notify.delivery import Notice
from engine.common.errors import UNDECODABLE, PounceError
from engine.common.text import plain
from engine.common.threads import UNLOGGED, in_own_thread
from engine.settings.fields import Settings

T = TypeVar("T")

PUBLIC_SERVER = "https://ntfy.sh"
OURS = "pounce"  # the tag of each message that no engine may read as a command
# ntfy and the phones' push services take 4,096 bytes, and the server adds fields of its own.
MOST_BYTES = 3700
_LONGEST_TITLE = 150
_TIMEOUT_S = 10
_SILENCE_S = 120  # The server sends a keepalive every 45 seconds.
_LONGEST_EVENT, _LONGEST_POLL = 65_536, 4_000_000
_SILENT, _USUAL, _HIGH = 1, 3, 4  # ntfy's priorities
_UNREACHABLE = (
    "The server of POUNCE_PHONE_URL could not be reached. Check the address, and the network."
)


class TopicError(PounceError):
    def __init__(self, status: int = 0) -> None:
        self.status = status
        cause = {
            0: _UNREACHABLE,
            401: "The phone's server refused the token. Check POUNCE_PHONE_TOKEN.",
            403: "The phone's topic is locked. Put a token that may read and write it in "
            "POUNCE_PHONE_TOKEN.",
            429: "The phone's server has had too many messages. Wait, or use one of your own.",
        }
        other = f"The phone's server answered HTTP {status}. Check POUNCE_PHONE_URL."
        super().__init__(cause.get(status, other))

    @property
    def refused(self) -> bool:
        """Whether asking again soon could get this address banned."""
        return self.status in (401, 403, 429)


class Event(msgspec.Struct, frozen=True):
    id: str
    time: int  # by the server's clock, in seconds
    event: str  # open, keepalive or message, among others
    message: str = ""
    title: str = ""
    tags: tuple[str, ...] = ()

    @property
    def is_from_phone(self) -> bool:
        """Our own notices have a tag. Those sent through apprise are known by their title."""
        return self.event == "message" and OURS not in self.tags and not self.title.startswith(OURS)


@dataclass(frozen=True, slots=True)
class Topic:
    url: str = field(repr=False)
    token: str = field(default="", repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        url, token = settings.phone_url, settings.phone_token
        if url is None:
            return None
        return cls(url.get_secret_value(), token.get_secret_value() if token else "")

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def encoded(self, notice: Notice, taps: Mapping[str, str], tap_tags: Sequence[str]) -> bytes:
        """As JSON, in which no text can become a header or a button. Long lines are cut to fit."""
        # A tap is itself a message in the topic, and must not ring.
        headers = self._headers | {"X-Priority": str(_SILENT), "X-Firebase": "no"}
        headers |= {"X-Tags": ",".join(tap_tags)} if tap_tags else {}
        loud = taps or notice.tone == "failure"
        message = {
            "topic": self.url.rpartition("/")[2],
            "title": plain(notice.title)[:_LONGEST_TITLE],
            "tags": [OURS],
            "priority": _SILENT if notice.quiet else _HIGH if loud else _USUAL,
            "actions": [
                {"action": "http", "label": label, "method": "POST", "url": self.url}
                | {"headers": headers, "body": body}
                for label, body in taps.items()
            ],
        } | ({"sequence_id": notice.key} if notice.key else {})
        lines = [plain(line[:MOST_BYTES]) for line in notice.lines]
        longest = max(map(len, lines), default=0)
        while True:
            cut = (line if len(line) <= longest else f"{line[:longest]}…" for line in lines)
            body = msgspec.json.encode(message | {"message": "\n".join(cut)})
            if len(body) <= MOST_BYTES or not longest:
                return body
            longest = longest * 9 // 10

    async def publish(
        self, notice: Notice, taps: Mapping[str, str], tap_tags: Sequence[str] = ()
    ) -> None:
        """`taps` has each button's label, and the message that a tap on it sends to the topic."""
        server, body = self.url.rpartition("/")[0], self.encoded(notice, taps, tap_tags)
        await _in_thread(lambda: self._request("POST", f"{server}/", _TIMEOUT_S, body).close())

    async def events(self, since: int | None = None) -> AsyncGenerator[Event]:
        """The `open` event, the messages kept from the time `since`, and then each new one."""
        url = f"{self.url}/json" + ("" if since is None else f"?since={since}")
        reply = await _in_thread(partial(self._request, "GET", url, _SILENCE_S))
        rest = b""
        try:
            while len(rest) < _LONGEST_EVENT:
                if not (read := await _in_thread(partial(reply.raw.read1, _LONGEST_EVENT))):
                    break
                *lines, rest = (rest + read).split(b"\n")
                for event in _events_in(lines):
                    yield event
            raise TopicError
        finally:
            with suppress(OSError, ValueError, RuntimeError):
                reply.raw.shutdown()  # This ends a read that is still waiting.
            in_own_thread(reply.close, UNLOGGED)

    async def kept(self, since: int) -> list[Event]:
        """The messages that the server has kept from that time on. It does not wait for more."""

        def read() -> bytes:
            url = f"{self.url}/json?poll=1&since={since}"
            with self._request("GET", url, _TIMEOUT_S) as reply:
                return reply.raw.read(_LONGEST_POLL)

        return list(_events_in((await _in_thread(read)).split(b"\n")))

    def _request(
        self, method: str, url: str, read_timeout_s: float, body: bytes | None = None
    ) -> requests.Response:
        reply = requests.request(
            method,
            url,
            data=body,
            headers=self._headers | {"Accept-Encoding": "identity"},
            auth=lambda request: request,  # Otherwise a login in ~/.netrc would replace the token.
            timeout=(_TIMEOUT_S, read_timeout_s),
            stream=True,
            allow_redirects=False,
        )
        if reply.status_code != requests.codes.ok:
            reply.close()
            raise TopicError(reply.status_code)
        return reply


def _events_in(lines: Iterable[bytes]) -> Iterator[Event]:
    for line in lines:
        with suppress(*UNDECODABLE):
            yield msgspec.json.decode(line, type=Event)


async def _in_thread(call: Callable[[], T]) -> T:
    try:
        return await asyncio.wrap_future(in_own_thread(call, UNLOGGED))
    except (OSError, ValueError, HTTPError):
        raise TopicError from None
