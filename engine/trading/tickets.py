"""The operator's own trades and rolls. They are previewed on recent quotes, and then proposed.

A proposal goes through the same pipeline as a lane's, and always waits for an approval.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal

from engine.builder.shift import shifted
from engine.common.clock import Clock
from engine.common.errors import BadInput, PounceError
from engine.domain.calendar import market_day
from engine.domain.contract import Right
from engine.domain.decision import Decision, Status
from engine.domain.intent import Brief, Intent, ProposerReply, RolledPosition
from engine.domain.legs import Legs, contracts_of, describe
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import MANUAL, Policy
from engine.domain.position import Position
from engine.domain.structure import Structure, has_uncovered_short, structure_of, wings_of
from engine.execution.book import PositionBook
from engine.execution.reconciler import Reconciler
from engine.market.markets import Markets
from engine.pricing.surface import Surface, regime
from engine.trading.approvals import Approvals
from engine.trading.decide import decide
from engine.trading.lanes.lane import Attempt, Lane
from engine.trading.pipeline import STATE_AGE_S, Pipeline

# How old the quotes of a preview may be. A chain that is in view is read more often than this.
PREVIEW_AGE_S = 20
_AFRESH_S = 300
_KEPT_SYMBOLS = 8
_IN_USE_S = 10
_ROLL_OUT = timedelta(days=7)
# The rolls that are compared: so many days out, and so many strikes away.
_CHOICE_DAYS, _CHOICE_STRIKES = (7, 14, 28), (0, -1, 1, -2, 2, -5, 5, -10, 10)
# After a large move, a condor's untested side must come this far in to collect a credit.
_INWARD_STRIKES = {Right.PUT: (20, 40), Right.CALL: (-20, -40)}


@dataclass(frozen=True, slots=True)
class Ticket:
    lane: str
    intent: Intent
    instead_of: int | None = None  # a parked trade that it replaces


def structure_for(legs: Legs) -> Structure:
    """It raises, with the reason, for legs that pounce does not trade."""
    contracts = contracts_of(legs)
    if not contracts:
        raise BadInput("Give at least one option, by its symbol, such as SPY260717P00590000.")
    if len({leg.instrument.underlying for leg in legs}) > 1:
        raise BadInput("The legs must all be on one underlying.")
    if len({each.expiry for each in contracts}) > 1:
        raise BadInput(
            "The legs have more than one expiry, so their largest loss cannot be worked out from "
            "their strikes. Choose one expiry."
        )
    if structure := structure_of(legs):
        return structure
    if has_uncovered_short(legs):
        raise BadInput(
            f"{describe(legs)} has a short option that nothing covers, which Alpaca does not "
            "allow. Buy one further from the money."
        )
    names = ", ".join(each.words for each in Structure if each.shape.ratios)
    raise BadInput(f"{describe(legs)} is not a structure that pounce trades. Those are: {names}.")


def open_position(id: int, *books: PositionBook) -> Position:
    """The one that the operator named."""
    for book in books:
        if id in book.open:
            return book.open[id]
    raise PounceError(f"#{id} is not an open position. `positions` lists them.")


def _expiries_of(legs: Legs) -> list[date]:
    return sorted({each.expiry for each in contracts_of(legs)})


class Tickets:
    def __init__(
        self,
        clock: Clock,
        policy: Callable[[], Policy],
        books: tuple[PositionBook, ...],
        markets: Markets,
        reconciler: Reconciler,
        lanes: Mapping[str, Lane],
        pipeline: Pipeline,
        approvals: Approvals,
    ) -> None:
        self._clock = clock
        self._policy = policy
        self._books = books
        self._markets = markets
        self._reconciler = reconciler
        self._lanes = lanes
        self._pipeline = pipeline
        self._approvals = approvals
        self._surfaces: dict[str, Surface] = {}
        self._begun_at: dict[str, float] = {}
        self._read_at: dict[tuple[str, date], float] = {}
        self._used_at_s = 0.0

    def note_use(self) -> None:
        self._used_at_s = self._clock.now().timestamp()

    @property
    def in_use(self) -> bool:
        """Whether a chain or a ticket is in view."""
        return self._clock.now().timestamp() - self._used_at_s < _IN_USE_S

    async def surface(self, symbol: str, expiries: Iterable[date], age_s: float) -> Surface:
        """With these expiries no older than `age_s`. Its fits are kept until one is read again."""
        now_s, last = self._clock.now().timestamp(), self._surfaces.get(symbol)
        if last and not 0 <= now_s - self._begun_at[symbol] < _AFRESH_S:
            last = None  # Its bars, and the expiry behind its forecast, have aged too.
        held = {each.expiry for each in last.market.chain.expiries} if last else set()
        stale = [
            each
            for each in expiries
            if each not in held or not 0 <= now_s - self._read_at.get((symbol, each), 0) < age_s
        ]
        if last and not stale:
            return last
        market = await self._markets.reread(symbol, *stale, beside=last.market if last else None)
        self._begun_at[symbol] = self._begun_at[symbol] if last else now_s
        self._surfaces.pop(symbol, None)
        self._surfaces[symbol] = surface = Surface(market, self._policy().rate)
        self._surfaces = dict(list(self._surfaces.items())[-_KEPT_SYMBOLS:])
        kept = self._surfaces.keys() - ({symbol} if last is None else set())
        self._read_at = {key: at for key, at in self._read_at.items() if key[0] in kept}
        self._read_at |= {(symbol, each): now_s for each in stale}
        return surface

    def entry(
        self, intent: Intent, qty: int, limit: Decimal | None, instead_of: int | None = None
    ) -> Ticket:
        """`limit` is unsigned. In place of a parked trade, it keeps that one's lane and signal."""
        shape, lane = intent.structure.shape, MANUAL
        if limit and shape.for_credit and not shape.shares:
            limit = -limit
        intent = replace(intent, qty=qty, limit=limit, source="operator")
        if instead_of is not None:
            parked = self._approvals.waiting(instead_of)
            if parked.rolled:
                raise BadInput(
                    f"#{instead_of} is a roll. Change it with `roll {parked.rolled.id}`."
                )
            if parked.proposal.underlying != intent.underlying:
                raise BadInput(f"#{instead_of} is a trade in {parked.proposal.underlying}.")
            if intent.structure is parked.proposal.structure:
                lane, intent = parked.decision.lane, replace(intent, signal=parked.decision.signal)
        return Ticket(lane, intent, instead_of)

    def position(self, id: int) -> tuple[Position, RolledPosition]:
        position = open_position(id, *self._books)
        if position.rollable:
            return position, position.rollable
        if position.closing or position.entry_until or position.unsettled:
            raise PounceError(f"#{id} has an order working. Roll it once that is over.")
        raise PounceError(f"#{id} holds no whole option structure, so it cannot be rolled.")

    def roll(self, id: int, legs: Legs, limit: Decimal | None = None) -> Ticket:
        """To these options. The position's shares stay."""
        position, rolled = self.position(id)
        legs += tuple(x for x in rolled.legs if not x.instrument.contract and x not in legs)
        if set(legs) == set(rolled.legs):
            raise BadInput(f"#{id} holds those legs now. Give another expiry or other strikes.")
        structure = structure_for(legs)
        if legs[0].instrument.underlying != position.underlying:
            raise BadInput(f"#{id} is a position in {position.underlying}.")
        if structure.shape.holds_stock != (position.exit_plan.secured and _holds_stock(rolled)):
            raise BadInput(f"#{id} cannot be rolled to {structure.with_article}. Close it instead.")
        if any(not leg.instrument.contract and leg not in rolled.legs for leg in legs):
            raise BadInput(f"A roll changes only options, and #{id} does not hold those shares.")
        intent = Intent(position.underlying, structure, action="roll", legs=legs, position=rolled)
        return self._for(position, replace(intent, limit=limit))

    def _for(self, position: Position, intent: Intent) -> Ticket:
        """A roll counts in its position's lane, if that is still there."""
        known = position.lane in self._lanes and self._policy().has(position.lane)
        lane = position.lane if known and not self._lanes[position.lane].stopped else MANUAL
        parked = self._approvals.parked.values()
        other = next((each.id for each in parked if each.position_id == position.id), None)
        return Ticket(lane, replace(intent, source="operator"), other)

    async def shifted(
        self, id: int, expiry: date | None, strikes: int, side: Right | None, age_s: float
    ) -> Legs:
        """By default a week further out, or in the same expiry if its strikes move."""
        position, rolled = self.position(id)
        if position.expiry is None:
            return await self._first_call(position, rolled, expiry, strikes, age_s)
        if expiry is None and (strikes or side):
            expiry = position.expiry
        elif expiry is None:
            later = position.expiry + _ROLL_OUT
            expiry = await self.nearest(position.underlying, later, position.expiry)
        surface = await self.surface(position.underlying, {expiry, position.expiry}, age_s)
        return shifted(rolled.legs, surface.market.chain, expiry, strikes, side)

    async def _first_call(
        self,
        position: Position,
        rolled: RolledPosition,
        expiry: date | None,
        strikes: int,
        age_s: float,
    ) -> Legs:
        """For shares with no call on them: from the call that the position's lane would sell."""
        ticket = self._for(position, Intent(position.underlying, Structure.COVERED_CALL))
        intent = (
            self._policy().strategy(ticket.lane).intent(position.underlying, Structure.COVERED_CALL)
        )
        if expiry:
            days = (expiry - self._today()).days
            intent = replace(intent, dte=days, dte_min=days, dte_max=days)
        ticket = self._for(position, replace(intent, action="roll", position=rolled))
        built = (await self.preview(ticket, age_s)).build
        if built.proposal is None or (expiry := built.proposal.instrument.expiry) is None:
            raise BadInput(built.abstained)
        chain = (await self.surface(position.underlying, [expiry], PREVIEW_AGE_S)).market.chain
        return shifted(built.proposal.legs, chain, expiry, strikes)

    async def nearest(self, symbol: str, day: date, after: date | None = None) -> date:
        """The listed expiry that is nearest to a day."""
        listed = [each for each in await self._markets.listed(symbol) if not after or each > after]
        if not listed:
            raise PounceError(
                f"{symbol} lists no {f'expiry after {after}' if after else 'options'}."
            )
        return min(listed, key=lambda each: abs(each - day))

    async def choices(self, id: int, side: Right | None) -> list[Decision]:
        """The best come first, by `_rank`."""
        position, rolled = self.position(id)
        symbol, start = position.underlying, position.expiry or self._today()
        days = () if side else _CHOICE_DAYS
        later = {await self.nearest(symbol, start + timedelta(each), start) for each in days}
        if position.expiry:  # One reading for all: each would ask for the underlying's price again.
            await self.surface(symbol, [start, *sorted(later)], PREVIEW_AGE_S)
        moves: list[tuple[date, Right | None]] = [(expiry, None) for expiry in sorted(later)]
        wings = wings_of(rolled.legs)
        moves += [(start, right) for right in wings if side in (None, right)]
        attempts: dict[Legs, Attempt] = {}
        for expiry, right in moves:
            inward = _INWARD_STRIKES[right] if right and len(wings) > 1 else ()
            for strikes in _CHOICE_STRIKES + inward:
                await asyncio.sleep(0)  # Exits share this loop.
                with suppress(BadInput):  # Not every expiry lists every strike.
                    legs = await self.shifted(id, expiry, strikes, right, PREVIEW_AGE_S)
                    ticket = self.roll(id, legs)
                    attempts[legs] = await self._attempt(ticket, PREVIEW_AGE_S)
        if not attempts:
            return []
        # Adding up the account takes longer than judging a roll, so they all share one reading.
        portfolio = self._pipeline.portfolio(self._lanes[ticket.lane], id, ticket.instead_of)
        portfolio, found = portfolio.with_events_of([symbol]), []
        for attempt in attempts.values():
            await asyncio.sleep(0)
            found.append(decide(0, ticket.lane, attempt, [], portfolio, self._policy()))
        return sorted((each for each in found if each.build.proposal), key=_rank)

    def _today(self) -> date:
        return market_day(self._clock.now())

    async def _attempt(self, ticket: Ticket, age_s: float) -> Attempt:
        intent, now = ticket.intent, self._clock.now()
        held = intent.position.legs if intent.position else ()
        expiries = _expiries_of(intent.legs + held)
        if not intent.legs:
            day = self._today() + timedelta(intent.dte_min if intent.dte is None else intent.dte)
            expiries.append(await self.nearest(intent.underlying, day))
        if past := [each for each in expiries if each < self._today()]:
            raise BadInput(f"The options of {past[0]} have expired.")
        surface = await self.surface(intent.underlying, expiries, age_s)
        thesis = "Your own trade."
        if intent.position:
            thesis = (
                f"Your roll of #{intent.position.id}. If it does not fill, the position stays as "
                "it is. If it fills only in part, the position is closed."
            )
        account = self._reconciler.account
        equity_usd = float(account.equity_usd) if account else 0
        brief = Brief(now, self._markets.is_open(), equity_usd, () if age_s else (regime(surface),))
        return Attempt(brief, ProposerReply("operator", intent, thesis=thesis), surface)

    async def preview(self, ticket: Ticket, age_s: float = PREVIEW_AGE_S) -> Decision:
        """What would be decided. Nothing is stored or parked."""
        attempt = await self._attempt(ticket, age_s)
        return self._pipeline.judged(self._lanes[ticket.lane], attempt, [], ticket.instead_of)

    async def propose(self, ticket: Ticket) -> Decision:
        """The parked trade that it replaces is voided, unless this one is refused."""
        await self._reconciler.sync(STATE_AGE_S)
        attempt, lane = await self._attempt(ticket, 0), self._lanes[ticket.lane]
        if ticket.instead_of is not None:
            self._approvals.waiting(ticket.instead_of)  # It may have been approved meanwhile.
            if self._pipeline.judged(lane, attempt, [], ticket.instead_of).refusal is None:
                self._approvals.resolve(ticket.instead_of, Status.VOIDED, "the operator changed it")
        return await self._pipeline.propose(lane, attempt)


