"""The orders of an approved entry or roll: from the mid, by ticks, up to its worst price."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import ROUND_CEILING, Decimal

from engine.brokers.protocols import BrokerError
from engine.common.clock import Clock
from engine.domain.broker import OrderRequest
from engine.domain.exit_plan import ExitPlan
from engine.domain.exit_times import EXPIRY_LEAD, flat_by
from engine.domain.leg_change import Step
from engine.domain.legs import CENT, ZERO, natural_price, on_tick, quoted
from engine.domain.order import Order, State
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.position import Position
from engine.domain.quantity import Qty
from engine.domain.regroup import with_change
from engine.execution.authorization import worst_limit
from engine.execution.book import PositionBook
from engine.execution.gateway import OrderGateway
from engine.execution.stop_orders import stops_in_the_way
from engine.execution.workers import NewOrder, Wait
from engine.ledger.database import LedgerError
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.market.feed import QuoteFeed

# Requotes a trade and runs every gate on it, with broker state no older than the given seconds.
Regate = Callable[[ParkedTrade, float], Awaitable[ParkedTrade]]

_CHASE_STATE_AGE_S = 15
_CHASED_LATELY = timedelta(minutes=1)
_RETRY = timedelta(seconds=5)  # Each try spends a few requests of the rate limit.
TRIAL_LIFE = timedelta(seconds=30)  # A test order is cancelled by then, even if `doctor` has died.
# The least step for shares and crypto. It is a share of the price, since prices vary so widely.
_SPOT_STEP = Decimal("0.0002")


def position_of(trade: ParkedTrade, now: datetime, plan: ExitPlan) -> Position:
    """The position that a trade opens: no orders yet, and all that its exit rules will need."""
    proposal = trade.proposal
    economics, unit_loss_usd = proposal.economics, proposal.unit_loss_usd
    stock = proposal.quotes.get(proposal.underlying)
    return Position(
        trade.id,
        trade.decision.lane,
        proposal.underlying,
        proposal.legs,
        proposal.qty,
        proposal.worst_price,
        now,
        plan,
        ev_per_risk=economics.gated_ev_usd / float(unit_loss_usd)
        if economics and unit_loss_usd
        else None,
        short_delta=proposal.short_delta,
        signal=trade.decision.signal,
        entry_delta=proposal.greeks.delta if proposal.greeks else None,
        asset=proposal.asset,
        net_share_price=stock.ask if stock and len(proposal.legs) > 1 else None,
    )


def _rests_until(trade: ParkedTrade, position: Position, now: datetime) -> datetime | None:
    """An entry at the operator's own limit is a day order, unless it must close before then."""
    if trade.decision.is_trial:
        return now + TRIAL_LIFE
    intent, calendar = trade.decision.intent, trade.decision.portfolio.calendar
    session = calendar.current_or_next(now)
    if not (intent and intent.limit and session) or trade.rolled or trade.proposal.steps[1:]:
        return None
    flat = flat_by(position.expiry, position.exit_plan, calendar) if position.expiry else None
    return min(session.close, flat - EXPIRY_LEAD) if flat else session.close


def _remainder(position: Position, allowed_qty: Qty) -> Qty:
    _, left = position.next_step(allowed_qty) or (None, 0)
    return position.instrument.fit(left, position.asset)


def _step_of(position: Position, allowed_qty: Qty) -> Step:
    step, _ = position.next_step(allowed_qty) or (position.approved.steps[-1], 0)
    return step


def _last_order(position: Position) -> Order | None:
    """Of the step that it has reached."""
    orders = position.orders_for(_step_of(position, position.approved.qty))
    return orders[-1] if orders else None


def _cannot_go_on(position: Position) -> str:
    """Why not, if its last order ended other than by our own cancel or before it was sent."""
    last = _last_order(position)
    if last is None or last.state is State.UNSENT:
        return ""
    if last.state is State.CANCELED and last.cancel_asked_at:
        return ""
    return f"its order was {last.state}{f': {last.note}' if last.note else ' at the broker'}"


