import csv
import gzip
from datetime import date, timedelta

import pytest

from engine.common.errors import BadInput
from engine.ledger.codec import pack
from engine.ledger.memory import MemoryLedger
from tests.analysis.backtest.histories import (
    FIRST,
    HEADER,
    chain_rows,
    remarked,
    run,
    sessions,
    wavy,
    write_bars,
    write_chains,
    write_timed,
)
from tests.market.samples import save

WEEK = sessions(5)
ONE_TRADE = {"open_positions": 1, "dte_max": 4}
FRIDAY, MONDAY = WEEK[-1], date(2021, 3, 8)


def history(folder, spots, closes=(), **how):
    folder.mkdir(exist_ok=True)
    bars = write_bars(folder / "bars.csv", spots | dict(closes))
    return {"chains": write_chains(folder / "chains", spots, **how), "bars": bars}


def touch(rows, legs, closing=False):
    quotes = {row[0]: (float(row[1]), float(row[2])) for row in rows}
    buys = [(leg.side == "buy") != closing for leg in legs]
    return sum(
        quotes[leg.symbol][1] if buy else -quotes[leg.symbol][0]
        for leg, buy in zip(legs, buys, strict=True)
    )


def strikes(trade):
    return [int(leg.symbol[-8:]) / 1000 for leg in trade.legs]


def test_a_spread_fills_at_the_touch_and_is_closed_before_it_expires(tmp_path):
    result = run(**history(tmp_path, dict.fromkeys(WEEK, 400.0)), set=ONE_TRADE)
    [trade] = result.trade_list
    paid = touch(chain_rows(FIRST, 400), trade.legs)
    assert (result.days, trade.exit, trade.closed.date()) == (5, "expiry", FRIDAY)
    assert trade.entry_price == pytest.approx(paid)
    paid += touch(chain_rows(FRIDAY, 400), trade.legs, closing=True)
    assert 0 < trade.fees < 0.25 * trade.qty
    assert result.pnl == pytest.approx(-100 * trade.qty * paid - trade.fees)


@pytest.fixture
def decided(monkeypatch):
    """Each decision's day, with all its inputs as a ledger would store them."""
    rows = []

    def keep(_, decision, market, policy):
        rows.append((decision.at.date(), pack(decision), pack(market)))

    monkeypatch.setattr(MemoryLedger, "add_decision", keep)
    return rows


def test_changing_later_data_changes_no_earlier_decision(tmp_path, decided):
    days = sessions(6)
    calm = dict(zip(days, (400.0, 401.0, 399.0, 400.0, 402.0, 401.0), strict=True))
    crash = calm | dict.fromkeys(days[3:], 370.0)
    # Even the close of the last shared day differs: it comes after that day's look.
    before, first = run(**history(tmp_path / "a", calm)), decided.copy()
    after = run(**history(tmp_path / "b", crash, {days[2]: 396}))
    second, shared = decided[len(first) :], [row for row in first if row[0] < days[3]]
    assert len(shared) >= 3 and before.trades
    assert second[: len(shared)] == shared  # with all the inputs that each one stored
    assert second != first and before.pnl != after.pnl


def test_one_snapshot_confirms_a_stop_and_a_breaker_is_resumed(tmp_path, decided):
    spots = dict(zip(WEEK[:3], (400.0, 370.0, 370.0), strict=True))
    result = run(**history(tmp_path, spots), set={"loss_streak": 1})
    stopped = result.trade_list[0]
    assert (stopped.exit, stopped.closed.date()) == ("long strike breach", WEEK[1])
    assert remarked(result, "breaker") == [WEEK[1]]
    assert {row[0] for row in decided} == {WEEK[0], WEEK[2]}


def test_gaps_holidays_stale_days_and_bad_files_are_reported_and_not_run(tmp_path):
    days = [date(2021, 3, 29) + timedelta(count) for count in (0, 2, 3, 4, 7, 8)]
    chains = write_chains(tmp_path / "chains", {day: 400.0 + day.day for day in days})
    copied = [[*row[:3], days[2], 1] for row in chain_rows(days[1], 431.0)]
    save(chains / f"{days[2]}.csv", [HEADER, *copied])
    (chains / f"{days[4]}.csv").write_text("nothing")
    result = run(chains=chains)
    assert [day for day, _ in result.equity] == [days[0], days[1], days[5]]
    assert remarked(result, "gap") == [date(2021, 3, 30), days[2], days[4]]
    assert (remarked(result, "stale"), remarked(result, "holiday")) == ([days[2]], [days[3]])
    assert len(remarked(result, "unreadable")) == 1


