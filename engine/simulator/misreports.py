"""Makes the trading API's replies wrong on request, while the broker's own book stays right."""

from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from engine.domain.legs import ZERO
from engine.simulator.assets import multiplier_of, unslashed
from engine.simulator.shapes import id_of, plain

_ACCOUNT, _CLOCK, _POSITIONS = "/v2/account", "/v2/clock", "/v2/positions"
_FOREVER_S = 1e9
BALANCES = (
    *("equity", "last_equity", "cash"),
    *("options_buying_power", "non_marginable_buying_power", "buying_power"),
)
_PRICES = (
    *("current_price", "lastday_price", "market_value", "change_today", "unrealized_pl"),
    *("unrealized_plpc", "unrealized_intraday_pl", "unrealized_intraday_plpc"),
)
Row = dict[str, Any]


def _scaled(row: Row, names: tuple[str, ...], factor: float) -> Row:
    return row | {name: plain(Decimal(row[name]) * Decimal(str(factor))) for name in names}


class Misreports:
    def __init__(self, rows_of: Callable[[str], list[Row]]) -> None:
        self._rows_of = rows_of
        self._edits: list[tuple[str, datetime, Callable[[Any], Any]]] = []

    def applied(self, path: str, body: Any, now: datetime) -> Any:
        """The body of a reply, with the edits that are in force."""
        self._edits = [each for each in self._edits if now < each[1]]
        for edited_path, _, edit in self._edits:
            if edited_path == path:
                body = edit(body)
        return body

    def _edit(self, path: str, now: datetime, seconds: float, edit: Callable[[Any], Any]) -> None:
        self._edits.append((path, now + timedelta(seconds=seconds), edit))

    def _edit_position(
        self, symbol: str, now: datetime, seconds: float, edit: Callable[[Row], Row]
    ) -> None:
        def edit_rows(rows: list[Row]) -> list[Row]:
            return [edit(row) if row["symbol"] == unslashed(symbol) else row for row in rows]

        self._edit(_POSITIONS, now, seconds, edit_rows)

    def balances(
        self, now: datetime, factor: float, seconds: float, names: tuple[str, ...] = ("equity",)
    ) -> None:
        """Multiply the named fields of the account, which may be any of `BALANCES`."""
        self._edit(_ACCOUNT, now, seconds, lambda account: _scaled(account, names, factor))

    def clock(self, now: datetime, off: timedelta, seconds: float) -> None:
        """Date the clock's replies this far ahead, or behind if it is negative."""

        def edit(clock: Row) -> Row:
            moment = datetime.fromisoformat(clock["timestamp"]) + off
            return clock | {"timestamp": moment.isoformat()}

        self._edit(_CLOCK, now, seconds, edit)

    def mark(self, now: datetime, symbol: str, price: float, seconds: float) -> None:
        """Mark a holding at a wrong price, in its own row and in the account's equity."""
        wrong = Decimal(str(price))

        def error_usd(row: Row) -> Decimal:
            shares = Decimal(row["qty"]) * multiplier_of(symbol)
            return shares * wrong - Decimal(row["market_value"])

        def edit_row(row: Row) -> Row:
            names = "market_value", "unrealized_pl", "unrealized_intraday_pl"
            moved = {name: plain(Decimal(row[name]) + error_usd(row)) for name in names}
            return row | moved | {"current_price": plain(wrong)}

        def edit_account(account: Row) -> Row:
            rows = self._rows_of(symbol)
            equity_usd = Decimal(account["equity"]) + sum(map(error_usd, rows), ZERO)
            return account | {"equity": plain(equity_usd)}

        self._edit_position(symbol, now, seconds, edit_row)
        self._edit(_ACCOUNT, now, seconds, edit_account)

    def cost(
        self,
        now: datetime,
        symbol: str,
        factor: float,
        seconds: float = _FOREVER_S,
        names: tuple[str, ...] = ("cost_basis", "avg_entry_price"),
    ) -> None:
        """Multiply what a holding is said to have cost."""
        self._edit_position(symbol, now, seconds, lambda row: _scaled(row, names, factor))

    def delisted(self, now: datetime, symbol: str, qty: int, cost_usd: float) -> None:
        """List shares that have a cost and no price, and add nothing to the account's equity."""
        cost = Decimal(str(cost_usd))
        row = {
            "symbol": symbol,
            "asset_id": id_of(symbol),
            "asset_class": "us_equity",
            "asset_marginable": False,
            "exchange": "OTC",
            "side": "long",
            "qty": str(qty),
            "qty_available": str(qty),
            "avg_entry_price": plain(cost / qty),
            "cost_basis": plain(cost),
            **dict.fromkeys(_PRICES),
        }
        self._edit(_POSITIONS, now, _FOREVER_S, lambda rows: [*rows, row])
