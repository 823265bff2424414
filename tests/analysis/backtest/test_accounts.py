"""Several lanes, symbols and accounts in one run, and what gaps and splits do to a position."""

import random
from datetime import date, timedelta

import pytest

from engine.analysis.backtest.record import Variant
from engine.analysis.backtest.request import BacktestRequest
from engine.analysis.backtest.run import run_history
from engine.common.errors import BadInput
from engine.settings.sources import read_sources
from tests.analysis.backtest.histories import (
    HEADER,
    chain_rows,
    remarked,
    run,
    sessions,
    wavy,
    write_bars,
    write_timed,
)
from tests.market.samples import save

DAYS = sessions(8)
PUTS = "structure = put_credit_spread", "dte = 11", "short_delta = 0.3", "edge = warn", "qty = 1"


@pytest.fixture
def lane(tmp_path):
    def write(name, *keys):
        (folder := tmp_path / "home" / "strategies").mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.toml").write_text("\n".join(keys))
        return name

    return write


def chains(path, *rows):
    return save(path, [HEADER, *(row for some in rows for row in some)])


def flat(root, days=DAYS, spot=400):
    return [row for day in days for row in chain_rows(day, spot + day.day / 10, root)]


def test_each_lane_trades_its_own_symbols_and_the_accounts_limits_bind_them_all(tmp_path, lane):
    path = chains(tmp_path / "all.csv", flat("SPY"), flat("IWM"), flat("DIA"))
    lanes = lane("one", "symbols = SPY", *PUTS), lane("two", "symbols = IWM, QQQ", *PUTS)
    free = run(chains=path, lane=lanes)
    assert {(each.lane, each.symbol) for each in free.trade_list} == {
        ("one", "SPY"),
        ("two", "IWM"),
    }
    assert free.equity[-1][1] == pytest.approx(100_000 + free.pnl)
    capped = run(chains=path, lane=lanes, last=DAYS[2], set={"total_risk_pct": 0.6})
    assert (capped.trades, set(capped.refusals)) == (1, {"Total risk"})


def test_a_lane_whose_symbols_the_data_lacks_is_named(tmp_path, lane):
    lanes = lane("one", "symbols = SPY", *PUTS), lane("two", "symbols = QQQ", *PUTS)
    result = run(chains=chains(tmp_path / "a.csv", flat("SPY", DAYS[:1])), lane=lanes)
    [remark] = (each for each in result.remarks if each.kind == "no decision")
    assert result.trades == 1 and "two" in remark.text and "QQQ" in remark.text


def test_several_underlyings_that_no_lane_names_are_refused(tmp_path):
    path = chains(tmp_path / "a.csv", flat("ABC", DAYS[:1]), flat("XYZ", DAYS[:1]))
    with pytest.raises(BadInput, match="of ABC and XYZ"):
        run(chains=path)
    assert run(chains=path, symbol=("ABC", "XYZ")).symbol == "ABC,XYZ"


def test_a_files_widths_are_as_written_on_its_own_symbol(tmp_path, lane):
    rows = chain_rows(DAYS[0], 2400, "XYZ", step=10, middle=2400)
    name = lane("own", "symbols = XYZ", "width = 10", *PUTS)
    [trade] = run(chains=chains(tmp_path / "a.csv", rows), lane=name).trade_list
    short, long = (int(leg.symbol[-8:]) for leg in trade.legs)
    assert short - long == 10_000


def test_the_spot_lane_trades_every_bar_file(tmp_path):
    files = (write_timed(tmp_path / f"{s}.csv", sessions(33), wavy(33)) for s in ("spy", "qqq"))
    assert {each.symbol for each in run(bars=tuple(files)).trade_list} == {"SPY", "QQQ"}


