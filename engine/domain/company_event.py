"""Dates on which a price may jump, and how much is known of them."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from engine.domain.instrument import instrument_of
from engine.domain.ticker import settles_in_cash

EARNINGS, EX_DIVIDEND, SPLIT = "earnings", "ex-dividend", "split"
EVERY_SYMBOL = ""  # stands for the symbol of an event that moves the whole market
# Companies report each quarter, so a date further off than this may not be the next one.
QUARTER = timedelta(days=100)

# Alpaca does not say what is a fund, and a name would not do: some ETFs hold a single stock, and
# jump on its earnings. So a symbol is a stock unless it is here or in POUNCE_FUNDS.
_FUNDS = (
    "SPY VOO IVV SPYM RSP VTI QQQ QQQM IWM IWB IWD IWF IJH IJR MDY DIA VT VTV VUG SCHD VIG VYM "
    "EEM EFA VEA VWO IEFA IEMG ACWI VXUS FXI KWEB ASHR MCHI EWZ EWJ EWW EWY EWT EWG EWU INDA FEZ "
    "XLB XLC XLE XLF XLI XLK XLP XLRE XLU XLV XLY XBI XHB XME XOP XRT KRE KBE SMH SOXX IBB IGV "
    "ITB IYR VNQ VGT OIH GDX GDXJ SIL JETS TAN ICLN URA ARKK ARKG "
    "TLT IEF IEI SHY BIL SGOV TIP AGG BND LQD HYG JNK EMB MUB BKLN "
    "GLD GLDM IAU SLV PPLT CPER USO BNO UNG DBC PDBC DBA GSG UUP FXE FXY "
    "IBIT FBTC GBTC BITO ETHA ETHE VXX VIXY UVXY SVXY "
    "TQQQ SQQQ QLD PSQ SSO SDS SH UPRO SPXL SPXS SPXU TNA TZA SOXL SOXS TMF TBT"
)
FUNDS = frozenset(_FUNDS.split())


@dataclass(frozen=True, slots=True, order=True)
class CompanyEvent:
    day: date
    kind: str  # one of the three above, or any word from the events file
    amount: float = 0  # a dividend a share, or a split's new shares for one old; 0 if not known
    market_wide: bool = False
    after_close: bool = False  # of earnings, if the source says so

    def comes_by(self, last: date) -> bool:
        """Whether it comes before the close of that day."""
        return self.day < last or (self.day == last and not self.after_close)


@dataclass(frozen=True, slots=True)
class KnownEvents:
    """Of one symbol. By default nothing is known."""

    events: tuple[CompanyEvent, ...] = ()
    fund: bool = False  # the operator says that it has no earnings
    unread: tuple[str, ...] = ()  # the kinds whose source could not be read

    def ahead(self, today: date) -> list[CompanyEvent]:
        """In date order. Earnings dated today may come after the close; a dividend has gone."""
        return sorted(
            each
            for each in self.events
            if each.day > today or (each.day == today and each.kind != EX_DIVIDEND)
        )

    def for_decision(self, today: date) -> "KnownEvents":
        """With the next event of each kind, and every dividend. No later one can change a
        decision, and each decision stores what it saw."""
        kept: dict[object, CompanyEvent] = {}
        for each in self.ahead(today):
            key = each if each.kind == EX_DIVIDEND else (each.kind, each.market_wide)
            kept.setdefault(key, each)
        return replace(self, events=tuple(kept.values()))

    def earnings_unknown(self, symbol: str, today: date) -> bool:
        fund = self.fund or symbol in FUNDS
        if fund or settles_in_cash(symbol) or not instrument_of(symbol).has_corporate_actions:
            return False
        dates = (each.day for each in self.ahead(today) if each.kind == EARNINGS)
        return EARNINGS in self.unread or not any(day <= today + QUARTER for day in dates)

    def doubt(self, symbol: str, today: date) -> str:
        """Why a trade in it needs the operator's approval however small it is, or nothing."""
        if self.earnings_unknown(symbol, today):
            why = " (Finnhub cannot be read)" * (EARNINGS in self.unread)
            return f"{symbol}'s next earnings date is unknown{why}"
        return f"{symbol}'s splits and dividends could not be read" * (SPLIT in self.unread)

    def first_jump(self, symbol: str, today: date) -> tuple[date, str] | None:
        """From which expiry on implied volatility may be the price of an event, and why."""
        if self.earnings_unknown(symbol, today):
            return today, self.doubt(symbol, today)
        jumps = (each for each in self.ahead(today) if each.kind not in (EX_DIVIDEND, SPLIT))
        return next(((each.day, f"the {each.kind} date is {each.day}") for each in jumps), None)
