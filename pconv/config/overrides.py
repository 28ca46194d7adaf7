"""Overrides: the settings that a scale, a table, an axis value or `--set` assigns."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pconv.config.field_types import BaseConfig, CountOrFraction
from pconv.config.schema import (
    CODE_HASH_KEYS,
    DeviceConfig,
    EvaluationConfig,
    LayerConfig,
    NetworkConfig,
    TrainConfig,
)
from pconv.config.validation import make_unknown_name_error, validate_config
from pconv.config.yaml_loader import parse_yaml
from pconv.errors import UserError


class TopLevelConfig(DeviceConfig):
    """The settings that belong to no section."""

    dataset: str = "cifar10"  # the dataset name that tables use
    subset: str = ""  # the entry of datasets.yaml that replaces `dataset`, such as a smaller one
    part: Literal["all", "train", "heldout", "half", "quarter"] = "all"
    training_images: CountOrFraction = None


# A valid instance of each section, in which an override is validated. "" is the top level.
SECTIONS: dict[str, BaseConfig] = {
    "": TopLevelConfig(),
    "layer": LayerConfig(),
    "network": NetworkConfig(generator=(1, 1), discriminator=("1",)),
    "train": TrainConfig(),
    "evaluate": EvaluationConfig(),
}


def _list_setting_keys() -> list[str]:
    """Return the dotted keys that users can set. Code hashes are computed, so they are excluded."""
    keys = [
        f"{section}.{name}".lstrip(".")
        for section, config in SECTIONS.items()
        for name in type(config).model_fields
    ]
    return [key for key in keys if key not in CODE_HASH_KEYS.values()]


SETTING_KEYS = _list_setting_keys()


def _flatten_sections(settings: dict[str, Any], location_prefix: str) -> list[tuple[str, Any]]:
    items = []
    for key, value in settings.items():
        if key not in SECTIONS:
            items.append((key, value))
        elif isinstance(value, dict):
            items += [(f"{key}.{name}", field_value) for name, field_value in value.items()]
        elif value is not None:
            raise UserError(f"{location_prefix}{key}: expected settings of the form `key: value`")
    return items


def _validate_setting(key: str, value: Any, location_prefix: str) -> Any:
    section, _, name = key.rpartition(".")
    defaults = SECTIONS[section]
    section_prefix = location_prefix + key.removesuffix(name)
    config = validate_config(type(defaults), dict(defaults) | {name: value}, section_prefix)
    return getattr(config, name)


@dataclass(frozen=True)
class Overrides:
    """Validated settings by dotted key, and the location that defines them."""

    values: dict[str, Any]
    config_location: str  # precedes a key in error messages

    @classmethod
    def parse(cls, settings: dict[str, Any] | None, config_location: str) -> Self:
        """Validate `settings`. `train: {batch: 8}` and `train.batch: 8` are equivalent."""
        values: dict[str, Any] = {}
        for key, value in _flatten_sections(settings or {}, config_location):
            if key not in SETTING_KEYS:
                raise make_unknown_name_error(f"{config_location}{key}", "key", key, SETTING_KEYS)
            if key in values:
                raise UserError(f"{config_location}{key}: duplicate key")
            values[key] = _validate_setting(key, value, config_location)
        return cls(values, config_location)

    @classmethod
    def from_assignments(cls, assignments: list[str]) -> Self:
        """Parse the values of `--set` options, such as `train.batch=8`."""
        settings = {}
        for assignment in assignments:
            key, separator, value = assignment.partition("=")
            if not separator:
                raise UserError(f"--set {key}: expected KEY=VALUE, such as train.iterations=4")
            settings[key] = parse_yaml(value, f"--set {key}")
        return cls.parse(settings, "--set ")


def merge_overrides(override_chain: list[Overrides]) -> dict[str, Any]:
    """Return the combined settings. Later entries of `override_chain` take precedence."""
    return {key: value for overrides in override_chain for key, value in overrides.values.items()}


def find_config_location(key: str, override_chain: list[Overrides], default_prefix: str) -> str:
    """Return the location of the effective value of `key`, for an error message."""
    for overrides in reversed(override_chain):
        if key in overrides.values:
            return overrides.config_location + key
    return default_prefix + key
