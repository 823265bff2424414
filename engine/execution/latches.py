"""What stops entries: the five latches, shadow scopes, and the trades that were denied today.

Each is independent of the others, and kept across restarts.
"""

from collections.abc import Callable
from datetime import date
from typing import Literal, NamedTuple

from engine.common.kill_switch import KillSwitch
from engine.domain.event import LATCH_OFF, LATCH_ON
from engine.domain.scope import Scope
from engine.domain.structure import Structure
from engine.ledger.codec import storable
from engine.ledger.database import LedgerError
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger

Latch = Literal["shadow", "pause", "breaker", "drift", "kill"]


class _Denial(NamedTuple):
    day: date
    underlying: str
    structure: Structure
    lane: str = ""  # Empty in an older ledger, where it bound every lane.


class Latches:
    def __init__(
        self, ledger: Ledger, kill_switch: KillSwitch, shadow: bool | None, journal: Journal
    ) -> None:
        self._ledger = ledger
        self._kill_switch = kill_switch
        self._shadow = shadow
        self._journal = journal
        self._reasons: dict[Latch, str] = {}
        # In shadow whether or not the shadow latch, which covers everything, is set.
        self.scopes: tuple[Scope, ...] = ()
        self._denials: list[_Denial] = []
        # Told which latch moved, and whether it is now set.
        self.listeners: list[Callable[[Latch, bool], None]] = []

    async def load(self) -> None:
        try:
            stored = await self._ledger.read.state("latches", dict[Latch, str])
            self._reasons = stored or {}
            self.scopes = await self._ledger.read.state("shadow scopes", tuple[Scope, ...]) or ()
        except LedgerError:
            self.set("shadow", "the ledger no longer says what was in shadow mode")
            raise
        if self._shadow:
            self.set("shadow", "POUNCE_SHADOW is true")
        elif stored is None and self._shadow is None:
            self.set("shadow", "a new account starts in shadow mode; `shadow off` ends it")
        self._ledger.save_state("latches", self._reasons)
        self._denials = await self._ledger.read.state("denials", list[_Denial]) or []

    def read(self) -> dict[Latch, str]:
        """Those that are set, and why. The kill switch is read from its file each time."""
        switch = self._kill_switch
        if switch.is_set and "kill" not in self._reasons:
            self._move("kill", switch.reason or "the kill switch was fired")
        return dict(self._reasons)

    @property
    def halted(self) -> bool:
        return "kill" in self.read()

    def shadowed(self, lane: str, symbol: str | None) -> bool:
        """With no symbol, whether the whole lane is."""
        return "shadow" in self._reasons or any(each.covers(lane, symbol) for each in self.scopes)

    def shadow(self, scope: Scope, on: bool) -> None:
        others = tuple(each for each in self.scopes if each != scope)
        self.scopes = (*others, scope) if on else others
        self._ledger.save_state("shadow scopes", self.scopes)

    def denied(self, today: date, lane: str | None = None) -> tuple[tuple[str, Structure], ...]:
        """By underlying and structure, so that a denied trade cannot come back one strike away."""
        own = (each for each in self._denials if lane is None or each.lane in ("", lane))
        return tuple((each.underlying, each.structure) for each in own if each.day == today)

    def deny(self, today: date, underlying: str, structure: Structure, lane: str = "") -> None:
        kept = [each for each in self._denials if each.day == today]
        self._denials = [*kept, _Denial(today, underlying, structure, lane)]
        self._ledger.save_state("denials", self._denials)

    def set(self, latch: Latch, reason: str) -> None:
        try:
            if latch == "kill":
                self._kill_switch.set(reason)
        finally:
            # A disk that refuses the file must not keep this engine from halting.
            if latch not in self._reasons:
                self._move(latch, reason)

    def restate(self, latch: Latch, reason: str) -> None:
        if self._reasons.get(latch, reason) != reason:
            self._reasons[latch] = storable(reason)
            self._ledger.save_state("latches", self._reasons)

    def clear(self, latch: Latch) -> None:
        if latch == "kill":
            self._kill_switch.clear()
        if latch in self._reasons:
            self._move(latch, None)

    def _move(self, latch: Latch, reason: str | None) -> None:
        if reason is None:
            del self._reasons[latch]
        else:
            self._reasons[latch] = storable(reason)
        self._ledger.save_state("latches", self._reasons)
        text = LATCH_OFF.format(latch) if reason is None else LATCH_ON.format(latch, reason)
        self._journal.note("engine", text)
        for listener in self.listeners:
            listener(latch, reason is not None)
