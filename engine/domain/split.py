"""What a split makes of contracts and of a position. A ratio is new shares for one old."""

from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal
from string import digits

from engine.domain.contract import Contract, underlying_of
from engine.domain.legs import CENT, ZERO, contracts_in
from engine.domain.order import Order
from engine.domain.position import Adjustment, Position
from engine.domain.quantity import exact
from engine.domain.ticker import stock_of

_FOR_ONE = tuple(map(Decimal, (*range(2, 51), 60, 70, 75, 80, 100, 150, 200, 250)))
_UNEVEN = tuple(Decimal(new) / old for new, old in ((3, 2), (4, 3), (5, 4), (5, 3), (5, 2), (7, 2)))
USUAL_RATIOS = tuple(each for ratio in (*_FOR_ONE, *_UNEVEN) for each in (ratio, 1 / ratio))
_FINE = Decimal("0.00001")  # of a share


def adjusted_contract(contract: Contract, ratio: Decimal) -> tuple[Contract, int]:
    """As the OCC adjusts it, and how many contracts each becomes.

    A split of some shares for one divides the strike. Any other changes what the contract
    delivers, and marks that by a digit on its root.
    """
    if ratio % 1:
        return replace(contract, root=f"{contract.root}1"), 1
    strike = (contract.strike / ratio).quantize(CENT, ROUND_HALF_UP)
    return replace(contract, strike=strike), int(ratio)


def splits_into(old: Decimal, ratio: Decimal, new: Decimal) -> bool:
    """Whether `old` shares become `new`, with or without cash in place of a part of a share."""
    shares = round(old * ratio, 6)
    return abs(shares - new) < _FINE or int(shares) == new


def stock_behind(symbol: str) -> str:
    """Its underlying, or the stock that an adjusted root such as GME1 stands for."""
    return stock_of(underlying_of(symbol).rstrip(digits))


def in_new_units(position: Position, ratio: Decimal) -> Position:
    """The position after the broker has applied a split, with per-unit figures rescaled."""

    def new(old: float | None) -> float | None:
        return None if old is None else old / float(ratio)

    signal, closing, scale = position.signal, position.closing, float(ratio)
    if signal:
        price, atr, stop = (each / scale for each in (signal.price, signal.atr, signal.stop))
        signal = replace(signal, price=price, atr=atr, stop=stop, target=new(signal.target))
    held_ratio = position.held_ratio * ratio
    return replace(
        position,
        signal=signal,
        closing=closing and replace(closing, keep_qty=int(closing.keep_qty * ratio)),
        peak_usd=new(position.peak_usd),
        floor_usd=new(position.floor_usd),
        net_share_price=position.net_share_price and position.net_share_price / ratio,
        held_ratio=held_ratio,
        # The price may have been seen to split already, days before the account was adjusted.
        price_ratio=held_ratio if position.unadjusted_ratio == 1 else position.price_ratio,
    )


def with_split_shown_by(position: Position, stop: Order) -> Position:
    """A stop is for more shares than are held only if the broker has adjusted it for a split.

    That is booked before the stop's first fill, which would otherwise read as a short sale.
    """
    sale = stop.request.legs
    # An older copy of the ledger can learn of later sales before it learns of the stop's.
    later = sum(o.filled_qty for o in position.orders if o.at > stop.at and o.request.legs == sale)
    old, qty = position.shares + later, stop.request.qty
    whole = int(old)
    if not (0 < whole <= old < qty and position.instrument.has_corporate_actions):
        return position
    ratio = next((r for r in USUAL_RATIOS if int(round(whole * r, 9)) == qty), Decimal(qty) / whole)
    new = round(old * ratio, 9)
    change = Adjustment(
        "split",
        position.underlying,
        exact(position.instrument.fit(new, position.asset) - old),
        ZERO,
    )
    position = position if position.contracts else in_new_units(position, ratio)
    return replace(position, adjustments=(*position.adjustments, change))


def with_contracts(position: Position, ratio: Decimal) -> Position:
    """The position with its contracts replaced by the adjusted ones."""
    after = {each.symbol: adjusted_contract(each, ratio) for each in position.contracts}
    legs = (
        replace(leg, symbol=after[leg.symbol][0].symbol) if leg.symbol in after else leg
        for leg in position.legs
    )
    # A position that has only shares for legs may still hold a call that it has just sold.
    contract, times = adjusted_contract(contracts_in((*after, *position.held))[0], ratio)
    if position.closing and contract.underlying != position.underlying:
        # Its shares no longer match any call that could be sold on them.
        position = replace(position, closing=replace(position.closing, keep=(), keep_qty=0))
    position = replace(position, legs=tuple(legs), underlying=contract.underlying)
    return in_new_units(position, Decimal(times))
