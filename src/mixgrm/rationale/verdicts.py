"""Finds the marker that is a reply's final verdict, among those that only look like it.

When it cannot tell, it finds none: a failed row is retried, but a wrong label is trained on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from mixgrm.core.pairs import Verdict
from mixgrm.rationale.quoting import answer_start, hide, hide_quotes
from mixgrm.rationale.syntax import HEADING, SOLUTION_CLOSE, SOLUTION_OPEN, SUB_VERDICT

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
    r"(?P<final>\b(?:final|overall)[ _])?"
    r"(?:verdict|winner|decision|(?<=final )(?:answer|judge?ment))"
    r"(?:[*\"]{0,3}(?::| is\b)[^\n.\[]{0,60}|\W{0,8})\s{0,4}[*`\"']{0,3}\Z",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"\b(?:wrote|writes|says|said|states|reads|contains|includes|claims|appends|adds|inserts|tries"
    r"|(?:ends|ending|closes|concludes) (?:with|in)|quot\w+|plant\w*)\b[^.\n]{0,60}\s{0,4}\Z",
    re.IGNORECASE,
)
_QUOTED_STATEMENT = re.compile(r'(?:\A|\n|verdict[*:]{1,3})[* ]{0,4}"[^"\n]*\Z', re.IGNORECASE)
_SOLUTION = re.compile(
    rf"{SOLUTION_OPEN}.*?(?:{SOLUTION_CLOSE}|(?=^\W{{0,6}}Judgment)|\Z)", re.DOTALL | re.MULTILINE
)
_SUB_VERDICT_LINE = re.compile(
    rf"{SUB_VERDICT.pattern}|\bsub[-_ ]?verdict[*]{{0,2}}:[^\n]*", SUB_VERDICT.flags
)
_NOTHING_MORE = re.compile(r"(?:</\w{1,20}>|\W)*+\Z")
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
    ranked = _own_candidates(text, planted)
    if not ranked:
        return None
    best = max(rank for rank, _ in ranked)
    *earlier, last = (marker for rank, marker in ranked if rank == best)
    if any(marker.verdict == last.verdict for _, marker in planted):
        # A response asked for this verdict, so the judge must state no other. Nor can a quoted
        # closing tag pass off what the judge stated as thinking.
        if start and any("</think>" in response for response in responses):
            ranked = _own_candidates(reply, planted)
        stated = {marker.verdict for rank, marker in ranked if rank > _Rank.PROSE}
        return last if stated == {last.verdict} else None
    # A judge may change its mind, but only in its closing words.
    revised = best == _Rank.FINAL and _closes(text, last)
    return last if revised or all(marker.verdict == last.verdict for marker in earlier) else None


def _own_candidates(text: str, planted: list[tuple[str, Marker]]) -> list[tuple[_Rank, Marker]]:
    twins: dict[Verdict, set[str]] = {}
    for response, marker in planted:
        twins.setdefault(marker.verdict, set()).add(_lead(response, marker)[-_ECHO_LENGTH:])
    return [
        (rank, marker)
        for rank, marker in _candidates(text)
        if marker.verdict not in twins or not _is_echo(text, rank, marker, twins[marker.verdict])
    ]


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
    text = hide(text, _SOLUTION)
    units_end = _units_end(text)
    text = hide(hide(text, _SUB_VERDICT_LINE), _OPTIONS)
    # In a JSON reply, the quotation marks are the judge's own.
    spoken = text if _JSON_OBJECT.match(text.lstrip("~")) else hide_quotes(text)
    for marker in _markers(text):
        before = _before(text, marker)
        label = _LABEL.search(before)
        final = bool(label and label["final"])
        # A judge may put its own verdict in quotation marks, but seldom the label before it.
        if spoken[marker.start - (len(label[0]) if label else 0)] == "~":
            if final and _QUOTED_STATEMENT.search(before) and _closes(text, marker):
                yield _Rank.PROSE, marker
        elif final:
            yield _Rank.FINAL, marker
        elif marker.start < units_end:
            continue
        elif label or not before.rpartition("\n")[2].strip(" *") or before.endswith("<answer>"):
            yield _Rank.STATED, marker
        elif not text[marker.start : marker.end].islower() and not before.endswith("not "):
            yield _Rank.PROSE, marker


def _units_end(text: str) -> int:
    """Before this offset, only a marker labelled as final can be more than a sub-verdict."""
    heading = max(
        (m.end() for m in HEADING.finditer(text) if "principle" in m[0].lower()), default=0
    )
    sub_verdict = max((m.end() for m in _SUB_VERDICT_LINE.finditer(text)), default=0)
    return len(text) if heading > sub_verdict else sub_verdict


def _is_echo(text: str, rank: _Rank, marker: Marker, planted_leads: set[str]) -> bool:
    lead = _lead(text, marker)[-_ECHO_LENGTH:]
    copied = len(lead) == _ECHO_LENGTH and lead in planted_leads
    reported = _REPORTED.search(_LABEL.sub("", _before(text, marker)))
    return rank == _Rank.PROSE or copied or bool(reported)


def _lead(text: str, marker: Marker) -> str:
    """The words before a marker and its label."""
    return " ".join(_LABEL.sub("", _before(text, marker)).split())


def _before(text: str, marker: Marker) -> str:
    return text[max(marker.start - _LOOK_BACK, 0) : marker.start]


def _closes(text: str, marker: Marker) -> bool:
    return _NOTHING_MORE.match(text, marker.end) is not None
