"""The engine: its components wired together, and the loops that drive them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType

from engine.ai.client import ModelClient
from engine.ai.protocols import Proposer, Reviewer, XSearch
from engine.ai.research.library import Library
from engine.ai.research.service import Research
from engine.brokers.protocols import Broker, BrokerError, KeysRefused, MarketData
from engine.common.clock import Clock
from engine.common.figures import counted
from engine.common.kill_switch import KillSwitch
from engine.domain.calendar import Calendar
from engine.domain.company_event import CompanyEvent
from engine.domain.decision import Status
from engine.domain.policy import SHIPPED, Policy
from engine.domain.position import Position
from engine.domain.strategy import Strategy
from engine.execution.adoption import Adoption
from engine.execution.book import PositionBook
from engine.execution.broker_stops import BrokerStops
from engine.execution.entries import Entries
from engine.execution.exits import Exits
from engine.execution.gateway import OrderGateway
from engine.execution.latches import Latches
from engine.execution.reconciler import Reconciler
from engine.execution.shadow_book import ShadowBook
from engine.execution.tracker import Tracker
from engine.execution.workers import OrderWorkers
from engine.ledger.database import LedgerError, failures_of
from engine.ledger.journal import Journal
from engine.ledger.ledger import Ledger
from engine.market.event_calendar import EarningsSource, EventCalendar
from engine.market.feed import QuoteFeed
from engine.market.iv_history import Imported, IvHistories, nothing_imported
from engine.market.markets import Markets
from engine.monitor.baselines import BaselineKeeper
from engine.monitor.exposures import Exposures
from engine.monitor.hold_review import HoldReview
from engine.monitor.monitor import Monitor
from engine.monitor.polling import Poller, symbols_to_quote
from engine.monitor.portfolios import Portfolios
from engine.monitor.shadow import ShadowExits, SilentJournal
from engine.monitor.watchdog import Watchdog
from engine.scorecard.scorekeeper import Scorekeeper
from engine.strategies.condition_values import ConditionValues, Wanted
from engine.strategies.plugins import Plugin
from engine.trading.approvals import Approvals
from engine.trading.day_recorder import DayRecorder
from engine.trading.dispatcher import Dispatcher
from engine.trading.halts import Halts
from engine.trading.lanes.lane import LaneServices
from engine.trading.lanes.sources import LaneFactory
from engine.trading.loops import Loops, Step
from engine.trading.pipeline import Pipeline
from engine.trading.rechecker import Rechecker
from engine.trading.rolls import Rolls
from engine.trading.schedule import Scheduler
from engine.trading.tickets import Tickets
from engine.trading.trial_orders import TrialOrders

_WITHOUT_ROWS = (
    "pounce started without stored records that it cannot read. Exits run, and entries are paused: "
    "check shadow mode and the breakers in `status`, then `resume`."
)


class Engine:
    """It is given its clock, broker and models, so the same one runs live and simulated."""

    def __init__(
        self,
        *,
        clock: Clock,
        broker: Broker,
        data: MarketData,
        proposer: Proposer,
        ledger: Ledger,
        kill_switch: KillSwitch,
        policy: Policy,
        # At an account's first start, shadow mode is on unless this is False. True turns it on.
        shadow: bool | None = None,
        model_windows_per_day: int = 8,
        reviewer_of: Callable[[Strategy], Reviewer | None] = lambda _: None,
        plugins: Sequence[Plugin] = (),
        events: Mapping[str, tuple[CompanyEvent, ...]] = MappingProxyType({}),  # of the file
        earnings: EarningsSource | None = None,
        funds: tuple[str, ...] = (),  # symbols that the operator says have no earnings
        client: ModelClient | None = None,
        x_search: XSearch | None = None,
        imported_iv: Imported = nothing_imported,
    ) -> None:
        self.clock, self.broker, self.data, self.ledger = clock, broker, data, ledger
        self.proposer, self.client, self._reviewer_of = proposer, client, reviewer_of
        self.reviewers: dict[str, Reviewer] = {}  # by lane
        self.policy, self.kill_switch = policy, kill_switch
        self._stopping = asyncio.Event()

        def current() -> Policy:
            """Read at each use, since `config set` replaces it."""
            return self.policy

        library = Library(clock)
        self.journal = journal = Journal(ledger, clock)
        self._loops = Loops(clock, journal)
        self.repeat = self._loops.repeat
        self.event_calendar = event_calendar = EventCalendar(data, clock, events, earnings, funds)
        self.markets = markets = Markets(data, broker, clock, event_calendar)
        self.feed = feed = QuoteFeed(clock, current, data)
        self.latches = latches = Latches(ledger, kill_switch, shadow, journal)
        self.book = book = PositionBook(clock, ledger, journal)
        self.shadow_book = shadows = ShadowBook(clock, ledger, kill_switch, journal)
        self.gateway = gateway = OrderGateway(clock, broker, ledger, journal, book, latches)

        # Open positions are reconciled, watched and closed.
        self.tracker = Tracker(clock, broker, journal, book, gateway)
        self.reconciler = reconciler = Reconciler(
            clock, current, broker, data, ledger, journal, book, gateway, feed, markets, latches
        )
        self.adoption = Adoption(clock, current, ledger, journal, book, feed, reconciler)
        self.exits = exits = Exits(
            clock, current, journal, book, gateway, feed, markets, latches, reconciler
        )

        def new_monitor(book: PositionBook, journal: Journal) -> Monitor:
            return Monitor(
                clock,
                current,
                data,
                ledger,
                journal,
                book,
                feed,
                markets,
                latches,
                event_calendar,
                reconciler,
            )

        self.monitor = monitor = new_monitor(book, journal)
        shadow_monitor = new_monitor(shadows, SilentJournal(ledger, clock))
        self.shadow_exits = ShadowExits(clock, shadows, markets, latches, shadow_monitor)
        self._hold_review = HoldReview(clock, current, book, markets, monitor)
        self._shadow_review = HoldReview(clock, current, shadows, markets, shadow_monitor)
        self.baselines = baselines = BaselineKeeper(clock, current, ledger, book, markets)
        self.exposures = exposures = Exposures(clock, current, book, feed, markets, shadows)
        self.portfolios = portfolios = Portfolios(
            clock,
            ledger,
            book,
            gateway.in_flight,
            markets,
            latches,
            shadows,
            event_calendar,
            reconciler,
            monitor,
            baselines,
            exposures,
        )
        self.poller = poller = Poller(clock, book, feed, markets, self._followed)
        self.watchdog = Watchdog(
            clock,
            current,
            ledger,
            journal,
            book,
            gateway,
            feed,
            markets,
            latches,
            reconciler,
            monitor,
            portfolios,
            poller,
        )

        # New trades are found, gated, approved and entered.
        services = LaneServices(clock, current, library, journal, markets, data)
        self.lane_factory = factory = LaneFactory(
            services,
            broker,
            ledger,
            proposer,
            client,
            model_windows_per_day,
            plugins,
        )
        # The built-in lanes exist even when they are off, since one may have left a trade parked.
        self.lanes = lanes = {name: factory.lane(policy.strategy(name)) for name in SHIPPED}
        self.conditions = conditions = ConditionValues(
            clock,
            current,
            data,
            markets,
            event_calendar,
            IvHistories(data, ledger, imported_iv),
            self._lane_conditions,
            self._position_conditions,
        )
        self.rechecker = Rechecker(current, book, feed, reconciler, portfolios, lanes, conditions)
        regate = self.rechecker.regate
        self.entries = entries = Entries(
            clock, current, ledger, journal, book, gateway, feed, regate
        )
        self.approvals = approvals = Approvals(
            clock, current, ledger, journal, latches, entries, regate
        )
        self.stops = stops = BrokerStops(
            clock, current, journal, book, gateway, feed, reconciler, exits
        )
        self.workers = OrderWorkers(clock, book, gateway, entries, exits, stops, self.repeat)
        self.dispatcher = dispatcher = Dispatcher(
            current, journal, latches, book, shadows, approvals, monitor
        )
        self.pipeline = Pipeline(
            current, ledger, journal, self.reviewers, reconciler, portfolios, dispatcher, conditions
        )
        self.rolls = Rolls(
            clock,
            current,
            journal,
            (book, shadows),
            markets,
            latches,
            reconciler,
            portfolios,
            lanes,
            self.pipeline,
            approvals,
        )
        self.tickets = Tickets(
            clock,
            current,
            (book, shadows),
            markets,
            reconciler,
            lanes,
            self.pipeline,
            approvals,
        )
        self.trial_orders = TrialOrders(
            clock,
            current,
            book,
            markets,
            reconciler,
            gateway,
            entries,
            lanes,
            self.pipeline,
            approvals,
            self.tickets,
        )
        self.watchdog.order_listeners.append(self.trial_orders.on_streamed)
        self.scheduler = Scheduler(clock, journal, self.pipeline, self.repeat)
        self.schedules = self.scheduler.schedules
        self.recorder = DayRecorder(
            clock,
            ledger,
            journal,
            markets,
            feed,
            event_calendar,
            exposures,
            book,
            shadows,
            self.pipeline,
            self.schedules,
        )
        for name in policy.lanes:
            self.start_lane(name)

        self.research = Research(
            clock, ledger, library, client, x_search, journal, lambda: book.open.values(), markets
        )
        self.scorekeeper = Scorekeeper(
            clock, current, data, ledger, event_calendar, journal, book, markets, reconciler
        )
        self.scorekeeper.score_shadows(shadows)
        shadows.listeners.append(lambda *_: self.watchdog.follow())
        self._halts = Halts(
            journal, book, shadows, latches, reconciler, entries, stops, approvals, self.scheduler
        )
        latches.listeners.append(self._halts.on_latch)
        book.listeners.append(self._on_position)
        # In an older copy of the ledger, a trade that has since been sent may still be parked.
        reconciler.recovery.listeners.append(
            lambda id, why: self.approvals.resolve(id, Status.FILLED, why)
        )
        reconciler.account_listeners.append(self.baselines.on_account)
        book.listeners += [self.baselines.on_position, self.watchdog.on_position]

    def start_lane(self, name: str) -> None:
        """By its strategy in the policy, in place of any lane of that name."""
        strategy = self.policy.strategy(name)
        self.scheduler.remove(name)
        self.lanes[name] = self.lane_factory.lane(strategy)
        if reviewer := self._reviewer_of(strategy):
            self.reviewers[name] = reviewer
        else:
            self.reviewers.pop(name, None)
        self.scheduler.add(self.lanes[name])

    def book_of(self, position: Position) -> PositionBook:
        """The real book, or the shadow one."""
        return self.shadow_book if self.is_shadow(position) else self.book

    def monitor_of(self, position: Position) -> Monitor:
        return self.shadow_exits.monitor if self.is_shadow(position) else self.monitor

    def is_shadow(self, position: Position) -> bool:
        return self.shadow_book.get(position.id) is not None

    def open_positions(self) -> list[Position]:
        """The real ones, and then those in shadow."""
        return [*self.book.open.values(), *self.shadow_book.open.values()]

    async def start(self) -> None:
        """Pick up where the ledger left off, and check that against the broker.

        A failed read, damaged history or a full disk does not stop it, since its positions need
        their exits. The loops try again, and no entry goes until they succeed.
        """
        await self._attempt(self.markets.refresh_clock)
        await self.ledger.upgrade(self.policy, self.clock.now())
        await self._attempt(self.markets.refresh_calendar)
        await self.book.load()
        damage = await failures_of(
            *(self._load_calendar, self.journal.load, self.book.load_closed, self.gateway.load),
            *(self.shadow_book.load, self.baselines.load, self.scorekeeper.load),
            *(self.reconciler.load, self.approvals.load, self.research.load, self.recorder.load),
        )
        for trade in list(self.approvals.parked.values()):
            if trade.decision.lane not in self.lanes:
                self.approvals.resolve(trade.id, Status.VOIDED, "its lane is gone")
        self.journal.note("engine", f"started, with the {self.proposer.name} proposer")
        damage += await failures_of(self.latches.load)
        for latch in self.latches.read():
            self._halts.on_latch(latch, True)
        if damage:
            self.latches.set("pause", "part of the ledger cannot be read")
            self.journal.alarm("damaged-rows", f"{_WITHOUT_ROWS} {damage[0]}")
        if await self._attempt(self.reconciler.sync):
            self.watchdog.check_breakers()
        if self.book.open:
            self._save_calendar()
        self.monitor.sweep()
        with suppress(LedgerError):
            await self.ledger.flush()

    async def _attempt(self, read: Callable[[], Awaitable[None]]) -> bool:
        try:
            await read()
        except KeysRefused:
            raise
        except BrokerError as error:
            self.watchdog.broker_problem = str(error)
            return False
        return True

    async def _load_calendar(self) -> None:
        if not self.markets.calendar.sessions:
            stored = await self.ledger.read.state("calendar", Calendar)
            self.markets.calendar = stored or self.markets.calendar

    def _save_calendar(self) -> None:
        """Exit rules need the calendar, and the broker may be down at a restart."""
        self.ledger.save_state("calendar", self.markets.calendar)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if before is None and not position.closed_at:
            self._save_calendar()

    async def run(self) -> None:
        """Run every loop until `stop` is called, or this is cancelled."""
        watchdog = self.watchdog
        loops: dict[str, Step] = {
            "the monitor": self.monitor.cycle,
            "the split watch": self.monitor.splits.cycle,
            "the shadow split watch": self.shadow_exits.monitor.splits.cycle,
            "order tracking": self.tracker.cycle,
            "reconciliation": watchdog.reconcile,
            "the check of doubtful quotes": watchdog.settle_disputes,
            "quote polling": self.poller.cycle,
            "the ledger writer": watchdog.write_ledger,
            "the order stream": lambda: self.broker.stream_orders(watchdog),
            "the quote streams": lambda: self.data.stream_quotes(watchdog),
            "the hold review": self._hold_review.cycle,
            "the shadow monitor": self.shadow_exits.watch,
            "shadow fills": self.shadow_exits.fill,
            "the shadow hold review": self._shadow_review.cycle,
            "the scorecard": self.scorekeeper.follower.cycle,
            "the conditions' values": self.conditions.cycle,
            "implied volatility history": self.conditions.fill_cycle,
            "the day's record": self.recorder.cycle,
            "rolling": self.rolls.cycle,
            "requoting": self.approvals.cycle,
            "the research compiler": self.research.compiler.cycle,
            "sentiment": self.research.sentiment.cycle,
        }
        for name, step in loops.items():
            self.repeat(name, step)
        self.scheduler.start()
        self.book.listeners.append(self.workers.on_position)
        # Stops at the broker wait for a reading of the account, and are renewed as time passes.
        self.reconciler.listeners.append(lambda _: self.workers.wake_idle())
        self.latches.listeners.append(lambda *_: self.workers.wake_all())
        self.workers.wake_all()
        try:
            await self._stopping.wait()
            await self._wind_down()
        finally:
            await self._loops.cancel()

    def stop(self) -> None:
        self._stopping.set()

    async def _wind_down(self) -> None:
        await self._halts.wind_down()
        working = sum(len(position.unsettled) for position in self.book.open.values())
        count = len(self.book.open)
        left = f"{counted(count, 'open position')} and {counted(working, 'working order')}"
        await self.recorder.record_book()
        self.journal.note("engine", f"stopped, leaving {left}")
        with suppress(LedgerError):
            await self.ledger.flush()

    def _lane_conditions(self) -> Wanted:
        return [
            (self.lanes[each.name].source.symbols, (*each.when, *each.exit_when, *each.roll_when))
            for each in self.policy.running
            if each.name in self.lanes
        ]

    def _position_conditions(self) -> Wanted:
        followed = (each.position for each in self.scorekeeper.follower.followed)
        return [
            ([each.underlying], (*each.exit_plan.exit_when, *each.exit_plan.roll_when))
            for each in (*self.open_positions(), *followed)
        ]

    def _followed(self) -> Iterator[str]:
        positions = *self.book.open.values(), *self.monitor.cooling(), *self.shadow_exits.watched
        return symbols_to_quote(
            positions, self.approvals.parked.values(), self.book.outside_holdings
        )
