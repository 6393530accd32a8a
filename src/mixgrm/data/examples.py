"""Turns rows, whatever their layout, into examples."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Conversation, Example, Pair
from mixgrm.data.given_rationales import rationales_in
from mixgrm.data.labels import Labels, domain_of, label_of
from mixgrm.data.layouts import OWN, layout_of, prompt_in
from mixgrm.data.messages import as_messages, from_cell, pair_of, text_of
from mixgrm.data.rows import Row

COLUMNS = (
    *("id", "system", "prompt", "response_a", "response_b", "chosen", "rejected"),
    *("label", "domain", "reference", "rationale", "responses", "correct"),
)
_CONVERSATIONS = (
    "prompt",
    "completion",
    "context",
    "chosen",
    "rejected",
    "conversation_a",
    "conversation_b",
)
_IDS = ("id", "pair_id", "pair_uid", "bon_uid", "question_id", "prompt_id")


@dataclass(frozen=True, slots=True)
class BadRow:
    id: int
    message: str


@dataclass(frozen=True)
class Schema:
    """How a user's own columns and labels map to ours."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name to theirs. An empty one ignores our column of that name."""
    labels: Labels = field(default_factory=dict)
    rationales: bool = False
    """Whether to read the rationales that rows hold."""

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - set(COLUMNS):
            raise InputError(
                f"No column is called {min(unknown)!r}. Name any of: {', '.join(COLUMNS)}."
            )
        if meanings := set(self.labels.values()) - {"a", "b", "tie"}:
            raise InputError(f"A label means a, b or tie, not {min(meanings)!r}; as in 1=a,2=b.")


Item = TypeVar("Item")


class Reader(Protocol[Item]):
    def __call__(
        self, fields: Any, number: int, schema: Schema, *, tabular: bool = False
    ) -> list[Item]: ...


def items_from(
    rows: Iterable[Row], schema: Schema, read: Reader[Item], start: int = 1
) -> Iterator[Item | BadRow]:
    for number, row in enumerate(rows, start):
        try:
            if row.problem:
                raise InputError(row.problem)
            yield from read(row.fields, number, schema, tabular=row.tabular)
        except InputError as error:
            yield BadRow(number, f"{row.place}: {error}")


def items_of(
    rows: Iterable[Any], schema: Schema, read: Reader[Item], kind: type[Item]
) -> Iterable[Item | BadRow]:
    """For rows given in Python. A list is checked whole, before any call is paid for."""

    def each() -> Iterator[Item | BadRow]:
        for number, row in enumerate(rows, start=1):
            try:
                yield from [row] if isinstance(row, (kind, BadRow)) else read(row, number, schema)
            except InputError as error:
                raise InputError(f"Row {number}: {error}") from None

    return list(each()) if isinstance(rows, Sequence) else each()


def examples_from(
    rows: Iterable[Row], schema: Schema, start: int = 1
) -> Iterator[Example | BadRow]:
    return items_from(rows, schema, examples_in, start)


def examples_of(rows: Iterable[Any], schema: Schema) -> Iterable[Example | BadRow]:
    return items_of(rows, schema, examples_in, Example)


def examples_in(
    fields: Any, number: int, schema: Schema, *, tabular: bool = False
) -> list[Example]:
    """`number` is the row's id if it has none of its own."""
    row = named_fields(fields, schema, tabular=tabular)
    layout = layout_of(row)
    try:
        found = list(layout.read(row))
        rationales = rationales_in(row) if schema.rationales and not layout.several else ()
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"it has the columns {', '.join(layout.columns)}, but not their usual contents "
            f"({type(error).__name__}: {error})"
        ) from error
    row_id = id_of(row, number)
    labels = {word.lower(): label for word, label in schema.labels.items()} or layout.labels or {}
    return [
        Example(
            id=f"{row_id}/{index}" if layout.several else row_id,
            pair=pair_of(prompt, first, second),
            label=label_of(label, labels),
            domain=domain_of(row.get("domain"), strict=layout is OWN),
            reference=reference_of(row),
            better_first=layout.better_first,
            rationales=rationales,
        )
        for index, (prompt, first, second, label) in enumerate(found, start=1)
    ]


def id_of(row: Mapping[str, Any], number: int) -> str | int:
    given = next((row[name] for name in _IDS if row.get(name) not in (None, "")), number)
    return given if isinstance(given, int) else text_of(given, "the id")


def reference_of(row: Mapping[str, Any]) -> str | None:
    reference = row.get("reference")
    missing = reference is None or reference != reference
    return None if missing else text_of(reference, "the reference").strip() or None


def named_fields(fields: Any, schema: Schema, *, tabular: bool) -> dict[str, Any]:
    """A row under our names for its columns."""
    if not isinstance(fields, Mapping):
        hint = "; for a JSON array, add --format json" if isinstance(fields, list) else ""
        raise InputError(f"expected an object with named fields{hint}")
    row = _renamed({_plain(name): value for name, value in fields.items()}, schema.columns)
    if tabular:
        row |= {name: from_cell(row[name], name) for name in _CONVERSATIONS if name in row}
    return row


def prompt_of(row: Row) -> Conversation:
    """Even a row that gives no pair has a prompt."""
    with suppress(InputError):
        if prompt := prompt_in(named_fields(row.fields, Schema(), tabular=row.tabular)):
            return prompt
    item = next(examples_from([row], Schema()), BadRow(0, f"{row.place}: it has no prompt"))
    if isinstance(item, BadRow):
        raise InputError(item.message)
    return item.pair.conversation


def row_of(pair: Pair) -> dict[str, Any]:
    """A pair in our own layout."""
    prompt = as_messages(pair.conversation)
    return {"prompt": prompt, "response_a": pair.response_a, "response_b": pair.response_b}


@lru_cache(maxsize=1024)
def _plain(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def _renamed(row: dict[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    renamed = dict(row)
    if columns.get("chosen"):
        renamed.pop("response_a", None)
    for ours, theirs in columns.items():
        renamed.pop(ours, None)
        if _plain(theirs) in row:
            renamed[ours] = row[_plain(theirs)]
        elif theirs:
            raise InputError(f"there is no column {theirs!r} among {', '.join(row):.300}")
    if columns.get("prompt") == "":
        return {name: value for name, value in renamed.items() if name in COLUMNS}
    return renamed
