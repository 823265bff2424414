"""The engine's status, lanes, settings and model usage, as text."""

from collections.abc import Sequence

from msgspec.structs import replace

from console import wording
from console.cli.show.table import facts, number, section, table, when
from console.cli.show.trades import events, gates, parked, positions
from engine.api import views
from engine.common.figures import UNKNOWN, duration, level, money, new_york, signed_money


def _health(engine: views.Status) -> str:
    if not engine.healthy:
        return "NOT HEALTHY"
    down = [each.name for each in engine.checks if each.state == "down"]
    return f"healthy but for the {' and the '.join(down)}" if down else "healthy"


def status(engine: views.Status) -> list[str]:
    bell = ""
    if engine.next_bell:
        left = duration((engine.next_bell - engine.now).total_seconds())
        bell = f", {'closes' if engine.market_open else 'opens'} in {left}"
    market = f"{'open' if engine.market_open else 'closed'}{bell}"
    if engine.round_the_clock and not engine.market_open:
        market = f"crypto trades now; the stock market is {market}"
    some = f"ON for {wording.shadowed(engine.shadowed)}" if engine.shadowed else "off"
    unsaid = ("shadow", "pause") if engine.state == "halted" else ("shadow",)
    held = engine.open_positions - engine.opening
    opening = f" {engine.opening} opening," if engine.opening else ""
    opening += f" {engine.shadow_positions} in shadow," if engine.shadow_positions else ""
    checks = ((each.name, each.state, duration(each.age_s), each.detail) for each in engine.checks)
    return [
        *facts(
            ("State", f"{engine.state.upper()}, {_health(engine)}"),
            ("Shadow", "ON: entries are recorded, never sent" if engine.shadow else some),
            ("Set apart", some if engine.shadow and engine.shadowed else ""),
            *((name.title(), why) for name, why in engine.latches.items() if name not in unsaid),
            ("Equity", money(engine.equity, 2)),
            ("Day P&L", "" if engine.day_pnl is None else signed_money(engine.day_pnl, 2)),
            ("Positions", f"{held} open,{opening} {engine.parked} parked"),
            ("Market", f"{market} (now {new_york(engine.now)} ET)"),
            ("Profile", f"{engine.profile}, up to {money(engine.worst_case)} at risk"),
            ("Proposer", engine.proposer),
            ("API", engine.api_url),
        ),
        "",
        *table(("CHECK", "STATE", ">AGE", "DETAIL"), checks),
        *section("Strategy files", engine.lane_files),
        *section("Alarms, until `acknowledge`", engine.alarms),
    ]


def board(screen: views.Board) -> list[str]:
    return [
        *status(replace(screen.status, alarms=())),
        *section("Alarms", alarms(screen.alarms)),
        *section("Positions", positions(screen.positions)),
        *section("Parked", parked(screen.parked)),
        *section("Lanes", lanes(screen.why)),
    ]


def today(view: views.Today) -> list[str]:
    def listed(items: Sequence[views.Item], empty: str) -> list[str]:
        return table(("", ""), (("-", f"{each.text}.") for each in items), empty)

    rows = []
    for each in view.happened:
        first, *more = each.lines
        rows.append((new_york(each.at, "%a %d %b %H:%M"), str(each.what), first))
        rows += [("", "", line) for line in more]
    earlier = [f"{view.earlier:,} earlier ones are left out."] if view.earlier else []
    return [
        *section("Needs attention", listed(view.attention, "Nothing.")),
        *section(f"What happened {view.since_words}", [view.summary, *earlier]),
        *table(("", "", ""), rows),
        *section("Expires within a week", listed(view.expiring, "Nothing.")),
        *section("Events within two weeks", listed(view.coming, "None is known.")),
        *section("Lanes today", facts(*((each.lane, each.summary) for each in view.lanes))),
    ]


def recap(since: views.Recap) -> list[str]:
    if not since.lines:
        return ["Nothing has happened since."]
    return [*since.lines, *section("Latest events", events(since.events))]


def alarms(sounding: Sequence[views.AlarmView]) -> list[str]:
    rows = ((when(each.at), each.key, each.count, each.text) for each in sounding)
    return table(("TIME (ET)", "KEY", ">TIMES", "ALARM"), rows)


