"""What must hold in every run, judged by the simulator's book and the ledger's file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.domain.calendar import market_day
from engine.domain.client_id import ClientId, Purpose, parse_client_id
from engine.domain.contract import contract_of, underlying_of
from engine.domain.instrument import instrument_of
from engine.domain.legs import CENT, ZERO, Side, contracts_in
from engine.domain.payoff import payoff_of
from engine.domain.policy import SPOT
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.faults.figure_checks import check_size
from engine.faults.risk_checks import check_limits
from engine.faults.stop_checks import check_stop_sent
from engine.faults.strategy_checks import (
    check_approved,
    check_cover,
    check_fills,
    check_records,
    check_share_sale,
    orders_that_cover,
    rounding_usd,
)
from engine.faults.world import (
    World,
    dust_on_disk,
    name,
    on_disk,
    ours,
    prefix_of,
    single_stocks,
    traded_by_hand,
)
from engine.market.sessions import nyse_calendar
from engine.simulator.assets import asset_of, is_crypto
from engine.simulator.book import Movement, SimOrder

_FINAL = ("filled", "canceled", "expired", "rejected")
_WORTH_SELLING = 0.1
_LOST_AFTER = timedelta(seconds=20)


def check_departure(world: World, body: Mapping[str, Any]) -> None:
    """Called as an order leaves the engine, whether or not it will arrive."""
    id = parse_client_id(body["client_order_id"])
    if id is None:
        return world.require(False, "an order was sent without a client id of ours")
    legs = body.get("legs") or [body]
    opens = any(_opens(leg) for leg in legs)
    check_sale(world, id, body)
    check_share_sale(world, id, body)
    check_cover(world, id, body)
    as_named = id.purpose is Purpose.ROLL or opens == (id.purpose is Purpose.ENTRY)
    world.require(as_named, f"{name(id)} is not what it says")
    if world.kill_switch.is_set:
        allowed = "stop_price" in body or _survives_kill(world, id)
        world.require(allowed, f"{name(id)} was sent while halted")
    if "stop_price" in body:  # It may have the client id of a lost exit of any kind.
        world.exits_sent.setdefault(str(id), world.clock.now())
        return check_stop_sent(world, id, body)
    if id.purpose is Purpose.EXIT:
        world.exits_sent.setdefault(str(id), world.clock.now())
    if id.purpose is Purpose.OPERATOR:
        world.require(world.asked_to_close, f"{name(id)} was not asked for")
    if id.purpose is Purpose.EXPIRY:
        world.require(_near_expiry(world, id), f"{name(id)} was sent early")
    if id.purpose.opens:
        world.require(not world.latched, f"{name(id)} was sent under {sorted(world.latched)}")
        written = any(position.order(str(id)) for position in on_disk(world))
        world.require(written, f"{name(id)} was sent before it was on disk")
        same = world.entries_sent.setdefault(str(id), body) == body
        world.require(same, f"the client id of {name(id)} was used before")
        position = world.positions.get(id.prefix)
        if position and position.change:
            check_approved(world, id, position.change)
        else:
            world.require(id.purpose is Purpose.ENTRY, f"{name(id)} was not approved")
        if id.purpose is Purpose.ENTRY:
            check_size(world, id, body)
        check_limits(world, id, body)
    return None


def _survives_kill(world: World, id: ClientId) -> bool:
    """A close that replaces a lost automatic exit goes under that exit's client id."""
    if id.purpose is Purpose.STOP:  # but the order is no stop
        return world.asked_to_close or _near_expiry(world, id)
    if id.purpose is not Purpose.EXIT:
        return id.purpose.survives_kill
    first_sent = world.exits_sent.get(str(id))
    lost = first_sent is not None and world.clock.now() - first_sent >= _LOST_AFTER
    return lost and (world.asked_to_close or _near_expiry(world, id))


def _opens(leg: Mapping[str, str]) -> bool:
    """A crypto order states no intent, and crypto is never short."""
    if is_crypto(leg["symbol"]):
        return leg["side"] == "buy"
    return leg.get("position_intent", "").endswith("open")


def _near_expiry(world: World, id: ClientId) -> bool:
    position = world.positions[id.prefix]
    # The new leg of an unfinished roll may since have been assigned.
    assigned = (a.symbol for a in position.adjustments if a.cause == "assigned")
    symbols = *position.held, *(() if position.keeps_shares else assigned)
    expiries = (each.expiry for each in (*position.contracts, *contracts_in(symbols)))
    day = min(expiries, default=market_day(world.clock.now()))
    [session] = nyse_calendar(day, day).sessions
    plans = position.exit_plan, world.opened[id.prefix].exit_plan
    minutes = max(each.flat_before_close_min for each in plans) + 10
    return world.clock.now() >= session.close - timedelta(minutes=minutes)


