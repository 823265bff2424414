"""The data folder: a folder for each account, and one for the demo."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from engine.common.errors import UNDECODABLE, BadInput, PounceError
from engine.common.kill_switch import KillSwitch

DEMO = "demo"


@dataclass(frozen=True, slots=True)
class AccountCard:
    """What a kill must know of an account when neither its engine nor its ledger will say."""

    number: str
    ledger_id: str
    broker_url: str | None
    keys_file: str | None  # where the keys were read, if in a file; never the keys
    inherited: tuple[str, ...] = ()  # lost ledgers whose positions this one has taken over
    archived: bool = False  # the ledger was put away on purpose


@dataclass(frozen=True, slots=True)
class AccountFolder:
    path: Path

    @property
    def is_demo(self) -> bool:
        return self.path.name == DEMO

    @property
    def ledger(self) -> Path:
        return self.path / "ledger.sqlite"

    @property
    def log(self) -> Path:
        return self.path / "engine.log"

    @property
    def limits(self) -> Path:
        return self.path / "limits.env"

    @property
    def switches(self) -> Path:
        return self.path / "lanes.json"

    @property
    def archive(self) -> Path:
        return self.path / "archive"

    @property
    def backups(self) -> Path:
        return self.path / "backups"

    @property
    def kill_switch(self) -> KillSwitch:
        return KillSwitch(self.path)

    @property
    def card_path(self) -> Path:
        return self.path / "account.json"

    def read_card(self) -> AccountCard:
        try:
            return msgspec.json.decode(self.card_path.read_bytes(), type=AccountCard)
        except (OSError, *UNDECODABLE) as error:
            raise PounceError(
                f"Cannot read {self.card_path}. The engine writes it anew when it starts."
            ) from error

    def write_card(self, card: AccountCard) -> None:
        write_private(self.card_path, card)

    def prepare(self) -> None:
        """Create it. The demo starts afresh, but only files that pounce wrote are removed."""
        make_private_folder(self.path)
        if self.is_demo:
            self.kill_switch.clear()
            for file in (self.ledger, self.log, self.limits, self.switches):
                for old in self.path.glob(f"{file.name}*"):
                    old.unlink()


def account_folder(home: Path, name: str) -> AccountFolder:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise PounceError(f"The broker gave {name!r:.80} as the account's number, which it is not.")
    return AccountFolder(home / name)


def used_folders(home: Path) -> list[AccountFolder]:
    return [AccountFolder(card.parent) for card in home.glob("*/account.json")]


def accounts_in(home: Path) -> list[str]:
    """Those that have a card or a ledger here. The demo is none."""
    files = (*home.glob("*/account.json"), *home.glob("*/ledger.sqlite"))
    return sorted({file.parent.name for file in files} - {DEMO})


def is_simulated(number: str) -> bool:
    return number.startswith("SIM")


def expanded(typed: Path | str) -> Path:
    """A path that the operator gave, with ~ as their home folder."""
    if "\0" in str(typed):
        raise BadInput(f"{str(typed)!r:.100} is not a path. Type it again.")
    try:
        return Path(typed).expanduser()
    except RuntimeError:
        user = Path(typed).parts[0]
        raise BadInput(f"{user:.100} is no user's home folder. Write ~/ for your own.") from None


def make_private_folder(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(
            f"Cannot create {path}: {error.strerror}. "
            "POUNCE_HOME and XDG_STATE_HOME, if set, must be folders that you can write to."
        ) from error


def write_private(path: Path, value: object) -> None:
    """Bytes as they are, and all else as JSON. Only this user can read it, and a reader sees it
    whole or not at all."""
    draft = path.with_suffix(".new")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            os.fchmod(file.fileno(), 0o600)  # A draft that was left behind keeps its own mode.
            file.write(value if isinstance(value, bytes) else msgspec.json.encode(value))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise PounceError(
            f"Cannot write {path}: {error.strerror}. Check the disk's space and the folder's owner."
        ) from error
