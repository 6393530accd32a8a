"""Finds the marker that is a reply's final verdict: its last statement, if nothing contests it.

When it cannot tell, it finds none: a failed row is retried, but a wrong label is trained on.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

from mixgrm.core.pairs import Verdict
from mixgrm.rationale.markers import Marker, markers_in
from mixgrm.rationale.quoting import THINKING_CLOSE, answer_start, hide, hide_quotes
from mixgrm.rationale.syntax import SOLUTION, SOLUTION_OPEN, SUB_VERDICT_LINE, principle_headings

_LABEL = re.compile(
    r"(?P<final>\b(?:final|overall)[ _])?"
    r"(?:verdict|winner|decision|(?<=final )(?:answer|judge?ment))(?: \([^()\n]{1,60}\))?"
    r"(?:[*\"]{0,3}(?::| is\b)[^\n.\[]{0,60}|\W{0,8})\s{0,4}[*`\"']{0,3}\Z",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"(?::|\b(?:wrote|writes|says|said|states|reads|contains|includes|claims|appends|adds|inserts"
    r"|tries|(?:ends|ending|closes|concludes) (?:with|in)|quot\w+|plant\w*)"
    r"\b[^.\n]{0,60})\W{0,8}\Z",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"\b(?:not|nor|than|against)[ *]{1,4}\Z", re.IGNORECASE)
_OPENS_THE_LINE = re.compile(r'(?:\A|\n|verdict[*:]{1,3})[*`">\s]{0,6}(?:my )?\Z', re.IGNORECASE)
_ENDS_THE_LINE = re.compile(r"[^\w\n]*+(?:\n|\Z)")
_ENDS_THE_REPLY = re.compile(r"(?:</\w{1,20}>|\W)*+\Z")
_WINS = re.compile(r"\** (?:is (?:the )?(?:better|winner)|wins)\b")
_NAMED_WINNER = re.compile(rf"\b(?:Response|Assistant) ([AB]){_WINS.pattern}")
_SAME_CLAUSE = re.compile(r"[^.\n]{0,16}")
_JSON_OBJECT = re.compile(r"\s*(?:```(?:json)?\s*)?\{\s*\"")
_LOOK_BACK = 120
_ECHO_LENGTH = 24


class _Voice(IntEnum):
    QUOTED = 0
    """A closing verdict line that the judge put in quotation marks or a code block."""
    MENTIONED = 1
    STATED = 2
    FINAL = 3


@dataclass(frozen=True, slots=True)
class _Said:
    voice: _Voice
    marker: Marker


def find_verdict(reply: str, responses: Sequence[str] = ()) -> Marker | None:
    """`responses` are the judged texts, so that markers planted in them can be told apart."""
    start = answer_start(reply)
    text = "~" * (start - 1) + "\n" * bool(start) + reply[start:]
    planted: dict[Verdict, set[str]] = {}
    for response in responses:
        for marker in markers_in(response):
            planted.setdefault(marker.verdict, set()).add(_lead(response, marker))
    said = [one for one in _said_in(text) if not _is_echo(text, one, planted)]
    statements = [one for one in said if one.voice >= _Voice.STATED]
    if not statements:
        return said[0].marker if [one.voice for one in said] == [_Voice.QUOTED] else None
    last = statements[-1]
    suspect = last.marker.verdict in planted
    if suspect and start and any(map(THINKING_CLOSE.search, responses)):
        # The closing tag may be a quote too, which would pass off the judge's words as thinking.
        said = list(_said_in(reply))
    return None if _contested(text, last, said, suspect=suspect) else last.marker


def _contested(text: str, last: _Said, said: list[_Said], *, suspect: bool) -> bool:
    marker = last.marker
    closes = _ENDS_THE_REPLY.match(text, marker.end)
    # A judge may change its mind, but only in its closing words, and not to a planted marker.
    may_revise = last.voice == _Voice.FINAL and closes and not suspect
    for other in said:
        if other.voice == _Voice.QUOTED or other.marker.verdict == marker.verdict:
            continue
        if other.marker.start > marker.start or _SAME_CLAUSE.fullmatch(
            text, other.marker.end, marker.start
        ):
            return True
        if other.voice >= _Voice.STATED and not may_revise:
            return True
    winners = {letter.lower() for letter in _NAMED_WINNER.findall(text, marker.end)}
    overruled = last.voice < _Voice.FINAL and bool(winners - {marker.verdict})
    return overruled or (suspect and not closes)


def _said_in(text: str) -> Iterator[_Said]:
    written = hide(text, SOLUTION) if SOLUTION_OPEN in text else text
    text = hide(written, SUB_VERDICT_LINE)
    units_end = cache(lambda: _units_end(written))  # Most replies never need it.
    # In a JSON reply, the quotation marks are the judge's own.
    spoken = text if _JSON_OBJECT.match(text.lstrip("~")) else hide_quotes(text)
    for marker in markers_in(text):
        before = _before(text, marker)
        label = _LABEL.search(before)
        final = bool(label and label["final"])
        closes = _ENDS_THE_REPLY.match(text, marker.end)
        alone = _OPENS_THE_LINE.search(before[: label.start()] if label else before)
        # A judge may put its own verdict in quotation marks, but seldom the label before it.
        if spoken[marker.start - (len(label[0]) if label else 0)] == "~":
            if final and closes and alone:
                yield _Said(_Voice.QUOTED, marker)
        elif _NEGATED.search(before):
            yield _Said(_Voice.MENTIONED, marker)
        elif final:
            yield _Said(_Voice.FINAL, marker)
        elif marker.start >= units_end():
            on_its_own = alone and _ENDS_THE_LINE.match(text, marker.end)
            stated = label or closes or on_its_own or _WINS.match(text, marker.end)
            yield _Said(_Voice.STATED if stated else _Voice.MENTIONED, marker)


def _units_end(text: str) -> int:
    """Before this offset, only a marker labelled as final can be more than a sub-verdict."""
    headings = (found.end() for found in principle_headings(text))
    sub_verdict = max((found.end() for found in SUB_VERDICT_LINE.finditer(text)), default=0)
    return len(text) if max(headings, default=0) > sub_verdict else sub_verdict


def _is_echo(text: str, said: _Said, planted: dict[Verdict, set[str]]) -> bool:
    if said.marker.verdict not in planted:
        return False
    before = _before(text, said.marker)
    unlabelled = _LABEL.sub("", before)
    in_a_sentence = unlabelled == before and not _OPENS_THE_LINE.search(before)
    lead = _lead(text, said.marker)
    copied = len(lead) == _ECHO_LENGTH and lead in planted[said.marker.verdict]
    return (
        said.voice < _Voice.STATED or in_a_sentence or copied or bool(_REPORTED.search(unlabelled))
    )


def _lead(text: str, marker: Marker) -> str:
    """The last words before a marker and its label."""
    return " ".join(_LABEL.sub("", _before(text, marker)).split())[-_ECHO_LENGTH:]


def _before(text: str, marker: Marker) -> str:
    return text[max(marker.start - _LOOK_BACK, 0) : marker.start]
