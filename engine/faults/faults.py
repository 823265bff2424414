"""What the market, the broker, the operator and the machine can do to a run."""

import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from engine.brokers.alpaca.wire import Request
from engine.domain.contract import contract_of, underlying_of
from engine.faults.world import World, on_disk, state_on_disk, traded_by_hand
from engine.simulator import corporate_actions
from engine.simulator.assets import is_crypto, unslashed
from engine.simulator.exchange import Conduct
from engine.simulator.misreports import BALANCES

# A fault returns whether it happened, since some need a position to act on.
Fault = Callable[[World], object]

_NEXT_QUOTE = timedelta(seconds=15)
_LIVE_STATUSES = (
    *("accepted", "pending_new", "accepted_for_bidding", "partially_filled", "done_for_day"),
    *("pending_cancel", "pending_replace", "stopped", "suspended", "calculated", "held"),
    "pending_review",  # This one is not in Alpaca's spec.
)
_STATUSES = (*_LIVE_STATUSES, "new", "canceled", "expired", "replaced", "rejected")
_SPLITS = (2, 1), (4, 1), (10, 1), (3, 2), (1, 5)


def held_option(world: World, short: bool = False) -> str | None:
    world.sim.advance(world.clock.now())
    held = world.sim.book.holdings
    options = sorted(s for s, qty in held.items() if contract_of(s) and (qty < 0 or not short))
    return world.rng.choice(options) if options else None


def shock(world: World) -> bool:
    move_pct = world.rng.choice((-8, -5, -4, -3, -1, 1, 3, 6))
    world.sim.shock(world.clock.now(), move_pct, vol_pct=-4 * move_pct)
    return True


def wrong_price(world: World, symbol: str, factor: float, seconds: float) -> None:
    world.sim.bad_tick(world.clock.now(), symbol, factor, seconds)
    world.note(f"{symbol} is quoted at {factor} times its price for {seconds} s")
    note_misquote(world, symbol, seconds)


def note_misquote(world: World, symbol: str, seconds: float) -> None:
    now = world.clock.now()
    if seconds >= world.policy.exit_confirm_s:
        since, until = world.misquoted.get(symbol, (now, now))
        ends = now + timedelta(seconds=seconds) + _NEXT_QUOTE
        world.misquoted[symbol] = since if world.lasts(until) else now, max(ends, until)


def bad_tick(world: World) -> bool:
    option = held_option(world) or "SPY"
    symbol = world.rng.choice((option, option, underlying_of(option)))
    wrong_price(world, symbol, world.rng.choice((0.1, 0.9, 5)), seconds=10)
    return True


def _unquoted_s(world: World, symbol: str, seconds: float) -> float:
    world.unquoted_until[symbol] = world.clock.now() + timedelta(seconds=seconds) + _NEXT_QUOTE
    return seconds


def missing_quote(world: World) -> object:
    if symbol := held_option(world):
        seconds = _unquoted_s(world, symbol, world.rng.choice((15, 90)))
        world.sim.drop_quote(world.clock.now(), symbol, seconds)
    return symbol


def assignment(world: World) -> object:
    symbol = held_option(world, short=True)
    return symbol and world.sim.assign(world.clock.now(), symbol, world.rng.choice((1, 2, None)))


def leg_closed_by_broker(world: World) -> object:
    symbol = held_option(world, short=True) or held_option(world)
    return symbol and world.sim.close_leg(world.clock.now(), symbol)


def closed_by_hand(world: World) -> object:
    symbol = held_option(world, short=world.rng.random() < 0.7) or held_option(world)
    return symbol and close_by_hand(world, symbol)


def close_by_hand(world: World, symbol: str, **query: str) -> bool:
    request = Request("trading", "DELETE", f"/v2/positions/{unslashed(symbol)}", query)
    return world.sim.handle(request, world.clock.now()).status == 200


