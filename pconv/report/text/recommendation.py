"""Whether to use PConv, from the verdicts on the main claim and on the follow-up's claims."""

from collections import defaultdict

from pconv.analysis.baselines import CONV, DROPOUT, get_claimed_baseline
from pconv.analysis.verdicts import ClaimEvaluation, Verdict
from pconv.report.text.formatting import format_image_counts, join_with_conjunction

QUESTION = "Should you use PConv?"
OUTCOME_PHRASES = {
    "supported": "beat {}",
    "mixed": "beat {} on average (not in each comparison)",
    "contradicted": "was worse than {}",
    "inconclusive": "was not shown to beat {}",
}

# The (baseline, verdict) pairs of the comparisons under the same conditions.
Outcomes = list[tuple[str, str]]


def describe_conditions(verdict: Verdict, main: Verdict) -> str:
    """Return, for example, "250 images at λ_R = 0.1", with the iterations if `main`'s differ."""
    runs = [run for pconv_result, _ in verdict.compared_cells for run in pconv_result.runs]
    ratios = sorted({run.spec.run.layer.ratio for run in runs})
    text = f"{format_image_counts(runs)} at λ_R = {ratios[0]}"
    if len(ratios) > 1:
        text += f" to {ratios[-1]}"
    iterations = sorted({run.spec.run.train.iterations for run in runs})
    if iterations != [main.compared_cells[0][0].spec.run.train.iterations]:
        text += f" with {join_with_conjunction(map('{:,}'.format, iterations), 'or')} iterations"
    return text


def _group_outcomes(evaluation: ClaimEvaluation) -> dict[str, Outcomes]:
    """Return the outcomes of the main claim and of a finished follow-up, by their conditions."""
    main, followup = evaluation.claims[0], evaluation.followup
    verdicts = [main]
    if main.verdict != "contradicted":
        verdicts += main.list_contradicted_parts()
    if followup and not followup.pending_run_ids:
        verdicts += [verdict for verdict in followup.claims if verdict.verdict in OUTCOME_PHRASES]
    groups: dict[str, Outcomes] = defaultdict(list)
    for verdict in verdicts:
        if baseline := get_claimed_baseline(verdict):
            groups[describe_conditions(verdict, main)].append((baseline, verdict.verdict))
    return groups


def _describe_outcomes(conditions: str, outcomes: Outcomes) -> str:
    phrases = [OUTCOME_PHRASES[verdict].format(baseline) for baseline, verdict in outcomes]
    conjunction = ", but " if {verdict for _, verdict in outcomes} > {"supported"} else " and "
    return f"On {conditions}, it {conjunction.join(dict.fromkeys(phrases))}."


def _select_advice(groups: dict[str, Outcomes]) -> str:
    conv_verdicts = {
        verdict
        for outcomes in groups.values()
        for baseline, verdict in outcomes
        if baseline == CONV
    }
    wins = [conditions for conditions in groups if (CONV, "supported") in groups[conditions]]
    if not wins:
        return "No." if conv_verdicts == {"contradicted"} else "Not by default."
    if conv_verdicts == {"supported"}:
        advice = "Yes, with these settings"
    else:
        advice = f"Only with settings like {', or '.join(wins)}"
    has_dropout_alternative = any(
        (DROPOUT, verdict) in groups[conditions]
        for conditions in wins
        for verdict in ("inconclusive", "contradicted")
    )
    return f"{advice}, and try Dropout2d first." if has_dropout_alternative else f"{advice}."


def recommend_layer(evaluation: ClaimEvaluation) -> tuple[str, str]:
    """Return the advice and its reasons. The main claim must be that PConv beats Conv."""
    if evaluation.claims[0].pending_run_ids or not evaluation.can_test_paper:
        return f"{QUESTION} These runs cannot tell.", ""
    groups, followup = _group_outcomes(evaluation), evaluation.followup
    sentences = [_describe_outcomes(*group) for group in groups.items()]
    if followup and followup.pending_run_ids:
        sentences.append("A gain with other settings is unconfirmed until the follow-up finishes.")
    if followup and evaluation.deviates_from_paper:
        sentences.append(
            "For larger GANs, the evidence is missing. If you have a GPU, run the scale “core”, "
            "commit its records and open a pull request."
        )
    return f"{QUESTION} {_select_advice(groups)}", " ".join(sentences)
