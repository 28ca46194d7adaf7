"""The assignment of rows to the train, heldout, half and quarter splits."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pconv.data.selection import compute_split_masks

CASES = {
    "class_count": st.integers(1, 4),
    "class_size": st.sampled_from([20, 40, 60]),
    "seed": st.integers(0, 99),
}


def split_rows(rows, class_count, seed):
    rows = np.array(rows)
    masks = compute_split_masks([str(row) for row in rows], rows % class_count, seed)
    return {split: set(rows[mask].tolist()) for split, mask in masks.items()}


@given(**CASES)
def test_train_and_heldout_partition_the_rows(class_count, class_size, seed):
    rows = list(range(class_count * class_size))
    splits = split_rows(rows, class_count, seed)
    assert sorted([*splits["train"], *splits["heldout"]]) == rows


@given(**CASES)
def test_quarter_is_subset_of_half(class_count, class_size, seed):
    splits = split_rows(range(class_count * class_size), class_count, seed)
    assert splits["quarter"] < splits["half"]


@given(**CASES)
def test_splits_are_stratified(class_count, class_size, seed):
    splits = split_rows(range(class_count * class_size), class_count, seed)
    for split, percent in {"train": 80, "heldout": 20, "half": 50, "quarter": 25}.items():
        counts = np.bincount([row % class_count for row in splits[split]])
        assert counts.tolist() == [class_size * percent // 100] * class_count


@given(**CASES, rng=st.randoms())
def test_splits_are_independent_of_row_order(class_count, class_size, seed, rng):
    rows = list(range(class_count * class_size))
    shuffled_rows = rng.sample(rows, len(rows))
    assert split_rows(shuffled_rows, class_count, seed) == split_rows(rows, class_count, seed)
