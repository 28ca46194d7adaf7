"""The answer to a scale's question: the text with which answer.md and report.html start.

Every sentence follows from the verdicts, except for the scale's `preregistration`.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from pconv.analysis import baselines
from pconv.analysis.contrasts import ComparedCells
from pconv.analysis.effects import Effect, estimate_percent_change
from pconv.analysis.results import CellResult, list_runs
from pconv.analysis.verdicts import ClaimEvaluation, Verdict
from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.report.text import verdict_details
from pconv.report.text.captions import describe_best_cell, describe_datasets
from pconv.report.text.formatting import (
    format_image_counts,
    format_sentence,
    join_nonempty,
    join_unique,
    join_with_conjunction,
    pluralize,
)
from pconv.report.text.recommendation import describe_conditions, recommend_layer
from pconv.report.text.verdict_summary import (
    INCONCLUSIVE_DEFINITION,
    NO_CLAIMS_CAPTION,
    list_warning_sentences,
)

DROPOUT_DEFINITION = (
    "SDrop is channel dropout without rescaling, and rescaled SDrop is torch's Dropout2d."
)


@dataclass(frozen=True)
class Paragraph:
    summary: str  # printed first, in bold
    text: str = ""
    items: list[str] = field(default_factory=list)  # a list below the text


@dataclass(frozen=True)
class Answer:
    title: str
    warning: str
    paragraphs: list[Paragraph]


def _format_change(percent: float) -> str:
    """Return a change of a Fréchet distance, such as "5.2% worse"."""
    return f"{abs(percent):.1f}% {'better' if percent < 0 else 'worse'}"


def _format_interval(effect: Effect) -> str:
    """Return "(6.9% better to 6.3% worse)" or, if both bounds have one sign, "(2.1% to 6.3%)"."""
    if effect.low < 0 <= effect.high:
        return f"({_format_change(effect.low)} to {_format_change(effect.high)})"
    nearest, farthest = sorted([abs(effect.low), abs(effect.high)])
    return f"({nearest:.1f}% to {farthest:.1f}%)"


def _format_effect(effect: Effect) -> str:
    return f"{_format_change(effect.value)} {_format_interval(effect)}"


def _describe_effect(verdict: Verdict) -> str:
    """Return a verdict's effect with its interval, or the reason why it has none."""
    if not verdict.has_interval:
        return verdict.reason
    if verdict.unit:
        text = _format_effect(Effect(verdict.effect, verdict.low, verdict.high))
    else:
        effect = verdict_details.format_effect(verdict)
        text = f"{effect}, interval {verdict_details.format_effect_interval(verdict)}"
    return f"{text}, as the mean of {verdict.pooled} comparisons" if verdict.pooled > 1 else text


def _list_verdicts(evaluation: ClaimEvaluation) -> list[str]:
    return [
        f"{'Control: ' if verdict.control else ''}“{verdict.claim}” is {verdict.verdict}: "
        f"{_describe_effect(verdict)}."
        for verdict in evaluation.claims + evaluation.controls
    ]


def _describe_main_claim(evaluation: ClaimEvaluation) -> Paragraph:
    """The main claim is the first one that is not a control."""
    main = evaluation.claims[0]
    subject = join_nonempty(
        [
            "The preregistered" if evaluation.preregistration else "The",
            "claim" if evaluation.has_single_claim else "main claim",
        ]
    )
    effect = _describe_effect(main)
    sentences = [f"The effect is {effect}." if main.has_interval else format_sentence(effect)]
    for part in main.list_contradicted_parts():
        sentences.append(f"For {part.comparisons[0].title}, it is {_describe_effect(part)}.")
    return Paragraph(f"{subject}, “{main.claim}”, is {main.verdict}.", join_nonempty(sentences))


