"""`trade` and `roll`: the operator's own proposals, which park, and their previews."""

from __future__ import annotations

import math
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, structs

from engine.api.capability import ENGINE, Action, audit
from engine.api.features import trades
from engine.api.features.trades import GateView, TradeView
from engine.common.errors import BadInput

if TYPE_CHECKING:
    from engine.domain.decision import Decision
    from engine.domain.intent import Intent
    from engine.domain.legs import Legs
    from engine.domain.portfolio import Portfolio
    from engine.trading.engine import Engine
    from engine.trading.tickets import Ticket

_MOST_LEGS = 8  # as they are typed, where a butterfly's body comes twice
_MOST_QTY = 100_000
_HIGHEST_PRICE = 100_000
_MOST_CHOICES = 30


class Trade(Action, frozen=True, kw_only=True):
    """Either exact legs, or a symbol and a structure with selectors."""

    # Option symbols. One that is given twice has a ratio of 2, and a ticker is 100 shares.
    sell: tuple[str, ...] = ()
    buy: tuple[str, ...] = ()
    symbol: str = ""
    structure: str = ""
    dte: int | None = None
    short_delta: float | None = None
    long_delta: float | None = None
    width: float | None = None
    qty: int = 1
    limit: float | None = None  # the least credit or the most debit; the order rests for the day
    instead_of: int | None = None  # a parked trade, whose lane and exits it keeps


class Roll(Action, frozen=True, kw_only=True):
    """By default a week further out, at the same strikes."""

    id: int
    dte: int | None = None
    expiry: date | None = None
    strikes: int = 0  # listed strikes up, or down if negative
    side: Literal["put", "call"] | None = None
    sell: tuple[str, ...] = ()  # the options to hold afterwards, in place of the four above
    buy: tuple[str, ...] = ()
    limit: float | None = None  # the worst net price: a debit is positive and a credit negative


class WhichRolls(Struct, frozen=True):
    id: int
    side: Literal["put", "call"] | None = None
    limit: int = 10


class Proposed(Struct, frozen=True):
    id: int
    status: str  # parked, or else shadow, denied, abstained or voided
    reason: str
    title: str


class TicketView(Struct, frozen=True):
    """What would be proposed now."""

    lane: str
    trade: TradeView | None  # at the size that was asked for; None if nothing can be built
    sell: tuple[str, ...]  # what is held afterwards, as `trade` and `roll` take it
    buy: tuple[str, ...]
    expiry: date | None
    short_delta: float | None
    gates: tuple[GateView, ...]
    allowed_qty: int  # 0 if it would not park
    objection: str  # why not, or why its size would be cut
    exits: tuple[str, ...]  # when it would close, besides before expiry
    age_s: float  # of its quotes
    held_to_expiry: bool = False  # as a wheel's options are


def legs_of(sell: tuple[str, ...], buy: tuple[str, ...]) -> Legs:
    from collections import Counter

    from engine.domain.contract import SHARES_PER_CONTRACT, contract_of
    from engine.domain.legs import Leg, Side
    from engine.domain.ticker import is_ticker

    if len(sell) + len(buy) > _MOST_LEGS:
        raise BadInput("That is too many legs. A trade has at most four options.")
    legs = []
    for side, typed in ((Side.SELL, sell), (Side.BUY, buy)):
        names = (each.strip().upper() for each in typed)
        for name, count in Counter(getattr(contract_of(x), "symbol", x) for x in names).items():
            if not (contract_of(name) or is_ticker(name)):
                raise BadInput(f"{name:.30} is not an option's symbol, such as SPY260717P00590000.")
            legs.append(Leg(name, side, count * (1 if contract_of(name) else SHARES_PER_CONTRACT)))
    if len({leg.symbol for leg in legs}) < len(legs):
        raise BadInput("A contract is both bought and sold. Leave it out.")
    return tuple(sorted(legs, key=lambda leg: not leg.instrument.contract))


