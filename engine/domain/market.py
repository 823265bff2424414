"""What the market shows: quotes, bars and option chains."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal

from engine.domain.calendar import Calendar
from engine.domain.company_event import KnownEvents
from engine.domain.contract import Contract, Right
from engine.domain.instrument import Asset

# What past option prices are: real quotes, estimates from trades, or a simulator's.
QUOTES, ESTIMATED, SIMULATED = BASES = "quotes", "estimated", "simulated"


@dataclass(frozen=True, slots=True)
class Quote:
    """A zero bid is a real bid. A quote that is missing is absent, never zeroed."""

    bid: Decimal
    ask: Decimal
    at: datetime
    # The bid-ask spread of a crypto quote that was too wide, and that the last trade replaces.
    hidden_gap: Decimal | None = None

    @property
    def gap(self) -> Decimal:
        return self.hidden_gap or self.ask - self.bid

    @property
    def mid(self) -> Decimal:
        return (self.bid + self.ask) / 2

    @property
    def usable(self) -> bool:
        finite = self.bid.is_finite() and self.ask.is_finite()
        return finite and 0 <= self.bid <= self.ask and self.ask > 0

    def age_s(self, now: datetime) -> float:
        return (now - self.at).total_seconds()


@dataclass(frozen=True, slots=True)
class Bar:
    """One completed trading day."""

    day: date
    open: float
    high: float
    low: float
    close: float


@dataclass(frozen=True, slots=True)
class Strip:
    """The puts or the calls of one expiry, as columns in strike order."""

    strikes: tuple[float, ...] = ()
    bids: tuple[float, ...] = ()
    asks: tuple[float, ...] = ()
    times_s: tuple[float, ...] = ()

    def quote(self, row: int) -> Quote:
        bid, ask = Decimal(str(self.bids[row])), Decimal(str(self.asks[row]))
        return Quote(bid, ask, datetime.fromtimestamp(self.times_s[row], UTC))


@dataclass(frozen=True, slots=True)
class ExpiryQuotes:
    root: str
    expiry: date
    puts: Strip
    calls: Strip

    def strip(self, right: Right) -> Strip:
        return self.puts if right is Right.PUT else self.calls


# A contract, its bid, its ask, and the quote's time in seconds since the epoch.
ChainRow = tuple[Contract, float, float, float]


def group_by_expiry(rows: Iterable[ChainRow]) -> tuple[ExpiryQuotes, ...]:
    """Rows in any order, as expiries in date order. A contract's last row wins."""
    books: defaultdict[tuple[date, str], dict[Right, dict[float, tuple[float, ...]]]]
    books = defaultdict(lambda: {Right.PUT: {}, Right.CALL: {}})
    for contract, bid, ask, time_s in rows:
        strike = float(contract.strike)
        books[contract.expiry, contract.root][contract.right][strike] = (strike, bid, ask, time_s)

    def strip(book: dict[float, tuple[float, ...]]) -> Strip:
        return Strip(*zip(*sorted(book.values()), strict=True))

    return tuple(
        ExpiryQuotes(root, expiry, strip(book[Right.PUT]), strip(book[Right.CALL]))
        for (expiry, root), book in sorted(books.items())
    )


@dataclass(frozen=True, slots=True)
class Chain:
    underlying: str
    spot: float
    as_of: datetime
    expiries: tuple[ExpiryQuotes, ...]
    stock: Quote | None = None  # the underlying's own, where it was read

    @property
    def contracts(self) -> int:
        return sum(len(each.puts.strikes) + len(each.calls.strikes) for each in self.expiries)

    def quote(self, contract: Contract) -> Quote | None:
        strike = float(contract.strike)
        for each in self.expiries:
            if (each.root, each.expiry) == (contract.root, contract.expiry):
                strip = each.strip(contract.right)
                at = bisect_left(strip.strikes, strike)
                if strip.strikes[at : at + 1] == (strike,):
                    return strip.quote(at)
        return None


@dataclass(frozen=True, slots=True)
class Listing:
    """A stock or a crypto pair, as something to buy outright."""

    asset: Asset
    quote: Quote
    vol: float | None  # the deviation of a day's log return


@dataclass(frozen=True, slots=True)
class Market:
    """All that pricing knows of one underlying. Bars are completed days, oldest first."""

    chain: Chain
    bars: tuple[Bar, ...]
    calendar: Calendar
    open_interest: dict[str, int] = field(default_factory=dict)  # by symbol, where it was read
    listing: Listing | None = None  # in the spot lane, whose chain has no expiries
    events: KnownEvents = field(default_factory=KnownEvents)

    @property
    def day_return(self) -> float | None:
        """The live move since the last close."""
        return self.chain.spot / self.bars[-1].close - 1 if self.bars else None
