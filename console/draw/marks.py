"""Signs and colours that mean the same everywhere. No state is told by colour alone."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from console.actions import Keymap, key_label
from console.draw.charts import bar
from console.draw.line import BLANK, Line, flow, join, labelled, say, wrap
from console.wording import GATE_SIGNS
from engine.api.views import AccountView, AlarmView, ExitView, GreeksView, PositionView, Status
from engine.common.figures import duration, new_york, signed_money, signed_percent

_GATE_LOOKS = {"pass": "good", "clamp": "warn", "warn": "warn", "deny": "bad", "n/a": "muted"}
RESULTS = {result: (sign, _GATE_LOOKS[result]) for result, sign in GATE_SIGNS.items()}
HEALTH = {
    "ok": ("●", "good"),
    "degraded": ("▲", "warn"),
    "down": ("✗", "bad"),
    "off": ("○", "muted"),
}

_STATUS_LOOKS = {
    "parked": "warn bold",
    "approved": "accent",
    "filled": "good",
    "adopted": "good",
    "closed": "text",
    "exit": "accent",
    "denied": "bad",
    "refused": "bad",
    "vetoed": "bad",
    "declined": "warn",
    "shadow": "mode",
    "dry_run": "mode",
}


def status_word(status: str) -> Line:
    return say(status.replace("_", " ").upper(), _STATUS_LOOKS.get(status, "muted"))


def sign_look(amount: float | None) -> str:
    return "muted" if amount is None else "good" if amount > 0 else "bad" if amount < 0 else ""


def pnl(usd: float | None, places: int = 0) -> Line:
    return say(signed_money(usd, places), sign_look(None if usd is None else round(usd, places)))


def open_pnl(positions: Sequence[PositionView]) -> Line:
    """Shadow positions have a total of their own. Neither is known unless every part of it is."""

    def total(name: str, held: list[PositionView]) -> Line:
        marks = [position.pnl for position in held if position.state != "opening"]
        return say(f"{name} ", "muted") + pnl(None if None in marks else sum(filter(None, marks)))

    real = [position for position in positions if not position.shadow]
    shadow = [position for position in positions if position.shadow]
    totals = total("Open P&L", real) if real or not shadow else BLANK
    return (
        totals + say(" · " * bool(real), "muted") + total("Shadow P&L", shadow)
        if shadow
        else totals
    )


def day_pnl(label: str, account: AccountView) -> Line:
    figures = f"{signed_money(account.day_pnl)} {signed_percent(account.day_pnl_pct)}"
    return labelled(label, figures, sign_look(account.day_pnl))


def tested(positions: Sequence[PositionView]) -> Line:
    count = sum(position.tested for position in positions)
    return say(f"▲ {count} tested", "warn bold") if count else BLANK


def pressure_look(share: float) -> str:
    """For the share of a limit that is used."""
    return "bad" if share >= 0.9 else "warn" if share >= 0.7 else "good"


def exit_gauge(rule: ExitView, cells: int) -> Line:
    due = say(" DUE", "bad bold") if rule.closeness >= 1 else BLANK
    return bar(rule.closeness, cells, pressure_look(rule.closeness)) + due + say(f" {rule.text}")


def chip(text: str, colour: str) -> Line:
    return say(f" {text} ", f"background bold on {colour}")


def hint(key: str, does: str, look: str = "accent") -> Line:
    """A key and what it does. A click on it presses the key."""
    return say(key_label(key), f"{look} bold @{key}") + say(f" {does}", f"@{key}")


def key_hints(keymap: Keymap, does: Mapping[str, str], width: int) -> list[Line]:
    """Hints for those actions that have keys. Two names, such as "up down", share their words."""
    hints = []
    for names, words in does.items():
        offered = (keymap.offered.get(name) for name in names.split())
        if keys := [action.keys[0] for action in offered if action and action.keys]:
            first = (say(key_label(key), f"accent bold @{key}") for key in keys[:-1])
            hints.append(join([*first, hint(keys[-1], words)], " "))
    return flow(hints, width, "  ")


def age(seconds: float | None, *, stale: bool = False) -> Line:
    if stale:
        return say(f"STALE {duration(seconds)}", "warn bold")
    return say(duration(seconds), "muted")


def moment(at: datetime, now: datetime) -> str:
    """The time for today, and the date as well for any other day."""
    today = new_york(at, "%F") == new_york(now, "%F")
    return new_york(at, "%H:%M:%S" if today else "%d %b %H:%M")


def time_until(at: datetime, now: datetime) -> str:
    left_s = (at - now).total_seconds()
    return f"{new_york(at, '%a %H:%M')}, in {duration(left_s)}" if left_s > 0 else "due now"


def closed_until(status: Status) -> str:
    """When the market opens, if nothing can trade until then."""
    if status.market_open or status.round_the_clock or status.next_bell is None:
        return ""
    return f"Market closed; opens {time_until(status.next_bell, status.now)}."


def greek_figures(greeks: GreeksView) -> dict[str, str]:
    def signed(value: float, places: int) -> str:
        return f"{value:+,.{places}f}" if round(value, places) else "0"

    return {
        "Δ": signed(greeks.delta, 0),
        "Γ": signed(greeks.gamma, 1),
        "Θ": signed(greeks.theta, 0),
        "V": signed(greeks.vega, 0),
    }


def greeks_line(greeks: GreeksView) -> Line:
    return join(labelled(letter, figure) for letter, figure in greek_figures(greeks).items())


def standing_first(alarms: Iterable[AlarmView]) -> list[AlarmView]:
    """The newest first, but those whose cause is over come last."""
    return sorted(alarms, key=lambda alarm: (not alarm.over, alarm.at), reverse=True)


def alarm_lines(alarm: AlarmView, now: datetime, width: int, most: int) -> list[Line]:
    repeats = f" ×{alarm.count}" if alarm.count > 1 else ""
    label = say(" ✓", "good") if alarm.over else chip(f"! ALARM{repeats}", "bad")
    look = "muted" if alarm.over else "bad bold"
    if alarm.key == "gap":  # It tells of the past, and nothing may be wrong now.
        label, look = chip("! UNWATCHED", "warn"), "warn"
    lead = label + say(f" {moment(alarm.at, now)} ", "muted")
    return wrap(alarm.text, width, look, lead=lead, most=most)
