"""Rebuilds a position from its orders at the broker, and fits it to what the broker holds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import ceil

from engine.domain.broker import BrokerOrder, Holding
from engine.domain.calendar import market_day
from engine.domain.client_id import Purpose, parse_client_id
from engine.domain.contract import (
    SHARES_PER_CONTRACT,
    Right,
    contract_of,
    underlying_of,
)
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import instrument_of
from engine.domain.legs import ZERO, Leg, Side, contracts_in
from engine.domain.order import Order
from engine.domain.position import Adjustment, FeeInKind, Position
from engine.domain.quantity import Qty, exact, unsigned
from engine.domain.regroup import as_held
from engine.domain.split import with_split_shown_by
from engine.domain.structure import Structure, structure_of
from engine.execution.explain import Evidence, explain, highest_fee
from engine.execution.gateway import exit_shown_by
from engine.execution.outside import Outside, filled_of
from engine.execution.split_matching import has_split_shares, split_contracts

# The broker's positions lag its orders, so an order this recent is believed without them.
LAG = timedelta(seconds=45)

# Positions by the start that their client ids share.
Found = dict[str, Position]
Quantities = defaultdict[str, Decimal]


def from_orders(id: int, seen: Sequence[tuple[Purpose, BrokerOrder]]) -> Position | None:
    """None if no order opened it, as with one that was adopted."""
    orders = [Order.found(each, purpose, purpose.value).updated(each) for purpose, each in seen]
    entries = [order for order in orders if order.request.opening]
    if not entries:
        return None
    first = entries[0].request
    final = next((o for o in entries[::-1] if o.purpose is Purpose.ENTRY), entries[-1]).request
    root, worst = underlying_of(first.legs[0].symbol), final.limit or ZERO
    legs, qty = first.legs, first.qty
    if final.legs[0].symbol == root:  # If its entry sold no call, a roll may have.
        final = next((o.request for o in entries if has_rolled([o]) and o.filled_qty), final)
    if legs[0].symbol == root != final.legs[0].symbol:  # A covered call's shares come first.
        legs, qty = (*final.legs, Leg(root, Side.BUY, SHARES_PER_CONTRACT)), final.qty
    position = Position(id, "", root, legs, qty, worst, entries[0].at, ExitPlan())
    for order in orders:
        sold = order.is_stop and order.filled_qty
        position = (with_split_shown_by(position, order) if sold else position).with_order(order)
    return position if is_secured(position) else with_assignments(position)


def is_secured(position: Position) -> bool:
    """Whether it began as a cash-secured put or a covered call."""
    structure = structure_of(position.opened_legs or position.legs)
    return structure in (Structure.CASH_SECURED_PUT, Structure.COVERED_CALL)


def has_rolled(orders: Sequence[Order]) -> bool:
    return any(each.purpose is Purpose.ROLL for each in orders)


def with_held_legs(position: Position) -> Position:
    position = as_held(position)
    if position.shares > 0 and position.contracts and position.qty:
        sales = (o.at for o in position.orders if o.purpose is Purpose.ROLL and o.filled_qty)
        sold_at = max(sales, default=None)
        position = replace(position, net_share_price=position.share_price, call_sold_at=sold_at)
        loose_usd = position.loose.get(position.underlying, 0) * (position.share_price or ZERO)
        price = (-position.cash_usd - loose_usd) / position.qty / position.multiplier
        return replace(position, basis=price * position.held_ratio, realised_usd=ZERO)
    return position


def with_last_exit(position: Position) -> Position:
    """The last exit stands until it is done."""
    if (last := position.orders[-1]).request.opening:
        return position
    begun = exit_shown_by(position, last)
    fee_only = begun.keep_qty <= position.unread_fee_qty
    return replace(position, closing=replace(begun, keep_qty=0) if fee_only else begun)


def with_adjustment(
    position: Position, cause: str, symbol: str, qty: Qty, price: Decimal
) -> Position:
    change = Adjustment.at(cause, symbol, qty, price)
    return replace(position, adjustments=(*position.adjustments, change))


def with_lapses(
    position: Position, at_broker: Mapping[str, Decimal], reported: Counter[str], now: datetime
) -> Position:
    """A secured position, with what became of the short options that no order closed.

    The reconciler books the last of them, if it has expired or its fill may not show yet.
    """
    today = market_day(now)
    sales = [o for o in position.orders if o.request.opening and o.filled_qty]
    sales = [each for each in sales if not each.request.closes]
    for contract in contracts_in(position.held):
        symbol = contract.symbol
        own = [at for at, each in enumerate(sales) if each.request.legs[0].symbol == symbol]
        later = sales[own[-1] + 1 :] if own else []
        left = ZERO if later else max(-at_broker.get(symbol, ZERO), ZERO)
        gone = int(-position.held[symbol] - left)
        ended = market_day(later[0].at) if later else today
        assigned = gone if contract.expiry >= ended else min(gone, reported[symbol])
        if later and contract.right is Right.PUT:  # It went on, so it had shares.
            assigned = assigned or gone
        elif not later and split_contracts(position.held, at_broker, today):
            gone = assigned = min(gone, reported[symbol])  # The reconciler books the rest.
        elif not (later or reported[symbol]):
            lags = now - position.orders[-1].at < LAG and not at_broker.get(position.underlying)
            gone *= bool(assigned) and not lags
        if gone <= 0:
            continue
        reported[symbol] -= assigned
        if assigned:
            shares = assigned * SHARES_PER_CONTRACT * (1 if contract.right is Right.PUT else -1)
            position = with_adjustment(position, "assigned", symbol, assigned, ZERO)
            position = with_adjustment(
                position, "assigned", position.underlying, shares, contract.strike
            )
        if gone > assigned:
            position = with_adjustment(position, "expired", symbol, gone - assigned, ZERO)
    return with_assignments(position)


def with_assignments(position: Position) -> Position:
    """With the assignments and exercises that its own exits in shares prove.

    They are not orders, and the broker's activities show them only a day later.
    """
    root = position.underlying
    exits = [
        (leg.signed_ratio * order.filled_qty, order.cash_usd)
        for order in position.orders
        for leg in order.request.legs
        if leg.symbol == root and not order.request.opening
    ]
    if not (traded := sum(qty for qty, _ in exits)):
        return position
    price = -sum((usd for _, usd in exits), ZERO) / traded
    # The likeliest are those in the money at the price of these exits, and then the shorts.
    for contract in sorted(
        contracts_in(position.held), key=lambda c: (not c.intrinsic(price), position.held[c.symbol])
    ):
        held, shares = position.held[contract.symbol], position.shares
        sign, cause = (1, "exercised") if held > 0 else (-1, "assigned")
        shares_each = sign * SHARES_PER_CONTRACT * (1 if contract.right is Right.CALL else -1)
        count = min(unsigned(held), ceil(-shares / shares_each))
        if count > 0 and shares * traded > 0:
            position = with_adjustment(position, cause, contract.symbol, -sign * count, ZERO)
            position = with_adjustment(position, cause, root, count * shares_each, contract.strike)
    return position


def live_since(found: Found, day: date) -> Found:
    """Those that hold shares, or options that had not expired before that day."""
    return {
        prefix: each
        for prefix, each in found.items()
        if each.shares or any(day <= contract.expiry for contract in contracts_in(each.held))
    }


def stocks_in_doubt(live: Found, free: Quantities, theirs: Quantities, now: datetime) -> set[str]:
    """The stocks in which options have gone, other than from one whole position alone."""
    gone = [p for p in live.values() if lacks_options(p, free) and now - p.orders[-1].at >= LAG]
    roots = [each.underlying for each in gone]
    broken = {each.underlying for each in gone if not each.intact}
    return broken | {root for root in roots if roots.count(root) > 1 or theirs[root]}


def matched(
    found: Found,
    expiries: Evidence,
    history: Sequence[BrokerOrder],
    free: Quantities,
    surplus_qty: Decimal,
) -> Found:
    """The positions in one stock, if they match the broker once expiries and assignments count.

    Others' orders in the shares must have done nothing but close ours, or those may be anyone's.
    """
    root = expiries.underlying
    live = {prefix: each for prefix, each in found.items() if each.underlying == root}
    if not live:
        return {}
    since = min(each.opened_at for each in live.values())
    others = (o for o in history if o.updated_at >= since and not parse_client_id(o.client_id))
    fills = tuple(each for each in Outside(since).new_fills(others) if each.symbol == root)
    at_broker = {symbol: free[symbol] for each in live.values() for symbol in each.held}
    at_broker[root] = surplus_qty + sum(each.shares for each in live.values())
    at_broker[root] += sum(each.qty for each in fills)
    sides = {each.qty > 0 for each in fills}
    if fills and (len(sides) > 1 or at_broker[root] != free[root]):
        return {}
    numbered = [replace(each, id=at) for at, each in enumerate(live.values())]
    explanation = explain(numbered, replace(expiries, at_broker=at_broker, fills=fills))
    if explanation.drift or explanation.outside:
        return {}
    prefixes = list(live)
    for at, change in explanation.adjustments:
        position = live[prefixes[at]]
        live[prefixes[at]] = replace(position, adjustments=(*position.adjustments, change))
    return live


def replay_orders(history: Sequence[BrokerOrder], found: Found, *, options: bool) -> Quantities:
    """Book on `found` what other orders closed of them, and return what those orders hold.

    It covers either options or all else. A sale by hand comes out of the operator's own first.
    """
    theirs: Quantities = defaultdict(Decimal)
    ours: defaultdict[str, Quantities] = defaultdict(lambda: defaultdict(Decimal))
    for prefix, position in found.items():
        if is_secured(position) and not options:
            root, changes = position.underlying, position.adjustments
            ours[root][prefix] += sum(max(a.qty, 0) for a in changes if a.symbol == root)
    for order in sorted(history, key=lambda each: each.updated_at):
        id = parse_client_id(order.client_id)
        for leg in (each for each in order.legs if bool(contract_of(each.symbol)) == options):
            symbol, sign = leg.symbol, leg.side.sign
            after_fee = 1 - instrument_of(symbol).fee_in_kind
            qty = sign * leg.filled_qty * (after_fee if sign > 0 else 1)
            if id and id.prefix in found:
                ours[symbol][id.prefix] += qty
                continue
            theirs[symbol] += qty
            for prefix, held in ours[symbol].items():
                left = _held_but_for_later_rolls(found[prefix], symbol, order.updated_at)
                closed = min(Decimal(-sign * left), sign * theirs[symbol], sign * qty)
                # A sale can be of a little more than we counted, if our fee was less than usual.
                closed = closed if closed * after_fee <= -sign * held else -sign * held
                if closed > 0:
                    change, price = sign * closed, leg.filled_price or ZERO
                    terms = "closed outside", symbol, exact(change), price
                    found[prefix] = with_adjustment(found[prefix], *terms)
                    ours[symbol][prefix] += change
                    theirs[symbol] -= change
                    qty -= change
    return theirs


def _held_but_for_later_rolls(position: Position, symbol: str, moment: datetime) -> Qty:
    """After its own exits and assignments. A roll can open again what was closed by hand."""
    return position.held.get(symbol, 0) - sum(
        leg.signed_ratio * order.filled_qty
        for order in position.orders
        if order.purpose is Purpose.ROLL and order.at > moment
        for leg in order.request.legs
        if leg.symbol == symbol and symbol not in order.request.closes
    )


def with_trades_before_its_roll(
    position: Position, prefix: str, history: Sequence[BrokerOrder], known: Outside
) -> tuple[Position, Outside]:
    """Book what others closed of it between an older copy's last look and its last roll.

    The reconciler would set those fills against the legs that it holds now.
    """
    rolled_at = max(each.at for each in position.orders if each.purpose is Purpose.ROLL)
    symbols = {leg.symbol for each in position.orders for leg in each.request.legs}
    others = [
        each
        for each in history
        if not parse_client_id(each.client_id) and each.id not in known.filled
        if known.at <= each.updated_at < rolled_at and each.legs[0].symbol in symbols
    ]
    found, own = {prefix: position}, [each for each in history if position.order(each.client_id)]
    if any(replay_orders([*own, *others], found, options=True).values()):
        return position, known  # They did more than close its options.
    booked = {each.id: filled_of(each) for each in others if contract_of(each.legs[0].symbol)}
    return found[prefix], replace(known, filled=known.filled | booked)


def spot_within(position: Position, free: Decimal, now: datetime) -> Position:
    """The position with no more than the broker has free, and any fee in kind taken off."""
    instrument = position.instrument
    if instrument.fee_in_kind and (bought := position.entered_qty):
        short = position.qty - free
        fee = short if 0 <= short <= bought * instrument.max_fee_in_kind else highest_fee(position)
        position = replace(position, kept=FeeInKind(exact(min(fee, position.qty)), bought, now))
    if not position.unsettled and (missing := exact(position.qty - max(free, ZERO))) > 0:
        terms = position.underlying, -missing, position.entry_price
        return with_adjustment(position, "written off", *terms)
    return position


def is_sold(position: Position) -> bool:
    """Whether nothing but a fee in kind is left in its sums, and no order of its is working."""
    live = position.unsettled or position.resting_stops
    return position.intact and position.qty <= position.unread_fee_qty and not live


def take(free: Quantities, symbol: str, qty: Qty) -> Decimal:
    """Take as much of a signed quantity as is free, and return that."""
    taken = sorted((ZERO, Decimal(qty), free[symbol]))[1]
    free[symbol] -= taken
    return taken


def lacks_options(position: Position, free: Quantities) -> bool:
    held = position.held
    return any(free[each.symbol] / held[each.symbol] < 1 for each in contracts_in(held))


def without_missing_shares(
    position: Position, free: Quantities, surplus: Quantities, now: datetime
) -> Position:
    """A secured position claims no shares that the broker lacks, unless it has just bought them."""
    root = position.underlying
    missing = exact(min(position.shares, -surplus[root]))
    lags = any(now - order.at < LAG for order in position.entries)
    if missing <= 0 or lags or not is_secured(position) or lacks_options(position, free):
        return position
    surplus[root] += missing
    return with_adjustment(position, "written off", root, -missing, position.share_price or ZERO)


def take_splits(
    live: Found, at_broker: Mapping[str, Holding], free: Quantities, surplus: Quantities, day: date
) -> Found:
    """The positions in each stock for which `take_split` finds one."""
    split: Found = {}
    for root in {each.underlying for each in live.values()}:
        alike = {prefix: each for prefix, each in live.items() if each.underlying == root}
        if take_split(list(alike.values()), at_broker.get(root), free, surplus, day):
            split |= alike
    return split


def take_split(
    positions: Sequence[Position],
    holding: Holding | None,
    free: Quantities,
    surplus: Quantities,
    today: date,
) -> bool:
    """If the broker has split what these positions hold of one stock, take it all, and say so.

    The shares that stay free are those that others' orders traded. The reconciler then books the
    split and any assignment, as it does for an engine that was down.
    """
    held: Quantities = defaultdict(Decimal)
    for position in positions:
        for symbol, qty in position.held.items():
            held[symbol] += qty
    adjusted, root = split_contracts(held, free, today), positions[0].underlying
    if not (adjusted or has_split_shares(positions, holding)):
        return False
    free[root] -= held.pop(root, ZERO) + surplus.pop(root, ZERO)
    for symbol, qty in (adjusted or held).items():
        take(free, symbol, qty)
    return True
