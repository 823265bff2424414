"""Each screen, dialog and state as a picture of a real, seeded engine.

Renew them with `pytest tests/console/test_screens.py --snapshot-update`.
"""

from contextlib import asynccontextmanager, contextmanager

import pytest

from console.preferences import SavedState
from tests.console import seeded
from tests.console.driver import console
from tests.console.seeded import SeededEngine
from tests.console.stand_in import StandIn

SMALL, USUAL, LARGE = (80, 24), (120, 36), (200, 60)

# By name: the scene, the size, the keys, and words that must be on the screen.
SCREENS = {
    "busy-80x24": (seeded.busy, SMALL, "", "1 of 2 waiting"),
    "busy-120x36": (seeded.busy, USUAL, "", "Max loss $"),
    "busy-200x60": (seeded.busy, LARGE, "", "Why no trade?"),
    "empty": (seeded.weekend, USUAL, "", "Market closed; opens Mon 09:30"),
    "idle-80x24": (seeded.holding, SMALL, "", "The next look is"),
    "stale": (seeded.outage, USUAL, "", "STALE"),
    "halted": (seeded.halted, USUAL, "", "automatic exits are held"),
    "shadow": (seeded.shadow, SMALL, "", "recorded and never sent"),
    "two-parked": (seeded.busy, SMALL, "j", "2 of 2 waiting"),
    "account": (seeded.busy, SMALL, "1", "Buying power"),
    "positions": (seeded.book, SMALL, "2", "▲ 1 tested"),
    "book-200x60": (seeded.book, LARGE, "2 j", "Break-even"),
    "rolled-details": (seeded.book, USUAL, "2 j enter", "Total credit"),
    "gates": (seeded.busy, SMALL, "4 right", "Trade risk"),
    "decisions": (seeded.busy, SMALL, "5 j", "DECLINED"),
    "why": (seeded.holding, SMALL, "6", "filled"),
    "chain": (seeded.busy, USUAL, "7", "spreads pass"),
    "risk-80x24": (seeded.mixed_book, SMALL, "W", "each underlying by its beta"),
    "risk-200x60": (seeded.mixed_book, LARGE, "W right right right right", "(+7d)"),
    "risk-position": (seeded.mixed_book, SMALL, "W end up" + " right" * 9, "expiry (+32d)"),
    "orders": (seeded.busy, USUAL, "8", "filled"),
    "audit": (seeded.busy, SMALL, "9", "ada via console"),
    "health": (seeded.outage, SMALL, "0", "The broker cannot be read"),
    "decision-details": (seeded.busy, LARGE, "enter", "Decision #"),
    "position-details": (seeded.busy, USUAL, "2 enter", "broker says filled"),
    "help": (seeded.busy, USUAL, "?", "Kill switch"),
    "filter": (seeded.busy, SMALL, "/ C P I", "/CPI"),
    "palette": (seeded.busy, SMALL, "ctrl+p t h e m e", "Theme: high-contrast"),
    "approve": (seeded.busy, SMALL, "a -", "lowered from"),
    "approve-40x16": (seeded.busy, (40, 16), "j a", "y send"),
    "approve-40x6": (seeded.busy, (40, 6), "a", "Too small to confirm"),
    "deny": (seeded.busy, SMALL, "d C P I", "Deny #"),
    "close": (seeded.busy, SMALL, "2 c -", "+ more"),
    "stop": (seeded.busy, SMALL, "ctrl+p s t o p enter", "Stop the engine"),
    "kill": (seeded.holding, SMALL, "K", "New entries are stopped"),
    "resume": (seeded.halted, SMALL, "p r e s", "Type resume to confirm"),
    "quit": (seeded.busy, SMALL, "q", "leave it running"),
    "shadow-scopes": (seeded.long_options, SMALL, "S down", "breakout lane"),
    "lanes-80x24": (seeded.long_options, SMALL, "L", "Target"),
    "lanes-120x36": (seeded.long_options, USUAL, "L", "breakout"),
    "two-lanes-80x24": (seeded.long_options, SMALL, "6", "mean_reversion"),
    "call-parked": (seeded.long_options, USUAL, "", "UNVALIDATED"),
    "call-approve": (seeded.long_options, SMALL, "a -", "Max loss with fees"),
    "call-details": (seeded.long_options, USUAL, "enter", "It is scripted."),
    "call-position": (seeded.long_options, USUAL, "2 enter", "Stop"),
    "crypto-parked": (seeded.crypto, USUAL, "", "BTC/USD"),
    "new-note": (seeded.research, SMALL, "N n G o l d enter -", "ctrl+s save"),
    "notes": (seeded.research, SMALL, "N", "Inflows have stalled"),
    "macro": (seeded.research, USUAL, "M", "Notes cited"),
    "sentiment": (seeded.research, SMALL, "X", "UNAVAILABLE"),
    "scorecard": (seeded.traded, USUAL, "E", "too few trades to tell"),
}


