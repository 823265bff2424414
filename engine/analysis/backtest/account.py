"""One account in a backtest: the live engine's lanes, gates, monitor and rolls, stepped by hand.

It approves what passes, as an operator would, and records what comes of it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from engine.ai.connect import models_of
from engine.ai.research.library import Library
from engine.analysis.backtest.broker import ACCOUNT, PastBroker
from engine.analysis.backtest.history import Remarks, Step
from engine.analysis.backtest.market import PastData, PastEvents, PastFeed, PastMarkets
from engine.analysis.backtest.overrides import Overrides
from engine.analysis.backtest.record import AccountRecord, Fills
from engine.analysis.backtest.trades import TradeLog
from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.common.kill_switch import KillSwitch
from engine.domain.decision import Decision, Status
from engine.domain.parked_trade import ParkedTrade
from engine.domain.policy import Policy
from engine.domain.portfolio import Exposure
from engine.domain.position import Position
from engine.execution.book import PositionBook
from engine.execution.latches import Latches
from engine.execution.shadow_book import ShadowBook
from engine.gates.chain import tripped_breaker
from engine.gates.gate import AccountContext
from engine.ledger.journal import Alarm, Journal
from engine.ledger.memory import MemoryLedger
from engine.market.sessions import last_session
from engine.monitor.baselines import BaselineKeeper
from engine.monitor.exposures import Exposures
from engine.monitor.monitor import Monitor
from engine.monitor.portfolios import Portfolios
from engine.monitor.snapshot import PositionSnapshot
from engine.settings.fields import Settings
from engine.strategies.condition_values import ConditionValues
from engine.strategies.plugins import Plugin
from engine.trading.approvals import Approvals
from engine.trading.dispatcher import Dispatcher
from engine.trading.lanes.lane import Lane, LaneServices
from engine.trading.lanes.sources import LaneFactory
from engine.trading.pipeline import Pipeline
from engine.trading.rolls import Rolls

_LONGEST_RUN_DAYS = 30  # of real time, over which the model's usage is added up


@dataclass(frozen=True, slots=True)
class SharedMarket:
    """What all of a run's accounts read."""

    clock: Clock
    data: PastData
    markets: PastMarkets
    events: PastEvents
    values: ConditionValues
    library: Library
    plugins: Sequence[Plugin]


class _NeverKilled(KillSwitch):
    is_set = False

    def __init__(self) -> None:
        """It has no file."""


class _Monitor(Monitor):
    """Without the parts that need many quotes in a day: noise, calm and an opening gap."""

    data: PastData

    def _watch(self, position: Position) -> None:
        """At another symbol's step, a roll that fell due would have no quotes and be given up."""
        if position.asset or self.data.has_chain(position.underlying):
            super()._watch(position)

    def snapshot(self, position: Position) -> PositionSnapshot:
        return self._quoted(position)

    def cooling(self) -> list[Position]:
        return []

    def _sampled(self, snapshot: PositionSnapshot) -> PositionSnapshot:
        """Only a ratchet reads the marks of earlier days."""
        plan = snapshot.plan
        reads_marks = plan.ratchet_arm_pct or plan.ratchet_arm_atr
        return super()._sampled(snapshot) if reads_marks else snapshot


class _Exposures(Exposures):
    """A position's risk stands for a whole step, and each look asks for it several times.

    Greeks are left out, since they are only shown.
    """

    known: dict[int, tuple[Position, Exposure]]

    def of_position(self, position: Position, with_greeks: bool = False) -> Exposure:
        if position.id not in self.known or self.known[position.id][0] is not position:
            self.known[position.id] = position, super().of_position(position)
        return self.known[position.id][1]


class _Approver(Dispatcher):
    def _unattended(self, trade: ParkedTrade) -> bool:
        return not (trade.decision.unreviewed and self._policy().reviewer_failure == "park")


async def _as_gated(trade: ParkedTrade, state_age_s: float) -> ParkedTrade:
    """No quote moves between a decision and its approval."""
    return trade


