import json

import numpy as np
import pytest

from console.cli.commands import run_command
from console.draw.backtest import sweep_page
from engine.analysis.backtest.changes import changes_of
from engine.analysis.backtest.heat_map import heat_maps
from engine.analysis.backtest.ranking import luck_of, ranked, setting_result
from engine.analysis.backtest.request import BacktestRequest, settings_of
from engine.analysis.backtest.summary import SweepKey
from engine.analysis.backtest.sweep import split_among_workers
from engine.common.errors import BadInput
from engine.settings.sources import read_sources
from tests.analysis.backtest.histories import run, sessions, wavy, write_timed
from tests.analysis.backtest.records import DAYS, account, made_sweep


def test_a_sweep_gives_what_each_setting_gives_alone(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("engine.analysis.backtest.sweep.cores", lambda: 2)
    days = sessions(96)
    prices = wavy(70)
    prices += wavy(26, prices[-1], -0.004)
    bars, page = write_timed(tmp_path / "spy.csv", days, prices), tmp_path / "sweep.html"
    grid = "--sweep", "rule_size_pct=1,4", "--sweep", "spot.stop_pct=0.3,8"
    given = "--bars", str(bars), "--from", str(days[30]), "--out", str(page), "--json"
    run_command(["backtest", *given, *grid])
    result = json.loads(capsys.readouterr().out)
    rows = result["sweep"]["rows"]
    assert [row["values"] for row in rows] == [["1", "0.3"], ["1", "8"], ["4", "0.3"], ["4", "8"]]
    assert len({row["later"]["pnl"] for row in rows}) == result["tried"] == 4
    best = rows.index(result["sweep"]["best"])
    for place in best, 3 - best:  # one from each worker
        row = rows[place]
        changes = dict(zip(("spot_rule_size_pct", "spot_stop_pct"), row["values"], strict=True))
        alone = run(bars=bars, first=days[30], set=changes)
        gain_usd = alone.equity[-1][1] - alone.start_equity
        assert row["earlier"]["pnl"] + row["later"]["pnl"] == pytest.approx(gain_usd)
        assert row["earlier"]["trades"] + row["later"]["trades"] == alone.trades
        if place == best:
            assert (result["pnl"], result["changed"]) == (alone.pnl, list(alone.changed))
    assert page.read_text().count(' best"') == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sweep profit_target_pct=50,500", "PROFIT_TARGET_PCT=500 .from --sweep"),
        ("--sweep profit_target=25,50", "Did you mean POUNCE_PROFIT_TARGET_PCT"),
        ("--sweep dte_max=7,9 --sweep spread.dte_max=8,10", "given twice"),
        ("--sweep dte_max=7,9 --set dte-max=8", "given twice"),
        ("--sweep dte_max=7,9 --model", "Leave out --model"),
        ("--sweep symbols=SPY,QQQ", "Run each symbol with --symbol"),
        ("--sweep dte_max=7", "is not like"),
        ("--sweep dte_max=7,7", "a value twice"),
        (" ".join(f"--sweep {key}=1,2,3,4,5,6,7,8" for key in "abc"), "512 settings"),
    ],
)
def test_a_bad_grid_is_refused_before_any_data_is_read(words, message):
    with pytest.raises(BadInput, match=message):
        run_command(["backtest", "--chains", "absent.parquet", *words.split()])


def test_a_bare_key_is_that_of_each_lane_that_uses_it(tmp_path):
    (folder := tmp_path / "home" / "strategies").mkdir(parents=True)
    (folder / "mine.toml").write_text('symbols = ["SPY"]\nstructure = "put_credit_spread"\n')

    def names(typed, *lanes):
        return list(changes_of([(typed, "5")], BacktestRequest(lanes=lanes), read_sources()))

    assert names("profit_target_pct", "mine") == ["POUNCE_MINE_PROFIT_TARGET_PCT"]
    assert names("dte_max", "mine", "spot", "spread") == ["POUNCE_MINE_DTE_MAX", "POUNCE_DTE_MAX"]
    assert names("mine.dte_max", "mine", "spread") == ["POUNCE_MINE_DTE_MAX"]
    assert names("max-qty", "mine") == ["POUNCE_MAX_QTY"]  # the account's limit


