"""A table in a CSV, Parquet or JSON file, read by Polars one part at a time."""

import ctypes
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from io import BytesIO, FileIO
from itertools import chain, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from engine.common.errors import BadInput
from engine.market.files import layouts, source, spelling
from engine.market.files.records import read_columns
from engine.pricing.arrays import Flags, Floats

ROWS_AT_ONCE = 250_000
CHARACTERS_AT_ONCE = 4_000_000
_MOST_ROWS_WHOLE = 1_100_000  # more than a spreadsheet has
_SAMPLE_ROWS = 20
_JSON = re.compile(rb"\s*(\[\s*)?\{")
# Polars fills a short row with blanks, so a last cell is added to show where each row ends.
_END = "\1"

# glibc reserves 64 MB of addresses for each of Polars' threads, so that under `ulimit -v` of 1 GB
# even a small file hangs. Polars has its own allocator, and one arena is enough.
with suppress(AttributeError):  # Other C libraries have no such setting.
    ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX


@dataclass(frozen=True, slots=True)
class Part:
    """Some rows of a table. The frame's columns are named by their places in the header."""

    header: list[str]
    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    def only(self, keep: Flags) -> "Part":
        return self if keep.all() else Part(self.header, self.frame.filter(keep))

    def with_cells(self, column: int, cells: pl.Series | pl.Expr) -> "Part":
        return Part(self.header, self.frame.with_columns(cells.alias(str(column))))

    def cells(self, column: int) -> pl.Series:
        return self.frame[str(column)]

    def row_number(self, place: int) -> int:
        """As a spreadsheet counts them."""
        return int(self.frame["row"][place])

    def distinct(self, *columns: int | None) -> Iterator[str]:
        for column in (each for each in columns if each is not None):
            yield from _texts(self.cells(column).unique(maintain_order=True))

    def read(
        self, column: int, parse: Callable[[str], Any], cells: pl.Series | None = None
    ) -> NDArray[Any]:
        """A column's values. Each distinct cell is parsed once, and a bad one is named."""
        cells = self.cells(column) if cells is None else cells
        lengths, heads = cells.rle().struct.unnest()
        distinct = heads.unique(maintain_order=True)
        places = heads.replace_strict(distinct, pl.int_range(len(distinct), eager=True)).to_numpy()
        values = []
        for place, text in enumerate(_texts(distinct)):
            try:
                values.append(parse(text))
            except ValueError as error:
                row = int(lengths.head(int((places == place).argmax())).sum())
                [text] = _texts(self.cells(column).slice(row, 1))
                raise source.bad_cell(
                    self.row_number(row), self.header[column], text, error
                ) from None
        return np.repeat(np.array(values)[places], lengths.to_numpy(), axis=0)

    def numbers(self, *columns: int, layout: layouts.Layout = layouts.USUAL) -> list[Floats]:
        """Columns of prices in dollars, which share one decimal mark. A missing one is NaN."""
        limit = spelling.LARGEST_NUMBER * layout.prices_a_dollar
        found = [each for column in columns if (each := self._plain(column, limit)) is not None]
        if len(found) < len(columns):
            mark = spelling.decimal_mark(self.distinct(*columns))

            def number(cell: str) -> float:
                blank = cell.removesuffix(".0") == layout.no_quote
                value = None if blank else spelling.number(cell, mark, limit)
                return np.nan if value is None else value

            found = [self.read(column, number) for column in columns]
        return found if layout.prices_a_dollar == 1 else [*np.divide(found, layout.prices_a_dollar)]

    def counts(self, column: int) -> Floats:
        """Zero where a cell has none."""
        if self.cells(column).dtype.is_numeric():
            return self.cells(column).cast(pl.Float64).fill_nan(0).fill_null(0).to_numpy()
        mark = spelling.decimal_mark(self.distinct(column))
        return self.read(column, lambda cell: spelling.count(cell, mark))

    def moments(self, column: int) -> list[date | datetime]:
        day_first = spelling.day_comes_first(self.distinct(column))
        return list(self.read(column, lambda cell: spelling.moment(cell, day_first)))

    def _plain(self, column: int, limit: float) -> Floats | None:
        """None unless every cell is empty or a price with a decimal point."""
        cells = self.cells(column)
        if not (cells.dtype.is_numeric() or cells.dtype == pl.String):
            return None
        values = cells.cast(pl.Float64, strict=False)
        found = (values.round_sig_figs(7) if cells.dtype == pl.Float32 else values).to_numpy()
        out_of_range = (found < 0).any() or (found >= limit).any()
        return None if out_of_range or values.null_count() > cells.null_count() else found


