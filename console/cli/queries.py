"""`chain`, `risk`, `results` and comments, whose options take more than their fields can say."""

import argparse
import re
from collections.abc import Callable

from console.cli.declare import Commands, add_bare
from console.cli.options import day, row_id, within
from console.cli.prompts import Terminal
from engine.api import registry

_DAY = "YYYY-MM-DD"


def add_to(commands: Commands) -> None:
    _add_chain(add_bare(commands, registry.CHAIN))
    _add_risk(add_bare(commands, registry.RISK))

    add = add_bare(commands, registry.RESULTS).add_argument
    about = "only trades that closed on this New York day or later"
    add("--from", "--since", type=day, dest="since", metavar=_DAY, help=about)
    add("--to", "--until", type=day, dest="until", metavar=_DAY, help="or on this one or earlier")
    add("--lane", metavar="NAME", help="only this lane")

    about = "the trade's number, as the lists show it"
    add = add_bare(commands, registry.COMMENTS).add_argument
    add("id", type=row_id, nargs="?", metavar="ID", help=about)
    comment = add_bare(commands, registry.COMMENT)
    comment.add_argument("id", type=row_id, metavar="ID", help=about)
    comment.add_argument("text", metavar="TEXT", help="in quotes; it cannot be changed later")
    comment.set_defaults(why="")


def _add_chain(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=_chain)
    add = command.add_argument
    add("underlying", nargs="?", metavar="SYMBOL", help="a stock or a fund, such as SPY")
    add("--symbol", metavar="TEXT", help="the same")
    add("--expiry", type=day, metavar=_DAY, help="the nearest listed is taken")
    add("--dte", type=within(int, 0, 365), metavar="N", help="days to expiry, in place of a date")


def _chain(given: argparse.Namespace, terminal: Terminal) -> None:
    from console.cli.operate import operate

    args = registry.Symbol(given.underlying or given.symbol, given.expiry, given.dte)
    operate(registry.CHAIN, args, given.account, terminal)


def _add_risk(command: argparse.ArgumentParser) -> None:
    # Left to itself, argparse takes -5% for an option.
    command._negative_number_matcher = re.compile(r"-\.?\d")
    add, ranges = command.add_argument, registry.RISK_RANGES
    about = "a move in percent, such as -5: of SPY, or of one position's or symbol's underlying"
    add("--move", type=_percent(*ranges["move"]), metavar="PCT", help=about)
    about = "a move in implied volatility, such as 10 for 15%% to 25%%"
    add("--vol", type=_percent(*ranges["vol"]), metavar="POINTS", help=about)
    about = "this many calendar days from now"
    add("--days", type=within(int, *ranges["days"]), default=0, metavar="N", help=about)
    add("--alike", action="store_true", help="move every underlying alike, not by its beta")
    add("--lane", metavar="NAME", help="only this lane, or 'not ours'")
    add("--symbol", help="only this underlying")
    add("--position", type=row_id, metavar="ID", help="only this position")
    add("--shadow", action="store_true", help="shadow positions, in place of real ones")


def _percent(low: float, high: float) -> Callable[[str], float]:
    return lambda text: within(float, low, high)(text.strip().removesuffix("%"))
