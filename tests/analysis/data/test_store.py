import gzip
from dataclasses import replace
from datetime import date, time, timedelta

import pytest

from engine.analysis.data import parquet
from engine.analysis.stored_data import StoredData
from engine.common.errors import BadInput
from engine.common.home import AccountFolder
from engine.domain.market import Chain
from engine.market.files.archive import EVERY_DAY, Archive
from engine.market.files.bars import read_bars
from engine.market.sessions import new_york
from engine.simulator.demo_history import DemoHistory
from tests.analysis.backtest.histories import FIRST, sessions, write_bars, write_chains

DAY = date(2021, 3, 31)


@pytest.fixture
def stored(tmp_path):
    return StoredData(tmp_path / "home")


def chains_in(path):
    pages = list(Archive(path, EVERY_DAY, with_interest=True).pages())
    assert not any(page.problem for page in pages)
    return [chain for page in pages for chain in page.chains]


def contents(chain):
    quotes = [(chain.quotes(*each), chain.open_interest(*each)) for each in chain.listed]
    return chain.underlying, chain.day, chain.at, chain.basis, quotes


def chain_of(day=DAY, **changes):
    return replace(next(DemoHistory("F").chains(day)), **changes)


def record(folder, day=DAY):
    chain = chain_of(day)
    expiries = tuple(chain.quotes(*each) for each in chain.listed)
    folder.record(Chain("F", chain.spot, new_york(day, time(15)), expiries), {})


def listed(data):
    return [(each["kind"], each["source"], each["days"]) for each in data("list")]


def test_imported_chains_read_back_as_their_files_do(tmp_path, data, stored):
    spots = {day: 400.0 + at for at, day in enumerate(sessions(4, DAY - timedelta(1)))}
    folder = write_chains(tmp_path / "chains", spots)
    assert stored.chains("XYZ") is None
    data("import", folder)
    data("import", folder / f"{DAY}.csv")
    path = stored.chains("XYZ")
    assert sorted(each.name for each in path.iterdir()) == ["2021-03.parquet", "2021-04.parquet"]
    assert [*map(contents, chains_in(path))] == [*map(contents, chains_in(folder))]
    assert [each.spot for each in chains_in(path)] == pytest.approx([*spots.values()], abs=0.02)
    assert listed(data) == [("iv", "imported", 4), ("chains", "quotes", 4)]


def test_bars_are_imported_day_by_day(tmp_path, data, stored):
    bars = write_bars(tmp_path / "prices.csv", {FIRST: 400.0})
    with pytest.raises(BadInput, match="--symbol"):
        data("import", bars)
    data("import", bars, "--symbol", "brk-b")
    later = write_bars(tmp_path / "BRK.B-bars.csv", {DAY: 410.0})
    data("import", later)
    kept = read_bars(stored.bars("BRK.B"))
    assert kept[0] == read_bars(bars)[0] and kept[-len(read_bars(later)) :] == read_bars(later)
    assert stored.bars("../BRK.B") is None


def test_an_estimate_never_replaces_quotes(stored, data):
    folder, after = stored.folder(simulated=False), DAY + timedelta(1)
    for bases in ("quotes", "estimated"), ("estimated", "quotes"), ("estimated", "estimated"):
        parquet.keep(folder, [chain_of(DAY, basis=bases[0]), chain_of(after, basis=bases[1])])
    assert [each.basis for each in chains_in(stored.chains("F"))] == ["quotes", "quotes"]
    parquet.keep(folder, [chain_of(DAY - timedelta(1), basis="estimated")])
    assert listed(data) == [("chains", "quotes", 2), ("chains", "estimated from trades", 1)]


