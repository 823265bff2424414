"""How risk figures and a P&L's parts read, on the screen and the command line alike."""

from engine.api.views import ROW_MOVE_PCT, PositionDetail, RiskRow, RiskView
from engine.common.figures import UNKNOWN, money, new_york, signed_money

NOT_KNOWN = "not known"
COLUMNS = "Beta", "Delta", "SPY delta", "Theta", "Vega", *(f"SPY {s}{ROW_MOVE_PCT}%" for s in "-+")


def shares(delta: float | None) -> str:
    if delta is None:
        return UNKNOWN
    return f"{delta:+,.1f}" if abs(delta) >= 1 else f"{delta:+.2g}" if round(delta, 6) else "0"


def greeks(view: RiskView) -> dict[str, str]:
    figures = {
        "Beta-weighted delta": (view.beta_delta, f"{shares(view.beta_delta)} SPY shares"),
        "Theta": (view.theta, f"{signed_money(view.theta)} a day"),
        "Vega": (view.vega, f"{signed_money(view.vega)} a point"),
    }
    return {name: NOT_KNOWN if known is None else text for name, (known, text) in figures.items()}


def buying_power(view: RiskView) -> str:
    used, free = view.buying_power_used, view.buying_power_free
    if used is None or free is None:
        return NOT_KNOWN
    share = f" ({used / (used + free):.0%})" if used + free > 0 else ""
    return f"{money(used)} used{share}, {money(free)} free"


def day(view: RiskView) -> str:
    days = view.asked.days
    expiry = " expiry" * (days in view.expiry_days)
    return f"on {view.day.day} {view.day:%b}{expiry} (+{days}d)" if days else "today"


def move(pct: float) -> str:
    return f"{pct:+g}%" if pct else "0%"


def vol(points: float) -> str:
    return f"IV {points:+g}" if points else "IV same"


def cells(row: RiskRow) -> tuple[str, ...]:
    """A beta and a delta belong to one underlying, so a row of several has neither."""
    own = ("", "")
    if row.underlying:
        own = UNKNOWN if row.beta is None else f"{row.beta:.2f}", shares(row.delta)
    dollars = map(signed_money, (row.theta, row.vega, row.down, row.up))
    return (*own, shares(row.beta_delta), *dollars)


def attribution(detail: PositionDetail) -> dict[str, str]:
    """Lines that add up to an open position's P&L, and then their total."""
    if (parts := detail.attribution) is None:
        return {} if detail.position.state == "closed" else {"Price, volatility, time": NOT_KNOWN}
    options = detail.position.unit == "contracts"
    lines = (
        (f"Not known, before {new_york(parts.since, '%d %b %H:%M')}", parts.unknown, False),
        ("Earlier legs and closes", parts.earlier, False),
        ("Price", parts.price, True),
        ("Volatility", parts.volatility, options),
        ("Time", parts.time, options),
        ("Bid-ask and the rest", parts.rest, True),
        ("Total", detail.position.pnl, True),
    )
    return {name: signed_money(usd, 2) for name, usd, always in lines if usd or always}
