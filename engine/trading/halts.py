"""What becomes of the work in progress when a latch is set or cleared, or the engine stops."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from engine.common.errors import PounceError
from engine.execution.book import PositionBook
from engine.execution.broker_stops import BrokerStops
from engine.execution.entries import Entries
from engine.execution.latches import Latch, Latches
from engine.execution.reconciler import Reconciler
from engine.execution.shadow_book import ShadowBook
from engine.ledger.journal import Journal
from engine.trading.approvals import Approvals
from engine.trading.schedule import Scheduler

_BROKER_WAIT_S, _STOPS_WAIT_S = 8, 3


class Halts:
    def __init__(
        self,
        journal: Journal,
        book: PositionBook,
        shadow_book: ShadowBook,
        latches: Latches,
        reconciler: Reconciler,
        entries: Entries,
        stops: BrokerStops,
        approvals: Approvals,
        scheduler: Scheduler,
    ) -> None:
        self._journal = journal
        self._book = book
        self._shadow_book = shadow_book
        self._latches = latches
        self._reconciler = reconciler
        self._entries = entries
        self._stops = stops
        self._approvals = approvals
        self._scheduler = scheduler

    def on_latch(self, latch: Latch, is_set: bool) -> None:
        if is_set:
            self._halt(latch)
        else:
            self._resume(latch)

    def _halt(self, latch: Latch) -> None:
        self._approvals.void(f"stopped by {latch}")
        self._entries.end_all(f"stopped by {latch}")
        if latch == "kill":
            # Their rules are read afresh after a resume, since the market may have come back.
            for position in list(self._book.open.values()):
                if position.closing and not position.closing.purpose.survives_kill:
                    self._book.put(replace(position, closing=None, roll_by=None))
                elif position.roll_by:
                    self._book.put(replace(position, roll_by=None))

    def _resume(self, latch: Latch) -> None:
        for schedule in self._scheduler.schedules:
            schedule.wake()
        if latch == "breaker":
            self._journal.recovered("breaker")
        elif latch == "kill":
            for id in self._book.open:
                self._journal.recovered(f"held-{id}")
        elif latch == "shadow":
            self._shadow_book.drop_unshadowed(self._latches.shadowed)

    async def wind_down(self) -> None:
        """Cancel entries and rolls, and give what was just bought its stop at the broker."""
        self._entries.shut("the engine was stopped")
        book, held = self._book, self._book.open.values()
        await book.until(lambda: not any(p.pending_qty or p.change for p in held), _BROKER_WAIT_S)
        if any(map(self._stops.is_unprotected, held)):
            with suppress(PounceError, TimeoutError):
                async with asyncio.timeout(_BROKER_WAIT_S):
                    await self._reconciler.sync()
            await book.until(lambda: not any(map(self._stops.is_unprotected, held)), _STOPS_WAIT_S)