def orders_by_lane(world: World) -> Counter[str]:
    lanes = {prefix: position.lane for prefix, position in world.opened.items()}
    return Counter(lanes.get(id.prefix, "unknown") for id, _ in ours(world))


def _open_qty(order: SimOrder, moment: datetime) -> Qty:
    """What it had filled by then, and could still fill."""
    ended = any(status in _FINAL and at <= moment for at, status in order.history)
    return order.filled_qty if ended else order.ticket.qty


def check_entries(world: World) -> None:
    """Those of one order. `check_changes` judges the others."""
    changes = {id for ids in world.changes.values() for id in ids}
    entries = [
        (id, order)
        for id, order in ours(world)
        if id.purpose is Purpose.ENTRY and str(id) not in changes
    ]
    sized = {prefix: position.approved_qty for prefix, position in world.opened.items()}
    for index, (id, order) in enumerate(entries):
        ticket = order.ticket
        exposure = ticket.qty + sum(
            _open_qty(earlier, order.submitted_at)
            for other, earlier in entries[:index]
            if other.prefix == id.prefix
        )
        payoff = payoff_of(ticket.changes(1))
        if ticket.limit is None or (unit_usd := payoff.max_loss_usd(ticket.limit)) is None:
            world.require(False, f"{name(id)} has no bound on its loss")
            continue
        loss_usd = unit_usd * exposure
        small = loss_usd <= world.policy.auto_approve_usd and exposure <= sized.get(id.prefix, 0)
        stock = underlying_of(ticket.legs[0].symbol) in single_stocks(world)
        if small and (world.knows_earnings or not stock):
            continue
        approval = world.approvals.get((id.ledger, id.position))
        world.require(approval, f"{name(id)} risks {loss_usd} unapproved")
        if approval:
            shown, qty = approval.trade.proposal, approval.qty
            legs = {(leg.symbol, leg.side.value) for leg in ticket.legs}
            same = legs == {(leg.symbol, leg.side) for leg in shown.legs}
            world.require(same, f"{name(id)} has legs that were not approved")
            world.require(exposure <= qty, f"{name(id)} makes {exposure} of {qty} approved")
            worst = approval.worst_price
            world.require(ticket.limit <= worst, f"{name(id)} is past the approved price")


def _running_totals(world: World) -> Iterator[tuple[Movement, Decimal, Decimal]]:
    """After each movement, what the account holds of its symbol, and the spot lane's part."""
    orders, parts = _spot_order_ids(world), dict[str, Decimal]()
    held, in_lane = defaultdict[str, Decimal](Decimal), defaultdict[str, Decimal](Decimal)
    for each in world.sim.book.movements:
        symbol, before = each.symbol, held[each.symbol]
        held[symbol] += each.qty
        if each.cause == "split":  # It takes several movements, and a stock splits only once.
            part = parts.setdefault(symbol, before and in_lane[symbol] / before)
            in_lane[symbol] = round(part * held[symbol], 9)
        elif each.order_id in orders:
            in_lane[symbol] += each.qty
        yield each, held[symbol], in_lane[symbol]


def check_no_exit_doubled(world: World) -> None:
    """The second of two exits would take a holding through zero."""
    exits = {order.id: id for id, order in ours(world) if not id.purpose.opens}
    owed = orders_that_cover(world)
    for movement, held, in_spot_lane in _running_totals(world):
        if movement.cause == "fill" and (id := exits.get(movement.order_id or "")):
            # Buying back shares owed after an assignment restores those that the spot lane holds.
            beyond = held > in_spot_lane if movement.qty > 0 else held < 0
            beyond &= movement.order_id not in owed  # So it does those of any other position.
            world.require(not beyond, f"{name(id)} closed more {movement.symbol} than was held")


def _not_ours(world: World) -> tuple[defaultdict[str, Qty], Decimal]:
    held: defaultdict[str, Qty] = defaultdict(int)
    cash_usd = ZERO
    for movement in world.sim.book.movements:
        if movement.order_id in world.own_orders:
            held[movement.symbol] += movement.qty
            cash_usd += movement.cash_usd
    return held, cash_usd


