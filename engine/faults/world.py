"""The state of a run that outlasts the engine, and what the checks read of it."""

import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from math import prod
from pathlib import Path
from random import Random

import msgspec

from engine.common.clock import Clock
from engine.common.kill_switch import KillSwitch
from engine.domain.client_id import ClientId, parse_client_id
from engine.domain.company_event import FUNDS
from engine.domain.contract import underlying_of
from engine.domain.leg_change import LegChange
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import BUILT_IN, Policy
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.execution.outside import Outside
from engine.simulator.assets import is_crypto
from engine.simulator.book import SimOrder
from engine.simulator.simulator import Simulator

_RECENT = timedelta(minutes=2)


@dataclass(frozen=True, slots=True)
class Sample:
    at: datetime
    equity_usd: float
    mids: dict[str, float]  # of what was held, and its underlyings


@dataclass(frozen=True, slots=True)
class Approval:
    trade: ParkedTrade
    worst_price: Decimal  # as it was shown
    qty: Qty


class TrueFigures:
    def __init__(self, sim: Simulator) -> None:
        self._sim = sim
        self._samples: deque[Sample] = deque()
        self._peak_gain_usd = self._transfers_usd = 0.0
        self._close_usd = float(sim.account.last_equity_usd)
        self.worst_fall_pct = 0.0  # from a peak of equity, leaving transfers out

    def sample(self, now: datetime, symbols: Iterable[str] = ()) -> None:
        sim = self._sim
        sim.advance(now)
        held = {*sim.book.holdings, *symbols}
        quotes = {each: sim.market.quote(each) for each in held | set(map(underlying_of, held))}
        mids = {symbol: sum(quote) / 2 for symbol, quote in quotes.items() if quote}
        equity_usd = float(sim.account.equity_usd())
        self._samples.append(Sample(now, equity_usd, mids))
        while now - self._samples[0].at > _RECENT:
            self._samples.popleft()
        opening_usd = float(sim.book.opening_cash_usd)
        gain_usd = equity_usd - opening_usd - float(sim.book.transfers_usd)
        if (close_usd := float(sim.account.last_equity_usd)) != self._close_usd:
            # The peak may have been at a close, with the engine down.
            close_gain_usd = close_usd - opening_usd - self._transfers_usd
            self._peak_gain_usd = max(self._peak_gain_usd, close_gain_usd)
        self._close_usd, self._transfers_usd = close_usd, float(sim.book.transfers_usd)
        self._peak_gain_usd = max(self._peak_gain_usd, gain_usd)
        fall_pct = 100 * (self._peak_gain_usd - gain_usd) / min(max(equity_usd, 1), opening_usd)
        self.worst_fall_pct = max(self.worst_fall_pct, fall_pct)

    def recent(self, now: datetime, symbols: Iterable[str] = ()) -> list[Sample]:
        """The engine acts on readings that are a little old, so any of these may justify it."""
        self.sample(now, symbols)
        return list(self._samples)

    def split_since(self, symbol: str, moment: datetime) -> float:
        """New shares for one old."""
        market = self._sim.market
        return prod(
            float(each.split)
            for each in market.actions
            if each.symbol == symbol
            if moment < market.timeline[each.ex_index].open <= market.now
        )


