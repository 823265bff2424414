"""What pounce stored for itself, damaged in a way that its file's own format does not show."""

import asyncio
import gzip
import io
import json
import sqlite3
import zlib
from contextlib import closing, redirect_stdout, suppress
from functools import cache

import msgspec

from console.cli.show import backtests as show
from engine.analysis.backtest.compare import compare
from engine.analysis.backtest.store import Store
from engine.analysis.replay.ledger import replay
from engine.api import registry as r
from engine.api.client import to_json
from engine.api.handlers import answer_offline
from engine.app.export import TABLES, export
from engine.common.errors import PounceError
from engine.common.virtual import run_virtual
from engine.ledger.database import SCHEMA_VERSION, inline
from engine.ledger.reader import Reader
from engine.report.backtest import render_backtest
from tests.analysis.backtest.records import made_run, made_sweep
from tests.fuzz.damage import damaged_bytes, damaged_document
from tests.lanes.signalled import staged, started
from tests.ledger.make_sample import LANES, LIMITS, SAMPLES
from tests.ledger.test_ledger import opened

_QUERIES = (
    *(r.DECISIONS, r.AUDIT, r.ORDERS, r.USAGE, r.NOTE_LIST, r.MACRO_VERSIONS, r.BRIEF),
    *(r.SENTIMENT, r.SCORECARD, r.RESULTS, r.TODAY),
)


@cache
def _sample():
    return gzip.decompress((SAMPLES / f"format-{SCHEMA_VERSION}.sqlite.gz").read_bytes())


def sample_ledger(folder):
    (path := folder / "ledger.db").write_bytes(_sample())
    return path


def _damaged_cell(cell, rng):
    if isinstance(cell, str):
        return damaged_bytes(cell.encode(), rng)
    with suppress(zlib.error):
        if rng.random() < 0.5:
            return zlib.compress(damaged_bytes(zlib.decompress(cell), rng))
    return damaged_bytes(cell, rng)


def _damage_rows(path, rng, cells, spared="false"):
    """Each cell keeps its type. SQLite has no checksums, so it notices nothing."""
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        listed = db.execute("SELECT type, name FROM sqlite_master WHERE name NOT GLOB 'log_*'")
        names = listed.fetchall()
        for kind, name in names:
            if kind == "trigger":
                db.execute(f"DROP TRIGGER {name}")
        tables = [name for kind, name in names if kind == "table" and name != "identity"]
        for table in rng.choices([*tables, *["state"] * 8], k=cells):
            columns = db.execute(f"SELECT name, type FROM pragma_table_info('{table}')")
            column, kind = rng.choice([x for x in columns if x[1] in ("TEXT", "BLOB")])
            which = f"{column} IS NOT NULL AND NOT ({spared if table == 'positions' else 'false'})"
            with suppress(sqlite3.IntegrityError, sqlite3.OperationalError):  # It was hit before.
                found = db.execute(f"SELECT {column} FROM {table} WHERE {which}").fetchall()
                [cell] = rng.choice(found)
                sql = f"UPDATE {table} SET {column} = CAST(? AS {kind}) WHERE {column} = ?"
                db.execute(f"{sql} AND {which}", (_damaged_cell(cell, rng), cell))


def ledger_rows(rng, folder):
    """With no engine, each query answers or refuses."""
    _damage_rows(path := sample_ledger(folder), rng, cells=6)

    async def read_all():
        asked = [(query, query.args()) for query in _QUERIES]
        for query, args in (*asked, *((r.DECISION, r.ById(id)) for id in range(1, 8))):
            with suppress(PounceError):
                to_json(await answer_offline(path, query, args))
        for name in TABLES:
            with suppress(PounceError):
                async with Reader.of(path) as read:
                    await export(read, name, "csv", io.StringIO(), None, None)

    asyncio.run(read_all())
    if rng.random() < 0.2:
        with suppress(PounceError):
            replay(path)


async def close_all_after(damage, folder):
    """Start an engine on the sample ledger once it is damaged, and close its open positions."""
    rig, path = staged(folder, *LANES, **LIMITS), sample_ledger(folder)
    async with opened(path, "SIM-DEMO", inline) as stored:
        last = await stored.read.last_written()
        for position in await stored.read.open_positions():
            rig.book.holdings |= position.held
    damage(path)
    await rig.clock.sleep((last - rig.now).total_seconds())
    async with started(rig):
        await rig.clock.sleep(5)
        await rig.call(r.FLATTEN, confirmed=True)
        await rig.until(lambda: not any(rig.book.holdings.values()))
        await rig.call(r.NOTE_ADD, body="It has an id that no other note has.")
        with suppress(PounceError):  # SQLite finds that a row no longer matches its search index.
            await rig.ledger.flush()
    return rig


def ledger_rows_at_start(rng, folder):
    """Whatever row is damaged but an open position's own, the engine starts and can exit."""
    run_virtual(close_all_after(lambda x: _damage_rows(x, rng, 6, "closed_at IS NULL"), folder))


@cache
def _runs():
    return [msgspec.json.encode(each) for each in (made_run("quotes"), made_sweep(2, 2))]


def stored_backtests(rng, folder):
    store, whole = Store(folder), rng.choice(_runs())
    for id, body in (1, whole), (2, damaged_document(json.loads(whole), rng)):
        (path := folder / "backtests" / str(id)).mkdir(parents=True)
        (path / "run.json").write_bytes(body)
    with redirect_stdout(io.StringIO()), suppress(PounceError):
        show.listed(store.summaries())
        show.whole(run := store.run(2))
        show.compared(compare(store.run(1), run))
        render_backtest(run)


STORED = stored_backtests, ledger_rows, ledger_rows_at_start
