"""The layouts that preference data comes in, each known by its columns."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Conversation, Message
from mixgrm.data.labels import NUMBERED, SIGNED, Labels
from mixgrm.data.messages import carries_prompt, conversation_of, text_of

Fields = Mapping[str, Any]
Found = tuple[Any, Any, Any, Any]
"""A prompt, two responses and a label, still as the file spells them."""


@dataclass(frozen=True)
class Layout:
    columns: tuple[str, ...]
    read: Callable[[Fields], Iterable[Found]]
    labels: Labels | None = None
    better_first: bool = False
    several: bool = False
    """A row can hold more than one pair."""


_MOST_PAIRS = 65_536
_NEVER_THE_PROMPT = re.compile(r"chosen|rejected|(?:^|_)id$|^(?:domain|label|reference|source)$")
_PROMPTS = ("prompt", "conversation_input", "conversations", "question", "instruction", "input")


def prompt_in(row: Fields) -> Conversation | None:
    """Every column that is part of the prompt. None if the responses carry it."""
    name = next((name for name in (*_PROMPTS, "context") if name in row), None)
    if name is None:
        return None
    prompt = row[name]
    if name == "instruction" and row.get("input"):
        prompt = f"{text_of(prompt, name)}\n{text_of(row['input'], 'input')}"
    before = [
        Message(column.removesuffix("_prompt"), text_of(row[column], column))
        for column in ("system", "system_prompt", "context")
        if column != name and row.get(column)
    ]
    try:
        history = [(user, assistant) for user, assistant in _list(row.get("history") or [])]
    except (TypeError, ValueError, RecursionError):
        raise InputError("history should be a list of [user, assistant] turns") from None
    for user, assistant in history:
        before.append(Message("user", text_of(user, "history")))
        before.append(Message("assistant", text_of(assistant, "history")))
    return (*before, *conversation_of(prompt))


def _list(value: Any) -> list[Any]:
    items = json.loads(value) if isinstance(value, str) else value
    if not isinstance(items, list):
        raise TypeError(f"expected a list, found {items!r:.40}")
    return items


def _two(first: str, second: str, label: str = "label") -> Callable[[Fields], list[Found]]:
    def read(row: Fields) -> list[Found]:
        prompt = prompt_in(row)
        if prompt is None and not carries_prompt(row[first]):
            raise InputError("there is no prompt column; name it with --columns prompt=NAME")
        return [(prompt, row[first], row[second], row.get(label, row.get("winner")))]

    return read


def _chosen(row: Fields) -> list[Found]:
    scores = row.get("score_chosen"), row.get("score_rejected")
    equal = scores[0] not in (None, "") and scores[0] == scores[1]
    prompt = prompt_in(row)
    # Plain answers can share a first sentence, which must not be taken for an implicit prompt.
    others = [name for name, value in row.items() if isinstance(value, str)]
    unknown = [name for name in others if not _NEVER_THE_PROMPT.search(name)]
    if prompt is None and unknown and not carries_prompt(row["chosen"]):
        raise InputError(
            f"there is no prompt column; add --columns prompt={unknown[0]} if that is it, or "
            "--columns prompt= if the responses begin with the prompt"
        )
    return [(prompt, row["chosen"], row["rejected"], "tie" if equal else "a")]


def _every(prompt: Any, better: list[Any], worse: list[Any]) -> list[Found]:
    if (count := len(better) * len(worse)) > _MOST_PAIRS:
        raise InputError(f"it gives {count:,} pairs, and the limit for a row is {_MOST_PAIRS:,}")
    return [(prompt, good, bad, "a") for good, bad in product(better, worse)]


def _step_dpo(row: Fields) -> list[Found]:
    start = row["initial_reason_steps"] or ""
    return [(row["prompt"], start + row["full_chosen"], start + row["full_rejected"], "a")]


def _rmb(prompt: Any, best: Fields, losers: list[Fields]) -> list[Found]:
    return _every(prompt, [best["answer"]], [loser["answer"] for loser in losers])


def _arena_55k(row: Fields) -> list[Found]:
    turns = [_list(row[name]) for name in ("prompt", "response_a", "response_b")]
    if any(len(column) != 1 for column in turns):
        raise InputError("the two responses follow different conversations, so share no prompt")
    flags = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}
    [label] = [label for name, label in flags.items() if float(row[name])]
    return [(turns[0][0], turns[1][0], turns[2][0], label)]


def _ppe(row: Fields) -> list[Found]:
    scores = _list(row["scores"])
    return [
        (row["prompt"], row[f"response_{i + 1}"], row[f"response_{j + 1}"], "ba"[bool(scores[i])])
        for i, j in _list(row["sampled_conflict_pairs"])
    ]


def _ultrafeedback(row: Fields) -> list[Found]:
    def score(completion: Fields) -> float:
        if (mean := completion.get("fine-grained_score")) is not None:
            return float(mean)
        ratings = (aspect["Rating"] for aspect in completion["annotations"].values())
        return fmean(float(rating) for rating in ratings if rating != "N/A")

    ranked = sorted(_list(row["completions"]), key=score, reverse=True)
    if len(ranked) < 2:
        return []
    best, worst = ranked[0], ranked[-1]
    label = "a" if score(best) > score(worst) else "tie"
    return [(row["instruction"], best["response"], worst["response"], label)]


def _gsm8k(row: Fields) -> list[Found]:
    marked = [value for value in row.values() if isinstance(value, dict) and "is_correct" in value]
    right = [value["solution"] for value in marked if value["is_correct"]]
    wrong = [value["solution"] for value in marked if not value["is_correct"]]
    return _every(row["question"], right, wrong)


def _refused(why: str) -> Callable[[Fields], list[Found]]:
    def read(row: Fields) -> list[Found]:
        raise InputError(why)

    return read


OWN = Layout(("response_a", "response_b"), _two("response_a", "response_b"))
_CHOSEN = Layout(("chosen", "rejected"), _chosen, better_first=True)
_CHOSEN_LISTS = Layout(
    _CHOSEN.columns,
    lambda row: _every(prompt_in(row), row["chosen"], _list(row["rejected"])),
    better_first=True,
    several=True,
)

# The first match wins, so a layout comes before any whose columns it also has.
_LAYOUTS = (
    Layout(("winner_model_a", "winner_model_b", "winner_tie", "response_a"), _arena_55k),
    OWN,
    Layout(("initial_reason_steps", "full_chosen", "full_rejected"), _step_dpo, better_first=True),
    _CHOSEN,
    Layout(
        ("input", "accepted", "rejected"),
        lambda row: [(row["input"] or row["instruction"], row["accepted"], row["rejected"], "a")],
        better_first=True,
    ),
    Layout(
        ("conversation_input", "chosen", "reject"),
        lambda row: _rmb(row["conversation_input"], row["chosen"], [row["reject"]]),
        better_first=True,
    ),
    Layout(
        ("conversation_input", "bon_best", "loser_list"),
        lambda row: _rmb(row["conversation_input"], row["bon_best"], row["loser_list"]),
        better_first=True,
        several=True,
    ),
    Layout(
        ("response1", "response2", "overall_preference"),
        _two("response1", "response2", "overall_preference"),
        SIGNED,
    ),
    Layout(("response1", "response2", "bias"), _two("response1", "response2"), NUMBERED, True),
    Layout(("response1", "response2"), _two("response1", "response2"), NUMBERED),
    Layout(("output_1", "output_2"), _two("output_1", "output_2"), NUMBERED),
    Layout(("sampled_conflict_pairs", "scores"), _ppe, several=True),
    Layout(("response_1", "response_2"), _two("response_1", "response_2")),
    Layout(
        ("conversation_a", "conversation_b"),
        lambda row: [(None, row["conversation_a"], row["conversation_b"], row.get("winner"))],
    ),
    Layout(("instruction", "completions"), _ultrafeedback, better_first=True),
    Layout(("question", "175b_verification"), _gsm8k, better_first=True, several=True),
    Layout(("response_refusal_label",), _refused("a WildGuard row has one response, not a pair")),
    Layout(("data_source", "reward_model"), _refused("a verl RL row has no responses to judge")),
)


def has_pairs(row: Fields) -> bool:
    return any(row.keys() >= set(layout.columns) for layout in _LAYOUTS)


def layout_of(row: Fields) -> Layout:
    for layout in _LAYOUTS:
        if all(column in row for column in layout.columns):
            chosen = row["chosen"] if layout is _CHOSEN else None
            listed = isinstance(chosen, list) and chosen and isinstance(chosen[0], str)
            return _CHOSEN_LISTS if listed else layout
    raise InputError(
        f"no pair in the columns {', '.join(row) or '(none)':.300}. Expected prompt, response_a "
        "and response_b, or a known layout. Name your own as in "
        "--columns prompt=question,response_a=old,response_b=new"
    )
