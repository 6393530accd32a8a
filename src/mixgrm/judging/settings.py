"""How a judge judges."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mixgrm.core.decisions import Style
from mixgrm.core.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    style: Style | None
    orders: Literal["both", "one"]
    steps: bool | None
    principles: tuple[str, ...]
    template: str | None
    max_tokens: int | None = Field(gt=0)
    temperature: float = Field(ge=0, le=2)
    seed: int = Field(ge=0, lt=2**31)
    concurrency: int = Field(gt=0, le=1000)
    engine: Literal["auto", "openvino", "transformers"]

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"Bad {first['loc'][0]}: {first['msg']}.") from None
