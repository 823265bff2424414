"""The keys of a strategy file. A gate or an exit rule whose key is left out is off."""

import math
from collections.abc import Collection
from dataclasses import fields, replace
from datetime import time
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine.domain.conditions import entry_conditions, position_conditions, split_conditions
from engine.domain.exit_plan import ExitPlan
from engine.domain.instrument import instrument_of
from engine.domain.intent import Intent
from engine.domain.limit_types import (
    Count,
    Days,
    Delta,
    Distinct,
    LaneName,
    Limits,
    MarketTime,
    NotNegative,
    Percent,
    Positive,
    Word,
    Words,
)
from engine.domain.signal import Timeframe
from engine.domain.structure import Direction, Structure
from engine.domain.ticker import is_ticker_or_pair, spelled

CUT_OFF_MIN = 45
MANUAL = "manual"  # the lane of the operator's own trades
# How a trade is chosen and sized: by selectors, as one long option on a signal, or by its amount.
Family = Literal["options", "long", "spot"]
# The selectors that a structure gets if it needs them and the file gives none.
_USUAL_DELTA, AT_THE_MONEY, _USUAL_WIDTH = 0.2, 0.5, 5.0


def _symbol(text: str) -> str:
    if not is_ticker_or_pair(symbol := spelled(text)):
        raise ValueError(
            "each must be a ticker, like SPY or BRK.B, or for spot a pair like BTC/USD"
        )
    return symbol


def _before_the_cut_off(minutes: float) -> float:
    if minutes < CUT_OFF_MIN:
        raise ValueError(
            f"Alpaca stops taking orders in expiring options {CUT_OFF_MIN} minutes before the "
            f"close, and then closes them itself. Give {CUT_OFF_MIN} or more"
        )
    return minutes


def _time_as_text(value: object) -> object:
    return value if isinstance(value, str | list | tuple) else (value,)


