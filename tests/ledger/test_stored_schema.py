"""What the ledger stores is pinned in format_2.txt, so that no change in the code can alter it.

If this fails after a field was renamed, give the field `stored_as`. If it fails after a field was
added with a default, pin it: `python -m tests.ledger.test_stored_schema`. Anything else needs a new
format and an upgrade.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from msgspec import inspect

from engine.app.gaps import Watched
from engine.app.notify.day_end import _Drought
from engine.app.notify.trades import _Told
from engine.domain.calendar import Calendar
from engine.domain.decision import Decision
from engine.domain.market import Market
from engine.domain.policy import AccountLimits
from engine.domain.portfolio import Baselines
from engine.domain.position import Position
from engine.domain.research import Digest, SentimentReading
from engine.domain.scope import Scope
from engine.domain.strategy import Strategy
from engine.domain.usage import Cap
from engine.execution.believed import Believed
from engine.execution.latches import Latch, _Denial
from engine.execution.outside import Outside
from engine.ledger.codec import from_json, pack, to_json, unpack
from engine.ledger.iv_history import IvHistory
from engine.ledger.journal import Alarm, Tally
from engine.ledger.last_known import LastKnown
from engine.ledger.outcomes import DailyStanding, Outcome
from engine.ledger.stored_names import stored_names
from engine.scorecard.attribution import _Totals
from engine.scorecard.followed_trades import FollowedTrade, _Today

PINNED = Path(__file__).with_name("format_2.txt")
ENGINE = Path(__file__).parents[2] / "engine"
COLUMNS = {
    "positions.body": Position,
    "decisions.body": Decision,
    "decisions.market": Market,
    "ideas.body": Outcome,
    "trials.body": FollowedTrade,
    "standings.body": DailyStanding,
    "digests.body": Digest,
    "readings.body": SentimentReading,
}
STATE = {
    "alarms": dict[str, Alarm],
    "alerts": dict[int, list[str]],
    "balances": Believed,
    "baselines": Baselines,
    "calendar": Calendar,
    "iv SYMBOL": IvHistory,
    "cap": Cap,
    "denials": list[_Denial],
    "drought": _Drought,
    "ideas": _Today,
    "inherited": dict[str, int],
    "last equity": float,
    "last known": LastKnown,
    "latches": dict[Latch, str],
    "outside": Outside,
    "parked": dict[int, datetime],
    "shadow positions": list[Position],
    "shadow scopes": tuple[Scope, ...],
    "tally": Tally,
    "totals": _Totals,
    "trades told": dict[int, _Told],
    "watched": Watched,
}


def shape(info, path, records):
    """A type in words. A record is named for the path at which it first appears."""
    match info:
        case inspect.DataclassType():
            if info.cls not in records:
                records[info.cls] = block = [path]
                for each in sorted(info.fields, key=lambda f: stored_names(info.cls)[f.name]):
                    key = stored_names(info.cls)[each.name]
                    words = shape(each.type, f"{path}.{key}", records)
                    block.append(f"    {key}{'' if each.required else '?'}: {words}")
            return f"<{records[info.cls][0]}>"
        case inspect.UnionType():
            return " | ".join(sorted(shape(each, path, records) for each in info.types))
        case inspect.CollectionType():
            return f"[{shape(info.item_type, path, records)}, ...]"
        case inspect.TupleType() | inspect.NamedTupleType():
            items = getattr(info, "item_types", None) or [each.type for each in info.fields]
            return f"[{', '.join(shape(each, path, records) for each in items)}]"
        case inspect.DictType():
            pair = (shape(each, path, records) for each in (info.key_type, info.value_type))
            return "{{{}: {}}}".format(*pair)
        case inspect.EnumType():
            return " | ".join(sorted(repr(each.value) for each in info.cls))
        case inspect.LiteralType():
            return " | ".join(sorted(map(repr, info.values)))
    return type(info).__name__.removesuffix("Type").lower()


def described():
    records = {}
    stored = COLUMNS | {f"state[{key}]": kind for key, kind in STATE.items()}
    roots = [f"{at} = {shape(inspect.type_info(kind), at, records)}" for at, kind in stored.items()]
    policy = [
        [at, *(f"    {key}" for key in sorted(model.model_fields))]
        for at, model in (("policies.body", AccountLimits), ("policies.body.strategies", Strategy))
    ]
    head = ["# What ledger format 2 stores. A field marked ? may be absent."]
    return "\n\n".join(map("\n".join, (head, roots, *records.values(), *policy))) + "\n"


def test_the_code_stores_exactly_what_is_pinned():
    assert described().splitlines() == PINNED.read_text().splitlines()


def test_every_key_of_the_state_table_is_pinned():
    source = "".join(path.read_text() for path in ENGINE.rglob("*.py"))
    assert set(re.findall(r'save_state\(f?"([a-z ]*[a-z])', source)) <= STATE.keys()


@dataclass(frozen=True)
class OldFill:
    px: Decimal
    at: datetime


@dataclass(frozen=True)
class OldTrade:
    fills: tuple[OldFill, ...]
    by_day: dict[date, tuple[int, OldFill | None]]


@dataclass(frozen=True)
class Fill:
    price: Decimal = field(metadata={"stored_as": "px"})
    at: datetime


@dataclass(frozen=True)
class Trade:
    executions: tuple[Fill, ...] = field(metadata={"stored_as": "fills"})
    by_day: dict[date, tuple[int, Fill | None]]


@pytest.mark.parametrize(("write", "read"), [(to_json, from_json), (pack, unpack)])
def test_renaming_classes_and_fields_changes_nothing_that_is_stored(write, read):
    def trades(trade, fill):
        filled = fill(Decimal("1.10"), datetime(2026, 6, 8, tzinfo=UTC))
        return [trade((filled,), {date(2026, 6, 8): (1, filled), date(2026, 6, 9): (0, None)})]

    old, new = trades(OldTrade, OldFill), trades(Trade, Fill)
    assert read(write(old), list[Trade]) == new
    assert read(write(new), list[OldTrade]) == old


if __name__ == "__main__":
    PINNED.write_text(described())
