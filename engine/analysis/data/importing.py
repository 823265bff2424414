"""`data import`: chains, daily bars or daily implied volatility, from files into the store."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from engine.analysis.data import parquet
from engine.analysis.data.folder import HistoryFolder, StoredDay, bars_beside
from engine.analysis.stored_data import Series, StoredData, bar_series, chain_series, iv_series
from engine.common.errors import BadInput
from engine.domain.calendar import USUAL_CLOSE, market_day
from engine.domain.market import QUOTES, SIMULATED
from engine.domain.ticker import is_ticker
from engine.market.day_chain import DayChain
from engine.market.files import bars as bar_files
from engine.market.files import iv as iv_files
from engine.market.files.archive import EVERY_DAY, Archive, Page
from engine.market.files.chain_tables import UNNAMED_ROOT
from engine.market.sessions import nyse_calendar

_MOST_ROWS_HELD = 1_000_000


class Import:
    """The days of a file or a folder replace the same stored days."""

    def __init__(
        self, stored: StoredData, path: Path, symbol: str | None, rate: float, now: datetime
    ) -> None:
        self._stored = stored
        self._path = path
        self._symbol = symbol
        self._rate = rate
        self._today = market_day(now)
        self._simulated = stored.is_simulators(path)
        self._ivs: defaultdict[str, dict[date, float]] = defaultdict(dict)
        self._days: defaultdict[tuple[HistoryFolder, str], dict[date, StoredDay]]
        self._days = defaultdict(dict)
        self.left_out: list[str] = []

    def run(self, show: Callable[[float], None]) -> list[Series]:
        """What was imported. `show` is given the share that is done."""
        path = self._path
        if not path.is_dir() and iv_files.holds_iv(path):
            self._read_iv_table()
            return self._keep_ivs()
        try:
            self._keep_chains(show)
        finally:
            found = self._keep_ivs()  # An interrupted import keeps those of the days before.
        if not self._days:
            return [self._keep_bars_alone()]
        for (folder, symbol), days in self._days.items():
            found += chain_series(folder, symbol, days.values())
            found += self._keep_recorded_bars(folder, symbol)
        return found

    def _read_iv_table(self) -> None:
        path, symbol = self._path, self._symbol
        found = iv_files.read_iv(path)
        if unnamed := found.pop(iv_files.UNNAMED, None):
            found[symbol or _named_by(path)] = unnamed
        if symbol and symbol not in found:
            raise BadInput(f"{path} is of {', '.join(found)}, not {symbol}. Change --symbol.")
        found = {symbol: found[symbol]} if symbol else found
        self._refuse_future(path, max(map(max, found.values())))
        self._ivs.update(found)

    def _keep_ivs(self) -> list[Series]:
        for symbol, daily in self._ivs.items():
            self._stored.keep_iv(symbol, daily)
        return [iv_series(symbol, "imported", daily) for symbol, daily in sorted(self._ivs.items())]

    def _keep_chains(self, show: Callable[[float], None]) -> None:
        """A month at a time, so that a history of any length fits in memory."""
        held: list[DayChain] = []
        rows = 0
        for page in self._pages(show):
            for chain in filter(None, (self._checked(page.path, each) for each in page.chains)):
                if held and (held[-1].day.month != chain.day.month or rows > _MOST_ROWS_HELD):
                    self._keep(held)
                    held, rows = [], 0
                held.append(chain)
                rows += sum(stop - start for start, stop in chain.strips.values())
            if page.problem:
                self.left_out.append(page.problem)
            show(page.done)
        self._keep(held)

    def _pages(self, show: Callable[[float], None]) -> Iterator[Page]:
        symbols = [self._symbol] if self._symbol else []
        archive = Archive(self._path, EVERY_DAY, with_interest=True, symbols=symbols)
        any_chain = False
        for page in archive.pages(show):
            if not symbols and any(each.underlying == UNNAMED_ROOT for each in page.chains):
                self._symbol = _named_by(self._path)
                yield from self._pages(show)
                return
            any_chain = any_chain or bool(page.chains)
            yield page
        if archive.others and not any_chain:
            others = ", ".join(sorted(archive.others)[:5])
            raise BadInput(f"{self._path} is of {others}, not {self._symbol}. Change --symbol.")

    def _checked(self, path: Path, chain: DayChain) -> DayChain | None:
        """With a spot and its true basis, and with its implied volatility noted."""
        day, is_open = chain.day, bool(nyse_calendar(chain.day, chain.day).sessions)
        now = chain.at or datetime.combine(day, USUAL_CLOSE)
        live = [each for each in chain.listed if each[0] >= day]
        spot = chain.implied_spot(live, now, self._rate)
        if not is_ticker(chain.underlying):
            problem = f"{chain.underlying:.20} is not a ticker."
        elif day > self._today:
            problem = f"{day} is in the future. Check its dates."
        elif not (is_open or chain.at):  # With a time, they may be the last session's quotes.
            problem = f"the market was shut on {day}."
        elif not (live and spot):
            problem = f"on {day}, it has no live quotes that give a spot."
        else:
            basis = SIMULATED if self._simulated and chain.basis == QUOTES else chain.basis
            chain = replace(chain, spot=chain.spot or round(spot, 2), basis=basis)
            is_real = is_open and basis == QUOTES
            if is_real and (iv := chain.iv(spot, now, self._rate)):
                self._ivs[chain.underlying][day] = iv
            return chain
        self.left_out.append(f"{path}: {problem}")
        return None

    def _folder_of(self, chain: DayChain) -> HistoryFolder:
        return self._stored.folder(self._simulated or chain.basis == SIMULATED)

    def _keep(self, chains: list[DayChain]) -> None:
        by_folder: defaultdict[HistoryFolder, list[DayChain]] = defaultdict(list)
        for chain in chains:
            by_folder[folder := self._folder_of(chain)].append(chain)
            day = StoredDay(chain.day, chain.basis, chain.spot or 0)
            self._days[folder, chain.underlying][chain.day] = day
        for folder, some in by_folder.items():
            parquet.keep(folder, some)

    def _keep_recorded_bars(self, folder: HistoryFolder, symbol: str) -> list[Series]:
        path = bars_beside(self._path, symbol) if self._path.is_dir() else None
        try:
            return [self._keep_bars(folder, symbol, path)] if path else []
        except BadInput as error:
            self.left_out.append(str(error))
            return []

    def _keep_bars_alone(self) -> Series:
        path, problems = self._path, self.left_out
        if path.is_dir() or not bar_files.holds_bars(path):
            raise BadInput(
                f"{problems[0] if problems else f'{path} has no day of quotes.'} Nothing was "
                f"imported: give option chains, daily bars, or a table with {iv_files.NEEDS}."
            )
        problems.clear()
        symbol = self._symbol or bar_files.symbol_of_bars(path)
        if symbol == UNNAMED_ROOT or not is_ticker(symbol):
            raise BadInput(
                f"{path} does not name one stock or index. Add --symbol, as --symbol SPY."
            )
        return self._keep_bars(self._stored.folder(self._simulated), symbol, path)

    def _keep_bars(self, folder: HistoryFolder, symbol: str, path: Path) -> Series:
        bars = bar_files.read_bars(path, symbol)
        self._refuse_future(path, bars[-1].day)
        folder.keep_bars(symbol, bars)
        return bar_series(folder, symbol, bars)

    def _refuse_future(self, path: Path, last: date) -> None:
        if last > self._today:
            raise BadInput(f"{path} has {last}, which is in the future. Check its dates.")


def _named_by(path: Path) -> str:
    """Only capitals in a file's name are taken for a symbol, since iv.csv is of no stock IV."""
    word = path.name.replace("_", "-").replace(" ", "-").partition("-")[0]
    name = word.removesuffix(".gz").removesuffix(".csv").removesuffix(".CSV")
    if not is_ticker(name) or name == "IV":
        raise BadInput(f"{path} does not say whose history it is. Add --symbol, as --symbol SPY.")
    return name
