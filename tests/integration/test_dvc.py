"""The stages of dvc.yaml and the `data` job, with the real DVC."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from pconv.config.datasets import load_datasets
from pconv.data.subset import Subset
from pconv.data.subset_lookup import require_subset
from pconv.data.subset_status import is_ready
from pconv.errors import UserError
from pconv.pipeline.dvc_stages import ensure_subsets
from tests.support.factories import make_study
from tests.support.files import append_text, replace_text
from tests.support.processes import TABLE_PATH, run_command, run_snakemake


def load_verified_digests(study):
    digests = {}
    for directory in (study / "data/subsets/mine").iterdir():
        subset = Subset.load_if_exists(directory)
        subset.verify_digest()
        digests[subset.recipe.part] = subset.digest
    return digests


def reproduce_subset(**options):
    return run_command("dvc", "repro", "subset@mine", **options)


def remove_other_datasets(study):
    """Retain `mine` and two datasets without a source. DVC starts two processes per dataset."""
    path = study / "params/datasets.yaml"
    pattern = r"^  (?!celeba:|lsun:)\w+:\n(    .*\n)+"
    path.write_text(re.sub(pattern, "", path.read_text(), flags=re.MULTILINE))


@pytest.fixture(scope="module")
def repro_result(tmp_path_factory):
    """A new study after `dvc repro`, and the output of its `summary` stage."""
    study = make_study(tmp_path_factory.mktemp("repro") / "study")
    remove_other_datasets(study)
    summary = run_command("dvc", "repro", cwd=study).split("Built: ")[1]
    return SimpleNamespace(study=study, summary=summary)


def test_repro_lists_built_dataset(repro_result):
    assert "mine" in repro_result.summary.split("Missing:")[0]


@pytest.mark.parametrize("text", ["img_align_celeba.zip", "http://dl.yf.io/lsun/scenes/"])
def test_repro_explains_missing_sources(text, repro_result):
    assert text in repro_result.summary


def test_repro_builds_all_splits(repro_result):
    expected = {"all", "train", "heldout", "half", "quarter"}
    assert set(load_verified_digests(repro_result.study)) == expected


def test_repro_does_not_train(repro_result):
    assert not (repro_result.study / "work/runs").exists()


def test_second_repro_skips_subset_stages(repro_result):
    assert "Running stage 'subset@" not in run_command("dvc", "repro", cwd=repro_result.study)


@pytest.mark.slow
def test_subsets_are_restored_from_remote_without_source(built, tmp_path):
    expected_digests = load_verified_digests(built)
    run_command("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    run_command("dvc", "push")
    ignore = shutil.ignore_patterns("data", "photos", "cache", "tmp", "work", "results")
    clone = Path(shutil.copytree(built, tmp_path / "clone", ignore=ignore))
    run_command("dvc", "pull", cwd=clone)
    assert load_verified_digests(clone) == expected_digests

    for directory in ("data", ".dvc/cache"):
        shutil.rmtree(clone / directory)
    reproduce_subset(cwd=clone)  # Before a pull, this must not empty the entry in dvc.lock.
    run_command("dvc", "pull", cwd=clone)
    run_snakemake(cwd=clone)
    assert load_verified_digests(clone) == expected_digests
    assert (clone / TABLE_PATH).read_text() == (built / TABLE_PATH).read_text()


def test_repro_skips_subsets_that_data_job_committed(built):
    assert "Running stage 'subset@" not in reproduce_subset()


def test_corrupt_source_preserves_subsets(built):
    expected_digests = load_verified_digests(built)
    Path("photos/001.png").write_bytes(b"")
    assert "001.png: empty" in run_snakemake(ok=False)
    assert load_verified_digests(built) == expected_digests


@pytest.mark.slow
def test_changed_setting_without_source_preserves_subsets(built):
    expected_digests = load_verified_digests(built)
    shutil.rmtree("photos")
    replace_text("params/datasets.yaml", "photos, size: 8", "photos, size: 8, per_class: 9")
    assert "photos, which params/datasets.yaml names, is absent" in run_snakemake(ok=False)
    reproduce_subset()
    assert load_verified_digests(built) == expected_digests


@pytest.mark.slow
def test_corrupt_subset_blocks_training_until_repro_rebuilds_it(built):
    expected_digests = load_verified_digests(built)
    images_path = Path("data/subsets/mine/all/images.npy")
    images_path.chmod(0o644)
    images_path.write_bytes(images_path.read_bytes()[:-4] + b"oops")
    replace_text("params/scales/tiny.yaml", "seeds: [0]", "seeds: [1]")
    assert "differs from its manifest. `dvc repro` rebuilds it" in run_snakemake(ok=False)
    reproduce_subset()
    assert load_verified_digests(built) == expected_digests


@pytest.mark.parametrize(
    ("source_path", "message"),
    [("photos", "which is not a subset file"), ("data/subsets/mine", "overlaps data/subsets")],
)
def test_user_files_in_subset_directory_are_not_deleted(source_path, message, study):
    shutil.copytree("photos", "data/subsets/mine")
    replace_text("params/datasets.yaml", "path: photos", f"path: {source_path}")
    assert message in reproduce_subset(ok=False)
    assert len(list(Path("data/subsets/mine").glob("*.png"))) == 20


@pytest.mark.parametrize("name", ["mine", "2024"])
def test_data_job_tolerates_unusual_environment(name, study, monkeypatch):
    """The study has a numeric dataset name and a broken link, and the user has no login shell."""
    remove_other_datasets(study)
    append_text("params/datasets.yaml", "  2024: {path: photos, size: 8}\n")
    Path("photos/broken.png").symlink_to("nowhere.png")
    monkeypatch.setenv("SHELL", "/usr/sbin/nologin")
    dataset = load_datasets()[name]
    ensure_subsets(dataset)
    assert is_ready(dataset)
    assert require_subset(dataset.get_subset_config()).count == 20


def test_data_job_builds_its_own_dataset_config(study):
    remove_other_datasets(study)
    dataset = load_datasets()["mine"]
    replace_text("params/datasets.yaml", "photos, size: 8", "photos, size: 16")
    ensure_subsets(dataset)
    assert require_subset(dataset.get_subset_config()).load_images().shape == (20, 8, 8, 3)


@pytest.mark.slow
def test_data_job_does_not_warn_about_unused_datasets(study, capfd):
    Path("dvc.lock").unlink(missing_ok=True)
    ensure_subsets(load_datasets()["mine"])
    assert "subset@celeba" in Path("dvc.lock").read_text()
    assert "WARNING" not in capfd.readouterr().err


def test_failed_commit_raises_with_dvc_output(study):
    Path("dvc.yaml").write_text("stages: {}\n")
    with pytest.raises(UserError, match=r"(?s)`dvc commit` failed.*source@mine"):
        ensure_subsets(load_datasets()["mine"])
