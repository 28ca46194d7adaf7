"""Parsing, validation and precedence of scale files."""

from pathlib import Path

import pytest

from pconv.config.overrides import Overrides
from pconv.config.study import Study
from pconv.errors import UserError
from tests.support.factories import TINY_SCALE
from tests.support.files import append_text, replace_text

SCALE_FILE = Path("params/scales/tiny.yaml")
pytestmark = pytest.mark.usefixtures("study")


def resolve_ids():
    return [(spec.run.id, spec.score_id) for spec in Study().resolve_table("tiny", "pair").specs]


def test_paper_tables_share_the_expected_runs():
    seen_ids, new_run_counts = set(), {}
    for table in Study().resolve_tables("paper"):
        run_ids = {spec.run.id for spec in table.specs}
        new_run_counts[table.name] = len(run_ids - seen_ids)
        seen_ids |= run_ids
    assert [new_run_counts[f"table{n}"] for n in range(1, 9)] == [0, 0, 51, 9, 21, 12, 36, 12]


def test_paper_scale_does_not_deviate_from_the_protocol():
    cells = [cell for table in Study().resolve_tables("paper") for cell in table.cells]
    assert not any(cell.deviations for cell in cells)
    assert not any(cell.replaced_dataset for cell in cells)


@pytest.mark.parametrize("scale", ["demo", "small"])
def test_cpu_scales_need_no_bf16_hardware(scale):
    assert not any(
        spec.needs_bf16 for table in Study().resolve_tables(scale) for spec in table.specs
    )


@pytest.mark.parametrize(
    "content",
    [
        TINY_SCALE.replace("2e-4", "0.000_2").encode(),
        TINY_SCALE.replace("2e-4", "'2.0E-4'").replace("70", "7_0").encode(),
        TINY_SCALE.replace("iterations: 4", "iterations: 4.0").encode(),
        TINY_SCALE.replace("\n", "\r\n").encode(),
        TINY_SCALE.encode("utf-8-sig"),
        TINY_SCALE.encode("utf-16"),
        "\n".join(reversed(TINY_SCALE.splitlines())).encode(),
        f"# λ\n{TINY_SCALE}layer:\n".encode(),
        f"{TINY_SCALE}device: auto\nthreads: 7\ntrain.checkpoint_every: 3\n".encode(),
        f"{TINY_SCALE}layer: {{per: sample, ratio: 0.10, gaussian: std}}\n".encode(),
    ],
)
def test_equivalent_yaml_gives_the_same_ids(content):
    expected = resolve_ids()
    SCALE_FILE.write_bytes(content)
    assert resolve_ids() == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train.iteratons: 3", "tiny.yaml: train.iteratons: .*did you mean 'train.iterations'"),
        ("seeds: [1]", "tiny.yaml: line 6: .*duplicate key .seeds"),
        ("train.batch: 8", "tiny.yaml: train.batch: duplicate key"),
        ("layer: {ratio: 1}", "tiny.yaml: layer.ratio: .*less than 1"),
        ("layer: {ratio: -0.1}", "tiny.yaml: layer.ratio: "),
        ("layer: {ratio: .nan}", "tiny.yaml: layer.ratio: "),
        ("layer: {ratio: 0.01}", "network.discriminator: .*identical to Conv"),
        ("layer: {kind: nowhere.py:idea}\ntables: {pair: {cells: [ratio: 0.1], rows: [ratio]}}",
         "tiny.yaml: layer.kind: nowhere.py cannot be read"),
        ("train.d_steps: true", "tiny.yaml: train.d_steps: must be a number"),
        ("network: {generator: [8, 8, 8]}", "tiny.yaml: network.generator: 8 px needs 2 widths"),
        ("network: {discriminator: [8d, 8d, 8d, 8d]}", "tiny.yaml: network.discriminator: 8 px"),
        ("datasets: {cifar: {}}", "tiny.yaml: datasets.cifar: .*did you mean 'cifar10'"),
        ("tables: {pear: {}}", "tiny.yaml: tables: unknown table 'pear'"),
        ("tables: {pair: {cells: [layer: [Conv, Conv]]}}", "tiny.yaml: .*are the same run"),
        ("x: !!python/object/apply:os.getcwd []", "tiny.yaml: line 6: .*constructor"),
        ("\tx: 1", "tiny.yaml: line 6"),
        ("train.decay_iterations: 50.000", "ambiguous: write 50 or 50_000"),
        ("training_images: 2.000", "ambiguous: write 2 or 2_000"),
        ("training_images: 1", "training_images: must be a count of at least 2"),
        ("train.d_steps: 1_000_000_000", "train.d_steps: exceeds the maximum of 100"),
        ("network.generator: [8, 1_000_000]", "network.generator.1: exceeds the maximum of 4,096"),
        ("network.discriminator: [1000000d]", "network.discriminator.0: exceeds the maximum"),
        ("network.generator: nets", "network.generator: must be a list of widths, or FILE.py"),
        ("train.augment: [colour]", "train.augment: .*a list from color, translation, cutout"),
        ("train.lecam: 0.3", "train.lecam_start: LeCam would start at iteration 100, after"),
        ("evaluate.reference: reserve", "evaluate.reference: 'mine' has no reserve"),
        ("tables: {pair: {metrics: [fd, kid, fd]}}", "metrics: a metric is repeated"),
        ("x: " + "[" * 3000, "tiny.yaml: nesting exceeds the maximum of 30"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25)),
         "tiny.yaml: with aliases expanded, exceeds the maximum of 100,000"),
        ("x: &x [*x]", "exceeds the maximum"),
    ],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_invalid_setting_is_reported_with_its_file_and_key(line, message):
    append_text(SCALE_FILE, line)
    with pytest.raises(UserError, match=message):
        resolve_ids()


def test_duplicate_seed_is_rejected():
    replace_text(SCALE_FILE, "[0]", "[0, 1, 0]")
    with pytest.raises(UserError, match=r"tiny.yaml: seeds: a seed is repeated"):
        resolve_ids()


def test_inheritance_cycle_is_rejected():
    replace_text("params/scales/demo.yaml", "extends: paper", "extends: tiny")
    with pytest.raises(
        UserError, match=r"demo.yaml: extends: inheritance cycle tiny → demo → tiny"
    ):
        resolve_ids()


def test_table_axes_override_the_scale():
    append_text(SCALE_FILE, "train.loss: lsgan")
    losses = [
        cell.specs[0].run.train.loss for cell in Study().resolve_table("tiny", "table6").cells
    ]
    assert losses == ["ce", "lsgan", "hinge"] * 2


def test_child_scale_overrides_the_dataset_settings_of_its_parent():
    SCALE_FILE.write_text("extends: paper\ntrain: {iterations: 3}\n")
    specs = Study().resolve_table("tiny", "table7").specs
    assert {(spec.run.train.iterations, spec.run.train.batch) for spec in specs} == {
        (3, 64),
        (3, 32),
    }


@pytest.mark.parametrize("assignment", ["train.batch=1_000_000_000", "evaluate.samples=1e12"])
def test_value_above_its_maximum_is_rejected(assignment):
    with pytest.raises(UserError, match="exceeds the maximum of"):
        Overrides.from_assignments([assignment])
