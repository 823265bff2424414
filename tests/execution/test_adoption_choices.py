"""What `adopt` offers for the holdings and differences that a reconciliation has found."""

from dataclasses import replace
from decimal import Decimal

from engine.domain.contract import underlying_of
from engine.domain.legs import Leg, Side
from engine.domain.market import Quote
from engine.settings.loading import policy_of
from tests.execution.spot_stage import BTC
from tests.execution.stage import LONG, NAME, SHORT, SPREAD, holding, idle, option
from tests.execution.test_adoption import held

CALL, LONG_CALL = option(620, "C"), option(625, "C")
UNCOVERED = "it is short, and no shares or long option of its expiry cover it"
COVERS = "it may be what covers a short option"


def offered(rig, *holdings):
    rig.engine.book.outside_holdings = tuple(held(*each) for each in holdings)
    return rig.engine.adoption.candidates()


def objections(rig, *holdings):
    return {each.words: each.objection for each in offered(rig, *holdings)}


def repair(rig, position, drift):
    rig.engine.book.put(position)
    rig.engine.book.drift = {symbol: tuple(map(Decimal, pair)) for symbol, pair in drift.items()}
    return rig.engine.adoption.candidates()[0]


@idle()
async def test_two_spreads_are_one_position_only_if_they_make_a_whole_structure(rig):
    puts = (SHORT, -2, -600, -500), (LONG, 2, 400, 350)
    [condor] = offered(rig, *puts, (CALL, -2, -300, -200), (LONG_CALL, 2, 180, 110))
    assert (condor.words, condor.objection) == (f"2 × {NAME} 620/625 C", "")
    assert (condor.group.cost_usd, condor.group.value_usd) == (-320, -240)
    [unmarked] = offered(rig, *puts, (CALL, -2, -300), (LONG_CALL, 2, 180, 110))
    assert unmarked.group.value_usd is None

    apart = {
        "1 × SPY 17 Jun 620/625 C": [(CALL, -1), (LONG_CALL, 1)],
        "2 × SPY 12 Jun 620/625 C": [(option(620, "C", 12), -2), (option(625, "C", 12), 2)],
        "2 × SPY 17 Jun 620/625 C": [(CALL, 2), (LONG_CALL, -2)],  # for a debit
        "2 × SPY 17 Jun 594/625 C": [(option(594, "C"), -2), (LONG_CALL, 2)],  # below the put
    }
    for words, calls in apart.items():
        assert objections(rig, *puts, *calls) == {f"2 × {NAME}": "", words: ""}


@idle()
async def test_a_lone_short_is_offered_only_with_the_shares_or_cash_that_secure_it(rig):
    covered, spare = offered(rig, (CALL, -2, -600, -500), ("SPY", 350, 210_000, 213_500))
    assert (covered.words, spare.words) == ("2 × 100 SPY + SPY 17 Jun 620 C", "100 SPY")
    assert (covered.group.cost_usd, covered.group.value_usd) == (200 * 600 - 600, 200 * 610 - 500)
    position = rig.engine.adoption.position(1, covered.group, manual=False)
    assert (position.entry_price, position.net_share_price) == (597, 600)

    assert objections(rig, (CALL, -1)) == {"1 × SPY 17 Jun 620 C": UNCOVERED}
    assert objections(rig, (CALL, -2), ("SPY", 100)) == {
        "2 × SPY 17 Jun 620 C": UNCOVERED,
        "100 SPY": COVERS,
    }
    assert objections(rig, (option(595, root="XSP"), -1)) == {"1 × XSP 17 Jun 595 P": UNCOVERED}

    calendar = (SHORT, -1), (option(595, day=26), 1)
    short, long = "1 × SPY 17 Jun 595 P", "1 × SPY 26 Jun 595 P"
    assert objections(rig, *calendar) == {short: UNCOVERED, long: COVERS}
    keys = {"structure": "cash_secured_put", "symbols": ["SPY"], "adopts": True}
    rig.engine.policy = policy_of({"own": keys}, lanes=("own",))
    assert objections(rig, *calendar) == {short: "", long: ""}


@idle()
async def test_a_repair_closes_a_position_only_if_it_leaves_the_legs_out_of_ratio(rig):
    def closes(legs, drift):
        return repair(rig, holding(legs), drift).words.endswith("; close what is left of #1")

    body = option(615, "C")
    butterfly = Leg(option(610, "C"), Side.BUY), Leg(body, Side.SELL, 2), Leg(CALL, Side.BUY)
    wings = {option(610, "C"): (4, 3), CALL: (4, 3)}
    assert not closes(butterfly, wings | {body: (-8, -6)})
    assert closes(butterfly, wings | {body: (-8, -7)})
    assert not closes(SPREAD, {SHORT: (-4, 0), LONG: (5, 0)})  # One long was the operator's.


@idle()
async def test_a_write_off_names_an_options_price_in_cents_and_a_coins_in_full(rig):
    def written_off(symbol, ours, actual, bid, ask):
        position = replace(
            holding((Leg(symbol, Side.BUY),), ours), underlying=underlying_of(symbol)
        )
        rig.engine.feed.quotes[symbol] = Quote(Decimal(bid), Decimal(ask), rig.now)
        rig.events.clear()
        chosen = [repair(rig, position, {symbol: (ours, actual)})]
        rig.engine.adoption.carry_out(chosen, manual=False)
        return [each.text for each in rig.events if each.kind == "position"]

    half = Decimal("0.5")
    assert written_off(BTC, half, "0.6", 100_000, 100_001) == []
    assert written_off(BTC, half, "0.4", 100_000, 100_001) == [
        "-0.1 BTC/USD written off at an estimated 100,000.50"
    ]
    assert written_off(LONG, 4, 3, "1.23", "1.24") == [
        "-1 SPY 17 Jun 590 P written off at an estimated 1.24"
    ]
