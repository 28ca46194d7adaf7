"""Sampling images from a trained generator, in batches."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from pconv.config import paths
from pconv.config.validation import make_unknown_name_error
from pconv.data.npy_io import write_rows
from pconv.errors import UserError
from pconv.evaluation.features import get_extractor_batch_size
from pconv.evaluation.image_grid import encode_grid, get_grid_size
from pconv.models.custom_networks import CustomGenerator
from pconv.models.factory import AnyGenerator
from pconv.models.loading import load_run_generator
from pconv.records.run_info import RunInfo
from pconv.torch_utils.devices import copy_to_device, full_precision, prepare_device
from pconv.torch_utils.images import to_pixels
from pconv.torch_utils.rng import derive_seed, seed_global_generator
from pconv.utils.files import atomic_write
from pconv.utils.progress import track_progress

# Noise is sampled on the CPU in blocks, so it does not depend on the device or the batch size.
NOISE_BLOCK_SIZE = 256


class NonFiniteSamplesError(UserError):
    """The generator's weights are finite, but its images are not."""


def get_sampling_batch_size(image_size: int, device: torch.device) -> int:
    """Return the images per call of the generator. On CUDA, this is 256 up to 64 px and 8 at
    512 px, so no feature map of the paper's generators exceeds about 0.5 GB."""
    if device.type == "cuda":
        return min(NOISE_BLOCK_SIZE, max(8, (1 << 20) // image_size**2))
    return max(1, get_extractor_batch_size(image_size, device) // 8)


def _require_finite(is_finite: Tensor) -> None:
    if not is_finite:
        raise NonFiniteSamplesError("The generator's images are not finite: the run has diverged.")


@torch.no_grad()
def generate_samples(
    generator: AnyGenerator,
    sample_count: int,
    seed: int,
    label_repeat_count: int = 1,
    label: int | None = None,
) -> Iterator[Tensor]:
    """Yield uint8 (N, size, size, 3) batches. A conditional generator gets the class `label`, or
    else cycles through its classes, with `label_repeat_count` consecutive images of each.

    Raises `NonFiniteSamplesError` if an image is not finite. On CUDA, reading that flag
    synchronizes the device, so it is raised only after the last batch: exhaust the iterator before
    using a result.
    """
    device = next(generator.parameters()).device
    if isinstance(generator, CustomGenerator):
        batch_size = generator.batch_size
    else:
        batch_size = get_sampling_batch_size(generator.size, device)
    is_finite = torch.ones((), dtype=torch.bool, device=device)
    seed_global_generator(seed, "sampling", 0, device)  # a user-defined generator may use it
    for block_index, start in enumerate(range(0, sample_count, NOISE_BLOCK_SIZE)):
        rng = torch.Generator().manual_seed(derive_seed(seed, "samples", block_index))
        noise = torch.randn(NOISE_BLOCK_SIZE, generator.latent, generator=rng)
        noise = noise[: sample_count - start]
        if label is None:
            sample_indices = start + torch.arange(len(noise))
            labels = sample_indices // label_repeat_count % max(1, generator.classes)
        else:
            labels = torch.full((len(noise),), label)
        noise_batches = copy_to_device(noise, device).split(batch_size)
        label_batches = copy_to_device(labels, device).split(batch_size)
        for noise_batch, label_batch in zip(noise_batches, label_batches, strict=True):
            with full_precision():
                images = generator(noise_batch, label_batch)
            is_finite &= images.isfinite().all()
            if device.type != "cuda":
                _require_finite(is_finite)
            yield to_pixels(images)
    _require_finite(is_finite)


def render_sample_grid(generator: AnyGenerator, seed: int, label: int | None = None) -> bytes:
    """Return the first samples, uncurated, as a PNG. A conditional one has one class per row."""
    grid_size = get_grid_size(generator.size)
    batches = generate_samples(generator, grid_size**2, seed, grid_size, label)
    return encode_grid(torch.cat(list(batches)).cpu().numpy())


def _parse_class_label(name_or_index: str, class_names: list[str]) -> int:
    if not class_names:
        raise UserError("--class: this run is not conditional, so it has no classes.")
    if name_or_index in class_names:
        return class_names.index(name_or_index)
    if name_or_index.isdecimal() and int(name_or_index) < len(class_names):
        return int(name_or_index)
    raise make_unknown_name_error("--class", "class", name_or_index, class_names)


def save_samples(
    run: Path,
    output_path: Path,
    sample_count: int,
    device: str,
    seed: int | None = None,
    class_name: str | None = None,
    code: str | None = None,
) -> None:
    """Write samples of `run`, a run ID or a run directory, for `pconv sample`. `seed` defaults to
    the run's seed, which gives the images that its scores are computed from."""
    suffix = output_path.suffix.lower()
    if suffix not in (".npy", ".png"):
        raise UserError(f"{output_path} must end in .npy, for samples, or in .png, for a grid.")
    run_directory = paths.find_run_directory(run)
    run_info = RunInfo.load(run_directory)
    if seed is None:
        seed = run_info.settings.seed
    label = None if class_name is None else _parse_class_label(class_name, run_info.classes)
    generator = load_run_generator(run_directory, prepare_device(device), code)
    with atomic_write(output_path) as path:
        if suffix == ".png":
            path.write_bytes(render_sample_grid(generator, seed, label))
        else:
            batches = generate_samples(generator, sample_count, seed, label=label)
            arrays = (pixels.cpu().numpy() for pixels in batches)
            write_rows(path, track_progress("Sampling", sample_count, arrays))
