"""What the engine needs of a broker. A read that fails raises: it never returns "nothing"."""

from collections.abc import Collection
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, Protocol

from engine.common.errors import PounceError
from engine.domain.broker import Account, Activity, BrokerOrder, Holding, MarketClock, OrderRequest
from engine.domain.calendar import Calendar
from engine.domain.company_event import CompanyEvent
from engine.domain.instrument import Asset
from engine.domain.market import Bar, ExpiryQuotes, Quote
from engine.domain.review import Headline
from engine.domain.signal import Candles, Timeframe

Channel = Literal["orders", "options", "stocks", "crypto"]


class BrokerError(PounceError):
    """A call did not succeed."""


class Unclear(BrokerError):
    """No usable answer: a timeout, a dropped link, a 5xx, a malformed reply.

    The request may have taken effect, or may yet.
    """


class Refused(BrokerError):
    """The broker clearly said no, and nothing took effect."""


class Throttled(Refused):
    """Over the rate limit, the broker's or our own share of it. Asking later may work."""


class KeysRefused(Refused):
    exit_code = 2


class DuplicateId(BrokerError):
    """The broker already has an order with this client id."""


class Listener(Protocol):
    """Called on the event loop."""

    def on_order(self, order: BrokerOrder) -> None: ...

    def on_quote(self, symbol: str, quote: Quote) -> None: ...

    def on_stream(self, channel: Channel, problem: str | None) -> None:
        """A stream has connected (no problem) or been lost. It replays nothing that was missed."""


class TradingHours(Protocol):
    async def clock(self) -> MarketClock: ...

    async def calendar(self, first: date, last: date) -> Calendar: ...


class Broker(TradingHours, Protocol):
    """Closing orders, cancels and order look-ups may use the part of the rate limit that is
    kept for exits. Other calls raise Throttled instead."""

    async def account(self) -> Account: ...

    async def holdings(self, *, for_exit: bool = False) -> tuple[Holding, ...]: ...

    async def orders(self, since: datetime | None = None) -> tuple[BrokerOrder, ...]:
        """Every open order or, given `since`, every order submitted after it. Oldest first."""

    async def order(self, client_id: str) -> BrokerOrder | None:
        """None only when the broker says that it has no such order."""

    async def exercised(self, since: date) -> dict[str, int]:
        """How many of each contract are on record as assigned or exercised. On paper the record
        comes a day or more late, so it may be short."""

    async def activities(self, since: datetime) -> tuple[Activity, ...]:
        """Fills, transfers and all else recorded after `since`, newest first.

        Only fills are recorded at once.
        """

    async def submit(self, request: OrderRequest) -> BrokerOrder:
        """Send once, never again. The reply is a receipt, not a fill."""

    async def cancel(self, order_id: str) -> None:
        """Ask for a cancel. Refused means too late; only the order's status says how it ended."""

    async def stream_orders(self, listener: Listener) -> None:
        """Run until cancelled, reconnecting with a back-off."""


class MarketData(Protocol):
    async def quotes(self, symbols: Collection[str], *, for_exit: bool = True) -> dict[str, Quote]:
        """The latest quotes of stocks, crypto and options; one that has none is left out. The last
        trade, as both bid and ask, stands in for a stock or crypto quote that is too wide.

        Only `for_exit` may it use the part of the rate limit that is kept for exits.
        """

    async def asset(self, symbol: str) -> Asset | None:
        """Of a stock or a crypto pair. None only when the broker says that it is not listed."""

    async def expiries(self, underlying: str, spot: float, first: date, last: date) -> list[date]:
        """The dates on which tradable, standard contracts expire, in order."""

    async def chain(
        self, underlying: str, spot: float, first: date, last: date
    ) -> tuple[ExpiryQuotes, ...]:
        """Quotes of the standard contracts that expire from `first` to `last`, from all pages."""

    async def near_money(
        self, underlying: str, spot: float, first: date, last: date
    ) -> tuple[ExpiryQuotes, ...]:
        """Like `chain`, but only the strikes near the money need be there."""

    async def strikes(
        self, underlying: str, expiry: date, low: float, high: float
    ) -> list[Decimal]:
        """The standard strikes from just under `low` to just over `high`, even of a past expiry."""

    async def option_closes(
        self, symbols: Collection[str], first: date, last: date
    ) -> dict[str, dict[date, float]]:
        """Each contract's last trade on each past day on which it traded.

        This and `strikes` keep to half of the rate limit, and wait for it.
        """

    async def day_open(self, symbol: str, day: date) -> float | None:
        """The opening price of a day that has begun. None until its bar is published."""

    async def bars(
        self, symbol: str, first: date, last: date, *, raw: bool = False
    ) -> tuple[Bar, ...]:
        """Daily bars, oldest first, and split-adjusted unless `raw`. The caller leaves out an
        unfinished day."""

    async def corporate_actions(
        self, symbol: str, first: date, last: date
    ) -> tuple[CompanyEvent, ...]:
        """The splits and cash dividends whose ex-dates are listed from `first` to `last`."""

    async def candles(
        self, symbols: Collection[str], timeframe: Timeframe, since: datetime, calendar: Calendar
    ) -> dict[str, Candles]:
        """Split-adjusted bars that are complete by now, from all pages, in as few calls as may be.

        A stock's intraday bars are those of regular hours. Crypto bars run round the clock, and
        their days are UTC's. A symbol that has none is left out.
        """

    async def open_interest(
        self, underlying: str, spot: float, first: date, last: date
    ) -> dict[str, int]:
        """By symbol, for the tradable, standard contracts near the money that report it."""

    async def news(self, symbol: str, since: datetime, limit: int) -> tuple[Headline, ...]:
        """Newest first."""

    def watch(self, symbols: Collection[str]) -> None:
        """Make these, of whatever kind, the symbols whose quotes are streamed."""

    async def stream_quotes(self, listener: Listener) -> None:
        """Run until cancelled, reconnecting with a back-off."""
