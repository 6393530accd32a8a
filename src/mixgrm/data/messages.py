"""Reads text and conversations from the shapes that data sets give them."""

import json
import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Conversation, Message, Pair

_ROLES = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}
_TRANSCRIPT_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_ENCODED_MESSAGES = re.compile(r"""\[\s*\{\s*(["'])(?:role|content|from)\1\s*:""")
_SURROGATE = re.compile("[\ud800-\udfff]")


def text_of(value: Any, what: str) -> str:
    if isinstance(value, int | float) and value == value:  # NaN is how pandas says "missing".
        return str(value)
    if value is None or isinstance(value, float):
        raise InputError(f"{what} is missing")
    if not isinstance(value, str):
        raise InputError(f"{what} should be text, not a {type(value).__name__}")
    if not value.isascii() and _SURROGATE.search(value):
        raise InputError(f"{what} is not valid UTF-8; save the file as UTF-8")
    return value


def conversation_of(value: Any) -> Conversation:
    if _is_transcript(value) and value.rstrip().endswith("\n\nAssistant:"):
        return _transcript(text_of(value, "the prompt"))[:-1]
    return _messages(value, "the prompt", "user")


def as_messages(conversation: Conversation) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.content} for turn in conversation]


def response_of(value: Any, what: str) -> str:
    return _split_response(value, what)[1]


def carries_prompt(response: Any) -> bool:
    """Whether a response is in a form that marks where the prompt in it ends."""
    return not isinstance(response, str) or _is_transcript(response)


def from_cell(cell: str, column: str) -> Any:
    """A table holds a message list as JSON."""
    if not _ENCODED_MESSAGES.match(cell):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        raise InputError(f"{column} looks like a message list but is not valid JSON") from None


def pair_of(prompt: Any, first: Any, second: Any) -> Pair:
    """Each response is text, a message, or messages that may repeat the prompt.

    Without a prompt, the two must share one at their start.
    """
    if prompt is None and isinstance(first, str) and isinstance(second, str):
        if _is_transcript(first) and _is_transcript(second):
            first, second = (_transcript(text_of(side, "a response")) for side in (first, second))
        else:
            prompt, first, second = _split_shared_start(first, second)
    history, response_a = _split_response(first, "the first response")
    other_history, response_b = _split_response(second, "the second response")
    if history != other_history:
        raise InputError("the two responses follow different conversations, so share no prompt")
    given = () if prompt is None else conversation_of(prompt)
    repeated = all(message in history for message in given if message.role != "system")
    missing = tuple(message for message in given if message not in history)
    conversation = (missing if repeated else given) + history
    if not any(message.content.strip() for message in conversation):
        raise InputError("the prompt is empty")
    return Pair(conversation, response_a, response_b)


def _split_response(value: Any, what: str) -> tuple[Conversation, str]:
    messages = _messages(value, what, "assistant")
    if not messages or messages[-1].role != "assistant":
        raise InputError(f"{what} does not end with an assistant message")
    # Tool calls and their results after the last user turn are part of the response.
    asked = [i for i, message in enumerate(messages) if message.role in ("user", "system")]
    start = asked[-1] + 1 if asked else 0
    parts = (
        message.content if message.role == "assistant" else f"({message.role}) {message.content}"
        for message in messages[start:]
    )
    return messages[:start], "\n\n".join(parts)


def _messages(value: Any, what: str, role: str) -> Conversation:
    if isinstance(value, Mapping | Message):
        value = [value]
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(_message(item, what) for item in value)
    return (Message(role, text_of(value, what)),)


def _message(item: Any, what: str) -> Message:
    if isinstance(item, Message):
        return item
    if not isinstance(item, Mapping) or not (role := item.get("role") or item.get("from")):
        raise InputError(f"{what} should be text, or messages with a role and content")
    role = text_of(role, "a role").lower()
    content = item.get("content", item.get("value"))
    if isinstance(content, list):
        content = "".join(_part_text(part, what) for part in content)
    if calls := item.get("tool_calls"):
        written = json.dumps(calls, ensure_ascii=False, default=str)
        content = f"{content or ''}\n(tool calls) {written}".lstrip()
    return Message(_ROLES.get(role, role), text_of(content, f"a message's content in {what}"))


def _part_text(part: Any, what: str) -> str:
    if not isinstance(part, Mapping) or part.get("type", "text") != "text":
        raise InputError(f"{what} holds something other than text, which the judge cannot see")
    return text_of(part.get("text"), f"a message's text in {what}")


def _is_transcript(value: Any) -> bool:
    return (
        isinstance(value, str) and value.lstrip().startswith("Human:") and "\n\nAssistant:" in value
    )


def _transcript(text: str) -> Conversation:
    parts = _TRANSCRIPT_TURN.split(text)[1:]
    turns = zip(parts[::2], parts[1::2], strict=True)
    return tuple(Message("user" if who == "Human" else "assistant", said) for who, said in turns)


def _split_shared_start(first: str, second: str) -> tuple[str, str, str]:
    """TRL's implicit prompt. The shared text can run into the answers, so go back to a break."""
    shared = commonprefix([first, second])
    for boundary in (r"\n(?=.)|\n", r"[.?!:](?=\s)", r"\S(?=\s)"):
        if ends := [match.end() for match in re.finditer(boundary, shared)]:
            return shared[: ends[-1]], first[ends[-1] :], second[ends[-1] :]
    raise InputError("there is no prompt column, and the two responses do not start with one")
