"""params/claims.yaml: claims, which are comparisons of table cells, and published values.

A scale can define its own claims. `pconv.analysis` evaluates them.
"""

from collections.abc import Collection, Iterator
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Discriminator, Field, Tag, field_validator

from pconv.config import paths
from pconv.config.axes import AxisCatalog
from pconv.config.field_types import BaseConfig, Number, NumberText, PositiveNumber
from pconv.config.metrics import CLAIM_KEYS
from pconv.config.study import Study
from pconv.config.table_catalog import TableCatalog
from pconv.config.tables import ResolvedTable
from pconv.config.validation import make_unknown_name_error, validate_config
from pconv.config.yaml_loader import read_yaml
from pconv.errors import UserError

CLAIMS_FILE = paths.PARAMS / "claims.yaml"
EXTREMES = {"smallest": min, "largest": max}  # keywords that select a value of a numeric axis


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _get_operand_tag(value: Any) -> str:
    """The brackets make `validate_config` omit the tag from error locations."""
    return "[selector]" if isinstance(value, dict) else "[number]"


# Before normalization, a value can be of any type that a setting accepts.
SelectorValues = Annotated[list[Any], BeforeValidator(_wrap_in_list), Field(min_length=1)]
Selector = dict[str, SelectorValues]  # one or more values for each of some axes
AxisValues = dict[str, str]  # one value for each axis of a cell
SelectorOrNumber = Annotated[
    Annotated[Selector, Field(min_length=1), Tag("[selector]")]
    | Annotated[Number, Tag("[number]")],
    Discriminator(_get_operand_tag),
]


class Claim(BaseConfig):
    """Each cell that matches `cells` is compared with the cell that differs from it by `against`:
    for example, PConv at each ratio with SDrop at the same ratio. `against` can also be a number.
    """

    claim: str
    table: str
    cells: Selector
    against: SelectorOrNumber
    change_from: dict[str, Any] = Field({})  # compare changes from these values, as {ratio: 0.1}
    metric: str = "fd"
    expect: Literal["lower", "higher", "alike"] = "lower"
    margin: PositiveNumber = 0.05  # for `alike`, as a fraction of the second mean
    control: bool = False  # an effect known from other work, which a valid scale must reproduce


class Published(BaseConfig):
    """A value from the literature, which tables show next to the measured one."""

    table: str
    cells: Selector
    metric: str = "fd"
    mean: NumberText = Field(validation_alias=AliasChoices("fid", "mean"))
    std: NumberText | None = None
    source: str = Field(min_length=1)

    @field_validator("std")
    @classmethod
    def _reject_negative_std(cls, std: str | None) -> str | None:
        if std is not None and float(std) < 0:
            raise ValueError("must not be negative")
        return std

    @property
    def text(self) -> str:
        return self.mean if self.std is None else f"{self.mean} ± {self.std}"


class Claims(BaseConfig):
    claims: list[Claim] = Field([])
    published: list[Published] = Field([])
    study_title: str | None = None  # the scale's `title`
    preregistration: str = ""  # the scale's `preregistration`
    followup_of: str | None = None  # see `Scale.followup_of`


class _ClaimsFile(BaseConfig):
    claims: list[dict[str, Any]] = Field([])
    published: list[dict[str, Any]] = Field([])


def load_claims(study: Study, scale_name: str | None = None) -> Claims:
    """Return the claims that the scale defines or inherits, or else those of claims.yaml."""
    if scale_name is None:
        return _load_shared_claims(study)
    scale = study.load_scale(scale_name)
    if scale.uses_shared_claims:
        claims = _load_shared_claims(study)
    else:
        claims = _load_scale_claims(study, scale_name)
    return claims.model_copy(
        update={
            "study_title": scale.title,
            "preregistration": scale.preregistration,
            "followup_of": scale.followup_of,
        }
    )


def _load_shared_claims(study: Study) -> Claims:
    file = validate_config(_ClaimsFile, read_yaml(CLAIMS_FILE), f"{CLAIMS_FILE}: ")
    claims = [
        _parse_claim(study, entry, f"{CLAIMS_FILE}: claims.{index}.")
        for index, entry in enumerate(file.claims)
    ]
    return Claims(claims=claims, published=_parse_published_values(study, file))


def load_published(study: Study, table: ResolvedTable) -> Claims:
    """Return only the published values of one table, so that an edit or an error elsewhere in the
    file neither rebuilds nor blocks that table. A scale with a title has none."""
    if table.study_title:
        return Claims()
    content = read_yaml(CLAIMS_FILE) if CLAIMS_FILE.exists() else {}
    file = validate_config(_ClaimsFile, content, f"{CLAIMS_FILE}: ")
    return Claims(published=_parse_published_values(study, file, table.name))


