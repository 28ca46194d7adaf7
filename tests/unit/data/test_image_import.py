"""Importing a user's directory or zip of image files."""

import shutil
import struct
import unicodedata
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from pconv.config.datasets import DatasetConfig
from pconv.config.schema import EvaluationConfig
from pconv.data.subset import Subset
from pconv.data.subset_builder import import_images
from pconv.errors import UserError
from tests.support.factories import make_image, write_images
from tests.support.processes import run_command
from tests.support.subsets import assert_import_rejected, import_source
lazy from pconv.evaluation.image_sets import compare_image_sets


def import_to_directory(source, target):
    return import_images(DatasetConfig(name="x", path=source, size=8), target)


def count_scored_images(directory):
    config = EvaluationConfig(extractor="random")
    return compare_image_sets(directory, directory, config, "cpu", False)["images"]


def test_center_crop_is_resized_bicubically(tmp_path):
    image = make_image(0, 30, 20)
    (tmp_path / "a").mkdir()
    image.save(tmp_path / "a/wide.png")
    expected = image.crop((5, 0, 25, 20)).resize((8, 8), Image.Resampling.BICUBIC)
    assert np.array_equal(import_source(tmp_path / "a", 8).load_images()[0], expected)


def test_any_suffix_case_or_file_name_is_imported(tmp_path):
    names = ["a b.PNG", "b (1)[2].Bmp", "c.TIFF", "d.tif", "e.WebP", "f.JPG", "g.jpeg", "ü猫.png"]
    (tmp_path / "a").mkdir()
    for name in names:
        make_image(0).save(tmp_path / "a" / name, lossless=True)
    subset = import_source(tmp_path / "a")
    assert subset.classes == []
    for name, image in zip(names, subset.load_images(), strict=True):
        assert np.array_equal(image, Image.open(tmp_path / "a" / name))


@pytest.mark.parametrize("prefix", ["", "my photos/"])
@pytest.mark.parametrize("classes", [[], ["cat", "déer"]])
def test_zip_with_system_files_equals_clean_directory(prefix, classes, tmp_path):
    directory = tmp_path / "clean"
    for index, name in enumerate(classes or [""]):
        write_images(directory / name, 3, first=3 * index)
    expected = import_source(directory)
    expected_keys = expected.load_keys()
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        for path in sorted(directory.rglob("*.png"), reverse=True):
            name = unicodedata.normalize("NFD", f"{prefix}{path.relative_to(directory)}")
            archive.write(path, name)
        for name in ("__MACOSX/x.png", ".hidden/x.png", "._0.png", "Thumbs.db", "a/notes.txt"):
            archive.writestr(prefix + name, b"not an image")
    shutil.unpack_archive(tmp_path / "a.ZIP", tmp_path / "extracted", "zip")
    for source_name in ("a.ZIP", "extracted"):
        subset = import_source(tmp_path / source_name)
        assert subset.digest == expected.digest
        assert subset.classes == classes
        assert subset.load_keys() == expected_keys


@pytest.fixture
def corrupt_source(tmp_path):
    """200 images that were imported to `imported`, after which three files became corrupt."""
    source = write_images(tmp_path / "a", 200)
    import_source(source, 8)
    (source / "000.png").write_bytes(b"")
    (source / "100.png").write_bytes((source / "100.png").read_bytes()[:200])
    make_image(0, 64, 64).save(source / "z.jpg")
    (source / "z.jpg").write_bytes((source / "z.jpg").read_bytes()[:-500])
    return source


def test_one_error_names_all_unreadable_images(corrupt_source, tmp_path):
    target = tmp_path / "imported"
    output = run_command("pconv", "import", corrupt_source, target, "--size", "16", ok=False)
    for text in ("(3)", "000.png: empty", "100.png: ", "z.jpg: "):
        assert text in output


def test_failed_import_preserves_earlier_import(corrupt_source, tmp_path):
    target = tmp_path / "imported"
    expected = {path: path.read_bytes() for path in target.iterdir()}
    with pytest.raises(UserError, match="cannot be read"):
        import_source(corrupt_source, 16)
    assert {path: path.read_bytes() for path in target.iterdir()} == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "imported"]


