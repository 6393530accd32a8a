"""The one interface to a model: a `Request` in, a `Reply` out."""

from dataclasses import dataclass
from typing import Protocol

from mixgrm.core.pairs import Conversation


@dataclass(frozen=True, slots=True)
class Request:
    messages: Conversation
    max_tokens: int | None = None
    temperature: float = 0.0
    seed: int = 0
    pattern: str | None = None
    """A regular expression for the reply. Only a steerable engine enforces it."""
    prefill: str | None = None
    """The start of the reply, with thinking off. Needs a steerable engine."""
    choices: tuple[str, str] | None = None
    """Weigh these two continuations instead of writing. Needs a steerable engine."""
    weigh_verdict: bool = False
    """Also give the log-odds of A against B at the reply's final verdict."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    thinking: str | None = None
    log_odds: float | None = None
    """Of the first choice against the second, or of verdict A against B."""


class Engine(Protocol):
    identity: str
    """Changes whenever the same request could get a different reply."""
    steerable: bool

    async def complete(self, request: Request) -> Reply:
        """Raises `CallFailed` for this request alone, or `EngineError` if none can work."""

    async def close(self) -> None: ...
