"""The options that run the console or an engine, and the kinds of value that options take."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import date
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from engine.app.run_options import DEFAULT_SPEED, RunOptions
from engine.common.errors import BadInput
from engine.common.home import expanded

N = TypeVar("N", int, float)
PROGRAM = "pounce-console"


class Parser(argparse.ArgumentParser):
    """A mistake is a line or two, and an option is never guessed from its first letters."""

    def __init__(self, **how: Any) -> None:
        super().__init__(allow_abbrev=False, **how)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A list of words may come after an option, which argparse alone does not allow."""
        given, rest = super().parse_known_args(args, namespace)
        lists = [x.dest for x in self._actions if x.nargs == "*" and not x.option_strings]
        if not lists or any(word.startswith("-") for word in rest):
            return given, rest
        setattr(given, lists[0], [*(getattr(given, lists[0]) or ()), *rest])
        return given, []

    def error(self, message: str) -> NoReturn:
        hint = f"See `{self.prog} --help`."
        if wrong := re.match(r".*invalid choice: '(.*)' \(choose from (.*)\)", message):
            from difflib import get_close_matches

            choices = re.findall(r"[\w-]+", wrong[2])
            close = get_close_matches(wrong[1], choices, n=1)
            message = f"`{wrong[1]}` is not known here"
            if close:
                hint = f"Did you mean `{close[0]}`?"
            elif self.prog != PROGRAM:
                hint = f"Choose from {', '.join(choices)}."
        raise BadInput(f"{message[0].upper()}{message[1:]}. {hint}")


def within(kind: type[N], low: float, high: float) -> Callable[[str], N]:
    def parse(text: str) -> N:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        what = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(f"{text} is not a {what} from {low:,} to {high:,}")

    return parse


seed = within(int, 0, 2**32 - 1)
row_id = within(int, 0, 10**12)


def file(text: str) -> Path:
    return expanded(text)


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not a date like 2025-05-16") from None


def subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return {name: command for group in groups for name, command in group.choices.items()}


@dataclass(frozen=True, slots=True)
class Run:
    options: RunOptions
    no_ui: bool
    read_only: bool


def add_run_options(parser: argparse.ArgumentParser) -> None:
    how = parser.add_mutually_exclusive_group().add_argument
    how("--no-ui", action="store_true", help="run the engine in the foreground, a line an event")
    how("--read-only", action="store_true", help="open a console that can only watch")
    add = parser.add_argument
    add("--account", metavar="NUMBER", help="which engine, if several run: a number, or `demo`")
    add("--demo", action="store_true", help="use the simulator, even where keys are set")
    add("--seed", type=seed, metavar="N", help="the demo's market")
    add(
        "--speed",
        type=within(float, 0.1, 10**6),
        metavar="X",
        help=f"the demo's market seconds per second between events (default {DEFAULT_SPEED:g}); "
        "it tops out near 3,000",
    )
    add(
        "--scenario",
        metavar="NAME",
        help="the demo's day: calm, gap-down, assignment, outage, weekend, breakout, veto, "
        "no-signal, illiquid, unaffordable or broker-timeout",
    )
    add("--chain", type=file, metavar="FILE", help="open the demo on the real quotes in FILE")
    add("--bars", type=file, metavar="FILE", help="daily bars of the underlying, for --chain")
    add("--detached", action="store_true", help=argparse.SUPPRESS)


def as_run(given: argparse.Namespace) -> Run:
    options = RunOptions(**{each.name: getattr(given, each.name) for each in fields(RunOptions)})
    return Run(options, given.no_ui, given.read_only)


def parse_run(argv: Sequence[str]) -> Run | None:
    """None if there is more than these options, which then takes the whole parser to judge."""
    if argv and not argv[0].startswith("-"):
        return None
    parser = Parser(prog=PROGRAM, add_help=False)
    add_run_options(parser)
    given, rest = parser.parse_known_args(argv)
    if rest:
        return None
    if given.bars and not given.chain:
        raise BadInput("--bars needs --chain beside it.")
    return as_run(given)
