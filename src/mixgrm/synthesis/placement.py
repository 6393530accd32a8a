"""Seeded choices that are made before the teacher sees anything."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mixgrm.core.pairs import Example
from mixgrm.data.examples import BadRow

_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, slots=True)
class Placed:
    example: Example
    """As it will be shown."""
    swapped: bool
    mismatched: bool


def seeded_fraction(*parts: object) -> float:
    """From 0 up to 1, and the same on every machine."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:6]) / 2**48


def place(
    items: Iterable[Example | BadRow], seed: int, mismatch: float = 0
) -> Iterator[Placed | BadRow]:
    """Of every two labelled rows, one has its better response first. So any run is balanced."""
    labelled = 0
    offset = seeded_fraction(seed, "mismatch")
    for number, item in enumerate(items):
        if isinstance(item, BadRow):
            yield item
            continue
        if item.label in ("a", "b"):
            better_first = (seeded_fraction(seed, labelled // 2) < 0.5) == (labelled % 2 == 0)
            swapped = better_first != (item.label == "a")
            labelled += 1
        else:
            swapped = seeded_fraction(seed, "unlabelled", number) < 0.5
        # Steps of the golden ratio give almost the exact share, in step with no pattern of rows.
        mismatched = (offset + number * _GOLDEN) % 1 < mismatch
        yield Placed(item.swapped() if swapped else item, swapped, mismatched)
