"""`exits`: one position's exit plan, and the operator's changes to it."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING

from msgspec import Struct, field

from engine.api.capability import ENGINE, ById, Confirmable, audit, confirm
from engine.common.errors import BadInput

if TYPE_CHECKING:
    from engine.domain.exit_plan import ExitPlan
    from engine.domain.position import Position
    from engine.domain.strategy import Strategy
    from engine.trading.engine import Engine

_OFF = "", "off", "none"


class ChangeExits(Confirmable, frozen=True, kw_only=True):
    id: int
    keys: dict[str, str] = field(default_factory=dict)  # as in a strategy file, or "off"
    manual: bool = False  # first turn off every rule but the close before expiry


class ExitKey(Struct, frozen=True):
    key: str
    value: str  # empty if the rule is off
    meaning: str

    @property
    def shown(self) -> str:
        return {"": "off", "true": "on"}.get(self.value, self.value)


class ExitPlanView(Struct, frozen=True):
    id: int
    title: str
    closes: tuple[str, ...]  # each rule that is on, in words
    keys: tuple[ExitKey, ...]  # all that can be set on this position
    standing: tuple[str, ...]  # where it is now against each rule
    summary: str = ""  # the whole plan, in sentences


def _strategy_keys(position: Position, plan: ExitPlan) -> dict[str, object]:
    """The keys of a strategy that would hold this position by this plan."""
    from engine.domain.exit_plan import ExitPlan
    from engine.domain.strategy import Strategy
    from engine.domain.structure import Structure, structure_of

    structure = structure_of(position.legs) or Structure.IRON_CONDOR
    names = (each.name for each in fields(ExitPlan) if each.name in Strategy.model_fields)
    keys = {name: value for name in names if (value := getattr(plan, name)) is not None}
    return keys | {
        "name": position.lane,
        "symbols": [position.underlying],
        "structure": Structure.COVERED_CALL
        if position.keeps_shares and position.shares
        else structure,
        "signal": "breakout" if position.signal and position.contracts else None,
        "dte_min": 365,
        "dte_max": 365,
    }


def _as_strategy(position: Position, plan: ExitPlan, changes: dict[str, str]) -> Strategy:
    from engine.domain.exit_plan import ExitPlan
    from engine.strategies.checks import checked, meant_key

    keys, off, names = _strategy_keys(position, plan), ExitPlan(), exit_keys()
    for key, text in changes.items():
        if key not in names:
            meant = meant_key(key)
            fix = (
                f"Did you mean {meant}?" if meant in names else f"`exits {position.id}` lists them."
            )
            raise BadInput(f"{key:.40} is not a key of an exit plan. {fix}")
        keys[key] = getattr(off, key) if text.strip().lower() in _OFF else text
    chosen = [key for key, text in changes.items() if text.strip().lower() not in _OFF]
    strategy, problems = checked({k: v for k, v in keys.items() if v is not None}, chosen)
    if problems or strategy is None:
        raise BadInput(f"{problems[0].text.removesuffix('. Remove it').rstrip('.?')}.")
    return strategy


def exit_keys() -> list[str]:
    from engine.domain.exit_plan import ExitPlan

    return [each.name for each in fields(ExitPlan) if each.name != "secured"]


def exit_summary(position: Position) -> str:
    from engine.monitor.rules import credit_stop_is_unreachable

    plan = position.exit_plan
    rules = ", or ".join(plan.words)
    said = [f"It closes {rules}." if rules else "It has no stop or target."]
    if credit_stop_is_unreachable(position):
        said.append("The stop on its credit will not fire, since it is past the maximum loss.")
    if position.contracts and plan.wheel:
        said.append("It is held to expiry, and may be assigned.")
    elif position.contracts:
        minutes = f"{plan.flat_before_close_min:g} minutes"
        said.append(f"Its options are closed on expiry day, by {minutes} before the close.")
    if position.keeps_shares:
        said.append(
            f"{'Its' if position.shares else 'Assigned'} shares are kept, to sell calls on."
        )
    return " ".join(said)


def _view(engine: Engine, position: Position) -> ExitPlanView:
    from engine.domain.legs import describe
    from engine.domain.strategy import Strategy
    from engine.monitor.rules import exit_signals
    from engine.settings.loading import as_text
    from engine.strategies.scope import missed_scope

    plan = position.exit_plan
    strategy = _as_strategy(position, plan, {})

    def key(name: str) -> ExitKey:
        value, meaning = getattr(plan, name), Strategy.model_fields[name].description or ""
        text = "; ".join(value) if isinstance(value, tuple) else as_text(value)
        return ExitKey(name, "" if value is False else text, " ".join(meaning.split()))

    signals = exit_signals(engine.monitor_of(position).snapshot(position)) if position.held else []
    return ExitPlanView(
        position.id,
        describe(position.legs),
        tuple(plan.words),
        tuple(key(name) for name in exit_keys() if not missed_scope(strategy, name)),
        tuple(f"{each.text}{', which is due' * each.due}" for each in signals),
        exit_summary(position),
    )


async def _exits(engine: Engine, args: ById) -> ExitPlanView:
    from engine.trading.tickets import open_position

    return _view(engine, open_position(args.id, engine.book, engine.shadow_book))


async def _change(engine: Engine, args: ChangeExits) -> ExitPlanView:
    from engine.domain.exit_plan import ExitPlan
    from engine.monitor.rules import exit_signals
    from engine.trading.tickets import open_position

    position = open_position(args.id, engine.book, engine.shadow_book)
    old = plan = position.exit_plan
    if args.manual:
        plan = ExitPlan(old.flat_before_close_min, wheel=old.wheel, secured=old.secured)
    changes = {key.strip().lower().replace("-", "_"): text for key, text in args.keys.items()}
    strategy = _as_strategy(position, plan, changes)
    plan = replace(plan, **{key: getattr(strategy, key) for key in changes})
    changed = replace(position, exit_plan=plan, roll_by=None, floor_usd=None, peak_usd=None)
    if position.keeps_shares and position.shares and not changed.keeps_shares:
        raise BadInput(f"#{position.id} holds the wheel's shares. Close it to end the wheel.")
    if (plan.ratchet_arm_pct, plan.ratchet_arm_atr) == (old.ratchet_arm_pct, old.ratchet_arm_atr):
        changed = replace(changed, floor_usd=position.floor_usd, peak_usd=position.peak_usd)
    before, after = ({x.key: x.value for x in _view(engine, p).keys} for p in (position, changed))
    moved = (key for key in after | before if before.get(key, "") != after.get(key, ""))
    what = ", ".join(f"{k} {before.get(k) or 'off'} → {after.get(k) or 'off'}" for k in moved)
    if not what:
        return _view(engine, position)
    signals = exit_signals(engine.monitor_of(position).snapshot(changed)) if position.held else []
    due = "".join(f" This is due now, so it acts at once: {x.text}." for x in signals if x.due)
    under_way = " The exit that is under way goes on." * bool(position.closing)
    confirm(args.confirmed, f"Change the exits of #{position.id}: {what}?{due}{under_way}")
    audit(engine, args, f"change the exits of #{position.id}: {what}", position.id)
    engine.book_of(position).put(changed)
    return _view(engine, changed)


EXITS = ENGINE.query("exits", ById, ExitPlanView, _exits, "Show one position's exit plan.")
EXITS_SET = ENGINE.command(
    "exits_set", ChangeExits, ExitPlanView, _change, "Change one position's exit plan."
)
