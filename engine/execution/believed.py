"""The balances as last believed, and how they are carried over a close or a transfer."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal

from engine.domain.broker import Account
from engine.domain.calendar import Calendar, Session, market_day
from engine.domain.legs import ZERO
from engine.execution.valuation import Valued

_NEAR_CLOSE = timedelta(minutes=15)
_LONGEST_CLOSURE = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class LastClose:
    """Equity at the last close, and how far from it the broker's figure may be."""

    day: date
    usd: Decimal
    low_usd: Decimal
    high_usd: Decimal


@dataclass(frozen=True, slots=True)
class Believed:
    """What the next reading is checked against. Transfers since are added to earlier figures."""

    equity_usd: Decimal
    cash_usd: Decimal
    cash_at: datetime
    seen: tuple[str, ...]  # the ids of recent activities that the cash already includes
    held: dict[str, Valued]  # what was held with that cash
    marks: dict[str, Valued]  # what was held at the latest reading
    close: LastClose
    session_at: datetime | None = None  # the latest reading in a session, and its equity
    session_usd: Decimal = ZERO
    transferred_usd: Decimal = ZERO  # since that reading
    since_close_usd: Decimal = ZERO  # transferred since the last close
    unexplained_since: datetime | None = None


def last_session(calendar: Calendar, now: datetime) -> Session | None:
    today = market_day(now)
    past = calendar.between(today - _LONGEST_CLOSURE, today - timedelta(1))
    return past[-1] if past else None


def with_close(
    believed: Believed,
    reported: Account,
    equity_usd: Decimal,
    gains_usd: Decimal,
    same_holdings: bool,
    slack_usd: Decimal,
    calendar: Calendar,
    now: datetime,
) -> Believed:
    """The broker's last close is taken only if it lies within what equity can have been then."""
    # What the close was, if today's only changes are those of the marks.
    implied_usd = equity_usd - gains_usd
    session, close = last_session(calendar, now), believed.close
    if session and session.day != close.day:
        at = believed.session_at
        if at and session.close - _NEAR_CLOSE <= at <= session.close:
            low_usd = high_usd = likely_usd = believed.session_usd
        else:
            # Until the open, the broker's gains may still be those of the day before.
            today = calendar.session_on(market_day(now))
            likely_usd = implied_usd if today and today.open <= now else equity_usd
            # A holding that a split or an assignment has made has no close to measure a gain from.
            third_usd = likely_usd if same_holdings else equity_usd
            low_usd, _, high_usd = sorted((believed.equity_usd, implied_usd, third_usd))
        close = LastClose(session.day, likely_usd, low_usd - slack_usd, high_usd + slack_usd)
        believed = replace(believed, since_close_usd=believed.transferred_usd)
    stated_usd = min(
        reported.last_equity_usd + believed.since_close_usd,
        reported.last_equity_usd,
        key=lambda each: abs(each - close.usd),
    )
    if reported.last_equity_usd > 0 and close.low_usd <= stated_usd <= close.high_usd:
        close = replace(close, usd=stated_usd)
        if calendar.is_open(now):
            # It is final by now.
            close = LastClose(close.day, stated_usd, stated_usd, stated_usd)
    return replace(believed, close=close)


def transferred(believed: Believed, moved_usd: Decimal) -> Believed:
    close = believed.close
    amounts_usd = (each + moved_usd for each in (close.usd, close.low_usd, close.high_usd))
    return replace(
        believed,
        equity_usd=believed.equity_usd + moved_usd,
        close=LastClose(close.day, *amounts_usd),
        session_usd=believed.session_usd + moved_usd,
        transferred_usd=believed.transferred_usd + moved_usd,
        since_close_usd=believed.since_close_usd + moved_usd,
    )