class Table:
    def __init__(
        self, path: Path, is_header: source.IsHeader, needs: str, in_history: bool = False
    ) -> None:
        """Only a history's text may be of any size."""
        self.path, self.in_history = path, in_history
        self.titles: list[list[str]] = []
        self._end = self._separator = ""
        self._added_header = ""  # for a file that has none
        self._data = b""  # unless it is read in parts
        self._frame: pl.LazyFrame | None = None  # unless it is text
        with _as_bad_input(), source.opened(path) as file:
            start = source.start_of(file).removeprefix(BOM_UTF8)
            self.is_parquet = start.startswith(b"PAR1")
            if self.is_parquet:
                plain = isinstance(getattr(file, "raw", None), FileIO)
                data = path if plain else source.contents(file)
                self._frame = pl.scan_parquet(data, glob=False, hive_partitioning=False)
            elif _JSON.match(start):
                columns = read_columns(source.contents(file), is_header, needs)
                self._frame = pl.LazyFrame(columns, dict.fromkeys(columns, pl.String))
            else:
                self._data = b"" if in_history else source.contents(file)
                lines = source.lines_of(source.as_text(BytesIO(self._data) if self._data else file))
                self._added_header = layouts.header_for(path.name, first := next(lines, ""))
                lines = chain(filter(None, [self._added_header, first]), lines)
                self.titles, header, self._separator = source.find_header(lines, is_header, needs)
                sample = [
                    source.cells_of(line, self._separator) for line in islice(lines, _SAMPLE_ROWS)
                ]
            if self._frame is not None:
                head = self._frame.head(_SAMPLE_ROWS).collect()
                header = head.columns
                sample = [["" if v is None else str(v) for v in row] for row in head.rows()]
        self.header, self.names = header, [*map(source.name_of, header)]
        self.sample = [(row + [""] * len(header))[: len(header)] for row in sample]
        self.layout = layouts.layout_of(self.names, self.sample)
        if not is_header(self.names):
            raise BadInput(f"its columns do not include {needs}. Give a table that has them.")
        if not sample:
            raise BadInput(source.NO_ROWS)

    @classmethod
    def holds(cls, path: Path, is_header: source.IsHeader) -> bool:
        with suppress(BadInput):
            return bool(cls(path, is_header, "", in_history=True))
        return False

    def column(self, wanted: str) -> int | None:
        return source.column_of(self.names, wanted)

    def columns_holding(self, fits: Callable[[str], object]) -> list[int]:
        """Judged by the first rows."""
        return sorted(
            {place for row in self.sample for place, cell in enumerate(row) if fits(cell)}
        )

    @property
    def notes(self) -> str:
        """The file's name, its titles and, once that has been read, its end."""
        return "\n".join([self.path.name, *map("\t".join, self.titles), self._end]) + "\n"

    def whole(self, key: int, *others: int | None) -> Part:
        frames = []
        for part in self.parts(key, others):
            frames.append(part.frame)
            if sum(map(len, frames)) > _MOST_ROWS_WHOLE:
                raise BadInput(f"it has over {_MOST_ROWS_WHOLE:,} rows, the limit. Cut it.")
        return Part(self.header, pl.concat(frames))

    def parts(self, key: int, others: Collection[int | None]) -> Iterator[Part]:
        """Only of these columns. A record is known by the digits in its `key` column."""
        columns = sorted({key, *(each for each in others if each is not None)})
        start = 0
        if self._frame is None:
            for part in filter(len, self._text_parts(key, columns)):
                start += len(part)
                yield part
        else:
            while part := self.part(columns, start, ROWS_AT_ONCE):
                start += len(part)
                yield part
        if not start:
            raise BadInput(source.NO_ROWS)

    def part(self, columns: Collection[int], start: int, count: int) -> Part:
        """Of a file that is not text."""
        frame = pl.LazyFrame() if self._frame is None else self._frame
        chosen = frame.select(pl.nth(place).alias(str(place)) for place in columns)
        with _as_bad_input():
            found = chosen.slice(start, count).collect()
        return Part(self.header, found.with_row_index("row", start + 1))

    def _text_parts(self, key: int, columns: list[int]) -> Iterator[Part]:
        separator, width = self._separator, len(self.header)
        row = 1 if self._added_header else len(self.titles) + 2
        schema, skipped = dict.fromkeys(map(str, range(width + 1)), pl.String), 0
        with _as_bad_input(), source.opened(self.path) as file:
            text = source.as_text(BytesIO(self._data) if self._data else file)
            list(islice(source.lines_of(text), row - 1))
            while block := source.next_block(text, CHARACTERS_AT_ONCE):
                self._end = block[-2000:].rstrip(f"\n{separator} ")[-200:]
                block += "" if block.endswith("\n") else "\n"
                cells = pl.col(*map(str, {0, *columns, width}))
                if any(each in block for each in '" \t\xa0'):
                    block = block.replace(f'{separator} "', f'{separator}"')
                    cells = cells.str.strip_chars().replace("", None)
                scan = pl.scan_csv(
                    block.replace("\n", f"{separator}{_END}\n").encode(),
                    has_header=False,
                    separator=separator,
                    schema=schema,
                    truncate_ragged_lines=True,
                    missing_columns="insert",
                    extra_columns="ignore",
                )
                frame = scan.select(cells).collect().with_row_index("row", row)
                row += frame.height
                yield (part := self._records(frame, key, columns))
                if (skipped := skipped + frame.height - len(part)) > _MOST_ROWS_WHOLE:
                    raise BadInput(f"over {_MOST_ROWS_WHOLE:,} of its rows hold no data. Cut them.")

    def _records(self, frame: pl.DataFrame, key: int, columns: list[int]) -> Part:
        """Without blank rows, notes, units, totals and repeated headers."""
        cells = pl.exclude("row")
        keyed = pl.col(str(key)).str.contains(r"\d") & (pl.sum_horizontal(cells != _END) > 1)
        keyed &= ~pl.col("0").str.contains("^(?i)total").fill_null(False)
        if not frame.select(keyed.fill_null(False).all()).item():
            # A record with a damaged key is kept, so that it is reported and not silently lost.
            figures = pl.sum_horizontal(cells.str.contains(r"\d")) > 1
            total = pl.any_horizontal(cells.str.contains("(?i)total").fill_null(False))
            frame = frame.filter(keyed | (figures & ~total))
        for row in frame["row"].filter(frame[str(len(self.header))] != _END).head(1):
            raise BadInput(f"row {row} is wider than the header. Quote its separators.")
        for column in columns:
            for row in frame["row"].filter(frame[str(column)] == _END).head(1):
                raise source.cut_short(row, self.header[column])
        return Part(self.header, frame)


def _texts(cells: pl.Series) -> list[str]:
    with _as_bad_input():
        return [normalize("NFKC", cell or "") for cell in cells.cast(pl.String).to_list()]


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:80]
        raise BadInput(f"it is not a readable table ({cause!r}). Export it again.") from None
