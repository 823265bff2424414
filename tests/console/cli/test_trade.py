"""`trade`, `roll`, `close`, `exits` and `adopt`, typed at a real engine on the simulator."""

import json
import re
from contextlib import closing
from datetime import date

import pytest

from console.cli import main, operate
from console.cli.trade import expiry_of
from engine.api import registry as r
from engine.common.errors import BadInput
from tests.console.managed import condor_beside_holdings
from tests.console.seeded import SeededEngine


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    def run(line, code=0):
        assert main(line.split()) == code, capsys.readouterr()
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in line else out + err

    with closing(SeededEngine(condor_beside_holdings, tmp_path)) as run.engine:
        monkeypatch.setattr(operate.remote, "attach", lambda *_: run.engine)
        yield run


def test_a_trade_is_typed_loosely_and_parks_or_fails(shell):
    loose = "trade qqq --dte 18d Put-Credit-Spread --short-delta 16 --width $5"
    view = shell(f"{loose} --preview --json")
    assert abs(view["short_delta"] - 0.16) < 0.03 and not shell("parked --json")
    exact = shell(f"{loose} --preview").rpartition("These exact legs: ")[2]
    made = shell(f"{exact} --limit $0.40 --json")
    [parked] = shell("parked --json")
    assert (made["id"], made["status"]) == (parked["id"], "parked")
    assert [leg["symbol"] for leg in parked["legs"]] == view["sell"] + view["buy"]
    assert parked["trade"]["worst_price"] == -0.4
    shell("pause")
    assert shell(f"{loose} --json", code=1)["status"] == "denied"
    for wrong in "trade SPY", f"{loose} --limit nan", f"{loose} --qty 0", "roll 1 --credit -1":
        shell(wrong, code=2)


def test_a_roll_counts_the_whole_position_and_denying_it_changes_nothing(shell):
    best, *rest = shell("roll 1 --choices --json")
    assert best["trade"]["roll"]["opens"] in shell("roll 1 --choices").splitlines()[2]
    expiry = date.fromisoformat(max(each["expiry"] for each in rest))
    said = shell(f"roll 1 --expiry {expiry:%d%b} --strikes -1 --debit 0,30")
    [parked] = shell("parked --json")
    assert f"`approve {parked['id']}`" in said
    held = shell("positions --json")[0]
    credit = -held["entry_price"] - 0.30
    roll = parked["trade"]["roll"]
    sold = (leg["symbol"] for leg in parked["legs"] if leg["side"] == "sell")
    [short_put] = (int(each[-8:]) / 1000 for each in sold if f"{expiry:%y%m%d}P" in each)
    assert roll["total_credit"] == pytest.approx(credit * 200)
    assert roll["break_evens"][0] == pytest.approx(short_put - credit, abs=0.006)
    assert "stays as it is" in shell(f"deny {parked['id']}")
    assert shell("positions --json")[0]["state"] == "open"


def test_exits_and_a_close_at_a_limit_ask_first(shell):
    def value(key):
        return next(x["value"] for x in shell("exits 1 --json")["keys"] if x["key"] == key)

    shell("exits 1 profit_target_pct=50%", code=1)
    shell("exits 1 profit_target_pct 50 --yes", code=2)
    assert value("profit_target_pct") == ""
    shell("exits 1 --yes profit_target_pct=50% exit_dte=5d")
    assert (value("profit_target_pct"), value("exit_dte")) == ("50", "5")
    shell("exits 1 --yes long_strike_stop=on")
    assert value("long_strike_stop") == "true"
    assert re.search(r"long_strike_stop +on ", shell("exits 1"))
    shell("exits 1 --manual --yes")
    assert value("exit_dte") == ""
    assert "the puts of #1" in shell("close 1 --side Puts --limit .05 --yes")
    assert shell("positions --json")[0]["state"] == "closing"
    shell("close 1 --cancel")
    assert shell("positions --json")[0]["state"] == "open"


def test_adopt_shows_the_plan_and_takes_only_what_is_named(shell):
    def owned():
        return [x.title.split()[0] for x in shell.engine.call(r.POSITIONS, r.Nothing()) if x.id]

    assert "shares are kept" in shell("adopt f", code=1)
    shell("adopt msft --yes", code=2)
    assert len(owned()) == 1
    shell("adopt f --yes")
    assert len(owned()) == 2
    assert [each["lane"] for each in shell("adopt --preview --json")] == ["spread"]
    holdings = shell.engine._rig.sim.book.holdings
    holdings |= {symbol: qty // 2 for symbol, qty in holdings.items() if symbol.startswith("SPY")}
    assert shell("adopt qqq --yes --json", code=1)["complete"] is False
    assert len(owned()) == 3
    assert shell("adopt --drift --yes --json")["complete"] is True


def test_an_expiry_is_read_as_people_write_it():
    today = date(2026, 6, 8)
    ways = "2026-07-17|7/17|17/7|17 Jul|Fri July 17th, 2026|17JUL26|260717|20260717|7/17/26"
    assert {expiry_of(each, today) for each in ways.split("|")} == {date(2026, 7, 17)}
    assert (expiry_of("15 jan", today), expiry_of("7/8", today)) == (
        date(2027, 1, 15),
        date(2026, 7, 8),
    )
    for wrong in "", "soon", "31 Feb", "17", "717":
        with pytest.raises(BadInput):
            expiry_of(wrong, today)
