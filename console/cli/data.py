"""`data import`, `data fetch` and `data list`: stored history. They need no engine."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from console.cli.declare import Commands, add_command, add_group
from console.cli.local import local_sources
from console.cli.options import day, file
from console.cli.prompts import Terminal, progress, progress_by_share
from console.cli.show.table import table
from engine.domain.ticker import is_ticker, spelled
from engine.settings.sources import data_folder

if TYPE_CHECKING:
    from engine.analysis.stored_data import Series

_MOST_PROBLEMS_SHOWN = 5


def add_to(commands: Commands) -> None:
    group = add_group(commands, "data", "Keep the history that backtests and conditions read.")
    summary = "Store option chains, daily bars, or a date,iv table of implied volatility."
    add = add_command(group, "import", summary, _import, "json").add_argument
    add("path", type=file, metavar="PATH", help="a file, or a folder of chain files")
    add("--symbol", type=_symbol, metavar="SYMBOL", help="whose it is, if the file does not say")
    summary = "Estimate a history of chains from Alpaca's daily option bars."
    add = add_command(group, "fetch", summary, _fetch, "json").add_argument
    add("symbol", type=_symbol, metavar="SYMBOL", help="a stock or a fund")
    add("--from", type=day, dest="first", metavar="YYYY-MM-DD", help="default 2024-02-01")
    add("--to", type=day, dest="last", metavar="YYYY-MM-DD", help="default yesterday")
    add_command(group, "list", "Show the stored history, and its sources.", _list, "json")


def _symbol(text: str) -> str:
    if not is_ticker(symbol := spelled(text)):
        raise argparse.ArgumentTypeError(f"{text:.60} is not a ticker, like SPY or BRK.B")
    return symbol


def _import(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.analysis.data.importing import Import
    from engine.analysis.stored_data import StoredData
    from engine.common.clock import Clock
    from engine.settings.loading import load_settings

    sources = local_sources("data import")
    rate = load_settings(sources).policy.rate_pct / 100
    work = Import(StoredData(data_folder(sources)), given.path, given.symbol, rate, Clock().now())
    with progress_by_share("Importing") as show:
        series = work.run(show)
    problems = work.left_out
    more = len(problems) - _MOST_PROBLEMS_SHOWN
    terminal.say(
        *_table(series),
        *(f"Left out: {problem}" for problem in problems[:_MOST_PROBLEMS_SHOWN]),
        *[f"{more:,} more were left out. --json lists all."] * (more > 0),
    )
    if terminal.as_json:
        terminal.document({"imported": series, "left_out": problems})


def _fetch(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.analysis.data.fetch import Fetch, Fetched
    from engine.analysis.stored_data import StoredData
    from engine.common.clock import Clock
    from engine.settings.connections import paper_broker
    from engine.settings.loading import load_settings

    sources = local_sources("data fetch")
    settings, clock = load_settings(sources), Clock()

    async def fetch() -> Fetched:
        with paper_broker(settings, clock) as broker, progress("Fetching days") as bar:

            def show(done: int, total: int) -> None:
                bar(done, total)
                if done and not sys.stderr.isatty():
                    print(f"Fetched {done:,} of {total:,} days.", file=sys.stderr)

            stored, rate = StoredData(data_folder(sources)), settings.policy.rate_pct / 100
            work = Fetch(broker, clock, stored, given.symbol, rate)
            return await work.run(given.first, given.last, show)

    result = asyncio.run(fetch())
    missing = result.left_out
    terminal.say(
        *_table(result.stored),
        f"New days: {result.fetched:,}. Already stored: {result.already_stored:,}.",
        *(
            f"Left out, for too few trades: {len(missing):,}, from {first}."
            for first in missing[:1]
        ),
        "These quotes are estimates from each day's last trades, with a modelled bid-ask spread.",
    )
    if terminal.as_json:
        terminal.document(result)


def _list(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.analysis.stored_data import StoredData

    series = asyncio.run(StoredData(data_folder(local_sources("data list"))).listing())
    terminal.result(series, *_table(series))


def _table(series: Sequence["Series"]) -> list[str]:
    headings = "SYMBOL", "KIND", ">DAYS", "FIRST", "LAST", ">LOW", ">HIGH", "SOURCE"
    rows = (
        (s.symbol, s.kind, s.days, s.first, s.last, f"{s.low:.1f}", f"{s.high:.1f}", s.source)
        for s in series
    )
    return table(
        headings, rows, "No history is stored. `data import PATH` or `data fetch SYMBOL` adds some."
    )
