"""The operator's own trading: tickets, rolls, closes and exit plans, sensible or not.

Each action is counted as tried, and as having taken effect if it changed what is held or planned.
"""

from collections.abc import Callable
from dataclasses import asdict
from decimal import Decimal
from typing import Any

from msgspec import structs

from engine.api import registry
from engine.api.features.exit_plans import exit_keys
from engine.api.features.ticket_steps import option_structures
from engine.api.features.tickets import symbols_of
from engine.brokers.alpaca.wire import Request
from engine.domain.contract import Contract, Right
from engine.domain.legs import Leg, Legs, Side, closing, describe
from engine.domain.position import Position
from engine.domain.split import stock_behind
from engine.domain.structure import Structure
from engine.faults.faults import set_conduct
from engine.faults.operator import Action, open_positions
from engine.faults.process import Process
from engine.faults.strategies import KEYS
from engine.faults.world import World, ours
from engine.simulator.exchange import Conduct

# For each leg: its right, its ratio, and how many strikes it is from the structure's first.
_PUT, _CALL = Right.PUT, Right.CALL
_Shape = tuple[tuple[Right | None, int, int], ...]
_PUT_SPREAD: _Shape = (_PUT, -1, 0), (_PUT, 1, 1)
_CALL_SPREAD: _Shape = (_CALL, -1, 0), (_CALL, 1, 1)
SPREADS: tuple[_Shape, ...] = (
    *[_PUT_SPREAD + _CALL_SPREAD] * 4,
    _PUT_SPREAD,
    _CALL_SPREAD,
    ((_PUT, -1, 0), (_PUT, 1, 3)),
    ((_PUT, 1, 0), (_PUT, -1, 1)),
    ((_CALL, 1, 0), (_CALL, -2, 1), (_CALL, 1, 2)),
    ((_CALL, 1, 0),),
)
SECURED: tuple[_Shape, ...] = ((_PUT, -1, 0),), ((_CALL, -1, 0), (None, 100, 0))
_UNCOVERED: tuple[_Shape, ...] = (
    ((_CALL, -1, 0),),
    ((_CALL, -1, 0), (_PUT, -1, 0)),
    ((_CALL, -2, 0), (_CALL, 1, 1)),
    ((_PUT, -2, 0), (_PUT, 1, 1)),
    ((_CALL, -2, 0), (None, 100, 0)),
    (*_PUT_SPREAD, (_CALL, -1, 0)),
)
_SIZES = *[1, 2, 2, 3, 4] * 3, 0
_LIMITS = *[None] * 18, 0.05, 0.6, 1.5, 4.9, -0.3, 900
_NOT_SENT = "parked", "denied", "abstained", "voided", "shadow", "expired"
_ODD_VALUES = "off", "off", "0", "-5", "1e9", "soon"


def draw_legs(world: World, symbol: str, shapes: tuple[_Shape, ...]) -> Legs:
    """Listed options near the money, in one of the first expiries."""
    world.sim.advance(world.clock.now())
    market, rng = world.sim.market, world.rng
    symbol = stock_behind(symbol)  # The root that an uneven split gives lists no more options.
    market.lists(symbol)
    first_two = [each for each in market.expiries(symbol) if each > market.today][:2]
    expiry = first_two[0] if rng.random() < 0.7 else first_two[-1]  # So that it can be rolled out.
    strikes = sorted({Decimal(str(each.strike)) for each in market.listings(symbol, expiry)})
    at = min(range(len(strikes)), key=lambda i: abs(float(strikes[i]) - market.spot(symbol)))
    first, legs = rng.choice((0, 1, 1, 2)), []
    for right, ratio, away in rng.choice(shapes):
        index = at + (first + away) * (1 if right is _CALL else -1)
        strike = strikes[min(max(index, 0), len(strikes) - 1)]
        name = Contract(symbol, expiry, right, strike).symbol if right else symbol
        legs.append(Leg(name, Side.BUY if ratio > 0 else Side.SELL, abs(ratio)))
    return tuple(legs)


def _typed(legs: Legs) -> dict[str, Any]:
    sell, buy = symbols_of(legs)
    return {"sell": sell, "buy": buy}


