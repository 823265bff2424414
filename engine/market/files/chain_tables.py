"""Option quotes from a table of any known layout, as an array of numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from engine.common.errors import BadInput
from engine.domain.contract import Right, contract_of
from engine.domain.market import BASES
from engine.domain.ticker import root_of, underlying_of_root
from engine.market.files import layouts, spelling
from engine.market.files.dating import Dating, Days, day_in_name, day_number, numbered_day
from engine.market.files.source import column_of
from engine.market.files.table import Part, Table
from engine.pricing.arrays import Floats

UNNAMED_ROOT = "FILE"
MOST_ROWS_A_DAY = 300_000
# Each quote is a column of an array that has these rows. AT is a Unix time, or zero.
KEY, STRIKE, BID, ASK, AT, SPOT, INTEREST, BASIS = range(FIELDS := 8)
# A key is the sum of a day, a root's number and an expiry times these, and 1 for a call.
PER_DAY, PER_ROOT, PER_EXPIRY = 2**34, 2**17, 2
NO_QUOTES = np.empty((FIELDS, 0))

_STRIKE_DIGITS = 8
_NOT_OCC = "is not an OCC symbol like SPY250620P00590000. Correct it"
# A vendor's own name for a contract: SPY_082126C450, .SPY250314C46 or SPY|20250314|46.00C.
_OWN_SYMBOL = re.compile(r"[.$-]?([A-Z]+\d?(?=[ _|])|[A-Z]+)[ _|]*(\d{6}[CP]|\d{8}\|)[\d.]+W?[CP]?")

Read = tuple[Floats, dict[int, str]]  # quotes, and by day the problem that makes it unusable


class Roots:
    """Numbers the roots that are wanted, for all the files that are read together."""

    def __init__(self, symbols: Collection[str]) -> None:
        self.symbols = symbols
        self.names: list[str] = []
        self.others: set[str] = set()  # the underlyings that were not wanted
        self._keys: dict[str, float] = {}

    def key(self, root: str) -> float:
        """NaN for one that is not wanted."""
        if root == UNNAMED_ROOT and len(self.symbols) == 1:
            root = root_of(*self.symbols)
        # An adjusted root, such as GME1, delivers something other than 100 shares.
        if root[-1].isdigit():
            return np.nan
        if self.symbols and underlying_of_root(root) not in self.symbols:
            self.others.add(underlying_of_root(root))
            return np.nan
        if root not in self._keys:
            if len(self.names) == PER_DAY // PER_ROOT:
                raise BadInput("it has too many underlyings. Choose one with --symbol.")
            self._keys[root] = float(len(self.names) * PER_ROOT)
            self.names.append(root)
        return self._keys[root]


class _Side(NamedTuple):
    """The columns of one contract. A row has one contract, or a strike's call and put."""

    bid: int
    ask: int
    symbol: int | None
    right: int | None  # With neither this nor a symbol, the first side is the call.
    interest: int | None


