"""The stored form of a decision: one line of a results file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from mixgrm.core.decisions import Decision
from mixgrm.core.pairs import Example, Pair, Verdict
from mixgrm.data.examples import BadRow
from mixgrm.runs.results import read_results

RECORD_FORMAT = "mixgrm.judge/1"

_DECISION = TypeAdapter(Decision)
_PAIR = TypeAdapter(Pair)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a pair stands in a benchmark."""

    benchmark: str
    subset: str
    item: int
    """The benchmark's row, which may give several pairs."""
    index: int
    size: int
    """This pair's position among the row's, and their number."""
    items: int
    """The rows of the whole benchmark."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(Decision):
    format: Literal["mixgrm.judge/1"] = "mixgrm.judge/1"
    source: str = ""
    id: str | int
    label: Verdict | None
    model: str
    pair: Pair | None = None
    place: Place | None = None


def record_of(item: Example | BadRow, model: str, decision: Decision) -> dict[str, Any]:
    known = isinstance(item, Example) and item
    return {
        "id": item.id,
        "label": known.label if known else None,
        **_DECISION.dump_python(decision),
        "model": model,
        "pair": _PAIR.dump_python(known.pair) if known else None,
    }


def read_records(path: str | os.PathLike[str]) -> Iterator[Record]:
    return read_results(Path(path), Record, "`mixgrm judge` or `mixgrm eval`")
