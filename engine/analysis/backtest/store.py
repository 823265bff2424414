"""Runs are kept apart from every account: backtests/N/ holds run N's result."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import fields, replace

from engine.analysis.backtest.summary import Backtest, BacktestSummary
from engine.common.errors import UNDECODABLE, BadInput, PounceError
from engine.common.home import make_private_folder, write_private

_RESULT = "run.json"

S = TypeVar("S", bound=BacktestSummary)


def summary_of(run: Backtest) -> BacktestSummary:
    return BacktestSummary(
        **{each.name: getattr(run, each.name) for each in fields(BacktestSummary)}
    )


class Store:
    def __init__(self, home: Path) -> None:
        self._folder = home / "backtests"

    def _ids(self) -> list[int]:
        names = (path.name for path in self._folder.glob("*"))
        return sorted(int(name) for name in names if name.isascii() and name.isdigit())

    def add(self, run: Backtest) -> Backtest:
        """Number it and store it. Making its folder claims the number, so runs may end at once."""
        make_private_folder(self._folder)
        for id in count(max(self._ids(), default=0) + 1):
            try:
                (folder := self._folder / str(id)).mkdir()
                break
            except FileExistsError:
                continue
            except OSError as error:
                raise PounceError(
                    f"Cannot write in {self._folder}: {error.strerror}. Check its owner and disk."
                ) from error
        try:
            write_private(folder / _RESULT, run := replace(run, id=id))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return run

    def summaries(self) -> list[BacktestSummary]:
        """Newest first, without any that is unfinished or damaged."""
        found = []
        for id in reversed(self._ids()):
            with suppress(BadInput):
                found.append(self._read(id, BacktestSummary))
        return found

    def run(self, id: int) -> Backtest:
        return self._read(id, Backtest)

    def _read(self, id: int, kind: type[S]) -> S:
        path = self._folder / str(id) / _RESULT
        try:
            return msgspec.json.decode(path.read_bytes(), type=kind)
        except FileNotFoundError:
            raise BadInput(
                f"There is no run {id}. `backtest list` shows those there are."
            ) from None
        except (OSError, *UNDECODABLE):
            raise BadInput(f"{path} cannot be read. Run that backtest again.") from None
