"""Loading the record index of a scale."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from pconv.config import paths
from pconv.records.index import DigestsByRun, RecordIndex

RUNS_SUFFIX = ".runs.csv"
PARENTS_KEY = "parents"  # replaces a run ID, since ancestors are not rows of the table
DIGEST_PATTERN = re.compile("[0-9a-f]{12}")


def _read_digests(path: Path) -> DigestsByRun:
    """Read the digests of the runs and their ancestors. Corrupt rows are skipped and rebuilt."""
    digests: dict[str, frozenset[str]] = defaultdict(frozenset)
    try:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                if row.get("run") and DIGEST_PATTERN.fullmatch(row.get("digest") or ""):
                    digests[row["run"]] |= {row["digest"]}
                digests[PARENTS_KEY] |= set(DIGEST_PATTERN.findall(row.get("parent_digests") or ""))
    except (FileNotFoundError, csv.Error):
        return {}
    return {key: values for key, values in digests.items() if values}


def load_record_index(scale: str) -> RecordIndex:
    """Return an index that prefers the dataset versions from which the tables were last built."""
    run_files = paths.get_results_directory(scale).glob(f"*{RUNS_SUFFIX}")
    digests = {path.name.removesuffix(RUNS_SUFFIX): _read_digests(path) for path in run_files}
    return RecordIndex(scale, last_used_digests=digests)


def load_own_records(scale: str) -> RecordIndex:
    """Return an index of only the scale's own records, since the others may not be committed."""
    record_index = load_record_index(scale)
    record_index.store.exclude_other_scales()
    return record_index
