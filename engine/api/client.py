"""A blocking client of the control API. It imports little, since every command starts with it."""

from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec.structs import asdict

from engine.api.capability import A, Capability, NeedsConfirmation, R
from engine.common.errors import UNDECODABLE, BadInput, NoEngine, PounceError

# A numpy scalar passes for a float everywhere but here.
to_json = msgspec.json.Encoder(enc_hook=lambda scalar: scalar.item()).encode


@dataclass(frozen=True, slots=True)
class Problem:
    """The body of every reply but a 200. A 428 asks for confirmation, by `word` if it has one."""

    error: str
    word: str = ""


def route(capability: Capability[Any, Any]) -> tuple[str, str]:
    """Its method and path. A GET takes its arguments in the query string, a POST as JSON."""
    return "POST" if capability.takes_json else "GET", f"/v1/{capability.name}"


@dataclass(frozen=True, slots=True)
class Client:
    """Each call has its own connection, so threads may share a client."""

    url: str
    token: str = field(repr=False)

    def call(self, capability: Capability[A, R], args: A) -> R:
        status, body = self._exchange(capability, args)
        try:
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=capability.result)
            problem = msgspec.json.decode(body, type=Problem)
        except UNDECODABLE as error:
            raise PounceError(
                f"The engine's reply to `{capability.name}` cannot be read ({error}). "
                "If pounce was upgraded, restart the engine."
            ) from error
        if status == HTTPStatus.PRECONDITION_REQUIRED:
            raise NeedsConfirmation(problem.error, problem.word)
        if status == HTTPStatus.UNAUTHORIZED:
            raise NoEngine(
                f"The engine at {self.url} refused the token. If it has just restarted, try again. "
                "If POUNCE_API_TOKEN is set, it must be what `pounce-console token` prints."
            )
        raise (BadInput if status == HTTPStatus.BAD_REQUEST else PounceError)(problem.error)

    def _exchange(self, capability: Capability[Any, Any], args: Any) -> tuple[int, bytes]:
        method, path = route(capability)
        given = {name: value for name, value in asdict(args).items() if value is not None}
        body = None
        if method == "POST":
            body = to_json(given)
        else:
            path += "?" + urlencode(given)
        deadline_s = capability.deadline_s
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=deadline_s)
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        except ConnectionRefusedError as error:
            raise NoEngine(f"No engine listens at {self.url}.") from error
        except (OSError, HTTPException) as error:
            late = isinstance(error, TimeoutError)
            cause = f"did not answer in {deadline_s:.0f} s" if late else "dropped the connection"
            doubt = (
                f" `{capability.name}` may still take effect."
                if capability.kind == "command"
                else ""
            )
            raise NoEngine(f"The engine at {self.url} {cause}.{doubt}") from error
        finally:
            connection.close()
