"""What the economic gate does on real chains, and how its chance of profit turned out.

python -m tests.benchmarks.gate_real DATA_FOLDER
"""

import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from engine.analysis.scan import scan
from engine.builder.appraisal import Bounds
from engine.builder.options import build_options
from engine.domain.intent import Intent
from engine.domain.structure import SPREADS
from engine.market.files.bars import read_bars
from engine.market.files.market import market_from_files
from engine.pricing.surface import Surface, View
from engine.pricing.wings import Ladder
from engine.settings.loading import policy_of
from tests.pricing.markets import RATE, with_expiries

CHAINS = {
    "cboe_spy_2025-05-16.csv": "spy_2024_2026.csv",
    "alpaca_spy_2026-04-15.csv": "spy_2024_2026.csv",
    "cboe_aapl_2019-08-23.dat": "aapl_2016_2026.csv",
    "yfinance_aapl_2025-10-06.csv": "aapl_2016_2026.csv",
    "cboe_spx_2022-12-12.csv": "gspc_2005_2025.csv",
}
SPX_BARS = "bars/gspc_2005_2025.csv"
SPX_WIDTH = 50  # about the share of spot that $10 is of SPY


def scanned(market, **options):
    return scan(market, **{"rate": RATE, "dte": (2, 14), "max_width": 10, "top": 1} | options)


def inside(scans):
    fitted = [each for found in scans for each in found.expiries if each.quotes]
    return np.average([each.inside_quotes for each in fitted], weights=[e.quotes for e in fitted])


def pass_rate(scans):
    passing, considered = np.sum([(each.passing, each.considered) for each in scans], axis=0)
    return f"{passing:,} of {considered:,} ({passing / max(considered, 1):.1%})"


def report(name, markets, width):
    neutral = [scanned(m, dte=(0, 9999), max_width=width, vol_ratio=1, drift=0) for m in markets]
    default = [scanned(each, max_width=width) for each in markets]
    no_bars = [scanned(replace(each, bars=()), max_width=width) for each in markets]
    print(f"{name}, to ${width} wide: {inside(neutral):.1%} of quotes inside")
    print(f"  no premium {pass_rate(neutral)}; default {pass_rate(default)}", end="; ")
    print(f"without bars {pass_rate(no_bars)}")


def with_noise(market, seed):
    """Midpoints moved as on Alpaca's indicative SPY feed, scaled to this underlying's price."""
    random, cent = np.random.default_rng(seed), 0.01 * market.chain.spot / 700

    def moved(strip):
        bids, asks = np.array(strip.bids), np.array(strip.asks)
        mids = (bids + asks) / 2
        shifts = np.hypot(np.minimum(1.6 * cent, mids / 3), 0.008 * mids)
        shifts = np.maximum(shifts * random.standard_normal(mids.size), -bids).round(2)
        return replace(
            strip, bids=tuple((bids + shifts).round(2)), asks=tuple((asks + shifts).round(2))
        )

    return with_expiries(market, lambda e: replace(e, puts=moved(e.puts), calls=moved(e.calls)))


def finds_a_trade(market, width):
    """Whether some intent that the default policy allows builds a liquid trade that passes."""
    policy = policy_of(max_width=width, contract_loss_usd=100 * width)
    surface, strategy = Surface(market, RATE), policy.strategy("spread")
    bounds = Bounds(strategy, policy, 1e6, 1e6, 1e5)
    for structure in SPREADS:
        for delta in 0.15, 0.35:
            intent = Intent("SPXW", structure, 2, 14, delta, width, 100 * width)
            if proposal := build_options(intent, surface, bounds).proposal:
                gap = max((each.ask - each.bid) / each.mid for each in proposal.quotes.values())
                paid = proposal.economics.gated_ev_usd > proposal.economics.margin_usd
                if paid and 100 * gap <= strategy.leg_spread_pct:
                    return True
    return False


def days_with_a_trade(markets, width):
    found = [finds_a_trade(each, width) for each in markets]
    drought = max((len(list(run)) for traded, run in groupby(found) if not traded), default=0)
    print(f"  a trade to ${width} wide on {sum(found)} of {len(found)} days; longest gap {drought}")