def picture(driver):
    return driver.app.export_screenshot(simplify=True)


@pytest.fixture(scope="module")
def engine_for(tmp_path_factory):
    """Running a scene is most of a test's time, so an engine that was only looked at is kept."""
    kept = {}

    @contextmanager
    def lent(scene):
        engine = kept.pop(scene, None) or SeededEngine(scene, tmp_path_factory.mktemp("scene"))
        try:
            yield engine
        finally:
            if engine.is_as_it_began():
                kept[scene] = engine
            else:
                engine.close()

    yield lent
    for engine in kept.values():
        engine.close()


@pytest.fixture
def showing(engine_for, tmp_path):
    """Opens a console on an engine that has run a scene."""

    @asynccontextmanager
    async def opened(scene, *size, **options):
        with engine_for(scene) as engine:
            async with console(engine, tmp_path, *size, **options) as driver:
                yield driver

    return opened


@pytest.fixture(autouse=True)
def same_on_every_run(monkeypatch):
    """Fix the user's name, and the random id of the ledger, which is in each client order id."""
    monkeypatch.setattr("secrets.token_hex", lambda size: "5e" * size)
    monkeypatch.setenv("LOGNAME", "ada")


@pytest.mark.parametrize("name", SCREENS)
async def test_screen(name, showing, svg):
    scene, size, keys, words = SCREENS[name]
    async with showing(scene, size) as driver:
        for key in keys.split():
            await driver.press(key)
        await driver.until(lambda: driver.app.feed.board is driver.app.feed.connector.board)
        await driver.settle()
        assert words in driver.text, driver.text
        assert picture(driver) == svg


@pytest.mark.parametrize("name", ["light", "high-contrast", "colour-blind-safe"])
async def test_theme(name, showing, svg):
    async with showing(seeded.busy) as driver:
        await driver.press("ctrl+p", *name, "enter", "3")
        assert picture(driver) == svg


async def test_no_color(showing, svg, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with showing(seeded.busy) as driver:
        styles = {s.style for strip in driver.screen._compositor.render_strips() for s in strip}
        assert not any(style.color or style.bgcolor for style in styles)
        assert picture(driver) == svg


async def test_disconnected(showing, svg):
    now = [0.0]
    async with showing(seeded.busy, clock=lambda: now[0]) as driver:
        driver.app.feed.connector.close()
        await driver.sees("ENGINE LOST")
        now[0] = 42
        await driver.sees("all figures are 42s old")
        assert "ACTIVE" not in driver.text
        assert picture(driver) == svg


async def test_starting(engine, opened, svg):
    engine.set_up(False)
    async with opened(SMALL, live=False) as driver:
        assert "Waiting for the engine" in driver.text
        assert picture(driver) == svg


async def test_today(showing, svg, tmp_path):
    SavedState(tmp_path).save_last_seen("SIM-DEMO", 1)
    async with showing(seeded.busy, SMALL) as driver:
        await driver.sees("Needs attention")
        assert "While you were away" in driver.text
        assert picture(driver) == svg
        await driver.press("T")
        assert "Needs attention" not in driver.text
        await driver.press("T")
        await driver.sees("since Fri 05 Jun 16:00")
        for pane, today, before in (
            ("6", "It opened 1", "No lane ran"),
            ("5", "DECL", "No decision"),
        ):
            await driver.press(pane, "left")
            await driver.sees(today)
            await driver.press("left")
            await driver.sees(before)
            assert "Sun 07 Jun" in driver.text


async def test_today_with_a_tested_position(showing, svg):
    async with showing(seeded.book, (120, 30)) as driver:
        await driver.press("T")
        await driver.sees("is tested")
        assert picture(driver) == svg


async def test_halted_offline(showing, svg):
    async with showing(seeded.busy, SMALL) as driver:
        engine = driver.app.feed.connector
        engine.halt_offline = StandIn().halt_offline
        engine.close()
        await driver.sees("ENGINE LOST")
        await driver.press("K", "y")
        assert "The broker confirmed 1 cancel" in driver.text
        assert picture(driver) == svg


async def test_read_only(showing, svg):
    async with showing(seeded.busy, SMALL, read_only=True) as driver:
        await driver.press("a")
        assert "approve" not in driver.text
        assert picture(driver) == svg
