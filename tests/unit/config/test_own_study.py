"""Scales that define their own title, tables and axes."""

import re
from pathlib import Path

import pytest

from pconv.config.claims import load_claims
from pconv.config.overrides import SETTING_KEYS
from pconv.config.study import Study
from pconv.errors import UserError
from pconv.pipeline.table_wildcard import build_table_regex
from tests.support.processes import run_pconv

SWEEP = """
extends: quick
title: Which rate?
tables:
  sweep:
    cells: [{train.learning_rate: [1e-3, 3e-3], layer.ratio: [0.1, 0.2]}]
"""


def write_scale(name, content):
    Path(f"params/scales/{name}.yaml").write_text(content)


def resolve_table(entries, header=""):
    write_scale("own", f"extends: demo\ntitle: T\n{header}\ntables: {{own: {{{entries}}}}}")
    return Study().resolve_table("own", "own")


def test_settings_are_axes(study):
    write_scale("sweep", SWEEP)
    (table,) = Study().resolve_tables("sweep")
    settings = [
        (cell.specs[0].run.train.learning_rate, cell.specs[0].run.layer.ratio)
        for cell in table.cells
    ]
    assert settings == [(1e-3, 0.1), (1e-3, 0.2), (3e-3, 0.1), (3e-3, 0.2)]
    assert table.format_cell_name(table.cells[1]) == (
        "train.learning_rate = 0.001, layer.ratio = 0.2"
    )
    assert table.title == table.study_title == "Which rate?"


def test_every_setting_is_an_axis(study):
    axes = Study().axes
    assert all(axes.get_axis(key, "") for key in SETTING_KEYS)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("train.flip: [false, true]", ["false", "true"]),
        ("train.betas: [[0, 0.9], [0.5, 0.999]]", ["[0.0, 0.9]", "[0.5, 0.999]"]),
        ("train.d_learning_rate: [null, 1e-4]", ["none", "0.0001"]),
        ("dataset: [fashion_tops, fashion_shoes]", ["fashion_tops", "fashion_shoes"]),
    ],
)
def test_labels_spell_values_as_in_yaml(study, cells, expected):
    table = resolve_table(f"cells: [{{{cells}}}]")
    assert [label for cell in table.cells for label in cell.labels.values()] == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("", (("layer",), ("train.batch",))),
        ("rows: [train.batch]", (("train.batch",), ("layer",))),
        ("columns: [layer]", (("train.batch",), ("layer",))),
        ("rows: [metric]", (("metric",), ("layer", "train.batch"))),
    ],
)
def test_unset_rows_or_columns_get_the_remaining_axes(study, entries, expected):
    table = resolve_table(f"cells: [{{layer: [Conv, PConv], train.batch: [8, 16]}}], {entries}")
    assert (table.rows, table.columns) == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ("cells: [train.batch: [8, 16]]", None),
        ("cells: [{layer: PConv, train.batch: [8, 16]}]", None),
        ("cells: [{layer: [Conv, PConv], train.batch: [8, 16]}]", "layer"),
        ("cells: [{layer: [Conv, PConv], train.batch: [8, 16]}], compare: null", None),
        ("cells: [dataset: [fashion_tops, fashion_shoes]]", "layer"),  # different references
    ],
)
def test_sweep_compares_all_cells(study, entries, expected):
    assert resolve_table(entries).compare == expected


def test_scale_defines_axes_and_adds_values(study):
    axes = "axes: {recipe: {values: {Plain: {}, Slow: {train.d_steps: 3}}}, "
    axes += "layer: {values: {Wide: {layer.factor_range: [0, 2]}}}}"
    table = resolve_table("cells: [{recipe: [Plain, Slow], layer: [Conv, Wide]}]", axes)
    run = table.cells[-1].specs[0].run
    assert (run.train.d_steps, run.layer.factor_range) == (3, (0, 2))
    assert table.format_cell_name(table.cells[-1]) == "Slow, Wide"


