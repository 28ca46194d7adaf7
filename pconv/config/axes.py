"""Axes, which are the variables of tables. tables.yaml and scales define them by name, and every
setting is also an axis."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from pconv.config.field_types import BaseConfig
from pconv.config.overrides import SETTING_KEYS, Overrides
from pconv.config.validation import make_unknown_name_error, validate_config
from pconv.errors import UserError

CSV_COLUMNS = {
    *("metric", "mean", "std", "n", "diverged", "scale"),
    *("seed", "run", "value", "digest", "parent_digests", "recorded_settings"),
}


class Axis(BaseConfig):
    """A variable of a table. Each value is either a name from `values`, such as PConv, or is
    assigned to `setting`, such as 0.1 to `layer.ratio`."""

    values: dict[str, dict[str, Any] | None] = Field({})  # such as `Conv: {layer.kind: none}`
    title: str
    setting: str | None = None


def _format_value(value: Any) -> str:
    """Return a setting's value as a label, such as `true` or `[0.0, 0.9]`."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, dict):
        return ", ".join(value.values())
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _check_axis_name(name: str, location: str) -> None:
    if name in CSV_COLUMNS:
        raise UserError(f"{location}: this name is reserved for a column of the CSV files")
    if name == "seeds":
        raise UserError(f"{location}: this name is reserved for the seeds in a table's `cells`")


@dataclass(frozen=True)
class AxisCatalog:
    """The axes that tables can use."""

    named_axes: dict[str, Axis] = field(default_factory=dict)
    # The settings of each named value, by axis name and value name.
    value_overrides: dict[tuple[str, str], Overrides] = field(default_factory=dict)

    def extend(self, entries: dict[str, dict[str, Any]], path: Path) -> Self:
        """Return a catalog with the `axes` of the file `path` added to those of this one."""
        named_axes, value_overrides = dict(self.named_axes), dict(self.value_overrides)
        for name, entry in entries.items():
            location = f"{path}: axes.{name}"
            _check_axis_name(name, location)
            inherited = named_axes.get(name, Axis(title=name))
            axis = validate_config(Axis, dict(inherited) | {"values": {}} | entry, f"{location}.")
            for label, settings in axis.values.items():
                value_overrides[name, label] = Overrides.parse(
                    settings, f"{location}.values.{label}."
                )
            named_axes[name] = axis.model_copy(update={"values": inherited.values | axis.values})
        return type(self)(named_axes, value_overrides)

    def get_axis(self, name: str, location: str) -> Axis:
        if name in self.named_axes:
            return self.named_axes[name]
        if name in SETTING_KEYS:
            return Axis(title=name)
        setting_keys = SETTING_KEYS if "." in name else []
        raise make_unknown_name_error(location, "axis", name, [*self.named_axes, *setting_keys])

    def resolve_value(self, axis_name: str, value: Any, location: str) -> tuple[str, Overrides]:
        """Return the label and the settings of one value of an axis."""
        axis = self.get_axis(axis_name, location)
        if str(value) in axis.values:
            return str(value), self.value_overrides[axis_name, str(value)]
        setting = axis.setting or (axis_name if axis_name in SETTING_KEYS else None)
        if not setting:
            raise make_unknown_name_error(location, axis_name, value, axis.values)
        try:
            overrides = Overrides.parse({setting: value}, f"{location}: ")
        except UserError:
            if axis.values:  # most likely a misspelled name
                raise make_unknown_name_error(location, axis_name, value, axis.values) from None
            raise
        parsed_value = overrides.values[setting]
        return _format_value(value if parsed_value is None else parsed_value), overrides
