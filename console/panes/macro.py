"""The macro view and the briefs that a model compiled from the notes, with what each cites."""

from console.draw import research
from console.draw.line import BLANK, Line, beside, say, wrap
from console.widgets.canvas import AppContext
from console.widgets.pane import Pane, PaneContents, empty
from console.widgets.query import LatestQuery, research_version
from engine.api import registry
from engine.api.views import Board, DigestView

_MOST_NOTES, _MOST_VERSIONS = 500, 50
_TWO_COLUMNS, _GAP = 140, 4


class MacroPane(Pane):
    action = "macro"
    hints = ("down", "left", "note", "compile")

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._macro, self._versions = (
            LatestQuery(self, registry.MACRO),
            LatestQuery(self, registry.MACRO_VERSIONS),
        )
        self._briefs, self._notes = (
            LatestQuery(self, registry.BRIEF),
            LatestQuery(self, registry.NOTE_LIST),
        )
        self._chosen: int | None = None  # an earlier version; else it follows the newest

    def shift(self, columns: int) -> None:
        numbers = [each.version for each in self._versions.answer or ()]
        at = numbers.index(self._chosen) if self._chosen in numbers else 0
        at = min(max(at - columns, 0), len(numbers) - 1)
        self._chosen, self.top = numbers[at] if at > 0 else None, 0

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        version = research_version(board)
        self._macro.want(registry.Version(), version)
        self._versions.want(registry.Versions(_MOST_VERSIONS), version)
        self._briefs.want(registry.About(), version)
        self._notes.want(registry.NotePage(_MOST_NOTES, retired=True), version)
        macro, briefs, problem = self._macro.answer, self._briefs.answer, self._macro.problem
        if macro is None:
            return empty(problem or "Reading the research…")
        if macro.view is None and not (briefs and briefs.briefs):
            key = self.keymap.label("note")
            then = macro.status + f"\n{key} writes a note." * bool(key)
            return empty("There is no macro view yet.", then)
        earlier = next((v for v in self._versions.answer or () if v.version == self._chosen), None)
        view, corner = earlier or macro.view, BLANK
        if view and macro.view:
            words = f"‹ version {view.version} of {macro.view.version} ›"
            corner = say(f"NOT IN USE {words}", "warn bold") if earlier else say(words, "accent")
        said = wrap(macro.status, width, "warn") if macro.status else []
        shown = view, briefs, self._notes.answer, macro.status, width
        corner = self._macro.failure or corner
        return self.paged(lambda: said + self._page(view, board, width), shown, height, corner)

    def _page(self, view: DigestView | None, board: Board, width: int) -> list[Line]:
        briefs, now = self._briefs.answer, board.status.now
        own, others = [view] if view else [], briefs.briefs if briefs else ()
        room = (width - _GAP) // 2 if width >= _TWO_COLUMNS else width
        notes = {note.id: note for note in self._notes.answer or ()}
        first = [line for each in own for line in research.digest(each, now, room)]
        blocks = [research.digest(each, now, room) for each in others]
        blocks.append(wrap(briefs.status, room, "muted") if briefs and briefs.status else [])
        blocks.append(research.cited([*own, *others], notes, room))
        rest = [line for block in blocks if block for line in (BLANK, *block)]
        return beside(first, rest[1:], room, _GAP) if room < width else first + rest
