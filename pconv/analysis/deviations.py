"""Whether a table's results deviate from the paper's protocol."""

from pconv.analysis.results import RunResult, TableResults
from pconv.config import paper_protocol


def _uses_all_of_cifar10(run: RunResult) -> bool:
    """Return whether `run` trained on every published image, which makes their order irrelevant."""
    is_published = run.unordered_digest == paper_protocol.CIFAR10_UNORDERED_DIGEST
    return is_published and run.spec.run.data.part == "all"


def find_image_deviations(runs: list[RunResult]) -> list[str]:
    """Return a description for each run whose images differ from the published CIFAR-10."""
    descriptions = (
        paper_protocol.describe_cifar10_deviation(
            run.spec.run.data, run.run_info.data_digest, run.unordered_digest
        )
        for run in runs
        if not _uses_all_of_cifar10(run)
    )
    return [description for description in descriptions if description]


def deviates_from_paper(results: TableResults) -> bool:
    """Return whether a table deviates from the paper's protocol in more than its seed count.

    A scale with its own title does not follow that protocol, so it has no deviations.
    """
    if results.table.study_title:
        return False
    if any(cell.deviations for cell in results.table.cells):
        return True
    return bool(find_image_deviations(results.runs))
