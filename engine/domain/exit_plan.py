"""The rules and levels by which one position is closed."""

from dataclasses import dataclass, replace
from datetime import time
from typing import Self

from engine.domain.structure import Structure


@dataclass(frozen=True, slots=True)
class ExitPlan:
    """Copied from a strategy's keys of the same names, which describe them, when a position opens.

    A rule that is left out is off.
    """

    flat_before_close_min: float = 60
    long_strike_stop: bool = False
    underlying_stop: bool = False
    underlying_target: bool = False
    stop_loss_pct: float | None = None
    stop_credit_pct: float | None = None
    stop_short_delta: float | None = None
    exit_dte: int | None = None
    exit_at: time | None = None
    exit_when: tuple[str, ...] = ()
    exit_before_earnings: bool = False
    stop_pct: float | None = None
    target_lock: bool = False
    profit_target_pct: float | None = None
    ratchet_arm_pct: float | None = None
    ratchet_giveback_pct: float = 20
    ratchet_arm_atr: float | None = None
    giveback_pct: float = 40
    fast_giveback_pct: float = 25
    close_duplicates: bool = False
    ema_exit: bool = False
    max_hold_sessions: int | None = None
    hold_ev_exit: bool = False
    first_look: time = time(9, 45)
    budget_resize: bool = False
    roll_dte: int | None = None
    roll_when: tuple[str, ...] = ()
    max_rolls: int = 3
    wheel: bool = False
    secured: bool = False  # whether it may hold a short option against cash or shares

    def for_structure(self, structure: Structure) -> Self:
        """A lane may trade for credits and for debits, and a debit has no credit to stop at."""
        sells_calls = structure is Structure.SPOT and (self.wheel or self.secured)
        if structure.shape.for_credit or sells_calls:
            return self
        return replace(self, stop_credit_pct=None)

    @property
    def words(self) -> list[str]:
        """When it closes, for the operator and for reviewers."""
        stop_pct = None if self.underlying_stop else self.stop_loss_pct
        clauses = (
            self.underlying_stop and "at the signal's stop",
            self.underlying_target and "at the signal's target",
            self.long_strike_stop and "past a long strike",
            stop_pct and f"at {stop_pct:g}% of its maximum loss",
            self.stop_credit_pct and f"at a loss of {self.stop_credit_pct:g}% of its credit",
            self.stop_short_delta and f"at a short delta of {self.stop_short_delta:g}",
            self.stop_pct and f"{self.stop_pct:g}% below the entry",
            self.profit_target_pct and f"at a profit of {self.profit_target_pct:g}%",
            (self.ratchet_arm_pct or self.ratchet_arm_atr) and "on a profit ratchet",
            self.ema_exit and "on a close above the 5-day EMA",
            self.max_hold_sessions and f"near the close of session {self.max_hold_sessions}",
            self.exit_dte is not None and f"at {self.exit_dte} DTE",
            self.exit_at is not None and f"at {self.exit_at:%H:%M}",
            self.exit_before_earnings and "in the last session before earnings",
            *(f"when {condition}" for condition in self.exit_when),
            self.roll_dte is not None and f"at {self.roll_dte} DTE unless it is rolled",
            *(f"when {condition} unless it is rolled" for condition in self.roll_when),
        )
        return [clause for clause in clauses if isinstance(clause, str)]
