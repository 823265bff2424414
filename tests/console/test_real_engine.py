"""The console against a real demo engine, in its own process and over HTTP."""

import os
import random
import signal

import pytest

from console.actions import ACTIONS
from console.dialogs.trades import ApproveDialog
from engine.api import registry
from engine.api.client import Client
from engine.api.discovery import running_engines
from engine.settings.sources import data_folder, read_sources
from engine.strategies.files import strategy_path
from tests.console.driver import console, demo


@pytest.fixture
def link(monkeypatch):
    monkeypatch.setenv("POUNCE_CHASE_EVERY_S", "0.1")
    monkeypatch.setenv("POUNCE_EXIT_STEP_S", "0.5")
    monkeypatch.setenv("POUNCE_LANES", "spread")
    with demo("--speed", "1") as link:
        yield link


def board(driver):
    return driver.app.feed.board


async def approve(driver, *keys):
    await driver.sees("waiting for you")
    await driver.press("a", *keys, "y")
    await driver.until(lambda: [held.state for held in board(driver).positions] == ["open"])


async def test_a_lowered_trade_is_filled_closed_in_part_and_flattened(link, tmp_path):
    async with console(link, tmp_path) as driver:
        await driver.sees("waiting for you")
        [parked] = board(driver).parked
        await approve(driver, "-")
        [held] = board(driver).positions
        assert (held.id, held.qty) == (parked.id, parked.qty - 1)
        assert [leg.symbol for leg in held.legs] == [leg.symbol for leg in parked.legs]

        await driver.press("2", "enter")
        await driver.sees("broker says filled")
        await driver.press("c", *"-" * parked.qty, "y")
        await driver.until(lambda: board(driver).positions[0].qty == held.qty - 1)
        await driver.press("escape", "F")
        await driver.press(*"flatten", "enter")
        await driver.sees(f"#{held.id} {held.title} closed for")
        await driver.press("9")
        await driver.sees("via console")


async def enable_and_reload_a_lane(driver):
    file = strategy_path(data_folder(read_sources()), "mine")
    file.parent.mkdir(parents=True, exist_ok=True)
    text = 'symbols = ["SPY"]\nstructure = "put_credit_spread"\nat = ["15:00"]\n'
    file.write_text(text)
    await driver.press("ctrl+p", *"enable", "enter")
    await driver.sees("on: disable")
    await driver.press(*"mine", "enter")
    await driver.sees("mine lane is running")
    file.write_text(text.replace("15:00", "14:00"))
    await driver.press("ctrl+p", *"reload", "enter")
    await driver.sees("at: 15:00 → 14:00")
    await driver.press("y")
    await driver.sees("Reloaded mine")


async def test_deny_shadow_pause_kill_and_lane_commands_each_take_hold(link, tmp_path):
    async with console(link, tmp_path) as driver:
        await driver.sees("waiting for you")
        await driver.press("d", *"too near CPI", "enter")
        await driver.sees("DECLINED")
        await driver.press("s")
        await driver.sees("◐ SHADOW")
        await driver.press("s")
        await driver.press(*"trade", "enter")
        await driver.sees("shadow off")

        await driver.press("S")
        await driver.press(*"qqq", "enter")
        await driver.sees("SHADOW for QQQ")
        await driver.press("N", "n", *"Rates stay high", "ctrl+s")
        await driver.sees("┃ Rates stay high")

        await driver.press("K")
        await driver.press("escape")
        await driver.sees("PAUSED")
        await driver.press("p")
        await driver.sees("ACTIVE")
        await driver.press("K", "y")
        await driver.sees("HALTED")
        await driver.press("p")
        await driver.press(*"resume", "enter")
        await driver.sees("ACTIVE")

        await enable_and_reload_a_lane(driver)

        await driver.press("9", "/", *"near cpi", "enter")
        await driver.sees("too near CPI")
        assert not link.connect().call(registry.ORDERS, registry.Page())


async def test_a_trade_voided_under_its_dialog_is_not_sent_and_a_restarted_engine_is_found(
    link, tmp_path
):
    async with console(link, tmp_path) as driver:
        await driver.sees("waiting for you")
        await driver.press("a")
        link.connect().call(registry.PAUSE, registry.Action())
        await driver.sees("is no longer parked")
        await driver.press("y", "escape")
        assert not link.connect().call(registry.ORDERS, registry.Page())

        [first] = running_engines()
        os.kill(first.pid, signal.SIGTERM)
        await driver.sees("ENGINE LOST")
        link.close()
        with demo("--speed", "1"):
            await driver.until(lambda: board(driver).status.api_url != first.url)
            await driver.press("p")
            await driver.sees("PAUSED")


async def test_random_keys_and_sizes_never_crash_it_or_approve_unconfirmed(
    link, tmp_path, monkeypatch
):
    approvals, confirmations, call = [], [], Client.call

    def spy(client, capability, args):
        if capability is registry.APPROVE:
            approvals.append((args.id, args.qty))
        return call(client, capability, args)

    monkeypatch.setattr(Client, "call", spy)
    chance = random.Random(5)
    # Halting soon would leave nothing to approve, so the keys that stop entries join later.
    stopping = {"shadow", "shadow_some", "note", "fetch", "pause", "kill", "flatten", "deny"}
    gentle = [k for a in ACTIONS if a.name not in stopping | {"quit"} for k in a.keys]
    gentle += [*"aaayyyn-+é[ ", "backspace", "escape", "escape"]
    every = gentle + [key for action in ACTIONS if action.name in stopping for key in action.keys]
    async with console(link, tmp_path) as driver:
        await driver.sees("waiting for you")
        monkeypatch.setattr(driver.app, "exit", lambda *_: None)
        for step in range(200):
            if chance.random() < 0.1:
                await driver.pilot.resize_terminal(chance.randint(1, 220), chance.randint(1, 70))
            key, dialog = chance.choice(gentle if step < 130 else every), driver.screen.dialog
            if 124 <= step < 130:  # One approval does not depend on the seed's luck.
                await driver.pilot.resize_terminal(120, 36)
                key = ("escape", "escape", "escape", "3", "a", "y")[step - 124]
            if isinstance(dialog, ApproveDialog) and key in ("y", "enter"):
                confirmations.append((dialog.seen.id, dialog.qty))
            await driver.press(key)
    assert approvals
    assert set(approvals) <= set(confirmations)
