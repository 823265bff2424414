"""What becomes of a decision: an exit, a shadow trade, a parked trade, or nothing."""

from collections.abc import Awaitable, Callable

from engine.common.errors import PounceError
from engine.common.figures import usd
from engine.domain.decision import Decision, Status
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.quantity import exact
from engine.execution.book import PositionBook
from engine.execution.latches import Latches
from engine.execution.shadow_book import ShadowBook
from engine.gates.chain import STANDING_CODES
from engine.gates.events import doubt_of
from engine.ledger.journal import Journal
from engine.monitor.monitor import Monitor
from engine.trading.approvals import Approvals


class Dispatcher:
    """Sends a decision on: to an exit, into shadow, to be approved, or nowhere."""

    def __init__(
        self,
        policy: Callable[[], Policy],
        journal: Journal,
        latches: Latches,
        book: PositionBook,
        shadow_book: ShadowBook,
        approvals: Approvals,
        monitor: Monitor,
    ) -> None:
        self._policy = policy
        self._journal = journal
        self._approvals = approvals
        self._book = book
        self._shadow_book = shadow_book
        self._latches = latches
        self._monitor = monitor
        # Told of each trade that is left waiting for the operator.
        self.listeners: list[Callable[[ParkedTrade], None]] = []
        # Awaited before a trade goes unattended. One may set a latch, which voids the trade.
        self.before_unattended: list[Callable[[], Awaitable[None]]] = []

    @property
    def parked(self) -> tuple[ParkedTrade, ...]:
        return tuple(self._approvals.parked.values())

    def parked_by_others(self, lane: str, but: int | None = None) -> tuple[str, ...]:
        """The symbols of the legs that other lanes have parked."""
        others = (each for each in self.parked if each.decision.lane != lane and each.id != but)
        return tuple(leg.symbol for each in others for leg in each.proposal.legs)

    def void_failing(self, lane: str) -> None:
        """Void those of a lane's parked trades that no longer pass, so that it may find others."""
        for trade in list(self._approvals.parked.values()):
            own = [check for check in trade.verdict.denials if check.code not in STANDING_CODES]
            own = [check for check in own if not check.finding.temporary]
            if own and trade.decision.lane == lane and not trade.decision.by_operator:
                reason = f"it no longer passes. {own[0].title}: {own[0].finding.reason}"
                self._approvals.resolve(trade.id, Status.VOIDED, reason)

    def route(self, decision: Decision, dry_run: bool) -> tuple[Status, str]:
        refusal = decision.refusal
        if dry_run:
            return Status.DRY_RUN, ": ".join(refusal) if refusal else decision.verdict.passing
        if decision.is_entry and not decision.is_trial:
            self._count(decision)
        if refusal is None:
            return self._enter(ParkedTrade.of(decision))
        if refusal[0] is Status.EXIT and (why_not := self._close(decision)):
            return Status.VOIDED, f"it asked to sell, but {why_not}"
        return refusal

    async def approve_or_notify(self, id: int) -> None:
        """If the decision is parked: approve it under the unattended cap, or call the operator."""
        if (trade := self._approvals.parked.get(id)) is None:
            return
        if not self._unattended(trade):
            for listener in self.listeners:
                listener(trade)
            return
        try:
            for check in self.before_unattended:
                await check()
            await self._approvals.approve(trade.id, trade.terms, None, "the unattended cap")
        except PounceError as error:
            self._approvals.resolve(trade.id, Status.VOIDED, str(error))

    def _enter(self, trade: ParkedTrade) -> tuple[Status, str]:
        loss = f"it can lose {usd(trade.proposal.max_loss_usd or 0)}"
        loss += ", but it is UNREVIEWED" * trade.decision.unreviewed
        latches = self._latches.read()  # One may have been set during the review.
        if stopped_by := [name for name in latches if name != "shadow"]:
            return Status.VOIDED, f"stopped by {stopped_by[0]}"
        taken = self.parked_by_others(trade.decision.lane)
        if any(leg.symbol in taken for leg in trade.proposal.legs):
            return Status.VOIDED, "another lane parked one of its legs during the review"
        shadowed = self._latches.shadowed(trade.decision.lane, trade.proposal.underlying)
        if trade.rolled:
            position = (self._shadow_book if shadowed else self._book).open.get(trade.position_id)
            if position is None or position.rollable != trade.rolled:
                why = "is real, and its lane is in shadow" if shadowed else "has changed"
                return Status.VOIDED, f"#{trade.position_id} {why}"
        if shadowed and not trade.decision.is_trial:
            strategy = self._policy().strategy(trade.decision.lane)
            self._shadow_book.enter(trade, strategy.exit_plan)
            return Status.SHADOW, f"{trade.verdict.passing} and {loss}; not sent, in shadow mode"
        self._approvals.park(trade)
        how = "inside the unattended cap" if self._unattended(trade) else "it needs your approval"
        if doubt := doubt_of(trade):
            how += f", since {doubt}"
        return Status.PARKED, f"{trade.verdict.passing} and {loss}; {how}"

    def _close(self, decision: Decision) -> str:
        """Begin the exit that a decision asks for. Returns why it did not, if it did not."""
        holding = decision.portfolio.stakes[decision.symbol]
        why = f"#{decision.id}, by {decision.answer.proposer}"
        keep_qty = exact(holding.qty - decision.verdict.qty)
        if holding.id in self._shadow_book.open:
            return self._shadow_book.close_on(holding.id, "decided_close", why, keep_qty)
        return self._monitor.close_on(holding.id, "decided_close", why, keep_qty)

    def _unattended(self, trade: ParkedTrade) -> bool:
        loss_usd, policy = trade.proposal.max_loss_usd, self._policy()
        if trade.decision.intent and trade.decision.intent.always_parks:
            return False
        if doubt_of(trade) or (trade.decision.unreviewed and policy.reviewer_failure == "park"):
            return False
        return loss_usd is not None and loss_usd <= policy.auto_approve_usd

    def _count(self, decision: Decision) -> None:
        self._journal.count(decision.lane, "ideas")
        if decision.build.proposal:
            refused_by = tuple(check.title for check in decision.verdict.denials)
            self._journal.count(decision.lane, "built", refused_by)
        if decision.refusal is None:
            self._journal.count(decision.lane, "passed")
