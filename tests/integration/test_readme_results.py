"""The README's findings are those of the committed results."""

import re

import numpy as np
import pandas as pd
from scipy import stats

from scripts import readme_answer
from tests.support.processes import ROOT

RESULTS = ROOT / "results"
PERCENTAGE = r"\d+(?:\.\d+)?(?=%)"


def compute_effect(table_name, first_query, second_query):
    """Return the percent change between two cells of `small`, and the bounds of its interval."""
    runs = pd.read_csv(RESULTS / f"small/{table_name}.runs.csv").query("metric == 'FD-resnet18'")
    first, second = (np.log(runs.query(query)["value"]) for query in (first_query, second_query))
    interval = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    return 100 * np.expm1([first.mean() - second.mean(), *interval])


def test_readme_contains_the_committed_answer():
    assert readme_answer.README.read_text() == readme_answer.render_readme()


def test_every_percentage_in_readme_follows_from_committed_scores():
    values = [
        *compute_effect("table3", "layer == 'PConv' and ratio == 0.4", "layer == 'Conv'"),
        *compute_effect("readings", "reading == 'PConv'", "reading == 'SDrop, rescaled'"),
    ]
    for count in pd.read_csv(RESULTS / "small/data_sizes.csv")["images"].unique():
        queries = (f"layer == '{layer}' and images == {count}" for layer in ("PConv", "Conv"))
        values += list(compute_effect("data_sizes", *queries))
    for path in RESULTS.glob("*/verdicts.csv"):
        if path.parent.name in ("small", "followup"):
            values += list(pd.read_csv(path)[["effect", "low", "high"]].to_numpy().flat)
    quoted = set(re.findall(PERCENTAGE, readme_answer.README.read_text())) - {"95"}
    assert quoted
    assert quoted <= {f"{abs(value):.1f}" for value in values}
