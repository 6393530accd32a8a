"""What a server's error means for the request and for the run."""

import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto

_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum model length|(?:prompt|input) is too long",
    re.I,
)
_NO_CREDIT = re.compile(r"insufficient[ _](?:quota|balance|credit)|credit balance is too low", re.I)
_BAD_KEY = re.compile(
    r"api[ _]key[ _](?:not valid|invalid)|(?:invalid|incorrect)[ _]api[ _]key", re.I
)
# OpenAI answers 429 to a request larger than a whole minute's allowance, which no wait will fix.
_OVER_THE_ALLOWANCE = re.compile(r"request too large", re.I)
_MODERATED = re.compile(r"moderation|flagged", re.I)
_NO_MODEL = re.compile(
    r"(?:invalid|not a valid|unknown) model|model not exist|model_not_found", re.I
)
_UNSUPPORTED = re.compile(r"unsupported|not supported|max_completion_tokens", re.I)


class Kind(Enum):
    FATAL = auto()
    RATE_LIMIT = auto()
    REFUSED_PARAMETER = auto()
    TOO_LONG = auto()
    REJECTED = auto()
    """This request will never work, but others may."""
    TRANSIENT = auto()
    UNAVAILABLE = auto()
    """Transient, and a sign of an outage if it happens to every request."""
    UNREACHABLE = auto()


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Kind
    detail: str
    retry_after: float | None = None
    parameter: str = ""
    advice: str = ""


def classify(
    status: int, error: object, headers: Mapping[str, str], sent: Collection[str]
) -> Fault:
    """`sent` names the parameters that the request can do without."""
    whole = str(error)
    detail = f"HTTP {status}: {error.get('message', error) if isinstance(error, dict) else error}"
    retry_after = _retry_after(headers)
    if status == 413 or (_OVER_THE_ALLOWANCE if status == 429 else _TOO_LONG).search(whole):
        return Fault(Kind.TOO_LONG, detail)
    if status in (400, 403, 422) and (parameter := _refused_parameter(whole, sent)):
        return Fault(Kind.REFUSED_PARAMETER, detail, parameter=parameter)
    if status == 401 or _BAD_KEY.search(whole) or (status == 403 and not _MODERATED.search(whole)):
        return Fault(Kind.FATAL, detail, advice="Check the key in {keys}.")
    if (status == 402 and retry_after is None) or _NO_CREDIT.search(whole):
        return Fault(Kind.FATAL, detail, advice="The account is out of credit.")
    if status in (404, 405) or _NO_MODEL.search(whole):
        advice = "Check the model's name, and the base URL, which usually ends in /v1."
        return Fault(Kind.FATAL, detail, advice=advice)
    if status in (402, 429):
        return Fault(Kind.RATE_LIMIT, detail, retry_after)
    if status in (502, 503, 504):
        return Fault(Kind.UNAVAILABLE, detail, retry_after)
    transient = status in (408, 409) or status >= 500
    return Fault(Kind.TRANSIENT if transient else Kind.REJECTED, detail, retry_after)


def _refused_parameter(error: str, sent: Collection[str]) -> str | None:
    # The cap is renamed, never dropped, and only when its name is the trouble and not its value.
    named = [
        (match.start(), name)
        for name in sent
        if (match := re.search(rf"\b{name}\b", error, re.I))
        and name != "max_completion_tokens"
        and (name != "max_tokens" or _UNSUPPORTED.search(error))
    ]
    # The first named, since some servers go on to echo the whole request.
    return min(named)[1].removeprefix("top_") if named else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
