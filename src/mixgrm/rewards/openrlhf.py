"""Rewards in OpenRLHF's terms, for `mixgrm serve` or for a `reward_func` file."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from mixgrm.core.errors import InputError
from mixgrm.prompts.defusing import CONTROL_TOKENS
from mixgrm.rewards.reference import ReferenceReward
from mixgrm.runs.concurrency import together

_OPENING = 16


class OpenRlhfReward(ReferenceReward):
    """A label is the reference response, or JSON with `prompt` and `reference`."""

    def __call__(
        self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]
    ) -> dict[str, Any]:
        return self.judge.wait_for(self.reply(queries, prompts, labels))

    async def reply(
        self, queries: Sequence[str], prompts: Sequence[str], labels: Sequence[Any]
    ) -> dict[str, Any]:
        if not len(queries) == len(prompts) == len(labels):
            raise InputError("There should be a prompt and a label for each query.")
        rollouts = list(map(_rollout, queries, prompts, labels))
        found = await together(self.score(*rollout) for rollout in rollouts)
        return {
            "rewards": [one["score"] for one in found],
            "scores": [(one["score"] + 1) / 2 for one in found],
            "extra_logs": {
                f"judge_{name}": [one[name] for one in found]
                for name in ("acc", "undecided", "failed")
            },
        }


def _rollout(query: str, prompt: str, label: Any) -> tuple[Any, str, Any]:
    with suppress(ValueError, TypeError, RecursionError):
        decoded = json.loads(label)
        label = decoded if isinstance(decoded, dict) and "reference" in decoded else label
    known = label if isinstance(label, Mapping) else {"reference": label}
    clean = known.get("prompt") or CONTROL_TOKENS.sub("\n", prompt).strip()
    return clean, response_in(query, prompt), known.get("reference")


def response_in(query: str, prompt: str) -> str:
    """A query is the prompt and the response, decoded from tokens.

    Decoding may change spaces and accents, and a long prompt has lost its start.
    """
    query = unicodedata.normalize("NFC", query).lstrip("\ufffd")
    whole, asked = ("".join(unicodedata.normalize("NFC", t).split()) for t in (query, prompt))
    start = 0 if whole.startswith(asked) else asked.find(whole[:_OPENING])
    while start >= 0 and not whole.startswith(asked[start:]):
        start = asked.find(whole[:_OPENING], start + 1)
    if start < 0 or not asked:
        raise InputError("The query does not begin with its prompt, or with the end of it.")
    end = next(islice(re.finditer(r"\S", query), len(asked) - start - 1, None)).end()
    response = query[end:].strip()
    for token in reversed(list(CONTROL_TOKENS.finditer(response))):
        if token.end() == len(response):
            response = response[: token.start()].rstrip()
    # A template that opens the thinking itself leaves the response without its first tag.
    return "<think>" * asked.endswith("<think>") + response