def expand_selector(
    table: ResolvedTable, selector: Selector, location: str = str(CLAIMS_FILE)
) -> Iterator[AxisValues]:
    """Yield each combination of the selector's values, with `smallest` and `largest` resolved."""
    for combination in product(*selector.values()):
        yield {
            axis: _resolve_extreme(table, axis, value, location)
            for axis, value in zip(selector, combination, strict=True)
        }


def _resolve_extreme(table: ResolvedTable, axis: str, value: str, location: str) -> str:
    table_values = [cell.values[axis] for cell in table.cells if axis in cell.values]
    if value not in EXTREMES or not table_values:
        return value
    try:
        return EXTREMES[value](table_values, key=float)
    except ValueError:
        raise UserError(f"{location}: {axis} is not numeric, so it has no {value} value") from None


def _load_scale_claims(study: Study, scale_name: str) -> Claims:
    scale, catalog = study.load_scale(scale_name), study.load_catalog(scale_name)
    table_names = catalog.list_selected_names()
    claims = []
    for index, entry in enumerate(scale.claims):
        location = f"{scale.claims_location}.{index}."
        claim = _parse_claim(catalog, entry.model_dump(), location)
        if claim.table in table_names:
            table = study.resolve_table(scale_name, claim.table)
            _check_selectors(table, claim, location, claim.table in catalog.own_table_names)
        claims.append(claim)
    published = [
        value
        for table in study.resolve_tables(scale_name)
        for value in load_published(study, table).published
    ]
    return Claims(claims=claims, published=published)


def _check_selectors(
    table: ResolvedTable, claim: Claim, location: str, require_cells: bool
) -> None:
    """Raise if `claim` uses `smallest` or `largest` on an axis whose values are not numeric, or,
    with `require_cells`, a value that no cell has."""
    selectors = {"cells": claim.cells}
    if isinstance(claim.against, dict):
        selectors["against"] = claim.against
    selectors["change_from"] = {axis: [value] for axis, value in claim.change_from.items()}
    for key, selector in selectors.items():
        for axis, values in selector.items():
            table_values = [cell.values.get(axis) for cell in table.cells]
            for value in values:
                label = _resolve_extreme(table, axis, value, location + key)
                if require_cells and label not in table_values:
                    raise UserError(
                        f"{location}{key}: no cell of the table {table.name!r} has {axis}: {label}"
                    )


def _parse_claim(catalog: Study | TableCatalog, entry: dict[str, Any], location: str) -> Claim:
    claim = validate_config(Claim, entry, location)
    _check_table_and_metric(catalog.tables, claim, location)
    if not isinstance(claim.against, dict):
        if claim.change_from:
            raise UserError(f"{location}change_from: needs cells under `against`, not a number")
        if claim.metric == "fd" and claim.against <= 0:
            raise UserError(f"{location}against: a Fréchet distance needs a number above 0")
    normalized: dict[str, Any] = {}
    normalized["cells"] = _normalize_selector(catalog.axes, claim.cells, f"{location}cells")
    if isinstance(claim.against, dict):
        normalized["against"] = _normalize_selector(
            catalog.axes, claim.against, f"{location}against"
        )
    normalized["change_from"] = {
        axis: _normalize_axis_value(catalog.axes, axis, value, f"{location}change_from")
        for axis, value in claim.change_from.items()
    }
    return claim.model_copy(update=normalized)


def _parse_published_values(
    study: Study, file: _ClaimsFile, table_name: str | None = None
) -> list[Published]:
    """Return the published values of `table_name`, or of all tables if it is None."""
    values = []
    for index, entry in enumerate(file.published):
        if table_name is None or entry.get("table") == table_name:
            location = f"{CLAIMS_FILE}: published.{index}."
            value = validate_config(Published, entry, location)
            _check_table_and_metric(study.tables, value, location)
            cells = _normalize_selector(study.axes, value.cells, f"{location}cells")
            values.append(value.model_copy(update={"cells": cells}))
    return values


def _check_table_and_metric(
    table_names: Collection[str], entry: Claim | Published, location: str
) -> None:
    if entry.table not in table_names:
        raise make_unknown_name_error(f"{location}table", "table", entry.table, table_names)
    if entry.metric not in CLAIM_KEYS:
        raise make_unknown_name_error(f"{location}metric", "metric", entry.metric, CLAIM_KEYS)


def _normalize_selector(axes: AxisCatalog, selector: Selector, location: str) -> Selector:
    return {
        axis: [_normalize_axis_value(axes, axis, value, location) for value in values]
        for axis, values in selector.items()
    }


def _normalize_axis_value(axes: AxisCatalog, axis: str, value: Any, location: str) -> str:
    """Return `value` as table cells spell it, so that 0.10 selects the cell 0.1."""
    if str(value) in EXTREMES and not axes.get_axis(axis, location).values:
        return value
    label, _ = axes.resolve_value(axis, value, location)
    return label
