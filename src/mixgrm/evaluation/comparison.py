"""Whether one judge is better than another, by a paired test on the rows that both were given."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

import numpy as np

from mixgrm.core.errors import InputError
from mixgrm.evaluation.intervals import Z_95, Point
from mixgrm.evaluation.marks import Mark, marks_of, whole_items
from mixgrm.evaluation.scoring import score_points
from mixgrm.judging.records import read_records

_RESAMPLES = 20_000
_NORMAL_FROM = 500
"""With this many prompts that differ, the permutation test is as good as normal."""


@dataclass(frozen=True)
class Comparison:
    """On the shared rows, in percent. Each tuple is for the first run and then the second."""

    rows: int
    rows_of_each: tuple[int, int]
    coverage: tuple[float, float]
    scores: tuple[float, float]
    difference: float
    interval: tuple[float, float]
    p_value: float
    rows_judged_by_both: int
    difference_where_both_judged: float | None

    @property
    def conclusion(self) -> str:
        if self.p_value >= 0.05:
            return "These rows do not tell the two apart"
        return f"The {'first' if self.difference > 0 else 'second'} is better"


def compare_runs(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> Comparison:
    found = compare(*(marks_of(read_records(path))[0] for path in (first, second)))
    if found is None:
        raise InputError("The two runs share no labelled row of the same benchmark.")
    return found


def compare(first: Sequence[Mark], second: Sequence[Mark]) -> Comparison | None:
    ours, theirs = _by_content(first), _by_content(second)
    # The first run's places serve for both, since a router may have given the second other domains.
    shared = [
        (
            item,
            [
                replace(b, place=a.place, prompt=a.prompt)
                for a, b in zip(item, theirs[key], strict=True)
            ],
        )
        for key, item in ours.items()
        if key in theirs
    ]
    if not shared:
        return None
    a, b = (score_points([both[side] for both in shared]) for side in (0, 1))
    difference, interval, p_value = paired_test(a, b)
    judged = [both for both in shared if not any(mark.reason for item in both for mark in item)]
    where_judged = [
        _mean(score_points([both[side] for both in judged])) for side in (0, 1) if judged
    ]
    covered = [fmean(not mark.reason for both in shared for mark in both[side]) for side in (0, 1)]
    return Comparison(
        len(shared),
        (len(ours), len(theirs)),
        (covered[0], covered[1]),
        (_mean(a), _mean(b)),
        difference,
        interval,
        p_value,
        len(judged),
        where_judged[0] - where_judged[1] if judged else None,
    )


def paired_test(a: Sequence[Point], b: Sequence[Point]) -> tuple[float, tuple[float, float], float]:
    """The mean difference, its interval, and the p-value of flipping signs prompt by prompt."""
    total = sum(point.weight for point in a)
    leads: defaultdict[Hashable, float] = defaultdict(float)
    weights: defaultdict[Hashable, float] = defaultdict(float)
    for one, other in zip(a, b, strict=True):
        leads[one.cluster] += 100 * (one.score - other.score) * one.weight / total
        weights[one.cluster] += one.weight / total
    lead, weight = np.array([*leads.values()]), np.array([*weights.values()])
    mean = float(lead.sum())
    # One imagined prompt won by each keeps a small sample that never differs from looking exact.
    variance = ((lead - mean * weight) ** 2).sum() + 2 * (100 / (len(lead) + 2)) ** 2
    half = Z_95 * math.sqrt(variance)
    return mean, (max(mean - half, -100), min(mean + half, 100)), _p_value(lead[abs(lead) > 1e-12])


def _p_value(leads: np.ndarray) -> float:
    seen = abs(leads.sum())
    if len(leads) >= _NORMAL_FROM:
        return 2 * NormalDist().cdf(-seen / math.sqrt((leads**2).sum()))
    signs = np.random.default_rng(0).integers(0, 2, (_RESAMPLES, len(leads)), np.int8) * 2 - 1
    return float(((abs(signs @ leads) >= seen - 1e-9).sum() + 1) / (_RESAMPLES + 1))


def _by_content(marks: Iterable[Mark]) -> dict[Hashable, list[Mark]]:
    seen: Counter[Hashable] = Counter()
    items: dict[Hashable, list[Mark]] = {}
    for item in whole_items(marks):
        key = (item[0].place.benchmark, *(mark.key for mark in item))
        seen[key] += 1
        items[key, seen[key]] = item
    return items


def _mean(points: Sequence[Point]) -> float:
    return 100 * fmean([point.score for point in points], [point.weight for point in points])
