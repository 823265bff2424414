"""How values are encoded in the ledger's columns, and how a decision is sealed."""

import zlib
from datetime import UTC, datetime
from hashlib import sha256
from typing import TypeVar, cast

import msgspec

from engine.common.masking import masked
from engine.ledger.stored_names import from_stored, to_stored, with_renamed_fields

T = TypeVar("T")

_SEALED = "policy", "decision", "market"
_DIGEST_BYTES = 8


def stamp(moment: datetime) -> str:
    """Every stamp has the same width and zone, so that text order is time order."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def moment_of(text: str) -> datetime:
    """The time of a stamp. Raises ValueError if it is damaged."""
    if not text.endswith("+00:00"):
        raise ValueError(f"{text!a:.40} is not a time")
    return datetime.fromisoformat(text)


def to_json(value: object) -> str:
    """The hook, here and in `pack`, is for numpy's floats, which msgspec does not know."""
    return msgspec.json.encode(to_stored(value), enc_hook=float).decode()


def from_json(body: str, kind: type[T]) -> T:
    if renamed := with_renamed_fields(cast(type, kind)):
        body = to_json(from_stored(msgspec.json.decode(body), renamed))
    return msgspec.json.decode(body, type=kind)


def pack(value: object) -> bytes:
    return zlib.compress(_encoded(value), 1)


def unpack(blob: bytes, kind: type[T]) -> T:
    return _decoded(zlib.decompress(blob), kind)


def as_read_back(value: T) -> T:
    """As the ledger would give it back, where a whole number in a float field becomes a float."""
    return _decoded(_encoded(value), type(value))


def _encoded(value: object) -> bytes:
    return msgspec.msgpack.encode(to_stored(value), enc_hook=float)


def _decoded(body: bytes, kind: type[T]) -> T:
    if renamed := with_renamed_fields(cast(type, kind)):
        body = msgspec.msgpack.encode(from_stored(msgspec.msgpack.decode(body), renamed))
    return msgspec.msgpack.decode(body, type=kind)


def storable(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8 and so SQLite cannot. History is
    never rewritten, so no secret may enter it either."""
    return masked(text).encode(errors="replace").decode()


def seal_of(id: int, policy: bytes, decision: bytes, market: bytes | None) -> bytes:
    """A digest of each part. It has no key, so it shows an edit or damage, but not a forgery."""
    parts = policy, decision, market or b""
    return b"".join(sha256(b"%d:%b" % (id, part)).digest()[:_DIGEST_BYTES] for part in parts)


def altered(sealed: bytes, now: bytes) -> list[str]:
    """The names of the parts whose digests differ between two seals."""
    places = (slice(at * _DIGEST_BYTES, (at + 1) * _DIGEST_BYTES) for at in range(len(_SEALED)))
    return [part for part, at in zip(_SEALED, places, strict=True) if sealed[at] != now[at]]
