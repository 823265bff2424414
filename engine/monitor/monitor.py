"""Marks each position as its quotes arrive, and decides its exits. It never waits for I/O."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from engine.brokers.protocols import MarketData
from engine.common.clock import Clock
from engine.domain.legs import describe
from engine.domain.policy import Policy
from engine.domain.position import Closing, Position
from engine.domain.quantity import Qty
from engine.execution.book import AccountSource, PositionBook
from engine.execution.latches import Latches
from engine.gates.options import earns_reentry
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.market.event_calendar import EventCalendar
from engine.market.feed import QuoteFeed
from engine.market.markets import Markets
from engine.monitor.mark_history import MarkHistory
from engine.monitor.rules import confirmed_exits, ratcheted
from engine.monitor.snapshot import ExitSignal, PositionSnapshot
from engine.monitor.splits import SplitWatch
from engine.monitor.timed_rules import awaits_assignment
from engine.pricing.attribution import opening_marks

CYCLE_S, QUIET_CYCLE_S = 5, 20
_HELD_ALARM_S = 120
_BLIND_S = 120
_WIDE_FLICKER = timedelta(minutes=3)
_TO_PROPOSE = timedelta(minutes=5)  # a roll, with its retries


def symbols_of(position: Position) -> set[str]:
    legs = *position.legs, *(position.change.legs if position.change else ())
    return {position.underlying, *position.held, *(leg.symbol for leg in legs)}


def _precedence(closing: Closing) -> tuple[bool, tuple[bool, ...], Qty]:
    return not closing.keep, closing.rank, -closing.keep_qty


def _gives_way(old: Closing, new: Closing) -> bool:
    """A close of a part, even the operator's, never holds up a stop or the close before expiry."""
    return (new.urgent and new.keep_qty < old.keep_qty) or _precedence(new) > _precedence(old)


