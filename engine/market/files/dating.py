"""The day and the time of each row of a chain. Days are counted from FIRST_DAY."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import numpy as np
from numpy.typing import NDArray

from engine.common.errors import BadInput
from engine.domain.calendar import NEW_YORK
from engine.market.files import spelling
from engine.market.files.layouts import Layout, noted
from engine.market.files.spelling import day_of
from engine.market.files.table import Part, Table
from engine.pricing.arrays import Floats

FIRST_DAY = date(2000, 1, 1)  # a Saturday, which stands for the day of a file that does not say
CONTRACT_YEARS = range(2000, 2100)  # that an OCC symbol can name
_DAY_S, _OPEN_S = 86_400, 34_200
_DATE_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")
# The day of the latest trade dates a file, if it has this share of the busiest day's trades.
_LEAST_TRADED = 0.25

Days = NDArray[np.int64]
Stamp = date | datetime


def day_number(day: date) -> int:
    return (day - FIRST_DAY).days


def numbered_day(number: float) -> date:
    return FIRST_DAY + timedelta(int(number))


def day_in_name(name: str) -> date | None:
    """If a file's name has one date, and does not call it an expiry."""
    if len(found := set(_DATE_IN_NAME.findall(name))) == 1 and not re.search(r"(?i)exp\D*20", name):
        with suppress(ValueError):
            return date(*map(int, found.pop()))
    return None


