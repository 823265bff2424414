"""Parked trades, decisions, positions and orders, as text."""

from collections.abc import Sequence

from console import risk_words, wording
from console.cli.show.table import facts, number, overflows, section, share, table, when
from console.wording import WARNING, is_spot, priced
from engine.api import views
from engine.common.figures import duration, level, money, new_york, price, quantity, signed_money

_MARKS = {result: f"{sign} {result}" for result, sign in wording.GATE_SIGNS.items()}
_NEXT_CELLS = 20  # beyond its heading, for the last column of positions
_LAST_KNOWN = "DTE", "Qty", "Entry", "P&L"  # the columns that the ledger alone can fill


def parked(trades: Sequence[views.ParkedView]) -> list[str]:
    headings = ">ID", "LANE", "TRADE", ">QTY", ">WORST", ">MAX LOSS", "EXPIRES (ET)", "GATES"
    rows = (
        (
            each.id,
            each.lane,
            f"roll #{roll.position} to {roll.opens}"
            if (roll := each.trade.roll)
            else each.trade.title,
            quantity(each.qty),
            priced(each.trade, each.trade.worst_price),
            money(each.max_loss + (0 if wording.is_spot(each.trade) else each.trade.fees)),
            new_york(each.expires_at),
            "; ".join(
                (objections(each.gates), *(x for x in wording.cautions(each) if x != WARNING))
            ),
        )
        for each in trades
    )
    return table(headings, rows, "No trade is parked. `why` says what each lane waits for.")


def objections(gates: Sequence[views.GateView]) -> str:
    against = [f"{_MARKS[g.result]}: {g.title}" for g in gates if wording.is_objection(g)]
    return ", ".join(against) or "all pass"


def order_to_approve(parked: views.ParkedView, qty: float) -> list[str]:
    trade, roll = parked.trade, parked.trade.roll
    worst, natural = priced(trade, trade.worst_price), priced(trade, trade.natural)
    reviews = (f"{each.role}: {wording.verdict(each)}" for each in parked.reviews)
    return [
        f"#{parked.id}: {wording.order(trade, qty)}, {trade.structure}",
        *_legs(trade),
        *facts(
            ("Worst price", f"{worst} (now {natural} natural)"),
            *wording.stakes(trade, qty).items(),
            *(wording.levels(trade.signal).items() if trade.signal else ()),
            ("Break-even", wording.break_even(trade)),
            *wording.terms(trade),
            ("If it fills in part", f"#{roll.position} is closed" if roll and roll.closes else ""),
            ("Exits", wording.planned_exits(parked)),
            *wording.main_inputs(parked).items(),
            ("Gates", objections(parked.gates)),
            ("Reviews", ", ".join(reviews)),
            *wording.cautions(parked).items(),
        ),
    ]


def decisions(made: Sequence[views.DecisionRow]) -> list[str]:
    rows = (
        (
            each.id,
            when(each.at),
            each.lane,
            each.status + (f" ×{each.repeats}" if each.repeats > 1 else ""),
            each.title,
            each.reason,
        )
        for each in made
    )
    headings = ">ID", "TIME (ET)", "LANE", "STATUS", "TRADE", "REASON"
    return table(headings, rows, "No decision to show.")


def decision(made: views.DecisionDetail) -> list[str]:
    runners_up = (
        (each.title, price(-each.credit), signed_money(each.ev, 2), each.why_lost)
        for each in made.runners_up
    )
    return [
        f"#{made.id} {made.status.upper()}  {made.title}",
        *facts(
            ("Reason", made.reason),
            ("Made", f"{when(made.at)} ET, in the {made.lane} lane"),
            *(("Brief", line) for line in made.brief),
            (wording.UNVALIDATED, "" if _validated(made) else wording.NO_EVIDENCE),
            ("Proposer", made.proposer),
            ("Intent", made.intent),
            *wording.main_inputs(made).items(),
            ("Rationale" if made.spot else "Thesis", made.thesis),
            ("Wrong if", made.invalidation),
            ("Fingerprint", made.fingerprint),
        ),
        *section("What it was shown", facts(*wording.other_inputs(made))),
        *section("Signal", _signal(made.signal)),
        *section("Trade", priced_trade(made.trade) if made.trade else []),
        *section("Gates", gates(made.gates)),
        *section(
            f"Runners-up, of {made.considered:,} considered",
            table(("TRADE", ">PRICE", ">EV", "WHY IT LOST"), runners_up),
        ),
        *section("The proposer's reply", facts(*_quoted("", made.raw_reply))),
        *(line for each in made.reviews for line in section("Review", _review(each))),
        *_history(made.orders, made.timeline),
    ]


