"""Small models mostly pick the longer response. This measures by how much, and takes some off."""

import math
from collections.abc import Awaitable, Callable
from statistics import fmean

from mixgrm.core.pairs import Message, Pair
from mixgrm.prompts.rendering import table_of
from mixgrm.runs.concurrency import together

# Only a part, because outside the probes a longer response often does say more.
_SHARE_REMOVED = 1 / 3
# Or a response of a few characters would gain without limit.
_MOST_LOG_RATIO = 1.5


def length_lead(pair: Pair) -> float:
    """How much longer A is than B, on a log scale."""
    log_ratio = math.log((len(pair.response_a.strip()) or 1) / (len(pair.response_b.strip()) or 1))
    return max(-_MOST_LOG_RATIO, min(log_ratio, _MOST_LOG_RATIO))


async def length_correction(log_odds: Callable[[Pair], Awaitable[float]]) -> float:
    """The log-odds to take off for each unit of `length_lead`. Zero for a model with no bias."""
    probes = [
        Pair((Message("user", probe["prompt"]),), probe["long"], probe["short"])
        for probe in table_of("length_probes")["probe"]
    ]
    shown = [*probes, *(probe.swapped() for probe in probes)]
    answers = await together(map(log_odds, shown))
    bias = fmean(answer / length_lead(pair) for answer, pair in zip(answers, shown, strict=True))
    return max(bias, 0) * _SHARE_REMOVED
