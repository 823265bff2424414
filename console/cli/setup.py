"""`init` and `doctor`. Both need most of the engine, which loads only when they run."""

import argparse

from console.cli.declare import Commands, add_command
from console.cli.prompts import Terminal
from console.cli.show.table import table
from engine.common.errors import PounceError
from engine.settings.sources import data_folder, read_sources

_MARKS = {"ok": "✓ ok", "degraded": "! degraded", "missing": "✗ missing"}


def add_to(commands: Commands) -> None:
    add_command(
        commands, "init", "Ask for keys and a model, check them, and try a decision.", _init
    )

    summary = "Probe the ledger, broker, data and model, and name each fix."
    doctor = add_command(commands, "doctor", summary, _doctor, "json", "yes")
    about = "instead, read each of Alpaca's feeds, and send and cancel one order of each kind"
    doctor.add_argument("--trade", action="store_true", help=about)


def _init(_: argparse.Namespace, terminal: Terminal) -> None:
    from console.cli import questions

    questions.run(terminal)


def _doctor(given: argparse.Namespace, terminal: Terminal) -> None:
    if given.trade:
        from console.cli import doctor_trade

        doctor_trade.run(given.account, terminal)
        return

    import asyncio

    from engine.app.doctor.checks import run_checks
    from engine.settings.loading import load_settings

    sources = read_sources()
    findings = asyncio.run(run_checks(load_settings(sources), data_folder(sources)))
    rows = []
    for each in findings:
        rows.append((each.check, _MARKS[each.result], each.detail))
        rows += [("", "", f"Fix: {each.fix}")] if each.fix else []
    terminal.result(findings, *table(("CHECK", "RESULT", "DETAIL"), rows))
    if missing := [each.check for each in findings if each.result == "missing"]:
        raise PounceError(f"Missing: {', '.join(missing)}. Each row names its fix.")
