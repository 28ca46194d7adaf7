"""A table as params/tables.yaml or a scale defines it, and a table resolved at a scale."""

from collections.abc import Container
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator

from pconv.config import paths
from pconv.config.axes import Axis, AxisCatalog
from pconv.config.datasets import DatasetConfig
from pconv.config.field_types import BaseConfig
from pconv.config.metrics import SCORE_KEYS
from pconv.config.run_spec import RunSpec
from pconv.config.scales import Seeds
from pconv.config.validation import check_file_name, validate_config
from pconv.config.yaml_loader import read_yaml
from pconv.errors import UserError

TABLES_FILE = paths.PARAMS / "tables.yaml"
# A table with such a name would overwrite other files under results/.
RESERVED_TABLE_NAMES = ("all", "answer", "claims", "verdicts")
RESERVED_TABLE_SUFFIXES = (".runs", ".samples", ".curve", ".tabular")
DEFAULT_COMPARISON_AXIS = "layer"
MAX_RUNS_PER_TABLE = 10_000

ScoreKey = Literal[SCORE_KEYS]  # type: ignore[valid-type]


class TableLayout(BaseConfig):
    """What a table shows, and how it is arranged."""

    title: str
    note: str = ""  # a sentence for the table's footnote
    rows: tuple[str, ...] = ()  # axis names, or `metric` for one row per metric
    columns: tuple[str, ...] = ()
    # The axis along which the best value is bold; None compares all cells with each other.
    compare: str | None = DEFAULT_COMPARISON_AXIS
    metrics: tuple[ScoreKey, ...] = Field(("fd",), min_length=1)
    memorization: bool = False
    # If set, the table lists the layers of this network, and trains no run.
    network: Literal["generator", "discriminator"] | None = None

    @field_validator("metrics")
    @classmethod
    def _reject_duplicate_metrics(cls, metrics: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(metrics)) < len(metrics):
            raise ValueError("a metric is repeated, so each seed would count twice")
        return metrics


class CellGroup(BaseConfig):
    """An entry of a table's `cells`. It expands to every combination of its axis values."""

    model_config = ConfigDict(extra="allow")  # the other keys are axes

    seeds: Seeds | None = None

    @property
    def axes(self) -> dict[str, list[Any]]:
        return {
            axis: values if isinstance(values, list) else [values]
            for axis, values in (self.model_extra or {}).items()
        }


class TableConfig(TableLayout):
    """An entry of `tables`."""

    cells: list[CellGroup] = Field(min_length=1)
    set: dict[str, Any] = Field({})  # settings for every run of the table
    seeds: Seeds | None = None

    def with_entries(self, entries: dict[str, Any], location: str) -> Self:
        """Return a validated copy in which `entries` replace the keys of the same names."""
        own_entries = {key: getattr(self, key) for key in self.model_fields_set}
        return validate_config(type(self), own_entries | entries, location)

    def without_seeds(self, keys: Container[str]) -> Self:
        """Return a copy without the seeds that are defined under `keys`: the table's own for
        "seeds", and those of its cell groups for "cells"."""
        update: dict[str, Any] = {}
        if "seeds" in keys:
            update["seeds"] = None
        if "cells" in keys:
            update["cells"] = [group.model_copy(update={"seeds": None}) for group in self.cells]
        return self.model_copy(update=update)


class Cell(BaseConfig):
    """One combination of a table's axis values, such as PConv at a ratio of 0.1."""

    values: dict[str, str]  # by axis, as written in params
    labels: dict[str, str]  # by axis, as shown in results
    specs: list[RunSpec]  # one per seed
    dataset_title: str  # the dataset's title
    replaced_dataset: str | None  # the title of the paper's dataset, if the scale substitutes it
    deviations: dict[str, Any]  # the settings that differ from the paper's, by dotted key


def can_rank_cells(cells: list[Cell]) -> bool:
    """Return whether there are several cells, all scored alike against the same real images."""
    return len(cells) > 1 and len({cell.specs[0].score_id for cell in cells}) == 1


class ResolvedTable(TableLayout):
    """A table at one scale, with the full settings of every run in it."""

    name: str
    scale: str
    study_title: str | None = None  # the scale's `title`
    axes: dict[str, Axis]
    cells: list[Cell]
    datasets: dict[str, DatasetConfig]  # the datasets that the cells train on

    @property
    def specs(self) -> list[RunSpec]:
        """The runs to train."""
        return [] if self.network else [spec for cell in self.cells for spec in cell.specs]

    @property
    def has_curves(self) -> bool:
        return any(spec.evaluate.every for spec in self.specs)

    def format_run_label(self, cell: Cell, spec: RunSpec) -> str:
        """Return a label such as "PConv, λ_R = 0.1, seed 0 (table3)"."""
        return f"{self.format_cell_name(cell)}, seed {spec.run.seed} ({self.name})"

    def format_heading(self, axis: str, value: str) -> str:
        """Return a named value as is ("PConv"), and any other with its axis title ("λ_R = 0.1")."""
        return value if self.axes[axis].values else f"{self.axes[axis].title} = {value}"

    def format_cell_name(self, cell: Cell) -> str:
        return ", ".join(self.format_heading(axis, value) for axis, value in cell.labels.items())


class _TablesFile(BaseConfig):
    axes: dict[str, dict[str, Any]]
    tables: dict[str, dict[str, Any]]


def parse_table(name: str, entries: dict[str, Any], path: Path) -> TableConfig:
    """Return a table that the file `path` defines."""
    location = f"{path}: tables.{name}"
    config = validate_config(TableConfig, entries, f"{location}.")
    check_file_name(name, location)
    if name in RESERVED_TABLE_NAMES or name.endswith(RESERVED_TABLE_SUFFIXES):
        raise UserError(f"{location}: this name is reserved for other files under results/")
    return config


def load_axes_and_tables() -> tuple[AxisCatalog, dict[str, TableConfig]]:
    file = validate_config(_TablesFile, read_yaml(TABLES_FILE), f"{TABLES_FILE}: ")
    axes = AxisCatalog().extend(file.axes, TABLES_FILE)
    tables = {name: parse_table(name, entry, TABLES_FILE) for name, entry in file.tables.items()}
    return axes, tables
