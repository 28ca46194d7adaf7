"""Errors in params/claims.yaml."""

import pytest

from pconv.config.claims import load_claims
from pconv.config.study import Study
from pconv.errors import UserError
from tests.support.files import replace_text

pytestmark = pytest.mark.usefixtures("study")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{layer: Conv}", "{layer: Convv}", r"claims.0.against: .*did you mean 'Conv'"),
        ("{layer: PConv}", "{layr: PConv}", r"claims.0.cells: unknown axis"),
        ("table: table3", "table: table9", r"claims.0.table: unknown table"),
        ("metric: gap", "metric: gaps", r"claims.6.metric: .*did you mean 'gap'"),
        ("    source: *abstract", "", r"published.1.source: Field required"),
    ],
)
def test_invalid_claim_is_reported_with_its_key(old, new, message):
    replace_text("params/claims.yaml", old, new)
    with pytest.raises(UserError, match=f"claims.yaml: {message}"):
        load_claims(Study())
