"""Scales that define their own `claims`, and the scale `core`."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from pconv.analysis.verdicts import evaluate_claims
from pconv.config.claims import load_claims
from pconv.config.paper_protocol import CIFAR10_UNORDERED_DIGEST
from pconv.config.study import Study
from pconv.errors import UserError
from pconv.pipeline import report_jobs
from pconv.pipeline.planner import list_markdown_sources, make_claims_job_spec
from tests.support.fake_records import SCORES, write_core_records
from tests.support.fake_results import make_results, replace_run_fields
from tests.support.files import append_text, replace_text
from tests.support.processes import parse_job_counts, run_pconv, run_snakemake

CORE_SCALE_PATH = Path("params/scales/core.yaml")
RIVALS_CLAIM = "{claim: X, table: rivals, cells: {layer: PConv}, against: {layer: Conv}}"


def write_scale(name, content):
    Path(f"params/scales/{name}.yaml").write_text(content)


def get_run_ids(scale):
    return {spec.run.id for spec in Study().resolve_table(scale, "table3").specs}


def test_core_plans_ten_training_jobs(study):
    job_counts = parse_job_counts(run_snakemake("-n", "results/core/all.md"))
    assert (job_counts["train"], job_counts["aggregate"]) == (10, 1)


def test_core_shares_six_runs_with_paper_scale(study):
    assert len(get_run_ids("core") & get_run_ids("paper")) == 6


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("paper", "core", "6 done, 4 to do"), ("core", "paper", "6 done, 45 to do")],
)
def test_core_and_table_3_share_records(study, source, target, expected):
    write_core_records(source, seed_count=3)
    assert run_pconv("status", "table3", "--scale", target).endswith(f"Runs: {expected}\n")


def test_core_reports_one_verdict_under_the_papers_protocol(study):
    write_core_records("core", seed_count=5)
    run_snakemake("results/core/all.md")
    markdown, report = (
        Path("results/core", name).read_text() for name in ("all.md", "report.html")
    )
    headings = [line for line in markdown.splitlines() if line.startswith("## ")]
    assert headings == ["## verdicts", "## claims", "## table3"]
    for text in (markdown, re.sub(r"base64,[^\"]*", "", report)):
        assert "The claim, “PConv beats Conv”, is supported" in text
        assert "The protocol is the paper" in text
        for unexpected in ("control", "epart", "Holm", "all claims", "1 comparisons", "AUC"):
            assert unexpected not in text
    (verdict,) = pd.read_csv("results/core/verdicts.csv").itertuples()
    ratio = stats.gmean(SCORES["PConv"]) / stats.gmean(SCORES["Conv"])
    assert verdict.effect == pytest.approx(100 * (ratio - 1), rel=1e-4)
    assert verdict.p_corrected == verdict.p
    assert "its 2 results follow" in run_pconv("verify", "--scale", "core")


def test_verify_rejects_core_results_without_one_of_their_records(study):
    write_core_records("core", seed_count=5)
    report_jobs.write_results("claims", make_claims_job_spec(Study(), "core", []))
    assert "core: its 1 result follows" in run_pconv("verify")
    next(Path("results/core/records").glob("*.json")).unlink()
    assert "results/core/answer.md does not match its records" in run_pconv("verify", ok=False)


def test_core_is_interim_until_all_seeds_finish(study):
    write_core_records("core", seed_count=3)
    report_jobs.write_results("claims", make_claims_job_spec(Study(), "core", []))
    assert "the claim waits for 4 more runs" in Path("results/core/verdicts.md").read_text()


def test_reordered_cifar10_is_not_a_deviation_for_core(study):
    results = make_results("table3", lambda layer, *_: SCORES[layer], "core", digest="reordered")
    reordered = replace_run_fields(results, unordered_digest=CIFAR10_UNORDERED_DIGEST)
    claims = load_claims(Study(), "core")
    assert evaluate_claims("core", claims, [results]).deviates_from_paper
    assert not evaluate_claims("core", claims, [reordered]).deviates_from_paper


def test_inherited_claims_override_inherited_skip(study):
    write_scale("parent", f"extends: core\nclaims: [{RIVALS_CLAIM}]")
    write_scale("child", "extends: parent")
    assert [claim.claim for claim in load_claims(Study(), "child").claims] == ["X"]
    assert [path.stem for path in list_markdown_sources(Study(), "child")] == [
        "answer",
        "verdicts",
        "claims",
        "rivals",
    ]


def test_skip_overrides_inherited_claims(study):
    write_scale("parent", f"extends: core\nclaims: [{RIVALS_CLAIM}]")
    write_scale("child", "extends: parent\nskip: [rivals]")
    assert Study().list_table_names("child") == []


def test_core_ignores_other_built_tables_and_other_claims(study):
    replace_text("params/claims.yaml", "expect: alike", "expect: invalid")
    Path("results/core").mkdir(parents=True)
    Path("results/core/table6.md").touch()
    job_spec = make_claims_job_spec(Study(), "core", ["table5"])
    assert [table.name for table in job_spec.tables] == ["table3"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("table: table3", "table: tabel3", "claims.0.table: unknown table 'tabel3'"),
        ("    table: table3\n", "", "claims.0.table: Field required"),
        ("against:", "againts:", "claims.0.againts: unknown key 'againts'"),
        ("cells: {layer: PConv}", "cells: {layer: PCnov}", "claims.0.cells: unknown layer"),
        ("against: {layer: Conv}", "against: 0", "claims.0.against: a Fréchet distance"),
        ("  - claim:", "    claim:", "claims: Input should be a valid list"),
    ],
)
def test_claim_errors_name_the_defining_scale_file_and_key(study, old, new, expected):
    write_scale("child", "extends: core")
    replace_text(CORE_SCALE_PATH, old, new)
    with pytest.raises(UserError, match=f"^{CORE_SCALE_PATH}: {expected}"):
        load_claims(Study(), "child")


def test_largest_on_a_non_numeric_axis_names_the_scale_file(study):
    replace_text(
        "params/tables.yaml", "axes:\n", "axes:\n  kind: {title: Kind, setting: layer.kind}\n"
    )
    table = "{cells: [kind: [none, pconv]], rows: [kind], columns: []}"
    claim = "{claim: X, table: table3, cells: {kind: largest}, against: {kind: none}}"
    write_scale("kinds", f"extends: core\ntables: {{table3: {table}}}\nclaims: [{claim}]")
    with pytest.raises(UserError, match=r"kinds\.yaml: claims\.0\.cells: kind is not numeric"):
        load_claims(Study(), "kinds")


def test_gc_retains_runs_of_tables_that_the_claims_exclude(built):
    claim = "{claim: X, table: table4, cells: {layer: PConv}, against: {layer: Conv}}"
    append_text("params/scales/tiny.yaml", f"claims: [{claim}]\n")
    shutil.rmtree("results")
    assert "There is nothing to delete" in run_pconv("gc", "--delete")
    assert len(list(Path("work/runs").iterdir())) == 2
