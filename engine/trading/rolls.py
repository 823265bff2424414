"""Proposes the rolls that positions' plans ask for, and the calls to sell on shares that they keep.

Each goes through the pipeline as an entry does. The monitor closes a position whose roll is late.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from engine.brokers.protocols import BrokerError
from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.domain.calendar import market_day
from engine.domain.decision import Decision, Status
from engine.domain.intent import Brief, Intent, ProposerReply, RolledPosition
from engine.domain.legs import contracts_of, describe
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.position import Position
from engine.domain.structure import Structure, structure_of
from engine.execution.book import AccountSource, PositionBook
from engine.execution.latches import Latches
from engine.execution.shadow_book import ShadowBook
from engine.ledger.database import LedgerError
from engine.ledger.journal import Journal
from engine.market.markets import Markets
from engine.monitor.portfolios import Portfolios
from engine.pricing.surface import regime
from engine.trading.approvals import Approvals
from engine.trading.lanes.lane import Attempt, Lane
from engine.trading.pipeline import STATE_AGE_S, Pipeline

_FIRST_RETRY, _AGAIN = timedelta(seconds=10), timedelta(minutes=2)
_LONGEST_RETRY = timedelta(hours=1)
_IDLE_S = 3600
# These deny only while something is being read or settled.
_PASSING = "health", "orders_settled"


def _may_pass_soon(decision: Decision) -> bool:
    denials = decision.verdict.denials
    return bool(denials) and all(x.finding.temporary or x.code in _PASSING for x in denials)


class Rolls:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        journal: Journal,
        books: tuple[PositionBook, ShadowBook],
        markets: Markets,
        latches: Latches,
        reconciler: AccountSource,
        portfolios: Portfolios,
        lanes: Mapping[str, Lane],
        pipeline: Pipeline,
        approvals: Approvals,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._journal = journal
        self._books = books
        self._markets = markets
        self._latches = latches
        self._reconciler = reconciler
        self._portfolios = portfolios
        self._lanes = lanes
        self._pipeline = pipeline
        self._approvals = approvals
        self._wake = asyncio.Event()
        self._next_at: dict[int, datetime] = {}  # by position
        self._waits: dict[int, timedelta] = {}  # before the last retry
        approvals.listeners.append(self._on_answer)
        for book in books:
            book.listeners.append(self._on_position)

    def _on_position(self, before: Position | None, position: Position) -> None:
        for trade in list(self._approvals.parked.values()):
            if trade.position_id == position.id and trade.rolled not in (None, position.rollable):
                self._approvals.resolve(trade.id, Status.VOIDED, f"#{position.id} has changed")
        if position.closed_at or (before and before.legs != position.legs):
            self._next_at.pop(position.id, None)
            self._waits.pop(position.id, None)
        if self._wants_one(position):
            self._wake.set()

    def _on_answer(self, trade: ParkedTrade, status: Status) -> None:
        if trade.rolled and status in (Status.DECLINED, Status.EXPIRED):
            self._give_up(trade.position_id)
        self._wake.set()

    def _give_up(self, position_id: int) -> None:
        for book in self._books:
            if (position := book.open.get(position_id)) and position.roll_by:
                book.put(replace(position, roll_by=self._clock.now()))

    def _wants_one(self, position: Position) -> bool:
        in_time = position.roll_by and self._clock.now() < position.roll_by
        return bool((in_time or position.only_keeps_shares) and position.rollable)

    async def cycle(self) -> None:
        self._wake.clear()
        for book in self._books:
            for id in list(book.open):
                position = book.open.get(id)
                if position and (due := self._due_at(position)) and due <= self._clock.now():
                    await self._try(position)
        now = self._clock.now()
        times = (self._due_at(each) for book in self._books for each in book.open.values())
        waits_s = ((each - now).total_seconds() for each in times if each)
        await self._clock.wait(self._wake, max(min((_IDLE_S, *waits_s)), 1))

    async def propose_once(self, position: Position) -> None:
        """With no retry, where quotes stand still. A roll that is not made is overdue at once."""
        if self._wants_one(position):
            await self._try(position)
        self._give_up(position.id)

    def _due_at(self, position: Position) -> datetime | None:
        """A roll is proposed at once, and a call at its lane's next look."""
        parked = (each.position_id for each in self._approvals.parked.values())
        if not self._wants_one(position) or position.id in parked:
            return None
        now = self._clock.now()
        if position.id not in self._next_at:
            self._next_at[position.id] = now if position.roll_by else self._next_look(position)
        return self._next_at[position.id]

    def _next_look(self, position: Position) -> datetime:
        lane, now = self._lanes.get(position.lane), self._clock.now()
        return (lane and lane.next_look(now)) or now + _AGAIN

    async def _try(self, position: Position) -> None:
        soon = self._clock.now() + _AGAIN
        self._next_at[position.id] = soon if position.roll_by else self._next_look(position)
        if why_not := self._why_not(position):
            if position.roll_by:
                self._journal.note("position", f"it is not rolled: {why_not}", position.id)
            self._give_up(position.id)
            return
        try:
            decision = await self._propose(position)
        except PounceError as error:
            self._journal.note("position", f"nothing was proposed. {error}", position.id)
            if isinstance(error, BrokerError | LedgerError):
                self._retry(position.id)
            else:  # Another try would end in the same way.
                self._give_up(position.id)
            return
        if decision and decision.refusal and _may_pass_soon(decision):
            self._retry(position.id)
        elif decision and decision.refusal:
            self._give_up(position.id)

    def _retry(self, id: int) -> None:
        """Soon at first, since its next look may be tomorrow, and then less and less often."""
        self._waits[id] = wait = min(2 * self._waits.get(id, _FIRST_RETRY / 2), _LONGEST_RETRY)
        if id in self._next_at:
            self._next_at[id] = min(self._next_at[id], self._clock.now() + wait)

    def _why_not(self, position: Position) -> str:
        if position.lane not in self._policy().lanes:
            return "its lane is off"
        real, _ = self._books
        if position.id in real.open and self._latches.shadowed(position.lane, position.underlying):
            return "its lane is in shadow mode"
        if position.roll_by:  # The gates say why, if anything else stands in its way.
            return ""
        denied = self._latches.denied(market_day(self._clock.now()), position.lane)
        if (position.underlying, Structure.COVERED_CALL) in denied:
            return "a call was denied today"
        stopped = any(name != "shadow" for name in self._latches.read())
        return "nothing can be entered now" if stopped or not self._markets.is_open() else ""

    def _intent(self, position: Position, rolled: RolledPosition) -> Intent:
        """By the strategy's own selectors, and to a later expiry if they allow one."""
        strategy = self._policy().strategy(position.lane)
        structure = Structure.COVERED_CALL if position.shares > 0 else structure_of(rolled.legs)
        if structure is None:
            raise PounceError("Its legs are no structure that can be rolled.")
        intent = replace(strategy.intent(position.underlying, structure), action="roll")
        if position.expiry:
            left = (position.expiry - market_day(self._clock.now())).days
            intent = replace(intent, dte_min=max(intent.dte_min, left + (left < intent.dte_max)))
        return replace(intent, position=rolled)

    async def _propose(self, position: Position) -> Decision | None:
        await self._reconciler.sync(STATE_AGE_S)
        if (rolled := position.rollable) is None:
            return None
        intent, lane = self._intent(position, rolled), self._lanes[position.lane]
        days = intent.dte_min, max(intent.dte_min, intent.dte_max)
        market = await self._markets.read(position.underlying, *days, dte=intent.dte)
        if held := {each.expiry for each in contracts_of(rolled.legs)}:
            market = await self._markets.reread(position.underlying, *held, beside=market)
        surface = self._markets.surface(market, self._policy().rate)
        portfolio = self._portfolios.now()
        brief = Brief(
            portfolio.now, portfolio.market_open, portfolio.equity_usd, (regime(surface),)
        )
        thesis = (
            f"Roll #{position.id}, {describe(position.legs)}, by its plan. "
            "If this is denied or does not fill in time, the position is closed."
            if held
            else f"Sell a call on the {position.underlying} shares that #{position.id} keeps."
        )
        attempt = Attempt(brief, ProposerReply("rules", intent, thesis=thesis), surface)
        return await self._pipeline.propose(lane, attempt)