def test_a_held_leg_that_a_day_lacks_is_reported_and_never_priced(tmp_path):
    files = history(tmp_path, dict(zip(WEEK[:3], (400.0, 370.0, 369.0), strict=True)))
    short = run(**files, last=FIRST, set=ONE_TRADE).trade_list[0].legs[0].symbol
    rows = [row for row in chain_rows(WEEK[1], 370.0) if row[0] != short]
    save(files["chains"] / f"{WEEK[1]}.csv", [HEADER, *rows])
    result = run(**files, set=ONE_TRADE)
    trade = result.trade_list[0]
    assert remarked(result, "missing leg") == [WEEK[1]]
    assert trade.closed.date() == WEEK[2]
    assert trade.exit_price == pytest.approx(touch(chain_rows(WEEK[2], 369.0), trade.legs, True))


@pytest.mark.parametrize("root", ["SPXW", "XYZ"])
def test_a_spread_that_expires_in_a_gap_pays_its_intrinsic_value_and_no_more(tmp_path, root):
    files = history(tmp_path, {FIRST: 400.0}, root=root)
    short = strikes(run(**files, set=ONE_TRADE).trade_list[0])[0]
    closes = dict.fromkeys(WEEK, 400.0) | {FRIDAY: short - 1, MONDAY: short - 3}
    files = history(tmp_path, {FIRST: 400.0, MONDAY: short - 3}, closes, root=root)
    trade = run(**files, set=ONE_TRADE).trade_list[0]
    assert (trade.exit, trade.exit_price, trade.closed.date()) == ("settled in cash", 1, FRIDAY)


def test_an_am_settled_monthly_pays_by_the_open_and_gives_way_to_the_weeklies(tmp_path):
    monday, friday, after = date(2021, 3, 15), date(2021, 3, 19), date(2021, 3, 22)
    files = history(tmp_path, {monday: 400.0}, root="SPX")
    short = strikes(run(**files, set=ONE_TRADE).trade_list[0])[0]
    write_chains(files["chains"], {after: 400.0}, root="SPX")
    write_bars(files["bars"], dict.fromkeys(sessions(6, monday), 400.0), {friday: short - 2})
    trade = run(**files, set=ONE_TRADE).trade_list[0]
    assert (trade.exit_price, trade.closed.date()) == (2, friday)
    both = chain_rows(monday, 400.0, "SPX") + chain_rows(monday, 400.0, "SPXW")
    result = run(chains=save(tmp_path / "both.csv", [HEADER, *both]), bars=files["bars"])
    assert (result.symbol, result.trade_list[0].legs[0].symbol[:4]) == ("SPX", "SPXW")


def test_widths_caps_and_equity_scale_with_the_price_unless_they_are_given(tmp_path):
    files = history(tmp_path, {FIRST: 2400.0}, step=10, middle=2400)
    scaled, given = run(**files), run(**files, equity_usd=200_000, set={"max_width": 10})
    widths = [
        strikes(each.trade_list[0])[0] - strikes(each.trade_list[0])[1] for each in (scaled, given)
    ]
    assert (widths, scaled.start_equity, given.start_equity) == ([20, 10], 400_000, 200_000)
    assert any("multiplied by 4" in line for line in scaled.overrides)


@pytest.mark.parametrize(
    ("spot", "step", "changes", "times", "width"),
    [
        (40, 0.5, {}, 0.4, 1.5),
        (280, 0.5, {"max_width": ""}, 0.5, 2.5),
        (280, 0.5, {"max_width": 10, "contract_loss_usd": 500}, 0.5, 5),
        (100, 2.5, {}, 1, 2.5),
    ],
)
def test_widths_scale_down_as_far_as_the_strikes_allow(tmp_path, spot, step, changes, times, width):
    result = run(**history(tmp_path, {FIRST: spot}, step=step, middle=spot), set=changes)
    short, long = strikes(result.trade_list[0])
    assert (short - long, result.start_equity) == (width, 100_000)
    [line] = [line for line in result.overrides if f"multiplied by {times}:" in line]
    assert ("--set" in line) == any(changes.values())


