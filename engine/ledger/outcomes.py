"""The scorecard's rows, and reading them. The engine keeps them up as it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal, NamedTuple

from engine.ledger.tables import Tables

Fate = Literal["taken", "shadow", "declined", "expired", "vetoed", "denied"]
# Who stopped or shrank a trade: "gate", "reviewer" or "operator", and its name.
Judge = tuple[str, str]

_IN_SCOPE = "week >= ?1 AND lane = ifnull(?2, lane)"


def week_of(day: date) -> int:
    """Weeks begin on Monday."""
    return (day.toordinal() - 1) // 7


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one trade idea, whether it was taken or only followed."""

    id: int
    day: date  # on which it came up
    lane: str
    proposer: str
    fate: Fate
    stopped_by: tuple[Judge, ...] = ()
    shrunk_by: tuple[tuple[Judge, float], ...] = ()  # each cut, as a multiple of its size
    closed_on: date | None = None
    exit: str = ""
    unseen: str = ""  # why there is no outcome, if none will come
    held_days: float = 0
    pnl_usd: float = 0  # after fees
    risk_usd: float = 0
    most_usd: float = 0
    predicted_usd: float | None = None
    win_chance: float | None = None


@dataclass(frozen=True, slots=True)
class DailyStanding:
    """Running totals. Only the difference between two of them means anything."""

    at: datetime
    equity_usd: float
    lanes_usd: dict[str, float]
    manual_usd: float
    fees_usd: float
    exposed_usd: float  # the most that the account's holdings could lose at once, on this day


class Heading(NamedTuple):
    """What ideas are tallied under. One idea goes under several."""

    kind: str
    role: str = ""
    name: str = ""


class WeekTotals(NamedTuple):
    """The sums for one heading in one week."""

    week: int
    trades: int
    wins: int
    held_days: float
    pnl_usd: float
    risk_usd: float
    most_usd: float
    predicted_usd: float = 0
    predicted_wins: float = 0


class PassWeek(NamedTuple):
    lane: str
    proposer: str
    week: int
    made: int
    passed: int


class SlippageWeek(NamedTuple):
    lane: str
    side: str
    week: int
    trades: int
    over_mid_usd: float
    over_natural_usd: float


async def last_day(read: Tables) -> date | None:
    [(day,)] = await read.rows("SELECT max(day) FROM standings")
    with read.explained():
        return date.fromisoformat(day) if day else None


async def lanes(read: Tables) -> list[str]:
    sql = "SELECT lane FROM proposals UNION SELECT lane FROM slips"
    return [lane for (lane,) in await read.rows(sql)]


async def standings(read: Tables, first: date) -> list[DailyStanding]:
    """Each day's totals, beginning with the last that came before `first`."""
    before = "SELECT max(day) FROM standings WHERE day < ?"
    sql = f"SELECT body FROM standings WHERE day >= ({before}) ORDER BY day"
    return await read.bodies(DailyStanding, sql, first.isoformat())


class Outcomes:
    """Queries on the outcomes from one week onward, in one lane or in all."""

    def __init__(self, read: Tables, first_week: int, lane: str | None) -> None:
        self._read = read
        self._scope = first_week, lane

    async def still_open(self) -> list[Outcome]:
        """The ideas that have no result yet, however long ago they came up."""
        sql = "SELECT ideas.body FROM trials CROSS JOIN ideas USING (id)"
        every = await self._read.bodies(Outcome, sql)
        return [idea for idea in every if self._scope[1] in (None, idea.lane)]

    async def headings(self, kind: str) -> dict[Heading, list[str]]:
        """Each heading of a kind, with the lanes in which it has ever had an idea."""
        sql = "SELECT * FROM headings WHERE kind = ? AND lane = ifnull(?, lane) ORDER BY 2, 3, 4"
        found: dict[Heading, list[str]] = {}
        for *heading, lane in await self._read.rows(sql, kind, self._scope[1]):
            found.setdefault(Heading(*heading), []).append(lane)
        return found

    async def tallies(self, heading: Heading, lanes: Sequence[str]) -> list[WeekTotals]:
        sums = ", ".join(f"sum({column})" for column in WeekTotals._fields[1:])
        rows = await self._read.rows(
            f"SELECT week, {sums} FROM tallies WHERE (kind, role, name) = (?, ?, ?) AND week >= ? "
            f"AND +lane IN ({', '.join('?' * len(lanes))}) GROUP BY week HAVING sum(trades) > 0",
            *heading,
            self._scope[0],
            *lanes,
        )
        return list(map(WeekTotals._make, rows))

    async def passes(self) -> list[PassWeek]:
        sql = f"SELECT * FROM proposals WHERE {_IN_SCOPE}"
        return list(map(PassWeek._make, await self._read.rows(sql, *self._scope)))

    async def slippage(self) -> list[SlippageWeek]:
        sql = (
            "SELECT lane, side, week, count(*), sum(over_mid_usd), sum(over_natural_usd) "
            f"FROM slips WHERE {_IN_SCOPE} GROUP BY 1, 2, 3"
        )
        return list(map(SlippageWeek._make, await self._read.rows(sql, *self._scope)))
