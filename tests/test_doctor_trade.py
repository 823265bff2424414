"""`doctor --trade`: whole, through the real SDK on loopback, and its parts on the virtual loop."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from decimal import Decimal

import pytest

from console.cli import main
from engine.api import registry as r
from engine.app.doctor import feeds as feed_checks
from engine.app.doctor import order_plan
from engine.app.doctor.feeds import Feeds, check_feeds
from engine.app.doctor.order_plan import plan_orders
from engine.app.doctor.orders import OrderCheck
from engine.app.doctor.trade import try_each
from engine.brokers.alpaca.wire import Reply
from engine.brokers.protocols import Throttled
from engine.common.errors import BadInput, PounceError
from engine.settings.loading import load_settings
from engine.simulator.simulator import Simulator
from tests.e2e.broker import WatchedBroker, served
from tests.e2e.shell import KEYS
from tests.rig import running, virtual


@pytest.fixture
def broker(monkeypatch):
    broker = WatchedBroker()
    with served(broker) as url:
        for name, value in (KEYS | {"POUNCE_ALPACA_URL": url}).items():
            monkeypatch.setenv(name, value)
        yield broker
    assert not broker.book.working


def only(monkeypatch, *kinds):
    monkeypatch.setattr(order_plan, "_KINDS", {each: order_plan._KINDS[each] for each in kinds})


def test_nothing_is_stored_or_sent_without_a_confirmation(broker, monkeypatch, capsys, tmp_path):
    only(monkeypatch, "whole share")
    assert main(["doctor", "--trade"]) == 1
    out, err = capsys.readouterr()
    assert "1 × SPY at $" in out and "Add --yes" in err
    assert not broker.posted and not (tmp_path / "home" / "SIM1").exists()


def test_a_broken_assumption_is_reported_without_secrets_and_ctrl_c_leaves_nothing_working(
    broker, monkeypatch, capsys
):
    only(monkeypatch, "fractional share", "credit spread", "crypto")
    monkeypatch.setattr(feed_checks, "_CHECKS", {"clock": feed_checks._CHECKS["clock"]})
    refusal = f"no fractions for account SIM1 with key {KEYS['ALPACA_API_KEY']}"

    def on_order(accept):
        if len(broker.posted) == 1:
            return Reply(422, {"code": 42210000, "message": refusal})
        os.kill(os.getpid(), signal.SIGINT)
        return accept()

    broker.on_order = on_order
    assert main(["doctor", "--trade", "--yes", "--json"]) == 130
    out = capsys.readouterr().out
    found = json.loads(out)
    results = {each["check"]: each["result"] for each in found["checks"]}
    assert [results.pop(f"{kind} order") for kind in order_plan._KINDS] == [
        *("fails", "holds", "not tried")
    ]
    assert set(results.values()) == {"holds"} and len(results) == 5
    assert "expected: it is accepted" in found["bug_report"]
    assert "no fractions for account (account) with key (secret)" in found["bug_report"]
    assert "SIM1" not in out and "NEVER-SHOWN" not in out
    assert [order.status for order in broker.book.orders.values()] == ["canceled"]


def test_a_fill_stops_the_rest_and_the_next_run_asks_for_an_engine(broker, monkeypatch, capsys):
    async def no_streams(self):
        return []

    only(monkeypatch, "whole share", "crypto")
    monkeypatch.setattr(feed_checks, "_CHECKS", {})
    monkeypatch.setattr(Feeds, "streams", no_streams)
    broker.conduct.cancel_loses = True
    assert main(["doctor", "--trade", "--yes"]) == 1
    assert "#1 FILLED" in capsys.readouterr().err and len(broker.posted) == 1
    assert main(["doctor", "--trade", "--yes"]) == 3
    assert "no engine is watching" in capsys.readouterr().err and len(broker.posted) == 1


async def feeds_of(rig):
    broker = rig.engine.broker
    return Feeds(broker, rig.clock, load_settings({}), "SIM-DEMO", (await broker.clock()).is_open)


@asynccontextmanager
async def planned(tmp_path, sim=None, **options):
    async with running(tmp_path, sim=sim or Simulator(), lanes=(), **options) as rig:
        broker = rig.engine.broker
        orders, rig.left_out = await plan_orders(await feeds_of(rig), await broker.account())
        rig.orders = {each.kind: each for each in orders}
        rig.checker = OrderCheck(rig.handlers.call, broker, "me", True, engine_stays=True)
        rig.tried = lambda kind: rig.checker.run(rig.orders[kind])
        yield rig


@virtual
async def test_each_kind_is_sent_and_cancelled_in_shadow_mode_and_counts_in_no_result(tmp_path):
    async with planned(tmp_path, shadow=True) as rig:
        found = [each for kind in order_plan._KINDS for each in await rig.tried(kind)]
        assert [each.result for each in found] == ["holds"] * 8, found
        assert len(rig.tap.posts) == 8 and not rig.book.working and not rig.book.holdings
        assert {each.status for each in await rig.call(r.DECISIONS)} == {"unfilled"}
        assert not await rig.ledger.read.rows("SELECT * FROM proposals")
        today = await rig.call(r.TODAY)
        assert not today.happened and not today.lanes and not rig.engine.journal.tally.stages
        own = await rig.call(r.TRADE, symbol="SPY", structure="put_credit_spread")
        assert own.status == "shadow"


@virtual
async def test_with_the_market_closed_only_crypto_is_tried_and_not_a_pair_that_is_held(tmp_path):
    sim = Simulator(scenario="weekend")
    async with planned(tmp_path, sim) as rig:
        assert list(rig.orders) == ["crypto"]
        assert all("market is closed" in each.seen for each in rig.left_out)
        assert [each.result for each in await rig.tried("crypto")] == ["holds"]
        sim.book.move(rig.now, "fill", "BTC/USD", 1, Decimal(1))
        [order], _ = await plan_orders(await feeds_of(rig), await rig.engine.broker.account())
        assert order.legs[0].symbol == "ETH/USD"


@virtual
async def test_a_low_options_level_and_the_kill_switch_leave_orders_untried(tmp_path):
    sim = Simulator()
    sim.account.options_level = 1
    async with planned(tmp_path, sim) as rig:
        assert [each.seen[:22] for each in rig.left_out] == ["The options level is 1"] * 4
        await rig.call(r.KILL)
        [found] = await rig.tried("cash-secured put")
        assert found.result == "not tried" and "stopped by kill" in found.seen
        assert not rig.tap.posts


@pytest.mark.parametrize(("interrupted", "result"), [(False, "holds"), (True, "not tried")])
@virtual
async def test_an_order_waits_for_the_rate_limit(tmp_path, monkeypatch, interrupted, result):
    def say(line):
        said.append(line)
        if interrupted:
            stop.set()

    only(monkeypatch, "crypto")
    found, said, stop = [], [], asyncio.Event()
    async with planned(tmp_path) as rig:
        with suppress(Throttled):
            while True:
                await rig.engine.broker.clock()
        orders = list(rig.orders.values())
        sent = await try_each(rig.checker, orders, rig.clock, stop, found.append, say)
        assert sent == len(rig.tap.posts) == (not interrupted)
    assert [each.result for each in found] == [result]
    assert len(said) == 1 and "rate limit" in said[0]


@virtual
async def test_an_order_that_fills_or_is_not_cancelled_says_what_to_do(tmp_path, monkeypatch):
    only(monkeypatch, "whole share", "crypto")
    async with planned(tmp_path) as rig:
        rig.sim.conduct.cancel_loses = True
        [filled] = await rig.tried("whole share")
        assert filled.result == "fails" and "`pounce-console close 1`" in filled.fix
        rig.sim.conduct.cancel_loses = False
        await rig.call(r.CLOSE, id=1, confirmed=True)
        await rig.closed(1)
        rig.sim.conduct.cancel_s = 60
        [stuck] = await rig.tried("crypto")
        assert (
            "MAY STILL BE WORKING" in stuck.fix
            and rig.tap.posts[-1]["client_order_id"] in stuck.fix
        )
        await rig.until(lambda: not rig.book.working)


@virtual
async def test_a_wrong_sign_a_missing_listing_and_a_silent_stream_are_each_reported(
    tmp_path, monkeypatch
):
    only(monkeypatch, "credit spread")

    async def misreport(request, send):
        reply = await send(request)
        if "by_client_order_id" in request.path:
            return replace(reply, body=reply.body | {"limit_price": "4"})
        return replace(reply, body=[]) if request.params.get("status") == "open" else reply

    async with planned(tmp_path) as rig:
        rig.tap.hook, rig.engine.watchdog.order_listeners = misreport, []
        sign, listing, stream = await rig.tried("credit spread")
    assert sign.expected.endswith("net price of -4") and sign.seen.endswith("net price of 4")
    assert "open orders" in listing.expected and stream.seen == "it brought nothing"


@virtual
async def test_the_engine_takes_only_a_small_order_far_from_a_fill_and_cancels_it_by_itself(
    tmp_path,
):
    async with running(tmp_path, lanes=(), shadow=True) as rig:
        price = round(rig.sim.market.spot("SPY"))
        with pytest.raises(PounceError, match="could fill"):
            await rig.call(r.DOCTOR_ORDER, buy=("SPY",), limit=price * 0.95)
        with pytest.raises(BadInput, match="one share"):
            await rig.call(r.DOCTOR_ORDER, buy=("SPY",), qty=2, limit=price // 2)
        parked = await rig.call(r.DOCTOR_ORDER, buy=("SPY",), limit=price // 2)
        await rig.call(r.APPROVE, id=parked.id, terms=parked.terms)
        assert rig.book.working
        await rig.until(lambda: not rig.book.working, within_s=35)
        assert len(rig.tap.posts) == 1


@virtual
async def test_each_feed_holds_on_the_simulator_and_fails_alone_when_it_is_broken(tmp_path):
    async def results():
        found = []
        await check_feeds(await feeds_of(rig), found.append)
        return {each.check: each.result for each in found if each.result != "holds"}

    async def broken(request, send):
        reply = await send(request)
        if request.params.get("status") == "inactive":
            return replace(reply, body={"option_contracts": []})
        if request.path == "/v2/account":
            return replace(reply, body=reply.body | {"cash": "50000"})
        return replace(reply, body={"articles": []}) if "news" in request.path else reply

    async with running(tmp_path, sim=Simulator(), lanes=()) as rig:
        untried = {"corporate actions": "not tried", "earnings": "not tried"}
        assert await results() == untried
        rig.tap.hook = broken
        failed = dict.fromkeys(("option bars", "positions", "news"), "fails")
        assert await results() == untried | failed
