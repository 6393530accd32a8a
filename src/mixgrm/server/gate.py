"""What every request passes first: who may ask, how much, and whether they are still there."""

import asyncio
import base64
import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mixgrm.server.settings import ServeSettings

_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_SECONDS_FOR_A_BODY = 60


class _Refusal(Exception):
    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.response = JSONResponse({"detail": detail}, status, headers)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Gate:
    def __init__(self, app: ASGIApp, settings: ServeSettings, key: str) -> None:
        self._app, self._settings, self._key = app, settings, key
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._admit(scope)
            work = self._work if scope["method"] == "POST" else self._app
            return await work(scope, receive, send)
        except _Refusal as refusal:
            return await refusal.response(scope, receive, send)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if self._key and scope["path"] not in _OPEN_PATHS:
            if not hmac.compare_digest(_key_in(headers), self._key.encode()):
                raise _Refusal(401, "Send the server's key.", {"WWW-Authenticate": "Bearer"})
        # With no key, a web page could otherwise reach us under a name of its own.
        elif not self._key and not is_loopback(_host_in(headers)):
            raise _Refusal(403, "Without a key, this server answers only to localhost.")
        if scope["method"] == "POST":
            if not headers.get("content-type", "").startswith("application/json"):
                raise _Refusal(415, "Send the body with Content-Type: application/json.")
            self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body:
            raise _Refusal(413, f"A body holds at most {self._settings.max_body:,} bytes.")

    async def _work(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._in_flight >= self._settings.max_requests:
            raise _Refusal(429, "Too many requests are in flight.", {"Retry-After": "1"})
        self._in_flight += 1
        try:
            if (body := await self._body(receive)) is not None:
                await self._while_connected(scope, body, receive, send)
        finally:
            self._in_flight -= 1

    async def _body(self, receive: Receive) -> bytes | None:
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise _Refusal(408, "The body took too long to arrive.") from None
        return None

    async def _while_connected(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        async def again() -> Message:
            return {"type": "http.request", "body": body}

        work = asyncio.ensure_future(self._app(scope, again, send))
        gone = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            work.cancel()
            gone.cancel()


def _host_in(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{headers.get('host', '')}").hostname or ""
    return ""


def _key_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # OpenRLHF sends no header, but its URL can hold a password.
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode()