def _any_legs(world: World, symbol: str = "") -> dict[str, Any]:
    if symbol:
        return _typed(draw_legs(world, symbol, SPREADS + SECURED))
    symbol, shapes = world.rng.choice((*[("SPY", SPREADS)] * 3, ("F", SECURED)))
    return _typed(draw_legs(world, symbol, shapes))


def _has_filled(world: World, ledger: str, decision: int) -> bool:
    rolls = {id for (_, x), ids in world.changes.items() if x.decision == decision for id in ids}
    return any(
        order.fills and id.ledger == ledger and (id.position == decision or str(id) in rolls)
        for id, order in ours(world)
    )


async def _propose(
    world: World, process: Process, kind: str, command: registry.Capability[Any, Any], **args: Any
) -> str:
    """Returns its status. However small it is, it must wait for an approval."""
    ledger, reply = world.ledger_id, await process.call(command, **args)
    world.note(f"{kind} {args}: {reply}")
    world.tried(kind, lambda: reply and _has_filled(world, ledger, reply.id))
    if reply and (ledger, reply.id) not in world.approvals:
        world.require(
            reply.status in _NOT_SENT, f"#{reply.id}, a {kind}, did not wait to be approved"
        )
    return str(reply.status) if reply else ""


def _size_and_limit(world: World) -> dict[str, Any]:
    return {"qty": world.rng.choice(_SIZES), "limit": world.rng.choice(_LIMITS)}


async def trade_by_legs(world: World, process: Process) -> None:
    args = _any_legs(world) | _size_and_limit(world)
    await _propose(world, process, "trade by legs", registry.TRADE, **args)


async def trade_by_selectors(world: World, process: Process) -> None:
    rng, structure = world.rng, world.rng.choice(option_structures())
    shape = Structure(structure).shape
    args = _size_and_limit(world) | {
        "structure": structure,
        "dte": rng.choice((0, *[4, 6] * 4, 400)),
    }
    args["symbol"] = rng.choice(("F", "SLV", "SPY")) if shape.holds_stock else "SPY"
    args["short_delta"] = rng.choice((None, 0.2, 0.35)) if shape.for_credit else None
    args["width"] = rng.choice((None, 5, 5, 10, 10, 5000)) if len(shape.ratios) > 1 else None
    await _propose(world, process, "trade by selectors", registry.TRADE, **args)


async def trade_too_large(world: World, process: Process) -> None:
    """It takes effect only at the size that the limits cut it to."""
    args = _any_legs(world) | {"qty": world.rng.choice((40, 1000, 99_999))}
    await _propose(world, process, "oversized trade, cut to fit", registry.TRADE, **args)


async def trade_uncovered(world: World, process: Process) -> None:
    position = _pick(world, process, _can_roll)
    if position and (position.shares or not position.contracts or world.rng.random() < 0.5):
        position = None  # Its shares would cover a call.
    args = _typed(draw_legs(world, position.underlying if position else "SPY", _UNCOVERED))
    command, args = (
        (registry.ROLL, args | {"id": position.id}) if position else (registry.TRADE, args)
    )
    status = await _propose(world, process, "uncovered short", command, **args)
    world.require(status != "parked", f"an uncovered short was parked: {args}")


async def edit_a_parked_trade(world: World, process: Process) -> None:
    """By the ticket's steps, or to other legs altogether."""
    rng, engine = world.rng, process.engine
    if engine and not engine.approvals.parked:
        await rng.choice((trade_by_legs, suggest, roll))(world, process)
    if not (engine and engine.approvals.parked):
        return
    parked = rng.choice(list(engine.approvals.parked.values()))
    if parked.proposal.instrument.expiry and rng.random() < 0.25:
        args = _any_legs(world, parked.proposal.underlying) | {"qty": rng.choice((2, 500))}
        await _propose(world, process, "edit", registry.TRADE, instead_of=parked.id, **args)
        return
    whats: Any = "strikes", "width", "width", "expiry", "size", "size", "limit", "structure"
    sides: Any = None, None, None, "put", "call"
    steps = tuple(
        registry.Step(
            what, rng.random() < 0.7, rng.choice(sides), None, rng.choice(option_structures())
        )
        for what in rng.choices(whats, k=rng.choice((1, 2, 4)))
    )
    start = registry.Trade(instead_of=parked.id)
    if view := await process.call(registry.TRADE_STEPS, trade=start, steps=steps):
        order = view.draft.roll or view.draft.trade
        command = registry.ROLL if view.draft.roll else registry.TRADE
        await _propose(world, process, "edit", command, **structs.asdict(order))


