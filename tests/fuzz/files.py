"""Files that a user gives, and those that pounce keeps."""

import asyncio
import gzip
import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl

from console.actions import load_keymap
from console.theme import load_themes
from engine.analysis.data import parquet
from engine.analysis.data.importing import Import
from engine.analysis.stored_data import StoredData
from engine.app.backup.file import LANES, LEDGER, MANIFEST, SETTINGS, read_backup
from engine.app.backup.restore import Restore
from engine.app.phone.state import PhoneState
from engine.common.errors import BadInput, PounceError
from engine.common.home import AccountCard, AccountFolder
from engine.common.virtual import run_virtual
from engine.domain.calendar import NEW_YORK
from engine.domain.policy import SHIPPED
from engine.domain.strategy import Strategy
from engine.ledger.database import inline
from engine.ledger.ledger import Ledger
from engine.market.files.archive import Archive
from engine.market.files.bars import read_bars, read_timed_bars, symbol_of_bars
from engine.market.files.chains import read_chain
from engine.market.files.events import read_events
from engine.market.files.iv import read_iv
from engine.settings.catalog import entry_of
from engine.settings.connections import filed_events
from engine.settings.fields import Settings
from engine.settings.lanes import Switches
from engine.settings.loading import describe, load_settings
from engine.settings.sources import Given, read_file, update_file
from engine.simulator.demo_history import FIRST, DemoHistory
from engine.strategies.files import TEMPLATES, shipped_path
from engine.strategies.sentences import sentences
from tests.fuzz.damage import (
    damaged_bytes,
    damaged_document,
    damaged_json,
    damaged_text,
    odd_value,
)
from tests.market import samples
from tests.market.test_vendors import BARS, REPLIES, TABLES, lines

_NOW = datetime(2026, 6, 8, 15, tzinfo=UTC)
_ENV_EXAMPLE = Path(__file__).parents[2] / ".env.example"
_EVENTS = [["symbol", "date", "kind"], *(["XYZ", samples.DAY, k] for k in ("earnings", "ex-div"))]


def _snapshots():
    quotes = {
        samples.occ(*key): {"latestQuote": {"bp": bid, "ap": ask, "t": "2025-05-16T19:00:00Z"}}
        for key, (bid, ask) in samples.QUOTES.items()
    }
    return {"snapshots": quotes}


def _read_damaged(read, rows, rng, folder):
    path = samples.save(folder / "file.csv", rows, delimiter=rng.choice(",,,;\t"))
    data = path.read_bytes()
    path.write_bytes(damaged_bytes(gzip.compress(data) if rng.random() < 0.05 else data, rng))
    with suppress(BadInput):
        read(path)


def vendor_files(rng, folder):
    if rng.random() < 0.3:
        read, (name, text) = read_bars, rng.choice([*BARS.items()])
    else:
        read, (name, (above, row, *below)) = read_chain, rng.choice([*TABLES.items()])
        text = "\n".join(filter(None, [above, *lines(row), *below]))
    (path := folder / f"{name}.txt").write_bytes(damaged_bytes(text.encode(), rng))
    with suppress(BadInput):
        read(path)


def chain_files(rng, folder):
    if rng.random() < 0.2:
        reply = rng.choice([_snapshots(), *REPLIES.values()])
        (path := folder / "file.json").write_text(json.dumps(damaged_json(reply, rng)))
        with suppress(BadInput):
            read_chain(path)
        return
    if rng.random() < 0.1:
        header, *rows = samples.spelt_out()
        pl.DataFrame(rows, header, orient="row").write_parquet(path := folder / "file.parquet")
        path.write_bytes(damaged_bytes(path.read_bytes(), rng))
        list(Archive(path, (date.min, date.max)).pages())
        return
    titles = ["XYZ Corp", "Last: 1200.5"], ["Date: May 16, 2025 at 3:00 PM EDT"]
    layouts = samples.by_symbol(underlying_price=1200.5), samples.spelt_out(), samples.cboe(*titles)
    _read_damaged(read_chain, rng.choice(layouts), rng, folder)
    list(Archive(folder / "file.csv", (date.min, date.max), 30, with_interest=True).pages())


