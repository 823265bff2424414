import asyncio
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest

from engine.analysis.data.estimate import ExpiryEstimate
from engine.analysis.data.fetch import Fetch
from engine.analysis.stored_data import StoredData
from engine.brokers.alpaca import Alpaca
from engine.common.clock import LoopClock, SteppedClock
from engine.common.errors import BadInput, PounceError
from engine.domain.contract import Contract, Right
from engine.market.files.bars import read_bars
from engine.pricing.black import price
from engine.pricing.quotes import parity_forward, table_of
from engine.simulator.corporate_actions import split
from engine.simulator.server import serving
from engine.simulator.simulator import OPENING_DAY, Simulator
from engine.simulator.transport import SimTransport
from tests.analysis.backtest.histories import remarked, run
from tests.rig import virtual

MONDAY, EXPIRY = date(2026, 3, 2), date(2026, 3, 30)
STRIKES = np.arange(80.0, 121)


def values(spot, sessions, call):
    return price(spot, STRIKES, 0.3 * np.sqrt((sessions + 0.03) / 252), call)


def last_trades(spot, sessions):
    """Each is 8% off, on average, and a fifth of the contracts did not trade."""
    draws = np.random.default_rng(0)
    return {
        Contract("SPY", EXPIRY, right, Decimal(strike)): round(worth * draws.normal(1, 0.1), 2)
        for right in Right
        for strike, worth in zip(STRIKES, values(spot, sessions, right is Right.CALL), strict=True)
        if draws.random() > 0.2
    }


def errors(strip, true):
    true = true[STRIKES.searchsorted(strip.strikes)]
    return np.abs((np.add(strip.bids, strip.asks) / 2 / true - 1)[(true > 0.2) & (true < 4)])


