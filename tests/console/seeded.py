"""A real engine on the simulator, run to a chosen moment of a seeded day and stopped there.

Its clock is virtual, so it stands still between calls and every answer is the same on each run.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import msgspec

from engine.ai.protocols import Outage, XSearch
from engine.api import registry as r
from engine.api.client import to_json
from engine.common.errors import NoEngine, PounceError
from engine.common.virtual import VirtualLoop
from engine.simulator.simulator import Simulator
from tests.lanes import signalled, spotted
from tests.research.scripted import Model, Searcher, found, settle
from tests.rig import Rig

ADA = "ada via console"


class SeededEngine:
    """The console's connector and its client. `scene(folder)` starts a rig and returns it."""

    owns_demo = False

    def __init__(self, scene, folder):
        self._runner = asyncio.Runner(loop_factory=VirtualLoop)
        self._thread = ThreadPoolExecutor(1)  # The rig's loop and ledger belong to one thread.
        self._changed = threading.Event()
        self._rig = self._run(scene(folder))
        self.board = self._first_board = self._ask(r.BOARD, r.After(-1))

    def is_as_it_began(self):
        """It runs, it has taken no command, and no query has moved its clock."""
        if self._rig is None or self.board is not self._first_board:
            return False
        return self._ask(r.STATUS, r.Nothing()).now == self.board.status.now

    def _run(self, coroutine):
        return self._thread.submit(self._runner.run, coroutine).result()

    def _ask(self, capability, args):
        """The answer goes through JSON, as it does over HTTP."""
        answer = self._run(self._rig.handlers.call(capability, args))
        return msgspec.json.decode(to_json(answer), type=capability.result)

    def connect(self):
        if self._rig is None:
            raise NoEngine("No engine is running.")
        return self

    def call(self, capability, args):
        if capability is r.BOARD and args.version == self.board.version:
            self._changed.wait(1)
            self._changed.clear()
        self.connect()
        if capability is r.BOARD:
            return self.board
        answer = self._ask(capability, args)
        if capability.kind == "command":
            self.board = self._ask(r.BOARD, r.After(-1))
            self._changed.set()
        return answer

    def close(self):
        rig, self._rig = self._rig, None
        if rig:
            self._changed.set()
            self._run(rig.crash())
            self._thread.submit(self._runner.close).result()
            self._thread.shutdown()


async def _started(rig):
    await rig.start()
    return rig


async def _approve(rig):
    parked = await rig.parked()
    await rig.call(r.APPROVE, id=parked.id, terms=parked.terms, actor=ADA)
    await rig.until(lambda: rig.position(parked.id).qty == parked.qty)
    return parked


async def _parked_again(rig, after_s):
    await rig.clock.sleep(after_s)
    await rig.call(r.WAKE, actor=ADA)
    return await rig.parked()


async def weekend(folder):
    """A new account on a Saturday, with nothing to trade."""
    return await _started(Rig(folder, Simulator(0, scenario="weekend", small=True)))


async def busy(folder):
    """One spread is open, one was declined, and two are parked."""
    rig = await _started(Rig(folder, tick_s=30))
    await _approve(rig)
    second = await _parked_again(rig, 60)
    await rig.call(r.DENY, id=second.id, why="too near CPI", actor=ADA)
    await _parked_again(rig, 240)
    await rig.clock.sleep(2)
    return rig


async def holding(folder):
    """One spread is open, and nothing is parked."""
    rig = await _started(Rig(folder, tick_s=30))
    await _approve(rig)
    await rig.clock.sleep(30)
    return rig


async def mixed_book(folder):
    """An iron condor and a put, each in its own lane, beside shares that are not ours."""
    common = {"edge": "warn", "qty": 2, "open_positions": 1, "dte": 30, "short_delta": 0.2}
    files = {
        "condor": common | {"symbols": ["SPY"], "structure": "iron_condor", "width": 5},
        "puts": common | {"symbols": ["F"], "structure": "cash_secured_put"},
    }
    rig = await _started(Rig(folder, lanes=tuple(files), files=files, tick_s=30))
    for _ in files:
        await _approve(rig)
    rig.by_hand(("AAPL", "buy_to_open"), qty=50)
    await rig.until(lambda: rig.engine.book.outside_holdings)
    await rig.clock.sleep(30)
    return rig