@pytest.mark.parametrize("clock", ["", " 15:45"])
def test_a_spot_lane_on_its_symbol_changes_no_trade_of_an_option_lane(tmp_path, lane, clock):
    path = chains(tmp_path / "a.csv", flat("SPY"))
    bars = write_timed(tmp_path / "spy.csv", DAYS, [400] * len(DAYS))
    if clock:  # A bar opens at the very moment of each chain.
        stamps = [f"{day} {at}" for day in DAYS for at in ("15:30", "15:45")]
        write_timed(bars, stamps, [400] * len(stamps))
    keys = "symbols = SPY", "open_positions = 1", "roll_dte = 4", "roll_max_debit = 9", *PUTS
    lanes = lane("own", *keys), "spot"
    alone, beside = (
        run(chains=path, bars=bars, lane=each, symbol="SPY") for each in (lanes[0], lanes)
    )
    assert alone.trade_list[0].rolls
    assert [(x.rolls, x.pnl) for x in alone.trade_list] == [
        (x.rolls, x.pnl) for x in beside.trade_list if x.lane == "own"
    ]


def test_a_spot_lane_on_bars_in_other_shares_than_the_chains_is_refused(tmp_path):
    bars = write_bars(tmp_path / "spy.csv", dict.fromkeys(DAYS, 100.0))
    path = chains(tmp_path / "a.csv", flat("SPY", DAYS[:1]))
    with pytest.raises(BadInput, match="later split"):
        run(chains=path, bars=bars, lane="spread,spot", symbol="SPY", first=DAYS[0])


def test_iv_rank_reads_the_chains_before_the_first_day_and_says_when_they_are_too_few(lane):
    name = lane("own", "symbols = F", 'when = "iv_rank >= 0"', *PUTS)
    early, late = (
        run(lane=name, demo=True, first=day, last=day) for day in (DAYS[0], date(2021, 11, 1))
    )
    assert (early.trades, remarked(early, "no IV rank")) == (0, [DAYS[0]])
    assert (late.trades, late.days, remarked(late, "no IV rank")) == (1, 1, [])


def test_an_account_is_the_same_alone_as_beside_others(lane):
    name = lane("own", "symbols = SPY, QQQ", "profit_target_pct = 50", "roll_dte = 4", *PUTS)
    request = BacktestRequest(lanes=(name,), last=date(2021, 2, 12), demo=True)
    changes = {"SHORT_DELTA": "0.2"}, {"WIDTH": "2"}, {"PROFIT_TARGET_PCT": "20"}, {"DTE": "18"}
    variants = [Variant(), Variant(edge="require"), Variant(fills="mid")]
    variants += (Variant({f"POUNCE_OWN_{k}": v for k, v in each.items()}) for each in changes)
    together = run_history(request, read_sources(), variants).accounts
    assert len({each.trades for each in together}) == len(variants)
    for variant, account in zip(variants, together, strict=True):
        assert run_history(request, read_sources(), [variant]).accounts == (account,)


@pytest.mark.parametrize("seed", range(4))
def test_no_spread_ends_outside_its_payoff_whatever_the_data_lacks(tmp_path, lane, seed):
    draw, spot, rows = random.Random(seed), 400.0, []
    for day in sessions(25):
        spot = min(max(spot * draw.gauss(1, 0.02), 360), 440)
        for symbol, bid, ask, *rest in chain_rows(day, spot) if draw.random() > 0.2 else ():
            wide = draw.choice((0, 0, 0, 0, 3))
            rows += [[symbol, max(round(bid - wide, 2), 0), ask + wide, *rest]] * (
                draw.random() > 0.2
            )
    keys = "structure = iron_condor", "dte = 4", "edge = warn", "qty = 1", "stop_credit_pct = 100"
    result = run(chains=chains(tmp_path / "a.csv", rows), lane=lane("own", "symbols = XYZ", *keys))
    assert result.trades > 5
    for trade in result.trade_list:
        assert -trade.risk - 0.01 <= trade.pnl + trade.fees <= trade.most + 0.01


@pytest.mark.parametrize("bars", [None, "raw", "adjusted"])
def test_a_position_is_closed_before_a_split_and_loses_nothing_by_it(tmp_path, lane, bars):
    expiries = {"expiries": [DAYS[0] + timedelta(11)]}
    before = [chain_rows(day, 400.0, **expiries) for day in DAYS[:2]]
    after = [chain_rows(day, 100.0, step=0.625, middle=100, **expiries) for day in DAYS[2:4]]
    closes = dict.fromkeys(DAYS[:4], 100.0) | dict.fromkeys(DAYS[:2] * (bars == "raw"), 400.0)
    result = run(
        chains=chains(tmp_path / "a.csv", *before, *after),
        bars=bars and write_bars(tmp_path / "bars.csv", closes),
        lane=lane("own", "symbols = XYZ", "open_positions = 1", 'when = "price < 999"', *PUTS),
    )
    first, second = result.trade_list
    assert (first.exit, first.closed.date(), abs(first.pnl) < 20) == ("split", DAYS[1], True)
    assert DAYS[2] in remarked(result, "split") and second.opened.date() == DAYS[2]
    assert result.underlying_pct == pytest.approx(0, abs=0.1)


