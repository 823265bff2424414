"""Pricing's speed beside its peers, and how it scales.

Jobs take turns with their peers, and the best round counts. A whole chain is CBOE's SPY file: the
fit, and every vertical to 45 days and $10 wide. optionlab prices 100 of them, at one volatility.
"""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import QuantLib as ql
from optionlab import run_strategy
from pyvolr import black76

from engine.analysis.scan import scan
from engine.domain.proposal import DRIFTS
from engine.market.files.market import market_from_files
from engine.pricing import black
from engine.pricing.surface import Surface, View
from engine.pricing.wings import Ladder, price_wings, wings_within
from tests.benchmarks.meters import race
from tests.benchmarks.rows import real_data, report, sized
from tests.pricing import markets
from tests.pricing.markets import RATE

ROUNDS = sized(5, 1)
ABOUT_TEN = 11


def implied_vol(count=100_000):
    random = np.random.default_rng(0)
    years, vols = random.uniform(1, 365, count) / 365, random.uniform(0.08, 0.8, count)
    strikes = 100 * np.exp(vols * np.sqrt(years) * random.uniform(-3, 3, count))
    calls = strikes > 100
    values = black.price(100, strikes, vols * np.sqrt(years), calls)
    flags = np.where(calls, "c", "p")
    rows = list(
        zip(np.where(calls, 1, -1).tolist(), strikes.tolist(), values.tolist(), strict=True)
    )
    solve = ql.blackFormulaImpliedStdDev
    jobs = {
        "pounce": lambda: black.implied_vol(values, 100, strikes, years, calls),
        "pyvolr": lambda: black76.implied_vol(values, flags, 100.0, strikes, years, 0.0),
        "QuantLib": lambda: [solve(s, k, 100.0, v) for s, k, v in rows] / np.sqrt(years),
    }
    each_us = {name: 1000 * min(times) / count for name, times in race(jobs, ROUNDS).items()}
    ours, size = each_us.pop("pounce"), f"{count:,} quotes"
    for peer, theirs in each_us.items():
        beside = {"peer": peer, "peer_result": theirs, "of_peer": 1 / 4}
        report("implied vol, a quote", "engine", size, ours, "µs", **beside)
    error = np.abs(jobs["pounce"]() - vols).max()
    report("implied vol, worst error", "engine", size, error, "", at_most=1e-9)


def every_vertical(market):
    surface = Surface(market, RATE)
    views = (surface.view(each.root, each.expiry) for each in surface.expiries(0, 45))
    ladder = Ladder([view for view in views if isinstance(view, View)], DRIFTS)
    return price_wings(ladder, wings_within(ladder, [ladder.fitted] * 2, 10), (-1, 1))


def with_optionlab(market, spreads):
    for each in spreads:
        leg = {"type": each.right, "n": 100}
        run_strategy(
            {
                "stock_price": market.chain.spot,
                "start_date": market.chain.as_of.date(),
                "target_date": each.expiry,
                "volatility": 0.15,
                "interest_rate": RATE,
                "min_stock": round(0.9 * market.chain.spot),
                "max_stock": round(1.1 * market.chain.spot),
                "strategy": [
                    leg | {"strike": each.short, "premium": each.credit + 0.1, "action": "sell"},
                    leg | {"strike": each.long, "premium": 0.1, "action": "buy"},
                ],
            }
        )


def whole_chain(market):
    listed = partial(scan, market, rate=RATE, dte=(0, 45), max_width=10, top=0)
    spreads = listed().spreads
    jobs = {
        "optionlab": partial(with_optionlab, market, spreads[:100]),
        "a whole chain at three drifts, a spread": partial(every_vertical, market),
        "the same as `scan` rows, a spread": listed,
    }
    counts = dict(zip(jobs, (100, every_vertical(market).credits.size, len(spreads)), strict=True))
    each_us = {name: 1000 * min(times) / counts[name] for name, times in race(jobs, ROUNDS).items()}
    beside = {"peer": "optionlab", "peer_result": each_us.pop("optionlab"), "of_peer": 1 / 100}
    for name, ours in each_us.items():
        report(name, "engine", f"{counts[name]:,} spreads", ours, "µs", **beside)


def scaling():
    small = markets.market(markets.flat(0.3), dtes=(7, 14, 21, 28), strikes=range(450, 750, 2))
    chain = small.chain
    copies = [replace(each, root=f"SPY{n}") for n in range(10) for each in chain.expiries]
    dense = markets.market(
        markets.flat(0.3), dtes=(7, 14, 21, 28), strikes=np.arange(4500, 7500, 2) / 10
    )
    # The width shrinks with the spacing, so that each contract is in as many spreads.
    cases = {
        "base": (small, 10),
        "10× the expiries": (
            replace(small, chain=replace(chain, expiries=tuple(copies))),
            10,
        ),
        "10× the strikes": (dense, 1),
    }
    jobs = {
        name: partial(scan, market, rate=RATE, dte=(0, 45), max_width=width, top=0)
        for name, (market, width) in cases.items()
    }
    times_ms, peaks = {name: min(times) for name, times in race(jobs, ROUNDS).items()}, {}
    for name, job in jobs.items():
        tracemalloc.start()
        job()
        peaks[name] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    for what, costs in ("time", times_ms), ("memory", peaks):
        base = costs.pop("base")
        for name, cost in costs.items():
            report(f"scan, growth in {what}", "engine", name, cost / base, "×", at_most=ABOUT_TEN)


def measure():
    implied_vol()
    wanted = "chains/cboe_spy_2025-05-16.csv", "bars/spy_2024_2026.csv"
    if files := real_data("a whole chain at three drifts, a spread", "engine", *wanted):
        whole_chain(market_from_files(*files))
    scaling()
