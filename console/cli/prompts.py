"""The terminal: what the operator is told and asked, and the progress bar."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from engine.api.client import to_json
from engine.api.registry import NeedsConfirmation
from engine.common.errors import PounceError
from engine.common.home import is_simulated
from engine.common.text import plain


def account_line(number: str) -> str:
    return f"Account {number} ({'SIMULATED' if is_simulated(number) else 'paper'})"


@dataclass(frozen=True, slots=True)
class Terminal:
    as_json: bool
    yes: bool = False

    def say(self, *lines: str) -> None:
        """Beside JSON, words for people go to standard error, so that the document stands alone."""
        for line in lines:
            print(plain(line), file=sys.stderr if self.as_json else sys.stdout)

    def document(self, value: object) -> None:
        # The standard library escapes all that is not ASCII, and so whatever a terminal acts on.
        print(json.dumps(json.loads(to_json(value)), indent=2))

    def result(self, value: object, *lines: str) -> None:
        """The value with --json, and otherwise the lines."""
        if self.as_json:
            self.document(value)
        else:
            self.say(*lines)

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty())

    def ask(self, question: str, *, secret: bool) -> str:
        """From a terminal or a pipe. A pipe that has run dry answers with nothing."""
        sys.stdout.flush()
        try:
            if secret and self.can_ask:
                from getpass import getpass

                return getpass(f"{plain(question)} ").strip()
            print(plain(question), end=" " if self.can_ask else "\n", flush=True)
            return input().strip()
        except EOFError:
            if self.can_ask:
                raise PounceError("No answer was given, so nothing was done.") from None
            return ""

    def confirm(self, ask: NeedsConfirmation) -> None:
        if self.yes:
            return
        question = plain(ask.question, keep_lines=True)
        if not self.can_ask:
            raise PounceError(
                f"{question}\nNothing was done: there is no terminal to ask on. Add --yes."
            )
        sys.stdout.flush()
        how = f"Type {ask.word} to go on:" if ask.word else "[y/N]"
        print(question, how, end=" ", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip().lower()
        if answer not in ((ask.word.lower(),) if ask.word else ("y", "yes")):
            raise PounceError("Not confirmed, so nothing was done.")


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on standard error, if that is a terminal. It yields a function of (done, total)."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task(title, total=None)

    def show(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()  # No sooner, since workers cannot be forked once its thread runs.

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def progress_by_share(title: str) -> Iterator[Callable[[float], None]]:
    """The same bar, for work that reports how far it is from 0 to 1."""
    with progress(title) as show:
        yield lambda done: show(int(100 * done), 100)
