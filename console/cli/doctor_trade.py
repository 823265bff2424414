"""`doctor --trade`: shows the test orders, asks, and prints each result as it comes."""

import asyncio
from collections import Counter
from contextlib import suppress

from console.actor import actor
from console.cli.local import local_sources
from console.cli.prompts import Terminal, account_line
from console.cli.show.table import table
from engine.api.registry import NeedsConfirmation
from engine.app.doctor import trade
from engine.app.doctor.assumptions import Assumption
from engine.app.plan import make_plan
from engine.app.run_options import RunOptions
from engine.common.errors import BadInput, PounceError
from engine.common.figures import counted, money
from engine.domain.legs import price_words
from engine.settings.sources import has_keys

_MARKS = {"holds": "✓", "fails": "✗", "not tried": "-"}
_NAME_WIDTH = 23


def run(account: str | None, terminal: Terminal) -> None:
    if not has_keys(local_sources("doctor --trade")):
        raise BadInput("`doctor --trade` needs a paper account's keys. Run `pounce-console init`.")
    prepared = asyncio.run(trade.prepare(make_plan(RunOptions(account=account))))
    terminal.say(account_line(prepared.account), *_orders(prepared))
    count = len(prepared.orders)
    then = f", and send and cancel {counted(count, 'order')}" if count else ""
    terminal.confirm(NeedsConfirmation(f"Read each feed{then}?"))

    def say(*lines: str) -> None:
        with suppress(OSError):  # A terminal that is gone must not cut an order's cancel short.
            terminal.say(*lines)

    def show(found: Assumption) -> None:
        say(*_lines(found))

    terminal.say("Ctrl+C stops it, once any order in progress has been cancelled.", "")
    outcome = asyncio.run(trade.check(prepared, actor("doctor"), show, say))
    if terminal.as_json:
        terminal.document(outcome)
    _conclude(outcome, terminal)


def _orders(prepared: trade.Prepared) -> list[str]:
    if not prepared.orders:
        return ["No order can be tried now."]
    rows = (
        (each.kind, each.terms, price_words(each.mid, each.legs), money(float(each.max_loss_usd)))
        for each in prepared.orders
    )
    return [
        "These are your own trades, and go through the gates. Each is priced not to fill, and is",
        "cancelled before the next is sent. They go to the broker even in shadow mode, which stays",
        "as it is for everything else.",
        "",
        *table(("KIND", "ORDER", "MID NOW", ">MAX LOSS IF FILLED"), rows),
        "",
    ]


def _lines(found: Assumption) -> list[str]:
    start, indent = f"{_MARKS[found.result]} {found.check:{_NAME_WIDTH}}", " " * (_NAME_WIDTH + 2)
    if found.result == "fails":
        return [f"{start}Expected: {found.expected}", f"{indent}Seen: {found.seen}"]
    return [f"{start}{'Not tried: ' * (found.result == 'not tried')}{found.seen}"]


def _conclude(outcome: trade.Outcome, terminal: Terminal) -> None:
    counts = Counter(each.result for each in outcome.checks)
    fixes = [each.fix for each in outcome.checks if each.fix]
    left = " None filled, and none is left working." if outcome.orders_sent and not fixes else ""
    terminal.say(
        "",
        f"Assumptions that hold: {counts['holds']}. That fail: {counts['fails']}. "
        f"Not tried: {counts['not tried']}.",
        f"Orders sent: {outcome.orders_sent}.{left}",
    )
    if outcome.bug_report:
        terminal.say("", "Paste this into a bug report. It has no key and no account number.")
        terminal.say("```", *outcome.bug_report.splitlines(), "```")
    if fixes:
        raise PounceError("\n".join(fixes))
    if outcome.interrupted:
        raise KeyboardInterrupt
    if counts["fails"]:
        failed = dict.fromkeys(each.check for each in outcome.checks if each.result == "fails")
        raise PounceError(f"The broker is not as pounce expects in: {', '.join(failed)}.")
    if not outcome.orders_sent:
        raise PounceError("No order could be tried. Each row says why.")