async def suggest(world: World, process: Process) -> None:
    rng = world.rng
    structure = rng.choice((*option_structures()[:3] * 2, "long_call"))
    args: dict[str, Any] = {"symbol": "SPY", "structure": structure, "thesis": "It is random."}
    args["dte"] = rng.choice((*[4, 6] * 4, 900))
    args["short_delta"] = rng.choice((*[None, 0.2, 0.35] * 3, 0.99))
    await _propose(world, process, "agent's suggestion", registry.SUGGEST, **args)


def _pick(world: World, process: Process, suits: Callable[[Position], object]) -> Position | None:
    """Mostly a position that suits the action, if there is one."""
    held = open_positions(process)
    suited = [each for each in held if suits(each)]
    among = suited if suited and world.rng.random() < 0.9 else held
    return world.rng.choice(among) if among else None


def _two_sided(position: Position) -> bool:
    return len({each.right for each in position.contracts}) > 1


def _side_of(position: Position, right: str) -> Legs:
    symbols = {each.symbol for each in position.contracts if each.right == right}
    return tuple(leg for leg in position.legs if leg.symbol in symbols)


def _can_roll(position: Position) -> bool:
    return position.rollable is not None


async def roll(world: World, process: Process) -> None:
    rng = world.rng
    if not (position := _pick(world, process, _can_roll)):
        return
    kinds: dict[str, dict[str, Any]] = {
        "roll out": {"dte": rng.choice((*[None] * 5, 9, 0))},
        "roll up or down": {"strikes": rng.choice((-2, -1, -1, 1, 1, 2, 60))},
    }
    kind, args = rng.choice(sorted(kinds.items()))
    if position.contracts and rng.random() < 0.3:
        kind, args = "roll to other legs", _any_legs(world, position.underlying)
    args |= {"id": position.id, "limit": rng.choice(_LIMITS)}
    await _propose(world, process, kind, registry.ROLL, **args)


async def roll_a_side(world: World, process: Process) -> None:
    rng = world.rng
    if position := _pick(world, process, lambda each: _can_roll(each) and _two_sided(each)):
        sides = [each.right.value for each in position.contracts] or ["call"]
        args = {"side": rng.choice(sides), "strikes": rng.choice((-3, -1, -1, 1, 1, 3))}
        await _propose(world, process, "roll of one side", registry.ROLL, id=position.id, **args)


def _latest(world: World, position: Position) -> Position:
    same = (x for x in world.positions.values() if x.id == position.id)
    return next((x for x in same if x.opened_at == position.opened_at), position)


async def _close(
    world: World, process: Process, kind: str, position: Position, **args: Any
) -> None:
    world.asked_to_close = True
    done = await process.call(registry.CLOSE, id=position.id, confirmed=True, **args)
    world.note(f"{kind} of #{position.id} {args}: {done}")
    rule = "close_at_limit" if args.get("limit") else "close"

    def filled() -> bool:
        orders = _latest(world, position).orders[len(position.orders) :]
        return any(each.rule == rule and each.filled_qty for each in orders)

    world.tried(kind, lambda: done and (args.get("cancel") or filled()))


async def close_a_part(world: World, process: Process) -> None:
    if position := _pick(world, process, lambda each: each.qty > 1):
        qty = world.rng.choice((1, 1, 1, 2, float(position.qty) / 2, 0, 10**6))
        await _close(world, process, "close of a part", position, qty=qty)


async def close_a_side(world: World, process: Process) -> None:
    if position := _pick(world, process, lambda each: _two_sided(each) or each.keeps_shares):
        side, qty = world.rng.choice(("put", "call")), world.rng.choice((*[None] * 7, 1))
        await _close(world, process, "close of one side", position, side=side, qty=qty)


