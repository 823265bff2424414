"""From a request to its history: from files, the stored history, the broker or the demo."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from itertools import chain
from pathlib import Path

from engine.analysis.backtest.bar_history import BarFile, BarHistory
from engine.analysis.backtest.chain_history import (
    ChainHistory,
    in_time_order,
    with_splits_announced,
)
from engine.analysis.backtest.history import (
    MarketSnapshot,
    PastBars,
    Remarks,
    Step,
    nothing_between,
    steps_of,
)
from engine.analysis.backtest.request import BacktestRequest
from engine.analysis.data.folder import bars_beside
from engine.analysis.stored_data import StoredData
from engine.analysis.workers import Progress
from engine.common.clock import Clock
from engine.common.errors import BadInput
from engine.common.home import is_simulated
from engine.common.threads import read_ahead
from engine.domain.conditions import inputs_of
from engine.domain.policy import BREAKOUT, MEAN_REVERSION
from engine.domain.signal import Candles, Timeframe
from engine.domain.strategy import Strategy
from engine.domain.ticker import is_ticker, underlying_of_root
from engine.ledger.iv_history import Daily
from engine.market.files.archive import Archive, Page
from engine.market.files.bars import symbol_of_bars
from engine.market.sessions import nyse_calendar
from engine.pricing import iv30
from engine.pricing.horizon import YEAR
from engine.settings.connections import paper_broker
from engine.settings.fields import Settings
from engine.simulator import demo_history
from engine.strategies.plugins import Plugin

_FORECAST_DAYS = 45  # the furthest expiry that the volatility forecast asks for
_DAYS_AT_ONCE = 60
# Read before the first day, so that the indicators have their hundred bars.
_WARM_UP: dict[Timeframe, timedelta] = {
    "15Min": timedelta(days=10),
    "1Hour": timedelta(days=30),
    "1Day": timedelta(days=160),
}


class History:
    """The steps of a run, and the underlyings that each of its lanes trades in them."""

    def __init__(
        self,
        request: BacktestRequest,
        variants: Sequence[Settings],
        plugins: Sequence[Plugin],
        stored: StoredData,
        remarks: Remarks,
        progress: Progress,
    ) -> None:
        lanes = [each for settings in variants for each in settings.running]
        self.conditions = {t: None for s in lanes for t in (*s.when, *s.exit_when, *s.roll_when)}
        self._stored = stored
        shared = request, variants[0], plugins, stored, remarks
        self._chains = chains = _ChainSource(*shared)
        bars = _BarSource(*shared)
        chains.open(lanes, self.conditions, progress)
        bars.open(beside_options=bool(chains.underlyings))
        self._histories = [*map(with_splits_announced, chains.histories), *bars.histories]
        self.underlyings = chains.underlyings | bars.underlyings  # by lane
        files = ", ".join(map(str, request.chains or request.bars))
        self.source = bars.name or chains.name or files or "the stored history"
        self.simulated = chains.simulated or bars.simulated

    def steps(self) -> Iterator[Step]:
        """Raises BadInput if there are none."""
        return steps_of(self._histories)

    def earlier_iv(self, symbol: str) -> Daily:
        """What was imported, and that of the chains before the first day."""
        name = underlying_of_root(symbol)
        chains = self._chains.by_underlying.get(name)
        own = chains.earlier_iv if chains else {}
        return own if self.simulated else {**self._stored.iv(name), **own}


class _Source:
    """Finds the data for one kind of lane. `open` fills in the public attributes."""

    def __init__(
        self,
        request: BacktestRequest,
        settings: Settings,
        plugins: Sequence[Plugin],
        stored: StoredData,
        remarks: Remarks,
    ) -> None:
        self._request = request
        self._settings = settings
        self._plugins = {plugin.name: plugin for plugin in plugins}
        self._stored = stored
        self._remarks = remarks
        self._named = tuple(map(underlying_of_root, request.symbols))
        self._demo = cache(demo_history.DemoHistory)
        self.histories: list[Iterator[MarketSnapshot]] = []
        self.underlyings: dict[str, tuple[str, ...]] = {}  # by lane
        self.name = "a simulated history" if request.demo else ""  # empty for files
        files = *request.chains, *request.bars
        self.simulated = request.demo or any(map(stored.is_simulators, files))

    def _symbols_of(self, strategy: Strategy) -> tuple[str, ...]:
        own = strategy.symbols or self._plugins[strategy.signal or ""].symbols
        return self._named or tuple(map(underlying_of_root, own))

    def _demo_bars(self, symbol: str) -> PastBars:
        bars = self._demo(symbol).bars
        sessions = nyse_calendar(bars[0].day, bars[-1].day).sessions
        columns = zip(*((b.open, b.high, b.low, b.close, 0.0) for b in bars), strict=True)
        daily = Candles(symbol, tuple(each.close for each in sessions), *columns)
        return PastBars({"1Day": daily}.get)

    def _given_bars(self, symbol: str, wanted: tuple[str, ...]) -> Path | None:
        """The file that is named for it, or the only file if that is named for no other."""
        named = {symbol_of_bars(path): path for path in self._request.bars}
        if len(self._request.bars) == 1 and not named.keys() & set(wanted):
            return self._request.bars[0]
        return named.get(symbol)


class _ChainSource(_Source):
    """For the option lanes: chains from the demo, from files, or else from the stored history."""

    def open(
        self, all_lanes: Sequence[Strategy], conditions: Iterable[str], progress: Progress
    ) -> None:
        """`all_lanes` and `conditions` are those of every variant, since they share the chains."""
        inputs = {term.source for term in inputs_of(conditions)}
        first, last = self._request.span
        # The year before the first day is read too, if a condition ranks implied volatility.
        self._span = first - YEAR * ("iv history" in inputs), last
        reads_iv = any(source.startswith("iv") for source in inputs)
        self._days_ahead = max(
            iv30.MOST_DAYS if reads_iv else _FORECAST_DAYS, *(each.dte_max for each in all_lanes)
        )
        self._with_interest = any(each.open_interest for each in all_lanes)
        self.by_underlying: dict[str, ChainHistory] = {}
        if lanes := [each for each in self._settings.running if each.family != "spot"]:
            self._add_chains(lanes, progress)
        elif self._request.chains:
            lane = self._request.chosen_lanes[0]
            raise BadInput(
                f"The {lane} lane trades no options. Leave out --chains, and give --bars."
            )

    def _add_chains(self, lanes: list[Strategy], progress: Progress) -> None:
        for strategy in lanes:
            if strategy.dte_max == 0:
                raise BadInput(
                    f"The {strategy.name} lane opens and closes within a day, and a backtest has "
                    "one chain a day, so none of its exits could run. Try it in shadow mode."
                )
            self.underlyings[strategy.name] = tuple(filter(is_ticker, self._symbols_of(strategy)))
            if not self.underlyings[strategy.name]:
                raise BadInput(
                    f"The {strategy.name} lane trades options, and crypto has none. Give a stock "
                    "with --symbol, or --lane spot."
                )
        wanted = tuple(dict.fromkeys(chain(*self.underlyings.values())))
        if self._request.demo:
            self.histories += map(self._of_demo, wanted)
        elif self._request.chains:
            self._add_files(wanted, progress)
        else:
            paths = {symbol: path for symbol in wanted if (path := self._stored.chains(symbol))}
            if not paths:
                raise BadInput(
                    f"The {lanes[0].name} lane trades options, and no history of "
                    f"{' or '.join(wanted[:3])} is stored. Get one with `data fetch` or "
                    "`data import`, give --chains PATH, or try --demo."
                )
            for symbol, path in paths.items():
                archive = self._archive((path,), (symbol,))
                self.histories.append(self._of_pages(archive, archive.pages(), (symbol,)))
                if self._stored.is_simulators(path):
                    self.name, self.simulated = "the simulator's stored history", True

    def _add_files(self, wanted: tuple[str, ...], progress: Progress) -> None:
        """Chains of one underlying that no lane names stand in for the lanes' own."""
        for path in (paths := self._request.chains):
            if not path.exists():
                raise BadInput(f"{path}: No such file or directory. Check --chains.")
        archive = self._archive(paths, self._named)
        found, pages = _first_underlyings(archive.pages(progress))
        stands_in = bool(found) and not set(found) & set(wanted)
        if stands_in:
            wanted = (min(found),)
            self.underlyings = dict.fromkeys(self.underlyings, wanted)
        self.histories.append(self._of_pages(archive, pages, wanted, stands_in))

    def _archive(self, paths: tuple[Path, ...], symbols: tuple[str, ...]) -> Archive:
        return Archive(paths, self._span, self._days_ahead, self._with_interest, symbols)

    def _of_pages(
        self,
        archive: Archive,
        pages: Iterator[Page],
        wanted: tuple[str, ...],
        stands_in: bool = False,
    ) -> Iterator[MarketSnapshot]:
        histories: dict[str, ChainHistory] = {}
        problem, any_run = "", False
        for page in read_ahead(pages, _DAYS_AT_ONCE):
            if page.problem:
                problem = problem or page.problem
                self._remarks.add("unreadable", None, page.problem)
            for name in (each.underlying for each in page.chains):
                if name in wanted and name not in histories:
                    histories[name] = self._chain_history(
                        name, self._bars_of(name, archive.paths, wanted)
                    )
                elif stands_in and name not in wanted:
                    raise BadInput(
                        f"The chains are of {wanted[0]} and {name}. Choose with --symbol."
                    )
            ours = (each for each in page.chains if each.underlying in wanted)
            for snapshot in in_time_order(
                histories[c.underlying].snapshot(c, page.done) for c in ours
            ):
                any_run = True
                yield snapshot
        if any_run:
            return
        if not histories and (other := min(archive.others, default="")):
            raise BadInput(f"The chains are of {other}, not {wanted[0]}. Change --symbol.")
        problem = next((each.problem for each in histories.values() if each.problem), problem)
        if archive.outside and not (histories and problem):
            raise nothing_between(*self._request.span, archive.outside)
        raise BadInput(problem or f"The chains hold no trading day of {wanted[0]}. Give others.")

    def _of_demo(self, symbol: str) -> Iterator[MarketSnapshot]:
        first = max(self._request.span[0], demo_history.FIRST)
        last = min(self._request.span[1], demo_history.LAST)
        if not nyse_calendar(first, last).sessions:
            raise nothing_between(*self._request.span, (demo_history.FIRST, demo_history.LAST))
        history = self._chain_history(symbol, self._demo_bars(symbol))
        for each in self._demo(symbol).chains(self._span[0], last):
            done = ((each.day - first).days + 1) / ((last - first).days + 1)
            yield from in_time_order([history.snapshot(each, done)])

    def _chain_history(self, symbol: str, bars: PastBars) -> ChainHistory:
        needs: dict[str, Timeframe] = {MEAN_REVERSION: "1Day", BREAKOUT: "1Hour"}
        needs |= {plugin.name: plugin.timeframe for plugin in self._plugins.values()}
        for each in self._settings.running:
            needed = needs.get(each.signal or "")
            if needed and symbol in self.underlyings[each.name] and bars.candles(needed) is None:
                fix = "The demo has daily ones" if self._request.demo else "Give them with --bars"
                raise BadInput(f"The {each.name} lane's signals need {needed} bars. {fix}.")
        if not bars.daily:
            text = (
                f"without {symbol}'s --bars, the forecast rests on implied volatility alone, and "
                "a lane with rebound_pct sells no calls"
            )
            self._remarks.add("no bars", None, text)
        terms = bars, self._request.span[0], self._settings.rate_pct / 100, self._remarks
        self.by_underlying[symbol] = history = ChainHistory(*terms)
        return history

    def _bars_of(self, symbol: str, chains: Iterable[Path], wanted: tuple[str, ...]) -> PastBars:
        beside = filter(None, (bars_beside(each, symbol) for each in chains))
        path = self._given_bars(symbol, wanted) or next(beside, None)
        path = path or self._stored.bars(symbol)
        return PastBars(BarFile(path, symbol).candles) if path else PastBars()


