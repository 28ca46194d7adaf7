"""How the runs were trained: as deviations from the paper's protocol or, for a scale with its own
title, as a list of settings."""

from collections import defaultdict
from functools import partial

from pconv.analysis.results import TableResults
from pconv.config import paper_protocol
from pconv.config.tables import Cell, ResolvedTable
from pconv.report.combined_markdown import DEVIATIONS_PREFIX
from pconv.report.text.deviations import describe_cell_groups, describe_deviations
from pconv.report.text.formatting import format_setting, join_unique, join_with_conjunction

# These settings are listed even if they have their default value.
BASIC_SETTING_KEYS = (
    "layer.kind",
    "train.iterations",
    "train.batch",
    "train.d_steps",
    "train.learning_rate",
    "train.loss",
)
# Other sentences of a table's note describe the settings with these prefixes.
DESCRIBED_KEY_PREFIXES = ("evaluate.", "data.reader", "data.size", "data.training_images")


def format_protocol_status(table: ResolvedTable, deviations: list[str]) -> str:
    if table.study_title:
        return ""
    if deviations:
        return "The protocol departs from the paper's."
    return "The protocol is the paper's, under the assumptions that pconv documents."


def format_deviations(table: ResolvedTable, deviations: list[str]) -> str:
    if table.study_title or not deviations:
        return ""
    return f"{DEVIATIONS_PREFIX} {join_unique(deviations, '; ')}."


def format_scale_deviations(table_results: list[TableResults]) -> str:
    """List each deviation of any table once, and name the tables unless it applies to all."""
    table_names: dict[str, list[str]] = defaultdict(list)  # by deviation
    for results in table_results:
        if not results.table.study_title:
            for deviation in dict.fromkeys(describe_deviations(results)):
                table_names[deviation].append(results.table.name)
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for deviation, names in table_names.items():
        groups[tuple(names)].append(deviation)
    sentences = []
    for group, deviations in sorted(groups.items(), key=lambda item: -len(item[0])):
        is_common = len(group) == len(table_results)
        scope = "" if is_common else f"In {join_with_conjunction(group, 'and')}: "
        sentences.append(f"{scope}{'; '.join(deviations)}.")
    return " ".join([DEVIATIONS_PREFIX, *sentences]) if sentences else ""


def _list_setting_keys(table: ResolvedTable, cell: Cell) -> list[str]:
    """Return the keys to list for `cell`, without those whose value is one of its labels."""
    spec = cell.specs[0]
    keys = [*BASIC_SETTING_KEYS, *paper_protocol.get_result_settings(spec)]
    if spec.run.layer.kind != "none":
        keys.append("layer.ratio")
    axes = {name: table.axes[name] for name in cell.values}
    shown_keys = {axis.setting or name for name, axis in axes.items() if not axis.values}
    shown_keys.discard("train.init_from")  # its label does not describe the parent
    return [key for key in keys if key not in shown_keys]


def _describe_setting(table: ResolvedTable, key: str, cell: Cell) -> str:
    if key not in _list_setting_keys(table, cell):
        return ""
    spec = cell.specs[0]
    if key == "train.init_from" and (parent := spec.run.parent):
        dataset_title = table.datasets[parent.data.dataset].title
        return (
            f"fine-tuned from {format_setting(spec.get_setting(key))}, which trained on "
            f"{dataset_title} for {parent.train.iterations:,} iterations"
        )
    train, value = spec.run.train, spec.get_setting(key)
    effective_values = {
        "train.augment": train.augmentations,
        "train.decay_iterations": min(train.decay_iterations, train.iterations),
    }
    return f"{key} = {format_setting(effective_values.get(key, value))}"


def describe_settings(table: ResolvedTable) -> str:
    """Return a sentence with the basic settings, and with all that differ from their default."""
    keys = {key for cell in table.cells for key in _list_setting_keys(table, cell)}
    descriptions = []
    for key in sorted(keys):
        if not key.startswith(DESCRIBED_KEY_PREFIXES):
            descriptions += describe_cell_groups(table, partial(_describe_setting, table, key))
    return f"Settings: {'; '.join(descriptions)}. The other settings are defaults or axis values."
