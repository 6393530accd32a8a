"""Stops judged text from closing its section or opening a chat turn.

A backslash goes in after the first character of the offending marker; nothing else changes.
"""

import re
from collections.abc import Iterable

# A server turns these into control tokens wherever they stand, and we cannot see its tokeniser.
CONTROL_TOKENS = re.compile(
    r"<[|\uff5c][^\s<>]{1,60}>"  # ChatML, Llama 3, Phi, DeepSeek, GLM, gpt-oss
    r"|<\w{1,30}\|>|</s>|<(?:bos|eos|start_of_turn|end_of_turn)>"  # Gemma, Llama 2, Mistral
    r"|\[/?(?:INST|SYSTEM_PROMPT)\]|<</?SYS>>"
)


def marker_pattern(markers: Iterable[str]) -> re.Pattern[str]:
    """Matches the markers in any case and spacing, since a model reads those as the same."""
    spaced = (r"[ \t]{0,8}".join(map(re.escape, re.findall(r"\w+|\S", m))) for m in markers)
    return re.compile("|".join(spaced) or "(?!)", re.IGNORECASE)


def defuse(text: str, pattern: re.Pattern[str]) -> str:
    return pattern.sub(lambda match: f"{match[0][0]}\\{match[0][1:]}", text)
