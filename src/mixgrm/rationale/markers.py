"""Everything that looks like a verdict, whether or not it is one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mixgrm.core.pairs import Verdict

_NAME = r"(?:(?:response|assistant|answer) )?"
_MARKER = re.compile(
    rf"\\?\[\\?\[ ?{_NAME}(?P<body>[AB] ?(?:>>?|<<?|=) ?[AB]|[ABC]|tie) ?\\?\]\\?\]"
    # Without double brackets, a letter counts only as the whole of a "Final Verdict" line.
    r"|(?:(?<=final verdict:)|(?<=final verdict\*\*:))(?![\s*]{0,8}\\?\[\\?\[)"
    rf"[\s*$\[<]{{0,8}}(?:\\boxed\{{)?{_NAME}(?P<bare>[AB]|tie)[ *$\]>}}.\r]{{0,6}}$",
    re.IGNORECASE | re.MULTILINE,
)
# Far quicker to look for, and part of every marker.
_SIGN = re.compile(r"\[\\?\[|:(?i:(?<=final verdict:)|(?<=final verdict\*\*:))")


@dataclass(frozen=True, slots=True)
class Marker:
    verdict: Verdict
    start: int
    end: int
    letter_at: int | None
    """The offset of the letter that names the winner, where its probability can be read."""


def markers_in(text: str) -> Iterator[Marker]:
    if not (sign := _SIGN.search(text)):
        return
    for match in _MARKER.finditer(text, max(sign.start() - len("final verdict**"), 0)):
        group = "body" if match["body"] else "bare"
        body = match[group].lower().replace(" ", "")
        verdict: Verdict = "tie"
        if body not in ("c", "tie") and "=" not in body:
            verdict = "a" if body[-1 if "<" in body else 0] == "a" else "b"
        named_first = verdict != "tie" and "<" not in body and match[group][0].isupper()
        yield Marker(verdict, *match.span(), match.start(group) if named_first else None)
