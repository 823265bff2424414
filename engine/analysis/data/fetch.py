"""`data fetch`: a history of estimated chains, from Alpaca's daily option bars."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from engine.analysis.data import parquet
from engine.analysis.data.estimate import ExpiryEstimate
from engine.analysis.data.folder import BARS_BEFORE
from engine.analysis.stored_data import Series, StoredData, bar_series, chain_series, stored_days
from engine.brokers.alpaca import Alpaca
from engine.brokers.protocols import Throttled, Unclear
from engine.common.clock import Clock
from engine.common.errors import BadInput, PounceError
from engine.common.home import is_simulated
from engine.domain.calendar import check_span, market_day
from engine.domain.company_event import EX_DIVIDEND, SPLIT
from engine.domain.contract import Contract, Right
from engine.domain.market import ESTIMATED
from engine.domain.ticker import root_of, settles_in_cash
from engine.market.day_chain import DayChain
from engine.market.sessions import weekly_expiries

FIRST_DAY = date(2024, 2, 1)  # of Alpaca's option bars
LIFE = timedelta(days=70)  # An expiry is quoted from this long before it.
_STRIKE_REACH = 2  # Strikes are listed from this many times under the closes, to as many over.
_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Fetched:
    symbol: str
    fetched: int  # days, as are the next two
    already_stored: int
    left_out: list[date]  # Too few options traded.
    stored: list[Series]  # all of the symbol's chains and bars


class Fetch:
    """Days that are stored are not fetched again, so a run goes on from where the last stopped."""

    def __init__(
        self, broker: Alpaca, clock: Clock, stored: StoredData, symbol: str, rate: float
    ) -> None:
        self._broker = broker
        self._clock = clock
        self._stored = stored
        self._symbol = symbol
        self._rate = rate
        self._closes: dict[date, float] = {}
        self._dividends: dict[date, float] = {}
        self._splits: list[date] = []
        self._expiries: dict[tuple[date, date], ExpiryEstimate] = {}  # with its first day

    async def run(
        self, first: date | None, last: date | None, show: Callable[[int, int], None]
    ) -> Fetched:
        """`show` is given the days that are done and their total, after each week is stored."""
        symbol, broker = self._symbol, self._broker
        if settles_in_cash(symbol):
            raise BadInput(f"Alpaca's free plan has no prices of {symbol}. Fetch a fund, as SPY.")
        self._clock.sync((await broker.clock()).now)
        first, last = _span(first, last, market_day(self._clock.now()) - _DAY)
        folder = self._stored.folder(is_simulated((await broker.account()).number))
        # Strikes are not adjusted for later splits, so neither are these.
        bars = await broker.bars(symbol, first - BARS_BEFORE, last, raw=True)
        self._closes = {bar.day: bar.close for bar in bars}
        if not (days := [day for day in self._closes if day >= first]):
            raise BadInput(
                f"Alpaca has no prices of {symbol} from {first} to {last}. "
                "Check the symbol and the dates."
            )
        actions = await broker.corporate_actions(symbol, first - LIFE, last + LIFE)
        self._splits = [each.day for each in actions if each.kind == SPLIT]
        self._dividends = {each.day: each.amount for each in actions if each.kind == EX_DIVIDEND}
        known = {each.day for each in stored_days(folder, symbol)}
        wanted, left_out, done = [day for day in days if day not in known], [], 0
        folder.keep_bars(symbol, bars)
        show(done, len(wanted))
        for _, week in groupby(wanted, lambda day: day.isocalendar()[:2]):
            chains = {day: await self._chain(day, wanted[-1]) for day in week}
            parquet.keep(folder, filter(None, chains.values()))
            left_out += [day for day, chain in chains.items() if chain is None]
            show(done := done + len(chains), len(wanted))
        if len(left_out) == len(days):
            raise PounceError(
                f"Too few of {symbol}'s options traded from {first} to {last} to estimate any "
                "quotes. Check that it has options, or try other dates."
            )
        stored = chain_series(folder, symbol, stored_days(folder, symbol))
        stored.append(bar_series(folder, symbol, folder.bars(symbol)))
        return Fetched(symbol, done - len(left_out), len(days) - done, left_out, stored)

    async def _chain(self, day: date, last: date) -> DayChain | None:
        """Each expiry's trades are fetched once, up to `last`, and kept until it has passed.

        A split gives an expiry new contracts, so the trades on each side of it are kept apart.
        """
        since = max([FIRST_DAY, *(each for each in self._splits if each <= day)])
        last = min([last, *(each - _DAY for each in self._splits if each > day)])
        keys = [(each, max(each - LIFE, since)) for each in weekly_expiries(day, day + LIFE)]
        try:
            self._expiries = {
                key: self._expiries.get(key) or await self._traded(*key, last) for key in keys
            }
        except (Unclear, Throttled) as error:
            raise PounceError(
                f"{error}\nThe weeks before {day} are stored. Run it again to fetch the rest."
            ) from error
        quotes = [found for each in self._expiries.values() if (found := each.quotes(day))]
        spot = self._closes[day]
        return DayChain.of(self._symbol, day, None, spot, quotes, ESTIMATED) if quotes else None

    async def _traded(self, expiry: date, first: date, last: date) -> ExpiryEstimate:
        """Only the contracts that were out of the money at some close are asked for."""
        root, last = root_of(self._symbol), min(expiry, last)
        closes = {day: close for day, close in self._closes.items() if first <= day <= last}
        low, high = min(closes.values()), max(closes.values())
        reach = low / _STRIKE_REACH, high * _STRIKE_REACH
        strikes = await self._broker.strikes(self._symbol, expiry, *reach)
        puts = [Contract(root, expiry, Right.PUT, at) for at in strikes if at <= high]
        calls = [Contract(root, expiry, Right.CALL, at) for at in strikes if at > low]
        contracts = {each.symbol: each for each in (*puts, *calls)}
        found = await self._broker.option_closes(contracts, first, last)
        trades: defaultdict[date, dict[Contract, float]] = defaultdict(dict)
        for name, contract in contracts.items():
            for day, price in found.get(name, {}).items():
                trades[day][contract] = price
        return ExpiryEstimate(root, expiry, dict(trades), closes, self._dividends, self._rate)


def _span(first: date | None, last: date | None, yesterday: date) -> tuple[date, date]:
    check_span(first, last)
    first, last = max(first or FIRST_DAY, FIRST_DAY), min(last or yesterday, yesterday)
    if first > last:
        raise BadInput(
            f"Alpaca's option bars run from {FIRST_DAY} to {yesterday}. Give dates between those."
        )
    return first, last
