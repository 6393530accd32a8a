"""The base of every group of settings. Not imported by `mixgrm` itself, as pydantic is slow."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mixgrm.core.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"Bad {first['loc'][0]}: {first['msg']}.") from None
