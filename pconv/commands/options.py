"""Validation of the options that several commands share."""

from pconv.config.claims import load_claims
from pconv.config.overrides import Overrides
from pconv.config.run_spec import RunSpec
from pconv.config.study import Study
from pconv.config.tables import ResolvedTable


def resolve_run_spec(
    scale: str, dataset_name: str | None, assignments: list[str] | None, seed: int
) -> RunSpec:
    """Return the run that `--scale`, `--dataset`, `--set` and `--seed` specify."""
    run_overrides = []
    if dataset_name:
        run_overrides.append(Overrides.parse({"dataset": dataset_name}, "--"))
    run_overrides.append(Overrides.from_assignments(assignments or []))
    study = Study()
    return study.build_run_spec(study.load_scale(scale), run_overrides, seed)


def resolve_scale_tables(scale: str, table_name: str | None) -> list[ResolvedTable]:
    """Return the tables that a preview covers. Without `table_name`, also validate the scale's own
    claims, as a build of all.md does."""
    study = Study()
    if not table_name and study.load_scale(scale).claims:
        load_claims(study, scale)
    return study.resolve_tables(scale, table_name)


def validate_device_name(name: str) -> str:
    return Overrides.parse({"device": name}, "--").values["device"]
