"""A table's caption and note.

The caption states the scale, the metric and, unless the scale has its own title, whether the
protocol is the paper's. The note has the details.
"""

from collections.abc import Iterable

from pconv.analysis.deviations import deviates_from_paper
from pconv.analysis.effects import find_best_cell
from pconv.analysis.named_metrics import get_named_metric
from pconv.analysis.results import TableResults
from pconv.config.claims import Published
from pconv.config.metrics import METRICS
from pconv.config.schema import EvaluationConfig
from pconv.config.tables import Cell, ResolvedTable
from pconv.report.text.deviations import (
    describe_cell_groups,
    describe_deviations,
    describe_setting_deviations,
    format_seed_counts,
)
from pconv.report.text.formatting import format_image_counts, join_nonempty, join_unique
from pconv.report.text.protocol import describe_settings, format_protocol_status
from pconv.report.text.provenance import describe_provenance

# The prefixes of the settings that affect a network table.
NETWORK_KEY_PREFIXES = ("network", "layer", "data.size", "data.reader")
RESIZE_DESCRIPTIONS = {
    "clean": "clean-fid's clean resize",
    "tensorflow": "TensorFlow 1's resize",
    "bilinear": "torch's bilinear resize",
}
REFERENCE_TEMPLATES = {
    "all": "all {:,} images of the dataset",
    "part": "the {:,} images trained on",
    "reserve": "{:,} reserved images that no run saw",
}

GAP_DEFINITION = (
    "The gap is the discriminator's accuracy on training images minus that on held-out images, in "
    "percentage points."
)
AUC_DEFINITION = (
    "The AUC is the probability that the discriminator scores a training image above a held-out "
    "one; 0.5 means no memorization."
)
ACCURACY_DEFINITION = (
    "Accuracy is the share of real images that the discriminator scores above 0, with its "
    "perturbation off or, where marked, on."
)


def describe_datasets(cells: Iterable[Cell]) -> str:
    descriptions = []
    for cell in cells:
        details = f"{cell.specs[0].run.data.size} px"
        if cell.replaced_dataset:
            details += f", standing in for {cell.replaced_dataset}"
        descriptions.append(f"{cell.dataset_title} ({details})")
    return join_unique(descriptions, "; ")


def describe_frechet_distance(cell: Cell) -> str:
    """Return the name of the cell's Fréchet distance, with its extractor and resize method."""
    config = cell.specs[0].evaluate
    resize = RESIZE_DESCRIPTIONS[config.resize]
    if config.extractor == "inception":
        return f"FID (2015-12-05 Inception, {resize})"
    extractor = "a seeded random network" if config.extractor == "random" else config.extractor
    if "size" in config.get_feature_fields():
        extractor += f" at {config.size} px"
    definition = f"the Fréchet distance on features of {extractor}, which is not FID; {resize}"
    return f"{config.get_metric_name()} ({definition})"


def _format_metric_name(config: EvaluationConfig, key: str) -> str:
    details = RESIZE_DESCRIPTIONS[config.resize]
    if key == "fd" and config.extractor != "inception":
        details = f"not FID; {details}"
    return f"{config.get_metric_name(key)} ({details})"


def format_metric_names(cells: Iterable[Cell], key: str = "fd") -> str:
    """Return, for example, "FD-resnet18 (not FID; clean-fid's clean resize)"."""
    return join_unique((_format_metric_name(cell.specs[0].evaluate, key) for cell in cells), " or ")


def _format_title(table: ResolvedTable) -> str:
    details = f"{table.scale} scale"
    if len({cell.dataset_title for cell in table.cells}) == 1:
        details += f"; {table.cells[0].dataset_title}"
    return f"{table.title.rstrip('.')} ({details})."


def _format_user_note(table: ResolvedTable) -> str:
    note = table.note.strip()
    if note and not note.endswith((".", "!", "?")):
        return f"{note}."
    return note


def format_network_caption(table: ResolvedTable) -> str:
    sentences = [
        _format_title(table),
        "Each stage's output is given as height × width × channels.",
        format_protocol_status(table, describe_setting_deviations(table, NETWORK_KEY_PREFIXES)),
    ]
    return join_nonempty(sentences)


def format_network_note(table: ResolvedTable) -> str:
    sentences = [
        _format_user_note(table),
        f"Data: {describe_datasets(table.cells)}.",
        "Shapes are read from the built, unconditional network.",
    ]
    return join_unique(sentences, " ")


def format_score_caption(results: TableResults, *, has_bold_cells: bool) -> str:
    table = results.table
    contents = format_metric_names(table.cells, "fd" if "fd" in table.metrics else table.metrics[0])
    if len(table.metrics) > 1 or table.memorization:
        contents += " and further measures"
    if len(table.specs) > len(table.cells):
        contents += f", mean ± standard deviation over {format_seed_counts(table)}"
    else:
        contents += f", from {format_seed_counts(table)}"
    if has_bold_cells:
        contents += "; the best is bold"
    protocol_status = format_protocol_status(table, describe_deviations(results))
    return join_nonempty([_format_title(table), f"{contents}.", protocol_status])