def test_a_split_in_a_gap_closes_at_the_last_quotes_though_another_symbol_goes_on(tmp_path, lane):
    """The put expires in the gap, where a bar in the new shares would put it deep in the money."""
    before = chain_rows(DAYS[0], 400.0, expiries=[DAYS[4]])
    after = chain_rows(DAYS[6], 100.0, step=0.625, middle=100)
    closes = dict.fromkeys(DAYS, 100.0) | {DAYS[0]: 400.0}
    result = run(
        chains=chains(tmp_path / "a.csv", before, after, flat("SPY")),
        bars=write_bars(tmp_path / "XYZ.csv", closes),
        lane=lane("own", "symbols = XYZ, SPY", "dte = 4", *PUTS[:1], *PUTS[2:]),
    )
    first = next(each for each in result.trade_list if each.symbol == "XYZ")
    assert (first.exit, first.closed.date(), abs(first.pnl) < 20) == ("split", DAYS[0], True)


def test_a_position_in_spx_is_managed_when_the_weeklies_are_listed(tmp_path, lane):
    expiries = {"expiries": [DAYS[0] + timedelta(11)]}
    rows = [chain_rows(DAYS[0], 400.0, "SPX", **expiries)]
    rows += [chain_rows(DAYS[1], 425.0, root, **expiries) for root in ("SPX", "SPXW")]
    name = lane("own", "symbols = SPX", "profit_target_pct = 50", *PUTS)
    first, second = run(chains=chains(tmp_path / "a.csv", *rows), lane=name).trade_list
    assert (first.exit, first.closed.date()) == ("profit target", DAYS[1])
    assert (first.legs[0].symbol[:-15], second.legs[0].symbol[:-15]) == ("SPX", "SPXW")


def test_several_paths_of_one_underlying_are_one_history(tmp_path, lane):
    """They overlap by a day, one is before --from, and a split falls between two."""
    expiries = {"expiries": [DAYS[0] + timedelta(11)]}
    rows = [chain_rows(day, 400.0 + day.day, **expiries) for day in DAYS[:3]]
    after = chain_rows(DAYS[3], 100.0, step=0.625, middle=100, **expiries)
    parts = rows[:1], rows[1:], rows[2:], [after]
    paths = tuple(chains(tmp_path / f"{n}.csv", *part) for n, part in enumerate(parts))
    result = run(chains=paths, first=DAYS[1], lane=lane("own", "symbols = XYZ", *PUTS))
    assert (result.days, remarked(result, "split")) == (3, [DAYS[3]])
    assert (result.trade_list[0].exit, result.trade_list[0].closed.date()) == ("split", DAYS[2])


def test_a_crash_is_no_split(tmp_path, lane):
    wide = {"expiries": [DAYS[0] + timedelta(11)], "step": 10}
    rows = chain_rows(DAYS[0], 400.0, **wide), chain_rows(DAYS[1], 200.0, **wide)
    name = lane("own", "symbols = XYZ", "open_positions = 1", "width = 10", *PUTS)
    result = run(chains=chains(tmp_path / "a.csv", *rows), lane=name)
    assert remarked(result, "jump") == [DAYS[1]]
    assert result.pnl == pytest.approx(-result.trade_list[0].risk, abs=5)


def test_no_real_weekly_spread_ends_outside_its_payoff(real_data):
    path = real_data / "histories" / "spy_weekly_2014_2018.parquet"
    trades = run(chains=path, last=date(2014, 7, 31)).trade_list
    assert "settled in cash" in {each.exit for each in trades}
    assert all(-each.risk <= round(each.pnl + each.fees, 2) <= each.most for each in trades)
