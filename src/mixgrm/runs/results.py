"""A JSON Lines results file that a repeated command may write again, and no other may."""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mixgrm.core.errors import InputError

Write = Callable[[Mapping[str, Any]], None]


def encode_record(stamp: Mapping[str, str], record: Mapping[str, Any]) -> bytes:
    text = json.dumps({**stamp, **record}, ensure_ascii=False)
    # Some readers split lines at these too.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return f"{text}\n".encode()


def count_own_records(path: Path, stamp: Mapping[str, str]) -> int:
    """Refuses a file that holds anything but records opening with `stamp`."""
    opening = encode_record(stamp, {}).removesuffix(b"}\n")
    count = 0
    with path.open("rb") as file:
        for line in file:
            # A kill can leave the last line torn anywhere.
            if line.strip() and not (line.startswith(opening) or opening.startswith(line)):
                raise InputError(
                    f"{path} exists and holds something other than results for this input. "
                    "Choose another file, or add --overwrite."
                )
            count += 1
    return count


@contextmanager
def open_results(path: Path | None, stamp: Mapping[str, str]) -> Iterator[Write]:
    """Without a path, records go to standard output."""
    if path and (path.is_file() or not path.exists()):
        with _results_file(path, stamp) as write:
            yield write
        return
    with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:

        def send(record: Mapping[str, Any]) -> None:
            stream.write(encode_record(stamp, record))
            stream.flush()

        yield send


@contextmanager
def _results_file(path: Path, stamp: Mapping[str, str]) -> Iterator[Write]:
    """Lines already there stay while they match, so a rerun that stops early loses none."""
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:24]
    try:
        lock = FileLock(Path(tempfile.gettempdir(), f"mixgrm-{name}.lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {path}.") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock, path.open("a+b") as file:
        file.seek(0)
        matching = True

        def write(record: Mapping[str, Any]) -> None:
            nonlocal matching
            line = encode_record(stamp, record)
            if matching:
                position = file.tell()
                if file.read(len(line)) == line:
                    return
                matching = False
                file.seek(file.truncate(position))
            file.write(line)
            file.flush()

        yield write
        file.truncate()
