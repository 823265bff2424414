"""`accounts` lists each account's ledgers. `account reset` archives one and begins another."""

import argparse

from console.cli.declare import Commands, add_command, add_fields, add_group, arguments
from console.cli.local import local_sources
from console.cli.prompts import Terminal, account_line
from console.cli.show.table import number, table, when
from engine.api.discovery import recent_folders
from engine.api.registry import Action, NeedsConfirmation
from engine.api.views import Done
from engine.common.errors import PounceError
from engine.settings.sources import read_sources


def add_to(commands: Commands) -> None:
    summary = "List each account's ledger, and those in its archive."
    add_command(commands, "accounts", summary, _list, "json", "account")

    group = add_group(commands, "account", "Act on an account's ledger.")
    summary = "Archive an account's ledger, after its paper account was reset."
    add_fields(add_command(group, "reset", summary, _reset, "json", "yes", "account"), Action)


def _list(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.app.accounts import ledgers

    folders = dict.fromkeys(recent_folders(read_sources(), given.account))
    found = [ledger for folder in folders for ledger in asyncio.run(ledgers(folder))]
    rows = (
        (
            each.account,
            "SIMULATED" if each.simulated else "paper",
            each.state + (", HALTED" if each.halted and each.state != "archived" else ""),
            number(each.decisions, ",d"),
            number(each.open_positions, "d"),
            when(each.last_event_at),
            f"{each.size_bytes / 1e6:,.1f}",
            each.problem or each.path,
        )
        for each in found
    )
    headings = "ACCOUNT", "KIND", "STATE", ">DECISIONS", ">OPEN", "LAST EVENT (ET)", ">MB", "LEDGER"
    terminal.result(found, *table(headings, rows, "No account has a ledger yet."))


def _reset(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.app import accounts

    action, wanted = arguments(Action, given), given.account
    folders = recent_folders(local_sources("account reset"), wanted)
    folder = next((each for each in folders if wanted or not each.is_demo), None)
    if folder is None:
        raise PounceError("There is no such account to reset. `accounts` lists them.")
    old = asyncio.run(accounts.to_reset(folder))
    terminal.say(account_line(old.account))
    warnings = [old.problem] if old.problem else []
    if old.open_positions:
        warnings.append(
            f"Positions open in its ledger: {old.open_positions}. If the broker still holds them, "
            "the next start takes back those that pounce opened. Any others need `adopt`."
        )
    if old.notes:
        warnings.append(
            f"Research notes go with the ledger ({old.notes}), as do the macro view and the "
            "scorecard. `export notes` writes them out, now or with --ledger later."
        )
    if lost := [latch for latch in old.latches if latch not in ("kill", "shadow")]:
        warnings.append(f"These will no longer stop entries: {', '.join(lost)}.")
    if old.halted or "kill" in old.latches:
        warnings.append("The kill switch stays set, until `resume`.")
    terminal.say(*warnings)
    terminal.confirm(NeedsConfirmation("Archive its ledger and begin a new one?", "reset"))
    place = asyncio.run(accounts.reset(folder, f"{action.actor}: {action.why or 'account reset'}"))
    done = Done(
        f"The ledger is now in {place}. The next start begins a new one, in shadow mode unless "
        "POUNCE_SHADOW is false."
    )
    terminal.result(done, done.message)
