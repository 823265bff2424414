"""What a backtest steps through: one market snapshot after another, and remarks on the data."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter

from engine.analysis.backtest.summary import Remark
from engine.common.errors import BadInput
from engine.domain.calendar import NEW_YORK
from engine.domain.instrument import instrument_of
from engine.domain.market import Bar
from engine.domain.signal import Candles, Timeframe
from engine.domain.ticker import root_of, underlying_of_root
from engine.market.day_chain import DayChain

# The exchange's calendar is exact from 2004 on, and the engine reads a month back in it.
EARLIEST = date(2004, 2, 9)
LATEST = date(2099, 12, 31)
MOST_OF_A_KIND = 500
DAY = timedelta(days=1)
SECOND = timedelta(seconds=1)
# A move by this factor may be a split. Three for two is the smallest usual one.
LEAST_JUMP = 1.45


class PastBars:
    """All of one symbol's bars, including future ones. The market data hides those."""

    def __init__(self, candles: Callable[[Timeframe], Candles | None] = lambda _: None) -> None:
        self.candles = cache(candles)

    @cached_property
    def daily(self) -> tuple[Bar, ...]:
        if (each := self.candles("1Day")) is None:
            return ()
        days = (instrument_of(each.symbol).day_of(end - SECOND) for end in each.ends)
        return tuple(map(Bar, days, each.opens, each.highs, each.lows, each.closes))

    def split_on(self, day: date, ratio: float) -> "PastBars":
        """With those before a split in the new shares."""

        def candles(timeframe: Timeframe) -> Candles | None:
            if (old := self.candles(timeframe)) is None:
                return None
            count = len(old.before(day).ends)
            prices = (
                (*(price / ratio for price in each[:count]), *each[count:])
                for each in (old.opens, old.highs, old.lows, old.closes)
            )
            opens, highs, lows, closes = prices
            return replace(old, opens=opens, highs=highs, lows=lows, closes=closes)

        return PastBars(candles)


@dataclass(frozen=True)
class MarketSnapshot:
    """One underlying at one moment: a day's chain, or the open of a bar."""

    at: datetime
    day: date
    done: float  # the share of its history that ends with it
    symbol: str  # as the engine trades it: SPXW, where those are the options of SPX
    bid: float
    ask: float
    bars: PastBars
    timeframe: Timeframe | None = None  # of the bar, if it is one
    chain: DayChain | None = None
    listed: Sequence[tuple[date, str]] = ()  # the chain's expiries that still trade, with roots
    # What the bars' prices are multiplied by, to undo later splits. None if they are of no use.
    bar_scale: float | None = 1
    has_split: bool = False  # since the snapshot before
    will_split: bool = False  # before the next one

    @cached_property
    def expiries(self) -> tuple[date, ...]:
        """Those that trade under `symbol`."""
        return tuple(expiry for expiry, root in self.listed if root == root_of(self.symbol))

    @cached_property
    def spot(self) -> float:
        return round((self.bid + self.ask) / 2, 12)

    @cached_property
    def underlying(self) -> str:
        return underlying_of_root(self.symbol) if self.chain else self.symbol

    @cached_property
    def clock_time(self) -> time:
        """New York's, to the minute."""
        return self.at.astimezone(NEW_YORK).time().replace(second=0, microsecond=0)

    @cached_property
    def strike_step(self) -> float:
        """The distance between strikes at the money, in the nearest expiry."""
        if self.chain is None:
            return 0
        nearest = self.chain.quotes(self.expiries[0], root_of(self.symbol))
        strikes = {*nearest.puts.strikes, *nearest.calls.strikes}
        pair = heapq.nsmallest(2, strikes, key=lambda strike: (abs(strike - self.spot), strike))
        return max(pair) - min(pair)


Step = tuple[MarketSnapshot, ...]  # those of one moment


def steps_of(histories: Iterable[Iterator[MarketSnapshot]]) -> Iterator[Step]:
    at = attrgetter("at")
    return (tuple(step) for _, step in groupby(heapq.merge(*histories, key=at), key=at))


def nothing_between(first: date, last: date, held: tuple[date, date]) -> BadInput:
    start = "" if first == EARLIEST else f" from {first}"
    end = "" if last == LATEST else f" to {last}"
    fix = "Change --from or --to." if held[1] >= EARLIEST else f"Give data from {EARLIEST} on."
    return BadInput(
        f"The data has no trading day{start}{end}; it spans {held[0]} to {held[1]}. {fix}"
    )


class Remarks:
    def __init__(self) -> None:
        self._kept: dict[Remark, None] = {}
        self._counts: Counter[str] = Counter()

    def add(self, kind: str, day: date | None, text: str) -> None:
        if (remark := Remark(kind, day, text)) not in self._kept:
            self._counts[kind] += 1
            if self._counts[kind] <= MOST_OF_A_KIND:
                self._kept[remark] = None

    def gaps(self, days: Iterable[date]) -> None:
        for day in days:
            self.add("gap", day, "the market was open, and the data has nothing usable")

    def all(self) -> tuple[Remark, ...]:
        more = (
            Remark(kind, None, f"{count - MOST_OF_A_KIND:,} more are not listed")
            for kind, count in self._counts.items()
            if count > MOST_OF_A_KIND
        )
        return *self._kept, *more
