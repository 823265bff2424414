"""Adding, pinning and retiring notes. What a note says never changes."""

from dataclasses import replace
from datetime import timedelta

from engine.ai.research.draft import checked
from engine.ai.research.library import Library
from engine.common.clock import Clock
from engine.common.errors import PounceError
from engine.domain.research import AGENT, Change, Note
from engine.ledger import research as tables
from engine.ledger.ledger import Ledger

MOST_LIVE, MOST_A_DAY = 100, 500
AGENTS_LIVE, AGENTS_A_DAY = 25, 100  # of those, so that the operator always has room


def no_such_note(id: int) -> PounceError:
    return PounceError(f"There is no note {id}. `note list` lists them.")


class Notebook:
    def __init__(self, ledger: Ledger, clock: Clock, library: Library) -> None:
        self._ledger = ledger
        self._clock = clock
        self._library = library

    def add(self, draft: Note) -> Note:
        """Store a note, and give it its id."""
        known, live = self._library.notes, self._library.snapshot().notes
        note = replace(checked(draft), id=self._library.last_note + 1)
        if note.disputes is not None and note.disputes not in live:
            raise PounceError(f"Note {note.disputes} is not live, so there is nothing to dispute.")
        # A caller that got no response retries, and a duplicate note would count twice.
        for twin in live.values():
            if (twin.title, twin.body, twin.symbols) == (note.title, note.body, note.symbols):
                raise PounceError(f"Note {twin.id} says the same. To replace it, retire it first.")
        if note.by_agent and note.pinned:
            raise PounceError("Only the operator can pin a note. Add it without the pin.")
        day_ago = self._clock.now() - timedelta(days=1)
        recent = [each for each in known.values() if each.added_at > day_ago]
        if full := _full(recent, note, MOST_A_DAY, AGENTS_A_DAY):
            raise PounceError(f"{full} may be added in 24 hours. Try again later.")
        self._check_room(note)
        tables.add_note(self._ledger, note)
        if note.pinned:
            tables.add_change(self._ledger, note.added_at, note.id, "pin")
        self._library.put(note)
        return note

    async def change(self, id: int, change: Change, actor: str) -> Note:
        stored = await tables.ResearchStore(self._ledger.read).note(id)
        # Memory is ahead of the disk, and is read after the wait for it.
        note = self._library.notes.get(id, stored)
        if note is None:
            raise no_such_note(id)
        if note.retired:
            raise PounceError(f"Note {id} is retired, which is final. Add it again as a new note.")
        if actor == AGENT and (note.pinned or not note.by_agent):
            raise PounceError(f"Note {id} is the operator's, or pinned. An agent can dispute it.")
        note = replace(note, pinned=change == "pin", retired=change == "retire")
        self._check_room(note)
        tables.add_change(self._ledger, self._clock.now(), id, change)
        self._library.put(note)
        return note

    def _check_room(self, note: Note) -> None:
        others = [each for each in self._library.snapshot().notes.values() if each.id != note.id]
        full = _full(others, note, MOST_LIVE, AGENTS_LIVE)
        if full and note.is_live(self._clock.now()):
            raise PounceError(f"{full} may be live at once. `note retire` one first.")


def _full(others: list[Note], note: Note, most: int, agents_most: int) -> str:
    """The limit that one more note would pass, if any."""
    if note.by_agent and sum(each.by_agent for each in others) >= agents_most:
        return f"{agents_most} notes from agents"
    return f"{most} notes" if len(others) >= most else ""