@pytest.mark.parametrize("image_size", [10_001, 60_000])
def test_image_above_pixel_limit_is_rejected_by_header(image_size, tmp_path):
    path = write_images(tmp_path / "a", 1) / "000.png"
    png = bytearray(path.read_bytes())
    png[16:24] = struct.pack(">II", image_size, image_size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    path.write_bytes(png)
    assert_import_rejected(tmp_path / "a", r"000.png: exceeds the maximum of 100,000,000 pixels")


@pytest.mark.parametrize(
    ("source_name", "message"),
    [
        ("empty", "contains no images"),
        ("missing", "does not exist"),
        ("page.zip", "is a web page"),
        ("truncated.zip", "not a valid archive"),
        ("mixed", "both inside and outside its subdirectories"),
        ("unbalanced", "too few images for `per_class: 2`: dog has 1"),
    ],
)
def test_invalid_source_is_rejected(source_name, message, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "page.zip").write_text("<!DOCTYPE html><title>Quota exceeded</title>")
    write_images(tmp_path / "mixed", 1)
    write_images(tmp_path / "mixed/cat", 1)
    write_images(tmp_path / "unbalanced/cat", 3)
    write_images(tmp_path / "unbalanced/dog", 1)
    shutil.make_archive(tmp_path / "truncated", "zip", tmp_path / "unbalanced")
    with (tmp_path / "truncated.zip").open("r+b") as file:
        file.truncate(900)
    assert_import_rejected(tmp_path / source_name, message, per_class=2)


def test_import_does_not_replace_other_files(tmp_path):
    source = write_images(tmp_path / "a", 2)
    with pytest.raises(UserError, match="contains files that are not from an import"):
        import_to_directory(source, source)
    assert len(list(source.iterdir())) == 2


def test_import_inside_source_is_repeatable(tmp_path):
    source = write_images(tmp_path / "a", 2)
    for _ in range(2):
        assert import_to_directory(source, source / "out").count == 2


def test_import_does_not_replace_its_source(tmp_path):
    subset = import_source(write_images(tmp_path / "a", 2))
    with pytest.raises(UserError, match="contains the source"):
        import_to_directory(subset.directory, subset.directory)


@pytest.fixture
def source_with_skipped_files(tmp_path):
    source = tmp_path / "a"
    for name, count in {"train/cat": 3, "train/dog": 2, "test/cat": 1, ".old": 1}.items():
        write_images(source / name, count)
    (source / "train/cat/broken.png").symlink_to("nowhere")
    (source / "train/cat/loop.png").symlink_to("loop.png")
    (source / "train/cat/000.NEF").write_bytes(b"raw")
    (source / "notes.txt").write_text("x")
    animation_path = source / "train/dog/animated.gif"
    make_image(0).save(animation_path, append_images=[make_image(1)], save_all=True)
    return source


def test_import_command_reports_skipped_files(source_with_skipped_files, tmp_path):
    target = tmp_path / "out"
    output = run_command("pconv", "import", source_with_skipped_files, target, "--size", "16")
    for line in [
        "Imported 6 images in 2 classes: cat (3), dog (3).",
        "Left out all but the train split (1): test/cat/000.png",
        "Left out hidden and system files or folders (1): .old",
        "Left out links that lead to no file (2): train/cat/",
        "readable copy beside them (1): train/cat/000.NEF",
        "Left out files that are not images (1): notes.txt",
        "first frame or page of these (1): dog/animated.gif",
        "Enlarged images that are smaller than 16 px (6): cat/000.png",
    ]:
        assert line in output
    assert Subset.load_if_exists(target).format_summary() in output


def test_import_command_accepts_source_options(source_with_skipped_files, tmp_path):
    options = ["--size", "8", "--split", "all", "--labels", "none"]
    output = run_command("pconv", "import", source_with_skipped_files, tmp_path / "out", *options)
    assert "Imported 7 images without classes" in output


def test_unselected_images_are_reported(tmp_path):
    for name in ("cat", "dog", "eel"):
        write_images(tmp_path / "a" / name, 3)
    assert import_source(tmp_path / "a", classes=["cat", "dog"], per_class=2).notes == (
        "Left out classes that `classes` does not name (1): eel",
        "Left out 2 images, since `per_class` is 2.",
    )


def test_fid_reads_every_image_format(tmp_path, capsys):
    for suffix in (".png", ".avif", ".gif", ".ppm", ".jp2", ".tga", ".qoi"):
        write_images(tmp_path, 2, suffix=suffix)
    make_image(0, 20, 9).save(tmp_path / "without a suffix", "JPEG")
    (tmp_path / "LICENSE").write_text("Public domain.")
    assert count_scored_images(tmp_path) == [15, 15]
    assert "files that are not images (1): LICENSE" in capsys.readouterr().err


def test_fid_names_unsupported_images(tmp_path):
    write_images(tmp_path, 2)
    (tmp_path / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    make_image(0).save(tmp_path / "camera.dng", "TIFF")  # Pillow would read a DNG's thumbnail.
    with pytest.raises(UserError, match=r"\(2\):\s+camera.dng: .*\s+phone.heic: .* convert it"):
        count_scored_images(tmp_path)