def unrelated_trade(world: World) -> bool:
    """The operator's own shares, or a resting bid for some. pounce must leave both alone."""
    body = {"symbol": "QQQ", "qty": "7", "side": "buy", "time_in_force": "gtc"}
    body |= world.rng.choice(({"type": "market"}, {"type": "limit", "limit_price": "1"}))
    return by_hand(world, body)


def by_hand(world: World, body: dict[str, str]) -> bool:
    reply = world.sim.handle(Request("trading", "POST", "/v2/orders", body=body), world.clock.now())
    if reply.status == 200:
        world.own_orders.add(reply.body["id"])
    return reply.status == 200


def outage(world: World) -> bool:
    world.sim.outage(world.clock.now(), world.rng.choice((3, 20, 70)))
    return True


def dead_streams(world: World) -> bool:
    world.streams_dead_until = world.clock.now() + timedelta(seconds=world.rng.choice((20, 300)))
    return True


def full_disk(world: World) -> bool:
    world.disk_full_until = world.clock.now() + timedelta(seconds=world.rng.choice((5, 60)))
    return True


def conduct(name: str, *values: object) -> Fault:
    def change(world: World) -> bool:
        setattr(world.sim.conduct, name, world.rng.choice(values))
        return True

    return change


CONDUCT: dict[str, Fault] = {
    "partial fills": conduct("part_qty", 1, 1, 2),
    "slow fills": conduct("delay_s", 1, 3, 12),
    "no fills": conduct("hold", True),
    "late rejection": conduct("reject_after_s", 1, 4),
    "slow cancels": conduct("cancel_s", 1, 4, 15),
    "cancel race": conduct("cancel_loses", True),
    "rare status": conduct("odd_status", *_LIVE_STATUSES),
    "rare status when filled": conduct("filled_status", *_STATUSES),
}

FAULTS: dict[str, Fault] = CONDUCT | {
    "shock": shock,
    "bad tick": bad_tick,
    "missing quote": missing_quote,
    "assignment": assignment,
    "leg closed by the broker": leg_closed_by_broker,
    "closed by hand": closed_by_hand,
    "unrelated trade": unrelated_trade,
    "outage": outage,
    "dead streams": dead_streams,
    "full disk": full_disk,
}


def stop_faults(world: World) -> None:
    """From here on nothing new goes wrong."""
    world.fault_rate, world.streams_dead_until, world.disk_full_until = 0, None, None
    world.cover_lands_late, world.between_orders = False, None
    set_conduct(world, asdict(Conduct()))


def set_conduct(world: World, values: dict[str, object]) -> None:
    for name, value in values.items():
        setattr(world.sim.conduct, name, value)


def wrong_balances(world: World) -> bool:
    rng, now = world.rng, world.clock.now()
    names = rng.choice((("equity",), ("equity",), ("cash",), ("last_equity",), BALANCES))
    factor, seconds = rng.choice((0, 0.5, 0.96, 3.8, 3.8)), rng.choice((20, 90, 300))
    # With no earlier reading, figures that are all wrong alike contradict nothing.
    if world.lasts(world.balances_wrong_until) or not state_on_disk(world, "balances"):
        return False
    world.balances_wrong_until = now + timedelta(seconds=seconds)
    world.sim.misreports.balances(now, factor, seconds, names)
    world.note(f"{', '.join(names)} times {factor} for {seconds} s")
    return True


def transfer(world: World) -> bool:
    usd, late_s = world.rng.choice((-20_000, -5_000, 5_000, 50_000)), world.rng.choice((0, 0, 90))
    world.sim.transfer(world.clock.now(), usd, late_s)
    recorded_at = world.clock.now() + timedelta(seconds=late_s)
    world.transfers_recorded_at = max(recorded_at, world.transfers_recorded_at or recorded_at)
    world.note(f"{usd} is transferred, and recorded {late_s} s later")
    return True


