"""Draws a seeded sample from each source, and splits it by prompt."""

import heapq
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Example
from mixgrm.data.examples import BadRow
from mixgrm.mixture.catalogue import COPY_NAMES, PAPER_COUNTS, PAPER_SFT_SHARE, SOURCES
from mixgrm.mixture.reading import benchmark_prompts, digest, prompt_key, source_examples
from mixgrm.synthesis.placement import Placed, place, seeded_fraction, why_skipped

logger = logging.getLogger(__name__)


@dataclass
class SourceReport:
    name: str
    licence: str
    gated: bool | None
    """None when it is not known."""
    asked: int | None
    drawn: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    first_bad_row: str | None = None


@dataclass(frozen=True)
class Mixture:
    sft: list[Example]
    rl: list[Example]
    sources: list[SourceReport]
    test: list[Example]


def draw_mixture(
    sources: Mapping[str, int | None] | None = None,
    *,
    copies: Mapping[str, str] | None = None,
    exclude: Iterable[str] = (),
    sft_share: float = PAPER_SFT_SHARE,
    test_share: float = 0.0,
    seed: int = 0,
) -> Mixture:
    """`sources` gives a count for each known name, file or hub set; None takes all of it.

    By default they are the paper's. `copies` gives a local copy to read for a known name.
    """
    counts: Mapping[str, int | None] = sources or PAPER_COUNTS
    copies = copies or {}
    if unknown := copies.keys() - COPY_NAMES:
        raise InputError(f"{min(unknown)} is not one of: {', '.join(COPY_NAMES)}.")
    if isinstance(exclude, str) or any(n is not None and n < 1 for n in counts.values()):
        raise InputError("Exclusions are a list of names, and a count is at least 1.")
    if not (0 <= sft_share <= 1 and 0 <= test_share <= 1):
        raise InputError("The SFT share and the test share are numbers from 0 to 1.")
    excluded = {key for name in exclude for key in benchmark_prompts(name, copies.get(name))}
    draw = _Draw(copies, excluded, seed)
    reports = [source_report(name, count) for name, count in counts.items()]
    drawn = [example for report in reports for example in draw.from_source(report)]
    if not drawn:
        why = ", ".join(sorted({reason for report in reports for reason in report.dropped}))
        raise InputError(f"Every pair was left out: {why}.")
    test, others = split_by_prompt(drawn, test_share, seed)
    sft, rl = (_balanced(part, seed) for part in split_by_prompt(others, sft_share, seed))
    return Mixture(sft, rl, reports, _balanced(test, seed))


def source_report(name: str, count: int | None) -> SourceReport:
    if known := SOURCES.get(name):
        return SourceReport(name, known.licence, known.gated or None, count)
    return SourceReport(name, "not known", None, count)


def split_by_prompt(
    examples: list[Example], sft_share: float, seed: int
) -> tuple[list[Example], list[Example]]:
    """Also shuffles, so that the start of either part holds every source."""
    groups: defaultdict[bytes, list[Example]] = defaultdict(list)
    for example in examples:
        groups[prompt_key(example.pair.conversation)].append(example)
    wanted = round(len(examples) * sft_share)
    sft: list[Example] = []
    rl: list[Example] = []
    for key in sorted(groups, key=lambda key: seeded_fraction(seed, "split", key)):
        (sft if len(sft) + len(groups[key]) <= wanted else rl).extend(groups[key])
    return sft, rl


def _balanced(examples: list[Example], seed: int) -> list[Example]:
    return [one.example for one in place(examples, seed) if isinstance(one, Placed)]


@dataclass
class _Draw:
    copies: Mapping[str, str]
    excluded: set[bytes]
    seed: int
    taken: set[bytes] = field(default_factory=set)

    def from_source(self, report: SourceReport) -> list[Example]:
        """Reads it twice, to hold only the drawn rows in memory."""
        logger.info("Reading %s", report.name)
        usable = self._usable(report)
        count = len(usable) if report.asked is None else report.asked
        keys = heapq.nsmallest(count, usable, key=lambda key: seeded_fraction(self.seed, key))
        if not (usable or report.dropped.keys() - {"bad row", "no label"}):
            problem = report.first_bad_row or f"{report.name} has no usable labelled pair."
            advice = "\nA mixture has no such option, so change the file itself."
            raise InputError(problem + advice * ("--" in problem))
        self.taken.update(keys)
        report.drawn = len(keys)
        numbers = {usable[key] for key in keys}
        return [
            replace(item, id=f"{report.name}:{number + 1}", reference=None)
            for number, item in enumerate(source_examples(report.name, self.copies))
            if number in numbers and isinstance(item, Example)
        ]

    def _usable(self, report: SourceReport) -> dict[bytes, int]:
        """Where each distinct pair first stands. One that is labelled both ways is left out."""
        first: dict[bytes, tuple[int, bool]] = {}
        disputed: set[bytes] = set()
        for number, item in enumerate(source_examples(report.name, self.copies)):
            if isinstance(item, BadRow):
                report.dropped["bad row"] += 1
                report.first_bad_row = report.first_bad_row or item.message
            elif item.label is None or why_skipped(item):
                report.dropped["no label" if item.label is None else "tie or blank"] += 1
            elif (prompt := prompt_key(item.pair.conversation)) in self.excluded:
                report.dropped["in a benchmark"] += 1
            else:
                responses = [item.pair.response_a.strip(), item.pair.response_b.strip()]
                key = prompt + digest(*sorted(responses))
                winner = (responses == sorted(responses)) == (item.label == "a")
                if key in first or key in self.taken:
                    report.dropped["duplicate"] += 1
                if key not in self.taken and first.setdefault(key, (number, winner))[1] != winner:
                    disputed.add(key)
        report.dropped += Counter({"labelled both ways": len(disputed)})
        return {key: number for key, (number, _) in first.items() if key not in disputed}
