"""Where the server listens, and how much it takes on."""

from pydantic import Field

from mixgrm.core.settings import Settings
from mixgrm.rewards.guard import MAX_FAILURE_SHARE

KEY_VARIABLE = "MIXGRM_SERVE_KEY"


class ServeSettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65535)
    max_body: int = Field(4_000_000, gt=0)
    max_requests: int = Field(1024, gt=0)
    max_failure_share: float = MAX_FAILURE_SHARE
