"""States that must not be missed, each a full line under the header."""

from console.actions import Keymap
from console.draw.line import BLANK, Line, apart, fit, say, under, width_of
from console.draw.marks import alarm_lines, standing_first
from console.feed import SILENCE_S, BoardFeed
from console.wording import shadowed
from engine.api.views import Board
from engine.common.figures import duration

# By latch: its headline, its colour, and the action that clears it.
_LATCHES = {
    "kill": ("■ HALTED: no entries, and automatic exits are held.", "bad", "pause", "resume"),
    "breaker": ("‖ BREAKER TRIPPED: no entries; exits still run.", "warn", "pause", "resume"),
    "drift": ("‖ DRIFT FROM THE BROKER: no entries.", "warn", "commands", "reconcile or adopt"),
    "pause": ("‖ PAUSED: no entries; exits still run.", "warn", "pause", "resume"),
    "shadow": ("◐ SHADOW: entries are recorded and never sent.", "mode", "shadow", "turn off"),
}
_MOST_ALARMS = 2


def banners(feed: BoardFeed, keymap: Keymap, width: int) -> list[Line]:
    board = feed.board
    if board is None:
        slow = feed.trouble and feed.silent_s > SILENCE_S
        return [_banner("No engine yet.", feed.trouble, "", "warn", width)] if slow else []
    lines = []
    if not feed.live:
        headline = f"✗ ENGINE LOST: all figures are {duration(feed.silent_s)} old."
        lines.append(_banner(headline, feed.trouble, "reconnecting…", "bad", width))
    latches = board.status.latches
    for name, (headline, colour, action, does) in _LATCHES.items():
        # A pause says nothing that a halt does not, and the kill switch always sets both.
        if name in latches and not (name == "pause" and "kill" in latches):
            to_clear = _key_words(keymap, action, does) if feed.live else ""
            why = f"Set {latches[name]}." if latches[name].startswith("by ") else latches[name]
            lines.append(_banner(headline, why, to_clear, colour, width))
    if board.status.shadowed and "shadow" not in latches:
        to_clear = _key_words(keymap, "shadow_some", "change") if feed.live else ""
        words = shadowed(board.status.shadowed)
        lines.append(_banner("◐ SHADOW for", words, to_clear, "mode", width))
    return lines + _alarms(board, keymap, width) + _demo_clock_hint(feed, board, keymap, width)


def _demo_clock_hint(feed: BoardFeed, board: Board, keymap: Keymap, width: int) -> list[Line]:
    """While trades keep parking, a demo's position would never get to its exit."""
    status, key = board.status, keymap.label("pause")
    if not (feed.live and key and status.demo and status.parked and status.open_positions):
        return []
    line = say(" The demo's clock waits for a parked trade. ", "mode") + say(key, "accent bold")
    return [fit(line + say(" pauses entries and lets it run.", "mode"), width)]


def _alarms(board: Board, keymap: Keymap, width: int) -> list[Line]:
    """The first alarm gets two lines, since one line would often cut off its advice."""
    standing = sum(not alarm.over for alarm in board.alarms)
    shown = standing_first(board.alarms)[: min(max(standing, 1), _MOST_ALARMS)]
    lines = []
    for alarm in shown:
        first = alarm is shown[0]
        if first:
            end = _end(_key_words(keymap, "acknowledge", "acknowledge"))
        else:
            unseen = len(board.alarms) - len(shown)
            end = _end(_key_words(keymap, "health", f"shows {unseen} more") if unseen else "")
        most = 2 if first and not alarm.over else 1
        head, *rest = alarm_lines(alarm, board.status.now, width - width_of(end) - 1, most)
        lines += [apart(head, end, width), *rest]
    return [under(fit(line, width), "on surface") for line in lines]


def _key_words(keymap: Keymap, action: str, does: str) -> str:
    key = keymap.label(action)
    return f"{key} {does}" if key else ""


def _end(words: str) -> Line:
    return say(f" {words} ", "bold") if words else BLANK


def _banner(headline: str, why: str, to_clear: str, colour: str, width: int) -> Line:
    line = apart(say(f" {headline}", "bold") + say(f" {why}"), _end(to_clear), width)
    return under(fit(line, width), f"background on {colour}")
