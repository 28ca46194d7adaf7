"""Text for all verdicts of a scale: the warning, the captions and the notes."""

from collections import Counter
from collections.abc import Iterable

from pconv.analysis.verdicts import VERDICTS, ClaimEvaluation, Verdict
from pconv.report.text.captions import (
    ACCURACY_DEFINITION,
    AUC_DEFINITION,
    GAP_DEFINITION,
    describe_datasets,
    describe_frechet_distance,
    format_metric_names,
)
from pconv.report.text.formatting import join_nonempty, join_unique, pluralize

NO_CLAIMS_CAPTION = "This scale has no claims."
INCONCLUSIVE_DEFINITION = (
    "Inconclusive means that these runs cannot tell, not that there is no effect."
)


def _format_verdict_counts(verdict_names: Iterable[str]) -> str:
    """Return, for example, "3 supported, 9 inconclusive"."""
    counts = Counter(verdict_names)
    return ", ".join(f"{counts[name]} {name}" for name in VERDICTS if counts[name]) or "none"


def group_verdicts(evaluation: ClaimEvaluation) -> dict[str, list[Verdict]]:
    """Return the verdicts by heading. The heading of a single claim without controls is empty."""
    if evaluation.has_single_claim and not evaluation.controls:
        return {"": evaluation.claims}
    groups = {"Claims": evaluation.claims, "Controls": evaluation.controls}
    return {heading: verdicts for heading, verdicts in groups.items() if verdicts}


def _describe_failed_controls(evaluation: ClaimEvaluation) -> list[str]:
    """Return the sentences that state that the scale cannot test the paper, and why."""
    failed = [control for control in evaluation.controls if control.verdict != "supported"]
    headline = "This scale cannot test the paper."
    reason = "has no controls"
    if failed:
        names = "; ".join(f"“{control.claim}” is {control.verdict}" for control in failed)
        reason = f"not all of its controls are supported: {names}"
        if all(control.pending_run_ids for control in failed):
            headline = "This scale cannot test the paper yet."
    return [headline, f"It departs from the paper's protocol, and {reason}."]


def list_warning_sentences(evaluation: ClaimEvaluation) -> list[str]:
    """Return the warning with which every verdict file starts.

    It is empty unless the scale cannot test the paper or the results are interim.
    """
    sentences = []
    if not evaluation.can_test_paper:
        sentences += _describe_failed_controls(evaluation)
    if pending_ids := evaluation.pending_run_ids:
        runs = pluralize(len(pending_ids), "more run")
        if len(evaluation.verdicts) == 1:
            sentences.append(f"Interim: the claim waits for {runs}, so its verdict may change.")
        else:
            sentences.append(f"Interim: the claims wait for {runs}, so any verdict may change.")
    return sentences


def _summarize_setup(evaluation: ClaimEvaluation) -> str:
    """Return one sentence: the scale, its metric, and whether it follows the paper's protocol."""
    cells = evaluation.evaluated_cells
    clauses = [f"is scored by {format_metric_names(cells)}"] if cells else []
    if not evaluation.study_title:
        relation = "departs from" if evaluation.deviates_from_paper else "keeps the settings of"
        clauses.append(f"{relation} the paper's protocol")
    return f"The {evaluation.scale} scale {', and '.join(clauses)}." if clauses else ""


def _describe_setup(evaluation: ClaimEvaluation) -> str:
    """Describe the scale, its datasets and its metric."""
    description = f"Scale: {evaluation.scale}."
    if cells := evaluation.evaluated_cells:
        metrics = join_unique(map(describe_frechet_distance, cells))
        description += f" Data: {describe_datasets(cells)}. Metric: {metrics}, lower is better."
    return description


def _describe_two_sided_metrics(evaluation: ClaimEvaluation) -> str:
    """Define the memorization metrics that the claims use, and say how they are compared."""
    keys = {verdict.definition.metric.removesuffix("_perturbed") for verdict in evaluation.verdicts}
    sentences = []
    if keys & {"gap", "train_accuracy", "heldout_accuracy"}:
        sentences.append(ACCURACY_DEFINITION)
    if "gap" in keys:
        sentences += [GAP_DEFINITION, "Two gaps are compared by their distance from 0."]
    if "auc" in keys:
        sentences += [AUC_DEFINITION, "Two AUCs are compared by their distance from 0.5."]
    return " ".join(sentences)


def format_verdicts_note(evaluation: ClaimEvaluation) -> str:
    if not evaluation.verdicts:
        return _describe_setup(evaluation)
    if len(evaluation.verdicts) == 1:
        correction = "The interval is Welch's, and the claim is tested at 5%."
    else:
        claims = pluralize(sum(claim.is_testable for claim in evaluation.claims), "claim")
        controls = "; controls are tested one by one" if evaluation.controls else ""
        correction = (
            "Intervals are Welch's, and are not corrected. Verdicts are tested at 5%, with Holm's "
            f"correction for {claims}{controls}."
        )
    sentences = [
        _describe_setup(evaluation),
        "For “A beats B”, the effect is the percentage by which A's score differs from B's or, "
        "where another measure is named, A's value minus B's. Seeds are counted per compared cell.",
        _describe_two_sided_metrics(evaluation),
        correction,
    ]
    if any(len(verdict.comparisons) > 1 for verdict in evaluation.verdicts):
        sentences.append("A claim is tested on the mean of the comparisons beneath it.")
    if any(verdict.verdict == "inconclusive" for verdict in evaluation.verdicts):
        sentences.append(INCONCLUSIVE_DEFINITION)
    return join_nonempty(sentences)


def format_verdicts_caption(evaluation: ClaimEvaluation) -> str:
    if not evaluation.claims:
        summary = NO_CLAIMS_CAPTION
    elif evaluation.has_single_claim:
        summary = f"The verdict on the claim: {evaluation.claims[0].verdict}."
    else:
        counts = _format_verdict_counts(claim.verdict for claim in evaluation.claims)
        summary = f"The verdicts on the claims: {counts}."
    return join_nonempty([summary, _summarize_setup(evaluation)])


def format_comparisons_caption(evaluation: ClaimEvaluation) -> str:
    verdict_names = [comparison.verdict for comparison in evaluation.comparisons]
    if not evaluation.verdicts:
        summary = NO_CLAIMS_CAPTION
    elif len(verdict_names) == 1:
        summary = f"The claim's comparison, in the metric's own units: {verdict_names[0]}."
    else:
        possessive = "claim's" if len(evaluation.verdicts) == 1 else "claims'"
        counts = _format_verdict_counts(verdict_names)
        summary = f"The {possessive} comparisons, one by one: {counts}."
    return join_nonempty([summary, _summarize_setup(evaluation)])


def format_comparisons_note(evaluation: ClaimEvaluation) -> str:
    if not evaluation.verdicts:
        return _describe_setup(evaluation)
    sentences = [
        _describe_setup(evaluation),
        "Differences are in that metric, unless a claim names another, with Welch intervals over "
        "seeds.",
        _describe_two_sided_metrics(evaluation),
        "A verdict needs the whole interval on one side. Few seeds resolve only large differences, "
        "so inconclusive is no evidence that there is none.",
    ]
    test_count = sum(comparison.verdict != "not run" for comparison in evaluation.comparisons)
    if test_count > 1:
        sentences.append(
            f"Intervals are not corrected for their number: with no true differences, {test_count} "
            f"comparisons would still give {test_count / 20:.1f} verdicts on average."
        )
    return join_nonempty(sentences)
