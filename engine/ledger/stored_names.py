"""The names under which fields are stored, where they differ from those in the code.

No class name is ever stored. A field is stored under its own name, unless it was renamed:

    max_loss_usd: float = field(metadata={"stored_as": "max_loss"})

tests/ledger/format_2.txt lists every stored field, and a test fails if the code departs from it.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from msgspec import inspect


@cache
def stored_names(cls: type) -> dict[str, str]:
    """For each of a dataclass's fields."""
    return {each.name: each.metadata.get("stored_as", each.name) for each in fields(cls)}


def _parts(info: Any) -> Iterator[inspect.Type]:
    """The types directly inside a dataclass, a union or a collection."""
    yield from (each.type for each in getattr(info, "fields", ()))
    yield from getattr(info, "types", ()) or getattr(info, "item_types", ())
    yield from (getattr(info, name) for name in ("item_type", "value_type") if hasattr(info, name))


def _holds_renamed(info: inspect.Type) -> bool:
    names = stored_names(info.cls) if isinstance(info, inspect.DataclassType) else {}
    return list(names) != list(names.values()) or any(map(_holds_renamed, _parts(info)))


@cache
def with_renamed_fields(kind: type) -> inspect.Type | None:
    """A type's description, or None if it is stored just as the code names it."""
    info = inspect.type_info(kind)
    return info if _holds_renamed(info) else None


def to_stored(value: Any) -> object:
    """A value to encode, in which each renamed field has its stored name."""
    kind: type = type(value)
    if isinstance(value, (list, tuple)):
        # Most values are text, and this is the quickest test.
        return [each if type(each) is str else to_stored(each) for each in value]
    if is_dataclass(value) and with_renamed_fields(kind):
        return {key: to_stored(getattr(value, name)) for name, key in stored_names(kind).items()}
    if isinstance(value, dict):
        return {key: to_stored(each) for key, each in value.items()}
    return value


def from_stored(data: Any, info: inspect.Type) -> object:
    """Decoded data of a type, in which each renamed field has its name in the code."""
    match info, data:
        case inspect.UnionType(types=members), _:
            for member in members:  # Only one of them can be of the data's shape.
                data = from_stored(data, member)
        case inspect.DataclassType(cls=cls, fields=own), dict():
            keys = stored_names(cls)
            present = (each for each in own if keys[each.name] in data)
            return {each.name: from_stored(data[keys[each.name]], each.type) for each in present}
        case inspect.DictType(value_type=inner), dict():
            return {key: from_stored(each, inner) for key, each in data.items()}
        case inspect.CollectionType(item_type=inner), list():
            return [from_stored(each, inner) for each in data]
        case inspect.TupleType(item_types=inners), list():
            return list(map(from_stored, data, inners))
    return data
