"""One account's broker in a backtest: it fills orders at once, settles expiries and keeps the cash.

It stands in for the gateway, the order workers and the reconciler, which exist because a real
broker is late and can be wrong.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from decimal import ROUND_CEILING, Decimal
from itertools import chain, repeat

from engine.analysis.backtest.history import Remarks
from engine.analysis.backtest.market import PastData, PastFeed
from engine.analysis.backtest.record import Fills
from engine.common.clock import Clock
from engine.domain.broker import Account, OrderRequest
from engine.domain.calendar import market_day
from engine.domain.client_id import Purpose
from engine.domain.company_event import SPLIT
from engine.domain.instrument import instrument_of
from engine.domain.legs import CENT, ZERO, Legs, in_lowest_terms, mid_price, natural_price
from engine.domain.market import Quote
from engine.domain.order import Order, State
from engine.domain.parked_trade import ParkedTrade
from engine.domain.payoff import payoff_of
from engine.domain.policy import Policy
from engine.domain.position import Adjustment, Closing, FeeInKind, Position
from engine.domain.quantity import Qty
from engine.domain.regroup import at_expiry, with_change
from engine.execution.book import PositionBook
from engine.execution.entries import position_of
from engine.execution.exit_orders import next_part
from engine.market.sessions import last_session
from engine.monitor.monitor import symbols_of
from engine.simulator.assets import FINEST

ACCOUNT = "SIM-BACKTEST"
_OPTIONS_LEVEL = 3
_STOCK_MARGIN = Decimal("0.5")


class PastBroker:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        data: PastData,
        feed: PastFeed,
        book: PositionBook,
        remarks: Remarks,
        equity_usd: int,
        fills: Fills,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._data = data
        self._feed = feed
        self._book = book
        self._remarks = remarks
        self._price = mid_price if fills == "mid" else natural_price
        self._closed_cash_usd = self._last_equity_usd = Decimal(equity_usd)
        self._fees_usd: defaultdict[int, float] = defaultdict(float)  # by open position
        self._stale = True
        self.account: Account | None = None
        self.problems: tuple[str, ...] = ()
        self.account_listeners: list[Callable[[Account], None]] = []

    def age_s(self) -> float:
        return 0

    def begin_step(self, new_day: bool) -> None:
        if new_day and self.account:
            self._last_equity_usd = self.account.equity_usd
        self._stale = True

    async def sync(self, max_age_s: float = 0) -> None:
        self.read_account()

    def read_account(self) -> Account:
        if self.account and not self._stale:
            return self.account
        held = self._book.open.values()
        self._feed.follow({symbol for each in held for symbol in symbols_of(each)})
        cash_usd, worth_usd, tied_usd = self._closed_cash_usd, ZERO, ZERO
        for each in held:
            cash_usd += each.pnl_usd - self.fees_usd(each)
            worth_usd += self._worth_usd(each)
            if each.shares and not each.instrument.round_the_clock:
                tied_usd -= _STOCK_MARGIN * each.shares * self._feed.quotes[each.underlying].mid
        power_usd = max(cash_usd - tied_usd - self._collateral_usd(), ZERO)
        free_usd = max(min(cash_usd, power_usd), ZERO)
        equities = (cash_usd + worth_usd).quantize(CENT), self._last_equity_usd
        powers = power_usd, free_usd, free_usd, cash_usd
        self.account = Account(ACCOUNT, "ACTIVE", False, _OPTIONS_LEVEL, *equities, *powers)
        self._stale = False
        for listener in self.account_listeners:
            listener(self.account)
        return self.account

    def _collateral_usd(self) -> Decimal:
        """Positions in one underlying offset each other, as they do at the broker."""
        held: defaultdict[str, dict[str, Qty]] = defaultdict(dict)
        for position in self._book.open.values():
            own = held[position.underlying]
            own |= {symbol: own.get(symbol, 0) + qty for symbol, qty in position.held.items()}
        return sum((payoff_of(each).collateral_usd or ZERO for each in held.values()), ZERO)

    def _worth_usd(self, position: Position, share_price: str = "mid") -> Decimal:
        """Options at the touch, as the broker marks them, though never outside their payoff."""
        quotes, worth_usd = self._feed.quotes, ZERO
        for symbol, qty in position.held.items():
            quote, instrument = quotes[symbol], instrument_of(symbol)
            price: Decimal = getattr(quote, share_price)
            if instrument.contract:
                price = quote.bid if qty > 0 else quote.ask
                if quote.at < (spot := quotes[position.underlying]).at:
                    price = max(price, instrument.expiry_price(spot.mid))
            worth_usd += qty * instrument.multiplier * price
        payoff = payoff_of(position.held)
        return _between(worth_usd, payoff.min_value_usd, payoff.max_value_usd)

    def proceeds_usd(self, position: Position) -> Decimal:
        """What closing it at the last touch would bring in."""
        return position.proceeds_usd(self._worth_usd(position, "bid"))

    def fees_usd(self, position: Position) -> Decimal:
        """Those that are billed to the account. Fees in kind are in the position's own figures."""
        return Decimal(f"{self._fees_usd[position.id]:.2f}")

    async def open(self, trade: ParkedTrade) -> Order | None:
        """Open or roll a position, whole."""
        proposal, now = trade.proposal, self._clock.now()
        if natural_price(proposal.traded_legs, proposal.quotes) > proposal.worst_price:
            text = f"#{trade.id} {trade.decision.title}: the natural price is past its worst price"
            self._remarks.add("unfilled", market_day(now), text)
            return None
        plan = self._policy().strategy(trade.decision.lane).exit_plan
        position = self._book.open.get(trade.position_id) or position_of(trade, now, plan)
        if trade.rolled or len(proposal.steps) > 1:
            position = with_change(position, trade.change, now).with_entry_ended("")
        purpose = trade.change.purpose
        for step in proposal.steps:
            request = OrderRequest("", step.legs, proposal.qty * step.size, None, True, step.closes)
            price = self._price(step.legs, proposal.quotes)
            position = self._filled(position, request, price, purpose, purpose.value)
        if fee := position.instrument.fee_in_kind:
            fee_qty = (position.entered_qty * fee).quantize(FINEST, ROUND_CEILING)
            position = replace(position, kept=FeeInKind(fee_qty, position.entered_qty, now))
        self._book.put(position)
        return position.orders[-1]

    def work_exits(self) -> None:
        for position in [each for each in self._book.open.values() if each.closing]:
            self._work_exit(position)

    def _work_exit(self, position: Position) -> None:
        """Fill the orders of its exit, as far as there are quotes."""
        while closing := position.closing:
            quotes = self._feed.fresh(position.held)
            part = next_part(position, closing.keep_qty, quotes, 0, closing.keep)
            if part is None:
                break
            legs, qty = in_lowest_terms(*part)
            if (price := self._exit_price(legs, quotes)) is None:
                return
            request = OrderRequest("", legs, qty, None, opening=False)
            self._book.put(self._filled(position, request, price, closing.purpose, closing.rule))
            position = self._book.open[position.id]
        if position.closing and position.closing.keep_qty:
            self._book.put(replace(position, closing=None))
        elif position.closing and position.asset and position.held:
            bid = self._feed.quotes[position.underlying].bid
            dust = Adjustment.at("dust", position.underlying, -position.qty, bid)
            self._close(replace(position, adjustments=(*position.adjustments, dust)))
        elif not position.held:
            self._close(position)

    def close_before_split(self, position: Position) -> None:
        """Later quotes are of other contracts, so what no order can close goes at its marks."""
        closing = Closing(SPLIT, Purpose.EXIT, self._clock.now())
        self._book.put(position := replace(position, closing=closing))
        self._work_exit(position)
        if left := self._book.open.get(position.id):
            cash_usd = chain([self.proceeds_usd(left)], repeat(ZERO))
            moves = (Adjustment(SPLIT, s, -qty, next(cash_usd)) for s, qty in left.held.items())
            self._close(replace(left, adjustments=(*left.adjustments, *moves)))
            self._stale = True

    def _exit_price(self, legs: Legs, quotes: Mapping[str, Quote]) -> Decimal | None:
        """None without quotes, or while they ask for more than holding to expiry can cost."""
        if any(leg.symbol not in quotes for leg in legs):
            return None
        price, (lowest, highest) = self._price(legs, quotes), payoff_of(legs).price_bounds
        return None if highest is not None and price > highest else _between(price, lowest, None)

    def _filled(
        self, position: Position, request: OrderRequest, price: Decimal, purpose: Purpose, rule: str
    ) -> Position:
        now, quotes = self._clock.now(), self._feed.fresh(leg.symbol for leg in request.legs)
        for leg in request.legs if not position.instrument.fee_in_kind else ():
            each, qty = (
                self._price((leg,), quotes) / leg.signed_ratio,
                leg.signed_ratio * request.qty,
            )
            self._fees_usd[position.id] += leg.instrument.fee_usd(float(each), float(qty))
        request = replace(request, client_id=str(len(position.orders)))
        fill = Order(request, purpose, rule, now, now, state=State.FILLED)
        self._stale = True
        return position.with_order(replace(fill, filled_qty=request.qty, filled_price=price))

    def settle(self, until: datetime) -> None:
        """Settle the options that expire before a moment."""
        for position in list(self._book.open.values()):
            expiry = position.expiry
            if expiry is None or expiry > until.date():
                continue
            session = last_session(expiry)
            if session.close <= until:
                price = self._data.settlement(position.contracts[0], session.day)
                self._book.put(position := at_expiry(position, price))
                self._stale = True
                if not position.held:
                    self._close(position, session.close)

    def _close(self, position: Position, at: datetime | None = None) -> None:
        self._book.put(replace(position, closed_at=at or self._clock.now()))
        self._closed_cash_usd += position.pnl_usd - self.fees_usd(position)
        del self._fees_usd[position.id]


def _between(value: Decimal, low: Decimal | None, high: Decimal | None) -> Decimal:
    value = value if low is None else max(value, low)
    return value if high is None else min(value, high)
