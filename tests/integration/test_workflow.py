"""Builds with the real Snakemake and DVC, from images to a table."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pconv.config.study import Study
from pconv.errors import DEMO_HINT
from tests.support.files import append_text, get_modification_times, read_directory, replace_text
from tests.support.planning import SCALE_PATH
from tests.support.processes import TABLE_PATH, parse_job_counts, run_pconv, run_snakemake


def test_table_has_one_row_per_cell(built):
    cells = pd.read_csv(TABLE_PATH)
    assert list(cells) == ["layer", "metric", "mean", "std", "n", "diverged", "scale"]
    assert cells.drop(columns=["mean", "std"]).to_numpy().tolist() == [
        [layer, "FD-random", 1, 0, "tiny"] for layer in ("Conv", "PConv")
    ]


def test_table_values_equal_the_score_files(built):
    runs = pd.read_csv("results/tiny/pair.runs.csv")
    for row in runs.itertuples():
        (score_path,) = Path("work/runs", row.run).rglob("score.json")
        assert row.value == pytest.approx(json.loads(score_path.read_text())["values"]["fd"])
    assert pd.read_csv(TABLE_PATH)["mean"].tolist() == runs["value"].tolist()


def test_build_writes_table_files_and_logs(built):
    assert len(list(Path("results/tiny").glob("pair.*"))) == 9
    rule_names = {path.name for path in Path("work/logs").iterdir()}
    assert rule_names == {"data", "train", "reference", "sample", "evaluate", "record", "aggregate"}


def test_build_deletes_temporary_files(built):
    assert not list(Path("work/builds").iterdir())
    assert not get_modification_times(built, "features.npy")


def test_runs_share_one_reference(built):
    assert len(get_modification_times(built, "summary.npz")) == 1


@pytest.mark.parametrize(("targets", "run_count"), [(["results/table3.csv"], 51), ([], 141)])
def test_dry_run_of_the_paper_needs_no_data(targets, run_count, study):
    replace_text("params/scales/paper.yaml", "skip: [", "skip: [pair, ")
    before = read_directory(study)
    assert parse_job_counts(run_snakemake("-n", *targets))["train"] == run_count
    assert read_directory(study) == before


def test_config_option_is_rejected(study):
    output = run_snakemake("--config", "seeds=[0]", ok=False)
    assert "--config and --configfile cannot set pconv's settings (got seeds)" in output


def test_missing_gpu_data_and_weights_are_reported_before_any_job(study):
    output = run_snakemake("results/table3.csv", ok=False, env={"CUDA_VISIBLE_DEVICES": ""})
    for text in ("No CUDA GPU", "device: cpu", "cifar-10-binary.tar.gz", "pt_inception-2015-12-05"):
        assert text in output
    assert DEMO_HINT in output
    assert not Path("work/logs").exists()


@pytest.mark.parametrize("path", [SCALE_PATH, "params/datasets.yaml"])
def test_invalid_params_are_reported_before_any_job(path, study):
    append_text(path, "colour: red\n")
    assert run_snakemake(ok=False).count(f"Error: {path}: colour: unknown key") == 1
    assert not Path("work/logs").exists()


@pytest.mark.slow
def test_diverged_run_is_reported_in_table_and_claims(built):
    diverging_value = "      Unstable: {train.learning_rate: 1e30}\n"
    replace_text("params/tables.yaml", "      SDrop:", f"{diverging_value}      SDrop:")
    append_text(SCALE_PATH, "tables: {pair: {cells: [layer: [Conv, Unstable]]}}\n")
    claim = "{claim: It wins, table: pair, cells: {layer: Unstable}, against: {layer: Conv}}"
    Path("params/claims.yaml").write_text(f"claims: [{claim}]")
    # The verdicts are the first input, and must still wait for the training.
    append_text("Snakefile", f'rule both:\n    input: "results/tiny/claims.csv", "{TABLE_PATH}"\n')
    assert "Unstable, seed 0 (pair) diverged at iteration" in run_snakemake("both")
    run_infos = [json.loads(path.read_text()) for path in Path("work/runs").rglob("run.json")]
    (diverged_run,) = [run_info for run_info in run_infos if run_info["status"] == "diverged"]
    assert diverged_run["iteration"] < 4
    assert pd.read_csv(TABLE_PATH)[["n", "diverged"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert "diverged (0 of 1 seeds)" in Path("results/tiny/pair.md").read_text()
    (row,) = pd.read_csv("results/tiny/claims.csv").itertuples()
    assert row.verdict == "inconclusive"
    assert "diverged" in row.reason


@pytest.mark.slow
def test_report_covers_finished_runs_without_training(built):
    assert parse_job_counts(run_snakemake("results/tiny/report.html")) == {"claims": 1}
    html = Path("results/tiny/report.html").read_text()
    assert "2 of 6 cells have finished" in html
    assert not re.search('(src|href)="(?!data:|#)', html)
    assert set(pd.read_csv("results/tiny/claims.csv")["verdict"]) == {"inconclusive", "not run"}
    assert not parse_job_counts(run_snakemake("results/tiny/report.html"))


def test_snakemake_report_includes_the_figures(built):
    run_snakemake(TABLE_PATH, "--report", "snakemake.html")
    assert "pair.samples.png" in Path("snakemake.html").read_text()


def test_plan_command_counts_remaining_runs(built):
    assert re.search(r"table6 +2 +0 +4 +\d+ s", run_pconv("plan", "table6", "--scale", "tiny"))


def test_build_links_the_events_of_each_run(built_once):
    links = sorted((built_once / "work/tensorboard/tiny/pair").iterdir())
    assert [link.name.partition(" (")[0] for link in links] == ["Conv, seed 0", "PConv, seed 0"]
    assert [len(list(link.glob("events.out.tfevents.*"))) for link in links] == [1, 1]


@pytest.mark.slow
def test_memorization_table_reports_its_metrics(built):
    table = "{cells: [layer: PConv], metrics: [fd, kid, recall, is]}"
    append_text(SCALE_PATH, f"tables: {{table4: {table}}}\n")
    run_snakemake("results/tiny/table4.tex")
    means = pd.read_csv("results/tiny/table4.csv", index_col="metric")["mean"]
    assert means["gap"] == pytest.approx(means["train_accuracy"] - means["heldout_accuracy"])
    assert 0 <= means["auc_perturbed"] <= 1
    assert 0 <= means["Recall-random"] <= 1
    assert "gives no Inception Score" in Path("results/tiny/table4.md").read_text()


@pytest.mark.slow
def test_network_table_names_the_replaced_dataset(study):
    run_snakemake("results/tiny/table2.md")
    assert "standing in for CelebA" in Path("results/tiny/table2.md").read_text()


@pytest.mark.slow
def test_combined_markdown_excludes_skipped_tables(built):
    append_text("params/tables.yaml", "  again: {title: Again, cells: [layer: PConv]}\n")
    other_tables = ", ".join(name for name in Study().tables if name not in ("pair", "again"))
    append_text(SCALE_PATH, f"skip: [pair, {other_tables}]\n")
    run_snakemake("results/tiny/all.md")
    replace_text(SCALE_PATH, "skip: [pair", "skip: [again")
    run_snakemake("results/tiny/all.md")
    markdown = Path("results/tiny/all.md").read_text()
    assert "## pair" in markdown
    assert "## again" not in markdown
    assert not parse_job_counts(run_snakemake("results/tiny/all.md"))


def test_shell_metacharacters_in_names_are_not_interpreted(study):
    name = '=it\'s "a" 100%_|<b $(touch x)'
    quoted = json.dumps(name)
    shutil.move("photos", name)
    append_text("params/datasets.yaml", f"  {quoted}: {{path: {quoted}, size: 8}}\n")
    append_text("params/tables.yaml", f"  {quoted}: {{title: {quoted}, cells: [layer: Conv]}}\n")
    Path(f"params/scales/{name}.yaml").write_text(f"extends: tiny\ndataset: {quoted}\n")
    run_snakemake(f"results/{name}/{name}.csv")
    assert pd.read_csv(f"results/{name}/{name}.csv")["scale"].tolist() == [f"'{name}"]
    assert not Path("x").exists()