def check_ownership(world: World) -> None:
    """Once things are quiet, the ledger owns exactly what the broker holds because of it."""
    world.sim.advance(world.clock.now())
    owned, _ = _not_ours(world)
    shares: list[Mapping[str, Qty]] = [p.held for p in on_disk(world) if not p.closed_at]
    for share in (*shares, dust_on_disk(world)):
        for symbol, qty in share.items():
            owned[symbol] += qty
    for symbol, qty in world.sim.book.holdings.items():
        if 0 < qty - owned[symbol] <= unattributable_qty(world, symbol):
            owned[symbol] = qty
    have, held = dict(sorted(i for i in owned.items() if i[1])), world.sim.book.holdings
    world.require(have == held, f"the broker holds {dict(sorted(held.items()))}, not {have}")


def _expired(movement: Movement) -> bool:
    contract = contract_of(movement.symbol)
    return contract is not None and contract.expiry <= market_day(movement.at)


def settled_across_a_split(world: World) -> bool:
    """Whether options expired after a split, or the broker closed them on their expiry day, or
    they were assigned around an uneven one."""
    movements, orders = world.sim.book.movements, world.sim.book.orders
    adjusted = {m.symbol for m in movements if m.cause == "split" and contract_of(m.symbol)}
    market = world.sim.market
    split_at = {a.symbol: market.timeline[a.ex_index].open for a in market.actions if a.split != 1}
    expired = any(
        m.symbol in adjusted or m.at > split_at.get(underlying_of(m.symbol), m.at)
        for m in movements
        if m.cause in ("expiry", "exercise") or (m.cause == "assignment" and _expired(m))
    ) or any(
        m.symbol in adjusted and _expired(m) and orders[m.order_id].origin == "broker"
        for m in movements
        if m.order_id
    )
    new_root = any(underlying_of(each) not in market.underlyings for each in adjusted)
    return expired or (new_root and any(m.cause == "assignment" for m in movements))


def check_halted(world: World) -> None:
    book = world.sim.book
    working = [id for id, o in ours(world) if o.id in book.working and not o.ticket.stop]
    for id in working:
        world.require(_survives_kill(world, id), f"{name(id)} is still working after a kill")


def can_be_sold(world: World, position: Position, symbol: str) -> bool:
    """Whether this is an option that was bought alone, and has a bid worth taking."""
    market = world.sim.market
    bid, _ = market.quote(symbol) or (0, 0)
    return (
        len(position.legs) == 1
        and not position.exit_plan.secured
        and market.is_open
        and bid >= _WORTH_SELLING
    )


def check_flat_before_close(world: World) -> None:
    today = market_day(world.clock.now())
    wheels = {symbol for each in on_disk(world) if each.exit_plan.wheel for symbol in each.held}
    for symbol, qty in world.sim.book.holdings.items():
        expiring = (contract := contract_of(symbol)) and contract.expiry == today
        world.require(
            not expiring or qty > 0 or symbol in wheels, f"{symbol} is still short near its expiry"
        )
    for position in on_disk(world):
        if position.expiry == today and not position.closed_at:
            for symbol in position.held:
                unsold = can_be_sold(world, position, symbol)
                world.require(not unsold, f"{symbol} is still held near its expiry")


def _dust_sold_usd(world: World, positions: list[Position]) -> tuple[Decimal, Decimal]:
    """The least and the most that dust fetched when the broker or the operator sold it.

    Dust that was set aside belongs to no position, so its proceeds are in no position's P&L.
    """
    book, gone = world.sim.book, defaultdict[str, Decimal](Decimal)
    for each in (each for p in positions for each in p.adjustments if each.cause == "dust"):
        gone[each.symbol] -= each.qty
    least_usd = most_usd = ZERO
    for symbol, qty in gone.items():
        prices = [
            fill.prices[0]
            for order in book.orders.values()
            if order.origin != "api" and order.ticket.legs[0].symbol == symbol
            for fill in order.fills
        ]
        sold = qty - dust_on_disk(world).get(symbol, ZERO)
        least_usd += sold * min(prices, default=ZERO)
        most_usd += sold * max(prices, default=ZERO)
    return least_usd, most_usd


