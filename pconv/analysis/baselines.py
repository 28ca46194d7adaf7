"""Finding the comparisons of PConv with a baseline layer.

Cells are recognized by their settings, because labels and the texts of claims are user-defined.
"""

from itertools import permutations
from typing import Any

from pconv.analysis.comparisons import are_scores_comparable
from pconv.analysis.contrasts import ComparedCells
from pconv.analysis.results import CellResult
from pconv.analysis.verdicts import ClaimEvaluation, Verdict

CONV = "Conv"
DROPOUT = "rescaled SDrop"


def get_shared_settings(cell_result: CellResult) -> dict[str, Any]:
    """Return the settings of a cell, except its seed, its layer and its training set size."""
    run_config = cell_result.spec.run
    ignored = {"seed": None, "layer": None, "data": run_config.data.with_split("all")}
    return run_config.get_identity() | ignored


def has_paper_layer(cell_result: CellResult) -> bool:
    """Return whether a cell uses the default PConv, which has the paper's ratio."""
    return not cell_result.spec.run.layer.get_identity_fields()


def get_baseline_name(cell_results: ComparedCells) -> str | None:
    """Return `CONV` or `DROPOUT` if the first of two cells is PConv, and the second differs from
    it only in using that layer."""
    if len(cell_results) != 2 or not are_scores_comparable([item.cell for item in cell_results]):
        return None
    first, second = (result.spec.run for result in cell_results)
    first_settings, second_settings = map(get_shared_settings, cell_results)
    if first.layer.kind != "pconv" or first.data != second.data:
        return None
    if first_settings != second_settings:
        return None
    if second.layer.kind == "none":
        return CONV
    is_dropout = second.layer.kind == "sdrop" and second.layer.rescale
    return DROPOUT if is_dropout and second.layer.ratio == first.layer.ratio else None


def get_claimed_baseline(verdict: Verdict) -> str | None:
    """Return the baseline that the claim expects PConv to beat, or None for any other claim."""
    if verdict.definition.metric != "fd" or verdict.expect != "lower":
        return None
    names = {get_baseline_name(cell_results) for cell_results in verdict.compared_cells}
    return names.pop() if len(names) == 1 else None


def list_exploratory_pairs(
    evaluation: ClaimEvaluation, main_cell: CellResult, baseline_name: str
) -> list[ComparedCells]:
    """Return the finished comparisons of the default PConv with `baseline_name` in the tables that
    no claim refers to. They have the settings of `main_cell`, and are ordered by training set size.
    """
    pairs: dict[int, ComparedCells] = {}
    for results in evaluation.unclaimed_results:
        cell_results = [
            result
            for result in results.cell_results
            if not result.pending_run_ids
            and get_shared_settings(result) == get_shared_settings(main_cell)
            and are_scores_comparable([result.cell, main_cell.cell])
        ]
        for first, second in permutations(cell_results, 2):
            if has_paper_layer(first) and get_baseline_name([first, second]) == baseline_name:
                pairs.setdefault(first.runs[0].training_image_count, [first, second])
    return [pairs[image_count] for image_count in sorted(pairs)]
