"""The views of a trade, its legs and its gates, which several features' results contain."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, cast

from msgspec import Struct

from engine.common.figures import usd

if TYPE_CHECKING:
    from engine.domain.decision import Decision
    from engine.domain.instrument import Asset
    from engine.domain.legs import Held, Leg, Legs
    from engine.domain.market import Quote
    from engine.domain.portfolio import Portfolio
    from engine.domain.position import Position
    from engine.domain.proposal import Economics, Greeks, Proposal
    from engine.domain.review import Review
    from engine.domain.signal import Signal
    from engine.domain.verdict import Verdict

Result = Literal["pass", "clamp", "warn", "deny", "n/a"]
Point = tuple[float, float]
# What a quantity counts. Contracts are always whole.
Unit = Literal["contracts", "shares", "coins"]


class GreeksView(Struct, frozen=True):
    delta: float
    gamma: float
    theta: float
    vega: float


class GateView(Struct, frozen=True):
    code: str
    title: str
    result: Result
    value: float | None
    limit: float | None
    brief: str  # for a cell: "3% ≤ 25%", or "6 → 4" for a clamp
    reason: str  # a whole sentence
    headroom: float | None  # the share of the limit that is left; negative when past it
    age_s: float | None  # of the data that it read


class LegView(Struct, frozen=True):
    symbol: str
    side: Literal["buy", "sell"]
    title: str
    bid: float | None = None
    ask: float | None = None
    ratio: int = 1  # its contracts or shares in one unit of the trade
    right: str = ""  # put or call, if it is an option
    multiplier: int = 1


class EconomicsView(Struct, frozen=True):
    ev: tuple[Point, ...]  # (yearly drift, EV a contract)
    margin: float  # a contract
    costs: float  # friction and fees, a contract
    fair_value: float
    break_even_win: float
    market_win: float
    model_win: float
    full_loss_chance: float
    percentiles: tuple[Point, ...]  # (percentile, P&L of the whole trade)
    vol_ratio: float


class Impact(Struct, frozen=True):
    """The portfolio without the trade and with it."""

    greeks_before: GreeksView | None
    greeks_after: GreeksView | None
    stress_before: float
    stress_after: float


class SignalView(Struct, frozen=True):
    """In the underlying's prices."""

    structure: str  # "long call"
    bar_end: datetime
    price: float
    stop: float
    target: float | None
    score: float
    facts: tuple[tuple[str, float], ...]


class ReviewView(Struct, frozen=True):
    role: str
    model: str
    verdict: Literal["confirm", "abstain", "shrink", "veto", "failed"]
    binding: bool  # the others only advise
    reasoning: str
    confidence: float | None
    concerns: tuple[str, ...]
    prompt: str
    raw_reply: str
    keep_pct: float | None = None  # of the size, in a shrink


class SpotView(Struct, frozen=True):
    """What woke the spot lane, and what its proposer answered. The rationale is the thesis."""

    symbol: str
    triggers: tuple[str, ...]
    action: str  # hold, open or close; nothing if there was no usable answer
    conviction: float | None  # from 0 to 1; no gate reads it
    asked: float | None  # dollars, an upper bound
    facts: tuple[tuple[str, str], ...]  # what it was shown, as (name, words)


class RollView(Struct, frozen=True):
    """A change to an open position. Its trade's legs and prices are those of the whole change, and
    its payoff and risk are those of what is then held."""

    position: int
    closes: str  # nothing, for a call that is sold on shares already held
    opens: str
    due: bool = True  # an exit rule asked for it, so the position closes if it is not rolled
    # Over all the position's trades so far, and this at its worst price. Only while it is open.
    total_credit: float | None = None
    break_evens: tuple[float, ...] = ()
    max_loss: float | None = None


class TradeView(Struct, frozen=True):
    title: str  # "SPY 12 Jun 590/585 P"
    structure: str  # "put credit spread"
    legs: tuple[LegView, ...]
    qty: int | float
    mid: float | None
    natural: float | None
    worst_price: float
    # These two are for the whole trade at the worst price. A long call's profit has no bound.
    max_profit: float | None
    max_loss: float
    spot: float
    payoff: tuple[Point, ...]  # (underlying, P&L) at expiry: both ends and each kink
    economics: EconomicsView | None
    greeks: GreeksView | None
    impact: Impact | None
    signal: SignalView | None = None
    fees: float = 0  # of a long option or crypto, in and out, on top of max_loss
    # What its lane says of it, as (name, words): how it is held, and its carry test.
    notes: tuple[tuple[str, str], ...] = ()
    unit: Unit = "contracts"
    qty_step: float = 1
    # Of shares or crypto that it buys or may be assigned: their cost, and the stress loss at which
    # the caps on risk count them.
    cost: float | None = None
    at_risk: float | None = None
    break_evens: tuple[float, ...] = ()  # the underlying's prices at expiry, at the worst price
    roll: RollView | None = None


