"""Deciding whether files under results/ are up to date.

Modification times are unreliable, because archives, clones and file servers change them. Instead,
a job that writes results also writes a stamp file, with a hash of its inputs and outputs.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pconv
from pconv.config import paths
from pconv.pipeline.job_specs import ReportJobSpec
from pconv.pipeline.record_index import load_own_records
from pconv.records.index import RecordIndex
from pconv.report.combined_markdown import join_markdown_files
from pconv.utils.files import write_file
from pconv.utils.hashing import hash_file, hash_json


def _get_stamp_path(outputs: Sequence[Path]) -> Path:
    return paths.STAMPS / outputs[0].relative_to(paths.RESULTS)


def _compute_stamp(inputs: object, outputs: Sequence[Path]) -> bytes:
    output_hashes = [hash_file(path) if path.exists() else None for path in outputs]
    return hash_json([pconv.__version__, inputs, output_hashes]).encode()


def _matches_stamp(inputs: object, outputs: Sequence[Path]) -> bool:
    path = _get_stamp_path(outputs)
    return path.exists() and path.read_bytes() == _compute_stamp(inputs, outputs)


def _list_report_inputs(job_spec: ReportJobSpec, record_index: RecordIndex) -> list[object]:
    inputs: list[object] = [
        job_spec.model_dump(mode="json"),
        *map(record_index.list_stamp_inputs, job_spec.tables),
    ]
    if followup := job_spec.followup:
        inputs.append(_list_report_inputs(followup, load_own_records(followup.scale)))
    return inputs


def is_up_to_date(
    job_spec: ReportJobSpec, record_index: RecordIndex, outputs: Sequence[Path]
) -> bool:
    if not _get_stamp_path(outputs).exists():
        return False  # without reading any record
    return _matches_stamp(_list_report_inputs(job_spec, record_index), outputs)


def write_stamp(
    job_spec: ReportJobSpec, record_index: RecordIndex, outputs: Sequence[Path]
) -> None:
    stamp = _compute_stamp(_list_report_inputs(job_spec, record_index), outputs)
    write_file(_get_stamp_path(outputs), stamp)


def is_combined_markdown_up_to_date(sources: list[Path], output: Path) -> bool:
    if not all(path.exists() for path in sources):
        return False
    return _matches_stamp(hashlib.sha256(join_markdown_files(sources)).hexdigest(), [output])


def write_combined_markdown(sources: list[Path], output: Path) -> None:
    """Write a scale's all.md and its stamp file."""
    content = join_markdown_files(sources)
    write_file(output, content)
    stamp = _compute_stamp(hashlib.sha256(content).hexdigest(), [output])
    write_file(_get_stamp_path([output]), stamp)
