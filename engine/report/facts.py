"""What the page says. Each read has a bound, so a ledger of any size costs about the same."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from engine.api import views
from engine.api.features import trades
from engine.api.features.audit import event_views
from engine.api.features.orders import order_views
from engine.api.features.scorecard import read_scorecard
from engine.api.views import Scorecard, ScorecardScope
from engine.domain.decision import DOCTOR, Status
from engine.domain.legs import describe
from engine.domain.position import Position
from engine.ledger.journal import Alarm
from engine.ledger.reader import LogRow, Reader, log_row_of
from engine.report.curve import Curve, read_curve

FUNNEL_DECISIONS, GATED_DECISIONS, LISTED_DECISIONS = 50_000, 200, 20
MOST_OPEN, MOST_TRADES, MOST_ORDERS, MOST_EVENTS = 200, 25, 12, 40

# Each stage, and the statuses of the decisions that did not get past it.
_STAGES = {
    "ideas": (Status.REFUSED, Status.ABSTAINED),
    "built": (Status.DENIED,),
    "passed the gates": (Status.VETOED,),
    "passed review": (Status.SHADOW, Status.PARKED, Status.DECLINED, Status.EXPIRED, Status.VOIDED),
    "approved": (Status.APPROVED, Status.UNFILLED),
    "filled": (Status.FILLED, Status.CLOSED),
}
_ENTRIES = {status for stops in _STAGES.values() for status in stops}
_GATED = _ENTRIES - {Status.REFUSED, Status.ABSTAINED}
_UNTRADED = _ENTRIES - {Status.PARKED, Status.APPROVED, Status.FILLED, Status.CLOSED}


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    count: int
    stopped: tuple[tuple[str, int], ...]  # how those that went no further stand


@dataclass(frozen=True, slots=True)
class GateRecord:
    title: str
    passes: int
    clamps: int
    warnings: int
    denials: int
    last_objection: str


@dataclass(frozen=True, slots=True)
class Trade:
    id: int
    lane: str
    title: str
    spot: bool
    qty: float
    state: str
    opened_at: datetime
    entry_price: float | None
    pnl: float | None  # once closed, before fees; until then, at its last mark
    as_of: datetime | None  # when it closed, or was last marked
    orders: tuple[views.OrderView, ...]  # the latest
    order_count: int
    timeline: tuple[views.EventView, ...]  # the latest


@dataclass(frozen=True, slots=True)
class Facts:
    account: str
    board: views.Board | None  # None with no engine to ask
    last_event_at: datetime | None
    latches: dict[str, str]
    alarms: tuple[Alarm, ...]
    curve: Curve | None
    held: tuple[Trade, ...]  # as the ledger has them, when there is no board
    decisions: int
    funnels: dict[str, tuple[Stage, ...]]
    untraded: tuple[LogRow, ...]
    gates: tuple[GateRecord, ...]
    latest_gated: tuple[LogRow, tuple[views.GateView, ...]] | None
    trades: tuple[Trade, ...]
    scorecard: Scorecard


async def gather(read: Reader, board: views.Board | None) -> Facts:
    decisions, last_event = await read.last_ids()
    event, after = await read.event(last_event), decisions - FUNNEL_DECISIONS
    gated = await _latest(read, after, _GATED, GATED_DECISIONS, least_repeats=0)
    bodies = await read.summaries([row.id for row in gated])
    verdicts = [(row, trades.gates(bodies[row.id].verdict)) for row in gated if row.id in bodies]
    latches = await read.state("latches", dict[str, str]) or {}
    alarms = await read.state("alarms", dict[str, Alarm]) or {}
    sql = "SELECT id FROM positions WHERE closed_at IS NULL ORDER BY id LIMIT ?"
    open_ids = [] if board else await read.rows(sql, MOST_OPEN)
    held = filter(None, [await read.position(id) for (id,) in open_ids])
    latest = await read.positions_before(None, MOST_TRADES, "")
    return Facts(
        account=await read.account(),
        board=board,
        last_event_at=event.at if event else None,
        latches=board.status.latches if board else latches,
        alarms=tuple(reversed(alarms.values())),
        curve=await read_curve(read),
        held=tuple([await _trade(read, each) for each in held]),
        decisions=decisions,
        funnels=await _funnels(read, after),
        untraded=await _latest(read, after, _UNTRADED, LISTED_DECISIONS, least_repeats=1),
        gates=_gate_records(gate for _, gates in verdicts for gate in gates),
        latest_gated=next(iter(verdicts), None),
        trades=tuple([await _trade(read, each) for each in latest]),
        scorecard=await read_scorecard(read, ScorecardScope()),
    )


async def _latest(
    read: Reader, after: int, statuses: set[Status], limit: int, least_repeats: int
) -> tuple[LogRow, ...]:
    rows = await read.rows(
        "SELECT * FROM log WHERE id > ? AND repeats >= ? "
        "AND status IN (SELECT value FROM json_each(?)) ORDER BY id DESC LIMIT ?",
        after,
        least_repeats,
        json.dumps(list(statuses)),
        limit,
    )
    with read.explained():
        return tuple(map(log_row_of, rows))


async def _funnels(read: Reader, after: int) -> dict[str, tuple[Stage, ...]]:
    """Dry runs, holds, closes (denied ones too), rolls, adoptions and test orders are left out."""
    sql = (
        "SELECT lane, status, count(*) FROM log NOT INDEXED "
        "WHERE id > ? AND title NOT GLOB '* close' AND title NOT GLOB '#*' AND proposer != ? "
        "GROUP BY 1, 2"
    )
    lanes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for lane, status, count in await read.rows(sql, after, DOCTOR):
        lanes[lane][status] = count
    funnels = {lane: _funnel(counts) for lane, counts in lanes.items()}
    return {lane: stages for lane, stages in funnels.items() if stages[0].count}


def _funnel(counts: Counter[str]) -> tuple[Stage, ...]:
    stages, reached = [], 0
    for name, stops in reversed(_STAGES.items()):
        stopped = tuple((str(status), counts[status]) for status in stops if counts[status])
        reached += sum(count for _, count in stopped)
        stages.append(Stage(name, reached, stopped))
    return tuple(reversed(stages))


def _gate_records(newest_first: Iterable[views.GateView]) -> tuple[GateRecord, ...]:
    results: defaultdict[str, Counter[str]] = defaultdict(Counter)
    objections: dict[str, str] = {}
    for gate in (gate for gate in newest_first if gate.result != "n/a"):
        results[gate.title][gate.result] += 1
        if gate.result != "pass":
            objections.setdefault(gate.title, gate.reason)
    records = (
        GateRecord(title, n["pass"], n["clamp"], n["warn"], n["deny"], objections.get(title, ""))
        for title, n in results.items()
    )
    return tuple(sorted(records, key=lambda each: (-each.denials, -each.warnings, -each.clamps)))


async def _trade(read: Reader, position: Position) -> Trade:
    as_of, pnl = next(iter(await read.marks(position.id, 1)), (None, None))
    state = "open" if position.ever_held else "opening"
    if position.closed_at:
        as_of, pnl = position.closed_at, float(position.pnl_usd) if position.ever_held else None
        state = position.exit_rule.replace("_", " ") if position.ever_held else "unfilled"
    return Trade(
        id=position.id,
        lane=position.lane,
        title=describe(position.legs),
        spot=not position.contracts,
        qty=float(position.qty or position.entered_qty or position.approved_qty),
        state=state,
        opened_at=position.opened_at,
        entry_price=float(position.entry_price) if position.ever_held else None,
        pnl=pnl,
        as_of=as_of,
        orders=order_views(position)[-MOST_ORDERS:],
        order_count=len(position.all_orders),
        timeline=event_views(await read.timeline(position.id, MOST_EVENTS)),
    )
