"""Text fields are Textual's widgets, but they keep the console's key order, safety and colours."""

import asyncio
from pathlib import Path

import pytest
from textual import events

from console.theme import load_themes
from tests.console.test_hostile_text import HOSTILE

FORMS = ["d", "F", "/", ":", "S", "f", "n"]


def styles(driver):
    return {part.style for strip in driver.screen._compositor.render_strips() for part in strip}


async def test_edits_and_enter_apply_in_the_order_typed_though_nothing_is_drawn_between(
    engine, opened
):
    async with opened() as driver:
        keys = [*"dnear CPX", "backspace", "I", "home", *"too ", "end", *" now", "ctrl+w"]
        await driver.press(*keys, "enter")
    assert engine.commands[0][1].why == "too near CPI"


@pytest.mark.parametrize("key", FORMS)
async def test_each_field_shows_a_hostile_paste_as_text_and_lets_the_kill_switch_through(
    engine, opened, key
):
    async with opened((80, 24)) as driver:
        await driver.press(key)
        driver.app.post_message(events.Paste(HOSTILE[:50] + "\r"))
        await driver.press("home")
        assert "[/put] [bold red]x[/] \\x1b[2J" in driver.text
        assert all(line.isprintable() for line in driver.text.split("\n"))
        assert not engine.commands
        await driver.press("f12")
    assert [name for name, _ in engine.commands] == ["pause"]


@pytest.mark.parametrize("key", ["n", "d"])
async def test_a_frame_drawn_at_any_step_of_closing_a_form_has_no_part_of_it(opened, key):
    async with opened() as driver:
        await driver.press(key)
        screen, dialog = driver.screen, driver.screen.dialog
        parts = set(dialog.walk_children(with_self=True))
        screen.ask(None)
        while dialog.is_attached:
            await asyncio.sleep(0)
            dialog.field.refresh()  # as a key or a change of focus does
            screen.refresh()
            screen._on_timer_update()
            assert not parts & screen._compositor.visible_widgets.keys()


async def test_a_click_chooses_a_field_and_answers_nothing(engine, opened):
    async with opened() as driver:
        await driver.press("n", *"Gold")
        await driver.click("any words")
        await driver.press(*"metal", "ctrl+s")
    [(_, note)] = engine.commands
    assert (note.body, note.tags) == ("Gold", ("metal",))


async def test_the_command_that_enter_would_run_stays_in_view_in_a_small_terminal(opened):
    async with opened() as driver:
        await driver.press(":", *"theme", *["down"] * 3)
        await driver.pilot.resize_terminal(60, 9)
        await driver.settle()
        assert "Theme: light" in driver.text
        assert "Theme: dark" not in driver.text
        await driver.press("enter")
        assert "✓ Theme: light" in driver.text


async def test_forms_use_only_the_colours_of_the_theme_in_use(opened):
    light = set(load_themes(Path("no-such-home"))["light"].values())
    async with opened() as driver:
        await driver.press(":", *"light", "enter")
        for key in FORMS:
            await driver.press("3", key)
            used = {
                colour.name for s in styles(driver) for colour in (s.color, s.bgcolor) if colour
            }
            assert used <= light, key
            await driver.press("escape")


async def test_with_no_color_a_form_has_none_and_still_shows_its_cursor(opened, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with opened() as driver:
        for key in FORMS:
            await driver.press("3", key)
            colours = [c for s in styles(driver) if s for c in (s.color, s.bgcolor) if c]
            assert all(colour.is_default for colour in colours), key
            assert driver.screen.get_style_at(*driver.screen.focused.region.offset).reverse, key
            await driver.press("escape")