def describe_best_cell(results: TableResults) -> str:
    """Name the best cell of a sweep by its first metric, or give both means if it has two cells.
    Return "" for any other table."""
    table, key = results.table, results.table.metrics[0]
    best = find_best_cell(results, key)
    if best is None:
        return ""
    metric = get_named_metric(best.cell, key)
    is_interim = any(result.pending_run_ids for result in results.cell_results)
    has_diverged = any(result.diverged_count for result in results.cell_results)
    if len(table.cells) == 2 and not (is_interim or has_diverged):
        means = (
            f"{result.compute_mean(key):.{metric.digits}f} ({table.format_cell_name(result.cell)})"
            for result in results.cell_results
        )
        return f"The mean {metric.title} is {' against '.join(means)}."
    return (
        f"The best cell{' so far' if is_interim else ''} is {table.format_cell_name(best.cell)}, "
        f"with a mean {metric.title} of {best.compute_mean(key):.{metric.digits}f}. The best of "
        "many is optimistic: unless a claim predicted it, confirm it on fresh seeds."
    )


def _format_seeds(cell: Cell) -> str:
    """Return, for example, "0, 1, 2", or "0 to 9" for more than three consecutive seeds."""
    seeds = [spec.run.seed for spec in cell.specs]
    if len(seeds) > 3 and seeds == list(range(seeds[0], seeds[0] + len(seeds))):
        return f"{seeds[0]} to {seeds[-1]}"
    return ", ".join(map(str, seeds))


def _describe_scoring(results: TableResults, metric_keys: list[str]) -> list[str]:
    """Return the sentences that state how the scores were computed."""
    table, runs = results.table, results.runs

    def describe_image_sets(cell: Cell) -> str:
        cell_result = results.get_cell_result(cell)
        config = cell_result.spec.evaluate
        image_count = cell_result.runs[0].reference_image_count
        reference = REFERENCE_TEMPLATES[config.reference].format(image_count)
        return f"{config.samples:,} samples with {reference}"

    distances = join_unique(describe_cell_groups(table, describe_frechet_distance), " or ")
    image_sets = join_unique(describe_cell_groups(table, describe_image_sets), " or ")
    sentences = [
        f"Metric: {distances}; lower is better.",
        f"At the final weights, it compares {image_sets}.",
    ]
    definitions = [
        f"{spec.evaluate.get_metric_name(key)} is {METRICS[key].description}"
        for key in table.metrics
        if key != "fd"
        for spec in table.specs
    ]
    if definitions:
        sentences.append(
            f"On the same features, of at most 10,000 images: {join_unique(definitions, '; ')}."
        )
    if "is" in table.metrics and any(not run.diverged and "is" not in run.values for run in runs):
        sentences.append("An extractor without class outputs gives no Inception Score.")
    if "gap" in metric_keys:
        sentences += [ACCURACY_DEFINITION, GAP_DEFINITION]
    if "auc" in metric_keys:
        sentences.append(AUC_DEFINITION)
    return sentences + [run.warning for run in runs if run.warning]


def _describe_repeated_cells(table: ResolvedTable) -> list[str]:
    """Return a sentence per column axis on which some cells have no value, and are repeated."""
    sentences = []
    for axis in table.columns:
        names = [", ".join(cell.labels.values()) for cell in table.cells if axis not in cell.labels]
        column_count = len({cell.labels[axis] for cell in table.cells if axis in cell.labels})
        if names and column_count > 1:
            subject, title = ", ".join(dict.fromkeys(names)), table.axes[axis].title
            sentences.append(f"{subject} has no {title}: its columns show the same runs.")
    return sentences


def format_score_note(
    results: TableResults, metric_keys: list[str], published_values: list[Published]
) -> str:
    """`metric_keys` and `published_values` are those that the table shows."""
    table, runs = results.table, results.runs
    sentences = [_format_user_note(table), describe_best_cell(results)]
    sentences.append(f"Data: {describe_datasets(table.cells)}.")
    if any(spec.run.data != spec.run.data.with_split("all") for spec in table.specs):
        sentences.append(f"Trained on {format_image_counts(runs)}.")
    if all(run.run_info.classes for run in runs):
        sentences.append("The networks are class-conditional.")
    sentences.append(f"Seeds: {join_unique(describe_cell_groups(table, _format_seeds), '; ')}.")
    sentences += _describe_scoring(results, metric_keys)
    sentences += _describe_repeated_cells(table)
    diverged_count = sum(run.diverged for run in runs)
    if diverged_count:
        sentences.append(
            f"{diverged_count} of {len(runs)} runs diverged: their cells say so, and are never "
            "bold."
        )
    sentences += describe_provenance(results)
    if published_values:
        sources = join_unique((published.source for published in published_values), "; ")
        sentences.append(f"Published figures: {sources}.")
        if deviates_from_paper(results):
            sentences.append(
                "They come from another protocol: compare their order, not their size."
            )
    if table.study_title:
        sentences.append(describe_settings(table))
    return join_unique(sentences, " ")
