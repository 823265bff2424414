"""A paper broker and its market, behind Alpaca's protocol. Its callers tell it the time."""

from calendar import SATURDAY
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from random import Random
from typing import Any

from engine.brokers.alpaca.wire import Reply, Request
from engine.brokers.protocols import Channel
from engine.common.errors import BadInput
from engine.domain.company_event import EVERY_SYMBOL
from engine.domain.contract import contract_of
from engine.domain.market import Market
from engine.market.sessions import new_york, nyse_calendar
from engine.simulator.account import SimAccount
from engine.simulator.book import Book, Fill, SimOrder
from engine.simulator.clearing import Clearing
from engine.simulator.crypto_fees import CryptoFeeRecords
from engine.simulator.data_api import DataApi
from engine.simulator.exchange import SimExchange
from engine.simulator.expiry_day import Liquidator
from engine.simulator.feeds import Feed, Feeds, QuotePublisher, StreamError
from engine.simulator.file_market import FileMarket
from engine.simulator.market import SimMarket
from engine.simulator.misreports import Misreports
from engine.simulator.news import NewsFeed
from engine.simulator.noise import FREE_FEED, Noise
from engine.simulator.refusals import RateLimit, RequestRefused
from engine.simulator.scenarios import SCENARIOS, Scenario
from engine.simulator.seeded_market import SeededMarket
from engine.simulator.timeline import Scheduler
from engine.simulator.trading_api import TradingApi

OPENING_DAY = date(2026, 6, 8)
_OPENING_TIME = time(10)
_DOWN = "service temporarily unavailable"


