"""A real move lends no cover to a wrong quote, and a wrong quote hides no real move."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

from engine.api import registry as r
from engine.domain.broker import Account, Holding
from engine.domain.market import Quote
from engine.execution.valuation import Valuation, Valued
from engine.market.feed import QuoteFeed
from engine.monitor.baselines import rolled
from engine.settings.loading import policy_of
from engine.simulator.corporate_actions import split
from engine.simulator.simulator import Simulator
from tests.events.test_splits import next_morning
from tests.execution.test_own_trades import entered
from tests.rig import running, virtual

SHORT, LONG, CALL = "SPY260612P00585000", "SPY260612P00580000", "SPY260626C00590000"
START = datetime(2026, 6, 8, 14, tzinfo=UTC)
POLICY = policy_of()


class Market:
    """A feed that is given its quotes and marks by hand, five seconds apart."""

    def __init__(self, read=True):
        self.now, self.reads = START, []
        self.feed = QuoteFeed(SimpleNamespace(now=lambda: self.now), lambda: POLICY, None)
        self.feed.dispute_listeners.append(lambda: self.reads.append(self.now))
        if read:
            self.mark({})

    def quote(self, prices):
        self.now += timedelta(seconds=5)
        for symbol, price in prices.items():
            bid, ask = price if isinstance(price, tuple) else (price, price)
            self.feed.put(symbol, Quote(Decimal(str(bid)), Decimal(str(ask)), self.now))

    def mark(self, prices):
        worths = {s: Decimal(str(each)) * (1 if s == "SPY" else 100) for s, each in prices.items()}
        self.feed.put_marks(Holding(s, Decimal(1), usd, usd) for s, usd in worths.items())

    def price(self, symbol):
        quote = self.feed.for_stops([symbol], "SPY").get(symbol)
        return quote and float(quote.mid)


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("marks", "believed"),
    [
        ({SHORT: 1.1, LONG: 0.8}, False),
        ({SHORT: 1.1, LONG: 0.01}, True),
        ({SHORT: 5.5, LONG: 4}, True),  # They are frozen, and say nothing.
    ],
)
def test_a_leg_that_jumps_in_a_real_move_is_held_against_its_mark(marks, believed, at_once):
    market = Market()
    market.quote({"SPY": 590, SHORT: 5.5, LONG: 4})
    market.mark({SHORT: 5.5, LONG: 4})
    if not at_once:
        market.quote({"SPY": 601, SHORT: 1.1, LONG: 0.8})
        market.mark(marks)
    market.quote({"SPY": 601, SHORT: 1.1, LONG: 0.01})
    market.mark(marks)
    assert market.reads and market.price(SHORT) == 1.1
    assert market.price(LONG) == (0.01 if believed else None)
    market.quote({LONG: 0.8})
    assert market.price(LONG) == 0.8


@pytest.mark.parametrize(
    ("quotes", "price"),
    [
        ({SHORT: 37, LONG: 32}, 550),
        ({SHORT: 3.5, LONG: 2.5}, None),  # The market has risen a little.
        ({SHORT: (5.5, 70), LONG: (4, 60)}, None),
    ],
)
def test_quotes_outweigh_the_marks_only_if_they_have_followed_the_underlying(quotes, price):
    market = Market()
    market.quote({"SPY": 590, SHORT: 5.5, LONG: 4})
    market.mark({SHORT: 5.5, LONG: 4})
    market.quote({"SPY": 550})
    market.mark({SHORT: 5.5, LONG: 4})
    market.now += timedelta(seconds=15)
    market.quote({"SPY": 550} | quotes)
    market.feed._checks.believe("SPY")  # whatever the quotes alone would make of it
    assert market.price("SPY") == price


@pytest.mark.parametrize(("puts", "price"), [((8, 6), None), ((290, 285), 295)])
def test_a_small_fall_that_takes_a_calls_value_does_not_bear_out_a_crash(puts, price):
    market = Market()
    market.quote({"SPY": 590, SHORT: 5.5, LONG: 4, CALL: 2})
    market.mark({SHORT: 5.5, LONG: 4, CALL: 2})
    prices = {SHORT: puts[0], LONG: puts[1], CALL: 0.5}
    market.quote({"SPY": 295} | prices)
    market.mark(prices)
    market.feed._checks.believe("SPY")
    assert market.price("SPY") == price


@pytest.mark.parametrize(("ask", "believed"), [(3.9, True), (11, False)])
def test_a_first_quote_far_from_its_mark_waits_five_minutes(ask, believed):
    market = Market()
    for _ in range(60):
        market.quote({LONG: 1.8, SHORT: (2.5, ask), "SPY": 540})
        market.mark({SHORT: 2.5, LONG: 1.8})
        assert (market.price(SHORT) is not None) is believed
    for _ in range(2):
        market.quote({LONG: 1.8, SHORT: (2.5, ask), "SPY": 540})
        market.mark({SHORT: 2.5, LONG: 1.8})
        assert market.price(SHORT) == (2.5 + ask) / 2


def test_a_wrong_first_price_is_not_cleared_by_one_that_is_wrong_the_other_way():
    market, options = Market(), {SHORT: 5.5, LONG: 4, CALL: 8, "SPY260626C00595000": 6}
    market.feed._checks.keep_only(frozenset(options) | {"SPY"})
    market.quote(options | {"SPY": 660})
    market.quote(options | {"SPY": 300})
    market.feed._checks.believe("SPY")
    assert market.price("SPY") is None


def test_quotes_ask_for_the_marks_until_those_have_been_read_once():
    market = Market(read=False)
    market.quote({"SPY": 600})
    market.mark({"SPY": 600})
    market.quote({"SPY": 600})
    assert len(market.reads) == 1


def test_an_old_quote_with_no_bid_still_contradicts_a_wrong_first_price():
    market = Market()
    market.feed._checks.keep_only(frozenset({"SPY", SHORT, LONG}))
    market.quote({SHORT: 0.05, LONG: (0, 0.01), "SPY": 300})
    market.now += timedelta(minutes=1)
    market.quote({SHORT: 0.05, "SPY": 300})
    assert market.price("SPY") is None


def test_the_end_of_an_options_wrong_quote_bears_out_no_jump_in_its_underlying():
    market = Market()
    for prices in ({"SPY": 600, CALL: 20}, {"SPY": 600, CALL: 0.01}, {CALL: 20, "SPY": 300}):
        market.quote(prices)
    assert market.feed.spot("SPY") == 600


def test_a_wrong_first_quote_gives_way_to_one_that_its_mark_bears_out():
    market = Market()
    market.quote({"SPY": 590, CALL: 12})
    market.mark({CALL: 8})
    market.quote({"SPY": 590, CALL: 8})
    assert market.price(CALL) == 8


@pytest.mark.parametrize(("gone_s", "price"), [(5, None), (20, 540)])
def test_a_holding_that_has_just_left_the_brokers_list_keeps_its_mark(gone_s, price):
    market = Market()
    market.quote({"SPY": 600})
    market.mark({"SPY": 600})
    market.now += timedelta(seconds=gone_s - 5)
    market.quote({"SPY": 540})
    market.mark({})
    assert market.price("SPY") == price


@pytest.mark.parametrize(("mark", "price"), [(20, 600), (1, 558)])
def test_a_mark_bears_out_a_fall_only_if_it_is_the_mark_that_has_moved(mark, price):
    market = Market()
    market.quote({"SPY": 600, CALL: 20})
    market.quote({CALL: 20, "SPY": 558})
    market.mark({CALL: 20})
    market.quote({CALL: 26, "SPY": 558})
    market.mark({CALL: mark})
    assert market.feed.spot("SPY") == price


def test_the_marks_are_never_held_against_a_price_that_was_in_doubt():
    market = Market()
    market.quote({"SPY": 600, CALL: 20})
    for spot in (558, 600):
        market.quote({CALL: 20, "SPY": spot})
        market.mark({CALL: 20})
    assert market.price("SPY") == 600


@pytest.mark.parametrize(("mark", "price"), [(21, None), (2, 558)])
def test_a_gap_at_the_open_is_held_against_the_marks_for_five_minutes(mark, price):
    market = Market()
    market.quote({"SPY": 600, CALL: 20})
    market.now += timedelta(days=1)
    for _ in range(60):
        market.quote({CALL: 2, "SPY": 558})
        market.mark({CALL: mark})
        assert market.reads and market.price("SPY") == price
    market.quote({CALL: 2, "SPY": 558})
    assert market.price("SPY") == 558


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("call", "price"), [(30, None), (5, 582)])
def test_a_small_fall_is_not_believed_if_the_marks_show_a_large_rise(call, price, order):
    market = Market()
    market.quote({"SPY": 590, CALL: 8})
    market.mark({CALL: 8})
    market.quote(dict([("SPY", 582), (CALL, call)][::order]))
    market.mark({CALL: call})
    assert market.reads and market.price("SPY") == price


@pytest.mark.parametrize("known_by", ["a quiet quote", "an earlier mark"])
@pytest.mark.parametrize(("call", "price"), [(8, None), (0.5, 550)])
def test_a_move_before_the_marks_are_first_compared_is_judged_by_them(known_by, call, price):
    market = Market()
    if known_by == "an earlier mark":
        market.mark({CALL: 8})
    market.quote({"SPY": 590} | ({CALL: 8} if known_by == "a quiet quote" else {}))
    market.quote({"SPY": 550})
    market.mark({CALL: call})
    assert market.reads and market.price("SPY") == price


@pytest.mark.parametrize("factor", [0.5, 0.9, 2])
def test_shares_that_fall_while_their_quote_is_wrong_stand_at_their_mark(factor):
    market = Market()
    for mark, quote, price in (600, 600, 600), (600, 600 * factor, None), (330, 330 * factor, 330):
        market.quote({"SPY": quote})
        market.mark({"SPY": mark})
        assert market.price("SPY") == price


@pytest.mark.parametrize("ratio", [(10, 1), (1, 5), None])
@virtual
async def test_a_covered_call_with_no_quote_to_go_by_is_stopped_by_its_shares(tmp_path, ratio):
    async with running(tmp_path, lanes=(), sim=Simulator(0, small=True), tick_s=10) as rig:
        position = await entered(rig, symbol="F", structure="covered_call", dte=11, qty=1)
        keys = {"stop_pct": "off", "stop_loss_pct": "20"}
        await rig.call(r.EXITS_SET, id=position.id, keys=keys, confirmed=True)
        if ratio:
            split(rig.sim, "F", *ratio, announced=False, adjusts_account=False)
            await next_morning(rig, after_s=40)
        else:
            rig.sim.drop_quote(rig.now, position.contracts[0].symbol, 600)
            await rig.clock.sleep(120)
        assert rig.position(position.id).closing is None
        rig.sim.shock(rig.now, -30, underlying="F")
        closing = await rig.until(lambda: rig.position(position.id).closing, 60)
        assert (closing.rule, closing.keep) == ("stop_loss", ())


def test_equity_that_the_brokers_marks_do_not_show_sets_no_peak():
    def account(equity, doubted=0):
        figures = map(Decimal, (equity, 100_000, 0))
        return Account("1", "ACTIVE", False, 3, *figures, doubted_usd=Decimal(doubted))

    marks = rolled(None, account(100_000), START, True)
    marks = rolled(marks, account(103_000, doubted=2000), START, True)
    assert (marks.day_peak_usd, marks.peak_usd) == (101_000, 101_000)


def test_a_deep_spread_may_be_marked_past_its_width_by_its_legs_bid_ask_spreads():
    marks = {"SPY260702C00590000": (-4, 2253), "SPY260702C00595000": (4, 2239)}
    before = {s: Valued(Decimal(n), Decimal(0), Decimal(566), START) for s, (n, _) in marks.items()}
    held = [Holding(s, Decimal(n), Decimal(0), Decimal(100 * n * p)) for s, (n, p) in marks.items()]
    valued = Valuation(before, {"SPY": Decimal(2838)}, START, True, Decimal(200)).of(held)
    assert [each.price for each in valued.values()] == [2253, 2239]


def test_a_quiet_option_that_a_move_left_behind_lends_no_cover_to_a_wrong_quote():
    market = Market()
    market.quote({"SPY": 590, SHORT: 5.5, LONG: 4, CALL: 8})
    market.mark({SHORT: 5.5, LONG: 4, CALL: 8})
    for long in (0.8, 0.8, 0.01):
        market.quote({"SPY": 601, SHORT: 1.1, LONG: long})
        market.mark({SHORT: 1.1, LONG: 0.8, CALL: 15})
    assert (market.price(SHORT), market.price(LONG)) == (1.1, None)


def test_a_wrong_quote_from_before_the_open_is_still_doubted_after_it():
    market = Market()
    market.quote({"SPY": 600, CALL: 20})
    market.feed.put("SPY", Quote(Decimal(558), Decimal(558), market.now))
    market.now += timedelta(days=1)
    market.quote({"SPY": 557, CALL: 20})
    assert market.price("SPY") is None


@pytest.mark.parametrize(
    ("mark", "prices"), [(None, [None, None, None, 60]), (60, [None, 60, 60, 60])]
)
def test_a_leap_from_a_recent_mark_waits_for_the_next_but_not_for_long(mark, prices):
    market, seen = Market(), []
    market.quote({"SPY": 600})
    market.mark({"SPY": 600})
    for _ in prices:
        market.quote({"SPY": 60})
        seen.append(market.price("SPY"))
        if mark:
            market.mark({"SPY": mark})
    assert seen == prices


def test_the_end_of_an_underlyings_wrong_price_does_not_bear_out_an_options():
    market = Market()
    market.quote({"SPY": 600, SHORT: 1.3})
    market.quote({SHORT: (1.3, 11), "SPY": 60})
    market.mark({SHORT: 1.3})
    market.mark({SHORT: 1.3})
    market.quote({"SPY": 600, SHORT: (1.3, 11)})
    market.mark({SHORT: 1.3})
    assert market.price("SPY") == 600 and market.price(SHORT) in (None, 1.3)


@pytest.mark.parametrize(("spot", "price"), [(1140, None), (570, 570)])
def test_a_first_price_is_doubted_if_a_spreads_quotes_and_marks_do_not_fit_it(spot, price):
    market, spread = Market(), {SHORT: 16, LONG: 11.7}
    market.mark(spread)
    market.quote(spread | {"SPY": spot})
    assert market.price("SPY") == price


def test_one_wrong_leg_of_a_condor_does_not_bear_out_a_wrong_underlying():
    calls = {"SPY260612C00615000": 0.5, "SPY260612C00620000": 0.2}
    market, quoted = Market(), {SHORT: 1.8, LONG: 60} | calls
    market.quote({"SPY": 600} | quoted)
    market.quote({"SPY": 3000} | quoted)
    market.mark({})  # The broker does not list the new position yet.
    market.mark(quoted | {LONG: 1.1})
    assert market.price("SPY") in (None, 600)


@pytest.mark.parametrize(("spot", "price"), [(30, None), (45, 45)])
def test_options_far_in_the_money_contradict_a_price_that_is_off_by_a_small_share_of_theirs(
    spot, price
):
    market, spread = Market(), {SHORT: 525, LONG: 520}
    market.feed._checks.keep_only(frozenset({"SPY", *spread}))
    market.mark(spread)
    market.quote(spread | {"SPY": spot})
    assert market.price("SPY") == price


def test_an_adjusted_contract_is_held_against_its_mark_though_its_root_has_no_quote():
    market, put = Market(), "NVDA1261113P00070000"
    market.quote({put: (1.1, 1.3)})
    market.mark({put: 1.2})
    market.quote({put: (0, 1.3)})
    market.mark({put: 1.2})
    assert market.feed.for_stops([put], "NVDA1") == {}
