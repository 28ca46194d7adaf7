"""The paths of a study's files, relative to its root directory.

DVC tracks data/, and pconv manages work/ and results/. The path of an artifact under work/ encodes
all of its inputs, so an existing file is never stale, and reverting a change reuses the old one.
"""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from pconv.config import stage_versions
from pconv.config.run_spec import RunSpec
from pconv.config.schema import SubsetConfig
from pconv.errors import UserError
from pconv.utils.hashing import hash_json

PARAMS = Path("params")
DVC_LOCK = Path("dvc.lock")
RAW = Path("data/raw")
SOURCES = Path("data/sources")
BUILT = Path("data/built")  # the source state that each dataset's subsets were built from
SUBSETS = Path("data/subsets")
WORK = Path("work")
RUNS = WORK / "runs"
REFERENCES = WORK / "references"
BUILDS = WORK / "builds"  # one temporary directory per Snakemake invocation
STAMPS = WORK / "stamps"
VALIDATIONS = WORK / "proofs"  # cached validations of the training step
COMPILE_CACHE = WORK / "compile_cache"
LOCKS = WORK / "locks"
LOGS = WORK / "logs"
RESULTS = Path("results")
RETRAINED_SUFFIX = "-retrained"  # of the run directory that replaces an outdated one

# The files that each rule writes under results/, as suffixes of the table name.
RESULT_FILES = {
    "aggregate": (
        *(".csv", ".runs.csv", ".md", ".tex", ".tabular.tex"),
        *(".png", ".pdf", ".samples.png", ".samples.pdf"),
    ),
    "curves": (".curve.csv", ".curve.png", ".curve.pdf"),
    "describe": (".csv", ".md", ".tex", ".tabular.tex"),
    "claims": (  # complete file names, since this rule has no table
        *("claims.csv", "claims.md", "claims.tex", "report.html"),
        *("verdicts.csv", "verdicts.md", "verdicts.tex", "verdicts.tabular.tex"),
        *("verdicts.png", "verdicts.pdf", "answer.md"),
    ),
}


def check_symlinks(*checked_paths: Path) -> None:
    """Raise if one of `checked_paths`, or one of their parents, is a dangling symbolic link."""
    for path in checked_paths:
        for candidate in (*reversed(path.parents), path):
            if candidate.is_symlink() and not candidate.exists():
                raise UserError(
                    f"{candidate} is a symbolic link to {candidate.readlink()}, which does not "
                    "exist. Mount or create that target, or delete the link."
                )


def check_study_symlinks() -> None:
    """Raise for a dangling link to stored data, whose content would otherwise count as missing."""
    check_symlinks(SUBSETS, RESULTS, RUNS, *WORK.glob("*"), *RESULTS.glob("*"))


def format_error(error: Exception) -> str:
    """Return the error's message, or its cause if an `OSError` is due to a dangling link."""
    if isinstance(error, OSError) and isinstance(error.filename, str | Path):
        try:
            check_symlinks(Path(error.filename))
        except UserError as cause:
            return str(cause)
    return str(error)


def get_subset_directory(subset_config: SubsetConfig) -> Path:
    return SUBSETS / subset_config.dataset / subset_config.part


def get_run_directory(
    run_id: str, data_digest: str, ancestor_digests: Sequence[str], version: int
) -> Path:
    """The digests are those of the training images of the run and of its ancestors."""
    digests = "-".join(digest[:12] for digest in (data_digest, *ancestor_digests))
    return RUNS / run_id / f"{digests}-v{version}"


def _find_record(run: Path) -> Path | None:
    """Return `run` if it is a record file, or else a record of the run ID `run.name`."""
    if run.is_file() and run.parent.name == "records":
        return run
    pattern = f"records/{glob.escape(run.name)}-*.json"
    return min([*RESULTS.glob(pattern), *RESULTS.glob(f"*/{pattern}")], default=None)


def find_run_directory(run: str | os.PathLike[str]) -> Path:
    """Return a run directory. `run` is that directory, a run ID, or work/runs/ID."""
    directory = Path(run) if Path(run).exists() else RUNS / run
    if (directory / "run.json").exists():
        return directory
    matches = sorted(path.parent for path in directory.glob("*/run.json"))
    matches = [path for path in matches if Path(f"{path}{RETRAINED_SUFFIX}") not in matches]
    if len(matches) > 1:
        choices = " or ".join(map(str, matches))
        raise UserError(f"{run} was trained on more than one set of images. Specify {choices}")
    if matches:
        return matches[0]
    check_symlinks(Path(run), directory)
    if record_path := _find_record(Path(run)):
        run_id = record_path.name.partition("-")[0]
        raise UserError(
            f"The run {run_id} has only a record, {record_path}, and records contain no weights. "
            f"Copy {RUNS / run_id} from the machine that trained it, or retrain it with "
            "`pconv train`."
        )
    raise UserError(f"{run} is neither a run directory nor a run ID under {RUNS}.")


def get_reference_path(spec: RunSpec, reference_digest: str) -> Path:
    feature_fields = spec.evaluate.get_feature_fields()
    key = hash_json([reference_digest, feature_fields, stage_versions.FEATURES])
    return REFERENCES / key / "summary.npz"


def get_score_path(run_directory: Path, spec: RunSpec, reference_digest: str) -> Path:
    versions = stage_versions.SAMPLE, stage_versions.FEATURES, stage_versions.SCORE
    key = hash_json([spec.score_id, reference_digest, *versions])
    return run_directory / "scores" / key / "score.json"


def get_memorization_path(run_directory: Path, heldout_digest: str) -> Path:
    key = hash_json([heldout_digest, stage_versions.MEMORIZATION])
    return run_directory / "memorization" / key / "memorization.json"


def get_snapshot_path(run_directory: Path, iteration: int) -> Path:
    return run_directory / "snapshots" / f"{iteration:09}.safetensors"


def get_failure_path(rule: str, name: str) -> Path:
    """Return the file that exists from a job's failure until the job runs again. Its first line is
    the job's description, and the remaining lines are the cause."""
    return LOGS / rule / f"{name}.failed"


def get_results_directory(scale: str) -> Path:
    return RESULTS if scale == "paper" else RESULTS / scale


def get_records_directory(scale: str) -> Path:
    return get_results_directory(scale) / "records"


def get_output_paths(rule: str, scale: str, table: str = "") -> list[Path]:
    return [get_results_directory(scale) / f"{table}{suffix}" for suffix in RESULT_FILES[rule]]
