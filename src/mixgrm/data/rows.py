"""Reads rows from each file format, and says where each came from."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from mixgrm.core.errors import InputError

Format = Literal["jsonl", "json", "csv", "tsv", "parquet"]

MOST_ROW_CHARACTERS = 16_000_000

_SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    fields: Any
    problem: str | None = None
    """Set when this row could not be read but the following ones can."""
    tabular: bool = False


def data_files(path: Path) -> list[Path]:
    """The file itself, or those under a folder that are in a known format and not hidden."""
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if _suffix(file) in _SUFFIXES and file.is_file())
    shown = (file for file in found if "/." not in f"/{file.relative_to(path).as_posix()}")
    return sorted(shown)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path) -> Format:
    if (suffix := _suffix(path)) not in _SUFFIXES:
        raise InputError(
            f"{path}: cannot tell the format from the name. Add --format with one of "
            "jsonl, json, csv, tsv or parquet."
        )
    return _SUFFIXES[suffix]


def read_rows(path: Path, file_format: Format, name: str) -> Iterator[Row]:
    """`name` is what messages call the file."""
    if file_format == "parquet":
        yield from _parquet(path, name)
        return
    opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
    reader = {"jsonl": _json_lines, "json": _json, "csv": _table, "tsv": _table}[file_format]
    try:
        # Bytes that are not UTF-8 become lone surrogates, which are refused with their row.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            yield from reader(_lines(file, name) if reader is not _json else file, name)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def hub_rows(dataset: str, config: str | None, split: str | None) -> Iterator[Row]:
    import datasets

    try:
        loaded = datasets.load_dataset(dataset, config, split=split)
    except Exception as error:  # It lets its HTTP and Arrow libraries' errors through.
        raise InputError(f"Cannot load the data set {dataset}: {error}") from error
    if isinstance(loaded, dict):
        if len(loaded) > 1:
            raise InputError(f"{dataset} has the splits {', '.join(loaded)}. Choose with --split.")
        [loaded] = loaded.values()
    for number, fields in enumerate(loaded, start=1):
        yield Row(f"{dataset}, row {number}", fields)


def _lines(file: IO[str], name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MOST_ROW_CHARACTERS), ""), start=1):
        if len(line) == MOST_ROW_CHARACTERS:
            raise InputError(f"{name}, line {number}: over {MOST_ROW_CHARACTERS:,} characters.")
        _refuse_binary(line if number == 1 else "", name)
        yield line


def _refuse_binary(start: str, name: str) -> None:
    if "\0" in start[:8] or start.startswith(("\udcff\udcfe", "\udcfe\udcff", "PK\x03")):
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.")


def _json_lines(lines: Any, name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        place = f"{name}, line {number}"
        if not line.strip():
            continue
        try:
            yield Row(place, json.loads(line))
        except (ValueError, RecursionError) as error:
            if line.strip() in ("[", "{") or line.lstrip().startswith("[{"):
                raise InputError(f"{place}: not one row a line. Add --format json.") from None
            hint = "; for another format, add --format" * (number == 1)
            yield Row(place, None, f"not valid JSON ({_json_problem(error)}){hint}")


def _json(file: Any, name: str) -> Iterator[Row]:
    """An array of rows, an object of such arrays, or one row after another."""
    text = file.read()
    _refuse_binary(text, name)
    line, counted = 1, 0
    try:
        for number, (start, value) in enumerate(_json_values(text), start=1):
            line, counted = line + text.count("\n", counted, start), start
            if not _holds_rows(value):
                yield Row(f"{name}, line {line} (row {number})", value)
                continue
            for key, rows in value.items():
                for index, fields in enumerate(rows, start=1):
                    yield Row(f"{name}, row {index} of {key!r}", fields)
    except (ValueError, RecursionError) as error:
        place = f"{name}, line {getattr(error, 'lineno', line)}"
        raise InputError(f"{place}: not valid JSON ({_json_problem(error)})") from None


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Decodes one value at a time, which gives each its offset and spares memory."""

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    decoder = json.JSONDecoder()
    position = skip(0)
    in_array = text.startswith("[", position)
    position = skip(position + in_array)
    while not text.startswith("]", position) if in_array else position < len(text):
        value, end = decoder.raw_decode(text, position)
        yield position, value
        position = skip(end)
        position = skip(position + text.startswith(",", position))
    if in_array and skip(position + 1) < len(text):
        raise json.JSONDecodeError("Extra data", text, skip(position + 1))


def _holds_rows(value: Any) -> bool:
    """A row can also be all lists, but then they are lists of messages."""
    return isinstance(value, dict) and all(
        isinstance(rows, list)
        and all(isinstance(row, dict) and not row.keys() & {"role", "from"} for row in rows[:1])
        for rows in value.values()
    )


def _json_problem(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)


def _table(lines: Any, name: str) -> Iterator[Row]:
    line = 1
    while (first := next(lines, None)) is not None and not first.strip(",;\t\n "):
        line += 1
    if first is None:
        return
    csv.field_size_limit(MOST_ROW_CHARACTERS)
    # Spreadsheets in much of the world save "CSV" with semicolons.
    delimiter = max(",;\t", key=first.count)
    header = next(csv.reader([first], delimiter=delimiter, skipinitialspace=True))
    named = [column.strip().lower() for column in header if column.strip()]
    if len(named) < 2 or len(set(named)) < len(named):
        raise InputError(
            f"{name}, line {line}: expected a header of distinct column names, found "
            f"{first.strip()[:60]!r}. Remove anything above it."
        )
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=", " in first)
    while True:
        place = f"{name}, line {line + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(f"{place}: {error}. Check the quotation marks.") from None
        if cells is None:
            return
        if not any(cell.strip() for cell in cells):
            continue
        fits = len(cells) == len(header)
        problem = None if fits else f"{len(cells)} cells, but the header has {len(header)}"
        if cells == header:
            problem = "the header again"
        yield Row(place, dict(zip(header, cells, strict=False)), problem, tabular=True)


def _parquet(path: Path, name: str) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
            for number, fields in enumerate(rows, start=1):
                yield Row(f"{name}, row {number}", fields)
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}") from error
