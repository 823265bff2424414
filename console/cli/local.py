"""What can be answered from this machine's files and keys, with no engine to ask."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from console.cli import remote
from console.cli.prompts import Terminal, account_line
from engine.api import registry
from engine.api.discovery import Running, find_engine, no_engine, recent_folders
from engine.api.registry import Capability, Done
from engine.api.views import DecisionDetail, SettingView
from engine.app.run_options import RunOptions
from engine.common.errors import BadInput, NoEngine
from engine.common.home import AccountFolder, write_private
from engine.settings.sources import (
    ENVIRONMENT,
    Sources,
    config_path,
    data_folder,
    has_keys,
    read_sources,
    update_file,
)


def local_sources(command: str) -> Sources:
    if remote.is_set(sources := read_sources()):
        raise BadInput(
            f"{remote.URL} is set, but `{command}` works on files. Run it on the engine's machine."
        )
    return sources


def last_used(sources: Sources, wanted: str | None) -> AccountFolder:
    if not (folders := recent_folders(sources, wanted)):
        which = f"account {wanted} has no" if wanted else "no account has a"
        raise NoEngine(
            f"No engine is running, and {which} ledger yet. An engine makes one when it starts: "
            "run `pounce-console`, or `pounce-console --no-ui`."
        )
    return folders[0]


def used_accounts(sources: Sources, wanted: str | None) -> list[AccountFolder]:
    """Without the demo, the last used first. One that is asked for must exist."""
    accounts = [each for each in recent_folders(sources, wanted) if not each.is_demo]
    if wanted and not accounts:
        raise no_engine(wanted)
    return accounts


def started(engine: Running) -> Running:
    if not engine.url:
        raise NoEngine(f"The engine for account {engine.account} is still starting. Try again.")
    return engine


def chosen_account(command: str, wanted: str | None) -> tuple[AccountFolder, Running | None]:
    """For a command that reads the ledger itself: the running engine's, or else the last used."""
    sources = local_sources(command)
    engine = find_engine(data_folder(sources), wanted)
    return engine.folder if engine else last_used(sources, wanted), engine


def answer(
    capability: Capability[Any, Any], args: Any, wanted: str | None, terminal: Terminal
) -> Any:
    if capability.offline:
        import asyncio

        from engine.api.handlers import answer_offline

        folder = last_used(read_sources(), wanted)
        terminal.say(f"{account_line(folder.read_card().number)}; no engine is running")
        return asyncio.run(answer_offline(folder.ledger, capability, args))
    if capability is registry.CONFIG:
        return _settings(wanted, terminal)
    if capability is registry.PROPOSE:
        return dry_run(args, wanted, terminal)
    if isinstance(args, registry.OnLane):
        return _switch_lane(args, capability is registry.STRATEGY_ENABLE, wanted, terminal)
    if isinstance(args, registry.Reload | registry.WhichLanes):
        raise NoEngine(f"{no_engine(wanted)}\nIt reads the strategy files as they are then.")
    if isinstance(args, registry.Limit):
        raise NoEngine(f"{no_engine(wanted)}\nOr edit the file that `config` gives as its source.")
    raise no_engine(wanted)


def _settings(wanted: str | None, terminal: Terminal) -> list[SettingView]:
    from engine.settings.live import LiveSettings
    from engine.settings.loading import describe, load_settings

    sources = read_sources()
    accounts = used_accounts(sources, wanted)
    terminal.say("No engine is running. One started here would have these settings.")
    if accounts and (wanted or has_keys(sources)):
        if accounts[0].limits.exists():
            terminal.say(f"Those from `config set` are in {accounts[0].limits}.")
        return LiveSettings(sources, accounts[0].limits).views()
    return describe(load_settings(sources), sources)


def dry_run(asked: registry.Count, wanted: str | None, terminal: Terminal) -> list[DecisionDetail]:
    import asyncio

    from engine.app import dry_run
    from engine.app.plan import make_plan
    from engine.common.home import DEMO

    plan = make_plan(RunOptions(account=wanted, demo=wanted == DEMO))
    number, decisions = asyncio.run(dry_run.dry_run(plan, asked))
    terminal.say(f"{account_line(number)}; this dry run is not recorded")
    return decisions


def _switch_lane(args: registry.OnLane, on: bool, wanted: str | None, terminal: Terminal) -> Done:
    """For the account that was used last. Before there is one, POUNCE_LANES is changed."""
    from engine.domain.policy import BUILT_IN
    from engine.settings.lanes import Switch, Switches, checked_name, named_lanes, read_lane

    sources, name = read_sources(), checked_name(args.name)
    accounts = used_accounts(sources, wanted)
    named = named_lanes(sources)
    switches = Switches.read(accounts[0].switches) if accounts else Switches()
    enabled = switches.lanes(named)
    if on and name not in BUILT_IN:
        read_lane(sources, name, enabled)
    if not on and name not in enabled:
        raise BadInput(f"{name} is not enabled. Those that are: {', '.join(enabled) or 'none'}.")
    if on and name in enabled:
        return Done(f"No engine is running. The {name} lane is already enabled.")
    switches = switches.switched(name, on, named)
    done = (
        f"No engine is running. The {name} lane is {'en' if on else 'dis'}abled from the next start"
    )
    if not accounts:
        return Done(f"{done}: {_name_in_settings(sources, switches.lanes(named))}.")
    terminal.say(account_line(accounts[0].path.name))
    unaudited = *switches.unaudited, Switch(name, on, args.actor, args.why)
    write_private(accounts[0].switches, replace(switches, unaudited=unaudited))
    return Done(f"{done}{', in shadow mode if it is new' * on}.")


def _name_in_settings(sources: Sources, lanes: list[str]) -> str:
    from engine.settings.lanes import LANES

    given, value = sources.get(LANES), ",".join(lanes)
    if not lanes:
        raise BadInput("It is the only lane. Enable another first.")
    if given and given.source == ENVIRONMENT:
        raise BadInput(
            f"No engine is running, and {LANES} is set in the environment. Set it to {value}."
        )
    path = Path(given.source) if given else config_path(sources)
    update_file(path, {LANES: value})
    return f"{LANES} is now {value}, in {path}"
