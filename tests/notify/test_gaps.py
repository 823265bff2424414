"""What the operator is told after a crash, a stop or a laptop's sleep."""

import re
from datetime import date, time, timedelta
from functools import partial

from console.draw.marks import alarm_lines
from engine.api import registry as r
from engine.app.gaps import Gaps
from engine.brokers.alpaca.wire import Reply
from tests.execution.spot_stage import BTC, buying, resting
from tests.execution.stage import NAME, SHORT, hold
from tests.execution.test_broker_stops import fall_past, protected
from tests.notify.watched import WatchedRig
from tests.rig import running, virtual

TUESDAY = date(2026, 6, 9)


class GapRig(WatchedRig):
    async def start(self):
        await super().start()
        self.gaps.begin()

    @property
    def engine(self):
        return self._engine

    @engine.setter
    def engine(self, engine):
        """The gaps are loaded between the making of an engine and its start."""
        self._engine, self.gaps, start = engine, Gaps(engine, self._hear), engine.start

        async def load_and_start():
            await self.gaps.load()
            await start()

        engine.start = load_and_start

    @property
    def reports(self):
        return [event.text for event in self.events if event.kind == "gap"]


with_gaps = partial(running, kind=GapRig, lanes=())


@virtual
async def test_a_crash_is_told_once_with_the_move_and_the_exit_that_fell_due(tmp_path):
    async with with_gaps(tmp_path) as rig:
        position = await hold(rig)
        await rig.clock.sleep(31)
        await rig.crash()
        rig.sim.shock(rig.now, spot_pct=-6)
        await rig.restart(after_s=3600)
        await rig.clock.sleep(120)
        [text] = rig.reports
        assert text.startswith("1 open position went unwatched for 1h00m, from Mon 08 Jun 10:00")
        assert "The market was open throughout" in text
        assert re.search(rf"#{position.id} {NAME}: SPY went from 6\S+ to 5\S+ \(-[56]\.\d%\)", text)
        assert re.search(r"its P&L went from \S+ to -\$1,\d{3}; an exit is due", text)
        assert len(rig.told("unwatched")) == 1
        assert text not in "".join(rig.told("Alarm"))
        assert text in (await rig.call(r.STATUS)).alarms
        assert text in [each.text for each in await rig.call(r.AUDIT)]
        assert [x.text for x in (await rig.call(r.TODAY)).happened if x.what == "gap"] == [text]
        [banner] = [each for each in (await rig.call(r.BOARD)).alarms if each.key == "gap"]
        assert "UNWATCHED" in str(alarm_lines(banner, rig.now, 100, 2))
        await rig.call(r.ACKNOWLEDGE, key="gap")
        assert text not in (await rig.call(r.STATUS)).alarms


@virtual
async def test_a_night_asleep_counts_the_open_hours_and_names_an_expired_approval(tmp_path):
    async with with_gaps(tmp_path, lanes=("spread",), look_every_min=120) as rig:
        parked = await rig.parked()
        await hold(rig)
        await rig.clock.sleep(20)
        await rig.suspend_until(TUESDAY, time(10, 30))
        [text] = rig.reports
        assert "unwatched for 1d00h" in text
        assert "The market was open for 7.0 hours of that" in text
        assert f"Expired with no approval: #{parked.id}." in text


@virtual
async def test_an_assignment_waits_for_the_broker_and_a_second_crash_loses_no_time(tmp_path):
    async def down(request, send):
        return Reply(503, None)

    async with with_gaps(tmp_path) as rig:
        await hold(rig)
        await rig.clock.sleep(1)
        await rig.crash()
        rig.sim.assign(rig.now, SHORT)
        rig.tap.hook = down
        await rig.restart(after_s=600)
        await rig.clock.sleep(60)
        assert not rig.reports
        await rig.crash()
        rig.tap.hook = None
        await rig.restart(after_s=600)
        [text] = await rig.until(lambda: rig.reports)
        assert re.search(r"unwatched for 2[12]m", text)
        assert "+400 SPY (assigned)" in text


@virtual
async def test_an_exit_that_filled_meanwhile_is_told_with_its_result(tmp_path):
    async with with_gaps(tmp_path) as rig:
        position = await hold(rig)
        await rig.call(r.CLOSE, id=position.id, limit=0.15, confirmed=True)
        await rig.clock.sleep(5)
        await rig.crash()
        rig.sim.shock(rig.now, spot_pct=8)
        while rig.book.holdings.get(SHORT):
            await rig.clock.sleep(5)
            assert rig.now.hour < 15
        await rig.restart(after_s=300)
        [text] = await rig.until(lambda: rig.reports)
        assert "4 filled (" in text
        assert re.search(r"it is now flat \(.*P&L", text)


@virtual
async def test_nothing_is_said_with_nothing_held_or_while_the_engine_runs(tmp_path):
    async with with_gaps(tmp_path) as rig:
        await rig.suspend_until(TUESDAY, time(10))
        await rig.restart(after_s=600)
        await hold(rig)
        await rig.suspend_until(TUESDAY, (rig.now + timedelta(hours=-4, seconds=20)).time())
        await rig.clock.sleep(600)
        assert not rig.reports
        assert not rig.told("unwatched")

        await rig.restart(after_s=3)
        await rig.until(lambda: rig.reports)
        assert "gap" not in rig.engine.journal.alarms


@buying(BTC, kind=GapRig)
async def test_a_resting_stop_that_filled_over_the_weekend_is_told(rig):
    await protected(rig)
    await rig.clock.sleep(20)
    await rig.crash()
    fall_past(rig, resting(rig)[0])
    await rig.restart(after_s=600)
    [text] = await rig.until(lambda: rig.reports)
    assert "The market was closed throughout. Crypto traded throughout." in text
    assert re.search(r"filled \(broker stop\).* it is now flat \(broker stop; P&L -", text)
