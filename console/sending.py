"""Sending a command to the engine in the background, confirming it, and telling how it went."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from console.actor import actor
from console.dialogs.dialog import Choice, Question
from console.dialogs.forms import TypedQuestion
from console.dialogs.trades import ApproveDialog
from console.feed import BoardFeed
from console.layout import LayoutScreen
from engine.api import registry
from engine.api.registry import Capability, NeedsConfirmation
from engine.api.views import Done, ParkedView, Proposed
from engine.common.errors import PounceError

A = TypeVar("A", bound=registry.Action)
R = TypeVar("R")
_BOARD_POLLS, _BOARD_POLL_S = 150, 0.02
_PRICING = "Pricing it on fresh quotes…"


def send(
    screen: LayoutScreen,
    capability: Capability[A, R],
    args: A,
    then: Callable[[R], object] | None = None,
    failed: Callable[[PounceError], object] | None = None,
) -> None:
    """Without `then` or `failed`, the engine's message or its refusal becomes a notice."""

    def confirmed() -> None:
        send(screen, capability, replace(args, confirmed=True), then, failed)

    async def exchange() -> None:
        try:
            result = await screen.context.feed.call(capability, _signed(args))
        except NeedsConfirmation as needed:
            confirm(screen, capability.name, needed, confirmed)
        except PounceError as error:
            if failed:
                failed(error)
            else:
                screen.tell(str(error), failed=True)
        else:
            if then:
                then(result)
            elif isinstance(result, Done):
                tell_done(screen, result)
        # These two show what a model last failed to do, and no event tells of that.
        for pane in screen.panes:
            if pane.action in ("macro", "sentiment"):
                pane.reload()
        screen.paint()

    screen.run_worker(exchange())


def tell_done(screen: LayoutScreen, done: Done) -> None:
    """What is left undone stays on the screen as a failure."""
    screen.tell(done.message, failed=not done.complete)


def confirm(
    screen: LayoutScreen, name: str, needed: NeedsConfirmation, yes: Callable[[], None]
) -> None:
    if screen.dialog:
        # A key meant for the open dialog must never answer this one.
        screen.tell(f"Nothing was done: {name} needs a confirmation. Try again.", failed=True)
        return
    title, context = name.partition("_")[0].capitalize(), screen.context
    if needed.word:
        screen.ask(TypedQuestion(context, title, needed.question, needed.word, yes))
    else:
        choices = Choice(("y",), "yes", yes), Choice(("escape", "n"), "no")
        screen.ask(Question(context, title, needed.question, *choices))
    screen.paint()


def ask_approval(screen: LayoutScreen, seen: ParkedView, *, just_parked: bool = False) -> None:
    def approve(qty: float) -> None:
        send(screen, registry.APPROVE, registry.Approve(id=seen.id, terms=seen.terms, qty=qty))

    screen.ask(ApproveDialog(screen.context, seen, approve, just_parked=just_parked))


def park(
    screen: LayoutScreen,
    capability: Capability[A, Proposed],
    args: A,
    then: Callable[[bool], object] = lambda _: None,
) -> None:
    """Propose the operator's own trade or roll, and open its approval if it parks.

    `then` is told whether the engine took it.
    """

    async def exchange() -> None:
        feed = screen.context.feed
        try:
            made = await feed.call(capability, _signed(args))
            parked = await _on_board(feed, made.id) if made.status == "parked" else None
        except PounceError as error:
            then(False)
            screen.tell(str(error), failed=True)
            return
        then(taken := made.status in ("parked", "shadow"))
        # A key meant for a dialog that has opened meanwhile must never approve this.
        if parked and not screen.dialog:
            ask_approval(screen, parked, just_parked=True)
            screen.drop_notice(_PRICING)
        else:
            screen.tell(f"#{made.id} {made.status}: {made.reason}", failed=not taken)

    screen.tell(_PRICING)
    screen.run_worker(exchange())


async def _on_board(feed: BoardFeed, id: int) -> ParkedView | None:
    for _ in range(_BOARD_POLLS):
        if found := next(
            (x for x in (feed.board.parked if feed.board else ()) if x.id == id), None
        ):
            return found
        await asyncio.sleep(_BOARD_POLL_S)
    return None


def _signed(args: A) -> A:
    return replace(args, actor=actor("console"))