@dataclass(slots=True)
class _Chase:
    """What the last run of the gates found for one entry."""

    price_error: Decimal = ZERO
    worst_limit: Decimal | None = None  # of its working order
    delayed_by: str = ""
    delayed_at: datetime | None = None


class Entries:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        ledger: Ledger,
        journal: Journal,
        book: PositionBook,
        gateway: OrderGateway,
        feed: QuoteFeed,
        regate: Regate,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._ledger = ledger
        self._book = book
        self._gateway = gateway
        self._feed = feed
        self._regate = regate
        self._journal = journal
        self._shut = ""
        self._chases: defaultdict[int, _Chase] = defaultdict(_Chase)

    async def open(self, trade: ParkedTrade) -> Order | None:
        """Open or roll a position by a trade that has just been gated, and send its first order,
        unless that must wait for better quotes, or for a stop to be cancelled."""
        for id in self._chases.keys() - self._book.open.keys():
            del self._chases[id]
        now = self._clock.now()
        steps = trade.proposal.steps
        until = now + len(steps) * timedelta(seconds=self._policy().entry_timeout_s)
        if trade.rolled:
            position = self._book.open[trade.position_id]
        else:
            strategy = self._policy().strategy(trade.decision.lane)
            position = position_of(trade, now, strategy.exit_plan)
        until = _rests_until(trade, position, now) or until
        if trade.rolled or len(steps) > 1:
            position = with_change(position, trade.change, until)
        position = replace(position, entry_until=until, entry_note="")
        self._chases.pop(position.id, None)
        position = position.with_entry_ended(self._shut) if self._shut else position
        if trade.verdict.delayed:
            self._delay(trade)
            self._book.put(position)
            return None
        if stops_in_the_way(position, self._book.open.values()):
            self._chases[position.id].delayed_by = "A stop at the broker must be cancelled first"
            self._book.put(position)
            return None
        order, authorization = self._order(position, trade)
        await self._gateway.send(position, order, authorization)
        return (self._book.get(position.id) or position).order(order.request.client_id)

    def _delay(self, trade: ParkedTrade) -> None:
        chase, why = self._chases[trade.position_id], trade.verdict.objection
        if not chase.delayed_by:
            self._journal.note("order", f"the next order waits. {why}", trade.position_id)
        chase.delayed_by, chase.delayed_at = why, self._clock.now()

    def delayed_by(self, position_id: int) -> str:
        """The gate that an entry's next order waits for, if any."""
        return self._chases[position_id].delayed_by if position_id in self._chases else ""

    def _chased(self) -> int:
        """How many entries are being chased. Steps are that many times larger and further apart,
        so that together they spend no more of the broker's rate limit than one does."""
        since = self._clock.now() - _CHASED_LATELY
        working = (each for each in self._book.open.values() if each.entry_until and each.orders)
        return max(sum(each.orders[-1].at > since for each in working), 1)

    def _order(self, position: Position, trade: ParkedTrade) -> NewOrder:
        proposal, purpose = trade.proposal, position.approved.purpose
        step = _step_of(position, trade.verdict.qty)
        legs, worst = step.legs, worst_limit(position, step, proposal)
        tried = [order.request.limit for order in position.orders_for(step) if order.broker_id]
        # The legs that a roll closes are priced with as much error as those that it opens.
        error = proposal.price_error * (2 if step.closes else 1)
        self._chases[position.id] = _Chase(error, worst)
        mid, natural = proposal.mid_of(legs), proposal.natural_of(legs)
        quoted_price = natural_price(legs, proposal.quotes)
        wanted = mid
        if tried and (last := tried[-1]) is not None:
            spot_step = max(last * _SPOT_STEP, (natural - mid) / 2)
            wanted = last + (spot_step if legs[0].instrument.fractional else CENT) * self._chased()
        most = max(natural + error, quoted_price)
        price = min(on_tick(legs, min(wanted, most), ROUND_CEILING, position.asset), worst)
        request = OrderRequest(
            self._gateway.next_id(position, purpose),
            legs,
            _remainder(position, trade.verdict.qty),
            price or (CENT if worst >= CENT else -CENT),  # No limit is ever zero.
            opening=True,
            closes=step.closes,
        )
        authorization = self._gateway.authorizations.for_entry(position, trade, request)
        order = self._gateway.draft(request, purpose, purpose.value, proposal.quotes)
        if proposal.fitted:
            order = replace(order, mid=mid, natural=natural)
        return NewOrder(order, authorization)

    def end(self, position_id: int, why: str) -> None:
        """Want no more entry orders. The position's worker cancels any that is working."""
        if (position := self._book.open.get(position_id)) and position.entry_until:
            waited = self.delayed_by(position_id)
            self._book.put(position.with_entry_ended(f"{why}. {waited}" if waited else why))

    def end_all(self, why: str) -> None:
        for position_id in list(self._book.open):
            self.end(position_id, why)

    def shut(self, why: str) -> None:
        """End them all, and any that an approval in progress would still open."""
        self._shut = why
        self.end_all(why)

    def check_deadline(self, position: Position, worker_started_at: datetime) -> None:
        if position.entry_until and self._clock.now() >= position.entry_until:
            self.end(position.id, "it did not fill in time")

    def wants(self, position: Position, order: Order) -> bool:
        limit, policy = order.request.limit, self._policy()
        if position.entry_until is None or order.cancel_asked_at or limit is None:
            return False
        if (self._clock.now() - order.at).total_seconds() < policy.chase_every_s * self._chased():
            return True
        # A limit that the market already meets gains nothing from another cent.
        legs, chase = order.request.legs, self._chases[position.id]
        quotes = self._feed.fresh(leg.symbol for leg in legs)
        natural = natural_price(legs, quotes) if quoted(legs, quotes) else None
        target = order.natural if natural is None else natural
        if (error := chase.price_error) and target and order.natural:
            # The true price is unknown, and a noisy quote must move by more than its noise.
            target = max(order.natural + error, target - error)
        worst = position.approved.worst_price if chase.worst_limit is None else chase.worst_limit
        return target is None or limit >= min(target, worst)

    async def next_order(self, position: Position) -> NewOrder | Wait:
        """The remainder, if the gates still allow it. An entry that cannot go on is ended."""
        if why := _cannot_go_on(position):
            self.end(position.id, why)
        elif self._is_due(position):
            try:
                return await self._regated_order(position)
            except LedgerError as error:
                self.end(position.id, str(error))
        return Wait.SHORT

    def _is_due(self, position: Position) -> bool:
        last, now = _last_order(position), self._clock.now()
        unsent_at = last.at if last and last.state is State.UNSENT else None
        if unsent_at and (now - unsent_at).total_seconds() < self._policy().chase_every_s:
            return False
        delayed_at = self._chases[position.id].delayed_at
        return delayed_at is None or now >= delayed_at + _RETRY

    async def _regated_order(self, position: Position) -> NewOrder | Wait:
        change = position.approved
        if not _remainder(position, change.qty):
            self.end(position.id, "the rest is under the broker's smallest order")
            return Wait.SHORT
        await self._ledger.flush()
        trade = ParkedTrade.of(
            (await self._ledger.read.decisions([change.decision]))[change.decision]
        )
        approved = replace(trade.proposal, qty=change.qty)
        try:
            trade = await self._regate(replace(trade, proposal=approved), _CHASE_STATE_AGE_S)
        except BrokerError:
            return Wait.SHORT  # It is tried again until the entry times out.
        if self._book.open.get(position.id) is not position:
            return Wait.SHORT
        if _remainder(position, trade.verdict.qty):
            return self._order(position, trade)
        denials = trade.verdict.denials
        if denials and all(each.finding.temporary or each.code == "health" for each in denials):
            self._delay(trade)
        else:
            self._chases.pop(position.id, None)
            self.end(position.id, trade.verdict.objection)
        return Wait.SHORT
