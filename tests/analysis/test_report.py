"""The HTML report, from a real engine's ledger."""

import asyncio
import base64
import hashlib
import json
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from console.cli import main
from engine.api import registry as r
from engine.common.errors import BadInput
from engine.common.home import AccountCard, account_folder
from engine.common.virtual import run_virtual
from engine.ledger.codec import stamp
from engine.ledger.reader import Reader
from engine.report import curve, facts, refresh
from engine.report.page import render
from engine.report.writing import checked_target, write_report
from tests.console import scenes, spot_scenes
from tests.console.test_hostile_text import poisoned
from tests.execution.test_own_trades import PUTS, entered, idle, rolled
from tests.lanes.spotted import SELL, Script
from tests.rig import running, virtual

HOSTILE = '</td></style><script>alert(1)</script><img src="x">{{ 7 * 7 }}\x1b[2J\u202e'
SECRET = "sk-0123456789abcdef"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._parts = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self._parts.append(data)

    def assert_inert(self):
        assert not self.tags & {"script", "img", "link", "iframe", "object", "form", "base"}
        assert not [name for name, _ in self.attributes if name.startswith(("on", "src", "style"))]
        assert all(value.startswith("#") for name, value in self.attributes if name == "href")
        assert self.text.isprintable()


@pytest.fixture(scope="module")
def traded(tmp_path_factory):
    """A ledger with a trade closed in part and one denied, and the board at its end."""
    folder = tmp_path_factory.mktemp("traded")

    async def trade():
        async with running(folder) as rig:
            position = await rig.opened()
            await rig.call(r.CLOSE, id=position.id, qty=1, confirmed=True)
            await rig.until(lambda: rig.position(position.id).qty == position.qty - 1)
            await rig.call(r.DENY, id=(await rig.parked()).id, why=f"{HOSTILE} {SECRET}")
            await rig.call(r.PAUSE, why=f"{HOSTILE} {SECRET}")
            return await rig.call(r.BOARD)

    return folder / "ledger.db", run_virtual(trade())


async def written(ledger, board, folder):
    await write_report(ledger, board, folder / "report.html", [SECRET])
    return (folder / "report.html").read_text("utf-8")


async def test_with_an_engine_it_shows_the_account_as_it_stands(traded, tmp_path):
    ledger, board = traded
    text, [held] = Page(await written(ledger, board, tmp_path)).text, board.positions
    assert "SIMULATED PAUSED" in text
    assert f"Equity ${board.account.equity:,.2f} at the broker" in text
    assert f"{held.title} spread {held.dte} {held.qty} {held.credit:.2f}" in text
    assert re.search(r"ideas 2 built 2 .* 1 declined approved 1 filled 1 1 open", text)
    assert board.why[0].summary in text
    assert re.search(r"filled \d\d \w+ [\d:]+ 1 of 1", text)
    assert "declined" in text.partition("Ideas, by what became of them")[2]


async def test_from_the_ledger_alone_it_says_what_is_not_known(traded, tmp_path):
    ledger, board = traded
    text, [held] = Page(await written(ledger, None, tmp_path)).text, board.positions
    assert "LEDGER ONLY" in text
    assert "Today unknown" in text
    assert "Pause was on" in text
    assert f"{held.title} spread open {held.qty} " in text
    assert "What they are worth now is not known" in text


async def test_it_runs_nothing_loads_nothing_and_hides_secrets(traded, tmp_path):
    html = await written(*traded, tmp_path)
    page = Page(html)
    page.assert_inert()
    assert "<script>alert(1)</script>" in page.text
    assert "{{ 7 * 7 }}\\x1b[2J\\u202e (secret)" in page.text
    assert SECRET not in html
    assert not re.search(r"https?:|url\(|@import", html)
    style = re.search(r"<style>(.*?)</style>", html, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in html


async def test_no_text_in_any_field_becomes_markup(traded, monkeypatch):
    monkeypatch.setattr("tests.console.test_hostile_text.HOSTILE", HOSTILE + "w" * 5000)
    async with Reader.of(traded[0]) as read:
        known = await facts.gather(read, structs.replace(scenes.HALTED, parked=(scenes.PARKED,)))
    html = render(poisoned(known), ())
    Page(html).assert_inert()
    assert "w" * 1000 not in html


async def test_a_paper_account_with_coins_is_not_called_simulated(traded):
    async with Reader.of(traded[0]) as read:
        known = await facts.gather(read, spot_scenes.WEEKEND)
    text = Page(render(replace(known, account="PA123"), ())).text
    assert "SIMULATED" not in text
    assert "SHIB/USD spot 81,037,277.147487 0.00001234 0.00001187" in text


async def test_a_huge_ledger_gives_a_page_of_the_same_size(traded, tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "FUNNEL_DECISIONS", 1000)
    ledger, start = tmp_path / "huge.db", traded[1].status.now
    with closing(sqlite3.connect(ledger)) as db, closing(sqlite3.connect(traded[0])) as small:
        small.backup(db)
        times = [stamp(start + timedelta(minutes=n + 1)) for n in range(5000)]
        db.executemany("INSERT INTO marks VALUES (0, ?2, 90000 + ?1)", enumerate(times))
        row = "?, 'spread', 'denied', 'SPY', 'No.', 'rules', '', 1"
        db.executemany(f"INSERT INTO log VALUES (NULL, {row})", zip(times))
        db.executemany("INSERT INTO events VALUES (NULL, ?, 'order', 1, '', 'x')", zip(times))
        db.commit()
    html = await written(ledger, None, tmp_path)
    assert len(html) < 80_000
    assert "the latest 1,000 of 5,002 decisions" in html
    assert "Equity, from $100,000 to $94,999" in html
    assert "The curve is sampled" in html


@virtual
async def test_a_close_that_is_denied_is_no_idea_in_the_funnel(tmp_path):
    async with running(tmp_path, lanes=("spot",), spot_symbols="BTC/USD") as rig:
        await rig.approve()
        await rig.until(lambda: rig.engine.portfolios.now().stakes)
        rig.model = Script(SELL)
        await rig.restart()
        await rig.call(r.WAKE)
        await rig.until(lambda: any("denied BTC/USD close" in each.text for each in rig.events))
        await rig.ledger.flush()
        stages = (await facts.gather(rig.ledger.read, None)).funnels["spot"]
    assert [stage.count for stage in stages] == [1] * 6


@virtual
async def test_a_roll_is_no_second_position_in_the_funnel(tmp_path):
    async with idle(tmp_path) as rig:
        await rolled(rig, await entered(rig, **PUTS))
        await rig.ledger.flush()
        stages = (await facts.gather(rig.ledger.read, None)).funnels["manual"]
    assert [stage.count for stage in stages] == [1] * 6


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=20))
def test_any_curve_stays_inside_its_frame(values):
    drawn = curve.equity_chart([values], [scenes.NOW + timedelta(n) for n in range(len(values))])
    assert all(0 <= x <= 100 and 0 < y < 100 for x, y in drawn.lines[0])
    assert 2 <= len(drawn.levels) <= 8


