"""The research notes, over the text of the selected one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from console.draw.line import BLANK, Line, heading, say
from console.draw.research import note, status
from console.draw.table import Column
from console.overlays.overlay import Overlay
from console.widgets.canvas import AppContext
from console.widgets.history import PAGE_ROWS, HistoryPane, Source
from console.widgets.pane import PaneContents, empty
from console.widgets.query import LatestQuery, research_version
from console.wording import note_subjects
from engine.api import registry
from engine.api.views import Board, NoteRow
from engine.common.figures import new_york


class NoteOverlay(Overlay):
    hints = ("back", "down", "pin", "retire")

    def __init__(self, context: AppContext, note: int) -> None:
        super().__init__(context)
        self.title, self._number = f"Note {note}", note
        self.note = LatestQuery(self, registry.NOTE_SHOW)

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self.note.want(registry.ById(self._number), research_version(board))
        if (shown := self.note.answer) is None:
            return empty(self.note.problem or "Reading the note…")
        title = say(shown.title, "bold")
        return self.paged(lambda: [title, *note(shown, width)], (shown, width), height)


class NotesPane(HistoryPane[NoteRow]):
    action = "notes"
    searches = "words in any note"
    hints = ("note", "details", "pin", "retire", "filter")
    columns = (
        Column("#", 2, number=True),
        Column("Written", spare=2),
        Column("Status", 8),
        Column("Pin"),
        Column("About", spare=1),
        Column("Tags", spare=3),
        Column("Title", 32, stretch=True),
    )

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._note = LatestQuery(self, registry.NOTE_SHOW)

    def version(self, board: Board) -> Hashable:
        return research_version(board)

    def source(self) -> Source:
        return registry.NOTE_LIST, registry.NotePage(PAGE_ROWS, retired=True)

    def offers(self) -> Sequence[str]:
        return self.hints  # A note has details, though it is no trade.

    def identity(self, item: NoteRow) -> Hashable:
        return item.id

    def oldest(self) -> int:
        return self.rows[-1].id

    def cells(self, item: NoteRow, board: Board) -> Sequence[Line]:
        return (
            say(str(item.id), "muted"),
            say(new_york(item.authored_at, "%d %b %y"), "muted"),
            status(item),
            say(" *" * item.pinned, "accent bold"),
            say(note_subjects(item)),
            say(", ".join(item.tags), "muted"),
            say(item.title, "muted" if item.status in ("stale", "retired") else ""),
        )

    def nothing_yet(self, board: Board) -> tuple[str, str]:
        key = self.keymap.label("note")
        how = f"{key} writes one" if key else "`pounce-console note add` adds one"
        return "No notes yet.", f"A model compiles them for proposers; no gate reads them.\n{how}."

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        listed = min(len(self.rows) + 1, max(height * 2 // 5, 2)) if self.rows else height
        contents, row = super().contents(board, width, listed), self.selection()
        if row is None:
            return contents
        self._note.want(registry.ById(row.id), research_version(board))
        shown, room = self._note.answer, height - listed - 2
        text = note(shown, width) if shown and shown.id == row.id else [say(self._note.problem)]
        if len(text) > room:
            text = [*text[: room - 1], say(f"… {self.keymap.label('details')} shows all", "muted")]
        return replace(
            contents, body=[*contents.body, BLANK, heading(f"Note {row.id}", width), *text]
        )
