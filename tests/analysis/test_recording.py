from dataclasses import replace
from datetime import date, time, timedelta

import pytest

from engine.analysis.data.folder import HistoryFolder
from engine.analysis.recording import Recorder
from engine.market.files.archive import EVERY_DAY, Archive
from engine.market.files.chains import read_chain
from engine.market.files.market import market_from_files
from engine.market.sessions import new_york
from engine.simulator.simulator import Simulator
from tests.analysis.backtest.histories import run
from tests.notify.watched import watched
from tests.rig import virtual

SPARSE = {"look_every_min": 180, "tick_s": 600, "park_expiry_s": 30}


def record(rig):
    folder, engine = HistoryFolder(rig.folder / "chains", simulated=True), rig.engine
    engine.repeat(
        "recording",
        Recorder(
            engine.clock, lambda: engine.policy, engine.broker, engine.data, engine.journal, folder
        ).cycle,
    )
    return folder.path


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    """The virtual clock cannot wait for one."""

    async def inline(call, *args):
        return call(*args)

    monkeypatch.setattr("asyncio.to_thread", inline)


def prices(expiries):
    return [
        (each.root, each.expiry, replace(each.puts, times_s=()), replace(each.calls, times_s=()))
        for each in expiries
    ]


@virtual
async def test_what_is_recorded_reads_back_as_the_market_that_the_engine_saw(tmp_path):
    async with watched(tmp_path, sim=Simulator(0), **SPARSE) as rig:
        folder = record(rig)
        seen = await rig.engine.markets.read("SPY", 0, rig.policy.strategy("spread").dte_max)
        await rig.clock.sleep(1)
    read = market_from_files(folder / "SPY/2026-06-08.csv.gz", folder / "SPY-bars.csv")
    assert seen.chain.contracts > 1000
    assert prices(read.chain.expiries) == prices(seen.chain.expiries)
    assert read.bars[-len(seen.bars) :] == seen.bars
    assert read.chain.as_of == seen.chain.as_of.replace(microsecond=0)
    assert read_chain(folder / "SPY/2026-06-08.csv.gz").spot == seen.chain.spot


@virtual
async def test_a_users_own_strategy_has_its_symbols_recorded_to_its_furthest_expiry(tmp_path):
    keys = {"symbols": ["AAPL", "SPY"], "structure": "iron_condor", "dte_max": 25}
    lanes = {"lanes": ("spread", "monthly"), "files": {"monthly": keys}}
    async with watched(tmp_path, sim=Simulator(0), **lanes, **SPARSE) as rig:
        folder = record(rig)
        await rig.clock.sleep(21)

    def days(symbol):
        expiries = market_from_files(folder / symbol / "2026-06-08.csv.gz").chain.expiries
        return {(each.expiry - date(2026, 6, 8)).days for each in expiries}

    assert 24 in days("AAPL") & days("SPY") and 24 not in days("QQQ")


@virtual
async def test_a_lane_that_buys_options_has_its_symbols_recorded_with_open_interest(tmp_path):
    lanes = {"lanes": ("breakout",), "breakout_symbols": ("AAPL",)}
    async with watched(tmp_path, **lanes, **SPARSE) as rig:
        folder = record(rig)
        await rig.clock.sleep(1)
    [page] = Archive(folder / "AAPL", EVERY_DAY, with_interest=True).pages()
    [chain] = page.chains
    assert min(chain.open_interest(*chain.listed[-1]).values()) >= 500
    assert chain.basis == "simulated"


def test_what_is_recorded_can_be_backtested(tmp_path):
    @virtual
    async def record_a_day():
        async with watched(tmp_path, underlyings=("SPY",), **SPARSE) as rig:
            folder = record(rig)
            await rig.clock.sleep(1)
            return folder

    result = run(chains=record_a_day() / "SPY")
    [trade] = result.trade_list
    assert (result.symbol, result.remarks) == ("SPY", ())
    assert trade.opened == new_york(date(2026, 6, 8), time(10))


@virtual
async def test_each_session_is_kept_from_an_hour_before_its_close_or_when_the_broker_is_back(
    tmp_path,
):
    wednesday, friday = date(2026, 11, 25), date(2026, 11, 27)
    sim = Simulator(0, small=True, day=wednesday)
    async with watched(tmp_path, sim=sim, underlyings=("SPY",), **SPARSE) as rig:
        folder = record(rig)
        await rig.suspend_until(wednesday, time(14, 49))
        rig.sim.outage(rig.now, 1740)
        await rig.sleep_until(wednesday, time(16))
        await rig.suspend_until(friday - timedelta(1), time(12))
        await rig.suspend_until(friday, time(11))
        await rig.sleep_until(friday, time(13, 30))
    late, early_close = (read_chain(file).at for file in sorted((folder / "SPY").iterdir()))
    assert late == new_york(wednesday, time(15, 20))
    assert early_close == new_york(friday, time(12))
    for day in (wednesday, friday):
        bars = market_from_files(folder / f"SPY/{day}.csv.gz", folder / "SPY-bars.csv").bars
        assert bars[0].day < wednesday - timedelta(365)


@virtual
async def test_a_folder_that_cannot_be_written_is_one_alarm_and_stops_nothing(tmp_path):
    (tmp_path / "chains").write_text("in the way")
    async with watched(tmp_path, **SPARSE) as rig:
        folder = record(rig)
        await rig.opened(qty=1)
        await rig.clock.sleep(700)
        [alarm] = rig.alarms
        assert "Chains cannot be recorded" in alarm
        folder.unlink()
        await rig.clock.sleep(301)
        assert (folder / "SPY/2026-06-08.csv.gz").exists()
