"""Open the console on the running engine, first starting one in a process of its own if need be."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from console.cli import remote
from console.cli.loading import loading
from console.cli.options import Run
from engine.api.discovery import Running, find_engine, no_engine, running_engines
from engine.common.errors import BadInput, NoEngine, PounceError
from engine.common.home import DEMO
from engine.settings.sources import Sources, data_folder, read_sources

if TYPE_CHECKING:
    from engine.api.client import Client

_WAIT_S, _POLL_S = 1.0, 0.02
_DEMO_END_S = 5.0


def open_console(run: Run, argv: Sequence[str]) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        from engine.app.plan import make_plan

        make_plan(run.options)
        raise BadInput("The console needs a terminal. Without one, use `pounce-console --no-ui`.")
    sources = read_sources()
    with loading():
        from console.actions import load_keymap
        from console.theme import load_themes
    # Read first, so that a mistake in them leaves no engine running.
    home = data_folder(sources)
    keymap, themes = load_keymap(home, read_only=run.read_only), load_themes(home)
    with closing(link_to_engine(run, argv, sources)) as link:
        with loading():
            from console.app import run_console
        run_console(link, home, keymap, themes)


def link_to_engine(
    run: Run, argv: Sequence[str], sources: Sources
) -> "ProcessLink | remote.RemoteLink":
    options = run.options
    asks_for_demo = options.demo or options.shapes_demo
    if not asks_for_demo and (client := remote.attach(sources, options.account)):
        return remote.RemoteLink(client)
    found = find_engine(data_folder(sources), DEMO if asks_for_demo else options.account)
    if found and options.shapes_demo:
        raise PounceError(
            f"A demo is already running, as process {found.pid}. `pounce-console --demo` attaches "
            "to it, and `pounce-console stop --account demo` makes way for another."
        )
    if found:
        return ProcessLink(found)
    if run.read_only and not asks_for_demo:
        raise no_engine(options.account)
    engine_argv = [each for each in argv if each != "--read-only"]
    return ProcessLink(None, EngineProcess(engine_argv, demo=options.is_demo(sources)))


class EngineProcess:
    """In a session of its own, so that it outlives the terminal.

    A demo ends when its standard input is closed, which the system does however this process dies.
    """

    def __init__(self, argv: Sequence[str], *, demo: bool) -> None:
        self.demo = demo
        self._errors = TemporaryFile()  # noqa: SIM115
        # -P, or a folder named `engine` in the working folder would be imported as ours.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "console.cli", "--no-ui", "--detached", *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            start_new_session=True,
        )
        self.pid = self._process.pid

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def failure(self) -> PounceError:
        self._errors.seek(0)
        code = self._process.returncode
        said = self._errors.read().decode(errors="replace").strip()
        kind = BadInput if code == BadInput.exit_code else PounceError
        return kind(said or f"The engine ended as it started, with code {code}. Try --no-ui.")

    def close(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        if self.demo:
            # So that a console opened next does not attach to a demo that is ending.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_DEMO_END_S)
        self._errors.close()


class ProcessLink:
    """It stays with the first account that it finds, through any restarts of its engine."""

    def __init__(self, found: Running | None, started: EngineProcess | None = None) -> None:
        self._last = found
        self._started = started
        self._has_connected = False

    @property
    def owns_demo(self) -> bool:
        return self._started is not None and self._started.demo

    def connect(self) -> "Client":
        from engine.api.client import Client

        for _ in range(round(_WAIT_S / _POLL_S)):
            has_ended = self._started is None or self._started.has_ended
            engine = self._find()
            if engine and engine.url:
                self._has_connected = True
                return Client(engine.url, engine.token)
            if has_ended and self._started and not self._has_connected:
                raise self._started.failure()
            if has_ended and not engine:
                raise NoEngine("The engine is not running. `pounce-console --no-ui` starts it.")
            time.sleep(_POLL_S)
        raise NoEngine("The engine is starting.")

    def halt_offline(self, why: str) -> str:
        from console.actor import actor
        from console.cli.kill import halt_without_engine

        self._find()
        if self._last is None:
            raise PounceError("The engine has not reached the broker yet. Try again shortly.")
        return halt_without_engine(self._last.folder, f"{actor('console')}: {why}")

    def close(self) -> None:
        if self._started:
            self._started.close()

    def _find(self) -> Running | None:
        for engine in running_engines():
            is_ours = self._started is not None and engine.pid == self._started.pid
            if is_ours or (self._last and _same_account(engine, self._last)):
                self._last = engine
                return engine
        return None


def _same_account(one: Running, other: Running) -> bool:
    if one.folder.is_demo or other.folder.is_demo:
        return one.path == other.path
    return one.account == other.account
