"""Each symbol's daily 30-day implied volatility, and where each day's came from."""

from calendar import FRIDAY
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain

from engine.brokers.protocols import MarketData
from engine.domain.calendar import USUAL_CLOSE
from engine.domain.contract import Contract, Right
from engine.domain.ticker import root_of
from engine.ledger.iv_history import STATE_PREFIX, Daily, IvHistory
from engine.ledger.ledger import Ledger
from engine.market.sessions import last_session, nyse_calendar
from engine.pricing.horizon import YEAR
from engine.pricing.iv30 import MOST_DAYS, Straddles, expiries_around, iv_of

_DAY = timedelta(days=1)
_CALL_AND_PUT = Right.CALL, Right.PUT
# Strikes in fives trade the most, so one is taken if it is this near the price.
_ROUND_STRIKE, _ROUND_WITHIN = 5, 0.01

Imported = Callable[[str], Daily]


def nothing_imported(symbol: str) -> Daily:
    return {}


class IvHistories:
    def __init__(self, data: MarketData, ledger: Ledger, imported: Imported) -> None:
        self._data = data
        self._ledger = ledger
        self._imported = imported
        self._stored: dict[str, IvHistory] = {}

    async def _history(self, symbol: str) -> IvHistory:
        if symbol not in self._stored:
            stored = await self._ledger.read.state(STATE_PREFIX + symbol, IvHistory)
            self._stored.setdefault(symbol, stored or IvHistory())
        return self._stored[symbol]

    async def record(self, symbol: str, day: date, iv: float) -> None:
        """A day's last reading is the one that stays."""
        history = await self._history(symbol)
        history.measured[day] = round(iv, 2)
        self._ledger.save_state(STATE_PREFIX + symbol, history)

    async def past_year(self, symbol: str, today: date) -> tuple[Daily, str]:
        """The days before today, and how many came from each source."""
        bars, measured = (await self._history(symbol)).by_source.items()
        first = today - YEAR
        # Of the sources that have a day, the last here is the best.
        days = {
            day: (iv, source)
            for source, daily in (bars, ("imported", self._imported(symbol)), measured)
            for day, iv in daily.items()
            if first <= day < today
        }
        counts = Counter(source for _, source in days.values()).most_common()
        sources = ", ".join(f"{count} {source}" for source, count in counts)
        return {day: iv for day, (iv, _) in days.items()}, sources

    async def fill(self, symbol: str, today: date, rate: float) -> None:
        """Work out the past year's missing days from the closes of its monthly options."""
        history, (known, _) = await self._history(symbol), await self.past_year(symbol, today)
        first = max(today - YEAR, (history.filled_to or date.min) + _DAY)
        missing = [s.day for s in nyse_calendar(first, today - _DAY).sessions if s.day not in known]
        if not missing:
            return
        # Strikes are not adjusted for later splits, so neither are these.
        bars = await self._data.bars(symbol, missing[0], missing[-1], raw=True)
        closes = {bar.day: bar.close for bar in bars if bar.day not in known}
        expiries = _monthly_expiries(missing[0], missing[-1] + timedelta(MOST_DAYS))
        uses: defaultdict[date, dict[date, float]] = defaultdict(dict)
        for day, close in closes.items():
            for expiry in expiries_around(expiries, day):
                uses[expiry][day] = close
        straddles: defaultdict[date, dict[date, Straddles]] = defaultdict(dict)
        for expiry, some in uses.items():
            for day, prices in (await self._straddles(symbol, expiry, some)).items():
                straddles[day][expiry] = prices
        for day, by_expiry in straddles.items():
            if iv := iv_of(by_expiry, closes[day], datetime.combine(day, USUAL_CLOSE), rate):
                history.from_bars[day] = round(iv, 2)
        if straddles:
            history.filled_to = max(straddles)
            self._ledger.save_state(STATE_PREFIX + symbol, history)

    async def _straddles(self, symbol: str, expiry: date, closes: Daily) -> dict[date, Straddles]:
        """For each day, the closes of the calls and puts at the money that traded."""
        strikes = await self._data.strikes(
            symbol, expiry, min(closes.values()), max(closes.values())
        )
        if not strikes:
            return {}
        chosen = {day: _nearest(strikes, close) for day, close in closes.items()}
        names = {
            strike: [Contract(root_of(symbol), expiry, r, strike).symbol for r in _CALL_AND_PUT]
            for strike in chain(*chosen.values())
        }
        symbols = [name for pair in names.values() for name in pair]
        traded = await self._data.option_closes(symbols, min(closes), max(closes))
        found: defaultdict[date, dict[float, tuple[float, float]]] = defaultdict(dict)
        for day, pair in chosen.items():
            for strike in pair:
                call, put = (traded.get(name, {}).get(day) for name in names[strike])
                if call and put:
                    found[day][float(strike)] = call, put
        return dict(found)


def _nearest(strikes: Collection[Decimal], price: float) -> list[Decimal]:
    """Two, in case one did not trade."""

    def rank(strike: Decimal) -> tuple[bool, float]:
        away = abs(float(strike) / price - 1)
        return bool(strike % _ROUND_STRIKE) or away > _ROUND_WITHIN, away

    return sorted(strikes, key=rank)[:2]


def _monthly_expiries(first: date, last: date) -> list[date]:
    """Each third Friday, or the session before it if that is a holiday."""
    days = (first + timedelta(count) for count in range((last - first).days + 1))
    fridays = (day for day in days if day.weekday() == FRIDAY and 15 <= day.day <= 21)
    return [last_session(day).day for day in fridays]
