"""No key sends what the operator did not see."""

import pytest
from msgspec.structs import replace
from textual import events

from tests.console import scenes
from tests.console.scenes import BUSY, OTHER_PARKED, PARKED


def sent(engine):
    return [name for name, _ in engine.commands]


def parking(*parked):
    return replace(BUSY, parked=parked)


async def test_approval_hands_back_the_terms_that_were_shown(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        assert not engine.commands
        await driver.press("y", "y", "enter")
    [(name, args)] = engine.commands
    assert (name, args.id, args.terms, args.qty) == ("approve", 41, "terms-41", 4)
    assert args.actor.endswith(" via console")


async def test_the_size_stays_between_one_and_what_was_parked(engine, opened):
    async with opened() as driver:
        await driver.press("a", *"+++", "y", "a", *"------", "y")
    assert sorted(args.qty for _, args in engine.commands) == [1, 4]


@pytest.mark.parametrize("successor", [OTHER_PARKED, replace(PARKED, terms="other terms")])
async def test_no_key_approves_a_trade_that_took_the_place_of_the_one_shown(
    engine, opened, successor
):
    async with opened() as driver:
        await driver.press("a")
        engine.publish(parking(successor))
        await driver.sees("#41 is no longer parked")
        await driver.press("y", "enter", "a", "y")
    assert not engine.commands


async def test_a_gate_that_fails_under_the_dialog_is_named_and_blocks_it(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        engine.publish(parking(replace(PARKED, allowed_qty=0, gates=scenes.POOR)))
        await driver.sees("The gates refuse it now")
        assert scenes.POOR_PAY in driver.text
        await driver.press("y", "-", "y")
    assert not engine.commands


async def test_a_clamp_under_the_dialog_waits_for_the_operator_to_lower_the_size(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        engine.publish(parking(replace(PARKED, allowed_qty=2, gates=scenes.CLAMPED)))
        await driver.sees("allow only 2")
        await driver.press("y")
        assert not engine.commands
        await driver.press("-", "y")
    assert engine.commands[0][1].qty == 2


async def test_the_selection_follows_the_trade_and_not_its_row(engine, opened):
    engine.publish(parking(PARKED, OTHER_PARKED, replace(PARKED, id=43)))
    async with opened() as driver:
        await driver.press("j")
        engine.publish(parking(OTHER_PARKED, replace(PARKED, id=43)))
        await driver.sees("1 of 2 waiting")
        await driver.press("a", "y")
    assert engine.commands[0][1].id == 42


async def test_in_one_decisions_details_a_does_not_offer_another_trade(engine, opened):
    async with opened() as driver:
        await driver.press("5", "j", "enter", "a", "y")
    assert not engine.commands


async def test_nothing_is_approved_while_the_engine_is_lost(engine, opened):
    async with opened() as driver:
        await driver.press("a")
        engine.set_up(False)
        await driver.sees("Nothing can be sent from here")
        await driver.press("y")
        engine.set_up(True)
        await driver.sees("send 4")
    assert not engine.commands


async def test_escape_and_a_quick_y_which_a_terminal_sends_as_one_key_approve_nothing(
    engine, opened
):
    async with opened() as driver:
        await driver.press("a")
        driver.app.post_message(events.Key("alt+y", "y"))
        await driver.settle()
        assert "Approve #41?" not in driver.text
    assert not engine.commands


async def test_pasted_text_presses_no_key_and_stays_text_in_a_field(engine, opened):
    async with opened() as driver:
        driver.app.post_message(events.Paste("ay\r"))
        await driver.press("d")
        driver.app.post_message(events.Paste("see \x1b[2J\nthis"))
        await driver.press("enter")
    [(name, args)] = engine.commands
    assert (name, args.why) == ("deny", "see \\x1b[2J this")


@pytest.mark.parametrize("before", ["", "a", "c", "q", "?", "enter", "7"])
async def test_the_kill_switch_pauses_at_once_from_anywhere(engine, opened, before):
    async with opened((80, 24)) as driver:
        await driver.press(*before.split(), "K")
        assert sent(engine) == ["pause"]
        await driver.press("enter", "escape")
    assert sent(engine) == ["pause"]


async def test_in_a_text_field_k_is_a_letter_and_f12_is_the_kill_switch(engine, opened):
    async with opened() as driver:
        await driver.press("d", "O", "K")
        assert "│ OK " in driver.text
        assert "F12 kill" in driver.text
        assert not engine.commands
        await driver.press("f12")
        await driver.press("f")
    assert sent(engine) == ["pause", "kill"]
    assert engine.commands[1][1].flatten


async def test_the_kill_switch_works_without_the_engine_and_admits_what_it_cannot_do(
    engine, opened
):
    async with opened() as driver:
        engine.set_up(False)
        await driver.press("K")
        assert "NOT stopped yet" in driver.text
        await driver.press("f")
        assert "Flattening needs the engine" in driver.text
    assert len(engine.halted_offline) == 1


async def test_what_the_engine_leaves_undone_stays_on_the_screen_as_a_failure(engine, opened):
    engine.complete = False
    async with opened() as driver:
        for keys, name in ("Ky", "kill"), ("w", "wake"):
            await driver.press(*keys)
            assert f"✗ Done: {name}" in driver.text


async def test_a_typed_confirmation_takes_only_its_word(engine, opened):
    engine.publish(scenes.HALTED)
    async with opened() as driver:
        await driver.press("p")
        await driver.press("y", "enter", "ctrl+u", *"resum", "enter")
        assert not engine.commands
        await driver.press("e", "enter")
    assert sent(engine) == ["resume"]


async def test_a_late_question_never_takes_a_key_meant_for_another_dialog(engine, opened):
    async with opened() as driver:
        for key in "Fa":
            await driver.screen.on_key(events.Key(key, key))
        await driver.settle()
        assert "flatten needs a confirmation" in driver.text
        await driver.press("y")
    assert sent(engine) == ["approve"]


async def test_a_position_that_is_not_ours_cannot_be_closed(engine, opened):
    async with opened() as driver:
        await driver.press("2", "G", "c")
        assert "AAPL is not pounce's" in driver.text
        await driver.press("y")
    assert not engine.commands


async def test_a_position_that_goes_under_the_dialog_closes_no_other(engine, opened):
    async with opened() as driver:
        await driver.press("2", "c")
        engine.publish(replace(BUSY, positions=BUSY.positions[1:]))
        await driver.sees("no longer open")
        await driver.press("y")
    assert not engine.commands


@pytest.mark.parametrize(("key", "commands"), [("enter", []), ("s", ["stop"])])
async def test_quitting_leaves_the_engine_running_unless_told(engine, opened, key, commands):
    async with opened() as driver:
        await driver.press("q")
        driver.app.post_message(events.Key(key, None))
        await driver.until_it_quits()
    assert sent(engine) == commands


async def test_a_demo_quits_without_a_question(engine, opened):
    engine.owns_demo = True
    async with opened() as driver:
        driver.app.post_message(events.Key("q", "q"))
        await driver.until_it_quits()
    assert driver.app.return_value is None


async def test_a_read_only_console_sends_no_command(engine, opened):
    async with opened(read_only=True) as driver:
        await driver.press(*"aydspKycyFyxw", "f12", "y", "ctrl+p", *"flatten", "enter", "y")
    assert not engine.commands
    assert not engine.halted_offline
