"""`parked`, `approve` and `deny`: the trades that wait for the operator."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from engine.api.capability import ENGINE, Action, Done, Nothing, Sized, audit
from engine.api.features import trades
from engine.api.features.trades import GateView, LegView, ReviewView, SpotView, TradeView
from engine.common.errors import PounceError

if TYPE_CHECKING:
    from engine.domain.parked_trade import ParkedTrade
    from engine.trading.engine import Engine


class Approve(Sized, frozen=True, kw_only=True):
    id: int
    terms: str  # from the parked trade that the operator saw


class Deny(Action, frozen=True, kw_only=True):
    id: int


class ParkedView(Struct, frozen=True):
    """Its legs, quantity and worst price never change. Its quotes and gates are live."""

    id: int
    lane: str
    legs: tuple[LegView, ...]
    qty: int | float
    max_loss: float
    expires_at: datetime
    terms: str  # names the exact order; an approval hands it back
    allowed_qty: int | float  # to approve now: less than qty if a gate clamps, 0 if one refuses
    trade: TradeView
    gates: tuple[GateView, ...]
    proposer: str
    thesis: str
    invalidation: str
    age_s: float  # since the gates last ran
    reviews: tuple[ReviewView, ...] = ()
    unreviewed: bool = False  # a reviewer that should have seen it failed
    unvalidated: bool = False  # its lane has no evidence behind it
    spot: SpotView | None = None
    research_version: int | None = None  # of the macro view that it read
    unknown_events: str = ""  # why it may not go unattended, however small it is
    exits: tuple[str, ...] = ()  # when it would close, besides before expiry
    held_to_expiry: bool = False  # as a wheel's options are


def _view(engine: Engine, parked: ParkedTrade) -> ParkedView:
    from engine.domain.policy import MANUAL
    from engine.domain.quantity import qty_number
    from engine.gates.events import doubt_of

    portfolio = engine.portfolios.now(parked.position_id, True, parked.decision.lane)
    answer, parked = parked.decision.answer, engine.rechecker.live(parked, portfolio)
    move_pct, held = engine.policy.stress_move_pct, engine.book.open.get(parked.position_id)
    trade = trades.trade(parked.proposal, portfolio, move_pct, parked.decision, held)
    plan = engine.policy.strategy(parked.decision.lane).exit_plan
    plan = held.exit_plan if held else plan.for_structure(parked.proposal.structure)
    return ParkedView(
        parked.id,
        parked.decision.lane,
        trade.legs,
        trade.qty,
        trade.max_loss,
        engine.approvals.expiries[parked.id],
        parked.terms,
        qty_number(min(parked.verdict.approvable_qty, parked.proposal.qty)),
        trade,
        trades.gates(parked.verdict),
        answer.proposer,
        answer.thesis,
        answer.invalidation,
        (portfolio.now - parked.gated_at).total_seconds(),
        trades.reviews(parked.decision.reviews),
        parked.decision.unreviewed,
        not (
            parked.decision.lane == MANUAL or engine.lanes[parked.decision.lane].strategy.validated
        ),
        trades.spot(parked.decision),
        trades.research_version(parked.decision),
        unknown_events=doubt_of(parked),
        exits=tuple(plan.words),
        held_to_expiry=plan.wheel,
    )


def parked_views(engine: Engine) -> list[ParkedView]:
    engine.latches.read()  # A kill switch that is first seen now voids them all.
    engine.approvals.expire()
    written = engine.ledger.last_written_decision
    shown = [parked for parked in engine.approvals.parked.values() if parked.id <= written]
    return [_view(engine, parked) for parked in shown]


async def _parked(engine: Engine, _: Nothing) -> list[ParkedView]:
    return parked_views(engine)


async def _approve(engine: Engine, args: Approve) -> Done:
    from engine.domain.order import State

    parked = engine.approvals.waiting(args.id)
    audit(engine, args, f"approve #{args.id}", args.id)
    try:
        order = await engine.approvals.approve(args.id, args.terms, args.qty, args.actor)
    except PounceError as error:
        engine.journal.note("decision", f"the approval was refused. {error}", args.id)
        raise
    position = engine.book.open.get(parked.position_id)
    if order is None and position and engine.stops.holds_up(position):
        return Done(f"#{args.id} is approved, and goes once the stop at the broker is cancelled.")
    if order is None:
        return Done(f"#{args.id} is approved, and goes as soon as its quotes pass the gates.")
    count = len(parked.proposal.steps)
    terms = f"the first of {count} orders, " * (count > 1) + order.terms
    if order.state is State.UNSENT and position and position.entry_until:
        return Done(f"#{args.id} is approved and not yet sent; pounce keeps trying. {order.note}")
    if order.state in (State.REJECTED, State.UNSENT):
        raise PounceError(f"#{args.id} was approved, but its order was {order.state}. {order.note}")
    if order.state is State.UNKNOWN:
        return Done(f"#{args.id}: sent {terms}, with no answer yet. pounce is asking the broker.")
    return Done(f"#{args.id}: sent {terms}. It is {order.state}.")


async def _deny(engine: Engine, args: Deny) -> Done:
    from engine.domain.calendar import market_day
    from engine.domain.decision import Status

    parked = engine.approvals.waiting(args.id)
    by = audit(engine, args, f"deny #{args.id}", args.id)
    today, lane = market_day(engine.clock.now()), parked.decision.lane
    held = engine.book.open.get(parked.position_id)
    roll = trades.roll(parked.proposal, parked.decision, held)
    if not (roll and parked.decision.by_operator):
        engine.latches.deny(today, parked.proposal.underlying, parked.proposal.structure, lane)
    engine.approvals.resolve(args.id, Status.DECLINED, f"denied {by}")
    idea = f"{parked.proposal.underlying} {parked.proposal.structure.words}"
    if roll and roll.closes and roll.due:
        return Done(f"#{args.id} denied, so #{roll.position} closes by its plan.")
    if roll and parked.decision.by_operator:
        return Done(f"#{args.id} denied. #{roll.position} stays as it is.")
    if parked.decision.by_operator:
        return Done(f"#{args.id} denied.")
    return Done(f"#{args.id} denied. No {idea} comes back today from the {lane} lane.")


PARKED = ENGINE.query(
    "parked", Nothing, list[ParkedView], _parked, "List the trades that wait for your approval."
)
APPROVE = ENGINE.command(
    "approve", Approve, Done, _approve, "Send a parked trade, if its gates still pass."
)
DENY = ENGINE.command(
    "deny", Deny, Done, _deny, "Deny a parked trade. It is not proposed again today."
)
