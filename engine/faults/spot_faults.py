"""What can happen to shares and crypto, whether bought outright or kept by a wheel."""

from decimal import Decimal

from engine.brokers.alpaca.wire import Request
from engine.domain.policy import SPOT
from engine.domain.quantity import qty_text
from engine.faults.faults import (
    CONDUCT,
    FAULTS,
    Fault,
    by_hand,
    close_by_hand,
    conduct,
    wrong_price,
)
from engine.faults.world import World, on_disk, traded_by_hand
from engine.simulator.assets import asset_of, is_crypto

_OWN_PURCHASE_USD = Decimal(1500)


def cancel_stops(world: World, symbol: str | None) -> bool:
    """As a person must, before the broker takes their own order in that symbol."""
    world.sim.advance(world.clock.now())
    stops = [order for order, _ in world.sim.book.working_on(symbol or "") if order.ticket.stop]
    for order in stops:
        world.sim.handle(Request("trading", "DELETE", f"/v2/orders/{order.id}"), world.clock.now())
    return bool(stops)


def _kept_stock(world: World) -> str | None:
    """A stock of which a wheel or a covered call holds shares."""
    world.sim.advance(world.clock.now())
    kept = {each.underlying for each in world.positions.values() if each.keeps_shares}
    held = sorted(each for each in kept if world.sim.book.holdings.get(each, 0) > 0)
    return world.rng.choice(held) if held and world.sim.market.is_open else None


def kept_shares_sold_by_hand(world: World) -> object:
    symbol, share = _kept_stock(world), world.rng.choice(("25", "50", "100"))
    cancel_stops(world, symbol)
    return symbol and close_by_hand(world, symbol, percentage=share)


def kept_shares_fall(world: World) -> object:
    if symbol := _kept_stock(world):
        world.sim.shock(world.clock.now(), world.rng.choice((-3, -15)), underlying=symbol)
    return symbol


def gap_to_the_stop(world: World) -> bool:
    """Just past a stop at the broker, so that it races pounce's own and whatever else is due."""
    world.sim.advance(world.clock.now())
    stops = [each.ticket for each in world.sim.book.working.values() if each.ticket.stop]
    if stops:
        ticket = world.rng.choice(stops)
        symbol, past = ticket.legs[0].symbol, world.rng.choice((1.005, 0.999, 0.98))
        fall = past * float((ticket.stop or 0) / world.sim.account.mark(symbol))
        world.sim.shock(world.clock.now(), 100 * (fall - 1), underlying=symbol)
    return bool(stops)


TO_KEPT_SHARES: dict[str, Fault] = {
    "kept shares sold by hand": kept_shares_sold_by_hand,
    "kept shares fall": kept_shares_fall,
    "gap to the broker's stop": gap_to_the_stop,
}


def _any_spot_symbol(world: World) -> str:
    return world.rng.choice(world.policy.strategy(SPOT).symbols)


def _held_spot_symbol(world: World) -> str | None:
    """A held symbol that the operator has not traded, so that a sale by hand is surely of ours."""
    world.sim.advance(world.clock.now())
    book, theirs = world.sim.book, traded_by_hand(world)
    held = [each for each in world.policy.strategy(SPOT).symbols if book.holdings.get(each, 0) > 0]
    held = [each for each in held if each not in theirs]
    return world.rng.choice(held) if held else None


def spot_gap(world: World) -> bool:
    move_pct = world.rng.choice((-30, -12, -9, -3, -0.5, 0.3, 3, 10))
    world.sim.shock(world.clock.now(), move_pct, underlying=_any_spot_symbol(world))
    return True


def slide(world: World) -> bool:
    if moves := is_crypto(symbol := _any_spot_symbol(world)):
        pct, seconds = world.rng.choice((-15, -1, 1, 6)), world.rng.choice((20, 120))
        world.sim.slide(world.clock.now(), symbol, pct, seconds)
    return moves


def wide_quote(world: World) -> bool:
    world.sim.widen(
        world.clock.now(), _any_spot_symbol(world), world.rng.choice((0.5, 3, 25)), seconds=45
    )
    return True


def bad_spot_tick(world: World) -> bool:
    wrong_price(world, _any_spot_symbol(world), world.rng.choice((0.1, 0.9, 5)), seconds=10)
    return True


def missing_spot_quote(world: World) -> object:
    if symbol := _held_spot_symbol(world):
        world.sim.drop_quote(world.clock.now(), symbol, world.rng.choice((15, 90)))
    return symbol


def spot_closed_by_broker(world: World) -> object:
    symbol = _held_spot_symbol(world)
    return symbol and world.sim.close_leg(world.clock.now(), symbol)


def spot_closed_by_hand(world: World) -> object:
    symbol, share = _held_spot_symbol(world), world.rng.choice(("40", "100"))
    if symbol is None or not world.sim.market.trades(symbol):
        return False
    cancel_stops(world, symbol)
    return close_by_hand(world, symbol, percentage=share)


def same_symbol_bought(world: World) -> bool:
    """The operator buys a symbol that pounce holds, so the broker would accept too large a sale.

    It waits until the fee on ours is read: no reply says how two unread fees divide.
    """
    symbol = _held_spot_symbol(world)
    ours = [each for each in on_disk(world) if each.underlying == symbol and not each.closed_at]
    if symbol is None or not ours or not world.sim.market.trades(symbol):
        return False
    if any(each.symbol == symbol for each in world.sim.market.actions):
        return False
    if any(p.pending_qty or p.unread_fee_qty or not p.asset for p in ours):
        return False
    cancel_stops(world, symbol)
    qty = asset_of(symbol).fit(_OWN_PURCHASE_USD / world.sim.account.mark(symbol))
    body = {"symbol": symbol, "qty": qty_text(qty), "side": "buy", "type": "market"}
    return by_hand(world, body | {"time_in_force": "gtc" if is_crypto(symbol) else "day"})


SPOT_CONDUCT: dict[str, Fault] = CONDUCT | {
    "partial fills": conduct("parts", 2, 3, 7),
    "fee tier": conduct("fee_tier", 2, 5, 8),
}

TO_A_SPOT_HOLDING: dict[str, Fault] = {
    "coin slide": slide,
    "wide quote": wide_quote,
    "bad spot tick": bad_spot_tick,
    "missing spot quote": missing_spot_quote,
    "spot closed by the broker": spot_closed_by_broker,
    "spot closed by hand": spot_closed_by_hand,
    "same symbol bought by hand": same_symbol_bought,
    "stop cancelled by hand": lambda world: cancel_stops(world, _held_spot_symbol(world)),
    "gap to the broker's stop": gap_to_the_stop,
}

SPOT_FAULTS = FAULTS | SPOT_CONDUCT | TO_A_SPOT_HOLDING | {"spot gap": spot_gap}
