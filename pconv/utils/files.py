"""Atomic file writes, so that a kill or a full disk never leaves a truncated file, and JSON I/O."""

import json
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pconv.errors import CorruptFileError, UserError

MAX_JSON_DEPTH = 100
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def fsync_path(path: Path) -> None:
    """Flush a file or directory to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and delete it on exit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary_path
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write() sets no filename
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` only if the block succeeds."""
    with _reserve_temporary_path(path) as temporary_path:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(path)


def _encode(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_file(path: Path, content: str | bytes) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(_encode(content))


@contextmanager
def _defer_stop_signals() -> Iterator[None]:
    """Deliver `STOP_SIGNALS` after the block. A signal mask would cover only the calling thread."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in STOP_SIGNALS
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def write_file_group(contents: Mapping[Path, str | bytes]) -> None:
    """Replace all files or, after a failed write or an interruption, none. Main thread only."""
    with ExitStack() as stack:
        temporary_paths = {}
        for path, content in contents.items():
            temporary_paths[path] = stack.enter_context(_reserve_temporary_path(path))
            temporary_paths[path].write_bytes(_encode(content))
            fsync_path(temporary_paths[path])
        with _defer_stop_signals():
            for path, temporary_path in temporary_paths.items():
                temporary_path.replace(path)


def write_json(path: Path, value: Any) -> bool:
    """Write `value` unless the file already has that content. Return whether the file changed."""
    content = (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
    if path.exists() and path.read_bytes() == content:
        return False
    write_file(path, content)
    return True


def _exceeds_max_depth(value: Any) -> bool:
    values: list[Any] = [[value]]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = (item.values() if isinstance(item, dict) else item for item in values)
        values = [item for items in containers for item in items if isinstance(item, dict | list)]
    return bool(values)


def parse_json(content: bytes) -> Any:
    """Raise ValueError if `content` is not JSON, or is nested deeper than `MAX_JSON_DEPTH`."""
    with suppress(RecursionError):
        value = json.loads(content)
        bracket_count = content.count(b"[") + content.count(b"{")  # an upper bound on the depth
        if bracket_count <= MAX_JSON_DEPTH or not _exceeds_max_depth(value):
            return value
    raise ValueError(f"its nesting exceeds the maximum of {MAX_JSON_DEPTH} levels")


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes())
    except ValueError as error:
        raise CorruptFileError(f"{path} is corrupt: {error}") from None


def is_valid_json_file(path: Path) -> bool:
    """Return whether `path` exists and parses as JSON, which a truncated file does not."""
    try:
        read_json(path)
    except (FileNotFoundError, CorruptFileError):
        return False
    return True


def check_format_version(content: Any, max_version: int, path: Path) -> None:
    """Raise unless `content`, read from `path`, has a `format` of at most `max_version`."""
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise UserError(f"{path} was not written by pconv: it has no integer `format` key.")
    if content["format"] > max_version:
        raise UserError(
            f"{path} was written by a later version of pconv: its format is {content['format']}, "
            f"and this version reads formats up to {max_version}. Upgrade pconv."
        )
