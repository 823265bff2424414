"""`export`: rows from the ledger, whether its engine runs or not."""

import argparse
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

from console.cli.declare import Commands, add_command
from console.cli.local import chosen_account
from console.cli.options import day, file
from console.cli.prompts import Terminal, account_line
from engine.common.errors import BadInput
from engine.common.text import plain

_TABLES, _FORMS = ("decisions", "orders", "trades", "notes"), ("csv", "jsonl", "json")


def add_to(commands: Commands) -> None:
    summary = "Write decisions, orders, trades or research notes as CSV or JSON."
    command = add_command(commands, "export", summary, run, "json", "yes", "account")
    add = command.add_argument
    tables, forms = "|".join(_TABLES), "|".join(_FORMS)
    add("table", nargs="?", choices=_TABLES, default=_TABLES[0], metavar=tables, help="which rows")
    add("--format", choices=_FORMS, metavar=forms, help="by default as --out ends, or else csv")
    add("--out", type=file, metavar="FILE", help="a new file; by default, standard output")
    add("--from", type=day, dest="first", metavar="YYYY-MM-DD", help="the first New York day")
    add("--to", type=day, dest="last", metavar="YYYY-MM-DD", help="the last one")
    add("--ledger", type=file, metavar="FILE", help="an archived ledger, as `accounts` shows it")


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.app.export import export
    from engine.domain.calendar import check_span
    from engine.ledger.reader import Reader

    check_span(given.first, given.last)
    suffix = given.out.suffix.lower().removeprefix(".") if given.out else ""
    form = given.format or ("json" if terminal.as_json else suffix if suffix in _FORMS else "csv")
    source, ledger = (str(given.ledger), given.ledger) if given.ledger else _ledger(given.account)

    async def write() -> int:
        async with Reader.of(ledger) as read:
            with _opened(given.out, terminal.yes) as out:
                return await export(read, given.table, form, out, given.first, given.last)

    print(plain(f"{source}: {given.table} written: {asyncio.run(write()):,}."), file=sys.stderr)


def _ledger(wanted: str | None) -> tuple[str, Path]:
    folder, _ = chosen_account("export", wanted)
    return account_line(folder.read_card().number), folder.ledger


def _opened(path: Path | None, overwrite: bool) -> AbstractContextManager[TextIO]:
    if path is None:
        return nullcontext(sys.stdout)
    try:
        return path.open("w" if overwrite else "x", encoding="utf-8", newline="")
    except FileExistsError:
        raise BadInput(f"{path} exists. Add --yes to write over it.") from None
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}. Check --out.") from None