def gate_columns(columns: Sequence[views.GateColumn]) -> list[str]:
    lines = []
    for each in columns:
        name = each.title if each.id is None else f"#{each.id} {each.title} ({each.status})"
        lines += section(f"{name}, checked {duration(each.age_s)} ago", gates(each.gates))
    return lines or ["The gates have not run yet."]


def lanes(whys: Sequence[views.LaneWhy]) -> list[str]:
    lines = []
    for each in whys:
        details = facts(
            *(("Blocked", blocker) for blocker in each.blockers if blocker not in each.summary),
            *(("Holds" if x.holds else "Unmet", wording.condition(x)) for x in each.conditions),
            ("Next look", f"{new_york(each.next_look)} ET" if each.next_look else ""),
            ("Steps", " → ".join(f"{stage} {count}" for stage, count in wording.steps(each))),
            ("Refused by", ", ".join(f"{gate} ×{count}" for gate, count in each.refusals)),
        )
        lines += [f"{each.lane}: {each.summary}", *details]
    return lines or ["No lane was running."]


def lane_states(states: Sequence[views.LaneState]) -> list[str]:
    rows = ((each.name, "enabled" if each.enabled else "off", each.note) for each in states)
    return table(("LANE", "STATE", "FILE"), rows)


def watch_lists(watches: Sequence[views.LaneWatch]) -> list[str]:
    return [line for each in watches for line in ("", *_watch_list(each))][1:]


def _watch_list(lane: views.LaneWatch) -> list[str]:
    def row(seen: views.WatchRowView) -> Sequence[object]:
        signal, last = seen.signal, level(seen.price)
        if signal is None:
            return seen.symbol, last, "", "", "", seen.note
        stop, target = level(signal.stop), level(signal.target)
        return seen.symbol, last, signal.structure, stop, target, seen.note

    details = facts(
        ("Lane", lane.lane),
        ("File", lane.edited),
        ("Does", lane.about),
        (wording.UNVALIDATED, wording.NO_EVIDENCE if lane.unvalidated else ""),
        ("Reviewer", lane.reviewer or "none"),
        ("At risk", f"{money(lane.at_risk)} of its share of {money(lane.share)}"),
        ("Read", f"{when(lane.seen_at)} ET" if lane.seen_at else ""),
    )
    headings = "NAME", ">PRICE", "SIGNAL", ">STOP", ">TARGET", "WHY"
    return details + table(headings, map(row, lane.watching))


def settings(known: Sequence[views.SettingView]) -> list[str]:
    def value(setting: views.SettingView) -> str:
        origin = f" (from {setting.source}; default {setting.default or 'none'})"
        return f"{setting.value or UNKNOWN}{'' if setting.source in ('', 'default') else origin}"

    rows = ((each.name, value(each)) for each in known)
    differing = [f"! {each.name}: {each.note}" for each in known if each.note]
    return [
        *table(("SETTING", "VALUE"), rows),
        *section("The settings files differ from what is in force", differing),
    ]


def usage(tallies: Sequence[views.UsageView]) -> list[str]:
    counts = [(u.requests, u.failures, u.input_tokens, u.output_tokens) for u in tallies]
    rows: list[Sequence[object]] = [
        (each.day, each.role, each.model, *map(number, counted), money(each.cost, 4))
        for each, counted in zip(tallies, counts, strict=True)
    ]
    if len(rows) > 1:
        totals = map(number, map(sum, zip(*counts, strict=True)))
        rows.append(("Total", "", "", *totals, money(sum(each.cost for each in tallies), 4)))
    headings = "DAY", "ROLE", "MODEL", ">REQUESTS", ">FAILED", ">TOKENS IN", ">TOKENS OUT", ">COST"
    none = "No engine has asked a model. `doctor`, and `propose` with no engine, are not counted."
    lines = table(headings, rows, none)
    if caps := dict.fromkeys(cap for each in tallies for cap in each.caps):
        headings_of_caps = f"DAILY CAP, {tallies[0].day}", ">USED", ">OF", "UNIT", "SET BY"
        note = "A request that is under way, or that timed out, counts at the most it could take."
        return [*lines, note, "", *table(headings_of_caps, map(_cap, caps))]
    return lines


def _cap(cap: views.CapView) -> tuple[str, ...]:
    amounts = (money(x, 4) if cap.unit == "dollars" else number(x) for x in (cap.used, cap.most))
    return cap.name, *amounts, cap.unit, cap.setting
