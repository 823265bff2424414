"""One run of the engine's process, which can crash at any request or SQL statement."""

import asyncio
import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from engine.ai.client import ModelClient
from engine.ai.meter import Meter
from engine.ai.protocols import Completion, Message, Outage, Schema, Tokens
from engine.ai.rules import RulesProposer
from engine.api.capability import Host
from engine.api.handlers import Handlers
from engine.api.registry import Capability, NeedsConfirmation
from engine.brokers.alpaca import Alpaca
from engine.common.clock import LoopClock
from engine.common.errors import PounceError
from engine.domain.client_id import ClientId, Purpose
from engine.domain.company_event import EARNINGS, CompanyEvent
from engine.domain.event import Event
from engine.domain.intent import Brief, EarlierAttempt, ProposerReply
from engine.domain.policy import BREAKOUT, SPREAD
from engine.domain.position import Position
from engine.domain.strategy import Strategy
from engine.domain.structure import Structure
from engine.faults.figure_checks import check_breaker, check_exit
from engine.faults.network import Network
from engine.faults.world import World, on_disk, prefix_of, single_stocks
from engine.ledger.database import Connection, inline
from engine.ledger.ledger import Ledger
from engine.settings.live import LiveSettings
from engine.simulator.scenarios import ScriptedReviewer
from engine.trading.engine import Engine

_SIZES_USD = (12, 150, 900, 4_000, 10**8)
_CLOSE_CHANCE = 0.3
# Settings are slow to load, and no run changes one.
_HOST = Host("", True, True, lambda: 1, LiveSettings({}, Path(os.devnull)))
_EARNINGS_IN = timedelta(days=80)


class RandomModel:
    """Stands in for a model, so that a run trades every symbol and sometimes decides to sell."""

    name = "random"

    def __init__(self, world: World) -> None:
        self._world = world

    async def ask(self, messages: Sequence[Message], schema: Schema) -> Completion:
        world, rng = self._world, self._world.rng
        await world.clock.sleep(rng.choice((0, 0, 3)))
        if rng.random() < world.fault_rate / 2:
            world.fault("model failure")
            if rng.random() < 0.5:
                raise Outage("The model did not answer.")
            return Completion("Buy everything!", False, Tokens())
        action, side, size_usd = "hold", None, None
        if "open" in schema["properties"]["action"]["enum"]:
            action, side, size_usd = "open", "buy", rng.choice(_SIZES_USD)
        elif world.fault_rate and rng.random() < _CLOSE_CHANCE:
            action, side = "close", "sell"
        reply = {"rationale": "It was chosen at random.", "action": action, "conviction": 1}
        text = json.dumps({**reply, "side": side, "notional_usd": size_usd})
        return Completion(text, False, Tokens())

    def cost_usd(self, tokens: Tokens) -> float:
        return 0


