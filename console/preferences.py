"""The operator's own files, and what the console saves from one run to the next."""

import tomllib
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from engine.common.errors import BadInput


def read_table(path: Path, known: Collection[str]) -> dict[str, Any]:
    """A TOML file whose names are all among `known`."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"{path} cannot be read as TOML: {error}. Fix or remove it.") from error
    for name in table:
        if name not in known:
            near = get_close_matches(name, known, n=1)
            fix = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(known)}."
            raise BadInput(f"{path}: {name!r} means nothing here. {fix}")
    return table


class SavedState:
    """One small file for each value. Losing one costs little, so disk errors are ignored."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "console"

    def theme(self) -> str:
        return self._read("theme")

    def save_theme(self, name: str) -> None:
        self._write("theme", name)

    def last_seen(self, account: str) -> int | None:
        """The last event that a console showed for this account."""
        with suppress(ValueError):
            return int(self._read(f"seen-{account}"))
        return None

    def save_last_seen(self, account: str, event: int) -> None:
        self._write(f"seen-{account}", str(event))

    def _read(self, name: str) -> str:
        with suppress(OSError, ValueError):
            return (self._folder / name).read_text(encoding="utf-8").strip()
        return ""

    def _write(self, name: str, value: str) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_text(value, encoding="utf-8")