def test_a_recorded_day_joins_its_month_when_the_history_is_next_used(stored):
    folder = stored.folder_of(AccountFolder(stored.folder(False).path / "PA123"))
    parquet.keep(folder, [chain_of(DAY - timedelta(n), basis="estimated") for n in (0, 1)])
    record(folder)
    estimated, recorded = chains_in(path := stored.chains("F"))
    assert [each.name for each in path.iterdir()] == ["2021-03.parquet"]
    assert (estimated.basis, recorded.basis) == ("estimated", "quotes")
    assert (recorded.at, recorded.spot) == (new_york(DAY, time(15)), chain_of().spot)
    assert recorded.quotes(*recorded.listed[2]) == chain_of().quotes(*recorded.listed[2])


def test_simulated_recordings_never_mix_with_real_history(tmp_path, stored, data):
    demo, served = (
        stored.folder_of(AccountFolder(tmp_path / "home" / n)) for n in ("demo", "SIM1")
    )
    record(demo, DAY - timedelta(1))
    assert stored.chains("F") is None
    record(served)
    data("import", demo.path.rename(tmp_path / "moved"))
    assert [each.basis for each in chains_in(stored.chains("F"))] == ["simulated"] * 2
    record(stored.folder(simulated=False), DAY - timedelta(2))
    assert [each.basis for each in chains_in(stored.chains("F"))] == ["quotes"]
    assert listed(data) == [("chains", "quotes", 1), ("chains", "simulated", 2)]


@pytest.mark.parametrize(("account", "source"), [("PA123", "quotes"), ("SIM1", "simulated")])
def test_what_an_earlier_release_recorded_is_imported_with_its_bars(
    tmp_path, data, stored, account, source
):
    (folder := tmp_path / "home" / account / "chains/F").mkdir(parents=True)
    rows = [
        f"{contract},{bid},{ask},13.0,2021-03-31T15:00:00-04:00\n"
        for contract, bid, ask in (("F210430P00013000", 0.4, 0.45), ("F210430C00013000", 0.45, 0.5))
    ]
    text = "symbol,bid,ask,underlying_price,as_of\n" + "".join(rows)
    (folder / f"{DAY}.csv.gz").write_bytes(gzip.compress(text.encode()))
    write_bars(folder.parent / "F-bars.csv", {DAY: 13.0})
    data("import", folder.parent)
    [chain] = chains_in(stored.chains("F"))
    assert (chain.at, chain.basis) == (new_york(DAY, time(15)), source)
    assert read_bars(stored.chains("F").with_name("F-bars.csv"))[-1].day == DAY
    assert (stored.bars("F") is None) == (source == "simulated")


def test_days_that_cannot_be_used_are_left_out_and_another_symbol_is_refused(tmp_path, data):
    days = FIRST, date(2021, 4, 2), date(2098, 3, 3)
    folder = write_chains(tmp_path / "chains", dict.fromkeys(days, 400.0))
    shut, future = data("import", folder)["left_out"]
    assert "shut on 2021-04-02" in shut and "future" in future
    with pytest.raises(BadInput, match="XYZ, not SPY"):
        data("import", folder, "--symbol", "SPY")


def test_the_listing_follows_each_change_to_the_months(stored, data):
    folder = stored.folder(simulated=False)
    parquet.keep(folder, [chain_of(day, basis="quotes") for day in (DAY, DAY + timedelta(1))])
    assert listed(data) == listed(data) == [("chains", "quotes", 2)]
    record(folder, DAY - timedelta(1))
    assert listed(data) == [("chains", "quotes", 3)]
    folder.month("F", DAY).unlink()
    assert listed(data) == [("chains", "quotes", 1)]
    folder.day_index("F").write_bytes(b"[\xff")
    assert listed(data) == [("chains", "quotes", 1)]


def test_a_damaged_month_is_named(stored, data):
    parquet.keep(folder := stored.folder(simulated=False), [chain_of(basis="quotes")])
    data("list")
    folder.month("F", DAY).write_bytes(b"PAR1")
    with pytest.raises(BadInput, match=r"2021-03\.parquet is damaged"):
        data("list")
