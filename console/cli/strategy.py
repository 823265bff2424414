"""`strategy`: write, list, show and check strategy files and plugins, and start or stop lanes."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from console.cli.declare import (
    Commands,
    add_bare,
    add_capability,
    add_command,
    add_fields,
    add_group,
)
from console.cli.local import used_accounts
from console.cli.options import PROGRAM, file
from console.cli.prompts import Terminal
from console.cli.show.table import facts, table
from engine.api import registry
from engine.common.errors import BadInput, PounceError
from engine.settings.sources import Sources, data_folder, read_sources

if TYPE_CHECKING:
    from engine.settings.catalog import Entry


def add_to(commands: Commands) -> None:
    group = add_group(commands, "strategy", "Write, check and run your own strategies.")
    summary = "Write a strategy file from a template, or else a Python plugin."
    add = add_command(group, "new", summary, _new, "json").add_argument
    add("name", metavar="LANE", help="lower-case letters, digits and underscores")
    add("--from", dest="original", metavar="TEMPLATE", help="a template, or a strategy to copy")
    summary = "List the templates and strategies, which run, and which are broken."
    add_command(group, "list", summary, _list, "json", "account")
    for name, summary, run in (
        ("show", "Say what a strategy does, with every key in force.", _show),
        ("check", "Check a strategy file or a plugin, and name each line and its fix.", _check),
    ):
        command = add_command(group, name, summary, run, "json", "account")
        command.add_argument("name", metavar="STRATEGY|FILE", help="a lane, a template or a file")
    add_capability(group, registry.STRATEGY_LANES)
    for each in registry.STRATEGY_ENABLE, registry.STRATEGY_DISABLE:
        add_fields(command := add_bare(group, each), registry.Action)
        command.add_argument("name", metavar="LANE", help="a strategy's name")
    edits, reload = (
        add_bare(group, registry.STRATEGY_EDITS),
        add_bare(group, registry.STRATEGY_RELOAD),
    )
    add_fields(reload, registry.Action)
    for command in edits, reload:
        command.add_argument("name", metavar="LANE", nargs="?", help="by default, all")


def _sources(account: str | None) -> Sources:
    """The settings here, with those of the running engine's account, or else the last used."""
    from engine.api.client import Client
    from engine.api.discovery import find_engine
    from engine.settings.catalog import with_account

    sources = read_sources()
    # Files can be checked while several engines run, and while one does not answer.
    with suppress(PounceError):
        if (engine := find_engine(data_folder(sources), account)) and engine.url:
            lanes = Client(engine.url, engine.token).call(
                registry.STRATEGY_LANES, registry.Nothing()
            )
            running = [each.name for each in lanes if each.enabled and not each.always_on]
            return with_account(sources, engine.folder, running)
    used = used_accounts(sources, account)
    return with_account(sources, used[0]) if used else sources


def _path(home: Path, typed: str) -> Path:
    from engine.settings.catalog import path_of

    return path_of(home, typed, file(typed))


def _new(given: argparse.Namespace, terminal: Terminal) -> None:
    home, name = data_folder(read_sources()), given.name
    if given.original:
        from engine.settings.catalog import copy_strategy

        path = copy_strategy(home, name, _path(home, given.original))
        steps = _next_steps(name)
    else:
        from engine.strategies.plugins import write_example

        path = write_example(home, name)
        steps = [
            f"Edit it, run `{PROGRAM} strategy check {name}`, and add {name} to "
            "POUNCE_LANES. It runs as you, with no sandbox.",
            "That is a Python signal. For a strategy file, give --from and a template in "
            "`strategy list`.",
        ]
    terminal.say(f"Wrote {path}", *steps)
    if terminal.as_json:
        terminal.document({"name": name, "path": str(path)})


def _next_steps(name: str) -> list[str]:

    steps = facts(
        (f"{PROGRAM} strategy show {name}", "says what it will do"),
        (f"{PROGRAM} backtest --lane {name} --demo", "tests it on a simulated history"),
        (f"POUNCE_LANES={name} {PROGRAM} --demo", "trades it on the simulator"),
        (f"{PROGRAM} strategy enable {name}", "runs it on your account, in shadow at first"),
    )
    return ["Edit it, and then:", *(f"  {line}" for line in steps)]


def _list(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.settings.catalog import entries

    sources = _sources(given.account)
    found = entries(sources)
    if terminal.as_json:
        terminal.document([_fields(each) for each in found])
        return
    rows = (
        (each.name, each.kind, each.state, each.messages[0] if each.problems else each.about)
        for each in found
    )
    terminal.say(
        *table(("NAME", "KIND", "STATE", "ABOUT"), rows),
        "",
        f"Your files are in {data_folder(sources) / 'strategies'}.",
        "`strategy new NAME --from TEMPLATE` writes one, and `strategy enable NAME` starts it.",
    )


def _fields(entry: "Entry") -> dict[str, Any]:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "path": str(entry.path),
        "about": entry.about,
        "enabled": entry.enabled,
        "ok": not entry.problems,
        "problems": [each._asdict() for each in entry.problems],
    }


def _named(given: argparse.Namespace) -> "Entry":
    from engine.settings.catalog import entry_of

    sources = _sources(given.account)
    return entry_of(_path(data_folder(sources), given.name), sources)


def _refuse_if_broken(entry: "Entry", terminal: Terminal) -> None:
    if entry.problems:
        if terminal.as_json:
            terminal.document(_fields(entry))
        raise BadInput("\n".join(entry.messages))


def _show(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.strategies.sentences import sentences

    _refuse_if_broken(entry := _named(given), terminal)
    said, keys = sentences(entry.strategy) if entry.strategy else [], entry.keys_in_force()
    if terminal.as_json:
        terminal.document(_fields(entry) | {"sentences": said, "keys": [k._asdict() for k in keys]})
        return
    terminal.say(
        f"{entry.name}: {entry.about}".removesuffix(": "),
        f"{entry.path} ({', '.join(filter(None, (entry.kind, entry.state)))})",
        "",
        *said,
        "",
        *table(("KEY", "VALUE", "FROM"), ((each.key, each.text, each.source) for each in keys)),
    )


def _check(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.strategies.sentences import sentences

    _refuse_if_broken(entry := _named(given), terminal)
    lines = []
    if entry.strategy and entry.kind != "plugin":
        lines += [f"{entry.name} passes.", *sentences(entry.strategy)]
    if entry.plugin:
        lines += _check_plugin(entry.plugin, given.name if entry.kind == "plugin" else entry.plugin)
    if entry.kind == "elsewhere":
        lines += [f"To run it, copy it: {PROGRAM} strategy new NAME --from {given.name}"]
    terminal.result(_fields(entry) | {"sentences": lines}, *lines)


def _check_plugin(path: Path, called: object) -> list[str]:
    from engine.strategies.plugins import PluginFailed, check, read_plugin

    try:
        checked = check(read_plugin(path))
    except PluginFailed as failure:
        raise PounceError(f"{called} is refused: {failure}") from None
    plugin = checked.plugin
    return [
        f"{plugin.name} passes: {checked.longs} long and {checked.shorts} short signals in "
        f"{checked.tries} tries, on {plugin.timeframe} bars of {', '.join(plugin.symbols)}.",
        *["It gave no signal, so its stops and targets will first be checked live."]
        * (not checked.longs + checked.shorts),
        f"SHA-256 {plugin.sha256}",
    ]
