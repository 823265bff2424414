"""Notes, the macro view, briefs and sentiment, as they read to a person."""

from collections.abc import Iterable, Sequence

from console.cli.show.table import facts, section, table
from console.wording import digest_author, digest_title, note_subjects
from engine.api import views
from engine.common.figures import UNKNOWN, money, new_york

_MINUTE = "%Y-%m-%d %H:%M"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _status(note: views.NoteRow) -> str:
    by = f" with {_listed(note.disputed_by)}" if note.disputed_by else ""
    return f"{note.status}{by}{', pinned' if note.pinned else ''}"


def notes(rows: Sequence[views.NoteRow]) -> list[str]:
    cells = (
        (
            each.id,
            new_york(each.authored_at, "%Y-%m-%d"),
            _status(each),
            note_subjects(each),
            _listed(each.tags),
            each.title,
        )
        for each in rows
    )
    empty = "No note is listed. `note add` adds one, and --retired lists retired ones too."
    return table((">ID", "AUTHORED", "STATUS", "ABOUT", "TAGS", "TITLE"), cells, empty)


def note(shown: views.NoteDetail) -> list[str]:
    about = facts(
        (f"Note {shown.id}", shown.title),
        ("Status", _status(shown)),
        ("Authored (ET)", new_york(shown.authored_at, _MINUTE)),
        ("Added (ET)", f"{new_york(shown.added_at, _MINUTE)} by {shown.author}"),
        ("Stale from (ET)", new_york(shown.stale_at, _MINUTE) if shown.stale_at else ""),
        ("About", note_subjects(shown)),
        ("Tags", _listed(shown.tags)),
        ("Source", shown.source),
    )
    return [*about, "", *shown.body.expandtabs(4).splitlines()]


def _digest(digest: views.DigestView) -> list[str]:
    name, made = digest_title(digest), digest_author(digest)
    claims = (
        (each.section, f"WITHDRAWN: {each.text}" if each.withdrawn else each.text)
        for each in digest.claims
    )
    counts = facts(
        ("From notes", _listed(digest.notes)),
        ("Notes shortened to fit", digest.notes_cut or ""),
        ("Claims dropped as uncited", digest.claims_dropped or ""),
    )
    title = f"{name}, version {digest.version}, {made} at {new_york(digest.at, _MINUTE)} ET"
    return section(title, [*table(("", ""), claims, "It makes no claim."), *counts])


def macro(shown: views.Macro) -> list[str]:
    view = _digest(shown.view) if shown.view else ["There is no macro view."]
    return [*shown.status.splitlines(), *view]


def versions(digests: Sequence[views.DigestView]) -> list[str]:
    rows = (
        (
            each.version,
            new_york(each.at, _MINUTE),
            len(each.notes),
            len(each.claims),
            each.claims_dropped,
            each.model or "(cleared)",
        )
        for each in digests
    )
    headings = ">VERSION", "COMPILED (ET)", ">NOTES", ">CLAIMS", ">DROPPED", "MODEL"
    return table(headings, rows, "There is no macro view. `macro` says why.")


def briefs(shown: views.Briefs) -> list[str]:
    lines = [line for brief in shown.briefs for line in _digest(brief)]
    return [*shown.status.splitlines(), *(lines or ["There is no brief."])]


def _readings(readings: Sequence[views.ReadingView]) -> list[str]:
    rows = (
        (
            each.id,
            new_york(each.at, _MINUTE),
            each.symbol,
            each.status,
            UNKNOWN if each.score is None else f"{each.score:+.2f}",
            each.volume,
            money(each.cost_usd, 3),
            each.problem or "; ".join(driver.rstrip(".") for driver in each.drivers),
        )
        for each in readings
    )
    headings = ">ID", "TIME (ET)", "SYMBOL", "STATUS", ">SCORE", "VOLUME", ">COST", "WHY"
    return table(headings, rows, "No sentiment has been read.")


def sentiment(shown: views.Sentiment) -> list[str]:
    return [shown.status, *_readings(shown.readings)]


def reading(one: views.ReadingView) -> list[str]:
    return [*_readings([one]), *section("Cited", one.citations)]
