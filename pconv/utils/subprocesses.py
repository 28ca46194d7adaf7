"""Calling a function in a new Python process, which isolates crashes, hangs and CUDA state.

`multiprocessing` is not used, because its `spawn` method runs the caller's main script again.
The child process runs this module, so the imports that only the parent needs are lazy.
"""

import os
import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import subprocess
lazy import tempfile

lazy import psutil


class SubprocessError(Exception):
    """The process ended without a result. `exit_status` is None after a timeout, and negative
    after a signal."""

    def __init__(self, message: str, exit_status: int | None) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def _kill_process_tree(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def run_in_subprocess[Result](
    function: Callable[..., Result],
    *arguments: Any,
    timeout: float | None = None,
    quiet: bool = False,
    environment: Mapping[str, str] | None = None,
) -> Result:
    """Return `function(*arguments)`, or raise `SubprocessError`. The function, its arguments and
    its result must be picklable. With `quiet`, the process's output is not shown.
    `environment` contains variables to set in addition to those of this process."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "call").write_bytes(pickle.dumps((function, arguments)))
        # -P excludes the working directory, and so the study's modules, from the import path.
        command = [sys.executable, "-P", "-m", __name__, directory_name]
        with (directory / "output").open("w") as file:
            output = file if quiet else None
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(environment or {})},
            )
        try:
            exit_status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise SubprocessError(f"timed out after {timeout:g} s", None) from None
        finally:
            if process.poll() is None:
                _kill_process_tree(process.pid)
                process.wait()
        if not (directory / "result").exists():
            last_line = (directory / "output").read_text(errors="replace").strip().splitlines()[-1:]
            message = ": ".join([f"ended with exit status {exit_status}", *last_line])
            raise SubprocessError(message, exit_status)
        return pickle.loads((directory / "result").read_bytes())


def _execute_call(directory: Path) -> None:
    function, arguments = pickle.loads((directory / "call").read_bytes())
    (directory / "partial").write_bytes(pickle.dumps(function(*arguments)))
    (directory / "partial").replace(directory / "result")


if __name__ == "__main__":
    _execute_call(Path(sys.argv[1]))