@dataclass(slots=True)
class World:
    rng: Random
    sim: Simulator
    clock: Clock
    policy: Policy
    folder: Path
    random_model: bool = False  # whether it decides in the spot lane, in place of the rule
    knows_earnings: bool = True  # the single stocks have dates, long after the run
    fault_rate: float = 0.0  # the chance that a call which changes something goes wrong
    streams_dead_until: datetime | None = None
    disk_full_until: datetime | None = None
    last_request_lands: datetime | None = None
    balances_wrong_until: datetime | None = None
    transfers_recorded_at: datetime | None = None
    # By symbol, when a wrong quote that is long enough to confirm a stop began and ends.
    misquoted: dict[str, tuple[datetime, datetime]] = field(default_factory=dict)
    unquoted_until: dict[str, datetime] = field(default_factory=dict)  # quiet or missing options
    marks_read_at: datetime | None = None  # when the last intact list of holdings was asked for
    read_failed_at: datetime | None = None  # when a read of the account last failed or came late
    cover_lands_late: bool = False  # whether the next order that closes assigned shares is late
    ledger_lost: bool = False
    ledger_id: str = ""  # of the engine that is running
    # A fault for the next roll or entry that has filled one order, and has more to do.
    between_orders: Callable[[Position], None] | None = None
    events: set[str] = field(default_factory=set)  # the kinds of roll and assignment that happened
    faults: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    # What the operator did, to hold the engine's orders against.
    # Approvals are kept by ledger and decision.
    approvals: dict[tuple[str, int], Approval] = field(default_factory=dict)
    asked_to_close: bool = False
    latched: set[str] = field(default_factory=set)
    resumes: int = 0  # counted before and after each resume, to detect a race with a pause
    own_orders: set[str] = field(default_factory=set)  # the broker's ids of unrelated trades
    exits_sent: dict[str, datetime] = field(default_factory=dict)  # when each client id first left
    entries_sent: dict[str, object] = field(default_factory=dict)  # each client id's first terms
    # By the prefix of their client ids, which outlasts a ledger: as first and as last seen.
    opened: dict[str, Position] = field(default_factory=dict)
    positions: dict[str, Position] = field(default_factory=dict)
    # The client ids sent for each roll, and for each entry of several orders.
    changes: dict[tuple[str, LegChange], set[str]] = field(default_factory=dict)
    selling: set[str] = field(default_factory=set)  # those whose kept shares may be sold
    # By the broker's id of an order made by hand, the prefix of the position that adopted it.
    adopted: dict[str, str] = field(default_factory=dict)
    # Each action of the operator's own trading, and how to tell at the end whether it took effect.
    actions: list[tuple[str, Callable[[], object]]] = field(default_factory=list)
    truth: TrueFigures = field(init=False)

    def __post_init__(self) -> None:
        self.truth = TrueFigures(self.sim)

    @property
    def drawn(self) -> list[str]:
        """The lanes whose strategies are random."""
        return [lane for lane in self.policy.lanes if lane not in BUILT_IN]

    @property
    def kill_switch(self) -> KillSwitch:
        return KillSwitch(self.folder)

    @property
    def ledger_path(self) -> Path:
        return self.folder / "ledger.db"

    def note(self, text: str) -> None:
        self.trace.append(f"{self.clock.now():%m-%d %H:%M:%S.%f} {text}")

    def fault(self, kind: str, detail: str = "") -> None:
        self.faults[kind] += 1
        self.note(f"FAULT {kind} {detail}")

    def tried(self, action: str, took_effect: Callable[[], object]) -> None:
        self.actions.append((action, took_effect))

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            self.violations.append(otherwise)
            self.note(f"VIOLATION {otherwise}")

    def lasts(self, until: datetime | None) -> bool:
        return until is not None and self.clock.now() < until


def _bodies(world: World, query: str) -> list[str]:
    if not world.ledger_path.exists():
        return []
    with closing(sqlite3.connect(world.ledger_path)) as db:
        return [body for (body,) in db.execute(query)]


def on_disk(world: World) -> list[Position]:
    bodies = _bodies(world, "SELECT body FROM positions")
    return [msgspec.json.decode(body, type=Position) for body in bodies]


def state_on_disk(world: World, key: str) -> str | None:
    return next(iter(_bodies(world, f"SELECT body FROM state WHERE key = '{key}'")), None)


def dust_on_disk(world: World) -> dict[str, Decimal]:
    body = state_on_disk(world, "outside")
    return msgspec.json.decode(body, type=Outside).dust if body else {}


def prefix_of(position: Position) -> str | None:
    orders = position.all_orders
    id = parse_client_id(orders[0].request.client_id) if orders else None
    return id.prefix if id else None


def single_stocks(world: World) -> set[str]:
    symbols = {symbol for each in world.policy.strategies for symbol in each.symbols}
    return {each for each in symbols if each not in FUNDS and not is_crypto(each)}


def traded_by_hand(world: World) -> set[str]:
    return {world.sim.book.orders[id].ticket.legs[0].symbol for id in world.own_orders}


def ours(world: World) -> list[tuple[ClientId, SimOrder]]:
    return [(id, o) for o in world.sim.book.orders.values() if (id := parse_client_id(o.client_id))]


def name(id: ClientId) -> str:
    return f"order {id.number} ({id.purpose}) of #{id.position}"
