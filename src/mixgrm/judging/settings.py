"""How a model is called, and how a judge judges."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from mixgrm.core.decisions import Style
from mixgrm.core.errors import InputError
from mixgrm.engines.loading import BackendName


class ModelSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    base_url: str | None = None
    engine: BackendName = "auto"
    steps: bool | None = None
    max_tokens: int | None = Field(None, gt=0)
    temperature: float = Field(0.0, ge=0, le=2)
    seed: int = Field(0, ge=0, lt=2**31)
    concurrency: int = Field(32, gt=0, le=1000)
    extra_body: dict[str, JsonValue] | None = None
    cache: bool = True
    cache_dir: Path | None = None

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"Bad {first['loc'][0]}: {first['msg']}.") from None


class JudgeSettings(ModelSettings):
    style: Style | None = None
    orders: Literal["both", "one"] = "both"
    principles: tuple[str, ...] = ()
    template: str | None = None