_Symbols = Annotated[tuple[Annotated[str, AfterValidator(_symbol)], ...], Words, Distinct]
_Times = Annotated[tuple[MarketTime, ...], Words, BeforeValidator(_time_as_text), Distinct]
_Weekday = Annotated[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"], Word]
_Texts = Annotated[tuple[str, ...], BeforeValidator(split_conditions)]
_Conditions = Annotated[_Texts, AfterValidator(position_conditions)]
_Multiple = Annotated[float, Field(gt=0, le=2000)]  # a percentage that may pass 100
_Seconds = Annotated[float, Field(ge=10, le=86_400)]
_Slip = Annotated[float, Field(ge=0, le=50)]


class Strategy(Limits):
    model_config = ConfigDict(extra="forbid")

    name: LaneName
    """The file's name, which is its lane's."""
    about: Annotated[str, Field(max_length=300)] = ""
    """What it trades, in a line."""
    validated: bool = False
    """Whether `validate` covers it. The operator is told of a lane that it does not."""
    symbols: _Symbols = Field((), max_length=50)
    """The only symbols that it trades. Crypto is written like BTC/USD. A plugin names its own."""
    structure: Annotated[tuple[Annotated[Structure, Word], ...], Words] = Field(min_length=1)
    """What it trades: one structure, or several that its proposer or its signal chooses from."""
    signal: LaneName | None = None
    """mean_reversion, breakout or a plugin's name. Its direction chooses the structure."""
    proposer: Annotated[Literal["rules", "model"], Word] = "rules"
    """Who proposes. With no model set, the rules do."""
    reviewers: Annotated[tuple[Literal["news", "debate"], ...], Words] = Field((), max_length=1)
    """A model's review of each entry, if one is set: on the news, or as bull, bear and judge."""
    adopts: bool = False
    """Whether adopted holdings of its structure and symbols get its exits."""

    # When it looks
    at: _Times = Field((), max_length=26)
    """When it decides, New York time, on full days."""
    look_every_min: Annotated[float, Field(ge=0.01, le=1e9)] = 5
    """Minutes between its looks, if it has neither times nor a signal."""
    first_look: MarketTime = time(9, 45)
    """The first scheduled look of a day, New York time."""
    last_look: MarketTime = time(15, 30)
    """The last scheduled look of a day. It moves forward with an early close."""

    weekdays: Annotated[tuple[_Weekday, ...], Words, Distinct] = ()
    """The only days on which it looks, such as mon and wed."""
    when: Annotated[_Texts, AfterValidator(entry_conditions)] = ()
    """Conditions that must all hold for an entry."""

    # Any structure's size and liquidity
    qty: Count | None = None
    """Contracts in each trade, in place of `sizing`. The limits may lower it."""
    share_pct: Percent = 5
    """The share of equity that the lane may have at risk."""
    entries_per_day: Count = 2
    """Most entries a day in the lane."""
    open_positions: Count = 3
    """Most positions open at once. In an option lane, options that are not pounce's count."""
    leg_spread_pct: Positive = 25
    """The widest bid-ask spread of a leg, as a share of its mid."""
    leg_spread_usd: NotNegative = 0.05
    """An option's bid-ask spread of at most this much a share passes, however cheap the option."""
    edge: Annotated[Literal["require", "warn"], Word] = "require"
    """Whether a trade must pass the expected-value gate, or is only shown its verdict.
    A model's proposal must always pass."""
    dte: Days | None = None
    """Calendar days to expiry. The nearest listed expiry is taken, and 0 is today's."""
    dte_min: Days = 2
    """Fewest calendar days to expiry. With `dte`, a third fewer than that."""
    dte_max: Days = 14
    """Most calendar days to expiry. With `dte`, a third more than that."""

    # Choosing and sizing options
    short_delta: Delta | None = None
    """The short leg's delta: the nearest within 0.10, or with bounds the best value within 0.10."""
    short_delta_min: Delta | None = None
    """Smallest delta of a short leg."""
    short_delta_max: Delta | None = None
    """Largest delta of a short leg."""
    long_delta: Delta | None = None
    """The long leg's delta: the nearest within 0.10."""
    width: Positive | None = None
    """Dollars between strikes, and never more. With `max_width`, the best value up to this."""
    max_width: Positive | None = None
    """Most dollars between a spread's strikes, whoever proposes it."""
    contract_loss_usd: Positive | None = None
    """The most that one contract of a spread may lose."""
    sizing: Annotated[Literal["kelly", "risk_budget", "full_buying_power"], Word] = "kelly"
    """How a spread is sized before the gates cap it."""
    kelly_fraction: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The share of the full Kelly size to take."""
    risk_budget_pct: Percent = 0.5
    """With risk_budget sizing, the share of equity that each trade risks."""
    rebound_pct: Percent | None = None
    """No calls are sold once the underlying is down more than this on the day."""
    entry_slip_pct: _Slip = 10
    """How far past the natural price the worst price is set, so a small move still fills."""
    reentry_cooldown_min: NotNegative = 30
    """The wait before an underlying is traded again after taking profit on it."""
    reentry_calm_min: NotNegative = 10
    """How long the closed spread must then have been calm."""
    reentry_quality: Positive = 1.25
    """A re-entry's EV for its risk must be this many times the earlier trade's."""
    reentries_per_day: Annotated[int, Field(ge=0)] | None = None
    """Most re-entries a day on one underlying. The other re-entry keys apply only with it."""

    # The signal behind a long option
    signal_age_min: Positive = 30
    """No option is bought on a signal that has been open to trade for longer than this."""
    stop_distance_atr: Positive = 0.5
    """The least distance from the underlying's price to a signal's stop, in ATRs."""
    rsi_below: Percent = 10
    """For the mean_reversion signal, a name is oversold when its RSI(2) is under this."""
    score: Percent | None = None
    """The lowest score of a signal, out of 100."""
    reward_risk: Positive | None = None
    """The least distance to a signal's target, as a multiple of that to its stop."""
    stock_spread_pct: Percent | None = None
    """The widest bid-ask spread of the underlying, as a share of the ask."""
    gap_pct: Percent | None = None
    """The largest overnight gap in the underlying, up or down."""

    # Choosing and sizing a long option
    delta_min: Delta | None = None
    """Smallest delta of the option."""
    delta_max: Delta | None = None
    """Largest delta of the option."""
    moneyness_pct: Percent | None = None
    """How far its strike may be from the underlying's price."""
    open_interest: Count | None = None
    """The least open interest of the option."""
    least_ask: Positive | None = None
    """The lowest ask of the option."""
    crossing_pct: Percent | None = None
    """The widest bid-ask spread, as a share of what the option gains on a move of one ATR."""
    carry_pct: Percent | None = None
    """The largest move in the underlying that a call may need to pay for its spread and decay.
    With it, the call that needs the least is chosen; without, the option nearest the money."""
    preferred_dte: Days = 30
    """The days to expiry that break a tie."""
    debit_slip_pct: _Slip = 5
    """How far above the ask the worst price of a long option may be set."""
    premium_pct: Percent = 1
    """The share of equity that one trade may cost, fees included."""
    stop_risk_pct: Percent | None = None
    """Trades are sized to lose this share of equity at the signal's stop. The least size is one."""
    max_qty: Count | None = None
    """Most contracts in one of its trades."""

    # Shares and crypto
    timeframe: Timeframe = "1Hour"
    """The bars that it reads: 15Min, 1Hour or 1Day."""
    tick_s: _Seconds = 60
    """Seconds between its checks for a reason to wake."""
    coin_heartbeat_s: _Seconds = 900
    """A crypto pair is decided on this often, if nothing else wakes it."""
    stock_heartbeat_s: _Seconds = 1800
    """A stock is decided on this often while the market is open, if nothing else wakes it."""
    move_pct: Percent = 2
    """A move of this much within an hour wakes it."""
    vol_spike: Annotated[float, Field(gt=1, le=100)] = 2
    """Volatility of this many times its recent mean wakes it."""
    position_move_pct: Percent = 5
    """A position that is this far above or below its entry wakes it."""
    sentiment_swing: Annotated[float, Field(ge=0, le=2)] = 0
    """A change of this much in sentiment, which runs from -1 to 1, wakes it. 0 is off; try 0.5."""
    asks_per_day: Count = 400
    """Most decisions a day by a model. Heartbeats slow down to fit."""
    rule_size_pct: Percent = 2
    """The share of equity that the plain rule asks to buy, when there is no model."""
    position_pct: Percent = 10
    """The share of equity that one of its positions may cost."""
    kelly_pct: Percent = 6.25
    """The share of equity that a position may cost at 2% daily volatility.
    It scales inversely with volatility, from a quarter to twice this."""
    least_usd: Annotated[float, Field(ge=10, le=1e9)] = 10
    """Its smallest order. Alpaca takes no smaller one in crypto."""
    slip_pct: Annotated[float, Field(ge=0, le=10)] = 0.5
    """How far above the ask its worst price is set."""
    drift_pct: Percent = 1
    """No entry is sent once the price is this far from where it was decided."""
    stop_cooldown_h: Annotated[float, Field(ge=0, le=168)] = 24
    """Hours after a stop before the symbol is bought again."""
    min_hold_h: NotNegative = 4
    """Hours after an entry before the model or the rule may close it. The stop never waits."""

    # Exits
    flat_before_close_min: Annotated[float, Field(le=180), AfterValidator(_before_the_cut_off)] = 60
    """Be flat this long before the close on expiry day: 45 or more, for Alpaca's cut-off."""
    long_strike_stop: bool = False
    """Close a spread when the underlying reaches a long strike."""
    underlying_stop: bool = False
    """Close at the signal's stop. stop_loss_pct then applies only while that cannot be checked."""
    underlying_target: bool = False
    """Close at the signal's target."""
    stop_loss_pct: Percent | None = None
    """Close when the loss at mid reaches this share of the maximum loss."""
    stop_credit_pct: _Multiple | None = None
    """Close when the loss at mid reaches this share of the credit."""
    stop_short_delta: Delta | None = None
    """Close when a short leg's delta reaches this."""
    exit_dte: Days | None = None
    """Close when this many calendar days to expiry are left."""
    exit_at: MarketTime | None = None
    """Close at this New York time: the first one after the entry."""
    exit_when: _Conditions = ()
    """Close when any of these conditions holds."""
    exit_before_earnings: bool = False
    """Close in the last session before earnings. It may then enter expiries beyond them."""
    hold_through_earnings: bool = False
    """Enter although earnings come before the expiry, and hold over them."""
    stop_pct: Annotated[float, Field(gt=0, lt=100)] | None = None
    """Sell shares or crypto when the price is this far below the entry. No model is asked."""
    target_lock: bool = False
    """Whether the account's daily_target_lock closes its winners."""
    profit_exits: Annotated[bool | Literal["target", "ratchet"], Word] = True
    """Take profit by target, by ratchet, or by both if true.
    Each cuts winners that the gate priced as held."""
    profit_target_pct: _Multiple | None = None
    """Close when this share of the credit or debit is won."""
    ratchet_arm_pct: Percent | None = None
    """The ratchet arms when the profit peaks at this share of the credit."""
    ratchet_giveback_pct: Percent = 20
    """The share of the peak that a spread's ratchet gives back; half as much in a fast market."""
    ratchet_arm_atr: Positive | None = None
    """A long option's ratchet arms when the profit peaks at what a move of this many ATRs makes."""
    giveback_pct: Percent = 40
    """The share of the peak that a long option's ratchet gives back."""
    fast_giveback_pct: Percent = 25
    """The share of the peak that a long option's ratchet gives back in a fast market."""
    close_duplicates: bool = False
    """Of several calls on one issuer, keep only one."""
    ema_exit: bool = False
    """Sell once the price is back above its 5-day EMA."""
    max_hold_sessions: Annotated[int, Field(ge=1, le=20)] | None = None
    """Close in this session, counting the day of entry as the first."""
    hold_ev_exit: bool = False
    """Close when two reviews running find that holding is worth less than closing."""
    budget_resize: bool = False
    """Trim a position that has outgrown the lane's share of equity by more than a tenth."""

    # Rolls and assignment
    roll_dte: Days | None = None
    """Roll to the file's own `dte` and deltas when this many days to expiry are left."""
    roll_when: _Conditions = ()
    """Roll when any of these conditions holds."""
    max_rolls: Annotated[int, Field(ge=0, le=100)] = 3
    """Most rolls of one position. It closes when another is due."""
    roll_max_debit: NotNegative = 0
    """The most that a roll may cost, in dollars a share. At 0 it must bring in a credit."""
    wheel: bool = False
    """Take assignment, keep the shares, and sell calls on them at or above what they cost."""

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_a_number(cls, value: object, info: ValidationInfo) -> object:
        """Otherwise `stop_loss_pct = true` would be read as a stop at 1%."""
        default = cls.model_fields[info.field_name or ""].default
        if isinstance(value, bool) and not isinstance(default, bool):
            raise ValueError("it takes a value, and not true or false")
        return value

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> Self:
        self.__dict__.update(self._days_around_dte())  # The model is frozen from here on.
        ranges = [("dte_min", "dte"), ("dte", "dte_max"), ("first_look", "last_look")]
        ranges += ((f"{stem}_min", f"{stem}_max") for stem in ("dte", "short_delta", "delta"))
        for low, high in ranges:
            least, most = getattr(self, low), getattr(self, high)
            if least is not None and most is not None and least > most:
                raise ValueError(f"`{low}` is above `{high}`")
        return self

    def _days_around_dte(self) -> dict[str, int]:
        """The bounds that are left out. No expiry is taken that is already due to close or roll."""
        if self.dte is None:
            return {}
        reach = max(math.ceil(self.dte / 3), 3) if self.dte else 0
        due = max(self.exit_dte or 0, self.roll_dte or 0)
        days = {
            "dte_min": min(max(self.dte - reach, due + 1), self.dte),
            "dte_max": min(self.dte + reach, 365),
            "preferred_dte": self.dte,
        }
        return {key: each for key, each in days.items() if key not in self.model_fields_set}

    @model_validator(mode="after")
    def _its_parts_fit_its_structure(self) -> Self:
        problems = {
            "`structure` cannot hold both spot and options": (
                Structure.SPOT in self.structure and len(set(self.structure)) > 1
            ),
            "`signal` is only for options, so leave it out": self.family == "spot" and self.signal,
            "`structure` needs a bullish one, since the mean_reversion signal only buys": (
                self.signal == "mean_reversion" and not self.structure_for("bullish")
            ),
            "`structure` needs a bullish or a bearish one, since a signal gives a direction": (
                self.signal and not (self.structure_for("bullish") or self.structure_for("bearish"))
            ),
            "`profit_target_pct` is above 100, and no more than the credit can be won": (
                (self.profit_target_pct or 0) > 100
                and all(each.shape.for_credit for each in self.structure)
            ),
            "`wheel` needs the structure cash_secured_put or covered_call": (
                self.wheel and not self.secured
            ),
            "`symbols` must name at least one": not (
                self.symbols or self.name in (self.signal, MANUAL)
            ),
            "`symbols` has a crypto pair, which has no options": (
                self.family != "spot" and self.round_the_clock
            ),
            "`carry_pct` needs `max_hold_sessions`": self.carry_pct and not self.max_hold_sessions,
        }
        if problem := next((text for text, found in problems.items() if found), None):
            raise ValueError(problem)
        return self

    @property
    def family(self) -> Family:
        if Structure.SPOT in self.structure:
            return "spot"
        buys_one = all(each.shape.ratios == (1,) for each in self.structure)
        return "long" if buys_one and self.signal and not self.long_delta else "options"

    @property
    def options_level(self) -> int:
        return max(each.shape.level for each in self.structure)

    @property
    def secured(self) -> bool:
        """Whether it sells options against cash or shares."""
        return any(each.shape.ratios == (-1,) for each in self.structure)

    @property
    def bounds_delta(self) -> bool:
        """Whether the short strike is the best inside a range of deltas, and not the nearest."""
        return bool(self.short_delta_min or self.short_delta_max)

    @property
    def widest(self) -> float:
        """The widest spreads that are listed for it."""
        return self.max_width or max(self.width or 0, 2 * _USUAL_WIDTH)

    def structure_for(self, direction: Direction) -> Structure | None:
        return next((each for each in self.structure if each.shape.direction == direction), None)

    def intent(self, underlying: str, structure: Structure) -> Intent:
        """To open one of its structures by its own selectors."""
        if self.family != "options":
            return Intent(underlying, structure)
        # A file with several structures may give a delta for a leg that this one lacks.
        shape, sells = structure.shape, min(structure.shape.ratios) < 0
        short = (self.short_delta or 0) if sells else 0
        long = (self.long_delta or 0) if shape.ratios.count(1) == 1 else 0
        if not (short or (sells and self.bounds_delta)):
            if shape.centred:
                short = AT_THE_MONEY
            elif not long:
                short, long = (_USUAL_DELTA, 0) if shape.for_credit else (0, AT_THE_MONEY)
        by_deltas = (short or self.bounds_delta) and long
        width = self.width or self.max_width or (0 if by_deltas else _USUAL_WIDTH)
        width = width if len(shape.ratios) > 1 else 0
        return Intent(
            underlying,
            structure,
            self.dte_min,
            self.dte_max,
            short and min(max(short, self.short_delta_min or 0), self.short_delta_max or 1),
            max_width=min(width, self.max_width or 0),
            max_loss_usd=self.contract_loss_usd or 0,
            dte=self.dte,
            long_delta=long,
            width=0 if self.max_width else width,
        )

    @property
    def is_bare_plugin(self) -> bool:
        """Whether it is a plugin that names its own symbols."""
        return not self.symbols

    @property
    def round_the_clock(self) -> bool:
        return any(instrument_of(symbol).round_the_clock for symbol in self.symbols)

    @property
    def exit_plan(self) -> ExitPlan:
        keys = {each.name: getattr(self, each.name) for each in fields(ExitPlan)}
        for rule, key in ("target", "profit_target_pct"), ("ratchet", "ratchet_arm_pct"):
            keys[key] = keys[key] if self.profit_exits in (True, rule) else None
        return ExitPlan(**keys)

    def applied_to(self, plan: ExitPlan, keys: Collection[str]) -> ExitPlan:
        """An open position's plan, with what these keys now say. Its other rules stay."""
        own = self.exit_plan
        names = {*keys, *(("profit_target_pct", "ratchet_arm_pct") * ("profit_exits" in keys))}
        return replace(plan, **{name: getattr(own, name) for name in names if hasattr(own, name)})
