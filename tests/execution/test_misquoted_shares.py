"""Shares are valued at their mark while their quote is wrong."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from engine.domain.broker import Holding
from engine.execution.valuation import Valuation, Valued
from tests.execution.balance_stage import NOW, held


def last_price(*readings):
    """Of 100 short shares, after these readings of their mark and their quote."""
    valued, at = {}, datetime(2026, 6, 8, 14, tzinfo=UTC)
    for mark, quote in readings:
        shares = Holding("SPY", Decimal(-100), Decimal(-60_000), Decimal(-100 * mark))
        valued = Valuation(valued, {"SPY": Decimal(quote)}, at, True, Decimal(200)).of([shares])
    return valued["SPY"].price


@pytest.mark.parametrize(
    ("later", "price"),
    [
        ([(552, 591)], 552),  # Both fall 8%, which leaves the wrong quote near the old price.
        ([(552, 591), (486, 520)], 486),
        ([(552, 552)], 552),
        ([(300, 642)], 600),  # The mark falls alone.
        ([(600, 600), (561, 600)], 600),  # The quote is right again, and then the mark is wrong.
    ],
)
def test_a_quote_that_is_already_too_high_confirms_a_move_by_moving_too(later, price):
    assert last_price((600, 600), (600, 642), *later) == price


@pytest.mark.parametrize(
    ("root", "then", "put", "mark", "believed"),
    [
        ("SPY", 600, 140, 560, 560),
        ("SPY", 600, 127, 560, 560),
        ("SPY", 600, 126, 560, 600),  # It is no longer twice as near to the mark's move.
        ("SPY", 600, 100, 560, 600),
        ("SPY", 600, 140, 6, 600),
        ("SPY", 600, 700, 0, 600),
        ("SPY", None, 140, 560, 600),
        ("QQQ", 600, 140, 560, 600),
    ],
)
def test_options_marks_settle_between_the_mark_of_shares_and_their_quote(
    root, then, put, mark, believed
):
    """The put is $100 in the money, so it should gain the $40 that the shares have lost."""
    option = f"{root}260612P00700000"
    before = {
        "SPY": Valued(Decimal(100), Decimal(600), Decimal(600), NOW),
        option: Valued(Decimal(1), Decimal(100), then and Decimal(then), NOW),
    }
    valuation = Valuation(before, {"SPY": Decimal(600)}, NOW, True, Decimal(200))
    assert (
        valuation.of([held("SPY", 100, mark, 600), held(option, 1, put)])["SPY"].price == believed
    )
