"""`pconv verify`: check that the files under results/ follow from their records.

A result that cannot be checked is an error, and so is having nothing to check.
"""

import csv
import io
import math
import random
import re
from collections.abc import Iterator
from pathlib import Path

from pconv.analysis.results import CellResult, RunResult, load_table_results
from pconv.config import paths
from pconv.config.scales import SCALES_DIRECTORY, list_scale_names
from pconv.config.study import Study
from pconv.config.tables import (
    RESERVED_TABLE_NAMES,
    RESERVED_TABLE_SUFFIXES,
    TABLES_FILE,
    ResolvedTable,
)
from pconv.errors import UserError
from pconv.pipeline import report_jobs
from pconv.pipeline.job_specs import ReportJobSpec
from pconv.pipeline.planner import list_markdown_sources, make_claims_job_spec, make_table_job_spec
from pconv.pipeline.record_index import load_own_records
from pconv.records import store
from pconv.records.index import RecordIndex, get_real_grid_name
from pconv.records.schema import DatasetVersion, RunRecord
from pconv.report.combined_markdown import join_markdown_files
from pconv.report.text.formatting import pluralize
lazy from pconv.commands.verify_retraining import check_by_retraining

TEXT_SUFFIXES = (".csv", ".md", ".tex")  # figures differ between versions of matplotlib
CSV_TOLERANCE = 1e-9  # relative; the last digits of statistics differ between library versions
# A table's caption, or the header of its CSV file. This tells results from the user's own files.
RESULT_PATTERN = re.compile(rb" \(\S+ scale[;)]|\A[^\n]*,scale\r?\n")
RESULT_PATTERN_BYTES = 1_000_000  # the length of the prefix that is searched


def _iter_built_results(study: Study, scale: str) -> Iterator[tuple[str, ReportJobSpec]]:
    """Yield the rule and job spec of each result of which at least one file exists."""
    for name, table in study.load_catalog(scale).tables.items():
        rules = ["describe"] if table.network else ["aggregate", "curves"]
        for rule in rules:
            if any(map(Path.exists, paths.get_output_paths(rule, scale, name))):
                yield rule, make_table_job_spec(study, study.resolve_table(scale, name))
    if any(map(Path.exists, paths.get_output_paths("claims", scale))):
        yield "claims", make_claims_job_spec(study, scale, [])


def _are_fields_equal(actual: str, expected: str) -> bool:
    if actual == expected or "." not in actual or "." not in expected:
        return actual == expected  # a hexadecimal ID can parse as a number, but has no point
    try:
        return math.isclose(float(actual), float(expected), rel_tol=CSV_TOLERANCE, abs_tol=1e-12)
    except ValueError:
        return False


def _are_csv_texts_equal(actual: str, expected: str) -> bool:
    actual_rows, expected_rows = (csv.reader(io.StringIO(text)) for text in (actual, expected))
    try:
        return all(
            _are_fields_equal(*fields)
            for rows in zip(actual_rows, expected_rows, strict=True)
            for fields in zip(*rows, strict=True)
        )
    except (ValueError, csv.Error):  # ValueError: the numbers of rows or of columns differ
        return False


def _matches_content(path: Path, content: str | bytes) -> bool:
    """Compare regardless of line endings, which git may have converted."""
    actual = path.read_text("utf-8", errors="replace")
    expected = content if isinstance(content, str) else content.decode()
    return _are_csv_texts_equal(actual, expected) if path.suffix == ".csv" else actual == expected


def _find_dataset_errors(job_spec: ReportJobSpec, record_index: RecordIndex) -> Iterator[str]:
    """Yield an error for each dataset version that is known only from the local subsets."""
    for table in job_spec.tables:
        for spec in table.specs:
            if not (match := record_index.find_match(table, spec)):
                continue
            for version in match.dataset_versions:
                name = version.recipe.dataset
                if version not in record_index.store.find_records(DatasetVersion, name).values():
                    yield (
                        f"{record_index.store.scale_directory / 'subsets'} has no record of this "
                        f"version of the dataset {name!r}. Build the scale's tables again to "
                        "write it."
                    )