class _Proposer(RulesProposer):
    """The rules, but asking first for the structure that the seed chose."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure

    async def propose(
        self, brief: Brief, strategy: Strategy, setback: EarlierAttempt | None
    ) -> ProposerReply:
        answer = await super().propose(brief, strategy, setback)
        if answer.intent is None or strategy.name != SPREAD:
            return answer
        structure = Structure.PUT_SPREAD if setback else self._structure
        return replace(answer, intent=replace(answer.intent, structure=structure))


def _earnings(world: World) -> dict[str, tuple[CompanyEvent, ...]]:
    event = CompanyEvent(world.sim.opens_at.date() + _EARNINGS_IN, EARNINGS)
    return dict.fromkeys(single_stocks(world), (event,)) if world.knows_earnings else {}


class _FaultyDisk:
    def __init__(self, process: "Process", db: Connection) -> None:
        self._process = process
        self._db = db

    async def execute_fetchall(self, sql: str, parameters: Any = ()) -> Iterable[Any]:
        world = self._process.world
        await self._process.crash_point()
        if sql == "COMMIT" and world.lasts(world.disk_full_until):
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorname = "SQLITE_FULL"
            raise error
        # The crashes here are of the process, not of the machine, so no write needs to be synced.
        return await self._db.execute_fetchall(sql.replace("= FULL", "= OFF"), parameters)

    async def executescript(self, sql_script: str) -> object:
        return await self._db.executescript(f"PRAGMA synchronous = OFF; {sql_script}")

    async def close(self) -> None:
        await self._db.close()


class Process:
    def __init__(self, world: World, structure: Structure) -> None:
        self.world = world
        self.engine: Engine | None = None
        self.ended = asyncio.Event()
        self.steps_left: int | None = None  # until a crash
        self._structure = structure
        self._clock = LoopClock(world.clock.now())  # its own, since the engine may set it
        self._first_quoted: dict[str, datetime] = {}
        self._handlers: Handlers | None = None
        self._disks: list[_FaultyDisk] = []
        self._tasks = [asyncio.create_task(self._run())]

    async def crash_point(self) -> None:
        """Only I/O is visible outside a process, so crashing at each I/O covers every case."""
        if self.steps_left is not None and not self.ended.is_set():
            self.steps_left -= 1
            if self.steps_left < 0:
                self.world.fault("crash")
                self.ended.set()
        if self.ended.is_set():
            raise asyncio.CancelledError

    async def _connect(self, path: Path) -> Connection:
        self._disks.append(_FaultyDisk(self, await inline(path)))
        return self._disks[-1]

    def _on_event(self, event: Event) -> None:
        if not self.ended.is_set():
            self.world.note(f"{event.kind} #{event.subject or ''} {event.text}")
            self.world.require(not event.text.startswith("A fault in"), event.text)
            # Each change in crypto is an order or its fee, so there is never cause for drift.
            self.world.require("/USD: the ledger has" not in event.text, event.text)
            if event.text.startswith("breaker on: "):
                check_breaker(self.world, event.text)

    def _on_quote(self, symbol: str) -> None:
        self._first_quoted.setdefault(symbol, self.world.clock.now())

    def _on_exit_widened(self, before: Position | None, position: Position) -> None:
        """The operator can add the shares to an exit that is under way, which keeps its name."""
        world, old, new = self.world, before.closing if before else None, position.closing
        widened = old and new and old.rule == new.rule and old.keep and not new.keep
        if widened and world.asked_to_close:
            adopted = ClientId(world.ledger_id, position.id, Purpose.ENTRY, 1)  # with no order yet
            world.selling.add(prefix_of(position) or adopted.prefix)

    def _on_position(self, before: Position | None, position: Position) -> None:
        if self.ended.is_set() or not (prefix := prefix_of(position)):
            return
        self.world.opened.setdefault(prefix, position)
        self.world.positions[prefix] = position
        earlier = before.closing.rule if before and before.closing else None
        if before and position.closing and position.closing.rule != earlier:
            check_exit(self.world, position, self._clock.now(), self._first_quoted)
            if position.closing.rule == "no_roll":
                self.world.events.add("closed for want of a roll")
        filled = before and before.held != position.held and before.orders != position.orders
        if (
            filled
            and position.change
            and position.entry_until
            and (cut := self.world.between_orders)
        ):
            self.world.between_orders = None
            cut(position)

    async def _run(self) -> None:
        world = self.world
        try:
            ledger = await Ledger.open(world.ledger_path, world.sim.account.number, self._connect)
            world.ledger_id = ledger.id
            ledger.listeners.append(self._on_event)
            network = Network(world, self.crash_point, lambda: not self.ended.is_set())
            clock = self._clock
            broker, proposer = Alpaca(network, clock), _Proposer(self._structure)
            reviewers = {BREAKOUT: ScriptedReviewer(broker)}
            meter = Meter(ledger, clock)
            client = ModelClient(RandomModel(world), meter) if world.random_model else None
            events = _earnings(world)
            engine = Engine(
                clock=clock,
                broker=broker,
                data=broker,
                proposer=proposer,
                ledger=ledger,
                kill_switch=world.kill_switch,
                policy=world.policy,
                shadow=False,
                reviewer_of=lambda strategy: reviewers.get(strategy.name),
                client=client,
                events=events,
            )
            engine.book.listeners += [self._on_exit_widened, self._on_position]
            engine.feed.listeners.append(self._on_quote)
            # A crash can lose the last changes, and this engine is judged by what it was left.
            world.positions |= {key: each for each in on_disk(world) if (key := prefix_of(each))}
            await engine.start()
            self.engine = engine
            self._handlers = Handlers(engine, _HOST)
            await engine.run()
        except PounceError as error:
            world.note(f"the engine could not start: {error}")
        except Exception as error:
            world.require(False, f"the engine died of {error!r}")
        finally:
            self.ended.set()

    @property
    def answers(self) -> bool:
        return self._handlers is not None and not self.ended.is_set()

    async def call(self, capability: Capability[Any, Any], **args: object) -> Any:
        """As a client sees it: None if the engine refuses, is down, or dies before it answers."""
        if self._handlers is None or not self.answers:
            return None
        task = asyncio.create_task(self._handlers.call(capability, capability.args(**args)))
        self._tasks.append(task)
        await asyncio.wait([task])
        try:
            return None if self.ended.is_set() and not task.exception() else task.result()
        except (PounceError, NeedsConfirmation) as error:
            self.world.note(f"`{capability.name}` is refused: {error}")
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self.world.require(False, f"`{capability.name}` failed with {error!r}")
        return None

    async def stop(self) -> None:
        self.ended.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        for disk in self._disks:
            await disk.close()
