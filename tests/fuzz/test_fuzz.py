import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
from msgspec.structs import replace

from console.actions import load_keymap
from console.cli import main
from engine.analysis.backtest.store import Store
from engine.common.errors import BadInput, PounceError
from engine.common.figures import UNKNOWN, new_york
from engine.common.home import AccountFolder
from engine.settings.lanes import Switches
from tests.analysis.backtest.records import made_run
from tests.fuzz.files import MARKET_FILES, OTHER_FILES
from tests.fuzz.replies import REPLIES, plugin_replies
from tests.fuzz.running import RUNNING
from tests.fuzz.stored import STORED, close_all_after
from tests.fuzz.text import TEXT
from tests.rig import virtual

_SEEDS = {
    **dict.fromkeys((*MARKET_FILES, *TEXT[:3]), 200),
    **dict.fromkeys((*TEXT[3:], *REPLIES), 20),
    **dict.fromkeys(OTHER_FILES, 5),
    **dict.fromkeys(RUNNING[:2], 4),
    **dict.fromkeys((*RUNNING[2:], *STORED), 1),
    plugin_replies: 130,
}


@pytest.mark.parametrize("target", _SEEDS)
def test_damaged_input_is_read_or_refused_and_never_crashes(target, tmp_path):
    for seed in range(_SEEDS[target]):
        (folder := tmp_path / str(seed)).mkdir()
        target(random.Random(seed), folder)


@virtual
async def test_an_engine_starts_paused_on_damaged_history_and_closes_its_positions(tmp_path):
    def damage(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(
                "DROP TRIGGER notes_no_UPDATE; UPDATE notes SET added_at = '2999';"
                "UPDATE state SET body = '{'; UPDATE trials SET body = '[]';"
                "UPDATE positions SET body = '{' WHERE closed_at IS NOT NULL"
            )

    rig = await close_all_after(damage, tmp_path)
    assert rig.engine.latches.read().keys() >= {"pause", "shadow"}
    assert "It is damaged" in rig.engine.journal.alarms["damaged-rows"].text
    assert not any(rig.book.holdings.values()) and not rig.ledger.problem


@pytest.mark.parametrize("damage", [{"start_equity": 0}, {"trades": 10**400}, {"pnl": 1e300}])
def test_a_stored_backtest_with_an_impossible_figure_is_refused_by_name(tmp_path, damage):
    stored = Store(tmp_path).add(replace(made_run("quotes"), **damage))
    with pytest.raises(BadInput, match=r"run\.json cannot be read"):
        Store(tmp_path).run(stored.id)


@pytest.mark.parametrize("at", ["0001-01-01T00:00Z", "9999-12-31T23:59-12:00"])
def test_a_time_at_either_end_of_the_calendar_is_shown_as_unknown(at):
    assert new_york(datetime.fromisoformat(at)) == UNKNOWN


def test_files_that_are_nested_too_deep_are_refused_by_name(tmp_path):
    account, deep = AccountFolder(tmp_path), "[" * 3000 + "]" * 3000
    for path in account.card_path, account.switches:
        path.write_text(f'{{"deep": {deep}}}')
    (tmp_path / "keys.toml").write_text(f"approve = {deep}")
    with pytest.raises(PounceError, match=r"account\.json"):
        account.read_card()
    with pytest.raises(BadInput, match=r"lanes\.json"):
        Switches.read(account.switches)
    with pytest.raises(BadInput, match=r"keys\.toml"):
        load_keymap(tmp_path, read_only=False)


def test_a_path_in_the_home_of_no_user_is_refused(capsys, monkeypatch):
    assert main(["data", "import", "~nobody_here/chains"]) == BadInput.exit_code
    monkeypatch.setenv("POUNCE_HOME", "~nobody_here/pounce")
    assert main(["data", "list"]) == BadInput.exit_code
    assert capsys.readouterr().err.count("~nobody_here is no user's home folder") == 2


def test_a_case_that_runs_into_a_cap_is_a_fault_with_its_seed():
    """In another process, since one that has threads must not fork."""
    script = """
import re
from tests.fuzz.caps import MEMORY_BYTES, fuzz
[large] = fuzz(lambda *_: bytes(MEMORY_BYTES), 7, seconds=0)
[endless] = fuzz(lambda *_: re.match("(a*)*b", "a" * 99), 8, seconds=0, case_s=0.1)
print(large.seed, large.fault, endless.seed, endless.fault)
"""
    command, root = (sys.executable, "-c", script), Path(__file__).parents[2]
    said = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    assert said == "7 MemoryError() 8 it took over 0.1 s\n"