def _find_result_errors(rule: str, job_spec: ReportJobSpec, record_index: RecordIndex) -> list[str]:
    """Render one result in memory, and compare its text files."""
    existing_paths = list(filter(Path.exists, job_spec.get_output_paths(rule)))
    text_paths = [path for path in existing_paths if path.suffix in TEXT_SUFFIXES]
    if not text_paths:
        return [f"{existing_paths[0]} cannot be checked: its CSV and other text files are missing."]
    try:
        files = report_jobs.RENDERERS[rule](job_spec, record_index).text_files
    except UserError as error:
        return [f"{job_spec.description}: {error}"]
    errors = [
        f"{path} does not match its records."
        for path in text_paths
        if not _matches_content(path, files[path.name])
    ]
    return [*errors, *_find_dataset_errors(job_spec, record_index)]


def _list_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if not path.is_dir())


def _find_record_errors(study: Study, scale: str) -> Iterator[str]:
    """Yield an error for each corrupt record or grid, and for each grid of private images."""
    records_directory = paths.get_records_directory(scale)
    records = []
    for record_type, subdirectory in store.RECORD_SUBDIRECTORIES.items():
        for path in _list_files(records_directory / subdirectory):
            try:
                if path.suffix.lower() == ".json":
                    records.append(store.read_record(record_type, path))
            except UserError as error:
                yield str(error)
    public_names = {name for name, dataset in study.datasets.items() if dataset.public}
    public_grid_names = {
        get_real_grid_name(record.run.data_digest)
        for record in records
        if isinstance(record, RunRecord) and record.run.settings.data.dataset in public_names
    }
    for path in _list_files(records_directory / store.GRID_SUBDIRECTORY):
        grid_name = path.name.rpartition("-")[0]
        if grid_name.startswith(get_real_grid_name("")) and grid_name not in public_grid_names:
            yield report_jobs.describe_exposed_grid(path)
        elif path.suffix.lower() == ".png" and not store.is_valid_grid(path):
            yield f"The grid {path} is corrupt."


def _find_combined_markdown_errors(study: Study, scale: str) -> list[str]:
    path = paths.get_results_directory(scale) / "all.md"
    if not path.exists():
        return []
    source_paths = list_markdown_sources(study, scale)
    sources_exist = all(map(Path.exists, source_paths))
    if sources_exist and _matches_content(path, join_markdown_files(source_paths)):
        return []
    return [f"{path} does not match the tables of its scale."]


def _check_scale(study: Study, scale: str) -> tuple[set[Path], list[str]]:
    """Return the existing paths that the scale's results cover, and the errors in them."""
    errors = list(_find_record_errors(study, scale))
    if scale not in list_scale_names():
        return set(), errors
    results = list(_iter_built_results(study, scale))
    record_index = load_own_records(scale)
    covered_paths = {paths.get_results_directory(scale) / "all.md"}
    for rule, job_spec in results:
        errors += _find_result_errors(rule, job_spec, record_index)
        covered_paths.update(job_spec.get_output_paths(rule))
    errors += _find_combined_markdown_errors(study, scale)
    if results and not errors:
        verb = "follows" if len(results) == 1 else "follow"
        print(f"{scale}: its {pluralize(len(results), 'result')} {verb} from the records.")
    return set(filter(Path.exists, covered_paths)), errors


def _is_result_file(path: Path) -> bool:
    """Return whether pconv, and not one of the user's rules, wrote `path`."""
    if path.stem in RESERVED_TABLE_NAMES or path.stem.endswith(RESERVED_TABLE_SUFFIXES):
        return True
    if path.suffix not in TEXT_SUFFIXES:
        return False
    with path.open("rb") as file:
        return bool(RESULT_PATTERN.search(file.read(RESULT_PATTERN_BYTES)))


