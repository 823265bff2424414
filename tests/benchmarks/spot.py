"""The broker's busiest minute, with the spot lane on 50 symbols and a scripted model."""

from bisect import bisect_left
from collections import defaultdict
from datetime import timedelta

from engine.brokers.alpaca.budget import FREE_PLAN_CALLS
from engine.common.virtual import run_virtual
from engine.domain.company_event import EARNINGS, CompanyEvent
from engine.domain.policy import BUILT_IN
from engine.simulator.simulator import OPENING_DAY
from tests.benchmarks.rows import report, sized
from tests.benchmarks.stage import new_home
from tests.lanes.signalled import started
from tests.lanes.spotted import BUY, Script, staged
from tests.simulator.customer import WATCH_LIST

SPAN_S = sized(1860, 70)  # past a heartbeat of each asset class, and two reads of new bars
RUNS = {
    "all bought, unattended": (BUY, ("spot",), 5000),
    "all parked, with every lane": (BUY, BUILT_IN, 0),
}


def busiest(times_s):
    return max(end + 1 - bisect_left(times_s, at_s - 60) for end, at_s in enumerate(times_s))


async def trade(folder, name, reply, lanes, unattended_usd):
    model, times_s = Script(reply), defaultdict(list)
    limits = {"auto_approve_usd": unattended_usd, "spot_asks_per_day": 10_000}  # no beat is slowed
    rig = staged(folder, model, "calm", lanes, spot_symbols=WATCH_LIST, **limits)
    # With no earnings date, a stock would park.
    earnings = (CompanyEvent(OPENING_DAY + timedelta(60), EARNINGS),)
    rig.company_events = dict.fromkeys(WATCH_LIST, earnings)

    async def timed(request, send):
        times_s[request.api].append(rig.now.timestamp())
        return await send(request)

    rig.tap.hook = timed
    async with started(rig):
        await rig.clock.sleep(SPAN_S)
    size = f"{len(WATCH_LIST)} spot symbols, {name}"
    for api, times in sorted(times_s.items()):
        feature = f"{api} requests in the busiest minute"
        report(feature, "engine", size, busiest(times), "", at_most=FREE_PLAN_CALLS)


def measure():
    for name, run in RUNS.items():
        run_virtual(trade(new_home(), name, *run))
