"""Validation of params. Each error is one message that starts with its file and key."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from typing import Any

from pydantic import ValidationError

from pconv.config.field_types import BaseConfig
from pconv.errors import UserError

# Patterns that Snakemake, DVC or the file system would interpret in a file name.
INVALID_NAME_PATTERN = r"^$|^\.|[/\\{}:@\n]|<[a-z][a-z0-9_]*>"
MIN_SIMILARITY = 0.75  # between a misspelled name and a suggested one, from 0 to 1


def _compute_similarities(name: str, candidate: str) -> list[float]:
    """Return the similarity of the parts after the last dot, and then of the full names.

    The first takes precedence, because a common section such as `train.` makes any keys similar.
    """
    pairs = (name.rpartition(".")[2], candidate.rpartition(".")[2]), (name, candidate)
    return [SequenceMatcher(None, a.casefold(), b.casefold()).ratio() for a, b in pairs]


def is_likely_misspelled(name: str, valid_names: Collection[str]) -> bool:
    """Return whether `name` is not in `valid_names`, but is similar to one of them."""
    return name not in valid_names and any(
        _compute_similarities(name, candidate)[0] >= MIN_SIMILARITY for candidate in valid_names
    )


def make_unknown_name_error(
    location: str, category: str, name: str, valid_names: Iterable[str]
) -> UserError:
    """Return an error that suggests the one most similar valid name, or else lists valid names.

    `category` is the noun in the message, such as "key" or "table".
    """
    similarities = {
        candidate: _compute_similarities(str(name), candidate)
        for candidate in map(str, valid_names)
    }
    highest = max(similarities.values(), default=[0.0])
    closest = [candidate for candidate in similarities if similarities[candidate] == highest]
    if len(closest) == 1 and highest[0] >= MIN_SIMILARITY:
        hint = f"did you mean {closest[0]!r}?"
    else:
        prefix = str(name).rpartition(".")[0] + "."
        in_section = [candidate for candidate in similarities if candidate.startswith(prefix)]
        hint = f"choose from {', '.join(in_section or similarities)}"
    return UserError(f"{location}: unknown {category} {name!r}; {hint}")


def validate_config[Model: BaseConfig](
    model: type[Model], values: Any, location_prefix: str
) -> Model:
    """Return `values` as a `model`, or raise `UserError` for the first invalid key.

    `location_prefix` precedes the key in the message, such as "params/x.yaml: train.".
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A misspelled key causes two errors, "unknown" and "missing". Report the first.
        details = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    # For a union type, pydantic inserts the member's type name into the location. Remove it.
    keys = [str(key) for key in details["loc"] if not re.search(r"\[|^(bool|int)$", str(key))]
    location = (location_prefix + ".".join(keys)).rstrip(".: ")
    if details["type"] == "extra_forbidden" and len(keys) == 1:
        raise make_unknown_name_error(location, "key", keys[0], model.model_fields)
    message = details["msg"].removeprefix("Value error, ")
    if not isinstance(details["input"], dict):
        message += f" (got {details['input']!r})"
    raise UserError(f"{location}: {message}")


def check_file_name(name: str, location: str) -> None:
    if match := re.search(INVALID_NAME_PATTERN, name):
        raise UserError(
            f"{location}: {name!r} is used as a file name, in which {match[0]!r} is not allowed"
        )
