"""The chain and the ticket, by real keys on a real engine."""

import threading
from contextlib import asynccontextmanager, closing

import pytest

from engine.api import registry as r
from engine.simulator.simulator import Simulator
from tests.console import seeded
from tests.console.driver import console
from tests.rig import Rig

SMALL, USUAL, LARGE = (80, 24), (120, 36), (200, 60)


async def whole_market(folder):
    """A put spread of the operator's own is open, and a call spread is parked."""
    rig = Rig(folder, Simulator(0), lanes=(), tick_s=30)
    await rig.start()
    for structure in "put_credit_spread", "call_credit_spread":
        await rig.call(r.TRADE, symbol="SPY", structure=structure, short_delta=0.42, width=2)
        if structure.startswith("put"):
            await seeded._approve(rig)
    return rig


@pytest.fixture
def showing(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ada")

    @asynccontextmanager
    async def opened(size=SMALL, scene=whole_market, **options):
        with closing(seeded.SeededEngine(scene, tmp_path)) as engine:
            async with console(engine, tmp_path, size, **options) as driver:
                driver.engine = engine
                yield driver

    return opened


async def press(driver, keys):
    for key in keys.split():
        await driver.press(key)


def strikes(symbols):
    return [int(each[-8:]) / 1000 for each in symbols]


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x60"])
async def test_pictures(showing, svg, size):
    async with showing(size) as driver:
        for name, keys, words in (
            ("chain", "7", "Strike"),
            ("ranked", "i down", "spreads pass"),
            ("spread", "i pageup o + .", "rests at your limit"),
            ("condor", "B c o n d enter e ]", "steps from the mid"),
            ("roll", "escape 2 m o up", "ROLL #"),
        ):
            await press(driver, keys)
            assert words in driver.text, driver.text
            assert driver.app.export_screenshot(simplify=True) == svg(name=f"{name}-{size[0]}")


async def test_a_spread_of_ones_own_is_parked_in_ten_keys_and_still_needs_a_yes(showing):
    async with showing() as driver:
        keys = "7 right pageup up o ] + . enter"
        assert len(keys.split()) <= 10
        await press(driver, keys.removesuffix("enter"))
        shown = driver.screen.front.view.ticket.trade
        await press(driver, "enter")
        parked = driver.screen.dialog.seen
        assert (parked.lane, parked.qty, parked.trade.structure) == ("manual", 2, shown.structure)
        assert (parked.trade.title, parked.trade.worst_price) == (shown.title, shown.worst_price)
        await press(driver, "enter")  # as if it were held down
        assert parked.id in [each.id for each in driver.engine.board.parked]
        await press(driver, "y")
        assert parked.id in [each.id for each in driver.engine.board.positions]


async def test_figures_of_an_earlier_key_are_marked_and_never_submitted(showing):
    async with showing() as driver:
        await press(driver, "7 pageup o")
        before, call, go = driver.screen.front.draft.trade, driver.engine.call, threading.Event()

        def slow(capability, args):
            assert capability is not r.TRADE_STEPS or go.wait(10)
            return call(capability, args)

        driver.engine.call = slow
        for key in "up", "up", "+", "enter":
            await driver.screen._press(key)
        await driver.pilot.pause(0)
        assert "NOT PRICED YET" in driver.text and len(driver.engine.board.parked) == 1
        go.set()
        await driver.settle()
        parked = driver.screen.dialog.seen
        wanted = [each - 2 for each in strikes(before.sell + before.buy)]
        assert (strikes(leg.symbol for leg in parked.legs), parked.qty) == (wanted, 2)


async def test_a_parked_trade_is_changed_and_replaced(showing):
    async with showing() as driver:
        [old] = driver.engine.board.parked
        await press(driver, "o down $ x enter")
        assert "is not a price" in driver.text
        await press(driver, "$ . 7 5 enter enter")
        [new] = driver.engine.board.parked
        assert new.id != old.id and new.trade.worst_price == -0.75
        after, before = (strikes(leg.symbol for leg in each.legs) for each in (new, old))
        assert after == [each + 1 for each in before]


async def test_legs_that_are_not_traded_say_why_and_the_kill_key_works(showing):
    async with showing() as driver:
        await press(driver, "7 / a a p l enter down down v o enter")
        assert "nothing covers" in driver.text and len(driver.engine.board.parked) == 1
        await press(driver, "escape down b o")
        assert driver.screen.front.view.ticket.trade.structure == "call credit spread"
        await press(driver, "K y")
        assert driver.engine.board.status.state == "halted"


async def test_a_read_only_console_shows_the_chain_and_offers_no_ticket(showing):
    async with showing(read_only=True) as driver:
        await press(driver, "7")
        assert "Strike" in driver.text and "ticket" not in driver.text
        for key in "oBbv":
            await press(driver, key)
            assert "read-only" in driver.text and not driver.screen.overlays


@pytest.mark.parametrize("meanwhile", ["escape", "$", "a failure"])
async def test_enter_before_the_figures_parks_nothing_once_the_screen_has_moved_on(
    showing, meanwhile
):
    async with showing() as driver:
        await press(driver, "7 pageup o")
        ticket, call = driver.screen.front, driver.engine.call
        ticket.step(r.Step("size", up=True))
        asked = ticket.draft
        ticket._preview.busy = True  # The test gives the answers, each at the moment that it picks.
        await driver.screen._press("enter")
        if meanwhile == "a failure":
            ticket._preview.problem = "The quotes timed out."
            driver.screen.paint()
        else:
            await driver.screen._press(meanwhile)
        ticket._arrived(asked, call(r.TRADE_STEPS, asked))
        await driver.settle()
        assert len(driver.engine.board.parked) == 1
