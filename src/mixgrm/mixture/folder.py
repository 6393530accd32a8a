"""A mixture on disk: `sft.jsonl`, `rl.jsonl`, and `mixture.json`, which says how it was drawn."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixgrm.core.errors import InputError
from mixgrm.core.pairs import Example
from mixgrm.data.examples import row_of
from mixgrm.mixture.drawing import Mixture
from mixgrm.runs.results import encode_record

MIXTURE_FORMAT = "mixgrm.mixture/1"

_FILES = ("sft.jsonl", "rl.jsonl", "mixture.json")


def refuse_existing(folder: Path) -> None:
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists. Choose another folder, or add --overwrite.")


def save_mixture(mixture: Mixture, folder: Path, settings: Mapping[str, Any]) -> None:
    manifest = {
        "format": MIXTURE_FORMAT,
        **settings,
        "sft": len(mixture.sft),
        "rl": len(mixture.rl),
        "sources": [vars(report) for report in mixture.sources],
    }
    folder.mkdir(parents=True, exist_ok=True)
    contents = (
        map(_line, mixture.sft),
        map(_line, mixture.rl),
        [json.dumps(manifest, indent=2).encode()],
    )
    for name, lines in zip(_FILES, contents, strict=True):
        with (folder / f"{name}.partial").open("wb") as file:
            file.writelines(lines)
    # Only now, so that a full disk leaves no short file under a real name.
    for name in _FILES:
        (folder / f"{name}.partial").replace(folder / name)


def _line(example: Example) -> bytes:
    known = {"label": example.label, "domain": example.domain or ""}
    return encode_record({}, {"id": example.id, **row_of(example.pair), **known})
