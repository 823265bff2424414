"""Every command, under the heading that `--help` gives it."""

import argparse
import textwrap
from collections.abc import Collection, Sequence
from importlib import import_module

from console.cli.declare import add_family
from console.cli.options import PROGRAM, Parser, Run, add_run_options, as_run, subcommands
from console.cli.prompts import Terminal
from engine.api.registry import REGISTRY
from engine.app.run_options import RunOptions

HEADINGS = {
    "Every day": "today status positions parked approve deny trade roll close kill",
    "Set up": "init doctor config completion",
    "Strategies and backtests": "strategy backtest data scan validate",
    "Positions and the market": "position risk chain why gates lanes board",
    "More trading": "exits flatten adopt wake propose suggest",
    "Control the engine": "pause resume shadow stop acknowledge reconcile",
    "Review": "results scorecard report comment comments",
    "Records": "decisions decision orders audit recap usage replay export",
    "Research": "note macro brief sentiment",
    "Accounts and other programs": "accounts account backup restore mcp token sim",
}
_LISTED = " ".join(HEADINGS.values()).split()
if _UNLISTED := sorted({name.partition("_")[0] for name in REGISTRY}.difference(_LISTED)):
    HEADINGS["Other"] = " ".join(_UNLISTED)
_NAMES = _LISTED + _UNLISTED
# The module whose `add_to` declares each of these. The rest are built from the registry.
_BY_HAND = {
    "account": "accounts",
    "accounts": "accounts",
    "adopt": "trade",
    "backtest": "backtest",
    "backup": "backup",
    "chain": "queries",
    "close": "trade",
    "comment": "queries",
    "comments": "queries",
    "completion": "completion",
    "data": "data",
    "doctor": "setup",
    "exits": "trade",
    "export": "export",
    "init": "setup",
    "kill": "kill",
    "mcp": "access",
    "note": "note",
    "replay": "replay",
    "report": "report",
    "results": "queries",
    "restore": "backup",
    "risk": "queries",
    "roll": "trade",
    "scan": "scan",
    "sim": "sim",
    "strategy": "strategy",
    "token": "access",
    "trade": "trade",
    "validate": "validate",
}
_ABOUT = f"""With no command, open the console on the running engine, starting one if there
is none. With no keys, that engine trades on a simulator.

New here? Try `{PROGRAM} --demo`, and then `{PROGRAM} init`."""
_LAST_WORDS = f"""`{PROGRAM} COMMAND --help` lists its options. Queries take --json.
Exit codes: 0 done; 1 refused or failed; 2 bad usage, setting or file;
3 no engine is running."""
_WIDTH = 80


def run_command(argv: Sequence[str]) -> None:
    # Declaring them all would take longer than most of them take to run.
    named = set() if argv[0] in ("-h", "--help") else set(argv).intersection(_NAMES)
    parser = build_parser(named or _NAMES)
    given = parser.parse_args(argv)
    if given.version:
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        return
    if given.command is None:
        parser.error("name a command")
    if as_run(given) != Run(RunOptions(account=given.account), no_ui=False, read_only=False):
        parser.error(f"options such as --demo start an engine, and do not go with {given.command}")
    given.run(given, Terminal(given.json, given.yes))


def build_parser(names: Collection[str] = _NAMES) -> Parser:
    parser = Parser(
        prog=PROGRAM,
        usage=f"{PROGRAM} [OPTIONS] | {PROGRAM} COMMAND [OPTIONS]",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    add_run_options(parser)
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--yes", "-y", action="store_true", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", prog=PROGRAM, help=argparse.SUPPRESS
    )
    for name in names:
        if name not in _BY_HAND:
            add_family(commands, name)
        elif name not in commands.choices:  # One module may declare several.
            import_module(f"console.cli.{_BY_HAND[name]}").add_to(commands)
    daily, *others = (_listing(heading, subcommands(parser)) for heading in HEADINGS)
    parser.description = f"{_ABOUT}\n\n{daily}"
    parser.epilog = "\n\n".join((*others, _LAST_WORDS))
    return parser


def _listing(heading: str, commands: dict[str, argparse.ArgumentParser]) -> str:
    lines = [f"{heading}:"]
    for name in filter(commands.__contains__, HEADINGS[heading].split()):
        below = ", ".join(subcommands(commands[name]))
        about = f"{commands[name].description}{f' ({below})' if below else ''}"
        start = f"  {name:13}"
        lines += textwrap.wrap(
            about, _WIDTH, initial_indent=start, subsequent_indent=" " * len(start)
        )
    return "\n".join(lines)
