"""Which order closes the next part of a position, and at what price."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal

from engine.domain.contract import contract_of
from engine.domain.instrument import Asset
from engine.domain.legs import (
    CENT,
    Leg,
    Legs,
    Side,
    closing,
    contracts_in,
    natural_price,
    on_tick,
    quoted,
    tick_of,
)
from engine.domain.market import Quote
from engine.domain.payoff import payoff_of
from engine.domain.position import Position
from engine.domain.quantity import Qty, exact, unsigned

STEP = Decimal("0.02")
SPOT_STEP = Decimal("0.001")  # of the price


def next_part(
    position: Position,
    keep_qty: Qty,
    quotes: Mapping[str, Quote],
    tries: int,
    keep: tuple[str, ...] = (),
) -> tuple[Legs, Qty] | None:
    """The legs and quantity to close next, or None if nothing can be. `keep` stays held.

    The order leaves no short uncovered: lone short options, then whole spreads, then shares, then
    lone long options. A long option that nobody bids for is left until somebody does.
    """
    if position.asset and position.intact:
        sold_qty = position.sellable(exact(position.qty - keep_qty))
        return (closing(position.legs), sold_qty) if sold_qty else None

    def bid_for(leg: Leg) -> bool:
        return leg.side is Side.BUY or leg.symbol not in quotes or quotes[leg.symbol].bid > 0

    parts: list[tuple[Legs, Qty]] = [
        ((Leg(symbol, Side.BUY if qty < 0 else Side.SELL),), unsigned(qty))
        for symbol, qty in sorted(
            position.loose.items(), key=lambda each: bool(contract_of(each[0]))
        )
        if symbol not in keep
    ]
    shorts = [part for part in parts if part[0][0].side is Side.BUY and are_options(part[0])]
    rest = [part for part in parts if part not in shorts and bid_for(part[0][0])]
    # No order takes both options and shares. Shares are loose once their call is bought back.
    legs = tuple(leg for leg in position.legs_to_close if leg.symbol not in keep)
    if not keep_qty and (tries or len(legs) == 1):
        # A spread with a zero bid in it gets one try whole, and then its shorts go without it.
        legs = tuple(filter(bid_for, legs))
    spreads = [(legs, position.qty - keep_qty)] if legs and position.qty > keep_qty else []
    return next(iter(shorts + spreads + rest), None)


def are_options(legs: Legs) -> bool:
    return all(contract_of(leg.symbol) for leg in legs)


def _with_far_wings(legs: Legs, opened: Legs) -> Legs:
    """A spread's legs, and any long option left out beside one that is sold, as in a butterfly."""
    whole, buys = closing(opened), any(leg.side is Side.BUY for leg in legs)
    if not (buys and set(legs) < set(whole) and are_options(whole)):
        return legs
    rights = {leg: contract.right for leg in whole if (contract := contract_of(leg.symbol))}
    sold = {rights[leg] for leg in legs if leg.side is Side.SELL}
    return tuple(leg for leg in whole if leg in legs or rights[leg] in sold)


def width_of(legs: Legs, opened: Legs = ()) -> Decimal | None:
    """The worst net price worth paying to close a spread with these legs.

    For a credit spread it is the width, which is the most that holding it to expiry can cost. A
    debit spread cannot expire below zero, so its bound is a cent, since no limit is ever zero. A
    wing whose long leg was left out because it has no bid is nearly worthless, and does not count.
    The rest of a butterfly has the bound of the whole, whose legs are `opened`.
    """
    legs = _with_far_wings(legs, opened)
    rights = [contract.right for contract in contracts_in(leg.symbol for leg in legs)]
    wings = tuple(leg for leg, right in zip(legs, rights, strict=False) if rights.count(right) > 1)
    _, highest = payoff_of(wings).price_bounds
    if highest == 0:
        return CENT if wings == legs else None
    return highest


def exit_limit(
    legs: Legs,
    quotes: Mapping[str, Quote],
    tries: int,
    limit_tries: int,
    asset: Asset | None = None,
    past_width: bool = False,
    opened: Legs = (),
) -> Decimal | None:
    """The net limit price, further past the natural price at each try. None is a market order."""
    if tries >= limit_tries:
        return None
    width = width_of(legs, opened)
    if not quoted(legs, quotes):
        return width
    natural = natural_price(legs, quotes)
    step = abs(natural) * SPOT_STEP if asset else STEP
    price = on_tick(legs, natural + step * (tries + 1), ROUND_CEILING, asset)
    if all(leg.side is Side.SELL for leg in legs):
        return min(price, -tick_of(legs, price, asset))
    lowest, _ = payoff_of(legs).price_bounds
    if lowest is not None:  # A limit that asks for more than the legs can be worth never fills.
        price = max(price, lowest)
    return (price if width is None or past_width else min(price, width)) or CENT