def symbols_of(legs: Legs) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is sold and what is bought, as `legs_of` takes them."""
    typed = [leg for leg in legs for _ in range(leg.ratio if leg.instrument.contract else 1)]
    sell = tuple(leg.symbol for leg in typed if leg.signed_ratio < 0)
    return sell, tuple(leg.symbol for leg in typed if leg.signed_ratio > 0)


def _price(limit: float | None) -> Decimal | None:
    if limit is not None and not (math.isfinite(limit) and 0 < abs(limit) < _HIGHEST_PRICE):
        raise BadInput("The limit must be a price for one share, such as 0.65, and not zero.")
    return None if limit is None else Decimal(str(limit))


def _by_selectors(engine: Engine, args: Trade) -> Intent:
    from engine.domain.policy import MANUAL
    from engine.strategies.checks import checked

    given = {key: getattr(args, key) for key in ("dte", "short_delta", "long_delta", "width")}
    given = {key: value for key, value in given.items() if value is not None}
    keys = {"symbols": [args.symbol], "structure": args.structure, "name": MANUAL}
    usual = {"dte": engine.policy.strategy(MANUAL).dte}
    strategy, problems = checked(keys | usual | given, given)
    if problems or strategy is None:
        raise BadInput(f"{problems[0].text.replace('`symbols`', 'The symbol').rstrip('.?')}.")
    if strategy.family == "spot" or len(strategy.symbols + strategy.structure) != 2:
        raise BadInput("Give one symbol and one option structure, as in SPY iron_condor.")
    return strategy.intent(strategy.symbols[0], strategy.structure[0])


def _entry(engine: Engine, args: Trade) -> Ticket:
    from engine.domain.intent import Intent
    from engine.domain.legs import in_lowest_terms
    from engine.trading.tickets import structure_for

    if not 1 <= args.qty <= _MOST_QTY:
        raise BadInput(f"The quantity must be from 1 to {_MOST_QTY:,}.")
    selectors = args.symbol, args.structure, args.short_delta, args.long_delta, args.width
    exact, qty, limit = bool(args.sell or args.buy), args.qty, _price(args.limit)
    if exact == (any(selectors) or args.dte is not None) or not (exact or all(selectors[:2])):
        raise BadInput("Give either legs to sell and buy, or a symbol and a structure.")
    if exact:
        legs, size = in_lowest_terms(legs_of(args.sell, args.buy), 1)
        intent = Intent(legs[0].instrument.underlying, structure_for(legs), legs=legs)
        qty *= int(size)
    else:
        intent = _by_selectors(engine, args)
    return engine.tickets.entry(intent, qty, limit and abs(limit), args.instead_of)


async def _roll(engine: Engine, args: Roll) -> Ticket:
    from engine.domain.calendar import market_day
    from engine.domain.contract import Right
    from engine.trading.tickets import PREVIEW_AGE_S

    tickets, expiry = engine.tickets, args.expiry
    position, _ = tickets.position(args.id)
    moves = args.dte is not None, bool(expiry), bool(args.strikes or args.side)
    if all(moves[:2]) or ((args.sell or args.buy) and any(moves)):
        raise BadInput("Give days to expiry, an expiry or exact legs, and only one of them.")
    if args.sell or args.buy:
        return tickets.roll(args.id, legs_of(args.sell, args.buy), _price(args.limit))
    if args.dte is not None:
        if not 0 <= args.dte <= 365:
            raise BadInput("The days to expiry must be from 0 to 365.")
        day = market_day(engine.clock.now()) + timedelta(args.dte)
        expiry = await tickets.nearest(position.underlying, day)
    elif expiry and (near := await tickets.nearest(position.underlying, expiry)) != expiry:
        raise BadInput(f"{position.underlying} lists no expiry on {expiry}. The nearest is {near}.")
    side = args.side and Right(args.side)
    legs = await tickets.shifted(args.id, expiry, args.strikes, side, PREVIEW_AGE_S)
    return tickets.roll(args.id, legs, _price(args.limit))


def _view(engine: Engine, decision: Decision, now: Portfolio | None = None) -> TicketView:
    """`now` is the whole portfolio, if the caller has already read it."""
    from dataclasses import replace

    proposal, verdict, intent = decision.build.proposal, decision.verdict, decision.intent
    strategy = engine.policy.strategy(decision.lane)
    plan = strategy.exit_plan.for_structure(intent.structure) if intent else strategy.exit_plan
    held = engine.tickets.position(intent.position.id)[0] if intent and intent.position else None
    plan = held.exit_plan if held else plan
    legs, trade, ages_s = proposal.legs if proposal else (), None, [0.0]
    if proposal:
        asked = replace(proposal, qty=verdict.asked_qty)
        trade = trades.trade(
            asked, decision.portfolio, engine.policy.stress_move_pct, decision, held
        )
        if held:  # The decision's portfolio leaves out the position that is rolled.
            now = now or engine.portfolios.now(None, True, decision.lane)
            move_pct = engine.policy.stress_move_pct
            impact = trades.impact(asked, decision.portfolio, move_pct, now)
            trade = structs.replace(trade, impact=impact)
        ages_s += [quote.age_s(decision.at) for quote in proposal.quotes.values() if quote.bid]
    sell, buy = symbols_of(legs)
    return TicketView(
        decision.lane,
        trade,
        sell,
        buy,
        proposal.instrument.expiry if proposal else None,
        proposal.short_delta if proposal else None,
        trades.gates(verdict),
        int(verdict.qty),
        verdict.objection or decision.build.abstained,
        tuple(plan.words),
        max(ages_s),
        plan.wheel,
    )


async def _proposed(engine: Engine, args: Action, ticket: Ticket) -> Proposed:
    decision = await engine.tickets.propose(ticket)
    audit(engine, args, f"propose #{decision.id}, {decision.title}", decision.id)
    return await proposed(engine, decision)


async def proposed(engine: Engine, decision: Decision) -> Proposed:
    await engine.ledger.flush()
    [row] = await engine.ledger.read.log(1, decision.id + 1)
    cut = decision.verdict.objection if decision.refusal is None else ""
    reason = f"{row.reason}. Its size was cut. {cut}" if cut else row.reason
    return Proposed(decision.id, row.status, reason, decision.title)


async def _trade(engine: Engine, args: Trade) -> Proposed:
    return await _proposed(engine, args, _entry(engine, args))


async def _trade_preview(engine: Engine, args: Trade) -> TicketView:
    return _view(engine, await engine.tickets.preview(_entry(engine, args)))


async def _roll_command(engine: Engine, args: Roll) -> Proposed:
    return await _proposed(engine, args, await _roll(engine, args))


async def _roll_preview(engine: Engine, args: Roll) -> TicketView:
    return _view(engine, await engine.tickets.preview(await _roll(engine, args)))


async def _roll_choices(engine: Engine, args: WhichRolls) -> list[TicketView]:
    from engine.domain.contract import Right

    if not 1 <= args.limit <= _MOST_CHOICES:
        raise BadInput(f"The limit must be from 1 to {_MOST_CHOICES}.")
    ranked = await engine.tickets.choices(args.id, args.side and Right(args.side))
    now = engine.portfolios.now(None, True, ranked[0].lane) if ranked else None
    return [_view(engine, each, now) for each in ranked[: args.limit]]


TRADE = ENGINE.command("trade", Trade, Proposed, _trade, "Propose your own trade. It parks.")
TRADE_PREVIEW = ENGINE.preview(
    "trade_preview", Trade, TicketView, _trade_preview, "Price and gate a trade, and park nothing."
)
ROLL = ENGINE.command(
    "roll", Roll, Proposed, _roll_command, "Propose to roll a position. It parks."
)
ROLL_PREVIEW = ENGINE.preview(
    "roll_preview", Roll, TicketView, _roll_preview, "Price and gate a roll, and park nothing."
)
ROLL_CHOICES = ENGINE.preview(
    "roll_choices", WhichRolls, list[TicketView], _roll_choices, "Rank the rolls of a position."
)
