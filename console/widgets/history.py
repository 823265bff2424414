"""Panes over the ledger. The engine searches and pages, so its size costs the console nothing."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from msgspec.structs import replace

from console.draw.line import BLANK, Line, join, say
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, empty, overflow
from console.widgets.query import EngineQuery
from console.widgets.rows import RowsPane
from engine.api.views import Board

if TYPE_CHECKING:
    from engine.api.registry import Capability, Page

PAGE_ROWS = 100

T = TypeVar("T")
Source = tuple["Capability[Any, Any]", "Page"]


class HistoryPane(RowsPane[T]):
    """Newest first. It follows new rows near the top, and holds still further down."""

    hints: ClassVar[tuple[str, ...]] = ("details", "filter")

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.rows: list[T] = []
        self._searched: str | None = None  # what the rows answer
        self._more = False

    def start_over(self) -> None:
        """Its source has changed, so its rows no longer answer it."""
        self.rows, self._searched = [], None

    def source(self) -> Source:
        """What it lists, and the first page."""
        raise NotImplementedError

    @cached_property
    def _query(self) -> "EngineQuery[Page, list[T]]":
        return EngineQuery(self, self.source()[0], self._arrived)

    def version(self, board: Board) -> Hashable:
        return board.last_event

    def nothing_yet(self, board: Board) -> tuple[str, str]:
        """Why there are no rows, and what happens next."""
        raise NotImplementedError

    def oldest(self) -> int:
        """The id that the next page comes before."""
        raise NotImplementedError

    def whole_text(self, row: T) -> str:
        return ""

    def items(self) -> Sequence[T]:
        return self.rows

    def reload(self) -> None:
        self.choose(0)
        super().reload()

    def _following(self) -> bool:
        return self.cursor() < PAGE_ROWS // 4 or self._searched != self.search

    def _fetch(self, board: Board) -> None:
        page = replace(self.source()[1], search=self.search)
        if self._following():
            self._query.want(page, self.version(board))
        elif self._more and self.cursor() > len(self.rows) - PAGE_ROWS * 3 // 4:
            self._query.want(replace(page, before=self.oldest()))

    def _arrived(self, page: "Page", rows: list[T]) -> None:
        at_top = self.cursor() == 0 or page.search != self._searched
        if page.before is None:
            self.rows, self._searched = rows, page.search
        else:
            self.rows = self.rows + rows
        self._more = bool(rows)
        if at_top:
            self.choose(0)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._fetch(board)
        row = self.selection()
        if row is None:
            return empty(*self._why_empty(board))
        whole = self.whole_text(row)
        return self.tabled(board, width, height, whole_text=whole, corner=self._corner())

    def beyond(self, above: int, below: int) -> Line:
        """How many older rows there are is not known until they are read."""
        return join([overflow(above, 0), say("↓ older", "muted") if below else BLANK])

    def _corner(self) -> Line:
        if self._query.problem or self._following():
            return self._query.failure
        return say(f"held still · {self.keymap.label('top')} for the newest", "warn")

    def _why_empty(self, board: Board) -> tuple[str, str]:
        if self._query.problem:
            return "The ledger could not be read.", self._query.problem
        if self._searched is None:
            return "Reading the ledger…", ""
        if self._searched:
            clears = f"{self.keymap.label('back')} clears the filter."
            return f"Nothing in the whole history matches “{self._searched}”.", clears
        return self.nothing_yet(board)
