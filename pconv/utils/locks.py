"""File locks between processes. The kernel releases a lock when its process exits or is killed."""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pconv.errors import UserError


@contextmanager
def acquire_lock(path: Path, description: str, wait: bool = True) -> Iterator[None]:
    """Lock `path` exclusively. `description` names the protected resource in messages.

    If another process has the lock, block, or raise `UserError` if `wait` is false.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                raise UserError(f"Another process has the lock on {description}.") from None
            print(
                f"Waiting for another process to release the lock on {description}.",
                file=sys.stderr,
            )
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` for writing, and delete the temporary files of killed writers."""
    with acquire_lock(directory / ".lock", str(directory)):
        for temporary_path in directory.glob(".partial-*"):
            temporary_path.unlink()
        yield


def is_locked(directory: Path) -> bool:
    """Return whether a process has locked `directory`. This creates no file."""
    try:
        with (directory / ".lock").open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except BlockingIOError:
        return True
    return False
