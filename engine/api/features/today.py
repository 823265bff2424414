"""`today`: what happened, what needs attention, what is coming, and why each lane did not trade.

The console's page, the brief before the open and the summary at the close are all made from it.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from engine.api.capability import checked_id
from engine.api.features.happenings import Happening, closed_pnl, happenings, summed_up
from engine.api.features.lane_days import LaneDay, lane_days
from engine.api.features.records import RECORDS, Records
from engine.common.errors import BadInput
from engine.common.figures import counted, duration, new_york

if TYPE_CHECKING:
    from engine.domain.concern import Concern

EXPIRY_DAYS, EVENT_DAYS = 7, 14
_MOST_LISTED = 200
_LONGEST_HOLIDAY = timedelta(days=10)


class Period(Struct, frozen=True):
    """By default, since the last close before today."""

    since: str = ""  # the start of a New York day: a date, today or yesterday
    event: int | None = None  # or after this event


class Item(Struct, frozen=True):
    kind: Literal["engine", "latch", "alarms", "parked", "tested", "expiry", "event"]
    id: int | None  # of the position or the parked trade
    text: str
    day: date | None = None


class Today(Struct, frozen=True):
    now: datetime
    since: datetime
    engine_running: bool
    last_known_at: datetime | None  # with no engine, when the ledger was last written
    summary: str  # of what happened, in one sentence
    closed_pnl: float
    attention: tuple[Item, ...]
    happened: tuple[Happening, ...]  # the latest, oldest first
    earlier: int  # how many more came before those
    expiring: tuple[Item, ...]  # within a week, the nearest first
    coming: tuple[Item, ...]  # events within two weeks that a holding is held through
    lanes: tuple[LaneDay, ...]  # on today's date

    @property
    def since_words(self) -> str:
        return f"since {new_york(self.since, '%a %d %b %H:%M')} ET"


async def _start(records: Records, period: Period, day: date) -> tuple[datetime, int]:
    """When the period begins, and an event that is not after that."""
    from engine.market import sessions

    if period.event is not None:
        if period.since:
            raise BadInput("Give `since` or `event`, not both.")
        checked_id(period.event)
        if seen := await records.read.event(period.event):
            return seen.at, seen.id
        raise BadInput(f"There is no event {period.event}. `audit` lists them.")
    if period.since:
        since = sessions.new_york(await records.day(period.since))
    else:
        days = day - _LONGEST_HOLIDAY, day - timedelta(1)
        known = records.engine.markets.calendar.between(*days) if records.engine else ()
        since = (known or sessions.nyse_calendar(*days).sessions)[-1].close
    return since, await records.read.id_before("events", since)


async def _waiting(records: Records, now: datetime) -> list[Item]:
    """What stands until the operator acts."""
    from engine.ledger.journal import Alarm

    engine, read = records.engine, records.read
    if engine:
        latches: dict[str, str] = {str(name): why for name, why in engine.latches.read().items()}
        engine.approvals.expire()
        alarms, parked = engine.journal.alarms, dict(engine.approvals.expiries)
    else:
        latches = await read.state("latches", dict[str, str]) or {}
        latches |= {"kill": records.killed} if records.killed else {}
        alarms = await read.state("alarms", dict[str, Alarm]) or {}
        parked = await read.state("parked", dict[int, datetime]) or {}
    items = [Item("latch", None, f"{name} is on: {why}") for name, why in latches.items()]
    if alarms:
        latest = max(alarms.values(), key=lambda each: each.at).text.partition(". ")[0]
        text = f"{counted(len(alarms), 'alarm')} not acknowledged. The latest: {latest.rstrip('.')}"
        items.append(Item("alarms", None, text))
    for id, row in (await read.log_rows(list(parked))).items():
        wait = "waits for approval until" if parked[id] > now else "waited for approval until"
        items.append(
            Item("parked", id, f"#{id} {row.title} {wait} {new_york(parked[id], '%H:%M')}")
        )
    return items


def _items(concerns: list[Concern], kind: str, today: date, days: int = 0) -> Iterator[Item]:
    last, told = today + timedelta(days), set()
    for each in sorted(concerns, key=lambda each: each.day or today):
        day, text = each.day or today, each.words(today)
        is_over = each.kind == "event" and day < today
        if each.kind == kind and day <= last and not is_over and text not in told:
            told.add(text)
            yield Item(each.kind, None if each.market_wide else each.position, text, each.day)


async def today(records: Records, period: Period) -> Today:
    from engine.api.features.last_book import last_concerns
    from engine.domain.calendar import market_day

    engine, read, now = records.engine, records.read, await records.now()
    day = market_day(now)
    attention = await _waiting(records, now)
    since, after = await _start(records, period, day)
    happened = await happenings(read, after, None if period.event else since)
    concerns = await (engine.recorder.concerns() if engine else last_concerns(read))
    written = None if engine else await read.last_written()
    if not engine:
        text = "No engine is running, so no exit rule is checked"
        if written:
            age = duration((now - written).total_seconds())
            text += f". This is what it knew on {new_york(written, '%a %d %b %H:%M')}, {age} ago"
        attention.insert(0, Item("engine", None, text))
    return Today(
        now=now,
        since=since,
        engine_running=engine is not None,
        last_known_at=written,
        summary=summed_up(happened),
        closed_pnl=closed_pnl(happened),
        attention=(*attention, *_items(concerns, "tested", day)),
        happened=tuple(happened[-_MOST_LISTED:]),
        earlier=max(len(happened) - _MOST_LISTED, 0),
        expiring=tuple(_items(concerns, "expiry", day, EXPIRY_DAYS)),
        coming=tuple(_items(concerns, "event", day, EVENT_DAYS)),
        lanes=tuple(await lane_days(records, day)),
    )


TODAY = RECORDS.history(
    "today",
    Period,
    Today,
    today,
    "Say what happened since the last close, and what needs attention.",
)
