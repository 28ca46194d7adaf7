"""Stopping a build on SIGTERM or Ctrl-C, so that each training job saves a checkpoint."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from threading import Thread

lazy import psutil

from pconv.pipeline.snakemake_internals import suppress_job_reports

POLL_SECONDS = 0.2


def _is_job_command(arguments: list[str]) -> bool:
    return any(
        Path(first).name == "pconv" and second == "job" for first, second in pairwise(arguments)
    )


def _terminate_jobs() -> None:
    """Send SIGTERM once to each `pconv job` process of this build, until this process exits.

    Snakemake forwards no signal to local jobs, and may be starting one when the signal arrives. The
    jobs of users' rules are not affected, as in plain Snakemake.
    """
    terminated_processes: set[psutil.Process] = set()
    while True:
        for process in set(psutil.Process().children(recursive=True)) - terminated_processes:
            with suppress(psutil.Error):
                if _is_job_command(process.cmdline()):
                    process.terminate()
                    terminated_processes.add(process)
        time.sleep(POLL_SECONDS)


class InterruptHandler:
    """Handles the first SIGTERM or SIGINT. A second one raises `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self.signal_number: int | None = None  # of the first signal
        # If set, it ends the build after the running jobs, whose previous outputs Snakemake then
        # restores. Otherwise `KeyboardInterrupt` ends the build, and cancels its cluster jobs.
        self.stop_scheduling: Callable[[], None] | None = None

    def install(self) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, self._handle_signal)

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        if self.signal_number:
            raise KeyboardInterrupt
        self.signal_number = signal_number
        suppress_job_reports()
        Thread(target=self._stop_jobs, daemon=True).start()
        if not self.stop_scheduling:
            raise KeyboardInterrupt

    def _stop_jobs(self) -> None:
        if self.stop_scheduling:
            print("Stopping the running jobs.", file=sys.stderr)
            self.stop_scheduling()
        _terminate_jobs()

    def exit_if_interrupted(self) -> None:
        if self.signal_number:
            name = signal.Signals(self.signal_number).name
            print(f"Interrupted by {name}. Run the same command to resume.", file=sys.stderr)
            raise SystemExit(128 + self.signal_number)