def number(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


def unit(of: Legs) -> Unit:
    return cast(Unit, of[0].instrument.units) if len(of) == 1 else "contracts"


def qty_step(asset: Asset | None) -> float:
    from engine.domain.quantity import qty_number

    return qty_number(asset.qty_step) if asset else 1


def gates(verdict: Verdict) -> tuple[GateView, ...]:
    return tuple(
        GateView(
            check.code,
            check.title,
            found.result,
            found.value,
            found.limit,
            found.brief,
            found.reason,
            found.headroom,
            found.age_s,
        )
        for check in verdict.checks
        for found in [check.finding]
    )


def greeks(values: Greeks | None) -> GreeksView | None:
    return GreeksView(values.delta, values.gamma, values.theta, values.vega) if values else None


def legs(of: Iterable[Leg], quotes: Mapping[str, Quote] = {}) -> tuple[LegView, ...]:
    from engine.domain.legs import describe

    def view(leg: Leg) -> LegView:
        quote = quotes.get(leg.symbol)
        bid, ask = (float(quote.bid), float(quote.ask)) if quote else (None, None)
        option, per = leg.instrument.contract, leg.instrument.multiplier
        right = option.right.value if option else ""
        title = describe((leg,))
        return LegView(leg.symbol, leg.side.value, title, bid, ask, leg.ratio, right, per)

    return tuple(map(view, of))


def payoff(held: Held, cash_usd: Decimal, spot: float | None) -> tuple[Point, ...]:
    """P&L at expiry at each strike, and a little beyond them and the underlying's price."""
    from engine.domain.payoff import payoff_of

    curve = payoff_of(held)
    strikes = curve.strikes
    span = sorted([*strikes, *([Decimal(spot)] if spot else [])])
    if not span:
        return ()
    margin = max((span[-1] - span[0]) / 4, span[0] / 200)
    prices = span[0] - margin, *strikes, span[-1] + margin
    return tuple((float(at), float(cash_usd + curve.value_usd(at))) for at in prices)


def break_evens(points: Sequence[Point]) -> tuple[float, ...]:
    """Where a payoff crosses zero. Beyond its first and last points it runs straight on."""
    found = set()
    for n, ((x0, y0), (x1, y1)) in enumerate(pairwise(points)):
        if y0 != y1:
            x = x0 - y0 * (x1 - x0) / (y1 - y0)
            if (x >= x0 or n == 0) and (x <= x1 or n == len(points) - 2) and x > 0:
                found.add(round(x, 2))
    return tuple(sorted(found))


def _economics(of: Economics, qty: float) -> EconomicsView:
    from engine.domain.proposal import DRIFTS, PERCENTILES

    return EconomicsView(
        ev=tuple(zip(DRIFTS, of.ev_usd, strict=True)),
        margin=of.margin_usd,
        costs=of.friction_usd + of.fees_usd,
        fair_value=of.fair_value,
        break_even_win=of.break_even_win,
        market_win=of.market_win,
        model_win=of.model_win,
        full_loss_chance=of.full_loss_chance,
        percentiles=tuple(
            (rank, pnl * qty) for rank, pnl in zip(PERCENTILES, of.percentiles_usd, strict=True)
        ),
        vol_ratio=of.vol_ratio,
    )


def impact(
    proposal: Proposal, portfolio: Portfolio, stress_move_pct: float, now: Portfolio | None = None
) -> Impact:
    """For a roll, `portfolio` leaves out the position, and `now` has it."""
    from engine.gates.risk import unit_risk

    before, risk = portfolio.greeks(), unit_risk(proposal, stress_move_pct)
    down_usd, up_usd = portfolio.stress_usd()
    qty = float(proposal.qty)
    after = before + proposal.greeks * qty if before and proposal.greeks else None
    return Impact(
        greeks((now or portfolio).greeks()),
        greeks(after),
        max(*(now or portfolio).stress_usd(), 0),
        max(down_usd + risk.down_usd * qty, up_usd + risk.up_usd * qty, 0),
    )


def signal(of: Signal | None) -> SignalView | None:
    if of is None:
        return None
    words = of.structure.words
    return SignalView(words, of.bar_end, of.price, of.stop, of.target, of.score, of.facts)


def spot(of: Decision) -> SpotView | None:
    context, asked = of.brief.context, of.answer.intent
    if context is None:
        return None
    action, asked_usd = (asked.action, asked.notional_usd) if asked else ("", None)
    return SpotView(
        context.symbol, context.triggers, action, of.answer.conviction, asked_usd, context.facts()
    )


def research_version(of: Decision) -> int | None:
    return of.brief.research.version if of.brief.research else None


def reviews(of: Iterable[Review]) -> tuple[ReviewView, ...]:
    return tuple(ReviewView(**asdict(review)) for review in of)


def _notes(proposal: Proposal) -> tuple[tuple[str, str], ...]:
    """What the operator should know before approving, beside the figures."""
    from engine.domain.legs import price_text
    from engine.domain.payoff import payoff_of

    notes = {}
    if (count := len(proposal.steps)) > 1:
        notes["Orders"] = f"{count}, one after the other; the prices shown are their total"
    if carry := proposal.carry:
        notes["Carry"] = (
            f"{usd(carry.cost_usd)} a contract over {carry.sessions} sessions; "
            f"a {carry.move_pct:.2f}% rise pays for it"
        )
    if proposal.exit_by:
        notes["Held until"] = f"{proposal.exit_by:%a %d %b} at the latest"
    if (stress_pct := proposal.stress_pct) is not None and not payoff_of(proposal.legs).strikes:
        notes["Risk"] = f"all of its cost can be lost; the caps count a fall of {stress_pct:g}%"
        notes["Stop"] = "none"
    elif stress_pct is not None and proposal.stock_usd and not proposal.structure.shape.shares:
        notes["If assigned"] = f"it buys {usd(proposal.stock_usd)} of shares for each contract"
    if (stop_pct := proposal.stop_pct) is not None:
        stop = price_text(float(proposal.worst_price) * (1 - stop_pct / 100))
        notes["Stop"] = f"{stop_pct:g}% below the fill, near {stop}; a gap can pass it"
    return tuple(notes.items())


def roll(proposal: Proposal, made: Decision, held: Position | None = None) -> RollView | None:
    from engine.domain.legs import describe, holdings
    from engine.domain.payoff import payoff_of
    from engine.domain.regroup import credit_usd

    if not (made.intent and made.intent.position):
        return None
    closed = tuple(leg for leg in proposal.replaces if leg not in proposal.legs)
    opened = tuple(leg for leg in proposal.legs if leg not in proposal.replaces)
    named = made.intent.position.id, describe(closed), describe(opened)
    if held is None:
        return RollView(*named, due=not made.by_operator)
    net_usd = -proposal.worst_price * proposal.qty * payoff_of(proposal.legs).multiplier
    after = dict(held.held)
    for sign, each in (-1, proposal.replaces), (1, proposal.legs):
        for symbol, qty in holdings(each, proposal.qty).items():
            after[symbol] = after.get(symbol, 0) + sign * qty
    after, cash_usd = {s: qty for s, qty in after.items() if qty}, held.cash_usd + net_usd
    curve = payoff_of(after)
    least_usd = cash_usd + min(map(curve.value_usd, (Decimal(0), *curve.strikes)))
    return RollView(
        *named,
        due=held.roll_by is not None,
        total_credit=float(credit_usd(held) + net_usd),
        break_evens=break_evens(payoff(after, cash_usd, proposal.spot)),
        max_loss=max(-float(least_usd), 0),
    )


def trade(
    proposal: Proposal,
    portfolio: Portfolio,
    stress_move_pct: float,
    made: Decision,
    held: Position | None = None,
) -> TradeView:
    """`held` is the position that it rolls, as that now stands."""
    from engine.domain.legs import ZERO, describe, holdings, quoted
    from engine.domain.payoff import payoff_of
    from engine.domain.quantity import qty_number

    qty, priced = proposal.qty, quoted(proposal.traded_legs, proposal.quotes)
    curve = payoff_of(proposal.legs)
    cash_usd = -proposal.unit_price * qty * curve.multiplier
    points = payoff(holdings(proposal.legs, qty), cash_usd, proposal.spot)
    gain_usd = curve.max_gain_usd(proposal.unit_price)
    stressed = proposal.stress_pct is not None
    return TradeView(
        title=describe(proposal.legs),
        structure=proposal.structure.words,
        legs=legs(proposal.traded_legs, proposal.quotes),
        qty=qty_number(qty),
        mid=float(proposal.mid) if priced else None,
        natural=float(proposal.natural) if priced else None,
        worst_price=float(proposal.worst_price),
        max_profit=None if gain_usd is None else float(gain_usd * qty),
        max_loss=max(float(proposal.max_loss_usd or ZERO), 0),
        spot=proposal.spot,
        payoff=points,
        economics=_economics(proposal.economics, float(qty)) if proposal.economics else None,
        greeks=greeks(proposal.greeks * float(qty) if proposal.greeks else None),
        impact=None if proposal.replaces else impact(proposal, portfolio, stress_move_pct),
        signal=signal(made.signal),
        fees=(proposal.round_trip_fees_usd or 0) * float(qty) or 0,
        notes=_notes(proposal),
        roll=roll(proposal, made, held),
        unit=unit(proposal.legs),
        qty_step=qty_step(proposal.asset),
        cost=float(proposal.stock_usd * qty) if stressed else None,
        at_risk=number(proposal.risk_usd) if stressed else None,
        break_evens=break_evens(points) if curve.strikes else (),
    )