def _holds_stock(rolled: RolledPosition) -> bool:
    structure = structure_of(rolled.legs)
    return structure is None or structure.shape.holds_stock


def _rank(decision: Decision) -> tuple[object, ...]:
    """Rolls that the gates would pass come first. One that brings the nearest short strike nearer
    to the money defends nothing, so it follows the rest.

    Then come credits at the natural price and credits at the mid, each by the smallest short
    delta. Debits come last and the cheapest first, but those that buy time lead those that do not.
    """
    proposal = ParkedTrade.of(decision).proposal
    delta = round(proposal.short_delta or 0, 2)
    expiry, mid, natural = proposal.instrument.expiry, proposal.mid, proposal.natural
    nearer = _room(proposal.legs, proposal.spot) < _room(proposal.replaces, proposal.spot)
    buys_no_time = mid > 0 and expiry in _expiries_of(proposal.replaces)
    cost = natural > 0, buys_no_time, max(mid, 0)
    return not decision.verdict.qty, nearer, cost, delta, expiry, natural


def _room(legs: Legs, spot: float) -> float:
    """How far the nearest short strike is out of the money."""
    shorts = contracts_of(leg for leg in legs if leg.signed_ratio < 0)
    rooms = ((float(x.strike) - spot) * (1 if x.right is Right.CALL else -1) for x in shorts)
    return min(rooms, default=0)
