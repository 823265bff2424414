"""After a crash, a stop or a laptop's sleep: how long positions went unwatched, and what happened.

The engine notes what it sees every few seconds. A gap is the time between two such notes, and it
is reported once the book has been reconciled with the broker.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from engine.app.notify.delivery import Notice, Say
from engine.common.figures import counted, duration, level, new_york, signed_money, signed_percent
from engine.domain.calendar import Calendar
from engine.domain.legs import describe
from engine.domain.position import Position
from engine.domain.quantity import qty_text, signed_text
from engine.execution.book import outcome_words
from engine.execution.outside import Outside
from engine.execution.reconciler import name_of
from engine.monitor.rules import exit_signals
from engine.trading.engine import Engine

LOOK_S = 15
_SLEEP = timedelta(minutes=1)  # A running engine that has not looked for so long was suspended.
_SAVE_WHILE_CLOSED = timedelta(minutes=5)
# The report waits this long for a difference from the broker to be explained, and then for quotes.
_DOUBT_WAIT_S, _QUOTE_WAIT_S = 60, 5
_MOST_POSITIONS = 12


@dataclass(frozen=True, slots=True)
class Watched:
    """When the engine last watched its positions, and the figures that it saw."""

    at: datetime
    spots: dict[str, float] = field(default_factory=dict)
    pnl_usd: dict[int, float] = field(default_factory=dict)
    restored: bool = False  # `restore` sets it, since an engine may have run after the backup


class Gaps:
    def __init__(self, engine: Engine, say: Say) -> None:
        self._engine = engine
        self._say = say
        self._watched: Watched | None = None
        self._positions: list[Position] = []  # as they were then
        self._expiries: dict[int, datetime] = {}  # of the trades that were parked then
        self._saved_at: datetime | None = None
        # Set while a gap waits to be reported: a reconciliation that began since then ends it.
        self._gap_after: datetime | None = None

    async def load(self) -> None:
        """Call this before the engine starts, since a start changes the book."""
        read = self._engine.ledger.read
        self._positions = await read.open_positions()
        self._expiries = await read.state("parked", dict[int, datetime]) or {}
        self._watched = await read.state("watched", Watched)
        if not self._watched and (reconciled := await read.state("outside", Outside)):
            self._watched = Watched(reconciled.at)  # An earlier release kept no such note.
        if self._watched and self._positions:
            self._gap_after = datetime.min.replace(tzinfo=UTC)

    def begin(self) -> None:
        self._engine.book.listeners.append(self._on_position)
        self._engine.repeat("the watch for gaps", self._cycle)

    def end(self) -> None:
        """The engine has stopped in good order, so the next gap begins exactly now."""
        if not self._gap_after:
            self._look(must_save=True)
        elif until := self._reconciled_at():
            self._report(until)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before is None or before.held != position.held:
            self._look(must_save=True, only=position.id)

    def _look(self, must_save: bool = False, only: int | None = None) -> None:
        """With `only`, the other positions keep their figures until the next look."""
        engine, last = self._engine, self._watched
        now = engine.clock.now()
        if last and self._positions and not self._gap_after and now - last.at > _SLEEP:
            self._gap_after = last.at + _SLEEP
        if self._gap_after:
            return
        self._positions = list(engine.book.open.values())
        self._expiries = dict(engine.approvals.expiries)
        self._watched = self._figures(now, only)
        is_due = not self._saved_at or abs(now - self._saved_at) >= _SAVE_WHILE_CLOSED
        if self._positions and (must_save or is_due or engine.watchdog.trading):
            engine.ledger.save_state("watched", self._watched)
            self._saved_at = now

    def _figures(self, now: datetime, only: int | None) -> Watched:
        """A figure that has no fresh quote, as after the close, stays as it was last seen."""
        last, figures = self._watched or Watched(now), Watched(now)
        for position in self._positions:
            id, symbol = position.id, position.underlying
            spot, pnl_usd = self._seen(position) if only in (None, id) else (None, None)
            if (spot := spot or figures.spots.get(symbol) or last.spots.get(symbol)) is not None:
                figures.spots[symbol] = spot
            if (pnl_usd := last.pnl_usd.get(id) if pnl_usd is None else pnl_usd) is not None:
                figures.pnl_usd[id] = pnl_usd
        return figures

    def _seen(self, position: Position) -> tuple[float | None, float | None]:
        """Its underlying's price and its P&L, as far as fresh quotes give them."""
        snapshot = self._engine.monitor.snapshot(position)
        is_priced = position.held and position.intact
        spot = float(snapshot.spot.mid) if snapshot.spot else None
        return spot, snapshot.total_pnl_usd if is_priced else None

    def _reconciled_at(self) -> datetime | None:
        read_at, after = self._engine.reconciler.read_at, self._gap_after
        return read_at if read_at and after and read_at >= after else None

    async def _cycle(self) -> None:
        engine = self._engine
        self._look()
        if not self._gap_after:
            await engine.clock.sleep(LOOK_S)
        elif until := self._reconciled_at():
            for waited_s in range(_DOUBT_WAIT_S):
                await engine.clock.sleep(1)
                is_quoted = waited_s >= _QUOTE_WAIT_S or self._is_quoted()
                if is_quoted and not engine.reconciler.in_doubt:
                    break
            self._report(until)
        elif self._engine.clock.now() < self._gap_after:
            self._gap_after = None  # The host's clock had jumped, and the broker's put it right.
        else:
            await engine.clock.sleep(1)

    def _is_quoted(self) -> bool:
        held = (each for each in self._engine.book.open.values() if each.held)
        return all(None not in self._seen(each) for each in held)

    def _report(self, until: datetime) -> None:
        journal, watched, positions = self._engine.journal, self._watched, self._positions
        try:
            # A clock that was wrong may have been put right since the reconciliation.
            until = min(until, self._engine.clock.now())
            if watched and until > watched.at:
                title, lines = self._words(watched, until)
                text = " ".join((f"{title},", *lines))
                # A quick restart that changed nothing needs no banner to acknowledge.
                if until - watched.at > _SLEEP or any(map(self._has_changed, positions)):
                    journal.alarm("gap", text, again_s=0, kind="gap")
                else:
                    journal.note("gap", text)
                self._say(Notice(title, (f"That was {lines[0]}", *lines[1:]), "warning"))
        finally:
            self._gap_after, self._positions = None, []
        self._look(must_save=True)

    def _has_changed(self, before: Position) -> bool:
        after = self._engine.book.get(before.id)
        return after is None or (after.held, after.closing) != (before.held, before.closing)

    def _words(self, watched: Watched, until: datetime) -> tuple[str, list[str]]:
        """A title, and the lines that follow it. Positions that changed come first."""
        since, count = watched.at, len(self._positions)
        title = f"{counted(count, 'open position')} went unwatched for"
        if watched.restored:
            title = "The restored ledger has no record of the last"
        span = " to ".join(new_york(each, "%a %d %b %H:%M") for each in (since, until))
        hours = _market_hours(self._engine.markets.calendar, since, until)
        if any(each.instrument.round_the_clock for each in self._positions):
            hours += " Crypto traded throughout."
        lines = [f"from {span} ET. {hours}"]
        ordered = sorted(self._positions, key=lambda each: not self._has_changed(each))
        for before in ordered[:_MOST_POSITIONS]:
            news = "; ".join(self._news(before, watched)) or "no change was seen"
            lines.append(f"#{before.id} {describe(before.legs)}: {news}.")
        if count > _MOST_POSITIONS:
            lines.append(f"`positions` shows the other {count - _MOST_POSITIONS}.")
        if expired := [f"#{id}" for id, at in self._expiries.items() if since < at <= until]:
            lines.append(f"Expired with no approval: {', '.join(expired)}.")
        if differences := self._engine.reconciler.differences():
            lines.append(f"Not explained: {'; '.join(differences)}.")
        return f"{title} {duration((until - since).total_seconds())}", lines

    def _news(self, before: Position, watched: Watched) -> Iterator[str]:
        after = self._engine.book.get(before.id) or before
        yield from _changes(before, after)
        spot, pnl_usd = self._seen(after)
        old_spot, old_pnl_usd = watched.spots.get(after.underlying), watched.pnl_usd.get(after.id)
        if old_spot and spot:
            old_spot *= float(before.price_ratio / after.price_ratio)  # It may have split.
            move = signed_percent((spot / old_spot - 1) * 100, 1)
            yield f"{after.underlying} went from {level(old_spot)} to {level(spot)} ({move})"
        if not after.held:
            if after.ever_held:
                yield f"it is now flat ({outcome_words(after)})"
            return
        if pnl_usd is not None:
            was = "is" if old_pnl_usd is None else f"went from {signed_money(old_pnl_usd)} to"
            yield f"its P&L {was} {signed_money(pnl_usd)}"
        elif after.intact:
            yield "it has no fresh quotes yet"
        due = [each.rule for each in exit_signals(self._engine.monitor.snapshot(after)) if each.due]
        if rule := after.closing.rule if after.closing else next(iter(due), ""):
            yield f"an exit is due ({rule.replace('_', ' ')})"


def _changes(before: Position, after: Position) -> Iterator[str]:
    for each in after.adjustments[len(before.adjustments) :]:
        yield f"{signed_text(each.qty)} {name_of(each.symbol)} ({each.cause})"
    for order in after.orders:
        known = before.order(order.request.client_id)
        if more := order.filled_qty - (known.filled_qty if known else 0):
            yield f"{qty_text(more)} filled ({order.rule.replace('_', ' ')})"


def _market_hours(calendar: Calendar, since: datetime, until: datetime) -> str:
    if not calendar.sessions:
        return "The market's hours could not be read."
    overlaps = (min(each.close, until) - max(each.open, since) for each in calendar.sessions)
    open_s = sum(max(each.total_seconds(), 0) for each in overlaps)
    if not open_s:
        return "The market was closed throughout."
    if open_s >= (until - since).total_seconds():
        return "The market was open throughout."
    hours = duration(open_s) if open_s < 3600 else f"{open_s / 3600:,.1f} hours"
    at_least = "at least " * (since < calendar.sessions[0].open)
    return f"The market was open for {at_least}{hours} of that."