def _list_result_directories() -> dict[Path, str]:
    """Return each directory under results/ except those of records, with its scale's name."""
    directories = {paths.RESULTS: "paper"}
    for path in sorted([*paths.RESULTS.glob("[!.]*/"), *paths.RESULTS.glob("[!.]*/**/")]):
        parts = path.relative_to(paths.RESULTS).parts
        if "records" not in parts and not any(part.startswith(".") for part in parts):
            directories[path] = "/".join(parts)
    return directories


def _find_uncovered_errors(directory: Path, scale: str, covered_paths: set[Path]) -> list[str]:
    """Return an error if `directory` has results of a table or scale that is not in the params."""
    uncovered_paths = [path for path in _list_files(directory) if path not in covered_paths]
    result_paths = list(filter(_is_result_file, uncovered_paths))
    if not result_paths:
        if uncovered_paths:
            names = ", ".join(path.name for path in uncovered_paths)
            print(f"{directory}: skipped {names}, which pconv did not write.")
        return []
    cause = f"{TABLES_FILE} defines no table with these files"
    if scale not in list_scale_names() or directory != paths.get_results_directory(scale):
        cause = f"it is not the directory of any scale in {SCALES_DIRECTORY}"
    names = ", ".join(path.name for path in result_paths)
    return [
        f"{directory}: {names} cannot be checked, because {cause}. Restore the definition, or "
        "delete the files."
    ]


def check_results(scale_name: str | None) -> bool:
    """Print each result that differs from its records or cannot be checked, for one scale or for
    all of them. Return whether there is at least one result, and no error."""
    study = Study()
    directories = _list_result_directories()
    if scale_name:
        directories = {paths.get_results_directory(study.load_scale(scale_name).name): scale_name}
    has_results, has_errors = False, False
    for directory, scale in directories.items():
        covered_paths, errors = set[Path](), list[str]()
        try:
            if directory == paths.get_results_directory(scale):
                covered_paths, errors = _check_scale(study, scale)
            errors += _find_uncovered_errors(directory, scale, covered_paths)
        except UserError as error:
            errors.append(f"{directory} cannot be checked: {error}")
        for message in dict.fromkeys(errors):
            print(message)
        has_results |= bool(covered_paths)
        has_errors |= bool(errors)
    if not has_results and not has_errors:
        print(f"Nothing was checked: there are no tables under {next(iter(directories))}.")
    return has_results and not has_errors


def retrain_run(run_id: str, scale_name: str | None) -> bool:
    """Return whether retraining confirms the record of `run_id`, which is the ID of a run of a
    built table, or "random"."""
    study = Study()
    candidates: dict[str, tuple[ResolvedTable, CellResult, RunResult]] = {}
    for scale in [scale_name] if scale_name else list_scale_names():
        record_index = load_own_records(scale)
        results = _iter_built_results(study, scale)
        for table in (job_spec.tables[0] for rule, job_spec in results if rule == "aggregate"):
            for cell_result in load_table_results(record_index, table).cell_results:
                candidates |= {
                    run.run_info.id: (table, cell_result, run) for run in cell_result.runs
                }
    if run_id == "random" and candidates:
        run_id = random.choice(sorted(candidates))
    if run_id not in candidates:
        raise UserError(
            f"No table under results/ has a recorded run {run_id!r}; TABLE.runs.csv lists the IDs."
        )
    table, cell_result, run = candidates[run_id]
    label = table.format_run_label(cell_result.cell, run.spec)
    print(f"Retraining {label}, with run ID {run_id}.", flush=True)
    return check_by_retraining(run, cell_result)


def run_verify(scale_name: str | None, retrain_id: str | None) -> bool:
    """Return whether every requested check ran and passed."""
    are_results_valid = check_results(scale_name)
    is_record_confirmed = retrain_run(retrain_id, scale_name) if retrain_id else True
    return are_results_valid and is_record_confirmed
