"""Where event dates come from, and what an unknown one stops."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from console import wording
from engine.analysis.scan import scan
from engine.app.doctor.market_data import earnings as probe
from engine.brokers.alpaca import Alpaca
from engine.brokers.alpaca.sdk import SdkTransport
from engine.brokers.alpaca.wire import Reply, Request
from engine.brokers.finnhub import Finnhub
from engine.brokers.protocols import BrokerError, Unclear
from engine.common.clock import Clock, LoopClock, SteppedClock
from engine.common.errors import BadInput
from engine.domain.company_event import CompanyEvent, KnownEvents
from engine.domain.decision import Decision
from engine.domain.market import Market
from engine.ledger.codec import unpack
from engine.market.event_calendar import EventCalendar
from engine.market.markets import Markets
from engine.settings.loading import describe, load_settings, written
from engine.settings.sources import Given
from engine.simulator.corporate_actions import dividend, split
from engine.simulator.server import serving
from engine.simulator.simulator import OPENING_DAY, Simulator
from engine.simulator.transport import SimTransport
from tests.alpaca_mcp import mcp_transport
from tests.execution.spot_stage import buying
from tests.http_stub import HANG_UP, http_stub
from tests.lanes.signalled import BREAKOUT, DOWN, staged, started
from tests.rig import Rig, running, virtual

KEY = "the-finnhub-key"


def day(days):
    return OPENING_DAY + timedelta(days)


def connected(sim):
    clock = LoopClock(sim.opens_at)
    return Alpaca(SimTransport(sim, clock), clock), clock


def given(**values):
    return {name: Given(value, "environment") for name, value in values.items()}


@virtual
async def test_actions_are_found_by_ex_date_though_alpaca_filters_on_the_pay_date():
    sim = Simulator(small=True)
    dividend(sim, "SPY", 1.5, day=day(4))
    dividend(sim, "SPY", 0.25, day=day(4))
    dividend(sim, "SPY", 1.6, day=day(30))
    split(sim, "SPY", 1, 5, day=day(2))
    split(sim, "SPY", 3, day=day(3), announced=False)
    split(sim, "QQQ", 2, day=day(2))
    assert await connected(sim)[0].corporate_actions("SPY", day(0), day(7)) == (
        CompanyEvent(day(2), "split", 0.2),
        CompanyEvent(day(4), "ex-dividend", 1.75),
    )
    naive = {"symbols": "SPY", "start": str(day(0)), "end": str(day(7))}
    reply = sim.handle(Request("data", "GET", "/v1/corporate-actions", naive), sim.now)
    assert list(reply.body["corporate_actions"]) == ["reverse_splits"]


@virtual
async def test_every_page_of_actions_is_read():
    sim = Simulator(small=True)
    for cents in range(1, 1002):
        dividend(sim, "SPY", cents / 1e6, day=day(1))
    [found] = await connected(sim)[0].corporate_actions("SPY", day(0), day(7))
    assert found.amount == pytest.approx(1001 * 1002 / 2 / 1e6)


@virtual
async def test_the_sources_are_merged_and_a_failed_read_keeps_its_dates_and_is_not_trusted():
    class Earnings:
        up = True

        async def earnings(self, symbol, first, last):
            if not self.up:
                raise Unclear("down")
            return (CompanyEvent(day(20), "earnings"),)

    sim, source = Simulator(small=True), Earnings()
    dividend(sim, "AAPL", 0.26, day=day(9))
    broker, clock = connected(sim)
    fomc = CompanyEvent(day(8), "fomc", market_wide=True)
    filed = {"": (fomc,), "AAPL": (CompanyEvent(day(9), "ex-dividend"),)}
    calendar = EventCalendar(broker, clock, filed, source)
    dates = fomc, CompanyEvent(day(9), "ex-dividend", 0.26), CompanyEvent(day(20), "earnings")
    assert await calendar.read("AAPL") == KnownEvents(dates)
    source.up = False
    sim.outage(clock.now(), 3 * 86_400)
    await clock.sleep(2 * 3600)
    assert await calendar.read("AAPL") == KnownEvents(dates)
    await clock.sleep(86_400)
    assert await calendar.read("AAPL") == KnownEvents(dates, unread=("split", "earnings"))


def calendar_of(*rows):
    return 200, {"earningsCalendar": [{"symbol": s, "date": d, "hour": ""} for s, d in rows]}


def ask(stub, symbol="AAPL"):
    return asyncio.run(Finnhub(stub.url, KEY).earnings(symbol, day(0), day(130)))


def test_finnhub_is_asked_for_one_symbol_with_the_key_in_a_header():
    rows = ("AAPL", "2026-10-29"), ("AAPL", "2026-07-30"), ("AA", "2026-07-15")
    with http_stub(calendar_of(*rows)) as stub:
        assert [each.day for each in ask(stub)] == [date(2026, 7, 30), date(2026, 10, 29)]
    [seen] = stub.seen
    assert seen.headers["x-finnhub-token"] == KEY and KEY not in seen.path
    assert parse_qs(urlsplit(seen.path).query)["symbol"] == ["AAPL"]


def test_a_null_calendar_from_finnhub_has_no_dates():
    with http_stub((200, {"earningsCalendar": None})) as stub:
        assert ask(stub) == ()


@virtual
async def test_a_stock_dividend_is_read_in_either_form_and_a_row_may_lack_its_ex_date():
    class Listing:
        async def send(self, request):
            return Reply(200, {"corporate_actions": actions})

    def row(days, key="ex_date", **rates):
        return {"symbol": "F", key: str(day(days))} | rates

    actions = {
        "stock_dividends": [row(1, rate=0.25), row(2, rate=1.25)],
        "forward_splits": [row(3, "process_date", old_rate=1, new_rate=2)],
        "cash_dividends": [row(4, "process_date", rate=0.15)],
    }
    found = await Alpaca(Listing(), LoopClock()).corporate_actions("F", day(0), day(7))
    ratios = {1: 1.25, 2: 1.25, 3: 2}
    assert found == tuple(CompanyEvent(day(n), "split", ratio) for n, ratio in ratios.items())


@pytest.mark.parametrize(
    "answer",
    [
        (401, {"error": f"Invalid API key {KEY}"}),
        (429, {"error": "API limit reached"}),
        (200, {"error": KEY}),
        (200, "<html>"),
        (302, "", {"location": "/elsewhere"}),
        calendar_of(*[("AAPL", "2026-10-29")] * 1500),
        calendar_of(("AAPL", "soon")),
        HANG_UP,
    ],
)
def test_a_bad_or_cut_reply_from_finnhub_is_a_failure_that_never_quotes_the_key(answer):
    with http_stub(answer) as stub, pytest.raises(BrokerError) as failure:
        ask(stub)
    assert KEY not in str(failure.value) and len(stub.seen) == 1


def test_doctor_tries_the_key_and_config_masks_it():
    soon = str(Clock().now().date() + timedelta(9))
    for answer, result in (calendar_of(("AAPL", soon)), "ok"), ((401, {}), "missing"):
        with http_stub(answer) as stub:
            sources = given(FINNHUB_API_KEY=KEY, POUNCE_FINNHUB_URL=stub.url)
            settings = load_settings(sources)
            assert asyncio.run(probe(settings, Clock().now().date())).result == result
    for symbol, result in ("SPY", "ok"), ("AAPL", "degraded"):
        unkeyed = load_settings(given(POUNCE_UNDERLYINGS=symbol))
        assert asyncio.run(probe(unkeyed, day(0))).result == result
    assert KEY in settings.secrets and KEY not in repr(describe(settings, sources))


@virtual
async def test_a_call_on_a_stock_with_unknown_earnings_parks_under_the_unattended_cap(tmp_path):
    rig = staged(tmp_path, BREAKOUT, auto_approve_usd=10_000)
    rig.company_events = {}
    async with started(rig):
        parked = await rig.parked()
        await rig.clock.sleep(20)
        unknown = "NVDA's next earnings date is unknown"
        assert not rig.tap.posts and unknown in wording.cautions(parked)["EVENT RISK"]
        assert any(e.text.startswith("parked") and unknown in e.text for e in rig.events)
        assert (await rig.opened()).qty


@virtual
async def test_the_same_call_goes_unattended_once_its_earnings_are_known_to_be_later(tmp_path):
    rig = staged(tmp_path, BREAKOUT, auto_approve_usd=10_000)
    rig.company_events = {"NVDA": (CompanyEvent(day(70), "earnings"),)}
    async with started(rig):
        await rig.until(lambda: rig.book.holdings)


@virtual
async def test_a_decision_stores_only_the_events_that_can_bear_on_it(tmp_path):
    meetings = [CompanyEvent(day(n), "fomc", market_wide=True) for n in range(2, 1800, 45)]
    reports = [CompanyEvent(day(n), "earnings") for n in (70, 161)]
    dividends = [CompanyEvent(day(n), "ex-dividend", 0.1) for n in (3, 94)]
    rig = staged(tmp_path, BREAKOUT)
    rig.company_events = {"": meetings, "NVDA": (*reports, *dividends), "AMD": reports}
    async with started(rig):
        await rig.engine.event_calendar.read("AMD")
        parked = await rig.parked()
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        query = "SELECT body, market FROM decisions WHERE id = ?"
        body, market = db.execute(query, (parked.id,)).fetchone()
    kept = meetings[0], dividends[0], reports[0], dividends[1]
    assert unpack(body, Decision).portfolio.events == {"NVDA": kept}
    assert unpack(market, Market).events.events == kept


@buying("F", "GLD", "BTC/USD", weekend=False, auto_approve_usd=10_000)
async def test_shares_of_a_stock_park_while_a_fund_and_a_coin_go_unattended(rig):
    await rig.until(lambda: len(rig.book.holdings) == 2 and rig.engine.approvals.parked, 900)
    assert sorted(rig.book.holdings) == ["BTC/USD", "GLD"]


@virtual
async def test_a_fund_parks_while_its_splits_cannot_be_read(tmp_path):
    async def no_actions(request, send):
        return DOWN if "corporate" in request.path else await send(request)

    rig = staged(tmp_path, "spread", story=None, auto_approve_usd=10_000)
    rig.tap.hook = no_actions
    async with started(rig):
        assert "could not be read" in (await rig.parked()).unknown_events
        assert not rig.tap.posts


@virtual
async def test_no_premium_is_credited_over_an_event_that_is_known_or_cannot_be_ruled_out():
    sim = Simulator(small=True)
    sim.shock(sim.now, vol_pct=80, underlying="AAPL")  # as before earnings
    broker, clock = connected(sim)
    market = await Markets(broker, broker, clock).read("AAPL", 2, 21)

    def ratios(known):
        found = scan(replace(market, events=known), rate=0.04, dte=(2, 14), max_width=5, top=1)
        return [each.vol_ratio for each in found.expiries]

    later = CompanyEvent(day(60), "earnings")
    assert ratios(market.events) == [1, 1]
    assert ratios(KnownEvents((later,))) == ratios(KnownEvents(fund=True)) == [0.85, 0.85]
    assert ratios(KnownEvents((CompanyEvent(day(9), "earnings"),))) == [0.85, 1]
    assert ratios(KnownEvents((CompanyEvent(day(9), "fomc", 0, True), later))) == [0.85, 1]


@virtual
async def test_a_spread_on_a_share_class_is_opened_assigned_and_unwound(tmp_path):
    sim = Simulator(0, small=True)
    sim.shock(sim.now, vol_pct=100, underlying="BRK.B")
    rig = Rig(tmp_path, sim, underlyings="brk.b", max_width=10)
    rig.company_events = {"BRK.B": (CompanyEvent(day(55), "earnings"),)}
    async with running(tmp_path, kind=lambda _: rig):
        position = await rig.opened()
        short = min(position.held, key=position.held.get)
        assert position.underlying == "BRK.B" and short.startswith("BRKB26")
        assert rig.engine.monitor.snapshot(position).spot and not rig.engine.book.outside_holdings
        sim.assign(rig.now, short)
        closed = await rig.closed(position.id, within_s=600)
        assert {"BRK.B", short} == {a.symbol for a in closed.adjustments if a.cause == "assigned"}
        assert closed.pnl_usd == rig.book.trade_cash_usd and not rig.book.holdings


@pytest.mark.parametrize(
    "name", ["UNDERLYINGS", "SPOT_SYMBOLS", "REVERSION_SYMBOLS", "BREAKOUT_SYMBOLS", "FUNDS"]
)
def test_a_share_class_is_a_symbol_in_every_setting_and_a_bad_one_is_refused_in_words(name):
    settings = load_settings(given(**{f"POUNCE_{name}": "brk.b, BRK-B,BF/B"}))
    assert set(written(settings, f"POUNCE_{name}").split(",")) == {"BRK.B", "BF.B"}
    with pytest.raises(BadInput, match="like SPY") as refusal:
        load_settings(given(**{f"POUNCE_{name}": "SP$Y"}))
    assert "[A-Z]" not in str(refusal.value)


@virtual
async def test_a_dividend_takes_a_short_call_that_has_no_time_value(tmp_path):
    async with running(tmp_path, lanes=()) as rig:
        sim, expiry = rig.sim, rig.sim.market.expiries("SPY")[1]
        strike = 5 * int(sim.market.spot("SPY") * 0.95 / 5)
        short, long = (f"SPY{expiry:%y%m%d}C{k * 1000:08d}" for k in (strike, strike + 5))
        rig.by_hand((short, "sell_to_open"), (long, "buy_to_open"))
        await rig.clock.sleep(20)
        dividend(sim, "SPY", 1.8)
        sim.advance(sim.market.next_open)
        assert sim.book.holdings == {long: 1, "SPY": -100}


@pytest.mark.parametrize("transport", ["sdk", "mcp"])
def test_actions_raw_bars_and_a_share_class_come_through_each_transport(transport):
    async def read():
        sim = Simulator(small=True)
        split(sim, "BRK.B", 2)
        dividend(sim, "BRK.B", 0.5, day=day(3))
        clock = SteppedClock(sim.opens_at + timedelta(1))
        async with serving(sim, clock, 0) as url:
            if transport == "sdk":
                opened = closing(SdkTransport("key", "secret", url))
            else:
                opened = mcp_transport(url)
            with opened as carrier:
                broker = Alpaca(carrier, clock)
                actions = await broker.corporate_actions("BRK.B", day(0), day(7))
                [raw], [adjusted] = [
                    await broker.bars("BRK.B", day(0), day(0), raw=raw) for raw in (True, False)
                ]
                chain = await broker.chain("BRK.B", adjusted.close, day(2), day(7))
                return actions, raw.close / adjusted.close, [each.root for each in chain]

    assert asyncio.run(read()) == (
        (CompanyEvent(day(1), "split", 2), CompanyEvent(day(3), "ex-dividend", 0.5)),
        pytest.approx(2),
        ["BRKB"],
    )
