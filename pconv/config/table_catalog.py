"""The tables and axes that exist at one scale: those of tables.yaml, as the scale changes and
extends them."""

from pconv.config.axes import AxisCatalog
from pconv.config.cell_definitions import CellDefinition, expand_cells
from pconv.config.scales import Scale, ScaleFile
from pconv.config.tables import TABLES_FILE, TableConfig, parse_table
from pconv.config.validation import is_likely_misspelled, make_unknown_name_error
from pconv.errors import UserError


class TableCatalog:
    def __init__(
        self, scale: Scale, shared_axes: AxisCatalog, shared_tables: dict[str, TableConfig]
    ) -> None:
        self._scale = scale
        self.axes = shared_axes
        self.tables = dict(shared_tables)
        # By table name: the location of its last definition, which precedes a key in errors.
        self.locations = {name: f"{TABLES_FILE}: tables.{name}." for name in shared_tables}
        self._keys_from_scale: dict[str, set[str]] = {}  # by table name
        for file in scale.files:
            self.axes = self.axes.extend(file.config.axes, file.path)
            self._merge_tables(file)
        self.own_table_names = [name for name in self.tables if name not in shared_tables]
        self._check_spelling(shared_axes)

    def _merge_tables(self, file: ScaleFile) -> None:
        if file.config.seeds:  # a scale's seeds replace all seeds in the scales it extends
            for name, keys in self._keys_from_scale.items():
                self.tables[name] = self.tables[name].without_seeds(keys)
        for name, entries in file.config.tables.items():
            location = f"{file.path}: tables.{name}."
            title = entries.get("title", self._scale.title)
            if name in self.tables:
                self.tables[name] = self.tables[name].with_entries(entries, location)
            elif title and "cells" in entries:
                self.tables[name] = parse_table(name, entries | {"title": title}, file.path)
            elif "cells" in entries and not is_likely_misspelled(name, self.tables):
                raise UserError(f"{location}title: a new table needs a title, or its scale does")
            else:
                error = make_unknown_name_error(f"{file.path}: tables", "table", name, self.tables)
                raise UserError(f"{error} (a new table needs `title` and `cells`)")
            self.locations[name] = location
            self._keys_from_scale.setdefault(name, set()).update(entries)

    def _check_spelling(self, shared_axes: AxisCatalog) -> None:
        """Raise for a new axis or value that no table uses, and whose name resembles an existing
        one. It was meant to change that one, which would otherwise keep its settings."""
        used_values = {
            (axis_name, str(value))
            for table in self.tables.values()
            for group in table.cells
            for axis_name, values in group.axes.items()
            for value in values
        }
        used_axes = {axis_name for axis_name, _ in used_values}
        axes = shared_axes.named_axes
        for (axis_name, label), overrides in self.axes.value_overrides.items():
            location = overrides.config_location.rstrip(".")
            if axis_name not in used_axes and is_likely_misspelled(axis_name, axes):
                raise make_unknown_name_error(location, "axis", axis_name, axes)
            labels = axes[axis_name].values if axis_name in axes else {}
            if (axis_name, label) not in used_values and is_likely_misspelled(label, labels):
                raise make_unknown_name_error(location, axis_name, label, labels)

    def check_table_name(self, name: str, location: str) -> None:
        if name not in self.tables:
            raise make_unknown_name_error(location, "table", name, self.tables)

    def expand_cells(self, name: str) -> list[CellDefinition]:
        self.check_table_name(name, f"{self._scale.config_location}tables")
        return expand_cells(self.tables[name], self.axes, self._scale.seeds, self.locations[name])

    def list_selected_names(self) -> list[str]:
        """Return the tables that make up the scale's all.md."""
        scale = self._scale
        for name in scale.skip:
            self.check_table_name(name, f"{scale.config_location}skip")
        for index, claim in enumerate(scale.claims):
            self.check_table_name(claim.table, f"{scale.claims_location}.{index}.table")
        selected = {claim.table for claim in scale.claims}
        for file in scale.selecting_files:
            selected.update(
                name for name in file.config.tables if scale.title or name in self.own_table_names
            )
        return [
            name
            for name in self.tables
            if name in (selected or self.tables) and name not in scale.skip
        ]
