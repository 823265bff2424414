"""A user's own strategy file is backtested and scored as a built-in one is."""

import json

import pytest

from console.cli.commands import run_command
from engine.common.errors import BadInput
from tests.analysis.backtest.histories import (
    FIRST,
    sessions,
    wavy,
    write_bars,
    write_chains,
    write_timed,
)
from tests.rig import running, virtual
from tests.scorecard.scoring import card, declined

PUTS = 'symbols = ["SPY"]\nstructure = "put_credit_spread"\nwidth = 5\n'


@pytest.fixture
def backtest(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("POUNCE_FUNDS", "XYZ")

    def backtest(name, text, *words):
        (folder := tmp_path / "home/strategies").mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.toml").write_text(text)
        run_command(["backtest", "--lane", name, "--json", *map(str, words)])
        return json.loads(capsys.readouterr().out)

    return backtest


@pytest.fixture
def chains(tmp_path):
    spots = {FIRST: 400.0}
    bars = write_bars(tmp_path / "bars.csv", spots)
    return "--chains", write_chains(tmp_path / "chains", spots), "--bars", bars


def width_of(result):
    [trade] = result["trade_list"]
    short, long = (int(leg["symbol"][-8:]) / 1000 for leg in trade["legs"])
    return abs(short - long)


def test_a_file_is_backtested_by_its_own_keys_and_set_overrides_one(backtest, chains):
    plain = backtest("weekly", PUTS, *chains)
    assert (plain["lane"], width_of(plain)) == ("weekly", 5)
    assert plain["trade_list"][0]["title"].endswith(" P")
    narrow = backtest("weekly", PUTS, *chains, "--set", "weekly.width=2.5")
    assert width_of(narrow) == 2.5
    assert narrow["settings"]["POUNCE_WEEKLY_WIDTH"] == "2.5"


def test_a_backtest_takes_what_config_set_changed_unless_set_says_otherwise(
    backtest, chains, tmp_path
):
    (account := tmp_path / "home/PA1").mkdir(parents=True)
    (account / "account.json").write_text("{}")
    (account / "limits.env").write_text("POUNCE_WEEKLY_WIDTH=2.5\nPOUNCE_GONE_DTE=30\n")
    assert width_of(backtest("weekly", PUTS, *chains)) == 2.5
    assert width_of(backtest("weekly", PUTS, *chains, "--set", "width=5")) == 5
    with pytest.raises(BadInput, match="no account PA2"):
        backtest("weekly", PUTS, *chains, "--account", "PA2")


@pytest.mark.parametrize("change", ["weekly.widht=2", "monthly.width=2", "weekly.width=wide"])
def test_a_change_to_no_key_or_to_a_bad_value_is_refused(backtest, chains, change):
    with pytest.raises(BadInput, match=r"(?i)wid"):
        backtest("weekly", PUTS, *chains, "--set", change)


def test_a_spot_file_is_backtested_on_bars_at_its_own_size(backtest, tmp_path):
    days = sessions(32)
    given = "--bars", write_timed(tmp_path / "a.csv", days, wavy(32)), "--from", days[-1]
    text = 'symbols = ["SPY"]\nstructure = "spot"\nrule_size_pct = 1\n'
    [trade] = backtest("shares", text, *given)["trade_list"]
    assert trade["qty"] == 1000 // trade["entry_price"] > 1


@virtual
async def test_the_scorecard_follows_a_files_declined_trade_by_its_own_exits(tmp_path):
    keys = {"symbols": ["SPY"], "structure": "put_credit_spread", "stop_loss_pct": 35}
    async with running(tmp_path, lanes=("weekly",), files={"weekly": keys}) as rig:
        trade = await declined(rig)
        await rig.ledger.flush()
        [row] = (await card(rig, lane="weekly")).fates
    assert trade.position.exit_plan.stop_loss_pct == 35
    assert (row.fate, row.open) == ("declined", 1)
