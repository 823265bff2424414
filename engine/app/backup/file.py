"""A backup is a zip file: a manifest, the ledger, the settings, the lanes and the strategies."""

import hashlib
import io
import os
import re
import shutil
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from engine.common.errors import BadInput, PounceError
from engine.common.home import AccountFolder
from engine.common.masking import MASK
from engine.ledger.database import SCHEMA_VERSION
from engine.settings.sources import (
    MAX_FILE_BYTES,
    SECRET_NAME,
    Sources,
    data_folder,
    read_file,
    secrets_in,
)

FORMAT = 1
MANIFEST, LEDGER, LANES = "manifest.json", "ledger.sqlite", "lanes.json"
SETTINGS, LIMITS = "settings.json", "limits.json"
DRAFT_PREFIX = ".pounce-backup-"
_STRATEGY = re.compile(r"strategies/[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,200}\.(?i:toml|py|txt)")
# An address decides where a key is sent, and a path belongs to one machine. No backup may set them.
_LOCAL = re.compile(r"(_URLS?|_FILE|_PYTHON|^POUNCE_HOME|^POUNCE_ACCOUNT)$")
_SHORTEST_SECRET = 16  # A stand-in key for the simulator may be a common word.
_MOST_FILES = 500
_SPARE_BYTES = 50 * 2**20  # left free, so that a backup never takes the ledger's last room
_CHUNK_BYTES = 2**20
_UNREADABLE = BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, msgspec.DecodeError


@dataclass(frozen=True, slots=True)
class Manifest:
    format: int
    account: str
    demo: bool
    made_at: datetime
    sha256: dict[str, str]  # of each other file
    left_out: tuple[str, ...] = ()  # the names of settings, without their values
    masked: tuple[str, ...] = ()  # strategy files in which a secret was written


@dataclass(frozen=True, slots=True)
class Contents:
    """A backup that has passed every check."""

    manifest: Manifest
    ledger: Path
    ledger_id: str
    files: dict[str, bytes]  # all but the ledger

    def values(self, name: str) -> dict[str, str]:
        return msgspec.json.decode(self.files.get(name, b"{}"), type=dict[str, str])

    @property
    def strategies(self) -> list[str]:
        return sorted(filter(_STRATEGY.fullmatch, self.files))


def is_kept(name: str) -> bool:
    """Whether a backup holds this setting."""
    is_ours = re.fullmatch(r"POUNCE_[A-Z0-9_]+", name)
    return bool(is_ours and not SECRET_NAME.search(name) and not _LOCAL.search(name))


def kept_values(sources: Sources) -> dict[str, str]:
    return {name: given.value for name, given in sorted(sources.items()) if is_kept(name)}


def write_backup(folder: AccountFolder, sources: Sources, path: Path, now: datetime) -> Manifest:
    """It blocks, and is safe beside a running engine. The file appears whole or not at all."""
    if not folder.ledger.exists():
        raise PounceError(f"Account {folder.path.name} has no ledger to back up.")
    try:
        # The ledger is copied before it is packed, so for a moment it is there twice.
        _need_room(path.parent, 2 * folder.ledger.stat().st_size)
        files, masked = _small_files(folder, sources)
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as scratch:
            copy, draft = Path(scratch, "copy"), Path(scratch, "draft")
            account = _copy_ledger(folder.ledger, copy)
            draft.touch(0o600)
            with draft.open("wb") as out:
                with ZipFile(out, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    with copy.open("rb") as source:
                        sha256 = {LEDGER: hashlib.file_digest(source, "sha256").hexdigest()}
                    archive.write(copy, LEDGER)
                    for name, body in files.items():
                        archive.writestr(name, body)
                        sha256[name] = hashlib.sha256(body).hexdigest()
                    left_out = tuple(sorted(name for name in sources if not is_kept(name)))
                    known = FORMAT, account, folder.is_demo, now
                    manifest = Manifest(*known, sha256, left_out, masked)
                    archive.writestr(MANIFEST, _as_json(manifest))
                out.flush()
                os.fsync(out.fileno())
            draft.replace(path)
    except OSError as error:
        is_a_source = error.filename and DRAFT_PREFIX not in str(error.filename)
        where = f" ({error.filename})" if is_a_source else ""
        raise PounceError(f"Cannot write the backup {path}: {error.strerror}{where}.") from error
    except sqlite3.Error as error:
        raise PounceError(f"Cannot copy the ledger {folder.ledger}: {error}.") from error
    return manifest


def _as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))


def _need_room(folder: Path, size_bytes: int) -> None:
    free_bytes, needed_bytes = shutil.disk_usage(folder).free, size_bytes + _SPARE_BYTES
    if free_bytes < needed_bytes:
        raise PounceError(
            f"This needs {needed_bytes / 1e6:,.0f} MB free in {folder}, which has "
            f"{free_bytes / 1e6:,.0f} MB. Free some space."
        )