def test_a_date_written_as_new_yorks_midnight_in_utc_is_not_run_a_day_early(tmp_path):
    rows = [[*row[:3], f"{WEEK[1]}T05:00:00Z", 1] for row in chain_rows(WEEK[1], 400.0)]
    assert run(chains=save(tmp_path / "a.csv", [HEADER, *rows])).first_day == WEEK[1]


def test_a_chain_stamped_before_tuesdays_open_is_mondays_and_has_fridays_bar(tmp_path):
    rows = [[*row[:3], "2021-03-09T08:00:00-05:00", 1] for row in chain_rows(MONDAY, 400.0)]
    bars = write_bars(tmp_path / "bars.csv", {MONDAY: 400.0})
    result = run(chains=save(tmp_path / "a.csv", [HEADER, *rows]), bars=bars)
    assert (result.first_day, remarked(result, "no bars")) == (MONDAY, [])


def test_bars_that_are_multiplied_to_fit_the_chains_are_reported(tmp_path):
    chains = write_chains(tmp_path / "chains", dict.fromkeys(WEEK[:2], 400.0))
    result = run(chains=chains, bars=write_bars(tmp_path / "a.csv", dict.fromkeys(WEEK, 40.0)))
    [remark] = result.remarks
    assert (remark.kind, "multiplied by 10" in remark.text) == ("split", True)


def test_a_setting_that_the_run_overrules_is_named(tmp_path):
    changes = {"exit_confirm_s": 30, "underlyings": "XYZ", "dte_max": 4}
    stated = run(**history(tmp_path, {FIRST: 400.0}), set=changes).overrides
    assert [line.split()[1] for line in stated if "overruled" in line] == ["exit_confirm_s"]


def test_one_file_of_many_days_in_any_order_gives_the_folders_run(tmp_path, monkeypatch):
    spots = dict(zip(WEEK[:3], (400.0, 398.0, 403.0), strict=True))
    files = history(tmp_path, spots)
    rows = sorted(row for day, spot in spots.items() for row in chain_rows(day, spot))
    monkeypatch.setattr("engine.market.files.table.CHARACTERS_AT_ONCE", 9000)
    single = run(**files | {"chains": save(tmp_path / "all.csv", [HEADER, *rows])})
    assert single.trades and single.trade_list == run(**files).trade_list


def test_the_recorders_bars_are_found_and_bars_that_end_early_are_reported(tmp_path):
    chains = write_chains(tmp_path / "XYZ", dict.fromkeys(WEEK[:3], 400.0))
    write_bars(tmp_path / "XYZ-bars.csv", {FIRST: 400.0})
    assert remarked(run(chains=chains), "no bars") == [WEEK[2]]


def test_the_mean_reversion_lane_buys_a_dip_and_sells_the_recovery(tmp_path):
    past = sessions(260, date(2020, 2, 19))
    closes = dict(zip(past, (250 + 0.6 * at for at in range(260)), strict=True))
    dip, after = sessions(2, past[-1] + timedelta(1))
    spots = {dip: 398.0, after: 408.0}
    rows = [[day, c, c * 1.015, c * 0.985, c] for day, c in (closes | spots).items()]
    bars = save(tmp_path / "bars.csv", [["date", "open", "high", "low", "close"], *rows])
    chains = write_chains(tmp_path / "chains", spots, expiries=[date(2021, 3, 26)])
    [trade] = run(chains=chains, bars=bars, lane="mean_reversion", equity_usd=10**6).trade_list
    assert (trade.legs[0].side, trade.exit, trade.pnl > 0) == ("buy", "ema5 recovery", True)


def test_the_breakout_lane_trades_on_hourly_bars_and_the_files_open_interest(tmp_path):
    days = sessions(135, date(2020, 8, 18))
    stamps = [f"{day} {hour}:30" for day in days for hour in range(9, 16)]
    prices = wavy(len(stamps), 360, 0.0001)
    prices[-2:] = [spot := prices[-3] * 1.02] * 2
    bars = write_timed(tmp_path / "bars.csv", stamps, prices)
    chains = write_chains(tmp_path / "chains", {days[-1]: spot})
    result = run(chains=chains, bars=bars, lane="breakout", equity_usd=10**6)
    assert [(each.exit, each.legs[0].symbol[-9]) for each in result.trade_list] == [
        ("open at the end", "C")
    ]


