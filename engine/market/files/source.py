"""A file's contents, plain, gzipped or zipped, and the header of a table in it."""

import csv
import gzip
import io
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from engine.common.errors import BadInput

LARGEST_MB = 50
LONGEST_LINE = 100_000
MOST_FILES = 50_000
MOST_TITLE_ROWS = 50
_CHUNKS, _MOST_LINES = 40, 50_000  # in a block
NO_ROWS = "it has a header and no rows. Export it again."
# Units, numbering, punctuation, and the .1 that pandas adds to a repeated name. Units have a limit,
# or a long run of brackets would take minutes.
_NOT_A_NAME = re.compile(r"\([^)]{0,80}\)|^\d\. |\.\d$|[^a-z0-9]")

IsHeader = Callable[[list[str]], bool]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file any complaint is about."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def files_in(path: Path) -> list[Path]:
    """A file in a zip of several is named as if the zip were a folder."""
    found: list[Path] = []
    for each in path.rglob("*") if path.is_dir() else [path]:
        if each == path or (each.is_file() and not _is_passed_over(each.relative_to(path))):
            members = []
            if each.suffix.lower() == ".zip":
                with suppress(OSError, BadZipFile, NotImplementedError), ZipFile(each) as zipped:
                    members = _members(zipped)
            found += [each / name for name in members] if len(members) > 1 else [each]
        if len(found) > MOST_FILES:
            break
    if not 0 < len(found) <= MOST_FILES:
        raise BadInput(f"{path} must hold from 1 to {MOST_FILES:,} chain files. Check the path.")
    return sorted(found)


def _is_passed_over(path: Path) -> bool:
    """The stored history keeps SPY-bars.csv beside its chains."""
    return any(part.startswith(".") for part in path.parts) or path.name.endswith("-bars.csv")


def _members(zipped: ZipFile) -> list[str]:
    names = [name for name in zipped.namelist() if not name.endswith("/")]
    return [name for name in names if not _is_passed_over(Path(name))] or names


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with ExitStack() as stack:
            outer = next((each for each in path.parents if each.is_file()), path)
            file: IO[bytes] = stack.enter_context(outer.open("rb"))
            if start_of(file).startswith(b"PK\3\4"):
                zipped = stack.enter_context(ZipFile(file))
                names = _members(zipped) if outer == path else [path.relative_to(outer).as_posix()]
                if "[Content_Types].xml" in names or "mimetype" in names:
                    raise BadInput("it is a workbook. Save it as CSV in UTF-8.")
                if len(names) != 1:
                    raise BadInput(f"it holds {len(names)} files. Unzip it, and give one.")
                file = stack.enter_context(zipped.open(names[0]))
            if start_of(file).startswith(b"\x1f\x8b"):
                file = io.BufferedReader(gzip.GzipFile(fileobj=file))
            yield file
    except (gzip.BadGzipFile, BadZipFile, EOFError, zlib.error):
        raise BadInput("its compressed data is damaged or cut short. Fetch it again.") from None
    except (RuntimeError, KeyError):  # as zipfile reports a password or an unknown method
        raise BadInput("it cannot be unzipped here. Unzip it, and give the file.") from None
    except csv.Error as error:
        raise BadInput(f"it is not a readable table ({error}). Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise BadInput(f"{error.strerror or error}. Give the path of a readable file.") from None


def start_of(file: IO[bytes]) -> bytes:
    start = file.read(256)
    file.seek(0)
    return start


def contents(file: IO[bytes]) -> bytes:
    if len(data := file.read(LARGEST_MB * 10**6 + 1)) > LARGEST_MB * 10**6:
        raise BadInput(f"it holds over {LARGEST_MB} MB, the limit. Cut it to the rows you need.")
    return data.removeprefix(BOM_UTF8)


def as_text(file: IO[bytes]) -> IO[str]:
    if b"\0" in start_of(file)[:8]:
        raise BadInput("it is a workbook, an archive or UTF-16 text. Save it as CSV in UTF-8.")
    # Everything that is read is ASCII, so a title in another code page does no harm.
    return io.TextIOWrapper(file, "utf-8-sig", "replace")


def lines_of(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise csv.Error(f"a line has over {LONGEST_LINE:,} characters")
        yield line


def next_block(text: IO[str], size: int) -> str:
    """Whole rows, of about `size` characters, or less if they are so short as to be very many."""
    chunks, count = list[str](), 0
    while len(chunks) < _CHUNKS and count < _MOST_LINES and (chunk := text.read(size // _CHUNKS)):
        chunks.append(chunk)
        count += chunk.count("\n")
    block = "".join(chunks) + next(lines := lines_of(text), "")
    for _ in range(MOST_TITLE_ROWS):  # A quoted cell may run on into later lines.
        if '"' not in block or block.count('"') % 2 == 0:
            break
        block += next(lines, "")
    return block


def find_header(
    lines: Iterator[str], is_header: IsHeader, needs: str
) -> tuple[list[list[str]], list[str], str]:
    """The rows above the header, the header, and the separator."""
    above: list[str] = []
    for line in islice(lines, MOST_TITLE_ROWS + 1):
        for separator in ",;\t|":
            names = [*map(name_of, cells := cells_of(line, separator))]
            if not any(name.isdigit() for name in names) and is_header(names):
                return [cells_of(title, separator) for title in above], cells, separator
        above.append(line)
    if not "".join(above).strip():
        raise BadInput("it is empty. Export it again.")
    raise BadInput(f"no header row names {needs}. Give a table that does, as CSV in UTF-8.")


def cells_of(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


@lru_cache(maxsize=1024)
def name_of(cell: str) -> str:
    """A column's name in lower case, without units, spaces or punctuation."""
    return _NOT_A_NAME.sub("", cell.lower())


def column_of(names: list[str], wanted: str) -> int | None:
    """The column that has the earliest of the `wanted` names, which spaces separate."""
    return next((names.index(name) for name in wanted.split() if name in names), None)


def bad_cell(row: int, column: str, cell: str, error: ValueError) -> BadInput:
    return BadInput(f"row {row}, {column[:40]!r}: {cell[:40]!r} {error}.")


def cut_short(row: int, column: str) -> BadInput:
    return BadInput(f"row {row} ends before {column!r}. If it was cut short, export it again.")
