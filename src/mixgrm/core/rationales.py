"""A judge's reasoning, in the paper's terms."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from mixgrm.core.pairs import Verdict, other_side

SubVerdict = Literal["a", "b", "mixed"]


@dataclass(frozen=True, slots=True)
class Unit:
    principle: str
    standard: str
    """What the principle asks of a response."""
    judgment: str
    sub_verdict: SubVerdict | None
    p_a: float | None = None

    def swapped(self) -> Self:
        """Swaps the findings. The judgment's prose keeps the names that its writer saw."""
        return replace(self, sub_verdict=other_side(self.sub_verdict), p_a=complement(self.p_a))


@dataclass(frozen=True, slots=True)
class Rationale:
    units: tuple[Unit, ...]
    verdict: Verdict | None
    solution: str | None = None


def complement(probability: float | None) -> float | None:
    return None if probability is None else 1 - probability