class Simulator:
    """A test reaches it through `SimTransport`, or over HTTP through `serving`.

    `small` lists few expiries and strikes, which is quicker, and `noise=None` gives clean quotes.
    Call a method such as `shock` on the event loop that runs the transport or the server, and call
    `advance` before reading `book`, the broker's own record.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        scenario: str | None = None,
        opening: Market | None = None,
        market: SimMarket | None = None,
        account_number: str = "SIM-DEMO",
        day: date = OPENING_DAY,
        small: bool = False,
        cash_usd: int = 100_000,
        noise: Noise | None = FREE_FEED,
    ) -> None:
        """Runs `market`, or the quotes of `opening`, or else opens at 10:00, from `day` on."""
        if scenario is not None and scenario not in SCENARIOS:
            raise BadInput(f"There is no scenario {scenario!r}. Use one of {', '.join(SCENARIOS)}.")
        chosen = SCENARIOS[scenario] if scenario else Scenario("An ordinary day.")
        self.market: SimMarket
        if market is not None:
            self.market = market
        elif opening is None:
            day = nyse_calendar(day, day + timedelta(weeks=1)).sessions[0].day
            day += timedelta(SATURDAY - day.weekday() if chosen.weekend else 0)
            opens_at = new_york(day, _OPENING_TIME)
            self.market = SeededMarket(seed, opens_at, chosen.calm, small, chosen.setups)
        else:
            self.market = FileMarket(seed, opening, chosen.calm)
        self.opens_at = self._down_until = self.market.now
        self._down_message = _DOWN
        self.book = Book(Decimal(cash_usd))
        self.account = SimAccount(account_number, self.book, self.market)
        self.rate_limits = {"trading": RateLimit(), "data": RateLimit()}
        self.match_every = timedelta(seconds=15)  # for resting orders, while nobody asks
        self._scheduler = Scheduler()
        self._failing: dict[str, datetime] = {}
        self._advancing = False
        self._publisher = QuotePublisher(self.market, seed, noise)
        ids = Random(f"{seed} {account_number}")
        self._exchange = SimExchange(
            self.account, self.market, self._publisher, self._scheduler, ids
        )
        self.conduct = self._exchange.conduct
        self._clearing = Clearing(self.account, self.market, self._exchange, self._scheduler)
        if market is None:
            Liquidator(self.account, self.market, self._exchange, self._scheduler)
        else:
            # A history may have one snapshot a day, at the close, which stands for the whole day.
            self.conduct.takes_late_closes, self.conduct.assigns_early = True, False
        self._feeds = Feeds(self.book, self._publisher)
        fees = CryptoFeeRecords(self._scheduler, self._clearing.post)
        self._exchange.observers += [fees.on_order, self._feeds.on_order, self._on_order]
        self._after_first_fill = chosen.after_first_fill
        self._order_late_s = chosen.first_order_late_s
        news = NewsFeed(seed, self.market.today, chosen.setups.halt_feared)
        trading = TradingApi(
            self.account, self.market, self._publisher, self._exchange, self._clearing
        )
        self.misreports = Misreports(trading.rows_of)
        self._apis: dict[str, TradingApi | DataApi] = {
            "trading": trading,
            "data": DataApi(self.market, self._publisher, news),
        }

    @property
    def now(self) -> datetime:
        """The latest time that it has been told."""
        return self.market.now

    def handle(self, request: Request, now: datetime) -> Reply:
        self.advance(now)
        if self.now < self._down_until:
            return Reply(503, {"message": self._down_message})
        if request.method == "GET" and self.now < self._failing.get(request.path, self.now):
            return Reply(500, {"message": "internal server error"})
        allowed, headers = self.rate_limits[request.api].spend(self.now)
        if not allowed:
            return Reply(429, {"message": "too many requests."}, headers)
        try:
            body = self._apis[request.api].answer(request)
        except RequestRefused as refusal:
            return Reply(refusal.reply.status, refusal.reply.body, headers)
        body = self.misreports.applied(request.path, body, self.now)
        if request.method != "GET":
            self.advance(now)
        return Reply(204 if body is None else 200, body, headers)

    def delays(self, request: Request, now: datetime) -> bool:
        """Whether this is the order that a scenario holds up. It arrives later, unanswered."""
        if request.method != "POST" or self._order_late_s is None:
            return False
        self.land_late(now, request, self._order_late_s)
        self._order_late_s = None
        return True

    def advance(self, now: datetime) -> None:
        """Do all that falls due up to `now`, each thing at its own time. Time never runs back."""
        # A scheduled action may call `shock` or the like. No order may be matched before that acts.
        if self._advancing:
            return
        self._advancing = True
        try:
            now = max(now.astimezone(UTC), self.now)
            while self._step_toward(now) < now:
                pass
        finally:
            self._advancing = False

    def release(self) -> None:
        """Let a file's quotes start to move. A seeded market and later calls are unaffected."""
        self.market.release()

    def connect(self, channel: Channel, now: datetime) -> AbstractContextManager[Feed]:
        self.advance(now)
        if self.now < self._down_until:
            raise StreamError(500, _DOWN)
        return self._feeds.connect(channel)

    def poll(self, feed: Feed, now: datetime) -> list[dict[str, Any]]:
        """A connection's next messages: order events since it last asked, or current quotes."""
        self.advance(now)
        return feed.take(self.market.is_open)

    def rest_s(self, feed: Feed, tick_s: float) -> float:
        """How long until the next poll, unless `feed.wake` is set. Idle hours need no ticks."""
        ticking = feed.channel != "orders" or bool(self.book.working)
        if feed.channel == "crypto" or (ticking and self.market.is_open):
            return tick_s
        if feed.channel == "orders" and self._exchange.may_fill:
            return tick_s
        return (min(self._scheduler.next_due, self.market.next_open) - self.now).total_seconds()

    def schedule(self, when: datetime, action: Callable[[], object]) -> None:
        """Run an action, such as one of the methods below, at a market time."""
        self._scheduler.at(when, action)
        self._feeds.wake()

    def shock(
        self, now: datetime, spot_pct: float = 0, vol_pct: float = 0, underlying: str | None = None
    ) -> None:
        """Gap spot and implied volatility by a percentage: one symbol, or all stocks."""
        self.advance(now)
        self.market.shock(underlying or EVERY_SYMBOL, 1 + spot_pct / 100, 1 + vol_pct / 100)
        self._feeds.wake()

    def steer(self, now: datetime, underlying: str, price: float, by: datetime) -> None:
        """Have a stock drift to exactly `price` at the time `by`. Its usual moves go on."""
        self.advance(now)
        self.market.steer(underlying, price, max(by, self.now))
        self._feeds.wake()

    def slide(self, now: datetime, pair: str, pct: float, seconds: float) -> None:
        """Move a crypto pair by a percentage, evenly over some time."""
        self.advance(now)
        self.market.crypto.move(pair, self.now, 1 + pct / 100, seconds)

    def widen(self, now: datetime, symbol: str, pct: float, seconds: float) -> None:
        """Publish a symbol's bid lower by a percentage. Trades and fills are as they were."""
        self.advance(now)
        self._publisher.widen(symbol, 1 - pct / 100, self.now + timedelta(seconds=seconds))
        self._feeds.wake()

    def bad_tick(self, now: datetime, symbol: str, factor: float, seconds: float = 1) -> None:
        """Publish a symbol's prices multiplied by `factor`. Nothing fills or is marked at them."""
        self._scale_quotes(now, symbol, factor, seconds)

    def misquote(
        self, now: datetime, symbol: str, bid: float | None, ask: float | None, seconds: float
    ) -> None:
        """Publish this bid, this ask, or both. Nothing fills or is marked at them."""
        self.advance(now)
        sides = {side: price for side, price in (("bp", bid), ("ap", ask)) if price is not None}
        self._publisher.override(symbol, sides, self.now + timedelta(seconds=seconds))
        self._feeds.wake()

    def go_quiet(self, now: datetime, symbol: str, seconds: float) -> None:
        """Go on publishing a symbol's quote as it is now, with its time. Orders still fill."""
        self.advance(now)
        quote = self._publisher.quote(symbol) or {}
        self._publisher.override(symbol, quote, self.now + timedelta(seconds=seconds))

    def drop_quote(self, now: datetime, symbol: str, seconds: float) -> None:
        """Publish no quote for a symbol, and fill no order in it. Zero seconds restores it."""
        self._scale_quotes(now, symbol, None, seconds)

    def assign(self, now: datetime, symbol: str, qty: int | None = None) -> int:
        """Assign a short option early, wholly unless `qty` is given. Returns how many were."""
        self.advance(now)
        contract, short = contract_of(symbol), -int(self.book.holdings.get(symbol, 0))
        if contract is None or short <= 0:
            return 0
        qty = min(qty or short, short)
        self._clearing.settle(symbol, contract, -qty, "assignment")
        return qty

    def close_leg(self, now: datetime, symbol: str) -> SimOrder | None:
        """The broker cancels the orders in a holding and closes it with an order of its own.

        None if it is not held or the market is closed.
        """
        self.advance(now)
        can = symbol in self.book.holdings and self.market.trades(symbol)
        return self._exchange.close_out(symbol) if can else None

    def adjust_orders(self, symbol: str, ratio: Decimal) -> None:
        """Do to a stock's open orders what the broker does on the day of a split."""
        self._exchange.adjust_for_split(symbol, ratio)

    def transfer(self, now: datetime, usd: float, late_s: float = 0) -> None:
        """Deposit cash, or withdraw it if negative. Its activity is recorded `late_s` later."""
        self.advance(now)
        self._clearing.transfer(self.now, usd, late_s)

    def land_late(self, now: datetime, request: Request, seconds: float) -> None:
        """Have a request arrive long after its sender gave up on it."""
        lands = now + timedelta(seconds=seconds)
        self.schedule(lands, lambda: self.handle(request, lands))

    def reset_account(self, now: datetime, number: str) -> None:
        """Reset the paper account: a new number, its opening cash, and no holdings or orders."""
        self.advance(now)
        for order in list(self.book.working.values()):
            self._exchange.end(order, "canceled")
        self.book.reset()
        self._clearing.reset()
        self.account.number, self.account.last_marks = number, {}
        self.account.last_equity_usd = self.book.cash_usd

    def outage(self, now: datetime, seconds: float, message: str = _DOWN) -> None:
        """Answer every request with a 503 and drop the streams. Orders go on working."""
        self.advance(now)
        self._down_until = self.now + timedelta(seconds=seconds)
        self._down_message = message
        self._feeds.cut(StreamError(500, message))

    def fail(self, now: datetime, path: str, seconds: float) -> None:
        """Answer every read of one endpoint with a 500."""
        self._failing[path] = now + timedelta(seconds=seconds)

    def _step_toward(self, now: datetime) -> datetime:
        market, exchange = self.market, self._exchange
        step = min(now, self._scheduler.next_due)
        if exchange.has_fillable:
            step = min(
                step, market.now + self.match_every if exchange.may_fill else market.next_open
            )
        if step > market.now:
            market.move_to(step)
        self._scheduler.run_due(step)
        if exchange.has_fillable:
            exchange.match()
        return step

    def _scale_quotes(
        self, now: datetime, symbol: str, factor: float | None, seconds: float
    ) -> None:
        self.advance(now)
        self._publisher.scale(symbol, factor, self.now + timedelta(seconds=seconds))
        self._feeds.wake()

    def _on_order(self, _: SimOrder, fill: Fill | None) -> None:
        if fill and (action := self._after_first_fill):
            self._after_first_fill = None
            action(self)
