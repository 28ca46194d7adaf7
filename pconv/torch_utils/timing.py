"""Wall-clock timing of work that may run asynchronously on a GPU."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch


def _synchronize_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()


def measure_seconds(function: Callable[[], object], minimum_seconds: float) -> float:
    """Return the mean duration of a call, over calls that take `minimum_seconds` in total."""
    _synchronize_gpu()
    call_count, start_time = 0, time.perf_counter()
    while not call_count or time.perf_counter() - start_time < minimum_seconds:
        function()
        call_count += 1
        if call_count % 4 == 0:  # bounds the work that is queued when the loop ends
            _synchronize_gpu()
    _synchronize_gpu()
    return (time.perf_counter() - start_time) / call_count


def measure_in_turns[Key](
    functions: Mapping[Key, Callable[[], object]], round_count: int, turn_seconds: float
) -> dict[Key, float]:
    """Return each function's median seconds per call. The functions take turns, so that load
    from other processes affects all of them equally."""
    rounds = [
        {key: measure_seconds(function, turn_seconds) for key, function in functions.items()}
        for _ in range(round_count)
    ]
    return {key: median(seconds[key] for seconds in rounds) for key in functions}
