"""The base class of all configurations, and the validated types of their fields."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pconv.config.function_references import is_function_reference, parse_function_reference

# 50.000 is fifty if the point is a decimal separator, and fifty thousand if it groups digits.
AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}\.000")
MAX_WIDTH = 4096
AUGMENTATIONS = ("color", "translation", "cutout")  # in the order of application
PAPER_AUGMENTATIONS: tuple[str, ...] = ("translation", "cutout")


class SourceFloat(float):
    """A float from a params file, with its spelling there, such as "13.10"."""

    text: str


class BaseConfig(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    def get_non_default_fields(self, *excluded: str) -> dict[str, Any]:
        """Return the fields that differ from their defaults, except those in `excluded`."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(excluded))


class HashableDict(dict[str, str]):
    """A mapping in a frozen configuration. It must not be modified."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def make_sparse_field(default: Any) -> Any:
    """Return a field that is stored only if it differs from `default`. Every new setting needs
    one, so that existing records keep the content that their file names hash."""
    return Field(default, exclude_if=lambda value: value == default)


def make_choice_validator(names: Sequence[str]) -> AfterValidator:
    """Return a validator that accepts one of `names`, or a user function."""

    def validate_choice(value: str) -> str:
        if is_function_reference(value):
            return validate_function_reference(value)
        if value not in names:
            raise ValueError(f"must be {', '.join(names)} or FILE.py:FUNCTION")
        return value

    return AfterValidator(validate_choice)


def make_maximum_validator(maximum: int) -> AfterValidator:
    def validate_maximum(value: int) -> int:
        if value > maximum:
            raise ValueError(f"exceeds the maximum of {maximum:,}")
        return value

    return AfterValidator(validate_maximum)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _reject_ambiguous_number(value: Any) -> Any:
    if isinstance(value, str) and AMBIGUOUS_NUMBER.fullmatch(value):
        digits = value.removesuffix(".000")
        raise ValueError(f"is ambiguous: write {digits} or {digits}_000")
    return _reject_boolean(value)


def _normalize_zero(value: float) -> float:
    """Convert -0.0 to 0.0, so that both give the same run ID."""
    return value + 0.0


def _get_number_text(value: Any) -> str:
    """Return a finite number as the params file spells it."""
    text = value.text if isinstance(value, SourceFloat) else str(value).strip()
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return text
    raise ValueError("must be a finite number")


def _parse_block(value: Any) -> str:
    text = str(value).strip().lower()
    width_text = text.removesuffix("d")
    if not width_text.isdecimal() or int(width_text) == 0:
        raise ValueError("must be a width such as 128, or 128d for a downsampling block")
    width = int(width_text)
    if width > MAX_WIDTH:
        raise ValueError(f"exceeds the maximum of {MAX_WIDTH:,}")
    return f"{width}d" if text.endswith("d") else str(width)


def _validate_image_size(image_size: int) -> int:
    power_of_two = 1 << (image_size.bit_length() - 3)
    if image_size % power_of_two:
        raise ValueError("must be 4, 5, 6 or 7 times a power of two, such as 28, 32, 48 or 64")
    return image_size


def _parse_count_or_fraction(value: Any) -> int | float | None:
    """Return a count as an int, a fraction as a float, and None for all."""
    text = str(_reject_ambiguous_number(value)).strip().lower()
    if text in ("none", "all", "100%"):
        return None
    is_percentage = text.endswith("%")
    with suppress(ValueError):
        number = float(text[:-1]) / 100 if is_percentage else float(text)
        if 0 < number < 1:
            return round(number, 9)
        if number >= 2 and number.is_integer() and not is_percentage:
            return int(number)
    raise ValueError("must be a count of at least 2, a fraction such as 0.1 or 10%, or all")


def validate_function_reference(value: Any) -> str:
    parse_function_reference(str(value))
    return str(value)


def _normalize_function_list(value: Any) -> str | tuple[str, ...] | None:
    """Return no reference as None, and a single one as a string."""
    if value is None:
        return None
    items = value if isinstance(value, list | tuple) else [value]
    references = tuple(map(validate_function_reference, items))
    return references[0] if len(references) == 1 else references or None


def _normalize_augmentations(value: Any) -> Any:
    """Return the canonical form of a list of augmentations, so that it has a single run ID.
    Consecutive built-in ones are sorted, and user functions keep their positions."""
    names = [value] if value in AUGMENTATIONS or is_function_reference(value) else value
    if not isinstance(names, list | tuple):
        return value
    if not all(name in AUGMENTATIONS or is_function_reference(name) for name in names):
        choices = ", ".join(AUGMENTATIONS)
        raise ValueError(f"must be true, false, or a list from {choices} and FILE.py:FUNCTION")
    selected: list[str] = []
    for is_user_function, group in groupby(dict.fromkeys(names), is_function_reference):
        if is_user_function:
            selected += map(validate_function_reference, group)
        else:
            selected += sorted(group, key=AUGMENTATIONS.index)
    return tuple(selected) == PAPER_AUGMENTATIONS or tuple(selected) or False


def _normalize_parent(value: Any) -> Any:
    """Return a cell's axis values as strings, with booleans spelled as in YAML."""
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, dict) or any(isinstance(item, list | dict) for item in value.values()):
        raise ValueError("must be a run directory, or one cell as {table: NAME, AXIS: VALUE}")
    return {
        axis: str(item).lower() if item is None or isinstance(item, bool) else str(item)
        for axis, item in value.items()
    }


Integer = Annotated[int, BeforeValidator(_reject_ambiguous_number)]
Count = Annotated[Integer, Field(gt=0)]
Seed = Annotated[Integer, Field(ge=0)]
Number = Annotated[float, BeforeValidator(_reject_boolean), AfterValidator(_normalize_zero)]
PositiveNumber = Annotated[Number, Field(gt=0)]
NonNegativeNumber = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, lt=1)]
NumberText = Annotated[str, BeforeValidator(_get_number_text)]
ImageSize = Annotated[Integer, Field(ge=8, le=512), AfterValidator(_validate_image_size)]
Width = Annotated[Count, make_maximum_validator(MAX_WIDTH)]
Block = Annotated[str, BeforeValidator(_parse_block)]
FunctionReference = Annotated[str, AfterValidator(validate_function_reference)]
FunctionList = Annotated[str | tuple[str, ...] | None, BeforeValidator(_normalize_function_list)]
Augmentations = Annotated[bool | tuple[str, ...], BeforeValidator(_normalize_augmentations)]
ParentReference = Annotated[
    str | Annotated[dict[str, str], AfterValidator(HashableDict)] | None,
    BeforeValidator(_normalize_parent),
]
CountOrFraction = Annotated[int | float | None, BeforeValidator(_parse_count_or_fraction)]
