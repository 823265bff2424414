"""`doctor --trade`: plans the test orders, and once they are confirmed checks feeds and orders."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from engine.api import registry
from engine.api.calls import Call
from engine.api.capability import Capability, Host
from engine.api.client import Client
from engine.api.discovery import Running, claim, running_engines
from engine.api.handlers import Handlers
from engine.app.account_files import AccountFiles
from engine.app.assembly import assemble, find_account
from engine.app.connection import BrokerConnection, paper_connection
from engine.app.doctor.assumptions import Assumption, bug_report
from engine.app.doctor.broker import STREAMS_S
from engine.app.doctor.feeds import Feeds, check_feeds, engine_streams
from engine.app.doctor.order_plan import PlannedOrder, plan_orders
from engine.app.doctor.orders import OrderCheck
from engine.app.plan import Plan
from engine.brokers.alpaca.budget import stated_wait_s
from engine.brokers.protocols import Channel
from engine.common.clock import Clock
from engine.common.errors import NoEngine, PounceError
from engine.common.figures import new_york
from engine.common.home import AccountFolder, is_simulated
from engine.ledger.reader import Reader
from engine.settings.live import LiveSettings
from engine.trading.engine import Engine

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_NO_MODELS = dict.fromkeys(("llm_model", "critic_model", "xai_api_key"))
_ORDERS: Channel = "orders"


@dataclass(frozen=True, slots=True)
class Prepared:
    """What the operator is asked to confirm. Nothing has been stored or sent."""

    plan: Plan
    account: str
    folder: AccountFolder
    orders: list[PlannedOrder]
    left_out: list[Assumption]


@dataclass(frozen=True, slots=True)
class Outcome:
    checks: list[Assumption]
    orders_sent: int
    interrupted: bool
    bug_report: str  # empty if no assumption fails


async def prepare(plan: Plan) -> Prepared:
    with paper_connection(plan.settings) as connection:
        number, folder = await find_account(plan, connection)
        if not _engine_of(number) and await _has_positions(folder):
            raise NoEngine(
                "pounce has open positions or orders, and no engine is watching them. Start one "
                "with `pounce-console`, and then run this again."
            )
        feeds = await _feeds(plan, connection, number)
        planned = await plan_orders(feeds, await connection.broker.account())
    return Prepared(plan, number, folder, *planned)


async def _has_positions(folder: AccountFolder) -> bool:
    """An engine of `doctor`'s own would run their exits, and then leave them half done."""
    if not folder.ledger.exists():
        return False
    async with Reader.of(folder.ledger) as read:
        return bool(await read.rows("SELECT id FROM positions WHERE closed_at IS NULL LIMIT 1"))


async def _feeds(plan: Plan, connection: BrokerConnection, account: str) -> Feeds:
    told = await connection.broker.clock()
    connection.clock.sync(told.now)
    return Feeds(connection.broker, connection.clock, plan.settings, account, told.is_open)


def _engine_of(account: str) -> Running | None:
    engines = (each for each in running_engines() if not each.folder.is_demo)
    return next((each for each in engines if each.account == account), None)


async def check(
    prepared: Prepared, actor: str, show: Callable[[Assumption], None], say: Callable[[str], None]
) -> Outcome:
    """`show` is given each result as it comes, and `say` the reason for any wait."""
    plan, found, sent = prepared.plan, list[Assumption](), 0
    has_streams = plan.settings.alpaca_transport != "mcp"

    def tell(*results: Assumption) -> None:
        for each in results:
            found.append(each.without_secrets(prepared.account))
            show(found[-1])

    async with AsyncExitStack() as stack:
        connection = stack.enter_context(paper_connection(plan.settings))
        feeds = await _feeds(plan, connection, prepared.account)
        running = _engine_of(prepared.account)
        call: Call | None = _calls_to(running) if running else None
        await check_feeds(feeds, tell)
        if not has_streams:
            tell(Assumption.not_tried("streams", "the mcp transport has none"))
        elif call:
            tell(engine_streams(await call(registry.STATUS, registry.Nothing())))
        else:
            tell(*await feeds.streams())
        tell(*prepared.left_out)
        stop = stack.enter_context(_deferred_signals())
        if prepared.orders and not call:
            try:
                call = await stack.enter_async_context(_own_engine(prepared, connection))
            except PounceError as error:  # The feeds' results may say why, so they are kept.
                tell(Assumption.not_tried("test orders", f"No engine could start. {error}"))
        if call:
            checker = OrderCheck(call, connection.broker, actor, has_streams, bool(running))
            sent = await try_each(checker, prepared.orders, connection.clock, stop, tell, say)
    now = connection.clock.now()
    moment = f"{new_york(now, '%Y-%m-%d %H:%M')} ET, market {'open' if feeds.is_open else 'closed'}"
    return Outcome(found, sent, stop.is_set(), bug_report(found, plan.settings, moment))


