"""The operator's commands: what each asks first, and what it sends to the engine."""

from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from console.actor import actor
from console.dialogs.dialog import Choice, Question
from console.dialogs.forms import Prompt
from console.dialogs.kill import KillDialog
from console.dialogs.managing import AdoptDialog, ExitsDialog, RollDialog
from console.dialogs.search import LaneDialog, ShadowDialog
from console.dialogs.trades import CloseDialog, DenyDialog, mid_of
from console.feed import NOTHING_DONE, in_thread
from console.layout import LayoutScreen, resumes
from console.overlays.ticket import open_ticket
from console.panes.notes import NoteOverlay, NotesPane
from console.panes.sentiment import SentimentPane
from console.sending import ask_approval, confirm, park, send, tell_done
from console.widgets.rows import RowsPane
from console.wording import is_spot, priced, typed_price
from engine.api import registry
from engine.api.registry import NeedsConfirmation
from engine.api.views import (
    Done,
    ExitKey,
    ExitPlanView,
    NoteRow,
    ParkedView,
    PositionView,
    ReadingView,
    Status,
)
from engine.common.errors import NoEngine, PounceError
from engine.common.figures import level

T = TypeVar("T", ParkedView, PositionView)

_KILL_WHY = "the kill switch"
_HALTING = "The engine does not answer. Halting without it…"