async def close_at_a_limit(world: World, process: Process) -> None:
    """Near its price or far from it. It is then withdrawn, or not."""
    rng = world.rng
    if not (position := _pick(world, process, lambda each: each.qty and not each.closing)):
        return
    side = rng.choice(("put", "call", None)) if _two_sided(position) else None
    side = "call" if position.contracts and position.shares else side
    legs = _side_of(position, side) if side else position.legs
    mid = sum(x.signed_ratio * sum(world.sim.market.quote(x.symbol) or ()) / 2 for x in legs)
    limit = round(abs(mid) * rng.choice((0.3, 0.8, 1, 1.25, 1.25, 50)) * 20) / 20
    qty = None if side else rng.choice((None, 1))
    await _close(world, process, "close at a limit", position, side=side, qty=qty, limit=limit)
    if rng.random() < 0.5:
        await world.clock.sleep(rng.choice((0, 0.5, 3)))
        await _close(world, process, "close withdrawn", position, cancel=True)


async def close_a_side_at_the_broker(world: World, process: Process) -> None:
    position = _pick(world, process, _two_sided)
    if not (position and _two_sided(position) and position.qty):
        return
    right = world.rng.choice(list(Right))
    side = _side_of(position, right)
    qty = world.rng.choice((position.qty, position.qty, 1))
    sent = at_the_broker(world, closing(side), int(qty), "close")
    other = set(position.legs) - set(side)
    world.tried(
        "one side closed at the broker",
        lambda: sent and set(_latest(world, position).legs) == other,
    )


def at_the_broker(world: World, legs: Legs, qty: int, intent: str) -> str | None:
    """A market order by hand that fills at once. Returns the broker's id, unless it is refused."""
    each = [
        {"symbol": x.symbol, "side": x.side.value, "position_intent": f"{x.side}_to_{intent}"}
        for x in legs
    ]
    body: dict[str, Any] = {"type": "market", "time_in_force": "day"}
    if len(legs) == 1:
        body |= each[0] | {"qty": str(qty * legs[0].ratio)}
    else:
        ratios = [leg | {"ratio_qty": str(x.ratio)} for leg, x in zip(each, legs, strict=True)]
        body |= {"order_class": "mleg", "qty": str(qty), "legs": ratios}
    world.sim.advance(world.clock.now())
    conduct = asdict(world.sim.conduct)
    set_conduct(world, asdict(Conduct()))
    reply = world.sim.handle(Request("trading", "POST", "/v2/orders", body=body), world.clock.now())
    set_conduct(world, conduct)
    world.note(f"by hand at the broker, {intent} {qty} {describe(legs)}: {reply.status}")
    return str(reply.body["id"]) if reply.status == 200 else None


async def change_exits(world: World, process: Process) -> None:
    rng = world.rng
    if not (position := _pick(world, process, lambda each: each.held)):
        return
    view = await process.call(registry.EXITS, id=position.id)
    names = sorted(KEYS.keys() & ({each.key for each in view.keys} if view else exit_keys()))
    values = {name: rng.choice(KEYS[name][1]) for name in rng.sample(names, min(len(names), 2))}
    keys = {name: str(x[0] if isinstance(x, list) else x) for name, x in values.items()}
    if keys and rng.random() < 0.3:
        keys[rng.choice(names)] = rng.choice(_ODD_VALUES)
    manual = rng.random() < 0.3
    args = {"manual": True} if manual else {"keys": keys}
    after = await process.call(registry.EXITS_SET, id=position.id, confirmed=True, **args)
    kind = "exits left to the operator" if manual else "exits changed"
    world.note(f"{kind} on #{position.id} {args}: {after and after.summary}")
    world.tried(kind, lambda: view and after and view.keys != after.keys)


OPENING: tuple[Action, ...] = (*[trade_by_legs, trade_by_selectors] * 2, trade_too_large, suggest)
MANAGING: tuple[Action, ...] = (
    *(roll, roll, roll, roll, roll_a_side, roll_a_side, edit_a_parked_trade, trade_uncovered),
    *(close_a_part, close_a_side, close_at_a_limit, close_a_side_at_the_broker),
    *(change_exits, change_exits),
)
