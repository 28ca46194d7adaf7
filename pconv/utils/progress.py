"""Progress with the remaining time: a bar on a terminal, or periodic lines in a log."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

from pconv.utils.formatting import format_duration

LOG_INTERVAL_SECONDS = 10


@contextmanager
def show_progress(description: str, total: int, start: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the progress, from `start` to `total`, by a step count."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    start_time = last_log_time = time.monotonic()
    completed = start
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total, completed=start)

        def advance_progress(step_count: int) -> None:
            nonlocal completed, last_log_time
            completed += step_count
            now = time.monotonic()
            remaining_seconds = (now - start_time) / (completed - start) * (total - completed)
            remaining_time = format_duration(remaining_seconds)
            line = f"{description}: {completed:,} of {total:,}, {remaining_time} left"
            bar.update(task, completed=completed, description=line)
            if not console.is_terminal and now - last_log_time > LOG_INTERVAL_SECONDS:
                console.out(line, highlight=False)
                last_log_time = now

        yield advance_progress


def track_progress[Chunk: Sized](
    description: str, total: int, chunks: Iterable[Chunk]
) -> Iterator[Chunk]:
    """Yield `chunks`, and show how many of their `total` rows have been consumed."""
    with show_progress(description, total) as advance_progress:
        for chunk in chunks:
            yield chunk
            advance_progress(len(chunk))
