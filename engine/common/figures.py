"""How amounts, prices and times read, on the screen, the command line and the report alike."""

from datetime import MAXYEAR, MINYEAR, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

UNKNOWN = "–"
NEW_YORK = ZoneInfo("America/New_York")


def money(usd: float | None, places: int = 0) -> str:
    """$1,752 or -$84."""
    return signed_money(usd, places).removeprefix("+")


def signed_money(usd: float | None, places: int = 0) -> str:
    """+$84 or -$6. What rounds to nothing has no sign."""
    if usd is None:
        return UNKNOWN
    return f"{_sign(usd, places)}${abs(usd):,.{places}f}"


def usd(amount: float | Decimal) -> str:
    """$1,752 or $84.20: with cents only below $100."""
    size = abs(float(amount))
    return f"{'-' if amount < 0 else ''}${size:,.{2 if 0 < size < 100 else 0}f}"


def price(net: float | None, spot: bool = False) -> str:
    """A net price a share: 0.62cr for a credit, which is negative, and 0.41db for a debit.

    A share or a crypto pair has a price and no more, whichever way it is traded.
    """
    if net is None:
        return UNKNOWN
    if spot:
        return level(abs(net))
    return f"{abs(net):,.2f}" + {"-": "cr", "+": "db", "": ""}[_sign(net, 2)]


def level(usd: float | None) -> str:
    """104,250.50, 2.3456 or 0.00001234: to the cent, and below $100 to five figures."""
    if usd is None:
        return UNKNOWN
    whole, _, part = f"{Decimal(f'{usd:.2f}' if usd >= 100 else f'{usd:.5g}'):,f}".partition(".")
    return f"{whole}.{part:0<2}"


def quantity(qty: float | Decimal | None) -> str:
    """4, 0.012345678 or 125,000,000: in full, and never with an exponent."""
    return UNKNOWN if qty is None else f"{Decimal(str(qty)).normalize():,f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(pct: float | None, places: int = 1) -> str:
    """3.1%, from 3.1."""
    return signed_percent(pct, places).removeprefix("+")


def signed_percent(pct: float | None, places: int = 2) -> str:
    """+0.41%, from 0.41."""
    if pct is None:
        return UNKNOWN
    return f"{_sign(pct, places)}{abs(pct):,.{places}f}%"


def duration(seconds: float | None) -> str:
    """0.4s, 42s, 8m12s, 5h17m or 2d14h. What has passed reads as 0.0s."""
    if seconds is None:
        return UNKNOWN
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{secs:02}s" if minutes else f"{secs}s"


def new_york(at: datetime | None, form: str = "%a %H:%M:%S") -> str:
    """Tue 10:42:07, in market time whatever the host's zone. `form` is strftime's."""
    # Only a damaged file has a time at either end of the calendar, where a change of zone fails.
    if at is None or at.year in (MINYEAR, MAXYEAR):
        return UNKNOWN
    return at.astimezone(NEW_YORK).strftime(form)


def _sign(value: float, places: int) -> str:
    rounded = round(value, places)
    return "+" if rounded > 0 else "-" if rounded < 0 else ""
