"""The command line against a real control server that answers from fixed views."""

import asyncio
import io
import json
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from console.cli import main
from console.cli.commands import build_parser
from console.cli.options import parse_run
from console.cli.show.by_type import SHOW
from engine.api import registry
from engine.api.discovery import claim
from engine.api.server import ControlServer
from engine.api.views import Done
from engine.common.home import account_folder
from engine.simulator.scenarios import SCENARIOS
from tests.console import scenes
from tests.ports import free_port

ANSWERS = {
    "status": scenes.STATUS,
    "board": scenes.HALTED,
    "parked": [scenes.PARKED],
    "positions": [scenes.HELD, scenes.FOREIGN],
    "position": scenes.POSITION,
    "gates": scenes.BUSY.gates,
    "why": [scenes.WHY],
    "config": scenes.SETTINGS,
    "chain": scenes.CHAIN,
    "decisions": scenes.DECISIONS,
    "decision": scenes.DETAIL,
    "orders": scenes.ORDERS,
    "audit": scenes.EVENTS,
    "recap": scenes.RECAP,
    "propose": [scenes.DETAIL],
}
PARKED = str(scenes.PARKED.id)


@pytest.fixture
async def engine(tmp_path, capsys):
    engine = SimpleNamespace(answers=dict(ANSWERS), commands=[], switch_was_set=None)
    engine.folder = account_folder(tmp_path / "home", "PA1")
    engine.folder.prepare()

    async def call(capability, args):
        if capability.name in engine.answers:
            return engine.answers[capability.name]
        if capability is registry.RESUME and not args.confirmed:
            raise registry.NeedsConfirmation("Entries will run again.", "resume")
        engine.switch_was_set = engine.folder.kill_switch.is_set
        engine.commands.append(args)
        return Done("Done.")

    async def run(*argv):
        code = await asyncio.to_thread(main, argv)
        return code, *capsys.readouterr()

    engine.run = run
    server = ControlServer()
    with claim("PA1", engine.folder) as me:
        async with server.serving(call):
            me.publish(server.url, server.token)
            engine.url, engine.token = server.url, server.token
            yield engine


@pytest.fixture
def types(monkeypatch):
    class Keyboard(io.StringIO):
        def isatty(self):
            return True

    return lambda keys: monkeypatch.setattr("sys.stdin", Keyboard(keys))


def test_every_result_in_the_registry_can_be_shown():
    typed = set(registry.REGISTRY.values()) - {registry.TRADE_STEPS}  # the console's keys
    typed -= {registry.DOCTOR_ORDER, registry.DOCTOR_CANCEL}  # steps of `doctor --trade`
    typed -= {each for each in typed if each.name.startswith("backtest_")}  # read from their files
    assert set(SHOW) <= {each.result for each in typed}
    assert all(each.result in SHOW or hasattr(each.result, "lines") for each in typed)


async def test_each_query_is_a_table_or_one_json_document_and_names_its_account(engine):
    for name in ANSWERS:
        argv = (name, "1") if name in ("position", "decision", "recap") else (name,)
        code, out, _ = await engine.run(*argv)
        assert (code, out.splitlines()[0]) == (0, "Account PA1 (paper)")
        assert len(out.splitlines()) > 2
        assert "None" not in out
        code, out, err = await engine.run(*argv, "--json")
        assert (code, err) == (0, "Account PA1 (paper)\n")
        assert json.loads(out)


async def test_what_a_model_says_stays_text(engine):
    nasty = "\x1b[2J\x9b\u202e[/b]\nforged " + "売" * 500
    engine.answers["decisions"] = [replace(scenes.DECISIONS[0], title=nasty, reason=nasty)]
    engine.answers["decision"] = replace(scenes.DETAIL, thesis=nasty, raw_reply=nasty)
    for argv in (["decisions"], ["decisions", "--json"], ["decision", "1"]):
        _, out, _ = await engine.run(*argv)
        assert "[/b]" in out
        assert not re.search("[\x1b\x9b\u202e]|^forged", out, re.MULTILINE)


async def test_approve_shows_the_order_and_hands_back_its_terms(engine, types, monkeypatch):
    monkeypatch.setenv("LOGNAME", "alice")
    types("y\n")
    code, out, _ = await engine.run("approve", PARKED, "--qty", "1", "--why", "fine")
    assert code == 0
    assert f"#{PARKED}: SELL 1 × {scenes.TRADE.title}" in out
    assert all(leg.symbol in out for leg in scenes.PARKED.legs)
    terms = {"id": scenes.PARKED.id, "terms": scenes.PARKED.terms, "qty": 1}
    assert engine.commands == [registry.Approve(**terms, actor="alice via cli", why="fine")]


@pytest.mark.parametrize(
    ("argv", "keys"),
    [
        (["approve", PARKED], "\n"),
        (["approve", PARKED], ""),
        (["approve", PARKED, "--qty", "999", "--yes"], ""),
        (["approve", "999", "--yes"], ""),
        (["resume"], "y\n"),
    ],
)
async def test_nothing_is_done_without_the_right_answer(engine, types, argv, keys):
    types(keys)
    assert (await engine.run(*argv))[0] == 1
    assert engine.commands == []


async def test_with_no_terminal_a_confirmation_is_refused_even_if_piped_in(engine, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("resume\n"))
    code, _, err = await engine.run("resume")
    assert (code, engine.commands) == (1, [])
    assert "Add --yes" in err


