"""Turns messages into the token ids that a model expects, and ids back into text."""

import os
import re
from typing import Any

from jinja2 import TemplateError

from mixgrm.core.calls import Request
from mixgrm.engines.checkpoints import Checkpoint
from mixgrm.prompts.defusing import defuse

# Without this, transformers announces that it found no torch, which the CPU engine does not need.
os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    from transformers import AutoTokenizer

    owner = checkpoint if checkpoint.read("tokenizer_config.json") else checkpoint.base
    return AutoTokenizer.from_pretrained((owner or checkpoint).folder)


class ChatFormat:
    def __init__(self, checkpoint: Checkpoint, tokenizer: Any) -> None:
        base = checkpoint.base or checkpoint
        self.tokenizer = tokenizer
        if not self.tokenizer.chat_template:
            raise ValueError("it has no chat template; use an instruction-tuned model")
        stops = base.read("generation_config.json").get("eos_token_id") or []
        self.stop_ids: set[int] = {*(stops if isinstance(stops, list) else [stops])}
        self.stop_ids.add(self.tokenizer.eos_token_id)
        added = self.tokenizer.added_tokens_decoder.values()
        special = [re.escape(token.content) for token in added if token.special]
        self._special = re.compile("|".join(special) or "(?!)")
        self._takes_system = _takes_system(self.tokenizer)

    def render(self, request: Request) -> str:
        messages = [
            {"role": message.role, "content": self.defused(message.content)}
            for message in request.messages
        ]
        if not self._takes_system and messages[0]["role"] == "system":
            messages[1]["content"] = f"{messages[0]['content']}\n\n{messages[1]['content']}"
            del messages[0]
        thinking = {} if request.prefill is None else {"enable_thinking": False}
        prompt = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, **thinking
        )
        return f"{prompt}{self.defused(request.prefill or '')}"

    def defused(self, text: str) -> str:
        return defuse(text, self._special)

    def encode(self, text: str) -> list[int]:
        # The template has already written any BOS token.
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: list[int]) -> str:
        return str(self.tokenizer.decode([token for token in ids if token not in self.stop_ids]))


def _takes_system(tokenizer: Any) -> bool:
    """Gemma's and some of Mistral's templates refuse a system message."""
    try:
        turns = [{"role": role, "content": "."} for role in ("system", "user")]
        tokenizer.apply_chat_template(turns, tokenize=False)
    except TemplateError:
        return False
    return True
