"""A change from some legs to others, as orders that Alpaca takes and that uncover no short.

An entry is a change from no legs. A roll is one too, and so is a call sold on shares that are held.
"""

from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from engine.domain.client_id import Purpose
from engine.domain.contract import Right
from engine.domain.legs import (
    Leg,
    Legs,
    closing,
    in_lowest_terms,
    net_multiplier,
    options_of,
)
from engine.domain.quantity import Qty

_MOST_LEGS = 4  # in one order


@dataclass(frozen=True, slots=True)
class Step:
    """The legs of one order."""

    legs: Legs
    closes: tuple[str, ...]  # the symbols of those that close
    size: Qty  # the order's quantity for each unit of the trade, such as 100 shares

    @property
    def point_usd(self) -> Qty:
        """What one point of its price comes to, for one unit of the trade."""
        return self.size * net_multiplier(self.legs)


@dataclass(frozen=True, slots=True)
class LegChange:
    """One that has been approved."""

    decision: int
    old_legs: Legs
    legs: Legs
    qty: Qty
    worst_price: Decimal  # the net of all its orders
    first_order: int = 0  # how many orders its position had before it

    @property
    def purpose(self) -> Purpose:
        return Purpose.ROLL if self.old_legs else Purpose.ENTRY

    @property
    def steps(self) -> tuple[Step, ...]:
        return steps_between(self.old_legs, self.legs)


def _step(closed: Legs, opened: Legs) -> Step:
    legs, size = in_lowest_terms((*closing(closed), *opened), 1)
    return Step(legs, tuple(leg.symbol for leg in closed), size)


def _of_right(legs: Legs, right: Right | None) -> Legs:
    """With no right, the shares."""
    return tuple(leg for leg in legs if getattr(leg.instrument.contract, "right", None) is right)


@lru_cache(maxsize=256)
def steps_between(old: Legs, new: Legs) -> tuple[Step, ...]:
    """Shares go first, in an order of their own. Options are changed a wing at a time.

    A wing is rolled in one order if that has at most four legs, each short among them is covered,
    and no contract is in it twice. Otherwise the old wing is closed before the new one is opened.
    """
    shares = tuple(leg for leg in _of_right(new, None) if leg not in old)
    steps = [_step((), shares)] if shares else []
    if not any(leg.instrument.contract for leg in old):
        options = options_of(new)
        return (*steps, _step((), options)) if options else tuple(steps)
    for right in Right:
        closed, opened = _of_right(old, right), _of_right(new, right)
        if set(closed) == set(opened):
            continue
        symbols = [leg.symbol for leg in (*closed, *opened)]
        covered = not any(sum(leg.signed_ratio for leg in wing) for wing in (closed, opened))
        if covered and len(set(symbols)) == len(symbols) <= _MOST_LEGS:
            steps.append(_step(closed, opened))
        else:
            steps += [_step(*each) for each in ((closed, ()), ((), opened)) if any(each)]
    return tuple(steps)


@lru_cache(maxsize=256)
def legs_between(old: Legs, new: Legs) -> Legs:
    """The legs of all those orders, for one unit."""
    each = ((leg, int(step.size)) for step in steps_between(old, new) for leg in step.legs)
    return tuple(Leg(leg.symbol, leg.side, leg.ratio * size) for leg, size in each)