async def test_the_typed_word_or_yes_confirms(engine, types):
    types("resume\n")
    for argv in (["resume"], ["resume", "--yes"], ["--yes", "--account", "PA1", "resume"]):
        assert (await engine.run(*argv))[0] == 0
    assert [args.confirmed for args in engine.commands] == [True] * 3


async def test_kill_sets_the_switch_before_it_calls_and_broken_settings_cannot_stop_it(
    engine, tmp_path
):
    (tmp_path / ".env").write_text('POUNCE_SHADOW="')
    code, out, _ = await engine.run("kill", "--why", "news", "--json")
    assert (code, json.loads(out)) == (
        0,
        [{"account": "PA1", "complete": True, "message": "Done."}],
    )
    assert engine.switch_was_set
    assert (await engine.run("status"))[0] == 0
    assert engine.folder.kill_switch.reason.endswith("via cli: news")


async def test_kill_halts_every_engine_unless_one_is_named(engine, tmp_path):
    demo = account_folder(tmp_path / "elsewhere", "demo")
    demo.prepare()
    with claim("SIM-DEMO", demo):
        await engine.run("kill", "--account", "PA1")
        assert not demo.kill_switch.is_set
        await engine.run("kill")
        assert demo.kill_switch.is_set


async def test_a_kill_through_a_tunnel_fails_while_an_order_is_still_open(engine, monkeypatch):
    engine.answers["kill"] = Done("Halted. Still open, and being cancelled: a1.", complete=False)
    monkeypatch.setenv("POUNCE_API_URL", engine.url)
    monkeypatch.setenv("POUNCE_API_TOKEN", engine.token)
    monkeypatch.setattr("console.cli.kill.running_engines", list)  # It is on another machine.
    code, out, _ = await engine.run("kill", "--json")
    assert (code, [each["complete"] for each in json.loads(out)]) == (1, [False])


def test_an_engine_that_does_not_answer_is_named_by_its_process(tmp_path, capsys):
    with claim("PA1", account_folder(tmp_path / "home", "PA1")) as me:
        me.publish(f"http://127.0.0.1:{free_port()}", "token")
        assert main(["status"]) == 3
    assert f"`kill -9 {me.pid}`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("argv", "code", "says"),
    [
        (["status"], 3, "No engine is running"),
        (["kill"], 3, "No engine is running"),
        (["decisions"], 3, "No engine is running"),
        (["staus"], 2, "Did you mean `status`?"),
        (["strategy", "zap"], 2, "Choose from new, list,"),
        (["replay"], 3, "no account has a ledger yet"),
        (["approve"], 2, "required"),
        (["approve", "1" * 30], 2, "not a whole number"),
        (["chain", "--expiry", "Friday"], 2, "not a date like"),
        (["shadow", "maybe"], 2, "on or off"),
        (["pause", "--why", "x" * 501], 2, "500 characters"),
        (["kill", "--flat"], 2, "--flat"),
        (["--demo", "status"], 2, "do not go with status"),
        (["--speed", "nan"], 2, "not a number from"),
        (["--no-ui", "--read-only"], 2, "not allowed with"),
        (["--bars", "b.csv"], 2, "needs --chain"),
        (["--chain", "missing.csv"], 2, "missing.csv"),
        ([], 2, "needs a terminal"),
        (["scan", "missing.csv"], 2, "missing.csv"),
        (["scan", "SPY"], 2, "needs paper keys"),
        (["scan", "x.csv", "--dte", "9-2"], 2, "like 2-14"),
        (["scan", "x.csv", "--rate", "4"], 2, "0.04 or 4%"),
    ],
)
def test_a_mistake_is_a_line_or_two_and_an_exit_code(capsys, argv, code, says):
    assert main(argv) == code
    out, err = capsys.readouterr()
    assert says in err
    assert (out, err.count("\n")) in (("", 1), ("", 2))


def test_config_with_no_engine_shows_what_one_would_start_with(capsys, monkeypatch):
    monkeypatch.setenv("POUNCE_DTE_MAX", "9")
    assert main(["config"]) == 0
    assert re.search(r"POUNCE_DTE_MAX +9 \(from environment; default 14\)", capsys.readouterr().out)


def test_help_names_every_scenario_and_every_command(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    out = capsys.readouterr().out
    assert all(name in out for name in SCENARIOS)
    assert all(f"\n  {name.partition('_')[0]} " in out for name in registry.REGISTRY)


@pytest.mark.parametrize("command", ["doctor", "accounts", "init", "mcp", "status", "replay"])
def test_a_script_may_pass_yes_to_any_command(command):
    assert build_parser([command]).parse_args([command, "--yes"]).yes


def test_a_seed_of_zero_is_a_seed():
    assert parse_run(["--seed", "0"]).options.shapes_demo


def test_scan_ranks_a_real_chain(real_data, capsys):
    chain = str(real_data / "chains" / "cboe_spy_2025-05-16.csv")
    assert main(["scan", chain, "--top", "3", "--dte", "7", "--max-width", "2", "--json"]) == 0
    scan = json.loads(capsys.readouterr().out)
    assert (scan["underlying"], len(scan["spreads"])) == ("SPY", 3)
    assert {each["expiry"] for each in scan["spreads"]} == {"2025-05-23"}
    assert main(["scan", chain, "--top", "1", "--dte", "7", "--max-width", "1"]) == 0
    assert re.search(r"--bars FILE.*\n.*--dte \d+-\d+ takes them in", capsys.readouterr().out)
    assert all(abs(each["short"] - each["long"]) <= 2 for each in scan["spreads"])
