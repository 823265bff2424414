"""Where a backtest must depart from the settings, and the sentences that say so."""

from collections.abc import Collection, Mapping
from datetime import time
from typing import Any, NamedTuple

from engine.analysis.backtest.bar_history import TOUCH_BP
from engine.analysis.backtest.history import MarketSnapshot, Step
from engine.domain.instrument import instrument_of
from engine.domain.policy import BUILT_IN, Policy
from engine.domain.signal import Timeframe
from engine.domain.strategy import Strategy
from engine.domain.ticker import settles_in_cash, underlying_of_root
from engine.settings.lane_keys import setting_name

USUAL_EQUITY_USD = 100_000
USUAL_PRICE = 600  # about SPY's, for which the built-in limits in dollars were chosen
_LEAST_SCALE = 0.4  # a spread under $2 wide loses its credit to quotes in whole cents
_SCALED = "max_width", "contract_loss_usd"
_SESSION_MIN = 390
_USUAL_WIDTH = 5


def scale_of(snapshot: MarketSnapshot) -> float:
    """The factor for dollar limits: a whole number, or tenths for a price under $300."""
    if snapshot.chain is None:
        return 1
    ratio = snapshot.spot / USUAL_PRICE
    return round(ratio) or min(
        max(round(ratio, 1), _LEAST_SCALE, 2 * snapshot.strike_step / _USUAL_WIDTH), 1
    )


class _LaneView(NamedTuple):
    """All that a step changes about a lane."""

    symbols: tuple[str, ...]
    at: time
    scale: float
    timeframe: Timeframe | None


