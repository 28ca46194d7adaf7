"""`pconv train`: train one run without Snakemake, through the same stage as a build."""

import sys
from pathlib import Path

from pconv.config.datasets import load_datasets
from pconv.config.run_spec import RunSpec
from pconv.errors import UserError
from pconv.pipeline import dvc_stages, preflight, stages
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.run_links import WATCH_HINT, get_standalone_link, link_run
lazy from pconv.torch_utils.devices import find_device


def train_single_run(
    spec: RunSpec,
    run_directory: Path | None,
    expected_digest: str | None = None,
    *,
    link: bool = False,
) -> RunArtifacts:
    """Train or resume a run. If `expected_digest` is given, the subset must have that digest.
    With `link`, the run appears in work/tensorboard/. Without `run_directory`, it is stored where a
    build stores it, and so is a parent cell's run, which is trained first."""
    dataset = load_datasets()[spec.run.data.dataset]
    find_device(spec.machine.device, spec.needs_bf16)  # fail before any download
    preflight.ensure_source(dataset)
    dvc_stages.ensure_subsets(dataset)
    artifacts = RunArtifacts(spec, run_directory)
    if expected_digest is not None and artifacts.subset.digest != expected_digest:
        raise UserError(
            f"Subset digest mismatch: the images at {dataset.path} have digest "
            f"{artifacts.subset.digest[:12]}, but the run was trained on {expected_digest[:12]}."
        )
    if spec.parent:
        train_single_run(spec.parent, None)
    if link:
        link_run(artifacts.run_directory, [get_standalone_link(artifacts.run_directory)])
        print(WATCH_HINT, file=sys.stderr)
    stages.run_train_stage(artifacts, [spec])
    return artifacts
