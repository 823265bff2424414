"""What the phone's link keeps across a restart, and the buttons' tokens that it signs.

It is a private file and no part of the ledger, so that no backup or export holds the signing key,
and a restored ledger does not make old messages new.
"""

import asyncio
import hmac
import re
import secrets
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import cast

import msgspec

from engine.app.notify.delivery import Button, ButtonAction
from engine.common.errors import UNDECODABLE, PounceError
from engine.common.home import write_private

_TOKEN = re.compile(
    r"(?P<signed>(?P<action>approve|deny|close) #(?P<id>[0-9]{1,18}) (?P<account>[\w-]{1,64}) "
    r"(?P<terms>[0-9a-f]{16})\.(?P<expiry>[0-9]{1,11})\.(?P<nonce>[0-9a-f]{16}))"
    r"\.(?P<signature>[0-9a-f]{32})"
)
_MOST_HEARD = 200


class _Stored(msgspec.Struct):
    owner: str = ""
    key: str = msgspec.field(default_factory=secrets.token_hex)
    spent: dict[str, int] = {}  # each used token's nonce, with its expiry
    since: int | None = None  # the server's time from which messages may be unread
    heard: list[str] = []  # the ids of the latest that were read
    day: date | None = None
    messages: int = 0  # on that day


class PhoneState:
    def __init__(self) -> None:
        self._stored = _Stored()
        self._path: Path | None = None
        self._account = ""
        self._writing = asyncio.Lock()

    def load(self, path: Path | None, account: str, owner: str) -> None:
        """It starts afresh with a damaged file, or another `owner`: a new topic or ledger."""
        self._path, self._account = path, account
        self._stored.owner = hmac.digest(b"", owner.encode(), "sha256").hex()
        with suppress(OSError, *UNDECODABLE):
            stored = msgspec.json.decode(path.read_bytes() if path else b"", type=_Stored)
            if stored.owner == self._stored.owner:
                self._stored = stored

    async def save(self) -> None:
        """A full disk has its own alarm, and must not stop a kill."""
        async with self._writing:
            with suppress(PounceError):
                if self._path:
                    body = msgspec.json.encode(self._stored)
                    await asyncio.to_thread(write_private, self._path, body)

    def token(self, button: Button) -> str:
        expiry, nonce = int(button.expires_at.timestamp()), secrets.token_hex(8)
        signed = f"{button.action} #{button.id} {self._account} {button.terms}.{expiry}.{nonce}"
        return f"{signed}.{self._signature(signed)}"

    def _signature(self, signed: str) -> str:
        return hmac.digest(self._stored.key.encode(), signed.encode(), "sha256").hex()[:32]

    def is_token(self, text: str) -> bool:
        return bool(_TOKEN.fullmatch(text))

    def is_for_another_account(self, text: str) -> bool:
        return bool((token := _TOKEN.fullmatch(text)) and token["account"] != self._account)

    def spend(self, text: str, now: datetime) -> Button:
        """The button that a token stands for. It raises unless the token is ours, new and live."""
        token, stored = _TOKEN.fullmatch(text), self._stored
        if not (
            token and hmac.compare_digest(token["signature"], self._signature(token["signed"]))
        ):
            raise PounceError("That button is not one of this engine's.")
        expiry = int(token["expiry"])
        if token["nonce"] in stored.spent:
            raise PounceError(f"That button for #{token['id']} has been used.")
        if now.timestamp() >= expiry:
            raise PounceError(f"That button for #{token['id']} has expired.")
        # A day's grace, so that a clock which is set back revives none.
        stored.spent = {n: at for n, at in stored.spent.items() if at > now.timestamp() - 86_400}
        stored.spent[token["nonce"]] = expiry
        action, expires_at = (
            cast(ButtonAction, token["action"]),
            datetime.fromtimestamp(expiry, UTC),
        )
        return Button(action, int(token["id"]), token["terms"], expires_at)

    @property
    def since(self) -> int | None:
        return self._stored.since

    def read_from(self, time: int) -> None:
        self._stored.since = max(time, self._stored.since or 0)

    def is_new(self, id: str, time: int) -> bool:
        """Whether this message is unread. From now on it is not."""
        stored = self._stored
        if id in stored.heard:
            return False
        stored.heard = [*stored.heard[-_MOST_HEARD:], id]
        self.read_from(time)
        return True

    def count(self, now: datetime, more: int = 0) -> int:
        """The day's messages. The server's day ends at midnight UTC."""
        stored, day = self._stored, now.astimezone(UTC).date()
        stored.messages = more + (stored.messages if stored.day == day else 0)
        stored.day = day
        return stored.messages
