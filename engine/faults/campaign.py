"""Runs many seeds, several at once, and sums up their results."""

import logging
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from engine.analysis.workers import cores, pool_of
from engine.common.virtual import run_virtual
from engine.domain.calendar import market_day
from engine.domain.policy import ALWAYS_ON, BUILT_IN, SHIPPED
from engine.domain.position import Position
from engine.domain.structure import structure_of
from engine.faults.checks import orders_by_lane
from engine.faults.scenario import FaultScenario
from engine.faults.spot_scenario import SpotScenario
from engine.faults.strategy_scenario import EveryLaneScenario, StrategyScenario
from engine.faults.trader_scenario import TraderScenario
from engine.faults.world import World, ours

_MOST_RUNS_WITHOUT_WORKERS = 10
RANDOM = "random"  # what the report calls all the lanes whose strategies were drawn
# By seed, in turn.
_SCENARIOS = (
    SpotScenario,
    FaultScenario,
    EveryLaneScenario,
    StrategyScenario,
    *[TraderScenario] * 2,
)
# The runs make reads fail on purpose, so the warnings of those are not printed.
logging.getLogger("engine.market").addHandler(logging.NullHandler())


@dataclass(frozen=True, slots=True)
class RunResult:
    seed: int
    lanes: tuple[str, ...]
    orders: Counter[str]  # by lane
    faults: Counter[str]
    events: set[str]
    structures: set[str]  # those that random strategies traded
    violations: list[str]
    trace: list[str]
    tried: Counter[str]  # the operator's own trading, by action
    took_effect: Counter[str]


@dataclass(frozen=True, slots=True)
class Violation:
    seed: int
    text: str


@dataclass(slots=True)
class ActionCount:
    tried: int = 0
    took_effect: int = 0


@dataclass(slots=True)
class Report:
    runs: int = 0
    orders: int = 0
    faults: int = 0
    violations: list[Violation] = field(default_factory=list)
    faults_by_kind: dict[str, int] = field(default_factory=dict)
    orders_by_lane: dict[str, int] = field(default_factory=dict)
    runs_by_lane: dict[str, int] = field(default_factory=dict)  # those in which it was on
    runs_with_every_lane: int = 0
    runs_by_event: dict[str, int] = field(default_factory=dict)
    runs_by_structure: dict[str, int] = field(default_factory=dict)
    operator_actions: dict[str, ActionCount] = field(default_factory=dict)


def run_seed(seed: int, every_lane: bool = False) -> RunResult:
    return run_scenario(
        EveryLaneScenario if every_lane else _SCENARIOS[seed % len(_SCENARIOS)], seed
    )


def run_scenario(kind: type[FaultScenario], seed: int) -> RunResult:
    async def run(folder: Path) -> World:
        scenario = kind(seed, folder)
        for lane in scenario.world.drawn:
            keys = scenario.world.policy.strategy(lane).model_dump_json(exclude_unset=True)
            scenario.world.note(f"STRATEGY {keys}")
        try:
            await scenario.run()
        except Exception as error:  # One seed must not end a long campaign, nor go unnamed.
            scenario.world.note(traceback.format_exc())
            scenario.world.require(False, f"the run raised {error!r}")
        return scenario.world

    with tempfile.TemporaryDirectory(prefix="pounce-faults-") as folder:
        world = run_virtual(run(Path(folder)))
    lanes = tuple(
        dict.fromkeys(each if each in BUILT_IN else RANDOM for each in world.policy.lanes)
    )
    orders = Counter(
        each if each in SHIPPED else RANDOM for each in orders_by_lane(world).elements()
    )
    filled = {id.prefix for id, order in ours(world) if order.fills}
    entered = [
        p for prefix, p in world.opened.items() if prefix in filled and p.lane in world.drawn
    ]
    structures = {str(structure_of(each.legs)) for each in entered}
    events = world.events | _entry_events(entered)
    tried = Counter(action for action, _ in world.actions)
    took_effect = Counter(action for action, did in world.actions if did())
    lanes += ALWAYS_ON if tried else ()
    results = world.faults, events, structures, world.violations, world.trace
    return RunResult(seed, lanes, orders, *results, tried, took_effect)


def _entry_events(entered: list[Position]) -> set[str]:
    lanes = Counter(symbol for symbol, _ in {(each.underlying, each.lane) for each in entered})
    happened = {
        "wheel begun": any(each.exit_plan.wheel for each in entered),
        "same-day expiry": any(each.expiry == market_day(each.opened_at) for each in entered),
        "two lanes in one symbol": max(lanes.values(), default=0) > 1,
    }
    return {event for event, did in happened.items() if did}


def outcomes(seeds: range, every_lane: bool = False) -> Iterator[RunResult]:
    run = partial(run_seed, every_lane=every_lane)
    if len(seeds) <= _MOST_RUNS_WITHOUT_WORKERS:
        yield from map(run, seeds)
        return
    with pool_of(cores()) as pool:
        yield from pool.map(run, seeds)


def sum_up(runs: Iterable[RunResult]) -> Report:
    report = Report()
    kinds: Counter[str] = Counter()
    lanes: Counter[str] = Counter()
    on: Counter[str] = Counter()
    events: Counter[str] = Counter()
    structures: Counter[str] = Counter()
    for run in runs:
        report.runs += 1
        report.runs_with_every_lane += set(run.lanes) >= set(BUILT_IN)
        events.update(run.events)
        structures.update(run.structures)
        on.update(run.lanes)
        lanes += run.orders
        report.violations += [Violation(run.seed, text) for text in run.violations]
        kinds += run.faults
        for action, tried in run.tried.items():
            count = report.operator_actions.setdefault(action, ActionCount())
            count.tried += tried
            count.took_effect += run.took_effect[action]
    report.operator_actions = dict(sorted(report.operator_actions.items()))
    report.orders, report.orders_by_lane = lanes.total(), dict(sorted(lanes.items()))
    report.runs_by_lane = dict(sorted(on.items()))
    report.runs_by_event = dict(sorted(events.items()))
    report.runs_by_structure = dict(sorted(structures.items()))
    return replace(report, faults=kinds.total(), faults_by_kind=dict(kinds.most_common()))
