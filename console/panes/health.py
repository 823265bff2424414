"""What the engine depends on, the alarms that stand, and every setting with its source."""

from collections.abc import Hashable, Sequence

from console.draw.line import BLANK, Line, fit, flow, heading, labelled, right, say, wrap
from console.draw.marks import HEALTH, age, alarm_lines, standing_first
from console.draw.table import Column
from console.widgets.canvas import AppContext
from console.widgets.pane import PaneContents
from console.widgets.query import EngineQuery
from console.widgets.rows import RowsPane
from engine.api import registry
from engine.api.views import Board, Check, SettingView
from engine.common.figures import money

_LEAST_SETTINGS_LINES, _GLIMPSE_LINES = 8, 2
_MOST_LINES = 4  # of one alarm or check


class HealthPane(RowsPane[SettingView]):
    action = "health"
    hints = ("filter", "reload")
    searches = "words in a setting"
    columns = (
        Column("Setting", 28),
        Column("Value", 12),
        Column("Default", 8, spare=3),
        Column("Source", 8, spare=1),
        Column("Meaning", 30, stretch=True, spare=2),
    )

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._settings: list[SettingView] = []
        self._query = EngineQuery(self, registry.CONFIG, self._arrived)

    def _arrived(self, _: registry.Nothing, settings: list[SettingView]) -> None:
        self._settings = sorted(settings, key=lambda s: (not s.note, s.value == s.default))

    def items(self) -> Sequence[SettingView]:
        words = self.search.lower().split()
        return [
            setting
            for setting in self._settings
            if all(word in f"{setting.name} {setting.meaning}".lower() for word in words)
        ]

    def identity(self, item: SettingView) -> Hashable:
        return item.name

    def cells(self, item: SettingView, board: Board) -> Sequence[Line]:
        return (
            say(f"! {item.name}", "warn bold") if item.note else say(item.name),
            say(item.value, "" if item.value == item.default else "accent bold"),
            say(item.default, "muted"),
            say(item.source, "muted"),
            say(item.note, "warn") if item.note else say(item.meaning, "muted"),
        )

    def contents(self, board: Board, width: int, height: int) -> PaneContents:
        self._query.want(registry.Nothing())
        # What is wrong comes before the settings, until the operator turns to those.
        turned = self.search or self.cursor() > 0
        room = max(height - (_LEAST_SETTINGS_LINES if turned else _GLIMPSE_LINES) - 1, 1)
        above = [*_differences(self._settings, width), *_engine_lines(board, width)][:room]
        above.append(heading("Settings, changed ones first", width))
        setting = self.selection()
        if setting is None:
            waiting = "No setting matches." if self._settings else "Reading the settings…"
            return PaneContents([*above, say(self._query.problem or waiting, "muted")])
        return self.tabled(
            board, width, height, above=above, whole_text=f"{setting.note} {setting.meaning}"
        )


def _differences(settings: Sequence[SettingView], width: int) -> list[Line]:
    names = ", ".join(setting.name for setting in settings if setting.note)
    words = f"A settings file differs from what is in force: {names}"
    return wrap(words, width, "warn", lead=say("! ", "warn bold"), most=2) if names else []


def _engine_lines(board: Board, width: int) -> list[Line]:
    status = board.status
    facts = (
        labelled("Account", status.account),
        labelled("Proposer", status.proposer),
        labelled("Profile", status.profile),
        labelled("Worst case", money(status.worst_case)),
        labelled("API", status.api_url),
    )
    lines = [
        line
        for alarm in standing_first(board.alarms)
        for line in alarm_lines(alarm, status.now, width, _MOST_LINES)
    ]
    failing_first = sorted(status.checks, key=lambda check: check.state in ("ok", "off"))
    lines += [line for check in failing_first for line in _check(check, width)]
    return [*lines, *flow(facts, width), BLANK]


def _check(check: Check, width: int) -> list[Line]:
    glyph, look = HEALTH[check.state]
    lead = say(f"{glyph} ", look) + fit(say(check.name, "bold"), 9) + fit(say(check.state, look), 8)
    lead += right(BLANK if check.age_s is None else age(check.age_s), 6) + say("  ")
    return wrap(check.detail, width, lead=lead, most=_MOST_LINES)
