"""Real parts on a real ledger, with no loop running, so that nothing happens unless a test does it.

Each subject's set-up adds its own parts to these. `stage` and `spot_stage` run a whole engine.
"""

from contextlib import asynccontextmanager

from engine.ai.rules import RulesProposer
from engine.brokers.alpaca import Alpaca
from engine.brokers.protocols import Unclear
from engine.common.kill_switch import KillSwitch
from engine.execution.book import PositionBook
from engine.execution.gateway import OrderGateway
from engine.execution.latches import Latches
from engine.ledger.journal import Journal
from engine.trading.engine import Engine
from tests.rig import Tap, given, open_ledger


class _Unreachable:
    async def send(self, request):
        raise Unclear("timed out")


class Stage:
    """A ledger, a clock and a broker. By default the broker never answers."""

    def __init__(self, ledger, clock, broker=None):
        self.ledger, self.clock, self.events = ledger, clock, []
        ledger.listeners.append(self.events.append)
        self.tap = Tap(_Unreachable())
        self.broker = broker or Alpaca(self.tap, clock)
        self.kill_switch = KillSwitch(ledger.path.parent)

    def said(self):
        """The events since this was last asked."""
        events = [(each.kind, each.subject, each.text) for each in self.events]
        self.events.clear()
        return events


class Parts(Stage):
    """The same, with the journal, the book, the latches and the gateway."""

    def __init__(self, ledger, clock, broker=None, shadow=False):
        super().__init__(ledger, clock, broker)
        self.journal = Journal(ledger, clock)
        self.book = PositionBook(clock, ledger, self.journal)
        self.latches = Latches(ledger, self.kill_switch, shadow, self.journal)
        self.gateway = OrderGateway(
            clock, self.broker, ledger, self.journal, self.book, self.latches
        )


def engine_of(stage, policy, shadow=None):
    """An engine on the ledger, clock, broker and kill switch of a stage or a rig."""
    return Engine(
        clock=stage.clock,
        broker=stage.broker,
        data=stage.broker,
        proposer=RulesProposer(),
        ledger=stage.ledger,
        kill_switch=stage.kill_switch,
        policy=policy,
        shadow=shadow,
    )


@asynccontextmanager
async def _new_ledger(folder):
    ledger = await open_ledger(folder)
    try:
        yield ledger
    finally:
        await ledger.close()


with_ledger = given(lambda folder, _: _new_ledger(folder))


@asynccontextmanager
async def opened(kind, folder, *args):
    """`kind(ledger, *args)`, on a new ledger in this folder."""
    async with _new_ledger(folder) as ledger:
        yield (stage := kind(ledger, *args))
        assert not [each for each in stage.events if each.text.startswith("A fault in")]


def on_stage(kind):
    """Run an async test with a stage of this kind as its first argument."""
    return given(lambda folder, _: opened(kind, folder))
