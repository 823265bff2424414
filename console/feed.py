"""The console's connection to the engine: the latest board, its age, and every other call."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol, TypeVar

from engine.api.views import Board
from engine.common.errors import NoEngine, PounceError

# The first frame need not wait for the client, with its HTTP and TLS, or the registry's types.
if TYPE_CHECKING:
    from engine.api.client import Client
    from engine.api.registry import A, Capability, R

T = TypeVar("T")

# The engine answers a poll within a second, so this much silence means that it is hung.
SILENCE_S = 3.0
RETRY_S = 0.25
NO_ANSWER = "The engine does not answer."
NOTHING_DONE = "The engine does not answer, so nothing was done."


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike asyncio.to_thread, a call that hangs does not hold up quitting."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


class EngineConnector(Protocol):
    """Both calls block, so the console makes them in a thread."""

    @property
    def owns_demo(self) -> bool:
        """This console started a demo, which ends when the console does."""

    def connect(self) -> "Client":
        """Find the running engine. Call it again to reconnect: port and token may have changed.

        Raises NoEngine while there is none, after a wait of a second at most for one that is
        starting, so ask again. Any other PounceError says why the engine failed to start.
        """

    def halt_offline(self, why: str) -> str:
        """Set the kill switch and cancel pounce's orders at the broker, without the engine.

        Returns a few lines on what was confirmed and what is still open. Raises PounceError if
        not even the switch could be set.
        """


class BoardFeed:
    def __init__(
        self, connector: EngineConnector, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.connector = connector
        self.board: Board | None = None
        self.trouble = ""  # why the board is not live, if it is not
        self.connections = 0  # counts those made, so that what was read before one is read again
        self._client: Client | None = None
        self._clock = clock
        self._heard_at = clock()

    @property
    def live(self) -> bool:
        return self.board is not None and not self.trouble

    @property
    def silent_s(self) -> float:
        return self._clock() - self._heard_at

    def call(self, capability: "Capability[A, R]", args: "A") -> "asyncio.Future[R]":
        """It is sent at once, so the engine works while the screen is drawn."""
        client = self._client
        if client is None:
            raise NoEngine(NOTHING_DONE)
        return in_thread(lambda: client.call(capability, args))

    async def follow(self, changed: Callable[[], None]) -> None:
        """Keep the board fresh for ever. Raises PounceError only if the engine fails to start."""
        while True:
            try:
                self._client = await in_thread(self.connector.connect)
            except NoEngine as error:
                self._client, self.trouble = None, str(error)
            except PounceError as error:
                if self.board is None or self.connector.owns_demo:
                    raise
                self._client, self.trouble = None, str(error)
            else:
                await self._poll(changed)
            changed()
            await asyncio.sleep(RETRY_S)

    async def _poll(self, changed: Callable[[], None]) -> None:
        """Return when the engine is lost."""
        from engine.api import registry

        version = -1
        while True:
            reply = self.call(registry.BOARD, registry.After(version))
            try:
                while not (await asyncio.wait([reply], timeout=SILENCE_S))[0]:
                    self.trouble = NO_ANSWER
                    changed()
                self.board = reply.result()
            except PounceError as error:
                self.trouble = str(error)
                return
            finally:
                reply.cancel()
            self.connections += version == -1
            version, self.trouble, self._heard_at = self.board.version, "", self._clock()
            changed()
