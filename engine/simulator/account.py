"""What the account is worth, and what it can still afford."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache

from engine.domain.contract import SHARES_PER_CONTRACT, Contract, Right, contract_of
from engine.domain.legs import ZERO, Side
from engine.domain.quantity import Qty
from engine.domain.ticker import root_of
from engine.simulator.assets import FINEST, is_crypto, multiplier_of, price_step
from engine.simulator.book import Book, Ticket
from engine.simulator.market import SimMarket

STOCK_MARGIN = Decimal("0.5")


class SimAccount:
    def __init__(self, number: str, book: Book, market: SimMarket) -> None:
        self.number = number
        self.book = book
        self._market = market
        self.options_level = 3
        self.last_equity_usd = book.cash_usd
        self.last_marks: dict[str, Decimal] = {}

    def prices(self, symbol: str) -> tuple[Decimal, Decimal]:
        """The true bid and ask."""
        bid, ask = self._market.quote(symbol) or (0, 0)
        return Decimal(str(bid)), Decimal(str(ask))

    def natural_prices(self, ticket: Ticket) -> list[Decimal]:
        return [self.prices(leg.symbol)[leg.side is Side.BUY] for leg in ticket.legs]

    def mark(self, symbol: str) -> Decimal:
        """An option is marked where it could be closed: a long at the bid, a short at the ask."""
        bid, ask = self.prices(symbol)
        if contract_of(symbol):
            return ask if self.book.holdings.get(symbol, 0) < 0 else bid
        mid = (bid + ask) / 2
        return mid.quantize(FINEST if is_crypto(symbol) else price_step(symbol, mid))

    def exercise_value(self, contract: Contract) -> Decimal:
        """What exercising it now would pay a share."""
        return payoff(contract, Decimal(f"{self._market.settlement(contract):.2f}"))

    def values_usd(self) -> dict[str, Decimal]:
        return {
            symbol: qty * multiplier_of(symbol) * self.mark(symbol)
            for symbol, qty in self.book.holdings.items()
        }

    def equity_usd(self) -> Decimal:
        return self.book.cash_usd + sum(self.values_usd().values())

    def available(self, symbol: str) -> Qty:
        """What can still be closed. Shares behind a call, sold or on offer, cannot."""
        free = self.book.available(symbol)
        if free <= 0 or contract_of(symbol):
            return free
        calls = unspread_calls(self.after_working_sales()).get(root_of(symbol), 0)
        return max(free - SHARES_PER_CONTRACT * calls, 0)

    def after_working_sales(self) -> Mapping[str, Qty]:
        """Any working order may fill or not, so only those that would take cover away count."""
        held = self.book.holdings
        for order in self.book.working.values():
            if len(order.ticket.legs) == 1 and order.ticket.legs[0].side is Side.SELL:
                held = merged(held, order.ticket.changes(order.left_qty))
        return held

    def margin_usd(self) -> Decimal:
        return option_margin_usd(self.book.holdings)

    def buying_power_usd(self) -> Decimal:
        """The buying power for options and crypto, which have no margin. Stocks get twice this."""
        free = self.book.cash_usd - self.margin_usd()
        for symbol in filter(self._market.lists, self.book.holdings):
            worth = self.book.holdings[symbol] * self.mark(symbol)
            free += 0 if is_crypto(symbol) else worth - STOCK_MARGIN * abs(worth)
        for order in self.book.working.values():
            free -= max(self.cost_basis_usd(order.ticket, order.left_qty), ZERO)
        return max(free, ZERO)

    def cost_basis_usd(self, ticket: Ticket, qty: Qty) -> Decimal:
        """The buying power that an order takes. One that only reduces risk takes none."""
        price = ticket.limit
        if price is None:
            price = net_price(ticket, self.natural_prices(ticket))
        opening = any(leg.opening for leg in ticket.legs)
        if contract_of(ticket.legs[0].symbol) is None:
            share = 1 if is_crypto(ticket.legs[0].symbol) else STOCK_MARGIN
            return share * abs(price) * qty if opening else ZERO
        if len(ticket.legs) == 1:
            price = max(price, ZERO)  # A put's own premium does not help to secure it.
        added_usd = option_margin_usd(merged(self.book.holdings, ticket.changes(qty)))
        added_usd -= self.margin_usd()
        return added_usd + price * qty * SHARES_PER_CONTRACT if opening or added_usd > 0 else ZERO


def net_price(ticket: Ticket, prices: list[Decimal]) -> Decimal:
    each = zip(ticket.legs, prices, strict=True)
    return sum((leg.side.sign * leg.ratio * price for leg, price in each), ZERO)


def merged(holdings: Mapping[str, Qty], changes: Mapping[str, Qty]) -> dict[str, Qty]:
    return {**holdings, **{s: holdings.get(s, 0) + qty for s, qty in changes.items()}}


def option_margin_usd(holdings: Mapping[str, Qty]) -> Decimal:
    """The worst loss at each expiry, before premium. Calls that shares must cover take none."""
    expiries: defaultdict[tuple[str, date], dict[Contract, Qty]] = defaultdict(dict)
    unspread = unspread_shorts(holdings)
    options = ((each, qty) for symbol, qty in holdings.items() if (each := contract_of(symbol)))
    for contract, qty in sorted(options, key=lambda held: held[0].strike):
        key = contract.root, contract.expiry, contract.right
        covered = min(unspread.get(key, 0), -qty) if qty < 0 and key[2] is Right.CALL else 0
        if covered:
            unspread[key] -= covered
        expiries[contract.root, contract.expiry][contract] = qty + covered
    return sum((_worst_loss_usd(tuple(held.items())) for held in expiries.values()), ZERO)


@lru_cache(maxsize=32)
def _worst_loss_usd(held: tuple[tuple[Contract, Qty], ...]) -> Decimal:
    """The payoff is straight between strikes, so its lowest point is at a strike or at zero."""
    spots = ZERO, *(contract.strike for contract, _ in held)
    values = (sum((qty * payoff(each, spot) for each, qty in held), ZERO) for spot in spots)
    return max(-SHARES_PER_CONTRACT * min(values), ZERO)


def payoff(contract: Contract, spot: Decimal) -> Decimal:
    """What exercise pays a share. The engine's own function is not used, since this checks it."""
    depth = spot - contract.strike
    return max(depth if contract.right is Right.CALL else -depth, ZERO)


def unspread_shorts(holdings: Mapping[str, Qty]) -> dict[tuple[str, date, Right], Qty]:
    """How many short options have no long one of their root, expiry and right."""
    net: defaultdict[tuple[str, date, Right], Qty] = defaultdict(int)
    for symbol, qty in holdings.items():
        if contract := contract_of(symbol):
            net[contract.root, contract.expiry, contract.right] += qty
    return {key: -qty for key, qty in net.items() if qty < 0}


def unspread_calls(holdings: Mapping[str, Qty]) -> dict[str, Qty]:
    """By root, the short calls that only shares can cover."""
    calls: defaultdict[str, Qty] = defaultdict(int)
    for (root, _, right), count in unspread_shorts(holdings).items():
        if right is Right.CALL:
            calls[root] += count
    return calls
