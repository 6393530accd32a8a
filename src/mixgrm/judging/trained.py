"""`mixgrm.json`: what a folder that was trained here remembers."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from mixgrm.core.decisions import Style
from mixgrm.core.errors import InputError

RECORD_NAME = "mixgrm.json"


class Stage(BaseModel):
    method: str
    start: str
    """The model that this stage began with."""
    settings: dict[str, Any]
    rows: int
    left_out: dict[str, int]
    steps: int
    fingerprint: str
    versions: dict[str, str]
    weights: str | None = None
    """A digest of the result, once the stage has finished."""


class TrainedModel(BaseModel):
    format: Literal["mixgrm.model/1"] = "mixgrm.model/1"
    style: Style | None = None
    """None for a policy, which has not learnt to judge."""
    template: str | None = None
    auto_files: dict[str, str] | None = None
    stages: list[Stage] = []
    files: list[str] = []


def read_training(folder: Path) -> TrainedModel | None:
    path = folder / RECORD_NAME
    try:
        return TrainedModel.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise InputError(f"{path} is damaged, or from a later mixgrm: {problem}.") from None


def find_training(model: str, *, download: bool) -> TrainedModel | None:
    """A server's name for its model is often the folder that it was started on."""
    if not download:
        return read_training(Path(model).expanduser())
    from mixgrm.engines.checkpoints import find_checkpoint, reporting_damage

    with reporting_damage(model):
        return read_training(find_checkpoint(model).folder)
