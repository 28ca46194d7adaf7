"""References to user functions, their arguments, and their effect on run IDs."""

from pathlib import Path

import pytest

from pconv.config.overrides import Overrides
from pconv.config.schema import TrainConfig
from pconv.config.yaml_loader import parse_yaml
from pconv.errors import UserError
from pconv.models.user_code import resolve_trusted_functions
from tests.support.factories import make_run_config


@pytest.fixture(autouse=True)
def user_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file_name in ("a.py", "copy.py"):
        Path(file_name).write_text("def f(*args, **kwargs): ...\ndef g(*args, **kwargs): ...\n")


def get_run_id(key, value):
    section, name = key.split(".")
    return make_run_config(**{name: value} if section == "train" else {section: {name: value}}).id


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("train.penalty", "a.py:f", "a.py:f()"),
        ("train.penalty", "a.py:f", ["a.py:f"]),
        ("train.penalty", None, []),
        ("train.penalty", "a.py:f(x=0.1, y='s')", 'a.py:f( y = "s",x=1e-1, )'),
        ("train.penalty", "a.py:f(x=1000, y=[0, 2])", "a.py:f(x=1_000.0, y=(-0.0, 2e0))"),
        ("train.penalty", ["a.py:f(x=1)", "a.py:g"], ["copy.py:f(x=1)", "copy.py:g"]),
        ("train.loss", "a.py:f", "copy.py:f"),
        ("train.augment", "a.py:f", ["copy.py:f"]),
        ("train.augment", ["cutout", "color", "a.py:f"], ["color", "cutout", "a.py:f"]),
        ("train.augment_ramp_images", 1, 2),
    ],
)
def test_equivalent_values_have_one_run_id(key, first, second):
    assert get_run_id(key, first) == get_run_id(key, second)


@pytest.mark.parametrize(
    "key",
    ["layer.kind", "network.generator", "network.discriminator", "train.loss", "train.augment",
     "train.penalty"],
)  # fmt: skip
def test_arguments_change_run_id(key):
    calls = ["", "(x=1)", "(x=2)", "(y=1)", "(x='1')", "(x=True)", "(x=[1])", "(x='b.py:g')"]
    assert len({get_run_id(key, f"a.py:f{call}") for call in calls}) == len(calls)


@pytest.mark.parametrize(
    ("key", "items"),
    [("train.augment", ["color", "a.py:f"]), ("train.augment", ["a.py:f", "a.py:g"]),
     ("train.penalty", ["a.py:f", "a.py:g"])],
)  # fmt: skip
def test_list_items_and_their_order_change_run_id(key, items):
    assert len({get_run_id(key, value) for value in (items, items[::-1], *items)}) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("(0.1)", r"must be written as FILE.py:FUNCTION\(NAME=VALUE"),
        ("(x=1) + 1", "must be written as"),
        ("(x=1)(y=2)", "must be written as"),
        ("(x=1, x=2)", "different name"),
        ("(**{})", "different name"),
        ("(x=true)", "argument `x` must be .* True"),
        ("(x=1e999)", "argument `x` must be a finite number"),
        ("(x={1})", "argument `x` must be"),
        ("(x=open('executed', 'w'))", "argument `x` must be"),
    ],
)
@pytest.mark.parametrize("key", ["network.generator", "train.loss", "train.augment"])
def test_invalid_arguments_are_rejected_without_execution(key, call, message):
    with pytest.raises(UserError, match=f"^file: {key}: .*{message}"):
        Overrides.parse({key: f"a.py:f{call}"}, "file: ")
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    "line",
    [
        "key: [a.py:f(x=1, y=2)]",
        "key: {train.loss: a.py:f(x=1, y=2)}",
        "key: [a.py:f(x=(1), y=2)]",
        "key: [a.py:f(x=[1, 2])]",
        "key: a.py:f(x='a: b')",
    ],
)
def test_reference_that_yaml_splits_is_explained(line):
    with pytest.raises(UserError, match=r"^file: line 2: .*so quote a function"):
        parse_yaml(f"first: 1\n{line}\n".encode(), "file")


@pytest.mark.parametrize("text", ['["a.py:f(x=1, y=2)"]', "- a.py:f(x=1, y=2)"])
def test_quoted_or_block_reference_is_not_split(text):
    assert parse_yaml(text, "file") == ["a.py:f(x=1, y=2)"]


def test_stored_run_cannot_choose_arguments_of_trusted_function():
    run_config = make_run_config(network={"generator": "a.py:f(width=8)"})
    keys = ["network.generator"]
    trusted = resolve_trusted_functions(run_config, keys, ["copy.py:f(width=8)"])
    assert trusted.network.generator == "copy.py:f(width=8)"
    with pytest.raises(UserError, match="that code and those arguments"):
        resolve_trusted_functions(run_config, keys, ["a.py:f", "a.py:f(width=9)"])


def test_unset_new_settings_are_not_stored():
    """Records are named after their content, which must not change."""
    assert list(TrainConfig().model_dump()) == [
        "iterations", "batch", "g_batch_factor", "d_steps", "learning_rate", "d_learning_rate",
        "betas", "decay_iterations", "loss", "lsgan_targets", "augment", "flip", "dequantize",
        "joint_pass", "precision", "ema", "r1", "lecam", "lecam_start", "consistency", "penalty",
        "penalty_code", "checkpoint_every", "checkpoint_minutes", "log_every",
    ]  # fmt: skip
