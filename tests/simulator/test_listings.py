"""Any ticker, far and same-day expiries, a year of option history, and event dates."""

from datetime import date, time, timedelta
from math import sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.domain.contract import Right, contract_of
from engine.market.sessions import new_york
from engine.simulator.listings import listed_strip
from engine.simulator.simulator import OPENING_DAY, Simulator
from tests.long_runs import sessions
from tests.rig import running, virtual
from tests.simulator.customer import Customer, single

CONTRACTS, BARS = "/v2/options/contracts", "/v1beta1/options/bars"
FAR, JULY, MARCH = date(2026, 10, 2), date(2026, 7, 24), date(2026, 3, 20)
DAY = timedelta(days=1)


def chain(user, symbol, expiry, **filters):
    path = f"/v1beta1/options/snapshots/{symbol}"
    return user.get(path, expiration_date=expiry, limit=1000, **filters)["snapshots"]


def closes(user, symbol, start="2025-05-01"):
    bars = user.get("/v2/stocks/bars", symbols=symbol, timeframe="1Day", start=start)["bars"]
    return {date.fromisoformat(bar["t"][:10]): bar["c"] for bar in bars[symbol]}


def test_any_ticker_trades_and_moves_no_other():
    user, other = Customer(), Customer()
    assert user.get("/v2/assets/KO")["tradable"] and len(closes(user, "KO")) > 260
    put = user.contract("KO", round(user.sim.market.spot("KO")))
    assert user.place(single(put, "buy")).status == "filled"
    for each in (user, other):
        each.sim.shock(each.now, -5)
    assert [user.quote(s) for s in ("TSM", "KO", "F")] == [
        other.quote(s) for s in ("TSM", "KO", "F")
    ]
    assert user.quote("KO")[0] / Customer().quote("KO")[0] < 0.96


@pytest.mark.parametrize("symbol", ["XYZQ", "ZZZZ", "SPX", "TOOLONG", "BRKB"])
def test_some_tickers_are_never_listed(user, symbol):
    assert user.ask(f"/v2/assets/{symbol}").status == 404 and not chain(user, symbol, JULY)


@pytest.mark.parametrize(
    ("symbol", "step"), [("SPY", 1), ("IWM", 1), ("GLD", 1), ("F", 0.5), ("AAPL", 2.5), ("TSLA", 5)]
)
def test_the_furthest_expiry_has_strikes_beyond_five_delta(user, symbol, step):
    assert user.sim.market.expiries(symbol)[-1] == FAR
    for kind in ("put", "call"):
        found = chain(user, symbol, FAR, type=kind)
        assert min(np.diff([float(contract_of(each).strike) for each in found])) == step
        deltas = [abs(each["greeks"]["delta"]) for each in found.values() if "greeks" in each]
        assert sum(delta < 0.05 for delta in deltas) >= 2


@pytest.mark.parametrize("symbol", ["SPY", "QQQ", "IWM"])
def test_a_same_day_put_spread_pays_a_credit_and_has_no_greeks(user, symbol):
    market = user.sim.market
    for day in (OPENING_DAY + days * DAY for days in range(5)):
        user.wait_until(day, 10, 30)
        assert all(each.keys() == {"latestQuote"} for each in chain(user, symbol, day).values())
        spot = market.spot(symbol)
        deviation = market.option_quote(
            market.listing(user.contract(symbol, round(spot), expiry=day))
        ).deviation
        short = round(spot * (1 - 1.05 * deviation))  # about 15 delta
        sold, bought = (
            user.quote(user.contract(symbol, k, expiry=day)) for k in (short, short - 5)
        )
        assert 0.04 <= sold[0] - bought[1] < 1


@pytest.mark.parametrize("symbol", ["SPY", "AAPL"])
def test_a_far_option_follows_spot_and_its_implied_volatility_wanders(user, symbol):
    market = user.sim.market
    moves, vols = [], []
    for _ in range(60):
        expiry = next(each for each in market.expiries(symbol) if each >= market.today + 42 * DAY)
        spot = market.spot(symbol)
        put = market.listing(user.contract(symbol, round(spot), expiry=expiry))
        bid, _, deviation = market.option_quote(put)
        vols.append(deviation / sqrt(market.term(put).years))
        user.wait((market.next_open - user.now).total_seconds() + 1800)
        moves.append((market.spot(symbol) - spot, market.option_quote(put).bid - bid))
    assert -0.9 < np.polyfit(*np.transpose(moves), 1)[0] < -0.3  # a delta of about a half
    assert 1.2 < max(vols) / min(vols) < 3


def test_expired_contracts_are_listed_as_inactive(user):
    asked = {"underlying_symbols": "F", "expiration_date": MARCH, "limit": 1000}
    assert not user.get(CONTRACTS, **asked)["option_contracts"]
    rows = user.get(CONTRACTS, status="inactive", **asked)["option_contracts"]
    assert {(row["status"], row["tradable"]) for row in rows} == {("inactive", False)}
    strikes = [float(row["strike_price"]) for row in rows]
    assert min(strikes) < closes(user, "F")[MARCH - 30 * DAY] < max(strikes)