def test_an_estimate_is_nearer_the_true_values_than_the_trades_are():
    found = ExpiryEstimate("SPY", EXPIRY, {MONDAY: last_trades(100, 20)}, {MONDAY: 100}, {}, 0)
    quotes = found.quotes(MONDAY)
    assert errors(quotes.puts, values(100, 20, False)).mean() < 0.04
    assert errors(quotes.calls, values(100, 20, True)).mean() < 0.04
    spreads = np.subtract(quotes.puts.asks, quotes.puts.bids).round(2)
    assert spreads[0] == 0.01 and 0.03 <= spreads[len(spreads) // 2] < spreads[-1]


def test_stale_trades_are_moved_to_the_close_less_the_dividends_before_expiry():
    dividends = {MONDAY: 5, EXPIRY: 1, EXPIRY + timedelta(1): 5}
    found = ExpiryEstimate(
        "SPY", EXPIRY, {MONDAY: last_trades(99.5, 20)}, {MONDAY: 101}, dividends, 0
    )
    quotes = found.quotes(MONDAY)
    assert parity_forward(table_of(quotes), 1).price == pytest.approx(100, abs=0.03)


def test_a_day_with_no_trades_takes_the_last_weeks_volatility_and_nothing_from_later():
    closes = {MONDAY - timedelta(3): 100, MONDAY: 100, MONDAY + timedelta(7): 103}
    closes[MONDAY + timedelta(8)] = 103
    late = {Contract("SPY", EXPIRY, Right.PUT, Decimal(75)): 0.01}
    trades = {MONDAY: last_trades(100, 20), MONDAY + timedelta(8): late}
    before, _, carried, stale = map(
        ExpiryEstimate("SPY", EXPIRY, trades, closes, {}, 0).quotes, closes
    )
    assert before is None and stale is None and 75 not in carried.puts.strikes
    assert errors(carried.puts, values(103, 15, False)).mean() < 0.06


class Counted(SimTransport):
    """Notes when each request for option bars went, and lets the broker fail after so many."""

    def __init__(self, sim, clock, most):
        super().__init__(sim, clock)
        self.sim, self.clock, self.most, self.times = sim, clock, most, []

    async def send(self, request):
        if request.path.endswith("options/bars"):
            self.times.append(self.clock.now())
            if len(self.times) == self.most:
                self.sim.outage(self.clock.now(), 60)
        return await super().send(request)


async def fetch(home, symbol="F", first=MONDAY, last=date(2026, 3, 13), most=None, spent=0):
    clock = LoopClock((sim := Simulator()).now)
    for _ in range(spent):
        sim.rate_limits["data"].spend(sim.now)
    transport = Counted(sim, clock, most)
    work = Fetch(Alpaca(transport, clock), clock, StoredData(home), symbol, 0.04)
    return await work.run(first, last, lambda *_: None), transport.times


@virtual
async def test_an_interrupted_fetch_resumes_and_stores_the_same(tmp_path):
    whole, requests = await fetch(tmp_path / "whole")
    with pytest.raises(PounceError, match="Run it again"):
        await fetch(tmp_path / "parts", most=len(requests))
    rest, _ = await fetch(tmp_path / "parts")
    assert (whole.fetched, rest.already_stored, rest.fetched) == (10, 5, 5)
    months = [
        next(tmp_path.glob(f"{name}/data/simulated/F/*.parquet")) for name in ("whole", "parts")
    ]
    assert months[0].read_bytes() == months[1].read_bytes()
    assert (await fetch(tmp_path / "parts"))[1] == []


def test_a_backtest_sees_a_split_in_a_fetched_history(tmp_path):
    sim = Simulator()
    day = split(sim, "F", 2, day=OPENING_DAY + timedelta(7))
    sim.advance(sim.now + timedelta(8))

    @virtual
    async def store():
        clock = LoopClock(sim.now)
        broker, stored = Alpaca(SimTransport(sim, clock), clock), StoredData(tmp_path / "home")
        await Fetch(broker, clock, stored, "F", 0.04).run(OPENING_DAY, day, lambda *_: None)

    store()
    result = run(symbol="F")
    assert (remarked(result, "split"), remarked(result, "jump")) == ([day], [])
    assert abs(result.underlying_pct) < 10


@virtual
async def test_it_leaves_half_of_the_rate_limit_to_a_running_engine(tmp_path):
    _, times = await fetch(tmp_path, last=MONDAY, spent=95)
    assert sum(at - times[0] < timedelta(seconds=10) for at in times) == 3 < len(times)


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"symbol": "ZZZ"}, "no prices of ZZZ"),
        ({"symbol": "SPX"}, "Fetch a fund"),
        ({"symbol": "NVR"}, "that it has options"),
        ({"first": date(2026, 4, 1)}, "is after --to"),
        ({"first": None, "last": date(2023, 12, 1)}, "from 2024-02-01"),
    ],
)
@virtual
async def test_what_cannot_be_fetched_is_refused(tmp_path, asked, said):
    with pytest.raises(PounceError, match=said):
        await fetch(tmp_path, **asked)
    assert StoredData(tmp_path).chains(asked.get("symbol", "F")) is None


async def test_the_command_fetches_through_the_sdk_and_labels_its_estimates(
    tmp_path, data, monkeypatch
):
    span = "--from", "2026-06-04"
    with pytest.raises(BadInput, match="paper keys"):
        await asyncio.to_thread(data, "fetch", "f", *span)
    async with serving(sim := Simulator(), SteppedClock(sim.now)) as url:
        keys = {"ALPACA_API_KEY": "PKANYKEY", "ALPACA_SECRET_KEY": "anysecret"}
        for name, value in (keys | {"POUNCE_ALPACA_URL": url}).items():
            monkeypatch.setenv(name, value)
        result = await asyncio.to_thread(data, "fetch", "f", *span)
    chains, _ = result["stored"]
    assert (result["fetched"], chains["basis"], chains["last"]) == (2, "estimated", "2026-06-05")
    assert "simulator" in chains["source"]
    bars = read_bars(tmp_path / "home/data/simulated/F-bars.csv")
    assert bars[-1].day - bars[0].day > timedelta(365)
