"""Timing a reader on one core, with its source evicted from the page cache."""

import os
import resource
from pathlib import Path

from benchmarks.timing import TimedCommand, make_pconv_command, time_commands
from pconv.data.file_tree import walk_files


def make_subset_command(study: Path, settings: str) -> TimedCommand:
    """Add a dataset with these YAML `settings`, and return the command of its DVC stage."""
    params_path = study / "params/datasets.yaml"
    name = f"timed{params_path.stat().st_size}"  # Unique, because each call extends the file.
    params_path.write_text(f"{params_path.read_text()}  {name}: {{{settings}, parts: false}}\n")
    command = make_pconv_command("job", "subset")
    command.environment = {"DVC_STAGE": f"subset@{name}"}
    return command


def evict_from_page_cache(source: Path) -> None:
    os.sync()  # The kernel does not evict dirty pages.
    paths = [path for _, path in walk_files(source)] if source.is_dir() else [str(source)]
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_with_cold_cache(study: Path, implementation: TimedCommand, source: Path) -> float:
    """Run `implementation` once, and return the CPU seconds of all its processes."""
    evict_from_page_cache(source)
    core = max(os.sched_getaffinity(0))
    implementation.command = ["taskset", "-c", core, *implementation.command]
    start_cpu_seconds = _get_child_cpu_seconds()
    time_commands(study, [implementation], round_count=1)
    return _get_child_cpu_seconds() - start_cpu_seconds
