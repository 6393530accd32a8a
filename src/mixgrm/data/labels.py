"""Reads labels and domains. One that could mean two things is refused, never guessed."""

from collections.abc import Mapping
from typing import Any

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Domain, Verdict

Labels = Mapping[str, Verdict]

NUMBERED: Labels = {"1": "a", "2": "b"}
SIGNED: Labels = {str(n): "a" if n < 0 else "b" if n else "tie" for n in range(-3, 4)}

_SPELLINGS: dict[Verdict, tuple[str, ...]] = {
    "a": ("a", "a>b", "a>>b", "model_a", "response_a"),
    "b": ("b", "b>a", "b>>a", "model_b", "response_b"),
    "tie": ("tie", "a=b", "tie (bothbad)", "tie (inconsistent)", "both_bad"),
}
_NAMED: Labels = {word: verdict for verdict, words in _SPELLINGS.items() for word in words}
_DOMAINS: dict[Domain, tuple[str, ...]] = {
    "preference": ("preference", "general", "multilingual", "chat", "safety"),
    "correctness": ("correctness", "stem", "code", "math"),
}


def label_of(value: Any, extra: Labels) -> Verdict | None:
    word = _word(value)
    if word in extra:
        return extra[word]
    if word and word not in _NAMED:
        raise InputError(
            f"the label {value!r} is not a, b or tie; say what it means with --labels, "
            "as in --labels 1=a,2=b"
        )
    return _NAMED.get(word)


def domain_of(value: Any, *, strict: bool) -> Domain | None:
    """Other data sets use this column for topics, so only our own rows are `strict`."""
    word = _word(value)
    for domain, words in _DOMAINS.items():
        if word.partition("-")[0] in words:
            return domain
    if word and strict:
        raise InputError(
            f"the domain {value!r} is not preference or correctness; to ignore the column, "
            "add --columns domain="
        )
    return None


def _word(value: Any) -> str:
    # A numeric column with a gap comes back from pandas as floats, with NaN in the gap.
    missing = value is None or value != value
    return "" if missing else str(value).strip().lower().removesuffix(".0")
