"""A grid of settings, run on every core. It is stored as the run of its best setting."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from msgspec import structs

from engine.analysis.backtest.changes import names_for
from engine.analysis.backtest.ranking import SettingResult, best_of, ranked, setting_result
from engine.analysis.backtest.record import Variant
from engine.analysis.backtest.request import BacktestRequest, check, settings_of
from engine.analysis.backtest.store import Store
from engine.analysis.backtest.summary import Backtest, SweepKey
from engine.analysis.workers import Progress, cores, together
from engine.common.errors import BadInput
from engine.settings.fields import Settings
from engine.settings.lane_keys import keys_named
from engine.settings.sources import Sources, data_folder

MOST_SETTINGS = 500

Share = dict[int, Variant]  # by its place in the grid


class _WorkerResult(NamedTuple):
    tried: dict[int, SettingResult]
    best: Backtest  # the run of the share's best setting


def sweep(
    request: BacktestRequest, sources: Sources, keys: Sequence[SweepKey], progress: Progress
) -> Backtest:
    """Every setting is checked before any is run."""
    if request.model:
        raise BadInput("A sweep would pay a model once for each setting. Leave out --model.")
    check(request, home := data_folder(sources))
    variants = _grid(keys, request, sources)
    settings = [_checked(request.with_changes(each.changes), sources) for each in variants]
    shares = [{n: variants[n] for n in places} for places in split_among_workers(settings, cores())]
    ran = together(partial(_run_share, request, sources), shares, progress)
    by_place = {place: each for share in ran for place, each in share.tried.items()}
    tried = [by_place[place] for place in range(len(variants))]
    result = next(share.best for share in ran if best_of(tried) in share.tried)
    found = ranked(keys, tried, [day for day, _ in result.equity])
    return Store(home).add(structs.replace(result, tried=len(tried), sweep=found))


def _grid(keys: Sequence[SweepKey], request: BacktestRequest, sources: Sources) -> list[Variant]:
    if (size := prod(len(key.values) for key in keys)) > MOST_SETTINGS:
        raise BadInput(
            f"That grid has {size:,} settings, and a sweep takes {MOST_SETTINGS} at most. "
            "Give fewer values."
        )

    def targets(name: str) -> set[object]:
        return {name, *keys_named(name, request.chosen_lanes)}

    names = [names_for(key.name, request, sources) for key in keys]
    taken = {each for name in request.changes for each in targets(name)}
    for key, own in zip(keys, names, strict=True):
        if taken & (sets := {each for name in own for each in targets(name)}):
            raise BadInput(f"{key.name:.60} is given twice, by --sweep or --set. Give it once.")
        if any((lane, "symbols") in sets for lane in request.chosen_lanes):
            raise BadInput("A sweep's settings share one history. Run each symbol with --symbol.")
        taken |= sets
    return [
        Variant({name: value for own, value in zip(names, at, strict=True) for name in own})
        for at in product(*(key.values for key in keys))
    ]


def _checked(request: BacktestRequest, sources: Sources) -> Settings:
    try:
        return settings_of(request, sources)
    except BadInput as error:
        text = str(error).replace("(from --set)", "(from --sweep or --set)")
        raise BadInput(text.replace("--set takes", "--sweep or --set takes")) from None


def split_among_workers(settings: Sequence[Settings], workers: int) -> list[list[int]]:
    """Equal shares of their places. Those that choose entries alike stay together, since a
    worker then builds each entry once for all of them."""

    def selectors(place: int) -> str:
        lanes = settings[place].running
        return repr([lane.intent("", each) for lane in lanes for each in lane.structure])

    order, count = sorted(range(len(settings)), key=selectors), min(workers, len(settings))
    ends = [len(order) * n // count for n in range(count + 1)]
    return [sorted(order[ends[n] : ends[n + 1]]) for n in range(count)]


def _run_share(
    request: BacktestRequest, sources: Sources, share: Share, progress: Progress
) -> _WorkerResult:
    # These load Polars, and a process that has loaded it cannot fork its workers.
    from engine.analysis.backtest.results import result_of
    from engine.analysis.backtest.run import run_history

    variants = list(share.values())
    history = run_history(request, sources, variants, progress)
    tried = [setting_result(account) for account in history.accounts]
    best = best_of(tried)
    asked, kept = request.with_changes(variants[best].changes), (history.accounts[best],)
    result = result_of(
        asked, _checked(asked, sources), [Variant()], replace(history, accounts=kept)
    )
    return _WorkerResult(dict(zip(share, tried, strict=True)), result)