async def book(folder):
    """A rolled condor, a covered call, a spread whose close rests, and a spread that is tested."""
    rig = await _started(Rig(folder, Simulator(0), lanes=(), tick_s=30))
    for symbol, structure, keys in (
        ("SPY", "iron_condor", {"qty": 2}),
        ("F", "covered_call", {"qty": 1}),
        ("IWM", "call_credit_spread", {"qty": 1}),
        ("QQQ", "put_credit_spread", {"qty": 2, "short_delta": 30}),
    ):
        await rig.call(r.TRADE, symbol=symbol, structure=structure, dte=18, **keys, actor=ADA)
        last = await rig.opened()
    await rig.call(r.ROLL_CHOICES, id=1)
    await rig.call(r.ROLL, id=1, actor=ADA)
    await rig.approve()
    await rig.until(lambda: rig.position(1).rolls)
    await rig.call(r.CLOSE, id=3, limit=0.1, confirmed=True, actor=ADA)
    strike = float(last.contracts[0].strike)
    rig.sim.steer(rig.now, "QQQ", strike + 1, rig.now + timedelta(seconds=30))
    await rig.clock.sleep(65)
    return rig


async def traded(folder):
    """The trades of `busy`, followed until they have expired."""
    rig = await busy(folder)
    await rig.call(r.PAUSE, actor=ADA)
    await rig.call(r.FLATTEN, confirmed=True, actor=ADA)
    await rig.until(lambda: not rig.engine.book.open)
    await rig.restart(after_s=10 * 24 * 3600)
    await rig.clock.sleep(120)
    return rig


async def halted(folder):
    rig = await holding(folder)
    await rig.call(r.KILL, why="the kill switch", actor=ADA)
    await rig.clock.sleep(5)
    return rig


async def shadow(folder):
    rig = await holding(folder)
    await rig.call(r.SHADOW, on=True, actor=ADA)
    return rig


async def outage(folder):
    """The broker has been down for three minutes."""
    rig = await holding(folder)
    rig.sim.outage(rig.now, 3600)
    await rig.clock.sleep(180)
    return rig


async def long_options(folder):
    """Of the two signal lanes, one holds a call and the other has one parked."""
    rig = signalled.staged(folder, signalled.REVERSION, signalled.BREAKOUT)
    rig.reviewers = dict.fromkeys(rig.policy.lanes, signalled.Vetoing())
    await _approve(await _started(rig))
    await rig.parked()
    await rig.clock.sleep(20)
    return rig


async def crypto(folder):
    """It is Saturday, and a purchase of BTC/USD is parked."""
    rig = await _started(spotted.staged(folder))
    await rig.parked()
    return rig


async def research(folder):
    """Notes, one of them disputed, their macro view, and sentiment with one failed reading."""
    rig, searcher = Rig(folder, lanes=(), tick_s=30), Searcher()
    rig.model, rig.x_search = Model(), XSearch(searcher, 24, 3, rig.clock)
    await rig.start()
    await rig.call(r.NOTE_ADD, body="Rates stay high.", pinned=True, actor=ADA)
    await rig.call(r.NOTE_ADD, body="Funds keep buying.", symbols=("SPY",), actor=ADA)
    await rig.call(r.NOTE_ADD, body="Inflows have stalled.", disputes=2, actor=ADA)
    for searcher.answer in (found(0.5), found(0.2), Outage("HTTP 500."), found(-0.4)):
        with suppress(PounceError):
            await rig.call(r.SENTIMENT_FETCH, symbol="SPY", actor=ADA)
        await settle(rig)
    return rig
