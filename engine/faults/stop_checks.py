"""What must hold of the stops on shares and crypto, judged by the simulator's book."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from engine.domain.client_id import ClientId
from engine.domain.contract import SHARES_PER_CONTRACT, Right
from engine.domain.legs import contracts_in
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.faults.world import World, name, on_disk, ours, prefix_of
from engine.simulator.assets import asset_of

_PAST_THE_STOP = 0.6  # the share of the stop's level that the price falls to


def _free_qty(position: Position) -> Qty:
    calls = (c.symbol for c in contracts_in(position.held) if c.right is Right.CALL)
    short = max(-sum(position.held[each] for each in calls), 0)
    return max(position.shares - SHARES_PER_CONTRACT * short, 0)


def check_stop_sent(world: World, id: ClientId, body: Mapping[str, Any]) -> None:
    """Called as a stop leaves the engine."""
    position = world.positions.get(id.prefix)
    free = _free_qty(position) if position else 0
    within = body["side"] == "sell" and Decimal(body["qty"]) <= free
    world.require(within, f"{name(id)} is a stop on {body['qty']}, of {free} that are free")


def _must_have_stop(world: World, position: Position) -> bool:
    """Whether it is at rest and has a stop in its plan, which the price is clear of."""
    plan, symbol, book = position.exit_plan, position.underlying, world.sim.book
    pct = plan.stop_pct if position.contracts else stop_pct(position)
    if not (pct and position.shares > 0 and (position.asset or position.keeps_shares)):
        return False
    busy = position.closing or position.entry_until or position.unsettled
    others = any(not order.ticket.stop for order, _ in book.working_on(symbol))
    if busy or others or book.holdings.get(symbol, 0) < position.shares:
        return False
    paid = max(position.share_price or 0, position.comparable_price * (not position.contracts))
    return float(world.sim.account.mark(symbol)) > float(paid) * (1 - pct / 100)


def misplaced_stops(world: World) -> list[str]:
    """Once things are quiet, a position's stops cover its free shares or crypto, and no more."""
    world.sim.advance(world.clock.now())
    book, found = world.sim.book, []
    resting = [(id, o) for id, o in ours(world) if o.ticket.stop and o.id in book.working]
    positions = [each for each in on_disk(world) if not each.closed_at]
    prefixes = set(map(prefix_of, positions))
    found += [f"{name(id)} rests on nothing" for id, _ in resting if id.prefix not in prefixes]
    for position in positions:
        free, prefix = _free_qty(position), prefix_of(position)
        covered = sum(order.left_qty for id, order in resting if id.prefix == prefix)
        lacks = _must_have_stop(world, position) and asset_of(position.underlying).fit(
            free - covered
        )
        if covered > free or lacks:
            found.append(f"#{position.id} has stops at the broker on {covered} of {free}")
    return found


def stop_pct(position: Position) -> float | None:
    """How far its spot holding or its kept shares may fall before a stop sells them."""
    plan = position.exit_plan
    if position.shares > 0 and (position.asset or position.keeps_shares):
        return min(filter(None, (plan.stop_pct, plan.stop_loss_pct)), default=None)
    return None


def fall_past_stop(world: World, position: Position) -> None:
    """The stop is measured in today's shares, whether or not the account was adjusted."""
    symbol = position.underlying
    ratio = world.truth.split_since(symbol, position.opened_at) / float(position.held_ratio)
    kept = (position.share_price or 0) * position.unadjusted_ratio
    # `stop_pct` is measured from the shares' price, and `stop_loss_pct` from their net cost.
    net = position.entry_price if position.entry_price > 0 else kept  # a put's is its credit
    paid = min(kept, net) if position.keeps_shares else position.entry_price
    stop = float(paid) / ratio * (1 - (stop_pct(position) or 0) / 100)
    if 0 < (fall := _PAST_THE_STOP * stop / float(world.sim.account.mark(symbol))) < 1:
        world.sim.shock(world.clock.now(), 100 * (fall - 1), underlying=symbol)


def check_stopped(world: World, ids: list[int]) -> None:
    for position in on_disk(world):
        if position.id in ids:
            world.require(position.closed_at, f"#{position.id} is still held far below its stop")