async def try_each(
    checker: OrderCheck,
    orders: list[PlannedOrder],
    clock: Clock,
    stop: asyncio.Event,
    tell: Callable[..., None],
    say: Callable[[str], None],
) -> int:
    """One at a time, so that at most one is ever working. Returns how many went to the broker."""
    sent, why_not = 0, ""
    for order in orders:
        if why_not := why_not or ("it was interrupted" if stop.is_set() else ""):
            tell(Assumption.not_tried(f"{order.kind} order", why_not))
            continue
        results = await checker.run(order)
        if results[0].result == "not tried" and (wait_s := stated_wait_s(results[0].seen)):
            say(f"Alpaca's rate limit is spent, so the {order.kind} order waits {wait_s} s.")
            await clock.wait(stop, wait_s)
            results = results if stop.is_set() else await checker.run(order)
        tell(*results)
        sent += results[0].result != "not tried"
        if any(each.fix for each in results):
            why_not = "an earlier order needs your attention"
    return sent


@contextmanager
def _deferred_signals() -> Iterator[asyncio.Event]:
    """Ctrl+C, or a lost terminal, lets the order in progress be cancelled, and stops the next."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for each in _SIGNALS:
        loop.add_signal_handler(each, stop.set)
    try:
        yield stop
    finally:
        for each in _SIGNALS:
            loop.remove_signal_handler(each)


def _calls_to(engine: Running) -> Call:
    if not engine.url:
        raise NoEngine("The account's engine is still starting. Try again.")

    async def call(capability: Capability[Any, Any], args: Any) -> Any:
        return await asyncio.to_thread(Client(engine.url, engine.token).call, capability, args)

    return call


@asynccontextmanager
async def _own_engine(prepared: Prepared, connection: BrokerConnection) -> AsyncIterator[Call]:
    """The account's one engine for these few seconds, with no lane looking and no model."""
    plan, folder = prepared.plan, prepared.folder
    async with AsyncExitStack() as stack:
        me = stack.enter_context(claim(prepared.account, folder, plan.broker_name))
        folder.prepare()
        files = AccountFiles(plan, me)
        ledger = await files.open_ledger(connection.broker)
        stack.push_async_callback(ledger.close)
        live = LiveSettings(plan.sources, folder.limits)
        settings = live.settings.model_copy(update=_NO_MODELS)
        engine = assemble(plan, settings, connection, folder, ledger)
        engine.schedules.clear()  # The lanes are not stopped, which would close a due shadow roll.
        await engine.start()
        files.begin(engine)
        if engine.book.open:  # It has found them at the broker, as after a lost ledger.
            raise PounceError("pounce has open positions. Start `pounce-console`, and try again.")
        running = asyncio.create_task(engine.run())
        try:
            if plan.settings.alpaca_transport != "mcp":
                await _until_streaming(engine)
            host = Host("", is_simulated(prepared.account), False, lambda: 1.0, live)
            yield Handlers(engine, host).call
        finally:
            engine.stop()
            await running


async def _until_streaming(engine: Engine) -> None:
    """The order stream replays nothing, so it must be connected before the first order goes."""
    for _ in range(20 * STREAMS_S):
        if _ORDERS in engine.feed.streams:
            return
        await engine.clock.sleep(1 / 20)
