"""From a due exit's quote leaving the broker to the order arriving there.

A real engine process trades over HTTP and websockets with at least 50 positions open, spreads,
shares and coins, while its spread lane's model call hangs. Confirmation time is set to zero, so
that one quote makes an exit due. In a second case twenty more lanes read chains, build trades and
gate them, whenever no latch stops entries. In a third, a client asks for the what-if grid without
a pause. In a fourth it steps a ticket without a pause, which is faster than a key repeats. In a
fifth, the phone's server takes each request and never answers.
"""

import asyncio
import json
from contextlib import closing
from multiprocessing import get_context
from secrets import token_hex
from statistics import mean, median
from threading import Thread
from time import perf_counter

from engine.api import registry
from engine.common.clock import Clock
from engine.settings.sources import data_folder, read_sources
from engine.simulator.server import serving
from engine.strategies.files import strategy_path
from tests.benchmarks.meters import percentile
from tests.benchmarks.rows import report, sized
from tests.benchmarks.stage import new_home, open_by_hand, spreads, unlimited_simulator
from tests.e2e.shell import Shell, board_when, client
from tests.http_stub import STALL, http_stub
from tests.lanes.twenty import twenty
from tests.simulator.customer import WATCH_LIST

KEPT_OPEN, EXITS_A_ROUND, ROUNDS = 50, sized(36, 6), sized(3, 2)
PAUSE_S = 0.3  # between exits
SPOT_EXITS_A_ROUND = 4
# Crypto and stocks in turn, so that each round exits some of both. The rest stay open.
SPOT = [each for pair in zip(WATCH_LIST[:8], WATCH_LIST[10:], strict=False) for each in pair]
SETTINGS = {
    "POUNCE_EXIT_CONFIRM_S": "0",
    "POUNCE_LLM_TIMEOUT_S": "600",
    "POUNCE_LLM_MODEL": "hung",
    "POUNCE_LANES": "spread,spot",
    "POUNCE_AUTO_APPROVE_USD": "1000",
    "POUNCE_FUNDS": ",".join(SPOT[1::2]),  # With no earnings date, a stock would park.
}
# The stops that are timed would otherwise keep the twenty lanes from looking.
NEVER_BLOCKED = {
    "POUNCE_STOP_COOLDOWN_MIN": "0",
    "POUNCE_LOSS_STREAK": "1000",
    **dict.fromkeys(("POUNCE_DAY_LOSS_PCT", "POUNCE_WEEK_LOSS_PCT", "POUNCE_DRAWDOWN_PCT"), "100"),
}


def answer(seen):
    """The spot lane is told to buy what it lacks. Any other question hangs."""
    if b"notional_usd" not in seen.body:
        return STALL
    buy = {"action": "open", "side": "buy", "notional_usd": 200}
    hold = {"action": "hold", "side": None, "notional_usd": None}
    reply = {"rationale": "To time its exit.", "conviction": 1}
    content = json.dumps(reply | (buy if b"hold or open" in seen.body else hold))
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}


async def buy_spot(sim):
    while not all(symbol in sim.book.holdings for symbol in SPOT):
        await asyncio.to_thread(client().call, registry.WAKE, registry.Action())
        await asyncio.sleep(1)  # A look buys about one.


async def holding(count):
    """Wait until the engine has just so many positions, with no order at work."""

    def holds(board):
        return [position.state for position in board.positions] == ["open"] * count

    await asyncio.to_thread(board_when, holds)


def reprice(sim, clock, symbol, price, seconds):
    """Its quote and the broker's mark move together, as they do when a price really moves."""
    sim.misquote(clock.now(), symbol, price, price, seconds)
    sim.misreports.mark(clock.now(), symbol, price, seconds)


async def near_the_stop(sim, clock, short, long):
    """Walk a $1 spread's short leg to just under its stop, and return the price just past it.

    The engine would not believe one leap that the underlying and the other leg ignore. It would
    average a last step of under 14 cents with its last sample, as the feed's noise.
    """
    credit = -float(sim.book.cost_usd[short] + sim.book.cost_usd[long]) / 100
    stop = mean(sim.market.quote(long)) + credit + 0.7 * (1 - credit)
    price = mean(sim.market.quote(short))
    while price < stop - 0.05:
        price = min(price + 0.09, stop - 0.05)
        reprice(sim, clock, short, round(price, 2), seconds=1)
        await asyncio.sleep(0.04)
    return round(stop + 0.12, 2)


async def one_exit_ms(sim, clock, short, long, arrivals):
    """`short` is a spread's short leg, which passes its stop, or shares or crypto, which fall."""
    past_the_stop = long and await near_the_stop(sim, clock, short, long)
    if not long:
        entry = float(sim.book.cost_usd[short] / sim.book.holdings[short])
        fall_pct = 100 * (0.926 * entry / mean(sim.market.quote(short)) - 1)  # The stop is at 8%.
        sim.shock(clock.now(), fall_pct, underlying=short)
        await asyncio.sleep(4)  # The marks must bear out such a leap, and are read within 3.5 s.
    departures, poll = [], sim.poll

    def stamped(feed, now):
        quotes = poll(feed, now)
        if short in feed.symbols:
            departures.append(perf_counter())
        return quotes

    sim.poll = stamped
    if past_the_stop:
        reprice(sim, clock, short, past_the_stop, seconds=0.5)
    else:
        sim.shock(clock.now(), -1.3, underlying=short)
    try:
        arrived_at, symbols = await asyncio.wait_for(arrivals.get(), 5)
    except TimeoutError:
        return None  # The price is made up, and the engine may doubt it. These are counted.
    finally:
        sim.poll = poll
    assert short in symbols
    return 1000 * (arrived_at - departures[0])


