"""`decisions` and `decision` read the decision log. `propose` adds dry runs to it."""

from __future__ import annotations

from dataclasses import asdict, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json, structs

from engine.api.capability import ENGINE, LEDGER, ById, Page, checked_id, checked_limit
from engine.api.features import trades
from engine.api.features.audit import EventView, event_views
from engine.api.features.orders import OrderView, order_views
from engine.api.features.records import RECORDS, Records
from engine.api.features.trades import GateView, ReviewView, SignalView, SpotView, TradeView
from engine.common.errors import BadInput, PounceError
from engine.common.figures import usd

if TYPE_CHECKING:
    from engine.domain.decision import Decision, DecisionSummary
    from engine.domain.intent import Intent, Regime
    from engine.ledger.reader import Reader
    from engine.trading.engine import Engine
    from engine.trading.lanes.lane import Lane

_DECODED_AT_ONCE = 20  # decisions, between which exits get the event loop
_MOST_DRY_RUNS = 20


class LogPage(Page, frozen=True):
    lane: str | None = None
    fold: bool = False  # show a run of like refusals as one row, and leave out the gates
    day: str = ""  # only this New York day: a date, today or yesterday


class Count(Struct, frozen=True):
    count: int = 1
    lane: str | None = None  # by default, each that runs
    symbol: str | None = None  # by default, the lane's own


class DecisionRow(Struct, frozen=True):
    id: int
    at: datetime
    lane: str
    # refused (no usable intent), abstained, denied (by a gate), vetoed, shadow, dry_run, parked,
    # declined (by the operator), expired, voided, approved, unfilled, filled, closed or adopted;
    # in the spot lane also hold, or exit (a close that passed its checks)
    status: str
    title: str
    reason: str
    proposer: str
    fingerprint: str
    gates: tuple[GateView, ...] = ()
    repeats: int = 1  # above 1 only in a folded list, where this is the newest of them


class RunnerUpView(Struct, frozen=True):
    title: str
    credit: float
    ev: float
    margin: float
    why_lost: str


class DecisionDetail(Struct, frozen=True):
    id: int
    at: datetime
    lane: str
    status: str
    title: str
    reason: str
    proposer: str
    fingerprint: str
    gates: tuple[GateView, ...]
    brief: tuple[str, ...] = ()  # a line for each underlying
    intent: str = ""
    thesis: str = ""
    invalidation: str = ""
    prompt: str = ""
    raw_reply: str = ""
    trade: TradeView | None = None
    considered: int = 0
    runners_up: tuple[RunnerUpView, ...] = ()
    signal: SignalView | None = None
    reviews: tuple[ReviewView, ...] = ()
    orders: tuple[OrderView, ...] = ()
    timeline: tuple[EventView, ...] = ()
    spot: SpotView | None = None
    research_version: int | None = None  # of the macro view that it read
    strategy: dict[str, Any] = {}  # every key of the strategy that made it, as it was then


def _regime(facts: Regime) -> str:
    shown = {
        "1 day": (facts.return_1d, "+.2%"),
        "5 days": (facts.return_5d, "+.2%"),
        "realised vol": (facts.realised_vol, ".1%"),
        f"implied vol at {facts.implied_dte} days": (facts.implied_vol, ".1%"),
    }
    known = [f"{name} {value:{form}}" for name, (value, form) in shown.items() if value is not None]
    return ", ".join([f"{facts.underlying} {facts.spot:.2f}", *known])


def _intent(intent: Intent | None) -> str:
    """A signal is shown by itself."""
    from engine.domain.legs import describe

    if intent is None or intent.signal:
        return ""
    if intent.position:
        return f"{intent.action} #{intent.position.id} {describe(intent.position.legs)}"
    if intent.legs:
        return f"{intent.action} {describe(intent.legs)}"
    if intent.structure.shape.rights:
        days = f"{intent.dte_min} to {intent.dte_max}" if intent.dte is None else intent.dte
        selectors = (
            f"{intent.underlying} {intent.structure.words}, {days} days",
            intent.short_delta and f"near {intent.short_delta:.2f} delta",
            intent.long_delta and f"long near {intent.long_delta:.2f} delta",
            intent.width and f"${intent.width:g} wide",
            intent.max_width and f"up to ${intent.max_width:g} wide",
            intent.max_loss_usd and f"losing up to {usd(intent.max_loss_usd)} a contract",
        )
        return ", ".join(each for each in selectors if isinstance(each, str))
    amount = intent.notional_usd if intent.action != "hold" else None
    return f"{intent.action} {intent.underlying}{f', up to {usd(amount)}' if amount else ''}"


def _gates(decision: Decision | DecisionSummary | None) -> tuple[GateView, ...]:
    return trades.gates(decision.verdict) if decision else ()


