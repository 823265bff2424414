"""An answer, a timer or a click that comes after the screen has moved on."""

import threading
from contextlib import contextmanager

from textual import events

from console.dialogs.trades import CloseDialog
from console.widgets.canvas import HintClicked
from engine.common.errors import NoEngine


@contextmanager
def held_up(engine, method):
    """Calls of this method wait until the block ends."""
    call, go = getattr(engine, method), threading.Event()
    setattr(engine, method, lambda *args: go.wait() and call(*args))
    try:
        yield
    finally:
        go.set()


async def press_unanswered(driver, *keys):
    for key in keys:
        await driver.screen._press(key)


async def test_the_timer_of_one_notice_never_clears_the_next(opened, monkeypatch):
    async with opened() as driver:
        screen, timers = driver.screen, []
        monkeypatch.setattr(screen, "set_timer", lambda _, then: timers.append(then))
        screen.tell("Denied #3.")
        screen.tell("#4 was not sent.", failed=True)
        timers[0]()  # It had run out, and its call was already in the queue.
        assert screen.notice == ("#4 was not sent.", True)


async def test_a_late_success_does_not_cover_a_failure_that_no_key_has_cleared(engine, opened):
    async with opened() as driver:
        with held_up(engine, "_command"):
            await press_unanswered(driver, "w")
            driver.screen.tell("#4 was not sent.", failed=True)
        await driver.settle()
        assert engine.commands and "#4 was not sent." in driver.text


async def halt_without_the_engine(engine, driver):
    def lost(name, args):
        raise NoEngine("No engine is running.")

    engine._command = lost
    await press_unanswered(driver, "K", "y")
    await driver.until(lambda: "Halting without it" in str(driver.screen.notice))


async def test_a_late_report_of_a_halt_leaves_an_open_form_and_its_keys_alone(engine, opened):
    async with opened() as driver:
        with held_up(engine, "halt_offline"):
            await halt_without_the_engine(engine, driver)
            await press_unanswered(driver, "n", *"Halted")
            form = driver.screen.dialog
        await driver.settle()
        assert driver.screen.dialog is form and "Halted without the engine" in driver.text
        await driver.press("escape", "escape")
        assert "The broker confirmed 1 cancel" in driver.text


async def test_quitting_does_not_abandon_a_halt(engine, opened):
    async with opened() as driver:
        engine.owns_demo = True  # It quits with no question.
        with held_up(engine, "halt_offline"):
            await halt_without_the_engine(engine, driver)
            await press_unanswered(driver, "q")
            assert not driver.app._exit
        await driver.sees("Halted without the engine")
        await driver.press("escape", "q")
        assert driver.app._exit


async def test_a_click_on_one_dialogs_answer_never_answers_the_next(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        first = driver.screen.dialog
        rows = ["".join(text for text, _ in line) for line in first.lines]
        [(x, y)] = [(row.index("y send"), y) for y, row in enumerate(rows) if "y send" in row]
        first.post_message(events.Click(first, x, y, 0, 0, 1, False, False, False))
        await press_unanswered(driver, "escape", "2", "c")
        await driver.settle()
        assert not engine.commands and isinstance(driver.screen.dialog, CloseDialog)


async def test_a_click_on_a_hint_behind_a_dialog_does_not_answer_it(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        driver.screen.post_message(HintClicked(driver.screen.parked, "enter"))
        await driver.click("K kill")
    assert [name for name, _ in engine.commands] == ["pause"]


async def test_a_paint_just_after_a_click_leaves_the_clicked_field_chosen(engine, opened):
    async with opened() as driver:
        await driver.press("n", *"Gold")
        driver.screen.set_focus(driver.screen.dialog._inputs["Tags"])  # as a click does
        driver.screen.paint()
        await driver.press(*"metal", "ctrl+s")
    [(_, note)] = engine.commands
    assert (note.body, note.tags) == ("Gold", ("metal",))
