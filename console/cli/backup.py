"""`backup` and `restore`: one account's ledger, settings and strategies, without its keys."""

import argparse
from pathlib import Path

from console.cli.declare import Commands, add_command, add_fields, arguments
from console.cli.local import chosen_account, local_sources
from console.cli.options import file
from console.cli.prompts import Terminal, account_line
from engine.api.registry import Action, NeedsConfirmation
from engine.common.clock import Clock
from engine.common.errors import BadInput, PounceError
from engine.common.home import AccountFolder, make_private_folder
from engine.settings.sources import data_folder, read_sources


def add_to(commands: Commands) -> None:
    summary = "Save an account's ledger, settings and strategies, with no keys."
    command = add_command(commands, "backup", summary, _backup, "json", "yes", "account")
    command.add_argument("file", type=file, metavar="FILE", help="the zip file to write")

    summary = "Check a backup, and put it in the place of the account's files."
    command = add_command(commands, "restore", summary, _restore, "json", "yes", "account")
    command.add_argument("file", type=file, metavar="FILE", help="a file that `backup` wrote")
    add_fields(command, Action)


def _backup(given: argparse.Namespace, terminal: Terminal) -> None:
    from engine.app.backup.file import write_backup

    folder, _ = chosen_account("backup", given.account)
    path = _target(given.file, folder, terminal)
    manifest = write_backup(folder, read_sources(), path, Clock().now())
    size_bytes, files = path.stat().st_size, sorted(manifest.sha256)
    terminal.say(account_line(manifest.account))
    if manifest.masked:
        terminal.say(f"A secret is masked in the backup's copy of {', '.join(manifest.masked)}.")
    if manifest.left_out:
        terminal.say(f"Secrets, addresses and paths are left out: {', '.join(manifest.left_out)}.")
    message = f"The backup is in {path} ({size_bytes / 1e6:,.1f} MB)."
    facts = {"size_bytes": size_bytes, "files": files, "left_out": manifest.left_out}
    where = {"account": manifest.account, "path": str(path)}
    terminal.result({"message": message, **where, **facts}, message)


def _target(typed: Path, folder: AccountFolder, terminal: Terminal) -> Path:
    from zipfile import is_zipfile

    try:
        path = typed.resolve()
        exists, has_folder = path.exists(), path.parent.is_dir()
    except (OSError, RuntimeError) as error:
        raise BadInput(f"Cannot write {typed!s:.200}: {error!s:.100}.") from None
    if not has_folder or (exists and not path.is_file()):
        raise BadInput(f"{path} cannot be written. Name a file in a folder that exists.")
    is_ours = exists and path.is_relative_to(folder.path.parent) and not is_zipfile(path)
    if is_ours or path.parent == folder.path:
        raise BadInput(f"{path} is among pounce's own files. Choose another place.")
    if exists:
        terminal.confirm(NeedsConfirmation(f"{path} exists. Write over it?", ""))
    return path


def _restore(given: argparse.Namespace, terminal: Terminal) -> None:
    import asyncio

    from engine.app.backup.file import read_backup
    from engine.app.backup.restore import Restore

    action, sources = arguments(Action, given), local_sources("restore")
    make_private_folder(home := data_folder(sources))
    try:
        with read_backup(given.file, home) as backup:
            restore, account = Restore(backup, sources, given.account), backup.manifest.account
            terminal.say(account_line(account), *asyncio.run(restore.effects()))
            terminal.confirm(NeedsConfirmation("Restore this backup?", "restore"))
            place = asyncio.run(restore.run(action.actor, action.why))
    except OSError as error:
        raise PounceError(f"Cannot restore into {home}: {error}.") from error
    message = (
        f"The backup is restored, and what it replaced is in {place}. The next start reconciles "
        "it with the broker."
    )
    plugins = [name for name in backup.strategies if name.lower().endswith(".py")]
    facts = {"account": account, "archive": str(place), "plugins": plugins}
    terminal.result({"message": message, **facts}, message)
