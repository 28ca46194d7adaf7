"""Which stored runs of custom networks are outdated. No function here executes user code.

Up to version 0.4, pconv perturbed only the convolutions that were called as modules, and its moving
average included spectral norm's singular vectors. Whether that affected a run depends on what the
user's code does, which the run ID cannot express. An audit therefore executes the networks once,
and its result is stored with the records, as results/SCALE/records/audits/KEY.json.
"""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from pconv.config import paths
from pconv.config.run_spec import RunConfig
from pconv.errors import CorruptFileError
from pconv.records.run_info import RunInfo
from pconv.utils.files import check_format_version, is_valid_json_file, read_json, write_json
from pconv.utils.hashing import hash_json

FORMAT = 1
SUBDIRECTORY = "audits"


class Audit(BaseModel):
    format: int = FORMAT
    outdated_reason: str | None  # None if the stored runs of these networks are valid


def perturbs_custom_discriminator(run_config: RunConfig) -> bool:
    return isinstance(run_config.network.discriminator, str) and run_config.layer.kind != "none"


def averages_custom_generator(run_config: RunConfig) -> bool:
    return isinstance(run_config.network.generator, str) and run_config.train.ema > 0


def _can_be_affected(run_config: RunConfig) -> bool:
    return perturbs_custom_discriminator(run_config) or averages_custom_generator(run_config)


def needs_audit(run_info: RunInfo) -> bool:
    """Return whether only an audit can determine if the run is valid."""
    return run_info.perturbed_layers is None and _can_be_affected(run_info.settings)


def get_audit_key(run_config: RunConfig, class_count: int) -> str:
    """Hash the inputs of an audit. Runs that differ only in seed or schedule share one."""
    identity = run_config.get_identity()
    networks = identity["network"], identity["layer"], run_config.data.size, class_count
    return hash_json([*networks, averages_custom_generator(run_config)])


def _get_audit_path(records_directory: Path, run_config: RunConfig, class_count: int) -> Path:
    return records_directory / SUBDIRECTORY / f"{get_audit_key(run_config, class_count)}.json"


def find_audit(run_config: RunConfig, class_count: int) -> Audit | None:
    """Return the audit from any scale. A corrupt file is skipped, so the audit is repeated."""
    for directory in (paths.get_records_directory("paper"), *paths.RESULTS.glob("*/records")):
        path = _get_audit_path(directory, run_config, class_count)
        try:
            content = read_json(path)
            check_format_version(content, FORMAT, path)
            return Audit.model_validate(content)
        except (FileNotFoundError, CorruptFileError, ValidationError):
            continue
    return None


def save_audit(scale: str, run_config: RunConfig, class_count: int, audit: Audit) -> None:
    path = _get_audit_path(paths.get_records_directory(scale), run_config, class_count)
    write_json(path, audit.model_dump())


def is_audit_pending(run_info: RunInfo) -> bool:
    return needs_audit(run_info) and not find_audit(run_info.settings, len(run_info.classes))


def find_outdated_reason(run_info: RunInfo) -> str | None:
    """Return why the run must be retrained, or None if it is valid or its audit is pending."""
    audit = find_audit(run_info.settings, len(run_info.classes)) if needs_audit(run_info) else None
    return audit.outdated_reason if audit else None


def resolve_run_directory(run_config: RunConfig, directory: Path) -> Path:
    """Return `directory`, or a sibling if its run is outdated. The old weights are not moved."""
    if not _can_be_affected(run_config):
        return directory
    retrained_directory = directory.with_name(directory.name + paths.RETRAINED_SUFFIX)
    if retrained_directory.exists():
        return retrained_directory
    if is_valid_json_file(directory / "run.json") and find_outdated_reason(RunInfo.load(directory)):
        return retrained_directory
    return directory