def _small_files(
    folder: AccountFolder, sources: Sources
) -> tuple[dict[str, bytes], tuple[str, ...]]:
    """By name; and the names of those in which a secret was masked."""
    home = data_folder(sources)
    found = {f"strategies/{each.name}": each for each in sorted(home.glob("strategies/*"))}
    paths = {name: path for name, path in found.items() if _STRATEGY.fullmatch(name)}
    paths = {
        name: path for name, path in (paths | {LANES: folder.switches}).items() if path.is_file()
    }
    if len(paths) > _MOST_FILES:
        raise PounceError(f"A backup takes {_MOST_FILES} strategy files at most. Move some away.")
    for path in paths.values():
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PounceError(f"{path} is over 1 MiB, which no backup takes. Move it away.")
    written = {name: path.read_bytes() for name, path in paths.items()}
    written[SETTINGS] = _as_json(kept_values(sources))
    written[LIMITS] = _as_json(kept_values(read_file(folder.limits)))
    files = dict(written)
    for secret in (os.fsencode(x) for x in secrets_in(sources) if len(x) >= _SHORTEST_SECRET):
        files = {name: body.replace(secret, MASK.encode()) for name, body in files.items()}
    return files, tuple(name for name in files if files[name] != written[name])


def _copy_ledger(ledger: Path, to: Path) -> str:
    """Copy it as of one moment, and return its account. A damaged one is no backup."""
    to.touch(0o600)
    with closing(sqlite3.connect(to)) as copy:
        copy.execute("PRAGMA synchronous = OFF")
        # With this mode, a ledger that has just been deleted is not made anew.
        with closing(sqlite3.connect(f"{ledger.resolve().as_uri()}?mode=rw", uri=True)) as source:
            # A locked ledger fails here, where the copy itself would wait for ever.
            source.executescript("BEGIN; SELECT count(*) FROM identity")
            source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        return _identity(copy, "quick_check")[0]


def _identity(db: sqlite3.Connection, check: str) -> tuple[str, str]:
    """The account and the id of a ledger that passes this check of SQLite's."""
    [(version,)] = db.execute("PRAGMA user_version")
    if version > SCHEMA_VERSION:
        raise BadInput(f"The ledger is from a newer pounce (format {version}). Upgrade pounce.")
    [(verdict,)] = db.execute(f"PRAGMA {check}(1)")
    rows = db.execute("SELECT account, ledger_id FROM identity LIMIT 2").fetchall()
    if verdict != "ok" or version < 1 or len(rows) != 1:
        raise sqlite3.DatabaseError("the ledger is damaged")
    return str(rows[0][0]), str(rows[0][1])


@contextmanager
def read_backup(path: Path, scratch_in: Path) -> Iterator[Contents]:
    """Unpack and check it. Its ledger lasts as long as the context."""
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=scratch_in) as scratch:
        try:
            contents = _unpacked(path, Path(scratch, "copy"))
        except (*_UNREADABLE, sqlite3.Error) as error:
            problem = f"{path} is not a pounce backup, or is damaged: {error!s:.200}."
            raise BadInput(f"{problem} Nothing was changed.") from error
        except OSError as error:
            raise BadInput(f"Cannot unpack {path}: {error.strerror}.") from error
        yield contents


def _unpacked(path: Path, ledger: Path) -> Contents:
    if path.exists() and not path.is_file():
        raise ValueError("it is not a file")
    with ZipFile(path) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist()}
        manifest = _manifest(archive, sizes)
        _need_room(ledger.parent.parent, sizes[LEDGER])
        ledger.touch(0o600)
        with ledger.open("wb") as out:
            _extract(archive, LEDGER, manifest, out)
        files = {}
        for name in manifest.sha256.keys() - {LEDGER}:
            _extract(archive, name, manifest, body := io.BytesIO())
            files[name] = body.getvalue()
    with closing(sqlite3.connect(ledger)) as db:
        account, ledger_id = _identity(db, "integrity_check")
    if account != manifest.account:
        raise ValueError("its ledger is of another account than its manifest names")
    contents = Contents(manifest, ledger, ledger_id, files)
    for name, value in (*contents.values(SETTINGS).items(), *contents.values(LIMITS).items()):
        if not is_kept(name) or "\0" in value:
            raise ValueError(f"it sets {name!r:.60}, which no backup does")
    return contents


def _manifest(archive: ZipFile, sizes: Mapping[str, int]) -> Manifest:
    """It also checks each file's name and size. zipfile reads no more than that size."""
    if not {MANIFEST, LEDGER, SETTINGS} <= sizes.keys():
        raise ValueError("it lacks a manifest, a ledger or settings")
    if sizes[MANIFEST] > MAX_FILE_BYTES:
        raise ValueError("its manifest is over 1 MiB")
    body = archive.read(MANIFEST)
    if (format := msgspec.json.decode(body, type=dict).get("format")) != FORMAT:
        raise BadInput(
            f"The backup is of format {format!r:.20}, and this pounce reads {FORMAT}. "
            "Upgrade pounce."
        )
    manifest = msgspec.json.decode(body, type=Manifest)
    if sizes.keys() != {MANIFEST, *manifest.sha256} or len(sizes) > _MOST_FILES + 4:
        raise ValueError("its files are not those that its manifest lists, or are too many")
    for name in manifest.sha256.keys() - {LEDGER}:
        if name not in (SETTINGS, LIMITS, LANES) and not _STRATEGY.fullmatch(name):
            raise ValueError(f"it holds {name!r:.80}, which no backup does")
        if sizes[name] > MAX_FILE_BYTES:
            raise ValueError(f"{name} is over 1 MiB")
    return manifest


def _extract(archive: ZipFile, name: str, manifest: Manifest, out: IO[bytes]) -> None:
    digest = hashlib.sha256()
    with archive.open(name) as source:
        while chunk := source.read(_CHUNK_BYTES):
            digest.update(chunk)
            out.write(chunk)
    if digest.hexdigest() != manifest.sha256[name]:
        raise ValueError(f"{name} does not match its checksum")
