"""Image selection by a hash of each key, independent of any RNG and of the listing order."""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from itertools import chain

import numpy as np

from pconv.config.schema import SplitName, SubsetConfig
from pconv.data.readers.base import ImageEntry
from pconv.errors import UserError

# The range of each class's ranking that belongs to a split, in percent.
SPLIT_RANGES: dict[SplitName, tuple[int, int]] = {
    "train": (0, 80),
    "heldout": (80, 100),
    "half": (0, 50),
    "quarter": (0, 25),
}

Heap = list[tuple[int, int, ImageEntry]]  # Priority, index in the source, and entry.


def compute_rank(seed: int, key: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed}:{key}".encode()).digest())


def sort_rows_by_rank(keys: list[str], seed: int) -> np.ndarray:
    return np.array(sorted(range(len(keys)), key=lambda row: compute_rank(seed, keys[row])))


def _push_bounded(heap: Heap, item: tuple[int, int, ImageEntry], max_length: int) -> None:
    """Retain the `max_length` highest priorities. An LSUN scene has too many keys to sort."""
    if len(heap) == max_length:
        heapq.heappushpop(heap, item)
    else:
        heapq.heappush(heap, item)


def _merge_in_source_order(heaps: Iterable[Heap]) -> list[ImageEntry]:
    items = sorted(chain.from_iterable(heaps), key=lambda item: item[1])
    return [entry for _, _, entry in items]


def select_images(
    entries: Iterable[ImageEntry], config: SubsetConfig, reserved_keys: Container[str] = ()
) -> tuple[list[ImageEntry], Counter[str]]:
    """Return the selected entries in source order, and the size of each class in the source.

    With `config.per_class`, the lowest ranks of each class are selected.
    """
    class_sizes: Counter[str] = Counter()
    heaps: dict[str, Heap] = defaultdict(list)
    for index, entry in enumerate(entries):
        class_sizes[entry.label] += 1
        if entry.key in reserved_keys or (config.classes and entry.label not in config.classes):
            continue
        if config.per_class:
            priority = -compute_rank(config.seed, entry.key)
            _push_bounded(heaps[entry.label], (priority, index, entry), config.per_class)
        else:
            heaps[entry.label].append((0, index, entry))

    required_count = config.per_class or 0
    small_classes = [
        f"{name or 'the source'} has {len(heap):,}"
        for name, heap in heaps.items()
        if len(heap) < required_count
    ]
    if small_classes:
        raise UserError(
            f"Dataset {config.dataset!r} has too few images for `per_class: {required_count}`: "
            f"{', '.join(small_classes)}."
        )
    return _merge_in_source_order(heaps.values()), class_sizes


def compute_reserve_quotas(class_sizes: Counter[str], config: SubsetConfig) -> dict[str, int]:
    """Divide `config.reserve` among the classes proportionally, by the largest remainder method."""
    image_count = class_sizes.total()
    if not 2 <= config.reserve <= image_count - 2:
        raise UserError(
            f"Dataset {config.dataset!r} has {image_count:,} images. `reserve: {config.reserve}` "
            "must be at least 2, and must leave at least 2 images for training."
        )
    quotas, remainders = {}, {}
    for name in sorted(class_sizes):
        quotas[name], remainders[name] = divmod(config.reserve * class_sizes[name], image_count)
    unassigned_count = config.reserve - sum(quotas.values())
    for name in sorted(remainders, key=lambda name: -remainders[name])[:unassigned_count]:
        quotas[name] += 1
    return quotas


def select_reserve(
    entries: Iterable[ImageEntry], quotas: dict[str, int], seed: int
) -> list[ImageEntry]:
    """Return the highest ranks of each class, in source order.

    Training uses the lowest ranks, so this held-out set does not depend on `per_class`.
    """
    heaps: dict[str, Heap] = defaultdict(list)
    for index, entry in enumerate(entries):
        item = (compute_rank(seed, entry.key), index, entry)
        _push_bounded(heaps[entry.label], item, quotas.get(entry.label, 0))
    return _merge_in_source_order(heaps.values())


def compute_split_masks(
    keys: list[str], labels: np.ndarray, seed: int
) -> dict[SplitName, np.ndarray]:
    """Return a row mask for each split. A split contains the same fraction of every class."""
    ranked_rows = sort_rows_by_rank(keys, seed)
    masks = {split: np.zeros(len(keys), bool) for split in SPLIT_RANGES}
    for label in np.unique(labels):
        class_rows = ranked_rows[labels[ranked_rows] == label]
        for split, percent_range in SPLIT_RANGES.items():
            start, end = (len(class_rows) * percent // 100 for percent in percent_range)
            masks[split][class_rows[start:end]] = True
    return masks
