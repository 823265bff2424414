"""How an option's price can move, and where it can lie, given its underlying and its neighbours."""

from collections.abc import Mapping

import numpy as np

from engine.domain.contract import Contract, Right
from engine.domain.legs import contracts_in
from engine.domain.market import Quote
from engine.pricing import black

# A change in an option's mid is a jump above this many dollars, plus this share of the mid.
JUMP_USD, _JUMP_SHARE = 0.10, 0.10
_FOLLOWED_SHARE = 0.5  # of an option's expected change, since volatility moves it too
# How far skew can take a vertical from its value at one volatility, as a share of its width.
_SKEW_SHARE = 0.2
# The most that noise and interest put a deep option below its intrinsic value, as a share of the
# larger of its strike and its underlying's price.
_DISCOUNT_SHARE = 0.03
_NOISE_SHARE = 0.04  # of the dearer leg's price

_Priced = tuple[Contract, Quote]


def jump_of(before: Quote, after: Quote) -> float:
    """The change in the mid, or zero if it is no more than noise and drift."""
    return jump_to(before, float(after.mid))


def jump_to(before: Quote, price: float) -> float:
    return price - float(before.mid) if is_jump(float(before.mid), price) else 0.0


def is_jump(before: float, after: float, slack_usd: float = 0) -> bool:
    """Whether a change in an option's price is more than noise and drift."""
    return abs(after - before) > JUMP_USD + _JUMP_SHARE * before + slack_usd


def _intrinsic(contract: Contract, spot: float) -> float:
    return max((spot - float(contract.strike)) * (1 if contract.right is Right.CALL else -1), 0)


def below_intrinsic(contract: Contract, price: float, spot: float) -> bool:
    slack = min(_JUMP_SHARE * price, _DISCOUNT_SHARE * max(float(contract.strike), spot))
    return price + slack + JUMP_USD < _intrinsic(contract, spot)


def ignores(contract: Contract, before: Quote, after: Quote, spots: tuple[float, float]) -> bool:
    """Whether an option has stood still, when the underlying's move should have made it jump."""
    if jump_of(before, after) or below_intrinsic(contract, float(before.ask), spots[0]):
        return False
    return bool(expected_jump(contract, float(before.mid), spots))


def expected_jump(contract: Contract, price: float, spots: tuple[float, float]) -> float:
    """The change that the underlying's move should make in an option's price, if it is large."""
    strike = np.array([float(contract.strike)])
    time_value = np.array([max(price - _intrinsic(contract, spots[0]), 0.01)])
    deviation = black.rough_deviation(time_value, spots[0], strike)
    then, now = (black.price(s, strike, deviation, contract.right is Right.CALL)[0] for s in spots)
    return float(now - then) if abs(now - then) > 2 * (JUMP_USD + _JUMP_SHARE * price) else 0.0


def left_behind(
    before: Mapping[str, float], after: Mapping[str, float], spots: tuple[float, float]
) -> list[str]:
    """The options that the underlying's move should have made jump, if none has followed it."""
    expected = {
        each.symbol: change
        for each in contracts_in(before)
        if each.symbol in after and (change := expected_jump(each, before[each.symbol], spots))
    }
    # A small move can take most of an option's value, so only those that gain show a move's size.
    gains = {symbol: change for symbol, change in expected.items() if change > 0}
    expected = gains if len(gains) > 1 else expected
    followed = any((after[s] - before[s]) / usd >= _FOLLOWED_SHARE for s, usd in expected.items())
    return [] if followed else list(expected)


def fits_beside(leg: _Priced, other: _Priced, spot: float | None) -> bool:
    """Whether an option's price can be that far from another's of its expiry and right.

    A vertical's value hardly depends on volatility, so the other's own gives it closely enough.
    """
    call = leg[0].right is Right.CALL
    strikes = np.array([float(contract.strike) for contract, _ in (leg, other)])
    mid, other_mid = float(leg[1].mid), float(other[1].mid)
    widest = (strikes[1] - strikes[0]) * (1 if call else -1)
    least, most = sorted((0, widest))
    # If the other is below its intrinsic value, it may be the underlying's price that is wrong.
    if spot and not below_intrinsic(other[0], float(other[1].ask), spot):
        time_value = np.array([other_mid - _intrinsic(other[0], spot)])
        deviation = black.rough_deviation(time_value, spot, strikes[1:])
        own, others = black.price(spot, strikes, deviation, call)
        skew = _SKEW_SHARE * abs(widest)
        least, most = max(own - others - skew, least), min(own - others + skew, most)
    slack = JUMP_USD + _NOISE_SHARE * max(mid, other_mid) + float(min(leg[1].gap, other[1].gap))
    return bool(least - slack <= mid - other_mid <= most + slack)
