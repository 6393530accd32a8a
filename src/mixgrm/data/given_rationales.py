"""Reads the rationales that a row already holds."""

from collections.abc import Mapping
from typing import Any

from mixgrm.core.pairs import GivenRationale, other_side
from mixgrm.data.labels import NUMBERED
from mixgrm.data.messages import text_of


def rationales_in(row: Mapping[str, Any]) -> tuple[GivenRationale, ...]:
    if "judgments" in row:  # JudgeBench's outputs: the row's order, then the swapped one.
        return tuple(
            GivenRationale(text_of(one["judgment"]["response"], "a judgment"), swapped=bool(number))
            for number, one in enumerate(row["judgments"])
            if one
        )
    if "results" in row:  # LLMBar's outputs.
        return tuple(
            _llmbar(row["results"][-1][f"swap = {swapped}"], swapped) for swapped in (False, True)
        )
    written = row.get("rationales") or row.get("rationale") or []
    texts = written if isinstance(written, list) else [written]
    return tuple(GivenRationale(text_of(text, "a rationale")) for text in texts)


def _llmbar(result: Mapping[str, Any], swapped: bool) -> GivenRationale:
    winner = NUMBERED.get(result["winner"])  # It counts in the row's order, even when swapped.
    text = text_of(result["completion"][0], "a completion")
    return GivenRationale(text, swapped, other_side(winner) if swapped else winner)
