"""`validate`: try the gates on simulated markets. It touches no account."""

import argparse
from typing import TYPE_CHECKING

from console.cli.declare import Commands, add_command
from console.cli.loading import loading
from console.cli.options import seed, within
from console.cli.prompts import Terminal, progress
from console.cli.show.table import table
from engine.common.errors import PounceError
from engine.common.figures import percent, signed_money

if TYPE_CHECKING:
    from engine.analysis.validate.statistics import Mean
    from engine.analysis.validate.study import WorldResult


def add_to(commands: Commands) -> None:
    summary = "Try the spread gates on simulated markets with hidden outcomes."
    command = add_command(commands, "validate", summary, run, "json")
    add = command.add_argument
    add("--trials", type=within(int, 1, 10**6), default=12_000, metavar="N", help="default 12,000")
    add("--seeds", type=within(int, 1, 100), default=4, metavar="N", help="how many; default 4")
    add("--seed", type=seed, default=0, dest="first_seed", metavar="S", help="the first of them")
    add("--workers", type=within(int, 1, 64), metavar="N", help="by default, one for each core")


def run(given: argparse.Namespace, terminal: Terminal) -> None:
    with loading():
        from engine.analysis.validate.study import validate
        from engine.analysis.workers import cores
        from engine.settings.loading import load_settings
        from engine.settings.sources import read_sources

    policy = load_settings(read_sources()).policy
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    with progress("Trials") as show:
        study = validate(policy, given.trials, seeds, given.workers or cores(), show)
    if terminal.as_json:
        terminal.document(study)
    else:
        terminal.say(
            f"{study.trials:,} SIMULATED trials. Dollars are for one contract held to expiry, "
            "after costs, with 95% intervals.",
            *(line for each in study.worlds for line in _finding(each)),
            "",
            study.limits,
        )
    if failed := [each for each in study.worlds if each.result == "fail"]:
        raise PounceError(f"{failed[0].says} A small run can fail by chance: try more --trials.")


def _finding(finding: "WorldResult") -> list[str]:

    groups = (
        (
            each.name,
            f"{each.trades:,}",
            percent(None if each.win_rate is None else 100 * each.win_rate, 0),
            signed_money(each.predicted_ev_usd, 2),
            signed_money(each.true_ev_usd, 2),
            _mean(each.pnl),
        )
        for each in finding.overall.groups
    )
    seeds = (
        (
            "all" if each.seed is None else each.seed,
            f"{each.markets:,}",
            "" if each.p_value is None else f"{each.p_value:.4f}",
            _mean(each.gain),
        )
        for each in (*finding.seeds, finding.overall)
    )
    return [
        "",
        f"{finding.world.capitalize()}: {finding.result.upper()}. {finding.says}",
        "",
        *table(("Taking", ">Trades", ">Wins", ">Predicted EV", ">True EV", "Made"), groups),
        "",
        *table(("Seed", ">Markets", ">p", "Gain from the economic gate"), seeds),
    ]


def _mean(mean: "Mean | None") -> str:
    if mean is None:
        return "too few to tell"
    usd, low, high = (signed_money(each, 2) for each in (mean.usd, mean.low, mean.high))
    return f"{usd} ({low} to {high})"
