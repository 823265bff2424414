"""Alpaca's last hour of an expiry: when it stops taking orders, and what it closes itself."""

from collections import defaultdict
from datetime import datetime, timedelta

from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right, contract_of
from engine.domain.legs import ZERO
from engine.domain.quantity import Qty
from engine.domain.ticker import settles_in_cash
from engine.simulator.account import SimAccount
from engine.simulator.assets import INDEX_FUNDS
from engine.simulator.exchange import SimExchange
from engine.simulator.market import SimMarket
from engine.simulator.timeline import Scheduler

_CUT_OFF, _FUND_CUT_OFF = timedelta(minutes=45), timedelta(minutes=30)
_LIQUIDATION_AFTER = timedelta(minutes=15)
_CHECK_EVERY = timedelta(minutes=5)


def cut_off(underlying: str, close: datetime) -> datetime:
    """When orders stop in options that expire at `close`."""
    return close - (_FUND_CUT_OFF if underlying in INDEX_FUNDS else _CUT_OFF)


class Liquidator:
    """Closes expiring options in the money whose shares the account could not pay for or deliver.

    The other expiring options of that underlying and right go with them, so that none is uncovered.
    """

    def __init__(
        self, account: SimAccount, market: SimMarket, exchange: SimExchange, scheduler: Scheduler
    ) -> None:
        self._account = account
        self._market = market
        self._exchange = exchange
        self._scheduler = scheduler
        self._check_from(market.order_index)

    def _check_from(self, index: int) -> None:
        start = self._market.timeline[index].close - _CUT_OFF + _LIQUIDATION_AFTER
        self._scheduler.at(max(start, self._market.now), self._check)

    def _check(self) -> None:
        market, expiring = self._market, self._expiring()
        for (underlying, _), held in expiring.items() if self._exchange.conduct.liquidates else ():
            due = market.now >= cut_off(underlying, market.session.close) + _LIQUIDATION_AFTER
            if due and not self._can_settle(underlying, held):
                for contract in sorted(held, key=held.__getitem__):
                    if held[contract] < 0 or self._account.prices(contract.symbol)[0]:
                        self._exchange.close_out(contract.symbol)
        if expiring and market.now + _CHECK_EVERY < market.session.close:
            self._scheduler.at(market.now + _CHECK_EVERY, self._check)
        else:
            self._check_from(market.index + 1)

    def _expiring(self) -> dict[tuple[str, Right], dict[Contract, Qty]]:
        found: defaultdict[tuple[str, Right], dict[Contract, Qty]] = defaultdict(dict)
        for symbol, qty in self._account.book.holdings.items():
            each = contract_of(symbol)
            if each and each.expiry == self._market.today and not settles_in_cash(each.root):
                found[self._market.underlying_of(each), each.right][each] = qty
        return found

    def _can_settle(self, underlying: str, held: dict[Contract, Qty]) -> bool:
        """Each side must stand alone, since one leg of a spread can end out of the money."""
        book, cost_usd, delivered = self._account.book, ZERO, ZERO
        for contract, qty in held.items():
            if self._account.exercise_value(contract):
                shares = SHARES_PER_CONTRACT * (qty if contract.right is Right.CALL else -qty)
                cost_usd += max(shares, 0) * contract.strike
                delivered += max(-shares, 0)
        can_pay = cost_usd <= max(book.cash_usd, ZERO)
        return can_pay and delivered <= max(book.holdings.get(underlying, 0), 0)
