"""`replay`: derive the stored decisions again. It reads the ledger, and needs no engine."""

import argparse

from console.cli import local
from console.cli.declare import Commands, add_command
from console.cli.loading import loading
from console.cli.options import within
from console.cli.prompts import Terminal, account_line, progress
from console.cli.show.review import flips, replayed
from engine.api.registry import REPLAY
from engine.common.errors import PounceError


def add_to(commands: Commands) -> None:
    command = add_command(commands, "replay", REPLAY.summary, run, "json", "account")
    add = command.add_argument
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="list what would flip with this limit changed; give it again for another",
    )
    add("--last", type=within(int, 1, 10**12), metavar="N", help="only the newest N decisions")


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    folder, _ = local.chosen_account("replay", given.account)
    terminal.say(account_line(folder.read_card().number))
    with loading():
        from engine.analysis.replay.ledger import replay

    with progress("Replaying") as show:
        found = replay(folder.ledger, given.set, given.last, progress=show)
    terminal.result(found, *replayed(found), *(flips(found) if given.set else ()))
    if found.mismatch_count:
        raise PounceError(
            f"{found.mismatch_count:,} of {found.checked:,} decisions do not replay. Either the "
            "ledger was altered or damaged, or another version of pounce made them."
        )
