"""Comparing two sets of images, in any source format, for `pconv fid`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pconv.config.datasets import SourceOptions
from pconv.config.schema import EvaluationConfig
from pconv.data.decoding import decode_images
from pconv.data.import_report import ImportReport
from pconv.data.npy_io import CHUNK_BYTES
from pconv.data.readers.format_detection import open_source
from pconv.errors import UserError
from pconv.evaluation.backends import select_backend
from pconv.evaluation.extractors import load_extractor
from pconv.evaluation.frechet import format_sample_count_warning
from pconv.evaluation.metrics import (
    compute_additional_metrics,
    compute_frechet_distance,
    summarize_features,
)
from pconv.torch_utils.devices import prepare_device
from pconv.utils.progress import track_progress


class _ImageSet(NamedTuple):
    path: Path
    image_count: int
    chunks: Iterable[np.ndarray]  # uint8 (N, H, W, 3), at the images' original sizes


def _stack_into_chunks(image_lists: Iterable[list[np.ndarray]]) -> Iterator[np.ndarray]:
    """Stack lists of small images of one size. Any other image becomes a chunk of length 1."""
    for images in image_lists:
        is_uniform = len({image.shape for image in images}) == 1
        if is_uniform and len(images) * images[0].nbytes <= CHUNK_BYTES:
            yield np.stack(images)
        else:
            yield from (image[None].copy() for image in images)


@contextmanager
def _open_image_set(path: Path, options: SourceOptions) -> Iterator[_ImageSet]:
    report = ImportReport()
    with open_source(path, options.model_copy(update={"labels": "none"}), None, report) as source:
        entries = list(source.items)
        image_lists = decode_images(source.iter_raw_images(entries), None, report)
        yield _ImageSet(path, len(entries), _stack_into_chunks(image_lists))
    if lines := report.format_lines():
        print(f"{path}: Read {len(entries):,} images.", *lines, sep="\n  ", file=sys.stderr)


def compare_image_sets(
    real_path: Path,
    fake_path: Path,
    config: EvaluationConfig,
    device: str,
    include_additional_metrics: bool,
    source_options: SourceOptions | None = None,
) -> dict[str, Any]:
    """Return the output of `pconv fid --json`. `source_options` applies only to `real_path`."""
    with (
        _open_image_set(real_path, source_options or SourceOptions()) as real_set,
        _open_image_set(fake_path, SourceOptions()) as fake_set,
    ):
        for path, image_count, _ in (real_set, fake_set):
            if image_count < 2:
                raise UserError(
                    f"A covariance needs at least 2 images, but {path} contains {image_count}."
                )
        extractor = load_extractor(config, prepare_device(device))
        backend = select_backend(extractor.device)
        summaries = []
        for path, image_count, chunks in (real_set, fake_set):
            features = track_progress(str(path), image_count, extractor(chunks))
            summaries.append(summarize_features(features, image_count, backend))

    real, fake = summaries
    additional_values = {}
    if include_additional_metrics:
        additional_values = compute_additional_metrics(real, fake, extractor.classifier, backend)
    image_counts = [real_set.image_count, fake_set.image_count]
    return {
        "metric": config.get_metric_name(),
        "value": compute_frechet_distance(real, fake, backend),
        "further": {config.get_metric_name(key): value for key, value in additional_values.items()},
        "images": image_counts,
        "warning": format_sample_count_warning(min(image_counts), len(real.mean)),
    }
