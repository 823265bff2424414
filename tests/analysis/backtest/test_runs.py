import json
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from console.cli.commands import run_command
from engine.analysis.backtest.compare import compare
from engine.analysis.backtest.store import Store
from engine.api import registry
from engine.common.errors import BadInput
from engine.simulator.simulator import OPENING_DAY
from tests.analysis.backtest.histories import (
    FIRST,
    remarked,
    run,
    sessions,
    wavy,
    write_bars,
    write_chains,
    write_timed,
)
from tests.analysis.backtest.records import made_sweep
from tests.http_stub import STALL, http_stub
from tests.research.scripted import Model, add, researching, settle
from tests.rig import running, virtual

OPEN = {"rationale": "Up.", "action": "open", "conviction": 1, "side": "buy", "notional_usd": 700}
OPINION = {"reasoning": "No.", "concerns": [], "verdict": "veto", "confidence": 1}


@pytest.fixture
def files(tmp_path):
    spots = {FIRST: 400.0}
    bars = write_bars(tmp_path / "bars.csv", spots)
    return {"chains": write_chains(tmp_path / "chains", spots), "bars": bars}


@pytest.fixture
def spot(tmp_path):
    days = sessions(32)
    return {"bars": write_timed(tmp_path / "a.csv", days, wavy(32)), "first": days[-1]}


def test_runs_are_stored_apart_and_listed_shown_and_compared(files, tmp_path, capsys):
    def said(*words):
        run_command(["backtest", *map(str, words)])
        return capsys.readouterr().out

    given = "--chains", files["chains"], "--bars", files["bars"]
    first = json.loads(said(*given, "--json"))
    assert (first["days"], first["decisions"], first["trades"]) == (1, 1, 1) and first["pnl"] < 0
    assert "approved at once" in said(*given, "--set", "max-qty=1")
    assert [each["id"] for each in json.loads(said("list", "--json"))] == [2, 1]
    assert json.loads(said("show", 1, "--json")) == first
    assert "MAX_QTY=1" in said("list") and "open at the end" in said("show", 2)
    compared = said("compare", 1, 2)
    assert "POUNCE_MAX_QTY" in compared and "too few trades to tell" in compared
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["backtests"]
    with pytest.raises(BadInput, match="no run 3"):
        said("show", 3)


def test_a_difference_is_called_only_with_enough_trades_that_show_it(files):
    base = run(**files)

    def ended(pnl, count):
        trade = replace(base.trade_list[0], pnl=pnl, risk=100, most=50)
        weeks = (trade.opened + timedelta(weeks=week) for week in range(count))
        return replace(base, trade_list=tuple(replace(trade, opened=w, closed=w) for w in weeks))

    def verdict(first, second, count):
        return compare(ended(first, count), ended(second, count)).on_risk_difference.verdict

    assert [verdict(-30, 30, 5), verdict(-30, 30, 40)] == ["too_few", "above"]
    assert [verdict(30, -30, 40), verdict(10, 11, 40)] == ["below", "unclear"]
    assert compare(ended(10, 40), ended(10, 40)).on_risk_difference is None


def test_the_api_answers_for_stored_runs(files, tmp_path):
    result = run(**files)
    (folder := tmp_path / "home" / "demo").mkdir()

    @virtual
    async def asked():
        async with running(folder, lanes=()) as rig:
            return (
                await rig.call(registry.BACKTEST_LIST),
                await rig.call(registry.BACKTEST_SHOW, id=1),
                await rig.call(registry.BACKTEST_COMPARE, first=1, second=1),
            )

    [listed], shown, compared = asked()
    assert (listed.pnl, shown, compared.changes) == (result.pnl, result, ())


def test_a_damaged_run_is_named_and_hides_no_other(files, tmp_path):
    run(**files), run(**files)
    (tmp_path / "home" / "backtests" / "1" / "run.json").write_text("{")
    store = Store(tmp_path / "home")
    assert [each.id for each in store.summaries()] == [2]
    with pytest.raises(BadInput, match="cannot be read"):
        store.run(1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: body.update(ran_at="0001-01-01T00:00:00Z"),
        lambda body: body["sweep"]["rows"].pop(),
        lambda body: body["sweep"]["keys"].clear(),
    ],
)
def test_a_stored_run_whose_time_or_grid_is_impossible_is_refused(tmp_path, damage):
    (store := Store(tmp_path)).add(made_sweep(2, 2))
    path = tmp_path / "backtests" / "1" / "run.json"
    damage(body := json.loads(path.read_text()))
    path.write_text(json.dumps(body))
    with pytest.raises(BadInput, match="cannot be read"):
        store.run(1)


def answer(request):
    fields = json.loads(request.body)["response_format"]["json_schema"]["schema"]["properties"]
    reply = OPEN if "action" in fields else OPINION | dict.fromkeys({"keep_pct"} & set(fields))
    return 200, {"choices": [{"message": {"content": json.dumps(reply)}}]}


@pytest.fixture
def model(monkeypatch):
    with http_stub(answer) as stub:
        monkeypatch.setenv("POUNCE_LLM_MODEL", "stub")
        monkeypatch.setenv("POUNCE_LLM_BASE_URL", stub.url)
        yield stub


def test_a_configured_model_is_asked_only_when_the_run_says_so(spot, model):
    assert (run(**spot).proposer, model.seen) == ("rules", [])
    asked = run(**spot, model=True)
    [trade] = asked.trade_list
    assert (asked.model_requests, len(model.seen)) == (1, 1)
    assert 600 < trade.qty * trade.entry_price <= 700
    assert any("seen this period in training" in line for line in asked.overrides)
    reviewed = run(**spot, model=True, set={"desk_lanes": "spot"})
    assert (reviewed.outcomes, reviewed.trades) == ({"vetoed": 1}, 0)
    assert [each.name for each in compare(asked, reviewed).changes] == ["POUNCE_DESK_LANES"]


def test_a_model_reads_only_the_research_that_had_been_written_by_then(tmp_path, model):
    @virtual
    async def write():
        async with researching(tmp_path, Model()) as rig:
            await add(rig, "Margins are widening.")
            await settle(rig)
            await rig.ledger.flush()

    write()  # at 10:00, after that day's bar had opened
    days = [*sessions(30, date(2026, 4, 24)), OPENING_DAY, OPENING_DAY + timedelta(1)]
    bars = write_timed(tmp_path / "a.csv", days, wavy(32))
    run(bars=bars, first=OPENING_DAY, model=True, research=tmp_path / "ledger.db")
    prompts = [json.loads(each.body)["messages"][1]["content"] for each in model.seen]
    assert ["Margins are widening" in each for each in prompts[:2]] == [False, True]


def test_a_spent_cap_and_a_silent_model_make_no_trade_and_are_reported(spot, model):
    capped = run(**spot, model=True, set={"llm_tokens_per_day": 100})
    assert not model.seen
    model.answer = lambda _: STALL
    silent = run(**spot, model=True, set={"llm_timeout_s": 0.05})
    for result in (capped, silent):
        assert (result.trades, remarked(result, "model")) == (0, [spot["first"]])
        assert "no usable answer" in result.finding