async def close_by_command(symbol):
    positions = await asyncio.to_thread(client().call, registry.POSITIONS, registry.Nothing())
    [id] = (each.id for each in positions if symbol in (leg.symbol for leg in each.legs))
    await asyncio.to_thread(
        client().call, registry.CLOSE, registry.CLOSE.args(id=id, confirmed=True)
    )


def add_lanes(shell, files):
    for name, keys in files.items():
        path = strategy_path(data_folder(read_sources()), name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{key} = {json.dumps(each)}\n" for key, each in keys.items()))
        shell.env["POUNCE_LANES"] += f",{name}"
        shell.env |= NEVER_BLOCKED


def ask_for_grids(count):
    api = client()
    while True:
        api.call(registry.RISK, registry.WhatIf(days=count.value % 7))
        count.value += 1


def hold_a_key(count):
    """As the ticket does, it also reads its chain again and again."""
    api = client()
    trade = registry.Trade(symbol="SPY", structure="iron_condor", short_delta=0.3, width=5)
    while True:
        step = registry.Step("strikes", up=count.value % 20 < 10)
        view = api.call(registry.TRADE_STEPS, registry.Draft(trade, steps=(step,)))
        trade = view.draft.trade
        if count.value % 60 == 0:
            api.call(registry.CHAIN, registry.Symbol("SPY", view.ticket.expiry))
        count.value += 1


async def exits(shell, model, files, beside=None):
    """`beside` is a process that runs while exits are timed."""
    sim = unlimited_simulator(noise=None)
    clock, arrivals, handle = Clock(sim.opens_at), asyncio.Queue(), sim.handle

    def stamped(request, now):
        body = request.body
        is_order = request.method == "POST" and "client_order_id" in body
        if is_order and body.get("side") != "buy" and "stop_price" not in body:
            arrivals.put_nowait(
                (perf_counter(), [leg["symbol"] for leg in body.get("legs", [body])])
            )
        return handle(request, now)

    sim.handle, times_ms, left = stamped, [], KEPT_OPEN + len(SPOT)
    pairs = list(spreads(sim))[: KEPT_OPEN + EXITS_A_ROUND]
    assert len(pairs) == KEPT_OPEN + EXITS_A_ROUND, len(pairs)
    async with serving(sim, clock) as url:
        shell.trade_at(url, **SETTINGS, POUNCE_LLM_BASE_URL=f"{model.url}/v1")
        shell.env["POUNCE_SPOT_SYMBOLS"] = ",".join(SPOT)
        shell.env["POUNCE_SPOT_OPEN_POSITIONS"] = str(len(SPOT))
        add_lanes(shell, files)
        engine = await asyncio.to_thread(shell.start_engine)
        Thread(target=engine.stdout.read, daemon=True).start()
        await asyncio.wait_for(buy_spot(sim), 120)
        assert any(answer(seen) is STALL for seen in model.seen)
        if beside:
            beside.start()
        for round in range(ROUNDS):
            for short, long in pairs:
                if short not in sim.book.holdings:
                    open_by_hand(sim, clock, short, long)
            await asyncio.to_thread(shell.run, "adopt", "--yes")
            await holding(left + EXITS_A_ROUND)
            await asyncio.sleep(2)  # for the stream to take the new legs
            spot = SPOT[round * SPOT_EXITS_A_ROUND :][:SPOT_EXITS_A_ROUND]
            for legs in [(symbol, None) for symbol in spot] + pairs[:EXITS_A_ROUND]:
                times_ms.append(await one_exit_ms(sim, clock, *legs, arrivals))
                if times_ms[-1] is None:
                    await close_by_command(legs[0])
                    await arrivals.get()
                await asyncio.sleep(PAUSE_S)
            left -= SPOT_EXITS_A_ROUND
            await holding(left)
        whys = await asyncio.to_thread(client().call, registry.WHY, registry.Nothing())
        built = sum(dict(each.funnel)["built"] for each in whys if each.lane in files)
        assert built >= len(files), whys[-1]
        if beside:
            assert beside.is_alive()
            beside.kill()
        engine.kill()
    size = f"{len(times_ms)} exits, {left} to {len(pairs) + len(SPOT)} positions"
    return times_ms, f"{size}; {len(files)} more lanes build {built} trades" if files else size


def measure():
    case({})
    # Their share is too small for any trade, so they keep looking and the positions stay the same.
    case(twenty(at=[], look_every_min=0.25, share_pct=0.01))
    case({}, ask_for_grids, "grids")
    case({}, hold_a_key, "tickets")
    case({}, phone=True)


def case(files, ask=None, answers="", phone=False):
    new_home()
    # The client has a process of its own, so that it does not slow this one's stopwatch.
    count = (spawn := get_context("spawn")).Value("i")
    asker = spawn.Process(target=ask, args=(count,), daemon=True) if ask else None
    with http_stub(answer) as model, http_stub(STALL) as hung, closing(Shell()) as shell:
        if phone:
            shell.env["POUNCE_PHONE_URL"] = f"{hung.url}/pounce-{token_hex(16)}"
        times_ms, size = asyncio.run(exits(shell, model, files, asker))
        assert bool(hung.seen) == phone
    size += "; the phone's server hangs" * phone
    size += f"; a client is given {count.value:,} {answers}" * bool(ask)
    report("exits not sent in 5 s", "engine", size, times_ms.count(None), "", at_most=0)
    times_ms = [each for each in times_ms if each is not None]
    report("due quote to order, median", "engine", size, median(times_ms), "ms")
    report("due quote to order, p99", "engine", size, percentile(times_ms, 99), "ms", at_most=50)
