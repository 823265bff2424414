"""`shadow on` and `shadow off`, for everything or for one lane or symbol."""

from __future__ import annotations

from typing import TYPE_CHECKING

from engine.api.capability import ENGINE, Confirmable, Done, audit, confirm
from engine.common.errors import BadInput, PounceError
from engine.domain.scope import EVERYTHING, Scope

if TYPE_CHECKING:
    from engine.trading.engine import Engine

_STOPPED = "stopped by shadow"


class Shadow(Confirmable, frozen=True, kw_only=True):
    on: bool
    lane: str | None = None  # with neither this nor a symbol, it is for everything
    symbol: str | None = None


async def _shadow(engine: Engine, args: Shadow) -> Done:
    scope = _scope(engine, args)
    if scope == EVERYTHING:
        return _all_on(engine, args) if args.on else _all_off(engine, args)
    return _on(engine, scope, args) if args.on else _off(engine, scope, args)


def _scope(engine: Engine, args: Shadow) -> Scope:
    """A scope that is set can still be named after its lane or symbol has been removed."""
    from engine.domain.ticker import spelled

    lanes, known = engine.lanes, engine.latches.scopes
    lane = None if args.lane is None else args.lane.strip().lower()
    if lane is not None and lane not in {*lanes, *(each.lane for each in known)}:
        raise BadInput(f"There is no lane {lane!r:.40}. Choose one of {', '.join(lanes)}.")
    if args.symbol is None:
        return Scope(lane)
    symbols = [s for name in lanes if lane in (None, name) for s in lanes[name].source.symbols]
    symbols += [each.symbol for each in known if each.symbol and each.lane == lane]
    typed = spelled(args.symbol)
    for symbol in symbols:
        if typed in (symbol, symbol.replace("/", "")):
            return Scope(lane, symbol)
    who = f"The {lane} lane does not trade" if lane else "No lane trades"
    raise BadInput(f"{who} {typed!r:.40}. Choose one of {', '.join(sorted(set(symbols)))}.")


def _all_on(engine: Engine, args: Shadow) -> Done:
    reason = audit(engine, args, _typed(args, EVERYTHING))
    engine.latches.set("shadow", reason)
    return Done("Shadow mode is on: entries are recorded and never sent. Exits still run.")


def _all_off(engine: Engine, args: Shadow) -> Done:
    latches = engine.latches
    if "shadow" in latches.read():
        question = f"Leave shadow mode? Approved entries of {_live(engine)} will go to the broker."
        confirm(args.confirmed, question + _dropped(engine, EVERYTHING), "trade")
        audit(engine, args, _typed(args, EVERYTHING))
        latches.clear("shadow")
    but = f", except for {_scopes(engine)}" if latches.scopes else ""
    return Done(f"Shadow mode is off{but}.")


def _on(engine: Engine, scope: Scope, args: Shadow) -> Done:

    audit(engine, args, _typed(args, scope))
    engine.latches.shadow(scope, on=True)
    engine.approvals.void(_STOPPED, scope)
    for position in list(engine.book.open.values()):
        if scope.covers(position.lane, position.underlying):
            engine.entries.end(position.id, _STOPPED)
    return Done(
        f"Shadow mode is on for {scope.words}: its entries are recorded and never sent. "
        "Exits still run."
    )


def _off(engine: Engine, scope: Scope, args: Shadow) -> Done:
    latches = engine.latches
    if scope in latches.scopes:
        question = f"Leave shadow mode for {scope.words}?"
        later = " once `shadow off` ends it for the account" * ("shadow" in latches.read())
        question += f" Its approved entries will go to the broker{later}."
        confirm(args.confirmed, question + _dropped(engine, scope), "trade")
        audit(engine, args, _typed(args, scope))
        latches.shadow(scope, on=False)
        engine.shadow_book.drop_unshadowed(latches.shadowed)
        for schedule in engine.schedules:
            if scope.lane in (None, schedule.lane.name):
                schedule.wake()
        return Done(f"The shadow mode set for {scope.words} is off.{_remaining(engine)}")
    unset = f"Shadow mode was not set for {scope.words} alone.{_remaining(engine)}"
    if "shadow" in latches.read() or latches.scopes:
        raise PounceError(unset)
    return Done(unset)


def _live(engine: Engine) -> str:
    """Who sends orders when the account as a whole is not in shadow mode."""
    lanes = [x for x in engine.policy.lanes if Scope(x) not in engine.latches.scopes]
    return f"{', '.join(lanes)} and your own trades" if lanes else "your own trades"


def _dropped(engine: Engine, ending: Scope) -> str:
    """What becomes of the shadow positions that only this scope covers."""
    latches = engine.latches
    scopes = [*latches.scopes, *[EVERYTHING] * ("shadow" in latches.read())]
    names = [
        f"#{each.id}"
        for each in engine.shadow_book.open.values()
        if not any(s.covers(each.lane, each.underlying) for s in scopes if s != ending)
    ]
    return f" These shadow positions are dropped: {', '.join(names)}." if names else ""


def _remaining(engine: Engine) -> str:
    latches = engine.latches
    if "shadow" in latches.read():
        return (
            f" It is still on for the whole account. `shadow off` ends it for {_live(engine)}. "
            "To keep a lane in shadow mode, first run `shadow on --lane NAME`."
        )
    return f" It is still on for {_scopes(engine)}." if latches.scopes else ""


def _scopes(engine: Engine) -> str:
    scopes = engine.latches.scopes
    return ", ".join(f"{each.words} (`shadow off {each.options}`)" for each in scopes)


def _typed(args: Shadow, scope: Scope) -> str:
    return f"shadow {'on' if args.on else 'off'} {scope.options}".strip()


SHADOW = ENGINE.command(
    "shadow", Shadow, Done, _shadow, "Record entries without sending them: all, or some."
)
