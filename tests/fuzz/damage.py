"""Seeded ways to spoil text, bytes and JSON."""

import copy
import json
import re

ODD_WORDS = (
    *("", " ", "-", ".", "0", "-0", "-1", "0.000000001", "1e-400", "1e400", "1e999999", "9" * 5000),
    *("NaN", "sNaN", "inf", "-Infinity", "null", "true", "1,5", "1_0", "\u0663", "$", "%", '"'),
    *("0000-00-00", "0001-01-01", "9999-12-31", "2025-02-30", "31/12/99", "24:00", "1" * 13),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2025-05-16T15:00:00"),
    *("SPY", "BTC/USD", "BTCUSD", "/", "SPY991332C00000000", "SPY250523P00000000", "A" * 5000),
    *("\0", "\x1b[2J", "\ud800", "\u202e", "[red]", "=1+1", "\r", "\n", "{", "}", "[" * 3000),
    *(
        "~nobody_here/x",
        "a\0b",
        "9" * 30,
        "0.1e-9",
        "²",
        "ß",
        "İ",
        "'",
        "\\",
        "#",
        "(" * 300,
        " " * 3000,
        "1e18",
        "99999999",
    ),
)
# A pattern whose time grows with the square of its input is slow on these.
ODD_WORDS += tuple(each * 30_000 for each in ("(", " ", "9", "a", "1.", "' "))
ODD_VALUES = (
    *(None, True, 0, -1, 0.5, 1e-300, 1e300, -1e300, 2**63, 10**400, float("nan"), float("inf")),
    *([], {}, [[]], [None], {"": None}),
)
# Each is right for some key or option, and so gets past the first checks of others.
_USUAL_WORDS = (
    *(
        "0",
        "1",
        "0.5",
        "16",
        "45d",
        "100",
        "50%",
        "$5",
        "2x",
        "30-45",
        "off",
        "true",
        "[]",
        "[1, 2]",
    ),
    *("10:30", "3pm ET", "mon-fri", "SPY, QQQ", "iron_condor", "spot", '"iv_rank > 30"', "1Hour"),
    *("2026-06-08", "10:30:00", "2026-06-08T10:30:00Z", "{a = 1}", "http://127.0.0.1:9/topic"),
)
_ENDS_OF_CELLS = b',;\t\n":='


def odd_value(rng):
    word = rng.choice(rng.choice((ODD_WORDS, _USUAL_WORDS)))
    return damaged_text(word, rng) if rng.random() < 0.2 else word


def damaged_text(text, rng):
    """With a word, a number or a sign replaced, dropped or repeated."""
    parts = re.findall(r"[\d.]+|\w+|\W", text) or [""]
    for _ in range(rng.choice((1, 1, 2, 3))):
        place, way = rng.randrange(len(parts)), rng.random()
        if way < 0.6:
            parts[place] = rng.choice(rng.choice((ODD_WORDS, _USUAL_WORDS, parts)))
        elif way < 0.8:
            parts[place] = ""
        else:
            repeated = "".join(parts[place : place + rng.choice((1, 2, 4))])[:20]
            parts[place] += repeated * rng.choice((1, 20, 400))
    return "".join(parts)


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        start = rng.randrange(len(data) + 1)
        stop = min(start + rng.choice((1, 3, 20, 200)), len(data))
        way = rng.random()
        if way < 0.55:
            while start and data[start - 1] not in _ENDS_OF_CELLS:
                start -= 1
            ends = (at for at in range(start, len(data)) if data[at] in _ENDS_OF_CELLS)
            data[start : next(ends, len(data))] = rng.choice(ODD_WORDS).encode(errors="replace")
        elif way < 0.7:
            del data[start:stop]
        elif way < 0.8:
            data[start:stop] = rng.randbytes(stop - start)
        elif way < 0.95:
            data[start:start] = data[start:stop] * rng.choice((1, 2, 1000))
        else:
            del data[start:]
    return bytes(data)


def damaged_json(value, rng):
    """With one value replaced, dropped or repeated, at any depth."""
    if isinstance(value, str) and rng.random() < 0.3:
        return damaged_text(value, rng)
    if not isinstance(value, dict | list) or not value or rng.random() < 0.03:
        return rng.choice(
            ODD_WORDS if isinstance(value, str) and rng.random() < 0.8 else ODD_VALUES
        )
    value = copy.copy(value)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    way = rng.random()
    if way < 0.07:
        del value[key]
    elif way < 0.14 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = damaged_json(value[key], rng)
    return value


def damaged_document(value, rng):
    """As the bytes of JSON, which may then be no JSON at all."""
    way, whole = rng.random(), json.dumps(value).encode()
    if way < 0.03:
        return whole.replace(b"{", b'{"deep": %b%b, ' % (b"[" * 3000, b"]" * 3000), 1)
    if way < 0.25:
        return damaged_bytes(whole, rng)
    return json.dumps(damaged_json(value, rng)).encode()


def fitting(schema, rng, whole=None):
    """A value that a JSON schema allows, as a well-behaved model would give."""
    whole = whole or schema
    if "$ref" in schema:
        return fitting(whole["$defs"][schema["$ref"].rpartition("/")[2]], rng, whole)
    if "anyOf" in schema:
        return fitting(rng.choice(schema["anyOf"]), rng, whole)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    low, high = schema.get("minimum", 0), schema.get("maximum", 2000)
    match schema.get("type"):
        case "object":
            return {name: fitting(each, rng, whole) for name, each in schema["properties"].items()}
        case "array":
            return [fitting(schema["items"], rng, whole) for _ in range(rng.randint(1, 2))]
        case "integer":
            return rng.randint(int(low), int(high))
        case "number":
            return rng.uniform(low, high)
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return "some words"
