"""Whether two stated results are the same. Small models cannot tell, so code does."""

import re
from fractions import Fraction

_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_NUMBER = re.compile(r"(?<![\w.])(-?)[$€£]?(\d{1,30}/[1-9]\d{0,29}|\d{0,30}\.?\d{1,30})")
# What changes the meaning of a number beside it.
_QUALIFIER = re.compile(r"[<>≤≥≠√π^]|\b(?:not|sqrt|pi|thousand|million|billion|trillion)\b")


def same_result(first: str, second: str) -> bool:
    """Results with numbers are compared by those, so that units and wording do not matter."""
    numbers = _numbers(first), _numbers(second)
    if any(numbers):
        qualifiers = [_QUALIFIER.findall(text.casefold()) for text in (first, second)]
        return numbers[0] == numbers[1] and qualifiers[0] == qualifiers[1]
    return _words(first) == _words(second) != []


def _numbers(text: str) -> list[Fraction]:
    plain = _THOUSANDS.sub("", _FRACTION.sub(r"\1/\2", text)).replace("\u2212", "-")
    return [Fraction(sign + digits) for sign, digits in _NUMBER.findall(plain)]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[-+*/<>=^]", text.casefold())
