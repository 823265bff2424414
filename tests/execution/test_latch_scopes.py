"""Shadow scopes and denials, and what a restart keeps of the latches."""

from datetime import date

from engine.domain.scope import Scope
from engine.domain.structure import Structure
from engine.execution.latches import Latches
from tests.execution.gateway_stage import bare
from tests.execution.stage import told

TODAY = date(2026, 6, 8)


async def restarted(rig):
    await rig.ledger.flush()
    await rig.restart()
    return rig.latches


@bare()
async def test_a_scope_shadows_only_what_it_covers_across_restarts_until_it_is_turned_off(rig):
    lane, pair = Scope("wheel"), Scope("spread", "QQQ")
    for scope in lane, pair, pair:
        rig.latches.shadow(scope, on=True)
    latches = await restarted(rig)
    assert (latches.scopes, latches.read()) == ((lane, pair), {})
    asked = [(name, symbol) for name in ("wheel", "spread") for symbol in (None, "SPY", "QQQ")]
    assert [latches.shadowed(*each) for each in asked] == [True, True, True, False, False, True]
    latches.shadow(lane, on=False)
    assert (await restarted(rig)).scopes == (pair,)


@bare()
async def test_a_denial_binds_its_own_lane_or_with_none_every_lane(rig):
    spy, qqq = ("SPY", Structure.PUT_SPREAD), ("QQQ", Structure.COVERED_CALL)
    rig.latches.deny(TODAY, *spy, "spread")
    rig.latches.deny(TODAY, *qqq)
    latches = await restarted(rig)
    assert latches.denied(TODAY) == latches.denied(TODAY, "spread") == (spy, qqq)
    assert latches.denied(TODAY, "wheel") == (qqq,)


@bare()
async def test_an_account_whose_latches_never_moved_is_not_new_at_its_next_start(rig):
    rig.shadow = None
    assert (await restarted(rig)).read() == {}


@bare()
async def test_latches_with_nothing_loaded_stop_nothing_but_obey_the_kill_file_once(rig):
    latches = Latches(rig.ledger, rig.kill_switch, False, rig.journal)
    assert (latches.read(), latches.scopes, latches.denied(TODAY)) == ({}, (), ())
    rig.kill_switch.set("from outside")
    assert latches.read() == latches.read() == {"kill": "from outside"}
    assert told(rig, None) == ["kill on: from outside"]
