"""The lines above and below the panes, which nothing ever covers."""

from collections.abc import Sequence

from console.actions import Keymap
from console.draw.line import (
    BLANK,
    Line,
    apart,
    first_fitting,
    fit,
    join,
    labelled,
    say,
    under,
    width_of,
)
from console.draw.marks import HEALTH, chip, day_pnl, hint, open_pnl, tested
from console.feed import BoardFeed
from console.widgets.canvas import Canvas
from engine.api.views import Board, Check, Status
from engine.common.figures import duration, money, new_york

_STATES = {
    "active": ("● ACTIVE", "good"),
    "paused": ("‖ PAUSED", "warn"),
    "halted": ("■ HALTED", "bad"),
}


class StaticLines(Canvas):
    """Shows the lines that it is given."""

    content: Sequence[Line] = ()

    def draw(self, width: int, height: int) -> Sequence[Line]:
        return self.content


def header(feed: BoardFeed, keymap: Keymap, width: int) -> Line:
    parts = [say(" pounce", "accent bold")]
    if feed.board is None:
        parts.append(say("starting…", "muted"))
        return under(fit(join(parts), width), "on surface")
    status = feed.board.status
    kind = chip("SIMULATED", "mode") if status.simulated else chip("PAPER", "accent")
    state = chip(*_STATES[status.state]) if feed.live else chip("✗ NO ENGINE", "bad")
    some = chip("PART SHADOW", "mode") if status.shadowed else BLANK
    modes = [chip("SHADOW", "mode") if status.shadow else some]
    modes.append(chip("READ-ONLY", "muted") if keymap.read_only else BLANK)
    risk = BLANK
    if status.profile != "prudent":
        risk = say(f"{status.profile}: can lose {money(status.worst_case)}", "warn bold")
    name, off = say(status.account, "muted"), BLANK if modes[0] else say("shadow off", "muted")
    clock = say(new_york(status.now), "bold") + say(" ET", "muted") + _speed(status)
    bell, dots, verdict = (
        _next_open_or_close(status),
        join(map(_dot, status.checks)),
        _verdict(status),
    )
    if not feed.live:
        clock, bell, dots, verdict = (
            labelled("last heard", new_york(status.now)),
            BLANK,
            BLANK,
            BLANK,
        )
    full = join([*parts, kind, name, state, *modes, off, risk], " ")
    brief = join([*parts, kind, state, *modes, risk], " ")
    choices = (
        (full, [clock, bell, dots]),
        (full, [clock, bell, verdict]),
        (brief, [clock, bell, verdict]),
        (brief, [clock, _session(status) if feed.live else BLANK, verdict]),
        (brief, [clock, verdict]),
        (brief, [verdict]),
    )
    for start, ends in choices:
        end = join(ends) + say(" ")
        if width_of(start) + width_of(end) < width:
            return under(apart(start, end, width), "on surface")
    return under(fit(brief, width), "on surface")


def _speed(status: Status) -> Line:
    return say(f" ×{status.speed:,.0f}", "mode") if status.speed >= 1.5 else BLANK


def _next_open_or_close(status: Status) -> Line:
    if status.next_bell is None:
        return BLANK
    left = duration((status.next_bell - status.now).total_seconds())
    if status.round_the_clock and not status.market_open:
        return say("crypto trades", "good") + labelled(", stocks in", left)
    return labelled("closes in" if status.market_open else "closed, opens in", left)


def _session(status: Status) -> Line:
    """The market's state, for a header too narrow for the time to the next open or close."""
    if status.market_open:
        return BLANK
    return say("crypto only", "good") if status.round_the_clock else say("closed", "muted")


def _dot(check: Check) -> Line:
    glyph, look = HEALTH[check.state]
    since = f" {duration(check.age_s)}" if check.name == "data" and check.age_s is not None else ""
    return say(glyph, look) + say(f" {check.name}{since}", "muted" if look == "good" else look)


def _verdict(status: Status) -> Line:
    """The worst health check, or "healthy"."""
    failing = [check for check in status.checks if check.state in ("degraded", "down")]
    if not failing:
        return say("● ", "good") + say("healthy", "muted")
    worst = min(failing, key=lambda check: check.state != "down")
    return _dot(worst) + say(f" +{len(failing) - 1}" * (len(failing) > 1), "warn")


def summary(board: Board, width: int) -> Line:
    """The account in one line, for when its pane is out of sight."""
    account = board.account
    if account is None:
        return say(" The account has not been read yet.", "muted")
    parts = [
        labelled(" Equity", money(account.equity), "bold"),
        day_pnl("Day", account),
    ]
    if board.positions:
        stale = any(position.stale for position in board.positions)
        parts += filter(None, [tested(board.positions)])
        parts.append(open_pnl(board.positions) + say(" STALE" * stale, "warn bold"))
    for budget in account.budgets:
        parts.append(labelled(budget.name, f"{budget.used_pct:.1f}/{budget.limit_pct:g}%"))
    while len(parts) > 1 and width_of(join(parts, "   ")) > width:
        parts.pop()
    return join(parts, "   ")


def footer(keymap: Keymap, offers: dict[str, str], width: int, *, typing: bool) -> Line:
    """Hints for actions by name. From the end, all but the kill switch, help and quit give way."""
    hints = {
        name: hint(keys[0], does, "bad" if name == "kill" else "accent")
        for name, does in offers.items()
        if (keys := [key for key in keymap.offered[name].keys if not (typing and len(key) == 1)])
    }
    for name in reversed(list(hints)):
        if name not in ("kill", "help", "quit") and width_of(join(hints.values())) + 1 > width:
            del hints[name]
    line = first_fitting(width - 1, join(hints.values(), "   "), join(hints.values()))
    return under(fit(say(" ") + line, width), "on surface")
