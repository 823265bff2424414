"""Moving about, the history, the mouse, and losing the engine."""

import subprocess
import sys
import threading

from msgspec.structs import replace

from console import feed
from console.actions import ACTIONS, OPERATE, RESEARCH
from console.commands import Commands
from console.panes import TITLES
from console.widgets.tabs import TABS
from engine.common.errors import BadInput, PounceError
from tests.console import scenes
from tests.console.scenes import BUSY

LONG_LOG = [scenes.decision(n, 1000 - n, "denied", f"idea {n}.", "No.") for n in range(350, 0, -1)]


async def test_every_action_has_a_handler_and_a_line_in_the_help(opened):
    async with opened((200, 80)) as driver:
        await driver.press("?")
        for name in (each.name for each in ACTIONS if each.group in (OPERATE, RESEARCH)):
            assert hasattr(Commands, name)
        assert set(driver.screen.handlers) == {action.name for action in ACTIONS}
        assert all(action.summary in driver.text for action in ACTIONS)


async def test_scrolling_reaches_the_oldest_decision_with_each_row_once(engine, opened):
    engine.answers["decisions"] = LONG_LOG
    async with opened() as driver:
        for key in "5GGGG":
            await driver.press(key)
        assert "idea 1." in driver.text
        assert driver.screen.decisions.rows == LONG_LOG


async def test_the_log_follows_new_rows_at_the_top_and_holds_still_further_down(engine, opened):
    def add(number):
        row = scenes.decision(number, 0, "denied", f"idea {number}.", "No.")
        engine.answers["decisions"] = [row, *engine.answers["decisions"]]
        engine.publish(replace(BUSY, log_version=number))

    engine.answers["decisions"] = LONG_LOG
    async with opened() as driver:
        log = driver.screen.decisions
        await driver.press("5", "j")
        add(351)
        await driver.until(lambda: log.rows[0].id == 351)
        assert log.selection().id == 349
        await driver.press(*"j" * 40)
        add(352)
        await driver.until(lambda: driver.app.feed.board.log_version == 352)
        await driver.settle()
        assert (log.rows[0].id, log.selection().id) == (351, 309)
        await driver.press("g")
        await driver.sees("idea 352.")


async def test_the_filter_finds_rows_that_were_never_loaded_and_escape_clears_it(engine, opened):
    engine.answers["decisions"] = LONG_LOG
    async with opened() as driver:
        await driver.press("/", *"idea 7.", "enter")
        assert [row.id for row in driver.screen.decisions.rows] == [7]
        await driver.press("/", "x", "enter")
        assert "Nothing in the whole history matches" in driver.text
        await driver.press("escape")
        assert "idea 350." in driver.text


async def test_the_matrix_opens_the_column_of_the_selected_parked_trade(engine, opened):
    other = replace(BUSY.gates[0], id=42, gates=scenes.CLAMPED)
    both = (scenes.PARKED, scenes.OTHER_PARKED)
    engine.publish(replace(BUSY, parked=both, gates=(BUSY.gates[0], other, *BUSY.gates[1:])))
    async with opened() as driver:
        assert "4 → 2" not in driver.text
        await driver.press("j")
        assert "4 → 2" in driver.text


async def test_the_mouse_picks_tabs_rows_details_and_answers(engine, opened):
    async with opened() as driver:
        await driver.click("QQQ 19 Jun 531/536 C")
        assert driver.screen.positions.selection().id == 36
        await driver.click("ABSTAINED", times=2)
        assert "Decision #35" in driver.text
        await driver.click("Orders")
        assert "Broker says" in driver.text
        await driver.click("Parked")
        await driver.click("approve", times=2)
        assert not engine.commands
        await driver.click("send 4")
        assert engine.commands[0][0] == "approve"


async def test_zoom_fills_the_screen_with_one_pane_and_escape_returns(opened):
    async with opened() as driver:
        await driver.press("4", "z")
        assert "Max loss" not in driver.text
        await driver.press("escape")
        assert "Max loss" in driver.text


