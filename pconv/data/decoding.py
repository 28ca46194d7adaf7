"""Decoding and resizing images in parallel."""

import multiprocessing
import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from PIL import Image, UnidentifiedImageError

from pconv.data.import_report import ImportReport
from pconv.errors import UserError
from pconv.utils.system import count_usable_cores
lazy from pconv.data import image_conversion

MAX_BATCH_IMAGES = 64
MAX_BATCH_BYTES = 1 << 20
BATCH_TIMEOUT_SECONDS = 600
PENDING_BATCHES_PER_WORKER = 3

RawImage = bytes | np.ndarray | str  # An encoded image, a pixel array, or an error message.


class ResizeOptions(NamedTuple):
    size: int
    crop: str
    min_image_size: int  # An image with a smaller short side is rejected.


class DecodedImage(NamedTuple):
    pixels: np.ndarray
    original_size: int  # The short side before resizing.
    has_multiple_frames: bool = False


DecodeResult = DecodedImage | str  # A string is an error message.


def _needs_decoding(raw_image: RawImage, resize: ResizeOptions | None) -> bool:
    if not isinstance(raw_image, np.ndarray):
        return True
    if resize:
        return raw_image.shape != (resize.size, resize.size, 3)
    return raw_image.shape[2:] != (3,)


def _decode_image(raw_image: RawImage, resize: ResizeOptions | None) -> DecodeResult:
    if isinstance(raw_image, str):
        return raw_image
    if isinstance(raw_image, np.ndarray) and not _needs_decoding(raw_image, resize):
        return DecodedImage(raw_image, min(raw_image.shape[:2]))
    try:
        if isinstance(raw_image, bytes):
            image = image_conversion.open_image(raw_image)
        else:
            image = Image.fromarray(raw_image)
        original_size = min(image.size)
        has_multiple_frames = image_conversion.has_multiple_frames(image)
        image = image_conversion.convert_to_rgb(image)
        if resize:
            image = image_conversion.crop_and_resize(image, resize.size, resize.crop)
        return DecodedImage(np.asarray(image), original_size, has_multiple_frames)
    except Image.DecompressionBombError:
        return f"exceeds the maximum of {image_conversion.MAX_PIXELS:,} pixels"
    except UnidentifiedImageError:
        return "not an image that Pillow can read" if len(raw_image) else "empty"
    except Exception as error:  # Pillow's plugins raise many exception types for a corrupt file.
        return str(error) or type(error).__name__


def _decode_batch(raw_images: list[RawImage], resize: ResizeOptions | None) -> list[DecodeResult]:
    with warnings.catch_warnings(action="ignore"):
        return [_decode_image(raw_image, resize) for raw_image in raw_images]


def _iter_batches(
    named_images: Iterable[tuple[str, RawImage]],
) -> Iterator[tuple[list[str], list[RawImage]]]:
    names: list[str] = []
    raw_images: list[RawImage] = []
    byte_count = 0
    for name, raw_image in named_images:
        names.append(name)
        raw_images.append(raw_image)
        byte_count += raw_image.nbytes if isinstance(raw_image, np.ndarray) else len(raw_image)
        if len(raw_images) == MAX_BATCH_IMAGES or byte_count > MAX_BATCH_BYTES:
            yield names, raw_images
            names, raw_images, byte_count = [], [], 0
    if names:
        yield names, raw_images


def _wait_for_batch(
    names: list[str], get_results: Callable[[], list[DecodeResult]]
) -> list[tuple[str, DecodeResult]]:
    try:
        return list(zip(names, get_results(), strict=True))
    except multiprocessing.TimeoutError:
        raise UserError(
            f"Decoding {names[0]} timed out after {BATCH_TIMEOUT_SECONDS} s. "
            "The worker process may have run out of memory."
        ) from None


def _decode_in_parallel(
    named_images: Iterable[tuple[str, RawImage]], resize: ResizeOptions | None
) -> Iterator[list[tuple[str, DecodeResult]]]:
    """Yield the results of each batch in order, with a bounded number of batches pending."""
    worker_count = int(os.environ.get("OMP_NUM_THREADS") or count_usable_cores())
    pending: deque[tuple[list[str], Callable[[], list[DecodeResult]]]] = deque()
    with ExitStack() as stack:
        pool = None
        if worker_count > 1:
            # Workers ignore SIGINT, because the parent process terminates them. A forked worker
            # would inherit the job's SIGTERM handler, and could then miss its termination.
            pool = multiprocessing.get_context("forkserver").Pool(
                worker_count, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
            )
            stack.enter_context(pool)
        for names, raw_images in _iter_batches(named_images):
            if pool and any(_needs_decoding(raw_image, resize) for raw_image in raw_images):
                task = pool.apply_async(_decode_batch, (raw_images, resize))
                pending.append((names, partial(task.get, BATCH_TIMEOUT_SECONDS)))
            else:  # Arrays of the final shape are not worth serializing for a worker.
                pending.append((names, partial(_decode_batch, raw_images, resize)))
            if len(pending) > PENDING_BATCHES_PER_WORKER * worker_count:
                yield _wait_for_batch(*pending.popleft())
        while pending:
            yield _wait_for_batch(*pending.popleft())


def _check_image(
    name: str, image: DecodedImage, resize: ResizeOptions | None, report: ImportReport
) -> None:
    if resize and image.original_size < resize.min_image_size:
        raise UserError(
            f"{name} has a short side of {image.original_size} px, but this dataset requires "
            f"{resize.min_image_size} px, so the source is a downscaled copy. Use the full-size "
            f"dataset, or set `min_side: {image.original_size}` to upscale the images."
        )
    if resize and image.original_size < resize.size:
        report.add_names(f"Enlarged images that are smaller than {resize.size} px", [name])
    if image.has_multiple_frames:
        report.add_skipped("all but the first frame or page of these", [name])


def decode_images(
    named_images: Iterable[tuple[str, RawImage]],
    resize: ResizeOptions | None,
    report: ImportReport,
) -> Iterator[list[np.ndarray]]:
    """Yield batches of decoded images in input order. If `resize` is None, sizes are unchanged.

    After the last batch, raises one UserError that names all unreadable images.
    """
    errors: list[str] = []
    for results in _decode_in_parallel(named_images, resize):
        images = []
        for name, result in results:
            if isinstance(result, str):
                errors.append(f"{name}: {result}")
            else:
                _check_image(name, result, resize, report)
                images.append(result.pixels)
        if not errors:
            yield images
    if errors:
        raise UserError("\n  ".join([f"These images cannot be read ({len(errors)}):", *errors]))
