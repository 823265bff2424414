"""One line of history, and the phrases by which `today` tells some events from the rest."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Kind = Literal["decision", "order", "position", "operator", "alarm", "engine", "gap"]

# An event is stored as a kind and a sentence, so what writes these events and what reads them share
# their first words. Ledgers already hold these words, so changing one hides the earlier events.
ROLL_FILLED = "filled for #{}"
ADOPTED = "adopted from the broker"
CLOSING_PART = "closing all but {}"
CLOSING_SOME_LEGS = "closing only {}"
ADJUSTED = "the broker adjusted it"
ASSIGNED = "#{} was assigned"
BREAKER_TRIPPED = "Breaker: {}"
LATCH_ON, LATCH_OFF = "{} on: {}", "{} off"


@dataclass(frozen=True, slots=True)
class Event:
    id: int
    at: datetime
    kind: Kind
    subject: int | None  # a decision's id, which its position keeps
    actor: str
    text: str
