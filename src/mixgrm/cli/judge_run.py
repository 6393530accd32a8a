"""`mixgrm judge`: checks the input and the output, then judges one into the other."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mixgrm.cli.display import progress_bar, show_decision, show_summary
from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Example
from mixgrm.data.examples import BadRow, Schema, examples_from
from mixgrm.data.sources import Source
from mixgrm.evaluation.tally import Tally
from mixgrm.judging.judge import Judge
from mixgrm.judging.records import RECORD_FORMAT, record_of
from mixgrm.runs.results import count_own_records, open_results

_BAD_ROWS_SHOWN = 10


@dataclass(frozen=True)
class JudgeRun:
    source: Source
    schema: Schema
    limit: int | None
    output: Path | None
    model: str

    def check(self, *, skip_bad_rows: bool, overwrite: bool) -> int:
        """Counts the pairs, before a model is loaded or a call is paid for."""
        origin = self.source.origin
        existing = 0
        if self.output and self.output.is_file():
            if isinstance(origin, Path) and self.output.samefile(origin):
                raise InputError(
                    f"{self.output} is the input. Choose another file for the results."
                )
            existing = 0 if overwrite else count_own_records(self.output, self._stamp())
        total = self._check_rows(skip_bad_rows)
        if total == self.limit and existing > total:
            raise InputError(
                f"{self.output} holds {existing:,} results, and --limit would leave {total:,}. "
                "Choose another file, or add --overwrite."
            )
        return total

    def judge(self, make_judge: Callable[[], Judge], total: int, *, show: bool) -> Tally:
        tally = Tally()
        with (
            open_results(self.output, self._stamp()) as write,
            make_judge() as judge,
            progress_bar(total, judge.usage) as advance,
        ):
            for item, decision in judge.decide_all(self._items()):
                example = item if isinstance(item, Example) else None
                write(record_of(item.id, example.label if example else None, self.model, decision))
                tally.add(example, decision)
                if show and example:
                    show_decision(example, decision)
                advance()
        show_summary(tally, judge.usage)
        return tally

    def _items(self) -> Iterator[Example | BadRow]:
        return islice(examples_from(self.source.rows(), self.schema), self.limit)

    def _check_rows(self, skip_bad_rows: bool) -> int:
        total = bad = 0
        messages: list[str] = []
        for item in self._items():
            total += 1
            if isinstance(item, BadRow):
                bad += 1
                messages += [item.message][: _BAD_ROWS_SHOWN - len(messages)]
        if bad == total > 0:
            raise InputError(f"{messages[0]}\nNo row could be read.")
        if bad and not skip_bad_rows:
            advice = "Nothing was judged. Fix them, or add --skip-bad-rows."
            raise InputError("\n".join([*messages, f"Bad rows: {bad:,}. {advice}"]))
        if not total:
            raise InputError("The input holds no pairs.")
        return total

    def _stamp(self) -> dict[str, str]:
        origin = self.source.origin
        if isinstance(origin, Path):
            # Relative to the results, so that the two can move together.
            start = self.output.resolve().parent if self.output else Path.cwd()
            origin = Path(os.path.relpath(origin.resolve(), start)).as_posix()
        return {"format": RECORD_FORMAT, "source": origin}
