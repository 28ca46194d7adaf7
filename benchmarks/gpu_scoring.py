"""Time sampling, Inception features and the metrics on a GPU: `python -m benchmarks.gpu_scoring`.

The weights are random, which does not affect the time. On a CPU this is a rehearsal at a tiny size.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from cleanfid.fid import get_folder_features
from PIL import Image

from pconv.config.paper_protocol import PAPER_PROTOCOLS
from pconv.evaluation.backends import select_backend
from pconv.evaluation.extractors import Extractor, get_extractor_batch_size
from pconv.evaluation.inception import INPUT_SIZE, build_inception, load_inception
from pconv.evaluation.metrics import summarize_features
from pconv.evaluation.reference_statistics import ReferenceStatistics
from pconv.evaluation.sampling import generate_samples
from pconv.models.factory import build_generator
from pconv.torch_utils.devices import full_precision, get_device_name, prepare_device
from pconv.utils.system import count_usable_cores

MEMORY_FORMATS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last}


def measure_seconds[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Return the wall time and the result of `function`, including the GPU work that it queues."""
    start_time = time.perf_counter()
    result = function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time, result


def benchmark_score(extract: Extractor, image_count: int) -> np.ndarray:
    """Print the time of each phase of one score, including its warm-up. Return the images."""
    generator = build_generator(
        PAPER_PROTOCOLS["cifar10"].build_run_spec().run, 0, extract.device
    ).eval()
    backend = select_backend(extract.device)

    sampling_seconds, pixels = measure_seconds(
        lambda: list(generate_samples(generator, image_count, 0))
    )
    print(f"Sampling {image_count:,} images: {sampling_seconds:.1f} s", flush=True)
    feature_seconds, features = measure_seconds(lambda: list(extract(pixels)))
    print(f"Features: {feature_seconds:.1f} s", flush=True)
    # The reference is computed once per dataset, so it is not timed.
    reference = ReferenceStatistics(
        summarize_features(features, image_count, backend), extract.classifier
    )
    metric_seconds, _ = measure_seconds(
        lambda: reference.compute_scores(features, image_count, backend)
    )
    print(f"Metrics: {metric_seconds:.1f} s", flush=True)
    print(f"Total: {sampling_seconds + feature_seconds + metric_seconds:.1f} s", flush=True)
    return torch.cat(pixels).cpu().numpy()


def benchmark_extractor(label: str, extract: Extractor, pixels: np.ndarray) -> None:
    list(extract([pixels[: get_extractor_batch_size(INPUT_SIZE, extract.device)]]))  # warm-up
    seconds, _ = measure_seconds(lambda: list(extract([pixels])))
    print(f"Inception, {label}: {len(pixels) / seconds:,.0f} images/s", flush=True)


def benchmark_clean_fid(extract: Extractor, pixels: np.ndarray) -> None:
    worker_count = min(12, count_usable_cores()) if extract.device.type == "cuda" else 0
    with tempfile.TemporaryDirectory() as directory, full_precision():
        for index, image in enumerate(pixels):
            Image.fromarray(image).save(Path(directory, f"{index}.png"))
        seconds, _ = measure_seconds(
            lambda: get_folder_features(
                directory, extract.network, worker_count, device=extract.device, verbose=False
            )
        )
    print(f"clean-fid, {len(pixels):,} PNGs: {len(pixels) / seconds:,.0f} images/s", flush=True)


def main() -> None:
    device = prepare_device("auto")
    image_count = 50_000 if device.type == "cuda" else 4
    print(f"Scoring on {get_device_name(device)}", flush=True)
    state_dict = build_inception().state_dict()
    extract = load_inception(state_dict, "tensorflow", device)
    pixels = benchmark_score(extract, image_count)
    for label, memory_format in MEMORY_FORMATS.items():
        variant = load_inception(state_dict, "tensorflow", device, memory_format)
        benchmark_extractor(label, variant, pixels[:2_048])
    benchmark_clean_fid(extract, pixels[:2_000])


if __name__ == "__main__":
    main()