def test_own_table_exists_only_in_the_scale_and_its_descendants(study):
    write_scale("sweep", SWEEP)
    write_scale("child", "extends: sweep\nseeds: [7]")
    assert Study().list_table_names("child") == ["sweep"]
    assert "sweep" not in Study().load_catalog("demo").tables


def test_untitled_scale_adds_its_table_to_the_inherited_ones(study):
    write_scale("more", "extends: quick\ntables: {own: {title: T, cells: [layer: SDrop]}}")
    assert Study().list_table_names("more") == ["table3", "own"]


def test_titled_scale_inherits_no_claims_or_published_values(study):
    write_scale("sweep", SWEEP + "  table7: {}\n")
    claims = load_claims(Study(), "sweep")
    assert (claims.claims, claims.published) == ([], [])


def test_title_alone_keeps_the_inherited_study(study):
    write_scale("renamed", "extends: quick\ntitle: On other data")
    assert Study().list_table_names("renamed") == ["table3"]
    assert len(load_claims(Study(), "renamed").claims) == 1


def write_confirmation(value):
    write_scale("sweep", SWEEP)
    write_scale(
        "confirm",
        "extends: sweep\ntables: {best: {cells: [train.betas: [[0, 0.9], [0.5, 0.9]]]}}\n"
        f"claims: [{{claim: X, table: best, cells: {{train.betas: [{value}]}}, "
        "against: {train.betas: [[0, 0.9]]}}]",
    )


def test_claims_exclude_the_tables_of_the_parent(study):
    write_confirmation("[0.50, .9]")
    assert Study().list_table_names("confirm") == ["best"]
    (claim,) = load_claims(Study(), "confirm").claims
    assert claim.cells == {"train.betas": ["[0.5, 0.9]"]}


def test_claim_on_a_missing_cell_is_rejected(study):
    write_confirmation("[0.4, 0.9]")
    with pytest.raises(UserError, match=r"claims.0.cells: no cell of the table 'best' has train.b"):
        load_claims(Study(), "confirm")


@pytest.mark.parametrize("command", ["status", "plan"])
def test_previews_reject_an_invalid_claim(study, command):
    write_confirmation("[0.4, 0.9]")
    assert "claims.0.cells: no cell" in run_pconv(command, "--scale", "confirm", ok=False)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("tables: {tabel3: {cells: [layer: Conv]}}", "did you mean 'table3'.*needs `title`"),
        ("tables: {own: {cells: [layer: Conv]}}", "tables.own.title: a new table needs a title"),
        ("title: T\ntables: {all: {cells: [layer: Conv]}}", "tables.all: this name is reserved"),
        ("axes: {rival: {values: {Lecam: {train.lecam: 1}}}}", "did you mean 'LeCam'"),
        ("axes: {rivals: {values: {R1: {train.r1: 1}}}}", "did you mean 'rival'"),
        ("axes: {seed: {setting: layer.ratio}}", "axes.seed: this name is reserved"),
        ("title: T\ntables: {own: {cells: [train.bach: [8]]}}", "did you mean 'train.batch'"),
        ("title: T\ntables: {own: {cells: [{train.r1: 5, rival: R1}]}}", "another axis replaces"),
    ],
)
def test_invalid_definition_names_the_cause(study, content, expected):
    write_scale("own", f"extends: demo\n{content}")
    with pytest.raises(UserError, match=f"^params/scales/own.yaml: .*{expected}"):
        Study().resolve_tables("own")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("results/sweep/sweep.csv", True),
        ("results/demo/sweep.csv", False),
        ("results/sweep/custom.csv", False),
        ("results/invalid/own.csv", True),  # so that the build reports the scale's error
        ("results/invalid/claims.csv", False),
    ],
)
def test_table_wildcard_matches_tables_of_their_own_scale(study, path, expected):
    write_scale("sweep", SWEEP)
    write_scale("invalid", "extends: missing")
    regex = build_table_regex(Study(), networks=False)
    assert bool(re.fullmatch(rf"results/(?:[^/]+/)?(?:{regex})\.csv", path)) == expected


def test_new_study_has_no_pilots(study):
    assert not list(Path("params/scales").glob("pilot*"))
