"""`Study` loads params/, and resolves each table at a scale into the runs that it needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import MappingProxyType

from pconv.config import paper_protocol, parents
from pconv.config.cell_definitions import CellDefinition
from pconv.config.datasets import load_datasets
from pconv.config.overrides import Overrides, merge_overrides
from pconv.config.run_spec import RunSpec
from pconv.config.scales import Scale, list_scale_names, read_scale_file
from pconv.config.table_catalog import TableCatalog
from pconv.config.table_layout import resolve_layout
from pconv.config.tables import Cell, ResolvedTable, load_axes_and_tables
from pconv.config.validation import make_unknown_name_error
from pconv.errors import UserError

MAX_ANCESTORS = 10  # a run directory's name has a digest for each


@contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{location}: {error}") from None


class Study:
    """The params of the study in the working directory."""

    def __init__(self) -> None:
        self.datasets = load_datasets()
        self.axes, self.tables = load_axes_and_tables()  # shared by all scales
        self._read_scale_file = cache(read_scale_file)  # many scales extend the same file
        self._scales: dict[str, Scale] = {}
        self._catalogs: dict[str, TableCatalog] = {}
        self._resolved_tables: dict[tuple[str, str], ResolvedTable] = {}

    def load_scale(self, name: str) -> Scale:
        if name not in self._scales:
            scale = Scale(name, self.datasets, self._read_scale_file)
            self._catalogs[name] = TableCatalog(scale, self.axes, self.tables)
            self._scales[name] = scale
        return self._scales[name]

    def load_catalog(self, scale_name: str) -> TableCatalog:
        self.load_scale(scale_name)
        return self._catalogs[scale_name]

    def find_followup(self, scale_name: str) -> str | None:
        """Return the scale's `followup`. Raise unless it is another scale with its own claims."""
        scale = self.load_scale(scale_name)
        if (name := scale.followup) is None:
            return None
        location = f"{scale.config_location}followup"
        if name not in list_scale_names():
            raise make_unknown_name_error(location, "scale", name, list_scale_names())
        if name == scale_name or not self.load_scale(name).claims:
            raise UserError(f"{location}: must name another scale that defines `claims`")
        return name

    def list_table_names(self, scale_name: str) -> list[str]:
        """Return the tables that make up a scale. Others of its catalog can be built by name."""
        return self.load_catalog(scale_name).list_selected_names()

    def resolve_tables(self, scale_name: str, table_name: str | None = None) -> list[ResolvedTable]:
        """Resolve `table_name`, or all tables of the scale if it is None."""
        names = [table_name] if table_name else self.list_table_names(scale_name)
        return [self.resolve_table(scale_name, name) for name in names]

    def resolve_table(self, scale_name: str, table_name: str) -> ResolvedTable:
        key = scale_name, table_name
        if key not in self._resolved_tables:
            self._resolved_tables[key] = self._build_table(self.load_scale(scale_name), table_name)
        return self._resolved_tables[key]

    def _build_table(self, scale: Scale, name: str) -> ResolvedTable:
        catalog = self.load_catalog(scale.name)
        cells = [self._build_cell(scale, cell) for cell in catalog.expand_cells(name)]
        config, location = catalog.tables[name], catalog.locations[name]
        layout = resolve_layout(config, cells, location)
        _check_distinct_runs(cells, f"{location}cells", scale.name)
        axis_names = [axis for axis in layout.rows + layout.columns if axis != "metric"]
        dataset_names = [name for cell in cells for name in cell.specs[0].run.dataset_names]
        return ResolvedTable(
            **dict(layout),
            name=name,
            scale=scale.name,
            study_title=scale.title,
            axes={axis: catalog.axes.get_axis(axis, location) for axis in axis_names},
            cells=cells,
            datasets={dataset_name: self.datasets[dataset_name] for dataset_name in dataset_names},
        )

    def build_run_spec(
        self,
        scale: Scale,
        run_overrides: list[Overrides],
        seed: int,
        cell_values: Mapping[str, str] = MappingProxyType({}),
        depth: int = 0,
    ) -> RunSpec:
        """Return the spec of one run, with its parent. `cell_values` are its cell's axis values,
        and `depth` is the number of its descendants that are being resolved."""
        spec = scale.build_run_spec(run_overrides, seed)
        reference = spec.run.train.init_from
        if reference is None:
            return spec
        location = scale.find_setting_location("train.init_from", run_overrides)
        if isinstance(reference, str):
            with _prefix_errors(location):
                digest = parents.read_weights_digest(parents.find_parent_directory(reference))
            run_config = spec.run.model_copy(update={"parent_weights": digest})
        elif depth < MAX_ANCESTORS:
            with _prefix_errors(location):
                parent_scale, cell = self._find_parent_cell(scale, reference, cell_values)
            parent = self.build_run_spec(
                parent_scale, cell.run_overrides, seed, cell.values, depth + 1
            )
            run_config = spec.run.model_copy(update={"parent": parent.run})
        else:
            raise UserError(f"{location}: a run is its own ancestor, or has over {MAX_ANCESTORS}")
        return spec.model_copy(update={"run": run_config})

    def _find_parent_cell(
        self, scale: Scale, reference: Mapping[str, str], child_values: Mapping[str, str]
    ) -> tuple[Scale, CellDefinition]:
        axis_values = dict(reference)
        parent_scale = self.load_scale(axis_values.pop("scale", scale.name))
        if "table" not in axis_values:
            raise UserError("a cell needs `table`, as in {table: table3, layer: Conv}")
        catalog = self.load_catalog(parent_scale.name)
        cells = catalog.expand_cells(axis_values.pop("table"))
        selector = {
            axis: catalog.axes.resolve_value(axis, value, axis)[0]
            for axis, value in axis_values.items()
        }
        return parent_scale, parents.select_parent_cell(cells, selector, child_values)

    def _build_cell(self, scale: Scale, definition: CellDefinition) -> Cell:
        values, axis_overrides = definition.values, definition.axis_overrides
        run_overrides = definition.run_overrides
        spec = self.build_run_spec(scale, run_overrides, definition.seeds[0], values)
        specs = [spec.with_seed(seed) for seed in definition.seeds]
        dataset = self.datasets[specs[0].run.data.dataset]
        dataset_name = scale.get_dataset_name(run_overrides)
        protocol = paper_protocol.get_dataset_protocol(dataset_name, dataset.reader)
        is_substitute = (
            not scale.title
            and dataset_name in paper_protocol.PAPER_PROTOCOLS
            and dataset.reader != protocol.reader
        )
        labels = dict(values)
        for axis, overrides in axis_overrides.items():
            if is_substitute and "dataset" in overrides.values:
                labels[axis] += " (stand-in)"
        default_overrides = [  # those of tables.yaml, where the scale redefines a named value
            self.axes.value_overrides.get((axis, values[axis]), overrides)
            for axis, overrides in axis_overrides.items()
        ]
        varied_keys = _find_varied_keys(default_overrides, list(axis_overrides.values()))
        return Cell(
            values=values,
            labels=labels,
            specs=specs,
            dataset_title=dataset.title,
            replaced_dataset=protocol.title if is_substitute else None,
            deviations=paper_protocol.find_deviations(specs[0], protocol, varied_keys),
        )


def _find_varied_keys(
    default_overrides: list[Overrides], actual_overrides: list[Overrides]
) -> set[str]:
    """Return the settings that a cell's axes vary, such as the ratio. These are not reported as
    deviations from the paper, unless the scale has changed their values in tables.yaml."""
    defaults = merge_overrides(default_overrides)
    return {
        "data.training_images" if key == "training_images" else key
        for key, value in merge_overrides(actual_overrides).items()
        if key in defaults and defaults[key] == value
    }


def _check_distinct_runs(cells: list[Cell], location: str, scale_name: str) -> None:
    """Raise if two cells have the same settings, apart from their seeds."""
    cells_by_key: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        spec = cell.specs[0]
        key = spec.run.with_seed(0).id, spec.score_id
        if key in cells_by_key:
            first, second = cells_by_key[key].labels.values(), cell.labels.values()
            raise UserError(
                f"{location}: ({', '.join(first)}) and ({', '.join(second)}) are the same run at "
                f"the scale {scale_name!r}"
            )
        cells_by_key[key] = cell
