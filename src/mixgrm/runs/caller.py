"""The one wrapper round an engine: the cache, the limit on calls in flight, and the bill."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from mixgrm.core.calls import Engine, Reply, Request
from mixgrm.core.errors import EngineError
from mixgrm.runs.cache import ReplyCache, request_key

Usable = Callable[[Reply], bool]


@dataclass
class Usage:
    """What was really sent. A reply from the cache adds only to `cached_calls`."""

    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Caller:
    def __init__(self, engine: Engine, cache: ReplyCache, concurrency: int) -> None:
        self.engine = engine
        self.usage = Usage()
        self._cache = cache
        self._slots = asyncio.Semaphore(concurrency)
        self._stopped: EngineError | None = None
        self._in_flight: dict[bytes, asyncio.Task[Reply]] = {}
        self._waiters: dict[asyncio.Task[Reply], int] = {}

    async def call(self, request: Request, usable: Usable) -> Reply:
        """A reply that is not `usable` is returned but not kept, so the next run asks again.

        Equal requests made at the same time share one call.
        """
        key = request_key(self.engine.identity, request)
        if (task := self._in_flight.get(key)) is None:
            if (reply := self._cache.get(key, request.max_tokens)) and usable(reply):
                self.usage.cached_calls += 1
                return reply
            task = self._in_flight[key] = asyncio.create_task(self._send(key, request, usable))
        self._waiters[task] = self._waiters.get(task, 0) + 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task]
                self._in_flight.pop(key, None)
                task.cancel()

    async def close(self) -> None:
        await self.engine.close()
        self._cache.close()

    async def _send(self, key: bytes, request: Request, usable: Usable) -> Reply:
        stopped_before = self._stopped
        async with self._slots:
            # A call that queued before the engine stopped is not sent; a later one may try again.
            if self._stopped is not stopped_before and self._stopped:
                raise self._stopped
            try:
                reply = await self.engine.complete(request)
            except EngineError as error:
                self._stopped = error
                raise
        self.usage.calls += 1
        self.usage.prompt_tokens += reply.prompt_tokens
        self.usage.completion_tokens += reply.completion_tokens
        if usable(reply):
            self._cache.put(key, request.max_tokens, reply)
        return reply
