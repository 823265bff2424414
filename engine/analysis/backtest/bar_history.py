"""A history of shares or crypto, read from bars. Each bar gives one snapshot, at its open."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from engine.analysis.backtest.history import (
    DAY,
    EARLIEST,
    LEAST_JUMP,
    SECOND,
    MarketSnapshot,
    PastBars,
    Remarks,
    nothing_between,
)
from engine.common.errors import BadInput
from engine.domain.calendar import market_day
from engine.domain.instrument import AssetClass, instrument_of
from engine.domain.signal import Candles, Timeframe
from engine.market.files.bars import TimedBar, read_timed_bars
from engine.market.sessions import nyse_calendar

LENGTHS: dict[Timeframe, timedelta] = {
    "15Min": timedelta(minutes=15),
    "1Hour": timedelta(hours=1),
    "1Day": DAY,
}
_EPOCH = datetime.fromtimestamp(0, UTC)
# Bars have no bid and ask, so the touch is taken to be this far from the price.
TOUCH_BP = {AssetClass.STOCKS: 1, AssetClass.CRYPTO: 5}


class BarFile:
    """A stock's bars outside regular hours are left out. Crypto bars are in UTC."""

    def __init__(self, path: Path, symbol: str) -> None:
        self._symbol = symbol
        self._instrument = instrument = instrument_of(symbol)
        self._bars, self._length = read_timed_bars(path, instrument.zone, symbol)
        if LENGTHS["1Hour"] < self._length < DAY:
            raise BadInput(f"{path}: its bars are {self._length} apart. Give daily or hourly ones.")
        days = {instrument.day_of(bar.start) for bar in self._bars}
        self._sessions = {each.day: each for each in nyse_calendar(min(days), max(days)).sessions}
        self.closed_days = (
            [] if instrument.round_the_clock else sorted(days - self._sessions.keys())
        )

    def finest(self, wanted: Timeframe) -> Timeframe:
        """`wanted`, or else the shortest bar that the file can give."""
        least = max(LENGTHS[wanted], self._length)
        return next(name for name, length in LENGTHS.items() if length >= least)

    def candles(self, timeframe: Timeframe) -> Candles | None:
        if self.finest(timeframe) != timeframe:
            return None
        return _joined(self._symbol, ((self._end(bar, timeframe), bar) for bar in self._bars))

    def _end(self, bar: TimedBar, timeframe: Timeframe) -> datetime | None:
        """The end of the longer bar that this one is part of. It is never before its own end."""
        length, own_end = LENGTHS[timeframe], bar.start + self._length
        end = own_end if length == self._length else own_end + (_EPOCH - own_end) % length
        if self._instrument.round_the_clock:
            midnight = datetime.combine(bar.start.astimezone(UTC).date() + DAY, time.min, UTC)
            return max(midnight, own_end) if length == DAY else end.astimezone(UTC)
        session = self._sessions.get(market_day(bar.start))
        if session is None or own_end <= session.open or bar.start >= session.close:
            return None
        return session.close if length == DAY else min(end, session.close).astimezone(UTC)


def _joined(symbol: str, parts: Iterable[tuple[datetime | None, TimedBar]]) -> Candles | None:
    bars: dict[datetime, tuple[float, ...]] = {}
    for end, part in parts:
        if end in bars:
            first, high, low, _, volume = bars[end]
            high, low = max(high, part.high), min(low, part.low)
            bars[end] = first, high, low, part.close, volume + part.volume
        elif end:
            bars[end] = part[1:]
    return Candles(symbol, tuple(bars), *zip(*bars.values(), strict=True)) if bars else None


class BarHistory:
    def __init__(
        self,
        bars: PastBars,
        steps: Candles,
        timeframe: Timeframe,
        span: tuple[date, date],
        remarks: Remarks,
    ) -> None:
        """`steps` are its bars of `timeframe`."""
        self._timeframe = timeframe
        self._bars = bars
        self._steps = steps
        self._span = span
        self._remarks = remarks
        self._instrument = instrument_of(steps.symbol)
        self._days = [self._instrument.day_of(end - SECOND) for end in steps.ends]
        self._calendar = nyse_calendar(self._days[0], self._days[-1])

    def snapshots(self) -> Iterator[MarketSnapshot]:
        first, last = self._span
        places = [place for place, day in enumerate(self._days) if first <= day <= last]
        if not places:
            raise nothing_between(first, last, (self._days[0], self._days[-1]))
        if first == EARLIEST and self._days[0] < first:
            self._remarks.add("span", None, f"no day before {EARLIEST} can be run")
        for count, place in enumerate(places, 1):
            if count > 1:
                self._check_step(place)
            price, touch = self._steps.opens[place], TOUCH_BP[self._instrument.asset_class] / 10_000
            bid, ask = (float(f"{price * (1 + side * touch):.7g}") for side in (-1, 1))
            at, done = self._start(place), count / len(places)
            day, symbol = self._days[place], self._steps.symbol
            yield MarketSnapshot(at, day, done, symbol, bid, ask, self._bars, self._timeframe)

    def _start(self, place: int) -> datetime:
        ends = self._steps.ends
        earliest = [ends[place] - LENGTHS[self._timeframe], *ends[max(place - 1, 0) : place]]
        session = (
            None
            if self._instrument.round_the_clock
            else self._calendar.session_on(self._days[place])
        )
        return max([*earliest, session.open] if session else earliest)

    def _check_step(self, place: int) -> None:
        before, day = self._days[place - 1 : place + 1]
        if self._instrument.round_the_clock:
            self._remarks.gaps(before + DAY * count for count in range(1, (day - before).days))
        else:
            sessions = self._calendar.between(before + DAY, day - DAY)
            self._remarks.gaps(session.day for session in sessions)
        if before == day and self._start(place) > self._steps.ends[place - 1]:
            self._remarks.add("gap", day, "some of the day's bars are missing")
        steps = self._steps
        columns = steps.opens, steps.highs, steps.lows, steps.closes
        if all(each[place] == each[place - 1] for each in columns):
            self._remarks.add("stale", day, "a bar repeats the one before it")
        move = steps.opens[place] / steps.closes[place - 1]
        if not 1 / LEAST_JUMP < move < LEAST_JUMP:
            text = f"the price jumps {move - 1:+.0%}; bars must be adjusted for splits"
            self._remarks.add("jump", day, text)
