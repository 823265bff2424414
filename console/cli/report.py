"""`report`: the account as one HTML page, whether its engine runs or not."""

import argparse
from pathlib import Path

from console.cli.declare import Commands, add_command
from console.cli.local import chosen_account
from console.cli.options import file
from console.cli.prompts import Terminal, account_line
from engine.api import registry
from engine.api.views import Board
from engine.common.errors import NoEngine
from engine.settings.sources import read_sources, secrets_in


def add_to(commands: Commands) -> None:
    summary = "Write the account and its scorecard as one HTML page."
    command = add_command(commands, "report", summary, run, "json", "yes", "account")
    add = command.add_argument
    add("--out", type=file, default="report.html", metavar="FILE", help="default report.html")
    add("--ledger", type=file, metavar="FILE", help="an archived ledger, as `accounts` shows it")


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.report.writing import checked_target, write_report

    target = checked_target(given.out, overwrite=terminal.yes)
    ledger, board = given.ledger, None
    if ledger is None:
        ledger, board = _account(given.account, terminal)
    asyncio.run(write_report(ledger, board, target, secrets_in(read_sources())))
    said = f"Wrote {target}{'' if board else ', from the ledger alone'}."
    terminal.result({"out": str(target), "live": board is not None}, said)


def _account(wanted: str | None, terminal: Terminal) -> tuple[Path, Board | None]:
    from engine.api.client import Client

    folder, engine = chosen_account("report", wanted)
    terminal.say(account_line(folder.read_card().number))
    if engine and engine.url:
        try:
            client = Client(engine.url, engine.token)
            return folder.ledger, client.call(registry.BOARD, registry.After())
        except NoEngine as error:
            terminal.say(str(error))
    return folder.ledger, None