def settled(market, closes):
    """Each $25 spread with a short delta of 0.05 to 0.45, and how it ended if held to expiry."""
    surface, deltas = Surface(market, RATE), {}
    for quotes in surface.expiries(2, 14):
        if quotes.root == "SPXW" and isinstance(view := surface.view("SPXW", quotes.expiry), View):
            ladder = Ladder([view], (0,))
            rows = ladder.fitted.nonzero()[0]
            for strike, delta in zip(ladder.book.strikes[rows], ladder.deltas(rows), strict=True):
                deltas[quotes.expiry, strike] = delta
    for each in scanned(market, max_width=25, top=0).spreads:
        delta = deltas.get((each.expiry, each.short), 0)
        if each.root == "SPXW" and abs(each.short - each.long) == 25 and 0.05 <= delta <= 0.45:
            depth = (closes[each.expiry] - each.short) * (1 if each.right == "call" else -1)
            pnl, risk = each.credit - min(max(depth, 0), 25), 25 - each.credit
            yield {
                "week": each.expiry.isocalendar().week,
                "right": each.right,
                "passes": each.passes,
                "pop": each.pop,
                "by_delta": 1 - delta,
                "won": pnl > 0,
                "predicted": each.ev / 100 / risk,
                "made": pnl / risk,
            }


def calibration(markets, closes):
    spreads = pd.DataFrame(row for market in markets for row in settled(market, closes))
    print(f"Calibration: {len(spreads):,} spreads in {spreads.week.nunique()} expiry weeks")
    spreads["band"] = pd.cut(spreads["pop"], (0, 0.7, 0.8, 0.9, 1))
    for key in "band", "right", "passes":
        groups = spreads.groupby(key, observed=True)
        means = groups[["pop", "by_delta", "won", "predicted", "made"]].mean()
        print(means.assign(spreads=groups.size()).round(3).to_string())

    # Spreads of one week share one outcome, so whole weeks are resampled.
    spreads["pop_brier"] = (spreads["pop"] - spreads.won) ** 2
    spreads["delta_brier"] = (spreads.by_delta - spreads.won) ** 2
    weeks = spreads.week.unique()
    draws = np.random.default_rng(0).integers(len(weeks), size=(2000, len(weeks)))
    for name, values in {
        "Brier score of pop": spreads.pop_brier,
        "Brier score of delta": spreads.delta_brier,
        "pop's less delta's": spreads.pop_brier - spreads.delta_brier,
        "won less pop": spreads.won - spreads["pop"],
        "passed spreads' return on risk": spreads.made[spreads.passes],
    }.items():
        weekly = values.groupby(spreads.week).agg(["sum", "size"]).reindex(weeks, fill_value=0)
        sums, sizes = weekly.to_numpy()[draws].sum(axis=1).T
        low, high = np.percentile(sums / sizes, (2.5, 97.5))
        print(f"{name}: {values.mean():.4f} (95% interval {low:.4f} to {high:.4f})")


def main():
    folder = Path(sys.argv[1])
    for chain, bars in CHAINS.items():
        report(chain, [market_from_files(folder / "chains" / chain, folder / "bars" / bars)], 10)
    # A holiday's file repeats the day before, which then counts once.
    by_day = {}
    for path in sorted((folder / "spx-2019").iterdir()):
        market = market_from_files(path, folder / SPX_BARS)
        by_day.setdefault(market.chain.as_of, market)
    clean = list(by_day.values())
    noisy = [with_noise(market, seed) for seed, market in enumerate(clean)]
    for name, markets in ("spx-2019", clean), ("spx-2019 with noise", noisy):
        report(name, markets, SPX_WIDTH)
        for width in SPX_WIDTH, 25, 10:
            days_with_a_trade(markets, width)
    calibration(clean, {bar.day: bar.close for bar in read_bars(folder / SPX_BARS)})


if __name__ == "__main__":
    main()
