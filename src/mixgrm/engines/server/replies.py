"""Reads a 200 from a chat server, which may still hold an error or a silently cut prompt."""

import math
import re
from collections.abc import Collection

from pydantic import BaseModel, ValidationError

from mixgrm.core.calls import Reply, Request
from mixgrm.engines.server.faults import Fault, Kind, classify
from mixgrm.rationale.verdicts import find_verdict

# Each match is at least one token in the tokenisers in use: a word, a few digits, or a few signs.
_PIECE = re.compile(r"[^\w\s]{0,3}[A-Za-z_]{1,24}|\d{1,3}|[^\W\d]{1,8}|[^\w\s]{1,64}")
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")
_CUT_OFF = ("length", "max_tokens", "model_length")
_LEAST_SHARE_READ = 0.7
_LOWEST_LOG_PROB = -30.0


class _Alternative(BaseModel):
    token: str
    logprob: float | None = None


class _Token(_Alternative):
    top_logprobs: list[_Alternative] | None = None


class _LogProbs(BaseModel):
    content: list[_Token] | None = None


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    logprobs: _LogProbs | None = None
    error: object = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Body(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: object = None


def read_reply(raw: bytes, request: Request, sent: Collection[str]) -> Reply | Fault:
    try:
        body = _Body.model_validate_json(raw)
    except ValidationError:
        return Fault(Kind.UNAVAILABLE, f"not a chat completion: {raw.decode(errors='replace')}")
    choice = body.choices[0] if body.choices else None
    if (error := body.error or (choice and choice.error)) or not choice:
        code = str(error.get("code")) if isinstance(error, dict) else ""
        return classify(int(code) if code.isdecimal() else 500, error or "no choices", {}, sent)
    if choice.finish_reason not in _FINISHED + _CUT_OFF:
        kind = Kind.TRANSIENT if choice.finish_reason in ("abort", "error") else Kind.REJECTED
        return Fault(kind, f"the reply's finish_reason is {choice.finish_reason}")
    if choice.message.refusal:
        return Fault(Kind.REJECTED, f"the model refused: {choice.message.refusal}")
    usage = body.usage or _Usage()
    if fault := _silent_truncation(request, usage.prompt_tokens):
        return fault
    content = choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    tokens = choice.logprobs.content if choice.logprobs else None
    return Reply(
        text,
        cut_off=choice.finish_reason in _CUT_OFF,
        prompt_tokens=usage.prompt_tokens or 0,
        completion_tokens=usage.completion_tokens or 0,
        thinking=choice.message.reasoning or choice.message.reasoning_content,
        log_odds=_verdict_log_odds(text, tokens) if tokens else None,
    )


def _silent_truncation(request: Request, reported: int | None) -> Fault | None:
    """Ollama keeps about half its window of an over-long prompt, and says so only in the usage."""
    characters = sum(len(message.content) for message in request.messages)
    if not reported or (
        reported > characters / 3 and all(m.content.isascii() for m in request.messages)
    ):
        return None
    least = sum(len(_PIECE.findall(message.content)) for message in request.messages)
    # No window is a few dozen tokens wide: such a count is only a placeholder.
    if reported >= least * _LEAST_SHARE_READ or reported < 256:
        return None
    return Fault(
        Kind.TOO_LONG,
        f"the server read {reported:,} tokens of a prompt of at least {least:,}, so it cut the "
        "input; raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)",
    )


def _verdict_log_odds(text: str, tokens: list[_Token]) -> float | None:
    marker = find_verdict(text)
    if marker is None or marker.letter_at is None:
        return None
    # The tokens can include thinking and garble non-ASCII text, so count letters from the end.
    letter = text[marker.letter_at]
    remaining = text.count(letter, marker.letter_at)
    for token in reversed(tokens):
        remaining -= token.token.count(letter)
        if remaining <= 0:
            return _token_log_odds(token, letter)
    return None


def _token_log_odds(token: _Token, letter: str) -> float | None:
    # -9999 is the placeholder for "not computed".
    if token.logprob is None or not token.logprob > -9999 or re.search(r"\w\w", token.token):
        return None
    start = token.token.partition(letter)[0]
    listed = {
        option.token: math.exp(option.logprob)
        for option in [*(token.top_logprobs or []), token]
        if option.logprob is not None
    }
    # A letter that is not listed has at most what is left over, and less than any that is.
    unlisted = min(1 - sum(listed.values()), *listed.values())

    def log_prob(side: str) -> float:
        spelled = re.compile(rf"{re.escape(start)} ?{side}(?!\w)")
        total = sum(p for text, p in listed.items() if spelled.match(text)) or unlisted
        return math.log(total) if total > math.exp(_LOWEST_LOG_PROB) else _LOWEST_LOG_PROB

    return log_prob("A") - log_prob("B")