def check_end(world: World) -> None:
    check_entries(world)
    check_no_exit_doubled(world)
    check_ownership(world)
    check_fills(world)
    book, positions = world.sim.book, on_disk(world)
    check_records(world, positions)
    for position in positions:
        world.require(position.closed_at, f"#{position.id} was never closed")
    # What was over before a new ledger began is not in it.
    forgotten = (
        world.positions.keys() - set(map(prefix_of, positions)) if world.ledger_lost else set()
    )
    for id, order in ours(world):
        world.require(order.id not in book.working, f"{name(id)} was left working")
        if id.prefix in forgotten:
            continue
        known = [each for p in positions if (each := p.order(order.client_id))]
        agreed = [each.filled_qty for each in known] == [order.filled_qty]
        world.require(agreed, f"the ledger disagrees on the fills of {name(id)}")
    for order_id in world.own_orders:
        touched = book.orders[order_id].cancel_asked_at
        world.require(not touched, "an order that is not ours was cancelled")
    positions += [world.positions[prefix] for prefix in forgotten]
    if all(each.finished for each in positions):
        _check_pnl(world, positions)


def _check_pnl(world: World, positions: list[Position]) -> None:
    ledger_usd = sum((position.cash_usd for position in positions), ZERO)
    broker_usd = world.sim.book.trade_cash_usd - _not_ours(world)[1]
    # No reply says what a split paid for a part of a share, so the ledger's figure is an estimate.
    ledger_usd -= sum(a.cash_usd for p in positions for a in p.adjustments if a.cause == "split")
    broker_usd -= sum(m.cash_usd for m in world.sim.book.movements if m.cause == "split")
    # The ledger rounds each trade in fractions to the cent, and the simulator does not.
    rounded = sum(len(p.orders) + len(p.adjustments) for p in positions if p.asset)
    # And the broker gives an average price to nine places, which shows on millions of a cheap pair.
    traded = sum(order.filled_qty for p in positions if p.asset for order in p.orders)
    slack_usd = (rounded * CENT + traded * Decimal("1e-9")) / 2
    slack_usd += sum(rounding_usd(each) for each in positions if not each.asset)
    least_usd, most_usd = _dust_sold_usd(world, positions)
    agreed = least_usd - slack_usd <= broker_usd - ledger_usd <= most_usd + slack_usd
    world.require(agreed, f"P&L is {ledger_usd}, and the broker's {broker_usd}")


def _spot_prefixes(world: World) -> set[str]:
    return {prefix for prefix, position in world.opened.items() if position.asset}


def _spot_order_ids(world: World) -> set[str]:
    lane = _spot_prefixes(world)
    return {order.id for id, order in ours(world) if id.prefix in lane}


def unattributable_qty(world: World, symbol: str) -> Decimal:
    """How much of a holding that it shares with the operator a new ledger may leave to them.

    No reply says how the fees divide between two buyers, so pounce takes its own to have been the
    highest. Nor can it tell its dust from the operator's holding.
    """
    if not (world.ledger_lost and symbol in traded_by_hand(world)):
        return Decimal(0)
    fee, least_qty = instrument_of(symbol).fee_in_kind, asset_of(symbol).least_qty
    bought = (each.entered_qty for each in world.positions.values() if each.underlying == symbol)
    return sum((qty * fee + least_qty for qty in bought), Decimal(0))


def check_sale(world: World, id: ClientId, body: Mapping[str, Any]) -> None:
    """No sale asks for more than the lane's orders have left of a symbol, after fees.

    It is judged as it leaves, since the broker's refusal would hide it.
    """
    book, symbol = world.sim.book, body.get("symbol")
    if symbol not in world.policy.strategy(SPOT).symbols or body["side"] != Side.SELL:
        return
    if id.prefix not in _spot_prefixes(world) or body["client_order_id"] in book.by_client_id:
        return
    world.sim.advance(world.clock.now())
    orders = _spot_order_ids(world)
    left = {each.symbol: qty for each, _, qty in _running_totals(world)}.get(symbol, ZERO)
    left -= sum(
        order.left_qty
        for order, leg in book.working_on(symbol)
        if order.id in orders and leg.side is Side.SELL
    )
    world.require(Decimal(body["qty"]) <= left, f"{name(id)} sells {body['qty']} of {left} held")


def check_never_short(world: World) -> None:
    for id, order in ours(world):
        leg = order.ticket.legs[0]
        if leg.symbol in world.policy.strategy(SPOT).symbols and id.purpose is not Purpose.ENTRY:
            world.require(leg.side is Side.BUY or not leg.opening, f"{name(id)} sold short")


def check_dust(world: World) -> None:
    for symbol, qty in dust_on_disk(world).items():
        asset = asset_of(symbol)
        # Each position may leave its own, if it closed before it could take over the last one's.
        positions = sum(position.underlying == symbol for position in world.positions.values())
        world.require(qty < asset.least_qty * positions, f"{qty} {symbol} is too much to be dust")