def _with_reasoning(
    detail: DecisionDetail, decision: Decision, stress_move_pct: float
) -> DecisionDetail:
    from engine.domain.legs import describe

    answer, build = decision.answer, decision.build
    proposal = build.proposal
    return structs.replace(
        detail,
        brief=tuple(map(_regime, decision.brief.regimes)),
        intent=_intent(answer.intent),
        thesis=answer.thesis,
        invalidation=answer.invalidation,
        prompt=answer.prompt,
        raw_reply=answer.raw_reply,
        trade=trades.trade(proposal, decision.portfolio, stress_move_pct, decision)
        if proposal
        else None,
        signal=trades.signal(decision.signal),
        reviews=trades.reviews(decision.reviews),
        spot=trades.spot(decision),
        research_version=trades.research_version(decision),
        considered=build.considered,
        runners_up=tuple(
            RunnerUpView(describe(r.legs), float(r.credit), r.ev_usd, r.margin_usd, r.why_lost)
            for r in build.runners_up
        ),
    )


async def _decisions(records: Records, page: LogPage) -> list[DecisionRow]:
    from engine.ledger.reader import search_words

    read, day = records.read, await records.day(page.day) if page.day else None
    rows = await read.log(checked_limit(page), page.before, page.lane, page.search, page.fold, day)
    gates: dict[int, tuple[GateView, ...]] = {}
    for first in range(0, 0 if page.fold else len(rows), _DECODED_AT_ONCE):
        ids = [row.id for row in rows[first : first + _DECODED_AT_ONCE]]
        gates |= {id: _gates(made) for id, made in (await read.summaries(ids)).items()}
    folded = page.fold and not search_words(page.search)
    return [
        DecisionRow(
            **asdict(row if folded else replace(row, repeats=1)),
            gates=gates.get(row.id, ()),
        )
        for row in rows
    ]


async def _decision(read: Reader, args: ById) -> DecisionDetail:
    checked_id(args.id)
    row = next(iter(await read.log(1, args.id + 1)), None)
    if row is None or row.id != args.id:
        raise PounceError(f"There is no decision {args.id}. `decisions` lists them.")
    decision = (await read.decisions([row.id])).get(row.id)
    rolled = decision.intent.position if decision and decision.intent else None
    position = await read.position(rolled.id if rolled else row.id)
    detail = DecisionDetail(
        **{name: value for name, value in asdict(row).items() if name != "repeats"},
        gates=_gates(decision),
        orders=order_views(position) if position else (),
        timeline=event_views(await read.timeline(row.id)),
    )
    if decision is None:  # An adopted position was decided elsewhere.
        return detail
    stored = await read.policy(row.id)
    with read.explained():
        policy = json.decode(stored, type=_StoredPolicy)
    strategy = next((each for each in policy.strategies if each.get("name") == row.lane), {})
    detail = structs.replace(detail, strategy=strategy)
    return _with_reasoning(detail, decision, policy.stress_move_pct)


class _StoredPolicy(Struct, frozen=True):
    """As much of it as a decision shows."""

    stress_move_pct: float
    strategies: tuple[dict[str, Any], ...] = ()


def _lanes_to_try(engine: Engine, args: Count) -> list[Lane]:
    """With a symbol and no lane, those that trade it, or else the first. Its gates then say so."""
    from engine.domain.policy import ALWAYS_ON
    from engine.domain.ticker import spelled

    lanes = [schedule.lane for schedule in engine.schedules]
    if name := (args.lane or "").strip().lower():
        known = [each for each in engine.lanes if each not in ALWAYS_ON and engine.policy.has(each)]
        if name not in known:
            raise BadInput(f"There is no lane {name:.40} to try. Choose from {', '.join(known)}.")
        lanes = [engine.lanes[name]]
    if args.symbol is None:
        return lanes
    symbol = spelled(args.symbol)
    lanes = [each for each in lanes if symbol in each.source.symbols] or lanes[:1]
    return [engine.lane_factory.on_symbol(each.name, symbol) for each in lanes]


async def propose(engine: Engine, args: Count) -> list[DecisionDetail]:
    if not 1 <= args.count <= _MOST_DRY_RUNS:
        raise BadInput(f"The count must be from 1 to {_MOST_DRY_RUNS}.")
    ids: list[int] = []
    refusals: list[PounceError] = []
    for lane in _lanes_to_try(engine, args) * args.count:
        try:
            ids += [each.id for each in await engine.pipeline.look(lane, dry_run=True)]
        except PounceError as refusal:
            refusals.append(refusal)
    if refusals and not ids:
        raise refusals[0]
    return [await _decision(engine.ledger.read, ById(id)) for id in ids]


DECISIONS = RECORDS.history(
    "decisions", LogPage, list[DecisionRow], _decisions, "List decisions, newest first."
)
DECISION = LEDGER.history("decision", ById, DecisionDetail, _decision, "Show one decision in full.")
PROPOSE = ENGINE.command(
    "propose",
    Count,
    list[DecisionDetail],
    propose,
    "Propose, build and gate as a dry run, which can send nothing.",
    deadline_s=900,
)
