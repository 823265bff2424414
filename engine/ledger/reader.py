"""Queries on a ledger. They work beside a running engine, or with none."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, convert

from engine.domain.calendar import NEW_YORK
from engine.domain.decision import DOCTOR, Decision, DecisionSummary, Status
from engine.domain.event import Event
from engine.domain.market import Market
from engine.domain.position import Position
from engine.domain.spot import PastDecision
from engine.domain.usage import Cap, Usage
from engine.ledger import format_1
from engine.ledger.codec import moment_of, stamp, unpack
from engine.ledger.tables import Tables

T = TypeVar("T")

EQUITY = 0  # the position id under which the account's equity is marked
NEWEST = 2**62  # above every id
_MOST_WORDS = 12
_MOST_RECENT = 5
_RECENT_REACH = 5_000  # decisions back, so that a symbol with none does not read the whole log

# Rows are in time order, but for slow reviews and clock corrections.
_DISORDER = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class LogRow:
    id: int
    at: datetime
    lane: str
    status: str
    title: str
    reason: str
    proposer: str
    fingerprint: str
    repeats: int = 1


def log_row_of(row: Any) -> LogRow:
    return LogRow(row[0], moment_of(row[1]), *row[2:])


def mark_of(row: Any) -> tuple[datetime, float]:
    return moment_of(row[0]), row[1]


class Reader(Tables):
    async def account(self) -> str:
        [(number,)] = await self.rows("SELECT account FROM identity")
        return str(number)

    async def last_ids(self) -> tuple[int, int]:
        """The ids of the newest decision and the newest event."""
        [row] = await self.rows("SELECT (SELECT max(id) FROM log), (SELECT max(id) FROM events)")
        return row[0] or 0, row[1] or 0

    async def last_written(self) -> datetime | None:
        """The last moment at which an engine is known to have run."""
        moments = await self.parsed(
            lambda row: convert(row[0], Annotated[datetime, Meta(tz=True)]),
            "SELECT at FROM events WHERE id = (SELECT max(id) FROM events) "
            "UNION SELECT json_extract(body, '$.at') FROM state "
            "WHERE key IN ('last known', 'watched')",
        )
        return max(moments, default=None)

    async def id_before(self, table: Literal["log", "events"], moment: datetime) -> int:
        """An id a little before any row of that time. Times have no index, so it bisects."""
        [(high,)] = await self.rows(f"SELECT ifnull(max(id), 0) FROM {table}")
        low, sql = 0, f"SELECT at FROM {table} WHERE id >= ? ORDER BY id LIMIT 1"
        while low < high:
            middle = (low + high + 1) // 2
            [(at,)] = await self.rows(sql, middle)
            low, high = (middle, high) if at < stamp(moment - _DISORDER) else (low, middle - 1)
        return low

    async def _on(self, day: date, key: str = "id") -> tuple[str, list[object]]:
        """The condition for the log's rows of one New York day, and its parameters."""
        start, end = (datetime.combine(day + timedelta(n), time(), NEW_YORK) for n in (0, 1))
        ids = await self.id_before("log", start), await self.id_before("log", end + 2 * _DISORDER)
        return f"{key} > ? AND {key} <= ? AND at >= ? AND at < ?", [*ids, stamp(start), stamp(end)]

    async def state(self, key: str, kind: type[T]) -> T | None:
        found = await self.bodies(kind, "SELECT body FROM state WHERE key = ?", key)
        return found[0] if found else None

    async def _positions(self, where: str, *parameters: object) -> list[Position]:
        return await self.bodies(Position, f"SELECT body FROM positions WHERE {where}", *parameters)

    async def open_positions(self) -> list[Position]:
        return await self._positions("closed_at IS NULL ORDER BY id")

    async def positions(self, ids: list[int]) -> dict[int, Position]:
        found = await self._positions("id IN (SELECT value FROM json_each(?))", str(ids))
        return {each.id: each for each in found}

    async def positions_since(self, moment: datetime) -> list[Position]:
        """The positions that are open, or closed after this moment."""
        return await self._positions("closed_at IS NULL OR closed_at > ?", stamp(moment))

    async def positions_before(self, before: int | None, limit: int, search: str) -> list[Position]:
        words = search_words(search)
        searched = "json_tree(json_remove(body, '$.exit_plan'))"
        has = f"AND EXISTS (SELECT 1 FROM {searched} WHERE instr(lower(atom), ?)) "
        where = f"id < ? {has * len(words)}ORDER BY id DESC LIMIT ?"
        return await self._positions(where, before or NEWEST, *words, limit)

    async def positions_after(self, id: int, limit: int) -> list[Position]:
        return await self._positions("id > ? ORDER BY id LIMIT ?", id, limit)

    async def position(self, id: int) -> Position | None:
        return next(iter(await self._positions("id = ?", id)), None)

    async def decisions(self, ids: list[int]) -> dict[int, Decision]:
        return await self._decoded(ids, Decision)

    async def summaries(self, ids: list[int]) -> dict[int, DecisionSummary]:
        return await self._decoded(ids, DecisionSummary)

    async def _decoded(self, ids: list[int], kind: type[T]) -> dict[int, T]:
        rows = await self.rows(
            f"SELECT id, decisions.body, {format_1.IS_OLD_POLICY} FROM decisions "
            "LEFT JOIN policies ON digest = policy WHERE id IN (SELECT value FROM json_each(?))",
            str(ids),
        )
        with self.explained():
            return {
                id: unpack(format_1.decision(body) if is_old else body, kind)
                for id, body, is_old in rows
            }

    async def policy(self, decision: int) -> str:
        """The policy that was in force for a decision, as JSON."""
        sql = "SELECT policies.body FROM decisions JOIN policies ON digest = policy WHERE id = ?"
        rows = await self.rows(sql, decision)
        with self.explained():
            [(body,)] = rows
        return str(body)

    async def market(self, decision: int) -> Market | None:
        """The market that a decision was built on, if it got that far."""
        [(blob,)] = await self.rows("SELECT market FROM decisions WHERE id = ?", decision)
        with self.explained():
            return unpack(blob, Market) if blob else None

    async def log(
        self,
        limit: int,
        before: int | None = None,
        lane: str | None = None,
        search: str = "",
        fold: bool = False,
        day: date | None = None,
    ) -> list[LogRow]:
        """Newest first. A search sees every row, so it does not fold."""
        words = search_words(search)
        source, key, where = "log", "log.id", ["repeats > 0"] if fold and not words else []
        parameters: list[object] = []
        if words:
            source, key = "log_words CROSS JOIN log ON log.id = log_words.rowid", "log_words.rowid"
            where.append("log_words MATCH ?")
            parameters.append(" ".join(f'"{word}"*' for word in words))
        if lane is not None:
            where.append("log.lane = ?")
            parameters.append(lane)
        if day is not None:
            condition, bounds = await self._on(day, key)
            where.append(condition)
            parameters += bounds
        return await self.parsed(
            log_row_of,
            f"SELECT log.* FROM {source} WHERE {' AND '.join([*where, f'{key} < ?'])} "
            f"ORDER BY {key} DESC LIMIT ?",
            *parameters,
            before or NEWEST,
            limit,
        )

    async def log_rows(self, ids: list[int]) -> dict[int, LogRow]:
        sql = "SELECT * FROM log WHERE id IN (SELECT value FROM json_each(?))"
        return {row.id: row for row in await self.parsed(log_row_of, sql, str(ids))}

    async def outcomes_on(self, day: date) -> list[tuple[LogRow, int]]:
        """For each lane and status, the day's last decision and how many there were."""
        condition, bounds = await self._on(day)
        condition += " AND proposer != ?"  # Test orders are no lane's outcome.
        sql = f"SELECT max(id), count(*) FROM log WHERE {condition} GROUP BY lane, status"
        counts = dict(await self.rows(sql, *bounds, DOCTOR))
        return [(row, counts[id]) for id, row in (await self.log_rows(list(counts))).items()]

    async def recent_decisions(self, lane: str, symbol: str) -> tuple[PastDecision, ...]:
        """A lane's latest on one symbol, which begins each title. Newest first, and no dry runs."""
        past = await self.parsed(
            lambda row: PastDecision(moment_of(row[0]), *row[1:]),
            "SELECT at, title, status, reason, proposer FROM log "
            "WHERE lane = ? AND id > (SELECT max(id) FROM log) - ? AND instr(title, ?) = 1 "
            "AND status != ? ORDER BY id DESC LIMIT ?",
            lane,
            _RECENT_REACH,
            f"{symbol} ",
            Status.DRY_RUN,
            _MOST_RECENT,
        )
        return tuple(past)

    async def _events(self, where: str, *parameters: object) -> list[Event]:
        sql = f"SELECT * FROM events WHERE {where}"
        return await self.parsed(lambda x: Event(x[0], moment_of(x[1]), *x[2:]), sql, *parameters)

    async def timeline(self, subject: int, limit: int = NEWEST) -> list[Event]:
        """Its latest events, oldest first."""
        return (await self._events("subject = ? ORDER BY id DESC LIMIT ?", subject, limit))[::-1]

    async def event(self, id: int) -> Event | None:
        return next(iter(await self._events("id = ?", id)), None)

    async def matching(
        self, patterns: list[tuple[str, str]], after: int, limit: int
    ) -> list[Event]:
        """The later events that have one of these kinds with its GLOB of text. Newest first."""
        any_of = " OR ".join(["(kind = ? AND text GLOB ?)"] * len(patterns))
        words = (word for pattern in patterns for word in pattern)
        where = f"id > ? AND ({any_of}) ORDER BY id DESC LIMIT ?"
        return await self._events(where, after, *words, limit)

    async def audit(
        self, limit: int, before: int | None = None, search: str = "", after: int = 0
    ) -> list[Event]:
        """Every event but the decisions, which have their own log. Newest first."""
        words = search_words(search)
        row = "lower(kind || ' ' || actor || ' ' || ifnull(subject, '') || ' ' || text)"
        return await self._events(
            f"kind != 'decision' AND id > ? AND id < ? {f'AND instr({row}, ?) ' * len(words)}"
            "ORDER BY id DESC LIMIT ?",
            after,
            before or NEWEST,
            *words,
            limit,
        )

    async def statuses_after(self, event: int) -> dict[str, int]:
        """How the decisions that changed after this event now stand."""
        rows = await self.rows(
            "SELECT status, count(*) FROM log WHERE id IN "
            "(SELECT subject FROM events WHERE id > ? AND kind = 'decision') GROUP BY status",
            event,
        )
        return dict(rows)

    async def usage(self, days: int) -> list[Usage]:
        """Model use on the latest days on which a model was asked, newest first."""
        return await self.parsed(
            lambda row: Usage(date.fromisoformat(row[0]), *row[1:]),
            "SELECT * FROM usage WHERE day IN "
            "(SELECT DISTINCT day FROM usage ORDER BY day DESC LIMIT ?) ORDER BY day DESC, role",
            days,
        )

    async def caps(self) -> list[Cap]:
        """The caps on model use, as the engine last stored them."""
        rows = await self.rows("SELECT key FROM state WHERE key GLOB 'cap *'")
        return [cap for (key,) in rows if (cap := await self.state(key, Cap))]

    async def marks(self, position: int, limit: int) -> list[tuple[datetime, float]]:
        """A position's latest marks, oldest first."""
        sql = "SELECT at, usd FROM marks WHERE position = ? ORDER BY at DESC LIMIT ?"
        return (await self.parsed(mark_of, sql, position, limit))[::-1]


def search_words(search: str) -> list[str]:
    """Letters and digits only, so nothing that is typed can be query syntax."""
    return re.findall(r"[^\W_]+", search.lower())[:_MOST_WORDS]
