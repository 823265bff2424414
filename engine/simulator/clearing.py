"""What happens after trades: fees, expiry, exercise and assignment, and the record of them."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import ROUND_CEILING, Decimal
from typing import Any

from engine.domain.calendar import NEW_YORK, market_day
from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right, contract_of
from engine.domain.legs import CENT, ZERO, Side
from engine.domain.ticker import settles_in_cash
from engine.market.sessions import new_york
from engine.simulator.account import SimAccount
from engine.simulator.assets import is_crypto, multiplier_of
from engine.simulator.book import Cause, Fill, SimOrder, market_close
from engine.simulator.exchange import LATE_CLOSE, SimExchange
from engine.simulator.market import SimMarket
from engine.simulator.shapes import fill_activities, plain, stamp
from engine.simulator.timeline import Scheduler

# From Alpaca's fee schedule of 2026-09-01: dollars a contract or a share, and if only on sales.
_OPTION_FEES = {
    "OCC": (Decimal("0.025"), False),
    "ORF": (Decimal("0.015"), False),
    "CAT": (Decimal("0.0003"), False),
    "TAF": (Decimal("0.00329"), True),
}
_STOCK_FEES = {"CAT": (Decimal("0.000003"), False), "TAF": (Decimal("0.000195"), True)}
_SEC_SHARE_OF_SALES = Decimal("0.0000206")
_ACTIVITY_TYPES = {"expiry": "OPEXP", "exercise": "OPEXC", "assignment": "OPASN"}
_NEW_DAY = time(4)
_SETTLEMENT = "cash-settlement-"


def fees_of(order: SimOrder, fill: Fill) -> dict[str, Decimal]:
    """A fill's fees by name, unrounded. Crypto is charged elsewhere, and settlements are free."""
    fees_usd: defaultdict[str, Decimal] = defaultdict(Decimal)
    if is_crypto(order.ticket.legs[0].symbol) or order.client_id.startswith(_SETTLEMENT):
        return fees_usd
    for leg, price in zip(order.ticket.legs, fill.prices, strict=True):
        qty, selling = fill.qty * leg.ratio, leg.side is Side.SELL
        schedule = _OPTION_FEES if contract_of(leg.symbol) else _STOCK_FEES
        for name, (rate, only_sales) in schedule.items():
            if selling or not only_sales:
                fees_usd[name] += rate * qty
        if selling:
            fees_usd["REG"] += _SEC_SHARE_OF_SALES * price * qty * multiplier_of(leg.symbol)
    return fees_usd


