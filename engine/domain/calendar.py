"""The exchange's sessions. Market time is New York's, whatever the host's zone."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from operator import attrgetter

from engine.common.errors import BadInput
from engine.common.figures import NEW_YORK as NEW_YORK
from engine.domain.instrument import instrument_of

USUAL_CLOSE = time(16, tzinfo=NEW_YORK)
_DAY_OF, _CLOSE_OF = attrgetter("day"), attrgetter("close")


@lru_cache(maxsize=64)  # One pass over the positions asks about the same moment many times.
def market_day(moment: datetime) -> date:
    return moment.astimezone(NEW_YORK).date()


@dataclass(frozen=True, slots=True)
class Session:
    """One trading day. Its times are in UTC, so that sums across a clock change are true."""

    day: date
    open: datetime
    close: datetime

    @property
    def is_full(self) -> bool:
        return self.close >= datetime.combine(self.day, USUAL_CLOSE)


@dataclass(frozen=True, slots=True)
class Calendar:
    """Sessions in date order."""

    sessions: tuple[Session, ...]

    def __hash__(self) -> int:
        return hash(self.sessions[-1:])

    def session_on(self, day: date) -> Session | None:
        found = self.between(day, day)
        return found[0] if found else None

    def between(self, first: date, last: date) -> tuple[Session, ...]:
        start = bisect_left(self.sessions, first, key=_DAY_OF)
        stop = bisect_right(self.sessions, last, key=_DAY_OF)
        return self.sessions[start:stop]

    def current_or_next(self, now: datetime) -> Session | None:
        index = bisect_right(self.sessions, now, key=_CLOSE_OF)
        return self.sessions[index] if index < len(self.sessions) else None

    def is_open(self, now: datetime) -> bool:
        session = self.current_or_next(now)
        return session is not None and session.open <= now

    def trades(self, symbol: str, now: datetime) -> bool:
        return instrument_of(symbol).round_the_clock or self.is_open(now)


def check_span(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise BadInput(f"--from {first} is after --to {last}. Swap them.")
