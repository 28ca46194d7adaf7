"""Square grids of images, as PNG files."""

import io
import math

import numpy as np
from PIL import Image

from pconv.data.subset import Subset


def get_grid_size(image_size: int) -> int:
    """Return the number of images per row and per column."""
    return min(10, 1024 // image_size)


def encode_grid(pixels: np.ndarray) -> bytes:
    """Return the largest square grid of the uint8 (N, size, size, 3) images, in row-major order."""
    grid_size, image_size = math.isqrt(len(pixels)), pixels.shape[1]
    tiles = pixels[: grid_size**2].reshape(grid_size, grid_size, image_size, image_size, 3)
    grid = tiles.swapaxes(1, 2).reshape(grid_size * image_size, grid_size * image_size, 3)
    buffer = io.BytesIO()
    Image.fromarray(grid).save(buffer, "PNG")
    return buffer.getvalue()


def render_real_grid(subset: Subset) -> bytes:
    """Return a grid of evenly spaced images of `subset`, sorted by class."""
    image_count = min(get_grid_size(subset.recipe.size), math.isqrt(subset.count)) ** 2
    sorted_indices = subset.load_labels().argsort(kind="stable")
    indices = sorted_indices[np.arange(image_count) * subset.count // image_count]
    return encode_grid(subset.load_images()[indices])