async def test_a_query_that_fails_says_why_and_can_be_tried_again(engine, opened):
    engine.answers["chain"] = PounceError("The broker timed out.")
    async with opened() as driver:
        await driver.press("7")
        assert "The broker timed out." in driver.text
        engine.answers["chain"] = scenes.CHAIN
        await driver.press("r")
        assert "600.62" in driver.text and "timed out" not in driver.text


async def test_a_hung_engine_is_a_banner_until_it_answers(engine, opened, monkeypatch):
    answer, awake = engine.call, threading.Event()
    async with opened() as driver:
        monkeypatch.setattr(feed, "SILENCE_S", 0.05)
        engine.call = lambda *asked: awake.wait() and answer(*asked)
        engine.publish(BUSY)
        await driver.sees("ENGINE LOST")
        monkeypatch.setattr(feed, "SILENCE_S", 60)
        awake.set()
        engine.publish(BUSY)
        await driver.sees("ACTIVE")


async def test_no_recap_is_shown_when_nothing_happened(opened):
    for _ in range(2):
        async with opened() as driver:
            assert "While you were away" not in driver.text


async def test_an_engine_that_fails_to_start_ends_the_console_with_its_reason(engine, opened):
    def refuse():
        raise BadInput("The broker refused the keys.")

    engine.set_up(False)
    async with opened(live=False) as driver:
        engine.connect = refuse
        await driver.until_it_quits()
    assert str(driver.app.failure) == "The broker refused the keys."


async def test_health_flags_a_settings_file_that_differs_from_what_is_in_force(engine, opened):
    *same, changed = engine.answers["config"]
    engine.answers["config"] = [*same, replace(changed, note="./.env says 3.")]
    async with opened() as driver:
        await driver.press("0")
        assert f"differs from what is in force: {changed.name}" in driver.text
        assert "./.env says 3." in driver.text


async def test_tab_steps_through_the_tabs_and_a_pane_opened_by_key_has_one_meanwhile(opened):
    async with opened((80, 24)) as driver:
        keymap = driver.screen.context.keymap
        for _ in TABS:
            await driver.press("tab")
        assert {pane.action for pane in driver.screen.panes} == set(TABS)
        for action in TITLES:
            await driver.press(keymap.label(action))
            assert driver.screen.pane.action == action
            line = driver.screen._head.content[-1]
            clicks = {word[1:] for _, look in line for word in look.split() if word[0] == "@"}
            assert clicks - {"ctrl+p"} == set(map(keymap.label, {*TABS, action}))


async def test_the_selection_stays_on_a_position_when_a_tested_condor_moves_above_it(
    engine, opened
):
    sides = (*scenes.HELD.shorts, replace(scenes.HELD.shorts[0], right="call", tested=True))
    condor = replace(scenes.HELD, id=99, title="SPY 12 Jun 590/585 P 610/615 C", shorts=sides)
    many = [replace(scenes.HELD, id=n) for n in range(40)]
    engine.publish(replace(BUSY, positions=(*many, condor, scenes.FOREIGN)))
    async with opened((80, 24)) as driver:
        pane = driver.screen.positions
        await driver.press("2", "G")
        assert ("└ 610/615 C" in driver.text, pane.offers()) == (True, ("adopt",))
        await driver.press("g", "j")
        engine.publish(replace(BUSY, positions=(replace(condor, tested=True), *many)))
        await driver.sees("1 tested")
        assert pane.selection().id == 1
        await driver.press("g")
        await driver.pilot.click(pane, offset=(10, 4))  # under the heading and the condor's lines
        assert pane.selection().id == 0


def test_the_first_frame_waits_for_no_hidden_pane_and_not_for_the_registry():
    code = "import sys, console.app, console.cli.launch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "console.panes.parked" in loaded
    assert not {"console.panes.notes", "engine.api.registry"}.intersection(loaded)
