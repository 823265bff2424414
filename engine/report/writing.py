"""Writing the page: whole or not at all, and over nothing that matters."""

import os
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from engine.api.views import Board
from engine.common.errors import BadInput
from engine.common.home import expanded
from engine.common.kill_switch import KillSwitch
from engine.ledger.reader import Reader

_OPENING = b'<!DOCTYPE html>\n<html lang="en" class="pounce-report">'


def checked_target(given: Path, *, overwrite: bool = False) -> Path:
    """No ledger, settings file or latch is named *.html, so the name alone keeps them safe."""
    target = Path(os.path.realpath(expanded(given)))
    try:
        if target.suffix.lower() not in (".html", ".htm"):
            raise BadInput(f"{target} is not named as a page is. End the name with .html.")
        if not target.parent.is_dir():
            raise BadInput(f"There is no folder {target.parent}. Create it, or choose another.")
        if target.exists() and not (target.is_file() and (overwrite or _is_report(target))):
            raise BadInput(f"{target} exists, and is no report. Move it, or choose another name.")
    except OSError as error:
        raise _unwritable(target, error) from error
    return target


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) in (_OPENING, b"")


async def write_report(
    ledger: Path, board: Board | None, target: Path, secrets: Collection[str]
) -> None:
    # jinja2 is slow to import, and an engine that keeps no report never needs it.
    from engine.report.facts import gather
    from engine.report.page import render

    if target == ledger.resolve():
        raise BadInput(f"{target} is the ledger itself. Choose another name.")
    async with Reader.of(ledger) as read:
        await read.rows("BEGIN")  # One moment of it, while its engine writes on.
        facts = await gather(read, board)
    if (switch := KillSwitch(ledger.parent)).is_set:  # It can be fired with no engine to record it.
        facts = replace(facts, latches={"kill": switch.reason} | facts.latches)
    write_page(target, render(facts, secrets))


def write_page(target: Path, page: str) -> None:
    try:
        _replace(target, page.encode())
    except OSError as error:
        raise _unwritable(target, error) from error


def _replace(target: Path, page: bytes) -> None:
    """A new page is private. One that has been shared stays so."""
    descriptor, name = tempfile.mkstemp(prefix=".report-", dir=target.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(page)
            file.flush()
            os.fsync(descriptor)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _unwritable(target: Path, error: OSError) -> BadInput:
    return BadInput(f"Cannot write {target}: {error.strerror}. Check its folder and the disk.")
