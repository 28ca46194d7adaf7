"""The captions and notes of score tables, from synthetic scores."""

from pathlib import Path

import pytest

from pconv.config.overrides import SETTING_KEYS
from pconv.config.schema import SubsetConfig
from pconv.report.text.deviations import PHRASES
from tests.support.fake_results import format_results, get_claimed_score, make_results
from tests.support.files import replace_text

pytestmark = pytest.mark.usefixtures("study")
SCALE_PATH = Path("params/scales/tiny.yaml")
PAPER_SCALE_PATH = Path("params/scales/paper.yaml")


def test_paper_scale_table_describes_protocol():
    table = format_results(make_results("table3", get_claimed_score))
    for expected in ("paper scale", "CIFAR-10", "FID", "3 seeds", "is the paper's"):
        assert expected in table.caption
    assert "all 50,000" in table.note
    assert "Seeds: 0, 1, 2." in table.note


def test_note_lists_every_deviation_at_paper_scale():
    replace_text(PAPER_SCALE_PATH, "per: sample", "per: batch")
    replace_text(PAPER_SCALE_PATH, "iterations: 50_000", "iterations: 60_000")
    replace_text(PAPER_SCALE_PATH, "[0, 1, 2]", "[0, 1]")
    table = format_results(make_results("table3", get_claimed_score, digest="other"))
    assert "departs" in table.caption
    assert table.deviations.endswith(
        "protocol: 2 seeds; images that differ from the published CIFAR-10; one mask a batch (for "
        "SDrop, SDrop*, SDrop† and PConv); 60,000 iterations."
    )


def test_note_includes_scale_overrides():
    SCALE_PATH.write_text("""
        extends: paper
        axes: {rival: {values: {R1: {train.r1: 2}}}}
        tables:
          rivals:
            note: PConv was not tuned
            cells: [{rival: R1, layer: Conv, seeds: [7, 8]}, {rival: [R1, LeCam], layer: PConv}]
    """)
    table = format_results(make_results("rivals", scale="tiny"))
    assert table.note.startswith("PConv was not tuned. ")
    assert "Seeds: 7, 8 (for Conv); 0, 1, 2 (for PConv)." in table.note
    assert table.deviations.endswith("protocol: 2 or 3 seeds; an R1 penalty of 2 (for R1).")


@pytest.mark.parametrize(("scale", "expected"), [("paper", False), ("demo", True)])
def test_note_warns_about_published_values_only_if_protocol_deviates(scale, expected):
    note = format_results(make_results("table7", scale=scale)).note
    assert ("another protocol" in note) == expected


def test_caption_has_three_short_sentences():
    caption = format_results(make_results("table3", get_claimed_score, "small")).caption
    assert caption.count(". ") == 2
    assert len(caption) < 300
    for expected in ("small scale", "FD-resnet18 (not FID", "resize", "departs from the paper's"):
        assert expected in caption


def test_deviations_are_described_without_setting_keys():
    table = format_results(make_results("table3", get_claimed_score, "small"))
    assert "images of 16 px; " in table.deviations
    assert "; a batch of " in table.deviations
    text = table.caption + table.note + table.deviations
    assert [key for key in SETTING_KEYS if "." in key and key in text] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "table3",
            "0 to 9 (for Conv; SDrop, λ_R = 0.1; and PConv, λ_R = 0.1); 0 to 3 (for the oth",
        ),
        ("table5", "Trained on 250, 500 or 1,000 images. Seeds: 0 to 9. "),
        ("table6", "Seeds: 0 to 3 (for Cross-entropy and LSGAN); 0 to 9 (for Hinge)."),
        ("readings", "Seeds: 0 to 9 (for Conv, PConv and SDrop); 0 to 3 (for the other cells)."),
        ("data_sizes", "Seeds: 0 to 9 (for Training images = 250, 500 and 1000); 0 to 3 (for the"),
    ],
)
def test_note_groups_cells_by_seeds(name, expected):
    assert expected in format_results(make_results(name, scale="small")).note


def test_every_setting_that_can_deviate_has_phrase():
    keys = {key for key in SETTING_KEYS if "." in key}
    keys |= {f"data.{name}" for name in SubsetConfig.model_fields}
    keys_without_effect = {
        "evaluate.every",
        "evaluate.weights",
        "train.log_every",
        "train.checkpoint_every",
        "train.checkpoint_minutes",
    }
    assert keys - keys_without_effect - {"data.dataset", "data.part"} == PHRASES.keys()


@pytest.mark.parametrize("resize", ["clean", "tensorflow"])
def test_standard_resize_method_is_not_deviation(resize):
    replace_text(PAPER_SCALE_PATH, "resize: tensorflow", f"resize: {resize}")
    caption = format_results(make_results("table6")).caption
    assert resize in caption.lower()
    assert "The protocol is the paper's" in caption


def test_custom_dataset_is_deviation_but_not_substitute():
    table = format_results(make_results("pair", scale="tiny"))
    assert "standing in" not in table.caption + table.note
    assert "other data" in table.deviations


def test_note_names_substituted_dataset():
    assert "standing in for CIFAR-10" in format_results(make_results("pair", scale="demo")).note


def test_input_size_that_extractor_ignores_is_not_deviation():
    table = format_results(make_results("pair", scale="tiny"))  # inherits `evaluate.size: 64`
    assert "extractor random" in table.deviations
    assert "64 px" not in table.note + table.deviations


def test_note_describes_evaluation_settings_per_cell():
    dino = "{evaluate.extractor: 'timm:vit_small_patch14_dinov2', evaluate.size: 224}"
    axis = f"  by: {{title: By, values: {{ResNet: {{}}, DINO: {dino}}}}}\n"
    replace_text("params/tables.yaml", "axes:\n", "axes:\n" + axis)
    table = "{rows: [by, layer], cells: [{layer: [Conv, PConv], by: [ResNet, DINO]}]}"
    SCALE_PATH.write_text(f"extends: demo\ntables: {{pair: {table}}}")
    table = format_results(make_results("pair", scale="tiny"))
    assert "resnet18.a1_in1k at 64 px" in table.note
    assert "dinov2 at 224 px" in table.note
    assert "an extractor input of 64 px (for ResNet)" in table.deviations
