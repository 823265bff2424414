"""An engine's broker: Alpaca's paper API, or the simulator inside its own process.

Both are slow to import, so each loads only when it is used.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import time
from pathlib import Path
from typing import TYPE_CHECKING

from engine.ai.protocols import Reviewer
from engine.app.pace import Pace
from engine.app.run_options import DEFAULT_SEED, DEFAULT_SPEED, RunOptions
from engine.brokers.alpaca import Alpaca
from engine.common.clock import Clock, SteppedClock
from engine.domain.market import Market
from engine.settings.connections import paper_broker
from engine.settings.fields import Settings

if TYPE_CHECKING:
    from engine.simulator.events import SimEvents
    from engine.simulator.scenarios import Scenario


@dataclass(frozen=True, slots=True)
class BrokerConnection:
    broker: Alpaca
    clock: Clock
    pace: Pace | None = None  # the demo's
    reviewer: Reviewer | None = None  # a scenario's, in place of a model
    events: "SimEvents | None" = None  # the simulator's earnings and FOMC dates


@contextmanager
def paper_connection(settings: Settings) -> Iterator[BrokerConnection]:
    clock = Clock()
    with paper_broker(settings, clock) as broker:
        yield BrokerConnection(broker, clock)


def demo_connection(
    settings: Settings, options: RunOptions, opening: Market | None
) -> BrokerConnection:
    from engine.simulator.simulator import Simulator
    from engine.simulator.transport import SimTransport

    seed = DEFAULT_SEED if options.seed is None else options.seed
    simulator = Simulator(seed, scenario=options.scenario, opening=opening)
    clock = SteppedClock(simulator.opens_at)
    speed = options.speed or DEFAULT_SPEED
    pace = Pace(clock, settings, speed, simulator.release)
    broker, scenario = Alpaca(SimTransport(simulator, clock), clock), _scenario(options)
    reviewer = scenario.reviewer(broker) if scenario and scenario.reviewer else None
    return BrokerConnection(broker, clock, pace, reviewer, simulator.market.events)


def _scenario(options: RunOptions) -> "Scenario | None":
    if not options.scenario:
        return None
    from engine.simulator.scenarios import SCENARIOS

    return SCENARIOS.get(options.scenario)


def demo_story(options: RunOptions) -> str | None:
    scenario = _scenario(options)
    return f"Scenario {options.scenario}: {scenario.summary}" if scenario else None


def demo_lanes(options: RunOptions) -> tuple[str, ...]:
    scenario = _scenario(options)
    return scenario.lanes if scenario else ()


def opening_market(settings: Settings, options: RunOptions) -> Market | None:
    if options.chain is None:
        return None
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A child reads the files, so that the engine does not keep Polars and its threads.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_from_files, options.chain, options.bars, settings.rate_pct).result()


def _from_files(chain: Path, bars: Path | None, rate_pct: float) -> Market:
    from engine.market.files.market import market_from_files

    return market_from_files(chain, bars, rate=rate_pct / 100, at=time(15))
