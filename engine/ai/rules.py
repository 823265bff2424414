"""The proposer that needs no model: sell the richest volatility, away from the trend."""

import math
from collections.abc import Iterator

from engine.domain.contract import Right
from engine.domain.intent import Brief, EarlierAttempt, ProposerReply, Regime
from engine.domain.legs import Side
from engine.domain.strategy import Strategy
from engine.domain.structure import Direction, Structure

WEEKS_A_YEAR = 252 / 5
USUAL_WEEK = 0.02  # stands in for a week's deviation when realised volatility is unknown

_INVALIDATION: dict[tuple[Direction, bool], str] = {  # by direction, and whether it is for a credit
    ("bullish", True): "falls through the short put",
    ("bearish", True): "rises through the short call",
    ("neutral", True): "leaves the range between the short strikes",
    ("bullish", False): "does not rise",
    ("bearish", False): "does not fall",
    ("neutral", False): "moves away from the short strike",
}


class RulesProposer:
    name = "rules"
    metered = False

    async def propose(
        self, brief: Brief, strategy: Strategy, earlier: EarlierAttempt | None
    ) -> ProposerReply:
        spent = set(brief.denied)
        if earlier and (tried := earlier.answer.intent):
            spent.add((tried.underlying, tried.structure))
        for regime, structure in _ideas(brief, strategy):
            if (regime.underlying, structure) not in spent:
                return ProposerReply(
                    self.name,
                    strategy.intent(regime.underlying, structure),
                    thesis=_thesis(regime, structure, strategy),
                    invalidation=f"{regime.underlying} {_invalidation(structure)}.",
                )
        refusal = (
            "No trade is left to try: each was denied today, already tried, or has no market data."
        )
        return ProposerReply(self.name, None, refusal, revisable=False)


def _ideas(brief: Brief, strategy: Strategy) -> Iterator[tuple[Regime, Structure]]:
    """Every underlying's first choice, richest first, then every second choice, and so on."""
    allowed = (regime for regime in brief.regimes if regime.underlying in strategy.symbols)
    ranked = sorted(allowed, key=lambda regime: -(_richness(regime) or 0))
    for rank in range(len(strategy.structure)):
        for regime in ranked:
            for structure in _structures(regime, strategy)[rank : rank + 1]:
                yield regime, structure


def _structures(regime: Regime, strategy: Strategy) -> list[Structure]:
    """Its own, with those first that go with the trend."""
    order = ("bullish", "neutral", "bearish")[:: -1 if _falling(regime) else 1]
    own = sorted(strategy.structure, key=lambda each: order.index(each.shape.direction))
    fall_pct = math.inf if regime.return_1d is None else -100 * regime.return_1d
    if strategy.rebound_pct and fall_pct > strategy.rebound_pct:  # The gates would refuse calls.
        return [each for each in own if Right.CALL not in each.rights(Side.SELL)]
    return own


def _richness(regime: Regime) -> float | None:
    if regime.implied_vol and regime.realised_vol:
        return regime.implied_vol / regime.realised_vol
    return None


def _falling(regime: Regime) -> bool:
    """Down by more than one deviation over five days."""
    week = regime.realised_vol / math.sqrt(WEEKS_A_YEAR) if regime.realised_vol else USUAL_WEEK
    return regime.return_5d is not None and regime.return_5d < -week


def _invalidation(structure: Structure) -> str:
    shape = structure.shape
    return "falls" if shape.shares else _INVALIDATION[shape.direction, shape.for_credit]


def _thesis(regime: Regime, structure: Structure, strategy: Strategy) -> str:
    if richness := _richness(regime):
        vol = (
            f"implied volatility is {regime.implied_vol:.1%} against {regime.realised_vol:.1%} "
            f"realised ({richness:.2f}×)"
        )
    else:
        vol = "implied and realised volatility cannot be compared"
    trend = "Its trend is unknown"
    if regime.return_5d is not None:
        reading = "a clear fall" if _falling(regime) else "no clear fall"
        trend = f"It has moved {regime.return_5d:+.1%} in five days, {reading}"
    trade = f"{'Sell' if structure.shape.for_credit else 'Buy'} {structure.with_article}"
    terms = "if one pays for its risk" if strategy.edge == "require" else "by the strategy's rules"
    return f"{regime.underlying} at {regime.spot:,.2f}: {vol}. {trend}. {trade} {terms}."
