"""Two worlds, several seeds each, and what the gates made of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.analysis.validate import statistics
from engine.analysis.validate.markets import NO_PREMIUM, PREMIUM, MarketRegime
from engine.analysis.validate.statistics import Mean, enough, interval
from engine.analysis.validate.trials import (
    BUILT,
    ECONOMIC,
    OPERATIONAL,
    PNL,
    PREDICTED_EV,
    SPREADS_TRIED,
    TRUE_EV,
    TrialBatch,
    run_batch,
)
from engine.analysis.workers import in_order
from engine.common.figures import signed_money
from engine.domain.policy import Policy
from engine.pricing.arrays import Floats

LEVEL = 0.01
_WORLDS = PREMIUM, NO_PREMIUM
_GROUPS = "all trades", "operational gates", "all gates"
_MARKETS_A_BATCH = 25
_LIMITS = (
    "These markets are made up, and their premium was put there. This shows whether the gate can "
    "tell a paid trade from an unpaid one. It is no evidence of an edge in any real market."
)

Result = Literal["pass", "fail", "too few"]


@dataclass(frozen=True, slots=True)
class TradeGroup:
    name: str
    trades: int
    pnl: Mean | None  # None if too few markets had such a trade
    win_rate: float | None
    true_ev_usd: float | None  # under the market's hidden law, free of the outcome's luck
    predicted_ev_usd: float | None


@dataclass(frozen=True, slots=True)
class GateComparison:
    seed: int | None  # None for all of them together
    markets: int
    groups: tuple[TradeGroup, ...]
    gain: Mean | None  # of all gates over the operational ones alone
    p_value: float | None  # of that gain, by permutation
    p_no_profit: float | None  # the share of resamplings in which the passed trades made nothing


@dataclass(frozen=True, slots=True)
class WorldResult:
    world: str
    result: Result
    says: str
    overall: GateComparison
    seeds: tuple[GateComparison, ...]


@dataclass(frozen=True, slots=True)
class Study:
    trials: int
    worlds: tuple[WorldResult, ...]
    limits: str = _LIMITS


def validate(
    policy: Policy, trials: int, seeds: range, workers: int, progress: Callable[[int, int], None]
) -> Study:
    """`trials` is rounded up, so that each world and seed has the same number of whole markets."""
    each = -(-trials // (len(_WORLDS) * len(seeds) * len(SPREADS_TRIED)))
    batches = [
        TrialBatch(world, seed, range(each)[first : first + _MARKETS_A_BATCH], policy)
        for world in _WORLDS
        for seed in seeds
        for first in range(0, each, _MARKETS_A_BATCH)
    ]
    total, done, parts = each * len(_WORLDS) * len(seeds) * len(SPREADS_TRIED), 0, []
    for rows in in_order(run_batch, batches, workers):
        parts.append(rows)
        done += len(rows) * len(SPREADS_TRIED)
        progress(done, total)
    by_world = np.split(np.concatenate(parts), len(_WORLDS))
    return Study(
        total, tuple(_finding(*pair, seeds) for pair in zip(_WORLDS, by_world, strict=True))
    )


def _finding(world: MarketRegime, rows: Floats, seeds: range) -> WorldResult:
    overall = _compare(rows, None)
    by_seed = tuple(map(_compare, np.split(rows, len(seeds)), seeds))
    judged = _with_premium(overall) if world is PREMIUM else _without_premium(overall)
    return WorldResult(world.name, *judged, overall, by_seed)


def _with_premium(seen: GateComparison) -> tuple[Result, str]:
    if seen.gain is None or seen.p_value is None:
        return "too few", "Too few markets had a passing trade to tell."
    if seen.p_value <= LEVEL and seen.gain.usd > 0:
        return "pass", "The economic gate picked better trades than chance would."
    return "fail", "The economic gate was not shown to pick better trades than chance would."


def _without_premium(seen: GateComparison) -> tuple[Result, str]:
    if seen.groups[1].pnl is None:
        return "too few", "Too few markets had a trade for the economic gate to judge."
    if min(seen.p_no_profit or 1, seen.p_value or 1) <= LEVEL:
        return "fail", "The gate found a profit or better trades where there are none."
    says, passed = (
        "The gate found no profit and no better trades, and there are none.",
        seen.groups[2],
    )
    if passed.trades:
        says += (
            f" It still passed {passed.trades:,}, since it assumes some drift and premium, and "
            f"their true EV is {signed_money(passed.true_ev_usd, 2)}."
        )
    return "pass", says


def _compare(rows: Floats, seed: int | None) -> GateComparison:
    random, pnl_usd = np.random.default_rng(0), rows[..., PNL]
    operational, picks = rows[..., OPERATIONAL].copy(), rows[..., ECONOMIC].copy()
    masks = [rows[..., BUILT], operational, operational * picks]
    means = statistics.bootstrap(pnl_usd, masks, random)
    groups = tuple(_group(*each, rows) for each in zip(_GROUPS, masks, means.T, strict=True))
    if not enough(masks[2]):
        return GateComparison(seed, len(rows), groups, None, None, None)
    p_value = statistics.permutation_p(pnl_usd, operational, picks, random)
    gain, no_profit = means[:, 2] - means[:, 1], statistics.chance_of_no_profit(means[:, 2])
    return GateComparison(seed, len(rows), groups, interval(gain), p_value, no_profit)


def _group(name: str, taken: Floats, means: Floats, rows: Floats) -> TradeGroup:
    trades = rows[taken > 0]
    if not len(trades):
        return TradeGroup(name, 0, None, None, None, None)
    wins = round(float((trades[:, PNL] > 0).mean()), 4)
    true, predicted = trades[:, [TRUE_EV, PREDICTED_EV]].mean(axis=0).round(2).tolist()
    return TradeGroup(
        name, len(trades), interval(means) if enough(taken) else None, wins, true, predicted
    )
