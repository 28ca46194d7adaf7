"""Text for a single verdict or comparison: its title, effect, interval and footnote."""

from pconv.analysis.comparisons import Comparison
from pconv.analysis.named_metrics import NamedMetric
from pconv.analysis.verdicts import TARGET_EFFECT_SIZE, Verdict
from pconv.config.metrics import METRICS, SCORE_KEYS
from pconv.report.text.formatting import (
    MISSING_VALUE,
    format_image_counts,
    format_interval,
    format_sentence,
    format_signed,
    join_nonempty,
    join_with_conjunction,
    pluralize,
)

PERCENT_DIGITS = 1


def describe_data(verdict: Verdict) -> str:
    """Return the data that a claim covers, such as "CIFAR-10; 250 or 1,000 images", or ""."""
    titles = [result.cell.dataset_title for results in verdict.compared_cells for result in results]
    if not titles:
        return ""
    description = join_with_conjunction(titles, "and")
    if len(set(titles)) == 1 and verdict.runs:
        description += f"; {format_image_counts(verdict.runs)}"
    return description


def format_title(verdict: Verdict) -> str:
    """Return the claim, followed by the data that it covers."""
    data = describe_data(verdict)
    return f"{verdict.claim} ({data})" if data else verdict.claim


def format_seed_counts(verdict: Verdict) -> str:
    """Return the numbers of finished seeds of the compared cells, such as "4 or 10"."""
    counts = sorted(len(result.runs) for results in verdict.compared_cells for result in results)
    return join_with_conjunction(map(str, counts), "or") if counts else MISSING_VALUE


def describe_direction(verdict: Verdict) -> str:
    """Return "better" or "worse" if the effect is on a score and its interval excludes 0."""
    key = verdict.definition.metric
    if key not in SCORE_KEYS or not (verdict.high < 0 or verdict.low > 0):
        return ""
    is_lower_better = METRICS[key].ideal == 0
    return "better" if (verdict.effect < 0) == is_lower_better else "worse"


def _get_effect_metric(verdict: Verdict) -> NamedMetric | None:
    """Return the metric whose unit the effect has, or None if it is a percentage or missing."""
    if verdict.unit or not verdict.pooled:
        return None
    return verdict.comparisons[0].named_metric


def get_effect_title(verdict: Verdict) -> str:
    """Return the title of the effect's metric, such as "AUC", or "" if it is a percentage."""
    metric = _get_effect_metric(verdict)
    return metric.title if metric else ""


def _get_effect_digits(verdict: Verdict) -> int:
    metric = _get_effect_metric(verdict)
    return metric.digits if metric else PERCENT_DIGITS


def format_effect_value(verdict: Verdict, value: float) -> str:
    """Format `value`, which has the unit of the verdict's effect."""
    return format_signed(value, _get_effect_digits(verdict), verdict.unit)


def format_effect(verdict: Verdict) -> str:
    """Return, for example, "−12.3%" or "+0.042 (AUC)"."""
    value = format_effect_value(verdict, verdict.effect)
    title = get_effect_title(verdict)
    return f"{value} ({title})" if title else value


def format_effect_interval(verdict: Verdict) -> str:
    return format_interval(verdict.low, verdict.high, _get_effect_digits(verdict), verdict.unit)


def _describe_excluded_effects(verdict: Verdict) -> str:
    """Describe the effects that the interval of an inconclusive claim excludes."""
    below = f"below {format_effect_value(verdict, verdict.low)}"
    above = f"above {format_effect_value(verdict, verdict.high)}"
    if verdict.expect == "alike" or verdict.low <= 0 <= verdict.high:
        return f"the interval rules out an effect {below} or {above}"
    return (
        f"the interval rules out an effect {above if verdict.low > 0 else below}. It also "
        "excludes 0, but the effect is not significant after Holm's correction"
    )


def _describe_required_seeds(verdict: Verdict) -> str:
    if not verdict.contrast or not verdict.seeds_needed:
        return ""
    if verdict.expect == "alike":
        goal = f"show equivalence within {100 * verdict.contrast.claim.margin:g}%"
    else:
        goal = f"detect an effect of {TARGET_EFFECT_SIZE:.0%}"
    return f"about {pluralize(verdict.seeds_needed, 'seed')} per cell would {goal}"


def _describe_conclusive_comparisons(verdict: Verdict) -> str:
    """List the conclusive comparisons of an inconclusive claim, which its mean effect conceals."""
    descriptions = [
        f"{comparison.label} is {comparison.verdict}"
        for comparison in verdict.comparisons
        if comparison.verdict in ("supported", "contradicted")
    ]
    if not descriptions or verdict.pooled < 2:
        return ""
    return f"taken one by one, {'; '.join(descriptions)}"


def _describe_inconclusive_comparisons(verdict: Verdict) -> str:
    """Count the comparisons of a supported claim that are individually inconclusive."""
    count = sum(comparison.verdict == "inconclusive" for comparison in verdict.comparisons)
    if not count:
        return ""
    return (
        f"it holds on average. Taken one by one, {count} of its {len(verdict.comparisons)} "
        f"comparisons {'is' if count == 1 else 'are'} inconclusive"
    )


def _describe_pending_runs(run_ids: set[str]) -> str:
    return f"interim, with {pluralize(len(run_ids), 'run')} to come"


def format_verdict_footnote(verdict: Verdict) -> str:
    """Return a verdict's reason, the effects that it excludes, and what is still missing."""
    clauses = [verdict.reason]
    if verdict.verdict == "inconclusive" and verdict.has_interval:
        clauses.append(_describe_excluded_effects(verdict))
        clauses.append(_describe_required_seeds(verdict))
        clauses.append(_describe_conclusive_comparisons(verdict))
    if verdict.verdict == "supported":
        clauses.append(_describe_inconclusive_comparisons(verdict))
    comparison_count = len(verdict.comparisons)
    if 0 < verdict.pooled < comparison_count:
        clauses.append(
            f"the effect rests on {verdict.pooled} of its {comparison_count} comparisons"
        )
    if verdict.interim:
        clauses.append(_describe_pending_runs(verdict.pending_run_ids))
    return join_nonempty(map(format_sentence, clauses))


def _get_difference_digits(comparison: Comparison) -> int:
    return comparison.named_metric.digits if comparison.named_metric else 0


def format_difference(comparison: Comparison) -> str:
    return format_signed(comparison.difference, _get_difference_digits(comparison))


def format_difference_interval(comparison: Comparison) -> str:
    return format_interval(comparison.low, comparison.high, _get_difference_digits(comparison))


def format_comparison_reason(comparison: Comparison) -> str:
    clauses = [comparison.reason]
    if comparison.is_interim:
        clauses.append(_describe_pending_runs(comparison.pending_run_ids))
    return join_nonempty(clauses, "; ")


def format_comparison_footnote(comparison: Comparison) -> str:
    clauses = [format_comparison_reason(comparison)]
    if comparison.published:
        clauses.append(f"published: {comparison.published} ({comparison.source})")
    return format_sentence(join_nonempty(clauses, "; "))
