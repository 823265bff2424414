"""Queries that run in the background, so that a pane never waits for the engine."""

from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import Struct

from console.draw.line import BLANK, Line, say
from console.widgets.canvas import Canvas, Changed
from engine.api.views import Board
from engine.common.errors import PounceError

if TYPE_CHECKING:
    from engine.api.registry import Capability

A = TypeVar("A", bound=Struct)
R = TypeVar("R")

_AGEING_S = 600
_RISK_S = 2


class EngineQuery(Generic[A, R]):
    """One call is in flight at a time, so a busy engine is never queued up behind."""

    def __init__(
        self, owner: Canvas, capability: "Capability[A, R]", arrived: Callable[[A, R], None]
    ) -> None:
        self._owner, self._capability, self._arrived = owner, capability, arrived
        self._asked: Hashable = None
        self.busy = False
        self.problem = ""
        self.answered: A | None = None  # what was asked when the last answer or problem came

    @property
    def failure(self) -> Line:
        """The problem, for the corner of a pane that goes on showing an earlier answer."""
        return say(f"✗ {self.problem}", "bad") if self.problem else BLANK

    def want(self, args: A, version: Hashable = None) -> None:
        """Ask, unless these arguments were last asked at this version of the engine's state."""
        feed = self._owner.feed
        asking = args, version, feed.connections, self._owner.reloads
        if feed.live and not self.busy and asking != self._asked:
            self._asked, self.busy = asking, True
            self._owner.run_worker(self._receive(args, feed.call(self._capability, args)))

    def skip(self, args: A, version: Hashable) -> None:
        """Take these arguments as asked, since the last answer holds for them too."""
        self._asked = args, version, self._owner.feed.connections, self._owner.reloads

    async def _receive(self, args: A, reply: Awaitable[R]) -> None:
        try:
            self._arrived(args, await reply)
            self.problem = ""
        except PounceError as error:
            self.problem = str(error)
        self.busy, self.answered = False, args
        self._owner.post_message(Changed(self._owner))


class LatestQuery(EngineQuery[A, R]):
    """A query that keeps only its latest answer."""

    def __init__(self, owner: Canvas, capability: "Capability[A, R]") -> None:
        super().__init__(owner, capability, self._keep)
        self.answer: R | None = None

    def _keep(self, _: A, answer: R) -> None:
        self.answer = answer


def every(board: Board, real_s: float) -> float:
    """A version that changes this often, however fast a demo's clock runs."""
    return board.status.now.timestamp() / max(board.status.speed, 1) // real_s


def research_version(board: Board) -> Hashable:
    """Research changes by events, and also as notes and readings grow old."""
    return board.last_event, board.status.now.timestamp() // _AGEING_S


def risk_version(board: Board) -> Hashable:
    """Risk changes with each fill, and with prices, which need not be followed tick by tick."""
    return board.last_event, every(board, _RISK_S)
