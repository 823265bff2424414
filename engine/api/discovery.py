"""One engine per account and per ledger, and how commands find it.

An engine holds a lock in three places, so that no one setting or deleted folder lets a second
start: the user's state folder, the account's own folder, and a folder in /tmp that no setting
moves. The system frees a lock however the process ends, so the record beside one counts only while
it is held.
"""

import fcntl
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import msgspec
from platformdirs import user_state_path

from engine.common.errors import UNDECODABLE, BadInput, NoEngine, PounceError
from engine.common.home import AccountFolder, make_private_folder, used_folders, write_private
from engine.settings.sources import CONFIG, HOME, Sources, data_folder, read_sources_that_parse

_LOCK_TRIES = 100_000
_FOLDER_LOCK = "engine.lock"


@dataclass(frozen=True, slots=True)
class Running:
    """An engine's record. It has no address until it has started."""

    account: str
    path: str
    pid: int
    url: str = ""
    token: str = field(default="", repr=False)

    @property
    def folder(self) -> AccountFolder:
        return AccountFolder(Path(self.path))

    @property
    def is_alive(self) -> bool:
        engines = running_engines(self.folder.path.parent)
        return any((each.pid, each.path) == (self.pid, self.path) for each in engines)


class Claim:
    """The locks of one engine. One that cannot be written, as on a full disk, is tried later."""

    def __init__(self, account: str, folder: AccountFolder, locks: list[Path]) -> None:
        self.record = Running(account, str(folder.path), os.getpid())
        self.account, self.folder, self.pid = account, folder, self.record.pid
        self._locks = locks
        self._held: dict[Path, IO[bytes]] = {}
        self._published: set[Path] = set()

    @property
    def is_alive(self) -> bool:
        return self.record.is_alive

    def publish(self, url: str, token: str) -> None:
        self.record = replace(self.record, url=url, token=token)
        self._published.clear()
        self.renew()

    def renew(self) -> None:
        """Put back whatever has been deleted. Raises if another engine has a lock."""
        problems = []
        for lock in self._locks:
            try:
                self._hold(lock)
            except (OSError, BadInput) as error:
                problems.append(error)
        if not self._held:
            raise BadInput(f"No lock can be taken for account {self.account}. {problems[0]}")
        for lock in self._held:
            record = lock.with_suffix(".json")
            if lock not in self._published or not record.exists():
                with suppress(OSError, PounceError):
                    record.unlink(missing_ok=True)  # An earlier engine's must not pass for ours.
                    write_private(record, self.record)
                    self._published.add(lock)

    def _hold(self, lock: Path) -> None:
        if lock in self._held and _is_named(self._held[lock], lock):
            return
        make_private_folder(lock.parent)
        if lock.parent == _machine_folder() and not _is_ours(lock.parent):
            return
        with ExitStack() as on_failure:
            file = on_failure.enter_context(lock.open("ab"))
            if not _take(file.fileno(), lock):
                raise PounceError(_already_running(self.account, _read(lock.with_suffix(".json"))))
            on_failure.pop_all()
        if old := self._held.get(lock):
            old.close()
        self._held[lock] = file

    def release(self) -> None:
        for lock, file in self._held.items():
            # The state folder's record stays, to say where the account's data is.
            with suppress(OSError):
                if lock.parent != _state_folder() and _is_named(file, lock):
                    lock.with_suffix(".json").unlink(missing_ok=True)
                    lock.unlink()
            file.close()


@contextmanager
def claim(account: str, folder: AccountFolder, broker: str | None = None) -> Iterator[Claim]:
    """Be this account's engine, or say where its engine already is.

    `broker` names the account's broker, since two simulators may each have one of this number.
    """
    locks = [_lock(folder), folder.path / _FOLDER_LOCK]
    if broker is not None:
        locks.append(_machine_folder() / f"{account}-{zlib.crc32(broker.encode()):08x}.lock")
    me = Claim(account, folder, locks)
    try:
        me.renew()
        yield me
    finally:
        me.release()


