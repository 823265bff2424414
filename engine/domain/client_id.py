"""Client order ids. Each names its ledger, position and purpose, so the broker's list of orders
is enough to tell whose an order is and whether a kill should cancel it."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache


class Purpose(StrEnum):
    ENTRY = "entry"
    ROLL = "roll"  # or a call sold on shares that are held
    EXIT = "exit"  # by a rule
    EXPIRY = "expiry"  # the close before expiry
    OPERATOR = "operator"  # close or flatten
    STOP = "stop"  # rests at the broker, for when pounce cannot act

    @property
    def opens(self) -> bool:
        """Whether its orders may add risk, and so need the gates."""
        return self in (Purpose.ENTRY, Purpose.ROLL)

    @property
    def survives_kill(self) -> bool:
        return self in (Purpose.EXPIRY, Purpose.OPERATOR, Purpose.STOP)


_FORM = re.compile(
    r"pounce-([0-9a-f]{8})(?:-([0-9a-f]{6}))?"
    rf"-(\d{{1,12}})-({'|'.join(Purpose)})-(\d{{1,6}})"
)


@dataclass(frozen=True, slots=True)
class ClientId:
    ledger: str
    position: int
    purpose: Purpose
    number: int  # counts the position's orders from 1
    start: str = ""  # the `Ledger.start` in which its first entry was sent

    @property
    def prefix(self) -> str:
        """What all the orders of one position share."""
        return "-".join(filter(None, ("pounce", self.ledger, self.start, str(self.position))))

    def __str__(self) -> str:
        return f"{self.prefix}-{self.purpose}-{self.number}"


@lru_cache(maxsize=1024)  # Each reconciliation reads the same ids again.
def parse_client_id(text: str) -> ClientId | None:
    """None for an order that no pounce made."""
    if not (match := _FORM.fullmatch(text)):
        return None
    ledger, start, position, purpose, number = match.groups("")
    return ClientId(ledger, int(position), Purpose(purpose), int(number), start)
