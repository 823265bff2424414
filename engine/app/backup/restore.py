"""Puts a checked backup in the place of an account's files, which go to its archive."""

import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from engine.api.discovery import claim, running_engines
from engine.app.accounts import LedgerView, archive, ledgers, view_of
from engine.app.backup.file import LANES, LIMITS, SETTINGS, Contents, is_kept, kept_values
from engine.common.clock import Clock
from engine.common.errors import UNDECODABLE, BadInput, PounceError
from engine.common.figures import new_york
from engine.common.home import (
    DEMO,
    AccountCard,
    account_folder,
    accounts_in,
    make_private_folder,
    write_private,
)
from engine.ledger.codec import stamp, storable
from engine.settings.lanes import Switches
from engine.settings.sources import HOME, Sources, config_path, data_folder, read_file, update_file


class Restore:
    """Making one checks that it may go ahead, and changes nothing."""

    def __init__(self, backup: Contents, sources: Sources, wanted: str | None) -> None:
        self._backup = backup
        self._sources = sources
        self._home = home = data_folder(sources)
        self._config = config_path(sources)
        account = backup.manifest.account
        self.folder = account_folder(home, DEMO if backup.manifest.demo else account)
        pinned = sources.get("POUNCE_ACCOUNT")
        named = wanted or (pinned.value if pinned else None)
        here = [named] if named else accounts_in(home)
        if here and self.folder.path.name not in here:
            whose = "the demo" if backup.manifest.demo else f"account {account}"
            raise BadInput(
                f"The backup is of {whose}, and not of {' or '.join(here)}. To restore it as an "
                f"account of its own, pass --account {self.folder.path.name}."
            )
        if any(each.folder == self.folder for each in running_engines(home)):
            raise PounceError(
                f"An engine is running on account {account}. `pounce-console stop` stops it."
            )
        try:
            msgspec.json.decode(backup.files.get(LANES, b"{}"), type=Switches)
        except UNDECODABLE as error:
            raise BadInput(f"The backup's {LANES} cannot be read: {error}.") from error

    def _changed_strategies(self) -> list[str]:
        def differs(name: str) -> bool:
            path = self._home / name
            return not path.exists() or path.read_bytes() != self._backup.files[name]

        return list(filter(differs, self._backup.strategies))

    def _changes(self, path: Path, name: str) -> dict[str, str]:
        """The lines of a settings file that change. An empty value removes its line."""
        old, new = kept_values(read_file(path)), self._backup.values(name)
        return {key: new.get(key, "") for key in sorted(old | new) if old.get(key) != new.get(key)}

    async def _present(self) -> LedgerView | None:
        return (await ledgers(self.folder))[0] if self.folder.ledger.exists() else None

    async def effects(self) -> list[str]:
        """What the operator should know before it goes ahead."""
        manifest, old = self._backup.manifest, await self._present()
        new = await view_of(self.folder, self._backup.ledger)
        if new.problem:
            raise BadInput(
                "The backup's ledger cannot be read by this pounce. Nothing was changed."
            )
        made = new_york(manifest.made_at, "%a %d %b %Y at %H:%M")
        lines = [f"The backup was made on {made} ET. {_counts(new)}"]
        if old:
            lines.append(f"The present ledger goes to the archive. {old.problem or _counts(old)}")
        if self.folder.is_demo:
            lines.append(
                "It is the demo's. Commands can read it until the next demo starts afresh."
            )
        for path, name in (self._config, SETTINGS), (self.folder.limits, LIMITS):
            if changes := self._changes(path, name).items():
                words = (f"{key}={value}" if value else f"{key} is unset" for key, value in changes)
                lines.append(f"In {path}: {', '.join(words)}.")
        strategies, latches = self._changed_strategies(), old.latches if old else ()
        overridden = (
            name
            for name, given in self._sources.items()
            if is_kept(name) and given.source != str(self._config)
            if given.value != self._backup.values(SETTINGS).get(name)
        )
        listed = {
            "Strategy files that it adds or replaces": strategies,
            "These are Python code, which pounce runs with your keys at hand, so go on only if you "
            "trust the backup": [name for name in strategies if name.lower().endswith(".py")],
            "A secret was masked in these, so edit them": manifest.masked,
            "No backup holds these, and they are not set here": [
                name for name in manifest.left_out if name not in (*self._sources, HOME)
            ],
            "The environment or ./.env still overrides": list(overridden),
            "These stop entries now, and will no longer do so": [
                latch for latch in latches if latch not in (*new.latches, "kill", "shadow")
            ],
        }
        lines += [f"{words}: {', '.join(names)}." for words, names in listed.items() if names]
        if self.folder.kill_switch.is_set or "kill" in (*latches, *new.latches):
            lines.append("The kill switch will be set, until `resume`.")
        if "shadow" in (*latches, *new.latches):
            lines.append("Shadow mode will be on, until `shadow off`.")
        return lines

    async def run(self, actor: str, why: str) -> Path:
        """Returns the folder that keeps what was replaced."""
        backup, folder = self._backup, self.folder
        with claim(backup.manifest.account, folder):
            old = await self._present()
            self._record(actor, why, in_shadow=bool(old and "shadow" in old.latches))
            if old and "kill" in old.latches and not old.halted:
                folder.kill_switch.set("it was set before the backup was restored")
            place = archive(folder, f"{actor}: replaced by a backup{f' ({why})' if why else ''}")
            try:
                backup.ledger.replace(folder.ledger)
                self._write_card()
                self._write_files(place)
            except (OSError, PounceError) as error:
                raise PounceError(
                    f"The restore is not complete, and what it replaced is in {place}. Fix "
                    f"this, and run it again: {error}"
                ) from error
        return place

    def _record(self, actor: str, why: str, in_shadow: bool) -> None:
        made = new_york(self._backup.manifest.made_at, "%Y-%m-%d %H:%M")
        text = f"restore the backup of {made} ET{f': {why}' if why else ''}"
        try:
            with closing(sqlite3.connect(self._backup.ledger)) as db, db:
                values = stamp(Clock().now()), storable(actor), storable(text)
                db.execute("INSERT INTO events VALUES (NULL, ?, 'operator', NULL, ?, ?)", values)
                db.execute(
                    "UPDATE state SET body = json_set(body, '$.restored', json('true')) "
                    "WHERE key = 'watched'"
                )
                if in_shadow:  # Only the operator's `shadow off` lets orders go.
                    db.execute(
                        "UPDATE state SET body = json_insert(body, '$.shadow', ?) "
                        "WHERE key = 'latches'",
                        ("it was on before the backup was restored",),
                    )
        except sqlite3.Error as error:
            raise PounceError(f"Nothing was changed. The backup's ledger: {error}.") from error
        with self._backup.ledger.open("rb") as file:
            os.fsync(file.fileno())

    def _write_card(self) -> None:
        """The card names the ledger, so the next start knows that none was lost."""
        backup, url = self._backup, self._sources.get("POUNCE_ALPACA_URL")
        card = AccountCard(
            backup.manifest.account, backup.ledger_id, url.value if url else None, None
        )
        with suppress(PounceError):
            last = self.folder.read_card()
            # Until the next start, `kill` must still find the orders of the ledger that went.
            others = tuple(sorted({*last.inherited, last.ledger_id} - {card.ledger_id}))
            card = replace(last, ledger_id=card.ledger_id, inherited=others, archived=False)
        self.folder.write_card(card)

    def _write_files(self, place: Path) -> None:
        backup, folder = self._backup, self.folder
        for path, name in (self._config, SETTINGS), (folder.limits, LIMITS):
            if changes := self._changes(path, name):
                update_file(place / path.name, kept_values(read_file(path)))
                update_file(path, changes)
        if folder.switches.exists():
            folder.switches.replace(place / LANES)
        if LANES in backup.files:
            write_private(folder.switches, backup.files[LANES])
        for name in self._changed_strategies():
            if (path := self._home / name).exists():
                make_private_folder((place / name).parent)
                write_private(place / name, path.read_bytes())
            make_private_folder(path.parent)
            write_private(path, backup.files[name])


def _counts(ledger: LedgerView) -> str:
    return f"Decisions: {ledger.decisions:,}. Open positions: {ledger.open_positions}."
