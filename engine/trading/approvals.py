"""Trades that wait for the operator. An approval is for the exact order shown, and works once."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Protocol

from engine.brokers.protocols import BrokerError
from engine.common.clock import Clock
from engine.common.errors import BadInput, PounceError
from engine.domain.decision import Status
from engine.domain.instrument import asked_qty
from engine.domain.order import Order
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.quantity import qty_text
from engine.domain.scope import EVERYTHING, Scope
from engine.execution.entries import Regate
from engine.execution.latches import Latches
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger

REQUOTE_S = 5
_REQUOTE_EACH_S = 2.5  # so that many parked trades cannot spend the data plan's requests
_IDLE_S = 3600
_PARKED_STATE_AGE_S = 60


class OpensTrades(Protocol):
    async def open(self, trade: ParkedTrade) -> Order | None: ...


class Approvals:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        ledger: Ledger,
        journal: Journal,
        latches: Latches,
        entries: OpensTrades,
        regate: Regate,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._ledger = ledger
        self._journal = journal
        self._latches = latches
        self._entries = entries
        self._regate = regate
        self._has_parked = asyncio.Event()
        self.parked: dict[int, ParkedTrade] = {}
        self.expiries: dict[int, datetime] = {}
        self.listeners: list[Callable[[ParkedTrade, Status], None]] = []  # told how each ends
        self.answers = 0  # approvals and denials since the start

    async def load(self) -> None:
        read = self._ledger.read
        expiries = await read.state("parked", dict[int, datetime]) or {}
        decisions = await read.decisions(list(expiries))
        with read.explained():
            self.parked = {id: ParkedTrade.of(decisions[id]) for id in expiries}
        self.expiries = expiries

    def park(self, trade: ParkedTrade) -> None:
        wait = timedelta(seconds=self._policy().park_expiry_s)
        self.parked[trade.id] = trade
        self._has_parked.set()
        self.expiries[trade.id] = self._clock.now() + wait
        self._ledger.save_state("parked", self.expiries)

    def resolve(self, id: int, status: Status, reason: str) -> None:
        if trade := self.parked.pop(id, None):
            del self.expiries[id]
            self.answers += status in (Status.APPROVED, Status.DECLINED)
            self._ledger.save_state("parked", self.expiries)
            self._journal.restate(id, status, reason)
            for listener in self.listeners:
                listener(trade, status)

    def void(self, reason: str, scope: Scope = EVERYTHING) -> list[int]:
        """Void the parked trades of a lane or a symbol, or all. Returns their ids."""
        ids = [
            id
            for id, each in self.parked.items()
            if scope.covers(each.decision.lane, each.proposal.underlying)
        ]
        for id in ids:
            self.resolve(id, Status.VOIDED, reason)
        return ids

    def expire(self) -> None:
        for id, expiry in list(self.expiries.items()):
            if self._clock.now() >= expiry:
                self.resolve(id, Status.EXPIRED, "nobody approved it in time")

    def waiting(self, id: int) -> ParkedTrade:
        self._latches.read()
        self.expire()
        if id not in self.parked:
            raise PounceError(f"#{id} is not parked. `decision {id}` says what became of it.")
        return self.parked[id]

    async def cycle(self) -> None:
        if not self.parked:
            self._has_parked.clear()
            await self._clock.wait(self._has_parked, _IDLE_S)
            await self._clock.sleep(REQUOTE_S)
        self.expire()
        for trade in list(self.parked.values()):
            try:
                fresh = await self._regate(trade, _PARKED_STATE_AGE_S)
            except BrokerError:
                continue  # Its age shows that it is stale, and an approval would requote it.
            if trade.id in self.parked:
                self.parked[trade.id] = fresh
        await self._clock.sleep(max(REQUOTE_S, _REQUOTE_EACH_S * len(self.parked)))

    async def approve(self, id: int, terms: str, number: float | None, by: str) -> Order | None:
        """Run the gates on fresh data and send it. If they object, it stays parked.

        If they only wait for better quotes, it is approved, and there is no order yet.
        """
        trade = self.waiting(id)
        if terms != trade.terms:
            raise PounceError(f"#{id} is not the order that you were shown. Look at it again.")
        qty = asked_qty(number, trade.proposal.qty, trade.proposal.asset, "It can only be lowered")
        if trade.rolled and qty < trade.proposal.qty:
            raise BadInput("A position is rolled whole. Close a part of it first.")
        trade = await self._regate(replace(trade, proposal=replace(trade.proposal, qty=qty)), 0)
        self.waiting(id)  # A latch, the clock or another approval may have come first.
        is_trial = trade.decision.is_trial
        if self._latches.shadowed(trade.decision.lane, trade.proposal.underlying) and not is_trial:
            self.resolve(id, Status.VOIDED, "stopped by shadow")
            raise PounceError(f"Nothing was sent. #{id} is in shadow mode.")
        if (allowed := trade.verdict.approvable_qty) < qty:
            lower = f" --qty {qty_text(allowed)} would pass." if allowed else ""
            raise PounceError(f"Nothing was sent. {trade.verdict.objection}.{lower}")
        self.resolve(id, Status.APPROVED, f"{qty_text(qty)} approved by {by}")
        if not (trade.rolled or is_trial):
            self._journal.count(trade.decision.lane, "approved")
        return await self._entries.open(trade)