@pytest.mark.parametrize("name", ["ledger.sqlite", ".env", "config.env", "HALTED", "link.html"])
def test_it_is_never_written_over_a_ledger_or_a_settings_file(name, tmp_path):
    (tmp_path / "link.html").symlink_to("config.env")
    with pytest.raises(BadInput, match=r"End the name with \.html"):
        checked_target(tmp_path / name, overwrite=True)


async def test_a_failed_write_leaves_the_last_page_and_no_draft(traded, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = await written(*traded, tmp_path)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(BadInput, match="No space left"):
        await written(traded[0], None, tmp_path)
    assert [each.read_text("utf-8") for each in tmp_path.iterdir()] == [before]


def test_the_command_replaces_its_own_page_and_no_other_without_yes(traded, tmp_path, capsys):
    folder, out = account_folder(tmp_path / "home", "SIM-DEMO"), tmp_path / "page.html"
    folder.prepare()
    folder.write_card(AccountCard("SIM-DEMO", "id", None, None))
    for part in traded[0].parent.glob("ledger.db*"):
        shutil.copy(part, folder.path / part.name.replace(".db", ".sqlite"))
    folder.kill_switch.set("fired with no engine")
    out.write_text("mine")
    assert main(["report", "--out", str(out)]) == 2
    assert out.read_text() == "mine"
    assert main(["report", "--out", str(out), "--yes"]) == 0
    capsys.readouterr()
    assert main(["report", "--out", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"out": str(out), "live": False}
    assert "Kill was on: fired with no engine" in Page(out.read_text("utf-8")).text


@pytest.fixture
def threads(monkeypatch):
    """Virtual time would not wait for the report's thread, so each is joined as it starts."""
    start, done = refresh.in_own_thread, []

    def joined(call, name):
        future = start(call, name)
        done.append(future.exception())
        return future

    monkeypatch.setattr(refresh, "in_own_thread", joined)
    return done


def refreshing(rig, file, every_min):
    ledger = rig.folder / "ledger.db"
    refresh.Refresher(rig.engine, rig.host, ledger, file, ()).begin(every_min, rig.clock)


@virtual
async def test_a_failed_refresh_is_an_alarm_and_trading_goes_on(tmp_path, threads):
    file = tmp_path / "gone" / "report.html"
    async with running(tmp_path) as rig:
        refreshing(rig, file, every_min=1)
        await rig.until(lambda: rig.alarms)
        assert "The report was not refreshed" in rig.alarms[0]
        position = await rig.opened()
        file.parent.mkdir()
        await rig.until(lambda: rig.engine.journal.alarms["report"].text.startswith("Over now"))
        assert f"#{position.id}" in file.read_text("utf-8")


@virtual
async def test_with_no_timer_it_is_written_once_after_the_close(tmp_path, threads):
    async with running(tmp_path, lanes=(), tick_s=600) as rig:
        close = rig.engine.markets.calendar.current_or_next(rig.now).close
        rig.clock.sync(close - timedelta(minutes=1))
        refreshing(rig, tmp_path / "report.html", every_min=0)
        await rig.clock.sleep(300)
        assert threads == [None]
        assert "16:01 ET" in (tmp_path / "report.html").read_text("utf-8")


@virtual
async def test_a_hung_disk_holds_one_thread_and_no_trade(tmp_path, monkeypatch):
    released, calls = threading.Event(), []

    def hang(file):
        calls.append(file)
        released.wait()
        raise BadInput("At last.")

    monkeypatch.setattr(refresh, "checked_target", hang)
    async with running(tmp_path) as rig:
        refreshing(rig, tmp_path / "report.html", every_min=1)
        await rig.opened()
        await asyncio.sleep(130)
        released.set()
        assert "still being written" in rig.alarms[0]
        assert len(calls) == 1
