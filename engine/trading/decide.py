"""From an intent to a verdict, and what reviews do to it.

These functions are pure, so a decision can be derived again from its stored inputs.
"""

from dataclasses import replace
from decimal import Decimal
from hashlib import sha256
from typing import TYPE_CHECKING

from engine.builder.build import build
from engine.domain.decision import Decision
from engine.domain.intent import Brief, Intent, ProposerReply
from engine.domain.legs import Legs
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.portfolio import Portfolio
from engine.domain.proposal import BuildResult
from engine.domain.quantity import down_to
from engine.domain.review import Review
from engine.domain.verdict import Verdict
from engine.gates.chain import run_gates
from engine.gates.gate import RiskContext
from engine.ledger.codec import as_read_back, storable, to_json
from engine.pricing.surface import Surface

if TYPE_CHECKING:  # Lanes import the ledger and the market readers, which `replay` does not need.
    from engine.trading.lanes.lane import Attempt


def judge(
    lane: str, intent: Intent, surface: Surface, portfolio: Portfolio, policy: Policy
) -> tuple[BuildResult, Verdict]:
    """The one path from any intent to its verdict."""
    built = build(intent, surface, portfolio, policy.strategy(lane), policy)
    if built.proposal is None:
        return built, Verdict(())
    verdict = run_gates(RiskContext(lane, portfolio, policy, intent, built.proposal))
    # A close is priced when its orders go, so its verdict's size is all that is kept of it.
    sized = replace(built.proposal, qty=verdict.qty or built.proposal.qty)
    return replace(built, proposal=None if intent.action == "close" else sized), verdict


def fingerprint(intent: Intent | None, built: BuildResult, verdict: Verdict) -> str:
    """A hash of what was decided. It leaves out ids, run times, reviews and a model's words."""
    proposal = built.proposal
    trade = proposal and (proposal.legs, proposal.qty, proposal.worst_price, proposal.natural)
    results = [(check.code, check.finding.result) for check in verdict.checks]
    bounds = intent and as_read_back(intent)
    return sha256(to_json((bounds, trade, results)).encode()).hexdigest()[:16]


def decide(
    id: int,
    lane: str,
    attempt: "Attempt",
    earlier: list[Decision],
    portfolio: Portfolio,
    policy: Policy,
) -> Decision:
    """`earlier` has the look's other decisions. Those with another brief were on other symbols."""
    earlier = [each for each in earlier if each.brief is attempt.brief]
    tried = tuple(each.build.proposal.legs for each in earlier if each.build.proposal)
    intent, surface = attempt.answer.intent, attempt.surface
    symbols = (intent.underlying, surface.market.chain.underlying) if intent and surface else ()
    asked, portfolio = (attempt.brief, attempt.answer, surface), portfolio.with_events_of(symbols)
    return _decided(id, lane, *asked, len(earlier) + 1, tried, portfolio, policy)


def rederive(decision: Decision, surface: Surface | None, policy: Policy) -> Decision:
    """The decision that its stored inputs give under a policy, before any review."""
    asked = decision.brief, decision.answer, surface
    number, tried = decision.attempt, decision.tried
    return _decided(decision.id, decision.lane, *asked, number, tried, decision.portfolio, policy)


def _decided(
    id: int,
    lane: str,
    brief: Brief,
    answer: ProposerReply,
    surface: Surface | None,
    number: int,
    tried: tuple[Legs, ...],
    portfolio: Portfolio,
    policy: Policy,
) -> Decision:
    answer, built, verdict = _storable(answer), BuildResult(None), Verdict(())
    intent = answer.intent
    if intent and surface:
        built, verdict = judge(lane, intent, surface, portfolio, policy)
    elif intent and intent.action != "hold":  # Its market could not be read.
        built = BuildResult(None, answer.refusal)
    if built.proposal and built.proposal.legs in tried:
        built, verdict = BuildResult(None, "the revision comes to the same contracts"), Verdict(())
    return Decision(
        id,
        portfolio.now,
        lane,
        number,
        brief,
        answer,
        portfolio,
        built,
        verdict,
        fingerprint(intent, built, verdict),
        tried=tried,
    )


def _storable(answer: ProposerReply) -> ProposerReply:
    return replace(
        answer,
        refusal=storable(answer.refusal),
        thesis=storable(answer.thesis),
        invalidation=storable(answer.invalidation),
        prompt=storable(answer.prompt),
        raw_reply=storable(answer.raw_reply),
    )


def reviewed(decision: Decision, reviews: tuple[Review, ...], policy: Policy) -> Decision:
    """All that a review can do to a decision is stop it or lower its size.

    The verdict keeps the size that the gates allowed, and the fingerprint stays as it is.
    """
    stops = ("veto", "failed") if policy.reviewer_failure == "deny" else ("veto",)
    kept = tuple(
        replace(
            each,
            reasoning=storable(each.reasoning),
            concerns=tuple(map(storable, each.concerns)),
            prompt=storable(each.prompt),
            raw_reply=storable(each.raw_reply),
        )
        for each in reviews
    )
    vetoes = (
        f"the {each.role} review{' failed' * (each.verdict == 'failed')}: {each.reasoning:.300}"
        for each in kept
        if each.binding and each.verdict in stops
    )
    decision = replace(decision, reviews=kept, veto=next(vetoes, ""))
    for review in kept:
        if review.binding and review.keep_pct is not None and not decision.refusal:
            decision = _shrunk(decision, review, review.keep_pct)
    return decision


def _shrunk(decision: Decision, review: Review, keep_pct: float) -> Decision:
    proposal = ParkedTrade.of(decision).proposal
    wanted = min(proposal.qty, proposal.qty * Decimal(keep_pct) / 100)
    qty = proposal.lot.whole(down_to(wanted, proposal.lot.step))
    if qty < proposal.lot.least:
        veto = f"the {review.role} review left too little to trade: {review.reasoning:.300}"
        return replace(decision, veto=veto)
    return replace(decision, build=replace(decision.build, proposal=replace(proposal, qty=qty)))
