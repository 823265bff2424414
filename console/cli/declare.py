"""Adding a command to the parser, by hand or from its declaration in the registry."""

import argparse
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, get_args, get_origin

from msgspec import Struct
from msgspec.structs import FieldInfo, fields

from console.actor import actor
from console.cli.options import row_id
from console.cli.prompts import Terminal
from engine.api.registry import REGISTRY, A, Capability
from engine.common.text import plain

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
Runner = Callable[[argparse.Namespace, Terminal], None]


_LONGEST_TEXT = 500
# The command line fills these in itself, or has no use for them.
_HIDDEN = {"actor", "confirmed", "terms", "version"}
_HELP = {
    "id": "its number, as the lists show it",
    "event": "an event's number, as `audit` shows it",
    "day": "a New York day: a date such as 2026-06-08, today or yesterday",
    "since": "from the start of this day: a date, today or yesterday",
    "on": "on or off",
    "qty": "less than the whole: contracts, or shares or crypto such as 0.01",
    "limit": "the most rows to show",
    "before": "only rows older than this number",
    "search": "only rows that have all these words; a word's start is enough",
    "lane": "only this lane",
    "open_positions": "also change the exits of positions that are open",
    "retired": "list retired notes too",
    "number": "an earlier version, as `macro versions` shows it",
    "weeks": "only the last N weeks on record",
    "fold": "show repeated refusals as one row",
    "symbol": "a symbol, such as SPY",
    "structure": "such as put_credit_spread",
    "thesis": "why, in a sentence or two",
    "invalidation": "what would show the thesis to be wrong",
    "dte": "the days to expiry",
    "short_delta": "the short leg's delta, such as 0.2",
    "width": "the most dollars between strikes",
    "count": "how many proposals to ask for",
    "flatten": "also close all of pounce's positions",
    "key": "one alarm, as `board` shows it; by default all",
    "why": "a reason, for the audit trail",
    "days": "how many days with any use to show",
    "name": "a limit, as `config` shows it; POUNCE_ may be left out",
    "value": "as in a settings file",
}


def add_command(
    commands: Commands, name: str, summary: str, run: Runner, *shared: str
) -> argparse.ArgumentParser:
    """`shared` names the common options that it takes: json, yes or account."""
    command: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(run=run)

    def add(*flags: str, **how: Any) -> None:
        # With no default here, one that is given before the command's name holds.
        command.add_argument(*flags, default=argparse.SUPPRESS, **how)

    if "json" in shared:
        add("--json", action="store_true", help="print one JSON document")
    # A script may pass --yes to any command, whether or not it asks anything.
    about = "confirm without being asked" if "yes" in shared else argparse.SUPPRESS
    add("--yes", "-y", action="store_true", help=about)
    if "account" in shared:
        add("--account", metavar="NUMBER", help="which one: a number, or `demo`")
    return command


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    """A word that needs another after it."""
    group: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    return group.add_subparsers(metavar="COMMAND", required=True)


def add_family(commands: Commands, word: str) -> None:
    """A capability, and those named after it: config_set is typed as `config set`."""
    command = add_capability(commands, REGISTRY[word])
    if below := named_after(word):
        group = command.add_subparsers(metavar="COMMAND")
        for capability in below:
            add_capability(group, capability)


def named_after(word: str) -> list[Capability[Any, Any]]:
    return [each for each in REGISTRY.values() if each.name.startswith(f"{word}_")]


def add_capability(commands: Commands, capability: Capability[Any, Any]) -> argparse.ArgumentParser:
    command = add_bare(commands, capability)
    add_fields(command, capability.args)
    return command


def add_bare(commands: Commands, capability: Capability[Any, Any]) -> argparse.ArgumentParser:
    """The caller adds an option for each of its fields."""

    def run(given: argparse.Namespace, terminal: Terminal) -> None:
        from console.cli.operate import operate

        operate(capability, arguments(capability.args, given), given.account, terminal)

    name, asks = capability.name.rpartition("_")[2], ["yes"] * (capability.kind == "command")
    return add_command(commands, name, capability.summary, run, "json", "account", *asks)


def add_fields(command: argparse.ArgumentParser, kind: type[Struct]) -> None:
    for field in fields(kind):
        if field.name not in _HIDDEN:
            _add_field(command, field)


def _add_field(command: argparse.ArgumentParser, field: FieldInfo) -> None:
    """A field that is `Annotated[int, Meta(description=...)]` carries its own help."""
    kind, meta = get_args(field.type) if get_origin(field.type) is Annotated else (field.type, None)
    how: dict[str, Any] = {"help": meta.description if meta else _HELP[field.name]}
    is_required = field.required
    if kind is bool:
        how |= (
            {"type": _on_or_off, "metavar": "on|off"} if is_required else {"action": "store_true"}
        )
    elif kind in (float, float | None):
        how |= {"type": float, "metavar": "N"}
    elif kind in (int, int | None):
        how |= {"type": row_id, "metavar": "ID" if is_required else "N"}
    else:
        how |= {"type": _text, "metavar": field.name.upper() if is_required else "TEXT"}
    if is_required:
        command.add_argument(field.name, **how)
    else:
        command.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, **how)


def _on_or_off(word: str) -> bool:
    if word.lower() not in ("on", "off"):
        raise argparse.ArgumentTypeError(f"say on or off, not {word}")
    return word.lower() == "on"


def _text(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise argparse.ArgumentTypeError(f"keep it to {_LONGEST_TEXT} characters")
    return plain(text)


def arguments(kind: type[A], given: argparse.Namespace) -> A:
    own = {"actor": actor("cli"), "terms": ""}
    names = [field.name for field in fields(kind)]
    values = {name: getattr(given, name) for name in names if name not in _HIDDEN}
    return kind(**values, **{name: own[name] for name in names if name in own})