def own_trades(folder, spots, *keys):
    (folder / "home/strategies").mkdir(parents=True)
    usual = "symbols = XYZ", "edge = warn", "qty = 1", "open_positions = 1", "short_delta = 0.3"
    (folder / "home/strategies/own.toml").write_text("\n".join((*usual, *keys)))
    return run(**history(folder, spots), lane="own", equity_usd=10**6)


def bid(day, spot, symbol):
    return next(row[1] for row in chain_rows(day, spot) if row[0] == symbol)


def test_a_roll_is_approved_and_stays_one_trade(tmp_path):
    keys = "structure = put_credit_spread", "dte = 11", "roll_dte = 4", "roll_max_debit = 1"
    result = own_trades(tmp_path, dict.fromkeys(sessions(6), 400.0), *keys)
    [trade] = result.trade_list
    assert (result.outcomes, trade.exit) == ({"approved": 2}, "open at the end")


def test_a_wheel_sells_a_call_on_its_shares_and_is_one_trade(tmp_path):
    days = sessions(11)
    spots = dict(zip(days, [400.0] * 4 + [390.0] * 5 + [420.0] * 2, strict=True))
    result = own_trades(tmp_path, spots, "structure = cash_secured_put", "wheel = true", "dte = 4")
    cycle = result.trade_list[0]
    put, call = "XYZ210305P00392500", "XYZ210312C00397500"
    premiums = bid(FIRST, 400, put) + bid(days[5], 390, call)
    assert (cycle.legs[0].symbol, cycle.exit) == (put, "assigned")
    assert cycle.pnl + cycle.fees == pytest.approx(100 * (premiums + 5))


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"chains": None, "lane": "spread"}, "no history of SPY or QQQ is stored"),
        ({"lane": "spread,spto"}, "Did you mean spot"),
        ({"chains": None, "lane": "wheel"}, "strategy new wheel --from wheel"),
        ({"symbol": "BTC/USD"}, "crypto has none"),
        ({"lane": "spot"}, "trades no options"),
        ({"set": {"dte_min": 0, "dte_max": 0}}, "one chain a day"),
        ({"lane": "breakout"}, "need 1Hour bars"),
        ({"first": MONDAY}, "it spans 2021-03-01 to 2021-03-01"),
        ({"first": MONDAY, "last": FIRST}, "Swap them"),
        ({"symbol": "SPY"}, "of XYZ, not SPY"),
        ({"set": {"llm_model": "any"}}, "Add --model"),
        ({"set": {"dte_mx": 3}}, "Did you mean POUNCE_DTE_MAX"),
        ({"model": True}, "needs a model"),
    ],
)
def test_what_cannot_be_run_is_bad_input_and_leaves_no_run(tmp_path, asked, complaint):
    with pytest.raises(BadInput, match=complaint):
        run(**history(tmp_path, {FIRST: 400.0}) | asked)
    assert not list(tmp_path.glob("home/backtests/*"))


def test_three_real_trades_agree_with_the_files(real_data):
    def rows(moment):
        with gzip.open(real_data / "spx-2019" / f"SPX_{moment:%Y%m%d}.csv.gz", "rt") as file:
            return [(row["optionroot"], row["bid"], row["ask"]) for row in csv.DictReader(file)]

    bars = real_data / "bars" / "gspc_2005_2025.csv"
    result = run(chains=real_data / "spx-2019", bars=bars, last=date(2019, 5, 7))
    closed = [each for each in result.trade_list if each.closed]
    assert len(closed) == 3
    for trade in closed:
        opening, closing = rows(trade.opened), rows(trade.closed)
        short, long = trade.legs
        gross = -100 * trade.qty * (touch(opening, trade.legs) + touch(closing, trade.legs, True))
        sold = -touch(opening, [short]) - touch(closing, [long], True)
        # Four fills, of which two are sales: OCC, ORF and CAT, then TAF and the SEC's fee.
        fees = trade.qty * (4 * 0.0403 + 2 * 0.00329 + 100 * sold * 0.0000206)
        assert trade.pnl == pytest.approx(gross - fees, abs=0.006)


@pytest.mark.parametrize(("last", "remarks"), [(MONDAY - timedelta(1), []), (MONDAY, ["span"])])
def test_a_session_that_was_asked_for_and_is_not_in_the_data_is_reported(tmp_path, last, remarks):
    result = run(**history(tmp_path, dict.fromkeys(WEEK[-2:], 400.0)), last=last)
    assert [each.kind for each in result.remarks] == remarks