class BacktestAccount:
    def __init__(
        self,
        shared: SharedMarket,
        settings: Settings,
        overrides: Overrides,
        equity_usd: int,
        fills: Fills,
    ) -> None:
        clock, data, markets, events = shared.clock, shared.data, shared.markets, shared.events
        self._shared, self._overrides, self._start_usd = shared, overrides, equity_usd
        self.policy = overrides.policy
        policy: Callable[[], Policy] = lambda: self.policy  # noqa: E731
        self._remarks = remarks = Remarks()
        self._ledger = ledger = MemoryLedger(ACCOUNT)
        journal, kill_switch = Journal(ledger, clock), _NeverKilled()
        self._latches = latches = Latches(ledger, kill_switch, False, journal)
        self.book = book = PositionBook(clock, ledger, journal)
        shadows, feed = (
            ShadowBook(clock, ledger, kill_switch, journal),
            PastFeed(clock, policy, data),
        )
        self._broker = broker = PastBroker(
            clock, policy, data, feed, book, remarks, equity_usd, fills
        )
        self._monitor = monitor = _Monitor(
            clock, policy, data, ledger, journal, book, feed, markets, latches, events, broker
        )
        monitor.data = data
        self._baselines = baselines = BaselineKeeper(clock, policy, ledger, book, markets)
        self._exposures = exposures = _Exposures(clock, policy, book, feed, markets, shadows)
        self._portfolios = portfolios = Portfolios(
            *(clock, ledger, book, frozenset(), markets, latches, shadows, events),
            *(broker, monitor, baselines, exposures),
        )
        # The provider bills by real days, so a day's caps hold for the whole run.
        models = models_of(settings, ledger, data, Clock())
        services = LaneServices(clock, policy, shared.library, journal, markets, data)
        of_models = models.proposer, models.client, settings.llm_windows_per_day
        factory = LaneFactory(services, data, ledger, *of_models, shared.plugins)
        self._lanes = lanes = {each.name: factory.lane(each) for each in self.policy.running}
        self._approvals = approvals = Approvals(
            clock, policy, ledger, journal, latches, broker, _as_gated
        )
        dispatcher = _Approver(policy, journal, latches, book, shadows, approvals, monitor)
        self._pipeline = pipeline = Pipeline(
            policy, ledger, journal, models.reviewers, broker, portfolios, dispatcher, shared.values
        )
        self._rolls = Rolls(
            *(clock, policy, journal, (book, shadows), markets, latches, broker, portfolios),
            *(lanes, pipeline, approvals),
        )

        self._trades = TradeLog(broker)
        self._outcomes: Counter[str] = Counter()
        self._refusals: Counter[str] = Counter()
        self._entered: set[str] = set()  # the lanes that have made a trade
        self._last_refusals: dict[str, str] = {}  # by lane
        self._unanswered = 0
        self._equity: dict[date, float] = {}
        self._peak_usd, self._drawdown = float(equity_usd), 0.0
        self._day, self._fault = date.min, ""
        broker.account_listeners.append(baselines.on_account)
        book.listeners += [baselines.on_position, self._trades.on_position]
        journal.listeners.append(self._on_alarm)
        journal.decision_listeners.append(self._on_decision)
        approvals.listeners.append(self._on_answer)

    def before(self, step: Step) -> None:
        """What happens between the last step and this one, at the last step's prices."""
        splitting = {each.symbol for each in self._shared.data.current.values() if each.will_split}
        splitting |= {each.symbol for each in step if each.has_split}  # after a very long gap
        for position in [each for each in self.book.open.values() if each.underlying in splitting]:
            self._broker.close_before_split(position)
        self._broker.settle(step[0].at)

    async def step(self, step: Step) -> None:
        broker, day = self._broker, step[0].day
        new_day, self._day = day != self._day, day
        self.policy, looking = self._overrides.at(step)
        broker.begin_step(new_day)
        self._exposures.known = {}
        account = broker.read_account()
        if new_day and "breaker" in self._latches.read():
            self._baselines.restart(account)
            self._latches.clear("breaker")
        self._note_missing_legs()
        self._run_exits()
        await self._roll()
        self._check_breakers()
        for name in looking:
            await self._look(self._lanes[name])
        self._equity[day] = usd = float(broker.read_account().equity_usd)
        self._peak_usd = max(self._peak_usd, usd)
        self._drawdown = max(self._drawdown, 1 - usd / self._peak_usd)
        if self._fault:
            raise PounceError(f"The run was stopped on {day}. {self._fault}")

    def _note_missing_legs(self) -> None:
        data = self._shared.data
        for position in self.book.open.values():
            # On its last day it is settled instead. Until 2015, some were dated the Saturday.
            expiring = position.expiry and last_session(position.expiry).day == self._day
            needs_quotes = data.has_chain(position.underlying) and not expiring
            for symbol in position.held if needs_quotes else ():
                if data.quote(symbol) is None:
                    text = f"{symbol} is held and has no usable quote, so it could not be closed"
                    self._remarks.add("missing leg", self._day, text)

    def _run_exits(self) -> None:
        self._monitor.sweep()
        self._broker.work_exits()

    def _check_breakers(self) -> None:
        self._broker.read_account()
        context = AccountContext("", self._portfolios.for_breakers(), self.policy)
        if "breaker" not in self._latches.read() and (reason := tripped_breaker(context)):
            self._latches.set("breaker", reason)
            self._remarks.add("breaker", self._day, reason)

    async def _roll(self) -> None:
        """Rolls, and calls on kept shares. What is not rolled closes at this same step."""
        due = [each for each in self.book.open.values() if each.roll_by or each.only_keeps_shares]
        for position in due:
            if self._shared.data.has_chain(position.underlying):
                await self._rolls.propose_once(position)
                self._void_parked()
        if due:
            self._run_exits()

    async def _look(self, lane: Lane) -> None:
        strategy = lane.strategy
        held = sum(each.lane == lane.name for each in self.book.open.values())
        if held >= strategy.open_positions and strategy.family != "spot":
            return  # The gates would say the same. Only a spot lane decides on what it holds.
        try:
            await self._pipeline.look(lane)
        except PounceError as error:
            self._remarks.add("no look", self._day, str(error))
        self._void_parked()
        self._broker.work_exits()

    def _void_parked(self) -> None:
        for trade in list(self._approvals.parked.values()):
            text = f"#{trade.id} {trade.decision.title}: Its reviewer failed."
            self._remarks.add("not sent", self._day, text)
            self._approvals.resolve(trade.id, Status.VOIDED, text)

    def _on_decision(self, decision: Decision, status: Status) -> None:
        # A later attempt that built nothing says less than the one before it.
        informative = decision.attempt == 1 or decision.build.proposal
        if informative and decision.lane not in self._entered and (refusal := decision.refusal):
            self._last_refusals[decision.lane] = refusal[1]
        self._refusals.update(check.title for check in decision.verdict.denials)
        self._outcomes.update([status] if status is not Status.PARKED else ())
        symbol, proposal = decision.symbol, decision.build.proposal
        prices_options = proposal is not None and proposal.asset is None
        if prices_options and decision.portfolio.events_of(symbol).earnings_unknown(
            symbol, self._day
        ):
            text = (
                f"no volatility premium is credited while {symbol}'s next earnings date is "
                "unknown. List its dates in POUNCE_EVENTS_FILE or, if it has none, name it in "
                "POUNCE_FUNDS"
            )
            self._remarks.add("earnings", None, text)
        failures = [each.reasoning for each in decision.reviews if each.verdict == "failed"]
        if decision.intent is None and decision.answer.prompt:
            failures.append(decision.answer.refusal)
        for failure in failures:
            self._unanswered += 1
            self._remarks.add("model", self._day, f"{failure:.300}")

    def _on_answer(self, trade: ParkedTrade, status: Status) -> None:
        self._outcomes[status] += 1
        if status is Status.APPROVED and not trade.rolled:
            self._entered.add(trade.decision.lane)
            self._trades.on_entry(trade)

    def _on_alarm(self, alarm: Alarm, subject: int | None, reminder: bool) -> None:
        if alarm.key.startswith("plugin-"):
            self._fault = self._fault or alarm.text

    def _why_idle(self, lane: Lane) -> str:
        if not self._overrides.has_looked(lane.name):
            return f"The data has none of its symbols: {', '.join(lane.source.symbols)}"
        seen = (each.note for each in lane.source.watching)
        return f"At the end: {'; '.join([*self._pipeline.blockers(lane), *seen])}"

    async def record(self, on_data: Remarks) -> AccountRecord:
        for lane in (each for each in self._lanes.values() if each.name not in self._entered):
            if refusal := self._last_refusals.get(lane.name):
                text = f"{lane.name} made none. Its last decision: {refusal}"
                self._remarks.add("no trade", None, text)
            else:
                self._remarks.add(
                    "no decision", None, f"{lane.name} made none. {self._why_idle(lane)}"
                )
        return AccountRecord(
            self._trades.all(self.book.open.values()),
            self._start_usd,
            self._equity,
            self._drawdown,
            self._outcomes,
            self._refusals,
            self._unanswered,
            await self._ledger.read.usage(_LONGEST_RUN_DAYS),
            tuple(self._overrides.stated(self._start_usd)),
            (*on_data.all(), *self._remarks.all()),
        )