def _describe_claims(evaluation: ClaimEvaluation) -> Paragraph:
    """Describe each claim, without assuming what it is about."""
    sentences = []
    if any(verdict.has_interval for verdict in evaluation.verdicts):
        metrics = join_unique(verdict.metric for verdict in evaluation.verdicts)
        sentences.append(f"Effects are in {metrics}, with 95% intervals over seeds.")
    if any(verdict.verdict == "inconclusive" for verdict in evaluation.verdicts):
        sentences.append(INCONCLUSIVE_DEFINITION)
    sentences.append(_define_baselines(evaluation))
    if evaluation.has_single_claim and not evaluation.controls:
        paragraph = _describe_main_claim(evaluation)
        return replace(paragraph, text=join_nonempty([paragraph.text, *sentences]))
    return Paragraph("The verdicts.", join_nonempty(sentences), _list_verdicts(evaluation))


def _describe_caveats(evaluation: ClaimEvaluation) -> Paragraph:
    summary = "The layer is our assumption"
    sentences = [
        "We take PConv to be a discriminator convolution that randomly scales a fraction λ_R of "
        "its input channels. We did not have the section of the paper that defines it, and no "
        "code is public."
    ]
    cells = evaluation.evaluated_cells
    min_paper_size = min(protocol.size for protocol in PAPER_PROTOCOLS.values())
    is_small = all(cell.specs[0].run.data.size < min_paper_size for cell in cells)
    if evaluation.deviates_from_paper or (evaluation.followup_of and is_small):
        summary += ", and the scale is small" if is_small else ", and the protocol differs"
        metrics = join_unique(cell.specs[0].evaluate.get_metric_name() for cell in cells)
        if "FID" not in metrics:
            metrics += ", not FID"
        sentences.append(
            f"These runs train on {describe_datasets(cells)} and are scored by {metrics}, so they "
            "do not show whether PConv helps under the paper's protocol."
        )
    if scale := evaluation.followup_of:
        sentences.append(
            f"The report of the scale “{scale}” gives advice on using PConv, and this study is "
            "its follow-up."
        )
    sentences.append(evaluation.preregistration)
    if evaluation.deviates_from_paper and evaluation.can_test_paper:
        sentences.append(
            f"The controls are known effects, such as “{evaluation.controls[0].claim}”, and all "
            "are supported."
        )
    return Paragraph(f"{summary}.", join_nonempty(sentences))


def _estimate_effect(cell_results: ComparedCells) -> Effect | None:
    """Return the effect of a comparison, or None if it has no interval."""
    if not all(result.runs for result in cell_results):
        return None
    effect = estimate_percent_change(*cell_results)
    return None if math.isnan(effect.low) else effect


def _describe_relation(effect: Effect) -> str:
    if effect.high < 0:
        return "is better than"
    return "is worse than" if effect.low > 0 else "shows no clear difference from"


def _describe_paper_ratio(evaluation: ClaimEvaluation) -> Paragraph:
    """Describe the main claim's comparison at the paper's ratio, and then the claim."""
    main, claim = evaluation.claims[0], _describe_main_claim(evaluation)
    compared_cells = main.compared_cells
    pairs = [pair for pair in compared_cells if baselines.has_paper_layer(pair[0])]
    effect = _estimate_effect(pairs[0]) if len(pairs) == 1 else None
    if effect is None:
        return claim
    ratio = pairs[0][0].spec.run.layer.ratio
    sentences = [
        f"It is {_format_effect(effect)}.",
        "Parentheses give 95% intervals.",
        claim.summary,
    ]
    if len(compared_cells) > 1:
        sentences += [f"It covers {describe_conditions(main, main)}.", claim.text]
    return Paragraph(
        f"At the paper's ratio, λ_R = {ratio}, PConv {_describe_relation(effect)} a standard "
        f"convolution (Conv) on {format_image_counts(list_runs(pairs[0]))}.",
        join_nonempty(sentences),
    )


def _define_baselines(evaluation: ClaimEvaluation | None) -> str:
    """Return `DROPOUT_DEFINITION` if a claim compares PConv with rescaled SDrop, or else ""."""
    names = map(baselines.get_claimed_baseline, evaluation.claims if evaluation else [])
    return DROPOUT_DEFINITION if baselines.DROPOUT in names else ""


