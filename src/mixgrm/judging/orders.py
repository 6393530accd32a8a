"""Which orders a pair is shown in, and what their verdicts add up to."""

import hashlib
import math
from collections.abc import Sequence
from statistics import fmean

from mixgrm.core.decisions import Decision, Order, Pass
from mixgrm.core.pairs import Example


def orders_for(example: Example, both: bool, seed: int) -> tuple[Order, ...]:
    if both:
        return ("ab", "ba")
    # Otherwise a judge that likes the first position would look accurate.
    coin = hashlib.sha256(f"{seed} {example.pair}".encode()).digest()[0] % 2
    return ("ba",) if example.better_first and coin else ("ab",)


def probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def combine(passes: Sequence[Pass], margin: float) -> Decision:
    """Orders that disagree are settled only if their mean probability is `margin` from a half.

    Probabilities are averaged, not log-odds: two orders that are each nearly certain of opposite
    verdicts differ in log-odds only by noise.
    """
    if failed := next((one for one in passes if one.verdict is None), None):
        return Decision("failed", reason=failed.reason, detail=failed.detail)
    known = [one.p_a for one in passes if one.p_a is not None]
    p_a = fmean(known) if len(known) == len(passes) else None
    verdicts = {one.verdict for one in passes if one.verdict}
    if len(verdicts) == 1:
        return Decision(verdicts.pop(), p_a)
    if p_a is not None and abs(p_a - 0.5) >= margin:
        return Decision("a" if p_a > 0.5 else "b", p_a)
    return Decision("unsure", p_a, detail="The two orders disagree.")
