"""An engine's process: assemble the engine, serve the control API, and end cleanly."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial

from engine.api.capability import Host
from engine.api.discovery import claim
from engine.api.features.settings import announce
from engine.api.handlers import Handlers
from engine.api.server import ControlServer
from engine.app.account_files import AccountFiles, account_by_orders
from engine.app.assembly import assemble, find_account, open_connection
from engine.app.connection import BrokerConnection, demo_story
from engine.app.logs import log, log_event, logging_to
from engine.app.notify.delivery import Notice, Outbox, signed
from engine.app.pace import EngineActivity
from engine.app.phone.sender import Sender
from engine.app.plan import Plan
from engine.app.unattended import (
    Unattended,
    await_broker,
    notify_urls,
    phone_sender,
    reread_events,
    waits_for_broker,
)
from engine.brokers.protocols import Throttled, Unclear
from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.common.home import AccountFolder, expanded, is_simulated
from engine.ledger.ledger import Ledger
from engine.settings.live import LiveSettings
from engine.strategies.indicators import talib


class Stopper:
    """The first request stops a started engine in good order. Any other cancels the task that
    made this: a start that hangs, or a stop that waits on a dead broker."""

    def __init__(self, *, demo: bool, detached: bool) -> None:
        self.orderly: Callable[[], None] | None = None
        self._task = asyncio.current_task()
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stop)
        loop.add_signal_handler(signal.SIGINT, self._stop)
        if not demo:
            # A lost terminal must not leave positions unwatched.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        elif detached:
            loop.add_reader(sys.stdin, self._console_ended)

    def _console_ended(self) -> None:
        # The console writes nothing, so the pipe is readable only once its end is closed.
        asyncio.get_running_loop().remove_reader(sys.stdin)
        self._stop()

    def _stop(self) -> None:
        stop, self.orderly = self.orderly, None
        if stop:
            stop()
        elif self._task:
            self._task.cancel()


async def run(plan: Plan) -> None:
    stopper = Stopper(demo=plan.demo, detached=plan.options.detached)
    settings = plan.settings
    phone = phone_sender(plan)
    outbox = Outbox(notify_urls(plan), Clock(), phone.post if phone else None)
    to_phone = phone.delivering() if phone else nullcontext()
    logs = partial(logging_to, secrets=settings.secrets, as_json=settings.log_format == "json")
    with suppress(asyncio.CancelledError):
        # The outbox ends last, so that a new engine can start while its last notice leaves.
        async with outbox.delivering(), to_phone, AsyncExitStack() as stack:
            connection = open_connection(plan, stack)
            with logs(None, connection.clock):
                number, folder = await _find_account(plan, connection, outbox)
            me = stack.enter_context(claim(number, folder, plan.broker_name))
            folder.prepare()
            stack.enter_context(logs(me.folder.log, connection.clock))
            files = AccountFiles(plan, me)
            ledger = await files.open_ledger(connection.broker)
            stack.push_async_callback(ledger.close)
            ledger.listeners.append(log_event)
            try:
                await _operate(plan, connection, files, ledger, stopper, outbox, phone)
            except PounceError:
                raise
            except Exception as error:
                log.exception("The engine failed.")
                problem = (
                    f"The engine failed ({type(error).__name__}), and {me.folder.log} says where. "
                    "Nothing watches its positions until it is started again."
                )
                notice = Notice("The engine has failed", (problem,), "failure")
                outbox.post(signed(notice, me.account, connection.clock.now()))
                raise PounceError(problem) from error


async def _operate(
    plan: Plan,
    connection: BrokerConnection,
    files: AccountFiles,
    ledger: Ledger,
    stopper: Stopper,
    outbox: Outbox,
    phone: Sender | None,
) -> None:
    me = files.claim
    live = LiveSettings(plan.sources, me.folder.limits)
    engine = assemble(plan, live.settings, connection, me.folder, ledger)
    pace, token = connection.pace, plan.settings.api_token
    server = ControlServer(plan.settings.api_port, token.get_secret_value() if token else None)
    host = Host(
        api_url=server.url,
        simulated=is_simulated(me.account),
        demo=plan.demo,
        speed=lambda: pace.speed if pace else 1.0,
        settings=live,
    )
    unattended = Unattended(plan, me.record, engine, host, outbox, phone)
    await unattended.load()
    await engine.start()
    files.begin(engine)
    announce(engine, live)
    if story := demo_story(plan.options):
        engine.journal.note("engine", story)
    if plan.opening and plan.options.chain:
        chain = plan.opening.chain
        engine.journal.note(
            "engine",
            f"Opening on {chain.contracts:,} quotes from {plan.options.chain.name}, with "
            f"{chain.underlying} at {chain.spot:,.2f} and {len(plan.opening.bars)} daily bars. "
            "Only the first look sees them as they are; after it, prices are simulated.",
        )
    stopper.orderly = engine.stop
    if pace:
        pace.engine = EngineActivity(engine)
    call = Handlers(engine, host).call
    async with server.serving(call, ledger):
        # No exit is sent during a full collection. What the start has loaded, such as the broker's
        # SDK, lives for ever, and would make each one several times as long.
        gc.freeze()
        me.publish(server.url, server.token)
        kind = "SIMULATED" if host.simulated else "paper"
        where = f"process {os.getpid()}, API at {server.url}, data in {me.folder.path}"
        log.info("Running on %s account %s: %s.", kind, me.account, where)
        await unattended.begin(call)
        engine.repeat("the check of the locks", partial(files.cycle, engine))
        if events_file := plan.settings.events_file:
            engine.repeat("the events file", partial(reread_events, engine, expanded(events_file)))
        if any(each.signal or each.family == "spot" for each in plan.settings.running):
            # Slow to import. It loads beside the loop, before the lanes that need it first look.
            loop = asyncio.get_running_loop()
            loop.call_later(1, loop.run_in_executor, None, talib)
        await engine.run()
    unattended.stopped()


async def _find_account(
    plan: Plan, connection: BrokerConnection, outbox: Outbox
) -> tuple[str, AccountFolder]:
    try:
        return await find_account(plan, connection)
    except (Unclear, Throttled):
        if folder := await account_by_orders(plan, connection.broker):
            return folder.path.name, folder
        if not waits_for_broker(plan):
            raise
    await await_broker(connection.broker, connection.clock, outbox.post)
    return await find_account(plan, connection)
