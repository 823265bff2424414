"""Moves legs to another expiry, up or down the listed strikes, apart, or into another structure."""

from bisect import bisect_left
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import lru_cache

from engine.common.errors import BadInput
from engine.domain.contract import Contract, Right
from engine.domain.legs import Leg, Legs, Side, describe
from engine.domain.market import Chain
from engine.domain.structure import Structure, wings_of

_USUAL_WIDTH = Decimal("0.008")  # of the underlying's price


def shifted(
    legs: Legs, chain: Chain, expiry: date, strikes: int = 0, side: Right | None = None
) -> Legs:
    """Each wing, or only that of one `side`, keeps its widths as nearly as the chain allows."""
    wings = wings_of(legs)
    if side and side not in wings:
        raise BadInput(f"{describe(legs)} has no {side}s.")
    moved: dict[str, str] = {}
    for right, wing in wings.items():
        first = wing[0][0]
        if side not in (None, right):
            if first.expiry != expiry:
                raise BadInput(
                    "That would leave its sides in two expiries, which pounce does not hold. Roll "
                    "both sides, or move this one's strikes in the same expiry."
                )
            continue
        listed = _strikes(chain, first.root, expiry, right)
        at = _nearest(listed, first.strike) + strikes
        if not 0 <= at < len(listed):
            raise BadInput(f"No {right} is quoted {abs(strikes)} strikes from {first.strike:g}.")
        for contract, _ in wing:
            strike = listed[_nearest(listed, contract.strike - first.strike + listed[at])]
            moved[contract.symbol] = Contract(first.root, expiry, right, strike).symbol
    if len(set(moved.values())) < len(moved):
        raise BadInput(f"The strikes of {expiry} are too far apart for its width.")
    return tuple(replace(leg, symbol=moved.get(leg.symbol, leg.symbol)) for leg in legs)


def widened(legs: Legs, chain: Chain, strikes: int, side: Right | None = None) -> Legs:
    """Each wing's outermost leg moves outward, and a butterfly's other wing moves as far."""
    moved: dict[str, str] = {}
    for right, wing in wings_of(legs).items():
        if len(wing) < 2 or side not in (None, right):
            continue
        *inner, body, outer = (contract for contract, _ in wing)
        listed, outward = _strikes(chain, body.root, body.expiry, right), _outward(right)
        at = _nearest(listed, outer.strike) + strikes * outward
        if not 0 <= at < len(listed) or (listed[at] - body.strike) * outward <= 0:
            raise BadInput(
                f"The listed strikes make it no {'wider' if strikes > 0 else 'narrower'}."
            )
        moved[outer.symbol] = replace(outer, strike=listed[at]).symbol
        for each in inner:
            strike = _beyond(listed, body.strike, abs(listed[at] - body.strike), -outward)
            moved[each.symbol] = replace(each, strike=strike).symbol
    if not moved:
        raise BadInput("A single option has no width.")
    return tuple(replace(leg, symbol=moved.get(leg.symbol, leg.symbol)) for leg in legs)


def reshaped(legs: Legs, chain: Chain, structure: Structure) -> Legs:
    """A structure at the first short strike of these legs, and as wide as they are.

    A wing on the other side of the money starts at the option that is nearest in price.
    """
    wing, shape = next(iter(wings_of(legs).values())), structure.shape
    start = next((contract for contract, ratio in wing if ratio < 0), wing[0][0])
    width = abs(wing[-1][0].strike - start.strike) or abs(wing[0][0].strike - start.strike)
    width = width or Decimal(chain.spot) * _USUAL_WIDTH
    made = [Leg(chain.underlying, Side.BUY, shape.shares)] if shape.shares else []
    for right in (start.right,) if len(shape.ratios) > 2 else shape.rights:
        listed, outward = _strikes(chain, start.root, start.expiry, right), _outward(right)
        at = listed[_nearest(listed, start.strike)]
        if right is not start.right and not shape.centred:
            beyond = [each for each in listed if (each - start.strike) * outward > 0]
            at = _priced_as(start, chain, right, beyond if shape.rights[1:] and beyond else listed)
        strikes = [at]
        if len(shape.ratios) > 1:
            strikes.append(_beyond(listed, at, width, outward))
        if len(shape.ratios) > 2:
            strikes.insert(0, _beyond(listed, at, abs(strikes[1] - at), -outward))
        for strike, ratio in zip(strikes, shape.ratios, strict=True):
            symbol = replace(start, right=right, strike=strike).symbol
            made.append(Leg(symbol, Side.BUY if ratio > 0 else Side.SELL, abs(ratio)))
    return tuple(made)


def _outward(right: Right) -> int:
    return 1 if right is Right.CALL else -1


def _beyond(listed: list[Decimal], strike: Decimal, width: Decimal, direction: int) -> Decimal:
    """The listed strike that is about so far from this one, and at least one away."""
    further = [each for each in listed if (each - strike) * direction > 0]
    if not further:
        raise BadInput(f"No strike is quoted {'above' if direction > 0 else 'below'} {strike:g}.")
    return further[_nearest(further, strike + width * direction)]


def _priced_as(option: Contract, chain: Chain, right: Right, strikes: list[Decimal]) -> Decimal:
    def mid(contract: Contract) -> Decimal:
        return quote.mid if (quote := chain.quote(contract)) else Decimal(0)

    price = mid(option)
    return min(strikes, key=lambda at: abs(mid(replace(option, right=right, strike=at)) - price))


def _strikes(chain: Chain, root: str, expiry: date, right: Right) -> list[Decimal]:
    quoted = (each for each in chain.expiries if (each.root, each.expiry) == (root, expiry))
    found = [strike for each in quoted for strike in _as_decimals(each.strip(right).strikes)]
    if not found:
        raise BadInput(f"No {chain.underlying} {right} is quoted for {expiry}.")
    return found


@lru_cache(maxsize=16)
def _as_decimals(strikes: tuple[float, ...]) -> tuple[Decimal, ...]:
    return tuple(Decimal(str(strike)) for strike in strikes)


def _nearest(listed: list[Decimal], strike: Decimal) -> int:
    at = bisect_left(listed, strike)
    near = range(max(at - 1, 0), min(at + 1, len(listed)))
    return min(near, key=lambda each: abs(listed[each] - strike))
