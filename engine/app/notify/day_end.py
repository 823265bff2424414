"""At each close: a summary of the day and, after days with no trade, the reason."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time

from engine.api.features.records import Records
from engine.api.features.today import Period, Today, today
from engine.app.notify.delivery import Notice, Say
from engine.brokers.protocols import BrokerError
from engine.common.figures import usd
from engine.domain.calendar import NEW_YORK, Session, market_day
from engine.domain.instrument import instrument_of
from engine.domain.position import Position
from engine.ledger.database import LedgerError
from engine.trading.engine import Engine

QUIET_DAYS, QUIET_AGAIN_DAYS = 2, 5
_SAMPLE_S = 600
_CRYPTO_DAY_END = time(16)
_MOST_LINES = 8


@dataclass(frozen=True, slots=True)
class _Drought:
    days: int = 0  # closes seen since the last fill, not counting that day's
    last_fill: date | None = None


class DayEnd:
    def __init__(self, engine: Engine, say: Say) -> None:
        self._engine = engine
        self._say = say
        self._drought = _Drought()
        engine.book.listeners.append(self._on_position)

    async def load(self) -> None:
        self._drought = await self._engine.ledger.read.state("drought", _Drought) or _Drought()

    def _keep(self, drought: _Drought) -> None:
        self._drought = drought
        self._engine.ledger.save_state("drought", drought)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before and position.entered_qty > before.entered_qty:
            self._keep(_Drought(0, market_day(self._engine.clock.now())))

    async def cycle(self) -> None:
        """Follow one session to its close."""
        engine, clock = self._engine, self._engine.clock
        session = engine.markets.calendar.current_or_next(clock.now())
        if session is None or clock.now() < session.open:
            until_open_s = (session.open - clock.now()).total_seconds() if session else _SAMPLE_S
            await self._rest(min(until_open_s, _SAMPLE_S))
            return
        while not await self._reached(session.close):
            await clock.sleep(min((session.close - clock.now()).total_seconds(), _SAMPLE_S))
        # A laptop that slept until another day has missed this close.
        if market_day(clock.now()) == session.day:
            view = await self._sum_up(f"The close, {session.day:%a %d %b}", "on the day")
            self._mind_drought(session, view)

    async def _reached(self, moment: datetime) -> bool:
        """The host's clock can jump, so the broker's clock decides."""
        clock = self._engine.clock
        if clock.now() >= moment:
            with suppress(BrokerError):
                await self._engine.markets.refresh_clock()
        return clock.now() >= moment

    async def _rest(self, seconds: float) -> None:
        """A day with no session gets its summary too, if crypto was held."""
        engine, clock = self._engine, self._engine.clock
        before = clock.now()
        await clock.sleep(seconds)
        day = market_day(clock.now())
        end = datetime.combine(day, _CRYPTO_DAY_END, NEW_YORK)
        held = *engine.book.open.values(), *engine.book.closed_today()
        traded = any(instrument_of(each.underlying).round_the_clock for each in held)
        shut = not engine.markets.calendar.session_on(day)
        if traded and shut and before < end and await self._reached(end):
            await self._sum_up(f"Crypto, {day:%a %d %b}", "since the last close")

    async def _sum_up(self, title: str, span: str) -> Today:
        engine, lines = self._engine, []
        if account := engine.reconciler.account:
            change_usd = account.equity_usd - (account.last_equity_usd or account.equity_usd)
            change = f"{'+' if change_usd > 0 else ''}{usd(change_usd)} {span}"
            stale = ", when the broker last answered" if engine.watchdog.broker_problem else ""
            lines.append(f"Equity {usd(account.equity_usd)}, {change}{stale}.")
        # A demo's clock skips the night while the ledger is read, so the moment is fixed first.
        records, held = (
            Records(engine.ledger.read, engine, engine.clock.now()),
            len(engine.book.open),
        )
        ideas, passed, filled = (
            sum(engine.journal.counted(lane, stage) for lane in engine.policy.lanes)
            for stage in ("ideas", "passed", "filled")
        )
        with suppress(LedgerError):
            await engine.ledger.flush()
        view = await today(records, Period())
        lines.append(f"Ideas {ideas}, passed the gates {passed}, filled {filled}.")
        lines.append(f"{view.summary.removesuffix('.')}; still open {held}.")
        lines += [f"{each.text}." for each in view.attention[:_MOST_LINES]]
        self._say(Notice(title, tuple(lines)))
        return view

    def _mind_drought(self, session: Session, view: Today) -> None:
        if self._drought.last_fill == session.day:
            return
        days = self._drought.days + 1
        self._keep(_Drought(days, self._drought.last_fill))
        if days % QUIET_AGAIN_DAYS != QUIET_DAYS:
            return
        lines = [f"{each.lane}: {each.summary}" for each in view.lanes[:_MOST_LINES]]
        lines.append("`pounce-console why` and `pounce-console decisions` say more.")
        self._say(Notice(f"No trade in {days} trading days", tuple(lines), "warning"))