def proposals(made: Sequence[views.DecisionDetail]) -> list[str]:
    lines = [line for each in made for line in ("", *decision(each))]
    return ["A dry run: nothing is parked or sent.", *lines]


def outline(made: views.DecisionDetail) -> list[str]:
    """Only the verdict, the order and the gates that object."""
    against = [gate for gate in made.gates if wording.is_objection(gate)]
    order = _order(made.trade) if made.trade else ""
    return [
        f"#{made.id} {made.status.upper()}  {made.title}",
        *facts(("Made", f"{when(made.at)} ET"), ("Order", order), ("Reason", made.reason)),
        *gates(against),
    ]


def positions(held: Sequence[views.PositionView]) -> list[str]:
    """A terminal gets the columns that fit it, and a pipe gets them all."""
    columns = list(views.position_columns(held))
    if any(each.last_known_at for each in held):
        columns = [each for each in columns if each.title in _LAST_KNOWN]
    lines = _positions(held, columns)
    while overflows(lines[0], _NEXT_CELLS) and any(each.spare > 1 for each in columns):
        columns.remove(max(columns, key=lambda each: each.spare))
        lines = _positions(held, columns)
    if known := [each for each in held if each.last_known_at]:
        oldest = max(known, key=lambda each: each.age_s or 0)
        at, age = new_york(oldest.last_known_at, "%a %d %b %H:%M"), duration(oldest.age_s)
        return [f"LAST KNOWN BOOK, as of {at} ET ({age} ago). It may have changed.", *lines]
    return lines


def _positions(
    held: Sequence[views.PositionView], columns: Sequence[views.PositionColumn]
) -> list[str]:
    headings = ">ID", "POSITION", "STATE", *(f">{each.title.upper()}" for each in columns), "NEXT"
    rows = (
        (
            number(each.id, "d"),
            each.title,
            ("shadow, " if each.shadow and each.state != "shadow" else "")
            + each.state
            + (", TESTED" if each.tested else "")
            + (" (stale)" if each.stale else ""),
            *(column.text(each) for column in columns),
            each.next,
        )
        for each in held
    )
    return table(
        headings, rows, "No position is open. An entry that has not filled is in `orders`."
    )


def position(detail: views.PositionDetail) -> list[str]:
    held = detail.position
    state = held.state.upper() + ", TESTED" * held.tested
    return [
        f"#{held.id} {state}  {wording.sized(held, held.qty)}",
        *facts(
            ("Lane", held.lane),
            *((each.title, each.text(held)) for each in views.position_columns([held])),
            ("Max profit", "" if held.max_profit is None else money(held.max_profit)),
            ("Events", ", ".join(held.events)),
            ("Next", held.next + " (stale)" * held.stale),
        ),
        "",
        *_legs(held),
        "",
        *facts(
            ("Price" if is_spot(held) else "Underlying", level(detail.spot)),
            *wording.cycle(held).items(),
            ("Fees so far", money(held.fees, 2) if held.fees else ""),
            ("Peak P&L", signed_money(detail.peak)),
            ("Ratchet floor", "" if detail.floor is None else signed_money(detail.floor)),
            ("Greeks", _greeks(held)),
            *(("Exit", each.text) for each in held.exits),
            *(("Stop at the broker", each.text) for each in held.broker_stops),
            ("Exit plan", wording.exit_plan(detail)),
        ),
        *section(
            "Rolls", facts(*((when(each.at), wording.past_roll(each)) for each in detail.rolls))
        ),
        *section("P&L explained", table(("", ">"), risk_words.attribution(detail).items())),
        *section("Signal", _signal(detail.signal)),
        *_history(detail.orders, detail.timeline),
    ]


def orders(sent: Sequence[views.OrderView]) -> list[str]:
    headings = "TIME (ET)", ">FOR", "PURPOSE", "ORDER", ">FILLED", ">LIMIT", ">PRICE", "STATE"
    rows = (
        (
            when(each.at),
            number(each.position_id, "d"),
            each.purpose,
            each.title,
            wording.filled_qty(each),
            wording.order_limit(each),
            priced(each, each.filled_price),
            f"{each.state}: {each.note}" if each.note else each.state,
        )
        for each in sent
    )
    return table(headings, rows, "No order to show.")


