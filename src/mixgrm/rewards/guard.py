"""Stops a run whose judge fails too often."""

import logging
from collections import deque

from mixgrm.core.errors import EngineError, InputError

MAX_FAILURE_SHARE = 0.1

_WINDOW = 256
# One failure among the first few rollouts is not yet a rate.
_FEWEST_ROLLOUTS = 40

logger = logging.getLogger(__name__)


class TooManyFailures(EngineError):
    """The run must stop."""


class FailureGuard:
    def __init__(self, max_share: float) -> None:
        if not 0 <= max_share < 1:
            raise InputError("The share of failures to allow is a number from 0 up to 1.")
        self._max_share = max_share
        self._recent: deque[bool] = deque(maxlen=_WINDOW)

    def count(self, failure: str | None) -> None:
        """Call it for each rollout, with why it could not be judged, if it could not."""
        self._recent.append(failure is not None)
        if failure is None:
            return
        failed = sum(self._recent)
        if failed > self._max_share * max(len(self._recent), _FEWEST_ROLLOUTS):
            raise TooManyFailures(
                f"The judge failed on {failed} of the last {len(self._recent)} rollouts, which is "
                f"over the limit of {self._max_share:.0%}. The latest: {failure}"
            )
        logger.warning("A rollout could not be judged: %s", failure)