class Clearing:
    def __init__(
        self, account: SimAccount, market: SimMarket, exchange: SimExchange, scheduler: Scheduler
    ) -> None:
        self.activities: list[tuple[datetime, dict[str, Any]]] = []
        self.accrued_fees_usd: defaultdict[str, Decimal] = defaultdict(Decimal)
        self._unposted: list[dict[str, Any]] = []
        self._account = account
        self._book = account.book
        self._market = market
        self._exchange = exchange
        self._scheduler = scheduler
        exchange.observers.append(self._on_order)
        scheduler.at(max(market.now, market.session.close + LATE_CLOSE), self._close_day)

    def settle(self, symbol: str, contract: Contract, qty: int, cause: Cause) -> None:
        """Take `qty`, signed as it is held, off the book. Exercise and assignment move shares."""
        now, group = self._market.now, self._exchange.new_id()
        self._exchange.cancel_all_on(symbol)
        self._book.move(now, cause, symbol, -qty, ZERO)
        self._post_next_day(
            _ACTIVITY_TYPES[cause], ZERO, symbol=symbol, qty=str(-qty), group_id=group
        )
        if cause == "expiry":
            return
        # After an uneven split a contract delivers another number of shares, for the same cash.
        each = round(SHARES_PER_CONTRACT * self._market.deliverable(symbol))
        shares = qty * each * (1 if contract.right is Right.CALL else -1)
        stock = self._market.underlying_of(contract)
        price = contract.strike * SHARES_PER_CONTRACT / each
        self._exchange.cancel_all_on(stock)
        self._book.move(now, cause, stock, shares, price)
        trade = {"symbol": stock, "qty": str(shares), "price": plain(price), "group_id": group}
        self._post_next_day("OPTRD", -shares * price, **trade)

    def reset(self) -> None:
        """Forget the account's activities and the fees that it owes."""
        self.activities.clear()
        self.accrued_fees_usd.clear()
        self._unposted.clear()

    def _on_order(self, order: SimOrder, fill: Fill | None) -> None:
        if fill is None:
            return
        for row in fill_activities(order, fill):
            self.post(row)
        for name, fee_usd in fees_of(order, fill).items():
            self.accrued_fees_usd[name] += fee_usd

    def _close_day(self) -> None:
        market = self._market
        self._expire_options()
        if self._exchange.conduct.assigns_early:
            self._assign_early()
        for name, accrued_usd in self.accrued_fees_usd.items():
            fee_usd = accrued_usd.quantize(CENT, ROUND_CEILING)
            self._book.fees_usd += fee_usd
            self._post_next_day("FEE", -fee_usd, activity_sub_type=name)
        self.accrued_fees_usd.clear()
        following = market.timeline[market.index + 1]
        self._scheduler.at(new_york(following.day, _NEW_DAY), self._start_day)
        self._scheduler.at(following.close + LATE_CLOSE, self._close_day)

    def _expire_options(self) -> None:
        market = self._market
        ordered = [leg.symbol for order in self._book.working.values() for leg in order.ticket.legs]
        for symbol in (*self._book.holdings, *ordered):
            contract = contract_of(symbol)
            if contract is None or market.timeline.index_by(contract.expiry) > market.index:
                continue
            self._exchange.cancel_all_on(symbol)
            if qty := int(self._book.holdings.get(symbol, 0)):
                worth = self._account.exercise_value(contract)
                if worth < CENT:
                    self.settle(symbol, contract, qty, "expiry")
                elif settles_in_cash(contract.root):
                    self._settle_in_cash(symbol, qty, worth)
                else:
                    self.settle(symbol, contract, qty, "exercise" if qty > 0 else "assignment")

    def _assign_early(self) -> None:
        """The holder of a put exercises it once it has less than a cent of time value."""
        for symbol, qty in list(self._book.holdings.items()):
            put = contract_of(symbol)
            if put and qty < 0 and put.right is Right.PUT and not settles_in_cash(put.root):
                worth = self._account.exercise_value(put)
                if worth and ZERO < sum(self._account.prices(symbol)) / 2 < worth + CENT:
                    self.settle(symbol, put, int(qty), "assignment")

    def _settle_in_cash(self, symbol: str, qty: int, worth: Decimal) -> None:
        """An index has no shares. It is booked as the broker's own closing trade, at its payoff."""
        ticket = replace(market_close(symbol, qty, abs(qty)), client_id=_SETTLEMENT + symbol)
        self._exchange.fill(self._exchange.accept(ticket, "broker"), abs(qty), [worth])

    def _start_day(self) -> None:
        """Prices still stand at the close. On paper, all but fills are posted only now."""
        account = self._account
        account.last_equity_usd = account.equity_usd()
        account.last_marks = {symbol: account.mark(symbol) for symbol in self._book.holdings}
        for row in self._unposted:
            self.post({**row, "created_at": stamp(self._market.now)})
        self._unposted.clear()

    def _post_next_day(self, kind: str, net_usd: Decimal, **details: str) -> None:
        row = {"activity_type": kind, "date": str(self._market.today), "status": "executed"}
        self._unposted.append({**row, "net_amount": plain(net_usd), **details})

    def transfer(self, now: datetime, usd: float, late_s: float) -> None:
        """Deposit cash, or withdraw it if `usd` is negative."""
        amount_usd, posted_at = Decimal(str(usd)), now + timedelta(seconds=late_s)
        self._book.transfers_usd += amount_usd
        row = {
            "activity_type": "CSD" if usd > 0 else "CSW",
            "date": str(market_day(now)),
            "created_at": stamp(posted_at),
            "net_amount": plain(amount_usd),
            "status": "executed",
        }
        self._scheduler.at(posted_at, lambda: self.post(row))

    def post(self, row: dict[str, Any]) -> None:
        now = self._market.now
        local = f"{now.astimezone(NEW_YORK):%Y%m%d%H%M%S%f}"[:-3]
        self.activities.append((now, {"id": f"{local}::{self._exchange.new_id()}", **row}))
