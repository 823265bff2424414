"""From a chain in hand to a verdict on disk: fit, brief, build, every gate, and a synced commit."""

import asyncio
from datetime import time
from statistics import median
from time import perf_counter

from engine.domain.intent import Brief
from engine.ledger.database import threaded
from engine.market.files.market import market_from_files
from engine.pricing.surface import Surface, regime
from engine.simulator.simulator import Simulator
from engine.trading.lanes.lane import Attempt
from tests.benchmarks.meters import percentile
from tests.benchmarks.rows import real_data, report, sized
from tests.benchmarks.stage import new_home
from tests.rig import Rig

RUNS = sized(200, 5)
CHAINS = {"CBOE's SPY": "cboe_spy_2025-05-16.csv", "Alpaca's SPY": "alpaca_spy_2026-04-15.csv"}


async def verdicts(name, sim):
    rig = Rig(new_home(), sim, underlyings=tuple(sim.market.underlyings)[:1])
    rig.connect = threaded
    await rig.start()
    engine, policy = rig.engine, rig.policy
    spread = policy.strategy("spread")
    market = await engine.markets.read(spread.symbols[0], spread.dte_min, spread.dte_max)
    times_ms = []
    for _ in range(RUNS):
        start = perf_counter()
        surface = Surface(market, policy.rate_pct / 100)
        brief = Brief(rig.now, True, 100_000, (regime(surface),))
        answer = await rig.proposer.propose(brief, spread, None)
        attempt = Attempt(brief, answer, surface)
        decision = await engine.pipeline.decide(engine.lanes["spread"], attempt, [], dry_run=True)
        times_ms.append(1000 * (perf_counter() - start))
    await rig.crash()
    assert decision.verdict.checks
    size = f"{name}, {market.chain.contracts:,} contracts"
    report("chain to verdict, median", "engine", size, median(times_ms), "ms")
    report("chain to verdict, p95", "engine", size, percentile(times_ms, 95), "ms", at_most=25)


def measure():
    asyncio.run(verdicts("simulated SPY", Simulator()))
    for name, chain in CHAINS.items():
        wanted = f"chains/{chain}", "bars/spy_2024_2026.csv"
        if files := real_data("chain to verdict, p95", "engine", *wanted):
            asyncio.run(verdicts(name, Simulator(opening=market_from_files(*files, at=time(15)))))
