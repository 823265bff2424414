"""`sim serve` and `sim faults`: the simulated broker. Neither touches an account."""

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.cli.declare import Commands, add_command, add_group
from console.cli.options import seed, within
from console.cli.prompts import Terminal
from console.cli.show.table import facts, section, table
from engine.app.run_options import DEFAULT_SEED
from engine.common.errors import PounceError

if TYPE_CHECKING:
    from engine.faults.campaign import RunResult


def add_to(commands: Commands) -> None:
    group = add_group(commands, "sim", "Use the simulated broker.")
    summary = "Serve the simulator as Alpaca's trading API, data API and streams on 127.0.0.1."
    command = add_command(group, "serve", summary, _serve)
    command.set_defaults(market_seed=DEFAULT_SEED)
    add = command.add_argument
    add("--port", type=within(int, 0, 65535), required=True, metavar="P", help="0 is any free one")
    add("--seed", type=seed, dest="market_seed", metavar="N", help="its market")
    add("--scenario", dest="market_scenario", metavar="NAME", help="its day, such as weekend")
    true_quotes = "publish the true option quotes, without the free feed's noise"
    add("--clean-quotes", action="store_true", help=true_quotes)
    _add_faults(group)


def _serve(given: argparse.Namespace, _: Terminal) -> None:
    from engine.simulator.server import serve

    def ready(url: str, account: str) -> None:
        where = f"With any keys, set POUNCE_ALPACA_URL={url}"
        print(f"Serving SIMULATED account {account}. {where}", flush=True)

    serve(given.port, given.market_seed, ready, given.market_scenario, given.clean_quotes)


def _add_faults(commands: Commands) -> None:
    summary = "Run the engine under seeded faults, and check it against the simulator's book."
    command = add_command(commands, "faults", summary, _faults, "json")
    add = command.add_argument
    add("--runs", type=within(int, 1, 10**6), default=100, metavar="N", help="default 100")
    add("--first-seed", type=seed, default=0, metavar="S", help="each run takes the next seed")
    add("--every-lane", action="store_true", help="all lanes on in every run, not one in six")
    add("--trace", action="store_true", help="print all that happened in each run")


def _faults(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.faults.campaign import outcomes, sum_up

    def watched() -> Iterator["RunResult"]:
        seeds = range(given.first_seed, given.first_seed + given.runs)
        for done, outcome in enumerate(outcomes(seeds, given.every_lane), 1):
            if given.trace:
                terminal.say(f"Seed {outcome.seed}", *outcome.trace)
            elif sys.stderr.isatty():
                count = f"{done:,} of {given.runs:,}" if done < given.runs else ""
                print(f"{count:24}", end="\r", file=sys.stderr)
            yield outcome

    report = sum_up(watched())
    if terminal.as_json:
        terminal.document(report)
    else:
        totals = ("Runs", report.runs), ("Orders", report.orders), ("Faults", report.faults)
        firsts = {each.seed: each.text for each in reversed(report.violations)}
        found = sorted(firsts.items())
        together = "With every lane", report.runs_with_every_lane
        orders = report.orders_by_lane
        lanes = ((lane, runs, orders.get(lane, 0)) for lane, runs in report.runs_by_lane.items())
        actions = ((name, x.tried, x.took_effect) for name, x in report.operator_actions.items())
        terminal.say(
            *facts(*totals, together, ("Violations", len(report.violations))),
            *section("Lanes", table(("Lane", ">Runs", ">Orders"), lanes)),
            *section(
                "Random strategies", table(("Structure", ">Runs"), report.runs_by_structure.items())
            ),
            *section(
                "Rolls and assignments", table(("Event", ">Runs"), report.runs_by_event.items())
            ),
            *section("Trading by hand", table(("Action", ">Tried", ">Took effect"), actions)),
            *section("Faults", table(("Kind", ">Count"), report.faults_by_kind.items())),
            *section("Each failed run's first violation", table((">Seed", "What"), found)),
        )
    if report.violations:
        again = f"sim faults --runs 1 --first-seed {report.violations[0].seed} --trace"
        again += " --every-lane" if given.every_lane else ""
        raise PounceError(f"The engine broke a promise. `{again}` shows the first run that did.")