def bar_files(rng, folder):
    _read_damaged(read_bars, samples.bars(days=8), rng, folder)
    with suppress(BadInput):
        symbol_of_bars(folder / "file.csv")


def event_files(rng, folder):
    _read_damaged(read_events, _EVENTS, rng, folder)


def timed_bar_files(rng, folder):
    rows = [["time", "open", "high", "low", "close"]]
    rows += ([f"2025-05-16 {hour}:30", 100, 101, 99, 100.5] for hour in range(9, 16))
    _read_damaged(lambda path: read_timed_bars(path, NEW_YORK), rows, rng, folder)


def iv_files(rng, folder):
    rows = [["symbol", "date", "iv"], *(["XYZ", f"2025-05-1{n}", f"1{n}.5%"] for n in range(2, 7))]
    _read_damaged(read_iv, rows, rng, folder)


def imported_files(rng, folder):
    """What is imported must read back."""
    stored = StoredData(folder / "home")

    def import_and_list(path):
        Import(stored, path, "XYZ", 0.04, _NOW).run(lambda _: None)

    _read_damaged(
        import_and_list, rng.choice((samples.spelt_out(), samples.bars(days=8))), rng, folder
    )
    asyncio.run(stored.listing())


def _home(folder):
    return {"POUNCE_HOME": Given(str(folder), "environment")}


def strategy_files(rng, folder):
    lines = shipped_path(rng.choice((*SHIPPED, *TEMPLATES))).read_text().splitlines()
    lines = [line for line in lines if line and not line.startswith("#")]
    for key in rng.sample(list(Strategy.model_fields), rng.choice((0, 1, 1, 1, 2))):
        lines = [line for line in lines if not line.startswith(f"{key} ")]
        lines.append(f"{key} = {odd_value(rng)}")
    if rng.random() < 0.3:
        place = rng.randrange(len(lines))
        lines[place] = damaged_text(lines[place], rng)
    (path := folder / "mine.toml").write_bytes("\n".join(lines).encode(errors="surrogatepass"))
    entry = entry_of(path, _home(folder))
    assert bool(entry.messages) != bool(entry.strategy)
    if entry.strategy:
        assert sentences(entry.strategy) and list(entry.keys_in_force())


@cache
def _setting_lines():
    """By the type of the setting, so that each kind of value is tried as often."""
    fields = Settings.model_fields | Strategy.model_fields
    kinds = defaultdict(list)
    for name, value in re.findall(r"(?m)^#([A-Z_]+)=(.*)", _ENV_EXAMPLE.read_text()):
        key = max((key for key in fields if name.lower().endswith(key)), key=len, default=None)
        kinds[key and re.sub(r"[\d.]+", "", str(fields[key].annotation))].append((name, value))
    return list(kinds.values())


def settings_files(rng, folder):
    name, value = rng.choice(rng.choice(_setting_lines()))
    odd = f"{name}={odd_value(rng)}"
    line = rng.choice((odd, odd, damaged_text(f"{name}={value}", rng)))
    (path := folder / "config.env").write_bytes(line.encode(errors="surrogatepass"))
    with suppress(BadInput, OSError):  # The command line names such a path, and its problem.
        sources = _home(folder) | (read := read_file(path))
        update_file(copy := folder / "copy.env", {n: each.value for n, each in read.items()})
        describe(settings := load_settings(sources), sources)
        filed_events(settings)
        assert read_file(copy).keys() == read.keys()


def console_files(rng, folder):
    keys = 'approve = "A"\nup = ["up", "i"]\n'
    theme = 'base = "dark"\naccent = "#1a2b3c"\n'
    (folder / "themes").mkdir()
    name, text = rng.choice((("keys.toml", keys), ("themes/mine.toml", theme)))
    (folder / name).write_bytes(damaged_bytes(text.encode(), rng))
    with suppress(BadInput):
        load_keymap(folder, read_only=False)
        load_themes(folder)