class ChainTable:
    def __init__(
        self,
        path: Path,
        roots: Roots,
        given: date | None = None,
        in_history: bool = False,
        with_interest: bool = False,
    ) -> None:
        """`given` is the day of a file that does not say. A history's may be in its name."""
        self.table = table = Table(path, layouts.is_header, "a bid and an ask", in_history)
        self._roots, self._noted = roots, layouts.noted(table.notes)
        self._layout = layout = table.layout
        self._expiry, self._spot = table.column(layout.expiry), table.column(layout.spot)
        self._basis = table.column(layout.basis)
        self._root = self._strike = None
        # Vendors give the symbols' column a dozen names, so it is known by what it holds.
        symbols = table.columns_holding(layouts.is_occ)
        spelt_out = all(
            layouts.all_named(table.names, each) for each in (layout.expiry, layout.strike)
        )
        # Nasdaq's expiries have no year, and its links name the contracts.
        self._own_symbols = not symbols and (not spelt_out or "drilldownurl" in table.names)
        if self._own_symbols:
            symbols = table.columns_holding(layouts.as_occ)
        if not symbols:
            self._key = self._needed("strike" if "expiry" in self._noted else "expiry")
            self._strike = self._needed("strike")
            own = table.columns_holding(_OWN_SYMBOL.fullmatch)
            figures = table.columns_holding(re.compile(r"\d+\.\d+").fullmatch)
            worded = ["" if place in figures else name for place, name in enumerate(table.names)]
            self._root = own[0] if own else column_of(worded, layout.root)
        else:
            self._key = symbols[0]
        self._sides = self._find_sides(symbols, with_interest)
        given = day_in_name(path.name) if in_history else given
        self.dating = Dating(table, layout, given, list(self._known_expiries(symbols)))
        used = [self._root, self._strike, self._spot, self._basis, self.dating.clock]
        used += [*self.dating.columns, *(column for side in self._sides for column in side)]
        self.columns = {column for column in used if column is not None}
        self._counts = Counter[int]()

    def _needed(self, role: str) -> int:
        if (column := self.table.column(getattr(self._layout, role))) is None:
            raise BadInput(
                f"it has no OCC symbols (like SPY250620P00590000) and no {role!r} column. "
                "Give symbols, or expiry, right and strike."
            )
        return column

    def _find_sides(self, symbols: list[int], with_interest: bool) -> list[_Side]:
        layout = self._layout
        bids, asks, rights, interest = (
            layouts.all_named(self.table.names, each)
            for each in (layout.bid, layout.ask, layout.right, layout.interest * with_interest)
        )
        count = len(bids)
        if self._own_symbols and len(symbols) == 1:
            symbols = symbols * count
        if not count == len(asks) <= len(Right) or (count > 1 and len(symbols) not in (0, count)):
            raise BadInput(
                "its bids, asks and symbols do not pair up. Give one of each a contract."
            )
        if count == 1:
            symbols, rights = symbols[:1], [] if symbols else [self._needed("right")]
        elif bids[0] > bids[1]:  # They are named for their rights, and the put comes first.
            symbols, rights = symbols[::-1], rights[::-1]
        found = (
            each if len(each) == count else [None] * count for each in (symbols, rights, interest)
        )
        return list(map(_Side, bids, asks, *found))

    def _known_expiries(self, symbols: list[int]) -> Iterator[tuple[str, date]]:
        for row in self.table.sample if symbols else ():
            if self._expiry is not None and (contract := contract_of(_occ(row[symbols[0]]))):
                yield row[self._expiry], contract.expiry

    def parts(self) -> Iterator[tuple[Part, Days]]:
        """With the day of each row. A file whose rows have no stamps is one part."""
        whole = self.dating.stamp is None
        table, key = self.table, self._key
        for part in [table.whole(key, *self.columns)] if whole else table.parts(key, self.columns):
            yield part, self.dating.days(part)

    def read(self, part: Part, days: Days) -> Read:
        quotes, problems = NO_QUOTES, {}
        try:
            quotes, days = self._quotes(part, days)
        except BadInput as error:
            if len(each_day := np.unique(days)) > 1:
                found = [self.read(part.only(days == day), days[days == day]) for day in each_day]
                problems = {day: text for _, some in found for day, text in some.items()}
                return np.hstack([quotes for quotes, _ in found]), problems
            problems[int(days[0])] = str(error)
        counts = np.bincount(days)
        for day in counts.nonzero()[0].tolist():
            self._counts[day] += int(counts[day])
            if self._counts[day] > MOST_ROWS_A_DAY:
                most = f"{MOST_ROWS_A_DAY:,} rows for {numbered_day(day)}"
                fix = "Keep one time of day, or choose an underlying with --symbol."
                raise BadInput(problems.get(day) or f"it has over {most}, the limit. {fix}")
        return quotes, problems

    def _quotes(self, whole: Part, days: Days) -> tuple[Floats, Days]:
        """With the days of the rows that were wanted."""
        symbols = {side.symbol for side in self._sides if side.symbol is not None}
        for column in symbols if self._own_symbols else ():
            whole = whole.with_cells(column, pl.Series(whole.read(column, _occ)).replace("", None))
        keys = [self._root_keys(whole, side.symbol) for side in self._sides]
        if len(symbols) == 1 < len(keys):  # One symbol stands for a strike's call and its put.
            keys = [keys[0] // PER_EXPIRY * PER_EXPIRY + call for call in (1, 0)]
        wanted = ~(np.isnan(keys[0]) & np.isnan(keys[-1]))
        if (part := whole.only(wanted)) is not whole:
            keys, days = [each[wanted] for each in keys], days[wanted]
        if not part:
            return NO_QUOTES, days
        priced = [column for side in self._sides for column in side[:2]]
        priced += [column for column in (self._strike, self._spot) if column is not None]
        prices = dict(zip(priced, part.numbers(*priced, layout=self._layout), strict=True))
        quotes = np.empty((FIELDS, len(self._sides), len(part)))
        quotes[AT] = self.dating.times(part, days)
        quotes[SPOT] = self._noted_spot() if self._spot is None else prices[self._spot]
        quotes[BASIS] = 0 if self._basis is None else part.read(self._basis, _basis)
        for place, (side, key) in enumerate(zip(self._sides, keys, strict=True)):
            rows = quotes[:, place]
            rows[BID], rows[ASK] = prices[side.bid], prices[side.ask]
            rows[INTEREST] = np.nan if side.interest is None else part.counts(side.interest)
            if side.symbol is not None:
                rows[STRIKE] = _occ_strikes(part, side.symbol)
            elif self._strike is not None:
                rows[STRIKE] = (prices[self._strike] / self._layout.strikes_a_dollar).round(3)
                if not (sound := (rows[STRIKE] > 0) & (rows[STRIKE] < 100_000)).all():
                    row = part.row_number(int(sound.argmin()))
                    raise BadInput(f"row {row} needs a strike in dollars, under 100,000.")
                key += self._expiries(part) * PER_EXPIRY
                key += place == 0 if side.right is None else part.read(side.right, _is_call)
            rows[KEY] = key + days * PER_DAY
        found = quotes.reshape(FIELDS, -1)
        if self.dating.may_be_expiry and not (found[KEY] % PER_ROOT // PER_EXPIRY > days[0]).any():
            self.dating.check_expiring(part, days[0])
        quoted = ~np.isnan(found[KEY] + found[BID] + found[ASK])
        return found if quoted.all() else found.compress(quoted, axis=1), days

    def _root_keys(self, part: Part, symbol: int | None) -> Floats:
        """An OCC symbol gives its expiry and its right as well."""
        if symbol is not None:
            cells = pl.lit(part.cells(symbol)).cast(pl.String)
            # A day has thousands of symbols, and a few dozen of them without their strikes.
            heads = pl.select(cells.str.head(-_STRIKE_DIGITS).replace("", "?")).to_series()
            return part.read(symbol, self._key_of_head, heads)
        if self._root is not None:
            return part.read(self._root, self._key_of_root)
        return np.full(len(part), self._key_of_root(self._noted.get("root", "")))

    def _key_of_head(self, head: str) -> float:
        if not head:
            return np.nan
        if (contract := contract_of(_occ(head + "0" * _STRIKE_DIGITS))) is None:
            raise ValueError(_NOT_OCC)
        expiry, call = day_number(contract.expiry), contract.right is Right.CALL
        return self._roots.key(contract.root) + expiry * PER_EXPIRY + call

    def _key_of_root(self, cell: str) -> float:
        own = _OWN_SYMBOL.fullmatch(cell)
        # ^SPX, $SPX, SPY.US and BRK.B are SPX, SPY and BRKB on their options.
        root = own[1] if own else re.sub(r"\.US$|[\s^$./_-]", "", cell.upper()) or UNNAMED_ROOT
        if re.fullmatch(r"[A-Z][A-Z0-9]{0,5}", root):
            return self._roots.key(root)
        if self._roots.symbols or self._root is None:
            return np.nan
        raise ValueError("is not a ticker or an OCC symbol. Correct it or remove the column")

    def _expiries(self, part: Part) -> Days | int:
        if self._expiry is not None:
            return part.read(self._expiry, self.dating.number)
        try:
            return self.dating.number(self._noted["expiry"])
        except ValueError as error:
            raise BadInput(f"the expiry in its name {error}.") from None

    def _noted_spot(self) -> float:
        try:
            return spelling.number(text := self._noted["spot"], spelling.decimal_mark([text])) or 0
        except (KeyError, ValueError):
            return 0


def _occ(cell: str) -> str:
    return cell if (symbol := layouts.as_occ(cell)) is None else symbol


def _occ_strikes(part: Part, column: int) -> Floats:
    def strike(digits: str) -> int:
        if not re.fullmatch(r"[0-9]*", digits):
            raise ValueError(_NOT_OCC)
        return int(digits or 0)

    digits = part.cells(column).cast(pl.String).str.tail(_STRIKE_DIGITS)
    found = digits.cast(pl.UInt32, strict=False)
    thousandths = part.read(column, strike, digits) if found.has_nulls() else found.to_numpy()
    return np.asarray(thousandths / 1000, float)


def _is_call(cell: str) -> bool:
    if (call := layouts.CALLS.get(cell.strip().lower())) is None:
        raise ValueError("is not a right. Write put or call")
    return call


def _basis(cell: str) -> int:
    if cell not in BASES:
        raise ValueError(f"is not one of {', '.join(BASES)}")
    return BASES.index(cell)