def test_settings_with_the_same_entries_go_to_the_same_worker():
    grid = [
        {"POUNCE_PROFIT_TARGET_PCT": target, "POUNCE_DTE_MAX": days}
        for target in ("25", "50", "75")
        for days in ("7", "9")
    ]
    settings = [settings_of(BacktestRequest(changes=each), {}) for each in grid]
    assert split_among_workers(settings, 2) == [[0, 2, 4], [1, 3, 5]]
    assert split_among_workers(settings[:2], 8) == [[0], [1]]


def test_the_later_days_have_no_say_in_the_ranking():
    early, noise = np.arange(len(DAYS)) < 500, np.random.default_rng(0).normal(0, 20, len(DAYS))
    gains_usd = np.where(early, 1, 9), np.where(early, 3, -9), np.where(early, 2, 0)
    tried = [setting_result(account(noise + each)) for each in gains_usd]
    sweep = ranked([SweepKey("dte", ("1", "2", "3"))], tried, DAYS)
    assert (sweep.best, sweep.later_rank, sweep.later_from) == (sweep.rows[1], 3, DAYS[500])
    assert sweep.rows[1].later.pnl == pytest.approx(noise[500:].sum() - 9 * 250, abs=0.02)


def test_a_true_edge_is_told_from_luck_and_the_best_of_many_without_one_is_not():
    lucky, real = made_sweep(5, 5).sweep, made_sweep(5, 5, edges={7: 8}).sweep
    assert lucky.luck.chance > 0.05 and "more than luck" not in " ".join(lucky.findings)
    assert (real.best, real.later_rank) == (real.rows[7], 1)
    assert max(real.luck.chance, real.later_luck.chance) < 0.01


def test_with_no_edge_luck_is_ruled_out_about_one_time_in_twenty():
    """The returns are a seller's: small gains, and rare losses that hit most settings at once."""
    random = np.random.default_rng(0)

    def seller(*shape):
        losses = (random.random(shape) < 0.02) * random.exponential(1, shape)
        return 0.02 - losses + random.normal(0, 0.08, shape)

    chances = [luck_of(seller(1000, 1) + seller(1000, 10) / 2, 252).chance for _ in range(200)]
    assert 0.01 < np.mean(np.array(chances) < 0.05) < 0.1 and 0.4 < np.median(chances) < 0.6


def test_settings_that_trade_alike_count_as_one_try():
    returns = np.random.default_rng(0).normal(0, 1, (1008, 50))
    one, copies, apart = (luck_of(x, 252) for x in (returns[:, :1], returns[:, [0] * 50], returns))
    assert one == copies and abs(one.median) < 0.1
    assert apart.median == pytest.approx(2.2 / 4**0.5, abs=0.15)  # the highest of 50 normal draws


def test_a_key_that_changes_nothing_is_named():
    first, second = (setting_result(account(np.resize([3, -n], len(DAYS)))) for n in (1, 2))
    keys = SweepKey("dte", ("1", "2")), SweepKey("qty", ("1", "2"))
    findings = ranked(keys, [first, first, second, second], DAYS).findings
    assert [each.split()[0] for each in findings if "no difference" in each] == ["qty"]


def test_a_sweep_that_never_traded_ranks_nothing():
    tried = [setting_result(account(np.zeros(len(DAYS))))] * 2
    sweep = ranked([SweepKey("dte", ("1", "2"))], tried, DAYS)
    assert sweep.luck is None and "nothing to rank" in sweep.findings[0]


@pytest.mark.parametrize(
    ("sizes", "rows", "columns"),
    [((4,), 4, 1), ((3, 4), 3, 4), ((2, 3, 2), 6, 2), ((4, 7, 2), 7, 2)],
)
def test_a_heat_map_of_any_keys_shows_the_best_and_reads_without_colour(sizes, rows, columns):
    result = made_sweep(*sizes)
    earlier, _ = heat_maps(result, result.sweep, 25)
    cells = sorted((cell for _, row in earlier.rows for cell in row), key=lambda cell: cell.sharpe)
    assert (len(earlier.rows), len(cells)) == (rows, rows * columns)
    shades = [cell.shade for cell in cells]
    assert shades == sorted(shades) and (shades[0], shades[-1]) == (0, 4) and cells[-1].is_best
    text = "".join(span for line in sweep_page(result, result.sweep, 80) for span, _ in line)
    assert f"█{cells[-1].text}◀" in text
