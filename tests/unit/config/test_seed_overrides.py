"""Seeds that a table or a cell overrides, and axis values that a scale overrides."""

from pathlib import Path

import pytest

from pconv.config.study import Study
from pconv.errors import UserError
from tests.support.files import append_text, replace_text

pytestmark = pytest.mark.usefixtures("study")
SCALE_FILE = Path("params/scales/tiny.yaml")
SEED_OVERRIDES = "tables: {pair: {seeds: [1, 2], cells: [layer: Conv, {layer: PConv, seeds: [3]}]}}"


def resolve_seeds(scale="tiny", table="pair"):
    return [
        [spec.run.seed for spec in cell.specs] for cell in Study().resolve_table(scale, table).cells
    ]


def test_seed_precedence_is_cell_then_table_then_scale():
    append_text(SCALE_FILE, SEED_OVERRIDES)
    assert resolve_seeds() == [[1, 2], [3]]
    assert resolve_seeds(table="table6") == [[0]] * 6


def test_run_does_not_depend_on_where_its_seed_is_defined():
    expected = Study().resolve_table("tiny", "pair").specs
    replace_text(SCALE_FILE, "[0]", "[5]\ntables: {pair: {seeds: [0]}}")
    assert Study().resolve_table("tiny", "pair").specs == expected


def test_scale_seeds_replace_inherited_seeds_but_not_those_of_tables_yaml():
    append_text(SCALE_FILE, SEED_OVERRIDES)
    replace_text("params/tables.yaml", "Adversarial losses", "Adversarial losses\n    seeds: [4]")
    Path("params/scales/same.yaml").write_text("extends: tiny\ntables: {pair: {title: Other}}")
    Path("params/scales/half.yaml").write_text("extends: same\nseeds: [9]")
    assert resolve_seeds("same") == [[1, 2], [3]]
    assert resolve_seeds("half") == [[9], [9]]
    assert resolve_seeds("half", "table6") == [[4]] * 6


def test_scale_replaces_all_settings_of_an_axis_value():
    append_text(
        SCALE_FILE, "axes: {rival: {values: {R1: {train.r1: 2}, LeCam: {train.flip: true}}}}\n"
    )
    Path("params/scales/next.yaml").write_text(
        "extends: tiny\naxes: {rival: {values: {R1: {train.r1: 3}}}}"
    )
    for scale, r1 in (("tiny", 2), ("next", 3)):
        configs = {
            cell.values["rival"]: cell.specs[0].run.train
            for cell in Study().resolve_table(scale, "rivals").cells
        }
        assert (configs["R1"].r1, configs["LeCam"].lecam, configs["LeCam"].flip) == (r1, 0, True)
        assert configs["Consistency"].consistency == 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tables: {pair: {seeds: [1, 1]}}", "tables.pair.seeds: a seed is repeated"),
        ("tables: {pair: {cells: [{layer: Conv, seeds: []}]}}", "tables.pair.cells.0.seeds: "),
        ("tables: {pair: {cells: [{layer: Conv, seeds: 4}]}}", "tables.pair.cells.0.seeds: "),
        ("tables: {pair: {cells: [layer: Conv, {layer: Conv, seeds: [1]}]}}", ".*the same run"),
        ("axes: {rivl: {values: {R1: {}}}}", "axes.rivl.*did you mean 'rival'"),
        ("axes: {rival: {values: {Lecam: {}}}}", "axes.rival.values.Lecam: .*mean 'LeCam'"),
        ("axes: {rival: {R1: {}}}", "axes.rival.R1: "),
        ("axes: {rival: {values: {R1: {train.r1: -1}}}}", "axes.rival.values.R1.train.r1: "),
    ],
)
def test_invalid_override_is_reported_with_its_file_and_key(line, message):
    append_text(SCALE_FILE, line)
    with pytest.raises(UserError, match=f"tiny.yaml: {message}"):
        resolve_seeds()
