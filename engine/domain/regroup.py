"""Gives a position its new legs, after a roll, or when one side or only its shares are left."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from engine.domain.client_id import Purpose
from engine.domain.contract import SHARES_PER_CONTRACT, Right, contract_of
from engine.domain.leg_change import LegChange
from engine.domain.legs import (
    CENT,
    ZERO,
    Leg,
    Legs,
    Side,
    contracts_in,
    contracts_of,
    in_lowest_terms,
)
from engine.domain.payoff import payoff_of
from engine.domain.position import Adjustment, Position
from engine.domain.structure import Structure, structure_of, wings_of


def with_change(position: Position, change: LegChange, until: datetime) -> Position:
    """The position with a change of legs pending. No order for it is sent after `until`."""
    change = replace(change, first_order=len(position.orders))
    return replace(position, change=change, entry_until=until, realised_usd=_realised(position))


def regrouped(position: Position, before: Position | None, now: datetime) -> Position:
    """`before` is the position as it last was. Most changes leave its legs as they are."""
    if before and before.intact and not (before.change or position.intact):
        position = replace(position, realised_usd=_realised(before))
    if position.entry_until or position.unsettled:
        return position
    if change := position.change:
        position = _after(change, replace(position, change=None), now)
        expiring = position.closing and position.closing.purpose is Purpose.EXPIRY
        if expiring and position.legs == change.legs:  # That exit was for the legs it has left.
            position = replace(position, closing=None)
    if side := _side_left(position):
        return replace(_with_legs(position, side), closing=None)
    closing, shares = position.closing, (Leg(position.underlying, Side.BUY),)
    only_shares = list(position.held) == [position.underlying] and position.shares > 0
    if not (position.keeps_shares and only_shares) or (closing and not closing.keep):
        return position
    if position.legs != shares:
        position = _with_legs(position, shares)
        position = replace(position, net_share_price=position.entry_price, rolls=0, rolled_at=None)
    return (
        replace(position, closing=None, roll_by=None) if closing or position.roll_by else position
    )


def _side_left(position: Position) -> Legs:
    """The legs that are left when one side has been closed, here or by hand at the broker."""
    closing, held = position.closing, position.held
    if position.intact or position.keeps_shares or (closing and set(closing.keep) != set(held)):
        return ()
    left = tuple(leg for leg in position.legs if leg.symbol in held)
    wings, before = wings_of(left), wings_of(position.legs)
    covered = all(sum(ratio for _, ratio in wing) >= 0 for wing in wings.values())
    one_is_whole = any(wing == before[right] for right, wing in wings.items())
    return left if covered and one_is_whole and replace(position, legs=left).intact else ()


def _after(change: LegChange, position: Position, now: datetime) -> Position:
    """If the change was not made, a roll that a rule wanted is overdue at once."""
    changed = replace(position, legs=change.legs)
    if changed.broken or not changed.qty:
        return replace(position, roll_by=position.roll_by and now)
    if not change.old_legs:
        position = replace(position, net_share_price=position.share_price)
    position = replace(_with_legs(position, change.legs), roll_by=None)
    if not any(leg.instrument.contract for leg in change.old_legs):
        return replace(position, call_sold_at=now) if change.old_legs else position
    return replace(position, rolls=position.rolls + 1, rolled_at=now)


def at_expiry(position: Position, close: Decimal) -> Position:
    """With its options settled at that price: in cash, unless it keeps shares and is assigned."""
    moves = []
    for contract in contracts_in(position.held):
        qty, worth = position.held[contract.symbol], contract.intrinsic(close)
        if worth < CENT:
            moves.append(Adjustment("expired", contract.symbol, -qty, ZERO))
        elif position.keeps_shares:
            shares = qty * SHARES_PER_CONTRACT * (1 if contract.right is Right.CALL else -1)
            moves.append(Adjustment("expired", contract.symbol, -qty, ZERO))
            moves.append(Adjustment.at("assigned", position.underlying, shares, contract.strike))
        else:
            moves.append(Adjustment.at("settled in cash", contract.symbol, -qty, worth))
    return replace(position, adjustments=(*position.adjustments, *moves), closing=None)


def as_held(position: Position) -> Position:
    """Gives a position that was rebuilt from its orders the legs that it now holds.

    If those make no allowed structure, it keeps its old legs, counts as broken and is closed.
    """
    opened = {
        contract.expiry
        for order in position.orders
        if order.filled_qty and order.request.opening
        for contract in contracts_of(order.request.legs)
    }
    has_shares = position.shares > 0 and bool(opened)
    rolled = any(each.filled_qty and each.purpose is Purpose.ROLL for each in position.orders)
    if not (rolled or has_shares) or position.intact:
        return position
    held = sorted(position.held.items(), key=lambda each: not contract_of(each[0]))
    legs = (Leg(symbol, Side.BUY if qty > 0 else Side.SELL, abs(int(qty))) for symbol, qty in held)
    now, _ = in_lowest_terms(tuple(legs), 1)
    first = structure_of(position.legs)
    wheels = first and first.shape.holds_stock
    allowed = (first, Structure.COVERED_CALL, Structure.SPOT) if wheels else (first,)
    if structure_of(now) not in allowed or len({leg.instrument.expiry for leg in now} - {None}) > 1:
        return position
    rolls = 0 if has_shares else len(opened) - 1
    return replace(_with_legs(position, now), rolls=rolls, net_share_price=position.share_price)


def _realised(position: Position) -> Decimal:
    """Its net cash flow, leaving out the entry cost of the units that it still holds."""
    return position.cash_usd + position.entry_price * position.multiplier * position.qty


def _with_legs(position: Position, legs: Legs) -> Position:
    """The new legs' entry price includes all cash flows since the position was last intact."""
    new = replace(position, legs=legs, opened_legs=position.opened_legs or position.legs)
    loose_usd = new.loose.get(new.underlying, 0) * (new.net_share_price or ZERO)
    price = (new.realised_usd - new.cash_usd - loose_usd) / new.qty / new.multiplier
    return replace(new, basis=price * new.held_ratio, peak_usd=None, floor_usd=None)


def as_opened(position: Position) -> Position:
    """The position with its first legs and price, by which a whole cycle is named and sized."""
    if not position.opened_legs:
        return position
    return replace(position, legs=position.opened_legs, basis=None, change=None)


def credit_usd(position: Position) -> Decimal:
    """What all its options have brought in, less what closing them has cost."""
    symbol = position.underlying
    shares_usd = [each.cash_usd for each in position.adjustments if each.symbol == symbol]
    shares_usd += [x.cash_usd for x in position.orders if x.request.legs[0].symbol == symbol]
    return position.cash_usd - sum(shares_usd, ZERO)


def secured_usd(position: Position) -> Decimal:
    """For one unit: the cost of the shares or crypto that it holds, or may be assigned."""
    if not (position.asset or position.exit_plan.secured):
        return ZERO
    return payoff_of(position.legs).stock_usd(abs(position.entry_price))
