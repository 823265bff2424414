"""What the operator types, and the names that a broker sends back."""

import shlex
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache

from console.cli.commands import build_parser
from console.cli.trade import expiry_of
from console.wording import typed_price
from engine.ai.research.draft import authored_time, checked
from engine.analysis.backtest.changes import changes_of
from engine.analysis.backtest.request import BacktestRequest, recorded, settings_of
from engine.analysis.replay import what_if
from engine.common.errors import BadInput
from engine.domain.client_id import parse_client_id
from engine.domain.conditions import Value, condition_of, split_conditions
from engine.domain.contract import contract_of
from engine.domain.research import Note
from engine.settings.lane_keys import OVERRIDABLE
from engine.settings.loading import LIMITS, policy_of
from engine.settings.sources import Given
from tests.fuzz.damage import damaged_bytes, damaged_text, odd_value
from tests.market import samples

_NOW = datetime(2026, 6, 8, 15, tzinfo=UTC)
_CONDITIONS = (
    "iv_rank > 30% and price > sma(200)",
    "not (rsi(14) < 30 or price / sma(20) - 1 >= 0.02)",
    'days_to("fomc") > 2, price > 60,000 and iv < 40',
    "10 < iv * 2 <= 60; short_delta >= .5",
)
_COMMANDS = (
    "trade SPY iron_condor --dte 45d --short-delta 16 --width $5 --qty 2 --limit 0,65",
    "trade --sell SPY260717P00590000 --buy SPY260717P00585000 --instead-of 3",
    "roll 3 --expiry '17 Jul' --strikes -2 --side put --credit .10",
    "close 3 --qty 0.5 --limit 1.20",
    "exits 3 profit_target_pct=50 stop_credit_pct=off",
    "risk --move -5% --vol 10 --days 3",
    "scan SPY --dte 2-14 --rate 4% --spot 600 --date 2025-05-16 --bars bars.csv",
    "backtest --lane spread --from 2021-01-04 --set dte=45 --sweep width=1,5 --chains chains",
    "chain SPY --expiry 2026-07-17",
    "data import chains.csv --symbol brk-b",
    "export trades --format csv --to 2026-06-08 --out rows.csv",
    "shadow on --lane spread",
    "--demo --seed 4 --speed 60 --chain chain.csv",
)


def occ_symbols(rng, _):
    text = damaged_bytes(samples.occ("put", 1197.5).encode(), rng).decode(errors="replace")
    if contract := contract_of(text):
        assert contract.symbol == text.replace(" ", "")


def client_ids(rng, _):
    if found := parse_client_id(damaged_text("pounce-0123abcd-a1b2c3-12-entry-1", rng)):
        assert parse_client_id(str(found)) == found


def conditions(rng, _):
    for typed in split_conditions(damaged_text(rng.choice(_CONDITIONS), rng)):
        try:
            condition = condition_of(typed)
        except ValueError:
            continue
        assert condition_of(condition.text).text == condition.text
        terms = (str(each) for term in condition.terms for each in term.inputs)
        figures = Value(0), Value(30.5), Value(1e300), Value(None), Value(None, never=True)
        assert condition.check({term: rng.choice(figures) for term in terms}).text


_parser = cache(build_parser)


def command_lines(rng, _):
    """They are parsed, and never run. No shell can pass a NUL."""
    words = shlex.split(rng.choice(_COMMANDS))
    odd = odd_value(rng)
    for place, word in enumerate(words):
        typed = rng.choice((odd, odd, damaged_text(word, rng))).replace("\0", "")
        with suppress(BadInput):
            if not typed.startswith("-h"):
                _parser().parse_args([*words[:place], typed, *words[place + 1 :]])


def dates_and_prices(rng, _):
    typed = damaged_text(rng.choice(("2026-07-17", "Fri 17th Jul", "7/17/26", "260717")), rng)
    with suppress(BadInput):
        expiry_of(typed, date(2026, 6, 8))
    with suppress(BadInput):
        authored_time(damaged_text("2025-05-16T09:30-04:00", rng), _NOW)
    with suppress(ValueError):
        assert abs(typed_price(damaged_text("$0,65", rng))) < float("inf")


def changed_settings(rng, folder):
    """By --set or --sweep in a backtest, and by --set in a replay."""
    name = rng.choice((rng.choice(OVERRIDABLE), f"spread.{rng.choice(OVERRIDABLE)}", *LIMITS[:2]))
    name, value = damaged_text(name, rng) if rng.random() < 0.2 else name, odd_value(rng)
    request = BacktestRequest(lanes=rng.choice((("spread",), ("spread", "spot", "breakout"))))
    sources = {"POUNCE_HOME": Given(str(folder), "environment")}
    with suppress(BadInput):
        request = request.with_changes(changes_of([(name, value)], request, sources))
        recorded(settings_of(request, sources))
    with suppress(BadInput):
        what_if.with_changes(policy_of(), what_if.changes_of([f"{name}={value}"]))


def notes(rng, _):
    texts = [
        "---\ntitle: 'Rates'\n---\n# Rates stay high",
        "",
        "a book",
        "#rates",
        "btc-usd",
        "crypto",
    ]
    place = rng.choice((0, rng.randrange(len(texts))))
    texts[place] = damaged_text(texts[place], rng)
    body, title, source, *lists = texts
    with suppress(BadInput):
        note = checked(Note(1, _NOW, _NOW, "me", title, body, source, None, *((x,) for x in lists)))
        assert note.title.isprintable() and note.body.encode()


TEXT = (
    *(occ_symbols, client_ids, conditions, command_lines, dates_and_prices, changed_settings),
    notes,
)
