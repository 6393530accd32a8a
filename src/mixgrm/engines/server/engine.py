"""Sends requests to a chat server, and sends them again while that can help."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import openai

from mixgrm.core.calls import Reply, Request
from mixgrm.core.errors import CallFailed, EngineError, InputError
from mixgrm.engines.server.faults import Fault, Kind, classify
from mixgrm.engines.server.replies import read_reply

KEY_VARIABLES = ("MIXGRM_API_KEY", "OPENAI_API_KEY")

_ATTEMPTS = 5
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0
_RATE_LIMIT_PATIENCE = 900.0
_OUTAGE_CALLS = 8

logger = logging.getLogger(__name__)


class ServerEngine:
    # Servers disagree on prefills and constraints, and ignore what they do not know.
    steerable = False

    def __init__(
        self,
        model: str,
        base_url: str,
        extra_body: Mapping[str, Any] | None = None,
        key_variable: str | None = None,
    ) -> None:
        host = host_of(base_url)
        self._url = base_url.rstrip("/").removesuffix("/chat/completions")
        self._key_variables = [key_variable] if key_variable else KEY_VARIABLES
        self._key = next(filter(None, map(os.environ.get, self._key_variables)), "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The API key holds a line break or a character outside ASCII.")
        self._fixed: dict[str, Any] = {"model": model, **(extra_body or {})}
        self.identity = f"{self._url} {sorted(self._fixed.items())}"
        if host == "openrouter.ai":
            # Otherwise it may cut the middle out of a long prompt.
            self._fixed.setdefault("plugins", [{"id": "context-compression", "enabled": False}])
        self._client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            max_retries=0,
            # A call costs a third of the CPU time that it does on the default transport.
            http_client=openai.DefaultAioHttpClient(),
        )
        self._refused: set[str] = set()
        self._paused_until = 0.0
        self._reached = False
        self._unavailable_in_a_row = 0

    async def complete(self, request: Request) -> Reply:
        attempts = waits = 0
        deadline = time.monotonic() + _RATE_LIMIT_PATIENCE
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(pause)
            result = await self._send(request)
            if isinstance(result, Reply):
                self._unavailable_in_a_row = 0
                return result
            if result.kind is Kind.REFUSED_PARAMETER:
                self._stop_sending(result.parameter)
            elif result.kind is Kind.RATE_LIMIT:
                # Being told to wait is not a failure, so it uses no attempt.
                await self._wait(result, waits, deadline)
                waits += 1
            else:
                attempts += 1
                self._give_up_if_hopeless(result, attempts)
                await self._wait(result, attempts - 1, deadline)

    async def close(self) -> None:
        await self._client.close()

    async def _send(self, request: Request) -> Reply | Fault:
        optional = self._optional_parameters(request)
        messages = [{"role": m.role, "content": m.content} for m in request.messages]
        body = {"messages": messages, **optional, **self._fixed}
        try:
            # The raw body: the typed client is slow on log-probabilities and hides error fields.
            raw = await self._client.post(f"{self._url}/chat/completions", body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            self._reached = True
            return classify(error.status_code, error.body, error.response.headers, optional)
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            slow = type(cause).__name__ == "ReadTimeout"
            return Fault(Kind.UNAVAILABLE if slow else Kind.UNREACHABLE, str(cause) or str(error))
        self._reached = True
        return read_reply(raw, request, optional)

    def _optional_parameters(self, request: Request) -> dict[str, Any]:
        parameters: dict[str, Any] = {"temperature": request.temperature, "seed": request.seed}
        if request.max_tokens:
            name = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
            parameters[name] = request.max_tokens
        if request.weigh_verdict and "logprobs" not in self._refused:
            parameters |= {"logprobs": True, "top_logprobs": 5}
        # What the user put in the extra body is theirs to change, so it is never dropped.
        left_out = self._refused | self._fixed.keys()
        return {name: value for name, value in parameters.items() if name not in left_out}

    def _stop_sending(self, parameter: str) -> None:
        if parameter not in self._refused:
            self._refused.add(parameter)
            logger.info("The server refuses `%s`, so it is no longer sent.", parameter)

    def _give_up_if_hopeless(self, fault: Fault, attempts: int) -> None:
        spent = attempts >= _ATTEMPTS
        if fault.kind is Kind.FATAL:
            raise self._stopped(fault.advice.format(keys=" or ".join(self._key_variables)), fault)
        if fault.kind is Kind.TOO_LONG:
            raise CallFailed("too long", self._detail(fault))
        if fault.kind is Kind.UNREACHABLE and not self._reached and attempts > 1:
            raise self._stopped("Check that it is running and that the base URL is right.", fault)
        if spent and fault.kind in (Kind.UNAVAILABLE, Kind.UNREACHABLE):
            self._unavailable_in_a_row += 1
            if self._unavailable_in_a_row >= _OUTAGE_CALLS:
                raise self._stopped("When it is back, the same command goes on from here.", fault)
        if spent or fault.kind is Kind.REJECTED:
            raise CallFailed("request failed", self._detail(fault))

    async def _wait(self, fault: Fault, earlier_waits: int, deadline: float) -> None:
        backoff = min(_FIRST_BACKOFF * 2**earlier_waits, _LONGEST_BACKOFF)
        seconds = max(fault.retry_after or 0, backoff * random.uniform(0.75, 1.25))
        if fault.kind is Kind.RATE_LIMIT and time.monotonic() + seconds > deadline:
            raise self._stopped("It has asked us to wait too long. Run again later.", fault)
        if fault.kind is Kind.RATE_LIMIT and fault.retry_after:
            # The limit is the account's, so every call waits.
            if fault.retry_after > _LONGEST_BACKOFF and self._paused_until < time.monotonic():
                logger.info("The server asks us to wait %d seconds.", fault.retry_after)
            self._paused_until = max(self._paused_until, time.monotonic() + fault.retry_after)
        await asyncio.sleep(min(seconds, _RATE_LIMIT_PATIENCE))

    def _stopped(self, advice: str, fault: Fault) -> EngineError:
        return EngineError(f"Cannot use the server at {self._url}: {self._detail(fault)}\n{advice}")

    def _detail(self, fault: Fault) -> str:
        # Servers and proxies echo the key in their errors.
        detail = fault.detail.replace(self._key, "[key]") if self._key else fault.detail
        return " ".join(detail.split())[:400]


def host_of(base_url: str) -> str:
    with suppress(ValueError):
        url = urlsplit(base_url)
        plain = url.scheme in ("http", "https") and not ("@" in url.netloc or url.query)
        if plain and url.hostname and url.port != 0 and base_url.isprintable():
            return url.hostname
    raise InputError(
        "The base URL should look like http://localhost:8000/v1, with any key in "
        f"{KEY_VARIABLES[0]} and not in the URL."
    )