def _describe_followup(followup: ClaimEvaluation) -> Paragraph:
    """Holm's correction makes each verdict depend on all runs, so none is given until then."""
    subject = "The preregistered follow-up" if followup.preregistration else "The follow-up"
    text = join_nonempty([followup.preregistration, _define_baselines(followup)])
    if followup.pending_run_ids:
        return Paragraph(
            f"{subject} has no verdict yet.",
            join_nonempty([text, "When all runs have finished, the follow-up tests:"]),
            [f"“{verdict.claim}”" for verdict in followup.claims],
        )
    supported_count = sum(verdict.verdict == "supported" for verdict in followup.claims)
    claims = pluralize(len(followup.claims), "claim")
    return Paragraph(
        f"{subject} supports {supported_count or 'none'} of its {claims}.",
        text,
        _list_verdicts(followup),
    )


def _list_exploratory_findings(evaluation: ClaimEvaluation, main_cell: CellResult) -> list[str]:
    """Return a sentence per baseline and outcome, without the main claim's own comparison."""
    entries_by_finding: dict[str, list[str]] = defaultdict(list)
    for baseline in (baselines.CONV, baselines.DROPOUT):
        for pair in baselines.list_exploratory_pairs(evaluation, main_cell, baseline):
            has_main_data = pair[0].spec.run.data == main_cell.spec.run.data
            effect = _estimate_effect(pair)
            if effect is None or (has_main_data and baseline == baselines.CONV):
                continue
            entry = f"on {format_image_counts(pair[0].runs)}"
            if effect.low > 0 or effect.high < 0:
                entry += f" by {abs(effect.value):.1f}%"
            finding = f"PConv {_describe_relation(effect)} {baseline}"
            entries_by_finding[finding].append(f"{entry} {_format_interval(effect)}")
    return [
        f"{finding} {join_with_conjunction(entries, 'and')}."
        for finding, entries in entries_by_finding.items()
    ]


def _describe_layer(evaluation: ClaimEvaluation) -> list[Paragraph]:
    """Return the answer of a scale whose main claim is that PConv beats Conv."""
    paragraphs = [_describe_paper_ratio(evaluation)]
    if evaluation.followup:
        paragraphs.append(_describe_followup(evaluation.followup))
    paragraphs.append(Paragraph(*recommend_layer(evaluation)))
    main_cell = evaluation.claims[0].compared_cells[0][0]
    if findings := _list_exploratory_findings(evaluation, main_cell):
        summary = "Exploratory findings at the paper's ratio."
        text = "No claim of this scale tests them on their own, and the intervals are uncorrected."
        has_dropout = any(baselines.DROPOUT in finding for finding in findings)
        if has_dropout and not _define_baselines(evaluation.followup):
            text += f" {DROPOUT_DEFINITION}"
        paragraphs.append(Paragraph(summary, text, findings))
    return paragraphs


def _describe_study(evaluation: ClaimEvaluation) -> list[Paragraph]:
    """Return the answer of any other scale: its verdicts, and the best cell of each sweep."""
    paragraphs = [_describe_claims(evaluation)] if evaluation.verdicts else []
    if evaluation.followup:
        paragraphs.append(_describe_followup(evaluation.followup))
    for results in evaluation.unclaimed_results:
        if description := describe_best_cell(results):
            paragraphs.append(Paragraph(f"The table “{results.table.name}”.", description))
    return paragraphs or [Paragraph(NO_CLAIMS_CAPTION)]


def build_answer(evaluation: ClaimEvaluation) -> Answer:
    warning = " ".join(list_warning_sentences(evaluation))
    if evaluation.study_title:
        paragraphs = _describe_study(evaluation)
        if evaluation.followup_of:
            paragraphs.insert(0, _describe_caveats(evaluation))
        elif evaluation.preregistration:
            paragraphs.append(Paragraph("Preregistration.", evaluation.preregistration))
        return Answer(evaluation.study_title, warning, paragraphs)
    claims = evaluation.claims
    is_about_layer = claims and baselines.get_claimed_baseline(claims[0]) == baselines.CONV
    paragraphs = _describe_layer(evaluation) if is_about_layer else _describe_study(evaluation)
    title = f"Does PConv hold? The {evaluation.scale} scale"
    return Answer(title, warning, [_describe_caveats(evaluation), *paragraphs])
