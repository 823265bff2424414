"""What must hold of rolls, covered calls and the wheel, judged by the simulator's book."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from typing import Any

from engine.domain.calendar import market_day
from engine.domain.client_id import ClientId, Purpose, parse_client_id
from engine.domain.contract import SHARES_PER_CONTRACT, Right, contract_of, underlying_of
from engine.domain.leg_change import LegChange
from engine.domain.legs import CENT, ZERO, Legs, Side, contracts_in, net_multiplier
from engine.domain.payoff import payoff_of
from engine.domain.position import Position
from engine.domain.quantity import Qty, unsigned
from engine.domain.split import stock_behind
from engine.domain.structure import structure_of
from engine.faults.world import World, name, ours, prefix_of
from engine.simulator.account import merged, unspread_shorts
from engine.simulator.book import Movement, SimOrder

_FINE = Decimal("0.000001")


@dataclass(slots=True)
class Holdings:
    """One position's part of the simulator's book."""

    held: defaultdict[str, Qty] = field(default_factory=lambda: defaultdict(int))
    cash_usd: Decimal = ZERO
    share_cost: Decimal = ZERO  # the average paid for the shares that it holds

    def move(self, movement: Movement, qty: Qty) -> None:
        cash_usd, before = movement.cash_usd * qty / movement.qty, self.held[movement.symbol]
        if qty > 0 <= before and not contract_of(movement.symbol):
            self.share_cost = (self.share_cost * before - cash_usd) / (before + qty)
        self.held[movement.symbol] += qty
        self.cash_usd += cash_usd

    def uncovered(self, right: Right) -> Qty:
        """Its short contracts that no long one of their expiry covers, nor for calls its shares."""
        shorts = unspread_shorts(self.held).items()
        cover: Qty = -sum(qty for (_, _, each), qty in shorts if each is right)
        if right is Right.CALL:
            shares = (max(qty, 0) for symbol, qty in self.held.items() if not contract_of(symbol))
            cover += sum(shares) // SHARES_PER_CONTRACT
        return max(-cover, 0)


Replayed = defaultdict[str, Holdings]  # by the prefix of client ids


def replay(world: World, books: Replayed) -> Iterator[tuple[ClientId, SimOrder, dict[Right, Qty]]]:
    """Share the book's movements out among positions. After each fill of ours, it yields the order
    and the shorts that were uncovered before. An underlying is left out from its split on."""
    book, owner, split = world.sim.book, None, set()
    for (_, order_id), group in groupby(book.movements, lambda each: (each.at, each.order_id)):
        order = book.orders.get(order_id or "")
        id = parse_client_id(order.client_id) if order else None
        before = {right: books[id.prefix].uncovered(right) for right in Right} if id else {}
        for each in (each for each in group if each.qty):
            if each.cause == "split":
                split.add(underlying_of(each.symbol))
            if id:
                books[id.prefix].move(each, each.qty)
            elif order_id in world.adopted:
                books[world.adopted[order_id]].move(each, each.qty)
            elif each.cause in ("assignment", "exercise") and not contract_of(each.symbol):
                (owner or Holdings()).move(each, each.qty)  # The option has just left its owner.
            elif each.cause != "split" and order_id not in world.own_orders:
                owner = _close(books, each)
        if id and order and stock_behind(order.ticket.legs[0].symbol) not in split:
            yield id, order, before


def _close(books: Replayed, movement: Movement) -> Holdings | None:
    """Take what someone else closed from those who held it. Returns the last of them."""
    left, owner = movement.qty, None
    for each in books.values():
        if (held := each.held.get(movement.symbol, 0)) * left < 0:
            qty = -held if unsigned(held) < unsigned(left) else left
            each.move(movement, qty)
            left, owner = left - qty, each
    return owner


def replayed(world: World) -> Replayed:
    books: Replayed = defaultdict(Holdings)
    for _ in replay(world, books):
        pass
    return books


def orders_that_cover(world: World) -> set[str]:
    """Those that bought shares, and no more than their own position owed.

    After a split that is not known, so any purchase counts if another position kept the shares.
    """
    books: Replayed = defaultdict(Holdings)
    covered = {}
    for id, order, _ in replay(world, books):
        [leg, *_] = order.ticket.legs
        if leg.side is Side.BUY and not contract_of(leg.symbol):
            covered[order.id] = books[id.prefix].held[leg.symbol] <= 0
    kept = {stock_behind(each.underlying) for each in world.positions.values() if each.keeps_shares}
    since = world.truth.split_since
    for _, order in ours(world):
        symbol = order.ticket.legs[0].symbol
        if symbol in kept and order.ticket.legs[0].side is Side.BUY:
            covered.setdefault(order.id, since(symbol, world.sim.opens_at) != 1)
    return {id for id, only_covered in covered.items() if only_covered}


def rounding_usd(position: Position) -> Decimal:
    """The ledger rounds a trade in shares to the cent, and one in parts may end in half a cent."""
    symbols = [each.request.legs[0].symbol for each in position.orders if each.filled_qty]
    symbols += [each.symbol for each in position.adjustments if each.cause == "closed outside"]
    return sum(not contract_of(each) for each in symbols) * CENT / 2


def is_secured(legs: Legs) -> bool:
    """Whether they are a cash-secured put or a covered call."""
    structure = structure_of(legs)
    return bool(structure and structure.shape.holds_stock)


def _rights_to_cover(position: Position | None) -> list[Right]:
    """Cash covers a put only in a position that was opened as such."""
    secured = position and is_secured(position.opened_legs or position.legs)
    return [Right.CALL] if secured else list(Right)


def check_cover(world: World, id: ClientId, body: Mapping[str, Any]) -> None:
    """Called as any order leaves the engine, since the broker's refusal would hide it.

    An order that is sent again under a client id that the broker has cannot be a second one.
    """
    position = world.positions.get(id.prefix)
    if position is None or body["client_order_id"] in world.sim.book.by_client_id:
        return
    changes = {
        leg["symbol"]: Side(leg["side"]).sign * int(leg.get("ratio_qty", 1)) * Decimal(body["qty"])
        for leg in body.get("legs") or [body]
    }
    before = Holdings(defaultdict(int, position.held))
    after = Holdings(defaultdict(int, merged(position.held, changes)))
    for right in _rights_to_cover(position):
        covered = after.uncovered(right) <= before.uncovered(right)
        world.require(covered, f"{name(id)} would leave a short {right} uncovered")


def check_fills(world: World) -> None:
    books: Replayed = defaultdict(Holdings)
    for id, order, before in replay(world, books):
        own, opened = books[id.prefix], world.opened.get(id.prefix)
        for right in _rights_to_cover(opened):
            covered = own.uncovered(right) <= before[right]
            world.require(covered, f"{name(id)} left a short {right} uncovered")
        [leg, *_] = order.ticket.legs
        call = contract_of(leg.symbol)
        # The operator is warned of a call below that cost, and may still choose it.
        wheel = opened and opened.exit_plan.wheel and not _is_the_operators(world, id)
        if wheel and leg.opening and call and call.right is Right.CALL:
            text = f"{name(id)} sold a call at {call.strike}, on shares that cost {own.share_cost}"
            world.require(call.strike >= own.share_cost, text)


def _is_the_operators(world: World, id: ClientId) -> bool:
    """Whether the order is of a roll that the operator proposed."""
    decisions = {change.decision for (_, change), ids in world.changes.items() if str(id) in ids}
    approvals = (each for (_, number), each in world.approvals.items() if number in decisions)
    return any(each.trade.decision.by_operator for each in approvals)


def check_approved(world: World, id: ClientId, change: LegChange) -> None:
    """Called as an order of a roll, or of an entry of several orders, leaves the engine."""
    world.changes.setdefault((id.prefix, change), set()).add(str(id))
    approval = world.approvals.get((world.ledger_id, change.decision))
    if approval and approval.trade.change.legs == change.legs:
        within = change.qty <= approval.qty and change.worst_price <= approval.worst_price
        world.require(within, f"{name(id)} is for more than was approved")
        return
    # Unattended, by the true market. The engine goes by noisy quotes and its worst price.
    payoff = payoff_of(change.legs)
    new = [leg for leg in change.legs if leg not in change.old_legs]
    quotes = [(leg, world.sim.market.quote(leg.symbol) or (0, 0)) for leg in new]
    cost_usd = sum(leg.signed_ratio * leg.instrument.multiplier * sum(q) / 2 for leg, q in quotes)
    loss_usd = (cost_usd - float(payoff.min_value_usd or 0)) * float(change.qty)
    limit_usd = world.policy.auto_approve_usd
    world.require(limit_usd and loss_usd <= 1.5 * limit_usd, f"{name(id)} was not approved")


def check_changes(world: World) -> None:
    """The orders of one roll or entry, together, are inside its legs, its size and its price."""
    by_id = world.sim.book.by_client_id
    for (prefix, change), ids in world.changes.items():
        what = f"#{change.decision}, for #{prefix.rpartition('-')[2]},"
        orders = [by_id[id] for id in ids if id in by_id]
        prices_usd: list[Decimal] = []
        filled: list[Qty] = []
        for step in change.steps:
            legs = {(leg.symbol, leg.side) for leg in step.legs}
            own = [o for o in orders if {(x.symbol, x.side) for x in o.ticket.legs} == legs]
            orders = [each for each in orders if each not in own]
            fills = [fill for order in own for fill in order.fills]
            filled.append(qty := sum(fill.qty for fill in fills))
            world.require(qty <= change.qty * step.size, f"{what} traded more than was approved")
            if qty:
                paid = sum((fill.net_price * fill.qty for fill in fills), ZERO)
                prices_usd.append(paid * step.point_usd / qty)
        world.require(not orders, f"{what} has legs that were not approved")
        if all(filled):
            paid = (sum(prices_usd, ZERO) / net_multiplier(change.legs)).quantize(_FINE)
            world.require(paid <= change.worst_price, f"{what} paid {paid}, past its worst price")
        whole = filled == [change.qty * step.size for step in change.steps]
        if any(filled):
            world.events.add(f"{_kind(change)} {'filled' if whole else 'filled in part'}")


def _kind(change: LegChange) -> str:
    if not change.old_legs:
        return "covered call's entry"
    return "roll" if contracts_in(leg.symbol for leg in change.old_legs) else "call on kept shares"


def check_share_sale(world: World, id: ClientId, body: Mapping[str, Any]) -> None:
    """Called as any order leaves the engine."""
    opened, position = world.opened.get(id.prefix), world.positions.get(id.prefix)
    if not (opened and position and opened.keeps_shares and body.get("side") == "sell"):
        return
    if body["symbol"] != opened.underlying or "stop_price" in body:
        return
    only_shares = all(each.request.legs[0].symbol == body["symbol"] for each in position.orders)
    if world.ledger_lost and only_shares and not position.keeps_shares:
        return  # No order shows that these shares were bought for a call.
    rule = position.closing.rule if position.closing else ""
    # An exit can go under the client id of a stop that was lost.
    purpose = position.closing.purpose if position.closing else id.purpose
    if Purpose.OPERATOR in (id.purpose, purpose) or rule in ("stop_loss", "broker_stop", "split"):
        world.selling.add(id.prefix)
    own = replayed(world)[id.prefix]
    has_split = any(each.symbol == opened.underlying for each in world.sim.market.actions)
    # Fewer than a call needs are sold too, unless the operator chose to leave them.
    since = position.closing.since if position.closing else world.clock.now()
    qty = float(body["qty"]) / world.truth.split_since(opened.underlying, since)  # when it decided
    odd_lot = qty < SHARES_PER_CONTRACT and not position.shares_sold_by_operator
    odd_lot &= has_split or own.held[opened.underlying] < SHARES_PER_CONTRACT
    world.require(odd_lot or id.prefix in world.selling, f"{name(id)} sells kept shares by {rule}")


def check_late_rolls(world: World, positions: list[Position]) -> None:
    """Once things are quiet, no roll is still wanted of options that could be closed."""
    world.sim.advance(world.clock.now())
    for position in positions:
        waits = position.roll_by and not (position.closing or position.closed_at)
        held = any(each.symbol in world.sim.book.holdings for each in position.contracts)
        world.require(not (waits and held), f"#{position.id} was neither rolled nor closed")


def check_records(world: World, positions: list[Position]) -> None:
    """Each record of a roll or of kept shares has the cash of its own trades, and no other's."""
    books = replayed(world)
    split = {each.symbol for each in world.sim.market.actions if each.split != 1}
    share_owners = Counter(s for own in books.values() for s in own.held if not contract_of(s))
    for position in positions:
        prefix, stock = prefix_of(position), position.underlying
        clear = stock_behind(stock) not in split and share_owners[stock] <= 1
        if prefix and clear and position.finished and (position.rolls or position.keeps_shares):
            cash_usd = books[prefix].cash_usd
            text = f"#{position.id} made {position.cash_usd}, and its trades {cash_usd}"
            world.require(abs(position.cash_usd - cash_usd) <= rounding_usd(position), text)


def note_assignments(world: World) -> None:
    held: defaultdict[str, Qty] = defaultdict(int)
    for each in world.sim.book.movements:
        held[each.symbol] += each.qty
        if each.cause == "assignment" and (option := contract_of(each.symbol)):
            early = market_day(each.at) < option.expiry
            world.events.add("assigned early" if early else "assigned at expiry")
            if held[each.symbol]:
                world.events.add("assigned in part")
            if option.right is Right.CALL and held[option.underlying] > 0:
                world.events.add("shares called away")
    if any(id.purpose is Purpose.ROLL for id, _ in ours(world)) and world.ledger_lost:
        world.events.add("ledger lost in a run with a roll")
