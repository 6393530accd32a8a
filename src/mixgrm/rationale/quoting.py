"""Separates what a writer says from what it quotes or only thinks."""

import re

_QUOTED = re.compile(
    r"^[ \t]*```.*?^[ \t]*```"
    r"|^[ \t]*>[^\n]*"
    r"|`[^`\n]{1,400}`"
    r'|(?<!\w)"[^"\n]{1,400}"'
    r"|\u201c[^\u201c\u201d]{1,400}\u201d"
    r"|(?<!\w)['\u2018][^'\u2018\u2019\n]{1,200}['\u2019](?!\w)",
    re.MULTILINE | re.DOTALL,
)
_OPEN, _CLOSE = "<think>", "</think>"
_CLOSE_ON_ITS_OWN_LINE = re.compile(r"^</think>[ \t\r]*$", re.MULTILINE)
_CLOSE_AT_AN_EDGE = re.compile(r"^[ \t]*</think>|</think>(?=[ \t\r]*$)", re.MULTILINE)


def hide(text: str, pattern: re.Pattern[str]) -> str:
    """Overwrites each match with as many tildes, so that offsets still hold."""
    return pattern.sub(lambda match: "~" * len(match[0]), text)


def hide_quotes(text: str) -> str:
    return hide(text, _QUOTED)


def answer_start(reply: str) -> int:
    """Where a judge's answer begins: after its thinking, or at the end if that never closed.

    A chat template may have opened the tag, so a closing tag alone also ends thinking.
    """
    if _OPEN not in reply and _CLOSE not in reply:
        return 0
    spoken = hide_quotes(reply)
    # A stray quotation mark in the thinking must not hide its end and expose the drafts.
    ends = [match.end() for match in _CLOSE_AT_AN_EDGE.finditer(reply)]
    if _CLOSE in spoken:
        ends.append(spoken.rindex(_CLOSE) + len(_CLOSE))
    start = max(ends, default=0)
    reopened = re.search(r"^[ \t]*<think>", spoken[start:], re.MULTILINE)
    return len(reply) if reopened else start


def without_thinking(response: str) -> str:
    """What a judged response says to the user. One that only mentions the tag stays whole."""
    if response.lstrip().startswith(_OPEN):
        return response.partition(_CLOSE)[2].lstrip()
    if _CLOSE in response:
        close = _CLOSE_ON_ITS_OWN_LINE.search(hide_quotes(response))
        if close and _OPEN not in response[: close.start()]:
            return response[close.end() :].lstrip()
    return response
