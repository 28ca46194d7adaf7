"""Training on a number or fraction of the images, and the held-out `reserve` split."""

from itertools import pairwise

import numpy as np
import pytest

from pconv.config.datasets import DatasetConfig
from pconv.config.run_spec import RunSpec
from pconv.data.subset_builder import rebuild_subsets
from pconv.data.subset_lookup import require_subset
from pconv.errors import UserError
from pconv.pipeline import stages
from pconv.pipeline.artifacts import RunArtifacts
from tests.support.factories import make_run_config, write_images


@pytest.fixture(scope="module", autouse=True)
def working_directory(tmp_path_factory):
    """A working directory with a source of 40, 20 and 20 images in three classes."""
    directory = tmp_path_factory.mktemp("subset_sizes")
    for name, count, first in (("a", 40, 0), ("b", 20, 40), ("c", 20, 60)):
        write_images(directory / "photos" / name, count, first)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        yield


def build_photos(name, **settings):
    dataset = DatasetConfig(name=name, path="photos", size=8, **settings)
    rebuild_subsets(dataset)
    return dataset


def load_subset(dataset, split="all", training_images=None):
    config = dataset.get_subset_config(split)
    return require_subset(config.model_copy(update={"training_images": training_images}))


@pytest.fixture(scope="module")
def full_dataset():
    return build_photos("full")


@pytest.fixture(scope="module")
def reserve_dataset():
    return build_photos("with_reserve", reserve=18)


@pytest.fixture(scope="module")
def per_class_dataset():
    return build_photos("per_class", reserve=18, per_class=5)


def test_smaller_views_are_subsets_of_larger_views(full_dataset):
    views = [load_subset(full_dataset, training_images=count) for count in range(2, 81)]
    for smaller_keys, larger_keys in pairwise(set(view.load_keys()) for view in views):
        assert smaller_keys < larger_keys


def test_view_is_stratified(full_dataset):
    labels = load_subset(full_dataset, training_images=12).load_labels()
    assert np.bincount(labels).tolist() == [6, 3, 3]


@pytest.mark.parametrize(("fraction", "split"), [(0.5, "half"), (0.25, "quarter")])
def test_view_equals_stored_split_of_same_size(fraction, split, full_dataset):
    view = load_subset(full_dataset, training_images=fraction)
    expected = load_subset(full_dataset, split)
    assert view.load_keys() == expected.load_keys()
    assert np.array_equal(view.load_images(), expected.load_images())
    assert np.array_equal(np.concatenate(list(view.iter_chunks())), expected.load_images())


def test_view_digest_depends_on_image_count(full_dataset):
    digests = {load_subset(full_dataset, training_images=count).digest for count in (None, 12, 13)}
    assert len(digests) == 3


def test_view_larger_than_subset_is_rejected(full_dataset):
    with pytest.raises(UserError, match=r"`training_images: 81`.* 80 images"):
        load_subset(full_dataset, training_images=81)


def test_reserve_is_stratified(reserve_dataset):
    assert np.bincount(load_subset(reserve_dataset, "reserve").load_labels()).tolist() == [9, 5, 4]


def test_reserve_is_independent_of_per_class(reserve_dataset, per_class_dataset):
    expected = load_subset(reserve_dataset, "reserve")
    assert load_subset(per_class_dataset, "reserve").digest == expected.digest


def test_reserve_and_training_images_partition_source(full_dataset, reserve_dataset):
    reserved_keys = load_subset(reserve_dataset, "reserve").load_keys()
    training_keys = load_subset(reserve_dataset).load_keys()
    assert sorted(reserved_keys + training_keys) == load_subset(full_dataset).load_keys()


def test_per_class_selection_excludes_reserve(reserve_dataset, per_class_dataset):
    subset = load_subset(per_class_dataset)
    assert set(subset.load_keys()) < set(load_subset(reserve_dataset).load_keys())
    assert subset.count == 15


def test_reserve_images_match_their_keys(full_dataset, reserve_dataset):
    full_subset = load_subset(full_dataset)
    reserve = load_subset(reserve_dataset, "reserve")
    rows = list(map(full_subset.load_keys().index, reserve.load_keys()))
    assert np.array_equal(reserve.load_images(), full_subset.load_images()[rows])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reserve": 79}, "`reserve: 79` must"),
        ({"reserve": 20, "per_class": 18}, "too few images for `per_class: 18`"),
    ],
)
def test_reserve_that_leaves_too_few_images_is_rejected(settings, message):
    with pytest.raises(UserError, match=message):
        build_photos("invalid", **settings)


def test_training_on_one_image_is_rejected():
    config = build_photos("single", classes=["a"], per_class=1).get_subset_config()
    spec = RunSpec(run=make_run_config().model_copy(update={"data": config}))
    with pytest.raises(UserError, match=r"(one|1) image.* 2"):
        stages.run_train_stage(RunArtifacts(spec), [])
