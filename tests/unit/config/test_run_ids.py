"""Which settings affect a run ID."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pconv.config.overrides import Overrides
from pconv.config.study import Study
from tests.support.factories import make_run_config

pytestmark = pytest.mark.usefixtures("study")


def build_spec(*assignments):
    overrides = Overrides.from_assignments(list(assignments))
    return Study().load_scale("tiny").build_run_spec([overrides], 0)


@pytest.mark.parametrize(
    "assignment",
    [
        "layer.ratio=0.2", "layer.per=batch", "layer.factor=channel", "layer.factor_range=[0, 2]",
        "layer.rescale=true", "layer.shortcuts=true", "layer.image=true", "network.latent=8",
        "train.iterations=5", "train.decay_iterations=2", "train.betas=[0.5, 0.9]", "part=half",
        "train.precision=mixed", "train.augment=true", "train.joint_pass=false", "dataset=fashion",
        "train.r1=1", "train.consistency=1", "train.ema=0.9", "train.flip=true",
        "train.d_learning_rate=0.1", "train.dequantize=true", "network.head_bias=false",
        "train.augment=[color]", "training_images=10", "training_images=50%",
    ],
)  # fmt: skip
def test_setting_that_changes_the_weights_changes_the_id(assignment):
    assert build_spec(assignment).run.id != build_spec().run.id


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("train.augment=[cutout, translation]", "train.augment=true"),
        ("train.augment=[]", "train.augment=false"),
        ("train.augment=color", "train.augment=[color, color]"),
        ("train.d_learning_rate=2e-4", "evaluate.every=2"),
        ("train.lecam_start=7", "training_images=100%"),
        ("training_images=0.1", "training_images=10%"),
        ("train.r1=10.000", "train.r1=10"),
    ],
)
def test_equivalent_settings_give_the_same_ids(first, second):
    first_spec, second_spec = build_spec(first), build_spec(second)
    assert first_spec.run.id == second_spec.run.id
    assert first_spec.score_id == second_spec.score_id


def get_run_id(layer_kind, ratio):
    return make_run_config(layer={"kind": layer_kind, "ratio": ratio}).id


@given(st.floats(0, 0.9), st.floats(0, 0.9))
def test_ratio_affects_the_id_of_a_perturbed_run(first, second):
    has_same_id = get_run_id("sdrop_gaussian", first) == get_run_id("sdrop_gaussian", second)
    assert has_same_id == (first == second)


@given(st.floats(0, 0.9), st.floats(0, 0.9))
def test_ratio_does_not_affect_the_id_of_an_unperturbed_run(first, second):
    assert get_run_id("none", first) == get_run_id("none", second)