class _BarSource(_Source):
    """For the spot lanes: bars from the demo, a file, the broker, or else the stored history."""

    def open(self, beside_options: bool) -> None:
        request, steps = self._request, dict[str, Timeframe]()
        # Beside option lanes, the bar files may be theirs, and name nothing to trade outright.
        in_names = () if beside_options else tuple(map(symbol_of_bars, request.bars))
        for strategy in (each for each in self._settings.running if each.family == "spot"):
            own = self._named or in_names or self._symbols_of(strategy)
            found = [s for s in own if s in steps or self._add_bars_of(s, strategy.timeframe, own)]
            steps |= dict.fromkeys(found, strategy.timeframe)
            self.underlyings[strategy.name] = tuple(found)
            if not found:
                demo = ". The demo has no crypto" if request.demo else ", or try --demo"
                raise BadInput(
                    f"The {strategy.name} lane needs bars. Give --bars FILE, or --symbol and "
                    f"--from to read them from the broker{demo}."
                )

    def _add_bars_of(self, symbol: str, timeframe: Timeframe, wanted: tuple[str, ...]) -> bool:
        request, where = self._request, "The broker"
        path = self._given_bars(symbol, wanted)
        may_ask = self._settings.alpaca_api_key or not self._stored.bars(symbol)
        if request.demo:
            if not is_ticker(symbol):
                return False
            bars, timeframe = self._demo_bars(symbol), "1Day"
        elif path is None and request.symbols and request.first and may_ask:
            found, simulated = asyncio.run(
                _from_broker(symbol, timeframe, request.span, self._settings)
            )
            bars, self.name = PastBars(found.get), "the broker"
            self.simulated |= simulated
        elif path := path or self._stored.bars(symbol):
            file, where = BarFile(path, symbol), str(path)
            bars, timeframe = PastBars(file.candles), file.finest(timeframe)
            for day in (d for d in file.closed_days if request.span[0] <= d <= request.span[1]):
                hint = " (crypto needs --symbol BTC/USD)" * (day.weekday() > 4)
                text = f"the market was shut, so its bars are left out{hint}"
                self._remarks.add("holiday", day, text)
        else:
            return False
        if (steps := bars.candles(timeframe)) is None:
            raise BadInput(
                f"{where} has no bars in trading hours. Check --symbol, --from and --to."
            )
        span = (
            max(request.span[0], demo_history.FIRST if request.demo else date.min),
            request.span[1],
        )
        self.histories.append(BarHistory(bars, steps, timeframe, span, self._remarks).snapshots())
        return True


def _first_underlyings(pages: Iterator[Page]) -> tuple[list[str], Iterator[Page]]:
    """The underlyings of the first day that has any, and all the pages."""
    read = []
    for page in pages:
        read.append(page)
        if page.chains:
            break
    return [each.underlying for page in read for each in page.chains], chain(read, pages)


async def _from_broker(
    symbol: str, timeframe: Timeframe, span: tuple[date, date], settings: Settings
) -> tuple[dict[Timeframe, Candles], bool]:
    """The bars, and whether the broker is a simulator."""
    if not settings.alpaca_api_key:
        raise BadInput(
            "Reading bars from the broker needs paper keys. Set ALPACA_API_KEY and "
            "ALPACA_SECRET_KEY, or give --bars FILE."
        )
    first, last = span
    found: dict[Timeframe, Candles] = {}
    lengths: set[Timeframe] = {timeframe, "1Day"}
    with paper_broker(settings, clock := Clock()) as broker:
        clock.sync((await broker.clock()).now)
        last = min(last, clock.now().date())
        for length in sorted(lengths) if first <= last else ():
            since = first - _WARM_UP[length]
            if candles := await broker.history(symbol, length, since, last):
                found[length] = candles
        return found, is_simulated((await broker.account()).number)
