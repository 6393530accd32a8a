"""The stored form of a decision: one line of a results file."""

from typing import Any

from pydantic import TypeAdapter

from mixgrm.core.decisions import Decision
from mixgrm.core.pairs import Verdict

RECORD_FORMAT = "mixgrm.judge/1"

_DECISION = TypeAdapter(Decision)


def record_of(
    id: str | int, label: Verdict | None, model: str, decision: Decision
) -> dict[str, Any]:
    return {"id": id, "label": label, **_DECISION.dump_python(decision), "model": model}