def account_files(rng, folder):
    """The small files beside a ledger."""
    account, phone = AccountFolder(folder), PhoneState()
    account.write_card(AccountCard("SIM-FUZZ", "0123abcd", None, None))
    account.switches.write_text('{"on": {"spread": false}, "unaudited": []}')
    phone.load(path := folder / "phone.json", "SIM-FUZZ", "owner")
    asyncio.run(phone.save())
    damaged = rng.choice((account.card_path, account.switches, path))
    damaged.write_bytes(damaged_document(json.loads(damaged.read_text()), rng))
    with suppress(PounceError):
        account.read_card()
        Switches.read(account.switches)
    phone.load(path, "SIM-FUZZ", "owner")
    phone.count(_NOW, 1)


@cache
def _a_chain():
    return next(DemoHistory("F").chains(FIRST))


def stored_history(rng, folder):
    stored = StoredData(folder)
    history = stored.folder(simulated=False)
    parquet.keep(history, [_a_chain()])
    history.keep_bars("F", DemoHistory("F").bars[:5])
    stored.keep_iv("F", {FIRST: 20.0})
    asyncio.run(stored.listing())
    path = rng.choice(sorted(each for each in folder.rglob("*.*") if each.stat().st_size))
    if path.suffix == ".json":
        path.write_bytes(damaged_document(json.loads(path.read_text()), rng))
    else:
        path.write_bytes(damaged_bytes(path.read_bytes(), rng))
    with suppress(BadInput):
        asyncio.run(stored.listing())
        parquet.keep(history, [_a_chain()])


@cache
def _an_empty_ledger():
    async def write(path):
        await (await Ledger.open(path, "SIM-FUZZ", inline)).close()

    with TemporaryDirectory() as folder:
        run_virtual(write(path := Path(folder, "ledger.db")))
        return path.read_bytes()


def backups(rng, folder):
    """The damage is to one file inside it, whose checksum is then right, or to the whole zip."""
    documents = {SETTINGS: {"POUNCE_LANES": "spread"}, LANES: {"on": {"spread": True}}}
    files = {name: json.dumps(each).encode() for name, each in documents.items()}
    files |= {LEDGER: _an_empty_ledger(), "strategies/mine.toml": b"dte = 45"}
    damaged = rng.choice((*documents, LEDGER, MANIFEST, MANIFEST, "zip", "zip"))
    if damaged in documents:
        files[damaged] = damaged_document(documents[damaged], rng)
    elif damaged == LEDGER:
        body = files[LEDGER]
        files[LEDGER] = damaged_bytes(body, rng)[: len(body)].ljust(len(body), b"\0")
    sha256 = {name: hashlib.sha256(body).hexdigest() for name, body in files.items()}
    manifest = {"format": 1, "account": "SIM-FUZZ", "demo": False, "made_at": _NOW.isoformat()}
    manifest |= {"sha256": sha256, "left_out": ["ALPACA_API_KEY"]}
    spoil = damaged_document if damaged == MANIFEST else lambda each, _: json.dumps(each).encode()
    with ZipFile(path := folder / "backup.zip", "w", ZIP_DEFLATED) as archive:
        for name, body in (files | {MANIFEST: spoil(manifest, rng)}).items():
            archive.writestr(name, body)
    if damaged == "zip":
        path.write_bytes(damaged_bytes(path.read_bytes(), rng))
    with suppress(PounceError), read_backup(path, folder) as backup:
        asyncio.run(Restore(backup, _home(folder / "home"), None).effects())


MARKET_FILES = chain_files, vendor_files, bar_files, event_files
OTHER_FILES = (
    *(timed_bar_files, iv_files, imported_files, stored_history, strategy_files, settings_files),
    *(console_files, account_files, backups),
)
