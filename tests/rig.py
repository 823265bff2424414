"""The real engine, adapter, simulator and an on-disk ledger, on a virtual clock."""

import asyncio
import functools
import inspect
from contextlib import asynccontextmanager
from datetime import timedelta

from engine.ai.client import ModelClient
from engine.ai.meter import Meter
from engine.ai.proposer import ModelProposer
from engine.ai.rules import RulesProposer
from engine.api import registry as r
from engine.api.capability import Host
from engine.api.features.lane_control import LaneControl
from engine.api.handlers import Handlers
from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.wire import Request
from engine.common.clock import LoopClock
from engine.common.kill_switch import KillSwitch
from engine.common.virtual import run_virtual
from engine.domain.policy import BUILT_IN
from engine.ledger.database import inline
from engine.ledger.ledger import Ledger
from engine.settings.live import LiveSettings
from engine.settings.loading import policy_of
from engine.simulator.noise import FREE_FEED
from engine.simulator.simulator import Simulator
from engine.simulator.transport import SimTransport
from engine.trading.engine import Engine
from tests.ai.meters import caps

# No test cuts the power, and waiting for the disk would be much of each.
UNSYNCED = "PRAGMA synchronous = OFF"


def virtual(test, waits=False):
    """Run an async test on the virtual loop."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        return run_virtual(test(*args, **kwargs), waits=waits)

    return run


def waiting(test):
    """The same, but time passes while a socket is waited for. A busy machine moves no quote."""
    return virtual(test, waits=True)


def given(set_up):
    """Run an async test on the virtual loop, inside `set_up(folder, params)`.

    What that yields is the test's first argument, and `params` are its others.
    """

    def decorate(test):
        @virtual
        @functools.wraps(test)
        async def run(tmp_path, **params):
            async with set_up(tmp_path, params) as first:
                await test(first, **params)

        first, *rest = inspect.signature(test).parameters.values()
        run.__signature__ = inspect.Signature([first.replace(name="tmp_path"), *rest])
        return run

    return decorate


async def unsynced(path):
    db = await inline(path)
    db.db.execute(UNSYNCED)
    return db


async def open_ledger(folder, connect=unsynced):
    ledger = await Ledger.open(folder / "ledger.db", "SIM-DEMO", connect)
    await ledger._connections[0].execute_fetchall(UNSYNCED)  # Opening turns it on.
    return ledger


async def close_unflushed(ledger):
    for connection in ledger._connections:
        await connection.close()


class Tap:
    """Passes requests on and keeps them. `hook(request, send)` may interfere."""

    def __init__(self, inner):
        self.inner = inner
        self.requests = []
        self.hook = None
        self.streams_dead = False

    async def send(self, request):
        self.requests.append(request)
        return await (
            self.hook(request, self.inner.send) if self.hook else self.inner.send(request)
        )

    async def stream(self, channel, subscriber):
        await (
            asyncio.Event().wait() if self.streams_dead else self.inner.stream(channel, subscriber)
        )

    @property
    def posts(self):
        return [request.body for request in self.requests if request.method == "POST"]


class Rig:
    def __init__(
        self,
        folder,
        sim=None,
        proposer=None,
        shadow=False,
        tick_s=5,
        lanes=("spread",),
        noise=FREE_FEED,
        files=None,
        **policy,
    ):
        self.folder = folder
        self.sim = sim or Simulator(0, small=not files, noise=noise)
        self.clock = LoopClock(self.sim.opens_at)
        self.tap = Tap(SimTransport(self.sim, self.clock, tick_s=tick_s))
        self._limits = policy | {"lanes": lanes or ("spread",)}
        # A lane that is not built in and has no keys here is a plugin.
        self.files = {lane: None for lane in lanes if lane not in BUILT_IN} | (files or {})
        self.policy = policy_of(self.files, **self._limits)
        self.proposer = proposer or RulesProposer()
        self.shadow = shadow
        self.reviewers, self.plugins, self.company_events = {}, (), {}
        # A full market comes with its earnings and FOMC dates, as in the demo.
        small = getattr(self.sim.market, "small", False)
        self.earnings = None if small else self.sim.market.events
        if self.earnings:
            self.company_events = self.earnings.filed
        self.looks = bool(lanes)
        self.connect = unsynced
        self.model = self.x_search = None
        self.client_type, self.model_proposes = ModelClient, False
        self.kill_switch = KillSwitch(folder)
        self.events = []
        self.sources = {}  # With these, it runs as a paper account does: by settings and files.
        self._running = None

    def configure(self, **limits):
        """Change limits, in the running engine too."""
        self._limits |= limits
        self.policy = policy_of(self.files, **self._limits)
        if self._running:
            self.engine.policy = self.policy

    @property
    def now(self):
        return self.clock.now()

    @property
    def book(self):
        """The broker's own."""
        self.sim.advance(self.now)
        return self.sim.book

    async def start(self):
        self.ledger = await open_ledger(self.folder, self.connect)
        self.ledger.listeners.append(self.events.append)
        broker = Alpaca(self.tap, self.clock)
        client = self.model and self.client_type(self.model, Meter(self.ledger, self.clock, caps()))
        live = LiveSettings(self.sources, self.folder / "limits.env")
        if self.sources:
            self.policy = live.settings.policy
        self.engine = Engine(
            clock=self.clock,
            broker=broker,
            data=broker,
            proposer=ModelProposer(client) if self.model_proposes else self.proposer,
            ledger=self.ledger,
            kill_switch=self.kill_switch,
            policy=self.policy,
            reviewer_of=lambda strategy: self.reviewers.get(strategy.name),
            plugins=self.plugins,
            events=self.company_events,
            earnings=self.earnings,
            shadow=self.shadow,
            client=client,
            x_search=self.x_search,
        )
        self.host = Host("", True, not self.sources, lambda: 1, live)
        self.reviewers = self.engine.reviewers  # so that a test can add one later
        if not self.looks:
            self.engine.schedules.clear()
        self.handlers = Handlers(self.engine, self.host)
        await self.engine.start()
        await LaneControl(self.engine, self.host).begin()
        self._running = asyncio.create_task(self.engine.run())
        await self.clock.sleep(0.1)

    async def crash(self):
        """As SIGKILL does: whatever has not reached the disk is lost."""
        if self._running:
            await close_unflushed(self.ledger)
            self._running.cancel()
            await asyncio.wait([self._running])
            self._running = None

    async def restart(self, after_s=1):
        await self.crash()
        await self.clock.sleep(after_s)
        await self.start()

    async def call(self, capability, **args):
        return await self.handlers.call(capability, capability.args(**args))

    async def until(self, condition, within_s=300, step_s=0.5):
        deadline = self.now + timedelta(seconds=within_s)
        while not (result := condition()):
            assert self.now < deadline, "\n".join(event.text for event in self.events[-25:])
            await self.clock.sleep(step_s)
        return result

    async def parked(self):
        await self.until(lambda: self.engine.approvals.parked, within_s=900)
        await self.ledger.flush()
        return (await self.call(r.PARKED))[0]

    async def approve(self, qty=None):
        parked = await self.parked()
        await self.call(r.APPROVE, id=parked.id, terms=parked.terms, qty=qty)
        return parked

    async def opened(self, qty=None):
        """Approve the first parked trade, and return its position once it has filled."""
        parked = await self.approve(qty)
        await self.until(lambda: self.position(parked.id).qty == (qty or parked.qty))
        await self.clock.sleep(10)
        return self.position(parked.id)

    def position(self, id):
        return self.engine.book.get(id)

    async def closed(self, id, within_s=300):
        await self.until(lambda: id not in self.engine.book.open, within_s)
        await self.ledger.flush()
        return await self.ledger.read.position(id)

    async def status_of(self, id):
        return (await self.call(r.DECISION, id=id)).status

    @property
    def alarms(self):
        return [event.text for event in self.events if event.kind == "alarm"]

    def by_hand(self, *legs, qty=1, limit=None, client_id=None):
        """Place an order as a person would. A leg is (symbol, position intent)."""
        wire = [
            {"symbol": symbol, "side": intent.split("_")[0], "position_intent": intent}
            for symbol, intent in legs
        ]
        body = {"qty": str(qty), "type": "limit" if limit else "market", "time_in_force": "day"}
        body |= {"limit_price": limit} if limit else {}
        body |= {"client_order_id": client_id} if client_id else {}
        if len(wire) > 1:
            body |= {"order_class": "mleg", "legs": [leg | {"ratio_qty": "1"} for leg in wire]}
        else:
            body |= wire[0]
        reply = self.sim.handle(Request("trading", "POST", "/v2/orders", body=body), self.now)
        assert reply.status == 200, reply.body
        return reply.body


@asynccontextmanager
async def running(folder, kind=Rig, **options):
    rig = kind(folder, **options)
    await rig.start()
    try:
        yield rig
        assert not [text for text in rig.alarms if text.startswith("A fault in")]
    finally:
        await rig.crash()