def running_engines(home: Path | None = None) -> list[Running]:
    """Those of this state folder, and those whose data is in this data folder."""
    home = home or data_folder(read_sources_that_parse())
    found = _holders([*_state_folder().glob("*.lock"), *home.glob(f"*/{_FOLDER_LOCK}")])
    if _is_ours(_machine_folder()):
        anywhere = _holders(_machine_folder().glob("*.lock"))
        found += [each for each in anywhere if each.folder.path.parent == home]
    # An engine that is just publishing its address may have it in only some of its records.
    by_process = {(each.pid, each.path): each for each in sorted(found, key=lambda each: each.url)}
    return sorted(by_process.values(), key=lambda each: each.folder.path.name)


def _holders(locks: Iterable[Path]) -> list[Running]:
    records = ((lock, _read(lock.with_suffix(".json"))) for lock in locks)
    return [record for lock, record in records if record and _is_held(lock)]


def find_engine(home: Path, wanted: str | None) -> Running | None:
    """The one that runs, or the one named. A demo is seen only from its own data folder.

    From a data folder that has its own settings or its own engine, another folder's engine must
    be named, so that a command meant for a rehearsal cannot act on the paper account.
    """
    engines = [
        each
        for each in running_engines(home)
        if not each.folder.is_demo or each.folder.path.parent == home
    ]
    if wanted:
        # The demo's number can also be that of a `sim serve` account, so a folder's name wins.
        by_name = [each for each in engines if each.folder.path.name == wanted]
        engines = by_name or [each for each in engines if each.account == wanted]
    elif (own := [e for e in engines if e.folder.path.parent == home]) or (home / CONFIG).exists():
        engines = own
    if len(engines) > 1:
        names = " or ".join(f"--account {each.folder.path.name}" for each in engines)
        raise BadInput(f"Several engines are running. Choose one with {names}.")
    return engines[0] if engines else None


def recent_folders(sources: Sources, wanted: str | None) -> list[AccountFolder]:
    """Accounts that an engine has run on, the last used first."""
    folders = used_folders(data_folder(sources))
    if HOME not in sources:
        # The engine may have had its POUNCE_HOME from the .env of another working folder.
        records = filter(None, map(_read, _state_folder().glob("*.json")))
        folders += [each.folder for each in records if each.folder.card_path.exists()]
    named = [each for each in folders if not wanted or each.path.name == wanted]
    return sorted(named, key=lambda each: each.card_path.stat().st_mtime_ns, reverse=True)


def no_engine(wanted: str | None) -> NoEngine:
    which = f" for account {wanted}" if wanted else ""
    others = (
        f"\nOne runs with its data in {each.path}: `--account {each.account}` reaches it."
        for each in running_engines()
        if not each.folder.is_demo
    )
    return NoEngine(
        f"No engine is running{which}. Start one with `pounce-console` or `pounce-console --no-ui`."
        + "".join(others)
    )


def _state_folder() -> Path:
    return user_state_path("pounce") / "engines"


def _machine_folder() -> Path:
    return Path(f"/tmp/pounce-{os.getuid()}")


def _is_ours(folder: Path) -> bool:
    """Anyone can make a folder in /tmp, and another user's records must not be believed."""
    try:
        stat = folder.lstat()
    except OSError:
        return False
    return stat.st_uid == os.getuid() and not stat.st_mode & 0o077


def _is_named(file: IO[bytes], path: Path) -> bool:
    return path.exists() and os.path.samestat(os.fstat(file.fileno()), path.stat())


def _lock(folder: AccountFolder) -> Path:
    name = folder.path.name
    if folder.is_demo:
        name += f"-{zlib.crc32(bytes(folder.path)):08x}"
    return _state_folder() / f"{name}.lock"


def _take(descriptor: int, lock: Path) -> bool:
    # A command that is looking for engines shares the lock for an instant. Outlast it.
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if _is_held(lock):
            break
    return False


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _read(record: Path) -> Running | None:
    try:
        return msgspec.json.decode(record.read_bytes(), type=Running)
    except (OSError, *UNDECODABLE):
        return None


def _already_running(account: str, first: Running | None) -> str:
    where = f": process {first.pid}, with its data in {first.path}" if first else ""
    return (
        f"An engine is already running for account {account}{where}.\n"
        f"`pounce-console --account {account}` attaches to it, and "
        f"`pounce-console stop --account {account}` stops it."
    )
