"""The stocks and crypto pairs that trade, and the steps that they trade in.

Some tickers have a profile here, and any other gets one drawn from its name. Only the tickers are
real: every figure is made up.
"""

import re
from decimal import Decimal
from functools import lru_cache
from math import exp, log
from random import Random
from typing import NamedTuple

from engine.domain.company_event import FUNDS
from engine.domain.contract import SHARES_PER_CONTRACT, contract_of
from engine.domain.instrument import Asset
from engine.domain.legs import CENT
from engine.domain.ticker import settles_in_cash, stock_of

NICKELS_FROM_CENTS = 300
# Their options expire every day, are quoted in pennies at any price, and trade later.
INDEX_FUNDS = {"SPY": 600.0, "QQQ": 530.0, "IWM": 220.0}  # about where each opens
# Some tickers stay unlisted, so that a mistyped symbol can be tried.
_LISTED = re.compile(r"(?!XYZ[A-Z]|ZZ)[A-Z]{1,5}(\.[A-Z])?")
_LEVELS, _STOCK_VOLS, _FUND_VOLS = (20, 300), (0.2, 0.45), (0.14, 0.28)
FINEST = Decimal("0.000000001")
_SUB_PENNY = Decimal("0.0001")


class StockProfile(NamedTuple):
    level: float  # about where it opens
    vol: float
    liquid: bool = False  # its options are tight, widely held and quoted in pennies


NAMES = {
    "AAPL": StockProfile(105, 0.25, liquid=True),
    "AMD": StockProfile(140, 0.48, liquid=True),
    "AMZN": StockProfile(200, 0.31, liquid=True),
    "AVGO": StockProfile(240, 0.42, liquid=True),
    "CSCO": StockProfile(65, 0.22, liquid=True),
    "GOOG": StockProfile(176, 0.29, liquid=True),
    "GOOGL": StockProfile(175, 0.29, liquid=True),
    "INTC": StockProfile(35, 0.45, liquid=True),
    "META": StockProfile(680, 0.34, liquid=True),
    "MSFT": StockProfile(450, 0.23, liquid=True),
    "NFLX": StockProfile(90, 0.30, liquid=True),
    "NVDA": StockProfile(75, 0.32, liquid=True),
    "TSLA": StockProfile(320, 0.58, liquid=True),
    "ADBE": StockProfile(380, 0.32),
    "ADP": StockProfile(290, 0.20),
    "AMGN": StockProfile(300, 0.25),
    "BKNG": StockProfile(210, 0.27),
    "CMCSA": StockProfile(34, 0.25),
    "COST": StockProfile(950, 0.21),
    "GILD": StockProfile(110, 0.25),
    "HON": StockProfile(215, 0.22),
    "INTU": StockProfile(650, 0.30),
    "ISRG": StockProfile(520, 0.30),
    "MDLZ": StockProfile(62, 0.20),
    "PEP": StockProfile(145, 0.19),
    "PYPL": StockProfile(70, 0.36),
    "QCOM": StockProfile(160, 0.34),
    "SBUX": StockProfile(90, 0.30),
    "TMUS": StockProfile(230, 0.24),
    "TXN": StockProfile(190, 0.29),
    "BRK.B": StockProfile(490, 0.18, liquid=True),
}
STOCKS = NAMES | {
    "GLD": StockProfile(310, 0.16, liquid=True),
    "SLV": StockProfile(33, 0.27, liquid=True),
    "USO": StockProfile(75, 0.33, liquid=True),
    "DIA": StockProfile(430, 0.14, liquid=True),
    "EEM": StockProfile(47, 0.18, liquid=True),
    "TLT": StockProfile(87, 0.14, liquid=True),
    "XLE": StockProfile(85, 0.24, liquid=True),
    "XLF": StockProfile(51, 0.18, liquid=True),
    "F": StockProfile(13, 0.35, liquid=True),
    "NVR": StockProfile(720, 0.26),
}
WITHOUT_OPTIONS = WHOLE_SHARES_ONLY = ("NVR",)
# Two classes of one company's shares move as one.
SAME_COMPANY = {"GOOG": "GOOGL"}


@lru_cache(maxsize=1024)
def is_listed(symbol: str) -> bool:
    """Whether the seeded market has this stock or fund. It has no indexes."""
    plain = stock_of(symbol) == symbol and not settles_in_cash(symbol)
    return plain and _LISTED.fullmatch(symbol) is not None


def profile_of(symbol: str) -> StockProfile:
    return STOCKS.get(symbol) or _drawn_profile(symbol)


@lru_cache(maxsize=1024)
def _drawn_profile(symbol: str) -> StockProfile:
    draws = Random(SAME_COMPANY.get(symbol, symbol))
    level = exp(draws.uniform(*map(log, _LEVELS)))
    vol = draws.uniform(*(_FUND_VOLS if symbol in FUNDS else _STOCK_VOLS))
    return StockProfile(INDEX_FUNDS.get(symbol, level), vol, liquid=True)


def in_penny_program(root: str) -> bool:
    return profile_of(stock_of(root)).liquid


def tick_cents(root: str, price_cents: float) -> int:
    """The step in which one of its options is quoted, and a single leg is ordered."""
    if root in INDEX_FUNDS:
        return 1
    under, over = (1, 5) if in_penny_program(root) else (5, 10)
    return under if price_cents < NICKELS_FROM_CENTS else over


class CryptoPair(NamedTuple):
    level: float  # about where it opens
    vol: float
    width: float  # the bid-ask spread, as a share of its price
    price_step: str
    least_qty: str  # about a dollar's worth
    qty_step: Decimal = FINEST


CRYPTO_PAIRS = {
    "BTC/USD": CryptoPair(100_000, 0.45, 0.0008, "1", "0.00001"),
    "ETH/USD": CryptoPair(3_000, 0.60, 0.0010, "0.1", "0.0003"),
    "SOL/USD": CryptoPair(150, 0.75, 0.0015, "0.001", "0.007"),
    "LINK/USD": CryptoPair(15, 0.80, 0.0020, "0.0001", "0.07"),
    "AVAX/USD": CryptoPair(22, 0.85, 0.0020, "0.0001", "0.05"),
    "DOGE/USD": CryptoPair(0.18, 0.90, 0.0020, "0.000001", "6"),
    "SHIB/USD": CryptoPair(0.000012, 0.90, 0.0030, "0.00000001", "80000"),
    # Its fee is finer than its step, so a purchase leaves a little that cannot be sold.
    "LTC/USD": CryptoPair(90, 0.70, 0.0020, "0.005", "0.01", Decimal("0.0001")),
}


def is_crypto(symbol: str) -> bool:
    return "/" in symbol


def multiplier_of(symbol: str) -> int:
    return SHARES_PER_CONTRACT if contract_of(symbol) else 1


def asset_of(symbol: str) -> Asset:
    if pair := CRYPTO_PAIRS.get(symbol):
        return Asset(symbol, True, pair.qty_step, Decimal(pair.least_qty), Decimal(pair.price_step))
    step = Decimal(1) if symbol in WHOLE_SHARES_ONLY else FINEST
    return Asset(symbol, True, step, step, FINEST if is_crypto(symbol) else CENT)


def price_step(symbol: str, price: Decimal) -> Decimal:
    """The step of a limit price in a stock or a crypto pair."""
    return _SUB_PENNY if price < 1 and not is_crypto(symbol) else asset_of(symbol).price_step


def unslashed(symbol: str) -> str:
    """A crypto pair as positions and fees spell it: BTCUSD."""
    return symbol.replace("/", "")
