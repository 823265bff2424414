"""Notes, claims and sentiment. Links, tags and escapes in them are shown as plain text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import groupby

from console.draw.charts import BraillePlot
from console.draw.line import BLANK, Line, fit, flow, heading, labelled, say, wrap
from console.draw.marks import moment, sign_look
from console.draw.trade import quoted
from console.wording import digest_author, digest_title, note_subjects
from engine.api.views import ClaimView, DigestView, NoteDetail, NoteRow, ReadingView
from engine.common.figures import money, new_york

_STATUS_LOOKS = {"active": "good", "disputed": "warn", "fresh": "good", "unavailable": "warn"}
_LEAD = re.compile(r" *(?:(?:[-*+>]|\d{1,3}[.)]) )?")
_GAUGE_CELLS, _GUTTER = 5, 4


def status(of: NoteRow | ReadingView) -> Line:
    return say(of.status.upper(), _STATUS_LOOKS.get(of.status, "muted"))


def numbered(notes: Iterable[int]) -> str:
    return ", ".join(map(str, notes))


@lru_cache(maxsize=4)
def markdown(text: str, width: int) -> tuple[Line, ...]:
    """As it was written, with its headings in bold and its lists hanging."""
    lines: list[Line] = []
    for row in text.expandtabs(4).splitlines():
        lead = match[0][: width // 2] if (match := _LEAD.match(row)) else ""
        look = "bold" if re.match(r"#{1,6} ", row) else ""
        lines += wrap(row[len(lead) :], width - 2, look, lead=say(lead, "muted"))
    return tuple(say("┃ ", "quote") + line for line in lines)


def note(shown: NoteDetail, width: int) -> list[Line]:
    named = {
        "by": shown.author,
        "written": new_york(shown.authored_at, "%d %b %Y"),
        "stale from": new_york(shown.stale_at, "%d %b %Y") if shown.stale_at else "",
        "disputed by": numbered(shown.disputed_by),
        "about": note_subjects(shown),
        "tags": ", ".join(shown.tags),
    }
    facts = [status(shown), *[say("PINNED", "accent")] * shown.pinned]
    facts += [labelled(name, words) for name, words in named.items() if words]
    source = wrap(shown.source, width, lead=say("source ", "muted")) if shown.source else []
    return [*flow(facts, width, "  "), *source, *markdown(shown.body, width)]


def digest(shown: DigestView, now: datetime, width: int) -> list[Line]:
    facts = [f"version {shown.version}", digest_author(shown), moment(shown.at, now)]
    facts += [f"uncited claims dropped: {shown.claims_dropped}"] * bool(shown.claims_dropped)
    facts += [f"notes shortened to fit: {shown.notes_cut}"] * bool(shown.notes_cut)
    lines = [heading(digest_title(shown), width)]
    lines += wrap(" · ".join(facts), width, "muted")
    for section, claims in groupby(shown.claims, key=lambda claim: claim.section):
        lines.append(say(section.capitalize(), "bold"))
        lines += [line for claim in claims for line in _claim(claim, width)]
    return lines if shown.claims else [*lines, say("It makes no claim.", "muted")]


def _claim(claim: ClaimView, width: int) -> list[Line]:
    look = "muted" if claim.withdrawn else "quote"
    bullet = say("▲ ", "warn") if claim.disputed else say("• ", look)
    lines = [say("┃ ", "quote") + line for line in wrap(claim.text, width - 2, look, lead=bullet)]
    gone = "WITHDRAWN: a source is no longer live, so no proposer reads it"
    return lines + (wrap(gone, width, "warn", lead=say("  ✗ ", "warn")) if claim.withdrawn else [])


def cited(digests: Sequence[DigestView], notes: Mapping[int, NoteRow], width: int) -> list[Line]:
    ids = sorted({id for each in digests for claim in each.claims for id in claim.notes})
    lines = [
        fit(say(f"note:{id}", "accent"), 10)
        + (fit(status(notes[id]), 10) + say(notes[id].title) if id in notes else BLANK)
        for id in ids
    ]
    return [heading("Notes cited", width), *lines] if lines else []


def score(reading: ReadingView) -> Line:
    """A failed reading has no score, so it is not drawn on the scale."""
    if reading.score is None:
        return say("no score", "muted")
    look = sign_look(round(reading.score, 2)) if reading.status == "fresh" else "muted"
    cells = min(round(abs(reading.score) * _GAUGE_CELLS), _GAUGE_CELLS)
    down, up = (cells, 0) if reading.score < 0 else (0, cells)
    return (
        say(f"{reading.score:+.2f} ", look)
        + say("─" * (_GAUGE_CELLS - down), "border")
        + say("━" * down + "│" + "━" * up, look)
        + say("─" * (_GAUGE_CELLS - up), "border")
    )


def reading(shown: ReadingView, width: int) -> list[Line]:
    if shown.score is None:
        return wrap(shown.problem, width, "warn", lead=say("Unavailable: ", "warn bold"))
    facts = labelled("cost at least", money(shown.cost_usd, 3))
    return [
        *(line for driver in shown.drivers for line in quoted(driver, width)),
        *flow([facts, labelled("cites", str(len(shown.citations)))], width),
        *(say(citation, "muted") for citation in shown.citations),
    ]


def scores(readings: Sequence[ReadingView], now: datetime, width: int, height: int) -> list[Line]:
    """One symbol's readings, oldest first. An unavailable one leaves a break in the line."""
    last = len(readings) - 1
    plot = BraillePlot(width - _GUTTER, height - 1, [0, last], [-1, 1])
    plot.level(0, "border")
    for known, run in groupby(enumerate(readings), key=lambda each: each[1].score is not None):
        points = [(float(n), each.score or 0) for n, each in run]
        if known:
            plot.trace(points, "accent")
            plot.mark(*points[-1], "●", "accent")
    ends = [(n, moment(readings[n].at, now), "muted") for n in (0, last)]
    return [*plot.lines([(1, "+1"), (-1, "-1"), (0, "0")], _GUTTER), plot.axis(ends, _GUTTER)]
