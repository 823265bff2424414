"""`close` and `flatten`: the operator's exits."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from engine.api.capability import ENGINE, Confirmable, Done, Sized, audit, confirm
from engine.common.errors import BadInput, PounceError
from engine.common.figures import counted

if TYPE_CHECKING:
    from engine.domain.position import Position
    from engine.domain.quantity import Qty
    from engine.trading.engine import Engine


_HIGHEST_PRICE = 10**7


class Close(Sized, frozen=True, kw_only=True):
    id: int
    confirmed: bool = False
    side: Literal["put", "call"] | None = None  # only its puts, or only its calls
    limit: float | None = None  # the most debit or the least credit, as one order for the day
    cancel: bool = False  # withdraw the close that rests at a limit


def _left_by(number: float, position: Position) -> Qty:
    """The quantity that would remain after closing `number` of it."""
    from engine.domain.instrument import asked_qty
    from engine.domain.quantity import exact, qty_text

    held = f"#{position.id} holds {qty_text(position.qty)}{'' if position.asset else ' whole'}"
    left = exact(position.qty - asked_qty(number, position.qty, position.asset, held))
    if left and not position.sellable(left):
        raise BadInput(f"That would leave {qty_text(left)}, too little to sell. Close it all.")
    return left


def _kept_by(side: str, position: Position, keep_qty: Qty) -> tuple[str, ...]:
    """The symbols that stay when one side is closed."""
    own = [each.symbol for each in position.contracts if each.right == side]
    if not own:
        raise BadInput(f"#{position.id} has no {side}s.")
    if keep_qty:
        raise BadInput("A side is closed whole. Leave out the quantity, or the side.")
    return tuple(leg.symbol for leg in position.legs if leg.symbol not in own)


def _net_limit(typed: float, position: Position, keep: tuple[str, ...]) -> Decimal:
    """A price as the operator says it, signed as the close of these legs is."""
    from engine.domain.legs import closing, tick_of
    from engine.domain.payoff import payoff_of

    legs = closing(tuple(leg for leg in position.legs if leg.symbol not in keep))
    if len({type(leg.instrument) for leg in legs}) > 1:
        raise BadInput("Options and shares close in two orders, so give a limit with --side call.")
    limit, (lowest, highest) = abs(Decimal(str(typed))), payoff_of(legs).price_bounds
    tick = tick_of(legs, limit, position.asset) if limit.is_finite() else 0
    if not (tick and 0 < limit < _HIGHEST_PRICE) or limit % tick:
        raise BadInput(f"The limit must be a price above zero, in steps of {tick or 0.01}.")
    is_debit = highest is None or highest > 0
    most = highest if is_debit else lowest
    if most is not None and limit > abs(most):
        raise BadInput(f"It can never be worth more than {abs(most):.2f}. Give a lower limit.")
    return limit if is_debit else -limit


def _closing_sides(position: Position, keep_qty: Qty, keep: tuple[str, ...]) -> str:
    """Such as "BUY 4 SPY 12 Jun 577 P, SELL 4 SPY 12 Jun 572 P."."""
    from engine.domain.legs import Leg, Side, describe, holdings
    from engine.domain.quantity import exact, qty_text, unsigned

    kept = holdings(position.legs, keep_qty)
    trades = [
        f"{side.upper()} {qty_text(exact(unsigned(qty) - unsigned(kept.get(symbol, 0))))} "
        f"{describe((Leg(symbol, side),))}"
        for symbol, qty in position.held.items()
        if symbol not in keep
        for side in [Side.SELL if qty > 0 else Side.BUY]
    ]
    return f"{', '.join(trades)}." if trades else "Nothing has filled, so its entry is cancelled."


def _begin_exit(
    engine: Engine,
    position: Position,
    keep_qty: Qty,
    rule: str,
    keep: tuple[str, ...] = (),
    limit: Decimal | None = None,
) -> None:
    from engine.domain.client_id import Purpose
    from engine.domain.position import Closing

    closing = Closing(rule, Purpose.OPERATOR, engine.clock.now(), keep_qty, keep=keep, limit=limit)
    # An exit that is under way keeps its progress, and no kill stops it.
    if (old := position.closing) and not old.limit:
        purpose = old.purpose if old.purpose.survives_kill else Purpose.OPERATOR
        keep_qty = min(keep_qty, old.keep_qty)
        closing = replace(old, purpose=purpose, keep_qty=keep_qty, urgent=True, keep=())
    engine.book_of(position).begin_exit(position, closing, "the operator asked")


def _when(engine: Engine, positions: list[Position]) -> str:
    calendar, now = engine.markets.calendar, engine.clock.now()
    trading = [calendar.trades(position.underlying, now) for position in positions]
    orders = "all but crypto orders" if any(trading) else "orders"
    if not all(trading):
        return f" The market is closed, so {orders} go at the open."
    if engine.watchdog.broker_problem:
        return " The broker cannot be reached, so it is tried until it can."
    return ""


def _only_whole(position: Position) -> str:
    if position.closing and not position.closing.limit:
        return "is already closing"
    whole = position.qty and position.intact and not position.change
    return "" if whole else "does not hold whole units"


def _withdraw(engine: Engine, position: Position, args: Close) -> Done:
    if not (position.closing and position.closing.limit):
        raise PounceError(f"#{args.id} has no close resting at a limit.")
    audit(engine, args, f"withdraw the close of #{args.id}", args.id)
    engine.book_of(position).put(replace(position, closing=None))
    return Done(
        f"The close of #{args.id} is withdrawn. It may still fill until the broker cancels it."
    )


async def _close(engine: Engine, args: Close) -> Done:
    from engine.domain.legs import describe, price_words
    from engine.domain.quantity import qty_text

    shadow = engine.shadow_book.open.get(args.id)
    position = engine.book.open.get(args.id) or shadow
    if position is None or position.finished:
        raise PounceError(f"#{args.id} is not an open position. `positions` lists them.")
    old = position.closing
    if args.cancel:
        return _withdraw(engine, position, args)
    keep_qty = 0 if args.qty is None else _left_by(args.qty, position)
    keep_qty = min(keep_qty, old.keep_qty) if old and not old.limit else keep_qty
    if (args.side or args.limit is not None) and (why_not := _only_whole(position)):
        raise PounceError(f"#{args.id} {why_not}, so it can only be closed whole, at the market.")
    keep = _kept_by(args.side, position, keep_qty) if args.side else ()
    limit = None if args.limit is None else _net_limit(args.limit, position, keep)
    part = qty_text(position.qty - keep_qty) if keep_qty else f"the {args.side}s" if keep else "all"
    what = f"{part} of {'shadow ' if shadow else ''}#{args.id} {describe(position.legs)}"
    how = "No order is sent." if shadow else "Limit orders go first, then a market order."
    if limit:
        what += f" at {price_words(limit, position.legs)}"
        how = "No order is sent." * bool(shadow) or "The order rests for the day."
        how += " An exit rule that falls due takes its place."
    confirm(args.confirmed, f"Close {what}? {_closing_sides(position, keep_qty, keep)} {how}")
    audit(engine, args, f"close {what}", args.id)
    _begin_exit(engine, position, keep_qty, "close_at_limit" if limit else "close", keep, limit)
    if shadow:
        return Done(f"Closing {what} at the next quotes in trading hours. {how}")
    if not position.held:
        return Done(f"Cancelling the entry of #{args.id}. Whatever fills meanwhile is closed.")
    return Done(f"Closing {what}.{_when(engine, [position])}")


def close_all(engine: Engine) -> str:
    positions = [each for each in engine.book.open.values() if not each.finished]
    for position in positions:
        _begin_exit(engine, position, 0, "flatten")
    shadows = list(engine.shadow_book.open.values())
    for position in shadows:
        _begin_exit(engine, position, 0, "flatten")
    also = f" Closing {counted(len(shadows), 'shadow position')}." if shadows else ""
    if not positions:
        return f"pounce holds nothing{' at the broker' if shadows else ''} to close.{also}"
    return f"Closing {counted(len(positions), 'position')}.{_when(engine, positions)}{also}"


async def _flatten(engine: Engine, args: Confirmable) -> Done:
    if count := len(engine.book.open) + len(engine.shadow_book.open):
        question = f"Close all of pounce's positions ({count}), and pause entries?"
        confirm(args.confirmed, question, "flatten")
    engine.latches.set("pause", f"flatten, {audit(engine, args, 'flatten')}")
    return Done(f"{close_all(engine)} Entries are paused until `resume`.")


CLOSE = ENGINE.command(
    "close", Close, Done, _close, "Close one position, a part of it or one side."
)
FLATTEN = ENGINE.command(
    "flatten", Confirmable, Done, _flatten, "Close all of pounce's positions, and pause entries."
)
