"""Notices of what the engine does as it does it: parked trades, fills, exits and alarms."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta

from engine.api.views import Status
from engine.app.notify.alerts import Alerts
from engine.app.notify.day_end import DayEnd
from engine.app.notify.delivery import Notice, Say, Tone
from engine.app.notify.health import HealthWatch
from engine.app.notify.trades import TradeNotices
from engine.domain.legs import describe, price_words
from engine.domain.position import Position
from engine.domain.quantity import qty_text
from engine.execution.book import outcome_words
from engine.ledger.database import failures_of
from engine.ledger.journal import Alarm
from engine.trading.engine import Engine

# By the first word of an alarm's key.
_TITLES = {
    "breaker": "A breaker tripped",
    "drift": "Drift from the broker",
    "changed": "Assignment, or another change at the broker",
    "held": "The kill switch holds an exit",
    "stuck": "An exit is stuck",
}
_TOLD_ELSEWHERE = ("broker", "ledger", "monitor", "gap")  # as health, or in a notice of its own
_POSITION_REMINDER, _OTHER_REMINDER = timedelta(hours=1), timedelta(hours=20)
log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, engine: Engine, account: str, say: Say) -> None:
        self._engine = engine
        self._say = say
        self._quiet_until: dict[str, datetime] = {}
        self.trades = TradeNotices(engine, account, say)
        engine.book.listeners.append(self._on_position)
        engine.journal.listeners.append(self._on_alarm)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before is None:
            return
        id, what = position.id, describe(position.legs)
        # An entry that fills in pieces is told once, when no more can come.
        if before.pending_qty and not position.pending_qty and position.entered_qty:
            size = f"{qty_text(position.entered_qty)} of {qty_text(position.approved_qty)}"
            line = f"{size} × {what}, for {price_words(position.entry_price, position.legs)}."
            self._say(Notice(f"#{id} filled", (line,), "success", self.trades.key(id)))
        elif before.legs != position.legs and position.held:
            line = (
                f"It held {describe(before.legs)}, and now holds {qty_text(position.qty)} × "
                f"{what}, at {price_words(position.entry_price, position.legs)} in all."
            )
            verb = "rolled" if position.rolls > before.rolls else "changed"
            key = self.trades.key(before.change.decision) if before.change else ""
            self._say(Notice(f"#{id} {verb}", (line,), key=key))
        if position.closed_at and position.ever_held:
            line = f"{what} is flat: {outcome_words(position)}."
            tone: Tone = "warning" if position.pnl_usd < 0 else "success"
            self._say(Notice(f"#{id} closed", (line,), tone))
        elif (
            before.closing and not position.closing and 0 < position.qty <= before.closing.keep_qty
        ):
            rule = before.closing.rule.replace("_", " ")
            line = f"{what}: {rule}; {qty_text(position.qty)} still open."
            self._say(Notice(f"#{id} partly closed", (line,)))

    def _on_alarm(self, alarm: Alarm, subject: int | None, reminder: bool) -> None:
        kind = alarm.key.partition("-")[0]
        self._quiet_until = {key: at for key, at in self._quiet_until.items() if at > alarm.at}
        if kind in _TOLD_ELSEWHERE or (reminder and not self._is_time_to_remind(alarm)):
            return
        rest = _OTHER_REMINDER if subject is None else _POSITION_REMINDER
        self._quiet_until[alarm.key] = alarm.at + rest
        title = _TITLES.get(kind, "Alarm") + (" (reminder)" if reminder else "")
        self._say(Notice(title, (alarm.text,), "failure"))

    def _is_time_to_remind(self, alarm: Alarm) -> bool:
        """Remind the operator, while there is still time to act."""
        engine = self._engine
        can_trade = engine.watchdog.trading and not engine.watchdog.broker_problem
        return can_trade and alarm.key not in self._quiet_until


class Notifications:
    """All sources of notices. Make it before the engine starts, to report its first findings."""

    def __init__(
        self, engine: Engine, status: Callable[[], Status], account: str, say: Say
    ) -> None:
        def say_and_log(notice: Notice) -> None:
            log.info("%s. %s", notice.title, " ".join(notice.lines), extra={"kind": "notice"})
            say(notice)

        self._engine = engine
        # The notifier's messages are in the log already, as events.
        self.trades = Notifier(engine, account, say).trades
        self._alerts = Alerts(engine, say_and_log)
        self._health = HealthWatch(status, engine.clock, say_and_log)
        self._day_end = DayEnd(engine, say_and_log)

    async def begin(self) -> None:
        """Call this once the engine has started. Its loops end with the engine's."""
        for failure in await failures_of(self._day_end.load, self.trades.load, self._alerts.load):
            self._engine.journal.alarm("damaged-notices", f"Notices may be repeated. {failure}")
        self._engine.repeat("the alerts", self._alerts.cycle)
        self._engine.repeat("the health watch", self._health.cycle)
        self._engine.repeat("the day's summary", self._day_end.cycle)