class Monitor:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        data: MarketData,
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        feed: QuoteFeed,
        markets: Markets,
        latches: Latches,
        event_calendar: EventCalendar,
        reconciler: AccountSource,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._ledger = ledger
        self._journal = journal
        self._book = book
        self._feed = feed
        self._latches = latches
        self._markets = markets
        self._reconciler = reconciler
        self._events_of = event_calendar.known
        self._wake = asyncio.Event()
        self._moved: set[str] = set()
        self._swept_at: datetime | None = None
        self.histories: dict[int, MarkHistory] = {}
        self.splits = SplitWatch(
            clock, data, journal, book, markets, event_calendar, reconciler, self.close_on
        )
        feed.listeners.append(self._on_quote)
        book.listeners.append(self._on_position)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before and before.legs != position.legs:
            self.histories.pop(position.id, None)

    def _on_quote(self, symbol: str) -> None:
        self._moved.add(symbol)
        self._wake.set()

    def age_s(self) -> float | None:
        """The time since it last checked every position."""
        swept_at = self._swept_at
        return None if swept_at is None else (self._clock.now() - swept_at).total_seconds()

    def cooling(self) -> list[Position]:
        """Closed today at a profit. A re-entry waits for these to calm down."""
        closed, policy = self._book.closed_today(), self._policy()
        return [
            p
            for p in closed
            if p.closing and earns_reentry(p.legs, p.exit_rule) and policy.has(p.lane)
        ]

    async def cycle(self) -> None:
        self._wake.clear()
        moved, self._moved = self._moved, set()
        age_s = self.age_s()
        if age_s is None or not 0 <= age_s < CYCLE_S:
            self.sweep()
        else:
            held = self._book.open.values()
            self._watch_each([each for each in held if not moved.isdisjoint(symbols_of(each))])
        in_session = self._markets.calendar.is_open(self._clock.now())
        busy = self._book.open and (in_session or self._book.round_the_clock)
        await self._clock.wait(self._wake, CYCLE_S if busy else QUIET_CYCLE_S)

    def sweep(self) -> None:
        self._latches.read()
        cooling = self.cooling()
        kept = {*self._book.open, *(position.id for position in cooling)}
        self.histories = {id: history for id, history in self.histories.items() if id in kept}
        self._watch_each(list(self._book.open.values()))
        for position in cooling:
            self._watch_calm(self.snapshot(position))
        self._swept_at = self._clock.now()

    def _history(self, position: Position) -> MarkHistory:
        if position.id not in self.histories:
            self.histories[position.id] = MarkHistory()
        return self.histories[position.id]

    def snapshot(self, position: Position) -> PositionSnapshot:
        return self.splits.adjusted(self._quoted(position))

    def _quoted(self, position: Position) -> PositionSnapshot:
        return PositionSnapshot(
            position,
            self._clock.now(),
            self._feed.for_stops(symbols_of(position), position.underlying),
            self._history(position),
            self._reconciler.account,
            self._markets.calendar,
            self._policy(),
            self._markets.known_bars(position.underlying) if position.contracts else (),
            self._book.open.values(),
            self._events_of,
            self._markets.values.get(position.underlying, {}),
        )

    def _watch_each(self, positions: list[Position]) -> None:
        """A fault in watching one position is raised only after the others have had their turn."""
        faults = []
        for position in positions:
            try:
                self._watch(position)
            except Exception as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def _watch(self, position: Position) -> None:
        if not position.held:
            return
        if not self._markets.calendar.trades(position.underlying, self._clock.now()):
            self._history(position).due_since.clear()
            return
        snapshot = self._sampled(self.snapshot(position))
        history = snapshot.history
        # A rule that lacks a quote keeps its timer, or patchy quotes would never confirm a stop.
        ending = (position.closing and not position.closing.limit) or awaits_assignment(snapshot)
        blind = not ending and not (snapshot.leg_quotes and snapshot.spot)
        if history.confirmed("blind", blind, snapshot.now, snapshot.now, _BLIND_S):
            text = (
                f"#{position.id} has no fresh quotes that agree with each other, so its stops "
                "cannot all be checked."
            )
            self._journal.alarm(f"blind-{position.id}", text, position.id)
        elif not blind:
            self._journal.recovered(f"blind-{position.id}", f"#{position.id} has quotes again.")
        if due := confirmed_exits(snapshot):
            self._act(snapshot, due[0])

    def _sampled(self, snapshot: PositionSnapshot) -> PositionSnapshot:
        position = snapshot.position
        if not (position.intact and snapshot.sample()):
            return snapshot
        mark_usd = snapshot.history.marks_usd[-1] * snapshot.units + (snapshot.shares_pnl_usd or 0)
        self._ledger.add_mark(position.id, snapshot.now, mark_usd)
        raised = ratcheted(snapshot)
        if opening := opening_marks(position, snapshot.quotes, snapshot.now, snapshot.calendar):
            raised = replace(raised, opening=opening)
        if raised is position:
            return snapshot
        self._book.put(raised)
        return replace(snapshot, position=raised)

    def close_on(self, id: int, rule: str, why: str, keep_qty: Qty = 0) -> str:
        """Begin an exit that a lane has decided on. Returns why it did not, if it did not."""
        position = self._book.open.get(id)
        if position is None or not position.held:
            return f"#{id} holds nothing"
        signal = ExitSignal(rule, True, why, 1, urgent=False, keep_qty=keep_qty, sells_shares=True)
        return self._act(self.snapshot(position), signal)

    def _act(self, snapshot: PositionSnapshot, signal: ExitSignal) -> str:
        position, why = snapshot.position, f"{signal.rule.replace('_', ' ')}, {signal.text}"
        closing = Closing(
            signal.rule,
            signal.purpose,
            snapshot.now,
            signal.keep_qty,
            signal.urgent,
            snapshot.distance,
            snapshot.leg_spread,
            (position.underlying,) * (position.keeps_shares and not signal.sells_shares),
        )
        if position.shares < 0:  # Shares that it owes are never kept.
            closing = replace(closing, keep=())
        # An exit in progress gives way only to a more urgent one, or to one that closes more.
        old = position.closing
        if old and not old.limit and (signal.purpose.opens or not _gives_way(old, closing)):
            return f"#{position.id} is already closing"
        if self._latches.halted and not signal.purpose.survives_kill:
            self._journal.alarm(
                f"held-{position.id}",
                f"The kill switch holds an exit of #{position.id} {describe(position.legs)}: "
                f"{why}. Run `close {position.id}` or `resume`.",
                position.id,
                again_s=_HELD_ALARM_S,
            )
            return "the kill switch holds automatic exits"
        if signal.purpose.opens:
            cause = signal.text.removeprefix("roll: ")
            self._ask_for_roll(replace(self._book.open[position.id], closing=None), cause)
        else:
            self._book.begin_exit(self._book.open[position.id], closing, why)
        return ""

    def _ask_for_roll(self, position: Position, why: str) -> None:
        wait = timedelta(seconds=self._policy().park_expiry_s) + _TO_PROPOSE
        self._journal.note("position", f"a roll is due: {why}", position.id)
        self._book.put(replace(position, roll_by=self._clock.now() + wait))

    def _watch_calm(self, snapshot: PositionSnapshot) -> None:
        history, spread = snapshot.history, snapshot.leg_spread
        if spread is None:
            history.calm_since = None
        elif snapshot.sample():
            if spread * 100 <= snapshot.policy.strategy(snapshot.position.lane).leg_spread_pct:
                history.tight_at = snapshot.now
            tight = history.tight_at is not None and snapshot.now - history.tight_at < _WIDE_FLICKER
            calm = tight and history.is_calm(snapshot.premium_usd)
            history.calm_since = (history.calm_since or snapshot.now) if calm else None
