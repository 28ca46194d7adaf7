"""The real images of a dataset without `public: true` stay out of the files that git tracks."""

import base64
import io
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pconv.config.study import Study
from pconv.data.subset_lookup import require_subset
from pconv.pipeline import report_jobs
from pconv.pipeline.planner import make_claims_job_spec
from tests.support.files import replace_text
from tests.support.planning import count_jobs, plan_table, resolve_table
from tests.support.processes import run_command, run_pconv
from tests.support.results import RESULTS, record_runs, write_table

pytestmark = pytest.mark.usefixtures("built")
PRIVATE_ENTRY, PUBLIC_ENTRY = "path: photos", "public: true, path: photos"
GRID_IMAGE_COUNT = 16  # the largest square grid of the 20 images


def get_colors(pixels):
    return set(np.unique(pixels.reshape(-1, 3).astype(int) @ [65536, 256, 1]).tolist())


def extract_png_files(path):
    """Return the content of a PNG file, or of those embedded in an HTML or PDF file."""
    if path.suffix == ".png":
        return [path.read_bytes()]
    if path.suffix == ".pdf" and shutil.which("pdfimages"):
        with tempfile.TemporaryDirectory() as directory:
            run_command("pdfimages", "-png", path, f"{directory}/image")
            return [png_path.read_bytes() for png_path in Path(directory).iterdir()]
    return list(map(base64.b64decode, re.findall(rb'base64,([^"]+)"', path.read_bytes())))


def count_real_images(path):
    """The images are random noise, so their colors identify them at any position and scale."""
    colors = set()
    for png in extract_png_files(path):
        colors |= get_colors(np.asarray(Image.open(io.BytesIO(png)).convert("RGB")))
    content = path.read_bytes()
    return sum(
        image.tobytes() in content or len(get_colors(image) & colors) > len(get_colors(image)) / 2
        for image in require_subset(resolve_table().specs[0].run.data).load_images()
    )


def count_staged_images():
    """Run `git add -A` on all but the source, and count the real images in each staged file."""
    run_command("git", "init")
    run_command("git", "add", "-A", ":!photos")
    names = run_command("git", "ls-files", "-z").strip("\0").split("\0")
    return {name: count_real_images(Path(name)) for name in names}


def write_report():
    report_jobs.write_results("claims", make_claims_job_spec(Study(), "tiny", []))


def publish_dataset():
    replace_text("params/datasets.yaml", PRIVATE_ENTRY, PUBLIC_ENTRY)
    record_runs()


def test_git_stages_no_image_of_a_private_dataset():
    write_report()
    image_counts = count_staged_images()
    assert {f"{RESULTS}/report.html", f"{RESULTS}/pair.samples.pdf"} <= image_counts.keys()
    assert [name for name, count in image_counts.items() if count] == []


def test_local_sample_figure_shows_the_private_images():
    assert count_real_images(Path("work/samples/tiny/pair.samples.png")) == GRID_IMAGE_COUNT


@pytest.mark.slow
def test_public_dataset_has_real_images_in_grid_figure_and_report():
    publish_dataset()
    write_table()
    write_report()
    (grid_path,) = RESULTS.glob("records/grids/real-*")
    expected_paths = [grid_path, RESULTS / "pair.samples.png", RESULTS / "report.html"]
    if shutil.which("pdfimages"):
        expected_paths.append(RESULTS / "pair.samples.pdf")
    assert set(map(count_real_images, expected_paths)) == {GRID_IMAGE_COUNT}


def test_publishing_a_dataset_neither_rebuilds_it_nor_retrains():
    replace_text("params/datasets.yaml", PRIVATE_ENTRY, PUBLIC_ENTRY)
    assert count_jobs(plan_table()) == {"record": 1}


def test_existing_grid_of_private_images_is_reported_but_not_deleted_or_reused(capsys):
    publish_dataset()
    replace_text("params/datasets.yaml", PUBLIC_ENTRY, PRIVATE_ENTRY)
    (grid_path,) = RESULTS.glob("records/grids/real-*")
    Path("params/scales/twin.yaml").write_text("extends: tiny")
    record_runs("twin")
    write_table(scale="twin")
    assert list(Path("results").rglob("real-*")) == [grid_path]
    assert count_real_images(Path("results/twin/pair.samples.png")) == 0
    assert f"{grid_path} contains real images" in capsys.readouterr().out
    assert f"{grid_path} contains real images" in run_pconv("verify", ok=False)


def test_only_cifar10_and_fashion_mnist_are_public():
    for dataset in Study().datasets.values():
        assert dataset.public == (dataset.reader in ("cifar10", "fashion_mnist")), dataset.name
