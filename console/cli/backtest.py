"""`backtest`: the real engine over past chains or bars. It changes no account."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from console.cli.declare import Commands, add_command
from console.cli.loading import loading
from console.cli.options import day, file, within
from console.cli.prompts import Terminal, progress_by_share
from engine.api import registry
from engine.api.views import Backtest, SweepKey, basis_warning
from engine.common.errors import BadInput
from engine.common.home import DEMO
from engine.settings.sources import Given, Sources, data_folder, read_sources

_OUT = "also write the result as one HTML page"


def add_to(commands: Commands) -> None:
    summary = "Run the engine over past chains or bars."
    command = add_command(commands, "backtest", summary, run, "json", "account")
    add = command.add_argument
    several: dict[str, Any] = {"action": "append", "default": []}
    add("--lane", **several, metavar="L", help="a strategy; several share one account")
    add("--chains", **several, type=file, metavar="PATH", help="past option chains, if not stored")
    add("--bars", **several, type=file, dest="bars_file", metavar="FILE", help="the past bars")
    add("--demo", action="store_true", dest="simulated", help="run on a simulated history")
    add("--symbol", **several, metavar="S", help="what to trade in place of the lanes' symbols")
    add("--from", type=day, dest="first", metavar="YYYY-MM-DD", help="the first day")
    add("--to", type=day, dest="last", metavar="YYYY-MM-DD", help="the last day")
    add(
        "--set",
        **several,
        type=_change,
        dest="changes",
        metavar="NAME=VALUE",
        help="a setting, for this run only; it may be repeated",
    )
    add(
        "--sweep",
        **several,
        type=_swept,
        metavar="KEY=A,B,C",
        help="try each value; repeat it for a grid",
    )
    add("--out", type=file, metavar="FILE", help=_OUT)
    add("--equity", type=within(int, 100, 10**9), metavar="USD", help="the starting cash")
    add("--model", action="store_true", help="ask the configured model and desk, which may cost")
    add("--research", action="store_true", help="let it read the notes of each past moment")
    group = command.add_subparsers(dest="action", metavar="COMMAND")
    add_command(group, "list", registry.BACKTEST_LIST.summary, run, "json")
    for name, capability, ids in (
        ("show", registry.BACKTEST_SHOW, ["id"]),
        ("compare", registry.BACKTEST_COMPARE, ["first_id", "second_id"]),
    ):
        action = add_command(group, name, capability.summary, run, "json")
        for id in ids:
            action.add_argument(id, type=within(int, 1, 10**9), metavar="ID", help="a run's number")
        if name == "show":
            how: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _OUT}
            action.add_argument("--out", type=file, metavar="FILE", **how)


def _change(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise argparse.ArgumentTypeError(f"{text:.60} is not like TRADE_RISK_PCT=1")
    return name.strip(), value.strip()


def _swept(text: str) -> SweepKey:
    name, _, listed = text.partition("=")
    values = tuple(each.strip() for each in listed.split(","))
    if not name.strip() or len(values) < 2:
        raise argparse.ArgumentTypeError(f"{text:.60} is not like profit_target_pct=25,50,75")
    if len(set(values)) < len(values):
        raise argparse.ArgumentTypeError(f"{text:.60} has a value twice")
    return SweepKey(name.strip(), values)


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    from console.cli.show import backtests as show
    from engine.analysis.backtest.store import Store

    store = Store(data_folder(read_sources()))
    if given.action in ("list", "compare") and given.out:
        raise BadInput("--out writes one run. Give it to `backtest show ID`.")
    write = given.out and _page_writer(given.out, terminal)
    result: object
    match given.action:
        case "list":
            draw = partial(show.listed, result := store.summaries())
        case "compare":
            from engine.analysis.backtest.compare import compare

            pair = map(store.run, (given.first_id, given.second_id))
            draw = partial(show.compared, result := compare(*pair))
        case "show":
            draw = partial(show.whole, result := store.run(given.id))
        case _:
            draw = partial(show.brief, result := _run(given, terminal))
    if not terminal.as_json:
        draw()
    else:
        if isinstance(result, Backtest) and basis_warning(result):
            terminal.say(basis_warning(result))
        terminal.document(result)
    if write and isinstance(result, Backtest):
        write(result)


def _page_writer(out: Path, terminal: Terminal) -> Callable[[Backtest], None]:
    """The file's name is checked now, before a long run."""
    from engine.report.backtest import render_backtest
    from engine.report.writing import checked_target, write_page

    target = checked_target(out, overwrite=terminal.yes)

    def write(result: Backtest) -> None:
        write_page(target, render_backtest(result))
        terminal.say(f"Wrote {target}.")

    return write


def _with_limits(
    sources: Sources, account: str | None, lanes: Sequence[str], terminal: Terminal
) -> dict[str, Given]:
    """With what `config set` has changed for the last used account, as `strategy show` has it."""
    from engine.api.discovery import recent_folders
    from engine.settings.catalog import set_by_command
    from engine.settings.lane_keys import keys_named
    from engine.settings.loading import ACCOUNT_LIMITS

    folder = next((each for each in recent_folders(sources, account) if not each.is_demo), None)
    if account not in (None, DEMO) and folder is None:
        raise BadInput(f"There is no account {account:.40} here. `accounts` lists them.")
    kept = {
        name: each
        for name, each in (set_by_command(folder) if folder else {}).items()
        if name in ACCOUNT_LIMITS or any(lane in lanes for lane, _ in keys_named(name, lanes))
    }
    if folder and kept:
        values = ", ".join(f"{name}={each.value}" for name, each in kept.items())
        terminal.say(f"From `config set` on account {folder.path.name}: {values}")
    return {**sources, **kept}


def _run(given: argparse.Namespace, terminal: Terminal) -> Backtest:
    with loading():
        from engine.analysis.backtest.changes import changes_of
        from engine.analysis.backtest.request import BacktestRequest, check, settings_of
        from engine.api.discovery import recent_folders

    symbols = tuple(name.strip().upper() for each in given.symbol for name in each.split(","))
    places = tuple(given.chains), tuple(given.bars_file), tuple(given.lane), symbols
    sources = read_sources()
    accounts = recent_folders(sources, given.account) if given.research else []
    if given.research and not accounts:
        raise BadInput("No account here has research. Check --account, or leave out --research.")
    research = accounts[0].ledger if accounts else None
    request = BacktestRequest(
        *places,
        given.first,
        given.last,
        given.equity,
        given.model,
        research,
        demo=given.simulated,
    ).with_stored_lane(data_folder(sources))
    check(request, data_folder(sources))
    sources = _with_limits(sources, given.account, request.chosen_lanes, terminal)
    request = request.with_changes(changes_of(given.changes, request, sources))
    if given.sweep:
        from engine.analysis.backtest.sweep import sweep

        with progress_by_share("Sweep") as show:
            return sweep(request, sources, given.sweep, show)
    with loading():
        from engine.analysis.backtest.results import backtest
    if request.model:
        settings = settings_of(request, sources)
        is_priced = all(settings.models_priced.values())
        dollars = f"${settings.llm_usd_per_day:,.2f}" if is_priced else "what they cost (unpriced)"
        terminal.say(
            f"Asking {settings.llm_model or settings.critic_model}. This run may use "
            f"{settings.llm_tokens_per_day:,} tokens and {dollars}, "
            "besides what an engine uses today."
        )
    with progress_by_share("Backtest") as show:
        return backtest(request, sources, show)
