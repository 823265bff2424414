"""The day that a pane shows, which left and right step through."""

from datetime import date, timedelta

from console.draw.line import BLANK, Line, say
from engine.api.views import Board
from engine.common.figures import NEW_YORK


def market_today(board: Board) -> date:
    return board.status.now.astimezone(NEW_YORK).date()


class DayChoice:
    """It starts on no day. Left goes to today and then back, and right returns."""

    def __init__(self) -> None:
        self._steps = 0

    def step(self, by: int) -> None:
        self._steps = max(self._steps - by, 0)

    def day(self, board: Board) -> str:
        """As the queries take it, or nothing."""
        return str(market_today(board) - timedelta(self._steps - 1)) if self._steps else ""

    def label(self, board: Board) -> Line:
        day = self.day(board)
        return say(f"‹ {date.fromisoformat(day):%a %d %b} ›", "warn bold") if day else BLANK
