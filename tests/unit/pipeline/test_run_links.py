"""The names of the runs in work/tensorboard/."""

import shutil
from pathlib import Path

import pytest

from pconv.commands.curves import link_scale_runs
from pconv.commands.gc import collect_garbage
from pconv.commands.train import train_single_run
from pconv.pipeline.artifacts import RunArtifacts
from pconv.pipeline.run_links import LINKS, get_cell_link, update_table_links
from tests.support.events import read_steps
from tests.support.files import append_text, replace_text
from tests.support.planning import SCALE_PATH, plan_table, resolve_table

TABLE_LINKS = LINKS / "tiny/pair"


def list_link_names():
    return sorted(path.name for path in TABLE_LINKS.iterdir())


def test_each_link_leads_to_the_run_of_its_cell(built):
    link_scale_runs("tiny", "pair")
    expected = {
        f"{name}, seed 0 ({spec.run.id})": (RunArtifacts(spec).run_directory / "events").resolve()
        for name, spec in zip(["Conv", "PConv"], resolve_table().specs, strict=True)
    }
    assert {link.name: link.resolve() for link in TABLE_LINKS.iterdir()} == expected


def test_links_remain_valid_in_a_moved_study(built):
    update_table_links(resolve_table())
    moved_study = built.rename(built.with_name("elsewhere"))
    assert len(list((moved_study / TABLE_LINKS).glob("*/events.*"))) == 2


def test_edited_cell_loses_the_link_of_its_previous_run(built):
    replace_text(Path(SCALE_PATH), "iterations: 4", "iterations: 5")
    update_table_links(resolve_table())
    assert list_link_names() == []


def test_train_job_gets_a_link_for_each_scale_that_shares_its_run(study):
    Path("params/scales/other.yaml").write_text("extends: tiny\n")
    plan = plan_table().merge(plan_table(scale="other"))
    job_spec = next(spec for key, spec in plan.job_specs.items() if key.rule == "train")
    assert [link.parent for link in job_spec.links] == [LINKS / "other/pair", TABLE_LINKS]


def test_parent_outside_the_planned_tables_gets_a_link(study):
    child_scale = "extends: tiny\ntrain.init_from: {scale: tiny, table: pair}\n"
    Path("params/scales/child.yaml").write_text(child_scale)
    job_specs = plan_table(scale="child").job_specs
    links = [link for key, spec in job_specs.items() if key.rule == "train" for link in spec.links]
    assert sorted(link.parent.name for link in links) == ["pair"] * 2 + ["parent runs"] * 2


@pytest.mark.parametrize("label", ["../../x", "a\0b\n", "λ" * 300, "$(x) 100% <b>*"])
def test_cell_name_stays_one_file_name(label, built):
    table = resolve_table()
    cell = table.cells[0].model_copy(update={"labels": {"layer": label}})
    update_table_links(table.model_copy(update={"cells": [cell]}))
    link = get_cell_link(table, cell, cell.specs[0])
    assert list(TABLE_LINKS.iterdir()) == [link]
    assert read_steps(link, "loss/D") == [1, 4]


def test_run_without_events_gets_those_of_its_log(built):
    shutil.rmtree(RunArtifacts(resolve_table().specs[0]).run_directory / "events")
    update_table_links(resolve_table())
    assert read_steps(TABLE_LINKS / list_link_names()[0], "loss/D") == [1, 4]


def test_missing_symlink_support_is_only_logged(built, monkeypatch, capsys):
    def raise_error(*arguments):
        raise PermissionError("no symbolic links")

    monkeypatch.setattr(Path, "symlink_to", raise_error)
    update_table_links(resolve_table())
    assert "is not up to date: no symbolic links" in capsys.readouterr().err


def test_standalone_runs_with_equal_directory_names_have_separate_links(built):
    append_text(Path(SCALE_PATH), "train.log_every: 1\n")
    for parent in ("a", "b"):
        train_single_run(resolve_table().specs[0], Path(parent, "run"), link=True)
    links = (LINKS / "pconv train").iterdir()
    assert [read_steps(link, "loss/D") for link in links] == [[1, 2, 3, 4]] * 2


def test_gc_removes_the_link_of_a_deleted_run(built):
    table = resolve_table()
    update_table_links(table)
    collect_garbage([table.specs[0].run.id], delete=True)
    assert list_link_names() == [f"PConv, seed 0 ({table.specs[1].run.id})"]
