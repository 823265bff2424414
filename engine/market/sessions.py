"""The New York Stock Exchange's sessions, from its holiday rules.

The rules are spelt out because a calendar package takes longer to load than the whole demo has
to start. A test holds them to exchange_calendars, day by day.
"""

from calendar import FRIDAY, MONDAY, SATURDAY, SUNDAY, THURSDAY
from datetime import UTC, date, datetime, time, timedelta
from functools import cache

from dateutil.easter import easter

from engine.domain.calendar import NEW_YORK, Calendar, Session

_DAY = timedelta(days=1)
_LONGEST_CLOSURE = timedelta(days=10)
_JUNETEENTH_FROM = 2022
# Days of mourning, and a hurricane.
_UNSCHEDULED = {
    date(2004, 6, 11),
    date(2007, 1, 2),
    date(2012, 10, 29),
    date(2012, 10, 30),
    date(2018, 12, 5),
    date(2025, 1, 9),
}


def nyse_calendar(first: date, last: date) -> Calendar:
    """The sessions from `first` to `last`, both included. Exact from 2004 on."""
    years = range(first.year, last.year + 1)
    whole = Calendar(tuple(session for year in years for session in sessions_of(year)))
    return Calendar(whole.between(first, last))


def last_session(day: date) -> Session:
    """That day's session, or the one before if the market was shut."""
    return nyse_calendar(day - _LONGEST_CLOSURE, day).sessions[-1]


def session_quoted(day: date, at: datetime | None) -> Session:
    """The session of quotes stamped so. Until the open, they are those of the session before."""
    session = last_session(day)
    return last_session(session.day - _DAY) if at and at < session.open else session


def weekly_expiries(first: date, last: date) -> list[date]:
    """Each week's last session, which is its Friday unless that is a holiday."""
    days = (session.day for session in nyse_calendar(first, last + 7 * _DAY).sessions)
    return [
        day for day in {day - day.weekday() * _DAY: day for day in days}.values() if day <= last
    ]


@cache
def sessions_of(year: int) -> tuple[Session, ...]:
    thanksgiving = _first(THURSDAY, date(year, 11, 22))
    early = {date(year, 7, 3), thanksgiving + _DAY, date(year, 12, 24)}
    closed = _UNSCHEDULED | {
        # On a Saturday this lands in the year before, which the exchange does not observe.
        _observed(date(year, 1, 1)),
        _first(MONDAY, date(year, 1, 15)),
        _first(MONDAY, date(year, 2, 15)),
        easter(year) - 2 * _DAY,
        _first(MONDAY, date(year, 5, 25)),
        _observed(date(year, 7, 4)),
        _first(MONDAY, date(year, 9, 1)),
        thanksgiving,
        _observed(date(year, 12, 25)),
    }
    if year >= _JUNETEENTH_FROM:
        closed.add(_observed(date(year, 6, 19)))
    ordinals = range(date(year, 1, 1).toordinal(), date(year, 12, 31).toordinal() + 1)
    return tuple(
        Session(day, new_york(day, time(9, 30)), new_york(day, time(13 if day in early else 16)))
        for day in map(date.fromordinal, ordinals)
        if day.weekday() <= FRIDAY and day not in closed
    )


def new_york(day: date, at: time = time.min) -> datetime:
    """A time on New York's wall clock, in UTC."""
    return datetime.combine(day, at, NEW_YORK).astimezone(UTC)


def _first(weekday: int, since: date) -> date:
    return since + (weekday - since.weekday()) % 7 * _DAY


def _observed(holiday: date) -> date:
    return holiday + {SATURDAY: -1, SUNDAY: 1}.get(holiday.weekday(), 0) * _DAY
