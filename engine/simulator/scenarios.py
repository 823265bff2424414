"""Scenarios for the demo.

Those of the spread lane wait for the first fill, so that they happen to the user's own position.
Those of the breakout lane happen at its first look.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING

from engine.brokers.protocols import BrokerError, MarketData
from engine.domain.contract import Right, contract_of
from engine.domain.decision import Decision
from engine.domain.review import Review
from engine.simulator.news import HALT
from engine.simulator.stock_path import Setups

if TYPE_CHECKING:
    from engine.ai.protocols import Reviewer
    from engine.simulator.simulator import Simulator

_ROLE, _MODEL = "news", "scripted, no model"
_RECENT, _MOST_HEADLINES = timedelta(days=4), 8
_GAP_PCT, _GAP_VOL_PCT = -6.0, 70.0
_PAST_THE_STRIKE = 0.05
_OUTAGE_AFTER, _OUTAGE_S = timedelta(minutes=15), 45 * 60
_BY_THE_OPENING = Setups(breakout_min=(0, 30))
_BREAKOUT_ALONE = ("breakout",)


class ScriptedReviewer:
    """Reads the news as a model's reviewer would, and vetoes on one fixed phrase."""

    name = _MODEL

    def __init__(self, data: MarketData) -> None:
        self._data = data

    async def review(self, decision: Decision, hold: str) -> tuple[Review, ...]:
        signal, proposal, now = decision.signal, decision.build.proposal, decision.at
        if signal is None or proposal is None:
            return ()
        try:
            news = await self._data.news(signal.underlying, now - _RECENT, _MOST_HEADLINES)
        except BrokerError as error:
            return (Review(_ROLE, _MODEL, "failed", str(error), binding=True),)
        if warnings := tuple(item.headline for item in news if HALT in item.headline):
            said = f'A headline warns of a {HALT}: "{warnings[0]}".'
            return (Review(_ROLE, _MODEL, "veto", said, binding=True),)
        return (Review(_ROLE, _MODEL, "confirm", f"No headline mentions a {HALT}.", binding=True),)


@dataclass(frozen=True, slots=True)
class Scenario:
    summary: str
    calm: bool = False
    weekend: bool = False  # it opens on the Saturday
    after_first_fill: Callable[[Simulator], None] | None = None
    setups: Setups = field(default_factory=Setups)
    lanes: tuple[str, ...] = ()  # that its demo runs, in place of the default lane
    reviewer: Callable[[MarketData], Reviewer] | None = None
    first_order_late_s: float | None = None


def _gap_down(sim: Simulator) -> None:
    sim.schedule(sim.market.next_open, lambda: sim.shock(sim.now, _GAP_PCT, _GAP_VOL_PCT))


def _assignment(sim: Simulator) -> None:
    def assign_a_short_leg() -> None:
        for symbol, qty in sim.book.holdings.items():
            if qty < 0 and (contract := contract_of(symbol)):
                # Nobody exercises an option that has much time value left.
                beyond = _PAST_THE_STRIKE if contract.right is Right.CALL else -_PAST_THE_STRIKE
                spot = sim.market.spot(sim.market.underlying_of(contract))
                sim.shock(sim.now, 100 * (float(contract.strike) * (1 + beyond) / spot - 1))
                sim.assign(sim.now, symbol)
                return

    sim.schedule(sim.market.next_open, assign_a_short_leg)


def _outage(sim: Simulator) -> None:
    sim.schedule(sim.now + _OUTAGE_AFTER, lambda: sim.outage(sim.now, _OUTAGE_S))


SCENARIOS = {
    "calm": Scenario("Small moves and no jumps.", calm=True),
    "gap-down": Scenario(
        "The morning after the first fill opens 6% lower.",
        after_first_fill=_gap_down,
    ),
    "assignment": Scenario(
        "The morning after the first fill, its short leg is in the money, and assigned.",
        after_first_fill=_assignment,
    ),
    "outage": Scenario(
        "A quarter of an hour after the first fill, the broker is down for 45 minutes.",
        after_first_fill=_outage,
    ),
    "weekend": Scenario(
        "It is Saturday morning, and only crypto trades.", weekend=True, lanes=("spot",)
    ),
    "breakout": Scenario(
        "A name has just broken out, and its options are liquid and affordable.",
        setups=_BY_THE_OPENING,
        lanes=_BREAKOUT_ALONE,
    ),
    "veto": Scenario(
        "A name breaks out, but its news warns of a halt, and a scripted reviewer vetoes.",
        setups=replace(_BY_THE_OPENING, halt_feared=_BY_THE_OPENING.breaks_out),
        lanes=_BREAKOUT_ALONE,
        reviewer=ScriptedReviewer,
    ),
    "no-signal": Scenario(
        "No name breaks out today, so nothing is decided. `lanes` says what each one lacks.",
        setups=Setups(breaks_out=None, oversold=None),
        lanes=_BREAKOUT_ALONE,
    ),
    "illiquid": Scenario(
        "A name breaks out, but its options are quoted 20% wide.",
        setups=replace(_BY_THE_OPENING, wide=_BY_THE_OPENING.breaks_out),
        lanes=_BREAKOUT_ALONE,
    ),
    "unaffordable": Scenario(
        "A name breaks out, but one contract costs more than the budget.",
        setups=replace(_BY_THE_OPENING, breaks_out="META"),
        lanes=_BREAKOUT_ALONE,
    ),
    "broker-timeout": Scenario(
        "The breakout's order gets no answer, and reaches the broker 20 seconds late.",
        setups=_BY_THE_OPENING,
        lanes=_BREAKOUT_ALONE,
        first_order_late_s=20,
    ),
}
