"""Descriptions of a table's deviations from the paper's protocol."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pconv.analysis.deviations import find_image_deviations
from pconv.analysis.results import TableResults
from pconv.config import paper_protocol
from pconv.config.function_references import is_function_reference
from pconv.config.tables import Cell, ResolvedTable
from pconv.report.text.formatting import join_with_conjunction

MAX_GROUP_NAME_LENGTH = 40  # characters; a longer name of the last group becomes "the other cells"

# By setting key: a template in which {} is the value, or one phrase per value.
PHRASES: dict[str, str | dict[Any, str]] = {
    "data.reader": "other data",
    "data.size": "images of {} px",
    "data.crop": {"centre": "images cropped to a square", "squash": "images squashed to a square"},
    "data.classes": "only the classes {}",
    "data.per_class": "{} images of each class",
    "data.seed": "images chosen with the seed {}",
    "data.reserve": "{} images reserved for scoring",
    "data.form": "the source read as {}",
    "data.split": "the source's split “{}”",
    "data.labels": "labels from “{}”",
    "data.column": "images from the column “{}”",
    "data.training_images": "training on {} of the images",
    "layer.kind": "the layer “{}”",
    "layer.ratio": "a ratio of {}",
    "layer.per": "one mask a {}",
    "layer.factor": {"shared": "one factor for all channels", "channel": "one factor a channel"},
    "layer.factor_range": "factors from the range {}",
    "layer.rescale": "masks divided by their expected value",
    "layer.ratio_spread": "a spread of {} in SDrop*'s ratio",
    "layer.gaussian": "p(1 − p) as SDrop†'s {}",
    "layer.shortcuts": "perturbed shortcuts",
    "layer.image": "a perturbed input image",
    "network.generator": "the generator {}",
    "network.discriminator": "the discriminator {}",
    "network.latent": "{} latent dimensions",
    "network.conditional": {
        True: "class-conditional networks",
        "auto": "class-conditional networks if the data has classes",
    },
    "network.head_bias": "no bias in the discriminator's last layer",
    "train.iterations": "{} iterations",
    "train.batch": "a batch of {}",
    "train.g_batch_factor": "a generator batch of {} × the discriminator's",
    "train.d_steps": "{} : 1 discriminator to generator steps",
    "train.learning_rate": "a learning rate of {}",
    "train.d_learning_rate": "a learning rate of {} for the discriminator",
    "train.betas": "Adam's betas {}",
    "train.decay_iterations": "a rate decay over at most {} iterations",
    "train.loss": {
        "ce": "the cross-entropy loss",
        "ce_minimax": "the minimax cross-entropy loss",
        "lsgan": "the LSGAN loss",
        "relativistic": "the relativistic loss",
    },
    "train.lsgan_targets": "the LSGAN targets {}",
    "train.augment": "differentiable augmentation {}",
    "train.augment_target": "an augmentation probability that adapts to a target of {}",
    "train.augment_ramp_images": "an augmentation ramp of {} images",
    "train.flip": "mirrored training images",
    "train.dequantize": "dequantized training images",
    "train.joint_pass": "separate discriminator passes for real and generated images",
    "train.precision": "{} precision",
    "train.ema": "generator weights averaged with a decay of {}",
    "train.r1": "an R1 penalty of {}",
    "train.r2": "an R2 penalty of {}",
    "train.lecam": "a LeCam penalty of {}",
    "train.lecam_start": "LeCam from iteration {}",
    "train.consistency": "a consistency penalty of {}",
    "train.penalty": "the penalty {}",
    "train.init_from": "weights fine-tuned from {}",
    "evaluate.samples": "{} samples for scoring",
    "evaluate.extractor": "the feature extractor {}",
    "evaluate.size": "an extractor input of {} px",
    "evaluate.resize": "a {} resize",
    "evaluate.reference": {
        "part": "scoring against the images trained on",
        "reserve": "scoring against reserved images",
    },
}


def _format_group_name(table: ResolvedTable, cells: list[Cell]) -> str:
    """Name `cells` by their values on one axis ("CelebA and LSUN") if these match no other cell."""
    for axis in table.axes:
        values = [cell.values.get(axis, "") for cell in cells]
        match_count = sum(cell.values.get(axis) in values for cell in table.cells)
        if all(values) and match_count == len(cells):
            return table.format_heading(axis, join_with_conjunction(values, "and"))
    return join_with_conjunction(map(table.format_cell_name, cells), "and")


def describe_cell_groups(table: ResolvedTable, describe_cell: Callable[[Cell], str]) -> list[str]:
    """Return each distinct non-empty description, naming its cells unless it applies to all."""
    groups: dict[str, list[Cell]] = {}
    for cell in table.cells:
        groups.setdefault(describe_cell(cell), []).append(cell)
    if len(groups) == 1:
        return [description for description in groups if description]
    names = {description: _format_group_name(table, cells) for description, cells in groups.items()}
    last_description = list(names)[-1]
    if "" not in groups and len(names[last_description]) > MAX_GROUP_NAME_LENGTH:
        names[last_description] = "the other cells"
    return [f"{description} (for {name})" for description, name in names.items() if description]


def _format_setting_value(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{name}: {item}" for name, item in value.items()]
    if isinstance(value, list | tuple):
        return "(" + ", ".join(map(_format_setting_value, value)) + ")"
    if isinstance(value, int | float):
        return f"{value:,}".removesuffix(".0")
    return "all" if value is None else str(value)


def _describe_setting(key: str, cell: Cell) -> str:
    """Return the phrase for the setting `key` of `cell`, or "" if it has the paper's value."""
    if key not in cell.deviations:
        return ""
    value = cell.deviations[key]
    if key == "train.augment":
        value = cell.specs[0].run.train.augmentations
    if key == "train.loss" and is_function_reference(value):
        return f"the loss {value}"
    phrase = PHRASES[key]
    if isinstance(phrase, dict):
        return phrase[value]
    return phrase.format(_format_setting_value(value))


def describe_setting_deviations(
    table: ResolvedTable, key_prefixes: tuple[str, ...] = ("",)
) -> list[str]:
    """Describe the deviating settings whose keys start with one of `key_prefixes`."""
    keys = {key for cell in table.cells for key in cell.deviations if key.startswith(key_prefixes)}
    descriptions = []
    for key in sorted(keys, key=list(PHRASES).index):
        descriptions += describe_cell_groups(table, partial(_describe_setting, key))
    return descriptions


def format_seed_counts(table: ResolvedTable) -> str:
    """Return, for example, "3 seeds", or "2 or 3 seeds" if the cells differ."""
    counts = sorted({len(cell.specs) for cell in table.cells})
    noun = "seed" if counts == [1] else "seeds"
    return f"{join_with_conjunction(map(str, counts), 'or')} {noun}"


def describe_deviations(results: TableResults) -> list[str]:
    """Describe all deviations of a table.

    Additional seeds do not violate the protocol, so they are listed only with another deviation.
    """
    table = results.table
    descriptions = find_image_deviations(results.runs) + describe_setting_deviations(table)
    seed_counts = {len(cell.specs) for cell in table.cells}
    has_fewer_seeds = any(count < paper_protocol.SEED_COUNT for count in seed_counts)
    has_more_seeds = any(count > paper_protocol.SEED_COUNT for count in seed_counts)
    if has_fewer_seeds or (has_more_seeds and descriptions):
        descriptions.insert(0, format_seed_counts(table))
    return descriptions
