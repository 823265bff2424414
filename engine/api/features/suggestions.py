"""`suggest`: an assistant's idea for a trade. It names no contract, price or size, and parks."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from engine.api.capability import ENGINE, Action, audit
from engine.api.features.tickets import Proposed, proposed
from engine.common.errors import BadInput, PounceError

if TYPE_CHECKING:
    from engine.domain.intent import Intent
    from engine.domain.strategy import Strategy
    from engine.trading.engine import Engine

_COUNTED = "suggestions"
_LONGEST_WORDS = 1000


class Suggestion(Action, frozen=True, kw_only=True):
    """Code chooses the contracts, the price and the size. A selector left out is the lane's."""

    symbol: str
    structure: str  # such as put_credit_spread
    thesis: str  # why, for the operator to read
    invalidation: str = ""  # what would show the thesis to be wrong
    dte: int | None = None  # the nearest expiry to this many days
    short_delta: float | None = None  # unsigned; the best value within 0.10 of it
    width: float | None = None  # the most dollars between strikes


def _intent(args: Suggestion, strategy: Strategy) -> Intent:
    from engine.ai.proposer import limits
    from engine.domain.structure import Structure
    from engine.domain.ticker import spelled

    symbol, name = spelled(args.symbol), "_".join(args.structure.lower().split())
    if symbol not in strategy.symbols:
        raise BadInput(f"The symbol must be one of {', '.join(strategy.symbols)}.")
    if name not in strategy.structure:
        raise BadInput(f"The structure must be one of {', '.join(strategy.structure)}.")
    if not args.thesis.strip() or max(len(args.thesis), len(args.invalidation)) > _LONGEST_WORDS:
        raise BadInput(f"Give a thesis. It and the invalidation take {_LONGEST_WORDS} characters.")
    intent, bounds = strategy.intent(symbol, Structure(name)), limits(strategy)
    given = {"dte": "dte_min", "short_delta": "short_delta", "width": "max_width"}
    for key, bounded in given.items():
        if (value := getattr(args, key)) is None:
            continue
        if bounded not in bounds:
            raise BadInput(f"The operator has fixed {key}. Leave it out.")
        low, high = bounds[bounded]
        if not low <= value <= high:
            raise BadInput(f"{key} must be from {low:g} to {high:g}.")
    return replace(
        intent,
        source="agent",
        dte=intent.dte if args.dte is None else args.dte,
        short_delta=args.short_delta or intent.short_delta,
        max_width=args.width or intent.max_width,
    )


async def _suggest(engine: Engine, args: Suggestion) -> Proposed:
    from engine.domain.intent import Brief, ProposerReply
    from engine.domain.policy import AGENT
    from engine.pricing.surface import Surface, regime
    from engine.trading.lanes.lane import Attempt
    from engine.trading.pipeline import STATE_AGE_S

    lane, policy = engine.lanes[AGENT], engine.policy
    intent, budget = _intent(args, lane.strategy), policy.suggestions_per_day
    if engine.journal.counted(AGENT, _COUNTED) >= budget:
        raise PounceError(f"Today's {budget} suggestions are used. The operator sets that number.")
    engine.journal.count(AGENT, _COUNTED)
    await engine.reconciler.sync(STATE_AGE_S)
    days = intent.dte_min, intent.dte_max
    market = await engine.markets.read(intent.underlying, *days, dte=intent.dte)
    surface, account = Surface(market, policy.rate), engine.portfolios.now()
    brief = Brief(account.now, account.market_open, account.equity_usd, (regime(surface),))
    reply = ProposerReply(AGENT, intent, thesis=args.thesis, invalidation=args.invalidation)
    decision = await engine.pipeline.propose(lane, Attempt(brief, reply, surface))
    audit(engine, args, f"suggest #{decision.id}, {decision.title}", decision.id)
    return await proposed(engine, decision)


SUGGEST = ENGINE.command(
    "suggest",
    Suggestion,
    Proposed,
    _suggest,
    "Suggest a trade. It meets every gate, and then waits for the operator.",
    agent=True,
)
