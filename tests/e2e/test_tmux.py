"""The installed program in a real terminal, with a real engine behind it."""

import json
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

PROGRAM = str(Path(sys.executable).with_name("pounce-console"))
PATIENCE_S = 60
KEY_S = 0.2
MODES = "#{alternate_on} #{cursor_flag} #{mouse_any_flag} #{keypad_cursor_flag} #{wrap_flag}"

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")


def eventually(holds, describe):
    """Another process gives no event to wait on, so this looks until it holds."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := holds()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)
    return found


class Tmux:
    """A server of its own, with one terminal at a time."""

    def __init__(self, socket):
        self._command = ["tmux", "-u", "-f", os.devnull, "-S", socket]

    def run(self, *args):
        # A size in the environment would override the terminal's own.
        env = {
            name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")
        }
        return subprocess.run(
            [*self._command, *args], capture_output=True, text=True, env=env
        ).stdout

    def open(self, command):
        self.run("start-server", ";", "set", "-s", "exit-empty", "off")
        self.run("new-session", "-d", "-s", "main", "-x", "120", "-y", "36", "sh", "-c", command)

    def drop(self):
        self.run("kill-session", "-t", "main")

    def screen(self):
        return self.run("capture-pane", "-p", "-t", "main")

    def modes(self):
        return self.run("display", "-p", "-t", "main", MODES)

    def sees(self, words):
        eventually(lambda: words in self.screen(), lambda: f"No {words!r} in:\n{self.screen()}")

    def _pause(self):
        """Time counts from when the console has read all that was sent, however late that is."""
        name = self.run("display", "-p", "-t", "main", "#{pane_tty}").strip()
        terminal = os.open(name, os.O_RDONLY | os.O_NOCTTY)
        try:
            eventually(lambda: not select.select([terminal], [], [], 0)[0], self.screen)
        finally:
            os.close(terminal)
        time.sleep(KEY_S)

    def press(self, *keys, until):
        """At a person's pace, since keys that arrive together are a paste."""
        for key in keys:
            self._pause()
            self.run("send-keys", "-t", "main", key)
        self.sees(until)

    def paste(self, text):
        """tmux does not mark this as a paste."""
        self._pause()
        self.run("set-buffer", text, ";", "paste-buffer", "-t", "main")

    def escapes(self, key, title, word="", pane="3"):
        """Open a confirmation, and leave it by Esc with each kind of yes hard behind."""
        for quick in ("\r", "fy"):
            self.press(pane, key, until=title)
            if word:
                self.press(word, until="enter confirm")
            # One write, so they arrive closer together than any typist's keys.
            self.run("send-keys", "-t", "main", "-l", f"\x1b{quick}")
            eventually(lambda: title not in self.screen(), self.screen)


@pytest.fixture
def tmux(monkeypatch):
    monkeypatch.setenv("POUNCE_CHASE_EVERY_S", "0.1")
    monkeypatch.setenv("POUNCE_LANES", "spread")
    # A socket's path must be short, and pytest's folders are not.
    with TemporaryDirectory() as folder:
        terminal = Tmux(f"{folder}/tmux")
        yield terminal
        terminal.run("kill-server")


def ask(*command):
    done = subprocess.run([PROGRAM, *command, "--json"], capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def test_a_demo_is_traded_only_as_confirmed_and_the_terminal_is_left_as_it_was(tmux, tmp_path):
    tmux.open(
        f"stty -g > before; echo ready; read go; {shlex.quote(PROGRAM)} --demo --speed 1; "
        'code=$?; stty -g > after; echo "ended with $code"; read go'
    )
    tmux.sees("ready")
    modes = tmux.modes()
    tmux.press("Enter", until="waiting for you")
    assert "SIMULATED" in tmux.screen()
    assert tmux.modes() != modes

    for text in ("okay", "ay\n", "d\n", "sp", "Ky", "q\n", "okay " * 2000):
        tmux.paste(text)
        tmux.sees("read as pasted text")
    status = ask("status")
    assert (status["state"], status["shadow"], status["parked"]) == ("active", False, 1)

    tmux.escapes("a", "Approve #")
    tmux.escapes("d", "Deny #")
    tmux.press("3", "a", until="Approve #")
    tmux.paste("yes\n")
    assert ask("orders") == []
    tmux.press("y", until="FILLED")
    tmux.escapes("c", "Close #", pane="2")
    tmux.escapes("F", "to confirm", "flatten")
    assert {order["purpose"] for order in ask("orders")} == {"entry"}

    tmux.press("3", "w", until="waiting for you")
    tmux.press("d", until="Deny #")
    tmux.press("not today", "Enter", until="DECLINED")

    tmux.press("s", until="◐ SHADOW")
    tmux.escapes("K", "Kill switch")
    tmux.press("3", "K", until="New entries are stopped")
    assert ask("status")["state"] == "paused"
    tmux.press("y", until="HALTED")
    status = ask("status")
    assert (status["state"], status["shadow"]) == ("halted", True)

    tmux.press("q", until="ended with 0")
    assert tmux.screen().split() == ["ready", "ended", "with", "0"]
    assert tmux.modes() == modes
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text()
    assert ask("status") is None


@pytest.fixture
def paper_account(monkeypatch):
    """The simulator behind Alpaca's protocol, and keys for it."""
    with subprocess.Popen(
        [PROGRAM, "sim", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as broker:
        url = re.search(r"http://127\.0\.0\.1:\d+", broker.stdout.readline())[0]
        settings = {
            "ALPACA_API_KEY": "key",
            "ALPACA_SECRET_KEY": "secret",
            "POUNCE_SHADOW": "false",
        }
        for name, value in (settings | {"POUNCE_ALPACA_URL": url}).items():
            monkeypatch.setenv(name, value)
        yield
        ask("stop", "--yes")
        broker.terminate()


def test_the_engine_outlives_a_dropped_terminal_and_the_next_console_is_told_what_it_missed(
    paper_account, tmux
):
    command = f'{shlex.quote(PROGRAM)}; echo "ended with $?"; read go'
    # As under `make run`, no SIGHUP tells the console that its terminal is gone.
    tmux.open(f"trap '' HUP; {shlex.quote(PROGRAM)}; touch ended")
    tmux.sees("waiting for you")
    tmux.drop()
    eventually(Path("ended").exists, lambda: "the console outlived its terminal")

    [parked] = ask("parked")
    assert ask("approve", str(parked["id"]), "--yes")
    eventually(lambda: any(order["filled_qty"] for order in ask("orders")), lambda: ask("orders"))

    tmux.open(command)
    tmux.sees("While you were away")
    tmux.press("Escape", until="FILLED")
    tmux.press("q", until="Leave the engine running?")
    tmux.press("Enter", until="ended with 0")
    assert "The engine is still running" in tmux.screen()
    assert len(ask("positions")) == 1
