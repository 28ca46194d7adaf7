"""The sentences of a table's note on runs that were not all produced in the same way."""

from collections import Counter
from collections.abc import Callable, Iterable

from pconv.analysis.results import RunResult, TableResults
from pconv.records.run_info import TrainingAttempt
from pconv.report.text.formatting import join_with_conjunction, pluralize
from pconv.utils.provenance import DIRTY_SUFFIX

MAX_LISTED_RUN_IDS = 3


def _list_distinct_runs(runs: Iterable[RunResult]) -> list[RunResult]:
    """Cells that differ only in their evaluation settings share their runs."""
    return list({run.run_info.id: run for run in runs}.values())


def _describe_mixed_values(
    results: TableResults, subject: str, get_value: Callable[[TrainingAttempt], str]
) -> str:
    """Return a sentence if `get_value` differs between the training attempts of `results`."""

    def count_runs_by_value(runs: list[RunResult]) -> Counter[str]:
        return Counter(
            value
            for run in _list_distinct_runs(runs)
            for value in set(map(get_value, run.run_info.starts))
        )

    run_counts = count_runs_by_value(results.runs)
    if len(run_counts) < 2:
        return ""
    mixed_count = sum(len(count_runs_by_value(cell.runs)) > 1 for cell in results.cell_results)
    scope = f"within {pluralize(mixed_count, 'cell')}" if mixed_count else "between cells"
    values = (f"{value} ({pluralize(count, 'run')})" for value, count in sorted(run_counts.items()))
    return f"{subject} differ {scope}: {join_with_conjunction(values, 'and')}."


def _format_run_ids(runs: list[RunResult]) -> str:
    """Return, for example, "5 runs (0a, 1b, 2c, ...)"."""
    run_ids = [run.run_info.id for run in runs[:MAX_LISTED_RUN_IDS]]
    if len(runs) > MAX_LISTED_RUN_IDS:
        run_ids.append("...")
    return f"{pluralize(len(runs), 'run')} ({', '.join(run_ids)})"


def _has_dirty_commit(run: RunResult) -> bool:
    return any((attempt.commit or "").endswith(DIRTY_SUFFIX) for attempt in run.run_info.starts)


def describe_provenance(results: TableResults) -> list[str]:
    """Return a sentence each for mixed devices, mixed torch versions, uncommitted changes to
    pconv, and runs with several records."""
    sentences = [
        _describe_mixed_values(results, "Devices", lambda attempt: attempt.device),
        _describe_mixed_values(
            results, "Versions of torch", lambda attempt: attempt.libraries.get("torch", "unknown")
        ),
    ]
    if dirty_runs := _list_distinct_runs(filter(_has_dirty_commit, results.runs)):
        sentences.append(f"pconv had uncommitted changes in {_format_run_ids(dirty_runs)}.")
    if duplicated_runs := _list_distinct_runs(run for run in results.runs if run.record_count > 1):
        sentences.append(
            f"There is more than one record of {_format_run_ids(duplicated_runs)}; the earliest "
            "training is used, regardless of its score."
        )
    return [sentence for sentence in sentences if sentence]