def test_option_bars_are_paged_have_gaps_and_end_near_the_payoff(user):
    stock = closes(user, "SPY")
    strike = round(stock[MARCH]) + 5
    put = user.contract("SPY", strike, expiry=MARCH)
    asked = {"symbols": put, "timeframe": "1Day", "start": "2025-01-01"}
    first = user.get(BARS, limit=20, **asked)
    rest = user.get(BARS, page_token=first["next_page_token"], **asked)
    bars = first["bars"][put] + rest["bars"][put]
    assert bars == user.get(BARS, **asked)["bars"][put]
    assert 20 < len(bars) < sum(MARCH - 120 * DAY <= day <= MARCH for day in stock)
    assert all(b["l"] <= min(b["o"], b["c"]) <= max(b["o"], b["c"]) <= b["h"] for b in bars)
    last = bars[-1]
    assert last["c"] == pytest.approx(strike - stock[date.fromisoformat(last["t"][:10])], abs=3)
    assert user.ask(BARS, end=user.now.isoformat(), **asked).status == 403
    assert user.ask(BARS, **asked | {"symbols": ",".join([put] * 101)}).status == 400


@pytest.mark.parametrize("symbol", ["SPY", "AAPL"])
def test_option_bars_join_the_quotes_before_and_after_the_opening(user, symbol):
    spot = round(user.sim.market.spot(symbol))
    calls = [user.contract(symbol, spot + k, Right.CALL, JULY) for k in range(-3, 3)]
    opening = {call: float(sum(user.quote(call)) / 2) for call in calls}
    user.wait_until(OPENING_DAY, 17)
    found = user.get(BARS, symbols=",".join(calls), timeframe="1Day", start="2026-06-05")["bars"]
    assert sum(map(len, found.values())) > len(calls)
    for call, bars in found.items():
        for bar in bars:
            if bar["t"].startswith("2026-06-05"):
                assert bar["c"] == pytest.approx(opening[call], rel=0.2)
            else:
                assert bar["c"] == pytest.approx(float(sum(user.quote(call)) / 2), rel=0.2)


def test_last_trades_are_staler_the_less_a_contract_trades_and_some_never_do(user):
    user.wait_until(OPENING_DAY, 17)
    market, errors = user.sim.market, {}
    for listing in market.listings("SPY", JULY):
        bid, ask, _ = market.option_quote(listing)
        bars = market.option_bars(listing.symbol, OPENING_DAY, OPENING_DAY)
        if bid > 1:
            volume, last = (bars[0, 5], bars[0, 4]) if len(bars) else (0, 0)
            errors[listing] = volume, abs(last - (bid + ask) / 2)
    volumes, errors = np.array(list(errors.values())).T
    assert 0.1 < np.mean(volumes == 0) < 0.6
    thin, busy = errors[(volumes > 0) & (volumes < 20)], errors[volumes > 200]
    assert np.median(thin) > 2 * np.median(busy) > 0.02


@settings(max_examples=20)
@given(st.integers(0, 99), st.dates(date(2025, 1, 1), date(2028, 1, 1)))
def test_events_begin_after_fifty_days_and_funds_have_no_earnings(seed, day):
    events = Simulator(seed, day=day, small=True).market.events
    year = events.opening_day, events.opening_day + 365 * DAY
    for symbol in ("AAPL", "F", "KO"):
        reports = list(events.reports(symbol, *year))
        assert len(reports) == 4 and 50 < (reports[0] - year[0]).days < 100
    assert not list(events.reports("GLD", *year))
    assert (events.filed[""][0].day - year[0]).days >= 50


def test_options_are_dearer_across_earnings_and_cheaper_the_morning_after(user):
    market = user.sim.market
    report = next(market.events.reports("AAPL", OPENING_DAY, FAR))
    values = []
    for day, hour in ((report, 15), (report + DAY, 10)):
        user.wait_until(day, hour)
        expiry = next(each for each in market.expiries("AAPL") if each > report + 3 * DAY)
        call = user.contract("AAPL", round(market.spot("AAPL")), Right.CALL, expiry)
        values.append(market.option_quote(market.listing(call)).deviation)
    assert values[1] < 0.8 * values[0]


def test_a_stock_is_steered_to_a_price_without_a_jump(user):
    market, by = user.sim.market, date(2026, 6, 26)
    start = market.spot("F")
    user.sim.steer(user.now, "F", 9.5, new_york(by, time(14)))
    assert market.spot("F") == start
    user.wait_until(date(2026, 6, 17), 12)
    assert 10 < market.spot("F") < start
    user.wait_until(by, 14)
    assert market.spot("F") == pytest.approx(9.5)


@virtual
async def test_the_opening_meets_a_premium_sellers_conditions_and_the_engine_knows_the_dates(
    tmp_path,
):
    keys = {"symbols": ["SPY"], "structure": "iron_condor", "dte_min": 38, "dte_max": 52}
    keys |= {"short_delta": 0.16, "width": 5, "at": ["10:30"], "edge": "warn"}
    keys |= {"when": ["iv_rank > 30", "price > sma(200)"]}
    async with running(tmp_path, lanes=("own",), files={"own": keys}, auto_approve_usd=5000) as rig:
        held = [len(rig.book.holdings) async for _ in sessions(rig, 3)]
        assert held[0] == 4 and not rig.alarms
        known = await rig.engine.event_calendar.read("AAPL")
        assert {event.kind for event in known.events} == {"earnings", "fomc"}


def test_a_stock_that_has_split_to_a_low_price_still_lists_a_strike():
    strip = listed_strip("F", date(2026, 6, 12), 4, 1.3, True, (0, 100))
    assert [each.strike for each in strip] == [1.5, 1.5]