class Dating:
    def __init__(
        self, table: Table, layout: Layout, given: date | None, known: list[tuple[str, date]]
    ) -> None:
        """`given` is the day of a file that does not say. `known` are cells, with their dates."""
        self._table, self._given, self._known = table, given, known
        self.stamp, self._expiry = table.column(layout.stamp), table.column(layout.expiry)
        # In a table made with yfinance, a column named date may hold the expiry.
        self._stamp_may_be_expiry = self._expiry is None and self.stamp == table.column("date")
        self._last_quote, self._last_trade, self._clock = (
            table.column(layout.last_quote) if self.stamp is None else None,
            table.column(layout.last_trade)
            if self.stamp is None or self._stamp_may_be_expiry
            else None,
            table.column(layout.clock) if self.stamp is not None else None,
        )
        dated = self.stamp, self._expiry, self._last_quote, self._last_trade
        self.columns = [column for column in dated if column is not None]  # that `days` reads
        self._zone = spelling.zone_in(" ".join(table.header[column] for column in self.columns))
        self._day_first: bool | None = None
        self._of_file: Stamp | None = None  # if its rows have none

    @property
    def may_be_expiry(self) -> bool:
        return self._stamp_may_be_expiry if self.stamp is not None else self._table.in_history

    def check_expiring(self, part: Part, day: int) -> None:
        """For rows that all expire on `day`, where that may be an expiry taken for their day."""
        if self._given is not None and self._of_file is self._given and self.stamp is None:
            raise BadInput("its name gives its expiry, not what day it is from. Add a quote_date.")
        traded = self._stamps(part, self._last_trade) if self.stamp is not None else []
        if traded and max(map(day_of, traded)) < numbered_day(day):
            raise BadInput("its 'date' is the expiry, not the day of the quotes. Name it expiry.")

    @property
    def clock(self) -> int | None:
        return None if self._clock == self.stamp else self._clock

    def number(self, cell: str) -> int:
        return day_number(day_of(self._moment(cell)))

    def _moment(self, cell: str) -> Stamp:
        if (found := spelling.moment(cell, self._day_first, self._zone)).year not in CONTRACT_YEARS:
            raise ValueError("is outside 2000-2099. Correct it")
        return found

    def days(self, part: Part) -> Days:
        if self._day_first is None:
            self._day_first = self._order(part)
        if self.stamp is None:
            self._of_file = self._stamp_of_file(part)
        else:
            try:
                return part.read(self.stamp, self.number)
            except BadInput as error:
                if part.cells(self.stamp).n_unique() > 1 or self._table.in_history:
                    raise
                if self._given is None:
                    raise BadInput(f"{error} For a file of one day, --date will do.") from None
            self._of_file = self._given
        if self._of_file and self._of_file.year in CONTRACT_YEARS:
            return np.full(len(part), day_number(day_of(self._of_file)))
        if self._table.in_history:
            fix = "Add a quote_date column, or put YYYY-MM-DD in its name."
            raise BadInput(f"it does not say what day it is from, or leaves it in doubt. {fix}")
        return np.zeros(len(part), np.int64)

    def _order(self, part: Part) -> bool | None:
        """Whether 03/04/2025 is in April, by another cell or by a date that is known anyway."""
        texts = [column for column in self.columns if not part.cells(column).dtype.is_temporal()]
        if (order := spelling.day_comes_first(part.distinct(*texts))) is not None or not texts:
            return order
        given = [(cell, self._given) for cell in part.distinct(self.stamp) if self._given]
        orders = (spelling.order_giving(day, cell) for cell, day in self._known + given)
        return next((order for order in orders if order is not None), None)

    def _stamp_of_file(self, part: Part) -> Stamp | None:
        with suppress(KeyError, ValueError):
            return spelling.moment(noted(self._table.notes)["stamp"].replace("@", "at"), False)
        if quoted := self._stamps(part, self._last_quote):
            return max(quoted, key=lambda stamp: (day_of(stamp), _unix_s(stamp)))
        traded = Counter(map(day_of, self._stamps(part, self._last_trade)))
        # The latest trades may be those that show only a time, or a date in an unknown order.
        unclear = re.compile(r"\d\d?[:/-]\d" if self._day_first is None else r"\d\d?:")
        if not traded or any(map(unclear.match, part.distinct(self._last_trade))):
            return self._given
        [(busiest, most)], latest = traded.most_common(1), max(traded)
        if traded[latest] >= _LEAST_TRADED * most:
            return latest
        return (
            self._given if self._given in (busiest, latest) or not self._table.in_history else None
        )

    def _stamps(self, part: Part, column: int | None) -> list[Stamp]:
        def stamp(cell: str) -> Stamp | None:
            with suppress(ValueError):
                return self._moment(cell)
            return None

        return [] if column is None else list(filter(None, part.read(column, stamp)))

    def times(self, part: Part, days: Days) -> Floats | float:
        """As Unix times, or zero."""
        if self._of_file or self.stamp is None:
            return _unix_s(self._of_file)
        times = part.read(self.stamp, lambda cell: _unix_s(self._moment(cell)))
        if self.clock is None or times.any():
            return times
        times, first = part.read(self.clock, self._clock_s), days.min()
        each_day = map(numbered_day, range(first, days.max() + 1))
        opens = np.array([_unix_s(datetime.combine(d, time(9, 30), NEW_YORK)) for d in each_day])
        opens = opens[days - first]
        times = np.where(times < _DAY_S, opens + times - _OPEN_S, times)
        # The day is stated, so a time before its open or after its end does not move it.
        return np.where((opens <= times) & (times < opens + _DAY_S - _OPEN_S), times, 0)

    def _clock_s(self, cell: str) -> float:
        """A Unix time, or else the seconds since midnight."""
        if re.fullmatch(r"[0-9]{1,8}", cell):
            return int(cell) / 1000
        with suppress(ValueError):
            return _unix_s(self._moment(cell))
        with suppress(ValueError):
            found = spelling.instant(f"{FIRST_DAY} {cell}", None, NEW_YORK).astimezone(NEW_YORK)
            return (found - datetime.combine(FIRST_DAY, time.min, NEW_YORK)).total_seconds()
        return 0.0


def _unix_s(stamp: Stamp | None) -> float:
    return stamp.timestamp() if isinstance(stamp, datetime) else 0.0
