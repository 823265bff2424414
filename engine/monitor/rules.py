"""The exit rules. A position's plan turns each on, and of those that are due, the first wins."""

import math
from dataclasses import replace
from datetime import timedelta
from statistics import pstdev

from engine.common.figures import usd
from engine.domain.calendar import NEW_YORK, market_day
from engine.domain.company_event import SPLIT
from engine.domain.contract import SHARES_PER_CONTRACT, Right
from engine.domain.exit_times import LAST_WINDOW
from engine.domain.legs import Side, price_text
from engine.domain.position import Position
from engine.domain.ticker import is_ticker, issuer_of
from engine.monitor import condition_rules, roll_rules, timed_rules
from engine.monitor.snapshot import ExitRule, ExitSignal, PositionSnapshot, level_text
from engine.strategies.mean_reversion import ema5_recovered

POOR_REVIEWS = 2
RESIZE_TOLERANCE = 1.1
_FAR = 0.04  # a strike this far from the underlying reads as not close at all
_DELTA_NOISE = 0.01
_DUPLICATES_FROM = timedelta(minutes=5)  # after the open
_ARM_SHARE, _FAST_SHARE = 0.15, 0.03  # of the premium, where an ATR move's worth is not known
_FAST_ATR = 0.04
_FAST_MARKS = 10


def unwind(snapshot: PositionSnapshot) -> ExitSignal | None:
    """After an assignment, or a leg closed by someone else, what is left is not what was gated."""
    position = snapshot.position
    if position.change:
        return None
    too_few = position.only_keeps_shares and position.qty < SHARES_PER_CONTRACT
    if too_few and not position.shares_sold_by_operator:
        return ExitSignal("unwind", True, "it has too few shares for a call", 1, sells_shares=True)
    covered = snapshot.plan.secured or sum(leg.signed_ratio for leg in position.legs) >= 0
    if covered and not position.broken:
        return None
    if position.keeps_shares and not is_ticker(position.underlying):  # An uneven split renamed it.
        return ExitSignal(SPLIT, True, "its calls no longer match its shares", 1, sells_shares=True)
    return ExitSignal("unwind", True, "it is no longer a whole spread", 1)


