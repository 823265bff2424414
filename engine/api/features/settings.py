"""`config` shows the settings. `config set` changes a limit, after showing what that would do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from engine.api.capability import Confirmable, Done, NeedsConfirmation, Nothing, Source
from engine.common.errors import BadInput, PounceError
from engine.settings.sources import SettingView

if TYPE_CHECKING:
    from engine.brokers.protocols import MarketData
    from engine.domain.policy import Policy
    from engine.domain.position import Position
    from engine.monitor.snapshot import ExitSignal, PositionSnapshot
    from engine.settings.live import LimitChange, LiveSettings
    from engine.trading.engine import Engine


class Limit(Confirmable, frozen=True, kw_only=True):
    name: str  # with or without POUNCE_, or as LANE.KEY
    open_positions: bool = False  # also change the exit plans of positions that are open


class SetLimit(Limit, frozen=True, kw_only=True):
    value: str  # as it would be written in a settings file


class _Limits:
    def __init__(self, engine: Engine, live: LiveSettings) -> None:
        self._engine = engine
        self._live = live

    async def config(self, _: Nothing) -> list[SettingView]:
        return self._live.views()

    async def config_set(self, args: SetLimit) -> Done:
        engine, wanted = self._engine, self._live.propose(args.name, args.value)
        await refuse_unlisted(engine.data, self._live.settings.policy, wanted.settings.policy)
        # Proposed again, since another limit may have changed while the broker was asked.
        done = self._change(self._live.propose(args.name, args.value), args, "config set")
        return Done(f"{done}\nIt holds across restarts, until `config unset`.")

    async def config_unset(self, args: Limit) -> Done:
        return Done(self._change(self._live.propose(args.name, None), args, "config unset"))

    def _change(self, change: LimitChange, args: Limit, command: str) -> str:
        engine, policy = self._engine, change.settings.policy
        what = f"{change.name} from {change.before} to {change.after}"
        affected = _with_new_plans(engine, change)
        moved = affected if args.open_positions else {}
        effects = [
            *_unattended(engine.policy, policy),
            *_exits(engine, policy, moved),
            *_breakers(engine, policy),
        ]
        if effects and not args.confirmed:
            raise NeedsConfirmation("\n".join([*effects, f"Change {what}?"]))
        self._live.apply(change)
        engine.policy = policy
        for position in moved.values():
            engine.book_of(position).put(position)
        ids = ", ".join(f"#{id}" for id in affected)
        if moved:
            effects.append(f"The exits of {ids} change too.")
        elif affected:
            effects.append(f"The exits of {ids} stay as they are; --open-positions changes them.")
        if change.missed:
            effects.append(f"It does not change your own lanes: set {', '.join(change.missed)}.")
        text = " ".join([f"{command} {what}{f': {args.why}' if args.why else ''}.", *effects])
        engine.journal.note("operator", text, actor=args.actor)
        engine.watchdog.check_breakers()
        engine.monitor.sweep()
        return "\n".join([*effects, f"Changed {what}."])


def announce(engine: Engine, live: LiveSettings) -> None:
    """At start-up, say which settings in a file are overruled by `config set`."""
    for name, text, overrules in live.notices():
        if overrules:
            engine.journal.alarm(f"setting-{name}", text)
        else:
            engine.journal.note("engine", text.strip())


def _unattended(before: Policy, after: Policy) -> Iterator[str]:
    clamps = after.above_auto_approve == "clamp" and after.auto_approve_usd
    newly_clamps = clamps and before.above_auto_approve != "clamp"
    if after.auto_approve_usd > before.auto_approve_usd or newly_clamps:
        cap = f"up to ${after.auto_approve_usd:,.0f}"
        which = (
            f"Every entry, cut down to lose {cap}," if clamps else f"Any entry that can lose {cap}"
        )
        yield f"{which} would be sent without your approval."


def _with_new_plans(engine: Engine, change: LimitChange) -> dict[int, Position]:
    """The open positions whose exit plans the change would alter, if it were applied to them."""
    from engine.monitor.rules import ratchet_floor

    before, after, changed = engine.policy, change.settings.policy, {}
    for position in _held(engine):
        if not after.has(lane := position.lane):
            continue
        old, new = before.strategy(lane), after.strategy(lane)
        keys = [key for each, key in change.keys if each == lane]
        keys += [key for key, value in old if getattr(new, key) != value]
        moved = replace(position, exit_plan=new.applied_to(position.exit_plan, keys))
        if moved.exit_plan != position.exit_plan:
            if moved.peak_usd is not None:
                floor_usd = ratchet_floor(_snapshot(engine, moved), moved.peak_usd)
                moved = replace(moved, floor_usd=floor_usd)
            changed[position.id] = moved
    return changed


def _held(engine: Engine) -> list[Position]:
    return [each for each in engine.open_positions() if each.held or each.pending_qty]


def _snapshot(engine: Engine, position: Position) -> PositionSnapshot:
    """By the last quotes, however old: a limit that is set at night acts at the open."""
    return replace(engine.monitor_of(position).snapshot(position), quotes=engine.feed.quotes)


def _exits(engine: Engine, policy: Policy, moved: dict[int, Position]) -> Iterator[str]:
    from engine.domain.legs import describe

    for position in filter(lambda each: each.held, _held(engine)):
        snapshot = _snapshot(engine, position)
        name = f"#{position.id} {describe(position.legs)} ×{position.qty}"
        name += " (shadow)" * engine.is_shadow(position)
        before = _furthest(snapshot)
        after = _furthest(
            replace(snapshot, policy=policy, position=moved.get(position.id, position))
        )
        kept = [each.keep_qty for each in (before, position.closing) if each]
        if after and after.keep_qty < min(kept, default=after.keep_qty + 1):
            verb = f"trimmed to {after.keep_qty}" if after.keep_qty else "closed"
            yield f"{name} would be {verb}: {after.rule.replace('_', ' ')} ({after.text})."
        elif snapshot.leg_quotes is None and position.closing is None:
            yield f"{name} has no quotes, so whether it would be closed is not known."


def _furthest(snapshot: PositionSnapshot) -> ExitSignal | None:
    from engine.monitor.rules import exit_signals

    due = (signal for signal in exit_signals(snapshot) if signal.due)
    return min(due, key=lambda signal: signal.keep_qty, default=None)


def _breakers(engine: Engine, policy: Policy) -> Iterator[str]:
    from engine.gates.chain import tripped_breakers
    from engine.gates.gate import AccountContext

    if "breaker" in engine.latches.read():
        return
    for reason in tripped_breakers(AccountContext("", engine.portfolios.now(), policy)):
        yield f"A breaker would trip: {reason}."


async def refuse_unlisted(data: MarketData, before: Policy, after: Policy) -> None:
    """Only the symbols that are new are asked about, so one can always be taken off a list."""
    from engine.brokers.protocols import BrokerError

    added = dict.fromkeys(
        symbol
        for each in after.strategies
        for symbol in each.symbols
        if not (before.has(each.name) and symbol in before.strategy(each.name).symbols)
    )
    unlisted = []
    for symbol in added:
        try:
            asset = await data.asset(symbol)
        except BrokerError as error:
            raise PounceError(
                f"Nothing was changed: the broker could not be asked whether it lists {symbol}. "
                f"{error} Try again when it answers."
            ) from error
        if asset is None or not asset.tradable:
            unlisted.append(symbol)
    if unlisted:
        raise BadInput(
            f"Nothing was changed: the broker does not list {', '.join(unlisted)} as tradable. "
            "Check the spelling."
        )


_LIMITS = Source(lambda engine, host: _Limits(engine, host.settings))
CONFIG = _LIMITS.query(
    "config", Nothing, list[SettingView], _Limits.config, "Show each setting and its source."
)
CONFIG_SET = _LIMITS.command(
    "config_set", SetLimit, Done, _Limits.config_set, "Change a limit, now and after a restart."
)
CONFIG_UNSET = _LIMITS.command(
    "config_unset", Limit, Done, _Limits.config_unset, "Give a limit back to the settings files."
)
