"""Makes calls with the judge's sampling settings, and counts their tokens."""

from dataclasses import dataclass, replace
from typing import Self

from mixgrm.core.calls import Reply, Request
from mixgrm.core.errors import CallFailed
from mixgrm.core.pairs import Conversation
from mixgrm.judging.settings import Settings
from mixgrm.runs.caller import Caller, Usable


@dataclass
class Asker:
    """Cached and shared replies count too, so that a record is the same on every run."""

    caller: Caller
    settings: Settings
    parent: "Asker | None" = None
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def part(self) -> Self:
        """An asker for one pass, whose tokens also count here."""
        return type(self)(self.caller, self.settings, self)

    async def write(self, request: Request, usable: Usable = lambda _: True) -> Reply:
        sampled = replace(request, temperature=self.settings.temperature, seed=self.settings.seed)
        return await self._call(sampled, usable)

    async def choose(self, messages: Conversation, prefill: str, first: str, second: str) -> float:
        """The log-odds that the reply goes on from `prefill` with `first` and not `second`."""
        request = Request(messages, prefill=prefill, choices=(first, second))
        reply = await self._call(request, lambda _: True)
        assert reply.log_odds is not None
        return reply.log_odds

    async def _call(self, request: Request, usable: Usable) -> Reply:
        reply = await self.caller.call(request, usable)
        for asker in filter(None, (self, self.parent)):
            asker.prompt_tokens += reply.prompt_tokens
            asker.completion_tokens += reply.completion_tokens
        return reply


def cut_off(what: str, reply: Reply) -> CallFailed:
    return CallFailed(
        "cut off",
        f"the {what} was cut off after {reply.completion_tokens:,} tokens; raise --max-tokens",
    )
