"""An engine that answers from fixed views, for states that a real one cannot be held still in."""

import threading

from msgspec.structs import replace

from engine.api import registry
from engine.api.registry import NeedsConfirmation
from engine.api.views import Done, OrderView
from engine.common.errors import NoEngine, PounceError
from tests.console import long_scenes, research_scenes, scenes

_QUESTIONS = {
    "flatten": ("Close all of pounce's positions (2)?", "flatten"),
    "stop": ("Stop the engine? 2 positions will go unwatched.", ""),
    "resume": ("The kill switch is set. Entries and automatic exits will run again.", "resume"),
}


class StandIn:
    """It is both the link and the client."""

    owns_demo = False

    def __init__(self, board=scenes.BUSY, decisions=scenes.DECISIONS):
        self.board, self.up = board, True
        self.commands, self.complete = [], True
        self.halted_offline = []
        self._moved = threading.Condition()
        self.answers = {
            "decisions": decisions,
            "orders": scenes.ORDERS,
            "audit": scenes.EVENTS,
            "decision": scenes.DETAIL,
            "position": scenes.POSITION,
            "chain": scenes.CHAIN,
            "comments": [],
            "backtest_list": [],
            "results": registry.TradeResults(registry.ResultsScope(), None, None),
            "config": scenes.SETTINGS,
            "risk": PounceError("It prices nothing."),
            "today": PounceError("It keeps no ledger."),
            "lanes": long_scenes.LANES,
            **research_scenes.ANSWERS,
        }

    def publish(self, board):
        with self._moved:
            self.board = replace(board, version=self.board.version + 1)
            self._moved.notify_all()

    def set_up(self, up):
        with self._moved:
            self.up = up
            self._moved.notify_all()

    def connect(self):
        if not self.up:
            raise NoEngine("No engine is running.")
        return self

    def halt_offline(self, why):
        self.halted_offline.append(why)
        return "The kill switch is set.\nThe broker confirmed 1 cancel; no order is still open."

    def call(self, capability, args):
        if capability is registry.BOARD:
            with self._moved:
                self._moved.wait_for(lambda: self.board.version != args.version or not self.up, 1)
        self.connect()
        if capability is registry.BOARD:
            return self.board
        if capability.kind == "command":
            return self._command(capability.name, args)
        answer = self.answers[capability.name]
        if isinstance(answer, Exception):
            raise answer
        return _page(answer, args) if isinstance(args, registry.Page) else answer

    def _command(self, name, args):
        if name in _QUESTIONS and not args.confirmed:
            raise NeedsConfirmation(*_QUESTIONS[name])
        self.commands.append((name, args))
        if name == "sentiment_fetch":
            return next(x for x in self.answers["sentiment"].readings if x.score is not None)
        return Done(f"Done: {name}.", self.complete)


def _page(rows, page):
    def number(row):
        return row.position_id if isinstance(row, OrderView) else row.id

    older = (row for row in rows if page.before is None or number(row) < page.before)
    return [row for row in older if page.search.lower() in repr(row).lower()][: page.limit]
