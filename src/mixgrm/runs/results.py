"""A JSON Lines results file that a repeated command may write again, and no other may."""

import hashlib
import itertools
import json
import logging
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from mixgrm.core.errors import InputError

logger = logging.getLogger(__name__)

Line = TypeVar("Line")
Write = Callable[[Mapping[str, Any]], None]


def encode_record(stamp: Mapping[str, str], record: Mapping[str, Any]) -> bytes:
    text = json.dumps({**stamp, **record}, ensure_ascii=False)
    # Some readers split lines at these too.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return f"{text}\n".encode()


@dataclass(frozen=True)
class Results:
    path: Path | None
    """None for standard output."""
    stamp: Mapping[str, str]
    """Opens every line, and so marks the file as this run's."""

    def refuse_to_shorten(self, total: int | None) -> None:
        """A trial with --limit must not replace a whole run. None allows any length."""
        existing = self._count_own_records()
        if total is not None and existing > total:
            raise InputError(
                f"{self.path} holds {existing:,} results, and --limit would leave {total:,}. "
                "Choose another file, or add --overwrite."
            )

    def _count_own_records(self) -> int:
        """Refuses a file that holds anything else."""
        if not (self.path and self.path.is_file()):
            return 0
        opening = encode_record(self.stamp, {}).removesuffix(b"}\n")
        count = 0
        with self.path.open("rb") as file:
            for line in file:
                # A kill can leave the last line torn anywhere.
                if line.strip() and not (line.startswith(opening) or opening.startswith(line)):
                    raise InputError(
                        f"{self.path} exists and holds something other than results for this "
                        "input. Choose another file, or add --overwrite."
                    )
                count += 1
        return count

    @contextmanager
    def open(self) -> Iterator[Write]:
        if self.path and (self.path.is_file() or not self.path.exists()):
            with locked(self.path), _rewritten(self.path) as put:
                yield lambda record: put(encode_record(self.stamp, record))
            return
        with self.path.open("wb") if self.path else nullcontext(sys.stdout.buffer) as stream:

            def send(record: Mapping[str, Any]) -> None:
                stream.write(encode_record(self.stamp, record))
                stream.flush()

            yield send


def read_results(path: Path, kind: type[Line], writer: str) -> Iterator[Line]:
    """A last line that a kill has torn is passed over."""
    if not (path := path.expanduser()).is_file():
        raise InputError(f"{path} is not a file.")
    adapter = TypeAdapter(kind)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            try:
                yield from [adapter.validate_json(line)] if line.strip() else []
            except ValidationError as error:
                problem = error.errors()[0]
                if number == 1 or line.endswith("\n") or problem["type"] != "json_invalid":
                    why = " ".join([*map(str, problem["loc"]), problem["msg"]])
                    raise InputError(f"{path}, line {number}: not from {writer}: {why}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file gets its name only when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def locked(path: Path) -> AbstractContextManager[object]:
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:24]
    try:
        return FileLock(Path(tempfile.gettempdir(), f"mixgrm-{name}.lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {path}.") from None


@contextmanager
def _rewritten(path: Path) -> Iterator[Callable[[bytes], None]]:
    """Lines already there stay while they match. The file is copied before any is replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        file.seek(0)
        matching = True

        def drop_the_rest(position: int) -> None:
            file.seek(position)
            if file.readline().endswith(b"\n"):
                _keep_a_copy(path)
            file.seek(file.truncate(position))

        def put(line: bytes) -> None:
            nonlocal matching
            if matching:
                position = file.tell()
                if matching := file.read(len(line)) == line:
                    return
                drop_the_rest(position)
            file.write(line)
            file.flush()

        yield put
        drop_the_rest(file.tell())


def _keep_a_copy(path: Path) -> None:
    names = (path.with_name(f"{path.name}.~{number}~") for number in itertools.count(1))
    copy = next(name for name in names if not name.exists())
    shutil.copyfile(path, copy)
    logger.info("The earlier %s is kept as %s.", path.name, copy.name)