def long_strike_breach(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not snapshot.plan.long_strike_stop:
        return None
    spot = snapshot.spot
    # How far the underlying may still move, for each long strike that lies beyond a short one.
    rooms = [
        (float(toward * (long.strike / spot.mid - 1)), toward, long.strike)
        for long in snapshot.contracts(Side.BUY)
        for short in snapshot.contracts(Side.SELL)
        for toward in [1 if long.right is Right.CALL else -1]
        if spot and short.right is long.right and toward * (long.strike - short.strike) > 0
    ]
    if spot is None or not rooms:
        return None
    room, toward, strike = min(rooms)
    text = level_text("stop at", f"{strike.normalize():f}", toward * room, spot, room <= 0)
    return ExitSignal("long_strike_breach", room <= 0, text, 1 - room / _FAR, spot.at)


def _stop_text(snapshot: PositionSnapshot, stop_usd: float) -> str:
    return f"stop at {usd(-stop_usd * snapshot.units)} (mid)"


def _loss_stop(
    snapshot: PositionSnapshot, name: str, rule: ExitRule, stop_usd: float, shares_usd: float = 0
) -> ExitSignal | None:
    """Noise neither starts the wait for confirmation, nor makes it start again."""
    if stop_usd <= 0 or (mid_usd := snapshot.mid_pnl_usd) is None:
        return None
    noise_usd = snapshot.noise_in_pnl_usd
    if snapshot.history.averaged < 2:  # One sample is as noisy as these quotes, so both must agree.
        noise_usd = min(noise_usd, 0)
    loss_usd = noise_usd - mid_usd - shares_usd
    waiting = snapshot.history.is_confirming(rule)
    slack_usd = min(3 * snapshot.noise_usd, stop_usd / 2) if waiting else 0
    text, due = _stop_text(snapshot, stop_usd), loss_usd >= stop_usd - slack_usd
    return ExitSignal(name, due, text, loss_usd / stop_usd, snapshot.quoted_at)


def stop_loss(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not snapshot.plan.stop_loss_pct or underlying_stop(snapshot):
        return None
    most_usd = float(snapshot.position.unit_loss_usd or 0)
    stop_usd = most_usd * snapshot.plan.stop_loss_pct / 100
    position, spot = snapshot.position, snapshot.spot
    # Between the orders of a roll, or after a part is assigned, some shares are in no whole unit.
    # Each unit then takes its share of their loss, and of the stop that they had.
    loose = max(position.loose.get(position.underlying, 0), 0) * position.keeps_shares
    units = snapshot.units or 1
    stop_usd *= (snapshot.units + float(loose) / SHARES_PER_CONTRACT) / units
    shares_usd = (snapshot.shares_pnl_usd or 0) / units
    if position.only_keeps_shares and spot:  # A split that the broker has not applied is no loss.
        shares_usd = float(spot.mid * (position.unadjusted_ratio - 1))
    signal = _loss_stop(snapshot, "stop_loss", stop_loss, stop_usd, shares_usd)
    # A call with no quote can have made no more than its credit, so its shares may settle it.
    if signal is None and spot and shares_usd and 0 < stop_usd <= -shares_usd - snapshot.credit_usd:
        signal = ExitSignal("stop_loss", True, _stop_text(snapshot, stop_usd), 1, spot.at)
    return signal and signal._replace(sells_shares=True)


def _credit_stop_usd(position: Position) -> float:
    """A roll for a debit, or closing one side, does not bring the stop nearer."""
    credit = max(-position.options_price, position.first_credit)
    return float(credit * position.multiplier) * (position.exit_plan.stop_credit_pct or 0) / 100


def credit_stop_is_unreachable(position: Position) -> bool:
    most_usd = position.unit_loss_usd
    return most_usd is not None and _credit_stop_usd(position) > max(float(most_usd), 0)


def stop_credit(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not snapshot.plan.stop_credit_pct:
        return None
    stop_usd = _credit_stop_usd(snapshot.position)
    signal = _loss_stop(snapshot, "stop_credit", stop_credit, stop_usd)
    if signal and not signal.due and credit_stop_is_unreachable(snapshot.position):
        return signal._replace(text=f"no stop: {usd(-stop_usd * snapshot.units)} is past max loss")
    return signal


def stop_short_delta(snapshot: PositionSnapshot) -> ExitSignal | None:
    limit, spot = snapshot.plan.stop_short_delta, snapshot.spot
    if not limit or spot is None or (delta := snapshot.short_delta) is None:
        return None
    slack = _DELTA_NOISE * snapshot.history.is_confirming(stop_short_delta)
    text = f"stop at delta {limit:.2f}, now {delta:.2f}"
    quoted_at = min(spot.at, snapshot.quoted_at or spot.at)
    return ExitSignal("stop_short_delta", delta >= limit - slack, text, delta / limit, quoted_at)


def price_stop(snapshot: PositionSnapshot) -> ExitSignal | None:
    """On shares or crypto, from the price that was paid for them."""
    position, quote = snapshot.position, snapshot.spot
    paid = position.share_price if position.keeps_shares else position.comparable_price
    entry = float(paid or 0) if position.shares > 0 or position.asset else 0
    if position.contracts:  # Its snapshot has the price of a share from before any such split.
        entry *= float(position.unadjusted_ratio)
    if not snapshot.plan.stop_pct or quote is None or entry <= 0:
        return None
    price, stop = float(quote.mid), entry * (1 - snapshot.plan.stop_pct / 100)
    text = level_text("stop", price_text(stop), stop / price - 1, quote, price <= stop)
    # An old quote that the broker still gives is not a bad tick, so no second quote is needed.
    quoted_at = (
        snapshot.now if quote.age_s(snapshot.now) > snapshot.policy.quote_age_s else quote.at
    )
    closeness = (entry - price) / (entry - stop)
    return ExitSignal("stop_loss", price <= stop, text, closeness, quoted_at, sells_shares=True)


def _take_profit(
    snapshot: PositionSnapshot, rule: str, due: bool, text: str, closeness: float
) -> ExitSignal:
    return ExitSignal(rule, due, text, closeness, snapshot.quoted_at, urgent=False)


def daily_target_lock(snapshot: PositionSnapshot) -> ExitSignal | None:
    """The broker marks options where they could be closed, so its equity is what a close keeps."""
    pnl_usd, account = snapshot.pnl_usd, snapshot.account
    if (
        not (snapshot.policy.daily_target_lock and snapshot.plan.target_lock)
        or pnl_usd is None
        or not account
    ):
        return None
    target_usd = snapshot.policy.daily_target_usd(float(account.last_equity_usd))
    day_usd = float(account.equity_usd - account.last_equity_usd)
    due, text = pnl_usd > 0 and day_usd >= target_usd, f"lock the day at {usd(target_usd)}"
    return _take_profit(snapshot, "annual_target_lock", due, text, day_usd / (target_usd or 1))


def profit_target(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not snapshot.plan.profit_target_pct:
        return None
    pnl_usd, target_usd = (
        snapshot.steady_pnl_usd,
        snapshot.premium_usd * snapshot.plan.profit_target_pct / 100,
    )
    if pnl_usd is None or target_usd <= 0:
        return None
    text = f"target {usd(target_usd * snapshot.units)}"
    return _take_profit(
        snapshot, "profit_target", pnl_usd >= target_usd, text, pnl_usd / target_usd
    )


def ratchet_floor(snapshot: PositionSnapshot, peak_usd: float) -> float | None:
    """The ratchet's floor for this peak, or the current one if that is higher."""
    plan, current_usd = snapshot.plan, snapshot.position.floor_usd
    if plan.ratchet_arm_atr:
        return floor_by_atr(snapshot, peak_usd, plan.ratchet_arm_atr)
    if not 0 < snapshot.premium_usd * (plan.ratchet_arm_pct or 0) / 100 <= peak_usd:
        return current_usd
    giveback = plan.ratchet_giveback_pct / (
        200 if snapshot.history.is_fast(snapshot.premium_usd) else 100
    )
    return max(peak_usd * (1 - giveback), current_usd or 0)


def ratcheted(snapshot: PositionSnapshot) -> Position:
    """After a new sample: the position with its peak and floor raised, or else the same one."""
    position = snapshot.position
    peaks = [usd for usd in (position.peak_usd, snapshot.history.sustained_usd) if usd is not None]
    if not peaks:
        return position
    peak_usd, floor_usd = max(peaks), ratchet_floor(snapshot, max(peaks))
    if (peak_usd, floor_usd) == (position.peak_usd, position.floor_usd):
        return position
    return replace(position, peak_usd=peak_usd, floor_usd=floor_usd)


def profit_ratchet(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not (snapshot.plan.ratchet_arm_pct or snapshot.plan.ratchet_arm_atr):
        return None
    pnl_usd, floor_usd = snapshot.steady_pnl_usd, snapshot.position.floor_usd
    earlier_usd = snapshot.history.back(2)
    if pnl_usd is None or floor_usd is None:
        return None
    due = pnl_usd <= floor_usd and (earlier_usd is None or pnl_usd <= earlier_usd)
    closeness = floor_usd / pnl_usd if pnl_usd > floor_usd else 1
    text = f"floor {usd(floor_usd * snapshot.units)}"
    return _take_profit(snapshot, "profit_ratchet", due, text, closeness)


def hold_ev_negative(snapshot: PositionSnapshot) -> ExitSignal | None:
    if not snapshot.plan.hold_ev_exit:
        return None
    day, poor = snapshot.history.poor_reviews or (None, 0)
    poor = poor if day == market_day(snapshot.now) else 0
    text = f"{poor} of {POOR_REVIEWS} poor reviews"
    due = poor >= POOR_REVIEWS
    return ExitSignal("hold_ev_negative", due, text, poor / POOR_REVIEWS, urgent=False)


def budget_resize(snapshot: PositionSnapshot) -> ExitSignal | None:
    position, account = snapshot.position, snapshot.account
    if not (snapshot.plan.budget_resize and snapshot.policy.has(position.lane)):
        return None
    unit_usd = float(position.unit_loss_usd or 0)
    if not account or account.equity_usd <= 0 or unit_usd <= 0:
        return None
    budget_usd = float(account.equity_usd) * snapshot.policy.share_pct(position.lane) / 100
    used = snapshot.units * unit_usd / (budget_usd * RESIZE_TOLERANCE)
    keep_qty = math.floor(budget_usd / unit_usd)
    text = f"trim above {usd(budget_usd * RESIZE_TOLERANCE)} at risk"
    return ExitSignal(
        "budget_resize", used > 1, text, used / 2, snapshot.now, False, keep_qty=keep_qty
    )


def _level(
    snapshot: PositionSnapshot, rule: str, word: str, level: float | None, gain: bool
) -> ExitSignal | None:
    signal, spot = snapshot.position.signal, snapshot.spot
    if signal is None or spot is None or level is None:
        return None
    price = float(spot.mid)
    rising = (signal.structure.shape.direction == "bullish") == gain
    due = price >= level if rising else price <= level
    closeness = 1 if due else 1 - abs(level - price) / (abs(level - signal.price) or 1)
    text = level_text(word, f"{level:,.2f}", level / price - 1, spot, due)
    return ExitSignal(rule, due, text, closeness, spot.at, urgent=not gain)


def underlying_stop(snapshot: PositionSnapshot) -> ExitSignal | None:
    signal = snapshot.position.signal
    stop = signal.stop if signal and snapshot.plan.underlying_stop else None
    return _level(snapshot, "underlying_stop", "stop", stop, gain=False)


def underlying_target(snapshot: PositionSnapshot) -> ExitSignal | None:
    signal = snapshot.position.signal
    target = signal.target if signal and snapshot.plan.underlying_target else None
    return _level(snapshot, "underlying_target", "target", target, gain=True)


def floor_by_atr(snapshot: PositionSnapshot, peak_usd: float, arm_atr: float) -> float | None:
    """The floor of a ratchet that is armed by a move of the underlying, measured in ATRs."""
    position, plan, signal = snapshot.position, snapshot.plan, snapshot.position.signal
    premium_usd = snapshot.premium_usd
    arm_usd, fast_usd = _ARM_SHARE * premium_usd, _FAST_SHARE * premium_usd
    if signal and position.entry_delta:
        atr_move_usd = position.entry_delta * signal.atr
        has_run = (
            snapshot.spot is not None and snapshot.spot.mid >= signal.price + arm_atr * signal.atr
        )
        arm_usd, fast_usd = arm_atr * atr_move_usd / (2 if has_run else 1), _FAST_ATR * atr_move_usd
    if peak_usd < arm_usd and position.floor_usd is None:
        return None
    steadied = snapshot.history.steadied_usd(_FAST_MARKS)
    fast = len(steadied) > 1 and pstdev(steadied) >= fast_usd
    giveback_pct = plan.fast_giveback_pct if fast else plan.giveback_pct
    return max(peak_usd * (1 - giveback_pct / 100), position.floor_usd or 0)


def issuer_concentration(snapshot: PositionSnapshot) -> ExitSignal | None:
    """Of several calls on one issuer, the lane's own is kept, or else the first adopted."""
    if not snapshot.plan.close_duplicates:
        return None
    position, session = snapshot.position, snapshot.calendar.current_or_next(snapshot.now)

    def seniority(each: Position) -> tuple[bool, int]:
        return each.signal is None, each.id

    rivals = (
        each
        for each in snapshot.others
        if each.lane == position.lane and each.held and not each.closing
        if issuer_of(each.underlying) == issuer_of(position.underlying)
    )
    kept = min(rivals, key=seniority, default=position)
    if session is None or seniority(kept) >= seniority(position):
        return None
    due = snapshot.now >= session.open + _DUPLICATES_FROM
    return ExitSignal("issuer_concentration", due, f"#{kept.id} holds this issuer", 1, urgent=False)


def ema5_recovery(snapshot: PositionSnapshot) -> ExitSignal | None:
    session, spot = snapshot.calendar.current_or_next(snapshot.now), snapshot.spot
    if not snapshot.plan.ema_exit or session is None or spot is None:
        return None
    recovered = ema5_recovered([bar.close for bar in snapshot.bars], float(spot.mid))
    if recovered is None or market_day(snapshot.position.opened_at) == session.day:
        return None
    start = session.close - LAST_WINDOW
    due = recovered and session.is_full and snapshot.now >= start
    text = f"above EMA5 at {start.astimezone(NEW_YORK):%H:%M}{', as it is now' * recovered}"
    return ExitSignal("ema5_recovery", due, text, 0.9 if recovered else 0, spot.at, urgent=False)


EXIT_RULES: tuple[ExitRule, ...] = (
    timed_rules.before_expiry,
    unwind,
    long_strike_breach,
    underlying_stop,
    stop_loss,
    stop_credit,
    stop_short_delta,
    price_stop,
    condition_rules.exit_when,
    timed_rules.before_earnings,
    timed_rules.time_of_day,
    underlying_target,
    daily_target_lock,
    profit_target,
    profit_ratchet,
    issuer_concentration,
    ema5_recovery,
    timed_rules.holding_limit,
    timed_rules.days_left,
    hold_ev_negative,
    budget_resize,
    roll_rules.no_roll,
    roll_rules.roll_when,
    roll_rules.roll_dte,
)
# All that applies to shares that are kept, while no call is sold on them.
_ON_KEPT_SHARES: tuple[ExitRule, ...] = unwind, stop_loss, price_stop


def _rules_for(snapshot: PositionSnapshot) -> tuple[ExitRule, ...]:
    if timed_rules.awaits_assignment(snapshot):
        on_shares = (stop_loss, price_stop) if snapshot.position.shares > 0 else ()
        return timed_rules.before_expiry, *on_shares
    return _ON_KEPT_SHARES if snapshot.position.only_keeps_shares else EXIT_RULES


def exit_signals(snapshot: PositionSnapshot) -> list[ExitSignal]:
    """Where the position stands against each rule that its plan turns on."""
    return [signal for rule in _rules_for(snapshot) if (signal := rule(snapshot))]


def confirmed_exits(snapshot: PositionSnapshot) -> list[ExitSignal]:
    """Those that have been due for long enough to act on. It updates the history's timers."""
    history, wait_s = snapshot.history, snapshot.policy.exit_confirm_s
    # Each function has its own timer, since two of them can give signals of the same name.
    return [
        signal
        for rule in _rules_for(snapshot)
        if (signal := rule(snapshot))
        and history.confirmed(rule, signal.due, snapshot.now, signal.quoted_at, wait_s)
    ]