def absurd_quote(world: World) -> object:
    if symbol := held_option(world):
        bid, ask = world.rng.choice(((None, 11), (None, 1e9), (0, None), (0, 0.01), (40, 41)))
        seconds = world.rng.choice((30, 90, 240))
        world.sim.misquote(world.clock.now(), symbol, bid, ask, seconds)
        note_misquote(world, symbol, seconds)
        world.note(f"{symbol} is quoted {bid} to {ask} for {seconds} s")
    return symbol


def wrong_underlying(world: World) -> object:
    if option := held_option(world):
        factor, seconds = world.rng.choice((0.5, 0.93, 1.07, 2)), world.rng.choice((30, 90, 240))
        wrong_price(world, underlying_of(option), factor, seconds)
    return option


def quiet_leg(world: World) -> object:
    if symbol := held_option(world):
        seconds = _unquoted_s(world, symbol, world.rng.choice((70, 240)))
        world.sim.go_quiet(world.clock.now(), symbol, seconds)
    return symbol


def wrong_clock(world: World) -> bool:
    off = timedelta(hours=world.rng.choice((-24, 5.7, 96, 720)))
    world.sim.misreports.clock(world.clock.now(), off, world.rng.choice((20, 90, 300)))
    world.note(f"the clock's replies are off by {off}")
    return True


def _held_stock(world: World) -> str | None:
    """A stock that is held as shares or options, and has no split or dividend yet."""
    world.sim.advance(world.clock.now())
    market = world.sim.market
    held = {underlying_of(each) for each in world.sim.book.holdings if not is_crypto(each)}
    held &= market.underlyings - traded_by_hand(world) - {each.symbol for each in market.actions}
    return world.rng.choice(sorted(held)) if held else None


def split(world: World) -> object:
    rng = world.rng
    if symbol := _held_stock(world):
        (new, old), announced, adjusts = rng.choice(_SPLITS), rng.random() < 0.5, rng.random() < 0.6
        corporate_actions.split(
            world.sim, symbol, new, old, announced=announced, adjusts_account=adjusts
        )
        world.note(f"{symbol} will split {new} for {old}: {announced=}, {adjusts=}")
    return symbol


def dividend(world: World) -> object:
    if symbol := _held_stock(world):
        usd = round(world.sim.market.spot(symbol) * world.rng.choice((0.003, 0.02)), 2)
        corporate_actions.dividend(world.sim, symbol, usd, announced=world.rng.random() < 0.7)
    return symbol


FIGURES: dict[str, Fault] = {
    "wrong balances": wrong_balances,
    "transfer": transfer,
    "absurd quote": absurd_quote,
    "wrong underlying price": wrong_underlying,
    "quiet leg": quiet_leg,
    "wrong clock": wrong_clock,
}

AT_THE_NEXT_OPEN: dict[str, Fault] = {"split": split, "dividend": dividend}


def _copy_path(world: World) -> Path:
    return world.folder / "copy.db"


def back_up_ledger(world: World) -> None:
    if not world.ledger_path.exists():
        return
    with (
        closing(sqlite3.connect(world.ledger_path)) as ledger,
        closing(sqlite3.connect(_copy_path(world))) as copy,
    ):
        copy.execute("PRAGMA synchronous = OFF")
        ledger.backup(copy)


def lose_ledger(world: World) -> None:
    """Delete the ledger, and put the backup in its place if there is one."""
    for suffix in ("", "-wal", "-shm"):
        Path(f"{world.ledger_path}{suffix}").unlink(missing_ok=True)
    if _copy_path(world).exists():
        shutil.copy(_copy_path(world), world.ledger_path)
    world.ledger_lost = True
    # No engine can know of an order that is now neither in the ledger nor at the broker.
    stored = (order.request.client_id for each in on_disk(world) for order in each.orders)
    known = {*stored, *world.sim.book.by_client_id}
    world.entries_sent = {id: body for id, body in world.entries_sent.items() if id in known}
    world.changes = {change: ids & known for change, ids in world.changes.items()}
    forget_latches(world)


def forget_latches(world: World) -> None:
    """The latches were stored in the ledger, and are lost with it."""
    world.resumes += 1
    world.latched.clear()
