"""Shadow mode for one lane or symbol, in a running engine."""

import pytest

from engine.api import registry as r
from engine.api.registry import NeedsConfirmation
from engine.common.errors import BadInput, PounceError
from engine.domain.scope import Scope
from tests.lanes.signalled import BREAKOUT, REVERSION, log, staged, started
from tests.rig import virtual


async def both_parked(rig):
    await rig.until(lambda: len(rig.engine.approvals.parked) == 2)


@pytest.mark.parametrize(
    "scope", [{"lane": BREAKOUT}, {"symbol": "nvda"}, {"lane": BREAKOUT, "symbol": "NVDA"}]
)
@virtual
async def test_it_voids_what_it_covers_and_leaves_the_rest_to_trade(tmp_path, scope):
    async with started(staged(tmp_path, BREAKOUT, REVERSION)) as rig:
        await both_parked(rig)
        await rig.call(r.SHADOW, on=True, why="new", **scope)
        assert await log(rig) == [("NVDA", "voided"), ("NFLX", "parked")]
        assert (await rig.opened()).underlying == "NFLX"
        assert not (await rig.call(r.STATUS)).shadow
        [action] = await rig.call(r.AUDIT, search="shadow on new")
        assert action.text.startswith("shadow on --")


@virtual
async def test_it_outlasts_a_restart_and_its_trades_count_until_it_is_turned_off(tmp_path):
    async with started(staged(tmp_path, BREAKOUT)) as rig:
        await rig.parked()
        await rig.call(r.SHADOW, on=True, symbol="NVDA")
        await rig.call(r.SHADOW, on=True)
        done = await rig.call(r.SHADOW, on=False, confirmed=True)
        assert "off, except for NVDA (`shadow off --symbol NVDA`)" in done.message
        await rig.restart()
        await rig.until(lambda: rig.engine.shadow_book.open)
        await rig.call(r.SHADOW, on=True)
        await rig.call(r.SHADOW, on=False, confirmed=True)
        assert (await rig.call(r.STATUS)).shadowed == ("NVDA",)
        assert rig.engine.portfolios.now().at_risk_usd(BREAKOUT) > 0
        assert not rig.tap.posts

        with pytest.raises(NeedsConfirmation) as asked:
            await rig.call(r.SHADOW, on=False, symbol="NVDA")
        assert asked.value.word == "trade"
        await rig.call(r.SHADOW, on=False, symbol="NVDA", confirmed=True)
        assert rig.engine.portfolios.now().at_risk_usd() == 0
        await rig.approve()
        assert rig.tap.posts


@virtual
async def test_it_ends_a_working_entry(tmp_path):
    async def never_fills(request, send):
        if request.method == "POST":
            request.body["limit_price"] = "0.05"
        return await send(request)

    async with started(staged(tmp_path, BREAKOUT)) as rig:
        rig.tap.hook = never_fills
        parked = await rig.approve()
        await rig.call(r.SHADOW, on=True, lane=BREAKOUT)
        await rig.closed(parked.id, within_s=20)
        assert (await rig.status_of(parked.id), len(rig.tap.posts)) == ("unfilled", 1)


@pytest.mark.parametrize("late", [False, True], ids=["at approval", "at the door"])
@virtual
async def test_a_trade_that_escaped_the_voiding_is_still_not_sent(tmp_path, late):
    async with started(staged(tmp_path, BREAKOUT)) as rig:
        await rig.parked()

        def cover(*_):
            rig.engine.latches.shadow(Scope(symbol="NVDA"), on=True)

        rig.engine.book.listeners.append(cover) if late else cover()
        if late:
            await rig.approve()
        else:
            with pytest.raises(PounceError, match="shadow"):
                await rig.approve()
        await rig.clock.sleep(10)
        assert not rig.tap.posts


@virtual
async def test_leaving_it_for_the_account_names_the_lanes_that_go_live(tmp_path):
    async with started(staged(tmp_path, BREAKOUT, REVERSION)) as rig:
        await rig.call(r.SHADOW, on=True)
        await rig.call(r.SHADOW, on=True, lane=REVERSION)
        with pytest.raises(PounceError, match=f"`shadow off` ends it for {BREAKOUT} and your own"):
            await rig.call(r.SHADOW, on=False, lane=BREAKOUT)
        with pytest.raises(NeedsConfirmation, match=f"entries of {BREAKOUT} and your own trades"):
            await rig.call(r.SHADOW, on=False)


@virtual
async def test_a_name_that_covers_nothing_is_refused(tmp_path):
    async with started(staged(tmp_path, BREAKOUT)) as rig:
        for scope, words in (
            ({"lane": "sprad"}, "no lane 'sprad'. Choose one of spread"),
            ({"lane": ""}, "no lane ''"),
            ({"symbol": " "}, "No lane trades ''"),
            ({"lane": "spread", "symbol": "NVDA"}, "not trade 'NVDA'. Choose one of QQQ, SPY"),
        ):
            with pytest.raises(BadInput, match=words):
                await rig.call(r.SHADOW, on=True, **scope)
        await rig.call(r.SHADOW, on=True, symbol="btcusd")
        with pytest.raises(PounceError, match="still on for BTC/USD"):
            await rig.call(r.SHADOW, on=False, lane="spot", confirmed=True)
        assert rig.engine.latches.scopes == (Scope(symbol="BTC/USD"),)
