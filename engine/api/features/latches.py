"""`pause`, `resume`, `kill` and `stop`: stopping trading, and starting it again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from engine.api.capability import ENGINE, Action, Confirmable, Done, audit, confirm
from engine.api.features.closing import close_all
from engine.common.figures import counted

if TYPE_CHECKING:
    from engine.domain.order import Order
    from engine.trading.engine import Engine

# Shorter than the wait after which a client decides that the engine is hung.
_KILL_REPORT_S = 1.2


class Kill(Action, frozen=True, kw_only=True):
    flatten: bool = False


async def _pause(engine: Engine, args: Action) -> Done:
    parked = len(engine.approvals.parked)
    engine.latches.set("pause", audit(engine, args, "pause"))
    voided = f" {counted(parked, 'parked trade')} voided." if parked else ""
    return Done(f"Paused: no new entries. Exits still run.{voided}")


async def _resume(engine: Engine, args: Confirmable) -> Done:
    latches = engine.latches.read()
    held = [f"#{id}" for id in engine.book.open if engine.journal.sounding(f"held-{id}")]
    due = f" Held exits run at once, if still due: {', '.join(held)}." if held else ""
    if halts := [f"{name}: {latches[name]}" for name in ("kill", "breaker") if name in latches]:
        confirm(
            args.confirmed, f"Resume trading? It was stopped by {'; '.join(halts)}.{due}", "resume"
        )
    audit(engine, args, "resume")
    if "breaker" in latches and engine.reconciler.account:
        engine.baselines.restart(engine.reconciler.account)
    engine.latches.clear("pause")
    engine.latches.clear("breaker")
    engine.latches.clear("kill")
    if "drift" in latches:
        return Done("Resumed, but drift still stops entries. Run `reconcile` or `adopt`.")
    said = "Resumed" if latches.keys() - {"shadow"} else "It was not paused or halted, and goes on"
    return Done(f"{said}, in shadow mode." if "shadow" in latches else f"{said}.")


def _orders_to_cancel(engine: Engine) -> list[Order]:
    unsettled = (order for each in engine.book.open.values() for order in each.unsettled)
    return [order for order in unsettled if not order.purpose.survives_kill]


async def _kill(engine: Engine, args: Kill) -> Done:
    working = len(_orders_to_cancel(engine))
    try:
        engine.latches.set(
            "kill", audit(engine, args, "kill and flatten" if args.flatten else "kill")
        )
        lines = ["Halted."]
    except OSError as error:
        lines = [f"Halted, but the latch could not be written to disk: {error}."]
    flattened = close_all(engine) if args.flatten else ""
    await engine.book.until(lambda: not _orders_to_cancel(engine), _KILL_REPORT_S)
    still = [order.request.client_id for order in _orders_to_cancel(engine)]
    if working:
        ended = counted(max(working - len(still), 0), "order")
        lines.append(f"The broker confirmed that {ended} of {working} ended.")
    if still:
        lines.append(f"Still open, and being cancelled: {', '.join(still)}.")
    held = sum(bool(position.held) for position in engine.book.open.values())
    if flattened or held:
        lines.append(flattened or f"{counted(held, 'position')} open, with automatic exits held.")
    if not flattened and any(each.resting_stops for each in engine.book.open.values()):
        lines.append("Stops at the broker stay in place.")
    return Done(" ".join(lines), complete=not still)


async def _stop(engine: Engine, args: Confirmable) -> Done:
    if count := len(engine.book.open):
        confirm(args.confirmed, f"Stop the engine? {counted(count, 'position')} will go unwatched.")
    audit(engine, args, "stop")
    engine.stop()
    return Done("Stopping the engine.")


PAUSE = ENGINE.command(
    "pause", Action, Done, _pause, "Stop new entries. Exits still run.", agent=True
)
RESUME = ENGINE.command(
    "resume", Confirmable, Done, _resume, "Clear a pause, a breaker and the kill switch."
)
# The caller of a kill can halt a hung engine through its files, and should do so soon.
KILL = ENGINE.command(
    "kill",
    Kill,
    Done,
    _kill,
    "Halt: cancel pounce's orders and hold its automatic exits.",
    deadline_s=2,
)
STOP = ENGINE.command(
    "stop", Confirmable, Done, _stop, "Cancel working entries and stop the engine."
)
