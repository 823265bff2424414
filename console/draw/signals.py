"""What stands behind a proposal: its signal, its reviews, and the cautions to read first."""

from collections.abc import Sequence

from console import wording
from console.draw.line import (
    BLANK,
    Line,
    each_labelled,
    flow,
    join,
    labelled,
    labelled_texts,
    say,
    wrap,
)
from console.draw.marks import chip
from console.draw.trade import quotation, quoted
from engine.api.views import DecisionDetail, ParkedView, ReviewView, SignalView
from engine.common.figures import new_york, signed_money

_VERDICTS = {
    "confirm": ("✓", "good"),
    "abstain": ("–", "muted"),
    "shrink": ("↓", "warn"),
    "veto": ("✗", "bad"),
    "failed": ("!", "warn"),
}


def levels(signal: SignalView | None, width: int) -> list[Line]:
    return flow(each_labelled(wording.levels(signal)), width, "  ") if signal else []


def whole_signal(signal: SignalView | None, width: int) -> list[Line]:
    if signal is None:
        return []
    bar = f", on the bar that ended {new_york(signal.bar_end, '%a %d %b %H:%M')}"
    return [
        say(signal.structure, "bold") + say(bar, "muted"),
        *levels(signal, width),
        *flow(each_labelled(wording.indicators(signal)), width, "  "),
    ]


def main_inputs(made: ParkedView | DecisionDetail, width: int) -> list[Line]:
    named = wording.main_inputs(made)
    woken = [("Woken by", named.pop("Woken by"))] if "Woken by" in named else []
    return labelled_texts(woken, width) + flow(each_labelled(named), width, "  ")


def labels(parked: ParkedView) -> Line:
    """A gate's warning has a line of its own, and no label."""
    return join((chip(x, "warn") for x in wording.cautions(parked) if x != wording.WARNING), " ")


def cautions(parked: ParkedView, width: int) -> list[Line]:
    return warnings(parked, width) + [
        line
        for label, words in wording.cautions(parked).items()
        if label != wording.WARNING
        for line in wrap(words, width, "warn", lead=chip(label, "warn") + say(" "))
    ]


def warnings(parked: ParkedView, width: int, most: int = 0) -> list[Line]:
    """A trade on a signal usually fails the expected-value gate, which cannot judge the signal."""
    lines = []
    for gate in (each for each in parked.gates if each.result == "warn"):
        words, look = f"{gate.title}: {gate.reason}.", "warn"
        if gate.code == "economic_ev" and parked.trade.signal and gate.value is not None:
            words, look = (
                f"Low expected value, {signed_money(gate.value)}, ignoring the signal.",
                "",
            )
        lines += wrap(words, width, look, lead=say("! ", "warn bold"), most=most)
    return lines


def _verdict(review: ReviewView) -> Line:
    glyph, look = _VERDICTS[review.verdict]
    weight = " bold" * review.binding
    return say(f"{review.role} ", "muted") + say(
        f"{glyph} {wording.verdict(review)}", look + weight
    )


def verdicts(reviews: Sequence[ReviewView], width: int) -> list[Line]:
    return flow(map(_verdict, reviews), width, "  ")


def binding_reasoning(reviews: Sequence[ReviewView], width: int, most: int) -> list[Line]:
    """The reasoning of the last review that can veto."""
    binding = [review for review in reviews if review.binding and review.verdict != "failed"]
    return quotation(binding[-1].role, binding[-1].reasoning, width, most) if binding else []


def whole_reviews(reviews: Sequence[ReviewView], width: int) -> list[Line]:
    return [line for review in reviews for line in (BLANK, *_review(review, width))][1:]


def _review(review: ReviewView, width: int) -> list[Line]:
    facts = [_verdict(review), say("can veto" if review.binding else "only advises", "muted")]
    if review.confidence is not None:
        facts.append(labelled("confidence", f"{review.confidence:.0%}"))
    return [
        *flow([*facts, labelled("by", review.model)], width, "  "),
        *quoted(review.reasoning, width),
        *(line for concern in review.concerns for line in quotation("concern", concern, width)),
    ]