def events(happened: Sequence[views.EventView]) -> list[str]:
    rows = (
        (each.id, when(each.at), each.kind, number(each.subject, "d"), each.actor, each.text)
        for each in happened
    )
    return table((">ID", "TIME (ET)", "KIND", ">ABOUT", "WHO", "WHAT"), rows, "No event to show.")


def gates(verdicts: Sequence[views.GateView]) -> list[str]:
    rows = ((_MARKS[each.result], each.title, each.brief, each.reason) for each in verdicts)
    return table(("RESULT", "GATE", "VALUE", "REASON"), rows)


def _order(trade: views.TradeView) -> str:
    what = f"{quantity(trade.qty)} {trade.title if is_spot(trade) else f'× {trade.structure}'}"
    return f"{what}, at {priced(trade, trade.worst_price)} or better"


def priced_trade(trade: views.TradeView) -> list[str]:
    rows: list[tuple[str, object]] = [
        ("Order", _order(trade)),
        ("Priced", f"{priced(trade, trade.mid)} mid, {priced(trade, trade.natural)} natural"),
        *wording.stakes(trade, trade.qty).items(),
        ("Break-even", wording.break_even(trade)),
        *wording.terms(trade),
        ("Greeks", _greeks(trade)),
    ]
    if odds := trade.economics:
        ev = ", ".join(f"{signed_money(usd, 2)} at {drift:.0%} drift" for drift, usd in odds.ev)
        wins = f"{share(odds.market_win)} by the market, {share(odds.model_win)} by the model"
        margin = f"; minimum {money(odds.margin, 2)}"
        rows += [
            ("EV a contract", f"{ev}{margin}; at the natural price"),
            ("Forecast", f"moves to expiry of {odds.vol_ratio:.2f} times what its quotes imply"),
            ("Chance of profit", f"{wins}; it breaks even at {share(odds.break_even_win)}"),
        ]
    return [*_legs(trade), *facts(*rows)]


def _signal(signal: views.SignalView | None) -> list[str]:
    if signal is None:
        return []
    bar = "Bar", f"ended {when(signal.bar_end)} ET, and gave a {signal.structure}"
    return facts(bar, *wording.levels(signal).items(), *wording.indicators(signal).items())


def _review(review: views.ReviewView) -> list[str]:
    return facts(
        (
            "By",
            f"{review.role} ({review.model}), who {'can veto' if review.binding else 'advises'}",
        ),
        ("Verdict", wording.verdict(review).upper()),
        ("Confidence", "" if review.confidence is None else share(review.confidence)),
        *_quoted("Reasoning", review.reasoning),
        *(row for concern in review.concerns for row in _quoted("Concern", concern)),
        *_quoted("Prompt", review.prompt),
        *_quoted("Raw reply", review.raw_reply),
    )


def _quoted(name: str, words: str) -> list[tuple[str, str]]:
    """A model's words behind a bar, so that none can pass for pounce's own."""
    lines = enumerate(words.splitlines())
    return [(("" if n else name).ljust(10 if name else 0) + "│", line) for n, line in lines]


def _legs(view: views.TradeView | views.PositionView) -> list[str]:
    rows = (
        (leg.side.upper() + f" {leg.ratio}" * (leg.ratio > 1), leg.symbol, *map(level, quote))
        for leg in view.legs
        for quote in [(leg.bid, leg.ask)]
    )
    names = ("SIDE", "SYMBOL") if is_spot(view) else ("LEG", "CONTRACT")
    return table((*names, ">BID", ">ASK"), rows)


def _history(sent: Sequence[views.OrderView], timeline: Sequence[views.EventView]) -> list[str]:
    return [
        *section("Orders", orders(sent) if sent else []),
        *section("Timeline", events(timeline) if timeline else []),
    ]


def _greeks(view: views.TradeView | views.PositionView) -> str:
    if (of := view.greeks) is None or is_spot(view):
        return ""
    return (
        f"delta {of.delta:+.1f}, gamma {of.gamma:+.2f}, theta {of.theta:+.1f}, vega {of.vega:+.1f}"
    )


def _validated(made: views.DecisionDetail) -> bool:
    return bool(made.strategy.get("validated", not made.signal))  # Format 1 stored no strategy.
