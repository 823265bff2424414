"""The secrets that this process holds, and the one way in which they are masked.

Settings and transports add theirs as they are made. Outside text is masked as it comes in, before
it is cut to length, so no part that passes it on needs to know of any secret.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import msgspec

MASK = "(secret)"
# The simulator and local models take any key, and masking one such as "x" would mangle every line.
_SHORTEST = 8
# A stand-in such as "00000000" may also be part of an order's id. No real key is this short.
_SHORTEST_IN_DATA = 16

_known: list[str] = []


def keep_secret(*secrets: str) -> None:
    _known[:] = _spellings(secrets)


def forget_secrets() -> None:
    _known.clear()


def masked(text: str, others: Iterable[str] = ()) -> str:
    return _replaced(text, _spellings(others) if others else _known)


def masked_data(body: Any) -> Any:
    """Decoded JSON, with each text in it masked. A body that quotes no secret is not copied.

    Half a surrogate pair can be neither masked nor stored, so it raises `UnicodeEncodeError`.
    """
    secrets = [each for each in _known if len(each) >= _SHORTEST_IN_DATA]
    try:
        whole = msgspec.json.encode(body).decode()
        return body if (safe := _replaced(whole, secrets)) == whole else json.loads(safe)
    except UnicodeEncodeError:
        raise
    except (TypeError, ValueError, RecursionError):
        return body


def _replaced(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Those known and these, also as a URL and as JSON would quote them. The longest come first,
    since one secret may hold another."""
    found = set(_known).union(*(_quoted(each) for each in secrets if len(each) >= _SHORTEST))
    return sorted(found, key=lambda each: (-len(each), each))


@lru_cache(64)  # A report asks again for each value on its page.
def _quoted(secret: str) -> tuple[str, ...]:
    escaped, in_url = json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")
    return secret, in_url, escaped, escaped.replace("/", "\\/")
