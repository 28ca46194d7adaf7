"""Error messages for invalid references to axes, setting keys and claim operands."""

import pytest

from pconv.config.claims import load_claims
from pconv.config.overrides import SETTING_KEYS
from pconv.config.study import Study
from pconv.config.validation import make_unknown_name_error
from pconv.errors import UserError
from tests.support.fake_results import write_single_claim
from tests.support.files import append_text


def test_compare_must_name_axis_of_table(study):
    append_text("params/scales/tiny.yaml", "tables: {pair: {compare: Layer}}")
    with pytest.raises(UserError, match=r"pair.compare: unknown axis 'Layer'; did you mean 'layer"):
        Study().resolve_table("tiny", "pair")


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("train.iteratons", "did you mean 'train.iterations'?"),
        ("trian.Batch", "did you mean 'train.batch'?"),
        ("layer.batch", "did you mean 'train.batch'?"),
        ("train.optimizer", "choose from train.iterations, "),
        ("train.lr", "choose from train.iterations, "),
        ("evaluate.metrics", "choose from evaluate.samples, "),
    ],
)
def test_unknown_key_error_suggests_only_similar_keys(key, expected):
    assert expected in str(make_unknown_name_error("file", "key", key, SETTING_KEYS))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("against: Conv", "against: .*valid number"),
        ("against: {}", "against: .*at least 1"),
        ("against: 0", "against: a Fréchet distance needs a number above 0"),
        ("against: 9, change_from: {ratio: 0.1}", "change_from: needs cells"),
    ],
)
def test_invalid_claim_operand_error_names_key(study, fields, expected):
    write_single_claim(f"table: table3, cells: {{layer: PConv}}, {fields}")
    with pytest.raises(UserError, match=f"claims.yaml: claims.0.{expected}"):
        load_claims(Study())
