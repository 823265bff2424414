"""Every order, with pounce's view of it beside the broker's."""

from collections.abc import Hashable, Sequence

from console.draw import history
from console.draw.line import Line, say
from console.draw.marks import moment
from console.draw.table import Column
from console.widgets.history import PAGE_ROWS, HistoryPane, Source
from console.widgets.pane import Subject
from console.wording import filled_qty, order_limit, priced
from engine.api import registry
from engine.api.views import Board, OrderView


class OrdersPane(HistoryPane[OrderView]):
    action = "orders"
    searches = "words in any order"
    columns = (
        Column("Time", 8),
        Column("#", 3, number=True, spare=4),
        Column("Purpose", spare=1),
        Column("Order"),
        Column("Filled", number=True),
        Column("Limit", 6, number=True, spare=2),
        Column("Fill", 6, number=True),
        Column("vs mid", number=True, spare=5),
        Column("vs natural", number=True, spare=7),
        Column("State"),
        Column("Broker says", spare=3),
        Column("Note", 16, stretch=True, spare=8),
    )

    def source(self) -> Source:
        return registry.ORDERS, registry.Page(PAGE_ROWS)

    def identity(self, item: OrderView) -> Hashable:
        return item.client_id

    def oldest(self) -> int:
        """Orders are paged by their position."""
        return min((row.position_id for row in self.rows if row.position_id), default=1)

    def subject(self) -> Subject | None:
        order = self.selection()
        return Subject(order.position_id) if order and order.position_id is not None else None

    def cells(self, item: OrderView, board: Board) -> Sequence[Line]:
        return (
            say(moment(item.at, board.status.now), "muted"),
            say("" if item.position_id is None else str(item.position_id), "muted"),
            say(item.purpose),
            say(item.title),
            say(filled_qty(item)),
            say(order_limit(item)),
            say(priced(item, item.filled_price), "bold"),
            history.against(item, item.mid),
            history.against(item, item.natural),
            history.order_state(item),
            say(item.broker_status, "muted"),
            say(item.note, "muted"),
        )

    def whole_text(self, row: OrderView) -> str:
        legs = ", ".join(f"{leg.side} {leg.symbol}" for leg in row.legs)
        return f"{row.client_id}: {legs}. {row.note}"

    def nothing_yet(self, board: Board) -> tuple[str, str]:
        return "No orders yet.", "An order is listed here before it is sent."
