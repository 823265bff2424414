"""One batch of decisions, checked against their seals and derived again."""

import math
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.analysis.replay.findings import Difference, Flip, Mismatch, Replayed
from engine.analysis.replay.rows import Row, stored_rows
from engine.analysis.replay.what_if import Changes, asked_again, flip_of, with_changes
from engine.common.errors import UNDECODABLE, PounceError
from engine.domain.decision import Decision
from engine.domain.market import Market
from engine.domain.policy import Policy
from engine.domain.verdict import GateCheck
from engine.ledger.codec import altered, seal_of, unpack
from engine.pricing.surface import Surface
from engine.trading.decide import rederive, reviewed

_MOST_DIFFERENCES = 25  # for one decision
_SENTENCES = ".title", ".reason", ".brief", ".abstained", ".why_lost"
_UNREADABLE = sqlite3.Error, zlib.error, *UNDECODABLE, ValidationError, ArithmeticError
_BAD_INPUTS = ArithmeticError, LookupError, TypeError, ValueError, PounceError
# Another processor's sums differ in their last bits, and the fit magnifies that. Prices, sizes and
# results are not floats, and must be equal.
RELATIVE, ABSOLUTE = 1e-9, 1e-7
_LONGEST = 200
_ABSENT = "(absent)"

_Surfaces = Callable[[float], Surface]  # of one market, by interest rate


@dataclass(frozen=True, slots=True)
class Batch:
    ledger: Path
    ids: list[int]
    changes: Changes


def check_batch(batch: Batch) -> Replayed:
    found = Replayed(checked=len(batch.ids))
    with stored_rows(batch.ledger) as rows:
        for id in batch.ids:
            try:
                row = rows.row(id)
                found.earlier_version += bool(row and row.by_earlier_version)
                found.unsealed += bool(row and not row.seal)
                result = _check(id, row, batch.changes)
            except _UNREADABLE as error:
                result = Mismatch(id, f"it is damaged, and cannot be read: {error!s:.120}")
            if isinstance(result, Mismatch):
                found.mismatches.append(result)
            elif result:
                found.flipped.append(result)
    return found


def _check(id: int, row: Row | None, changes: Changes) -> Mismatch | Flip | None:
    if row is None or row.policy is None:
        return Mismatch(id, f"{'its policy' if row else 'it'} is missing from the ledger")
    problems = _seal_problems(id, row, row.policy)
    if row.by_earlier_version:
        return Mismatch(id, "; ".join(problems)) if problems else None
    stored, policy = unpack(row.decision, Decision), _policy(row.policy)
    market = _stored_market(row.market) if row.market else None
    try:
        again = _derived(stored, market, policy)
    except _BAD_INPUTS as error:
        return Mismatch(id, "; ".join([*problems, f"its inputs make no sense: {error!r:.120}"]))
    # A later version may word a reason better. An edit to one breaks the seal, and is then named.
    skipped = () if problems else _SENTENCES
    found = (each for each in differences(stored, again) if not each.field.endswith(skipped))
    differing = list(islice(found, _MOST_DIFFERENCES))
    if row.logged_fingerprint != again.fingerprint:
        logged = str(row.logged_fingerprint)
        differing.append(Difference("log.fingerprint", logged, again.fingerprint))
    if differing:
        problems.append("it does not come out as stored")
    if problems:
        return Mismatch(id, "; ".join(problems), tuple(differing))
    if not changes:
        return None
    changed = with_changes(policy, changes)
    return flip_of(again, _derived(asked_again(stored, policy, changed), market, changed))


def _seal_problems(id: int, row: Row, policy: bytes) -> list[str]:
    if row.seal is None:
        return ["its seal is missing"]
    parts = altered(row.seal, seal_of(id, policy, row.decision, row.market))
    return [f"the stored {part} has been altered" for part in parts]


def _derived(stored: Decision, market: _Surfaces | None, policy: Policy) -> Decision:
    """No model is asked: its stored reviews are inputs, like its stored answer."""
    again = rederive(stored, market(policy.rate_pct / 100) if market else None, policy)
    return reviewed(again, stored.reviews, policy) if stored.reviews else again


@lru_cache(1)
def _stored_market(blob: bytes) -> _Surfaces:
    """The attempts of one look store the same quotes, so they share one fit, as they did then."""
    return cache(partial(Surface, unpack(blob, Market)))


@lru_cache(64)
def _policy(body: bytes) -> Policy:
    return Policy.model_validate_json(body)


def differences(stored: object, replayed: object, path: str = "") -> Iterator[Difference]:
    """Where two values differ, field by field."""
    if stored == replayed or _nearly_equal(stored, replayed):
        return
    ours, theirs = _parts(stored), _parts(replayed)
    if ours is None or theirs is None:
        yield Difference(path, str(stored)[:_LONGEST], str(replayed)[:_LONGEST])
        return
    for name in ours | theirs:
        one, other = ours.get(name, _ABSENT), theirs.get(name, _ABSENT)
        if one is not other and one != other:
            yield from differences(one, other, f"{path}.{name}" if path else name)


def _nearly_equal(one: object, other: object) -> bool:
    if not (isinstance(one, float) and isinstance(other, float | int)):
        return False
    neither_known = math.isnan(one) and math.isnan(other)
    return neither_known or math.isclose(one, other, rel_tol=RELATIVE, abs_tol=ABSOLUTE)


def _parts(value: Any) -> dict[str, object] | None:
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple):
        return {(v.code if isinstance(v, GateCheck) else str(at)): v for at, v in enumerate(value)}
    return None
