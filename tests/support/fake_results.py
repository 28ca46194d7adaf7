"""Results with synthetic scores, for the tables of the study in the working directory."""

from dataclasses import replace
from pathlib import Path

from pconv.analysis.results import CellResult, RunResult, TableResults
from pconv.analysis.verdicts import evaluate_claims
from pconv.config.claims import load_claims, load_published
from pconv.config.metrics import MEMORIZATION_KEYS
from pconv.config.paper_protocol import CIFAR10_DIGESTS
from pconv.config.study import Study
from pconv.records.run_info import RunInfo
from pconv.report.tables.score_table import build_score_table
from pconv.utils.files import write_file_group
from tests.support.factories import make_image

IMAGE_COUNTS = {"all": 50_000, "train": 40_000, "half": 25_000, "quarter": 12_500}
FAKE_LOG = {"iteration": [1, 2], "d_loss": [2, 1], "g_loss": [0, 1]}
FAKE_HISTOGRAM = {"edges": [0, 1], "train": [1], "heldout": [1]}
SAMPLE_GRID_PATH = Path("grid.png")
REAL_GRID_PATH = Path("real.png")
SPECIAL_CHARACTERS = "=a_b 'c' \"d\" 5% & |<i>| $x$ #1 {e} \\f ~^ *g* [h](i) `j` é 猫"


def _make_run_result(table, spec, score, digest):
    values = {}
    if score is not None:
        values = dict.fromkeys(("fd", *table.metrics), 1.0)
        if table.memorization:
            values |= dict.fromkeys(MEMORIZATION_KEYS, 0.5)
        values |= score if isinstance(score, dict) else {"fd": score}
    subset_config = spec.run.data
    split = subset_config.part
    return RunResult(
        values=values,
        spec=spec,
        run_info=RunInfo.create(spec.run, digest or CIFAR10_DIGESTS[split], []),
        training_image_count=subset_config.get_training_image_count(IMAGE_COUNTS[split]),
        reference_image_count=50_000,
        warning=None,
        histogram=FAKE_HISTOGRAM,
        log=FAKE_LOG,
        curve=None,
        sample_grid=SAMPLE_GRID_PATH if values else None,
        real_grid=REAL_GRID_PATH,
    )


def make_results(table_name, get_score=lambda *_: 1, scale="paper", digest=None):
    """Return results in which `get_score(*axis_values)` gives the scores of each cell.

    It returns either the mean of three seeds, or a list with an entry per finished seed: a Fréchet
    distance, a dict of values by metric key, or None for a diverged run.
    """
    table = Study().resolve_table(scale, table_name)
    make_image(0, 80, 80).save(SAMPLE_GRID_PATH)
    make_image(1, 80, 80).save(REAL_GRID_PATH)
    cell_results = []
    for cell in table.cells:
        scores = get_score(*cell.values.values())
        if not isinstance(scores, list):
            scores = [scores - 0.1, scores, scores + 0.1]
        runs = [
            _make_run_result(table, spec, score, digest)
            for spec, score in zip(cell.specs, scores, strict=False)
        ]
        cell_results.append(CellResult(cell, runs))
    return TableResults(table, cell_results)


def replace_run_fields(results, **fields):
    """Return a copy of `results` in which every run has the given `fields`."""
    cell_results = [
        CellResult(cell_result.cell, [replace(run, **fields) for run in cell_result.runs])
        for cell_result in results.cell_results
    ]
    return TableResults(results.table, cell_results)


def evaluate_results(*table_results, scale=None):
    """Evaluate the claims of the tables' scale. `scale` replaces its name."""
    table_scale = table_results[0].table.scale
    claims = load_claims(Study(), table_scale)
    return evaluate_claims(scale or table_scale, claims, list(table_results))


def format_results(results):
    """Return the formatted table of the cells that have a run, with its published values."""
    published_values = load_published(Study(), results.table).published
    return build_score_table(results.drop_empty_cells(), published_values)


def get_claimed_score(layer, ratio=0):
    """Return a Fréchet distance for a cell of Table 3 that agrees with the paper's claims."""
    intercept, slope = {"Conv": (15, 0), "PConv": (12, 1), "SDrop†": (13, 5)}.get(layer, (14, 30))
    return intercept + slope * float(ratio)


def find_verdict(results, substring=""):
    """Return the verdict on the table's first claim that contains `substring`."""
    verdicts = evaluate_results(results).verdicts
    return next(
        verdict
        for verdict in verdicts
        if verdict.table == results.table.name and substring in verdict.claim
    )


def write_single_claim(fields):
    """Replace all claims by the claim "Mine", with `fields` in YAML flow syntax."""
    Path("params/claims.yaml").write_text(f"claims: [{{claim: Mine, {fields}}}]")


def make_seed_scores(metric_key, mean, std):
    """Return the scores of three seeds with the given mean and standard deviation."""
    return [{metric_key: mean + step * std} for step in (-1, 0, 1)]


def write_files(directory, files):
    """Write rendered files, by name, into `directory`."""
    write_file_group({directory / name: content for name, content in files.items()})
