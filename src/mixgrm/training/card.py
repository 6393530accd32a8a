"""The model card of a trained folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from mixgrm.judging.trained import TrainedModel


def model_card(name: str, record: TrainedModel, log: Sequence[Mapping[str, Any]]) -> str:
    environment = Environment(loader=PackageLoader("mixgrm.training", "."), trim_blocks=True)
    start = record.stages[0].start
    return environment.get_template("card.md.jinja").render(
        name=name,
        record=record,
        # A card gets published, and a local path means nothing to its readers.
        base=None if Path(start).expanduser().exists() else start,
        tested=[line for line in log if "held_out/accuracy" in line],
    )
