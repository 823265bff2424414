"""Ranks a sweep's settings on the earlier days, and says how much of that may be luck."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from datetime import date
from itertools import product
from typing import NamedTuple

import numpy as np

from engine.analysis.backtest.performance import (
    LEAST_RETURNS,
    returns_of,
    sharpe_of,
    steps_a_year,
)
from engine.analysis.backtest.record import AccountRecord
from engine.analysis.backtest.summary import Luck, Sweep, SweepKey, SweepPart, SweepRow
from engine.common.errors import BadInput
from engine.common.figures import counted
from engine.pricing.arrays import Floats
from engine.scorecard.intervals import LEAST_COUNT

_EARLIER_SHARE = 2 / 3
_DRAWS, _SEED = 2000, 0
_BLOCKS_A_YEAR = 12  # A month keeps a fall together with the days that win some of it back.
_LEAST_BLOCKS = 20
_RARE = 0.05
_CALMEST = 0.1  # of a setting's volatility, for a draw that misses all its trades


class SettingResult(NamedTuple):
    """What is kept of one setting's account."""

    earlier: SweepPart
    later: SweepPart
    returns: Floats


def earlier_count(days: Sequence[date]) -> int:
    count = round(len(days) * _EARLIER_SHARE)
    if len(days) - count < LEAST_RETURNS:
        raise BadInput(
            f"A sweep ranks on two thirds of the days and checks on the rest, so it needs "
            f"{3 * LEAST_RETURNS} days, and this history has {len(days)}. Give a longer one."
        )
    return count


def setting_result(account: AccountRecord) -> SettingResult:
    days, values = list(account.equity), list(account.equity.values())
    cut, a_year = earlier_count(days), steps_a_year(days)
    returns = returns_of(values, account.start_equity_usd)
    opened = bisect_left(sorted(trade.opened.date() for trade in account.trades), days[cut])
    earlier_usd, later_usd = (
        values[cut - 1] - account.start_equity_usd,
        values[-1] - values[cut - 1],
    )
    return SettingResult(
        SweepPart(sharpe_of(returns[:cut], a_year), round(earlier_usd, 2), opened),
        SweepPart(
            sharpe_of(returns[cut:], a_year), round(later_usd, 2), len(account.trades) - opened
        ),
        np.array(returns),
    )


def best_of(tried: Sequence[SettingResult]) -> int:
    """The first of those with the highest Sharpe ratio in the earlier days."""
    return max(range(len(tried)), key=lambda place: tried[place].earlier.score)


def ranked(keys: Sequence[SweepKey], tried: Sequence[SettingResult], days: Sequence[date]) -> Sweep:
    """`tried` is in the grid's order."""
    cut, a_year, best = earlier_count(days), steps_a_year(days), best_of(tried)
    returns, chosen = np.column_stack([each.returns for each in tried]), tried[best]
    luck, later_luck = luck_of(returns[:cut], a_year), luck_of(returns[cut:, [best]], a_year)
    rank = 1 + sum(each.later.score > chosen.later.score for each in tried)
    grid = product(*(key.values for key in keys))
    rows = tuple(SweepRow(at, x.earlier, x.later) for at, x in zip(grid, tried, strict=True))
    return Sweep(
        keys=tuple(keys),
        rows=rows,
        later_from=days[cut],
        best=rows[best],
        later_rank=rank,
        luck=luck,
        later_luck=later_luck,
        findings=(
            _of_earlier(chosen.earlier, luck, len(tried)),
            *([_of_later(chosen.later, later_luck)] if luck else []),
            *(_of_idle_keys(keys, returns) if luck else []),
        ),
    )


def luck_of(returns: Floats, a_year: float) -> Luck | None:
    """White's reality check, on Sharpe ratios. `returns` has a column for each setting.

    Each setting's mean is taken out, so that none has an edge. Histories are then drawn from blocks
    of days, the same blocks for all, so settings that make nearly the same trades count as one try.
    """
    returns = returns[:, np.ptp(returns, axis=0) > 0]
    count, settings = returns.shape
    if not settings:
        return None
    seen = (returns.mean(axis=0) / returns.std(axis=0)).max() * math.sqrt(a_year)
    length = max(min(round(a_year / _BLOCKS_A_YEAR), count // _LEAST_BLOCKS), 1)
    blocks, centred = count // length, returns - returns.mean(axis=0)
    starts = np.random.default_rng(_SEED).integers(count, size=(blocks, _DRAWS))

    def drawn_means(daily: Floats) -> Floats:
        # A block that starts near the end goes on from the beginning.
        sums = sum((np.roll(daily, -step, axis=0) for step in range(1, length)), daily)
        total: Floats = np.zeros((_DRAWS, settings))
        for each in starts:
            total += sums[each]
        total /= blocks * length
        return total

    means = drawn_means(centred)
    # Each draw has its own volatility. One that misses a seller's rare losses looks both better
    # and calmer, as a lucky history does.
    variances = np.maximum(drawn_means(centred**2) - means**2, _CALMEST**2 * centred.var(axis=0))
    bests = (means / np.sqrt(variances)).max(axis=1) * math.sqrt(a_year)
    median, high = np.quantile(bests, (0.5, 1 - _RARE)).round(2).tolist()
    return Luck(median, high, round((1 + int((bests >= seen).sum())) / (1 + _DRAWS), 4))


def _of_earlier(part: SweepPart, luck: Luck | None, count: int) -> str:
    if luck is None or part.sharpe is None:
        return "No setting traded in the earlier days, so there is nothing to rank."
    return (
        f"With no edge at all, the best of these {count:,} would show a Sharpe ratio of about "
        f"{luck.median:.2f}, and over {luck.high:.2f} one time in twenty. {_verdict(part, luck)}"
    )


def _of_later(part: SweepPart, luck: Luck | None) -> str:
    if luck is None or part.sharpe is None:
        return "It made no trade in the later days."
    return f"The later days had no say in the choice. {_verdict(part, luck)}"


def _of_idle_keys(keys: Sequence[SweepKey], returns: Floats) -> list[str]:
    grid = returns.reshape(-1, *(len(key.values) for key in keys))
    return [
        f"{key.name} made no difference. Its rule may be off, or another may always act first."
        for axis, key in enumerate(keys, start=1)
        if not np.ptp(grid, axis=axis).any()
    ]


def _verdict(part: SweepPart, luck: Luck) -> str:
    ratio = f"Its {part.sharpe:.2f}"
    if part.score <= 0:
        return f"{ratio} is no gain."
    if part.trades < LEAST_COUNT:
        return f"{ratio} rests on {counted(part.trades, 'trade')}, too few to tell."
    often = f"{luck.chance:.0%}" if luck.chance >= 0.01 else "under 1%"
    if luck.chance < _RARE:
        return f"{ratio} is more than luck explains ({often} of the time), which is no forecast."
    return f"{ratio} cannot be told from luck, which does as well {often} of the time."
