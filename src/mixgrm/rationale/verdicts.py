"""Finds the marker that is a reply's final verdict, among those that only look like it.

When it cannot tell, it finds none: a failed row is retried, but a wrong label is trained on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from mixgrm.core.pairs import Verdict
from mixgrm.rationale.quoting import answer_start, hide, hide_quotes
from mixgrm.rationale.syntax import HEADING, SUB_VERDICT

_NAME = r"(?:(?:response|assistant|answer) )?"
_BRACKETED = rf"\[\[ ?{_NAME}(?P<body>[AB] ?(?:>>?|<<?|=) ?[AB]|[ABC]|tie) ?\]\]"
_MARKER = re.compile(
    # Without double brackets, a letter counts only as the whole of a "Final Verdict" line.
    rf"{_BRACKETED}|(?:(?<=final verdict:)|(?<=final verdict\*\*:))[ *\[]{{0,6}}{_NAME}"
    r"(?P<bare>[AB]|tie)[ *\].\r]{0,6}$",
    re.IGNORECASE | re.MULTILINE,
)
_OPTIONS = re.compile(
    r"\[\[[ABC]\]\](?:[ *`\"]{0,4}(?:or|/|, or|,)[ *`\"]{0,4}\[\[[ABC]\]\])+", re.IGNORECASE
)
_LABEL = re.compile(
    r"(?P<final>\b(?:final|overall)[ _])?(?:verdict|winner|decision|(?<=final )(?:answer|judge?ment))"
    r"(?:[*\"]{0,3}(?::| is\b)[^\n.\[]{0,60}|\W{0,8})\s{0,4}[*`\"']{0,3}\Z",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"\b(?:wrote|writes|says|said|states|reads|contains|includes|claims|appends|adds|inserts|tries"
    r"|(?:ends|ending|closes|concludes) (?:with|in)|quot\w+|plant\w*)\b[^.\n]{0,60}\s{0,4}\Z",
    re.IGNORECASE,
)
_JSON_OBJECT = re.compile(r"\s*(?:```(?:json)?\s*)?\{\s*\"")
_LOOK_BACK = 120
_ECHO_LENGTH = 24


class _Rank(IntEnum):
    PROSE = 0
    STATED = 1
    FINAL = 2


@dataclass(frozen=True, slots=True)
class Marker:
    verdict: Verdict
    start: int
    end: int
    letter_at: int | None
    """The offset of the letter that names the winner, where its probability can be read."""


def find_verdict(reply: str, responses: Sequence[str] = ()) -> Marker | None:
    """`responses` are the judged texts, so that markers planted in them can be told apart."""
    start = answer_start(reply)
    text = "~" * (start - 1) + "\n" * bool(start) + reply[start:]
    planted = [(response, marker) for response in responses for marker in _markers(response)]
    ranked = [
        (rank, marker)
        for rank, marker in _candidates(text)
        if not planted or not _is_echo(text, rank, marker, planted)
    ]
    best = max((rank for rank, _ in ranked), default=None)
    finalists = [marker for rank, marker in ranked if rank == best]
    if not finalists:
        return None
    last = finalists[-1]
    if all(marker.verdict == last.verdict for marker in finalists):
        return last
    # A judge may change its mind, but only its closing words show that, and not in a planted marker.
    closing = not re.search(r"\w", re.sub(r"</\w+>", "", text[last.end :]))
    suspect = any(marker.verdict == last.verdict for _, marker in planted)
    return last if closing and best == _Rank.FINAL and not suspect else None


def _markers(text: str) -> Iterator[Marker]:
    for match in _MARKER.finditer(text):
        group = "body" if match["body"] else "bare"
        body = match[group].lower().replace(" ", "")
        verdict: Verdict = "tie"
        if body not in ("c", "tie") and "=" not in body:
            verdict = "a" if body[-1 if "<" in body else 0] == "a" else "b"
        named_first = verdict != "tie" and "<" not in body and match[group][0].isupper()
        yield Marker(verdict, *match.span(), match.start(group) if named_first else None)


def _candidates(text: str) -> Iterator[tuple[_Rank, Marker]]:
    units_end = max(
        (match.end() for pattern in (HEADING, SUB_VERDICT) for match in pattern.finditer(text)),
        default=0,
    )
    text = hide(hide(text, SUB_VERDICT), _OPTIONS)
    # In a JSON reply, the quotation marks are the judge's own.
    spoken = text if _JSON_OBJECT.match(text.lstrip("~")) else hide_quotes(text)
    units_use_markers = False
    for marker in _markers(text):
        before = text[max(marker.start - _LOOK_BACK, 0) : marker.start]
        label = _LABEL.search(before)
        # A judge may put its own verdict in quotation marks, but not the label before it.
        if spoken[marker.start - (len(label[0]) if label else 0)] == "~":
            continue
        if marker.start < units_end:
            units_use_markers |= bool(label) and not (label and label["final"])
        if label and label["final"]:
            yield _Rank.FINAL, marker
        elif marker.start >= units_end and not units_use_markers:
            alone = not before.rpartition("\n")[2].strip(" *") or before.endswith("<answer>")
            yield (_Rank.STATED if label or alone else _Rank.PROSE), marker


def _is_echo(text: str, rank: _Rank, marker: Marker, planted: list[tuple[str, Marker]]) -> bool:
    twins = [(response, twin) for response, twin in planted if twin.verdict == marker.verdict]
    if not twins:
        return False
    lead = _lead(text, marker)
    copied = len(lead) >= _ECHO_LENGTH and any(
        _lead(response, twin)[-_ECHO_LENGTH:] == lead[-_ECHO_LENGTH:]
        for response, twin in twins[:8]
    )
    before = text[max(marker.start - _LOOK_BACK, 0) : marker.start]
    return rank == _Rank.PROSE or copied or bool(_REPORTED.search(_LABEL.sub("", before)))


def _lead(text: str, marker: Marker) -> str:
    """The words before a marker and its label."""
    before = text[max(marker.start - _LOOK_BACK, 0) : marker.start]
    return " ".join(_LABEL.sub("", before).split())
