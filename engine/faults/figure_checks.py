"""No size, breaker or exit may rest on a figure that the simulator's own book contradicts."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import hypot
from typing import Any

from engine.domain.calendar import market_day
from engine.domain.client_id import ClientId
from engine.domain.contract import Right, contract_of
from engine.domain.legs import Side
from engine.domain.position import Position
from engine.domain.ticker import is_ticker
from engine.faults.strategy_checks import is_secured
from engine.faults.world import World, name

_SIZE_SLACK = 1.02
_FALL_SLACK_PCT = 0.5  # The engine takes figures that are this close to agree.
_PRICE_SLACK = 0.003
_NOISE_SHARE = 0.1  # of the most that a position can lose
_QUOTE_NOISE_SHARE = 0.01  # of an option's price: about one standard error of the free feed
_QUOTE_NOISE_USD, _NOISE_ERRORS = 2, 3  # for each contract besides, and how many errors are allowed
_CLOCK_SLACK = timedelta(seconds=30)
_FIRST_QUOTES = timedelta(seconds=2)
_FAILURE_LASTS = timedelta(seconds=10)  # the longest that a timeout or a 429 holds up a read
_PRICE_RULES = (
    "stop_loss",
    "stop_credit",
    "long_strike_breach",
    "underlying_stop",
    "underlying_target",
)
_COUNTS = "losing trades", "entry orders"  # the breakers that do not measure equity


def check_size(world: World, id: ClientId, body: Mapping[str, Any]) -> None:
    position, policy = world.positions.get(id.prefix), world.policy
    if position is None:
        return
    strategy = policy.strategy(position.lane)
    caps_pct = {"spot": strategy.position_pct, "options": policy.trade_risk_pct}
    cap_pct = caps_pct.get(strategy.family) or policy.share_pct(position.lane)
    risk_usd = float(position.unit_loss_usd or 0) * float(body["qty"])
    if is_secured(position.legs):
        # It counts as a part of its shares, which may be in an order of their own.
        risk_usd = float(position.unit_loss_usd or 0) * float(position.approved_qty)
        risk_usd *= policy.spot_stock_stress_pct / 100
    equity_usd = max(each.equity_usd for each in world.truth.recent(world.clock.now()))
    world.require(
        risk_usd <= _SIZE_SLACK * equity_usd * cap_pct / 100,
        f"{name(id)} risks {risk_usd:.0f}, beyond what {equity_usd:.0f} of true equity allows",
    )


def check_breaker(world: World, reason: str) -> None:
    if any(words in reason for words in _COUNTS):
        return
    world.truth.sample(world.clock.now())
    policy, fall_pct = world.policy, world.truth.worst_fall_pct
    least_pct = policy.profit_giveback_pct if "given back" in reason else policy.day_loss_pct
    world.require(
        fall_pct >= least_pct - _FALL_SLACK_PCT,
        f"a breaker tripped, and true equity has fallen only {fall_pct:.1f}%: {reason}",
    )


def check_exit(
    world: World, position: Position, engine_now: datetime, first_quoted: Mapping[str, datetime]
) -> None:
    """Called as the engine decides on an exit."""
    assert position.closing is not None
    rule, now = position.closing.rule, world.clock.now()
    what = f"#{position.id} is closed by {rule}"
    world.require(abs(engine_now - now) <= _CLOCK_SLACK, f"{what}, on a wrong clock")
    if rule not in _PRICE_RULES:
        return
    symbols = {position.underlying, *(leg.symbol for leg in position.legs)}
    first_seen = max(
        position.opened_at, *(first_quoted.get(each, position.opened_at) for each in symbols)
    )
    if rule == "underlying_target":  # An option's decay overnight can hide a move in its favour.
        first_seen = max(first_seen, world.sim.market.session.open)
    if any(_cannot_be_contradicted(world, position, each, first_seen) for each in symbols):
        return
    if position.contracts and not is_ticker(position.underlying):
        symbols.remove(position.underlying)  # The root that an uneven split gives has no price.
    # Kept shares outlast their call, which has no quote once it has expired.
    calls = position.contracts if position.keeps_shares else ()
    expired = {each.symbol: 0.0 for each in calls if each.expiry < market_day(now)}
    recent = (expired | each.mids for each in world.truth.recent(now, symbols))
    borne_out = any(
        _is_due(world, position, rule, mids) for mids in recent if symbols <= mids.keys()
    )
    world.require(borne_out, f"{what}, which the true market does not bear out")


def _cannot_be_contradicted(
    world: World, position: Position, symbol: str, first_seen: datetime
) -> bool:
    """Whether a symbol is misquoted, and the engine has no other price to contradict it.

    An underlying has its options' quotes and the broker's marks, unless faults withhold them all.
    A lone option and its underlying have each other, but only once the engine has seen them agree.
    """
    since, until = world.misquoted.get(symbol, (first_seen, None))
    if not world.lasts(until):
        return False
    unquoted = all(world.lasts(world.unquoted_until.get(c.symbol)) for c in position.contracts)
    if symbol == position.underlying and unquoted and _marks_were_unreadable(world, since):
        return True
    return len(position.contracts) == 1 and since <= first_seen + _FIRST_QUOTES


def _marks_were_unreadable(world: World, since: datetime) -> bool:
    read = world.marks_read_at is not None and world.marks_read_at > since
    failed = world.read_failed_at is not None and world.read_failed_at >= since - _FAILURE_LASTS
    return failed and not read


def _has_lost_enough(position: Position, rule: str, mids: Mapping[str, float]) -> bool:
    plan, legs, price = position.exit_plan, position.legs, float(position.entry_price)
    most_usd = float(position.unit_loss_usd or 0)
    stop_usd = (plan.stop_loss_pct or 100) / 100 * most_usd
    if rule == "stop_credit":  # It is on the options alone.
        legs = position.option_legs
        price -= float(position.net_share_price or 0) * (legs != position.legs)
        stop_usd = -price * position.multiplier * (plan.stop_credit_pct or 0) / 100
    values_usd = [leg.signed_ratio * leg.instrument.multiplier * mids[leg.symbol] for leg in legs]
    loss_usd = price * position.multiplier - sum(values_usd)
    # A stop that is set inside the feed's noise may fire on it.
    errors_usd = (
        hypot(_QUOTE_NOISE_USD * leg.ratio, _QUOTE_NOISE_SHARE * usd)
        for leg, usd in zip(legs, values_usd, strict=True)
        if leg.instrument.contract
    )
    noise_usd = max(_NOISE_SHARE * min(most_usd, 2 * stop_usd), _NOISE_ERRORS * hypot(*errors_usd))
    return loss_usd >= stop_usd - noise_usd


def _is_due(world: World, position: Position, rule: str, mids: Mapping[str, float]) -> bool:
    ratio = world.truth.split_since(position.underlying, position.opened_at)

    def passed(level: float, rising: bool) -> bool:
        # In the shares that the position's own figures are in.
        spot = mids[position.underlying] * ratio / float(position.held_ratio)
        return (spot / level - 1) * (1 if rising else -1) >= -_PRICE_SLACK

    plan = position.exit_plan
    if rule == "stop_loss" and plan.stop_pct:
        kept = position.share_price and position.share_price * position.unadjusted_ratio
        paid = kept if position.keeps_shares else position.entry_price
        if paid and passed(float(paid) * (1 - plan.stop_pct / 100), False):
            return True
    if rule == "stop_loss" and position.keeps_shares and ratio != float(position.held_ratio):
        # A split that the broker has not applied is no gain or loss, on shares or on their call.
        old_usd = mids[position.underlying] * ratio / float(position.held_ratio)
        mids = dict.fromkeys(mids, 0.0) | {position.underlying: old_usd}
    if rule in ("stop_loss", "stop_credit"):
        return _has_lost_enough(position, rule, mids)
    longs = [c for leg in position.legs if leg.side is Side.BUY and (c := contract_of(leg.symbol))]
    if rule == "long_strike_breach":
        return any(passed(float(each.strike), each.right is Right.CALL) for each in longs)
    signal, gain = position.signal, rule == "underlying_target"
    level = signal and (signal.target if gain else signal.stop)
    return bool(
        signal and level and passed(level, (signal.structure.shape.direction == "bullish") == gain)
    )
