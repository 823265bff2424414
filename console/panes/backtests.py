"""The stored backtests, one run's result, and two runs side by side."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from console.columns import BACKTEST_FIELDS
from console.draw.backtest import comparison_page, whole_page
from console.draw.line import BLANK, Line, say
from console.draw.table import Column
from console.overlays.overlay import Opened, Overlay
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents, empty
from console.widgets.query import LatestQuery, every
from console.widgets.rows import RowsPane
from engine.api import registry, views
from engine.api.registry import Capability
from engine.api.views import BacktestSummary, Board
from engine.common.errors import PounceError

A = TypeVar("A", bound=Struct)
R = TypeVar("R")

_EVERY_S = 15  # Runs are made by another process, so no event tells of one.


class RunOverlay(Overlay, Generic[A, R]):
    """A page about some runs. Its frame says if they are not on real quotes, however it scrolls."""

    def __init__(
        self,
        context: AppContext,
        runs: Sequence[BacktestSummary],
        capability: Capability[A, R],
        args: A,
        page: Callable[[R, int], list[Line]],
    ) -> None:
        super().__init__(context)
        self.title = f"Backtest{'s' * (len(runs) > 1)} {' and '.join(str(x.id) for x in runs)}"
        words = dict.fromkeys(views.basis_word(x) for x in runs if views.basis_warning(x))
        self._corner = say(", ".join(words), "mode bold") if words else BLANK
        self._query, self._args, self._write = LatestQuery(self, capability), args, page

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._query.want(self._args)
        if (answer := self._query.answer) is None:
            return empty(self._query.problem or "Reading…")
        return self.paged(lambda: self._write(answer, width), (answer, width), height, self._corner)


class BacktestsPane(RowsPane[BacktestSummary]):
    action = "backtests"
    hints = ("details", "compare", "reload")
    columns = (Column("", 1), *(field.column for field in BACKTEST_FIELDS))

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._app_context = context
        self._query = LatestQuery(self, registry.BACKTEST_LIST)
        self._marked: BacktestSummary | None = None

    def items(self) -> Sequence[BacktestSummary]:
        return self._query.answer or ()

    def identity(self, item: BacktestSummary) -> Hashable:
        return item.id

    def offers(self) -> Sequence[str]:
        return [name for name in self.hints if name != "compare" or len(self.items()) > 1]

    def actions(self) -> Mapping[str, Callable[[], object]]:
        return {"details": self._open, "compare": self._compare}

    def _open(self) -> None:
        if run := self.selection():
            asked = registry.BACKTEST_SHOW, registry.ById(run.id)
            self.post_message(Opened(RunOverlay(self._app_context, [run], *asked, whole_page)))

    def _compare(self) -> None:
        first, second = self._marked, self.selection()
        if second is None or len(self.items()) < 2:
            raise PounceError("It takes two stored backtests to compare.")
        self._marked = None if first else second
        if first and first.id != second.id:
            asked = registry.BACKTEST_COMPARE, registry.RunPair(first.id, second.id)
            overlay = RunOverlay(self._app_context, [first, second], *asked, comparison_page)
            self.post_message(Opened(overlay))

    def cells(self, item: BacktestSummary, board: Board) -> Sequence[Line]:
        mark = say("●" * (item == self._marked), "accent bold")
        return mark, *(field.cell(item) for field in BACKTEST_FIELDS)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        query = self._query
        query.want(registry.Nothing(), every(board, _EVERY_S))
        if query.answer is None:
            return empty(query.problem or "Reading…")
        if (run := self.selection()) is None:
            then = "`pounce-console backtest --demo` runs one with no data."
            return empty("No backtest has been run.", then)
        corner = query.failure
        if self._marked:
            key = self.keymap.label("compare") or "the palette"
            corner = say(f"choose another, and {key} compares it with {self._marked.id}", "accent")
        words = f"{views.run_title(run)}. {views.run_changes(run)}"
        return self.tabled(board, width, height, whole_text=words, corner=corner)