class Commands:
    """Each public method is the action of the same name."""

    def __init__(self, screen: LayoutScreen) -> None:
        self._screen, self._context, self._actor = screen, screen.context, actor("console")
        self._feed = screen.context.feed
        self._unsaved_comments: dict[int, str] = {}  # by trade
        self._unsaved_note: dict[str, str] = {}  # by field

    def approve(self) -> None:
        ask_approval(self._screen, self._target(self._screen.parked, "parked trade"))

    def deny(self) -> None:
        def answered(why: str) -> None:
            send(self._screen, registry.DENY, registry.Deny(id=seen.id, why=why))

        seen = self._target(self._screen.parked, "parked trade")
        self._screen.ask(DenyDialog(self._context, seen, answered))

    def shadow(self) -> None:
        send(self._screen, registry.SHADOW, registry.Shadow(on=not self._status().shadow))

    def shadow_some(self) -> None:
        self._status()
        self._screen.ask(ShadowDialog(self._context, partial(send, self._screen, registry.SHADOW)))

    def pause(self) -> None:
        if resumes(self._status().latches):
            send(self._screen, registry.RESUME, registry.Confirmable())
        else:
            send(self._screen, registry.PAUSE, registry.Action())

    def kill(self) -> None:
        dialog = KillDialog(
            self._context,
            lambda flatten: self._screen.run_worker(self._halt(flatten), group="halt"),
        )
        self._screen.ask(dialog)
        self._screen.run_worker(self._stop_entries(dialog))

    def close(self) -> None:
        answered = partial(send, self._screen, registry.CLOSE)
        self._screen.ask(CloseDialog(self._context, self._position()[1], answered, self._ask_limit))

    def _ask_limit(self, args: registry.Close, order: PositionView) -> None:
        """The engine then asks again, with the whole order in words."""

        def answered(typed: str) -> None:
            try:
                send(self._screen, registry.CLOSE, replace(args, limit=typed_price(typed)))
            except ValueError:
                self._screen.tell(f"{typed:.20} is not a price, such as 0.65.", failed=True)

        mid = mid_of(order)
        words = (
            f"Mid {priced(order, mid)}, natural {priced(order, order.close_price)}. Type the "
            f"{'most to pay' if (mid or 0) > 0 else 'least to take'} for one share."
        )
        usual = level(abs(mid if is_spot(order) else round(mid, 2))) if mid else ""
        title = f"Close #{args.id} at a limit"
        self._screen.ask(
            Prompt(self._context, title, words, "use", answered, usual.replace(",", ""))
        )

    def roll(self) -> None:
        answers = partial(park, self._screen, registry.ROLL), partial(open_ticket, self._screen)
        self._screen.ask(RollDialog(self._context, self._position()[1], *answers))

    def exits(self) -> None:
        def change(rule: ExitKey) -> None:
            def answered(typed: str) -> None:
                args = registry.ChangeExits(id=number, keys={rule.key: typed})
                send(self._screen, registry.EXITS_SET, args, changed)

            words = f"{rule.meaning}\nIt is {rule.shown} now. Type a value, or on or off."
            self._screen.ask(
                Prompt(self._context, f"#{number}: {rule.key}", words, "set", answered, "")
            )

        def changed(plan: ExitPlanView) -> None:
            self._screen.tell(f"#{plan.id}: {plan.summary}")

        def leave() -> None:
            args = registry.ChangeExits(id=number, manual=True)
            send(self._screen, registry.EXITS_SET, args, changed)

        number: int = self._position()[0]
        self._screen.ask(ExitsDialog(self._context, number, change, leave))

    def comment(self) -> None:
        subject = self._screen.front.subject()
        id = subject.id if subject else self._position()[0]

        def answered(text: str) -> None:
            self._unsaved_comments[id] = text  # It is offered again if the engine does not take it.
            send(self._screen, registry.COMMENT, registry.AddComment(id=id, text=text), saved)

        def saved(done: Done) -> None:
            self._unsaved_comments.pop(id, None)
            self._screen.tell(done.message)

        words = "It is kept with your name and the time, and cannot be changed. No model reads it."
        prompt = Prompt(self._context, f"Comment on #{id}", words, "save", answered, "")
        prompt.max_length = registry.LONGEST_COMMENT
        prompt.input.value = self._unsaved_comments.get(id, "")
        self._screen.ask(prompt)

    def _position(self) -> tuple[int, PositionView]:
        position = self._target(self._screen.positions, "open position")
        if position.id is None:
            key = self._context.keymap.label("adopt") or "the palette"
            raise PounceError(f"{position.title} is not pounce's. Adopt it first, with {key}.")
        return position.id, position

    def flatten(self) -> None:
        send(self._screen, registry.FLATTEN, registry.Confirmable())

    def acknowledge(self) -> None:
        send(self._screen, registry.ACKNOWLEDGE, registry.Acknowledge())

    def wake(self) -> None:
        send(self._screen, registry.WAKE, registry.Action())

    def switch_lane(self) -> None:
        self._status()
        self._screen.ask(LaneDialog(self._context, partial(send, self._screen)))

    def reload_lanes(self) -> None:
        async def show() -> None:
            try:
                edits = await self._feed.call(registry.STRATEGY_EDITS, registry.WhichLanes())
            except PounceError as error:
                self._screen.tell(str(error), failed=True)
                return
            if not edits.lanes:
                self._screen.tell(edits.lines[0])
                return
            args = registry.Reload(confirmed=True, version=edits.version)
            question = NeedsConfirmation("\n".join((*edits.lines, "", edits.question)))
            reload = partial(send, self._screen, registry.STRATEGY_RELOAD, args)
            confirm(self._screen, "reload", question, reload)

        self._screen.run_worker(show())

    def reconcile(self) -> None:
        send(self._screen, registry.RECONCILE, registry.Action())

    def adopt(self) -> None:
        self._status()
        self._screen.ask(AdoptDialog(self._context, partial(send, self._screen, registry.ADOPT)))

    def stop(self, *, confirmed: bool = False) -> None:
        args, app = registry.Confirmable(confirmed=confirmed), self._screen.app
        send(self._screen, registry.STOP, args, lambda done: app.exit(done.message))

    def quit(self) -> None:
        board, app = self._feed.board, self._screen.app
        if any(each.group == "halt" and not each.is_finished for each in app.workers):
            raise PounceError("The halt is not done yet, and quitting would abandon it.")
        if self._feed.connector.owns_demo:
            app.exit()
            return
        if board is None or not self._feed.live:
            app.exit("No engine answered. `pounce-console status` says whether one is running.")
            return

        def leave() -> None:
            app.exit("The engine is still running. `pounce-console stop` stops it.")

        held = board.status.open_positions
        if not held or self._context.keymap.read_only:
            leave()
            return
        words = (
            f"{held} position{'s are' if held > 1 else ' is'} open. Left running, the engine goes "
            "on watching and applies the exits. Once it is stopped, nothing does."
        )
        choices = (
            Choice(("enter", "y"), "leave it running", leave),
            Choice(("s",), "stop it too", lambda: self.stop(confirmed=True)),
            Choice(("escape",), "stay"),
        )
        self._screen.ask(Question(self._context, "Leave the engine running?", words, *choices))

    def note(self) -> None:
        from console.dialogs.note import NoteDialog  # No other command waits for TextArea.

        def save(note: registry.AddNote) -> None:
            self._unsaved_note = {}  # Cleared before the reply, so that it cannot be saved twice.
            send(self._screen, registry.NOTE_ADD, note, failed=restore)

        def restore(error: PounceError) -> None:
            self._unsaved_note = self._unsaved_note or draft
            key = self._context.keymap.label("note")
            self._screen.tell(f"{error} {key} opens the draft again.", failed=True)

        draft = self._unsaved_note
        self._screen.ask(NoteDialog(self._context, draft, save))

    def pin(self) -> None:
        note = self._note()
        switch = registry.NOTE_UNPIN if note.pinned else registry.NOTE_PIN
        send(self._screen, switch, registry.OnNote(id=note.id))

    def retire(self) -> None:
        note = self._note()
        retire = partial(send, self._screen, registry.NOTE_RETIRE, registry.OnNote(id=note.id))
        words = f"{note.title}\n\nNo claim that cites it is read again. This cannot be undone."
        choices = Choice(("y",), "retire it", retire), Choice(("escape", "n"), "keep it")
        self._screen.ask(Question(self._context, f"Retire note {note.id}?", words, *choices))

    def compile(self) -> None:
        self._screen.tell("Compiling the macro view…")
        send(self._screen, registry.MACRO_COMPILE, registry.Action())

    def fetch(self) -> None:
        def answered(symbol: str) -> None:
            self._screen.tell(f"Searching X for {symbol}…")
            send(self._screen, registry.SENTIMENT_FETCH, registry.Fetch(symbol=symbol), fetched)

        def fetched(got: ReadingView) -> None:
            self._screen.tell(f"{got.symbol} reads {got.score:+.2f}, on {got.volume} volume.")

        pane = self._screen.front
        reading = pane.selection() if isinstance(pane, SentimentPane) else None
        words = "Which symbol? It takes one of today's searches of X, which xAI charges for."
        usual = reading.symbol if reading else ""
        self._screen.ask(Prompt(self._context, "Fetch sentiment", words, "fetch", answered, usual))

    def _note(self) -> NoteRow:
        front = self._screen.front
        note: NoteRow | None = front.selection() if isinstance(front, NotesPane) else None
        if isinstance(front, NoteOverlay):
            note = front.note.answer
        if note is None:
            raise PounceError("No note is selected. Choose one in the Notes pane.")
        return note

    def _status(self) -> Status:
        if self._feed.board is None or not self._feed.live:
            raise NoEngine(NOTHING_DONE)
        return self._feed.board.status

    def _target(self, pane: RowsPane[T], kind: str) -> T:
        if (target := self._screen.target(pane)) is not None:
            return target
        if not pane.items():
            raise PounceError(f"There is no {kind}.")
        subject, key = self._screen.front.subject(), self._context.keymap.label(pane.action)
        what = f"#{subject.id} is no {kind}." if subject else f"No {kind} is highlighted."
        raise PounceError(f"{what} Choose one in {pane.title}{f' ({key})' if key else ''}.")

    async def _stop_entries(self, dialog: KillDialog) -> None:
        try:
            await self._feed.call(registry.PAUSE, registry.Action(actor=self._actor, why=_KILL_WHY))
            dialog.paused = True
        except PounceError as error:
            dialog.problem = str(error)
        self._screen.paint()

    async def _halt(self, flatten: bool) -> None:
        try:
            kill = registry.Kill(actor=self._actor, why=_KILL_WHY, flatten=flatten)
            tell_done(self._screen, await self._feed.call(registry.KILL, kill))
        except NoEngine:
            await self._halt_offline(flatten)
        except PounceError as error:
            self._screen.tell(str(error), failed=True)

    async def _halt_offline(self, flatten: bool) -> None:
        self._screen.tell(_HALTING, failed=True)
        try:
            report = await in_thread(lambda: self._feed.connector.halt_offline(_KILL_WHY))
        except PounceError as error:
            self._screen.tell(f"NOT halted. {error}", failed=True)
            return
        if flatten:
            report += "\nFlattening needs the engine, so take the positions as still open."
        title, done = "Halted without the engine", Choice(("escape", "enter"), "close")
        question = Question(self._context, title, report, done)
        if self._screen.dialog:  # A key meant for that one must not dismiss the report unread.
            self._screen.next_dialog = question
            self._screen.tell(f"{title}. The report opens after this dialog.", failed=True)
        else:
            self._screen.ask(question)
            self._screen.drop_notice(_HALTING)
