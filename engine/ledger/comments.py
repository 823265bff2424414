"""Reads the operator's comments on trades."""

from datetime import datetime
from typing import NamedTuple

from engine.ledger.codec import moment_of
from engine.ledger.tables import Tables


class Comment(NamedTuple):
    position: int
    at: datetime
    author: str
    text: str


async def read_comments(read: Tables, position: int | None = None) -> list[Comment]:
    """Those on one position or on all, oldest first."""
    return await read.parsed(
        lambda row: Comment(row[0], moment_of(row[1]), *row[2:]),
        "SELECT position, at, author, text FROM comments "
        "WHERE position = ifnull(?, position) ORDER BY id",
        position,
    )


async def has_position(read: Tables, id: int) -> bool:
    """Whether a real position or a closed shadow one is stored under this id."""
    stored = "SELECT id FROM positions UNION ALL SELECT id FROM shadow_positions"
    return bool(await read.rows(f"SELECT 1 FROM ({stored}) WHERE id = ?", id))
