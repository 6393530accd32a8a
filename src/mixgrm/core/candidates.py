"""Several responses to one prompt, to choose among."""

from dataclasses import dataclass

from mixgrm.core.pairs import Conversation, Domain

MOST_CANDIDATES = 1024


@dataclass(frozen=True, slots=True)
class Candidates:
    id: str | int
    conversation: Conversation
    responses: tuple[str, ...] = ()
    correct: tuple[bool, ...] | None = None
    domain: Domain | None = None
    reference: str | None = None
