"""Adds a split or a dividend to a simulator. Each takes effect at the open of its ex-date."""

from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from engine.domain.contract import Right, contract_of
from engine.domain.legs import CENT, ZERO, contracts_in
from engine.domain.quantity import Qty, down_to, exact, unsigned
from engine.domain.split import adjusted_contract
from engine.simulator.account import payoff
from engine.simulator.assets import asset_of
from engine.simulator.market import CorporateAction
from engine.simulator.surface import ListedOption

if TYPE_CHECKING:
    from engine.simulator.simulator import Simulator

_PAID_AFTER = timedelta(days=16)


def split(
    sim: "Simulator",
    symbol: str,
    new: int,
    old: int = 1,
    *,
    day: date | None = None,
    announced: bool = True,
    adjusts_account: bool = True,
) -> date:
    """`new` shares for `old`, on `day` or else at the next open. Returns the ex-date.

    Prices and adjusted bars always follow it. One that is not announced is never listed, and an
    account that is not adjusted keeps its old quantities and contracts, as paper accounts may.
    """
    index, ratio = _ex_index(sim, day), Fraction(new, old)
    session = sim.market.timeline[index]
    action = CorporateAction(symbol, index, session.day, session.day, announced, split=ratio)
    sim.market.actions.append(action)
    if adjusts_account:
        sim.schedule(session.open, lambda: _adjust(sim, symbol, ratio))
    return session.day


def dividend(
    sim: "Simulator", symbol: str, usd: float, *, day: date | None = None, announced: bool = True
) -> date:
    """The price drops by it, and a short call with less time value than that is assigned the
    night before. No cash is paid, as on paper. Returns the ex-date."""
    index = _ex_index(sim, day)
    eve, session = sim.market.timeline[index - 1], sim.market.timeline[index]
    kept = 1 - usd / sim.market.spot(symbol)
    paid = session.day + _PAID_AFTER
    sim.market.actions.append(
        CorporateAction(symbol, index, session.day, paid, announced, usd, kept)
    )
    sim.schedule(max(eve.close + timedelta(hours=2), sim.now), lambda: _assign(sim, symbol, usd))
    return session.day


def _ex_index(sim: "Simulator", day: date | None) -> int:
    first = sim.market.timeline.index_by(day - timedelta(1)) + 1 if day else 0
    return max(first, sim.market.index + 1)


def _assign(sim: "Simulator", symbol: str, usd: float) -> None:
    spot = Decimal(str(sim.market.spot(symbol)))
    for held in list(sim.book.holdings):
        call = contract_of(held)
        if call and call.underlying == symbol and call.right is Right.CALL and payoff(call, spot):
            bid, _ = sim.account.prices(held)
            if bid - payoff(call, spot) < usd:
                sim.assign(sim.now, held)


def _adjust(sim: "Simulator", symbol: str, fraction: Fraction) -> None:
    book, ratio = sim.book, Decimal(fraction.numerator) / fraction.denominator
    sim.adjust_orders(symbol, ratio)
    moves: list[tuple[str, str, Qty, Decimal]] = []
    for held, qty in book.holdings.items():
        if held == symbol:
            shares = Decimal(qty) * fraction.numerator / fraction.denominator
            moves.append((held, held, shares, book.cost_usd[held]))
        elif (contract := contract_of(held)) and contract.underlying == symbol:
            after, times = adjusted_contract(contract, ratio)
            moves.append((held, after.symbol, qty * times, book.cost_usd[held]))
    # A leg that has been closed or assigned is still listed.
    for contract in contracts_in({each.symbol for each in book.movements}):
        if contract.underlying == symbol and contract.expiry >= sim.market.today:
            after, times = adjusted_contract(contract, ratio)
            strike, call = float(contract.strike / ratio), contract.right is Right.CALL
            listing = ListedOption(after.symbol, symbol, contract.expiry, call, strike)
            sim.market.adjusted[after.symbol] = listing, float(ratio / times)
    for held, *_ in moves:
        book.move(sim.now, "split", held, -book.holdings[held], ZERO)
        sim.account.last_marks.pop(held, None)
    for _, held, qty, cost_usd in moves:
        book.move(sim.now, "split", held, exact(qty), ZERO)
        book.cost_usd[held] = cost_usd
        if held == symbol and (
            part := unsigned(qty) - down_to(unsigned(qty), asset_of(held).qty_step)
        ):
            # What is finer than the stock trades in is paid in cash.
            price = Decimal(str(sim.market.spot(symbol))).quantize(CENT)
            book.move(sim.now, "split", held, -part if qty > 0 else part, price)
            if held in book.holdings:
                book.holdings[held] = exact(book.holdings[held])
