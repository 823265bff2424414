"""What the phone is sent and when, in virtual time."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

import pytest

from engine.api import registry as r
from engine.app.notify.delivery import Button, Notice
from engine.app.phone.ntfy import Topic, TopicError
from engine.app.phone.sender import BURST, REFILL_S, Rank, Sender
from engine.app.phone.state import PhoneState
from engine.common.clock import Clock, LoopClock
from engine.common.errors import PounceError
from engine.domain.company_event import CompanyEvent
from engine.domain.exit_plan import ExitPlan
from tests.execution.stage import hold, vertical
from tests.execution.test_rolls import ROLLED, roll_parked
from tests.notify.watched import watched
from tests.rig import virtual

NOW = datetime(2026, 6, 8, 1, tzinfo=UTC)
APPROVE = Button("approve", 12, "0123456789abcdef", NOW + timedelta(minutes=10))


def actions(notice):
    return [(each.action, each.id) for each in notice.buttons]


@virtual
async def test_an_idea_rings_once_and_its_one_notice_follows_it_to_the_fill(tmp_path):
    async with watched(tmp_path, underlyings=("SPY",), park_expiry_s=60) as rig:
        await rig.call(r.DENY, id=(await rig.parked()).id)
        rig.sent.clear()
        await rig.call(r.WAKE)
        first = await rig.parked()
        await rig.until(lambda: first.id not in rig.engine.approvals.parked)
        await rig.ledger.flush()
        await rig.restart()
        position = await rig.opened(qty=1)
        rang, expired, again, *_, filled = rig.sent
        assert len({notice.key for notice in rig.sent}) == 1
        assert [notice for notice in rig.sent if not notice.quiet] == [rang, filled]
        assert actions(rang) == [("approve", first.id), ("deny", first.id)]
        assert (rang.buttons[0].terms, rang.buttons[0].expires_at) == (
            first.terms,
            first.expires_at,
        )
        assert "expired" in expired.title and not expired.buttons and "filled" in filled.title
        assert actions(again)[0] == ("approve", position.id)
        text, odds = " ".join(rang.lines), first.trade.economics
        shown = first.thesis, f"{first.trade.spot:.2f}", f"{odds.market_win:.0%}", "short delta 0."
        assert all(each in text for each in (*shown, f"{first.max_loss:,.0f}"))


@virtual
async def test_a_parked_roll_can_also_be_closed(tmp_path):
    async with watched(tmp_path, lanes=("own",), files={"own": ROLLED}) as rig:
        position = await rig.opened()
        roll = await roll_parked(rig, position)
        *_, notice = (each for each in rig.sent if each.buttons)
        assert actions(notice) == [("approve", roll.id), ("deny", roll.id), ("close", position.id)]
        assert notice.buttons[0].terms == roll.terms and not notice.quiet


@virtual
async def test_each_alert_and_the_brief_are_told_once_even_across_a_restart(tmp_path):
    async with watched(tmp_path, lanes=()) as rig:
        position = await hold(rig, vertical(585, 580))
        rig.engine.book.put(replace(position, exit_plan=ExitPlan()))  # No rule closes it first.
        await rig.clock.sleep(60)
        assert not rig.told("tested")
        rig.sim.shock(rig.now, spot_pct=100 * (586 / rig.sim.market.spot("SPY") - 1))
        await rig.until(lambda: rig.told("585 P is tested"))
        rig.engine.event_calendar.filed = {"SPY": (CompanyEvent(date(2026, 6, 17), "vote"),)}
        await rig.suspend_until(date(2026, 6, 16), time(9, 5))
        [brief] = rig.told("Before the open, Tue 16 Jun")
        assert "expires on Wed 17 Jun" in brief and "vote date on Wed 17 Jun" in brief
        await rig.ledger.flush()
        rig.company_events = rig.engine.event_calendar.filed
        await rig.restart()
        await rig.suspend_until(date(2026, 6, 16), time(9, 31))
        await rig.ledger.flush()
        await rig.restart()
        await rig.clock.sleep(90)
        alerts = [each for each in rig.sent if each.buttons]
        assert [actions(each) for each in alerts] == [[("close", position.id)]] * 3
        assert len(rig.told("Before the open")) == len(rig.told("expires")) == 1


def test_a_token_with_any_character_changed_is_refused():
    state = PhoneState()
    state.load(None, "SIM1", "")
    token = state.token(APPROVE)
    for at, character in enumerate(token):
        for other in "0123456789abcdef.# é".replace(character, ""):
            with pytest.raises(PounceError):
                state.spend(token[:at] + other + token[at + 1 :], NOW)
    assert state.spend(token, NOW) == APPROVE


async def test_a_spent_token_stays_spent_and_a_new_ledger_knows_none(tmp_path):
    def loaded(owner):
        (state := PhoneState()).load(tmp_path / "phone.json", "SIM1", owner)
        return state

    state = loaded("one")
    spent, live = state.token(APPROVE), state.token(APPROVE)
    state.spend(spent, NOW)
    await state.save()
    assert (tmp_path / "phone.json").stat().st_mode & 0o777 == 0o600
    for owner, token, cause in (("one", spent, "used"), ("two", live, "not one of")):
        with pytest.raises(PounceError, match=cause):
            loaded(owner).spend(token, NOW)
    assert loaded("one").spend(live, NOW) == APPROVE


@virtual
async def test_a_flood_stays_inside_the_limits_and_leaves_room_for_what_matters():
    clock, sent = LoopClock(NOW), []

    class Recorder:
        async def publish(self, notice, taps):
            sent.append((clock.now(), notice.title))

    sender = Sender(Recorder(), 250, clock)
    async with sender.delivering():
        for _ in range(400):
            sender.post(Notice("news", ()))
            await clock.sleep(1)
        sender.post(Notice("first", (), buttons=(APPROVE,)))
        await clock.sleep(0.1)
        assert sent[-1][1] == "first"
        for notice in (Notice("news", ()), Notice("trade", (), buttons=(APPROVE,))):
            for _ in range(200):
                sender.post(notice)
                await clock.sleep(REFILL_S)
        for _ in range(60):
            sender.post(Notice("alarm", (), "failure"))
        await clock.sleep(3600)
        sender.post(Notice("halted", ()), Rank.HALT)
        await clock.sleep(0.1)
        counts = Counter(title for _, title in sent)
        assert len(sent) <= 250 and counts["trade"] > 50 and counts["alarm"] == 20
        assert sent[-1][1] == "halted" and sum("running out" in title for title in counts) == 1
        for n, (at, _) in enumerate(sent):
            assert n < BURST + (at - NOW).total_seconds() / REFILL_S
        await clock.sleep(86_400)
        sender.post(Notice("tomorrow", ()))
        await clock.sleep(1)
        assert sent[-1][1] == "tomorrow"


def test_a_used_up_quota_is_not_retried_often_enough_to_be_banned():
    sender = Sender(Topic("http://127.0.0.1/unused"), 250, Clock())
    waits_s = [sender.failed("send", TopicError(429)) for _ in range(100)]
    assert waits_s[0] == 60 and sum(waits_s) > 86_400
    assert max(sender.failed("listen", TopicError(429)) for _ in range(10)) == 60
