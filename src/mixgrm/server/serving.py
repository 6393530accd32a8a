"""Runs the server."""

import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from mixgrm.core.errors import InputError
from mixgrm.judging.judge import Judge
from mixgrm.server.app import create_app
from mixgrm.server.gate import is_loopback
from mixgrm.server.settings import KEY_VARIABLE, ServeSettings

logger = logging.getLogger(__name__)


def serve(make_judge: Callable[[], Judge], settings: ServeSettings) -> None:
    """Until SIGINT or SIGTERM, and then until the requests in flight are answered."""
    host, key = settings.host, os.environ.get(KEY_VARIABLE, "").strip()
    if not (key or is_loopback(host)):
        raise InputError(f"Others can reach {host}, so set a key in {KEY_VARIABLE} first.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # The port is taken before the model loads, so that a clash shows at once.
    with socket.create_server((host, settings.port), family=family) as port, make_judge() as judge:
        # Each connection inherits this. Without it, a reply's second part waits 40 ms.
        port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(judge, settings, key), log_level="warning", lifespan="off"
        )
        shown = f"[{host}]" if ":" in host else host
        logger.info("Serving %s at http://%s:%d", judge.model, shown, settings.port)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([port])
