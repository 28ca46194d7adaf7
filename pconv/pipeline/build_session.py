"""The side effects of starting jobs: preflight checks, locks and spec files.

A dry run creates no session.
"""

import fcntl
import shutil
import sys
import zlib
from collections.abc import Container, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from pconv.config import paths
from pconv.evaluation.self_check import MESSAGE_PREFIX as SELF_CHECK_PREFIX
from pconv.pipeline.job_specs import JobKey, JobSpec, get_sidecar_path
from pconv.pipeline.preflight import Preflight
from pconv.utils.locks import acquire_lock


class BuildSession:
    def __init__(self, build_directory: Path, *, is_local: bool) -> None:
        self._build_directory = build_directory
        self._is_local = is_local
        self._preflight = Preflight(is_local=is_local)
        self._submitted_specs: dict[JobKey, JobSpec] = {}
        self._locked_jobs: set[JobKey] = set()
        self._locks = ExitStack()
        self._locks.enter_context(acquire_lock(build_directory / ".lock", "this build"))
        paths.LOCKS.mkdir(parents=True, exist_ok=True)
        self._job_lock_file = self._locks.enter_context((paths.LOCKS / "jobs").open("a"))

    def submit(
        self, job_specs: Mapping[JobKey, JobSpec], up_to_date_jobs: Container[JobKey] = ()
    ) -> None:
        """Check and lock the jobs that are new or whose spec has changed, and write their specs.

        `up_to_date_jobs` are not locked, since they run only if the user forces them.
        """
        changed_specs = {
            key: spec for key, spec in job_specs.items() if not self._is_submitted(key, spec)
        }
        self._preflight.check_jobs(changed_specs)
        self._lock_jobs(key for key in job_specs if key not in up_to_date_jobs)
        for key, spec in changed_specs.items():
            spec.save(key.get_sentinel_path(self._build_directory))
            paths.get_failure_path(*key).unlink(missing_ok=True)
        self._submitted_specs |= changed_specs

    def _is_submitted(self, key: JobKey, spec: JobSpec) -> bool:
        submitted_spec = self._submitted_specs.get(key)
        return submitted_spec is spec or submitted_spec == spec  # `is` avoids a slow comparison

    def _lock_jobs(self, keys: Iterable[JobKey]) -> None:
        """Exclude other builds from these jobs. Each job locks one byte of a shared file, because
        one file per job could exceed the limit on open files."""
        new_keys = set(keys) - self._locked_jobs
        for offset in sorted({zlib.crc32(repr(tuple(key)).encode()) >> 1 for key in new_keys}):
            try:
                fcntl.lockf(self._job_lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
            except (BlockingIOError, PermissionError):
                print("Waiting for another Snakemake that has the same jobs.", file=sys.stderr)
                fcntl.lockf(self._job_lock_file, fcntl.LOCK_EX, 1, offset)
        self._locked_jobs |= new_keys

    def close(self) -> None:
        """Log the cause of each failed job, release the locks, and remove the build directory."""
        for key in self._submitted_specs:
            if key.rule == "reference" and not self._is_local:
                self._log_self_check(key)
            failure_path = paths.get_failure_path(*key)
            if failure_path.exists():
                print(failure_path.read_text().replace("\n", ": ", 1), file=sys.stderr)
        self._locks.close()
        shutil.rmtree(self._build_directory, ignore_errors=True)

    def _log_self_check(self, key: JobKey) -> None:
        """Repeat a finished cluster job's FID self-check, which does not reach the console."""
        log_path = paths.LOGS / key.rule / f"{key.name}.log"
        if key.get_sentinel_path(self._build_directory).exists() and log_path.exists():
            for line in log_path.read_text(errors="replace").splitlines():
                if line.startswith(SELF_CHECK_PREFIX):
                    print(line, file=sys.stderr)


def consume_stop_flag(sentinel: Path) -> bool:
    """Return whether the job received SIGTERM, as at a time limit, and clear that flag. Such a job
    resumes if it is resubmitted."""
    flag_path = get_sidecar_path(sentinel, "stopped")
    was_stopped = flag_path.exists()
    flag_path.unlink(missing_ok=True)
    return was_stopped
