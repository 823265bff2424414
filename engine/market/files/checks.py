"""A chain checked against itself, so that a misread column or scale is a refusal."""

from datetime import date

import numpy as np

from engine.common.errors import BadInput
from engine.domain.contract import Right
from engine.market.day_chain import DayChain
from engine.pricing.arrays import Flags, Floats

_LEAST_QUOTES = 3
_FAR_FROM_SPOT = 5  # times, for every strike
_SCALE = "Check that its strikes and prices are in dollars, and its calls and puts not swapped"


def parity_price(chain: DayChain) -> float | None:
    """Roughly the underlying's price. Real quotes are noisy, so one sound expiry clears a chain,
    and it is refused only if every expiry that can be judged contradicts itself."""
    refusal = None
    for expiry, root, _ in chain.strips:
        try:
            if (price := _checked_expiry(chain, expiry, root)) is not None:
                return price or None
        except BadInput as error:
            refusal = refusal or error
    if refusal:
        raise refusal
    return None


def _checked_expiry(chain: DayChain, expiry: date, root: str) -> float | None:
    """None with too few quotes to judge, and zero if they are sound but give no price."""
    calls, puts = (_quoted(chain, (expiry, root, right)) for right in (Right.CALL, Right.PUT))
    if len(calls[0]) and len(puts[0]):
        at = np.minimum(puts[0].searchsorted(calls[0]), len(puts[0]) - 1)
        if np.count_nonzero(both := puts[0][at] == calls[0]) >= _LEAST_QUOTES:
            (strikes, call, call_spread), (_, put, put_spread) = calls[:, both], puts[:, at[both]]
            prices = call - put + strikes
            if _mostly(abs(_rise(prices)) > _rise(strikes) / 2 + _slack(call_spread + put_spread)):
                raise BadInput(f"{chain.underlying}'s quotes break put-call parity. {_SCALE}.")
            return float(prices[len(prices) // 2])
    judged = None
    for (strikes, mids, spreads), sign in ((calls, -1), (puts, 1)):
        if len(strikes) >= _LEAST_QUOTES:
            # For each dollar of strike, a put gains up to a dollar and a call loses up to one.
            gain, slack, spot = sign * _rise(mids), _slack(spreads), chain.spot
            far = spot and not strikes[0] / _FAR_FROM_SPOT < spot < strikes[-1] * _FAR_FROM_SPOT
            too_high = _mostly(mids > (strikes if sign > 0 else spot or np.inf))
            if far or too_high or _mostly((gain < -slack) | (gain > 1.5 * _rise(strikes) + slack)):
                raise BadInput(f"{chain.underlying}'s prices do not fit their strikes. {_SCALE}.")
            judged = 0.0
    return judged


def _quoted(chain: DayChain, strip: tuple[date, str, Right]) -> Floats:
    """The strikes that have a bid and an ask, with their mids and bid-ask spreads."""
    rows = slice(*chain.strips.get(strip, (0, 0)))
    bids, asks = chain.bids[rows], chain.asks[rows]
    found = np.array([chain.strikes[rows], (bids + asks) / 2, asks - bids])
    found = found[:, (bids > 0) & (asks > 0)]
    if len(found[0]) >= _LEAST_QUOTES and _mostly(found[2] < 0):
        raise BadInput(f"{chain.underlying}'s bids are above its asks. Check the header.")
    return found


def _rise(values: Floats) -> Floats:
    """From each strike in the lower half to the one at the same place in the upper half."""
    half = len(values) // 2
    return values[-half:] - values[:half]


def _slack(spreads: Floats) -> Floats:
    half = len(spreads) // 2
    return abs(spreads[-half:] + spreads[:half]) / 2


def _mostly(wrong: Flags) -> bool:
    return 2 * int(np.count_nonzero(wrong)) > len(wrong)
