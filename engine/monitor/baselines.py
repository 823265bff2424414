"""Keeps the figures that the breakers measure from, and the equity curve."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta

from engine.common.clock import Clock
from engine.domain.broker import Account
from engine.domain.calendar import market_day
from engine.domain.policy import Policy
from engine.domain.portfolio import Baselines
from engine.domain.position import Position
from engine.execution.book import PositionBook
from engine.ledger.ledger import Ledger
from engine.ledger.reader import EQUITY
from engine.market.markets import Markets

_CURVE_POINTS = 240
_CURVE_STEP_S = 120
_LONGEST_CLOSURE = timedelta(days=7)


def _after_transfer(marks: Baselines, equity_usd: float, transferred_usd: float) -> Baselines:
    """A transfer scales them all, so that each loss and gain is the same percentage as before."""
    before_usd = equity_usd - transferred_usd
    if equity_usd > 0 and min(before_usd, marks.day_start_usd, marks.week_start_usd) <= 0:
        usd = equity_usd
        return replace(marks, day_start_usd=usd, day_peak_usd=usd, week_start_usd=usd, peak_usd=usd)
    scale = max(equity_usd, 0) / before_usd if transferred_usd and before_usd > 0 else 1
    return replace(
        marks,
        day_start_usd=marks.day_start_usd * scale,
        day_peak_usd=marks.day_peak_usd * scale,
        week_start_usd=marks.week_start_usd * scale,
        peak_usd=marks.peak_usd * scale,
    )


def rolled(
    marks: Baselines | None,
    account: Account,
    now: datetime,
    opened: bool,
    midnight_usd: float | None = None,
) -> Baselines:
    """A day begins when its session has `opened`: before that, the broker's last close may lag.

    Crypto has no close. With it a day begins at midnight, from `midnight_usd`.
    """
    equity_usd = float(account.equity_usd)
    close_usd = float(account.last_equity_usd)
    # A peak is never taken back, so no estimate that is above the broker's marks may set one.
    sure_usd = equity_usd - float(account.doubted_usd)
    if marks is None:
        return Baselines(now, now, close_usd, sure_usd, close_usd, max(close_usd, sure_usd))
    marks = _after_transfer(marks, equity_usd, float(account.transferred_usd))
    today, then = market_day(now), market_day(marks.at)
    if midnight_usd is not None:
        close_usd = midnight_usd
    elif not opened:
        return marks
    same_week = today.isocalendar()[:2] == then.isocalendar()[:2]
    return replace(
        marks,
        at=now,
        day_start_usd=marks.day_start_usd if today == then else close_usd,
        day_peak_usd=max(marks.day_peak_usd, sure_usd) if today == then else sure_usd,
        week_start_usd=marks.week_start_usd if same_week else close_usd,
        peak_usd=max(marks.peak_usd, sure_usd),
    )


class BaselineKeeper:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        ledger: Ledger,
        book: PositionBook,
        markets: Markets,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._ledger = ledger
        self._markets = markets
        self._book = book
        self.current: Baselines | None = None
        self._provisional = False  # They rest on balances that are not yet confirmed.
        self._last_usd: float | None = None  # The curve skips readings, and a full disk's too.
        self.curve: deque[tuple[datetime, float]] = deque(maxlen=_CURVE_POINTS)

    async def load(self) -> None:
        self.current = await self._ledger.read.state("baselines", Baselines)
        self._last_usd = await self._ledger.read.state("last equity", float)
        self.curve.extend(await self._ledger.read.marks(EQUITY, _CURVE_POINTS))

    @property
    def round_the_clock(self) -> bool:
        """Whether crypto is held or may be bought."""
        policy = self._policy()
        buys = any(each.round_the_clock for each in policy.running)
        return buys or self._book.round_the_clock

    def _keep(self, marks: Baselines) -> None:
        self.current = marks
        self._ledger.save_state("baselines", marks)

    def _midnight_usd(self, account: Account, now: datetime) -> float:
        """The equity last read, unless the engine has been down since before the last close."""
        today = market_day(now)
        past = self._markets.calendar.between(today - _LONGEST_CLOSURE, today - timedelta(1))
        if self._last_usd and self.current and past and past[-1].close <= self.current.at:
            return self._last_usd + float(account.transferred_usd)
        return float(account.last_equity_usd)

    def on_account(self, account: Account) -> None:
        now, equity_usd = self._clock.now(), float(account.equity_usd)
        if self._provisional:
            self.current, self._provisional = None, False
        if not account.confirmed:
            if self.current is None:
                self.current, self._provisional = rolled(None, account, now, False), True
            return
        session = self._markets.calendar.session_on(market_day(now))
        at, last_usd = self.curve[-1] if self.curve else (None, None)
        opened = bool(session and session.open <= now)
        midnight_usd = self._midnight_usd(account, now) if self.round_the_clock else None
        self._keep(rolled(self.current, account, now, opened, midnight_usd))
        self._last_usd = equity_usd
        self._ledger.save_state("last equity", equity_usd)
        due = at is None or (last_usd != equity_usd and (now - at).total_seconds() >= _CURVE_STEP_S)
        if due or account.transferred_usd:
            self.curve.append((now, equity_usd))
            self._ledger.add_mark(EQUITY, now, equity_usd)

    def on_position(self, before: Position | None, position: Position) -> None:
        if before and position.closed_at and position.ever_held and self.current:
            losses = self.current.losses_in_a_row + 1 if position.pnl_usd < 0 else 0
            self._keep(replace(self.current, losses_in_a_row=losses))

    def restart(self, account: Account) -> None:
        now, equity_usd = self._clock.now(), float(account.equity_usd)
        self._keep(Baselines(now, now, equity_usd, equity_usd, equity_usd, equity_usd))
        self._provisional = not account.confirmed
