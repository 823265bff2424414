"""An engine that POUNCE_API_URL names, as at the end of `ssh -L`, in place of one found here."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.common.errors import BadInput, PounceError
from engine.settings.sources import Sources

if TYPE_CHECKING:
    from engine.api.client import Client
    from engine.api.registry import Kill

URL, TOKEN = "POUNCE_API_URL", "POUNCE_API_TOKEN"
# The token travels in the clear, so only a tunnel may carry it off this machine.
_LOOPBACK = re.compile(r"http://(?:127\.0\.0\.1|localhost|\[::1\]):([0-9]{1,5})/?")
_GO_THERE = "NOTHING IS CONFIRMED. Run `pounce-console kill` on the engine's own machine."


def is_set(sources: Sources) -> bool:
    return URL in sources


def attach(sources: Sources, wanted: str | None) -> "Client | None":
    if not is_set(sources):
        return None
    from engine.api.client import Client

    url = sources[URL]
    match = _LOOPBACK.fullmatch(url.value)
    if not match or not 0 < int(match[1]) < 2**16:
        raise BadInput(
            f"{URL} (from {url.source}) must be like http://127.0.0.1:8642. "
            "Reach another machine through `ssh -L`."
        )
    if TOKEN not in sources or not re.fullmatch(r"[!-~]+", sources[TOKEN].value):
        raise BadInput(f"{URL} needs {TOKEN}: what `pounce-console token` prints on its machine.")
    client = Client(url.value.rstrip("/"), sources[TOKEN].value)
    if wanted and wanted not in (names := _names(client)):
        raise BadInput(f"{URL} leads to account {names[0]}, not {wanted}. Unset one of the two.")
    return client


def account(client: "Client") -> str:
    return _names(client)[0]


def _names(client: "Client") -> tuple[str, ...]:
    from engine.api import registry
    from engine.common.home import DEMO

    status = client.call(registry.STATUS, registry.Nothing())
    return (status.account, DEMO) if status.demo else (status.account,)


def halt(sources: Sources, args: "Kill", wanted: str | None) -> tuple[str, bool, str] | None:
    """Its account, whether the kill is complete, and what was said. The switch's file is out of
    reach, so only the engine itself can halt."""
    from engine.api.registry import KILL

    done = None
    try:
        client = attach(sources, wanted)
        if client is None:
            return None
        done = client.call(KILL, args)
        return account(client), done.complete, done.message
    except PounceError as error:
        said = done.message if done else f"{error}\n{_GO_THERE}"
        return f"at {URL}", done is not None and done.complete, said


@dataclass(frozen=True, slots=True)
class RemoteLink:
    client: "Client"
    owns_demo = False

    def connect(self) -> "Client":
        return self.client

    def halt_offline(self, why: str) -> str:
        raise PounceError(f"The engine at {self.client.url} does not answer. {_GO_THERE}")

    def close(self) -> None:
        """The engine and the tunnel are not this console's."""