class Overrides:
    def __init__(
        self,
        policy: Policy,
        given: Collection[tuple[str, str]],
        underlyings: Mapping[str, tuple[str, ...]],
    ) -> None:
        """`given` has the lanes and keys that were set for this run, with no lane for an account's
        limit. `underlyings` are those that each lane trades in it."""
        self._strategies = policy.running
        self._given = given
        self._underlyings = underlyings
        # A file's dollars are as written, unless another underlying stands in for its own.
        self._scaled = {
            each.name
            for each in policy.running
            if each.name in BUILT_IN
            or not set(underlyings[each.name]) <= set(map(underlying_of_root, each.symbols))
        }
        self._overruled: set[str] = set()
        if policy.exit_confirm_s and ("", "exit_confirm_s") in given:
            self._overruled.add("exit_confirm_s")
        self.policy = policy.model_copy(update={"exit_confirm_s": 0})
        self._views: dict[str, _LaneView] = {}
        self._seen: set[tuple[str, _LaneView]] = set()

    def has_looked(self, lane: str) -> bool:
        return lane in self._views

    def at(self, step: Step) -> tuple[Policy, list[str]]:
        """The policy for a step, and the lanes that it has data for."""
        looking = []
        for strategy in self._strategies:
            wanted, options = self._underlyings[strategy.name], strategy.family != "spot"
            own = [s for s in step if bool(s.chain) == options and s.underlying in wanted]
            if not own:
                continue
            looking.append(strategy.name)
            view = _LaneView(
                tuple(each.symbol for each in own) if options else wanted,
                own[0].clock_time,
                max(map(scale_of, own)) if strategy.name in self._scaled else 1,
                own[0].timeframe,
            )
            if view != self._views.get(strategy.name):
                self._views[strategy.name] = view
                self._seen.add((strategy.name, view))
                self.policy = self.policy.with_keys(strategy.name, **self._keys(strategy, view))
        return self.policy, looking

    def _keys(self, strategy: Strategy, view: _LaneView) -> dict[str, Any]:
        given = {key for lane, key in self._given if lane == strategy.name}
        scaled = (key for key in _SCALED if key not in given and getattr(strategy, key))
        keys: dict[str, Any] = {key: getattr(strategy, key) * view.scale for key in scaled}
        if strategy.width and "width" not in given:
            keys["width"] = strategy.width * max(view.scale, "max_width" in given)
        keys["symbols"] = view.symbols
        keys["timeframe"] = view.timeframe or strategy.timeframe
        if strategy.at:
            keys["at"] = (view.at,)
        else:
            keys["signal_age_min"] = _SESSION_MIN
        if view.timeframe in (None, "1Day"):  # Its one look a day is inside its hours.
            hours = {"first_look": min(strategy.first_look, view.at), "last_look": time(16)}
            keys |= {key: at for key, at in hours.items() if key in strategy.model_fields_set}
        for key in keys.keys() & given:
            if keys[key] != getattr(strategy, key):
                name = setting_name(strategy.name, key)
                self._overruled.add(name.removeprefix("POUNCE_").lower())
        return keys

    def stated(self, equity_usd: int) -> list[str]:
        trading = (
            f"the {lane} lane trades {', '.join(symbols)}"
            for lane in self._views
            for seen in [(view for name, view in self._seen if name == lane)]
            for symbols in [sorted({underlying_of_root(s) for v in seen for s in v.symbols})]
        )
        return [
            f"With shadow mode off, {' and '.join(trading)}.",
            f"The account starts with ${equity_usd:,}, and its cash earns no interest.",
            "Every entry that passes its gates and reviews is approved at once, and fills whole "
            "at the natural price, with the broker's fees. One whose reviewer failed is not sent.",
            *self._of_bars(),
            *self._of_chains(),
            "One snapshot confirms an exit, and no stop sees the prices between snapshots.",
            "A breaker that trips is resumed on the next day, as `resume` would do.",
            "What is open at the end is valued at the last touch.",
            *(f"--set {name} is overruled by the above." for name in sorted(self._overruled)),
        ]

    def _of_bars(self) -> list[str]:
        lines = []
        for view in (each for each in self._views.values() if each.timeframe):
            points = sorted({TOUCH_BP[instrument_of(each).asset_class] for each in view.symbols})
            lines += [
                f"A spot lane looks once as each {view.timeframe} bar opens, knowing that price "
                "and the bars before it.",
                f"Bars have no quotes, so a fill is {' or '.join(map(str, points))} bp from "
                "the price. Dividends are not paid.",
            ]
        return list(dict.fromkeys(lines))

    def _of_chains(self) -> list[str]:
        views = [(lane, view) for lane, view in self._seen if view.timeframe is None]
        if not views:
            return []
        lines = [
            "An option lane looks once a day, at the chain's own time or else 15 minutes before "
            "the close."
        ]
        for strategy in self._strategies:
            scales = [view.scale for lane, view in views if lane == strategy.name]
            if scales and strategy.signal and not strategy.at:
                lines.append("A signal on the last complete bar counts as fresh for its session.")
            elif scales and not strategy.signal and strategy.name in self._scaled:
                lines.append(self._scaling(strategy.name, min(scales), max(scales)))
        roots = sorted({symbol for _, view in views for symbol in view.symbols})
        for root in roots:
            if (index := underlying_of_root(root)) != root:
                lines.append(f"{root} options are traded, and not those under the root {index}.")
        lines.append(
            "No exit pays more than its spread's width. What cannot be closed settles in cash at "
            "its intrinsic value at expiry, and only a wheel or a covered call is assigned."
        )
        if any(map(settles_in_cash, roots)):
            lines.append("AM-settled index options settle at the day's open.")
        return list(dict.fromkeys(lines))

    def _scaling(self, lane: str, low: float, high: float) -> str:
        times = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        floor = ", and enough to allow a width of $2 and of two strikes" * (low < 1)
        kept = any((lane, key) in self._given for key in (*_SCALED, "width"))
        return (
            f"The {lane} lane's widths and cap on one contract's loss are multiplied by {times}: "
            f"spot over ${USUAL_PRICE}, rounded{floor}.{' One given by --set is not.' * kept}"
        )
